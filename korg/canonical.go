package korg

import (
	"bytes"
	"crypto/ed25519"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"hash"

	"github.com/apir/apir/internal/canon"
)

const (
	// genesis is what the first event names as its previous hash.
	genesis = "0000000000000000000000000000000000000000000000000000000000000000"
	// maxInteger is the largest magnitude that the format allows, 2^53-1.
	maxInteger     = 1<<53 - 1
	maxIntegerText = "9007199254740991"
)

// canonical is the text that is hashed and signed. It is not RFC 8785: names
// sort by code point, and the text is ASCII.
var canonical = canon.Style{Compare: bytes.Compare, ASCII: true, Number: appendNumber}

// appendPreimage appends what an event's hash and signature cover.
func appendPreimage(dst []byte, event canon.Value) ([]byte, error) {
	return canonical.Append(dst, event, "entry_hash", "event_sig")
}

// appendNumber keeps a number as it is spelled. The format has only integers,
// but korg's Python and Rust writers let others through and hash them so.
func appendNumber(dst, literal []byte) ([]byte, error) {
	if oversized(literal) {
		return dst, canon.Errorf("it holds an integer beyond ±%s, which the format forbids", maxIntegerText)
	}
	return append(dst, literal...), nil
}

// oversized reports whether a valid JSON number is an integer out of range.
func oversized(literal []byte) bool {
	if len(literal) < len(maxIntegerText) || !canon.Integer(literal) {
		return false
	}
	digits := bytes.TrimPrefix(literal, []byte("-"))
	return len(digits) > len(maxIntegerText) || len(digits) == len(maxIntegerText) && string(digits) > maxIntegerText
}

// floating reports whether korg's verifiers disagree on a number's spelling.
func floating(literal []byte) bool { return !canon.Integer(literal) || string(literal) == "-0" }

// integer returns v if it is an integer that the format allows.
func integer(v canon.Value) (int64, bool) {
	if n, ok := v.Int(); ok && -maxInteger <= n && n <= maxInteger {
		return n, true
	}
	return 0, false
}

// An entryHash is a hash as it is stored, in lowercase hex.
type entryHash = [2 * sha256.Size]byte

// A hasher computes entry hashes. It keeps its HMAC state from one event to
// the next, so it must always be given the same key.
type hasher struct {
	mac hash.Hash
	sum []byte
}

func (h *hasher) hash(key, preimage []byte) (text entryHash) {
	if key == nil {
		sum := sha256.Sum256(preimage)
		hex.Encode(text[:], sum[:])
		return text
	}
	if h.mac == nil {
		h.mac = hmac.New(sha256.New, key)
	}
	h.mac.Reset()
	h.mac.Write(preimage)
	h.sum = h.mac.Sum(h.sum[:0])
	hex.Encode(text[:], h.sum)
	return text
}

// signedBy reports whether signature, in hex of either case, is key's over message.
func signedBy(key ed25519.PublicKey, message, signature []byte) bool {
	var sig [ed25519.SignatureSize]byte
	if len(signature) != hex.EncodedLen(len(sig)) {
		return false
	}
	_, err := hex.Decode(sig[:], signature)
	return err == nil && ed25519.Verify(key, message, sig[:])
}

func publicKey(key ed25519.PrivateKey) ed25519.PublicKey { return key.Public().(ed25519.PublicKey) }

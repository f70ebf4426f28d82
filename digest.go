package apir

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io"
	"strings"
)

// A Digest is the SHA-256 of a prompt, an output or a file. Digests compare
// with ==. The zero Digest is no hash at all, which differs from the hash of
// empty content.
type Digest struct {
	sum [sha256.Size]byte
	set bool
}

// Hash returns the digest of text or bytes.
func Hash[T ~string | ~[]byte](content T) Digest {
	return Digest{sha256.Sum256([]byte(content)), true}
}

// HashReader returns the digest of everything in r, in constant memory.
func HashReader(r io.Reader) (Digest, error) {
	h := sha256.New()
	if _, err := io.Copy(h, r); err != nil {
		return Digest{}, err
	}
	return Digest{[sha256.Size]byte(h.Sum(nil)), true}, nil
}

// ParseDigest reads 64 hex digits of either case.
func ParseDigest(text string) (Digest, error) {
	sum, err := hex.DecodeString(text)
	if err != nil || len(sum) != sha256.Size {
		// The text is left out: it may be a prompt, passed by mistake.
		return Digest{}, errors.New("apir: a SHA-256 hash is 64 hex digits")
	}
	return Digest{[sha256.Size]byte(sum), true}, nil
}

// IsZero reports whether d is no hash at all.
func (d Digest) IsZero() bool { return !d.set }

// String returns the digest in lowercase hex, or "" if it is zero.
func (d Digest) String() string {
	if !d.set {
		return ""
	}
	return hex.EncodeToString(d.sum[:])
}

// chainHash is a hash as the record stores it: exactly 64 lowercase hex digits.
type chainHash = [sha256.Size]byte

// parseChainHash accepts only the stored spelling, because the text is hashed.
func parseChainHash[T ~string | ~[]byte](text T) (h chainHash, ok bool) {
	if len(text) != 2*len(h) {
		return h, false
	}
	var seen byte
	for i := range h {
		high, low := nibbles[text[2*i]], nibbles[text[2*i+1]]
		h[i] = high<<4 | low
		seen |= high | low
	}
	return h, seen < 16
}

var nibbles = func() (t [256]byte) {
	for c := range t {
		t[c] = byte(strings.IndexByte("0123456789abcdef", byte(c)))
	}
	return t
}()

package aat

import (
	"bytes"
	"crypto"
	"crypto/ed25519"
	"encoding/hex"
	"errors"
	"fmt"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/apir/apir"
	"github.com/apir/apir/internal/canon"
)

// A Checkpoint is a signed statement that a chain had reached a head. It is
// written after that record. A copy of Head, kept where the trail's owner
// cannot change it, later shows whether the trail was cut or rewritten.
type Checkpoint struct {
	// Type is "checkpoint", and Profile is "apir-aat-1".
	Type     string `json:"aat_type" aat:"required"`
	Profile  string `json:"profile" aat:"required"`
	ChainID  string `json:"chain_id" aat:"required"`
	Sequence int64  `json:"sequence" aat:"required"`
	Head     string `json:"head" aat:"hash"`
	// ManifestHash is set in the checkpoint that ends an export.
	ManifestHash string `json:"manifest_hash,omitzero"`
	// SignedAt is the signer's own word for the time.
	SignedAt time.Time `json:"signed_at" aat:"required"`
	// PublicKey and Signature are in hex. The key identifies nobody: only one
	// that the verifier already holds does.
	PublicKey string `json:"public_key" aat:"required"`
	Signature string `json:"signature,omitzero" aat:"required"`
}

// signedText is what a checkpoint's signature is over. The prefix keeps it
// apart from anything else that the key signs.
func signedText(checkpoint canon.Value) ([]byte, error) {
	text, _, err := canonical([]byte(profile+" checkpoint\n"), checkpoint, "signature")
	return text, err
}

// publicKey returns the Ed25519 key of a signer, or nil if there is no signer.
func publicKey(signer crypto.Signer) (ed25519.PublicKey, error) {
	if signer == nil {
		return nil, nil
	}
	if key, ok := signer.(ed25519.PrivateKey); ok && len(key) != ed25519.PrivateKeySize {
		return nil, fmt.Errorf("aat: an Ed25519 private key has %d bytes, not %d", ed25519.PrivateKeySize, len(key))
	}
	key, ok := signer.Public().(ed25519.PublicKey)
	if !ok || len(key) != ed25519.PublicKeySize {
		return nil, errors.New("aat: the signer's key is not an Ed25519 key")
	}
	return key, nil
}

// sign returns the checkpoint for a record and, in an export, a manifest.
func sign(signer crypto.Signer, tip Ref, manifestHash string, now time.Time) (*Checkpoint, error) {
	key, err := publicKey(signer)
	if err != nil {
		return nil, err
	}
	c := &Checkpoint{
		Type: typeCheckpoint, Profile: profile, ChainID: tip.ChainID, Sequence: tip.Sequence, Head: tip.Hash,
		ManifestHash: manifestHash, SignedAt: now.UTC(), PublicKey: hex.EncodeToString(key),
	}
	_, v, err := encode(c)
	if err != nil {
		return nil, err
	}
	text, err := signedText(v)
	if err != nil {
		return nil, err
	}
	signature, err := signer.Sign(nil, text, crypto.Hash(0))
	if err != nil {
		return nil, fmt.Errorf("aat: signing a checkpoint: %w", err)
	}
	if !ed25519.Verify(key, text, signature) {
		return nil, errors.New("aat: the signer's signature does not hold under its own key")
	}
	c.Signature = hex.EncodeToString(signature)
	return c, nil
}

// encode returns v as a line of a file, and parsed.
func encode(v any) ([]byte, canon.Value, error) {
	data, err := json.Marshal(v)
	if err != nil {
		return nil, canon.Value{}, fmt.Errorf("aat: %w", err)
	}
	value, err := canon.Parse(data)
	return append(data, '\n'), value, err
}

// inspectCheckpoint checks a checkpoint, if there is one, under its own key.
func (l *line) inspectCheckpoint(c canon.Value) {
	if c.Null() {
		return
	}
	key, signature := c.Get("public_key").Text(), c.Get("signature").Text()
	switch named := c.Get("profile").Text(); {
	case string(named) != profile:
		l.differ("unsupported_profile", apir.ErrUnsupported, "the checkpoint follows a profile that is not read", []byte(profile), named)
	case lineType(c) != typeCheckpoint || !isHex(key, ed25519.PublicKeySize) || !isHex(signature, ed25519.SignatureSize):
		l.fail("malformed", apir.ErrMalformed, "a checkpoint must say that it is one, and have a key of 64 and a signature of 128 lowercase hex digits")
	default:
		key, _ = hex.AppendDecode(nil, key)
		signature, _ = hex.AppendDecode(nil, signature)
		if text, err := signedText(c); err != nil || !ed25519.Verify(key, text, signature) {
			l.fail("bad_checkpoint_signature", apir.ErrBadSignature, "the checkpoint's signature does not hold")
			return
		}
		l.signer = key
	}
}

// names reports whether an object names the given record as a chain's head.
func names(v canon.Value, chain []byte, sequence int64, head []byte) bool {
	n, ok := v.Get("sequence").Int()
	return ok && n == sequence && bytes.Equal(v.Get("chain_id").Text(), chain) && bytes.Equal(v.Get("head").Text(), head)
}

// atTip reports whether an object names the last record as a chain's head.
func (v *verifier) atTip(object canon.Value) bool {
	return v.records > 0 && names(object, v.chain, v.sequence, v.trail.Tip())
}

// checkpoint takes a checkpoint that follows the last record, and reports
// whether the pinned key signed it.
func (v *verifier) checkpoint(l *line, c canon.Value) bool {
	switch {
	case l.signer == nil:
	case !v.atTip(c):
		l.differ("checkpoint_mismatch", apir.ErrTampered, "the checkpoint is not for the record before it", v.trail.Tip(), c.Get("head").Text())
	case !bytes.Equal(l.signer, v.key):
		v.otherKey = l.signer
	default:
		v.signed++
		// Until its tombstone, nothing ties what is left of a removed record to
		// the records before it.
		if len(v.awaiting) == 0 {
			v.trail.Vouch()
			v.covered = v.records
		}
		return true
	}
	return false
}

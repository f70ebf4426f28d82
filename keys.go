package apir

import (
	"cmp"
	"crypto/ed25519"
	"encoding/base64"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/apir/apir/internal/canon"
	"github.com/apir/apir/internal/edkey"
	"github.com/apir/apir/internal/stream"
)

const (
	// maxKeys bounds the work for a paper that names no key, which is tried
	// against each.
	maxKeys = 64
	// keyIDPrefix starts each of APIR's key ids. The first 12 characters of the
	// key itself follow.
	keyIDPrefix = "apir-pp-"
	// publishedKey is the key of did:web:apir.ai, in use since 28 May 2026.
	publishedKey = "a8G-EOhBbTIOAxqClk7hqFTthIGXehWTFDwMOOC_B9M"
)

// A KeySet holds the Ed25519 keys that are trusted to sign passports and
// mandates. A nil *KeySet is APIR's published key, and the zero KeySet trusts
// nothing. A KeySet never changes, and is safe for concurrent use.
type KeySet struct {
	keys []signingKey
}

type signingKey struct {
	id     string
	public [ed25519.PublicKeySize]byte
}

var publishedKeys = func() []signingKey {
	key := signingKey{id: keyIDPrefix + publishedKey[:12]}
	decodeExact(key.public[:], publishedKey)
	return []signingKey{key}
}()

func (s *KeySet) list() []signingKey {
	if s == nil {
		return publishedKeys
	}
	return s.keys
}

// IDs returns the key ids, in the order published.
func (s *KeySet) IDs() []string {
	var ids []string
	for _, key := range s.list() {
		ids = append(ids, key.id)
	}
	return ids
}

// ParseKeys reads a JWK Set or a DID document of at most 1 MiB and 64 keys.
//
// It leaves out keys of another kind or for another use, and those that a DID
// document does not list under assertionMethod, so the set may be empty. It
// returns an [*Error] for a signing key that is damaged, that anyone could sign
// for, or that carries another key's id.
func ParseKeys(data []byte) (*KeySet, error) {
	var doc keyDocument
	err := stream.Decode(data, maxPaper, &doc)
	set := new(KeySet)
	if err == nil {
		err = doc.addTo(set)
	}
	if err != nil {
		return nil, refuse("keys", err)
	}
	return set, nil
}

// A keyDocument is a JWK Set or a DID document.
type keyDocument struct {
	Keys []jwk `json:"keys"`

	DID        string               `json:"id"`
	Methods    []verificationMethod `json:"verificationMethod"`
	Assertions []jsontext.Value     `json:"assertionMethod"` // each a method, or its id
}

type verificationMethod struct {
	ID  string `json:"id"`
	Key jwk    `json:"publicKeyJwk"`
}

type jwk struct {
	Type       string   `json:"kty"`
	Curve      string   `json:"crv"`
	Algorithm  string   `json:"alg"`
	Use        string   `json:"use"`
	Operations []string `json:"key_ops"`
	ID         string   `json:"kid"`
	Public     string   `json:"x"`
	Private    *string  `json:"d"`
}

func (d *keyDocument) addTo(set *KeySet) (err error) {
	keys := d.Keys
	switch isDID := strings.HasPrefix(d.DID, "did:"); {
	case max(len(d.Keys), len(d.Methods), len(d.Assertions)) > maxKeys:
		return canon.Limitf("there are more than %d keys", maxKeys)
	case isDID && keys != nil:
		return canon.Errorf("this is both a JWK Set and a DID document")
	case isDID:
		if keys, err = d.assertionKeys(); err != nil {
			return err
		}
	case keys == nil:
		return canon.Errorf(`this is neither a JWK Set, which has "keys", nor a DID document, whose "id" starts with did:`)
	}
	for _, key := range keys {
		if err := set.add(key); err != nil {
			return err
		}
	}
	return nil
}

// assertionKeys returns the keys with which a DID's subject issues credentials.
func (d *keyDocument) assertionKeys() (keys []jwk, err error) {
	absolute := func(id string) string {
		if strings.HasPrefix(id, "#") {
			return d.DID + id
		}
		return id
	}
	for _, text := range d.Assertions {
		v, err := canon.Parse(text)
		if err != nil {
			return nil, err
		}
		methods, id := d.Methods, string(v.Text())
		if v.Kind() != '"' {
			methods = make([]verificationMethod, 1)
			if err := v.Decode(&methods[0]); err != nil {
				return nil, canon.Errorf("assertionMethod: %v", err)
			}
			id = methods[0].ID
		}
		for _, m := range methods {
			if absolute(m.ID) == absolute(id) {
				m.Key.ID = keyIDOf(id)
				keys = append(keys, m.Key)
			}
		}
	}
	return keys, nil
}

// keyIDOf returns the key id in a DID URL, or a bare key id as it is.
func keyIDOf(id string) string {
	if did, fragment, ok := strings.Cut(id, "#"); ok && (did == "" || strings.HasPrefix(did, "did:")) {
		return fragment
	}
	return id
}

func (s *KeySet) add(k jwk) error {
	signs := k.Type == "OKP" && k.Curve == "Ed25519" &&
		(k.Algorithm == "" || k.Algorithm == "EdDSA" || k.Algorithm == "Ed25519") &&
		(k.Use == "" || k.Use == "sig") &&
		(k.Operations == nil || slices.Contains(k.Operations, "verify"))
	if !signs {
		return nil
	}
	var key signingKey
	if !decodeExact(key.public[:], k.Public) {
		return canon.Errorf("the key %q is not 32 bytes of base64url without padding", canon.Clip(k.ID))
	}
	ownID := keyIDPrefix + k.Public[:12]
	key.id = cmp.Or(keyIDOf(k.ID), ownID)
	switch name := canon.Clip(key.id); {
	case slices.Contains(s.keys, key):
	case k.Private != nil:
		return canon.Errorf("the key %q comes with its private half, so whoever has read this file can sign with it", name)
	case edkey.Check(key.public[:]) != nil:
		return canon.Errorf("the key %q is a weak key, for which anyone can make signatures", name)
	case strings.HasPrefix(key.id, keyIDPrefix) && key.id != ownID:
		return canon.Errorf("the key id %q belongs to another key: this one's is %s", name, ownID)
	case slices.Contains(s.IDs(), key.id):
		return canon.Errorf("two keys have the id %q", name)
	default:
		s.keys = append(s.keys, key)
	}
	return nil
}

var base64URL = base64.RawURLEncoding.Strict()

// decodeExact fills dst from the one unpadded base64url spelling of its bytes.
func decodeExact(dst []byte, text string) bool {
	if len(text) != base64URL.EncodedLen(len(dst)) {
		return false
	}
	n, err := base64URL.Decode(dst, []byte(text))
	return err == nil && n == len(dst)
}

// verify returns the key that signed message, or why there is none. A key id
// only selects: the signature must hold under that key, and under any without.
func (s *KeySet) verify(message []byte, signature, keyID string) (*signingKey, []Finding) {
	var sig [ed25519.SignatureSize]byte
	if signature == "" {
		return nil, []Finding{{
			Code: "unsigned", Class: ErrBadSignature, Message: "there is no signature",
			Advice: "Get a copy that has its signature. For a passport, APIR's credential envelope holds it: give that beside this answer.",
		}}
	}
	if !decodeExact(sig[:], signature) {
		return nil, []Finding{{
			Code: "malformed_signature", Class: ErrBadSignature, Found: signature,
			Message: "the signature is not 64 bytes of base64url without padding", Expected: "86 characters",
		}}
	}
	keys, tried := s.list(), false
	for i := range keys {
		if key := &keys[i]; keyID == "" || keyID == key.id {
			if tried = true; ed25519.Verify(key.public[:], message, sig[:]) {
				return key, nil
			}
		}
	}
	if !tried {
		return nil, []Finding{{
			Code: "unknown_key", Class: ErrUnknownKey, Message: "it is not signed with a trusted key",
			Expected: cmp.Or(strings.Join(s.IDs(), " or "), "an Ed25519 signing key, but the key set has none"), Found: keyID,
		}}
	}
	return nil, []Finding{{
		Code: "bad_signature", Class: ErrBadSignature,
		Message: "the signature does not hold: a signed field was changed, or no trusted key signed it",
	}}
}

// describe names the key for a report.
func (k *signingKey) describe() string {
	if k.public == publishedKeys[0].public {
		return "APIR's published key " + publishedKeys[0].id
	}
	return "the key " + k.id + " that you trust (Ed25519 " + base64URL.EncodeToString(k.public[:]) + ")"
}

package apirtest

import (
	"crypto/ed25519"
	"crypto/rand"
	"encoding/base64"
	"fmt"
	"net/http"
	"slices"

	"github.com/go-json-experiment/json"

	"github.com/apir/apir"
)

const issuerDID = "did:web:apir.ai"

// A key marshals as its public JWK.
type key struct {
	X         string `json:"x"`
	Algorithm string `json:"alg"`
	Curve     string `json:"crv"`
	ID        string `json:"kid"`
	Type      string `json:"kty"`
	Use       string `json:"use"`

	private ed25519.PrivateKey
}

func newKey() key {
	public, private, err := ed25519.GenerateKey(rand.Reader)
	x := base64.RawURLEncoding.EncodeToString(must(public, err))
	return key{X: x, Algorithm: "EdDSA", Curve: "Ed25519", ID: "apir-pp-" + x[:12], Type: "OKP", Use: "sig", private: private}
}

// sign signs a paper's payload with the active key.
func (s *Server) sign(payload []byte) (signature, keyID string) {
	active := s.keys[len(s.keys)-1]
	return base64.RawURLEncoding.EncodeToString(ed25519.Sign(active.private, payload)), active.ID
}

func (s *Server) keyIndex(keyID string) int {
	return slices.IndexFunc(s.keys, func(k key) bool { return k.ID == keyID })
}

// RotateKey makes a new key the one that signs, and returns its id. The old one
// stays published, so what it signed still verifies.
func (s *Server) RotateKey() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.keys = append(s.keys, newKey())
	return s.keys[len(s.keys)-1].ID
}

// WithdrawKey stops publishing a key, as APIR does with one that is revoked. If
// it was the key that signs, a new one takes its place.
func (s *Server) WithdrawKey(keyID string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	i := s.keyIndex(keyID)
	if i < 0 {
		return fmt.Errorf("apirtest: there is no key %q", keyID)
	}
	if i == len(s.keys)-1 {
		s.keys = append(s.keys, newKey())
	}
	s.keys = slices.Delete(s.keys, i, i+1)
	return nil
}

// JWKS returns the keys published now, as the file that "apir verify --keys"
// reads.
func (s *Server) JWKS() []byte {
	s.mu.Lock()
	defer s.mu.Unlock()
	return must(json.Marshal(struct {
		Keys []key `json:"keys"`
	}{s.keys}))
}

// Keys returns the keys published now, for the Keys field of a verifier's
// options. If they are more than [apir.ParseKeys] takes, the set trusts nothing.
func (s *Server) Keys() *apir.KeySet {
	keys, err := apir.ParseKeys(s.JWKS())
	if err != nil {
		return new(apir.KeySet)
	}
	return keys
}

func (s *Server) serveJWKS(w http.ResponseWriter, _ *http.Request) {
	w.Header().Set("Content-Type", "application/jwk-set+json")
	_, _ = w.Write(s.JWKS()) // a client that has gone needs no answer
}

type didDocument struct {
	Context        []string             `json:"@context"`
	ID             string               `json:"id"`
	Methods        []verificationMethod `json:"verificationMethod"`
	Assertion      []string             `json:"assertionMethod"`
	Authentication []string             `json:"authentication"`
}

type verificationMethod struct {
	ID         string `json:"id"`
	Type       string `json:"type"`
	Controller string `json:"controller"`
	Key        key    `json:"publicKeyJwk"`
}

func (s *Server) answerDID(*http.Request) (int, any) {
	doc := didDocument{Context: []string{"https://www.w3.org/ns/did/v1", "https://w3id.org/security/suites/jws-2020/v1"}, ID: issuerDID}
	for _, k := range s.keys {
		id := issuerDID + "#" + k.ID
		doc.Methods = append(doc.Methods, verificationMethod{id, "JsonWebKey2020", issuerDID, k})
		doc.Assertion = append(doc.Assertion, id)
	}
	doc.Authentication = doc.Assertion
	return http.StatusOK, doc
}

package apirtest

import (
	"net/http"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/apir/apir"
)

const credentialType = "application/vc+ld+json"

// public reports whether a stranger can read the passport.
func public(p *apir.Passport) bool { return p.Status != statusRevoked }

// current returns a copy of the passport with its status as of now, and whether
// the key that signed it is still published.
func (s *Server) current(kept *apir.Passport) (p apir.Passport, signed bool) {
	p = *kept
	if p.Status == statusActive && !s.Clock.Now().Before(p.ExpiresAt) {
		p.Status = statusExpired
	}
	return p, s.keyIndex(p.KeyID) >= 0
}

type plainPassport struct {
	Valid    bool           `json:"valid"`
	Signed   bool           `json:"signature_verified"`
	Passport jsontext.Value `json:",embed"`
}

// A credential is the envelope, which lacks org_id and genome_hash.
type credential struct {
	Context []string `json:"@context"`
	Type    []string `json:"type"`
	ID      string   `json:"id"`
	Issuer  struct {
		Type string `json:"@type"`
		Name string `json:"name"`
		URL  string `json:"url"`
	} `json:"issuer"`
	IssuedAt  time.Time         `json:"issuanceDate"`
	ExpiresAt time.Time         `json:"expirationDate"`
	Subject   credentialSubject `json:"credentialSubject"`
	Proof     credentialProof   `json:"proof"`
	Status    struct {
		Type   string `json:"type"`
		Status string `json:"status"`
	} `json:"credentialStatus"`
}

type credentialSubject struct {
	PassportID  string   `json:"passport_id"`
	AgentID     string   `json:"agent_id"`
	AgentName   string   `json:"agent_name"`
	Score       *float64 `json:"trust_score"`
	Grade       *string  `json:"trust_grade"`
	RiskTier    *string  `json:"risk_class"`
	Frameworks  []string `json:"frameworks_compliant"`
	Methodology *string  `json:"methodology_version"`
	Signed      bool     `json:"chain_verified"`
}

type credentialProof struct {
	Type    string    `json:"type"`
	Suite   string    `json:"cryptosuite"`
	Purpose string    `json:"proofPurpose"`
	Method  string    `json:"verificationMethod"`
	Value   string    `json:"proofValue"`
	Created time.Time `json:"created"`
	Signed  bool      `json:"reVerified"`
}

func (s *Server) answerPassport(r *http.Request) (int, any) {
	kept := s.passports[r.FormValue("id")]
	if kept == nil || !public(kept) {
		return http.StatusNotFound, refusal{"Passport not found"}
	}
	p, signed := s.current(kept)
	if !strings.Contains(r.Header.Get("Accept"), credentialType) {
		return http.StatusOK, plainPassport{signed && p.Status == statusActive, signed, must(p.MarshalJSON())}
	}
	c := &credential{
		Context:  []string{"https://www.w3.org/ns/credentials/v2", "https://schema.org"},
		Type:     []string{"VerifiableCredential", "APIRTrustPassport"},
		ID:       s.URL + r.URL.RequestURI(),
		IssuedAt: p.IssuedAt, ExpiresAt: p.ExpiresAt,
		Subject: credentialSubject{p.ID, p.AgentID, must(s.agent(p.AgentID)).name, p.Score, p.Grade, p.RiskTier, p.Frameworks, p.Methodology, signed},
		Proof: credentialProof{
			"ApirPassportProof2026", "apir-eddsa-fixed-order-2026", "assertionMethod", issuerDID + "#" + p.KeyID, p.Signature, p.IssuedAt, signed,
		},
	}
	c.Issuer.Type, c.Issuer.Name, c.Issuer.URL = "Organization", "apirtest", s.URL
	c.Status.Type, c.Status.Status = "apir/PassportStatus", p.Status
	return http.StatusOK, c
}

type agentCheck struct {
	Verdict    string         `json:"verdict"`
	PassportID string         `json:"passport_id,omitempty"`
	AgentID    string         `json:"agent_id,omitempty"`
	Mandate    *mandateOnFile `json:"mandate,omitempty"`
}

type mandateOnFile struct {
	Actions   []string  `json:"actions"`
	ValueCap  *float64  `json:"value_cap"`
	ExpiresAt time.Time `json:"expires_at"`
	Signed    bool      `json:"signed"`
}

// answerCheck is the free check. Like APIR's, it also takes an agent's name.
func (s *Server) answerCheck(r *http.Request) (int, any) {
	query := r.FormValue("q")
	kept := s.passports[query]
	if kept == nil {
		kept = s.newestNamed(query)
	}
	if kept == nil {
		return http.StatusOK, agentCheck{Verdict: "NO_RECORD"}
	}
	p, signed := s.current(kept)
	check := agentCheck{Verdict: "REVOKED", PassportID: p.ID, AgentID: p.AgentID}
	switch {
	case p.Status == statusExpired, p.Status == statusSuperseded:
		check.Verdict = strings.ToUpper(p.Status)
	case p.Status == statusActive && signed:
		check.Verdict = "VERIFIED"
	case p.Status == statusActive:
		check.Verdict = "UNSIGNED"
	}
	if m := must(s.agent(p.AgentID)).mandate; m != nil && m.Status == statusActive {
		check.Mandate = &mandateOnFile{m.Scope.Actions, m.Scope.ValueCap, m.ExpiresAt, s.keyIndex(m.KeyID) >= 0}
	}
	return http.StatusOK, check
}

// newestNamed returns the newest passport of any agent with this name, or nil.
func (s *Server) newestNamed(name string) (newest *apir.Passport) {
	for _, a := range s.agents {
		if n := len(a.passports); n > 0 && name != "" && strings.EqualFold(a.name, name) {
			if p := a.passports[n-1]; newest == nil || p.IssuedAt.After(newest.IssuedAt) {
				newest = p
			}
		}
	}
	return newest
}

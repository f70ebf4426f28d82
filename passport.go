package apir

import (
	"slices"
	"time"

	"github.com/apir/apir/internal/canon"
)

// A Passport is an agent's Trust Passport as a file states it: a claim, until
// [VerifyPassport] accepts it. A nil pointer or a zero time is null, which is
// signed differently from an empty string.
type Passport struct {
	// The eleven signed fields.
	ID          string
	AgentID     string
	OrgID       string
	Score       *float64
	Grade       *string // A, B, C, D, F or NR
	RiskTier    *string // minimal, low, moderate, elevated or critical
	Frameworks  []string
	GenomeHash  *string
	IssuedAt    time.Time // signed to the millisecond, as is ExpiresAt
	ExpiresAt   time.Time
	Methodology *string

	// Signature is Ed25519 over the payload, in base64url without padding.
	Signature string
	// KeyID and Status are not signed, and may be empty.
	KeyID  string
	Status string
}

func (p *Passport) fields() []signedField {
	return []signedField{
		{"passport_id", &p.ID}, {"agent_id", &p.AgentID}, {"org_id", &p.OrgID},
		{"trust_score", &p.Score}, {"trust_grade", &p.Grade}, {"risk_tier", &p.RiskTier},
		{"frameworks_passed", &p.Frameworks}, {"genome_hash", &p.GenomeHash},
		{"issued_at", &p.IssuedAt}, {"expires_at", &p.ExpiresAt}, {"methodology_version", &p.Methodology},
	}
}

func (p *Passport) terms() terms { return terms{p.AgentID, p.Status, p.IssuedAt, p.ExpiresAt} }

// Payload returns the bytes that the signature covers. It returns an [*Error]
// for invalid UTF-8, a number that is not finite, or a year past 9999.
func (p *Passport) Payload() ([]byte, error) { return marshalPaper("passport", p.fields()) }

// MarshalJSON writes the signed fields, then passport_signature, kid and status.
func (p Passport) MarshalJSON() ([]byte, error) {
	return marshalPaper("passport", p.fields(),
		signedField{"passport_signature", &p.Signature}, signedField{"kid", &p.KeyID}, signedField{"status", &p.Status})
}

// UnmarshalJSON reads what [ParsePassport] does.
func (p *Passport) UnmarshalJSON(data []byte) error {
	_, err := p.read(data)
	return err
}

func (p *Passport) read(data []byte) (paperReader, error) {
	*p = Passport{}
	r := paperReader{format: "passport", fields: p.fields()}
	if err := r.read(data); err != nil {
		return r, refuse("passport", err)
	}
	p.Signature, p.KeyID, p.Status = r.signature, r.keyID, r.status
	return r, nil
}

// ParsePassport reads a passport of at most 1 MiB without checking it. The
// signed fields stand at the top level or in one wrapping object.
//
// APIR's credential envelope leaves out two of them, so alone it is an error.
// Beside the plain answer, as in {"passport": ..., "credential": ...}, it
// supplies the signature, the key id and a status, and must agree on the rest.
func ParsePassport(data []byte) (*Passport, error) {
	p := new(Passport)
	if err := p.UnmarshalJSON(data); err != nil {
		return nil, err
	}
	return p, nil
}

// VerifyPassport checks a passport offline. Success proves that a trusted key
// signed its eleven fields and that it is in date.
//
// It does not prove that the passport has not been revoked since, nor that
// whoever shows it is its agent: a [Guard] settles both. A status in the file is
// unsigned, so it can only count against the passport.
//
// The error is an [*Error] that matches [ErrMalformed], [ErrLimit],
// [ErrUnknownKey], [ErrBadSignature], [ErrExpired], [ErrRevoked] or
// [ErrMismatch].
func VerifyPassport(data []byte, opts PaperOptions) (*VerifiedPassport, error) {
	s, findings, err := offline[Passport](opts.Keys)(data)
	if err != nil {
		return nil, err
	}
	v := &VerifiedPassport{passport: s.claim, key: s.key, at: orNow(opts.At)}
	if findings = s.claim.terms().check(findings, opts.Agent, v.at); findings != nil {
		return nil, &Error{v.report(findings)}
	}
	return v, nil
}

// A VerifiedPassport is a passport that passed [VerifyPassport] or a [Guard].
// It never changes, and is safe for concurrent use.
type VerifiedPassport struct {
	passport *Passport
	key      *signingKey
	at       time.Time
	statusAt time.Time
}

// Passport returns a copy of the passport, each field exactly as it was signed.
// Its KeyID is that of the key that signed; its Status is only the file's word.
func (v *VerifiedPassport) Passport() Passport {
	if v == nil || v.passport == nil {
		return Passport{}
	}
	p := *v.passport
	p.Score, p.Grade, p.RiskTier = clonePointer(p.Score), clonePointer(p.Grade), clonePointer(p.RiskTier)
	p.Frameworks, p.GenomeHash, p.Methodology = slices.Clone(p.Frameworks), clonePointer(p.GenomeHash), clonePointer(p.Methodology)
	p.KeyID = v.key.id
	return p
}

// StatusChecked returns when APIR was asked for the passport's status and
// answered VERIFIED. After an offline check ok is false: the passport may have
// been revoked.
func (v *VerifiedPassport) StatusChecked() (at time.Time, ok bool) {
	if v == nil {
		return time.Time{}, false
	}
	return v.statusAt, !v.statusAt.IsZero()
}

// Report describes the check.
func (v *VerifiedPassport) Report() *Report {
	if v == nil || v.passport == nil {
		return unverified("passport")
	}
	return v.report(nil)
}

// report is built only on demand, which keeps it off a backend's request path.
func (v *VerifiedPassport) report(findings []Finding) *Report {
	p := v.passport
	r := &Report{
		Format:  "passport",
		Summary: "Trust Passport " + canon.Clip(p.ID) + " for agent " + canon.Clip(p.AgentID) + ".",
		Facts: []Fact{
			{"Passport", p.ID, true}, {"Agent", p.AgentID, true}, {"Organisation", p.OrgID, true},
			{"Trust score", statedNumber(p.Score), true}, {"Grade", stated(p.Grade), true}, {"Risk tier", stated(p.RiskTier), true},
			{"Frameworks passed", listed(p.Frameworks), true}, {"Genome hash", stated(p.GenomeHash), true},
			{"Methodology", stated(p.Methodology), true},
		},
	}
	p.terms().describe(r, v.key, v.at, findings)
	if at, ok := v.StatusChecked(); ok {
		r.Add(Finding{Code: "status_checked", Message: "APIR's live status on " + dateText(at) + ": VERIFIED"})
		r.NotProved = slices.Insert(r.NotProved, 0, "That it will still stand later. Its live status is APIR's word at one moment, and is not signed.")
	} else {
		if findings == nil {
			r.Add(Finding{
				Code: "status_not_checked", Message: "its live status was not checked",
				Advice: "To learn whether it still stands, run apir check with the passport's id.",
			})
		}
		r.NotProved = slices.Insert(r.NotProved, 0, "That it has not been revoked, suspended or replaced. A signature cannot show that.")
	}
	r.NotProved = append(r.NotProved, "That the agent is right, safe, honest or competent.")
	_ = r.Conclude(v.key != nil) // the caller wraps a failed report
	return r
}

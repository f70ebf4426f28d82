package apir

import (
	"slices"
	"time"

	"github.com/apir/apir/internal/canon"
)

// A Mandate says what an agent may do, as a file states it: a claim, until
// [VerifyMandate] accepts it. A nil pointer or a zero time is null, which is
// signed differently from an empty string.
type Mandate struct {
	// The nine signed fields.
	ID             string
	OrgID          string
	PrincipalType  *string // "human" when a person wrote it
	PrincipalLabel *string
	AgentID        *string // the grantee
	ParentID       *string // the mandate that this one is delegated from
	Scope          Scope
	IssuedAt       time.Time // signed to the millisecond, as is ExpiresAt
	ExpiresAt      time.Time

	// Signature is Ed25519 over the payload, in base64url without padding.
	Signature string
	// KeyID and Status are not signed, and may be empty.
	KeyID  string
	Status string
}

// A Scope lists what a mandate allows. Anything else is denied.
type Scope struct {
	Actions []string
	// Targets are matched exactly, except that "*" alone means anywhere.
	Targets []string
	// ValueCap is the most that one action may move. APIR signs it as a double,
	// whose shortest decimal spelling is the cap. Zero and nil allow no money.
	ValueCap *float64
	Currency *string
}

func (m *Mandate) fields() []signedField {
	return []signedField{
		{"mandate_id", &m.ID}, {"org_id", &m.OrgID},
		{"principal_type", &m.PrincipalType}, {"principal_label", &m.PrincipalLabel},
		{"grantee_agent_id", &m.AgentID}, {"parent_mandate_id", &m.ParentID},
		{"scope", &m.Scope}, {"issued_at", &m.IssuedAt}, {"expires_at", &m.ExpiresAt},
	}
}

func (s *Scope) fields() []signedField {
	return []signedField{{"actions", &s.Actions}, {"targets", &s.Targets}, {"value_cap", &s.ValueCap}, {"currency", &s.Currency}}
}

// read refuses a member that is not signed: within a scope it would read as a
// grant or a limit.
func (s *Scope) read(v canon.Value) error {
	fields := s.fields()
	for name := range v.Members() {
		if !slices.ContainsFunc(fields, func(f signedField) bool { return f.name == string(name) }) {
			return canon.Errorf("the scope has a member %q, which no signature covers", canon.Clip(name))
		}
	}
	for _, f := range fields {
		if err := f.read(v.Get(f.name)); err != nil {
			return err
		}
	}
	return v.Unique()
}

func (m *Mandate) terms() terms {
	t := terms{status: m.Status, issued: m.IssuedAt, expires: m.ExpiresAt}
	if m.AgentID != nil {
		t.agent = *m.AgentID
	}
	return t
}

// Payload returns the bytes that the signature covers. It returns an [*Error]
// for invalid UTF-8, a number that is not finite, or a year past 9999.
func (m *Mandate) Payload() ([]byte, error) { return marshalPaper("mandate", m.fields()) }

// MarshalJSON writes the signed fields, then signature, kid and status.
func (m Mandate) MarshalJSON() ([]byte, error) {
	return marshalPaper("mandate", m.fields(),
		signedField{"signature", &m.Signature}, signedField{"kid", &m.KeyID}, signedField{"status", &m.Status})
}

// UnmarshalJSON reads what [ParseMandate] does.
func (m *Mandate) UnmarshalJSON(data []byte) error {
	_, err := m.read(data)
	return err
}

func (m *Mandate) read(data []byte) (paperReader, error) {
	*m = Mandate{}
	r := paperReader{format: "mandate", fields: m.fields()}
	if err := r.read(data); err != nil {
		return r, refuse("mandate", err)
	}
	m.Signature, m.KeyID, m.Status = r.signature, r.keyID, r.status
	return r, nil
}

// ParseMandate reads a mandate of at most 1 MiB without checking it. The signed
// fields stand at the top level or in one wrapping object.
func ParseMandate(data []byte) (*Mandate, error) {
	m := new(Mandate)
	if err := m.UnmarshalJSON(data); err != nil {
		return nil, err
	}
	return m, nil
}

// VerifyMandate checks one mandate offline. Success proves that a trusted key
// signed it as written and that it is in date. It does not prove that the owner
// has not replaced it since. To act on it, ask [VerifiedMandate.Allow]; a
// delegated mandate needs [VerifyDelegation] for that.
//
// The errors are those of [VerifyPassport].
func VerifyMandate(data []byte, opts PaperOptions) (*VerifiedMandate, error) {
	v, findings, err := readChain([][]byte{data}, offline[Mandate](opts.Keys))
	if err != nil {
		return nil, err
	}
	return v.conclude(findings, opts.Agent, orNow(opts.At))
}

// A VerifiedMandate is a mandate that passed [VerifyMandate], [VerifyDelegation]
// or a [Guard]. It never changes, and is safe for concurrent use.
type VerifiedMandate struct {
	chain []signed[Mandate] // those it is delegated from, then itself
	at    time.Time
}

func (v *VerifiedMandate) last() *Mandate { return v.chain[len(v.chain)-1].claim }

// checkTerms appends the reasons why the chain does not serve agent at a time.
func (v *VerifiedMandate) checkTerms(findings []Finding, agent string, at time.Time) []Finding {
	last := len(v.chain) - 1
	for i, link := range v.chain[:last] {
		findings = v.about(i, findings, link.claim.terms().check(nil, "", at))
	}
	return v.about(last, findings, v.last().terms().check(nil, agent, at))
}

// conclude returns v if nothing was or is found against it.
func (v *VerifiedMandate) conclude(findings []Finding, agent string, at time.Time) (*VerifiedMandate, error) {
	v.at = at
	if findings = v.checkTerms(findings, agent, at); findings != nil {
		return nil, &Error{v.report(findings)}
	}
	return v, nil
}

// Mandate returns a copy of the mandate, each field exactly as it was signed.
// Its KeyID is that of the key that signed; its Status is only the file's word.
func (v *VerifiedMandate) Mandate() Mandate {
	if v == nil || v.chain == nil {
		return Mandate{}
	}
	m, s := *v.last(), v.last().Scope
	m.PrincipalType, m.PrincipalLabel = clonePointer(m.PrincipalType), clonePointer(m.PrincipalLabel)
	m.AgentID, m.ParentID = clonePointer(m.AgentID), clonePointer(m.ParentID)
	m.Scope = Scope{slices.Clone(s.Actions), slices.Clone(s.Targets), clonePointer(s.ValueCap), clonePointer(s.Currency)}
	m.KeyID = v.chain[len(v.chain)-1].key.id
	return m
}

// Report describes the check.
func (v *VerifiedMandate) Report() *Report {
	if v == nil || v.chain == nil {
		return unverified("mandate")
	}
	return v.report(nil)
}

func (v *VerifiedMandate) report(findings []Finding) *Report {
	m, root, key := v.last(), v.chain[0].claim, v.chain[len(v.chain)-1].key
	r := &Report{
		Format:  "mandate",
		Summary: "Mandate " + canon.Clip(m.ID) + " for agent " + canon.Clip(stated(m.AgentID)) + ".",
		Facts: []Fact{
			{"Mandate", m.ID, true}, {"Agent", stated(m.AgentID), true}, {"Organisation", m.OrgID, true},
			{"Written by", stated(m.PrincipalLabel), true}, {"Kind of writer", stated(m.PrincipalType), true},
			{"Actions", listed(m.Scope.Actions), true}, {"Targets", listed(m.Scope.Targets), true},
			{"Value cap", statedNumber(m.Scope.ValueCap), true}, {"Currency", stated(m.Scope.Currency), true},
		},
		NotProved: []string{"That its owner has not revoked or replaced it. A signature cannot show that."},
	}
	if m.ParentID != nil {
		r.Facts = append(r.Facts, Fact{"Delegated from", *m.ParentID, true})
	}
	m.terms().describe(r, key, v.at, findings)
	if len(v.chain) > 1 {
		r.Facts = append(r.Facts, Fact{"First written by", stated(root.PrincipalLabel), true})
		r.Proved = append(r.Proved, "Its authority comes from a human, through signed mandates that are in date and only narrow.")
		r.NotProved = append(r.NotProved, "That each delegation was made by the agent that held the mandate before it.")
	}
	for _, link := range v.chain {
		if link.key != nil && !slices.Contains(r.Trusted, link.key.describe()) {
			r.Trusted = append(r.Trusted, link.key.describe())
		}
	}
	if findings == nil {
		// A mandate checked alone can be genuine and still carry no authority.
		for _, note := range root.checkRoot() {
			note.Class = ""
			r.Add(note)
			r.NotProved = append(r.NotProved, "That a human gave the authority that it grants.")
		}
	}
	r.NotProved = append(r.NotProved, "That the mandate was wise, or that the agent kept to it.")
	_ = r.Conclude(key != nil) // the caller wraps a failed report
	return r
}

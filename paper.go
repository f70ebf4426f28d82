package apir

import (
	"cmp"
	"strings"
	"time"
)

// PaperOptions say what a passport or a mandate is checked against. The zero
// value checks it now, under APIR's published key, for any agent.
type PaperOptions struct {
	// Keys, if set, are trusted instead of APIR's published key.
	Keys *KeySet
	// At is the time at which the paper must be in date. Zero is now.
	At time.Time
	// Agent, if set, is the id of the agent that the paper must be for.
	Agent string
}

const statusActive = "active"

// orNow returns t, or the present if t is zero.
func orNow(t time.Time) time.Time {
	if t.IsZero() {
		return time.Now()
	}
	return t
}

// sameID compares ids exactly, except that a UUID's case does not matter.
func sameID(a, b string) bool {
	if a == b {
		return true
	}
	x, okX := parseUUID(a)
	y, okY := parseUUID(b)
	return okX && okY && x == y
}

// A claim is a *Passport or a *Mandate.
type claim[T any] interface {
	*T
	read(data []byte) (paperReader, error)
}

// An unchecked is a paper that has been read.
type unchecked[T any] struct {
	paperReader
	claim   *T
	payload []byte
}

// A signed is a paper with the key that signed it, or with nil if none did.
type signed[T any] struct {
	claim *T
	key   *signingKey
}

func readUnchecked[T any, P claim[T]](data []byte) (u unchecked[T], err error) {
	u.claim = new(T)
	if u.paperReader, err = P(u.claim).read(data); err == nil {
		u.payload, err = marshalPaper(u.format, u.fields)
	}
	return u, err
}

func (u *unchecked[T]) verify(keys *KeySet) (signed[T], []Finding) {
	key, findings := keys.verify(u.payload, u.signature, u.keyID)
	return signed[T]{u.claim, key}, findings
}

// offline returns a function that reads a paper and checks its signature.
func offline[T any, P claim[T]](keys *KeySet) func([]byte) (signed[T], []Finding, error) {
	return func(data []byte) (signed[T], []Finding, error) {
		u, err := readUnchecked[T, P](data)
		if err != nil {
			return signed[T]{}, nil, err
		}
		s, findings := u.verify(keys)
		return s, findings, nil
	}
}

// terms are what limits the use of any paper.
type terms struct {
	agent, status   string
	issued, expires time.Time
}

// check appends the reasons why the paper does not serve agent at a time. It
// serves from the moment of issue up to, but not at, the moment of expiry.
func (t terms) check(findings []Finding, agent string, at time.Time) []Finding {
	if agent != "" && !sameID(agent, t.agent) {
		findings = append(findings, Finding{
			Code: "wrong_agent", Class: ErrMismatch, Message: "it is for another agent", Expected: agent, Found: t.agent,
		})
	}
	if t.status != "" && t.status != statusActive {
		findings = append(findings, Finding{
			Code: "not_active", Class: ErrRevoked, Message: "the file itself says that it is not active", Expected: statusActive, Found: t.status,
		})
	}
	if at.Before(t.issued) {
		findings = append(findings, Finding{
			Code: "not_yet_valid", Class: ErrExpired,
			Message: "it is valid only from " + dateText(t.issued) + ", and was checked as of " + dateText(at),
		})
	}
	if !t.expires.IsZero() && !at.Before(t.expires) {
		findings = append(findings, Finding{
			Code: "expired", Class: ErrExpired,
			Message: "it expired on " + dateText(t.expires) + ", and was checked as of " + dateText(at),
		})
	}
	return findings
}

// describe adds to r what every paper's report says, and the findings.
func (t terms) describe(r *Report, key *signingKey, at time.Time, findings []Finding) {
	r.Facts = append(r.Facts, Fact{"Issued", statedDate(t.issued), true}, Fact{"Expires", statedDate(t.expires), true})
	if t.status != "" {
		r.Facts = append(r.Facts, Fact{"Status in the file", t.status, false})
	}
	if t.expires.IsZero() {
		r.Add(Finding{Code: "no_expiry", Message: "it states no expiry, so it never goes out of date by itself"})
	}
	describeSignature(r, key, findings)
	r.Proved = append(r.Proved, "It was in date on "+dateText(at)+".")
	r.NotProved = append(r.NotProved,
		"That whoever shows it is the agent. Anyone can copy it.",
		"Anything else that the file says, such as a name, a status or a claim to be valid. None of that is signed.")
}

// describeSignature adds to r the key that signed, if one did, and the findings.
func describeSignature(r *Report, key *signingKey, findings []Finding) {
	if key != nil {
		r.Trusted = append(r.Trusted, key.describe())
		r.Proved = append(r.Proved, "It was signed with "+key.describe()+", and no signed field has changed since.")
	}
	for _, f := range findings {
		r.Add(f)
	}
}

const notStated = "not stated"

func stated(s *string) string {
	if s == nil {
		return notStated
	}
	return *s
}

func statedNumber(f *float64) string {
	if f == nil {
		return notStated
	}
	return numberText(*f)
}

func statedDate(t time.Time) string {
	if t.IsZero() {
		return notStated
	}
	return dateText(t)
}

func listed(items []string) string { return cmp.Or(strings.Join(items, ", "), "none") }

// unverified is the report of a verified type's zero value.
func unverified(format string) *Report {
	r := &Report{Format: format, Summary: "Nothing was checked."}
	r.Add(Finding{Code: "not_verified", Class: ErrDenied, Message: "this " + format + " did not come from a check"})
	return r
}

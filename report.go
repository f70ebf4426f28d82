package apir

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/apir/apir/internal/canon"
)

// A Verdict is the outcome of a check. The zero value is Failed.
type Verdict int

const (
	// Failed means that a check did not hold.
	Failed Verdict = iota
	// Consistent means that the record agrees with itself, which a forger can
	// also arrange.
	Consistent
	// Verified means that every check holds and something the caller trusts
	// vouches for the record: a key, a timestamp authority or a saved head.
	Verified
)

var verdictNames = []string{"Failed", "Consistent", "Verified"}

func (v Verdict) String() string {
	if v != Consistent && v != Verified {
		v = Failed
	}
	return verdictNames[v]
}

// MarshalText returns the verdict's name.
func (v Verdict) MarshalText() ([]byte, error) { return []byte(v.String()), nil }

// UnmarshalText reads a verdict's name.
func (v *Verdict) UnmarshalText(text []byte) error {
	i := slices.Index(verdictNames, string(text))
	if i < 0 {
		return fmt.Errorf("apir: unknown verdict %q", text)
	}
	*v = Verdict(i)
	return nil
}

// maxFindings caps a report's findings, and its notes.
const maxFindings = 100

// A Report describes one check, in any format. Its strings can hold text from
// the record, so escape them before display.
type Report struct {
	// Format is the name that the command's --format flag takes.
	Format  string  `json:"format"`
	Verdict Verdict `json:"verdict"`
	// Summary says in one sentence what was checked.
	Summary string `json:"summary"`
	// Date is when a trusted authority stamped the record, the latest such time
	// if there are several, or zero. Anyone can have a rewrite stamped today,
	// so the verdict is only as good as this date is early.
	Date      time.Time `json:"date,omitzero"`
	Authority string    `json:"authority,omitempty"`
	// Findings are the checks that did not hold: the first 100, and after those
	// the first of each other code. FindingCount counts them all.
	Findings     []Finding `json:"findings"`
	FindingCount int       `json:"finding_count"`
	// Notes are remarks that do not change the verdict, capped in the same way.
	Notes     []Finding `json:"notes"`
	NoteCount int       `json:"note_count"`
	Facts     []Fact    `json:"facts"`
	Chains    []Chain   `json:"chains"`
	// Trusted names the roots, keys and heads that the verdict relies on.
	Trusted   []string `json:"trusted"`
	Proved    []string `json:"proved"`
	NotProved []string `json:"not_proved"`
	// Stamps are the timestamps that were examined, whether or not they held,
	// for a second opinion from another tool.
	Stamps []*Stamp `json:"-"`
}

// clone returns a deep copy. Of nil it returns an empty report, which is Failed.
func (r *Report) clone() *Report {
	if r == nil {
		return new(Report)
	}
	c := *r
	c.Findings, c.Notes, c.Facts = slices.Clone(r.Findings), slices.Clone(r.Notes), slices.Clone(r.Facts)
	c.Trusted, c.Proved, c.NotProved = slices.Clone(r.Trusted), slices.Clone(r.Proved), slices.Clone(r.NotProved)
	c.Chains, c.Stamps = slices.Clone(r.Chains), slices.Clone(r.Stamps)
	for _, list := range [][]Finding{c.Findings, c.Notes} {
		for i, f := range list {
			if f.Sequence != nil {
				list[i].Sequence = new(*f.Sequence)
			}
		}
	}
	for i := range c.Chains {
		chain := &c.Chains[i]
		for _, rs := range []*Ranges{&chain.Vouched, &chain.Dated, &chain.Tampered, &chain.BrokenLinks, &chain.Missing} {
			*rs = slices.Clone(*rs)
		}
	}
	for i, s := range c.Stamps {
		c.Stamps[i] = s.clone()
	}
	return &c
}

// A Finding is one check that did not hold, or one note.
type Finding struct {
	// Code is stable, for programs to match.
	Code string `json:"code"`
	// Class is the kind of failure. A note has none.
	Class Class `json:"class,omitempty"`
	// Place is the file, line or field concerned, and Chain and Sequence are
	// the entry. Each may be absent.
	Place    string `json:"place,omitempty"`
	Chain    string `json:"chain,omitempty"`
	Sequence *int64 `json:"sequence,omitzero"`
	Message  string `json:"message"`
	Expected string `json:"expected,omitempty"`
	Found    string `json:"found,omitempty"`
	// Advice says what to do next.
	Advice string `json:"advice,omitempty"`
}

// Position joins the finding's place, chain and sequence number into a phrase.
func (f *Finding) Position() string {
	var parts []string
	if f.Place != "" {
		parts = append(parts, f.Place)
	}
	if f.Sequence != nil {
		parts = append(parts, fmt.Sprintf("entry %d", *f.Sequence))
	}
	if f.Chain != "" {
		parts = append(parts, "chain "+f.Chain)
	}
	return strings.Join(parts, ", ")
}

// A Fact is something that the record states.
type Fact struct {
	Name  string `json:"name"`
	Value string `json:"value"`
	// Verified is set when the verdict is Verified and covers this statement.
	// Otherwise it is only what the file says.
	Verified bool `json:"verified"`
}

// Add records a finding, or a note if f has no Class. A finding without Advice
// gets its class's. Add, AddError and Conclude are for those who write checkers.
func (r *Report) Add(f Finding) {
	list, count := &r.Findings, &r.FindingCount
	if f.Class == "" {
		list, count = &r.Notes, &r.NoteCount
	} else {
		r.Verdict = Failed
	}
	*count++
	if len(*list) >= maxFindings {
		for i := range *list {
			if kept := &(*list)[i]; kept.Code == f.Code && kept.Class == f.Class {
				return
			}
		}
	}
	f.Place, f.Chain = canon.Clip(f.Place), canon.Clip(f.Chain)
	f.Expected, f.Found = canon.Clip(f.Expected), canon.Clip(f.Found)
	if f.Advice == "" {
		f.Advice = advice[f.Class]
	}
	*list = append(*list, f)
}

// AddError records err as a finding at place and returns nil, if err is an
// [*Error] with findings or this module's refusal of some JSON. It returns any
// other error: a failed read or a cancelled context, which says nothing about the
// record, and also another parser's, which is for the caller to [Report.Add].
func (r *Report) AddError(place string, err error) error {
	if e, ok := errors.AsType[*Error](err); ok && len(e.Report.Findings) > 0 {
		for _, f := range e.Report.Findings {
			f.Place = cmp.Or(f.Place, place)
			r.Add(f)
		}
		return nil
	}
	e, ok := errors.AsType[*canon.Error](err)
	if !ok {
		return err
	}
	f := Finding{Code: "malformed", Class: ErrMalformed, Place: place, Message: err.Error()}
	if e.Limit {
		f.Code, f.Class = "over_limit", ErrLimit
	}
	r.Add(f)
	return nil
}

// Conclude sets the verdict: Failed if there is a finding, otherwise Verified
// if something trusted vouched, otherwise Consistent. It withdraws the claims
// that the verdict does not support, and returns an [*Error] if it is Failed.
func (r *Report) Conclude(vouched bool) error {
	if r.FindingCount == 0 && vouched {
		r.Verdict = Verified
		return nil
	}
	for i := range r.Facts {
		r.Facts[i].Verified = false
	}
	if r.FindingCount == 0 {
		r.Verdict = Consistent
		return nil
	}
	r.Verdict, r.Proved = Failed, nil
	return &Error{Report: r}
}

// concludeVouched is Conclude for records that must be vouched for, unless the
// caller settles for consistency.
func (r *Report) concludeVouched(vouched, allowConsistent bool) error {
	if err := r.Conclude(vouched); err != nil || vouched || allowConsistent {
		return err
	}
	return &Error{Report: r}
}

// refuse returns the error for input that could not be read as format.
func refuse(format string, err error) error {
	r := &Report{Format: format, Summary: "The file could not be read as this format."}
	if err := r.AddError("", err); err != nil {
		return err
	}
	return r.Conclude(false)
}

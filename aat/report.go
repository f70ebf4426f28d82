package aat

import (
	"cmp"
	"encoding/hex"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"github.com/apir/apir"
	"github.com/apir/apir/internal/canon"
)

// count keeps what the report says of a record.
func (v *verifier) count(l *line) {
	if !l.correction.Null() {
		v.corrections++
	}
	if !l.tombstone.Null() {
		v.tombstones++
	}
	if v.obligation == "" && len(l.obligation) > 0 {
		v.obligation = canon.Clip(l.obligation)
	}
}

// conclude completes the report. Unless whole is set, the file broke off.
func (v *verifier) conclude(whole bool) error {
	r := v.report
	if whole {
		v.checkWhole()
	}
	vouched := v.trail.Finish(r)
	if v.unsound || len(v.awaiting) > 0 {
		for i := range r.Chains {
			r.Chains[i].Vouched = nil
		}
	}
	if v.signed > 0 {
		r.Trusted = append(r.Trusted, "Ed25519 key "+hex.EncodeToString(v.key))
	}
	if v.key != nil && v.signed > 0 && v.covered < v.records {
		vouched = false
		r.Add(apir.Finding{
			Code:    "unsigned_records",
			Message: fmt.Sprintf("no checkpoint of the trusted key covers the last %s", canon.Count(v.records-v.covered, "record")),
			Advice:  "Ask the record's owner for a copy that ends with a checkpoint.",
		})
	}
	v.addNotes()
	v.describe(vouched)
	if err := r.Conclude(vouched); err != nil || vouched || v.key == nil {
		return err
	}
	return &apir.Error{Report: r}
}

// checkWhole adds the findings that only the end of the file can show.
func (v *verifier) checkWhole() {
	r := v.report
	if v.records == 0 {
		r.Add(apir.Finding{Code: "no_records", Class: apir.ErrMalformed, Message: "the file holds no records"})
	}
	if v.manifest != nil && !v.ended {
		r.Add(apir.Finding{Code: "export_mismatch", Class: apir.ErrTampered, Message: "the export is cut short: its last line is missing"})
	}
	inOrder := func(a, b position) int { return cmp.Compare(max(a.place, -a.place), max(b.place, -b.place)) }
	for _, at := range slices.SortedFunc(maps.Values(v.awaiting), inOrder) {
		r.Add(apir.Finding{
			Code: "unexplained_removal", Class: apir.ErrTampered, Place: at.place.String(), Chain: at.chain, Sequence: &at.sequence,
			Message: "the record was removed, and no later tombstone names it",
		})
	}
	if v.key != nil && v.signed == 0 {
		r.Add(apir.Finding{
			Code: "no_trusted_checkpoint", Class: apir.ErrUnknownKey, Message: "the file has no valid checkpoint by the trusted key",
			Expected: hex.EncodeToString(v.key), Found: hex.EncodeToString(v.otherKey),
			Advice: "Check that this is the signer's key. If it is, do not rely on this copy.",
		})
	}
	if !v.partial || v.records == 0 {
		return
	}
	// Whoever drops a trail's oldest records leaves every head and checkpoint true.
	f := apir.Finding{Code: "earlier_records_left_out", Message: "the file starts after the beginning of its trail", Found: v.follows}
	if (v.key != nil || len(v.heads) > 0) && v.after == "" && !v.manifestSigned {
		f.Class = apir.ErrMismatch
		f.Message += ", and nothing trusted says that it should"
		f.Advice = "Check the whole trail, with its segments joined in order, or an export under the key that signed it."
	}
	r.Add(f)
}

// addNotes says what was not checked.
func (v *verifier) addNotes() {
	note := func(when bool, code, message string, args ...any) {
		if when {
			v.report.Add(apir.Finding{Code: code, Message: fmt.Sprintf(message, args...)})
		}
	}
	note(v.catalog.events == nil, "event_types_not_checked", "no catalogue of event types was supplied, so any type was accepted")
	note(v.catalog.operations == nil, "operations_not_checked", "no catalogue of operations was supplied, so any that is not generic was accepted")
	note(v.catalog.resolve == nil, "identities_not_checked", "no identity lookup was supplied, so any actor, principal and reviewer was accepted")
	note(v.obligation != "", "obligation_not_checked", "the records cannot show whether obligations such as %q were met", v.obligation)
	note(v.otherKey != nil, "untrusted_checkpoint", "a checkpoint is signed by key %x, which was not given as trusted and so identifies nobody", v.otherKey)
	note(v.manifest != nil && !v.manifestSigned, "manifest_not_vouched", "no trusted key signed the export's manifest, so anyone could have written it")
	note(v.removed > 0, "records_removed", "the content of %s was removed, and could not be checked", canon.Count(v.removed, "record"))
}

// describe fills in what the report says in words.
func (v *verifier) describe(vouched bool) {
	r := v.report
	what := "audit trail"
	if v.manifest != nil {
		what = "export"
	}
	r.Summary = fmt.Sprintf("An %s %s of %s in %s.", schemaVersion, what, canon.Count(v.records, "record"), canon.Count(int64(len(r.Chains)), "chain"))
	for _, count := range []struct {
		name string
		n    int64
	}{{"Records", v.records}, {"Approvals", int64(len(v.approvals))}, {"Corrections", v.corrections}, {"Tombstones", v.tombstones}} {
		if count.n > 0 {
			r.Facts = append(r.Facts, apir.Fact{Name: count.name, Value: strconv.FormatInt(count.n, 10), Verified: v.covered == v.records})
		}
	}
	r.Facts = append(r.Facts, v.manifestFacts()...)

	r.Proved = []string{
		"Each record in the file gives its hash and names the one before it, with no gap in the numbers.",
		"By the records' own account, no action was executed against its policy's decision, or under an approval that was for other parameters, expired or used before.",
	}
	r.NotProved = []string{"That the records are true, that their times are right, or that every action was recorded."}
	if v.partial || v.removed > 0 {
		r.Proved[1] = "Apart from what the notes name, the records in the file show no action executed against its policy's decision or its approval."
		r.NotProved = append(r.NotProved, "Anything about the records that the file leaves out, such as an earlier use of an approval.")
	}
	switch {
	case !vouched:
		r.NotProved = append(r.NotProved, "Who wrote the records, or that they are unchanged: anyone can write a trail that agrees with itself.")
	case v.key != nil:
		r.Proved = append(r.Proved, "The records up to the last checkpoint of the trusted key are as its holder signed them.")
	}
	switch {
	case vouched && len(v.heads) > 0:
		r.Proved = append(r.Proved, "The records up to each saved head are as they were when it was saved.")
		r.NotProved = append(r.NotProved, "That nothing after the last saved head was cut off or rewritten.")
	case vouched:
		r.NotProved = append(r.NotProved, "That no later records were cut off, or that the key's holder did not rewrite the trail and sign it again. A head saved elsewhere shows both.")
	default:
		r.NotProved = append(r.NotProved, "That no later records were cut off.")
	}
}

// unvouched returns the error for a sound trail that is vouched for only in part.
func unvouched(summary string) error {
	return &apir.Error{Report: &apir.Report{Format: format, Verdict: apir.Consistent, Summary: summary}}
}

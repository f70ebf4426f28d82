package decisionpassport

import (
	"fmt"

	"github.com/apir/apir"
	"github.com/apir/apir/internal/canon"
)

// describe completes the report, and returns whether a head vouched.
func (v *verifier) describe(envelope canon.Value) (vouched bool) {
	r := v.report
	v.remarkEnvelope(envelope)
	v.trail.Chain.ID = clip(v.chainID.text)
	vouched = v.trail.Finish(r)
	chain := &r.Chains[0]
	chain.Head = clip(chain.Head)
	whole := chain.Vouched.Count() == v.count

	r.Summary = "A Decision Passport bundle of " + canon.Count(v.count, "record") + "."
	fact := func(name, value string, verified bool) {
		r.Facts = append(r.Facts, apir.Fact{Name: name, Value: value, Verified: verified})
	}
	fact("Chain", chain.ID, vouched)
	if !v.firstTime.IsZero() && !v.lastTime.IsZero() {
		fact("First record dated", string(NewTimestamp(v.firstTime)), vouched)
		fact("Last record dated", string(NewTimestamp(v.lastTime)), whole)
	}
	if v.seen.execution {
		fact("Execution", v.states.Authorization, whole)
	}
	for _, unhashed := range []struct {
		name  string
		value canon.Value
	}{
		{"Exported", envelope.Get("exported_at_utc")},
		{"Passport status", envelope.Get("passport_status")},
		{"Claim status", envelope.Get("runtime_claim").Get("claim_status")},
		{"Trail approval", envelope.Get("decision_trail").Get("approval_checkpoint").Get("approval_status")},
		{"Outcome", envelope.Get("outcome_binding").Get("outcome_status")},
	} {
		if !unhashed.value.Null() {
			fact(unhashed.name, show(unhashed.value), false)
		}
	}

	r.Proved = []string{"Each record matches its own hashes and follows the one before it, and the manifest agrees with them."}
	if vouched {
		r.Proved = append(r.Proved, fmt.Sprintf(
			"Nothing up to and including entry %d was changed, removed, inserted or reordered since the head was saved.", chain.Vouched[len(chain.Vouched)-1].Last))
		r.NotProved = []string{"That no records were written after the saved head and then removed."}
	} else {
		r.NotProved = []string{"That these are the original records, or all of them. Nothing in a bundle is signed, so anyone can rebuild one; only a head saved elsewhere shows that."}
	}
	r.NotProved = append(r.NotProved,
		"Anything outside the records. The export time, claim, outcome, decision trail and status are under no hash, so a revocation can be deleted unnoticed.",
		"Who wrote the records, when, or that what they say is true.")
	return vouched
}

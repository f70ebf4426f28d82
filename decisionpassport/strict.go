package decisionpassport

import (
	"bytes"
	"fmt"

	"github.com/apir/apir"
	"github.com/apir/apir/internal/canon"
)

// This file holds what upstream lets pass: the faults that we fail, under its
// nearest code, and the oddities that we only note.

const ambiguous = ", so two programs could read it differently"

func (v *verifier) followStrictly(i int64, c *checked) {
	m := &c.members
	if c.repeated != nil {
		v.strict.addRecord(bundleMalformed, i, wholeRecord, func() apir.Finding {
			return apir.Finding{Message: c.repeated.Error() + ambiguous}
		})
	}
	if bad := c.misshapen; bad >= 0 {
		code := schemaInvalidField
		if m[bad].Kind() == 0 {
			code = schemaMissingField
		}
		v.strict.addRecord(code, i, bad, func() apir.Finding { return apir.Finding{Message: "the record's " + m.shapeFault(bad)} })
		return
	}
	if v.chainID.kind == '"' && !v.chainID.same(m[mChainID]) {
		v.strict.addRecord(chainBroken, i, mChainID, func() apir.Finding {
			return apir.Finding{Message: "the record belongs to another chain than the first", Expected: clip(v.chainID.text), Found: show(m[mChainID])}
		})
	}
	v.ids.add(c.id, i)
}

func (v *verifier) checkStrictly(envelope canon.Value) {
	for i, first := range v.ids.repeats() {
		v.strict.addRecord(semanticInconsistency, i, mID, func() apir.Finding {
			return apir.Finding{Message: fmt.Sprintf("the record has the same id as entry %d", first)}
		})
	}

	// A reader that ignores case, as encoding/json does, would take such a member
	// for the records, though no hash covers it.
	for name := range envelope.Members() {
		if string(name) != recordsMember && bytes.EqualFold(name, []byte(recordsMember)) {
			v.strict.add(bundleMalformed, "$", apir.Finding{
				Message: fmt.Sprintf("the bundle has %q beside %q", name, recordsMember) + ambiguous,
			})
			break
		}
	}

	count := kept{kind: '0', number: float64(v.count), text: number(v.count)}
	for _, member := range []struct {
		name string
		want *kept
	}{{"chain_id", &v.chainID}, {"first_record_id", &v.firstID}, {"last_record_id", &v.lastID}, {"record_count", &count}} {
		switch place, stored := "$.manifest."+member.name, envelope.Get("manifest").Get(member.name); {
		case stored.Kind() == 0:
			v.report.Add(apir.Finding{Code: "manifest_incomplete", Place: place, Message: "the manifest has no " + member.name})
		case !member.want.same(stored):
			v.strict.add(hashMismatch, place, apir.Finding{
				Message: "the manifest contradicts the records: one or the other was changed", Expected: clip(member.want.text), Found: show(stored),
			})
		}
	}

	if v.states.RuntimeClaim == "VALID" {
		v.checkExpiry(envelope.Get("runtime_claim").Get("expires_at_utc"), envelope.Get("exported_at_utc"))
	}
}

const notATime = "this is not a time with a zone, such as 2026-01-15T12:00:00.000Z"

// checkExpiry compares as times what upstream compares as text.
func (v *verifier) checkExpiry(expires, exported canon.Value) {
	const unknowable = notATime + ", so the claim may have expired"
	end, endOK := parseTime(expires)
	now, nowOK := parseTime(exported)
	switch {
	case !endOK:
		v.states.RuntimeClaim = "MALFORMED"
		v.strict.add(schemaInvalidField, expiryPlace, apir.Finding{Message: unknowable, Found: show(expires)})
	case !nowOK:
		v.states.RuntimeClaim = "MALFORMED"
		v.strict.add(schemaInvalidField, "$.exported_at_utc", apir.Finding{Message: unknowable, Found: show(exported)})
	case end.Before(now):
		v.states.RuntimeClaim = "EXPIRED"
		v.strict.add(claimExpired, expiryPlace, apir.Finding{Message: expiredMessage(expires, exported)})
	}
}

const undefinedValue = "this is not a value that the format defines"

// remark notes what is odd about a record.
func (v *verifier) remark(i int64, c *checked) {
	note := func(code string, member int, message string) {
		if v.notes == nil {
			v.notes = map[string]int{}
		}
		if v.notes[code]++; v.notes[code] > keptPerCode {
			v.report.NoteCount++
			return
		}
		f := apir.Finding{Code: code, Message: message}
		if member != wholeRecord {
			f.Found = show(c.members[member])
		}
		v.report.Add(atRecord(f, i, member))
	}
	if c.misshapen >= 0 {
		return
	}
	if c.actor == "" {
		note("unknown_value", mActorType, undefinedValue)
	}
	if c.action == "" {
		note("unknown_value", mActionType, undefinedValue)
	}
	if c.time.IsZero() {
		note("unreadable_time", mTimestamp, notATime)
	} else if c.time.Before(v.lastTime) {
		note("backward_time", mTimestamp, "the record is dated earlier than the one before it")
	}
	if c.rounded {
		note("rounded_number", wholeRecord, "the record holds a whole number so long that the hash does not cover its last digits")
	}
}

// remarkEnvelope notes undefined values outside the records.
func (v *verifier) remarkEnvelope(envelope canon.Value) {
	note := func(place string, value canon.Value, defined ...string) {
		if !value.Null() && known(defined, value) == "" {
			v.report.Add(apir.Finding{Code: "unknown_value", Place: place, Message: undefinedValue, Found: show(value)})
		}
	}
	note("$.passport_status", envelope.Get("passport_status"), "ACTIVE", "REVOKED", "SUPERSEDED")
	note("$.runtime_claim.claim_status", envelope.Get("runtime_claim").Get("claim_status"), "ACTIVE", "REVOKED", "USED", "EXPIRED")
	note("$.decision_trail.approval_checkpoint.approval_status",
		envelope.Get("decision_trail").Get("approval_checkpoint").Get("approval_status"), "APPROVED", "REJECTED", "PENDING")
}

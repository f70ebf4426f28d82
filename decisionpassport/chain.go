package decisionpassport

import (
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/apir/apir"
	"github.com/apir/apir/internal/canon"
	"github.com/apir/apir/internal/stream"
)

const maxRecords = 100_000_000

// checked is what can be known of a record without its neighbours.
type checked struct {
	members
	recordSum, payloadSum hexSum
	id                    idKey
	action                ActionType // "" if unknown
	actor                 ActorType  // "" if unknown
	time                  time.Time  // zero if unreadable
	misshapen             int
	numbered              bool  // its sequence is its index
	rounded               bool  // it holds an integer that rounding changes
	repeated, fatal       error // a repeated name; what cannot be hashed
}

// check does the work on one record that can run in parallel.
func check(rec stream.Record, c *checked, scratch []byte) []byte {
	*c = checked{}
	c.split(rec.Value)
	c.misshapen = c.members.misshapen()
	c.numbered = double(c.members[mSequence]) == float64(rec.Index)
	c.id = keyOf(c.members[mID].Text())
	c.action, c.actor = known(actionTypes, c.members[mActionType]), known(actorTypes, c.members[mActorType])
	c.time, _ = parseTime(c.members[mTimestamp])

	switch rec.Kind() {
	case 'n':
		c.fatal = canon.Errorf("it is null")
	case '{', '[':
		var err error
		if scratch, err = c.recordSum.of(scratch, &exact, rec.Value, memberNames[mRecordHash]); err != nil {
			c.rounded, c.repeated = errors.Is(err, errRounded), rec.Unique()
			scratch, c.fatal = c.recordSum.of(scratch, &lenient, rec.Value, memberNames[mRecordHash])
		}
	}
	scratch, _ = c.payloadSum.of(scratch, &lenient, c.members[mPayload]) // any fault was met above
	return scratch
}

func parseTime(v canon.Value) (t time.Time, ok bool) {
	err := t.UnmarshalText(v.Text())
	return t, err == nil
}

// chainState is what is remembered of the records so far.
type chainState struct {
	count               int64
	chainID             kept
	firstID, lastID     kept
	firstTime, lastTime time.Time
	ids                 idSet
	misnumbered         *int64 // the first record whose sequence is wrong
	seen                struct{ grant, humanGrant, rejection, execution, success, failure bool }
}

// follow takes the records in order.
func (v *verifier) follow(rec stream.Record, c *checked) error {
	i, m := rec.Index, &c.members
	if v.count++; v.count > maxRecords {
		return canon.Limitf("the bundle has more than %d records", maxRecords)
	}
	if v.fatal == nil && c.fatal != nil {
		v.fatal = fmt.Errorf("%s[%d]: %w", recordsPlace, i, c.fatal)
	}
	if i == 0 {
		v.chainID.set(m[mChainID])
		v.firstID.set(m[mID])
		v.firstTime = c.time
	}

	if !c.numbered {
		if v.misnumbered == nil {
			v.misnumbered = new(i)
		}
		v.found.addRecord(orderInvalid, i, mSequence, func() apir.Finding { return explainOrder(i, *v.misnumbered, m[mSequence]) })
	}
	if !v.tip.same(m[mPrevHash]) {
		v.found.addRecord(chainBroken, i, mPrevHash, func() apir.Finding { return explainLink(i, v.tip.text, m[mPrevHash]) })
	}
	// Upstream checks payload_hash only once something else has failed. Doing so
	// always gives its findings on a failure, and our rule otherwise.
	intact := c.recordSum.is(m[mRecordHash]) && c.payloadSum.is(m[mPayloadHash])
	if !intact {
		v.found.addRecord(hashMismatch, i, mPayloadHash, func() apir.Finding { return explainHashes(rec.Value, c) })
	}
	v.followAction(i, c.action)
	if v.found.count == 0 {
		v.followStrictly(i, c)
	}
	v.remark(i, c)

	v.trail.Add(i, m[mRecordHash].Text(), m[mPrevHash].Text(), intact)
	v.tip.set(m[mRecordHash])
	v.lastID.set(m[mID])
	v.lastTime = c.time
	return nil
}

func (v *verifier) checkChainHash(manifest canon.Value) {
	if stored := manifest.Get("chain_hash"); !v.tip.same(stored) {
		v.found.add(hashMismatch, "$.manifest.chain_hash", apir.Finding{
			Message:  "the manifest does not name the last record: records were cut from the end or added there, or one of the two was changed",
			Expected: clip(v.tip.text), Found: show(stored),
		})
	}
}

// explainOrder explains a wrong sequence. The main finding is seldom the first
// in the file, so each points back to where the trouble starts.
func explainOrder(i, first int64, sequence canon.Value) apir.Finding {
	f := apir.Finding{Expected: strconv.FormatInt(i, 10), Found: show(sequence)}
	switch n, ok := integer(sequence); {
	case !ok:
		f.Message = "the record's sequence is not a whole number"
		if sequence.Kind() == '"' {
			f.Found = string(quote(f.Found))
		}
	case n > i:
		f.Message = "the record is numbered too high for its place: an earlier record was removed, or this one was moved or renumbered"
	default:
		f.Message = "the record is numbered too low for its place: a record was inserted or repeated, or this one was moved or renumbered"
	}
	if first < i {
		f.Message += fmt.Sprintf("; the numbering first goes wrong at entry %d", first)
	}
	return f
}

func explainLink(i int64, tip []byte, prev canon.Value) apir.Finding {
	f := apir.Finding{Expected: clip(tip), Found: show(prev)}
	f.Message = "the record does not follow the one before it: a record was removed, inserted, moved or rewritten here"
	if i == 0 {
		f.Message = "the first record does not start a chain: the records before it were removed, or it was moved or changed"
	}
	return f
}

// explainHashes says which of a record's two hashes fails, and what that means.
func explainHashes(record canon.Value, c *checked) apir.Finding {
	m := &c.members
	if record.Kind() != '{' {
		return apir.Finding{Message: "this is not a record: it is " + canon.KindName(record.Kind())}
	}
	f := apir.Finding{Expected: string(c.payloadSum[:]), Found: show(m[mPayloadHash])}
	switch {
	case c.payloadSum.is(m[mPayloadHash]):
		f.Message = "the record was changed after it was written: its actor, action, time or another detail, or its payload together with payload_hash"
		if at := m[mTimestamp].Text(); len(at) != len(timeLayout) || at[len("2006-01-02")] != 'T' || at[len(at)-1] != 'Z' {
			f.Message += "; a time is hashed as it is spelt, and this one is not in the format's spelling"
		}
		f.Expected, f.Found = string(c.recordSum[:]), show(m[mRecordHash])
	case c.recordSum.is(m[mRecordHash]):
		f.Message = "the record's payload_hash is not that of its payload, though its record_hash holds: it was written wrongly, or changed and hashed again"
		return f
	default:
		f.Message = "the record's payload, or the hash stored for it, was changed after the record was written"
	}
	var sum hexSum
	if _, err := sum.of(nil, &python, record, memberNames[mRecordHash]); err == nil && sum.is(m[mRecordHash]) {
		f.Message = "the record was hashed as the format's Python port does it, which spells non-ASCII text and some numbers differently"
		f.Advice = "Ask for the bundle from a writer that follows the TypeScript implementation. Do not treat this one as verified."
	}
	return f
}

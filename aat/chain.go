package aat

import (
	"bytes"
	"context"
	"strconv"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/apir/apir"
	"github.com/apir/apir/internal/canon"
	"github.com/apir/apir/internal/trail"
)

// A Rollover closes one chain of a trail from the first record of the next.
// [Writer.Rollover] makes it. The record's own ChainID and SchemaVersion are
// those of the new chain.
type Rollover struct {
	// ChainID, Sequence and Head name the closed chain's last record.
	ChainID  string `json:"chain_id" aat:"required"`
	Sequence int64  `json:"sequence" aat:"required"`
	Head     string `json:"head" aat:"hash"`
	Reason   string `json:"reason" aat:"required"`
	// Checkpoint is for that record. A trail that is not signed has none.
	Checkpoint *Checkpoint    `json:"checkpoint,omitzero"`
	Extra      jsontext.Value `json:",embed"`
}

// A history is what the records so far mean for the next one.
type history struct {
	trail    *trail.Trail
	records  int64
	chain    []byte // of the last record, like sequence
	sequence int64
	at       time.Time // of the last record that has a time

	// A partial file starts after the trail's first record: after the one whose
	// hash is follows.
	partial bool
	follows string

	segments  map[string]*segment
	segment   *segment
	approvals map[fingerprint]int32 // by id, the index into states
	states    list[approval]
	awaiting  map[refHash]position // removed records, until their tombstones
	removed   int64
}

// A segment is one chain of a file.
type segment struct {
	first  int64
	marks  list[mark] // of each record
	rolled bool       // its first record is a rollover
}

// check adds the findings that depend on the records before l. It changes no
// history, so that a writer can still refuse the record.
func (v *verifier) check(ctx context.Context, l *line) error {
	v.checkPlace(l)
	if !l.formed || l.typ == typeRemoved {
		return nil
	}
	if !bytes.Equal(l.hash, l.sum[:]) {
		message := "the record's content does not give its hash"
		if !bytes.HasSuffix(l.Get("recorded_at").Text(), []byte("Z")) {
			message += "; a time is hashed as it is spelt, so saving it again in another zone would do this"
		}
		l.differ("hash_mismatch", apir.ErrTampered, message, l.sum[:], l.hash)
	}
	if v.records > 0 && v.at.Sub(l.at) > maxSkew {
		l.note("clock_skew", "the record is dated %v before the one that it follows", v.at.Sub(l.at))
	}
	v.checkApproval(l)
	v.checkCorrection(l, l.correction)
	v.checkCorrection(l, l.tombstone)
	return v.catalog.check(ctx, l)
}

// checkPlace checks a record's chain, number and link.
func (v *verifier) checkPlace(l *line) {
	want, link := v.sequence+1, v.trail.Tip()
	switch {
	case !l.rollover.Null():
		v.checkRollover(l)
		want, link = 1, []byte(genesis)
	case v.records == 0 && string(link) != genesis:
		want = l.sequence
	case v.records == 0:
		want = 1
	case len(l.chain) > 0 && !bytes.Equal(l.chain, v.chain) && string(l.chain) != v.trail.Chain.ID:
		l.differ("chain_id_changed", apir.ErrTampered, "the chain's id changes without a rollover", v.chain, l.chain)
	}
	opens := v.records == 0 || !l.rollover.Null()
	if l.numbered && l.sequence != want && (!opens || l.sequence != 0) {
		code, message := "sequence_gap", "records are missing before this one, or it is out of order"
		if l.sequence < want {
			code, message = "sequence_reordered", "the record is out of order, or its number is repeated"
		}
		l.differ(code, apir.ErrTampered, message, strconv.AppendInt(nil, want, 10), strconv.AppendInt(nil, l.sequence, 10))
	}
	if len(l.previous) > 0 && !bytes.Equal(l.previous, link) {
		message := "the record does not name the hash of the one before it"
		if opens {
			message = "the record is not the start of its chain"
		}
		l.differ("previous_hash_mismatch", apir.ErrTampered, message, link, l.previous)
	}
}

func (v *verifier) checkRollover(l *line) {
	chain, head := l.rollover.Get("chain_id").Text(), l.rollover.Get("head").Text()
	sequence, _ := l.rollover.Get("sequence").Int()
	switch c := l.rollover.Get("checkpoint"); {
	case v.records > 0 && !v.atTip(l.rollover), v.records == 0 && v.after != "" && v.after != string(head):
		l.differ("rollover_mismatch", apir.ErrTampered, "the rollover does not name the last record of the chain before it", v.trail.Tip(), head)
	case !c.Null() && !names(c, chain, sequence, head):
		l.differ("rollover_mismatch", apir.ErrTampered, "the rollover's checkpoint is for another record", head, c.Get("head").Text())
	case bytes.Equal(chain, l.chain) || v.segments[string(l.chain)] != nil:
		l.fail("rollover_mismatch", apir.ErrTampered, "the rollover opens a chain whose id was used before")
	}
}

// room returns an error if the history cannot take l within its limits.
func (v *verifier) room(l *line) error {
	switch {
	case v.records == maxRecords:
		return canon.Limitf("there are more than %d records", maxRecords)
	case len(v.segments) == maxSegments && !l.rollover.Null():
		return canon.Limitf("there are more than %d segments", maxSegments)
	case len(v.awaiting) == maxRemoved && l.typ == typeRemoved:
		return canon.Limitf("more than %d removed records await their tombstones", maxRemoved)
	case len(v.approvals) == maxApprovals && l.claim.id.set():
		if _, seen := v.approvals[l.claim.id]; !seen {
			return canon.Limitf("there are more than %d approvals", maxApprovals)
		}
	}
	return nil
}

// commit adds a checked record to the history.
func (v *verifier) commit(l *line) {
	rolls := !l.rollover.Null()
	if v.records == 0 {
		if v.follows = string(v.trail.Tip()); rolls {
			v.follows = string(l.rollover.Get("head").Text())
		}
		v.partial = v.partial || v.follows != genesis
	}
	if !l.numbered {
		l.sequence = v.sequence + 1
	}
	if rolls {
		v.trail.Roll(genesis, v.atTip(l.rollover))
	}
	if c := &v.trail.Chain; c.Entries == 0 {
		c.ID, v.segment = string(l.chain), &segment{first: l.sequence, rolled: rolls}
		v.segments[c.ID] = v.segment
	} else if l.sequence > c.Last+1 {
		c.Missing.Add(c.Last+1, l.sequence-1)
	}
	v.records, v.sequence = v.records+1, l.sequence
	if len(l.chain) > 0 {
		v.chain = append(v.chain[:0], l.chain...)
	}
	if l.formed && l.typ == typeRecord {
		v.at = l.at
	}
	v.segment.marks.add(markOf(l.previous, l.hash))
	if i, seen := v.approvals[l.claim.id]; seen {
		*v.states.at(int(i)) = l.claim.after
	} else if l.claim.id.set() {
		v.approvals[l.claim.id] = int32(v.states.len)
		v.states.add(l.claim.after)
	}
	v.commitRemoval(l)

	intact := l.formed && (l.typ == typeRemoved || bytes.Equal(l.hash, l.sum[:]))
	if v.heads[string(l.hash)] {
		v.covered = v.records
		if len(v.awaiting) > 0 {
			v.unsound = true
			l.fail("removal_not_vouched", apir.ErrTampered, "a record up to this saved head was removed later, so the head cannot show that the records before that one are unchanged")
		}
	}
	v.trail.Add(l.sequence, l.hash, l.previous, intact)
}

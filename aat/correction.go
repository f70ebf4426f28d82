package aat

import (
	"bufio"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/apir/apir"
	"github.com/apir/apir/internal/canon"
	"github.com/apir/apir/internal/stream"
)

// A Correction says what is wrong with an earlier record or, as a tombstone,
// what is removed from it. Its time is that of the record that carries it.
type Correction struct {
	Record Ref `json:"record" aat:"required"`
	// Field is a JSON Pointer into the record, and EvidenceRef is one of its
	// evidence references. Exactly one is set. A tombstone for a field lets
	// [Redact] remove the whole record, because the hash covers all of it.
	Field       string `json:"field,omitzero"`
	EvidenceRef string `json:"evidence_ref,omitzero"`
	// Value is the right value, if there is one.
	Value jsontext.Value `json:"value,omitzero"`
	// Reason says why, Authority on whose word, and Policy under what rule.
	Reason    string         `json:"reason" aat:"required"`
	Authority string         `json:"authority" aat:"required"`
	Policy    string         `json:"policy" aat:"required"`
	Extra     jsontext.Value `json:",embed"`
}

// A stub is what is left of a removed record.
type stub struct {
	Type string `json:"aat_type" aat:"required"`
	Ref
}

// A mark is enough of a record's two hashes to notice a correction that names
// the wrong record. No integrity rests on it: a removed record is matched to
// its tombstone by its whole reference.
type mark [8]byte

func markOf(previous, hash []byte) (m mark) {
	if len(previous) >= len(m) && len(hash) >= len(m) {
		// A hash that is not hex has a finding of its own.
		_, _ = hex.Decode(m[:len(m)/2], previous[:len(m)])
		_, _ = hex.Decode(m[len(m)/2:], hash[:len(m)])
	}
	return m
}

// refOf returns the reference in a record, a stub or a correction's record.
func refOf(v canon.Value) Ref {
	n, _ := v.Get("sequence").Int()
	return Ref{string(v.Get("chain_id").Text()), n, string(v.Get("previous_hash").Text()), string(v.Get("hash").Text())}
}

// A refHash stands for a [Ref] in less memory.
type refHash = [sha256.Size]byte

func refKey(v canon.Value) refHash {
	ref := refOf(v)
	return sha256.Sum256(fmt.Appendf(nil, "%s %s %d %s", ref.PreviousHash, ref.Hash, ref.Sequence, ref.ChainID))
}

// removes returns the reference of the record that l lets be removed, if any.
func (l *line) removes() (ref canon.Value, ok bool) {
	return l.tombstone.Get("record"), len(l.tombstone.Get("field").Text()) > 0
}

func (v *verifier) checkCorrection(l *line, c canon.Value) {
	if c.Null() {
		return
	}
	if (len(c.Get("field").Text()) == 0) == (len(c.Get("evidence_ref").Text()) == 0) {
		l.fail("malformed", apir.ErrMalformed, "a correction or tombstone must name either a field or an evidence reference")
	}
	ref := c.Get("record")
	chain := ref.Get("chain_id").Text()
	n, _ := ref.Get("sequence").Int()
	s := v.segments[string(chain)]
	_, removes := l.removes()
	switch {
	case v.partial && !v.writing && (s == nil || n < s.first):
		l.note("correction_not_checked", "the record that this one amends, entry %d of chain %q, is not in the file", n, canon.Clip(chain))
	case s == nil || n < s.first || n-s.first >= int64(s.marks.len) ||
		*s.marks.at(int(n - s.first)) != markOf(ref.Get("previous_hash").Text(), ref.Get("hash").Text()):
		l.fail("correction_mismatch", apir.ErrDenied, "the record that this one amends, entry %d of chain %q, does not come before it with the hashes given", n, canon.Clip(chain))
	case removes && s.rolled && n == s.first:
		l.fail("correction_mismatch", apir.ErrDenied, "a rollover cannot be removed: it is all that joins two chains")
	}
}

// commitRemoval keeps count of the removed records that await a tombstone.
func (v *verifier) commitRemoval(l *line) {
	if l.typ == typeRemoved && l.formed {
		v.removed++
		v.awaiting[refKey(l.Value)] = position{v.trail.Chain.ID, l.sequence, l.place}
	} else if ref, ok := l.removes(); ok {
		delete(v.awaiting, refKey(ref))
	}
}

// Redact copies the trail in r to w as JSON Lines, and leaves only a stub in
// place of each record for whose field there is a tombstone. Tombstones
// themselves always stay. It returns how many records it removed.
//
// The copy verifies under any checkpoint or saved head from those tombstones
// on, but not under an older head. Redact reads r twice, so nothing may append
// to it meanwhile, and writes nothing unless it passes [Verify] with opts.
// Give it a key or a head, which must then cover the tombstones: without one it
// obeys whoever could append to the file. Destroying the original is left to
// the caller.
func Redact(ctx context.Context, w io.Writer, r io.ReadSeeker, opts Options) (removed int, err error) {
	v, err := newVerifier(opts)
	if err != nil {
		return 0, err
	}
	start, err := r.Seek(0, io.SeekCurrent)
	if err != nil {
		return 0, err
	}
	doomed := map[refHash]bool{}
	var through int64 // the last record that dooms one
	v.visit = func(l *line) error {
		if ref, ok := l.removes(); ok {
			doomed[refKey(ref)], through = true, v.records
		}
		return nil
	}
	if _, err := v.run(ctx, r); err != nil {
		return 0, err
	}
	if len(opts.Heads) > 0 && v.covered < through {
		return 0, unvouched("No saved head covers the last tombstone.")
	}
	if _, err := r.Seek(start, io.SeekStart); err != nil {
		return 0, err
	}

	out := bufio.NewWriter(w)
	job := stream.Job[struct{}]{Emit: func(rec stream.Record, _ *struct{}) error {
		if lineType(rec.Value) != typeRecord || !rec.Get("aat_tombstone").Null() || !doomed[refKey(rec.Value)] {
			return copyLine(out, rec.Value)
		}
		removed++
		_, left, err := encode(stub{typeRemoved, refOf(rec.Value)})
		if err != nil {
			return err
		}
		return copyLine(out, left)
	}}
	if err := read(ctx, &job, r); err != nil {
		return 0, err
	}
	return removed, out.Flush()
}

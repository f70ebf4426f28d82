package korg

import (
	"bytes"
	"crypto/ed25519"
	"crypto/subtle"
	"fmt"

	"github.com/apir/apir"
	"github.com/apir/apir/internal/canon"
	"github.com/apir/apir/internal/stream"
	"github.com/apir/apir/internal/trail"
)

// A link is what a worker finds out about one event, without its neighbours.
type link struct {
	stream.Record
	stored, prev, signature  canon.Value
	seq                      int64 // or noSeq
	cause, nestedCause       int64
	hasCause, hasNestedCause bool

	err      error // why the event has no canonical text
	computed entryHash
	intact   bool
	signed   bool // by the pinned key
	hasher   hasher
}

// examine fills in e. It leaves the event's preimage in scratch.
func (e *link) examine(rec stream.Record, hmacKey []byte, signer ed25519.PublicKey, scratch []byte) []byte {
	*e = link{Record: rec, seq: noSeq, hasher: e.hasher}
	for name, v := range rec.Members() {
		switch string(name) {
		case "entry_hash":
			e.stored = v
		case "prev_hash":
			e.prev = v
		case "event_sig":
			e.signature = v
		case "seq_id":
			if seq, ok := integer(v); ok {
				e.seq = seq
			}
		case "triggered_by":
			e.cause, e.hasCause = integer(v)
		case "metadata":
			e.nestedCause, e.hasNestedCause = integer(v.Get("triggered_by"))
		}
	}
	if kind := e.signature.Kind(); kind != 0 && kind != '"' {
		// The preimage leaves it out, but the rules for reading still hold.
		if _, e.err = canonical.Append(scratch, e.signature); e.err != nil {
			return scratch
		}
	}
	if scratch, e.err = appendPreimage(scratch, rec.Value); e.err != nil {
		return scratch
	}
	e.computed = e.hasher.hash(hmacKey, scratch)
	if hmacKey == nil {
		e.intact = bytes.Equal(e.computed[:], e.stored.Text())
	} else {
		e.intact = subtle.ConstantTimeCompare(e.computed[:], e.stored.Text()) == 1
	}
	e.signed = signer != nil && signedBy(signer, scratch, e.signature.Text())
	return scratch
}

func (e *link) place() string {
	if e.Line > 0 {
		return fmt.Sprintf("line %d", e.Line)
	}
	return fmt.Sprintf("record %d", e.Index+1)
}

func (e *link) finding(code string, class apir.Class, message string) apir.Finding {
	return apir.Finding{Code: code, Class: class, Place: e.place(), Sequence: sequence(e.seq), Message: message}
}

// A checker follows a run of events. It keeps each stage's findings apart,
// because the format lists them by stage.
type checker struct {
	hmacKey []byte
	signer  ed25519.PublicKey // if set, every event needs its signature
	// each, if set, sees every event after it is checked.
	each func(*link) error

	trail             *trail.Trail
	numbers           numbering
	causes            causes
	chain, signatures apir.Report
	withSignature     int64
}

func (c *checker) job() stream.Job[link] {
	return stream.Job[link]{
		Malformed: func(e *link) bool { return e.stored.Kind() != '"' },
		Work: func(rec stream.Record, e *link, scratch []byte) []byte {
			return e.examine(rec, c.hmacKey, c.signer, scratch)
		},
		Emit: func(_ stream.Record, e *link) error {
			c.add(e)
			if c.each == nil {
				return nil
			}
			return c.each(e)
		},
	}
}

func (c *checker) add(e *link) {
	n := c.numbers.next(e.seq, e.seq != noSeq)
	switch {
	case e.Kind() != '{':
		c.chain.Add(e.finding("not_an_event", apir.ErrMalformed, "an event is a JSON object, but this is "+canon.KindName(e.Kind())))
	case e.stored.Kind() != '"':
		c.chain.Add(e.finding("missing_entry_hash", apir.ErrMalformed, "the event has no entry_hash"))
	default:
		c.checkLink(e, n)
		c.checkContent(e)
	}
	c.trail.Add(n, e.stored.Text(), e.prev.Text(), e.intact)
	c.causes.add(e)

	if !e.signature.Null() {
		c.withSignature++
	}
	switch {
	case e.signed || c.signer == nil && c.hmacKey != nil:
		c.trail.Vouch()
	case c.signer == nil:
	case e.signature.Null():
		c.signatures.Add(e.finding("missing_signature", apir.ErrBadSignature, "the event is not signed, so the given key does not vouch for it"))
	default:
		c.signatures.Add(e.finding("bad_signature", apir.ErrBadSignature, "the event's signature was not made by the given key over this content"))
	}
}

func (c *checker) checkLink(e *link, n int64) {
	tip := c.trail.Tip()
	if e.prev.Kind() == '"' && bytes.Equal(e.prev.Text(), tip) {
		return
	}
	f := e.finding("broken_link", apir.ErrTampered, "it does not follow the event before it: events were removed, added or moved here")
	if string(tip) == genesis {
		f.Message = "it does not start a ledger: the events before it are missing"
	}
	f.Expected, f.Found = canon.Clip(tip), canon.Clip(e.prev.Text())
	c.chain.Add(f)
	if chain := &c.trail.Chain; chain.Entries > 0 && n > chain.Last+1 {
		chain.Missing.Add(chain.Last+1, n-1)
	}
}

func (c *checker) checkContent(e *link) {
	if e.intact {
		return
	}
	if e.err != nil {
		c.chain.Add(e.finding("malformed", apir.ErrMalformed, e.err.Error()))
		return
	}
	f := e.finding("hash_mismatch", apir.ErrTampered, "its content does not give its stored hash: it was changed")
	switch {
	case e.Index == 0 && c.hmacKey == nil:
		f.Message += ", or the ledger is keyed and needs its HMAC key"
	case e.Index == 0:
		f.Message += ", or the ledger was not written with this HMAC key"
	}
	if e.HasNumber(floating) {
		f.Message += ", or a floating-point number in it was respelled, as 1.0 to 1"
	}
	// Under a key, the expected hash is just what a forger lacks.
	if c.hmacKey == nil {
		f.Expected, f.Found = string(e.computed[:]), canon.Clip(e.stored.Text())
	}
	c.chain.Add(f)
}

// merge adds the findings and notes of each stage to r, in order.
func merge(r *apir.Report, stages ...*apir.Report) {
	for _, stage := range stages {
		for _, f := range stage.Findings {
			r.Add(f)
		}
		for _, f := range stage.Notes {
			r.Add(f)
		}
		r.FindingCount += stage.FindingCount - len(stage.Findings)
		r.NoteCount += stage.NoteCount - len(stage.Notes)
	}
}

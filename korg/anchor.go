package korg

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"io"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/apir/apir"
	"github.com/apir/apir/internal/canon"
	"github.com/apir/apir/internal/stream"
)

// maxAnchors is how many anchors are read from one file.
const maxAnchors = 100_000

// An Anchor says that an event's hash was published in a Git commit. This
// package checks only that the ledger holds that event. Once you have seen the
// hash in the commit, pass it in [Options].Heads, and it vouches.
type Anchor struct {
	SeqID     int64       `json:"seq_id"`
	EntryHash string      `json:"entry_hash"`
	Kind      string      `json:"anchor_kind"`
	Proof     AnchorProof `json:"anchor_proof"`
	// AnchoredAt is an ISO 8601 time that nothing vouches for.
	AnchoredAt string `json:"anchored_at,omitempty"`
}

// An AnchorProof names the commit that adds a line holding the hash.
type AnchorProof struct {
	Repo   string `json:"repo"`
	Commit string `json:"commit"`
}

// Anchor returns an anchor, dated now, for a commit that holds the tip's hash.
func (t Tip) Anchor(repo, commit string) Anchor {
	return Anchor{
		SeqID: t.SeqID, EntryHash: t.Hash, Kind: "git-tip", Proof: AnchorProof{repo, commit},
		AnchoredAt: time.Now().UTC().Format(time.RFC3339),
	}
}

// WriteAnchors writes anchors as the lines of an anchors.jsonl file, in one
// call of w.Write.
func WriteAnchors(w io.Writer, anchors ...Anchor) error {
	var lines []byte
	for _, a := range anchors {
		line, err := json.Marshal(a)
		if err != nil {
			return fmt.Errorf("korg: anchor: %w", err)
		}
		lines = append(append(lines, line...), '\n')
	}
	_, err := w.Write(lines)
	return err
}

// ReadAnchors reads an anchors.jsonl file, or an array of anchors, for
// [Options].Anchors. It returns an [*apir.Error] if the file is malformed or
// holds more than 100,000 anchors or 64 MiB.
func ReadAnchors(r io.Reader) ([]Anchor, error) {
	const maxSize = 64 << 20
	var anchors []Anchor
	job := stream.Job[struct{}]{Emit: func(rec stream.Record, _ *struct{}) error {
		if len(anchors) == maxAnchors {
			return canon.Limitf("there are more than %d anchors", maxAnchors)
		}
		a, err := decodeAnchor(rec.Value)
		if err != nil {
			return fmt.Errorf("anchor %d: %w", rec.Index+1, err)
		}
		anchors = append(anchors, a)
		return nil
	}}
	limited := &io.LimitedReader{R: r, N: maxSize + 1}
	err := job.Values(context.Background(), limited)
	if limited.N == 0 {
		err = canon.Limitf("the anchors are longer than the limit of %d bytes", maxSize)
	}
	if err != nil {
		return nil, refuse(err)
	}
	return anchors, nil
}

func decodeAnchor(v canon.Value) (Anchor, error) {
	seq, ok := integer(v.Get("seq_id"))
	if !ok || v.Get("entry_hash").Kind() != '"' {
		return Anchor{}, canon.Errorf("an anchor needs a seq_id and an entry_hash")
	}
	proof := v.Get("anchor_proof")
	return Anchor{
		SeqID: seq, EntryHash: text(v, "entry_hash"), Kind: text(v, "anchor_kind"),
		Proof: AnchorProof{text(proof, "repo"), text(proof, "commit")}, AnchoredAt: text(v, "anchored_at"),
	}, v.Unique()
}

// An anchorCheck looks for anchors that are known before the events are read.
// It maps each to whether its event has been seen.
type anchorCheck map[anchorKey]bool

type anchorKey struct {
	seq  int64
	hash string
}

func (c anchorCheck) add(e *link) {
	if len(c) == 0 {
		return
	}
	if _, ok := c[anchorKey{e.seq, string(e.stored.Text())}]; ok && e.seq != noSeq {
		c[anchorKey{e.seq, string(e.stored.Text())}] = true
	}
}

func anchorFinding(a Anchor, ids *idSet) apir.Finding {
	f := apir.Finding{
		Code: "anchor_mismatch", Class: apir.ErrMismatch, Sequence: new(a.SeqID), Expected: a.EntryHash,
		Message: "the event does not have the hash that its anchor records: the ledger was rewritten, or the anchor is another ledger's",
	}
	if !ids.has(a.SeqID) {
		f.Message = "an anchor records this event, but it is not there: the ledger was cut, or the anchor is another ledger's"
	}
	return f
}

// An eventLog remembers the events of a certificate, whose anchors may come
// after them, in eight bytes each: a hash of the number and the stored hash,
// under a salt that whoever wrote the file cannot know. A false anchor passes
// by chance once in 2^64/events tries, and must be under the seal besides.
type eventLog struct {
	salt   [16]byte
	chunks [][]uint64
}

func newEventLog() *eventLog {
	l := new(eventLog)
	rand.Read(l.salt[:])
	return l
}

func (l *eventLog) print(seq int64, hash []byte) uint64 {
	input := append(make([]byte, 0, 96), l.salt[:]...)
	sum := sha256.Sum256(append(binary.BigEndian.AppendUint64(input, uint64(seq)), hash...))
	return binary.BigEndian.Uint64(sum[:])
}

func (l *eventLog) add(e *link) {
	const chunk = 1024
	if n := len(l.chunks); n == 0 || len(l.chunks[n-1]) == chunk {
		l.chunks = append(l.chunks, make([]uint64, 0, chunk))
	}
	last := &l.chunks[len(l.chunks)-1]
	*last = append(*last, l.print(e.seq, e.stored.Text()))
}

// unmatched returns the anchors that no event matches.
func (l *eventLog) unmatched(anchors []Anchor) (bad []Anchor) {
	wanted := make(map[uint64]bool, len(anchors))
	for _, a := range anchors {
		wanted[l.print(a.SeqID, []byte(a.EntryHash))] = true
	}
	for _, chunk := range l.chunks {
		for _, p := range chunk {
			delete(wanted, p)
		}
	}
	for _, a := range anchors {
		if wanted[l.print(a.SeqID, []byte(a.EntryHash))] {
			bad = append(bad, a)
		}
	}
	return bad
}

package apir

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"hash/maphash"
	"io"
	"slices"
	"sync/atomic"

	"github.com/apir/apir/internal/canon"
	"github.com/apir/apir/internal/stream"
)

// ChainOptions are what a caller demands of log book entries.
type ChainOptions struct {
	// Heads are chain hashes saved outside APIR. Each must be an entry's, and
	// vouches for that entry and those that link to it.
	Heads []string
	// Receipts are what APIR answered when events were recorded. Each agent's
	// newest receipt must be an entry, no receipt may contradict an entry, and
	// each vouches as a head does.
	Receipts []Receipt
	// Agent, if set, is the agent that every entry must belong to. Other agents'
	// receipts are then ignored.
	Agent string
	// Legacy are the rows of APIR's registry of retired hash schemes.
	Legacy []LegacyHash
	// Visit, if set, is called with each well-formed entry as it is read, before
	// there is a verdict. An error stops the check and is returned.
	Visit func(Entry) error
}

// A LegacyHash is a row of bb_legacy_hash_events. It clears an entry that does
// not give its stored hash only if Canonical gives that hash and holds the
// entry's nine fields unchanged.
type LegacyHash struct {
	AgentID   string `json:"agent_id"`
	Sequence  int64  `json:"sequence_number"`
	Canonical string `json:"legacy_canonical"`
}

// VerifyChain checks entries, of any number of agents and in any order: that
// each gives its stored hash and names the one before it, with no sequence
// number skipped or repeated. The finding codes are the specification's:
// tampered_sequences, broken_link_sequences and sequence_gap_at.
//
// A nil error promises consistency only. Anyone can rewrite a chain and hash it
// again, so the verdict is Verified only if a head or a receipt in opts vouches
// for every chain. A Failed report comes with an [*Error] that holds it.
func VerifyChain(entries []Entry, opts ChainOptions) (*Report, error) {
	return verifyChain(opts, func(b *book) error {
		return b.job("").Each(context.Background(), len(entries), func(i int) ([]byte, error) {
			return entries[i].marshal()
		})
	})
}

// VerifyChainJSON is [VerifyChain] for a stream: a JSON array of entries, or
// one entry after another, as in JSON Lines. Its memory does not grow with
// entries that come in order, oldest or newest first.
func VerifyChainJSON(ctx context.Context, r io.Reader, opts ChainOptions) (*Report, error) {
	return verifyChain(opts, func(b *book) error { return b.job("").Values(ctx, r) })
}

func verifyChain(opts ChainOptions, read func(*book) error) (*Report, error) {
	r := &Report{Format: "entries", Summary: "The log book entries could not be read."}
	b, err := newBook(r, opts)
	if err != nil {
		return nil, err
	}
	vouched := false
	if err := read(b); err == nil {
		vouched = b.conclude(false)
		r.Summary = b.summary("Log book entries")
	} else if err := r.AddError("", err); err != nil {
		return nil, cmp.Or(b.visitErr, err)
	}
	return r, r.Conclude(vouched)
}

// A book is a log book being checked.
type book struct {
	*linker
	opts     ChainOptions
	agent    uuidText
	heads    []chainHash
	receipts []savedReceipt
	covers   []cover

	count    int64 // records read, well formed or not
	outside  int64 // receipts for entries that the record leaves out
	monitors int64
	repeats  repeats
	visitErr error
	progress func() // called now and then
}

func newBook(r *Report, opts ChainOptions) (*book, error) {
	b := &book{linker: newLinker(r), opts: opts}
	var ok bool
	if b.agent, ok = parseUUID(opts.Agent); opts.Agent != "" && !ok {
		return nil, fmt.Errorf("apir: the agent id %q is not a UUID", canon.Clip(opts.Agent))
	}
	for _, row := range opts.Legacy {
		if today, ok := row.today(); ok {
			if b.legacy == nil {
				b.legacy = map[chainHash]chainHash{}
			}
			b.legacy[sha256.Sum256([]byte(row.Canonical))] = today
		}
	}
	return b, b.seekSaved()
}

// today returns the hash that the registered text's fields give under the
// current scheme. A text that leaves a field out would let that field change.
func (h *LegacyHash) today() (chainHash, bool) {
	var r row
	if r.parse([]byte(h.Canonical)) != nil ||
		slices.ContainsFunc(r.fields[:fieldHash], func(v canon.Value) bool { return v.Kind() == 0 }) {
		return chainHash{}, false
	}
	agent, _ := parseUUID(h.AgentID)
	text, err := r.appendCanonical(nil)
	return sha256.Sum256(text), err == nil && agent == r.agent && h.Sequence == r.sequence
}

// A hashed is a worker's result for one entry.
type hashed struct {
	link
	err      error
	marker   uint64 // a hash of the id that a Recorder gave the event, or 0
	monitor  bool
	shadowed bool // its data repeats a name
}

// maxGrowth bounds, over a whole file, how far entries grow past four times
// their size when their numbers are written out. Nine bytes can become 128 KiB.
const maxGrowth = 256 << 20

var errGrowth = canon.Limitf("with their numbers written out, the entries grow by more than the limit of %d bytes", maxGrowth)

// job returns the pipeline that checks entries read from place.
func (b *book) job(place string) *stream.Job[hashed] {
	seed := maphash.MakeSeed()
	var growth atomic.Int64
	return &stream.Job[hashed]{
		Malformed: func(h *hashed) bool { return h.err != nil },
		Work: func(rec stream.Record, h *hashed, text []byte) []byte {
			if h.err = h.read(rec.Value); h.err != nil {
				return text
			}
			if growth.Load() > maxGrowth {
				h.err = errGrowth
				return text
			}
			dropped := rec.Dropped()
			text, h.err = h.appendCanonical(text)
			dropped = rec.Dropped() - dropped
			if excess := len(text) + dropped - 4*rec.Size(); excess > 0 && growth.Add(int64(excess)) > maxGrowth {
				h.err = errGrowth
			}
			if h.err != nil {
				return text
			}
			h.setHashes(text, h.fields[fieldHash].Text())
			h.marker, h.monitor, h.shadowed = 0, false, dropped > 0
			for name, member := range h.fields[fieldData].Members() {
				switch string(name) {
				case markerMember:
					if id := member.Get("id").Text(); len(id) > 0 {
						h.marker = maphash.Bytes(seed, id) ^ maphash.Bytes(seed, h.agent[:])
					}
				case "trust_score_after":
					h.monitor = string(h.fields[fieldType].Text()) == "audit"
				}
			}
			return text
		},
		Emit: func(rec stream.Record, h *hashed) error {
			if b.count++; b.count%1024 == 0 && b.progress != nil {
				b.progress()
			}
			if h.err != nil {
				err := fmt.Errorf("record %d: %w", b.count, h.err)
				if e, ok := errors.AsType[*canon.Error](err); ok && e.Limit {
					return err // going on could cost as much again for every entry
				}
				return b.report.AddError(place, err)
			}
			return b.take(h)
		},
	}
}

func (b *book) take(h *hashed) error {
	if err := b.add(&h.link); err != nil {
		return err
	}
	if h.monitor {
		b.monitors++
	}
	if h.shadowed {
		b.report.Add(Finding{
			Code: "repeated_name", Chain: h.agent.String(), Sequence: new(h.sequence),
			Message: "its data gives a name twice, and only the last value is under the hash",
		})
	}
	if other, ok := b.repeats.see(h.marker, h.sequence); ok {
		b.report.Add(Finding{
			Code: "repeated_event", Chain: h.agent.String(), Sequence: new(max(h.sequence, other)),
			Message: fmt.Sprintf("the same event as entry %d, sent again after an answer was lost: count it once", min(h.sequence, other)),
		})
	}
	if b.opts.Visit == nil {
		return nil
	}
	e, err := h.entry()
	if err != nil {
		return err
	}
	if b.visitErr = b.opts.Visit(e); b.visitErr != nil {
		return errVisit
	}
	return nil
}

// errVisit stands in for the caller's own error, which may be an [*Error] and
// must not be taken for a finding.
var errVisit = errors.New("apir: Visit failed")

// repeats remembers recent event ids. A resend follows its original within a
// batch, so a window finds it without memory that grows with the file.
type repeats struct{ recent, older map[uint64]int64 }

const repeatWindow = 1 << 15

func (r *repeats) see(marker uint64, sequence int64) (other int64, seen bool) {
	if marker == 0 {
		return 0, false
	}
	if other, seen = r.recent[marker]; !seen {
		other, seen = r.older[marker]
	}
	if len(r.recent) == repeatWindow {
		r.recent, r.older = r.older, r.recent
		clear(r.recent)
	}
	if r.recent == nil {
		r.recent = map[uint64]int64{}
	}
	r.recent[marker] = sequence
	return other, seen
}

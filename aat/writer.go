package aat

import (
	"bufio"
	"context"
	"crypto"
	"errors"
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/apir/apir"
	"github.com/apir/apir/internal/canon"
	"github.com/apir/apir/internal/stream"
)

// WriterOptions configure a [Writer].
type WriterOptions struct {
	// Signer signs checkpoints. It is a [crypto/ed25519.PrivateKey], or a
	// device that holds one. Without it, only saved heads vouch for the trail.
	Signer crypto.Signer
	// Catalog is what the records may contain.
	Catalog Catalog
	// Now dates checkpoints, and records that have no time. The default is
	// [time.Now].
	Now func() time.Time
}

// A Writer appends to a trail as JSON Lines. It holds each record to the rules
// of [Verify] first, so what it writes verifies.
//
// Each line is one call of Write, unbuffered; syncing and locking a file are
// the caller's. After a failed Write the Writer refuses everything, so that
// nothing is built on a torn line. A Writer is safe for concurrent use.
type Writer struct {
	opts WriterOptions

	mu      sync.Mutex
	w       io.Writer
	chainID string
	v       *verifier
	err     error
	tree    canon.Tree
	line    line
	scratch []byte
}

// NewWriter starts a trail whose first chain has the given id.
func NewWriter(w io.Writer, chainID string, opts WriterOptions) (*Writer, error) {
	if chainID == "" {
		return nil, errors.New("aat: a chain needs an id")
	}
	return newWriter(w, chainID, opts)
}

func newWriter(w io.Writer, chainID string, opts WriterOptions) (*Writer, error) {
	if _, err := publicKey(opts.Signer); err != nil {
		return nil, err
	}
	if opts.Now == nil {
		opts.Now = time.Now
	}
	v, err := newVerifier(Options{Catalog: opts.Catalog})
	return &Writer{opts: opts, w: w, chainID: chainID, v: v}, err
}

// Resume reads the trail in r, and returns a Writer that continues it on w. A
// file opened to read and append can be both. The trail must be Consistent
// JSON Lines; one that ends in a torn line is an [*apir.Error]. The Writer
// knows only the records in r, so give it every segment that holds an approval
// still in force, or a record to be corrected.
//
// Resume trusts r as the caller's own: the next checkpoint signs all of it. If
// others can write to it, [Verify] it first.
func Resume(ctx context.Context, w io.Writer, r io.Reader, opts WriterOptions) (*Writer, error) {
	writer, err := newWriter(w, "", opts)
	if err != nil {
		return nil, err
	}
	// The catalogue is for new records: an identity may be gone since it acted.
	v, current := writer.v, writer.v.catalog
	v.catalog = catalog{waived: true}
	var last place
	v.visit = func(l *line) error { last = l.place; return nil }
	var end lastByte
	in := bufio.NewReader(io.TeeReader(r, &end))
	start, err := in.Peek(1)
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	plain := len(start) == 1 && start[0] < 0xfe // no UTF-16 byte order mark
	if _, err := v.run(ctx, in); err != nil {
		return nil, err
	}
	if !plain || last < 0 || v.manifest != nil {
		return nil, errors.New("aat: only a trail in UTF-8 JSON Lines can be continued, and not an export")
	}
	v.catalog, v.writing, writer.chainID = current, true, string(v.chain)
	if end != '\n' {
		if err := writer.write([]byte("\n")); err != nil {
			return nil, err
		}
	}
	return writer, nil
}

// A lastByte keeps the last byte written to it.
type lastByte byte

func (b *lastByte) Write(p []byte) (int, error) {
	if len(p) > 0 {
		*b = lastByte(p[len(p)-1])
	}
	return len(p), nil
}

// Append writes r as the next record, and returns it as written. It sets the
// schema version, chain id, sequence number and hashes, the time if that is
// zero, and the event type of a correction or a tombstone.
//
// A record that breaks a rule is not written, and the error is an
// [*apir.Error]. So append an action as [Reserved] before executing it: that
// succeeds once for an approval, and only while it is in force. Record a
// refusal as [Denied].
func (w *Writer) Append(ctx context.Context, r Record) (Record, error) {
	switch {
	case r.Rollover != nil || r.Removed:
		return Record{}, errors.New("aat: a rollover or a removed record cannot be appended")
	case r.Correction != nil:
		r.EventType = correctionEvent
	case r.Tombstone != nil:
		r.EventType = tombstoneEvent
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	r.ChainID, r.Sequence, r.PreviousHash = w.chainID, w.v.sequence+1, string(w.v.trail.Tip())
	return w.append(ctx, w.w, r)
}

// Checkpoint signs the trail up to its last record, and writes the checkpoint.
// Call it before the trail is handed over, and as often before that as records
// should stop being open to change.
func (w *Writer) Checkpoint() (*Checkpoint, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.checkpoint()
}

func (w *Writer) checkpoint() (*Checkpoint, error) {
	if w.opts.Signer == nil || w.v.records == 0 {
		return nil, errors.New("aat: a checkpoint needs a signer and a record")
	}
	c, err := sign(w.opts.Signer, Ref{ChainID: w.chainID, Sequence: w.v.sequence, Hash: string(w.v.trail.Tip())}, "", w.opts.Now())
	if err != nil {
		return nil, err
	}
	text, _, err := encode(c)
	if err == nil {
		err = w.write(text)
	}
	if err != nil {
		return nil, err
	}
	return c, nil
}

// Rollover closes the chain, with a checkpoint if there is a Signer, and opens
// one with a new id on next, which may be the same destination. It returns the
// new chain's first record, in which actor gives the reason.
func (w *Writer) Rollover(ctx context.Context, next io.Writer, chainID string, actor Identity, reason string) (_ Record, err error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.v.records == 0 {
		return Record{}, errors.New("aat: a chain with no record cannot be rolled over")
	}
	rollover := &Rollover{ChainID: w.chainID, Sequence: w.v.sequence, Head: string(w.v.trail.Tip()), Reason: reason}
	if w.opts.Signer != nil {
		if rollover.Checkpoint, err = w.checkpoint(); err != nil {
			return Record{}, err
		}
	}
	return w.append(ctx, next, Record{
		ChainID: chainID, Sequence: 1, PreviousHash: genesis, EventType: rolloverEvent, Actor: actor, Rollover: rollover,
	})
}

// append checks and hashes a record, and writes it to dst, where the trail then
// goes on.
func (w *Writer) append(ctx context.Context, dst io.Writer, r Record) (Record, error) {
	if r.RecordedAt.IsZero() {
		r.RecordedAt = w.opts.Now().UTC()
	}
	r.SchemaVersion, r.Hash, r.read = schemaVersion, "", nil
	text, err := json.Marshal(fields(r))
	if err != nil {
		return Record{}, fmt.Errorf("aat: %w", err)
	}
	// The hash comes last, and is filled in once the rest is known to be sound.
	const closing = `"}` + "\n"
	text = append(text[:len(text)-1], `,"hash":"`+genesis+closing...)
	l := &w.line
	if err := w.check(ctx, text); err != nil {
		return Record{}, err
	}
	copy(text[len(text)-len(closing)-len(l.sum):], l.sum[:])
	w.w = dst
	if err := w.write(text); err != nil {
		return Record{}, err
	}
	w.v.commit(l)
	w.chainID, r.Hash = r.ChainID, string(l.sum[:])
	return r, nil
}

// check makes w.line the record in text, and returns an error if a verifier
// would not take it next.
func (w *Writer) check(ctx context.Context, text []byte) error {
	l, report := &w.line, &apir.Report{Format: format, Summary: "The record was not written."}
	w.tree.Reset()
	value, err := w.tree.Parse(text)
	if len(text) >= stream.MaxRecord {
		err = canon.Limitf("the record is longer than the limit of %d bytes", maxRecordSize)
	}
	if err == nil {
		w.scratch = l.inspect(value, w.scratch[:0])
		l.hash = l.sum[:]
		if l.typ != typeRecord || len(value.Get("actor").Get("id").Text()) == 0 {
			l.fail("malformed", apir.ErrMalformed, "a record needs its actor's id, and cannot have the member %s", typeMember)
		}
		if err := w.v.check(ctx, l); err != nil {
			return err
		}
		l.addTo(report)
		err = w.v.room(l)
	}
	if err := report.AddError("", err); err != nil {
		return err
	}
	return report.Conclude(false)
}

func (w *Writer) write(text []byte) error {
	if w.err != nil {
		return w.err
	}
	if _, err := w.w.Write(text); err != nil {
		w.err = fmt.Errorf("aat: the trail may end in a torn line: %w", err)
	}
	return w.err
}

package aat

import (
	"cmp"
	"context"
	"crypto/ed25519"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/apir/apir"
	"github.com/apir/apir/internal/edkey"
	"github.com/apir/apir/internal/stream"
	"github.com/apir/apir/internal/trail"
)

// Options say what to trust, and what the deployment declares. With the zero
// value a trail can be Consistent, but not Verified.
type Options struct {
	// PublicKey is the key whose checkpoints vouch for the trail. It must come
	// from the signer, not from the file.
	PublicKey ed25519.PublicKey
	// Heads are record hashes saved elsewhere. The trail must contain each, and
	// each vouches for the records up to it. Only a head shows a cut tail.
	Heads []string
	// After is the hash of the record before the file's first, when the file is
	// a later part of a trail. An export signed by PublicKey needs none.
	After   string
	Catalog Catalog
}

// Verify checks a trail or an export: records as JSON Lines or in one array,
// with or without checkpoints, in one chain or in segments one after another.
// It reads r once and keeps no record.
//
// With nothing trusted in opts, a sound trail is Consistent, which anyone can
// arrange, and the error is nil. It is Verified if a checkpoint of
// opts.PublicKey covers every record, or if it has each of opts.Heads; records
// after the last head are then named in a note. With a PublicKey the error is
// nil only for Verified: a trail that the key never signed has Failed, and one
// with records after its last checkpoint is Consistent, with an error that
// matches [apir.ErrUnvouched]. No verdict shows that the records are true, or
// that every action was recorded.
//
// A trail that Failed gives its report and an [*apir.Error]. Bad options, a
// failed read or look-up, and cancellation give a plain error and no report.
func Verify(ctx context.Context, r io.Reader, opts Options) (*apir.Report, error) {
	v, err := newVerifier(opts)
	if err != nil {
		return nil, err
	}
	return v.run(ctx, r)
}

// A verifier takes the lines of one file in order.
type verifier struct {
	key     ed25519.PublicKey
	heads   map[string]bool
	after   string
	catalog catalog
	// visit, if set, is given each line once it is checked.
	visit func(*line) error
	// writing is set for new records, which records left out do not excuse.
	writing bool

	history
	envelope
	report     *apir.Report
	lines      int64
	signed     int64  // checkpoints by the pinned key
	covered    int64  // records up to the last that something trusted vouches for
	otherKey   []byte // of the last checkpoint by any other key
	unsound    bool   // a removed record breaks the run that the trail saw
	obligation string // the first that could not be checked

	corrections, tombstones int64
}

func newVerifier(opts Options) (*verifier, error) {
	if err := edkey.Check(opts.PublicKey); err != nil {
		return nil, fmt.Errorf("aat: %w", err)
	}
	v := &verifier{
		key: opts.PublicKey, heads: map[string]bool{}, after: strings.ToLower(opts.After),
		catalog: newCatalog(opts.Catalog), report: &apir.Report{Format: format},
	}
	errHash := errors.New("aat: a head is a record's hash, which is 128 hex digits")
	for _, head := range opts.Heads {
		if head = strings.ToLower(head); !isHex([]byte(head), 64) {
			return nil, errHash
		}
		v.heads[head] = true
	}
	if v.after != "" && !isHex([]byte(v.after), 64) {
		return nil, errHash
	}
	v.segments, v.approvals, v.awaiting = map[string]*segment{}, map[fingerprint]int32{}, map[refHash]position{}
	v.startAfter(cmp.Or(v.after, genesis))
	return v, nil
}

// startAfter sets the hash that the first record must name.
func (v *verifier) startAfter(hash string) {
	v.trail, v.partial = trail.New(hash, slices.Collect(maps.Keys(v.heads))), hash != genesis
}

func (v *verifier) run(ctx context.Context, r io.Reader) (*apir.Report, error) {
	var stopped error // by the caller's code, whose errors are no verdict
	job := stream.Job[line]{
		Malformed: func(l *line) bool { return !l.formed },
		Work:      func(rec stream.Record, l *line, scratch []byte) []byte { return l.inspect(rec.Value, scratch) },
		Emit: func(rec stream.Record, l *line) error {
			l.place = placeOf(rec)
			if err := v.room(l); err != nil {
				return fmt.Errorf("%v: %w", l.place, err)
			}
			if stopped = v.take(ctx, l); stopped == nil && v.visit != nil {
				stopped = v.visit(l)
			}
			return stopped
		},
	}
	err := read(ctx, &job, r)
	if stopped != nil {
		return nil, stopped
	}
	if err := v.report.AddError("", err); err != nil {
		return nil, err
	}
	return v.report, v.conclude(err == nil)
}

// take checks the next line, and reports its findings.
func (v *verifier) take(ctx context.Context, l *line) error {
	if v.lines++; v.ended {
		l.fail("export_mismatch", apir.ErrTampered, "the line follows the end of the export")
	}
	switch l.typ {
	case typeRecord, typeRemoved:
		v.checkOpening(l)
		if err := v.check(ctx, l); err != nil {
			return err
		}
		v.commit(l)
		v.count(l)
	case typeCheckpoint:
		v.checkpoint(l, l.Value)
	case typeManifest:
		v.open(l)
	case typeEnd:
		v.end(l)
	}
	l.addTo(v.report)
	return nil
}

// addTo gives the line's findings their position, and reports them.
func (l *line) addTo(r *apir.Report) {
	for _, f := range l.findings {
		f.Place, f.Chain = l.place.String(), string(l.chain)
		if l.numbered {
			f.Sequence = new(l.sequence)
		}
		r.Add(f)
	}
}

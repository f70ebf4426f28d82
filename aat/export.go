package aat

import (
	"bufio"
	"context"
	"crypto"
	"errors"
	"io"
	"time"

	"github.com/apir/apir"
	"github.com/apir/apir/internal/canon"
)

// ExportOptions say what an export holds and who made it.
type ExportOptions struct {
	// Exporter is who makes the export. Its ID is required.
	Exporter Identity
	// Signer, an Ed25519 key, signs the manifest and the records exported.
	// Without one, nothing vouches for the manifest.
	Signer crypto.Signer
	// Source is how the trail is verified on the way. A Signer signs only
	// records that something in Source vouches for; if Source has no key and no
	// head, the Signer's own key is trusted.
	Source Options
	// Since and Until, if set, select one unbroken run: from the first record
	// dated Since or later, up to the next that is dated Until or later. It runs
	// on as far as the tombstones of any removed records within it.
	Since, Until time.Time
	// Omissions tell the recipient what is known to be missing. Those of an
	// export given as the source are not carried over.
	Omissions []string
	// Now gives the export's time. The default is [time.Now].
	Now func() time.Time
}

// Export verifies the trail in r, and writes it to w as one file that [Verify]
// reads: a manifest, the records and checkpoints as JSON Lines, and a last line
// that binds them together. It streams, so after an error w holds the start of
// an export, which does not verify. If the trail itself is at fault, the error
// is an [*apir.Error].
func Export(ctx context.Context, w io.Writer, r io.Reader, opts ExportOptions) error {
	key, err := publicKey(opts.Signer)
	switch {
	case err != nil:
		return err
	case opts.Exporter.ID == "":
		return errors.New("aat: an export needs its exporter's id")
	case !opts.Until.IsZero() && !opts.Since.Before(opts.Until):
		return errors.New("aat: an export's Since must be before its Until")
	case opts.Source.PublicKey == nil && len(opts.Source.Heads) == 0:
		opts.Source.PublicKey = key
	}
	if opts.Now == nil {
		opts.Now = time.Now
	}
	v, err := newVerifier(opts.Source)
	if err != nil {
		return err
	}
	e := exporter{opts: opts, source: v, out: bufio.NewWriterSize(w, 64<<10), awaiting: map[refHash]bool{}}
	v.visit = e.take
	// Records that nothing vouches for do no harm after the ones selected.
	if _, err = v.run(ctx, r); err != nil && !errors.Is(err, apir.ErrUnvouched) {
		return err
	}
	if e.records == 0 {
		return errors.New("aat: no record lies in the time asked for")
	}
	if (key != nil || err != nil) && v.covered < e.through {
		return unvouched("No checkpoint or saved head covers all the records to export.")
	}
	return e.finish()
}

// An exporter copies the selected lines as its source verifies them.
type exporter struct {
	opts   ExportOptions
	source *verifier
	out    *bufio.Writer

	manifestHash string
	records      int64
	through      int64            // the last record selected, counted in the source
	awaiting     map[refHash]bool // removed records among those selected
	done         bool

	chain, head []byte // of the last record selected, like sequence
	sequence    int64
}

func (e *exporter) take(l *line) error {
	if e.done || e.source.report.FindingCount > 0 {
		return nil
	}
	switch dated := l.typ == typeRecord; {
	case l.typ == typeManifest, l.typ == typeEnd:
		return nil
	case e.records == 0 && !e.opts.Since.IsZero() && (!dated || l.at.Before(e.opts.Since)):
		return nil
	case dated && !e.opts.Until.IsZero() && !l.at.Before(e.opts.Until) && len(e.awaiting) == 0:
		e.done = true
		return nil
	case l.typ != typeCheckpoint:
		if err := e.count(l); err != nil {
			return err
		}
	}
	return copyLine(e.out, l.Value)
}

// copyLine writes a value as it was read, without whitespace, on one line.
func copyLine(out *bufio.Writer, v canon.Value) error {
	var asRead canon.Style
	text, err := asRead.Append(out.AvailableBuffer(), v)
	if err == nil {
		_, err = out.Write(append(text, '\n'))
	}
	return err
}

// count takes a selected record, and writes the manifest before the first.
func (e *exporter) count(l *line) error {
	if l.typ == typeRemoved {
		e.awaiting[refKey(l.Value)] = true
	} else if ref, ok := l.removes(); ok {
		delete(e.awaiting, refKey(ref))
	}
	e.chain, e.sequence, e.head = append(e.chain[:0], l.chain...), l.sequence, append(e.head[:0], l.hash...)
	e.through = e.source.records
	if e.records++; e.records > 1 {
		return nil
	}

	text, value, err := encode(manifest{
		Type: typeManifest, rules: profileRules, Opening: refOf(l.Value), Query: query{e.opts.Since.UTC(), e.opts.Until.UTC()},
		ExportedAt: e.opts.Now().UTC(), Exporter: e.opts.Exporter, Omissions: e.opts.Omissions,
	})
	if err != nil {
		return err
	}
	var m line
	if m.inspect(value, nil); !m.formed {
		return errors.New("aat: the export's manifest: " + m.findings[0].Message)
	}
	e.manifestHash = string(m.sum[:])
	_, err = e.out.Write(text)
	return err
}

func (e *exporter) finish() (err error) {
	end := exportEnd{
		Type: typeEnd, ManifestHash: e.manifestHash, Records: e.records,
		ChainID: string(e.chain), Sequence: e.sequence, Head: string(e.head),
	}
	if e.opts.Signer != nil {
		tip := Ref{ChainID: end.ChainID, Sequence: end.Sequence, Hash: end.Head}
		if end.Checkpoint, err = sign(e.opts.Signer, tip, e.manifestHash, e.opts.Now()); err != nil {
			return err
		}
	}
	text, _, err := encode(end)
	if err != nil {
		return err
	}
	if _, err := e.out.Write(text); err != nil {
		return err
	}
	return e.out.Flush()
}

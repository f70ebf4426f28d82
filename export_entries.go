package apir

import (
	"context"
	"errors"
	"io"
	"iter"

	"github.com/apir/apir/internal/archive"
	"github.com/apir/apir/internal/stream"
)

// A VerifiedExport is an export that [VerifyExport] accepted. It is safe for
// concurrent use.
type VerifiedExport struct {
	report  *Report
	open    opener
	blocks  []chainHash
	vouched map[string]Ranges
}

// Report describes the check. Its verdict is Verified or, if the caller allowed
// that, Consistent.
func (v *VerifiedExport) Report() *Report {
	if v == nil {
		return new(Report)
	}
	return v.report.clone()
}

// A CheckedEntry is an entry of a [VerifiedExport].
type CheckedEntry struct {
	Entry Entry
	// Vouched is set if a stamp, a saved head or a receipt covers the entry.
	// Anyone could have added one that is not.
	Vouched bool
}

var errExportChanged = errors.New("apir: the export changed after it was verified")

// Entries reads the export again, which must still be there, and yields its
// entries in the file's order. It yields only bytes that were verified: if the
// file has changed, it ends with an error before the first changed entry.
func (v *VerifiedExport) Entries(ctx context.Context) iter.Seq2[CheckedEntry, error] {
	type result struct {
		entry Entry
		err   error
	}
	return stream.Seq(func(emit func(CheckedEntry) error) error {
		if v == nil || v.open == nil {
			return errors.New("apir: the export was not verified")
		}
		job := stream.Job[result]{
			Work: func(rec stream.Record, out *result, scratch []byte) []byte {
				var r row
				if out.err = r.read(rec.Value); out.err == nil {
					out.entry, out.err = r.entry()
				}
				return scratch
			},
			Emit: func(_ stream.Record, out *result) error {
				if out.err != nil {
					return out.err
				}
				return emit(CheckedEntry{out.entry, v.vouched[out.entry.AgentID].Contains(out.entry.Sequence)})
			},
		}
		return v.reread(func(r io.Reader) error {
			_, err := job.Member(ctx, r, "events")
			return err
		})
	})
}

// reread lets use read events.json, as far as it is what was verified.
func (v *VerifiedExport) reread(use func(io.Reader) error) error {
	return v.open.with(func(files archive.Files) error {
		file, ok := files[eventsFile]
		if !ok {
			return errExportChanged
		}
		blocks := v.blocks
		return readHashed(file, func(_ []byte, sum chainHash) error {
			if len(blocks) == 0 || sum != blocks[0] {
				return errExportChanged
			}
			blocks = blocks[1:]
			return nil
		}, use)
	})
}

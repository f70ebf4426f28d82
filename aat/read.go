package aat

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"io"
	"iter"
	"strconv"

	"github.com/apir/apir"
	"github.com/apir/apir/internal/stream"
)

// Records yields the records of a trail or an export in the order stored, in
// bounded memory, and verifies nothing. Checkpoints and the manifest are passed
// over. It ends with an [*apir.Error] at the first line that does not fit a
// [Record].
func Records(ctx context.Context, r io.Reader) iter.Seq2[Record, error] {
	type result struct {
		record Record
		skip   bool
		err    error
	}
	return stream.Seq(func(emit func(Record) error) error {
		at := ""
		job := stream.Job[result]{
			Work: func(rec stream.Record, res *result, scratch []byte) []byte {
				typ := lineType(rec.Value)
				if res.skip = typ == typeCheckpoint || typ == typeManifest || typ == typeEnd; !res.skip {
					res.err = res.record.decode(rec.Value)
				}
				return scratch
			},
			Emit: func(rec stream.Record, res *result) error {
				switch {
				case res.skip:
					return nil
				case res.err != nil:
					at = placeOf(rec).String()
					return res.err
				}
				return emit(res.record)
			},
		}
		err := read(ctx, &job, r)
		report := &apir.Report{Format: format, Summary: "The file could not be read as this format."}
		if err := report.AddError(at, err); err != nil {
			return err
		}
		return report.Conclude(false)
	})
}

// read runs a job over JSON Lines, which the workers can parse, or else over
// an array or a run of indented values.
func read[T any](ctx context.Context, job *stream.Job[T], r io.Reader) error {
	const window = 16 << 10
	text := bufio.NewReaderSize(stream.Text(r), window)
	start, err := text.Peek(window)
	if err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	first, _, whole := bytes.Cut(bytes.TrimSpace(start), []byte("\n"))
	if bytes.HasPrefix(first, []byte("{")) && (!whole || bytes.HasSuffix(bytes.TrimSpace(first), []byte("}"))) {
		return job.Lines(ctx, text)
	}
	return job.Values(ctx, text)
}

// A place is a line of the file or, if negative, an item of a file that is not
// JSON Lines. Both count from 1.
type place int64

func placeOf(rec stream.Record) place {
	if rec.Line > 0 {
		return place(rec.Line)
	}
	return place(-1 - rec.Index)
}

func (p place) String() string {
	switch {
	case p > 0:
		return "line " + strconv.FormatInt(int64(p), 10)
	case p < 0:
		return "item " + strconv.FormatInt(int64(-p), 10)
	}
	return ""
}

// A position is where a record is, in its chain and in the file.
type position struct {
	chain    string
	sequence int64
	place    place
}

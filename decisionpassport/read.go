package decisionpassport

import (
	"context"
	"fmt"
	"io"
	"iter"

	"github.com/apir/apir/internal/canon"
	"github.com/apir/apir/internal/stream"
)

// Records yields the records of the bundle in r as they stream past, without
// verifying them. It ends with an error if the input is no bundle or a record
// lacks a member: an [*apir.Error], unless reading failed or ctx was cancelled.
// A bundle that [Verify] accepts gives no error. The sequence can be used once.
func Records(ctx context.Context, r io.Reader) iter.Seq2[Record, error] {
	return stream.Seq(func(emit func(Record) error) error {
		_, err := read(ctx, r, emit)
		return err
	})
}

// ReadBundle reads a whole bundle into memory without verifying it, to compare,
// inspect or extend it. Its errors are those of [Records], and it also refuses
// a mistyped member outside the records. Members that the format does not define
// are kept inside records, and dropped elsewhere.
func ReadBundle(ctx context.Context, r io.Reader) (*Bundle, error) {
	var records []Record
	envelope, err := read(ctx, r, func(rec Record) error {
		records = append(records, rec)
		return nil
	})
	if err != nil {
		return nil, err
	}
	b := new(Bundle)
	if err := b.decode(envelope); err != nil {
		_, err = unreadable(err)
		return nil, err
	}
	b.Records = records
	return b, nil
}

// decode sets all but the records, with numbers as Verify reads them.
func (b *Bundle) decode(envelope canon.Value) error {
	text, err := canon.Stringify.Append(nil, envelope)
	if err != nil {
		return err
	}
	if envelope, err = parse(text); err != nil {
		return err
	}
	return envelope.Decode(b)
}

// read passes each record to emit, and returns the rest of the bundle.
func read(ctx context.Context, r io.Reader, emit func(Record) error) (canon.Value, error) {
	type decoded struct {
		record Record
		err    error
	}
	var count int64
	job := stream.Job[decoded]{
		LoneSurrogates: true,
		Work: func(rec stream.Record, d *decoded, scratch []byte) []byte {
			d.err = d.record.decode(rec.Value)
			return scratch
		},
		Emit: func(rec stream.Record, d *decoded) error {
			if d.err != nil {
				return fmt.Errorf("%s[%d]: %w", recordsPlace, rec.Index, d.err)
			}
			count++
			return emit(d.record)
		},
	}
	envelope, err := job.Member(ctx, r, recordsMember)
	if err != nil {
		_, err = unreadable(err)
	} else if f := checkShape(envelope, count); f != nil {
		_, err = refuse(*f)
	}
	return envelope, err
}

package korg

import (
	"bytes"
	"context"
	"errors"
	"io"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/apir/apir/internal/canon"
	"github.com/apir/apir/internal/stream"
)

// A kind is what a file is, by the name that reports use.
type kind string

const (
	ledgerKind      kind = "ledger"
	receiptKind     kind = "receipt"
	certificateKind kind = "certificate"
)

// kindOf tells what a file is that holds only the value v.
func kindOf(v canon.Value) kind {
	switch schema := v.Get("schema").Text(); {
	case bytes.HasPrefix(schema, []byte("korgcert")):
		return certificateKind
	case bytes.HasPrefix(schema, []byte("korgex-receipt")) || v.Get("events").Kind() != 0:
		return receiptKind
	}
	return ledgerKind
}

// A layout is how a file holds its events.
type layout int

const (
	inLines    layout = iota // JSON Lines
	inValues                 // an array, or one event over several lines
	inEnvelope               // the "events" of a receipt or certificate
	indented                 // several events, each over several lines
)

// An input is a file whose layout is known.
type input struct {
	io.Reader
	layout layout
	huge   bool // its first value is too long to be an event
}

// sniff finds r's layout from its first value and what follows that. A first
// object that is too long to be an event, or broken, is taken for an envelope.
// The only errors are r's own.
func sniff(r io.Reader) (input, error) {
	seen := new(bytes.Buffer)
	in := input{Reader: io.MultiReader(seen, r)}
	text := &io.LimitedReader{R: stream.Text(io.TeeReader(r, seen)), N: stream.MaxRecord}
	dec := jsontext.NewDecoder(text, jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
	opening := dec.PeekKind()
	if opening == '[' {
		in.layout = inValues
		return in, nil
	}
	first, err := dec.ReadValue()
	if opening != '{' {
		return in, readerError(err)
	}
	if err != nil {
		in.layout, in.huge = inEnvelope, text.N == 0
		return in, readerError(err)
	}

	oneLine := bytes.IndexByte(first, '\n') < 0
	v, _ := canon.Parse(first) // a fault shows again when the file is read
	text.N += stream.MaxRecord
	_, err = dec.ReadToken()
	switch alone := err == io.EOF; { //nolint:errorlint // the decoder returns it bare
	case kindOf(v) != ledgerKind && (alone || !oneLine):
		in.layout = inEnvelope
	case oneLine:
		in.layout = inLines
	case alone || v.Kind() == 0:
		in.layout = inValues
	default:
		in.layout = indented
	}
	return in, readerError(err)
}

// readerError returns a decoder's error unless it is a fault in the JSON.
func readerError(err error) error {
	if isFault(canon.SyntaxError(err)) {
		return nil
	}
	return err
}

func isFault(err error) bool {
	_, ok := errors.AsType[*canon.Error](err)
	return ok
}

// read runs job over the events. It returns the rest of a receipt or
// certificate, and for a ledger the absent value.
func read[T any](ctx context.Context, in input, job stream.Job[T]) (envelope canon.Value, err error) {
	switch in.layout {
	case inLines:
		return envelope, job.Lines(ctx, in)
	case inValues:
		return envelope, job.Values(ctx, in)
	case indented:
		return envelope, canon.Errorf("the first event is spread over several lines, as after re-indenting: " +
			"a ledger holds one event on each line, or all of them in one array")
	}
	emit, empty := job.Emit, true
	job.Emit = func(rec stream.Record, result *T) error {
		empty = false
		return emit(rec, result)
	}
	envelope, err = job.Member(ctx, in, "events")
	if in.huge && empty && kindOf(envelope) == ledgerKind && (err == nil || isFault(err)) {
		return canon.Value{}, canon.Limitf("the first event is longer than the limit of %d bytes", stream.MaxRecord)
	}
	return envelope, err
}

// A numbering gives each event its number in the report's chain.
type numbering struct {
	last    int64
	started bool
}

// next is the event's seq_id if it has one that ascends, and otherwise the
// number after the last.
func (n *numbering) next(seq int64, hasSeq bool) int64 {
	if n.last++; hasSeq && (seq > n.last || !n.started) {
		n.last = seq
	}
	n.started = true
	return n.last
}

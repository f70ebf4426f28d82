package stream

import (
	"context"
	"fmt"
	"io"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/apir/apir/internal/canon"
)

// Values runs the job over the elements of one JSON array or, if the input
// does not start with a bracket, over values separated by whitespace.
func (j *Job[T]) Values(ctx context.Context, r io.Reader) error {
	src := j.newValueSource(r)
	if src.dec.PeekKind() != '[' {
		return j.run(ctx, src)
	}
	if err := j.array(ctx, src); err != nil {
		return err
	}
	return src.end()
}

// Member runs the job over the elements of one array in a JSON object: its
// member called name. It returns the document, with that array empty. A
// document of another shape is returned whole, for the caller to judge. Names
// repeated outside the records are an error.
func (j *Job[T]) Member(ctx context.Context, r io.Reader, name string) (canon.Value, error) {
	src := j.newValueSource(r)
	tree := &canon.Tree{LoneSurrogates: j.LoneSurrogates}
	var text []byte // the envelope
	copyValue := func() (canon.Value, error) {
		src.allow(MaxEnvelope - len(text))
		tree.Reset()
		v, err := tree.Read(src.dec)
		if err != nil {
			return v, err
		}
		if text = append(text, v.JSON()...); len(text) > MaxEnvelope {
			return v, src.in.tooLong()
		}
		return v, nil
	}

	if src.dec.PeekKind() != '{' {
		v, err := copyValue()
		if err != nil {
			return v, err
		}
		return v, src.end()
	}
	if err := src.token(); err != nil {
		return canon.Value{}, err
	}
	text = append(text, '{')
	for streamed := false; src.dec.PeekKind() != '}'; {
		if len(text) > 1 {
			text = append(text, ',')
		}
		key, err := copyValue()
		if err != nil {
			return canon.Value{}, err
		}
		text = append(text, ':')
		if string(key.Text()) == name && streamed {
			return canon.Value{}, canon.Errorf("the member %q is given twice", name)
		}
		if string(key.Text()) == name && src.dec.PeekKind() == '[' {
			streamed, text = true, append(text, "[]"...)
			err = j.array(ctx, src)
		} else {
			_, err = copyValue()
		}
		if err != nil {
			return canon.Value{}, err
		}
	}
	if err := src.token(); err != nil {
		return canon.Value{}, err
	}
	if err := src.end(); err != nil {
		return canon.Value{}, err
	}
	tree.Reset()
	envelope, err := tree.Parse(append(text, '}'))
	if err != nil {
		return canon.Value{}, err
	}
	return envelope, envelope.Unique()
}

func (j *Job[T]) array(ctx context.Context, src *valueSource) error {
	if err := src.token(); err != nil {
		return err
	}
	if err := j.run(ctx, src); err != nil {
		return err
	}
	return src.token()
}

// A valueSource parses as it splits, because only parsing finds a value's end.
type valueSource struct {
	in    budgetReader
	dec   *jsontext.Decoder
	index int64
}

func (j *Job[T]) newValueSource(r io.Reader) *valueSource {
	s := &valueSource{in: budgetReader{r: Text(r)}}
	s.dec = (&canon.Tree{LoneSurrogates: j.LoneSurrogates}).NewDecoder(&s.in)
	s.allow(MaxRecord)
	return s
}

// allow lets the decoder read n bytes past what it has consumed.
func (s *valueSource) allow(n int) { s.in.size, s.in.limit = n, s.dec.InputOffset()+int64(n) }

func (s *valueSource) token() error {
	_, err := s.dec.ReadToken()
	s.allow(MaxRecord)
	return canon.SyntaxError(err)
}

// end checks that only whitespace is left.
func (s *valueSource) end() error {
	at := s.dec.InputOffset()
	_, err := s.dec.ReadToken()
	if err == nil {
		return canon.Errorf("there is more text after the JSON value, at byte %d", at)
	}
	if err == io.EOF { //nolint:errorlint // a reader's own error may wrap it too
		return nil
	}
	return canon.SyntaxError(err)
}

func (s *valueSource) fill(tree *canon.Tree, _ *lineBuffer, records []Record) ([]Record, bool, error) {
	for tree.Size()+recordWeight*len(records) < batchSize {
		s.allow(MaxRecord)
		switch kind, inArray := s.dec.PeekKind(), s.dec.StackDepth() > 0; {
		case kind == ']' && inArray:
			return records, true, nil
		case kind == 0 && !inArray:
			return records, true, s.end()
		}
		v, err := tree.Read(s.dec)
		if err != nil {
			return records, true, fmt.Errorf("record %d: %w", s.index+1, err)
		}
		records = append(records, Record{Value: v, Index: s.index})
		s.index++
	}
	return records, false, nil
}

// A budgetReader fails when asked to read past a limit, which stops a decoder
// from buffering an endless token.
type budgetReader struct {
	r           io.Reader
	read, limit int64
	size        int // the allowance that set the limit
}

func (b *budgetReader) Read(p []byte) (int, error) {
	if b.read >= b.limit {
		return 0, b.tooLong()
	}
	n, err := b.r.Read(p[:min(int64(len(p)), b.limit-b.read)])
	b.read += int64(n)
	return n, err
}

func (b *budgetReader) tooLong() error {
	if b.size == MaxRecord {
		return tooLong("it", MaxRecord)
	}
	return tooLong("the part outside the records", MaxEnvelope)
}

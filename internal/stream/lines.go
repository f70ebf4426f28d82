package stream

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/apir/apir/internal/canon"
)

// Lines runs the job over JSON Lines. Blank lines are skipped, and the last
// line needs no line feed. A line that does not parse ends the job.
func (j *Job[T]) Lines(ctx context.Context, r io.Reader) error {
	scanner := bufio.NewScanner(Text(r))
	scanner.Buffer(make([]byte, 16<<10), MaxRecord)
	return j.run(ctx, &lineSource{scanner: scanner})
}

// A lineSource only splits; the workers parse.
type lineSource struct {
	scanner     *bufio.Scanner
	index, line int64
	blank       int // bytes since the last record
}

func (s *lineSource) fill(_ *canon.Tree, lines *lineBuffer, records []Record) ([]Record, bool, error) {
	for len(lines.text)+recordWeight*len(records) < batchSize {
		s.line++
		// After a failed read the scanner still hands over the line that it cut.
		if !s.scanner.Scan() || s.scanner.Err() != nil {
			err := s.scanner.Err()
			if errors.Is(err, bufio.ErrTooLong) {
				err = tooLong(fmt.Sprintf("line %d", s.line), MaxRecord)
			}
			return records, true, err
		}
		if line := s.scanner.Bytes(); len(bytes.TrimLeft(line, " \t\r")) > 0 {
			lines.add(line)
			records = append(records, Record{Index: s.index, Line: s.line})
			s.index++
			s.blank = 0
		} else if s.blank += len(line) + 1; s.blank > MaxRecord {
			return records, true, tooLong(fmt.Sprintf("the run of blank lines that reaches line %d", s.line), MaxRecord)
		}
	}
	return records, false, nil
}

// A lineBuffer holds a batch's lines until a worker parses them.
type lineBuffer struct {
	text []byte
	ends []int
}

func (l *lineBuffer) reset() { l.text, l.ends = l.text[:0], l.ends[:0] }

func (l *lineBuffer) add(line []byte) {
	l.text = append(l.text, line...)
	l.ends = append(l.ends, len(l.text))
}

// parse sets each record's value, and returns how many parsed.
func (l *lineBuffer) parse(tree *canon.Tree, records []Record) (int, error) {
	start := 0
	for i, end := range l.ends {
		var err error
		if records[i].Value, err = tree.Parse(l.text[start:end]); err != nil {
			return i, fmt.Errorf("line %d: %w", records[i].Line, err)
		}
		start = end
	}
	return len(l.ends), nil
}

// Each runs the job over n records whose JSON text comes from a function.
func (j *Job[T]) Each(ctx context.Context, n int, text func(i int) ([]byte, error)) error {
	return j.run(ctx, &eachSource{n: n, text: text})
}

type eachSource struct {
	next, n int
	text    func(i int) ([]byte, error)
}

func (s *eachSource) fill(_ *canon.Tree, lines *lineBuffer, records []Record) ([]Record, bool, error) {
	for ; s.next < s.n && len(lines.text)+recordWeight*len(records) < batchSize; s.next++ {
		text, err := s.text(s.next)
		if len(text) > MaxRecord {
			err = tooLong("it", MaxRecord)
		}
		if err != nil {
			return records, true, fmt.Errorf("record %d: %w", s.next+1, err)
		}
		lines.add(text)
		records = append(records, Record{Index: int64(s.next), Line: int64(s.next + 1)})
	}
	return records, s.next == s.n, nil
}

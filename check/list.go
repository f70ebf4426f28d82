package check

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"crypto/sha512"
	"encoding/hex"
	"io"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/go-json-experiment/json"

	"github.com/apir/apir/internal/canon"
	"github.com/apir/apir/internal/stream"
)

// A Filter chooses entries. The zero value takes them all.
type Filter struct {
	// Agents and Types, if not empty, are the only ones wanted, in any case.
	Agents, Types []string
	// Since and Until, if set, keep the entries from Since and before Until.
	Since, Until time.Time
	// Hashes, if not empty, keeps the entries with one of them as an input or
	// output hash. See [ContentHashes].
	Hashes []string
	// Records fills in [Entry.Record].
	Records bool
}

func (f *Filter) keeps(e *Entry) bool {
	among := func(wanted []string, texts ...string) bool {
		return len(wanted) == 0 || slices.ContainsFunc(texts, func(text string) bool {
			return slices.ContainsFunc(wanted, func(w string) bool { return strings.EqualFold(w, text) })
		})
	}
	return among(f.Agents, e.Agent) && among(f.Types, e.Type) &&
		(among(f.Hashes, e.Inputs...) || among(f.Hashes, e.Outputs...)) &&
		!e.Time.Before(f.Since) && (f.Until.IsZero() || !e.Time.IsZero() && e.Time.Before(f.Until))
}

// ContentHashes returns the hashes under which the content of r can be on a
// record: the SHA-256 and SHA-512 of its bytes and, if it is JSON, of its
// canonical text, which is what tool calls hash.
func ContentHashes(r io.Reader) ([]string, error) {
	var list []string
	add := func(r io.Reader) error {
		short, long := sha256.New(), sha512.New()
		_, err := io.Copy(io.MultiWriter(short, long), r)
		list = append(list, hex.EncodeToString(short.Sum(nil)), hex.EncodeToString(long.Sum(nil)))
		return err
	}
	var start bytes.Buffer
	v, _ := stream.Document(io.TeeReader(r, &start), stream.MaxRecord) // absent unless it is JSON
	if err := add(io.MultiReader(&start, r)); err != nil || v.Kind() == 0 {
		return list, err
	}
	for _, style := range []*canon.Style{&canon.JCS, {Compare: canon.CompareUTF16}} {
		if text, err := style.Append(nil, v); err == nil {
			_ = add(bytes.NewReader(text)) // memory reads without error
		}
	}
	return list, nil
}

// A Listing is a record's verdict, and the entries that a filter chose.
type Listing struct {
	Result Result
	// Entries are in order of time, then as in their chain.
	Entries []*Entry
	// Total counts the entries before filtering.
	Total int
}

// List verifies an input as [Verify] does, with the same error, and lists the
// entries of the very bytes that it verified, whatever the verdict. It holds
// the chosen entries in memory.
func List(ctx context.Context, in Input, opts Options, filter Filter) (*Listing, error) {
	l := new(Listing)
	o := &run{Options: opts, visit: func(e Entry) {
		if l.Total++; filter.keeps(&e) {
			if filter.Records {
				e.Record = e.record()
			}
			e.record = nil
			l.Entries = append(l.Entries, new(e))
		}
	}}
	if l.Result = o.check(ctx, in); l.Result.Report == nil {
		l.Entries = nil
		return l, l.Result.Unchecked
	}
	setState := states(l.Result.Report)
	for _, e := range l.Entries {
		setState(e)
	}
	order := func(a, b *Entry) int {
		if c := a.Time.Compare(b.Time); c != 0 {
			return c
		}
		return cmp.Or(strings.Compare(a.Chain, b.Chain), cmp.Compare(a.Sequence, b.Sequence))
	}
	// Where some entries have no time, only the file's order makes a timeline.
	if !slices.ContainsFunc(l.Entries, func(e *Entry) bool { return e.Time.IsZero() }) {
		slices.SortFunc(l.Entries, order)
	}
	return l, l.Result.err()
}

// WriteJSON writes the entries as JSON Lines.
func (l *Listing) WriteJSON(w io.Writer) error {
	out := bufio.NewWriterSize(w, 64<<10)
	enc := newEncoder(out)
	for _, e := range l.Entries {
		if err := json.MarshalEncode(enc, e); err != nil {
			return err
		}
	}
	return out.Flush()
}

// WriteVerdict writes a few lines on whether the record verified.
func (l *Listing) WriteVerdict(w io.Writer, colour bool) error {
	p := &printer{bufio.NewWriter(w), colour}
	p.brief(&l.Result)
	p.line("    Showing %d of %d.", len(l.Entries), l.Total)
	return p.Flush()
}

// WriteText writes the verdict, and then the entries as a table.
func (l *Listing) WriteText(w io.Writer, colour bool) error {
	if err := l.WriteVerdict(w, colour); err != nil || len(l.Entries) == 0 {
		return err
	}
	cells := func(e *Entry) [6]string {
		at := "-"
		if !e.Time.IsZero() {
			at = e.Time.UTC().Format(time.DateTime)
		}
		return [6]string{string(e.State), at, e.Agent, strconv.FormatInt(e.Sequence, 10), e.Type, canon.Clip(e.Summary)}
	}
	heading := [6]string{"STATE", "TIME (UTC)", "AGENT", "ENTRY", "TYPE", "SUMMARY"}
	widths := [5]int{5, 10, 5, 5, 4}
	for _, e := range l.Entries {
		for column, width := range [5]int{len(e.State), len(time.DateTime), len(e.Agent), len(strconv.FormatInt(e.Sequence, 10)), len(e.Type)} {
			widths[column] = max(widths[column], min(width, maxColumn))
		}
	}
	out := bufio.NewWriterSize(w, 64<<10)
	write := func(line []byte, row [6]string) {
		for column, width := range widths {
			cell := canon.Printable(canon.Clip(row[column]))
			line = append(append(line, cell...), padding[:2+max(0, width-utf8.RuneCountInString(cell))]...)
		}
		_, _ = out.Write(append(append(line, canon.Printable(row[5])...), '\n')) // Flush reports an error
	}
	write([]byte("\n"), heading)
	for _, e := range l.Entries {
		write(out.AvailableBuffer(), cells(e))
	}
	return out.Flush()
}

const maxColumn = 40

var padding = strings.Repeat(" ", maxColumn+2)

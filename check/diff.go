package check

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sort"
	"sync"

	"github.com/apir/apir"
	"github.com/apir/apir/internal/canon"
)

// A Relation is how a later copy of a record, B, stands to an earlier one, A.
type Relation string

// The relations, from the most reassuring to the least.
const (
	// Same means that the copies hold the same entries.
	Same Relation = "same"
	// Extends means that B holds all of A's entries, and more.
	Extends Relation = "extends"
	// Continues means that B leaves out some of A's entries, as a window does,
	// but runs unbroken from A's newest, whose hash commits to the rest.
	Continues Relation = "continues"
	// Lacks means that no entry differs, but B does not account for all of A's.
	Lacks Relation = "lacks"
	// Diverges means that the copies differ in an entry: history was rewritten.
	Diverges Relation = "diverges"
)

var relations = []Relation{Same, Extends, Continues, Lacks, Diverges}

// agrees reports whether B stands by everything in A.
func (r Relation) agrees() bool { return r == Same || r == Extends || r == Continues }

// A Difference is the outcome of comparing two copies of a record.
type Difference struct {
	A, B     Result
	Relation Relation
	// Chains are those that are not the same in both, the gravest first.
	Chains []ChainDifference
}

// A ChainDifference is how one chain differs.
type ChainDifference struct {
	ID       string   `json:"id"`
	Relation Relation `json:"relation"`
	// Changed entries are in both copies, but differ. The copies part at the first.
	Changed apir.Ranges `json:"changed"`
	Removed apir.Ranges `json:"removed"`
	Added   apir.Ranges `json:"added"`
	// Fields say how the first few changed entries differ.
	Fields []FieldChange `json:"fields"`
}

// A FieldChange is one field that differs between two copies of an entry. A and
// B are its JSON text, shortened if long, or empty where it is absent.
type FieldChange struct {
	Sequence int64  `json:"sequence"`
	Field    string `json:"field"`
	A        string `json:"a"`
	B        string `json:"b"`
}

// How many changes are spelt out.
const (
	detailedChains  = 100
	detailedEntries = 5
	detailedFields  = 20
)

// Diff verifies two copies of a record and compares their entries, by chain and
// sequence number. What no entry's hash covers is not compared. It keeps 24
// bytes for each entry, and reads the copies again if one fails or any changed.
//
// The error is nil only if neither copy Failed and the relation is [Same],
// [Extends] or [Continues]. A Difference comes with any error, unless the copies
// could not be compared at all. A nil error does not mean that either copy is
// Verified.
func Diff(ctx context.Context, a, b Input, opts Options) (*Difference, error) {
	opts.Progress = nil
	sides := [2]*side{{in: a}, {in: b}}
	for _, s := range sides {
		release, err := s.hold()
		if err != nil {
			return nil, fmt.Errorf("%s: %w", s.in.Name, err)
		}
		defer release()
	}
	both := func(do func(*side)) {
		var wg sync.WaitGroup
		wg.Go(func() { do(sides[0]) })
		do(sides[1])
		wg.Wait()
	}
	// Stored hashes stand for the content, unless a copy fails.
	for _, byContent := range []bool{false, true} {
		both(func(s *side) { s.read(ctx, opts, byContent) })
		for _, s := range sides {
			if s.result.Report == nil || len(s.chains) == 0 {
				return nil, fmt.Errorf("%s: %w", s.in.Name, cmp.Or(s.result.err(), errNoEntries))
			}
		}
		if sides[0].result.Report.Verdict != apir.Failed && sides[1].result.Report.Verdict != apir.Failed {
			break
		}
	}
	d := &Difference{A: sides[0].result, B: sides[1].result, Relation: Same}
	if x, y := formatNamed(d.A.Report.Format), formatNamed(d.B.Report.Format); x.family != y.family {
		return nil, fmt.Errorf("%s is %s, but %s is %s", a.Name, x.title, b.Name, y.title)
	}

	ids := slices.AppendSeq(slices.Collect(maps.Keys(sides[0].chains)), maps.Keys(sides[1].chains))
	slices.Sort(ids)
	for _, id := range slices.Compact(ids) {
		if c := compare(id, sides[0].chains[id], sides[1].chains[id], d.B.Report.Verdict != apir.Failed); c.Relation != Same {
			d.Chains = append(d.Chains, c)
		}
	}
	slices.SortStableFunc(d.Chains, func(x, y ChainDifference) int {
		return slices.Index(relations, y.Relation) - slices.Index(relations, x.Relation)
	})
	if len(d.Chains) > 0 {
		d.Relation = d.Chains[0].Relation
	}
	if wanted := d.detailed(); len(wanted) > 0 {
		both(func(s *side) { s.fetch(ctx, opts, wanted) })
		d.explain(sides[0].records, sides[1].records)
	}
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	return d, d.err()
}

var errNoEntries = errors.New("its entries cannot be listed")

func (d *Difference) err() error {
	for _, r := range []Result{d.A, d.B} {
		if r.Report.Verdict == apir.Failed {
			return fmt.Errorf("%s: %w", canon.Printable(r.Name), r.err())
		}
	}
	if d.Relation.agrees() {
		return nil
	}
	return failure(d.B.Report.Format, apir.Finding{Code: string(d.Relation), Class: apir.ErrMismatch, Message: d.sentence()})
}

// A side is one copy, boiled down.
type side struct {
	in      Input
	result  Result
	chains  map[string]*outline
	records map[position]canon.Value
}

type position struct {
	chain    string
	sequence int64
}

// An outline is a chain as a digest of each entry, and its two ends.
type outline struct {
	marks       []mark
	first, last Entry
}

type mark struct {
	sequence int64
	digest   [16]byte
}

// hold opens the input for more than one reading.
func (s *side) hold() (release func(), err error) {
	if s.in.open == nil {
		return nil, errNoInput
	}
	c, err := s.in.open()
	if err != nil {
		return nil, err
	}
	if err := c.spool(); err != nil {
		c.close()
		return nil, err
	}
	s.in.open = func() (*content, error) { return &content{folder: c.folder, file: c.file, close: func() {}}, nil }
	return c.close, nil
}

// anyOrder renders a record so that the order of its members does not matter.
var anyOrder = canon.Style{Compare: canon.CompareUTF16, LastWins: true}

func (s *side) read(ctx context.Context, opts Options, byContent bool) {
	s.chains = map[string]*outline{}
	tree := canon.Tree{LoneSurrogates: true}
	var text []byte
	s.result = (&run{Options: opts, visit: func(e Entry) {
		c := s.chains[e.Chain]
		if c == nil {
			c = &outline{first: e, last: e}
			s.chains[e.Chain] = c
		}
		if e.Sequence < c.first.Sequence {
			c.first = e
		} else if e.Sequence > c.last.Sequence {
			c.last = e
		}
		if text = append(text[:0], e.Hash...); byContent || e.Hash == "" || e.erased {
			tree.Reset()
			v, _ := tree.Parse(e.record()) // it was read as JSON
			text, _ = anyOrder.Append(text[:0], v)
		}
		sum := sha256.Sum256(text)
		c.marks = append(c.marks, mark{e.Sequence, [16]byte(sum[:])})
	}}).check(ctx, s.in)
	for _, c := range s.chains {
		slices.SortFunc(c.marks, func(x, y mark) int {
			if x.sequence != y.sequence {
				return cmp.Compare(x.sequence, y.sequence)
			}
			return slices.Compare(x.digest[:], y.digest[:])
		})
	}
}

// fetch reads the copy again for the wanted entries.
func (s *side) fetch(ctx context.Context, opts Options, wanted map[position]bool) {
	s.records = map[position]canon.Value{}
	tree := canon.Tree{LoneSurrogates: true}
	(&run{Options: opts, visit: func(e Entry) {
		if at := (position{e.Chain, e.Sequence}); wanted[at] && s.records[at].Kind() == 0 {
			s.records[at], _ = tree.Parse(e.record()) // it was read as JSON
		}
	}}).check(ctx, s.in)
}

// compare relates two outlines, either of which may be nil. Only a B that is
// sound can continue A.
func compare(id string, a, b *outline, sound bool) ChainDifference {
	a, b = cmp.Or(a, new(outline)), cmp.Or(b, new(outline))
	d := ChainDifference{ID: id}
	for x, y := a.marks, b.marks; len(x)+len(y) > 0; {
		switch {
		case len(y) == 0 || len(x) > 0 && x[0].sequence < y[0].sequence:
			d.Removed.Add(x[0].sequence, x[0].sequence)
			x = x[1:]
		case len(x) == 0 || y[0].sequence < x[0].sequence:
			d.Added.Add(y[0].sequence, y[0].sequence)
			y = y[1:]
		default:
			if x[0].digest != y[0].digest {
				d.Changed.Add(x[0].sequence, x[0].sequence)
			}
			x, y = x[1:], y[1:]
		}
	}
	adjoins := len(a.marks) > 0 && len(b.marks) > 0 && b.first.Sequence-1 == a.last.Sequence
	switch {
	case len(d.Changed) > 0:
		d.Relation = Diverges
	case adjoins && b.first.prev != a.last.Hash:
		d.Relation = Diverges
		d.Fields = []FieldChange{{a.last.Sequence, "hash, as B's first entry names it", canon.Clip(a.last.Hash), canon.Clip(b.first.prev)}}
	case len(d.Removed)+len(d.Added) == 0:
		d.Relation = Same
	case len(d.Removed) == 0:
		d.Relation = Extends
	case sound && (adjoins || !d.Removed.Contains(a.last.Sequence)) && b.unbrokenAfter(a.last.Sequence):
		d.Relation = Continues
	default:
		d.Relation = Lacks
	}
	return d
}

// unbrokenAfter reports whether no entry is left out from n+1 to the last.
// Across a gap, nothing shows that later entries build on earlier ones.
func (c *outline) unbrokenAfter(n int64) bool {
	later := len(c.marks) - sort.Search(len(c.marks), func(i int) bool { return c.marks[i].sequence > n })
	return int64(later) == c.last.Sequence-n
}

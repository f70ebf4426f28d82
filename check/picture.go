package check

import (
	"math/bits"
	"sort"

	"github.com/apir/apir"
)

// A state is what a stretch of a chain is drawn as. Graver states are greater.
type state int

const (
	stateDated state = iota
	stateVouched
	stateUndated
	stateMissing
	stateRepeated
	stateUnlinked
	stateChanged
	stateCount
)

// A look is how one state is shown: in a style sheet, in text and in the key.
type look struct{ Class, Sign, Label string }

var looks = [stateCount]look{
	{"dated", "#", "Dated by a trusted timestamp"},
	{"vouched", "+", "Vouched for, but not dated"},
	{"undated", ".", "Undated: nothing vouches for it"},
	{"missing", "_", "Missing"},
	{"repeated", "=", "Number used twice"},
	{"unlinked", "/", "Link broken"},
	{"changed", "X", "Changed"},
}

// cells divides a chain into at most n even stretches, and returns the state of
// each. A stretch has the gravest state of any entry in it, so that one broken
// entry in a million shows, and nothing looks better than it is.
func cells(c *apir.Chain, n uint64) []state {
	width := uint64(c.Last) - uint64(c.First) // one less than the span, which may be 2^64
	if width < n {
		n = width + 1
	}
	states := make([]state, n)
	first := c.First
	for i := range n {
		last := c.Last
		if i+1 < n {
			high, low := bits.Mul64(i+1, width)
			low, carry := bits.Add64(low, i+1, 0)
			offset, _ := bits.Div64(high+carry, low, n)
			last = c.First + int64(offset-1)
		}
		states[i] = stateOf(c, first, last)
		first = last + 1
	}
	return states
}

// stateOf returns the gravest state among the entries from first to last.
func stateOf(c *apir.Chain, first, last int64) state {
	// meet returns the first range that holds any of those entries.
	meet := func(rs apir.Ranges) (apir.Range, bool) {
		i := sort.Search(len(rs), func(i int) bool { return rs[i].Last >= first })
		if i == len(rs) || rs[i].First > last {
			return apir.Range{}, false
		}
		return rs[i], true
	}
	some := func(rs apir.Ranges) bool { _, ok := meet(rs); return ok }
	all := func(rs apir.Ranges) bool { r, ok := meet(rs); return ok && r.First <= first && last <= r.Last }
	switch {
	case some(c.Tampered):
		return stateChanged
	case some(c.BrokenLinks):
		return stateUnlinked
	case some(c.Repeated):
		return stateRepeated
	case some(c.Missing):
		return stateMissing
	case all(c.Dated):
		return stateDated
	case all(c.Vouched):
		return stateVouched
	}
	return stateUndated
}

// undated returns the entries of a chain that are present, and that nothing
// vouches for.
func undated(c *apir.Chain) (rest apir.Ranges) {
	next, vouched, missing := c.First, c.Vouched, c.Missing
	for len(vouched)+len(missing) > 0 {
		from := &vouched
		if len(vouched) == 0 || len(missing) > 0 && missing[0].First < vouched[0].First {
			from = &missing
		}
		r := (*from)[0]
		*from = (*from)[1:]
		if r.First > next {
			rest.Add(next, min(r.First-1, c.Last))
		}
		if r.Last >= c.Last {
			return rest
		}
		next = max(next, r.Last+1)
	}
	rest.Add(next, c.Last)
	return rest
}

// A bar is a run of cells in one state. Its lengths are percentages.
type bar struct {
	look
	X, Width, Middle float32
	// Marked bars carry a sign above them, which shows however thin they are.
	Marked bool
}

// barCells is how many cells a drawn chain has at most: on a phone, each is
// still three pixels wide. Up to barBoxes entries are drawn as a box each.
const (
	barCells = 100
	barBoxes = 40
)

func bars(c *apir.Chain) (all []bar) {
	states := cells(c, barCells)
	percent := func(cells int) float32 { return float32(10_000*cells/len(states)) / 100 }
	for start, end := 0, 1; start < len(states); start, end = end, end+1 {
		for len(states) > barBoxes && end < len(states) && states[end] == states[start] {
			end++
		}
		all = append(all, bar{looks[states[start]], percent(start), percent(end - start), percent(start+end) / 2, states[start] >= stateMissing})
	}
	return all
}

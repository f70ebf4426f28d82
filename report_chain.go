package apir

import (
	"cmp"
	"fmt"
	"slices"
	"sort"
	"strings"
	"time"
)

// A Chain describes one hash chain in a [Report]. Its ranges are complete,
// however many findings were left out.
type Chain struct {
	// ID is the agent id, or what the format has in its place.
	ID string `json:"id"`
	// First and Last are the lowest and highest sequence numbers present.
	First   int64 `json:"first"`
	Last    int64 `json:"last"`
	Entries int64 `json:"entries"`
	// Head is the stored hash of the last entry.
	Head string `json:"head"`
	// Vouched are the entries that link, unbroken, to something trusted. Dated
	// are those among them that a timestamp covers, by Date at the latest.
	Vouched Ranges    `json:"vouched"`
	Dated   Ranges    `json:"dated"`
	Date    time.Time `json:"date,omitzero"`
	// Tampered entries do not hash to their stored hash, and BrokenLinks do not
	// name the entry before them. Missing are the numbers skipped, and Repeated
	// those used twice.
	Tampered    Ranges `json:"tampered_sequences"`
	BrokenLinks Ranges `json:"broken_link_sequences"`
	Missing     Ranges `json:"missing_sequences"`
	Repeated    Ranges `json:"repeated_sequences"`
}

// A Range is the sequence numbers from First to Last, inclusive.
type Range struct {
	First int64 `json:"first"`
	Last  int64 `json:"last"`
}

// Ranges is a set of sequence numbers: ascending ranges that do not touch.
type Ranges []Range

// Contains reports whether n is in the set.
func (rs Ranges) Contains(n int64) bool {
	floor, ok := rs.floor(n)
	return ok && floor == n
}

// floor returns the greatest number in the set that is at most n.
func (rs Ranges) floor(n int64) (int64, bool) {
	i := sort.Search(len(rs), func(i int) bool { return rs[i].First > n })
	if i == 0 {
		return 0, false
	}
	return min(n, rs[i-1].Last), true
}

// collect adds numbers in any order. The result is a set again after sort.
func (rs *Ranges) collect(first, last int64) {
	if n := len(*rs); n > 0 && first-1 <= (*rs)[n-1].Last && (*rs)[n-1].First-1 <= last {
		(*rs)[n-1] = Range{min(first, (*rs)[n-1].First), max(last, (*rs)[n-1].Last)}
		return
	}
	*rs = append(*rs, Range{first, last})
}

func (rs *Ranges) sort() {
	all := *rs
	slices.SortFunc(all, func(a, b Range) int { return cmp.Compare(a.First, b.First) })
	*rs = all[:0]
	for _, r := range all {
		rs.Add(r.First, r.Last)
	}
}

// Count returns how many numbers are in the set.
func (rs Ranges) Count() (n int64) {
	for _, r := range rs {
		n += r.Last - r.First + 1
	}
	return n
}

// Add adds the numbers from first to last. First must not be less than in any
// earlier call.
func (rs *Ranges) Add(first, last int64) {
	if n := len(*rs); n > 0 && first-1 <= (*rs)[n-1].Last {
		(*rs)[n-1].Last = max((*rs)[n-1].Last, last)
		return
	}
	*rs = append(*rs, Range{first, last})
}

// String lists the first ten ranges, as in "1 to 4, 7".
func (rs Ranges) String() string {
	const most = 10
	var parts []string
	for _, r := range rs[:min(len(rs), most)] {
		if r.First == r.Last {
			parts = append(parts, fmt.Sprint(r.First))
		} else {
			parts = append(parts, fmt.Sprintf("%d to %d", r.First, r.Last))
		}
	}
	if len(rs) > most {
		parts = append(parts, fmt.Sprintf("and %d more", rs[most:].Count()))
	}
	return strings.Join(parts, ", ")
}

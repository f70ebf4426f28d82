// Package trail follows a hash chain that is stored in order, and describes it
// in a report. The neighbouring formats share it.
package trail

import (
	"bytes"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/apir/apir"
)

// A Trail is a chain being read.
type Trail struct {
	// Chain is the description so far. The caller sets its ID, and may add to
	// its Missing.
	Chain apir.Chain

	heads map[string]bool // each head demanded, and whether it was seen
	tip   []byte
	run   int64 // the first entry of the unbroken run that ends at the tip
	sound bool  // the last entry's content holds

	closed []Trail // the chains before this one
	bound  bool    // the first entry commits to the last closed chain's tip
}

// New starts a chain whose first entry must name genesis, and which must
// contain each of heads, given in hex of either case.
func New(genesis string, heads []string) *Trail {
	t := &Trail{tip: []byte(genesis), heads: make(map[string]bool, len(heads))}
	for _, head := range heads {
		t.heads[strings.ToLower(head)] = false
	}
	return t
}

// Tip is the stored hash that the next entry must name. It is valid until the
// next call of Add.
func (t *Trail) Tip() []byte { return t.tip }

// Add takes the next entry: its number, its stored hash, the hash it names as
// previous, and whether its content gives its stored hash. An entry whose
// number does not ascend is counted as the one after the last. The caller
// reports faults, in its format's own terms.
func (t *Trail) Add(n int64, hash, prev []byte, intact bool) {
	c := &t.Chain
	if c.Entries == 0 {
		c.First = n
	} else if n <= c.Last {
		n = c.Last + 1
	}
	linked := bytes.Equal(prev, t.tip)
	if !linked {
		c.BrokenLinks.Add(n, n)
	}
	if !intact {
		c.Tampered.Add(n, n)
	}
	if !linked || !t.sound {
		t.run = n
	}
	c.Last, c.Entries = n, c.Entries+1
	t.tip, t.sound = append(t.tip[:0], hash...), intact
	if _, ok := t.heads[string(hash)]; ok {
		t.heads[string(hash)] = true
		t.Vouch()
	}
}

// Roll closes the chain and starts another, whose first entry must name
// genesis. If bound is set, that entry commits to the closed chain's tip, so
// that whatever vouches for it vouches for the run that ends there too.
func (t *Trail) Roll(genesis string, bound bool) {
	closed := append(t.closed, Trail{Chain: t.Chain, tip: t.tip, run: t.run, sound: t.sound, bound: t.bound})
	*t = Trail{heads: t.heads, tip: []byte(genesis), closed: closed, bound: bound}
}

// Vouch records that something trusted vouches for the entry added last, and
// so for the unbroken run that ends there.
func (t *Trail) Vouch() {
	for c, i := t, len(t.closed); c.sound; c = &t.closed[i] {
		c.Chain.Vouched.Add(c.run, c.Chain.Last)
		if !c.bound || c.run != c.Chain.First {
			return
		}
		c.bound = false // the chains before need no second visit
		i--
	}
}

// Finish adds the chain to the report, with a finding for each head that it
// lacks and a note on the entries after the last one vouched for. It returns
// whether anything vouched.
func (t *Trail) Finish(r *apir.Report) bool {
	for _, head := range slices.Sorted(maps.Keys(t.heads)) {
		if t.heads[head] {
			r.Trusted = append(r.Trusted, "saved head "+head)
			continue
		}
		r.Add(apir.Finding{
			Code: "head_not_found", Class: apir.ErrMismatch, Chain: t.Chain.ID, Expected: head,
			Message: "the saved head is not in the record: its newest entries were cut or rewritten, or this is another record",
		})
	}
	vouched := false
	for i := range t.closed {
		vouched = t.closed[i].describe(r, vouched) || vouched
	}
	return t.describe(r, vouched) || vouched
}

// describe adds one chain to the report, and returns whether anything vouched
// for it. With earlier set, something vouched for a chain before it.
func (t *Trail) describe(r *apir.Report, earlier bool) bool {
	c := t.Chain
	if c.Entries == 0 {
		return false
	}
	c.Head = string(t.tip)
	r.Chains = append(r.Chains, c)
	last := c.First - 1
	if len(c.Vouched) > 0 {
		last = c.Vouched[len(c.Vouched)-1].Last
	} else if !earlier {
		return false
	}
	if last < c.Last {
		r.Add(apir.Finding{
			Code: "unvouched_entries", Chain: c.ID,
			Message: fmt.Sprintf("nothing trusted vouches for what follows entry %d (%v): anyone could have added it",
				last, apir.Ranges{{First: last + 1, Last: c.Last}}),
		})
	}
	return len(c.Vouched) > 0
}

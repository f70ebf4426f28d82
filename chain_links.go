package apir

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"maps"
	"slices"

	"github.com/apir/apir/internal/canon"
)

// maxChains bounds the agents in one record.
const maxChains = 250_000

// A link is what the chain checks need of one entry.
type link struct {
	row
	computed chainHash // the hash that the entry's content gives
	stored   chainHash
	prev     chainHash
	storedOK bool // stored is spelt as a hash
	prevOK   bool
}

// setHashes fills in the hashes, given the entry's canonical text and the hash
// stored with it. The row must have been read.
func (l *link) setHashes(canonical, stored []byte) {
	l.computed = sha256.Sum256(canonical)
	l.stored, l.storedOK = parseChainHash(stored)
	l.prev, l.prevOK = parseChainHash(l.fields[fieldPrev].Text())
}

// A linker checks entries that arrive in any order. It keeps only the two ends
// of each run of consecutive entries, so a file in order, oldest or newest
// first, costs one run for each agent.
type linker struct {
	report *Report
	chains map[uuidText]*chain
	// sought are the hashes to look out for, and where each was seen.
	sought map[chainHash]sighting
	// legacy maps a hash under a retired scheme to the hash that the same
	// fields give today.
	legacy map[chainHash]chainHash
}

type chain struct {
	Chain
	runs      []run
	authority string // that gave its Date
}

type run struct {
	Range
	prev, hash chainHash // the first entry's prev_chain_hash, and the last's chain_hash
	reported   bool      // the first entry's link is already known to be broken
}

type sighting struct {
	chain    *chain // nil until seen
	sequence int64
	unixTime int64
}

func newLinker(r *Report) *linker {
	return &linker{report: r, chains: map[uuidText]*chain{}, sought: map[chainHash]sighting{}}
}

// add checks one entry's content, and its link if its neighbour came just
// before it.
func (k *linker) add(l *link) error {
	c := k.chains[l.agent]
	if c == nil {
		if len(k.chains) == maxChains {
			return canon.Limitf("there are more than %d agents", maxChains)
		}
		c = &chain{Chain: Chain{ID: l.agent.String()}}
		k.chains[l.agent] = c
	}
	c.Entries++
	if !l.storedOK || l.stored != l.computed {
		k.checkLegacy(c, l)
	}
	if _, ok := k.sought[l.stored]; ok && l.storedOK {
		k.sought[l.stored] = sighting{c, l.sequence, l.time.Unix()}
	}

	next := run{Range: Range{l.sequence, l.sequence}, prev: l.prev, hash: l.stored}
	if prev := l.fields[fieldPrev]; l.sequence == 1 && !prev.Null() {
		k.brokenLink(c, 1, "the opening entry names an entry before it", "null", string(prev.Text()))
	} else if l.sequence > 1 && !l.prevOK {
		k.brokenLink(c, l.sequence, "the entry does not name the one before it", "a chain hash", string(prev.JSON()))
		next.reported = true
	}

	if n := len(c.runs); n > 0 {
		switch last := &c.runs[n-1]; {
		case last.Last == l.sequence-1:
			k.join(c, last, &next)
			return nil
		case last.First-1 == l.sequence:
			k.join(c, &next, last)
			*last = next
			return nil
		case n == cap(c.runs) && n >= 8:
			// Leave room for half as many again, so that sorting is amortised.
			k.merge(c)
			c.runs = slices.Grow(c.runs, len(c.runs)/2)
		}
	}
	c.runs = append(c.runs, next)
	return nil
}

// checkLegacy reports an entry that does not give its stored hash, unless a
// retired scheme gives that hash from the same fields.
func (k *linker) checkLegacy(c *chain, l *link) {
	if today, ok := k.legacy[l.stored]; ok && l.storedOK && today == l.computed {
		k.report.Add(Finding{
			Code: "legacy_hash", Chain: c.ID, Sequence: new(l.sequence),
			Message: "the entry was hashed under a retired scheme, and its fields equal the registered text",
		})
		return
	}
	c.Tampered.collect(l.sequence, l.sequence)
	f := Finding{
		Code: "tampered_sequences", Class: ErrTampered, Chain: c.ID, Sequence: new(l.sequence),
		Message:  "the entry was changed: its content does not give its stored hash",
		Expected: string(l.fields[fieldHash].Text()), Found: hashText(l.computed),
	}
	if l.storedOK {
		f.Expected = hashText(l.stored)
	}
	if l.fields[fieldData].HasNumber(func([]byte) bool { return true }) {
		f.Advice = floatAdvice
	}
	k.report.Add(f)
}

var floatAdvice = advice[ErrTampered] +
	" If the file was saved again by a program that reads numbers as floating point (88.00 becomes 88), that may be why."

func hashText(h chainHash) string { return hex.EncodeToString(h[:]) }

func (k *linker) brokenLink(c *chain, sequence int64, message, expected, found string) {
	c.BrokenLinks.collect(sequence, sequence)
	k.report.Add(Finding{
		Code: "broken_link_sequences", Class: ErrTampered, Chain: c.ID, Sequence: &sequence,
		Message: message, Expected: expected, Found: found,
	})
}

// checkLink checks that run b names run a.
func (k *linker) checkLink(c *chain, a, b *run) {
	if b.prev != a.hash && !b.reported {
		k.brokenLink(c, b.First, "the entry does not name the one before it", hashText(a.hash), hashText(b.prev))
	}
}

// join extends a with b, which follows it directly.
func (k *linker) join(c *chain, a, b *run) {
	k.checkLink(c, a, b)
	a.Last, a.hash = b.Last, b.hash
}

// merge sorts a chain's runs, and joins those that touch or overlap.
func (k *linker) merge(c *chain) {
	slices.SortFunc(c.runs, func(a, b run) int { return cmp.Compare(a.First, b.First) })
	merged := c.runs[:1]
	for i := 1; i < len(c.runs); i++ {
		switch a, b := &merged[len(merged)-1], &c.runs[i]; {
		case b.First-1 > a.Last:
			merged = append(merged, *b)
		case b.First-1 == a.Last:
			k.join(c, a, b)
		default:
			last := min(a.Last, b.Last)
			c.Repeated.collect(b.First, last)
			for n := range last - b.First + 1 {
				k.report.Add(Finding{
					Code: "repeated_sequence", Class: ErrTampered, Chain: c.ID, Sequence: new(b.First + n),
					Message: "two entries have this sequence number",
				})
			}
			if b.Last > a.Last {
				a.Last, a.hash = b.Last, b.hash
			}
		}
	}
	c.runs = merged
}

// close checks the remaining links and the gaps, once every entry has been
// added, and returns the chains by agent id. In a filtered record, entries are
// left out on purpose.
func (k *linker) close(filtered bool) []*chain {
	chains := slices.SortedFunc(maps.Values(k.chains), func(a, b *chain) int { return cmp.Compare(a.ID, b.ID) })
	for _, c := range chains {
		k.merge(c)
		last := c.runs[len(c.runs)-1]
		c.First, c.Last, c.Head = c.runs[0].First, last.Last, hashText(last.hash)
		for i := 1; i < len(c.runs); i++ {
			a, b := &c.runs[i-1], &c.runs[i]
			gap := Range{a.Last + 1, b.First - 1}
			c.Missing.Add(gap.First, gap.Last)
			if filtered && b.prev != a.hash {
				continue
			}
			k.report.Add(Finding{
				Code: "sequence_gap_at", Class: ErrTampered, Chain: c.ID, Sequence: new(b.First),
				Message:  fmt.Sprintf("the chain skips %v, just before this entry", Ranges{gap}),
				Expected: fmt.Sprint(gap.First), Found: fmt.Sprint(b.First),
			})
			k.checkLink(c, a, b)
		}
		c.Tampered.sort()
		c.BrokenLinks.sort()
		c.Repeated.sort()
	}
	// Findings on whole files come first, then each chain's in order.
	slices.SortStableFunc(k.report.Findings, func(a, b Finding) int {
		if a.Sequence == nil || b.Sequence == nil {
			return cmp.Compare(a.Chain, b.Chain)
		}
		return cmp.Or(cmp.Compare(a.Chain, b.Chain), cmp.Compare(*a.Sequence, *b.Sequence))
	})
	return chains
}

// unbrokenTo returns the longest run of sound, linked entries that ends at n:
// what the hash of entry n commits to. It is false if entry n itself is unsound.
func (c *chain) unbrokenTo(n int64) (Range, bool) {
	first := c.First
	for _, unsound := range []Ranges{c.Tampered, c.Missing, c.Repeated} {
		if at, ok := unsound.floor(n); ok {
			if at == n {
				return Range{}, false
			}
			first = max(first, at+1)
		}
	}
	if at, ok := c.BrokenLinks.floor(n); ok {
		first = max(first, at)
	}
	return Range{first, n}, true
}

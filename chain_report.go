package apir

import (
	"fmt"
	"time"

	"github.com/apir/apir/internal/canon"
)

// describe adds the notes on one chain, and returns whether every entry up to
// the last one vouched for links to it.
func (b *book) describe(c *chain, filtered bool) bool {
	note := func(code, format string, args ...any) {
		b.report.Add(Finding{Code: code, Chain: c.ID, Message: fmt.Sprintf(format, args...)})
	}
	if c.First > 1 {
		note("window", "the chain starts at entry %d: the entries before it are not in this record", c.First)
	}
	if filtered && len(c.Missing) > 0 {
		note("filtered", "the export was filtered by type, and leaves out %v", c.Missing)
	}
	if len(c.Vouched) == 0 {
		if b.report.FindingCount == 0 {
			note("unvouched_chain", "no timestamp, saved head or receipt vouches for this chain")
		}
		return false
	}
	newest := c.Vouched[len(c.Vouched)-1]
	if newest.Last < c.Last {
		later := Range{newest.Last + 1, c.Last}
		note("undated_entries", "undated, because added after the last entry that is vouched for: %s (%v)",
			canon.Count(c.present(later.First, later.Last), "entry"), Ranges{later})
	}
	if newest.First > c.First && b.report.FindingCount == 0 {
		note("cut_off_entries", "only %v link to the last entry that is vouched for: a gap cuts off %s, and could hide a deletion or an invention",
			Ranges{newest}, canon.Count(c.present(c.First, newest.First-1), "earlier entry"))
	}
	return newest.First == c.First
}

// present counts the entries numbered from first to last.
func (c *chain) present(first, last int64) int64 {
	n := last - first + 1
	for _, gap := range c.Missing {
		if gap.First <= last && first <= gap.Last {
			n -= min(last, gap.Last) - max(first, gap.First) + 1
		}
	}
	return n
}

// explain dates the report by its chains, and says what is proved.
func (b *book) explain(chains []*chain, vouched bool) {
	r := b.report
	dated, covered := b.tally()
	r.Date, r.Authority = time.Time{}, "" // a stamp that covers no entry dates nothing
	for _, c := range chains {
		if c.Date.After(r.Date) {
			r.Date, r.Authority = c.Date, c.authority
		}
	}
	r.Proved = append(r.Proved, "Each entry gives its stored hash and names the entry before it, so the record agrees with itself.")
	if dated == 0 {
		r.NotProved = append(r.NotProved, "When the entries were written: no outside timestamp covers them.")
	} else {
		r.Proved = append(r.Proved, fmt.Sprintf("%s existed, exactly as they are here, by %s.", shareText(dated, b.count), dateText(r.Date)))
		r.NotProved = append(r.NotProved, notProvedWriter, notProvedRevocation)
	}
	if covered > 0 && len(b.heads)+len(b.receipts) > 0 {
		r.Proved = append(r.Proved, "The entries that link to a head or receipt saved outside APIR have not changed since it was saved.")
	}
	if b.outside > 0 {
		r.NotProved = append(r.NotProved, "That the older entries which the record leaves out are those that the receipts were given for.")
	}
	if !vouched {
		r.NotProved = append(r.NotProved, "That the entries which nothing vouches for are genuine: anyone can rewrite a chain and hash it again.")
	}
	r.NotProved = append(r.NotProved,
		"That the newest entries were not removed or replaced after the last stamp, saved head or receipt.",
		"That the record is complete, that the agent was right, or that an entry's own time is true.",
		"Row ids, organisation ids and metadata, which no entry's hash covers.")
}

// tally counts the report's entries that are dated, and those vouched for.
func (b *book) tally() (dated, covered int64) {
	for _, c := range b.report.Chains {
		dated, covered = dated+c.Dated.Count(), covered+c.Vouched.Count()
	}
	return dated, covered
}

// summary says in one sentence what the book holds.
func (b *book) summary(what string) string {
	dated, covered := b.tally()
	text := fmt.Sprintf("%s: %s of %s", what, canon.Count(b.count, "entry"), canon.Count(int64(len(b.chains)), "agent"))
	switch covered {
	case 0:
		return text + ", none vouched for."
	case dated:
		return fmt.Sprintf("%s, %d dated and %d undated.", text, dated, b.count-dated)
	}
	return fmt.Sprintf("%s, %d vouched for and %d not.", text, covered, b.count-covered)
}

func shareText(part, whole int64) string {
	if part == whole {
		return "All the entries"
	}
	return fmt.Sprintf("%d of the %d entries", part, whole)
}

package apir

import (
	"cmp"
	"fmt"
	"slices"
	"sort"
	"strings"
	"time"

	"github.com/apir/apir/internal/canon"
)

// A voucher is something trusted that names one entry: a saved head, a receipt
// or, if it has a date, a timestamp.
type voucher struct {
	sequence int64
	dating
}

// A dating is when an authority stamped something, and which.
type dating struct {
	date      time.Time
	authority string
}

type savedReceipt struct {
	agent    uuidText
	sequence int64
	hash     chainHash
}

// A cover is a verified stamp's claim on the entries in a file. One of its
// heads must be an entry: of the agent, if that is set.
type cover struct {
	place string
	agent string
	heads []chainHash
	dating
}

// seekSaved checks the caller's heads and receipts, and looks out for them.
func (b *book) seekSaved() error {
	heads, err := normalHeads(b.opts.Heads)
	if err != nil {
		return err
	}
	for _, text := range heads {
		head, _ := parseChainHash(text)
		b.heads, b.sought[head] = append(b.heads, head), sighting{}
	}
	for i, r := range b.opts.Receipts {
		agent, agentOK := parseUUID(r.AgentID)
		hash, hashOK := parseChainHash(strings.ToLower(r.ChainHash))
		if !agentOK || !hashOK || r.Sequence < 1 {
			return fmt.Errorf("apir: receipt %d lacks an agent id, a sequence number or a chain hash", i+1)
		}
		if b.opts.Agent == "" || agent == b.agent {
			b.receipts, b.sought[hash] = append(b.receipts, savedReceipt{agent, r.Sequence, hash}), sighting{}
		}
	}
	if len(b.opts.Receipts) > 0 && len(b.receipts) == 0 {
		return fmt.Errorf("apir: none of the receipts is for agent %s", b.agent)
	}
	return nil
}

func (b *book) seekCover(c cover) {
	b.covers = append(b.covers, c)
	for _, head := range c.heads {
		b.sought[head] = sighting{}
	}
}

// conclude finishes the checks once every entry has been read, describes the
// chains in the report, and returns whether all of them are vouched for.
func (b *book) conclude(filtered bool) (vouched bool) {
	r := b.report
	if b.count == 0 {
		r.Add(Finding{Code: "no_entries", Class: ErrMalformed, Message: "there are no entries"})
	}
	chains := b.close(filtered)
	vouchers := map[*chain][]voucher{}
	b.matchCovers(vouchers)
	b.matchHeads(vouchers)
	b.matchReceipts(vouchers)

	vouched = len(chains) > 0
	r.Chains = make([]Chain, 0, len(chains))
	for _, c := range chains {
		if b.opts.Agent != "" && c.ID != b.agent.String() {
			r.Add(Finding{
				Code: "other_agent", Class: ErrMismatch, Expected: b.agent.String(), Found: c.ID,
				Message: "the record holds entries of another agent than the one asked for",
			})
		}
		c.vouch(vouchers[c])
		vouched = b.describe(c, filtered) && vouched
		r.Chains = append(r.Chains, c.Chain)
	}
	if b.monitors > 0 {
		r.Add(Finding{Code: "monitor_reading", Message: fmt.Sprintf(
			"trust_score_after, in %s of type audit, is a monitor's reading and not a rating", canon.Count(b.monitors, "entry"))})
	}
	b.explain(chains, vouched)
	return vouched
}

func (b *book) matchCovers(vouchers map[*chain][]voucher) {
	for _, c := range b.covers {
		found := false
		for _, head := range c.heads {
			seen := b.sought[head]
			if seen.chain == nil || c.agent != "" && c.agent != seen.chain.ID {
				continue
			}
			found = true
			written := time.Unix(seen.unixTime, 0)
			if !stampedBefore(written, c.date) {
				vouchers[seen.chain] = append(vouchers[seen.chain], voucher{seen.sequence, c.dating})
				continue
			}
			b.report.Add(Finding{
				Code: "entry_after_stamp", Class: ErrTampered, Place: c.place, Chain: seen.chain.ID, Sequence: &seen.sequence,
				Message:  "the entry claims a time after the stamp that covers it",
				Expected: "no later than " + dateText(c.date), Found: dateText(written),
			})
		}
		if !found {
			b.report.Add(Finding{
				Code: "stamped_head_not_found", Class: ErrTampered, Place: c.place, Chain: c.agent, Expected: hashText(c.heads[0]),
				Message: "the head that was stamped is not in the record: entries were rewritten or removed after the stamp",
			})
		}
	}
}

func (b *book) matchHeads(vouchers map[*chain][]voucher) {
	for _, head := range b.heads {
		seen := b.sought[head]
		if seen.chain == nil {
			b.report.Add(headNotFound(hashText(head)))
			continue
		}
		vouchers[seen.chain] = append(vouchers[seen.chain], voucher{sequence: seen.sequence})
		b.report.Trusted = append(b.report.Trusted, "saved head "+hashText(head))
	}
}

func headNotFound(head string) Finding {
	return Finding{
		Code: "head_not_found", Class: ErrMismatch, Expected: head,
		Message: "the saved head is not in the record: its newest entries were cut or rewritten, or this is another record",
	}
}

// matchReceipts goes through each agent's receipts, newest first. One that a
// window or a filter leaves out is excused if a newer one matched, unless the
// next entry or another receipt contradicts it.
func (b *book) matchReceipts(vouchers map[*chain][]voucher) {
	slices.SortFunc(b.receipts, func(x, y savedReceipt) int { return cmp.Compare(y.sequence, x.sequence) })
	var matched int64
	pinned, newer := map[*chain]bool{}, map[uuidText]savedReceipt{}
	for _, receipt := range b.receipts {
		c, n, other := b.chains[receipt.agent], receipt.sequence, newer[receipt.agent]
		newer[receipt.agent] = receipt
		if seen := b.sought[receipt.hash]; c != nil && seen.chain == c && seen.sequence == n {
			vouchers[c], pinned[c] = append(vouchers[c], voucher{sequence: n}), true
			matched++
			continue
		}
		f := Finding{Class: ErrTampered, Chain: receipt.agent.String(), Sequence: &n, Expected: hashText(receipt.hash)}
		switch {
		case c != nil && c.contradicts(n, receipt.hash), other.sequence == n && other.hash != receipt.hash:
			f.Code, f.Message = "receipt_replaced", "the entry is not the one that APIR gave a receipt for: it was replaced"
		case pinned[c]:
			b.outside++
			continue
		default:
			f.Code, f.Message = "receipt_missing", "APIR gave a receipt for this entry, but the record lacks it"
			f.Advice = "If the record was exported before this event, or leaves it out on purpose, get a fresh and complete export. Otherwise the entry was removed."
		}
		b.report.Add(f)
	}
	if matched > 0 {
		b.report.Trusted = append(b.report.Trusted, canon.Count(matched, "saved receipt"))
	}
	if b.outside > 0 {
		b.report.Add(Finding{
			Code: "receipts_outside", Advice: "To compare those too, get a complete export.",
			Message: "the record leaves out older entries, and so was not compared with " + canon.Count(b.outside, "receipt"),
		})
	}
}

// contradicts reports whether the chain shows that entry n does not have a hash
// which none of its entries has: it holds entry n, or the next names another.
func (c *chain) contradicts(n int64, hash chainHash) bool {
	i := sort.Search(len(c.runs), func(i int) bool { return c.runs[i].Last >= n })
	return i < len(c.runs) && (c.runs[i].First <= n || c.runs[i].First-1 == n && c.runs[i].prev != hash)
}

// vouch works out what the vouchers cover, and by what date.
func (c *chain) vouch(vouchers []voucher) {
	// Newest entry first, so that a stamp which dates nothing more is passed over.
	slices.SortFunc(vouchers, func(a, b voucher) int {
		return cmp.Or(cmp.Compare(b.sequence, a.sequence), a.date.Compare(b.date))
	})
	for _, v := range vouchers {
		covered, ok := c.unbrokenTo(v.sequence)
		if !ok {
			continue
		}
		c.Vouched.collect(covered.First, covered.Last)
		if n := len(c.Dated); !v.date.IsZero() && (n == 0 || covered.First < c.Dated[n-1].First) {
			c.Dated.collect(covered.First, covered.Last)
			if v.date.After(c.Date) {
				c.Date, c.authority = v.date, v.authority
			}
		}
	}
	c.Vouched.sort()
	c.Dated.sort()
}

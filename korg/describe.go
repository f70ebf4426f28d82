package korg

import (
	"encoding/hex"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/apir/apir"
	"github.com/apir/apir/internal/canon"
)

// describe says what the file states and what a pass proves. Concluding the
// report withdraws what a failure does not support.
func (v *verification) describe(vouched, readWhole bool) {
	r, chain := v.report, &v.trail.Chain
	if !readWhole {
		r.Summary = fmt.Sprintf("A korg file that could not be read to its end, after %s.", canon.Count(chain.Entries, "event"))
		return
	}
	r.Summary = fmt.Sprintf("A korg %s of %s.", v.kind, canon.Count(chain.Entries, "event"))
	if chain.Entries == 0 {
		return
	}
	pinned := v.opts.PublicKey != nil
	toTip := chain.Vouched.Contains(chain.Last)
	v.fact("Kind", string(v.kind), v.kind == certificateKind && pinned)
	v.fact("Events", fmt.Sprint(chain.Entries), toTip)
	v.fact("Tip", canon.Clip(v.trail.Tip()), toTip)
	if v.issuer != nil {
		v.fact("Signed by", hex.EncodeToString(v.issuer), pinned)
	}

	r.Proved = append(r.Proved, "Each event gives its stored hash and names the one before it, and no two have the same number.")
	if v.opts.HMACKey != nil {
		r.Trusted = append(r.Trusted, "the given HMAC key")
		r.Proved = append(r.Proved, "Every event was written by someone who holds the HMAC key.")
		r.NotProved = append(r.NotProved, "Which holder of the HMAC key wrote it: anyone who can check a keyed ledger can also write one.")
	}
	if pinned {
		r.Trusted = append(r.Trusted, "public key "+hex.EncodeToString(v.opts.PublicKey))
	}
	if len(v.opts.Heads) > 0 && vouched {
		r.Proved = append(r.Proved, "The events up to each saved head are the ones that were there when it was saved.")
	}
	if !vouched {
		r.NotProved = append(r.NotProved, "That it was not rewritten: anyone can change the events and compute new hashes. Check it with a key or a saved head.")
	}
	switch v.kind {
	case ledgerKind:
		v.describeLedger(pinned)
	case receiptKind:
		v.describeReceipt(pinned)
	case certificateKind:
		v.describeCertificate(pinned)
	}
	if v.issuer != nil && !pinned {
		r.NotProved = append(r.NotProved, "Who signed it: the signature fits the key in the file, and anyone can make a key. Check it with the signer's public key.")
	}
	if len(v.opts.Anchors)+len(v.sealedAnchors) > 0 {
		r.Proved = append(r.Proved, "Each anchor records the hash of one of the events.")
		r.NotProved = append(r.NotProved, "That the anchors were published: look for each hash in the commit that its anchor names.")
	}
	r.NotProved = append(r.NotProved,
		"When the events happened, that they are true, or that everything the agent did was logged.")
}

func (v *verification) describeLedger(pinned bool) {
	r := v.report
	switch {
	case pinned:
		r.Proved = append(r.Proved, "The holder of the given key signed every event.")
	case v.withSignature > 0:
		r.Add(apir.Finding{
			Code: "signatures_not_checked", Advice: "Get the writer's public key from the writer, and check again with it.",
			Message: fmt.Sprintf("no public key was given, so the signature on %s was not checked", canon.Count(v.withSignature, "event")),
		})
	}
	if len(v.opts.Heads) > 0 {
		r.NotProved = append(r.NotProved, "That no events were cut after the newest saved head.")
	} else {
		r.NotProved = append(r.NotProved, "That the newest events were not cut: that shows only against a head saved elsewhere.")
	}
}

func (v *verification) describeReceipt(pinned bool) {
	r := v.report
	v.fact("Claim", canon.Clip(text(v.envelope, "claim")), false)
	if pinned {
		r.Proved = append(r.Proved, "The holder of the given key signed for exactly these events.")
	}
	r.NotProved = append(r.NotProved,
		"The receipt's claim, summary, count and date: nothing signs or checks them.",
		"That the ledger ended where the receipt does.")
}

func (v *verification) describeCertificate(pinned bool) {
	r := v.report
	v.fact("Claim", canon.Clip(text(v.envelope, "claim")), pinned)
	v.fact("Issuer's name", canon.Clip(text(v.envelope.Get("issuer"), "agent")), pinned)
	if at, ok := integer(v.envelope.Get("issued_at")); ok {
		v.fact("Issued, by the issuer's clock", time.Unix(at, 0).UTC().Format("2006-01-02 15:04:05 UTC"), pinned)
	}
	s := &v.derived
	v.fact("Agents", shortList(s.Agents, canon.Clip), pinned)
	v.fact("Tools", shortList(slices.Sorted(maps.Keys(s.ByTool)), func(tool string) string {
		return fmt.Sprintf("%s (%d)", canon.Clip(tool), s.ByTool[tool])
	}), pinned)
	v.fact("Files", shortList(s.Files, canon.Clip), pinned)
	v.fact("Anchors", shortList(v.sealedAnchors, func(a Anchor) string {
		return fmt.Sprintf("event %d in %s at %s", a.SeqID, canon.Clip(a.Proof.Repo), canon.Clip(a.Proof.Commit))
	}), pinned)

	r.Proved = append(r.Proved, "The summary says what the events say.")
	if pinned {
		r.Proved = append(r.Proved, "The holder of the given key sealed exactly these events, with this claim, summary and anchors.")
	}
	r.NotProved = append(r.NotProved, "That the claim is true, or that the ledger ended where the certificate does.")
}

func (v *verification) fact(name, value string, verified bool) {
	if value != "" {
		v.report.Facts = append(v.report.Facts, apir.Fact{Name: name, Value: value, Verified: verified})
	}
}

// shortList shows the first ten items and counts the rest.
func shortList[T any](items []T, show func(T) string) string {
	const most = 10
	var shown []string
	for _, item := range items[:min(len(items), most)] {
		shown = append(shown, show(item))
	}
	if len(items) > most {
		shown = append(shown, fmt.Sprintf("and %d more", len(items)-most))
	}
	return strings.Join(shown, ", ")
}

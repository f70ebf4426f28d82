package apir_test

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/google/go-cmp/cmp"

	"github.com/apir/apir"
	"github.com/apir/apir/internal/testenv"
	"github.com/apir/apir/internal/testexport"
)

const (
	agentA = "aaaaaaaa-0000-4000-8000-000000000001"
	agentB = "bbbbbbbb-0000-4000-8000-000000000002"
)

// logBook returns a sound chain of n entries.
func logBook(agent string, n int) []apir.Entry {
	entries := make([]apir.Entry, n)
	for i := range entries {
		entries[i] = apir.Entry{
			AgentID: agent, Sequence: int64(i + 1), Type: "action", Summary: new(fmt.Sprint("step ", i+1)),
			Data: []byte(`{"amount":88.00}`), Time: time.Date(2026, 1, 1, 0, 0, i, 0, time.UTC),
		}
	}
	return rehashFrom(entries, 0)
}

// rehashFrom links and hashes the entries from index i on, as a forger would.
func rehashFrom(entries []apir.Entry, i int) []apir.Entry {
	for ; i < len(entries); i++ {
		if i > 0 {
			entries[i].PrevHash = new(entries[i-1].ChainHash)
		}
		entries[i].ChainHash = testexport.Must(entries[i].Hash())
	}
	return entries
}

// codesAt lists findings as "code@sequence".
func codesAt(findings []apir.Finding) string {
	var list []string
	for _, f := range findings {
		if list = append(list, f.Code); f.Sequence != nil {
			list[len(list)-1] += fmt.Sprint("@", *f.Sequence)
		}
	}
	return strings.Join(list, " ")
}

func receiptFor(e apir.Entry) apir.Receipt {
	return apir.Receipt{AgentID: e.AgentID, Sequence: e.Sequence, ChainHash: e.ChainHash}
}

func TestChainFindings(t *testing.T) {
	type book = []apir.Entry
	for name, c := range map[string]struct {
		change func(book) book
		want   string
	}{
		"sound":  {func(b book) book { return b }, ""},
		"window": {func(b book) book { return b[3:] }, ""},
		"edited": {func(b book) book { b[1].Type, b[4].Summary = "x", nil; return b }, "tampered_sequences@2 tampered_sequences@5"},
		"edited and hashed again": {
			func(b book) book { b[2].Type = "x"; rehashFrom(b[:3], 2); return b }, "broken_link_sequences@4",
		},
		"deleted":        {func(b book) book { return slices.Delete(b, 2, 4) }, "sequence_gap_at@5 broken_link_sequences@5"},
		"number skipped": {func(b book) book { b[5].Sequence++; return rehashFrom(b, 5) }, "sequence_gap_at@7"},
		"repeated":       {func(b book) book { return append(b, b[2]) }, "repeated_sequence@3"},
		"opening entry names another": {
			func(b book) book { b[0].PrevHash = new(strings.Repeat("0", 64)); return rehashFrom(b, 0) }, "broken_link_sequences@1",
		},
		"window opens with no link": {func(b book) book { b[3].PrevHash = nil; return rehashFrom(b[3:], 0) }, "broken_link_sequences@4"},
		"uppercase hash":            {func(b book) book { b[5].ChainHash = strings.ToUpper(b[5].ChainHash); return b }, "tampered_sequences@6"},
		"greatest number":           {func(b book) book { b[5].Sequence = math.MaxInt64; return rehashFrom(b, 5) }, "sequence_gap_at@9223372036854775807"},
		"malformed":                 {func(b book) book { b[5].AgentID = "x"; return b }, "malformed"},
		"none":                      {func(book) book { return nil }, "no_entries"},
	} {
		entries := c.change(logBook(agentA, 6))
		for _, order := range []string{"oldest first", "newest first"} {
			r, err := apir.VerifyChain(entries, apir.ChainOptions{})
			if got := codesAt(r.Findings); got != c.want || (err == nil) != (c.want == "") || (r.Verdict == apir.Consistent) != (c.want == "") {
				t.Errorf("%s, %s: got %v, %q, %v; want %q", name, order, r.Verdict, got, err, c.want)
			}
			slices.Reverse(entries)
		}
	}
}

// The checker keeps only the ends of runs. Whatever the order, it must find
// what a walk over the sorted entries finds.
func TestChainInAnyOrder(t *testing.T) {
	rng, sound := testenv.Rand(), logBook(agentA, 400)
	for round := range 60 {
		var entries []apir.Entry
		for _, e := range sound {
			switch rng.IntN(10 + 5*round) {
			case 0:
				continue
			case 1:
				e.Type = "edited"
			case 2:
				e.Type = "rehashed"
				e.ChainHash = testexport.Must(e.Hash())
			}
			entries = append(entries, e)
		}
		last := entries[len(entries)-1]
		want := apir.Chain{ID: agentA, First: entries[0].Sequence, Last: last.Sequence, Entries: int64(len(entries)), Head: last.ChainHash}
		from := want.First
		for i, e := range entries {
			if i > 0 && *e.PrevHash != entries[i-1].ChainHash {
				want.BrokenLinks.Add(e.Sequence, e.Sequence)
				from = e.Sequence
			}
			if i > 0 && e.Sequence != entries[i-1].Sequence+1 {
				want.Missing.Add(entries[i-1].Sequence+1, e.Sequence-1)
			}
			if e.Type == "edited" {
				want.Tampered.Add(e.Sequence, e.Sequence)
				from = e.Sequence + 1
			}
		}
		if from <= want.Last {
			want.Vouched.Add(from, want.Last)
		}

		rng.Shuffle(len(entries), func(i, j int) { entries[i], entries[j] = entries[j], entries[i] })
		r, _ := apir.VerifyChain(entries, apir.ChainOptions{Heads: []string{last.ChainHash}})
		if diff := cmp.Diff(want, r.Chains[0]); diff != "" {
			t.Fatalf("round %d (-want +got):\n%s", round, diff)
		}
		if count := want.Tampered.Count() + want.BrokenLinks.Count() + int64(len(want.Missing)); int64(r.FindingCount) != count {
			t.Fatalf("round %d: %d findings, want %d", round, r.FindingCount, count)
		}
	}
}

func TestChainVouching(t *testing.T) {
	a, b, other := logBook(agentA, 6), logBook(agentB, 2), logBook(agentA, 7)
	other[4].Type = "another history"
	rehashFrom(other, 4)
	heads := func(entries ...apir.Entry) (o apir.ChainOptions) {
		for _, e := range entries {
			o.Heads = append(o.Heads, strings.ToUpper(e.ChainHash))
		}
		return o
	}
	receipts := func(entries ...apir.Entry) (o apir.ChainOptions) {
		for _, e := range entries {
			o.Receipts = append(o.Receipts, receiptFor(e))
		}
		return o
	}
	ofAgent := func(o apir.ChainOptions, agent string) apir.ChainOptions { o.Agent = agent; return o }
	for name, c := range map[string]struct {
		entries []apir.Entry
		opts    apir.ChainOptions
		want    string
	}{
		"head":                    {a, heads(a[5]), "Verified"},
		"older head":              {a, heads(a[3]), "Verified undated_entries"},
		"cut tail":                {a[:5], heads(a[5]), "Failed head_not_found"},
		"one chain of two":        {slices.Concat(a, b), heads(a[5]), "Consistent unvouched_chain"},
		"both chains":             {slices.Concat(a, b), heads(a[5], b[1]), "Verified"},
		"receipts":                {a, receipts(a[1:]...), "Verified"},
		"receipt cut":             {a[:5], receipts(a[4:]...), "Failed receipt_missing@6"},
		"receipt replaced":        {other, receipts(a[3:5]...), "Failed receipt_replaced@5 undated_entries"},
		"chain deleted":           {a, receipts(a[5], b[1]), "Failed receipt_missing@2"},
		"other agents' receipts":  {a, ofAgent(receipts(a[5], b[1]), agentA), "Verified"},
		"receipts before window":  {a[3:], receipts(a...), "Verified receipts_outside window"},
		"all receipts outside it": {other[6:], receipts(a[4]), "Failed receipt_missing@5 window"},
		"window names another":    {other[5:], receipts(a[4], other[6]), "Failed receipt_replaced@5 window"},
		"two receipts, one entry": {other[6:], receipts(a[4], other[4], other[6]), "Failed receipt_replaced@5 receipts_outside window"},
		"the agent":               {a, apir.ChainOptions{Agent: strings.ToUpper(agentA)}, "Consistent unvouched_chain"},
		"another agent too":       {slices.Concat(a, b), ofAgent(heads(a[5], b[1]), agentA), "Failed other_agent"},
	} {
		r, err := apir.VerifyChain(c.entries, c.opts)
		got := strings.Join(strings.Fields(fmt.Sprint(r.Verdict, " ", codesAt(r.Findings), " ", codesAt(r.Notes))), " ")
		if got != c.want || (err != nil) != (r.Verdict == apir.Failed) {
			t.Errorf("%s: got %q, %v; want %q", name, got, err, c.want)
		}
	}
	for _, bad := range []apir.ChainOptions{{Heads: []string{""}}, {Agent: "x"}, {Receipts: []apir.Receipt{{}}}, ofAgent(receipts(b[0]), agentA)} {
		if r, err := apir.VerifyChain(a, bad); r != nil || err == nil {
			t.Errorf("%+v: got a report, or no error", bad)
		}
	}
}

func TestLegacyHashes(t *testing.T) {
	entries := logBook(agentA, 3)
	entries[1].ChainHash = ""
	whole := string(testexport.Must(json.Marshal(entries[1])))
	for name, c := range map[string]struct {
		text   string
		change func(*apir.Entry, *apir.LegacyHash)
		clears bool
	}{
		"registered":       {whole, func(*apir.Entry, *apir.LegacyHash) {}, true},
		"field changed":    {whole, func(e *apir.Entry, _ *apir.LegacyHash) { e.Type = "x" }, false},
		"text changed":     {whole, func(_ *apir.Entry, h *apir.LegacyHash) { h.Canonical += " " }, false},
		"for another row":  {whole, func(_ *apir.Entry, h *apir.LegacyHash) { h.Sequence++ }, false},
		"field not hashed": {strings.Replace(whole, `"input_hash":null,`, "", 1), func(*apir.Entry, *apir.LegacyHash) {}, false},
	} {
		entries := slices.Clone(entries)
		entries[1].ChainHash = apir.Hash(c.text).String()
		row := apir.LegacyHash{AgentID: agentA, Sequence: 2, Canonical: c.text}
		c.change(&entries[1], &row)
		r, err := apir.VerifyChain(rehashFrom(entries, 2), apir.ChainOptions{Legacy: []apir.LegacyHash{row}})
		if cleared := strings.Contains(codesAt(r.Notes), "legacy_hash@2"); cleared != c.clears || (err == nil) != c.clears {
			t.Errorf("%s: cleared is %v, with %v", name, cleared, err)
		}
	}
}

func TestChainNotes(t *testing.T) {
	entries := logBook(agentA, 4)
	entries[0].Type, entries[0].Data = "audit", []byte(`{"trust_score_after":1,"trust_score_after":97}`)
	entries[1].Data, entries[2].Data, entries[3].Data = []byte(`{"_event":{"id":"1"}}`), []byte(`{"_event":{"id":"2"}}`), []byte(`{"_event":{"id":"1"}}`)
	r, err := apir.VerifyChain(rehashFrom(entries, 0), apir.ChainOptions{})
	if got, want := codesAt(r.Notes), "repeated_name@1 repeated_event@4 unvouched_chain monitor_reading"; err != nil || got != want {
		t.Errorf("got %q, %v; want %q", got, err, want)
	}
}

func TestVisitErrorIsNoVerdict(t *testing.T) {
	for _, own := range []error{&apir.Error{Report: &apir.Report{}}, second(apir.VerifyChain(nil, apir.ChainOptions{}))} {
		r, err := apir.VerifyChain(logBook(agentA, 2), apir.ChainOptions{Visit: func(apir.Entry) error { return own }})
		if r != nil || !errors.Is(err, own) {
			t.Errorf("got %v, %v; want only %v", r, err, own)
		}
	}
}

func second[A, B any](_ A, b B) B { return b }

func TestFindingsAreCapped(t *testing.T) {
	entries := logBook(agentA, 500)
	for i := range entries {
		entries[i].Type = "x"
	}
	r, err := apir.VerifyChain(entries, apir.ChainOptions{Agent: agentB})
	if len(r.Findings) != 101 || r.FindingCount != 501 || r.Chains[0].Tampered.Count() != 500 || !errors.Is(err, apir.ErrMismatch) || errors.Is(err, apir.ErrUnvouched) {
		t.Errorf("%d findings of %d, tampered %v: %v", len(r.Findings), r.FindingCount, r.Chains[0].Tampered, err)
	}
}

// FuzzChain checks that whatever a saved head vouches for is the original.
func FuzzChain(f *testing.F) {
	entries := logBook(agentA, 3)
	array := testexport.Must(json.Marshal(entries))
	f.Add(array)
	f.Add(bytes.ReplaceAll(array[1:len(array)-1], []byte("},{"), []byte("}\n{")))
	f.Fuzz(func(t *testing.T, data []byte) {
		var seen []apir.Entry
		r, _ := apir.VerifyChainJSON(t.Context(), bytes.NewReader(data), apir.ChainOptions{
			Heads: []string{entries[2].ChainHash},
			Visit: func(e apir.Entry) error { seen = append(seen, e); return nil },
		})
		if r.Verdict != apir.Verified {
			return
		}
		for _, e := range seen {
			if hash, _ := e.Hash(); r.Chains[0].Vouched.Contains(e.Sequence) && hash != entries[e.Sequence-1].ChainHash {
				t.Fatalf("a forged entry %d is vouched for", e.Sequence)
			}
		}
	})
}

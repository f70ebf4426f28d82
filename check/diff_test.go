package check_test

import (
	"archive/zip"
	"bytes"
	"context"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/apir/apir"
	"github.com/apir/apir/aat"
	"github.com/apir/apir/check"
	"github.com/apir/apir/internal/testexport"
	"github.com/apir/apir/korg"
)

func zipFS(data []byte) fs.FS { return must(zip.NewReader(bytes.NewReader(data), int64(len(data)))) }

func TestDiff(t *testing.T) {
	lines := slices.Collect(bytes.Lines(vector("entries.jsonl")))
	part := func(from, to int) []byte { return slices.Concat(lines[from:to]...) }
	var rewritten []byte
	for _, e := range must(check.List(t.Context(), input(vector("export-rewritten.zip")), trusting("export"), check.Filter{Records: true})).Entries[3:] {
		rewritten = append(rewritten, e.Record...)
	}
	// B holds A's newest entry, but a gap parts it from the rest.
	var entries []apir.Entry
	for _, line := range [][]byte{lines[2], lines[4]} {
		entries = append(entries, apir.Entry{})
		must(0, entries[len(entries)-1].UnmarshalJSON(line))
	}
	pasted := testexport.Files{"manifest.json": `{"format":"apir.evidence-manifest.v1","bundle_id":"b"}`}.WithEntries(entries).
		Edit("events.json", "{", `{"filters":{"event_types":["action"]},`).Relist().Zip()

	var trail, stubbed bytes.Buffer
	trail.Write(vector("aat.jsonl"))
	for first, err := range aat.Records(t.Context(), bytes.NewReader(vector("aat.jsonl"))) {
		must(0, err)
		w := must(aat.Resume(t.Context(), &trail, bytes.NewReader(vector("aat.jsonl")), aat.WriterOptions{}))
		must(w.Append(t.Context(), aat.Record{
			Actor: first.Actor, Tombstone: &aat.Correction{Record: first.Ref(), Field: "/actor", Reason: "r", Authority: "a", Policy: "p"},
		}))
		break
	}
	must(aat.Redact(t.Context(), &stubbed, bytes.NewReader(trail.Bytes()), aat.Options{}))
	erased := stubbed.Bytes()

	for name, c := range map[string]struct {
		a, b  []byte
		trust string
		want  string
	}{
		"same":              {a: part(0, 4), b: part(0, 4), want: "same"},
		"extended":          {a: part(0, 2), b: part(0, 4), want: "extends +3 to 4"},
		"cut":               {a: part(0, 4), b: part(0, 2), want: "lacks -3 to 4"},
		"later window":      {a: part(0, 3), b: part(2, 4), want: "continues -1 to 2 +4"},
		"next window":       {a: part(0, 2), b: part(2, 4), want: "continues -1 to 2 +3 to 4"},
		"window after gap":  {a: part(0, 2), b: part(3, 4), want: "lacks -1 to 2 +4"},
		"hole":              {a: part(0, 4), b: slices.Concat(lines[0], part(2, 4)), want: "lacks -2"},
		"newest pasted in":  {a: part(0, 3), b: pasted, want: "lacks -1 to 2 +5"},
		"erased":            {a: vector("aat.jsonl"), b: erased, want: "diverges"},
		"rewritten between": {a: part(0, 3), b: rewritten, want: "diverges"},
		"two exports":       {a: vector("export-earlier.zip"), b: vector("export.zip"), trust: "export", want: "extends"},
		"rewritten": {
			a: vector("export.zip"), b: vector("export-rewritten.zip"), trust: "export", want: "diverges 3:data_accessed.amount:88.00:8.00",
		},
		"korg":     {a: vector("korg.jsonl"), b: vector("korg-edited.jsonl"), want: `diverges 1:tool_name:"orders.find":"orders.drop"`},
		"korgcert": {a: vector("korg.jsonl"), b: vector("korgcert.json"), want: "same"},
		"bundle":   {a: vector("bundle.json"), b: vector("bundle-edited.json"), want: "diverges 1:action_type"},
		"aat":      {a: vector("aat.jsonl"), b: vector("aat-edited.jsonl"), want: "diverges 1:event_type"},
		"mandate":  {a: vector("mandate.json"), b: vector("mandate-edited.json"), trust: "mandate", want: "diverges 1:scope.value_cap:250.5:2505"},
	} {
		var opts check.Options
		if c.trust != "" {
			opts = trusting(c.trust)
		}
		d, err := check.Diff(t.Context(), input(c.a), check.Stream("B", bytes.NewReader(c.b)), opts)
		got := string(d.Relation)
		for _, chain := range d.Chains {
			for _, f := range chain.Fields {
				got += fmt.Sprintf(" %d:%s:%s:%s", f.Sequence, f.Field, f.A, f.B)
			}
			for i, ranges := range []apir.Ranges{chain.Removed, chain.Added} {
				if len(ranges) > 0 {
					got += fmt.Sprintf(" %c%v", "-+"[i], ranges)
				}
			}
		}
		if !strings.HasPrefix(got, c.want) || (err != nil) != (d.Relation == check.Lacks || d.Relation == check.Diverges) {
			t.Errorf("%s: got %q, %v; want %q", name, got, err, c.want)
		}
	}
	if d, err := check.Diff(t.Context(), input(vector("korg.jsonl")), input(vector("aat.jsonl")), check.Options{}); d != nil || err == nil {
		t.Errorf("two formats: got %v, %v", d, err)
	}
}

func TestContentHashes(t *testing.T) {
	call := struct {
		Order int64  `json:"order"`
		City  string `json:"city"`
	}{9007199254740993, "Zürich"}
	saved := "\ufeff{\n  \"order\": 9007199254740993,\n  \"city\": \"Z\\u00fcrich\"\n}\n"
	hashes := must(check.ContentHashes(strings.NewReader(saved)))
	for _, want := range []apir.Digest{apir.Hash(saved), apir.Hash(must(apir.ToolBytes(call)))} {
		if !slices.Contains(hashes, want.String()) {
			t.Errorf("%v is not among %v", want, hashes)
		}
	}
}

// What the hooks write to a local ledger can be found by its content.
func TestMatchesInLedger(t *testing.T) {
	path := filepath.Join(t.TempDir(), "ledger.jsonl")
	ledger := must(korg.Open(t.Context(), path, korg.WriterOptions{}))
	shout := apir.WrapTool(ledger.Sink("agent"), "shout", func(_ context.Context, in string) (string, error) { return strings.ToUpper(in), nil })
	must(shout(t.Context(), "one"))
	must(shout(t.Context(), "two"))
	must(0, ledger.Close())
	for content, want := range map[string]int64{"one": 1, "TWO": 2} {
		l, _ := check.List(t.Context(), check.Path(path), check.Options{}, check.Filter{Hashes: must(check.ContentHashes(strings.NewReader(content)))})
		if len(l.Entries) != 1 || l.Entries[0].Sequence != want {
			t.Errorf("%s: got %+v, want entry %d", content, l.Entries, want)
		}
	}
}

func TestDamagedTrailShowsNothingAsVouched(t *testing.T) {
	first, _, _ := strings.Cut(string(vector("aat.jsonl")), "\n")
	forged := string(vector("aat.jsonl")) + strings.Replace(first, "refunds-1", "other", 1) + "\n" + strings.Replace(first, "request.v1", "forged.v1", 1)
	l, _ := check.List(t.Context(), input([]byte(forged)), trusting("aat"), check.Filter{Types: []string{"forged.v1"}})
	if len(l.Entries) != 1 || l.Entries[0].State != check.Broken {
		t.Errorf("got %+v", l.Entries)
	}
}

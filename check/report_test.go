package check_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"html"
	"io"
	"regexp"
	"slices"
	"strings"
	"testing"
	"testing/fstest"
	"time"

	"github.com/yuin/goldmark"
	"github.com/yuin/goldmark/extension"
	goldhtml "github.com/yuin/goldmark/renderer/html"

	"github.com/apir/apir"
	"github.com/apir/apir/check"
	"github.com/apir/apir/internal/canon"
)

// gfm renders as GitHub does, and passes raw HTML so that any would be seen.
var gfm = goldmark.New(goldmark.WithExtensions(extension.GFM, extension.Footnote), goldmark.WithRendererOptions(goldhtml.WithUnsafe()))

// reportsOf returns the HTML report, and the Markdown one rendered to HTML.
func reportsOf(t testing.TB, b *check.Batch) map[string]string {
	t.Helper()
	var page, source, rendered bytes.Buffer
	if err := errors.Join(b.WriteHTML(&page), b.WriteMarkdown(&source), gfm.Convert(source.Bytes(), &rendered)); err != nil {
		t.Fatal(err)
	}
	_, body, _ := strings.Cut(page.String(), "</style>")
	return map[string]string{"html": body, "markdown": rendered.String()}
}

var (
	htmlTag    = regexp.MustCompile(`<[^>]*>`)
	inlineTags = strings.NewReplacer("<code>", "", "</code>", "")
)

// wordsOf returns what a reader sees, with one space between words.
func wordsOf(page string) string {
	return strings.Join(strings.Fields(html.UnescapeString(htmlTag.ReplaceAllString(inlineTags.Replace(page), " "))), " ")
}

func wantInOrder(t *testing.T, kind, page string, phrases ...string) {
	t.Helper()
	rest := wordsOf(page)
	for _, phrase := range phrases {
		var found bool
		if _, rest, found = strings.Cut(rest, phrase); !found {
			t.Fatalf("%s lacks %q, or has it too early:\n%.3000s", kind, phrase, wordsOf(page))
		}
	}
}

func batchOf(reports ...*apir.Report) *check.Batch {
	b := &check.Batch{Checked: time.Date(2026, 10, 1, 9, 0, 0, 0, time.UTC), Command: []string{"apir", "verify", "my file"}}
	for i, r := range reports {
		name := fmt.Sprintf("file-%d.zip", i)
		b.Results = append(b.Results, check.Result{Name: name, SHA256: apir.Hash(name).String(), Report: r})
	}
	return b
}

func datedChain(id string, last int64) apir.Chain {
	all := apir.Ranges{{First: 1, Last: last}}
	return apir.Chain{ID: id, First: 1, Last: last, Entries: last, Dated: all, Vouched: all}
}

func sampleReport(verdict apir.Verdict) *apir.Report {
	r := &apir.Report{
		Format: "export", Verdict: verdict, Summary: "Nine entries.",
		Date: time.Date(2026, 9, 19, 0, 0, 7, 0, time.UTC), Authority: "Some Authority",
		Facts:  []apir.Fact{{Name: "Title", Value: "sealed", Verified: true}, {Name: "Id", Value: "unsealed"}},
		Chains: []apir.Chain{datedChain("agent", 6)}, Trusted: []string{"some root"},
		Proved: []string{"It existed."}, NotProved: []string{"That it is true."},
	}
	r.Chains[0].Last, r.Chains[0].Entries = 9, 9
	if verdict == apir.Failed {
		r.Add(apir.Finding{Code: "edited", Class: apir.ErrTampered, Sequence: new(int64(8)), Message: "it was edited", Expected: "aa", Found: "bb"})
		r.Chains[0].Tampered = apir.Ranges{{First: 8, Last: 8}}
	}
	return r
}

func TestReportOfOneFile(t *testing.T) {
	b := batchOf(sampleReport(apir.Verified))
	for kind, page := range reportsOf(t, b) {
		wantInOrder(t, kind, page, "Verified", "Dated 2026-09-19 00:00:07 UTC by Some Authority.", "Nine entries.",
			"Dated: entries 1 to 6. Not vouched for: entries 7 to 9.", "This proves It existed.", "This does not prove That it is true.",
			"What the record says Title", "with nothing to vouch for it Id", b.Results[0].SHA256, "some root", "apir verify 'my file'")
	}
}

// The samples claim more than their verdicts allow, as a faulty checker's might.
func TestReportClaimsNoMoreThanItsVerdict(t *testing.T) {
	unread := &check.Batch{Results: []check.Result{{Name: "gone", Unchecked: errors.New("no such file")}}}
	for _, tc := range []struct {
		batch       *check.Batch
		want, never []string
	}{
		{
			batchOf(sampleReport(apir.Failed)),
			[]string{"Failed", "does not clear", "entry 8: it was edited", "What to do Do not rely", "Changed: entry 8.", "Expected", "aa", "Found", "bb", "nothing to vouch for it Title"},
			[]string{"This proves", "It existed.", "Dated 2026"},
		},
		{batchOf(sampleReport(apir.Consistent)), []string{"Consistent", "a forger can also arrange", "nothing to vouch for it Title"}, nil},
		{unread, []string{"Not checked", "no such file", "Nothing was decided"}, nil},
		{new(check.Batch), []string{"Not all checked"}, nil},
	} {
		for kind, page := range reportsOf(t, tc.batch) {
			wantInOrder(t, kind, page, tc.want...)
			for _, phrase := range append(tc.never, "Verified", "What the record says") {
				if strings.Contains(wordsOf(page), phrase) {
					t.Errorf("%s of a %s file says %q", kind, tc.want[0], phrase)
				}
			}
		}
	}
}

func TestReportSaysWhatAFolderHashIsOf(t *testing.T) {
	const manifest = `{"format":"apir.evidence-manifest.v1"}`
	fsys := fstest.MapFS{"drop/export/manifest.json": {Data: []byte(manifest)}, "drop/export/events.json": {}, "drop/.DS_Store": {}, "drop/z": {}}
	b, _ := check.VerifyAll(context.Background(), check.FindFS(fsys, "drop"), check.Options{HashInput: true})
	for kind, page := range reportsOf(t, b) {
		wantInOrder(t, kind, page, "2 failed", "drop/export", "SHA-256 of manifest.json", apir.Hash(manifest).String(), "drop/z")
	}
}

func largeBatch() *check.Batch {
	reports := slices.Repeat([]*apir.Report{sampleReport(apir.Verified)}, 10_000)
	reports[9_000], reports[9_999] = sampleReport(apir.Consistent), sampleReport(apir.Failed)
	return batchOf(reports...)
}

func TestReportOfLargeBatch(t *testing.T) {
	b := largeBatch()
	for kind, page := range reportsOf(t, b) {
		wantInOrder(t, kind, page, "Failed 9998 verified, 1 only consistent, 1 failed.", "tampered (1)",
			"file-9999.zip", "it was edited", "file-9000.zip", "file-0.zip", "file-9998.zip", b.Results[9998].SHA256,
			"and 9900 are not", "Findings", "Trusted, over all the files some root")
		if len(page) > 4<<20 {
			t.Errorf("%s is %d bytes", kind, len(page))
		}
	}
}

func TestReportDrawsBrokenChainsFirstAndStaysSmall(t *testing.T) {
	r := sampleReport(apir.Failed)
	r.Chains = nil
	for i := range 10_000 {
		r.Chains = append(r.Chains, datedChain(fmt.Sprint("agent-", i), 1_000_000))
	}
	r.Chains[9_998].Missing = apir.Ranges{{First: 5, Last: 5}}
	for n := int64(1); n < 1_000_000; n += 2 {
		r.Chains[9_999].Tampered.Add(n, n)
	}
	for kind, page := range reportsOf(t, batchOf(r)) {
		wantInOrder(t, kind, page, "agent-9999", "and 499990 more", "agent-9998", "Missing: entry 5.", "agent-0", "not drawn: 9950 wholly dated.")
		if len(page) > 64<<10 {
			t.Errorf("%s is %d bytes", kind, len(page))
		}
	}
}

func TestReportGivesTheWritersError(t *testing.T) {
	r, w := io.Pipe()
	r.Close()
	b := batchOf(sampleReport(apir.Verified))
	for _, err := range []error{b.WriteHTML(w), b.WriteMarkdown(w)} {
		if !errors.Is(err, io.ErrClosedPipe) {
			t.Errorf("got %v", err)
		}
	}
}

// saying returns a batch with text wherever a record or a file name can reach.
func saying(text string) *check.Batch {
	f := apir.Finding{Code: text, Place: text, Chain: text, Message: text, Expected: text, Found: text, Advice: text}
	list := []string{text, text}
	r := &apir.Report{
		Format: text, Verdict: apir.Verified, Summary: text, Date: time.Unix(1e9, 0), Authority: text,
		Findings: []apir.Finding{f}, Notes: []apir.Finding{f}, Chains: []apir.Chain{datedChain(text, 2)},
		Facts: []apir.Fact{{Name: text, Value: text, Verified: true}, {Name: text, Value: text}}, Trusted: list, Proved: list, NotProved: list,
	}
	return &check.Batch{Command: list, Results: []check.Result{{Name: text, SHA256: text, Report: r}, {Name: text, Unchecked: errors.New(text)}}}
}

// FuzzReportText checks that no text changes a report's structure, or is shown
// as anything but itself.
func FuzzReportText(f *testing.F) {
	for _, text := range []string{
		"<script>alert(1)</script>", `"><img src=x onerror=alert(1)>`, "</title></style><!--", "&lt;b&gt; &#42;", "{{.}}",
		"[a](javascript:alert(1))", "![a](//example.test/a.png)", "[a]: http://example.test", "[^1]", "[ ] task", "<http://example.test>",
		"http://example.test", "www.example.test", "(www.example.test)", "a@example.test", "@user #1 :smile: $x$",
		"`", "a `b` c", "``` x", "~~~", strings.Repeat("`", 100), `\`, "a\\`b", "*a* __b__ ~~c~~", "a | b\n--|--\nc | d",
		"# Verified", "x #", "1. a", "1) a", "1.", "- a", "+ a", "> a", "---", "===", "    a", "a  ", "a\n\n# Verified", "a\r\nb",
		"\x1b[2J\u202egpj.exe\x00\xff", "a\u00a0b\u2028c", "日本語, é",
	} {
		f.Add(text)
	}
	plain := reportsOf(f, saying("TEXT"))
	structure := func(page string) []string { return htmlTag.FindAllString(inlineTags.Replace(page), -1) }
	f.Fuzz(func(t *testing.T, text string) {
		if strings.TrimSpace(text) == "" || len(text) > 1000 {
			t.Skip()
		}
		b := saying(text)
		for kind, page := range reportsOf(t, b) {
			if !slices.Equal(structure(page), structure(plain[kind])) {
				t.Fatalf("%q changes the structure of the %s:\n%s", text, kind, page)
			}
			want := strings.NewReplacer("TEXT TEXT Checked", canon.ShellLine(b.Command)+"Checked", "TEXT", canon.Printable(text)).Replace(wordsOf(plain[kind]))
			if got := wordsOf(page); strings.Join(strings.Fields(got), "") != strings.Join(strings.Fields(want), "") {
				t.Fatalf("the %s shows\n%s\nwant\n%s", kind, got, want)
			}
		}
	})
}

func BenchmarkReport(b *testing.B) {
	batch := largeBatch()
	for name, write := range map[string]func(io.Writer) error{"html": batch.WriteHTML, "markdown": batch.WriteMarkdown} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				if err := write(io.Discard); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}

func ExampleBatch_WriteMarkdown() {
	const text = "not a record"
	input := check.File("notes.txt", strings.NewReader(text), int64(len(text)))
	batch, _ := check.VerifyAll(context.Background(), []check.Input{input}, check.Options{HashInput: true})

	var report strings.Builder
	if err := batch.WriteMarkdown(&report); err != nil { // or WriteHTML
		fmt.Println(err)
	}
	title, _, _ := strings.Cut(report.String(), "\n")
	fmt.Println(title)
	// Output: # Failed: `notes.txt`
}

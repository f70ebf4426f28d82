package check

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/apir/apir"
	"github.com/apir/apir/internal/canon"
)

// A depth is how many of each long list a report holds. It counts the rest.
type depth struct{ findings, chains, facts int }

var (
	depthAlone   = depth{findings: 200, chains: 50, facts: 1000}
	depthInBatch = depth{findings: 10, chains: 10, facts: 30}
)

// detailedInBatch is how many inputs of a batch are reported in detail. Every
// input has a row.
const detailedInBatch = 100

const caveat = "Checked offline by apir, an independent checker. This report is not signed, and anyone can edit it: " +
	"before you rely on it, repeat the check on your own copy."

// A document is what a report says, in HTML or in Markdown. Its text can come
// from a record: each writer makes it printable, and escapes it.
type document struct {
	Title   string
	Checked string
	Command string
	Caveat  string
	// Overview is nil for one input.
	Overview *overview
	Records  []*record
}

// An overview sums up a batch.
type overview struct {
	Word, Class, Sentence string
	Classes               []string
	Rows                  []row // the gravest first
	Trusted               []string
	Undetailed            string
}

// A row is one input in brief.
type row struct {
	Word, Class, Name, Format string
	Date, Summary             string
	Meaning                   string // of a verdict that is easily mistaken
	Problem                   string // the first finding, or why there is no verdict
	SHA256, HashOf            string
	Anchor                    string // of its record, if it has one
}

// A record is one input in detail.
type record struct {
	row
	Advice, Notes           []string
	Findings                []apir.Finding
	MoreFindings, MoreNotes int
	Chains                  []chainView
	MoreChains              string
	Covered, Claimed        []apir.Fact
	MoreFacts               int
	Proved, NotProved       []string
	Trusted                 []string
}

type chainView struct {
	*apir.Chain
	Count, States string
}

func (b *Batch) document() *document {
	d := &document{Command: canon.ShellLine(b.Command), Caveat: caveat}
	if !b.Checked.IsZero() {
		d.Checked = b.Checked.UTC().Format(dateLayout)
	}
	if len(b.Results) == 1 && b.Skipped == 0 {
		r := b.Results[0].record(depthAlone)
		d.Title, d.Records = r.Word+": "+r.Name, []*record{r}
		return d
	}

	s := b.Summary()
	o := &overview{Word: s.Verdict.String(), Sentence: s.sentence()}
	if s.Failed == 0 && s.Verdict == apir.Failed {
		o.Word = "Not all checked"
	}
	o.Class = classOf(o.Word)
	for _, class := range slices.Sorted(maps.Keys(s.Classes)) {
		o.Classes = append(o.Classes, fmt.Sprintf("%s (%d)", strings.ReplaceAll(string(class), "_", " "), s.Classes[class]))
	}
	results := slices.Clone(b.Results)
	slices.SortStableFunc(results, func(x, y Result) int { return cmp.Compare(x.rank(), y.rank()) })
	trusted, undetailed := map[string]bool{}, 0
	for i, result := range results {
		o.Rows = append(o.Rows, result.row())
		if result.Report == nil {
			continue
		}
		for _, t := range result.Report.Trusted {
			trusted[t] = true
		}
		if len(d.Records) == detailedInBatch {
			undetailed++
			continue
		}
		r := result.record(depthInBatch)
		r.Anchor = fmt.Sprint("record-", i+1)
		o.Rows[i], d.Records = r.row, append(d.Records, r)
	}
	if undetailed > 0 {
		o.Undetailed = fmt.Sprintf("The first %d are reported in detail below, and %d are not. Check one alone for its full report.", detailedInBatch, undetailed)
	}
	o.Trusted = slices.Sorted(maps.Keys(trusted))
	d.Title, d.Overview = o.Word+": "+o.Sentence, o
	return d
}

// rank orders results: Failed, not checked, Consistent, Verified.
func (r *Result) rank() int {
	if r.Report == nil {
		return 1
	}
	return 2 * int(r.Report.Verdict)
}

// classOf returns the style sheet's name for a verdict.
func classOf(word string) string {
	if strings.HasPrefix(word, "Not") {
		return "unchecked"
	}
	return strings.ToLower(word)
}

func (r *Result) row() row {
	v := row{Word: r.word(), Class: classOf(r.word()), Name: r.Name, SHA256: r.SHA256, HashOf: "SHA-256"}
	if r.folder {
		v.HashOf = "SHA-256 of manifest.json"
	}
	report := r.Report
	if report == nil {
		v.Problem, v.Meaning = fmt.Sprint(r.Unchecked), "Nothing was decided. Do not treat it as verified."
		return v
	}
	v.Format, v.Date, v.Summary = report.Format, dateSentence(report), report.Summary
	if f := formatNamed(report.Format); f != nil {
		v.Format = f.title
	}
	if len(report.Findings) > 0 {
		v.Problem = placed(&report.Findings[0])
	}
	if report.FindingCount > 1 {
		v.Problem += fmt.Sprintf(" (and %d more)", report.FindingCount-1)
	}
	if report.Verdict == apir.Consistent {
		v.Meaning = consistentMeaning
	}
	return v
}

func (r *Result) record(most depth) *record {
	v, report := &record{row: r.row()}, r.Report
	if report == nil {
		return v
	}
	v.Findings = first(report.Findings, most.findings)
	v.MoreFindings, v.Advice = max(0, report.FindingCount-len(v.Findings)), advice(report.Findings)
	for _, f := range first(report.Notes, most.findings) {
		v.Notes = append(v.Notes, placed(&f))
	}
	v.MoreNotes = max(0, report.NoteCount-len(v.Notes))
	v.Chains, v.MoreChains = chainViews(report.Chains, most.chains)
	for _, f := range first(report.Facts, most.facts) {
		if f.Verified && report.Verdict == apir.Verified {
			v.Covered = append(v.Covered, f)
		} else {
			v.Claimed = append(v.Claimed, f)
		}
	}
	v.MoreFacts = max(0, len(report.Facts)-most.facts)
	if v.Trusted = report.Trusted; len(v.Trusted) == 0 {
		v.Trusted = []string{"Nothing: no root, key or saved head vouched for it."}
	}
	if report.Verdict != apir.Failed {
		v.Proved, v.NotProved = report.Proved, report.NotProved
	} else {
		v.NotProved = []string{"Anything that the record says: a check that failed proves none of it."}
	}
	return v
}

func first[T any](list []T, n int) []T { return list[:min(len(list), n)] }

// chainViews returns the gravest chains, and a sentence on the others.
func chainViews(chains []apir.Chain, most int) (views []chainView, more string) {
	var groups [stateCount][]*apir.Chain
	for i := range chains {
		c := &chains[i]
		worst := stateOf(c, c.First, c.Last)
		groups[worst] = append(groups[worst], c)
	}
	var left []string
	for s, group := range slices.Backward(groups[:]) {
		shown := first(group, most-len(views))
		for _, c := range shown {
			views = append(views, viewOf(c))
		}
		if n := len(group) - len(shown); n > 0 {
			left = append(left, fmt.Sprintf("%d %s", n, chainsIn[s]))
		}
	}
	if len(left) > 0 {
		more = fmt.Sprintf("Of the %d chains, these are not drawn: %s.", len(chains), strings.Join(left, ", "))
	}
	return views, more
}

// chainsIn describes chains by their gravest state.
var chainsIn = [stateCount]string{
	"wholly dated", "wholly vouched for", "with undated entries", "with missing entries",
	"with a number used twice", "with a broken link", "with changed entries",
}

func viewOf(c *apir.Chain) chainView {
	parts := chainParts(c)
	if rest := undated(c); len(rest) > 0 {
		parts = append(parts, chainPart{"not vouched for", rest})
	}
	var states []string
	for _, p := range parts {
		if p.label == "dated" && !c.Date.IsZero() {
			p.label += " by " + c.Date.UTC().Format(dateLayout)
		}
		states = append(states, fmt.Sprintf("%s: %s %v.", capital(p.label), entryNoun(p.ranges.Count()), p.ranges))
	}
	return chainView{c, fmt.Sprint(c.Entries, " ", entryNoun(c.Entries)), strings.Join(states, " ")}
}

func entryNoun(n int64) string {
	if n == 1 {
		return "entry"
	}
	return "entries"
}

// capital starts a phrase of our own with a capital letter.
func capital(phrase string) string { return strings.ToUpper(phrase[:1]) + phrase[1:] }

// key returns the looks that the record's chains use when drawn in n cells.
func (r *record) key(n uint64) (used []look) {
	var seen [stateCount]bool
	for _, c := range r.Chains {
		for _, s := range cells(c.Chain, n) {
			seen[s] = true
		}
	}
	for s, l := range looks {
		if seen[s] {
			used = append(used, l)
		}
	}
	return used
}

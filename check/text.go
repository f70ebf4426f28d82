package check

import (
	"bufio"
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/apir/apir"
	"github.com/apir/apir/internal/canon"
)

// How much of a long list the text shows. The other outputs hold more.
const (
	shownFindings = 10
	shownInBatch  = 3
	shownChains   = 20
)

// WriteText writes the batch for a person to read: one input in full, or a few
// lines for each of several and then a summary. Text from a record or a file
// name cannot steer a terminal. Colour adds ANSI escapes to the verdicts.
func (b *Batch) WriteText(w io.Writer, colour bool) error {
	p := &printer{bufio.NewWriter(w), colour}
	if len(b.Results)+b.Skipped == 1 {
		p.full(&b.Results[0])
		return p.Flush()
	}
	for i := range b.Results {
		p.brief(&b.Results[i])
	}
	s := b.Summary()
	p.line("")
	p.line("%s", s.sentence())
	for _, class := range slices.Sorted(maps.Keys(s.Classes)) {
		p.line("  %s: %d", string(class), s.Classes[class])
	}
	return p.Flush()
}

func (s Summary) sentence() string {
	text := fmt.Sprintf("%d verified, %d only consistent, %d failed", s.Verified, s.Consistent, s.Failed)
	if s.Unchecked > 0 {
		text += fmt.Sprintf(", %d not checked", s.Unchecked)
	}
	if s.Skipped > 0 {
		text += fmt.Sprintf(", %d skipped after the first failure", s.Skipped)
	}
	return text + "."
}

// word is the result's verdict, or that it has none.
func (r *Result) word() string {
	if r.Report == nil {
		return "Not checked"
	}
	return r.Report.Verdict.String()
}

// dated says when and by whom the record was stamped, or "" if it was not.
func dated(r *apir.Report) string {
	if r.Date.IsZero() {
		return ""
	}
	return fmt.Sprintf("%s by %s", r.Date.UTC().Format(dateLayout), r.Authority)
}

// dateSentence is dated as a sentence, worded to suit the verdict.
func dateSentence(r *apir.Report) string {
	switch {
	case r.Date.IsZero():
		return ""
	case r.Verdict == apir.Failed:
		return fmt.Sprintf("It carries a stamp of %s, which does not clear the findings below.", dated(r))
	}
	return fmt.Sprintf("Dated %s.", dated(r))
}

// advice returns what to do about the findings. One advice that extends another
// replaces it.
func advice(findings []apir.Finding) (all []string) {
	for _, f := range findings {
		i := slices.IndexFunc(all, func(a string) bool { return strings.HasPrefix(a, f.Advice) || strings.HasPrefix(f.Advice, a) })
		if i < 0 {
			all = append(all, f.Advice)
		} else {
			all[i] = max(all[i], f.Advice)
		}
	}
	return all
}

const consistentMeaning = "It agrees with itself, which a forger can also arrange: nothing trusted vouches for it as a whole."

type printer struct {
	*bufio.Writer
	colour bool
}

// line writes one line. Everything goes through here to be made printable.
func (p *printer) line(format string, args ...any) {
	fmt.Fprintln(p, canon.Printable(fmt.Sprintf(format, args...)))
}

var colours = map[string]string{"Verified": "32", "Consistent": "33"}

func (p *printer) verdict(r *Result, format string, args ...any) {
	word := r.word()
	if p.colour {
		word = "\x1b[1;" + cmp.Or(colours[word], "31") + "m" + word + "\x1b[0m"
	}
	fmt.Fprint(p, word, ": ")
	p.line(format, args...)
}

func (p *printer) brief(result *Result) {
	r := result.Report
	switch {
	case r == nil:
		p.verdict(result, "%s", result.Name)
		p.line("    %v", result.Unchecked)
		return
	case r.Verdict != apir.Failed && !r.Date.IsZero():
		p.verdict(result, "%s (%s, dated %s)", result.Name, r.Format, dated(r))
	default:
		p.verdict(result, "%s (%s)", result.Name, cmp.Or(r.Format, "unknown format"))
	}
	for _, f := range r.Findings[:min(len(r.Findings), shownInBatch)] {
		p.line("    %s", placed(&f))
	}
	p.more("    ", r.FindingCount-shownInBatch)
	if r.Verdict != apir.Failed && len(r.Chains) > 0 {
		p.line("    %s", r.Summary)
		for _, f := range r.Notes[:min(len(r.Notes), shownInBatch)] {
			p.line("    note: %s", placed(&f))
		}
		p.more("    ", r.NoteCount-shownInBatch)
	}
}

func placed(f *apir.Finding) string {
	if at := f.Position(); at != "" {
		return at + ": " + f.Message
	}
	return f.Message
}

func (p *printer) more(indent string, n int) {
	if n > 0 {
		p.line("%sand %d more", indent, n)
	}
}

func (p *printer) full(result *Result) {
	p.verdict(result, "%s", result.Name)
	r := result.Report
	if r == nil {
		p.line("%v", result.Unchecked)
		return
	}
	if date := dateSentence(r); date != "" {
		p.line("%s", date)
	}
	p.line("%s", r.Summary)
	if r.Verdict == apir.Consistent {
		p.line("%s", consistentMeaning)
	}

	p.heading("Findings", len(r.Findings))
	for _, f := range r.Findings[:min(len(r.Findings), shownFindings)] {
		p.line("  - %s [%s]", placed(&f), f.Code)
		if f.Expected != "" {
			p.line("      expected: %s", f.Expected)
		}
		if f.Found != "" {
			p.line("      found:    %s", f.Found)
		}
	}
	p.more("  ", r.FindingCount-shownFindings)
	p.list("What to do", advice(r.Findings[:min(len(r.Findings), shownFindings)]))

	p.heading("Notes", len(r.Notes))
	for _, f := range r.Notes[:min(len(r.Notes), shownFindings)] {
		p.line("  - %s", placed(&f))
	}
	p.more("  ", r.NoteCount-shownFindings)

	p.heading("Chains", len(r.Chains))
	for _, c := range r.Chains[:min(len(r.Chains), shownChains)] {
		p.line("  - %s", chainText(&c))
	}
	p.more("  ", len(r.Chains)-shownChains)

	var covered, claimed []string
	for _, f := range r.Facts {
		if f.Verified {
			covered = append(covered, f.Name+": "+f.Value)
		} else {
			claimed = append(claimed, f.Name+": "+f.Value)
		}
	}
	p.list("What the record says", covered)
	p.list("What the file says, with nothing to vouch for it", claimed)
	if r.Verdict != apir.Failed {
		p.list("This proves", r.Proved)
		p.list("This does not prove", r.NotProved)
		p.list("Trusted", r.Trusted)
	}
}

func (p *printer) heading(title string, count int) {
	if count > 0 {
		p.line("")
		p.line("%s", title)
	}
}

func (p *printer) list(title string, items []string) {
	p.heading(title, len(items))
	for _, item := range items {
		p.line("  - %s", item)
	}
}

// chainText says in one line which entries a chain holds, and their state.
func chainText(c *apir.Chain) string {
	text := fmt.Sprintf("entries %d to %d", c.First, c.Last)
	if c.First == c.Last {
		text = fmt.Sprintf("entry %d", c.First)
	}
	if c.ID != "" {
		text = c.ID + ": " + text
	}
	for _, part := range chainParts(c) {
		text += fmt.Sprintf("; %s %v", part.label, part.ranges)
	}
	return text
}

// A chainPart is the entries of a chain that are in one state.
type chainPart struct {
	label  string
	ranges apir.Ranges
}

// chainParts returns the parts that are not empty.
func chainParts(c *apir.Chain) []chainPart {
	vouched := c.Vouched
	if slices.Equal(vouched, c.Dated) {
		vouched = nil
	}
	return slices.DeleteFunc([]chainPart{
		{"dated", c.Dated}, {"vouched for", vouched}, {"changed", c.Tampered},
		{"link broken at", c.BrokenLinks}, {"missing", c.Missing}, {"repeated", c.Repeated},
	}, func(p chainPart) bool { return len(p.ranges) == 0 })
}

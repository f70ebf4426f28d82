package check

import (
	"bufio"
	"cmp"
	"fmt"
	"io"
	"regexp"
	"strings"
	"sync"

	"github.com/apir/apir"
	"github.com/apir/apir/internal/canon"
)

// signCells is how many characters wide a chain is drawn at most.
const signCells = 64

// WriteMarkdown writes what [Batch.WriteHTML] does as CommonMark, with each
// chain drawn in characters. Text from a record or a file name stays text, also
// where a renderer links addresses and mentions: any word of it that could be
// markup is set as code.
func (b *Batch) WriteMarkdown(w io.Writer) error {
	d, m := b.document(), &markdown{Writer: bufio.NewWriter(w), level: "##"}
	if o := d.Overview; o != nil {
		m.overview(o)
	}
	for _, r := range d.Records {
		m.record(r)
	}
	m.level = "##"
	if o := d.Overview; o != nil {
		m.list("Trusted, over all the files", o.Trusted)
	}
	if d.Command != "" {
		m.heading("To repeat this check")
		m.block("    " + d.Command)
	}
	m.block("---")
	if d.Checked != "" {
		m.block("Checked " + d.Checked + ".")
	}
	fmt.Fprintln(m, d.Caveat)
	return m.Flush()
}

type markdown struct {
	*bufio.Writer
	level string // of a section's heading
}

// block writes Markdown, and the blank line that ends a block.
func (m *markdown) block(lines ...string) {
	for _, line := range lines {
		fmt.Fprintln(m, line)
	}
	fmt.Fprintln(m)
}

func (m *markdown) heading(title string) { m.block(m.level + " " + title) }

// paragraphs writes each text that is not empty.
func (m *markdown) paragraphs(texts ...string) {
	for _, text := range texts {
		if text != "" {
			m.block(inline(text))
		}
	}
}

func (m *markdown) list(title string, texts []string) {
	if len(texts) == 0 {
		return
	}
	m.heading(title)
	for _, text := range texts {
		fmt.Fprintln(m, "-", inline(text))
	}
	m.block()
}

func (m *markdown) more(n int, what string) {
	if n > 0 {
		m.block(fmt.Sprintf("And %d more %s.", n, what))
	}
}

// detail writes an item within an item, unless it has no value.
func (m *markdown) detail(label, value string) {
	if value != "" {
		fmt.Fprintf(m, "  - %s: %s\n", label, code(value))
	}
}

func (m *markdown) overview(o *overview) {
	m.block("# " + o.Word)
	m.paragraphs(o.Sentence)
	m.list("Failures by kind", o.Classes)
	m.heading("Files")
	for _, r := range o.Rows {
		fmt.Fprintf(m, "- **%s**: %s\n  - %s\n", r.Word, code(r.Name), inline(cmp.Or(r.Problem, r.Date+" "+r.Summary)))
		m.detail(r.HashOf, r.SHA256)
	}
	m.block()
	m.paragraphs(o.Undetailed)
	m.level = "###"
}

func (m *markdown) record(r *record) {
	m.block(m.level[1:] + " " + r.Word + ": " + code(r.Name))
	m.paragraphs(r.Date, r.Summary)
	if r.Problem != "" {
		m.paragraphs("Why: " + r.Problem)
	}
	m.paragraphs(r.Meaning)
	m.list("What to do", r.Advice)
	if len(r.Chains) > 0 {
		m.chains(r)
	}
	if len(r.Findings) > 0 {
		m.heading("Findings")
		for _, f := range r.Findings {
			fmt.Fprintf(m, "- %s (%s)\n", inline(placed(&f)), code(f.Code))
			m.detail("Expected", f.Expected)
			m.detail("Found", f.Found)
		}
		m.block()
	}
	m.more(r.MoreFindings, "findings")
	m.list("Notes", r.Notes)
	m.more(r.MoreNotes, "notes")
	m.list("This proves", r.Proved)
	m.list("This does not prove", r.NotProved)
	m.list("What the record says", factTexts(r.Covered))
	m.list("What the file says, with nothing to vouch for it", factTexts(r.Claimed))
	m.more(r.MoreFacts, "statements")

	m.heading("What was checked")
	fmt.Fprintln(m, "- File:", code(r.Name))
	if r.Format != "" {
		fmt.Fprintln(m, "- Read as:", inline(r.Format))
	}
	if r.SHA256 != "" {
		fmt.Fprintf(m, "- %s: %s\n", r.HashOf, code(r.SHA256))
	}
	for _, trusted := range r.Trusted {
		fmt.Fprintln(m, "- Trusted:", inline(trusted))
	}
	m.block()
}

func factTexts(facts []apir.Fact) (texts []string) {
	for _, f := range facts {
		texts = append(texts, f.Name+": "+f.Value)
	}
	return texts
}

func (m *markdown) chains(r *record) {
	m.heading("Chains of entries")
	for _, l := range r.key(signCells) {
		fmt.Fprintln(m, "-", code(l.Sign), l.Label)
	}
	m.block()
	for _, c := range r.Chains {
		var signs strings.Builder
		for _, s := range cells(c.Chain, signCells) {
			signs.WriteString(looks[s].Sign)
		}
		m.block(fmt.Sprintf("%s, %s. %s", cmp.Or(code(c.ID), "The chain"), c.Count, c.States))
		m.block(fmt.Sprintf("    %d [%s] %d", c.First, &signs, c.Last))
	}
	m.paragraphs(r.MoreChains)
}

// plainWord matches a word, or a time of day, that no renderer takes for markup.
var plainWord = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^\(?([\pL\pN]+([-'][\pL\pN]+)*|\d\d:\d\d:\d\d)\)?[.,:;]?$`)
})

// inline returns text as Markdown that can start a block. Backslashes would not
// do: GitHub finds addresses and mentions after it has removed them.
func inline(text string) string {
	words := strings.Split(strings.Trim(canon.Printable(text), " "), " ")
	for i, word := range words {
		numbersItem := i == 0 && strings.ContainsAny(word, ".)") && strings.Trim(word, "0123456789.)") == ""
		if numbersItem || !plainWord().MatchString(word) {
			words[i] = code(word)
		}
	}
	return strings.Join(words, " ")
}

// code returns text as code spans. Backticks are left outside them, as
// renderers differ on how long a fence may be.
func code(text string) string {
	parts := strings.Split(canon.Printable(text), "`")
	for i, part := range parts {
		if part != "" {
			parts[i] = "`" + part + "`"
		}
	}
	return strings.Join(parts, "&#96;")
}

package check

import (
	"bufio"
	"cmp"
	"fmt"
	"io"

	"github.com/apir/apir"
)

func (d *Difference) sentence() string {
	return map[Relation]string{
		Same:      "A and B hold the same entries",
		Extends:   "B only extends A: every entry of A is in B, unchanged",
		Continues: "B continues A: it leaves out some of A's entries, but agrees with the rest and builds on A's newest",
		Lacks:     "B lacks entries of A, and nothing in B accounts for them: they were removed, or B is older or covers another period",
		Diverges:  "A and B part: the same entries differ, so one history was rewritten, or these are two records",
	}[d.Relation]
}

// WriteText writes the difference for a person to read.
func (d *Difference) WriteText(w io.Writer, colour bool) error {
	p := &printer{bufio.NewWriter(w), colour}
	p.line("%s.", d.sentence())
	p.line("")
	for i, r := range []*Result{&d.A, &d.B} {
		fmt.Fprintf(p, "%c is ", "AB"[i])
		p.brief(r)
	}
	for _, c := range d.Chains[:min(len(d.Chains), shownChains)] {
		p.line("")
		if c.ID == "" {
			p.line("Entries")
		} else {
			p.line("Chain %s", c.ID)
		}
		if len(c.Changed) > 0 {
			p.line("  they part at entry %d; changed: %v", c.Changed[0].First, c.Changed)
		}
		for _, f := range c.Fields {
			p.line("  entry %d, %s", f.Sequence, f.Field)
			p.line("      A: %s", cmp.Or(f.A, "(absent)"))
			p.line("      B: %s", cmp.Or(f.B, "(absent)"))
		}
		if len(c.Removed) > 0 {
			p.line("  only in A: %v", c.Removed)
		}
		if len(c.Added) > 0 {
			p.line("  only in B: %v", c.Added)
		}
	}
	p.more("", len(d.Chains)-shownChains)
	return p.Flush()
}

// WriteJSON writes the difference as one JSON document.
func (d *Difference) WriteJSON(w io.Writer) error {
	type named struct {
		Name string `json:"name"`
		*apir.Report
	}
	return writeJSON(w, struct {
		Version  int               `json:"version"`
		Relation Relation          `json:"relation"`
		Chains   []ChainDifference `json:"chains"`
		A        named             `json:"a"`
		B        named             `json:"b"`
	}{1, d.Relation, d.Chains, named{d.A.Name, d.A.Report}, named{d.B.Name, d.B.Report}})
}

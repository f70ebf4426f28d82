package apir

import (
	"fmt"
	"maps"
	"slices"

	"github.com/apir/apir/internal/canon"
)

// maxListed caps the identifiers, the files and the acts among a seal's facts.
const maxListed = 100

const sealIDAdvice = "Confirm that APIR's own page for this seal id shows this declaration, then check again, giving that id."

// describe puts the seal into the report, in place of what the book said about
// log books in general.
func (c *sealCheck) describe(matched []fileMatch, vouched bool) {
	r := c.report
	r.Summary = fmt.Sprintf("A seal over %s, with %s.",
		canon.Count(int64(len(c.declaration.Files)), "file"), canon.Count(int64(len(c.acts)), "later act"))
	c.addNotes()
	c.addFacts(matched)

	r.Proved = []string{"The declaration and its list of files are the ones in the seal's entry, and each entry in the proof gives its hash and names the one before it."}
	r.NotProved = nil
	if r.Date.IsZero() {
		r.NotProved = append(r.NotProved, "When the seal was made: no outside timestamp covers it.")
	} else {
		r.Proved = append(r.Proved, fmt.Sprintf("This declaration, over exactly these files, existed by %s.", dateText(r.Date)))
		r.NotProved = append(r.NotProved, notProvedWriter, notProvedRevocation)
	}
	switch {
	case len(r.Chains[0].Vouched) == 0:
		r.NotProved = append(r.NotProved, "That the seal is genuine: anyone can write a proof that agrees with itself.")
	case len(c.opts.Heads) > 0:
		r.Proved = append(r.Proved, "The seal links, unchanged, to a head that was saved outside APIR.")
	}
	if vouched && len(matched) > 0 {
		r.Proved = append(r.Proved, "Each file given is, byte for byte, a declared file or one that a later act adds to seal "+c.id+".")
	}
	if len(c.acts) > 0 && c.opts.SealID == "" {
		r.NotProved = append(r.NotProved, "That the later acts are on this declaration. They name a seal by its id, and no hash ties the id to the declaration.")
	}
	r.NotProved = append(r.NotProved,
		"That the declaration is true: how the work was made, who owns it, or who the declarant is.",
		"That there are no other acts on the seal, such as a contest. A proof ends at the first stamp after the seal.",
		"The seal's id, and the links and explanations in the proof, which no hash covers.")
}

func (c *sealCheck) addNotes() {
	r := c.report
	// Every seal stands in the middle of a log book, which needs no remark.
	before := len(r.Notes)
	r.Notes = slices.DeleteFunc(r.Notes, func(f Finding) bool { return f.Code == "window" || f.Code == "unvouched_chain" })
	r.NoteCount -= before - len(r.Notes)

	if c.stamp == nil {
		r.Add(Finding{Code: "not_yet_stamped", Message: "the proof holds no outside timestamp", Advice: notStampedAdvice})
	}
	if c.otherActs > 0 && c.opts.SealID == "" {
		r.Add(Finding{Code: "acts_on_other_seals", Advice: sealIDAdvice, Message: fmt.Sprintf(
			"the proof also holds %s under other seal ids; if its own id was changed, they could include acts on this seal",
			canon.Count(c.otherActs, "act"))})
	}
}

func (c *sealCheck) addFacts(matched []fileMatch) {
	d := &c.declaration
	add := func(name, value string, verified bool) {
		if value != "" {
			c.report.Facts = append(c.report.Facts, Fact{name, value, verified})
		}
	}
	list := func(name string, n int, item func(i int) (value string, verified bool)) {
		for i := range min(n, maxListed) {
			value, verified := item(i)
			add(name, value, verified)
		}
		if n > maxListed {
			add(name, fmt.Sprintf("and %d more", n-maxListed), false)
		}
	}

	add("Title", d.Title, true)
	add("Declarant, as named", d.Declarant, true)
	add("Attestation", c.attestation, true)
	add("Statement", d.Statement, true)
	add("Kind", d.Kind, true)
	add("Method declared", d.Method, true)
	names := slices.Sorted(maps.Keys(d.Identifiers))
	list("Identifier", len(names), func(i int) (string, bool) { return names[i] + ": " + d.Identifiers[names[i]], true })
	list("Sealed file", len(d.Files), func(i int) (string, bool) {
		f := d.Files[i]
		return fmt.Sprintf("%s (%s, SHA-256 %s)", canon.Clip(f.Name), canon.Count(f.Size, "byte"), f.SHA256), true
	})
	list("Matched file", len(matched), func(i int) (string, bool) {
		m := matched[i]
		if m.act == nil {
			return fmt.Sprintf("%s is the sealed file %s", m.given, canon.Clip(m.file.Name)), true
		}
		return fmt.Sprintf("%s is the process file %s, added in entry %d", m.given, canon.Clip(m.file.Name), m.act.Sequence), m.act.Verified
	})
	list("Later act", len(c.acts), func(i int) (string, bool) {
		a := &c.acts[i]
		who := "by " + canon.Clip(a.Actor)
		if a.Private {
			who = "kept private"
		}
		return fmt.Sprintf("%s, %s (entry %d)", canon.Clip(a.Kind), who, a.Sequence), a.Verified
	})
	add("Time declared", dateText(d.DeclaredAt), true)
	add("Time in the entry", dateText(c.first.time), true)
	add("Log book", fmt.Sprintf("agent %s, entry %d", c.first.agent, c.first.sequence), true)
	add("Seal id", c.id, false)
}

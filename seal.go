package apir

import (
	"crypto/x509"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/apir/apir/internal/canon"
)

// SealOptions say what to trust and what to demand of a seal proof. The zero
// value trusts FreeTSA and demands nothing more.
type SealOptions struct {
	// Roots are the trusted timestamp authorities. Nil means [FreeTSARoot].
	Roots *x509.CertPool
	// DatedBy, if set, fails a proof that has no stamp from then or earlier.
	DatedBy time.Time
	// Heads are chain hashes saved outside APIR. Each must be an entry's, and
	// vouches for that entry and those before it, as a stamp does.
	Heads []string
	// Agent, if set, is the agent whose log book the seal must be on.
	Agent string
	// Files must each be on the seal. The keys name them in the report, and are
	// not compared with anything.
	Files map[string]Digest
	// SealID is the seal's id, if you know it from elsewhere than the proof: you
	// fetched the proof from APIR by that id, say. Later acts name their seal by
	// id, but no hash ties the id to the declaration. So without SealID no act is
	// marked as verified, and a file that only a process act lists is proved to
	// be on the seal with the proof's id, not to belong to this declaration.
	SealID string
	// AllowConsistent accepts a proof that agrees with itself but that nothing
	// vouches for, such as one not yet stamped. Then read the report's verdict.
	AllowConsistent bool
}

// A VerifiedSeal is a seal proof that [VerifySeal] accepted. Its zero value
// holds nothing and reports Failed. It is safe for concurrent use.
type VerifiedSeal struct {
	declaration Declaration
	attestation string
	recordedAt  time.Time
	acts        []SealAct
	report      *Report
}

// VerifySeal checks a seal's portable proof (apir-seal-proof/1), offline.
//
// Success proves that this declaration, over exactly these files, existed by
// the authority's date, and that each of opts.Files is a declared file or was
// added by a process act under the proof's seal id (see SealID). It does not
// prove that the declaration is true, who made it, that APIR wrote the entry,
// or that no later act, such as a contest, exists.
//
// A proof that does not hold is an [*Error]: [ErrTampered] for a changed
// declaration, entry or act, [ErrBadSignature] or [ErrUnknownKey] for the
// token, [ErrMismatch] for a demand in opts. So is one that is only Consistent
// ([ErrUnvouched]), unless opts allows that. Any other error is a bad option.
func VerifySeal(data []byte, opts SealOptions) (*VerifiedSeal, error) {
	r := &Report{Format: formatSeal}
	b, err := newBook(r, ChainOptions{Heads: opts.Heads, Agent: opts.Agent})
	if err != nil {
		return nil, err
	}
	if id, ok := parseUUID(opts.SealID); ok {
		opts.SealID = id.String()
	} else if opts.SealID != "" {
		return nil, fmt.Errorf("apir: the seal id %q is not a UUID", canon.Clip(opts.SealID))
	}
	for name, digest := range opts.Files {
		if digest.IsZero() {
			return nil, fmt.Errorf("apir: the file %q has no digest", name)
		}
	}
	p, err := readSeal(data)
	if err != nil {
		return nil, refuse(formatSeal, err)
	}

	c := &sealCheck{sealProof: p, book: b, report: r, opts: opts}
	date := c.checkStamp()
	if err := p.eachEntry(c.take); err != nil {
		return nil, refuse(formatSeal, err)
	}
	c.checkHead()
	c.checkTimes(date)
	if opts.SealID != "" && opts.SealID != p.id {
		r.Add(Finding{Code: "other_seal", Class: ErrMismatch, Place: "seal_id", Expected: opts.SealID, Found: p.id,
			Message: "the proof is for another seal than the one asked for"})
	}
	vouched := b.conclude(false)
	c.markActs(vouched)
	matched, vouched := c.matchFiles(vouched)
	c.describe(matched, vouched)
	if err := r.concludeVouched(vouched, opts.AllowConsistent); err != nil {
		return nil, err
	}
	for i := range c.acts {
		c.acts[i].Verified = c.acts[i].Verified && vouched
	}
	return &VerifiedSeal{p.declaration, c.attestation, c.first.time, c.acts, r}, nil
}

// A sealCheck is a seal proof being checked.
type sealCheck struct {
	*sealProof
	book   *book
	report *Report
	opts   SealOptions

	first, last link   // their fields are no longer valid
	attestation string // the hashed one
	acts        []SealAct
	otherActs   int64
}

// checkStamp verifies the stamp and has the book look out for its head. It
// returns the authority's time, or zero if there is none.
func (c *sealCheck) checkStamp() time.Time {
	if c.stamp == nil {
		if !c.opts.DatedBy.IsZero() {
			c.report.Add(Finding{Code: "not_stamped", Class: ErrMismatch, Expected: "by " + dateText(c.opts.DatedBy),
				Message: "the proof has no stamp, so it is not dated by the date asked for", Advice: notStampedAdvice})
		}
		return time.Time{}
	}
	dated, ok := c.stamp.check(c.report, "anchor", c.opts.Roots, c.opts.DatedBy)
	if head, isHash := parseChainHash(c.stamp.Head); ok && isHash {
		c.book.seekCover(cover{place: "anchor", heads: []chainHash{head}, dating: dated})
	}
	return dated.date
}

const notStampedAdvice = "APIR has its log books stamped at midnight, UTC. Download the proof again after that."

// take checks the next entry of the chain.
func (c *sealCheck) take(l *link, item canon.Value) error {
	if n, _ := item.Get("sequence_number").Int(); n != l.sequence {
		c.fault(l, "sequence_mismatch", "the number shown beside the entry is not the one that is hashed",
			fmt.Sprint(l.sequence), string(item.Get("sequence_number").JSON()))
	}
	if c.book.count++; c.book.count == 1 {
		c.first = *l
		c.checkSealEntry(l)
	} else {
		if l.agent != c.last.agent {
			c.fault(l, "agent_changed", "the entry is on another agent's log book than the one before it", c.last.agent.String(), l.agent.String())
		} else if l.sequence < c.last.sequence {
			c.fault(l, "out_of_order", "the entry is listed after a later one", "", "")
		}
		if err := c.takeAct(l); err != nil {
			return err
		}
	}
	c.last = *l
	return c.book.add(l)
}

func (c *sealCheck) fault(l *link, code, message, expected, found string) {
	c.report.Add(Finding{Code: code, Class: ErrTampered, Chain: l.agent.String(), Sequence: new(l.sequence),
		Message: message, Expected: expected, Found: found})
}

// matchHash reports whether a field of the entry is the digest, and adds a
// finding if it is not.
func (c *sealCheck) matchHash(l *link, field int, digest Digest, code, message string) bool {
	recorded, computed := string(l.fields[field].Text()), digest.String()
	if recorded != computed {
		c.fault(l, code, message, recorded, computed)
	}
	return recorded == computed
}

// checkSealEntry ties the declaration, and what the proof shows beside it, to
// the seal's own entry.
func (c *sealCheck) checkSealEntry(l *link) {
	if kind := string(l.fields[fieldType].Text()); kind != "action" {
		c.fault(l, "not_a_seal", "the first entry is not of the type that a seal has", "action", kind)
	}
	c.matchHash(l, fieldInput, c.declarationHash, "declaration_mismatch", "the declaration is not the one that was sealed")
	c.matchHash(l, fieldOutput, c.declaration.FilesHash(), "files_mismatch", "the declaration's files are not the ones that were sealed")
	c.attestation = string(l.fields[fieldData].Get("attestation").Text())
	if shown := c.Get("attestation"); !shown.Null() && (shown.Kind() != '"' || string(shown.Text()) != c.attestation) {
		c.fault(l, "attestation_mismatch", "the attestation shown is not the one that was sealed", c.attestation, string(shown.Text()))
	}
}

// checkHead checks that the chain ends at the stamped head, as the format
// demands, and that what the anchor says of that head agrees with the entry.
func (c *sealCheck) checkHead() {
	if c.stamp == nil {
		return
	}
	anchor, last := c.Get("anchor"), &c.last
	if stored := hashText(last.stored); c.stamp.Head != stored {
		c.fault(last, "head_mismatch", "the last entry is not the head that was stamped", c.stamp.Head, stored)
		return
	}
	shown := anchor.Get("head_sequence_number")
	if n, _ := shown.Int(); !shown.Null() && n != last.sequence {
		c.fault(last, "sequence_mismatch", "the number shown for the stamped head is not the one that is hashed",
			fmt.Sprint(last.sequence), string(shown.JSON()))
	}
	for head := range anchor.Get("chain_heads").Elements() {
		if agent, ok := parseUUID(head.Get("agent_id").Text()); ok && agent == last.agent && string(head.Get("chain_hash").Text()) == c.stamp.Head {
			return
		}
	}
	c.fault(last, "head_agent_mismatch", "the stamp does not list the head under this log book's agent", "", "")
}

// checkTimes compares the times that the proof states with the authority's.
func (c *sealCheck) checkTimes(date time.Time) {
	for _, stated := range []struct {
		place string
		at    time.Time
	}{{"declared_at", c.declaration.DeclaredAt}, {"recorded_at", c.recordedAt}, {"the seal's entry", c.first.time}} {
		if !date.IsZero() && stampedBefore(stated.at, date) {
			c.report.Add(Finding{Code: "seal_after_stamp", Class: ErrTampered, Place: stated.place,
				Expected: "no later than " + dateText(date), Found: dateText(stated.at),
				Message: "the seal claims a time after the stamp that covers it"})
		}
	}
	// APIR's two readings of its clock differ by milliseconds.
	if !c.recordedAt.IsZero() && c.recordedAt.Sub(c.first.time).Abs() > time.Minute {
		c.report.Add(Finding{Code: "recorded_at_differs", Place: "recorded_at", Expected: dateText(c.first.time), Found: dateText(c.recordedAt),
			Message: "the time shown is not the time in the seal's entry; no hash covers it, so ignore it"})
	}
}

// markActs marks the acts that are proved to be on this seal.
func (c *sealCheck) markActs(vouched bool) {
	for i := range c.acts {
		c.acts[i].Verified = vouched && c.opts.SealID != "" && c.report.Chains[0].Vouched.Contains(c.acts[i].Sequence)
	}
}

// A fileMatch is where on the seal a file stands.
type fileMatch struct {
	given string // the caller's name for it
	file  SealFile
	act   *SealAct // nil for a declared file
}

// matchFiles finds each of the caller's files. A seal that is vouched for stays
// so only if the entry that lists each file is vouched for too.
func (c *sealCheck) matchFiles(vouched bool) (matched []fileMatch, _ bool) {
	// A declared file wins, then the earliest act.
	listed := map[Digest]fileMatch{}
	for i := range slices.Backward(c.acts) {
		for _, f := range c.acts[i].Files {
			listed[f.SHA256] = fileMatch{file: f, act: &c.acts[i]}
		}
	}
	for _, f := range c.declaration.Files {
		listed[f.SHA256] = fileMatch{file: f}
	}
	stillVouched := vouched
	for _, name := range slices.Sorted(maps.Keys(c.opts.Files)) {
		m, ok := listed[c.opts.Files[name]]
		if !ok {
			c.report.Add(Finding{Code: "file_not_sealed", Class: ErrMismatch, Place: name, Found: c.opts.Files[name].String(),
				Message: "the file is not on this seal",
				Advice:  "Check that it is the very file that was sealed. One changed byte, even from saving it again, makes it another file."})
			continue
		}
		m.given = name
		matched = append(matched, m)
		if !vouched || m.act == nil || m.act.Verified {
			continue
		}
		f := Finding{Code: "process_file_by_id", Place: name, Sequence: new(m.act.Sequence), Advice: sealIDAdvice,
			Message: "the file is not a declared one: a later act adds it to seal " + c.id + ", and no hash ties that id to this declaration"}
		if !c.report.Chains[0].Vouched.Contains(m.act.Sequence) {
			stillVouched = false
			f.Code, f.Message, f.Advice = "process_file_unproved", "only a later act lists the file, and nothing vouches for that act", notStampedAdvice
		}
		c.report.Add(f)
	}
	return matched, stillVouched
}

// Declaration returns a copy of what was declared.
func (v *VerifiedSeal) Declaration() Declaration {
	d := v.declaration
	d.Files, d.Identifiers = slices.Clone(d.Files), maps.Clone(d.Identifiers)
	return d
}

// Attestation returns the sentence that sums up the seal, from its hashed entry.
func (v *VerifiedSeal) Attestation() string { return v.attestation }

// RecordedAt returns the time in the seal's hashed entry. It is APIR's clock;
// the authority's is the report's Date.
func (v *VerifiedSeal) RecordedAt() time.Time { return v.recordedAt }

// Acts returns copies of the later acts in the proof that name the seal's id,
// oldest first. Acts made after the stamp are not in the proof.
func (v *VerifiedSeal) Acts() []SealAct {
	acts := make([]SealAct, len(v.acts))
	for i, a := range v.acts {
		acts[i] = a.clone()
	}
	return acts
}

// Report describes the check.
func (v *VerifiedSeal) Report() *Report { return v.report.clone() }

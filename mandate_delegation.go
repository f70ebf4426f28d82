package apir

import (
	"fmt"
	"slices"

	"github.com/apir/apir/internal/canon"
)

// maxDelegation is the most mandates in one chain.
const maxDelegation = 16

// VerifyDelegation checks a chain of at most 16 mandates offline, given from the
// root down, and returns the last. opts.Agent applies to the last.
//
// Success proves that each is signed with a trusted key and in date, that a
// human wrote the root, and that each other names the one before it, is from the
// same organisation, and widens none of its actions, targets, cap and expiry. It
// does not prove that a parent's own agent made the delegation, which no signed
// field says, nor that no link has been replaced since.
//
// The errors are those of [VerifyPassport], and [ErrDenied].
func VerifyDelegation(chain [][]byte, opts PaperOptions) (*VerifiedMandate, error) {
	v, findings, err := readChain(chain, offline[Mandate](opts.Keys))
	if err != nil {
		return nil, err
	}
	return v.conclude(v.checkChain(findings), opts.Agent, orNow(opts.At))
}

// readChain reads each mandate with check. The result is not yet verified.
func readChain(chain [][]byte, check func([]byte) (signed[Mandate], []Finding, error)) (*VerifiedMandate, []Finding, error) {
	if len(chain) == 0 {
		return nil, nil, refuse("mandate", canon.Errorf("no mandate was given"))
	}
	if len(chain) > maxDelegation {
		return nil, nil, refuse("mandate", canon.Limitf("the chain has more than %d mandates", maxDelegation))
	}
	v := &VerifiedMandate{chain: make([]signed[Mandate], len(chain))}
	var findings []Finding
	for i, data := range chain {
		link, more, err := check(data)
		if err != nil {
			r := &Report{Format: "mandate", Summary: "The file could not be read as a mandate."}
			if err := r.AddError(v.place(i), err); err != nil {
				return nil, nil, err
			}
			return nil, nil, r.Conclude(false)
		}
		v.chain[i], findings = link, v.about(i, findings, more)
	}
	return v, findings, nil
}

// place names a link, if there are several.
func (v *VerifiedMandate) place(i int) string {
	if len(v.chain) == 1 {
		return ""
	}
	return fmt.Sprintf("mandate %d of %d", i+1, len(v.chain))
}

// about appends more to findings, placed at link i.
func (v *VerifiedMandate) about(i int, findings, more []Finding) []Finding {
	for _, f := range more {
		f.Place = v.place(i)
		findings = append(findings, f)
	}
	return findings
}

// checkChain appends the reasons why authority does not reach the last mandate.
func (v *VerifiedMandate) checkChain(findings []Finding) []Finding {
	findings = v.about(0, findings, v.chain[0].claim.checkRoot())
	for i := 1; i < len(v.chain); i++ {
		findings = v.about(i, findings, v.chain[i].claim.checkWithin(v.chain[i-1].claim))
	}
	return findings
}

func (m *Mandate) checkRoot() []Finding {
	if m.ParentID != nil {
		return []Finding{{
			Code: "parent_missing", Class: ErrDenied,
			Message: "it is delegated from mandate " + canon.Clip(*m.ParentID) + ", which was not checked",
			Advice:  "Check the whole chain, from the mandate that a human wrote down to this one.",
		}}
	}
	if kind := stated(m.PrincipalType); kind != "human" {
		return []Finding{{
			Code: "root_not_human", Class: ErrDenied, Message: "the authority does not start with a human", Expected: "human", Found: kind,
		}}
	}
	return nil
}

// checkWithin returns the ways in which m is not a narrowing of parent.
func (m *Mandate) checkWithin(parent *Mandate) (findings []Finding) {
	deny := func(code, message, expected, found string) {
		findings = append(findings, Finding{Code: code, Class: ErrDenied, Message: message, Expected: expected, Found: found})
	}
	if m.ParentID == nil || !sameID(*m.ParentID, parent.ID) {
		deny("wrong_parent", "it is not delegated from the mandate before it", parent.ID, stated(m.ParentID))
	}
	if !sameID(m.OrgID, parent.OrgID) {
		deny("org_changed", "it is from another organisation than its parent", parent.OrgID, m.OrgID)
	}
	child, within := &m.Scope, &parent.Scope
	if i := slices.IndexFunc(child.Actions, func(a string) bool { return !within.hasAction(a) }); i >= 0 {
		deny("actions_widened", "it allows an action that its parent does not", listed(within.Actions), child.Actions[i])
	}
	if i := slices.IndexFunc(child.Targets, func(t string) bool { return !within.hasTarget(t) }); i >= 0 {
		deny("targets_widened", "it allows a target that its parent does not", listed(within.Targets), child.Targets[i])
	}
	// Doubles order as their shortest decimal spellings do.
	if child.cap() > within.cap() {
		deny("cap_widened", "its value cap is above its parent's", "at most "+numberText(within.cap()), numberText(child.cap()))
	} else if child.cap() > 0 && child.currency() != within.currency() {
		deny("currency_changed", "its value cap is in another currency than its parent's", stated(within.Currency), stated(child.Currency))
	}
	if end := parent.ExpiresAt; !end.IsZero() && (m.ExpiresAt.IsZero() || m.ExpiresAt.After(end)) {
		deny("expiry_widened", "it runs for longer than its parent", "by "+statedDate(end), statedDate(m.ExpiresAt))
	}
	return findings
}

package apir

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

// A Policy is what a [Guard] demands of a passport beyond being genuine and
// current. The zero Policy demands nothing more. A passport that leaves a field
// null meets no demand on that field.
type Policy struct {
	// MinScore is the least trust score, from 0 to 100.
	MinScore float64
	// MinGrade is the worst grade admitted: A, B, C, D or F. NR is below F.
	MinGrade string
	// RiskTiers, if not nil, are those admitted, from minimal, low, moderate,
	// elevated and critical.
	RiskTiers []string
	// Frameworks must all have been passed. Names are matched exactly.
	Frameworks []string
	// Orgs, if not nil, are the ids of the organisations admitted.
	Orgs []string
}

var (
	grades    = []string{"F", "D", "C", "B", "A"}
	riskTiers = []string{"minimal", "low", "moderate", "elevated", "critical"}
)

func (p *Policy) validate() error {
	switch {
	case !(0 <= p.MinScore && p.MinScore <= 100):
		return fmt.Errorf("apir: MinScore is %v, but scores run from 0 to 100", p.MinScore)
	case p.MinGrade != "" && !slices.Contains(grades, p.MinGrade):
		return fmt.Errorf("apir: MinGrade is %q, but the grades are %s", p.MinGrade, listed(grades))
	case p.RiskTiers != nil && len(p.RiskTiers) == 0, p.Orgs != nil && len(p.Orgs) == 0:
		return errors.New("apir: an empty list of RiskTiers or Orgs would admit no one; leave it nil to admit any")
	}
	for _, tier := range p.RiskTiers {
		if !slices.Contains(riskTiers, tier) {
			return fmt.Errorf("apir: RiskTiers has %q, but the tiers are %s", tier, listed(riskTiers))
		}
	}
	for _, org := range p.Orgs {
		if _, ok := parseUUID(org); !ok {
			return fmt.Errorf("apir: Orgs has %q, which is not a UUID", org)
		}
	}
	return nil
}

// check appends each demand that the passport does not meet.
func (p *Policy) check(findings []Finding, passport *Passport) []Finding {
	deny := func(code, message, expected, found string) {
		findings = append(findings, Finding{
			Code: code, Class: ErrDenied, Message: message, Expected: expected, Found: found,
			Advice: "Ask the service that refused it what it requires.",
		})
	}
	if p.MinScore > 0 && (passport.Score == nil || *passport.Score < p.MinScore) {
		deny("score_too_low", "the trust score is too low", "at least "+numberText(p.MinScore), statedNumber(passport.Score))
	}
	if grade := stated(passport.Grade); slices.Index(grades, grade) < slices.Index(grades, p.MinGrade) {
		deny("grade_too_low", "the grade is too low", "at least "+p.MinGrade, grade)
	}
	if tier := stated(passport.RiskTier); p.RiskTiers != nil && !slices.Contains(p.RiskTiers, tier) {
		deny("risk_tier_not_admitted", "the risk tier is not admitted", strings.Join(p.RiskTiers, " or "), tier)
	}
	for _, framework := range p.Frameworks {
		if !slices.Contains(passport.Frameworks, framework) {
			deny("framework_missing", "a required framework was not passed", framework, listed(passport.Frameworks))
		}
	}
	if p.Orgs != nil && !slices.ContainsFunc(p.Orgs, func(org string) bool { return sameID(org, passport.OrgID) }) {
		deny("org_not_admitted", "the organisation is not admitted", "an admitted organisation", passport.OrgID)
	}
	return findings
}

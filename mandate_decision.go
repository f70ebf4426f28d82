package apir

import (
	"cmp"
	"math/big"
	"slices"
	"strings"
	"time"
)

// An Action is something that an agent is about to do.
type Action struct {
	// Agent is the id of the agent that acts. It is required.
	Agent string
	// Name and Target are matched exactly against the mandate's lists.
	Name   string
	Target string
	// Amount is the money that the action moves, as an exact decimal such as
	// "250.50": digits with at most one point between them, and no sign,
	// exponent or grouping. Empty is none.
	Amount string
	// Currency must be the mandate's, if the amount is above zero.
	Currency string
	// At is when the agent acts. Zero is now.
	At time.Time
}

// Allow returns nil if the mandate allows the action. Otherwise it returns an
// [*Error] that matches [ErrDenied], whose findings give each reason. They leave
// out the action's own text, which may come from a prompt.
//
// Expiry is checked again on each call. A delegated mandate allows nothing
// unless its whole chain was verified, nor does one that no human stands behind.
// The cap bounds each action alone: a running total is the caller's to keep.
func (v *VerifiedMandate) Allow(a Action) error {
	if v == nil || v.chain == nil {
		return &Error{unverified("mandate")}
	}
	at := orNow(a.At)
	findings := v.checkTerms(v.chain[0].claim.checkRoot(), a.Agent, at)
	findings = v.last().Scope.check(findings, &a)
	if findings == nil {
		return nil
	}
	for i := range findings {
		findings[i].Class = ErrDenied
		findings[i].Advice = cmp.Or(findings[i].Advice, "Do not act. Ask the agent's owner for a mandate that allows it.")
	}
	return &Error{v.report(findings)}
}

// check appends the reasons why the scope does not cover the action.
func (s *Scope) check(findings []Finding, a *Action) []Finding {
	deny := func(code, message string) { findings = append(findings, Finding{Code: code, Message: message}) }
	if a.Agent == "" {
		deny("no_agent", "the action names no agent")
	}
	if !s.hasAction(a.Name) {
		deny("action_not_listed", "it does not list this action")
	}
	if !s.hasTarget(a.Target) {
		deny("target_not_listed", "it does not list this target")
	}
	switch amount := parseAmount(cmp.Or(a.Amount, "0")); {
	case amount == nil:
		deny("bad_amount", "the amount is not a plain decimal, such as 250.50")
	case amount.Sign() == 0:
	case s.cap() == 0:
		deny("no_money", "it does not allow moving money")
	case s.currency() == "":
		deny("wrong_currency", "its value cap names no currency, so it does not allow moving money")
	case a.Currency != s.currency():
		deny("wrong_currency", "it allows amounts only in "+s.currency())
	default:
		// The cap is the text that was signed, not the double's binary value.
		text := numberText(s.cap())
		if limit, _ := new(big.Rat).SetString(text); amount.Cmp(limit) > 0 {
			deny("over_cap", "the amount is over its cap of "+text+" "+s.currency())
		}
	}
	return findings
}

// maxAmount is the most characters in an amount.
const maxAmount = 100

// parseAmount returns nil unless text is digits with an optional fraction.
func parseAmount(text string) *big.Rat {
	digits := func(s string) bool { return s != "" && strings.Trim(s, "0123456789") == "" }
	whole, fraction, point := strings.Cut(text, ".")
	if len(text) > maxAmount || !digits(whole) || point && !digits(fraction) {
		return nil
	}
	amount, _ := new(big.Rat).SetString(text)
	return amount
}

// hasAction and hasTarget rely on the order in which a paper's lists are read.
func (s *Scope) hasAction(name string) bool { return sortedHas(s.Actions, name) }

func (s *Scope) hasTarget(target string) bool {
	return sortedHas(s.Targets, "*") || sortedHas(s.Targets, target)
}

func sortedHas(list []string, item string) bool {
	i, _ := slices.BinarySearchFunc(list, item, compareUTF16)
	return i < len(list) && list[i] == item
}

// cap is the most money that the scope allows. What is not granted is denied,
// so a null cap allows none.
func (s *Scope) cap() float64 {
	if s.ValueCap == nil {
		return 0
	}
	return max(*s.ValueCap, 0)
}

func (s *Scope) currency() string {
	if s.Currency == nil {
		return ""
	}
	return *s.Currency
}

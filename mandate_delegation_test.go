package apir_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/apir/apir"
)

func sampleAction() apir.Action {
	return apir.Action{Agent: paperAgent, Name: "refund", Target: "shop", Amount: "250.10", Currency: "AUD", At: paperTime}
}

func TestMandateAllow(t *testing.T) {
	type (
		m = apir.Mandate
		a = apir.Action
	)
	s := newPaperSigner("a")
	for _, c := range []struct {
		name   string
		change func(*m, *a)
		want   string
	}{
		{"exactly the cap, whose double is below it", func(*m, *a) {}, ""},
		{"a hair over", func(_ *m, a *a) { a.Amount = "250.100000000000000000001" }, "over_cap"},
		{"over a cap whose double is above it", func(m *m, a *a) { m.Scope.ValueCap, a.Amount = new(0.1), "0.100000000000000001" }, "over_cap"},
		{"cap with an exponent", func(m *m, a *a) { m.Scope.ValueCap, a.Amount = new(1e21), "1000000000000000000000" }, ""},
		{"leading zeros are not octal", func(_ *m, a *a) { a.Amount = "0300" }, "over_cap"},
		{"no money", func(m *m, a *a) { m.Scope.ValueCap, a.Amount, a.Currency = new(0.0), "", "" }, ""},
		{"zero money", func(m *m, a *a) { m.Scope.ValueCap, a.Amount = nil, "0.00" }, ""},
		{"zero cap", func(m *m, a *a) { m.Scope.ValueCap, a.Amount = new(0.0), "0.01" }, "no_money"},
		{"null cap", func(m *m, _ *a) { m.Scope.ValueCap = nil }, "no_money"},
		{"negative cap", func(m *m, _ *a) { m.Scope.ValueCap = new(-1.0) }, "no_money"},
		{"another currency", func(_ *m, a *a) { a.Currency = "USD" }, "wrong_currency"},
		{"no currency", func(_ *m, a *a) { a.Currency = "" }, "wrong_currency"},
		{"no currency on either side", func(m *m, a *a) { m.Scope.Currency, a.Currency = nil, "" }, "wrong_currency"},
		{"unlisted", func(_ *m, a *a) { a.Name, a.Target = "Refund", "shop/" }, "action_not_listed target_not_listed"},
		{"anywhere", func(m *m, a *a) { m.Scope.Targets, a.Target = []string{"*", "!"}, "bank" }, ""},
		{"asking for anywhere", func(_ *m, a *a) { a.Target = "*" }, "target_not_listed"},
		{"no patterns", func(m *m, _ *a) { m.Scope.Targets, m.Scope.Actions = []string{"sh*"}, []string{"*"} }, "action_not_listed target_not_listed"},
		{"invalid UTF-8", func(m *m, a *a) { m.Scope.Targets, a.Target = []string{"\ufffd", "😀"}, "\xf0" }, "target_not_listed"},
		{"empty lists", func(m *m, _ *a) { m.Scope.Targets, m.Scope.Actions = nil, nil }, "action_not_listed target_not_listed"},
		{"another agent", func(_ *m, a *a) { a.Agent = paperOther }, "wrong_agent"},
		{"null grantee", func(m *m, _ *a) { m.AgentID = nil }, "wrong_agent"},
		{"no agent on either side", func(m *m, a *a) { m.AgentID, a.Agent = nil, "" }, "no_agent"},
		{"expired since the check", func(m *m, a *a) { a.At = m.ExpiresAt }, "expired"},
		{"no expiry", func(m *m, a *a) { m.ExpiresAt, a.At = time.Time{}, paperTime.AddDate(9, 0, 0) }, ""},
		{"no human", func(m *m, _ *a) { m.PrincipalType = nil }, "root_not_human"},
		{"delegated, without its chain", func(m *m, _ *a) { m.ParentID = new("parent") }, "parent_missing"},
	} {
		mandate, action := sampleMandate(), sampleAction()
		c.change(&mandate, &action)
		err := paperMust(apir.VerifyMandate(s.mandate(mandate), s.options())).Allow(action)
		if paperCodes(err) != c.want || err != nil && !errors.Is(err, apir.ErrDenied) {
			t.Errorf("%s: want %q, got %v", c.name, c.want, err)
		}
	}

	v, action := paperMust(apir.VerifyMandate(s.mandate(sampleMandate()), s.options())), sampleAction()
	for _, action.Amount = range []string{"-1", "+1", "1e1", "1/2", "0x1", "1,000", "1_0", " 1", "1.", ".5", "1.2.3", "NaN", "１", strings.Repeat("0", 101)} {
		if err := v.Allow(action); paperCodes(err) != "bad_amount" {
			t.Errorf("amount %q: %v", action.Amount, err)
		}
	}
	denied, _ := errors.AsType[*apir.Error](v.Allow(apir.Action{Agent: paperAgent, Name: "canary", Target: "canary", Amount: "canary", Currency: "canary"}))
	if text := fmt.Sprint(denied.Report); strings.Contains(text, "canary") {
		t.Errorf("the denial quotes the action: %s", text)
	}
}

func TestUnsignedDigitsDoNotRaiseACap(t *testing.T) {
	s, m, action := newPaperSigner("a"), sampleMandate(), sampleAction()
	m.Scope.ValueCap, action.Amount = new(9007199254740992.0), "9007199254740993"
	text := paperEdit(string(s.mandate(m)), "9007199254740992", action.Amount)
	if err := paperMust(apir.VerifyMandate([]byte(text), s.options())).Allow(action); paperCodes(err) != "over_cap" {
		t.Error(err)
	}
}

func TestVerifyDelegation(t *testing.T) {
	type m = apir.Mandate
	s := newPaperSigner("a")
	pair := func() (m, m) {
		root, child := sampleMandate(), sampleMandate()
		root.AgentID = new(paperOther)
		child.ID, child.ParentID, child.PrincipalType = "child", new("root"), new("agent")
		return root, child
	}
	opts := apir.PaperOptions{Keys: s.keys, At: paperTime, Agent: paperAgent}
	for _, c := range []struct {
		name   string
		change func(root, child *m)
		want   string
	}{
		{"equal", func(_, _ *m) {}, ""},
		{"narrower", func(_, c *m) { c.Scope = apir.Scope{Actions: []string{"search"}} }, ""},
		{"within anywhere", func(r, c *m) { r.Scope.Targets, c.Scope.Targets = []string{"*"}, []string{"*", "bank"} }, ""},
		{"within no expiry", func(r, _ *m) { r.ExpiresAt = time.Time{} }, ""},
		{"another action", func(_, c *m) { c.Scope.Actions = []string{"pay"} }, "actions_widened"},
		{"anywhere", func(_, c *m) { c.Scope.Targets = []string{"*"} }, "targets_widened"},
		{"higher cap", func(_, c *m) { c.Scope.ValueCap = new(250.11) }, "cap_widened"},
		{"cap under a null one", func(r, _ *m) { r.Scope.ValueCap = nil }, "cap_widened"},
		{"another currency", func(_, c *m) { c.Scope.Currency = new("BTC") }, "currency_changed"},
		{"later expiry", func(r, c *m) { c.ExpiresAt = r.ExpiresAt.Add(time.Millisecond) }, "expiry_widened"},
		{"null expiry", func(_, c *m) { c.ExpiresAt = time.Time{} }, "expiry_widened"},
		{"another parent", func(_, c *m) { c.ParentID = new("other") }, "wrong_parent"},
		{"no parent", func(_, c *m) { c.ParentID = nil }, "wrong_parent"},
		{"another organisation", func(_, c *m) { c.OrgID = paperOther }, "org_changed"},
		{"root by an agent", func(r, _ *m) { r.PrincipalType = new("agent") }, "root_not_human"},
		{"cycle", func(r, _ *m) { r.ParentID = new("child") }, "parent_missing"},
		{"root revoked", func(r, _ *m) { r.Status = "revoked" }, "not_active"},
		{"root not yet valid", func(r, _ *m) { r.IssuedAt = paperTime.Add(time.Hour) }, "not_yet_valid"},
		{"only the root is the agent's", func(r, c *m) { r.AgentID, c.AgentID = c.AgentID, r.AgentID }, "wrong_agent"},
	} {
		root, child := pair()
		c.change(&root, &child)
		if _, err := apir.VerifyDelegation([][]byte{s.mandate(root), s.mandate(child)}, opts); paperCodes(err) != c.want {
			t.Errorf("%s: want %q, got %v", c.name, c.want, err)
		}
	}

	root, child := pair()
	for want, chain := range map[string][][]byte{
		"mandate 1 of 2: it is not signed with a trusted key": {newPaperSigner("b").mandate(root), s.mandate(child)},
		"mandate 2 of 2: this is not a mandate":               {s.mandate(root), []byte(vector4)},
		"mandate 1 of 2: it is delegated from mandate root":   {s.mandate(child), s.mandate(root)},
		"no mandate was given":                                nil,
		"more than 16":                                        slices.Repeat([][]byte{s.mandate(root)}, 17),
	} {
		if _, err := apir.VerifyDelegation(chain, opts); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("want %q, got %v", want, err)
		}
	}
	if notes := paperMust(apir.VerifyMandate(s.mandate(child), opts)).Report().Notes; paperCodesOf(notes) != "parent_missing" {
		t.Errorf("a delegated mandate alone has the notes %+v", notes)
	}
}

// Whatever an accepted chain allows, each of its links would allow alone.
func TestNoDelegationWidens(t *testing.T) {
	s, random := newPaperSigner("a"), rand.New(rand.NewPCG(16, 1))
	names, targets := []string{"a", "b", "*"}, []string{"x", "y", "*"}
	subset := func(all []string) []string {
		return slices.DeleteFunc(slices.Clone(all), func(string) bool { return random.IntN(3) == 0 })
	}
	mutate := func(m *apir.Mandate, what int) {
		switch what {
		case 0:
			m.Scope.Actions = subset(names)
		case 1:
			m.Scope.Targets = subset(targets)
		case 2:
			m.Scope.ValueCap = []*float64{nil, new(-1.0), new(0.0), new(0.1), new(0.3), new(1e21)}[random.IntN(6)]
		case 3:
			m.Scope.Currency = []*string{nil, new(""), new("AUD"), new("AUD"), new("USD")}[random.IntN(5)]
		case 4:
			m.ExpiresAt = []time.Time{{}, paperTime.Add(time.Hour), paperTime.Add(3 * time.Hour)}[random.IntN(3)]
		}
	}

	accepted, allowed := 0, 0
	const rounds = 400
	for range rounds {
		m := sampleMandate()
		for what := range 5 {
			mutate(&m, what)
		}
		var chain [][]byte
		var alone []*apir.VerifiedMandate
		for i := range 2 + random.IntN(3) {
			root := m
			root.ParentID = nil
			chain, alone = append(chain, s.mandate(m)), append(alone, paperMust(apir.VerifyMandate(s.mandate(root), s.options())))
			m.ParentID, m.ID = new(m.ID), fmt.Sprint(i)
			mutate(&m, random.IntN(5))
		}
		v, err := apir.VerifyDelegation(chain, s.options())
		if err != nil {
			continue
		}
		accepted++
		for range 100 {
			action := apir.Action{
				Agent: paperAgent, Name: names[random.IntN(3)], Target: []string{"x", "y", "z", "*"}[random.IntN(4)],
				Amount: []string{"", "0.1", "0.3", "7"}[random.IntN(4)], Currency: []string{"", "AUD", "USD"}[random.IntN(3)],
				At: paperTime.Add(time.Duration(2*random.IntN(3)) * time.Hour),
			}
			if v.Allow(action) != nil {
				continue
			}
			allowed++
			for i, link := range alone {
				if err := link.Allow(action); err != nil {
					t.Fatalf("the chain %s allows %+v, but link %d does not: %v", chain, action, i, err)
				}
			}
		}
	}
	if accepted < rounds/10 || accepted > rounds*9/10 || allowed < 500 {
		t.Errorf("too little was tested: %d chains accepted, %d actions allowed", accepted, allowed)
	}
}

func FuzzMandateAmount(f *testing.F) {
	s := newPaperSigner("a")
	v := paperMust(apir.VerifyMandate(s.mandate(sampleMandate()), s.options()))
	for _, seed := range []string{"250.1", "250.1000001", "0250", "1e2", "-1", ""} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, amount string) {
		action := sampleAction()
		action.Amount = amount
		whole, fraction, _ := strings.Cut(amount, ".")
		// Digits of equal length compare as their numbers do.
		padded := fmt.Sprintf("%0100s", whole) + strings.TrimRight(fraction, "0")
		within := strings.Trim(whole+fraction, "0123456789") == "" && padded <= fmt.Sprintf("%0100d1", 250)
		if err := v.Allow(action); err == nil && !within || paperCodes(err) == "over_cap" && within {
			t.Fatalf("%q: %v", amount, err)
		}
	})
}

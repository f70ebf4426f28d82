package apir_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/apir/apir"
	"github.com/apir/apir/apirtest"
)

const (
	guardKeysPath   = "/.well-known/"
	guardStatusPath = "/api/check-agent"
)

// A guardScene is a guard in front of an APIR whose clock stands still.
type guardScene struct {
	t testing.TB
	*apirtest.Server
	guard *apir.Guard
}

// A guardAgent is an agent with its passport.
type guardAgent struct {
	*apir.Passport
	text []byte
}

func newGuardScene(t testing.TB, change func(*apirtest.Server, *apir.GuardOptions)) *guardScene {
	server := apirtest.NewServer()
	t.Cleanup(server.Close)
	server.Clock.Set(paperTime)
	opts := apir.GuardOptions{Client: server.Client(), Now: server.Clock.Now, Timeout: time.Minute}
	if change != nil {
		change(server, &opts)
	}
	return &guardScene{t, server, paperMust(apir.NewGuard(opts))}
}

func (s *guardScene) newAgent() guardAgent {
	p := paperMust(s.IssuePassport(apir.Passport{AgentID: s.NewAgent("agent")}))
	return guardAgent{p, paperMust(p.MarshalJSON())}
}

func (s *guardScene) want(a guardAgent, codes string) {
	s.t.Helper()
	if v, err := s.guard.Check(s.t.Context(), a.AgentID, a.text); paperCodes(err) != codes || (v == nil) == (err == nil) {
		s.t.Errorf("want %q, got %v", codes, err)
	}
}

func (s *guardScene) wantRequests(keys, status int) {
	s.t.Helper()
	if k, st := s.Requests(guardKeysPath), s.Requests(guardStatusPath); k != keys || st != status {
		s.t.Errorf("%d key and %d status requests, want %d and %d", k, st, keys, status)
	}
}

func (s *guardScene) do(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

// guardAnswer is a fault that gives a fixed answer.
func guardAnswer(status int, body string) apirtest.Fault {
	return func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
		w.WriteHeader(status)
		_, _ = io.WriteString(w, body)
	}
}

// guardHold is a fault that reports a request's arrival, and serves it once
// release is called.
func guardHold() (fault apirtest.Fault, arrived <-chan struct{}, release func()) {
	in, out := make(chan struct{}, 100), make(chan struct{})
	return func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		in <- struct{}{}
		select {
		case <-out:
			next.ServeHTTP(w, r)
		case <-r.Context().Done():
		}
	}, in, func() { close(out) }
}

func guardOffline(server *apirtest.Server, o *apir.GuardOptions) {
	*o = apir.GuardOptions{SkipStatusCheck: true, Keys: server.Keys(), Now: o.Now}
}

func TestGuardAdmitsAndRemembers(t *testing.T) {
	s := newGuardScene(t, nil)
	a := s.newAgent()
	s.want(a, "")
	s.Clock.Advance(time.Second)
	v := paperMust(s.guard.Check(t.Context(), a.AgentID, a.text))
	if at, ok := v.StatusChecked(); !ok || !at.Equal(paperTime) || v.Report().Verdict != apir.Verified || paperCodesOf(v.Report().Notes) != "status_checked" {
		t.Errorf("status checked %v at %v: %+v", ok, at, v.Report())
	}

	// What is remembered serves neither another agent nor other bytes.
	s.want(guardAgent{s.newAgent().Passport, a.text}, "wrong_agent")
	s.want(guardAgent{a.Passport, []byte(paperEdit(string(a.text), ":81,", ":99,"))}, "bad_signature")
	s.want(guardAgent{a.Passport, []byte(paperEdit(string(a.text), "active", "revoked"))}, "not_active")
	s.want(guardAgent{a.Passport, append(slices.Clone(a.text), ' ')}, "")
	if _, err := s.guard.Check(t.Context(), "", a.text); err == nil {
		t.Error("admitted without an agent id")
	}
	if _, err := s.guard.CheckMandate(t.Context(), v, a.text); paperCodes(err) != "malformed" {
		t.Errorf("a remembered passport as a mandate: %v", err)
	}
	s.wantRequests(1, 1)

	s.Clock.Set(a.ExpiresAt)
	s.want(a, "expired")
}

func TestGuardRevocation(t *testing.T) {
	s := newGuardScene(t, nil)
	revoked, renewed := s.newAgent(), s.newAgent()
	s.want(revoked, "")
	s.want(renewed, "")
	s.do(s.Revoke(revoked.ID))
	next := paperMust(s.Renew(renewed.ID))
	s.Clock.Advance(30 * time.Second)
	for range 3 {
		s.want(revoked, "live_status")
		s.want(renewed, "live_status")
		s.want(guardAgent{next, paperMust(next.MarshalJSON())}, "")
	}
	s.wantRequests(1, 5)
}

func TestGuardTakesOnlyVerified(t *testing.T) {
	s := newGuardScene(t, nil)
	for _, c := range []struct {
		status     int
		body, want string
	}{
		{200, `{"verdict":"VERIFIED"}`, ""},
		{200, `{"verdict":"UNCHECKED"}`, "live_status"},
		{200, `{"verdict":"NO_RECORD"}`, "live_status"},
		{200, `{"verdict":"verified"}`, "live_status"},
		{200, `{"verdict":"VERIFIED","passport_id":"TP-OF-AN-AGENT-NAMED-LIKE-THIS-ID"}`, "live_status"},
		{200, `{"verdict":"VERIFIED","passport":{"passport_id":"TP-OTHER"}}`, "live_status"},
		{200, `{"verdict":"REVOKED","verdict":"VERIFIED"}`, "unavailable"},
		{200, `{"valid":true}`, "unavailable"},
		{200, `<html>`, "unavailable"},
		{404, `{"error":"not found"}`, "unavailable"},
		{500, `{"verdict":"VERIFIED"}`, "unavailable"},
	} {
		s.Always(guardStatusPath, guardAnswer(c.status, c.body))
		s.want(s.newAgent(), c.want)
	}
}

func TestGuardStatusOutage(t *testing.T) {
	s := newGuardScene(t, nil)
	a := s.newAgent()
	s.want(a, "")
	s.Always(guardStatusPath, apirtest.Outage())
	s.Clock.Advance(30 * time.Second)
	for range 100 {
		s.want(a, "unavailable")
	}
	s.wantRequests(1, 2)
	s.Always(guardStatusPath, nil)
	s.Clock.Advance(time.Second)
	s.want(a, "")
}

func TestGuardRenewsEarlyWithoutWaiting(t *testing.T) {
	s := newGuardScene(t, nil)
	a := s.newAgent()
	s.want(a, "")
	hold, arrived, release := guardHold()
	s.Always(guardStatusPath, hold)
	s.do(s.Revoke(a.ID))
	s.Clock.Advance(25 * time.Second)
	s.want(a, "")
	<-arrived
	s.Clock.Advance(5 * time.Second)
	release()
	s.want(a, "live_status")
	s.wantRequests(1, 2)
}

func TestGuardClockSetBack(t *testing.T) {
	s := newGuardScene(t, nil)
	a := s.newAgent()
	s.Clock.Advance(24 * time.Hour)
	s.want(a, "")
	s.do(s.Revoke(a.ID))
	s.Clock.Advance(-time.Hour)
	s.want(a, "live_status")
}

func TestGuardKeyRotation(t *testing.T) {
	for _, name := range []string{"jwks.json", "did.json"} {
		t.Run(name, func(t *testing.T) {
			s := newGuardScene(t, func(server *apirtest.Server, o *apir.GuardOptions) {
				o.Client = paperMust(apir.NewClient(apir.ClientOptions{BaseURL: server.URL, KeysURL: server.URL + guardKeysPath + name}))
			})
			old := s.newAgent()
			s.want(old, "")
			s.RotateKey()
			rotated := s.newAgent()
			s.want(rotated, "unknown_key")
			s.Clock.Advance(10 * time.Second)
			s.want(rotated, "")
			s.want(old, "")

			s.RotateKey()
			unnamed := s.newAgent()
			unnamed.text = []byte(paperEdit(string(unnamed.text), `"kid"`, `"other"`))
			s.Clock.Advance(10 * time.Second)
			s.want(unnamed, "")
			s.wantRequests(3, 3)

			s.do(s.WithdrawKey(old.KeyID))
			s.Clock.Advance(5 * time.Minute)
			s.want(old, "unknown_key")
			s.want(rotated, "")

			s.Always(guardKeysPath, guardAnswer(200, `{"keys":[]}`))
			s.Clock.Advance(5 * time.Minute)
			s.want(rotated, "unknown_key")
		})
	}
}

func TestKeySourceOutage(t *testing.T) {
	for name, fault := range map[string]apirtest.Fault{"down": apirtest.Outage(), "nonsense": guardAnswer(200, `{"keys":7}`)} {
		t.Run(name, func(t *testing.T) {
			s := newGuardScene(t, func(server *apirtest.Server, o *apir.GuardOptions) {
				source := paperMust(apir.NewKeySource(o.Client, apir.KeySourceOptions{Now: o.Now, Timeout: time.Minute}))
				*o = apir.GuardOptions{SkipStatusCheck: true, Keys: source, Now: o.Now}
			})
			a := s.newAgent()
			s.want(a, "")
			s.Always(guardKeysPath, fault)
			s.Clock.Advance(time.Hour - time.Second)
			for range 100 {
				s.want(a, "")
			}
			s.RotateKey()
			s.want(s.newAgent(), "unavailable") // its key may well be good
			s.wantRequests(2, 0)

			s.Clock.Advance(time.Second)
			if _, err := s.guard.Check(t.Context(), a.AgentID, a.text); !errors.Is(err, apir.ErrUnavailable) || errors.Is(err, apir.ErrMalformed) {
				t.Errorf("past MaxAge: %v", err)
			}
			s.Always(guardKeysPath, nil)
			s.Clock.Advance(10 * time.Second)
			s.want(a, "")
		})
	}
}

func TestKeySourceFailureTrustsNothing(t *testing.T) {
	s := newGuardScene(t, nil)
	s.Always("/", apirtest.Outage())
	for _, source := range []*apir.KeySource{paperMust(apir.NewKeySource(s.Client(), apir.KeySourceOptions{})), {}, nil} {
		if keys, err := source.Keys(t.Context()); err == nil || len(keys.IDs()) != 0 {
			t.Errorf("keys %q, error %v", keys.IDs(), err)
		}
	}
}

func TestGuardJunkCausesNoRequests(t *testing.T) {
	s := newGuardScene(t, nil)
	a := s.newAgent()
	s.want(a, "")
	s.Clock.Advance(10 * time.Second)
	var wg sync.WaitGroup
	for worker := range 10 {
		wg.Go(func() {
			for i := range 100 {
				junk := fmt.Sprintf("apir-pp-%012d", 100*worker+i)
				s.want(guardAgent{a.Passport, []byte(paperEdit(string(a.text), a.KeyID, junk))}, "unknown_key")
				s.want(guardAgent{a.Passport, []byte(paperEdit(string(a.text), a.ID, junk))}, "bad_signature")
			}
		})
	}
	wg.Wait()
	s.wantRequests(2, 1)
}

func TestGuardSlowServer(t *testing.T) {
	for _, path := range []string{guardKeysPath, guardStatusPath} {
		s := newGuardScene(t, nil)
		a := s.newAgent()
		hold, arrived, release := guardHold()
		s.Always(path, hold)

		// The caller who started the fetch gives up, and the others still share it.
		ctx, cancel := context.WithCancel(t.Context())
		go func() {
			<-arrived
			cancel()
		}()
		if _, err := s.guard.Check(ctx, a.AgentID, a.text); !errors.Is(err, context.Canceled) || !errors.Is(err, apir.ErrUnavailable) {
			t.Errorf("cancelled: %v", err)
		}
		var wg sync.WaitGroup
		for range 20 {
			wg.Go(func() { s.want(a, "") })
		}
		release()
		wg.Wait()
		s.wantRequests(1, 1)

		s = newGuardScene(t, func(_ *apirtest.Server, o *apir.GuardOptions) { o.Timeout = 20 * time.Millisecond })
		s.Always(path, apirtest.Hang())
		s.want(s.newAgent(), "unavailable")
	}
}

func TestGuardCacheIsBounded(t *testing.T) {
	s := newGuardScene(t, func(_ *apirtest.Server, o *apir.GuardOptions) { o.CacheSize = 1 })
	a, b := s.newAgent(), s.newAgent()
	for _, agent := range []guardAgent{a, b, a, b, b} {
		s.want(agent, "")
	}
	s.wantRequests(1, 4)
}

func TestGuardOffline(t *testing.T) {
	s := newGuardScene(t, guardOffline)
	a := s.newAgent()
	s.do(s.Revoke(a.ID))
	v := paperMust(s.guard.Check(t.Context(), a.AgentID, a.text))
	if _, ok := v.StatusChecked(); ok || paperCodesOf(v.Report().Notes) != "status_not_checked" || s.Requests("/") != 0 {
		t.Errorf("%d requests, report %+v", s.Requests("/"), v.Report())
	}

	now := func() time.Time { return paperTime }
	if _, err := paperMust(apir.NewGuard(apir.GuardOptions{SkipStatusCheck: true, Now: now})).Check(t.Context(), paperAgent, []byte(vector4)); err != nil {
		t.Errorf("under the published key: %v", err)
	}
	signer, endless := newPaperSigner("a"), samplePassport()
	endless.ExpiresAt = time.Time{}
	g := paperMust(apir.NewGuard(apir.GuardOptions{SkipStatusCheck: true, Keys: signer.keys, Now: now}))
	if _, err := g.Check(t.Context(), paperAgent, signer.passport(endless)); paperCodes(err) != "no_expiry" {
		t.Errorf("without an expiry: %v", err)
	}
}

func TestGuardPolicy(t *testing.T) {
	signer, rated, unrated := newPaperSigner("a"), samplePassport(), samplePassport()
	rated.Frameworks = []string{"EU AI Act", "ISO 42001"}
	unrated.Score, unrated.Grade, unrated.RiskTier = nil, new("NR"), nil
	for _, c := range []struct {
		passport apir.Passport
		policy   apir.Policy
		want     string
	}{
		{unrated, apir.Policy{}, ""},
		{rated, apir.Policy{MinScore: 81, MinGrade: "B", RiskTiers: []string{"low", "moderate"}, Frameworks: []string{"ISO 42001"}, Orgs: []string{strings.ToUpper(paperOrg)}}, ""},
		{rated, apir.Policy{MinScore: 81.01}, "score_too_low"},
		{rated, apir.Policy{MinGrade: "C"}, ""},
		{rated, apir.Policy{MinGrade: "A"}, "grade_too_low"},
		{rated, apir.Policy{RiskTiers: []string{"low"}}, "risk_tier_not_admitted"},
		{rated, apir.Policy{Frameworks: []string{"EU AI Act", "SOC 2"}}, "framework_missing"},
		{rated, apir.Policy{Orgs: []string{paperOther}}, "org_not_admitted"},
		{unrated, apir.Policy{MinScore: 0.01, MinGrade: "F", RiskTiers: []string{"critical"}}, "score_too_low grade_too_low risk_tier_not_admitted"},
	} {
		g := paperMust(apir.NewGuard(apir.GuardOptions{SkipStatusCheck: true, Keys: signer.keys, Policy: c.policy, Now: func() time.Time { return paperTime }}))
		for range 2 {
			if _, err := g.Check(t.Context(), paperAgent, signer.passport(c.passport)); paperCodes(err) != c.want || err != nil && !errors.Is(err, apir.ErrDenied) {
				t.Errorf("%+v: want %q, got %v", c.policy, c.want, err)
			}
		}
	}
}

func TestGuardRefusesBadOptions(t *testing.T) {
	client := newGuardScene(t, nil).Client()
	all := []apir.GuardOptions{{}, {Client: client, SkipStatusCheck: true}, {SkipStatusCheck: true, StatusTTL: 1}, {Client: client, CacheSize: -1}}
	for _, p := range []apir.Policy{
		{MinScore: math.NaN()}, {MinScore: 101}, {MinGrade: "b"}, {MinGrade: "NR"},
		{RiskTiers: []string{"medium"}}, {RiskTiers: []string{}}, {Orgs: []string{}}, {Orgs: []string{"Example Org"}},
	} {
		all = append(all, apir.GuardOptions{Client: client, Policy: p})
	}
	for _, opts := range all {
		if _, err := apir.NewGuard(opts); err == nil {
			t.Errorf("accepted %+v", opts)
		}
	}
	for _, opts := range []apir.KeySourceOptions{{MaxAge: time.Minute}, {CoolDown: -1}} {
		if _, err := apir.NewKeySource(client, opts); err == nil {
			t.Errorf("accepted %+v", opts)
		}
	}
	if _, err := new(apir.Guard).Check(t.Context(), paperAgent, []byte(vector4)); err == nil {
		t.Error("the zero Guard admits")
	}
}

func TestGuardCheckMandate(t *testing.T) {
	s := newGuardScene(t, nil)
	lead, a := s.newAgent(), s.newAgent()
	admitted := paperMust(s.guard.Check(t.Context(), a.AgentID, a.text))
	issue := func(m apir.Mandate) []byte {
		m.Scope = sampleMandate().Scope
		return paperMust(paperMust(s.IssueMandate(m)).MarshalJSON())
	}
	want := func(codes string, chain ...[]byte) {
		t.Helper()
		if _, err := s.guard.CheckMandate(t.Context(), admitted, chain...); paperCodes(err) != codes {
			t.Errorf("want %q, got %v", codes, err)
		}
	}
	root := issue(apir.Mandate{ID: "root", AgentID: &lead.AgentID})
	s.RotateKey()
	child := issue(apir.Mandate{AgentID: &a.AgentID, ParentID: new("root")})
	s.Clock.Advance(10 * time.Second)
	want("", root, child)
	want("wrong_agent", root)
	want("parent_missing", child)
	want("wrong_org", issue(apir.Mandate{AgentID: &a.AgentID, OrgID: paperOther}))
	if _, err := s.guard.CheckMandate(t.Context(), new(apir.VerifiedPassport), root, child); err == nil {
		t.Error("accepted without a verified passport")
	}

	s.do(s.WithdrawKey(a.KeyID))
	s.Clock.Advance(5 * time.Minute)
	want("unknown_key", root, child)
}

func TestToolUnderAMandate(t *testing.T) {
	s := newGuardScene(t, nil)
	agent := s.NewAgent("agent")
	text := paperMust(paperMust(s.IssueMandate(apir.Mandate{AgentID: &agent, Scope: sampleMandate().Scope})).MarshalJSON())
	mandate := paperMust(apir.VerifyMandate(text, apir.PaperOptions{Keys: s.Keys(), At: paperTime}))

	var paid []string
	refund := apir.WrapTool(guardSink(func(e apir.Event) error {
		_, err := s.Client().Send(t.Context(), agent, e)
		return err
	}), "refund", func(_ context.Context, amount string) (bool, error) {
		paid = append(paid, amount)
		return true, nil
	}, apir.ToolOptions[string]{Gate: func(_ context.Context, amount string) error {
		return mandate.Allow(apir.Action{Agent: agent, Name: "refund", Target: "shop", Amount: amount, Currency: "AUD", At: paperTime})
	}})

	_, within := refund(t.Context(), "250.10")
	_, over := refund(t.Context(), "250.11")
	if within != nil || !errors.Is(over, apir.ErrDenied) || !slices.Equal(paid, []string{"250.10"}) {
		t.Errorf("errors %v and %v; paid %q", within, over, paid)
	}
	entries := s.Entries(agent)
	if e := entries[len(entries)-1]; len(entries) != 3 || e.Type != "decision" || *e.InputHash != apir.Hash("250.11").String() ||
		!strings.Contains(string(e.Data), `"denied"`) || !strings.Contains(string(e.Data), `"over_cap"`) {
		t.Errorf("the last of %d entries is a %s with %s", len(entries), e.Type, e.Data)
	}
}

type guardSink func(apir.Event) error

func (f guardSink) Record(_ context.Context, e apir.Event) error { return f(e) }

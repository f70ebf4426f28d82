package apir_test

import (
	"crypto/ed25519"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/apir/apir"
	"github.com/apir/apir/apirtest"
)

// guardHandler takes the Agent header on trust, and answers with the id of the
// passport that was admitted.
func guardHandler(g *apir.Guard) http.Handler {
	admit := paperMust(g.Middleware(func(r *http.Request) (string, error) {
		switch agent := r.Header.Get("Agent"); agent {
		case "bad token":
			return paperAgent, errors.New("the token canary is wrong")
		case "directory down":
			return "", fmt.Errorf("canary: %w", apir.ErrUnavailable)
		default:
			return agent, nil
		}
	}))
	return admit(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		v, _ := apir.PassportFrom(r.Context())
		_, _ = io.WriteString(w, v.Passport().ID)
	}))
}

func guardRequest(agent string, passports ...string) *http.Request {
	r := httptest.NewRequest(http.MethodGet, "/", nil)
	r.Header["Agent"], r.Header["Apir-Passport"] = []string{agent}, passports
	return r
}

func guardHeader(passport []byte) string {
	h := http.Header{}
	if err := apir.PresentPassport(h, passport); err != nil {
		panic(err)
	}
	return h.Get("Apir-Passport")
}

func TestMiddleware(t *testing.T) {
	var log strings.Builder
	s := newGuardScene(t, func(_ *apirtest.Server, o *apir.GuardOptions) { o.Logger = slog.New(slog.NewTextHandler(&log, nil)) })
	a, revoked, unknown := s.newAgent(), s.newAgent(), s.newAgent()
	good := guardHeader(paperMust(s.Client().Passport(t.Context(), a.ID)))
	s.do(s.Revoke(revoked.ID))
	s.Script(guardStatusPath, nil, nil, apirtest.Outage())
	encode := func(text string) string { return base64.URLEncoding.EncodeToString([]byte(text)) }
	handler := guardHandler(s.guard)

	for _, c := range []struct {
		request *http.Request
		status  int
		code    string
	}{
		{guardRequest(a.AgentID, good), 200, ""},
		{guardRequest(a.AgentID, encode(string(a.text)+" ")), 200, ""},
		{guardRequest(revoked.AgentID, guardHeader(revoked.text)), 403, "live_status"},
		{guardRequest(unknown.AgentID, guardHeader(unknown.text)), 503, "unavailable"},
		{guardRequest(revoked.AgentID, good), 403, "wrong_agent"},
		{guardRequest(a.AgentID, encode(paperEdit(string(a.text), ":81,", ":99,"))), 403, "bad_signature"},
		{guardRequest("", good), 401, "unauthenticated"},
		{guardRequest("bad token", good), 401, "unauthenticated"},
		{guardRequest("directory down", good), 503, "unavailable"},
		{guardRequest(a.AgentID), 401, "no_passport"},
		{guardRequest(a.AgentID, good, good), 401, "no_passport"},
		{guardRequest(a.AgentID, "<passport>"), 401, "malformed"},
		{guardRequest(a.AgentID, encode(a.ID)), 401, "malformed"},
		{guardRequest(a.AgentID, encode(paperEdit(string(a.text), "2026-", "<script>"))), 401, "malformed"},
		{guardRequest(a.AgentID, strings.Repeat("A", 16<<10+1)), 401, "over_limit"},
	} {
		w := httptest.NewRecorder()
		handler.ServeHTTP(w, c.request)
		body := w.Body.String()
		if w.Code != c.status || c.status == http.StatusOK && body != a.ID {
			t.Errorf("want %d %s, got %d %s", c.status, c.code, w.Code, body)
		}
		if c.status == http.StatusOK {
			continue
		}
		var problem struct {
			Status int    `json:"status"`
			Code   string `json:"code"`
		}
		if err := json.Unmarshal([]byte(body), &problem); err != nil || problem.Status != c.status || problem.Code != c.code {
			t.Errorf("want %d %s, got %s (%v)", c.status, c.code, body, err)
		}
		if h := w.Header(); h.Get("Content-Type") != "application/problem+json" ||
			(h.Get("WWW-Authenticate") != "") != (c.status == 401) || (h.Get("Retry-After") != "") != (c.status == 503) {
			t.Errorf("%d with the headers %v", c.status, h)
		}
		if strings.Contains(body, "canary") || strings.Contains(body, s.URL) || strings.Contains(body, "<") {
			t.Errorf("the answer shows too much: %s", body)
		}
	}
	s.wantRequests(1, 3)
	if text := log.String(); strings.Contains(text, "canary") || !strings.Contains(text, "503 Service Unavailable") {
		t.Errorf("the log must give APIR's failure and no credential:\n%s", text)
	}
}

func TestMiddlewareNeedsAuthentication(t *testing.T) {
	if _, err := newGuardScene(t, nil).guard.Middleware(nil); err == nil {
		t.Error("built without a way to authenticate")
	}
	if _, ok := apir.PassportFrom(t.Context()); ok {
		t.Error("a passport outside the middleware")
	}
}

func FuzzMiddleware(f *testing.F) {
	g := paperMust(apir.NewGuard(apir.GuardOptions{SkipStatusCheck: true, CacheSize: 8, Now: func() time.Time { return paperTime }}))
	handler := guardHandler(g)
	f.Add(paperAgent, guardHeader([]byte(vector4)))
	f.Add(paperOther, base64.URLEncoding.EncodeToString([]byte(vector4Envelope)))
	f.Fuzz(func(t *testing.T, agent, header string) {
		w := httptest.NewRecorder()
		handler.ServeHTTP(w, guardRequest(agent, header))
		var problem struct{}
		if w.Code == http.StatusOK && (strings.ToLower(agent) != paperAgent || w.Body.String() != samplePassport().ID) ||
			w.Code != http.StatusOK && json.Unmarshal(w.Body.Bytes(), &problem) != nil {
			t.Fatalf("%d %s", w.Code, w.Body)
		}
	})
}

// BenchmarkGuard has the real clock, live keys and a warm status cache. "bare"
// is the floor: ed25519.Verify on a payload that is already built.
func BenchmarkGuard(b *testing.B) {
	s := newGuardScene(b, func(server *apirtest.Server, o *apir.GuardOptions) {
		server.Clock.Set(time.Time{})
		o.Now, o.StatusTTL, o.CacheSize, o.Policy = nil, time.Hour, 1, apir.Policy{MinScore: 70, MinGrade: "B"}
	})
	claim := samplePassport()
	claim.AgentID, claim.OrgID, claim.IssuedAt, claim.ExpiresAt = s.NewAgent("agent"), s.OrgID, time.Time{}, time.Time{}
	p := paperMust(s.IssuePassport(claim))
	a := guardAgent{p, paperMust(p.MarshalJSON())}
	s.want(a, "")

	_, x, _ := strings.Cut(string(s.JWKS()), `"x":"`)
	key, signature := paperMust(base64.RawURLEncoding.DecodeString(x[:43])), paperMust(base64.RawURLEncoding.DecodeString(p.Signature))
	payload := paperMust(p.Payload())
	b.Run("bare", func(b *testing.B) {
		for b.Loop() {
			if !ed25519.Verify(key, payload, signature) {
				b.Fatal("bad signature")
			}
		}
	})
	check := func(texts ...[]byte) func(*testing.B) {
		return func(b *testing.B) {
			b.ReportAllocs()
			for i := 0; b.Loop(); i++ {
				if _, err := s.guard.Check(b.Context(), a.AgentID, texts[i%len(texts)]); err != nil {
					b.Fatal(err)
				}
			}
		}
	}
	// In a cache of one, each spelling evicts the other.
	b.Run("first", check(a.text, []byte(string(a.text)+"\n")))
	// Taking turns, the two meet the same load, so their ratio holds on a busy machine.
	b.Run("first-to-bare", func(b *testing.B) {
		texts := [][]byte{a.text, []byte(string(a.text) + "\n")}
		var ratios []float64
		for b.Loop() {
			start := time.Now()
			ok := ed25519.Verify(key, payload, signature)
			bare := time.Since(start)
			if _, err := s.guard.Check(b.Context(), a.AgentID, texts[len(ratios)%2]); err != nil || !ok {
				b.Fatal(err)
			}
			ratios = append(ratios, float64(time.Since(start)-bare)/float64(bare))
		}
		slices.Sort(ratios)
		b.ReportMetric(ratios[len(ratios)/2], "median-ratio")
	})
	b.Run("repeated", check(a.text))
	b.Run("middleware", func(b *testing.B) {
		admit := paperMust(s.guard.Middleware(func(*http.Request) (string, error) { return a.AgentID, nil }))
		handler := admit(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
		w, r := httptest.NewRecorder(), guardRequest(a.AgentID, guardHeader(a.text))
		b.ReportAllocs()
		for b.Loop() {
			handler.ServeHTTP(w, r)
		}
		if w.Code != http.StatusOK {
			b.Fatal(w.Body)
		}
	})
	b.Run("mandate", func(b *testing.B) {
		admitted := paperMust(s.guard.Check(b.Context(), a.AgentID, a.text))
		text := paperMust(paperMust(s.IssueMandate(apir.Mandate{AgentID: &a.AgentID, Scope: sampleMandate().Scope})).MarshalJSON())
		action := sampleAction()
		action.Agent, action.At = a.AgentID, time.Time{}
		b.ReportAllocs()
		for b.Loop() {
			if err := paperMust(s.guard.CheckMandate(b.Context(), admitted, text)).Allow(action); err != nil {
				b.Fatal(err)
			}
		}
	})
}

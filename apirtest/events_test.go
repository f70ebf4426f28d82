package apirtest_test

import (
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/apir/apir"
)

const plainEvent = `{"type":"action","summary":"s"}`

func withSummary(text string) string { return `{"type":"action","summary":"` + text + `"}` }
func withMember(text string) string  { return `{"type":"action","summary":"s",` + text + `}` }

var eventCases = []struct {
	event  string
	status int
}{
	{plainEvent, 201},
	{`{"type":"registration","summary":"s"}`, 400},
	{`{"type":"action"}`, 400},
	{`[]`, 400},
	{`{`, 400},
	{withSummary(` \ufeff\n`), 400},
	{withSummary(`\u0085`), 201},
	{withSummary(" " + strings.Repeat("😀", 500) + " "), 201},
	{withSummary(strings.Repeat("😀", 500) + "x"), 400},
	{withMember(`"input_hash":null,"output_hash":"` + strings.Repeat("a", 64) + `"`), 201},
	{withMember(`"input_hash":"` + strings.Repeat("a", 63) + `"`), 400},
	{withMember(`"output_hash":7`), 400},
	{withMember(`"data":[]`), 400},
	{withMember(`"data":{ "a" : "` + strings.Repeat(`\u0078`, 8184) + `" }`), 201},
	{withMember(`"data":{"a":"` + strings.Repeat("x", 8185) + `"}`), 400},
	// JavaScript takes these, and the database does not.
	{withSummary(`\u0000`), 207},
	{withSummary(`\ud800`), 207},
	{withMember(`"data":{"a":"\u0000"}`), 207},
}

func TestEventRules(t *testing.T) {
	for _, c := range eventCases {
		srv, agent := start(t)
		got := post(t, srv, agent, plainEvent, c.event)
		if n := len(srv.Entries(agent)) - 1; got.status != c.status || n != map[int]int{201: 2, 207: 1, 400: 0}[c.status] {
			t.Errorf("%.80s: recorded %d and answered %d %s, want %d", c.event, n, got.status, got.body, c.status)
		}
	}
}

// The status says whether the log book grew, and the log book always verifies.
func FuzzEvents(f *testing.F) {
	for _, c := range eventCases {
		f.Add(c.event)
	}
	srv, _ := start(f)
	f.Fuzz(func(t *testing.T, event string) {
		srv.Clock.Advance(time.Minute)
		agent := srv.NewAgent(event)
		got := post(t, srv, agent, event)
		entries := srv.Entries(agent)
		if got.status != http.StatusMultiStatus && (got.status == http.StatusCreated) != (len(entries) > 1) {
			t.Errorf("answered %d with %d entries", got.status, len(entries))
		}
		must(apir.VerifyChain(entries, apir.ChainOptions{}))
	})
}

func TestRefusedRequests(t *testing.T) {
	srv, agent := start(t)
	for name, c := range map[string]struct {
		got  answer
		want int
	}{
		"wrong key":     {ask(t, http.MethodPost, srv.URL+"/api/v1/events", "{}", "Authorization", "Bearer x"), 401},
		"unknown agent": {post(t, srv, srv.OrgID, plainEvent), 404},
		"no agent":      {post(t, srv, "", plainEvent), 400},
		"no events":     {post(t, srv, agent), 400},
		"51 events":     {post(t, srv, agent, slices.Repeat([]string{plainEvent}, 51)...), 400},
		"huge":          {post(t, srv, agent, plainEvent+strings.Repeat(" ", 4<<20)), 413},
	} {
		if c.got.status != c.want || !strings.HasPrefix(c.got.body, `{"error":`) {
			t.Errorf("%s: answered %d %s, want %d", name, c.got.status, c.got.body, c.want)
		}
	}
	if n := len(srv.Entries(agent)); n != 1 {
		t.Errorf("%d entries, want only the registration", n)
	}
}

func TestEventNumbersPassThroughDoubles(t *testing.T) {
	srv, agent := start(t)
	const data = `{"a":88.00,"b":9007199254740993,"c":1e21,"d":1e999,"e":-0.0,"f":1,"f":2}`
	post(t, srv, agent, withMember(`"data":`+data))
	must(srv.Append(apir.Entry{AgentID: agent, Type: "audit", Data: []byte(`{"a":88.00}`)}))
	entries := srv.Entries(agent)
	if got, want := string(entries[1].Data), `{"a": 88, "b": 9007199254740992, "c": 1000000000000000000000, "d": null, "e": 0, "f": 2}`; got != want {
		t.Errorf("the endpoint stored %s, want %s", got, want)
	}
	if got := string(entries[2].Data); got != `{"a": 88.00}` {
		t.Errorf("Append stored %s", got)
	}
}

func TestRateLimit(t *testing.T) {
	srv, agent := start(t)
	batch := slices.Repeat([]string{plainEvent}, 50)
	want := func(status int, retryAfter string, events ...string) {
		t.Helper()
		if got := post(t, srv, agent, events...); got.status != status || got.header.Get("Retry-After") != retryAfter {
			t.Fatalf("answered %d with Retry-After %q, want %d and %q", got.status, got.header.Get("Retry-After"), status, retryAfter)
		}
	}
	for range 12 {
		want(201, "", batch...)
		srv.Clock.Advance(time.Second)
	}
	want(429, "48", plainEvent)
	srv.Clock.Advance(48 * time.Second)
	want(201, "", batch...)
	want(429, "1", plainEvent)
}

func TestReceiptsNameTheEntries(t *testing.T) {
	srv, agent := start(t)
	receipt := must(srv.Client().Send(t.Context(), agent, apir.Event{Type: apir.EventDecision, Summary: "s", Input: apir.Hash("in")}))[0]
	e := srv.Entries(agent)[1]
	if receipt.Sequence != 2 || receipt.ChainHash != must(e.Hash()) || !receipt.At.Equal(noon) || *e.InputHash != apir.Hash("in").String() || e.OutputHash != nil {
		t.Errorf("receipt %+v for entry %+v", receipt, e)
	}
}

package apir_test

import (
	"bytes"
	"context"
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
	"github.com/google/go-cmp/cmp"

	"github.com/apir/apir"
	"github.com/apir/apir/apirtest"
)

const eventsEndpoint = "/api/v1/events"

// A rig is a server, an agent on it and a client for it.
type rig struct {
	*apirtest.Server
	agent  string
	client *apir.Client
}

func newRig(t testing.TB) *rig {
	s := apirtest.NewServer()
	t.Cleanup(s.Close)
	return &rig{s, s.NewAgent("rig"), clientFor(t, apir.ClientOptions{BaseURL: s.URL, APIKey: s.APIKey})}
}

func clientFor(t testing.TB, opts apir.ClientOptions) *apir.Client {
	t.Helper()
	client, err := apir.NewClient(opts)
	if err != nil {
		t.Fatal(err)
	}
	return client
}

// summaries lists the agent's entries after its registration.
func (r *rig) summaries() (list []string) {
	for _, e := range r.Entries(r.agent)[1:] {
		list = append(list, *e.Summary)
	}
	return list
}

func stepNames(from, to int) (list []string) {
	for i := from; i < to; i++ {
		list = append(list, fmt.Sprint("step ", i))
	}
	return list
}

func stepEvents(from, to int) (events []apir.Event) {
	for _, name := range stepNames(from, to) {
		events = append(events, apir.Event{Type: apir.EventAction, Summary: name})
	}
	return events
}

// answerWith gives a fixed answer, with headers as names and values.
func answerWith(status int, body string, headers ...string) apirtest.Fault {
	return func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
		for pair := range slices.Chunk(headers, 2) {
			w.Header().Set(pair[0], pair[1])
		}
		w.WriteHeader(status)
		_, _ = io.WriteString(w, body)
	}
}

// rewriting replaces text in the server's own answer.
func rewriting(oldNew ...string) apirtest.Fault {
	return func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		kept := httptest.NewRecorder()
		next.ServeHTTP(kept, r)
		answerWith(kept.Code, strings.NewReplacer(oldNew...).Replace(kept.Body.String()))(w, r, nil)
	}
}

func endlessAnswer(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
	for chunk := bytes.Repeat([]byte(" "), 1<<16); ; {
		if _, err := w.Write(chunk); err != nil {
			return
		}
	}
}

// An offlineTransport answers in process, and opens no socket.
type offlineTransport func(*http.Request) (*http.Response, error)

func (f offlineTransport) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

func TestSendBatchesInOrder(t *testing.T) {
	r := newRig(t)
	events := stepEvents(0, 120)
	events[0].Input, events[0].Data = apir.Hash("prompt"), map[string]int{"n": 1}
	receipts, err := r.client.Send(t.Context(), strings.ToUpper(r.agent), events...)
	if err != nil || r.Requests(eventsEndpoint) != 3 {
		t.Fatalf("%d requests, error %v", r.Requests(eventsEndpoint), err)
	}
	if diff := cmp.Diff(stepNames(0, 120), r.summaries()); diff != "" {
		t.Error(diff)
	}
	entries := r.Entries(r.agent)[1:]
	if e := entries[0]; *e.InputHash != apir.Hash("prompt").String() || e.OutputHash != nil || string(e.Data) != `{"n": 1}` {
		t.Errorf("first entry: %+v", e)
	}
	for i, e := range entries {
		want := apir.Receipt{AgentID: r.agent, ID: receipts[i].ID, Sequence: e.Sequence, ChainHash: e.ChainHash, Type: "action", At: e.Time}
		if !cmp.Equal(want, receipts[i]) || want.ID == "" {
			t.Fatalf("receipt %d is %+v, want %+v", i, receipts[i], want)
		}
	}
}

func TestSendChecksEveryEventFirst(t *testing.T) {
	r := newRig(t)
	events := stepEvents(0, 60)
	events[59].Summary = "a\x00b"
	_, err := r.client.Send(t.Context(), r.agent, events...)
	if !errors.Is(err, apir.ErrMalformed) || !strings.Contains(err.Error(), "event 60 of 60") || r.Requests("/") != 0 {
		t.Errorf("%d requests, error %v", r.Requests("/"), err)
	}
}

func TestSendOutcomes(t *testing.T) {
	const date = "Mon, 02 Jan 2006 15:04:"
	unknown := apir.ErrOutcomeUnknown
	outcomes := []error{apir.ErrNotSent, apir.ErrRefused, apir.ErrRateLimited, apir.ErrPartlyRecorded, unknown}
	for name, test := range map[string]struct {
		fault              apirtest.Fault // meets the second batch, of 10
		outcome            error
		recorded, receipts int // of that batch
		wait               time.Duration
	}{
		"refused":              {fault: answerWith(400, `{"error":"no"}`), outcome: apir.ErrRefused},
		"redirect":             {fault: answerWith(307, "", "Location", "/elsewhere"), outcome: apir.ErrRefused},
		"see other":            {fault: answerWith(303, "", "Location", "/elsewhere"), outcome: unknown},
		"429":                  {fault: apirtest.RateLimited(""), outcome: apir.ErrRateLimited},
		"429 seconds":          {fault: apirtest.RateLimited("7"), outcome: apir.ErrRateLimited, wait: 7 * time.Second},
		"429 negative":         {fault: apirtest.RateLimited("-7"), outcome: apir.ErrRateLimited},
		"429 for ever":         {fault: apirtest.RateLimited("99999999999999999999"), outcome: apir.ErrRateLimited, wait: time.Hour},
		"429 date":             {fault: answerWith(429, "", "Date", date+"00 GMT", "Retry-After", date+"30 GMT"), outcome: apir.ErrRateLimited, wait: 30 * time.Second},
		"207":                  {fault: apirtest.Partial(4), outcome: apir.ErrPartlyRecorded, recorded: 4},
		"207 with a receipt":   {fault: answerWith(207, `{"recorded":2,"events":[{"sequence":52,"chain_hash":"`+apir.Hash("").String()+`"}]}`), outcome: apir.ErrPartlyRecorded, recorded: 2, receipts: 1},
		"207 counts disagree":  {fault: answerWith(207, `{"recorded":5,"failed_at":3}`), outcome: unknown, recorded: 3},
		"207 counts too many":  {fault: answerWith(207, `{"recorded":10,"failed_at":10}`), outcome: unknown},
		"207 counts too few":   {fault: answerWith(207, `{"recorded":-1}`), outcome: unknown},
		"207 without a count":  {fault: answerWith(207, `{"error":"x"}`), outcome: unknown},
		"lost answer":          {fault: apirtest.LostAnswer(), outcome: unknown},
		"outage":               {fault: apirtest.Outage(), outcome: unknown},
		"a proxy's page":       {fault: answerWith(200, "<html>Sign in</html>"), outcome: unknown},
		"204":                  {fault: answerWith(204, ""), outcome: unknown},
		"count disagrees":      {fault: rewriting(`"recorded":10`, `"recorded":9`), outcome: unknown},
		"no receipts":          {fault: answerWith(201, `{"recorded":10,"events":[]}`), outcome: unknown},
		"receipts out of turn": {fault: rewriting(`"sequence":55`, `"sequence":54`), outcome: unknown},
		"another agent":        {fault: rewriting(`"agent_id":"`, `"agent_id":"0`), outcome: unknown},
		"endless":              {fault: endlessAnswer, outcome: unknown},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			r.Script(eventsEndpoint, nil, test.fault)
			receipts, err := r.client.Send(t.Context(), r.agent, stepEvents(0, 60)...)
			e, ok := errors.AsType[*apir.SendError](err)
			if !ok || e.Recorded != 50+test.recorded || len(receipts) != 50+test.receipts || e.RetryAfter != test.wait {
				t.Fatalf("%d receipts, error %#v", len(receipts), err)
			}
			for _, outcome := range outcomes {
				if errors.Is(err, outcome) != errors.Is(test.outcome, outcome) {
					t.Errorf("got %v, want %v", err, test.outcome)
				}
			}
			if n := r.Requests("/"); n != 2 {
				t.Errorf("%d requests: something was resent or followed", n)
			}
		})
	}
}

func TestSendKeepsReceiptWithOddTime(t *testing.T) {
	r := newRig(t)
	r.Script(eventsEndpoint, rewriting(`"at":"`, `"at":"about `))
	if receipts, err := r.client.Send(t.Context(), r.agent, stepEvents(0, 1)...); err != nil || !receipts[0].At.IsZero() {
		t.Errorf("receipts %v, error %v", receipts, err)
	}
}

func TestSendWithoutConnection(t *testing.T) {
	r := newRig(t)
	secure := httptest.NewUnstartedServer(http.NotFoundHandler())
	secure.Config.ErrorLog = slog.NewLogLogger(slog.DiscardHandler, slog.LevelError)
	secure.StartTLS()
	defer secure.Close()
	untrusting := clientFor(t, apir.ClientOptions{BaseURL: secure.URL, APIKey: r.APIKey})
	if _, err := untrusting.Send(t.Context(), r.agent, stepEvents(0, 1)...); !errors.Is(err, apir.ErrNotSent) {
		t.Errorf("failed handshake: %v", err)
	}

	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := r.client.Send(ctx, r.agent, stepEvents(0, 1)...); !errors.Is(err, apir.ErrNotSent) || !errors.Is(err, context.Canceled) {
		t.Errorf("cancelled: %v", err)
	}

	opaque := clientFor(t, apir.ClientOptions{BaseURL: r.URL, APIKey: r.APIKey, HTTPClient: &http.Client{
		Transport: offlineTransport(func(req *http.Request) (*http.Response, error) {
			if _, timed := req.Context().Deadline(); !timed || req.GetBody != nil {
				t.Error("the request has no deadline, or can be replayed")
			}
			return nil, io.ErrUnexpectedEOF
		}),
	}})
	if _, err := opaque.Send(t.Context(), r.agent, stepEvents(0, 1)...); !errors.Is(err, apir.ErrOutcomeUnknown) {
		t.Errorf("a transport that does not say how far it got: %v", err)
	}
}

func TestNewClientChecksOptions(t *testing.T) {
	for _, opts := range []apir.ClientOptions{
		{BaseURL: "http://apir.example"},
		{BaseURL: "http://127.0.0.1.example"},
		{BaseURL: "http://localhost.example"},
		{BaseURL: "apir.example"},
		{BaseURL: "/"},
		{BaseURL: "https://user:secret@apir.example"},
		{BaseURL: "https://apir.example?secret"},
		{KeysURL: "http://apir.example/jwks.json"},
		{PublicStampURL: "http://apir.example"},
		{AuthorityURL: "ftp://tsa.example"},
		{APIKey: "secret\r\nX-Other: 1"},
	} {
		if _, err := apir.NewClient(opts); err == nil || strings.Contains(err.Error(), "secret") {
			t.Errorf("%v: error %v", opts, err)
		}
	}
	for _, opts := range []apir.ClientOptions{
		{}, {BaseURL: "http://localhost:1/"}, {BaseURL: "http://[::1]:1"}, {AuthorityURL: "http://tsa.example"},
	} {
		clientFor(t, opts)
	}
}

func TestClientKeyFromEnvironment(t *testing.T) {
	r := newRig(t)
	for key, want := range map[string]bool{r.APIKey + "\r\n": true, "": false} {
		t.Setenv("APIR_API_KEY", key)
		_, err := clientFor(t, apir.ClientOptions{BaseURL: r.URL}).Send(t.Context(), r.agent, stepEvents(0, 1)...)
		if (err == nil) != want {
			t.Errorf("key %q: %v", key, err)
		}
	}
	if n := r.Requests("/"); n != 1 {
		t.Errorf("%d requests", n)
	}
}

func TestBaseURLMovesEveryEndpoint(t *testing.T) {
	r := newRig(t)
	var got []string
	c := clientFor(t, apir.ClientOptions{BaseURL: r.URL + "/p/", APIKey: "k", HTTPClient: &http.Client{
		Transport: offlineTransport(func(req *http.Request) (*http.Response, error) {
			got = append(got, strings.TrimPrefix(req.URL.String(), r.URL+"/p")+req.Header.Get("Authorization"))
			return nil, io.EOF
		}),
	}})
	ctx, file := t.Context(), apir.Hash("file")
	_, _ = c.Send(ctx, r.agent, stepEvents(0, 1)...)
	_, _ = c.Keys(ctx)
	_, _ = c.Passport(ctx, "a&b#c")
	_, _ = c.CheckAgent(ctx, "a&b#c")
	_, _ = c.PublicStamp(ctx, r.agent)
	_, _ = c.SealProof(ctx, r.agent)
	_, _ = c.SealProof(ctx, "../v1/events")
	_, _ = c.LookUpSeal(ctx, file)
	_, _ = c.Stamp(ctx, nil, file.String())
	want := []string{
		"/api/v1/eventsBearer k", "/.well-known/jwks.json", "/api/verify-passport?id=a%26b%23c", "/api/check-agent?q=a%26b%23c",
		"/functions/v1/verify-black-box?agent_id=" + r.agent, "/api/seal/" + r.agent + "/proof",
		"/api/seal/check?sha256=" + file.String(), "/tsr",
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestClientNeverShowsKey(t *testing.T) {
	r := newRig(t)
	opts := apir.ClientOptions{BaseURL: r.URL, APIKey: r.APIKey}
	var shown bytes.Buffer
	for _, v := range []any{opts, &opts, r.client, []*apir.Client{r.client}} {
		fmt.Fprintf(&shown, "%v %+v %#v %s %q\n", v, v, v, v, v)
		slog.New(slog.NewJSONHandler(&shown, nil)).Info("", "v", v)
		slog.New(slog.NewTextHandler(&shown, nil)).Info("", "v", v)
		_ = json.MarshalWrite(&shown, v)
	}
	r.Script(eventsEndpoint,
		answerWith(401, `{"error":"bad key `+r.APIKey+`\u001b[2J"}`),
		answerWith(401, `{"error":"`+strings.Repeat("x", 180)+r.APIKey+`"}`), // across the cut
		answerWith(502, "<html>"+r.APIKey),
		func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
			conn, _, _ := http.NewResponseController(w).Hijack()
			fmt.Fprintf(conn, "%s\r\n\r\n", r.APIKey) // net/http quotes a bad status line
			conn.Close()
		})
	for range 4 {
		_, err := r.client.Send(t.Context(), r.agent, stepEvents(0, 1)...)
		fmt.Fprintf(&shown, "%v %+v %#v\n", err, err, err)
	}
	_, err := r.client.Send(t.Context(), r.APIKey)
	fmt.Fprintln(&shown, err)
	if text := shown.String(); strings.Contains(text, r.APIKey[:16]) || strings.Contains(text, "\x1b") || !strings.Contains(text, "bad key [hidden]") {
		t.Error(text)
	}
}

func TestClientReadsPapers(t *testing.T) {
	r := newRig(t)
	ctx := t.Context()
	p, err := r.IssuePassport(apir.Passport{AgentID: r.agent})
	if err != nil {
		t.Fatal(err)
	}
	unsigned := rewriting(`"passport_signature"`, `"other"`)
	for _, test := range []struct {
		keysURL  string
		fault    apirtest.Fault
		requests int
	}{{"", nil, 1}, {r.URL + "/.well-known/did.json", unsigned, 3}} {
		keys, err := clientFor(t, apir.ClientOptions{BaseURL: r.URL, KeysURL: test.keysURL}).Keys(ctx)
		if err != nil {
			t.Fatal(err)
		}
		r.Script("/api/verify-passport", test.fault)
		data, err := r.client.Passport(ctx, p.ID)
		if err == nil {
			_, err = apir.VerifyPassport(data, apir.PaperOptions{Keys: keys, Agent: r.agent})
		}
		if n := r.Requests("/api/verify-passport"); err != nil || n != test.requests {
			t.Errorf("%d requests, error %v", n, err)
		}
	}
	r.Script("/api/verify-passport", rewriting(p.ID, "TP-OTHER"))
	if _, err := r.client.Passport(ctx, p.ID); !errors.Is(err, apir.ErrUnavailable) {
		t.Errorf("another passport: %v", err)
	}

	if err := r.Revoke(p.ID); err != nil {
		t.Fatal(err)
	}
	if _, err := r.client.Passport(ctx, p.ID); !errors.Is(err, apir.ErrNotFound) {
		t.Errorf("revoked: %v", err)
	}
	if check, err := r.client.CheckAgent(ctx, p.ID); err != nil || check.Verdict != "REVOKED" || !bytes.Contains(check.Raw, []byte(p.ID)) {
		t.Errorf("check %+v, error %v", check, err)
	}
}

func TestClientReadsStampsAndSeals(t *testing.T) {
	r := newRig(t)
	ctx, file := t.Context(), apir.Hash("a file")
	if _, err := r.client.PublicStamp(ctx, r.agent); !errors.Is(err, apir.ErrNotFound) {
		t.Errorf("private agent: %v", err)
	}
	_, errPassport := r.IssuePassport(apir.Passport{AgentID: r.agent})
	seal, errSeal := r.Seal(apir.Declaration{
		Declarant: "Example Ltd", Kind: "document", Method: "human_with_tools", Title: "A file",
		Files: []apir.SealFile{{Name: "a.txt", SHA256: file, Size: 6}},
	})
	if err := errors.Join(errPassport, errSeal, r.Stamp()); err != nil {
		t.Fatal(err)
	}

	data, err := r.client.PublicStamp(ctx, r.agent)
	if err == nil {
		_, err = apir.VerifyStamp(data, apir.StampOptions{Roots: r.Authority.Roots()})
	}
	if err != nil {
		t.Error(err)
	}
	if data, err = r.client.SealProof(ctx, seal); err == nil {
		_, err = apir.VerifySeal(data, apir.SealOptions{Roots: r.Authority.Roots()})
	}
	if err != nil {
		t.Error(err)
	}
	for digest, want := range map[apir.Digest]string{file: "on_record", apir.Hash("another"): "not_on_record"} {
		if found, err := r.client.LookUpSeal(ctx, digest); err != nil || found.Result != want {
			t.Errorf("got %+v, %v; want %s", found, err, want)
		}
	}
}

func TestClientReadFailures(t *testing.T) {
	r := newRig(t)
	for name, fault := range map[string]apirtest.Fault{
		"outage":       apirtest.Outage(),
		"lost":         apirtest.LostAnswer(),
		"page":         answerWith(200, "<html>"),
		"no verdict":   answerWith(200, `{"verdict":true}`),
		"two verdicts": answerWith(200, `{"verdict":"REVOKED","verdict":"VERIFIED"}`),
		"redirect":     answerWith(302, `{"verdict":"VERIFIED"}`, "Location", "/elsewhere"),
		"endless":      endlessAnswer,
	} {
		r.Always("/", fault)
		_, errCheck := r.client.CheckAgent(t.Context(), "TP-1")
		_, errKeys := r.client.Keys(t.Context())
		if !errors.Is(errCheck, apir.ErrUnavailable) || !errors.Is(errKeys, apir.ErrUnavailable) || r.Requests("/elsewhere") > 0 {
			t.Errorf("%s: %v; %v", name, errCheck, errKeys)
		}
	}
}

func TestClientStamp(t *testing.T) {
	r := newRig(t)
	ctx, roots := t.Context(), r.Authority.Roots()
	receipts, err := r.client.Send(ctx, r.agent, stepEvents(0, 3)...)
	if err != nil {
		t.Fatal(err)
	}
	head := receipts[2].ChainHash
	stamp, err := r.client.Stamp(ctx, roots, head)
	if err != nil {
		t.Fatal(err)
	}
	if err := r.verifyExport(t, apir.ExportOptions{Stamps: []*apir.Stamp{stamp.Stamp()}}); err != nil {
		t.Errorf("an export under the owner's own stamp: %v", err)
	}

	if _, err := r.client.Stamp(ctx, nil, head); !errors.Is(err, apir.ErrUnknownKey) {
		t.Errorf("an authority that is not trusted: %v", err)
	}
	r.Script("/tsr", answerWith(200, string(stamp.Stamp().Response)), apirtest.Outage(), endlessAnswer)
	for _, want := range []error{apir.ErrMismatch, apir.ErrUnavailable, apir.ErrLimit} {
		if _, err := r.client.Stamp(ctx, roots, head); !errors.Is(err, want) {
			t.Errorf("got %v, want %v", err, want)
		}
	}
}

// verifyExport exports the log books and checks them under the server's roots.
func (r *rig) verifyExport(t *testing.T, opts apir.ExportOptions) error {
	t.Helper()
	var zip bytes.Buffer
	if err := r.Export(&zip, apirtest.ExportOptions{}); err != nil {
		t.Fatal(err)
	}
	opts.Roots = r.Authority.Roots()
	_, err := apir.VerifyExportZip(t.Context(), bytes.NewReader(zip.Bytes()), int64(zip.Len()), opts)
	return err
}

package apir_test

import (
	"bytes"
	"context"
	"errors"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/apir/apir"
	"github.com/apir/apir/apirtest"
)

// captureHookLog collects what slog's default logger writes.
func captureHookLog(t *testing.T) *bytes.Buffer {
	logged, before := new(bytes.Buffer), log.Writer()
	log.SetOutput(logged)
	t.Cleanup(func() { log.SetOutput(before) })
	return logged
}

type baseTransport func(*http.Request) (*http.Response, error)

func (f baseTransport) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

// A modelCall is a POST through a recording transport.
type modelCall struct {
	*hookSink
	client *http.Client
	req    *http.Request
	cancel context.CancelFunc
}

func newModelCall(t *testing.T, base http.RoundTripper, url string) *modelCall {
	c := &modelCall{hookSink: newHookSink(t)}
	ctx, cancel := context.WithCancel(t.Context())
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, url+"/v1/chat?key="+hookSecret+"#"+hookSecret, strings.NewReader(hookSecret))
	if err != nil {
		t.Fatal(err)
	}
	req.Header.Set("Authorization", hookSecret)
	c.client, c.req, c.cancel = &http.Client{Transport: apir.WrapTransport(c.hookSink, base)}, req, cancel
	return c
}

// modelCallEvent is the event for a modelCall whose answer was read this far.
func modelCallEvent(status int, outcome apir.Outcome, answer string, partial bool) apir.Event {
	e := apir.Event{Type: apir.EventAction, Input: apir.Hash(hookSecret), Data: apir.HTTPCall{
		Method: "POST", Path: "/v1/chat", Status: status, Outcome: outcome,
		RequestBytes: int64(len(hookSecret)), ResponseBytes: int64(len(answer)), ResponsePartial: partial,
	}}
	if answer != "" {
		e.Output = apir.Hash(answer)
	}
	return e
}

// overEachProtocol runs a test against a handler over HTTP/1.1 and HTTP/2.
func overEachProtocol(t *testing.T, handler http.HandlerFunc, test func(*testing.T, *modelCall)) {
	for name, h2 := range map[string]bool{"http1": false, "http2": true} {
		t.Run(name, func(t *testing.T) {
			web := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				_, _ = io.Copy(io.Discard, r.Body)
				handler(w, r)
			}))
			web.EnableHTTP2 = h2
			web.StartTLS()
			defer web.Close()
			c := newModelCall(t, web.Client().Transport, strings.Replace(web.URL, "//", "//user:"+hookSecret+"@", 1))
			defer c.cancel()
			test(t, c)
		})
	}
}

// start sends the request, and reads "first" from the answer.
func (c *modelCall) start() io.ReadCloser {
	resp, err := c.client.Do(c.req)
	if err == nil {
		_, err = io.ReadFull(resp.Body, make([]byte, len("first")))
	}
	if err != nil {
		c.t.Fatal(err)
	}
	return resp.Body
}

func TestWrapTransportWholeAnswer(t *testing.T) {
	for status, outcome := range map[int]apir.Outcome{200: apir.OutcomeSuccess, 429: apir.OutcomeError} {
		overEachProtocol(t, func(w http.ResponseWriter, _ *http.Request) {
			w.WriteHeader(status)
			_, _ = io.WriteString(w, hookSecret+"!")
			w.(http.Flusher).Flush()
			w.Header().Set(http.TrailerPrefix+"Usage", "7")
		}, func(t *testing.T, c *modelCall) {
			body := c.req.Body
			resp, err := c.client.Transport.RoundTrip(c.req)
			if err != nil {
				t.Fatal(err)
			}
			if got, err := io.ReadAll(resp.Body); string(got) != hookSecret+"!" || err != nil || resp.Trailer.Get("Usage") != "7" {
				t.Errorf("read %q, %v, with trailer %v", got, err, resp.Trailer)
			}
			if c.req.Body != body || resp.Request != c.req {
				t.Error("the caller's request was changed or replaced")
			}
			c.want(modelCallEvent(status, outcome, hookSecret+"!", false))
			resp.Body.Close()
			c.want()
		})
	}
}

// The server never ends the answer, so each case also shows that nothing is
// buffered.
func TestWrapTransportUnfinishedAnswer(t *testing.T) {
	endless := func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.WriteString(w, "first")
		w.(http.Flusher).Flush()
		<-r.Context().Done()
	}
	for name, c := range map[string]struct {
		end     func(*modelCall, io.ReadCloser)
		outcome apir.Outcome
	}{
		"closed": {func(_ *modelCall, body io.ReadCloser) { body.Close() }, apir.OutcomeSuccess},
		"closed while read": {func(_ *modelCall, body io.ReadCloser) {
			var wg sync.WaitGroup
			wg.Go(func() { _, _ = io.Copy(io.Discard, body) })
			body.Close()
			wg.Wait()
		}, apir.OutcomeSuccess},
		"cancelled":            {func(c *modelCall, _ io.ReadCloser) { c.cancel() }, apir.OutcomeCancelled},
		"cancelled and closed": {func(c *modelCall, body io.ReadCloser) { c.cancel(); body.Close() }, apir.OutcomeCancelled},
		"dropped":              {func(*modelCall, io.ReadCloser) {}, apir.OutcomeSuccess},
	} {
		t.Run(name, func(t *testing.T) {
			overEachProtocol(t, endless, func(_ *testing.T, call *modelCall) {
				call.want()
				c.end(call, call.start())
				for deadline := time.Now().Add(time.Minute); len(call.events) == 0 && time.Now().Before(deadline); {
					runtime.GC()
				}
				call.want(modelCallEvent(200, c.outcome, "first", true))
			})
		})
	}
}

func TestWrapTransportBrokenAnswer(t *testing.T) {
	read := make(chan struct{})
	overEachProtocol(t, func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(w, "first")
		w.(http.Flusher).Flush()
		<-read
		panic(http.ErrAbortHandler)
	}, func(t *testing.T, c *modelCall) {
		body := c.start()
		defer body.Close()
		read <- struct{}{}
		if _, err := io.ReadAll(body); err == nil {
			t.Error("the caller saw no error")
		}
		c.want(modelCallEvent(200, apir.OutcomeError, "first", true))
	})
}

func TestWrapTransportKnownLengthNeedsNoEOF(t *testing.T) {
	overEachProtocol(t, func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "first") }, func(_ *testing.T, c *modelCall) {
		body := c.start()
		c.cancel()
		body.Close()
		c.want(modelCallEvent(200, apir.OutcomeSuccess, "first", false))
	})
}

func TestWrapTransportNoBodies(t *testing.T) {
	overEachProtocol(t, func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusNoContent) }, func(t *testing.T, c *modelCall) {
		c.req.Method, c.req.Body, c.req.ContentLength = "", nil, 0
		resp, err := c.client.Do(c.req)
		if err != nil {
			t.Fatal(err)
		}
		defer resp.Body.Close()
		c.want(apir.Event{Type: apir.EventAction, Data: apir.HTTPCall{Method: "GET", Path: "/v1/chat", Status: 204, Outcome: apir.OutcomeSuccess}})
	})
}

func TestWrapTransportBaseFails(t *testing.T) {
	failure := errors.New(hookSecret)
	partlySent := apir.Event{Type: apir.EventAction, Input: apir.Hash(hookSecret[:3]), Data: apir.HTTPCall{
		Method: "POST", Path: "/v1/chat", Outcome: apir.OutcomeError, RequestBytes: 3, RequestPartial: true,
	}}
	for name, c := range map[string]struct {
		then func(*http.Request)
		want apir.Event
	}{
		"partly sent": {func(*http.Request) {}, partlySent},
		"sent again": {func(r *http.Request) {
			again, _ := r.GetBody()
			_, _ = io.Copy(io.Discard, again)
			_, _ = r.Body.Read(make([]byte, 1)) // the first attempt's writer lingers
		}, modelCallEvent(0, apir.OutcomeError, "", false)},
		"panic": {func(r *http.Request) {
			_, _ = io.Copy(io.Discard, r.Body)
			panic(failure)
		}, modelCallEvent(0, apir.OutcomePanic, "", false)},
	} {
		t.Run(name, func(t *testing.T) {
			call := newModelCall(t, baseTransport(func(r *http.Request) (*http.Response, error) {
				_, _ = r.Body.Read(make([]byte, 3))
				c.then(r)
				return nil, failure
			}), "http://127.0.0.1")
			var err error
			defer func() {
				if panicked, _ := recover().(error); !errors.Is(errors.Join(err, panicked), failure) {
					t.Errorf("the caller saw %v and %v", err, panicked)
				}
				call.want(c.want)
			}()
			_, err = call.client.Do(call.req) //nolint:bodyclose // there is none
		})
	}
}

func TestWrapTransportLeavesAnUpgradeWritable(t *testing.T) {
	conn := &struct{ io.ReadWriteCloser }{}
	c := newModelCall(t, baseTransport(func(r *http.Request) (*http.Response, error) {
		_, err := io.Copy(io.Discard, r.Body)
		return &http.Response{StatusCode: http.StatusSwitchingProtocols, Body: conn}, err
	}), "http://127.0.0.1")
	c.refuse = func(apir.Event) error { return apir.ErrSpoolFull }
	logged := captureHookLog(t)
	if resp, err := c.client.Do(c.req); err != nil || resp.Body != conn { //nolint:bodyclose // a stand-in
		t.Errorf("got %+v, %v", resp, err)
	}
	if text := logged.String(); !strings.Contains(text, apir.ErrSpoolFull.Error()) || strings.Contains(text, hookSecret) {
		t.Errorf("the failure to record was logged as %q", text)
	}
}

func TestWrapTransportDoesNotRecordRecording(t *testing.T) {
	srv, sink := apirtest.NewServer(), newHookSink(t)
	defer srv.Close()
	shared := &http.Client{Transport: apir.WrapTransport(sink, nil)}
	defer shared.CloseIdleConnections()
	client, err := apir.NewClient(apir.ClientOptions{BaseURL: srv.URL, APIKey: srv.APIKey, HTTPClient: shared})
	if err == nil {
		_, err = client.Send(t.Context(), srv.NewAgent("a"), apir.Event{Type: apir.EventAction, Summary: "s"})
	}
	if err != nil {
		t.Fatal(err)
	}
	sink.want()
}

// BenchmarkWrapTransport is the hook alone, with 1 KB each way.
func BenchmarkWrapTransport(b *testing.B) {
	text := bytes.Repeat([]byte("x"), 1024)
	transport := apir.WrapTransport(discardSink{}, baseTransport(func(r *http.Request) (*http.Response, error) {
		_, err := io.Copy(io.Discard, r.Body)
		return &http.Response{StatusCode: http.StatusOK, Body: io.NopCloser(bytes.NewReader(text))}, err
	}))
	req := httptest.NewRequestWithContext(b.Context(), http.MethodPost, "http://127.0.0.1/v1/chat", nil)
	b.ReportAllocs()
	for b.Loop() {
		req.Body = io.NopCloser(bytes.NewReader(text))
		resp, err := transport.RoundTrip(req)
		if err != nil {
			b.Fatal(err)
		}
		_, _ = io.Copy(io.Discard, resp.Body)
		resp.Body.Close()
	}
}

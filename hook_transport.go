package apir

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"hash"
	"io"
	"net/http"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/apir/apir/internal/canon"
)

// An HTTPCall is the Data of each event that [WrapTransport] records.
type HTTPCall struct {
	Method string `json:"method"`
	Host   string `json:"host"`
	Path   string `json:"path"`
	// Status is 0 if no answer came. From 400 up, the outcome is an error.
	Status     int     `json:"status,omitzero"`
	Outcome    Outcome `json:"outcome"`
	DurationMS int64   `json:"duration_ms"` // to the end of the response's body
	// RequestBytes and ResponseBytes are how many bytes each hash covers.
	RequestBytes  int64 `json:"request_bytes"`
	ResponseBytes int64 `json:"response_bytes"`
	// RequestPartial and ResponsePartial say that the body was not read to its
	// end, so that its hash may be of only the first part.
	RequestPartial  bool `json:"request_partial,omitzero"`
	ResponsePartial bool `json:"response_partial,omitzero"`
}

// WrapTransport returns a transport that sends each request through base, or
// [http.DefaultTransport] if that is nil, and records it:
//
//	client := &http.Client{Transport: apir.WrapTransport(rec, nil)}
//
// The event is an action whose Data is an [HTTPCall], and whose hashes are of
// the two bodies, taken as they pass: nothing is buffered or read ahead. The
// host and path go on the record in clear, so do not use it for a service that
// has secrets there. The query, the headers and error text never do.
//
// A call is recorded once, when its response's body ends, fails or is closed, or
// the request's context ends. A body that is dropped unclosed is recorded when
// it is garbage collected. Each redirect, and each retry by an SDK, is a call.
// A post to APIR's events endpoint is not, since recording it would never end.
//
// A failure to record is logged to [log/slog.Default] at level Error, and the
// call is not affected. To act on one, give a [Sink] that wraps yours. The
// result is safe for concurrent use.
func WrapTransport(sink Sink, base http.RoundTripper) http.RoundTripper {
	if base == nil {
		base = http.DefaultTransport
	}
	return &recordingTransport{sink, base}
}

type recordingTransport struct {
	sink Sink
	base http.RoundTripper
}

// CloseIdleConnections keeps [http.Client.CloseIdleConnections] working.
func (t *recordingTransport) CloseIdleConnections() {
	(&http.Client{Transport: t.base}).CloseIdleConnections()
}

func (t *recordingTransport) RoundTrip(req *http.Request) (*http.Response, error) {
	if req.URL == nil || req.Method == http.MethodPost && strings.HasSuffix(req.URL.Path, "/api/v1/events") {
		return t.base.RoundTrip(req)
	}
	x := &exchange{sink: t.sink, ctx: req.Context(), start: time.Now(), call: HTTPCall{
		Method: recordable(cmp.Or(req.Method, http.MethodGet)), Host: recordable(req.URL.Host), Path: recordable(req.URL.EscapedPath()),
	}}
	returned := false
	defer func() {
		if !returned {
			panicked := recover()
			x.finish(unreturned(panicked))
			if panicked != nil {
				panic(panicked)
			}
		}
	}()
	resp, err := t.base.RoundTrip(x.watchRequest(req))
	returned = true
	if err != nil || resp == nil {
		x.finish(outcomeOf(x.ctx, cmp.Or(err, io.ErrUnexpectedEOF)))
		return resp, err
	}
	return x.watchResponse(req, resp), nil
}

// An exchange is one request and its response, until they are recorded.
type exchange struct {
	sink     Sink
	ctx      context.Context
	start    time.Time
	call     HTTPCall
	request  atomic.Pointer[hashedBody] // of the latest attempt
	response *hashedBody
	once     sync.Once
}

// watchRequest returns a copy of req whose body is hashed as it is sent. A
// transport that tries again asks GetBody, which starts the hash again.
func (x *exchange) watchRequest(req *http.Request) *http.Request {
	if req.Body == nil || req.Body == http.NoBody {
		return req
	}
	watch := func(body io.ReadCloser) io.ReadCloser {
		hashed := newHashedBody(body, req.ContentLength)
		x.request.Store(hashed)
		return hashed
	}
	sent := *req
	sent.Body = watch(req.Body)
	if getBody := req.GetBody; getBody != nil {
		sent.GetBody = func() (io.ReadCloser, error) {
			body, err := getBody()
			if err != nil {
				return nil, err
			}
			return watch(body), nil
		}
	}
	return &sent
}

// watchResponse returns a copy of resp whose body records the exchange.
func (x *exchange) watchResponse(req *http.Request, resp *http.Response) *http.Response {
	x.call.Status = resp.StatusCode
	// The base may hold on to resp, which must not keep a dropped body alive.
	given := *resp
	given.Request = req
	// After 101 the body is the connection, which the caller also writes to.
	if resp.Body == nil || resp.Body == http.NoBody || req.Method == http.MethodHead ||
		resp.StatusCode == http.StatusSwitchingProtocols || resp.StatusCode == http.StatusNoContent {
		x.finish(OutcomeSuccess)
		return &given
	}
	x.response = newHashedBody(resp.Body, resp.ContentLength)
	body := &responseBody{exchange: x, base: resp, given: &given}
	body.stop = context.AfterFunc(x.ctx, func() { x.finish(OutcomeCancelled) })
	body.cleanup = runtime.AddCleanup(body, func(stop func() bool) {
		stop()
		go x.finish(OutcomeSuccess) // a sink may block, and a cleanup must not
	}, body.stop)
	given.Body = body
	return &given
}

// finish records the exchange. Later calls wait for that, and do nothing more.
func (x *exchange) finish(outcome Outcome) {
	x.once.Do(func() {
		call, event := x.call, Event{Type: EventAction}
		event.Input, call.RequestBytes, call.RequestPartial = x.request.Load().sum()
		event.Output, call.ResponseBytes, call.ResponsePartial = x.response.sum()
		if outcome == OutcomeCancelled && x.response != nil && !call.ResponsePartial {
			outcome = OutcomeSuccess // the whole answer came first
		}
		if outcome == OutcomeSuccess && call.Status >= http.StatusBadRequest {
			outcome = OutcomeError
		}
		call.Outcome, call.DurationMS = outcome, time.Since(x.start).Milliseconds()
		event.Summary, event.Data = canon.Clip(call.Method+" "+call.Host+call.Path)+": "+string(outcome), call
		if err := x.sink.Record(context.WithoutCancel(x.ctx), event); err != nil {
			logUnrecorded(fmt.Errorf("apir: recording a call to %s: %w", call.Host, err))
		}
	})
}

// A responseBody ends its exchange. Only the caller refers to it.
type responseBody struct {
	*exchange
	base, given *http.Response
	stop        func() bool // stops watching the context
	cleanup     runtime.Cleanup
	closed      atomic.Bool
	trailers    sync.Once
}

func (b *responseBody) Read(p []byte) (int, error) {
	n, err := b.response.Read(p)
	switch {
	case err == io.EOF: //nolint:errorlint // only io.EOF itself is a clean end
		b.trailers.Do(func() { b.given.Trailer = b.base.Trailer })
		b.end(nil)
	case err != nil && !b.closed.Load():
		b.end(err)
	}
	runtime.KeepAlive(b)
	return n, err
}

func (b *responseBody) Close() error {
	b.closed.Store(true)
	defer b.end(nil)
	return b.response.Close()
}

func (b *responseBody) end(err error) {
	b.cleanup.Stop()
	if !b.stop() && err == nil {
		err = b.ctx.Err() // the context ended first, or this is a second call
	}
	b.finish(outcomeOf(b.ctx, err))
}

// A hashedBody hashes what is read through it. Its sum can be taken while
// another goroutine reads, as a transport may after RoundTrip has returned.
type hashedBody struct {
	io.ReadCloser
	length int64 // if known, and otherwise 0 or -1

	mu    sync.Mutex
	hash  hash.Hash
	size  int64
	ended bool
}

func newHashedBody(body io.ReadCloser, length int64) *hashedBody {
	return &hashedBody{ReadCloser: body, length: length, hash: sha256.New()}
}

func (b *hashedBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	b.mu.Lock()
	defer b.mu.Unlock()
	b.hash.Write(p[:n])
	b.size += int64(n)
	b.ended = b.ended || err == io.EOF
	return n, err
}

// sum returns the digest of what has been read. With no body, or none of it
// read, there is no digest.
func (b *hashedBody) sum() (d Digest, size int64, partial bool) {
	if b == nil {
		return Digest{}, 0, false
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.size > 0 {
		d = Digest{[sha256.Size]byte(b.hash.Sum(nil)), true}
	}
	return d, b.size, !b.ended && (b.length <= 0 || b.size != b.length)
}

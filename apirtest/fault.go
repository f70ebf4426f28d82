package apirtest

import (
	"bytes"
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"time"
)

// A Fault stands between a request and next, the server's own handler. Write
// one to forge an answer, to choose among other faults at random, or only to
// watch the traffic.
type Fault func(w http.ResponseWriter, r *http.Request, next http.Handler)

// Script queues faults for the requests whose path starts with prefix ("/" is
// every path): each request takes the next one, and a nil Fault lets its
// request through.
func (s *Server) Script(prefix string, script ...Fault) {
	f := &s.faults
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, fault := range script {
		f.queued = append(f.queued, rule{prefix, fault})
	}
}

// Always applies a fault to every request whose path starts with prefix and
// that no [Server.Script] takes, until a later call says otherwise for that
// path. A nil Fault ends it.
func (s *Server) Always(prefix string, fault Fault) {
	f := &s.faults
	f.mu.Lock()
	defer f.mu.Unlock()
	f.standing = slices.Insert(f.standing, 0, rule{prefix, fault})
}

// Requests counts the requests so far whose path starts with prefix, whatever
// became of them.
func (s *Server) Requests(prefix string) (n int) {
	f := &s.faults
	f.mu.Lock()
	defer f.mu.Unlock()
	for path, count := range f.counts {
		if strings.HasPrefix(path, prefix) {
			n += count
		}
	}
	return n
}

// RateLimited answers 429, with retryAfter (seconds or an HTTP date) as the
// Retry-After header unless it is empty. Nothing is recorded.
func RateLimited(retryAfter string) Fault {
	return func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
		if retryAfter != "" {
			w.Header().Set("Retry-After", retryAfter)
		}
		reply(w, http.StatusTooManyRequests, refusal{"rate limit exceeded"})
	}
}

// Partial records the first n events of a batch, and answers 207 without their
// receipts. A batch of n events or fewer is recorded as usual.
func Partial(n int) Fault {
	return func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		next.ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), failAt{}, n)))
	}
}

// failAt is the context key of the index at which a batch is to fail.
type failAt struct{}

// LostAnswer does what was asked, then drops the connection without answering.
func LostAnswer() Fault {
	return func(_ http.ResponseWriter, r *http.Request, next http.Handler) {
		next.ServeHTTP(httptest.NewRecorder(), r)
		panic(http.ErrAbortHandler)
	}
}

// Outage answers 503. Nothing is recorded.
func Outage() Fault {
	return func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
		reply(w, http.StatusServiceUnavailable, refusal{"service unavailable"})
	}
}

// Slow waits for d of real time, then serves the request. If the client gives
// up or the server is closed first, nothing is recorded.
func Slow(d time.Duration) Fault {
	return func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		wait(r, time.After(d))
		next.ServeHTTP(w, r)
	}
}

// Hang holds the request until the client gives up or the server is closed.
// Nothing is recorded.
func Hang() Fault {
	return func(_ http.ResponseWriter, r *http.Request, _ http.Handler) { wait(r, nil) }
}

// wait returns when until fires, and aborts the handler if the request ends
// first.
func wait(r *http.Request, until <-chan time.Time) {
	select {
	case <-until:
	case <-r.Context().Done():
		panic(http.ErrAbortHandler)
	}
}

type rule struct {
	prefix string
	fault  Fault
}

// faults is the script, and the count of requests by path.
type faults struct {
	mu       sync.Mutex
	queued   []rule // oldest first
	standing []rule // newest first
	counts   map[string]int
}

// maxBody bounds a request. The largest valid batch is under 3 MiB, even with
// every character escaped.
const maxBody = 4 << 20

// before puts the faults in front of next.
func (f *faults) before(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fault := f.take(r.URL.Path)
		// net/http notices that a client has gone only once its body is read.
		body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxBody))
		r = r.WithContext(r.Context())
		r.Body = io.NopCloser(bytes.NewReader(body))
		switch {
		case err != nil:
			reply(w, http.StatusRequestEntityTooLarge, refusal{"the body is cut short, or longer than 4 MiB"})
		case fault != nil:
			fault(w, r, next)
		default:
			next.ServeHTTP(w, r)
		}
	})
}

// take counts a request, and returns its fault or nil.
func (f *faults) take(path string) Fault {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.counts == nil {
		f.counts = map[string]int{}
	}
	f.counts[path]++
	applies := func(r rule) bool { return strings.HasPrefix(path, r.prefix) }
	if i := slices.IndexFunc(f.queued, applies); i >= 0 {
		fault := f.queued[i].fault
		f.queued = slices.Delete(f.queued, i, i+1)
		return fault
	}
	if i := slices.IndexFunc(f.standing, applies); i >= 0 {
		return f.standing[i].fault
	}
	return nil
}

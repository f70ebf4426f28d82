package apir

import (
	"io"
	"log/slog"
	"net/http"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/uuid"

	"github.com/apir/apir/internal/spool"
)

// A watchedQueue notes the steps on which durability rests, and is also the
// server, which answers after a second.
type watchedQueue struct {
	spool.Memory
	mu    sync.Mutex
	steps []string
}

func (q *watchedQueue) note(step string) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.steps = append(q.steps, step)
}

func (q *watchedQueue) Sync() error               { q.note("sync"); return nil }
func (q *watchedQueue) KeepReceipts([]byte) error { q.note("receipts"); return nil }
func (q *watchedQueue) Done(n int) error          { q.note("done"); return q.Memory.Done(n) }

func (q *watchedQueue) RoundTrip(*http.Request) (*http.Response, error) {
	time.Sleep(time.Second)
	body := `{"recorded":1,"events":[{"sequence":2,"chain_hash":"` + Hash("").String() + `"}]}`
	return &http.Response{StatusCode: http.StatusCreated, Body: io.NopCloser(strings.NewReader(body))}, nil
}

func TestRecorderOrderOfWrites(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q := &watchedQueue{Memory: spool.Memory{Limit: minSpoolBytes}}
		client, err := NewClient(ClientOptions{BaseURL: "http://localhost", APIKey: "key", HTTPClient: &http.Client{Transport: q}})
		if err != nil {
			t.Fatal(err)
		}
		r := startRecorder(client, uuid.NewString(), q, slog.New(slog.DiscardHandler))
		defer r.Close(t.Context())
		want := func(err error, steps string) {
			t.Helper()
			synctest.Wait()
			q.mu.Lock()
			defer q.mu.Unlock()
			if got := strings.Join(q.steps, " "); got != steps || err != nil {
				t.Errorf("got %q and %v, want %q", got, err, steps)
			}
			q.steps = nil
		}
		time.Sleep(time.Minute)
		want(nil, "sync")
		want(r.Record(t.Context(), Event{Type: EventAction, Summary: "s"}), "")
		time.Sleep(100 * time.Millisecond)
		want(nil, "sync")
		want(r.Flush(t.Context()), "sync receipts done")
	})
}

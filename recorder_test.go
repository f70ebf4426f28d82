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
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/apir/apir"
	"github.com/apir/apir/apirtest"
)

// A bubble is a rig reached without a socket, so that it can run on synctest's
// clock and an hour of back-off takes no time.
type bubble struct {
	*rig
	t   *testing.T
	dir string
	log bytes.Buffer

	mu       sync.Mutex
	script   []apirtest.Fault
	always   apirtest.Fault
	requests []bubbleRequest
}

type bubbleRequest struct {
	at     time.Time
	events int
}

func inBubble(t *testing.T, test func(*testing.T, *bubble)) {
	b := &bubble{rig: newRig(t), dir: filepath.Join(t.TempDir(), "spool")}
	handlers := make(chan http.Handler, 1)
	b.Script("/", func(_ http.ResponseWriter, _ *http.Request, next http.Handler) { handlers <- next })
	_, _ = b.client.Keys(t.Context())
	server := <-handlers

	transport := offlineTransport(func(r *http.Request) (resp *http.Response, err error) {
		body, _ := io.ReadAll(r.Body)
		r.Body = io.NopCloser(bytes.NewReader(body))
		b.mu.Lock()
		b.requests = append(b.requests, bubbleRequest{time.Now(), bytes.Count(body, []byte(`"summary"`))})
		fault := b.always
		if len(b.script) > 0 {
			fault, b.script = b.script[0], b.script[1:]
		}
		b.mu.Unlock()
		defer func() {
			if recover() != nil {
				resp, err = nil, io.ErrUnexpectedEOF
			}
		}()
		w := httptest.NewRecorder()
		if fault == nil {
			server.ServeHTTP(w, r)
		} else {
			fault(w, r, server)
		}
		return w.Result(), nil
	})
	b.client = clientFor(t, apir.ClientOptions{BaseURL: b.URL, APIKey: b.APIKey, HTTPClient: &http.Client{Transport: transport}})
	synctest.Test(t, func(t *testing.T) {
		b.t = t
		test(t, b)
	})
}

// misbehave has the next requests meet script, and those after it always.
func (b *bubble) misbehave(always apirtest.Fault, script ...apirtest.Fault) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.always, b.script = always, script
}

func (b *bubble) seen() []bubbleRequest {
	b.mu.Lock()
	defer b.mu.Unlock()
	return slices.Clone(b.requests)
}

func (b *bubble) open(opts apir.RecorderOptions) *apir.Recorder {
	b.t.Helper()
	if opts.AgentID == "" {
		opts.AgentID = b.agent
	}
	if opts.Dir == "" && !opts.MemoryOnly {
		opts.Dir = b.dir
	}
	opts.Logger = slog.New(slog.NewTextHandler(&b.log, nil))
	rec, err := apir.OpenRecorder(b.client, opts)
	if err != nil {
		b.t.Fatal(err)
	}
	b.t.Cleanup(func() { _ = rec.Close(deadlineIn(b.t, 0)) })
	return rec
}

// backlog leaves n events in the spool, so that batches fall predictably.
func (b *bubble) backlog(n int) {
	b.t.Helper()
	b.misbehave(apirtest.Hang())
	rec := b.open(apir.RecorderOptions{})
	recordSteps(b.t, rec, 0, n)
	wantUndelivered(b.t, rec.Close(deadlineIn(b.t, time.Second)), n, 0)
	b.misbehave(nil)
	b.requests = nil
	time.Sleep(2 * time.Minute)
}

func (b *bubble) wantLog(want []string) {
	b.t.Helper()
	if diff := cmp.Diff(want, b.summaries()); diff != "" {
		b.t.Errorf("log book: %s", diff)
	}
}

func deadlineIn(t testing.TB, d time.Duration) context.Context {
	ctx, cancel := context.WithTimeout(context.Background(), d)
	t.Cleanup(cancel)
	return ctx
}

func recordSteps(t testing.TB, rec *apir.Recorder, from, to int) {
	t.Helper()
	for _, e := range stepEvents(from, to) {
		if err := rec.Record(t.Context(), e); err != nil {
			t.Fatal(err)
		}
	}
}

func wantDelivered(t testing.TB, finish func(context.Context) error) {
	t.Helper()
	if err := finish(deadlineIn(t, time.Hour)); err != nil {
		t.Fatal(err)
	}
}

func wantUndelivered(t testing.TB, err error, pending, aside int) {
	t.Helper()
	if e, ok := errors.AsType[*apir.UndeliveredError](err); !ok || e.Pending != pending || e.SetAside != aside {
		t.Fatalf("got %v, want %d pending and %d set aside", err, pending, aside)
	}
}

func spoolFile(t testing.TB, dir, name string) []byte {
	t.Helper()
	data, err := os.ReadFile(filepath.Join(dir, name))
	if err != nil {
		t.Fatal(err)
	}
	return data
}

func spoolReceipts(t testing.TB, dir string) []apir.Receipt {
	t.Helper()
	receipts, err := apir.ReadReceipts(bytes.NewReader(spoolFile(t, dir, "receipts.jsonl")))
	if err != nil {
		t.Fatal(err)
	}
	return receipts
}

// refusing answers for any request that holds text.
func refusing(text string, answer apirtest.Fault) apirtest.Fault {
	return func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		body, _ := io.ReadAll(r.Body)
		if r.Body = io.NopCloser(bytes.NewReader(body)); bytes.Contains(body, []byte(text)) {
			answer(w, r, next)
		} else {
			next.ServeHTTP(w, r)
		}
	}
}

func TestRecorderDelivers(t *testing.T) {
	for _, memory := range []bool{false, true} {
		inBubble(t, func(t *testing.T, b *bubble) {
			rec := b.open(apir.RecorderOptions{MemoryOnly: memory})
			recordSteps(t, rec, 0, 120)
			if err := rec.Record(deadlineIn(t, 0), stepEvents(120, 121)[0]); err != nil {
				t.Fatalf("with a context that has ended: %v", err)
			}
			wantDelivered(t, rec.Close)
			wantDelivered(t, rec.Close)
			b.wantLog(stepNames(0, 121))

			stats := rec.Stats()
			if stats != (apir.RecorderStats{Accepted: 121, Delivered: 121, Head: stats.Head}) || stats.Head.ChainHash != b.Entries(b.agent)[121].ChainHash {
				t.Errorf("%+v", stats)
			}
			if rec.Record(t.Context(), stepEvents(0, 1)[0]) == nil {
				t.Error("a closed recorder took an event")
			}
			if memory {
				return
			}
			if receipts := spoolReceipts(t, b.dir); len(receipts) != 121 || receipts[120] != stats.Head {
				t.Errorf("%d receipts", len(receipts))
			}
			wantDelivered(t, b.open(apir.RecorderOptions{}).Close)
			b.wantLog(stepNames(0, 121))
		})
	}
}

func TestRecorderMarksData(t *testing.T) {
	inBubble(t, func(t *testing.T, b *bubble) {
		rec := b.open(apir.RecorderOptions{})
		record := func(data any) error {
			return rec.Record(t.Context(), apir.Event{Type: apir.EventAction, Summary: "s", Data: data})
		}
		sized := func(n int) any { return map[string]string{"k": strings.Repeat("x", n-len(`{"k":""}`))} }
		if err := record(sized(8103)); !errors.Is(err, apir.ErrLimit) || !strings.Contains(err.Error(), "8102") {
			t.Errorf("no room for the marker: %v", err)
		}
		if err := record(map[string]any{"_event": nil}); !errors.Is(err, apir.ErrMalformed) {
			t.Errorf("the marker's name: %v", err)
		}
		if err := errors.Join(record(sized(8102)), record(nil)); err != nil {
			t.Fatal(err)
		}
		wantDelivered(t, rec.Close)
		entries := b.Entries(b.agent)
		first, second := markerOf(t, entries[1]), markerOf(t, entries[2])
		if first.ID == second.ID || !first.At.Equal(time.Now()) {
			t.Errorf("markers %v and %v", first, second)
		}
	})
}

func TestRecorderKeepsWithinRate(t *testing.T) {
	inBubble(t, func(t *testing.T, b *bubble) {
		// Two agents share the key, and a slow request is counted when it lands.
		b.misbehave(nil, nil, apirtest.Slow(20*time.Second), apirtest.LostAnswer())
		start := time.Now()
		one, two := b.open(apir.RecorderOptions{}), b.open(apir.RecorderOptions{AgentID: b.NewAgent("two"), MemoryOnly: true})
		recordSteps(t, one, 0, 1000)
		recordSteps(t, two, 0, 1000)
		wantDelivered(t, one.Close)
		wantDelivered(t, two.Close)

		requests := b.seen()
		for i, first := range requests {
			total := 0
			for _, r := range requests[i:] {
				if r.at.Sub(first.at) <= time.Minute {
					total += r.events
				}
			}
			if total > 600 {
				t.Fatalf("%d events in the minute from %v", total, first.at)
			}
		}
		if took, retries := time.Since(start), one.Stats().Retries+two.Stats().Retries; took > 210*time.Second || retries != 1 {
			t.Errorf("took %v and %d retries", took, retries)
		}
	})
}

func TestRecorderBacksOff(t *testing.T) {
	inBubble(t, func(t *testing.T, b *bubble) {
		b.backlog(60)
		b.misbehave(apirtest.Outage())
		rec := b.open(apir.RecorderOptions{})
		time.Sleep(time.Hour)
		requests, gaps := b.seen(), map[time.Duration]bool{}
		for i := 1; i < len(requests); i++ {
			gap, most := requests[i].at.Sub(requests[i-1].at), min(100*time.Millisecond<<min(i-1, 20), time.Minute)
			if gaps[gap] = true; gap < most/2 || gap > most || i > 1 && requests[i].events != 1 {
				t.Fatalf("attempt %d came after %v with %d events", i, gap, requests[i].events)
			}
		}
		if stats := rec.Stats(); len(gaps) < 60 || stats.Pending != 60 || !errors.Is(stats.Err, apir.ErrOutcomeUnknown) {
			t.Errorf("%d different waits, %+v", len(gaps), stats)
		}

		b.misbehave(nil)
		if err := rec.Close(deadlineIn(t, time.Second)); err != nil || rec.Stats().Err != nil {
			t.Fatalf("Close sat out the back-off: %v", err)
		}
		b.wantLog(stepNames(0, 60))
		if log := b.log.String(); !strings.Contains(log, "delivery failed") || !strings.Contains(log, "delivery has resumed") {
			t.Error(log)
		}
	})
}

func TestRecorderHonoursRetryAfter(t *testing.T) {
	for _, date := range []bool{false, true} {
		inBubble(t, func(t *testing.T, b *bubble) {
			header := "300"
			if date {
				header = time.Now().Add(300 * time.Second).UTC().Format(http.TimeFormat)
			}
			b.misbehave(nil, apirtest.RateLimited(header))
			rec := b.open(apir.RecorderOptions{})
			recordSteps(t, rec, 0, 1)
			synctest.Wait()
			wantDelivered(t, rec.Flush)
			if r := b.seen(); len(r) != 2 || r[1].at.Sub(r[0].at) != 300*time.Second {
				t.Errorf("requests: %v", r)
			}
		})
	}
}

func TestRecorderRecovers(t *testing.T) {
	all := stepNames(0, 10)
	for name, test := range map[string]struct {
		script []apirtest.Fault
		want   []string
	}{
		"207":                {[]apirtest.Fault{apirtest.Partial(3), apirtest.Partial(0), apirtest.Partial(2)}, all},
		"lost answer":        {[]apirtest.Fault{apirtest.LostAnswer()}, slices.Concat(all, all)},
		"hung":               {[]apirtest.Fault{apirtest.Hang()}, all},
		"a proxy's page":     {[]apirtest.Fault{answerWith(200, "<html>")}, all},
		"a proxy's refusals": {slices.Repeat([]apirtest.Fault{answerWith(400, "<html>")}, 5), all},
		"too large":          {[]apirtest.Fault{answerWith(413, "<html>")}, all},
		"redirect":           {[]apirtest.Fault{answerWith(308, "", "Location", "/elsewhere")}, all},
		"count disagrees":    {[]apirtest.Fault{answerWith(201, `{"recorded":9}`)}, all},
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, func(t *testing.T, b *bubble) {
				b.backlog(10)
				b.misbehave(nil, test.script...)
				wantDelivered(t, b.open(apir.RecorderOptions{}).Close)
				b.wantLog(test.want)
				if receipts := spoolReceipts(t, b.dir); receipts[len(receipts)-1].Sequence != int64(len(test.want)+1) {
					t.Errorf("receipts: %v", receipts)
				}
			})
		})
	}
}

func TestRecorderSetsAsideOnlyTheRefusedEvent(t *testing.T) {
	inBubble(t, func(t *testing.T, b *bubble) {
		b.backlog(120)
		b.misbehave(refusing(`"step 37"`, answerWith(400, `{"error":"not that one"}`)))
		rec := b.open(apir.RecorderOptions{})
		err := rec.Flush(t.Context())
		wantUndelivered(t, err, 0, 1)
		wantDelivered(t, rec.Close)
		b.wantLog(slices.Concat(stepNames(0, 37), stepNames(38, 120)))
		aside := string(spoolFile(t, b.dir, "set-aside.jsonl"))
		for _, text := range []string{err.Error(), aside, b.log.String()} {
			if !strings.Contains(text, "not that one") {
				t.Errorf("no reason in %s", text)
			}
		}
		if strings.Count(aside, "\n") != 1 || !strings.Contains(aside, `"summary":"step 37"`) || len(b.seen()) != 1+50+2 {
			t.Errorf("%d requests; set aside: %s", len(b.seen()), aside)
		}
	})
}

func TestRecorderSlowsDownWhenAllIsRefused(t *testing.T) {
	inBubble(t, func(t *testing.T, b *bubble) {
		b.backlog(500)
		b.misbehave(answerWith(400, `{"error":"no"}`))
		rec := b.open(apir.RecorderOptions{})
		time.Sleep(10 * time.Minute)
		if stats := rec.Stats(); stats.SetAside <= 50 || stats.SetAside > 90 {
			t.Errorf("%+v", stats)
		}
	})
}

func TestRecorderKeepsEverythingForABadKey(t *testing.T) {
	for _, status := range []int{401, 403, 404} {
		inBubble(t, func(t *testing.T, b *bubble) {
			b.misbehave(answerWith(status, `{"error":"no"}`))
			rec := b.open(apir.RecorderOptions{})
			recordSteps(t, rec, 0, 70)
			time.Sleep(time.Hour)
			err := rec.Close(context.Background())
			if wantUndelivered(t, err, 70, 0); !errors.Is(err, apir.ErrRefused) {
				t.Error(err)
			}
			b.misbehave(nil)
			wantDelivered(t, b.open(apir.RecorderOptions{}).Close)
			b.wantLog(stepNames(0, 70))
		})
	}
}

func TestRecorderKeepsDeadlines(t *testing.T) {
	inBubble(t, func(t *testing.T, b *bubble) {
		release := make(chan struct{})
		defer close(release)
		b.misbehave(func(http.ResponseWriter, *http.Request, http.Handler) { <-release }) // deaf to cancellation
		rec := b.open(apir.RecorderOptions{})
		recordSteps(t, rec, 0, 3)
		for want, finish := range []func(context.Context) error{rec.Flush, rec.Close} {
			start := time.Now()
			err := finish(deadlineIn(t, 5*time.Second))
			if wantUndelivered(t, err, 3, 0); !errors.Is(err, context.DeadlineExceeded) || time.Since(start) != time.Duration(5+want)*time.Second {
				t.Errorf("after %v: %v", time.Since(start), err)
			}
		}
	})
}

func TestRecorderFull(t *testing.T) {
	for _, memory := range []bool{false, true} {
		inBubble(t, func(t *testing.T, b *bubble) {
			b.misbehave(apirtest.Outage())
			rec := b.open(apir.RecorderOptions{MemoryOnly: memory, MaxBytes: 16 << 10})
			var err error
			for i := 0; err == nil; i++ {
				err = rec.Record(t.Context(), stepEvents(i, i+1)[0])
			}
			stats := rec.Stats()
			if !errors.Is(err, apir.ErrSpoolFull) || stats.PendingBytes > 16<<10 || stats.PendingBytes < 15<<10 {
				t.Fatalf("%v with %+v", err, stats)
			}
			b.misbehave(nil)
			wantDelivered(t, rec.Flush)
			recordSteps(t, rec, stats.Pending, stats.Pending+1)
			wantDelivered(t, rec.Close)
			b.wantLog(stepNames(0, stats.Pending+1))
		})
	}
}

func TestRecorderPassesDamage(t *testing.T) {
	inBubble(t, func(t *testing.T, b *bubble) {
		b.backlog(10)
		const name = "events-00000001.log"
		damaged := bytes.Replace(spoolFile(t, b.dir, name), []byte("step 4"), []byte("step 9"), 1)
		if err := os.WriteFile(filepath.Join(b.dir, name), append(damaged, `? 0123`...), 0o600); err != nil {
			t.Fatal(err)
		}
		wantUndelivered(t, b.open(apir.RecorderOptions{}).Close(t.Context()), 0, 1)
		b.wantLog(slices.Concat(stepNames(0, 4), stepNames(5, 10)))
		if aside := spoolFile(t, b.dir, "set-aside.jsonl"); !bytes.Contains(aside, []byte("damaged_base64")) || !strings.Contains(b.log.String(), "unfinished write") {
			t.Errorf("set aside: %s\nlog: %s", aside, &b.log)
		}
	})
}

func TestRecorderWhenItsFilesCannotBeWritten(t *testing.T) {
	inBubble(t, func(t *testing.T, b *bubble) {
		rec := b.open(apir.RecorderOptions{})
		receipts, aside := filepath.Join(b.dir, "receipts.jsonl"), filepath.Join(b.dir, "set-aside.jsonl")
		if err := errors.Join(os.Mkdir(receipts, 0o700), os.Mkdir(aside, 0o700)); err != nil {
			t.Fatal(err)
		}
		b.misbehave(refusing(`"step 3"`, answerWith(400, `{"error":"no"}`)))
		recordSteps(t, rec, 0, 3)
		if err := rec.Flush(t.Context()); !strings.Contains(fmt.Sprint(err), "receipts cannot be stored") {
			t.Errorf("got %v", err)
		}
		recordSteps(t, rec, 3, 4)
		wantUndelivered(t, rec.Flush(deadlineIn(t, time.Minute)), 1, 0)

		if err := errors.Join(os.Remove(receipts), os.Remove(aside)); err != nil {
			t.Fatal(err)
		}
		wantUndelivered(t, rec.Close(t.Context()), 0, 1)
		if b.wantLog(stepNames(0, 3)); len(spoolReceipts(t, b.dir)) != 3 {
			t.Error("receipts were lost")
		}
	})
}

func TestOpenRecorderRefuses(t *testing.T) {
	inBubble(t, func(t *testing.T, b *bubble) {
		refused := func(want string, opts apir.RecorderOptions) {
			t.Helper()
			if _, err := apir.OpenRecorder(b.client, opts); !strings.Contains(fmt.Sprint(err), want) {
				t.Errorf("got %v, want %q", err, want)
			}
		}
		refused("either Dir", apir.RecorderOptions{AgentID: b.agent})
		refused("either Dir", apir.RecorderOptions{AgentID: b.agent, Dir: b.dir, MemoryOnly: true})
		refused("not a UUID", apir.RecorderOptions{AgentID: "bot", Dir: b.dir})
		refused("MaxBytes", apir.RecorderOptions{AgentID: b.agent, Dir: b.dir, MaxBytes: -1})
		rec := b.open(apir.RecorderOptions{})
		refused("another recorder has it open", apir.RecorderOptions{AgentID: b.agent, Dir: b.dir})
		wantDelivered(t, rec.Close)
		refused("belongs to agent", apir.RecorderOptions{AgentID: b.NewAgent("other"), Dir: b.dir})
		b.open(apir.RecorderOptions{})
	})
}

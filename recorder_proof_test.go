package apir_test

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"math/rand/v2"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/google/go-cmp/cmp"

	"github.com/apir/apir"
	"github.com/apir/apir/apirtest"
)

type eventMarker struct {
	ID string    `json:"id"`
	At time.Time `json:"at"`
}

func markerOf(t testing.TB, e apir.Entry) eventMarker {
	t.Helper()
	var data struct {
		Marker eventMarker `json:"_event"`
	}
	if err := json.Unmarshal(e.Data, &data); err != nil || data.Marker.ID == "" {
		t.Fatalf("entry %d has no marker: %s (%v)", e.Sequence, e.Data, err)
	}
	return data.Marker
}

// firstArrivals lists the summaries without marked repeats, and counts those.
func (r *rig) firstArrivals(t testing.TB) (summaries []string, repeats int) {
	t.Helper()
	seen := map[string]string{}
	for _, e := range r.Entries(r.agent)[1:] {
		id, content := markerOf(t, e).ID, *e.Summary+string(e.Data)
		switch seen[id] {
		case "":
			seen[id], summaries = content, append(summaries, *e.Summary)
		case content:
			repeats++
		default:
			t.Fatalf("two events have the id %s", id)
		}
	}
	return summaries, repeats
}

// recorder opens a spool. Each has a client of its own, as after a restart.
func (r *rig) recorder(t testing.TB, dir string, log io.Writer) *apir.Recorder {
	t.Helper()
	client := clientFor(t, apir.ClientOptions{BaseURL: r.URL, APIKey: r.APIKey})
	rec, err := apir.OpenRecorder(client, apir.RecorderOptions{AgentID: r.agent, Dir: dir,
		Logger: slog.New(slog.NewTextHandler(log, &slog.HandlerOptions{Level: slog.LevelDebug}))})
	if err != nil {
		t.Fatal(err)
	}
	return rec
}

const (
	victimVariable = "APIR_TEST_VICTIM"
	victimEvents   = 30 // for each life
)

// recordUntilKilled is the process that TestRecorderSurvivesKill kills. It
// prints each event's number once Record has accepted it.
func recordUntilKilled(t *testing.T, args []string) {
	client := clientFor(t, apir.ClientOptions{BaseURL: args[0]})
	rec, err := apir.OpenRecorder(client, apir.RecorderOptions{AgentID: args[1], Dir: args[2], Logger: slog.New(slog.DiscardHandler)})
	if err != nil {
		t.Fatal(err)
	}
	first, _ := strconv.Atoi(args[3])
	for i, e := range stepEvents(first, first+victimEvents) {
		e.Data = map[string]string{"pad": strings.Repeat("x", i*250)} // so that writes cross pages
		if err := rec.Record(t.Context(), e); err != nil {
			t.Fatal(err)
		}
		fmt.Println(first + i)
		time.Sleep(time.Duration(i%4) * 500 * time.Microsecond)
	}
	_, _ = io.Copy(io.Discard, os.Stdin) // ends if the parent does
}

func TestRecorderSurvivesKill(t *testing.T) {
	if args := os.Getenv(victimVariable); args != "" {
		recordUntilKilled(t, strings.Split(args, "\n"))
		return
	}
	r, dir := newRig(t), t.TempDir()
	faults := []apirtest.Fault{
		nil, nil, nil, nil, nil, nil, apirtest.LostAnswer(), apirtest.Partial(1), apirtest.Partial(3), apirtest.Outage(),
		apirtest.RateLimited(""), apirtest.Hang(), answerWith(200, "<html>"), answerWith(401, `{"error":"no"}`),
	}
	var mu sync.Mutex
	chance := rand.New(rand.NewPCG(1, 2))
	r.Always(eventsEndpoint, func(w http.ResponseWriter, req *http.Request, next http.Handler) {
		r.Clock.Advance(time.Minute) // the rate limit is not under test
		mu.Lock()
		fault := faults[chance.IntN(len(faults))]
		mu.Unlock()
		if fault == nil {
			next.ServeHTTP(w, req)
		} else {
			fault(w, req, next)
		}
	})

	random := rand.New(rand.NewPCG(3, 4))
	var accepted []int
	for life := range 20 {
		victim := exec.Command(os.Args[0], "-test.run=^TestRecorderSurvivesKill$")
		victim.Env = append(os.Environ(), "APIR_API_KEY="+r.APIKey,
			fmt.Sprintf("%s=%s\n%s\n%s\n%d", victimVariable, r.URL, r.agent, dir, life*victimEvents))
		_, errIn := victim.StdinPipe()
		out, errOut := victim.StdoutPipe()
		if err := errors.Join(errIn, errOut, victim.Start()); err != nil {
			t.Fatal(err)
		}
		left, delay := 1+random.IntN(victimEvents), time.Duration(random.IntN(2000))*time.Microsecond
		for lines := bufio.NewScanner(out); lines.Scan(); {
			n, err := strconv.Atoi(lines.Text())
			if err != nil {
				t.Errorf("the victim said: %s", lines.Text())
			}
			accepted = append(accepted, n)
			if left--; left == 0 {
				time.Sleep(delay)
				_ = victim.Process.Kill()
			}
		}
		if err := victim.Wait(); err == nil || t.Failed() {
			t.Fatalf("life %d did not end by the kill: %v", life, err)
		}
	}
	mu.Lock()
	faults = faults[:1]
	mu.Unlock()
	wantDelivered(t, r.recorder(t, dir, io.Discard).Close)

	summaries, repeats := r.firstArrivals(t)
	var arrived []int
	for i, summary := range summaries {
		n, _ := strconv.Atoi(strings.TrimPrefix(summary, "step "))
		if i > 0 && n <= arrived[i-1] {
			t.Fatalf("step %d came after step %d, and is no marked repeat", n, arrived[i-1])
		}
		arrived = append(arrived, n)
	}
	for _, n := range accepted {
		if !slices.Contains(arrived, n) {
			t.Errorf("step %d was accepted and lost", n)
		}
	}
	entries := r.Entries(r.agent)
	for _, receipt := range spoolReceipts(t, dir) {
		if entries[receipt.Sequence-1].ChainHash != receipt.ChainHash {
			t.Errorf("a false receipt: %+v", receipt)
		}
	}
	t.Logf("%d accepted, %d arrived, %d marked repeats, %d requests", len(accepted), len(arrived), repeats, r.Requests("/"))
}

func TestRecorderConcurrentAgainstHungServer(t *testing.T) {
	r, dir := newRig(t), t.TempDir()
	hung := make(chan struct{})
	r.Script(eventsEndpoint, func(w http.ResponseWriter, req *http.Request, next http.Handler) {
		close(hung)
		apirtest.Hang()(w, req, next)
	})
	rec := r.recorder(t, dir, io.Discard)
	recordSteps(t, rec, 0, 1)
	<-hung

	const writers, each = 8, 50
	var accepted [writers][]string
	var total atomic.Int64
	var wg sync.WaitGroup
	for w := range writers {
		wg.Go(func() {
			for i := range each {
				summary := fmt.Sprintf("writer %d event %d", w, i)
				if rec.Record(t.Context(), apir.Event{Type: apir.EventAction, Summary: summary}) != nil {
					return
				}
				accepted[w] = append(accepted[w], summary)
				finish := rec.Flush
				if n := total.Add(1); n > writers*each/2 {
					finish = rec.Close
				} else if n%5 != 0 {
					continue
				}
				if _, ok := errors.AsType[*apir.UndeliveredError](finish(deadlineIn(t, time.Millisecond))); !ok {
					t.Error("nothing is said to be undelivered")
				}
				rec.Stats()
			}
		})
	}
	wg.Wait()
	wantUndelivered(t, rec.Close(context.Background()), 1+int(total.Load()), 0)

	wantDelivered(t, r.recorder(t, dir, io.Discard).Close)
	for w, want := range accepted {
		got := slices.DeleteFunc(r.summaries(), func(s string) bool { return !strings.HasPrefix(s, fmt.Sprint("writer ", w)) })
		if !slices.Equal(want, got) {
			t.Errorf("writer %d: %s", w, cmp.Diff(want, got))
		}
	}
}

func TestCanariesStayInTheProcess(t *testing.T) {
	const prompt, output = "canary-prompt", "canary-output"
	r, dir := newRig(t), t.TempDir()
	var mu sync.Mutex
	var wire, log, shown bytes.Buffer
	watch := func(fault apirtest.Fault) apirtest.Fault {
		return func(w http.ResponseWriter, req *http.Request, next http.Handler) {
			body, _ := io.ReadAll(req.Body)
			req.Body = io.NopCloser(bytes.NewReader(body))
			header := req.Header.Clone()
			header.Del("Authorization")
			mu.Lock()
			fmt.Fprintln(&wire, req.URL, header, string(body))
			mu.Unlock()
			fault(w, req, next)
		}
	}
	files := func() {
		names, _ := filepath.Glob(filepath.Join(dir, "*"))
		for _, name := range names {
			shown.Write(spoolFile(t, dir, filepath.Base(name)))
		}
	}
	echo := `{"error":"no good: Bearer ` + r.APIKey + `"}`

	r.Always("/", watch(answerWith(401, echo)))
	rec := r.recorder(t, dir, &log)
	for _, e := range stepEvents(0, 2) {
		e.Input, e.Output = apir.Hash(prompt), apir.Hash(output)
		if err := rec.Record(t.Context(), e); err != nil {
			t.Fatal(err)
		}
	}
	err := rec.Close(t.Context())
	fmt.Fprintf(&shown, "%v %+v %+v %#v\n", err, rec.Stats(), rec, rec)
	files()

	// One event is set aside, and the other's receipt echoes the key.
	r.Always("/", watch(func(w http.ResponseWriter, req *http.Request, next http.Handler) {
		refusing(`"step 0"`, answerWith(400, echo))(w, req, http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
			rewriting(`"id":"`, `"id":"`+r.APIKey)(w, req, next)
		}))
	}))
	err = r.recorder(t, dir, &log).Close(t.Context())
	wantUndelivered(t, err, 0, 1)
	fmt.Fprintln(&shown, err)
	files()

	mu.Lock()
	defer mu.Unlock()
	for place, test := range map[string]struct{ text, holds string }{
		"requests":         {wire.String(), apir.Hash(prompt).String()},
		"log":              {log.String(), "no good"},
		"files and errors": {shown.String(), apir.Hash(output).String()},
	} {
		if strings.Contains(test.text, "canary-") || strings.Contains(test.text, r.APIKey) || !strings.Contains(test.text, test.holds) {
			t.Errorf("%s: %s", place, test.text)
		}
	}
}

func TestReceiptsExposeACutOrReplacedTail(t *testing.T) {
	for _, replacements := range []int{0, 2, 5} {
		r, dir := newRig(t), t.TempDir()
		rec := r.recorder(t, dir, io.Discard)
		recordSteps(t, rec, 0, 5)
		wantDelivered(t, rec.Close)
		saved := apir.ExportOptions{Receipts: spoolReceipts(t, dir)}
		if err := r.verifyExport(t, saved); err != nil {
			t.Fatalf("the true record: %v", err)
		}

		errCut := r.Tamper(r.agent, r.Entries(r.agent)[:4])
		_, errSend := r.client.Send(t.Context(), r.agent, stepEvents(100, 100+replacements)...)
		if err := errors.Join(errCut, errSend, r.Stamp(), r.verifyExport(t, apir.ExportOptions{})); err != nil {
			t.Fatalf("without receipts the rewrite should pass: %v", err)
		}
		if e, ok := errors.AsType[*apir.Error](r.verifyExport(t, saved)); !ok || e.Report.Verdict != apir.Failed {
			t.Errorf("two entries gave way to %d, and the receipts gave %v", replacements, e)
		}
	}
}

func TestReportNotesResentEvent(t *testing.T) {
	r := newRig(t)
	r.Script(eventsEndpoint, apirtest.LostAnswer())
	rec := r.recorder(t, t.TempDir(), io.Discard)
	recordSteps(t, rec, 0, 1)
	wantDelivered(t, rec.Close)
	report, err := apir.VerifyChain(r.Entries(r.agent), apir.ChainOptions{})
	if err != nil || !slices.ContainsFunc(report.Notes, func(f apir.Finding) bool { return strings.Contains(f.Code, "repeat") }) {
		t.Errorf("notes %+v, error %v", report.Notes, err)
	}
}

// BenchmarkRecord is an agent's whole cost for a call with 1 KB in and out:
// hashing, checking and the write to the spool, with syncs running beside it.
func BenchmarkRecord(b *testing.B) {
	type call struct {
		Tool    string `json:"tool"`
		Outcome string `json:"outcome"`
		Millis  int    `json:"duration_ms"`
	}
	input, output := strings.Repeat("i", 1024), bytes.Repeat([]byte("o"), 1024)
	for _, where := range []string{"spool", "memory"} {
		b.Run(where, func(b *testing.B) {
			r := newRig(b)
			r.Always("/", apirtest.Hang())
			opts := apir.RecorderOptions{AgentID: r.agent, MemoryOnly: where == "memory", MaxBytes: 1 << 40}
			if !opts.MemoryOnly {
				opts.Dir = b.TempDir()
			}
			rec, err := apir.OpenRecorder(r.client, opts)
			if err != nil {
				b.Fatal(err)
			}
			b.ReportAllocs()
			for b.Loop() {
				if err := rec.Record(b.Context(), apir.Event{
					Type: apir.EventToolCall, Summary: "Called search",
					Input: apir.Hash(input), Output: apir.Hash(output), Data: call{"search", "success", 12},
				}); err != nil {
					b.Fatal(err)
				}
			}
			wantUndelivered(b, rec.Close(deadlineIn(b, 0)), b.N, 0)
		})
	}
}

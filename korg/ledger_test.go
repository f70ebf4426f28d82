package korg_test

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/gofrs/flock"
	"golang.org/x/text/encoding/unicode"

	"github.com/apir/apir"
	"github.com/apir/apir/korg"
)

var (
	noKeys  korg.WriterOptions
	anyTool = korg.Call{Agent: "a", Tool: "t"}
)

func tempLedger(t testing.TB, content string) string {
	path := filepath.Join(t.TempDir(), "ledger.jsonl")
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func open(t testing.TB, path string, opts korg.WriterOptions) *korg.Ledger {
	t.Helper()
	l, err := korg.Open(t.Context(), path, opts)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { l.Close() })
	return l
}

func contents(path string) string { return string(must(os.ReadFile(path))) }

func addTo(path, text string) {
	f := must(os.OpenFile(path, os.O_WRONLY|os.O_APPEND, 0))
	defer f.Close()
	must(f.WriteString(text))
}

func TestLedgerResumes(t *testing.T) {
	plain, _ := ledgerOf(2, noKeys)
	for name, c := range map[string]struct {
		content string
		keys    korg.WriterOptions
		opts    korg.Options
		next    int64
	}{
		"empty":             {next: 1},
		"golden, signed":    {contents("testdata/signed.jsonl"), korg.WriterOptions{SigningKey: key}, korg.Options{PublicKey: public}, 4},
		"golden, keyed":     {contents("testdata/keyed.jsonl"), korg.WriterOptions{HMACKey: secret}, korg.Options{HMACKey: secret}, 4},
		"no last line feed": {content: strings.TrimSpace(plain), next: 3},
		"saved on Windows":  {content: "\ufeff" + strings.ReplaceAll(plain, "\n", "\r\n") + "\r\n ", next: 3},
		"disordered":        {content: chainOf(`{PREV,"seq_id":2}`, `{PREV,"seq_id":1}`), next: 3},
	} {
		path := tempLedger(t, c.content)
		first, second := open(t, path, c.keys), open(t, path, c.keys)
		for i, l := range []*korg.Ledger{first, second, first} {
			tip := must(l.Append(t.Context(), anyTool))
			c.opts.Heads = []string{tip.Hash}
			if got := outcome(verify(t, contents(path), c.opts)); got != "Verified" || tip.SeqID != c.next+int64(i) {
				t.Errorf("%s: event %d is %s", name, tip.SeqID, got)
			}
		}
		if !strings.HasPrefix(contents(path), c.content) {
			t.Errorf("%s: the old content changed", name)
		}
	}
}

func TestLedgerLeavesOtherFilesAlone(t *testing.T) {
	plain, _ := ledgerOf(2, noKeys)
	signed, keyed := contents("testdata/signed.jsonl"), contents("testdata/keyed.jsonl")
	for name, c := range map[string]struct {
		content string
		keys    korg.WriterOptions
		want    error
	}{
		"tampered":           {replace(plain, "Edit", "Exit"), noKeys, apir.ErrTampered},
		"tampered and torn":  {replace(plain, "Edit", "Exit") + `{"a`, noKeys, apir.ErrTampered},
		"torn in the middle": {`{"a` + "\n" + plain, noKeys, apir.ErrMalformed},
		"text at the end":    {plain + "notes", noKeys, apir.ErrMalformed},
		"not JSON":           {"shopping list", noKeys, apir.ErrMalformed},
		"array":              {sortMembers(asArray(plain)), noKeys, apir.ErrMalformed},
		"certificate":        {contents("testdata/certificate.json"), noKeys, apir.ErrMalformed},
		"UTF-16":             {must(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(plain)), noKeys, apir.ErrMalformed},
		"endless last line":  {plain + `{"a":"` + strings.Repeat("x", 4<<20), noKeys, apir.ErrLimit},
		"HMAC key missing":   {keyed, noKeys, apir.ErrTampered},
		"HMAC key needless":  {plain, korg.WriterOptions{HMACKey: secret}, apir.ErrTampered},
		"signer missing":     {signed, noKeys, apir.ErrUnknownKey},
		"signer needless":    {plain, korg.WriterOptions{SigningKey: key}, apir.ErrUnknownKey},
		"other signer":       {signed, korg.WriterOptions{SigningKey: otherKey}, apir.ErrUnknownKey},
	} {
		path := tempLedger(t, c.content)
		if _, err := korg.Open(t.Context(), path, c.keys); !errors.Is(err, c.want) || contents(path) != c.content {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestTornLineIsSetAside(t *testing.T) {
	ledger := chainOf(`{PREV,"seq_id":1}`)
	const line = `{"a":["é😀\ud83d\ude00",true,-1.5]}`
	fragments := []string{"\x00\x00\x00", `{"a":` + "\x00\x00"}
	for n := 1; n < len(line); n++ {
		fragments = append(fragments, line[:n])
	}
	for i, fragment := range fragments {
		before := []string{ledger, ledger, ""}[i%3]
		path := tempLedger(t, before)
		var l *korg.Ledger
		if i%2 == 0 { // another writer crashes while this one has the ledger open
			l = open(t, path, noKeys)
		}
		if addTo(path, fragment); l == nil {
			l = open(t, path, noKeys)
		}
		tip := must(l.Append(t.Context(), anyTool))
		if got := outcome(verify(t, contents(path), korg.Options{Heads: []string{tip.Hash}})); got != "Verified" {
			t.Fatalf("%q: %s", fragment, got)
		}
		record := events(t, contents(path))[len(lines(before))]
		if record.Tool != "torn_line_set_aside" || record.Payloads[0].SHA256 != apir.Hash(fragment).String() ||
			contents(filepath.Join(filepath.Dir(path), record.Payloads[0].Label)) != fragment {
			t.Errorf("%q is recorded as %s", fragment, record.JSON)
		}
	}
}

func TestLedgerNoticesChanges(t *testing.T) {
	plain, _ := ledgerOf(3, noKeys)
	start := strings.TrimSpace(strings.Join(lines(plain)[:2], ""))
	for want, change := range map[string]func(path string) error{
		"was cut":       func(path string) error { return os.Truncate(path, int64(len(lines(plain)[0]))) },
		"was replaced":  func(path string) error { return os.Rename(tempLedger(t, plain), path) },
		"added after":   func(path string) error { addTo(path, "\n"+lines(plain)[0]); return nil },
		"the last line": func(path string) error { addTo(path, lines(plain)[2]); return nil },
	} {
		path := tempLedger(t, start)
		l := open(t, path, noKeys)
		if err := change(path); err != nil {
			continue // Windows does not let an open file be replaced
		}
		changed := contents(path)
		for range 2 {
			if _, err := l.Append(t.Context(), anyTool); err == nil || !strings.Contains(err.Error(), want) || contents(path) != changed {
				t.Errorf("want %q, got %v", want, err)
			}
		}
	}
}

func TestClockNeverRunsBackwards(t *testing.T) {
	path := tempLedger(t, chainOf(`{"metadata":{"emitted_at":{"logical":4,"physical":9000000000000}},PREV,"seq_id":1}`))
	l := open(t, path, noKeys)
	for _, logical := range []string{"5", "6"} {
		must(l.Append(t.Context(), korg.Call{Agent: "a", Tool: "t", Metadata: new(korg.Metadata)}))
		if !strings.Contains(contents(path), `"logical":`+logical+`,"physical":9000000000000`) {
			t.Errorf("no tick %s in %s", logical, contents(path))
		}
	}
}

func TestLockAndClose(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("the lock is a file of its own, and there are no modes")
	}
	path := filepath.Join(t.TempDir(), "new.jsonl")
	l := open(t, path, noKeys)
	if mode := must(os.Stat(path)).Mode().Perm(); mode != 0o600 {
		t.Errorf("mode %v", mode)
	}
	other := flock.New(path)
	must(other.TryLock())
	ctx, cancel := context.WithTimeout(t.Context(), 10*time.Millisecond)
	defer cancel()
	if _, err := l.Append(ctx, anyTool); !errors.Is(err, context.DeadlineExceeded) || contents(path) != "" {
		t.Errorf("under another's lock: %v", err)
	}
	other.Close()
	if _, err := l.Append(ctx, anyTool); err != nil {
		t.Errorf("with nothing to wait for: %v", err)
	}
	if err := errors.Join(l.Close(), l.Close()); err != nil {
		t.Error(err)
	}
	if _, err := l.Append(t.Context(), anyTool); !errors.Is(err, os.ErrClosed) {
		t.Errorf("after Close: %v", err)
	}
}

// Processes with several goroutines each append until they are killed. Every
// event that one of them saw acknowledged must be in the one chain.
func TestKilledWritersShareALedger(t *testing.T) {
	const variable = "KORG_TEST_LEDGER"
	if path := os.Getenv(variable); path != "" {
		l := open(t, path, noKeys)
		var wg sync.WaitGroup
		for range 3 {
			wg.Go(func() {
				for {
					fmt.Println(must(l.Append(t.Context(), anyTool)).Hash)
					time.Sleep(time.Millisecond)
				}
			})
		}
		wg.Wait()
	}
	path := tempLedger(t, "")
	acknowledged := make([][]string, 3)
	var wg sync.WaitGroup
	for i := range acknowledged {
		child := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
		child.Env, child.Stderr = append(os.Environ(), variable+"="+path), os.Stderr
		out := bufio.NewScanner(must(child.StdoutPipe()))
		if err := child.Start(); err != nil {
			t.Fatal(err)
		}
		wg.Go(func() {
			for len(acknowledged[i]) < 20+7*i && out.Scan() {
				acknowledged[i] = append(acknowledged[i], out.Text())
			}
			_, _ = child.Process.Kill(), child.Wait()
		})
	}
	wg.Wait()
	open(t, path, noKeys)
	heads := slices.Concat(acknowledged...)
	if got := outcome(verify(t, contents(path), korg.Options{Heads: heads})); got != "Verified" || len(heads) != 81 {
		t.Errorf("%d acknowledged: %s", len(heads), got)
	}
}

func TestSink(t *testing.T) {
	path := tempLedger(t, "")
	sink := open(t, path, noKeys).Sink("agent:demo")
	search := apir.WrapTool(sink, "search", func(ctx context.Context, q string) (string, error) {
		return "canary answer", ctx.Err()
	}, apir.ToolOptions[string]{
		OnError: func(err error) { t.Error(err) },
		Gate: func(_ context.Context, q string) error {
			if q == "" {
				return errors.New("canary refusal")
			}
			return nil
		},
	})
	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	must(search(t.Context(), "canary prompt"))
	_, _ = search(cancelled, "canary prompt")
	_, _ = search(t.Context(), "")
	if err := errors.Join(
		sink.Record(cancelled, apir.Event{Type: apir.EventError, Summary: "s"}),
		sink.Record(cancelled, apir.Event{Type: apir.EventAction, Summary: "s", Data: map[string]float64{"duration_ms": 7, "score": 0.5}}),
	); err != nil {
		t.Fatal(err)
	}
	if err := sink.Record(t.Context(), apir.Event{Type: apir.EventAction, Data: leaky{}}); err == nil || strings.Contains(err.Error(), "canary") {
		t.Errorf("bad data gives %v", err)
	}

	ledger, got := contents(path), ""
	all := events(t, ledger)
	for _, e := range all {
		got += fmt.Sprint(e.Tool, ":", e.Success, " ")
	}
	if got != "search:true search:false decision:false error:false action:true " || all[4].Duration != 7*time.Millisecond {
		t.Errorf("got %s, the last taking %v", got, all[4].Duration)
	}
	if !strings.Contains(string(all[0].Args), apir.Hash("canary prompt").String()) ||
		!strings.Contains(string(all[0].Result), apir.Hash("canary answer").String()) ||
		strings.Contains(ledger, "canary") || outcome(verify(t, ledger, none)) != "Consistent" {
		t.Error(ledger)
	}
}

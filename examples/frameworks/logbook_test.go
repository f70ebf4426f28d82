package frameworks

import (
	"bytes"
	"context"
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/apir/apir"
	"github.com/apir/apir/apirtest"
)

// secret is in every prompt, result and error, and must be in no entry.
const secret = "canary-7f3a"

// A logBook is a real recorder in front of apirtest.
type logBook struct {
	*apir.Recorder
	srv   *apirtest.Server
	agent string
}

func newLogBook(t *testing.T) *logBook {
	srv := apirtest.NewServer()
	t.Cleanup(srv.Close)
	agent := srv.NewAgent(t.Name())
	rec := must(apir.OpenRecorder(srv.Client(), apir.RecorderOptions{AgentID: agent, Dir: t.TempDir()}))
	t.Cleanup(func() {
		ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
		defer cancel()
		if err := rec.Close(ctx); err != nil {
			t.Error(err)
		}
	})
	return &logBook{rec, srv, agent}
}

type logged[Data any] struct {
	Data          Data
	Input, Output string
}

// calls returns the n events that should have been recorded.
func calls[Data any](t *testing.T, b *logBook, n int) (all []logged[Data]) {
	t.Helper()
	if err := b.Flush(t.Context()); err != nil {
		t.Fatal(err)
	}
	for _, e := range b.srv.Entries(b.agent)[1:] {
		if text := must(e.Canonical()); bytes.Contains(text, []byte(secret)) {
			t.Errorf("an entry holds the secret: %s", text)
		}
		var c logged[Data]
		if err := json.Unmarshal(e.Data, &c.Data); err != nil {
			t.Fatal(err)
		}
		if e.InputHash != nil {
			c.Input = *e.InputHash
		}
		if e.OutputHash != nil {
			c.Output = *e.OutputHash
		}
		all = append(all, c)
	}
	if len(all) != n {
		t.Fatalf("recorded %+v, want %d events", all, n)
	}
	return all
}

func wantTool(t *testing.T, got logged[apir.ToolCall], tool string, outcome apir.Outcome, input, output string) {
	t.Helper()
	if got.Data.Tool != tool || got.Data.Outcome != outcome || got.Input != input || got.Output != output {
		t.Errorf("recorded %+v, want %s %s with input %q and output %q", got, tool, outcome, input, output)
	}
}

func hashOf(v any) string { return apir.Hash(must(apir.ToolBytes(v))).String() }

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

type query struct {
	Text string `json:"text"`
}

type hits struct {
	Titles []string `json:"titles"`
}

type searchError string

func (e searchError) Error() string { return string(e) }

func search(_ context.Context, q query) (hits, error) {
	if strings.HasPrefix(q.Text, "fail") {
		return hits{}, searchError("no index for " + q.Text)
	}
	return hits{[]string{"<about> " + q.Text}}, nil
}

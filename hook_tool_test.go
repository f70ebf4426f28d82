package apir_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/apir/apir"
)

// hookSecret must reach no event, and no error of the hooks' own.
const hookSecret = "canary-51c0"

// A hookSink checks each event as the endpoint would, and queues it.
type hookSink struct {
	t      *testing.T
	events chan apir.Event
	refuse func(apir.Event) error
}

func newHookSink(t *testing.T) *hookSink { return &hookSink{t: t, events: make(chan apir.Event, 100)} }

func (s *hookSink) Record(ctx context.Context, e apir.Event) error {
	if text, err := e.MarshalJSON(); err != nil || strings.Contains(string(text), hookSecret) || ctx.Err() != nil {
		s.t.Errorf("event %s: %v, context: %v", text, err, ctx.Err())
	}
	if s.refuse != nil {
		if err := s.refuse(e); err != nil {
			return err
		}
	}
	s.events <- e
	return nil
}

// want checks that exactly these events have been recorded.
func (s *hookSink) want(want ...apir.Event) {
	s.t.Helper()
	var got []apir.Event
	for len(s.events) > 0 {
		got = append(got, <-s.events)
	}
	diff := cmp.Diff(want, got, cmpopts.EquateComparable(apir.Digest{}), cmpopts.IgnoreFields(apir.Event{}, "Summary"),
		cmpopts.IgnoreFields(apir.ToolCall{}, "DurationMS", "CallID"), cmpopts.IgnoreFields(apir.HTTPCall{}, "DurationMS", "Host"))
	if diff != "" {
		s.t.Errorf("events (-want +got):\n%s", diff)
	}
}

func wrappedCall(kind apir.EventType, outcome apir.Outcome, input, output string, unhashed ...string) apir.Event {
	e := apir.Event{Type: kind, Data: apir.ToolCall{Tool: "t", Outcome: outcome, Unhashed: unhashed}}
	if input != "" {
		e.Input = apir.Hash(input)
	}
	if output != "" {
		e.Output = apir.Hash(output)
	}
	return e
}

func TestWrapToolOutcomes(t *testing.T) {
	failure := errors.New(hookSecret)
	type ending struct {
		out      string
		err      error
		panicked any
		returned bool
	}
	for name, c := range map[string]struct {
		tool    func(cancel func()) (string, error)
		outcome apir.Outcome
		want    ending
	}{
		"success":          {func(func()) (string, error) { return "out", nil }, apir.OutcomeSuccess, ending{"out", nil, nil, true}},
		"error":            {func(func()) (string, error) { return "", failure }, apir.OutcomeError, ending{"", failure, nil, true}},
		"error and output": {func(func()) (string, error) { return "part", failure }, apir.OutcomeError, ending{"part", failure, nil, true}},
		"own timeout":      {func(func()) (string, error) { return "", context.DeadlineExceeded }, apir.OutcomeError, ending{"", context.DeadlineExceeded, nil, true}},
		"cancelled":        {func(cancel func()) (string, error) { cancel(); return "", failure }, apir.OutcomeCancelled, ending{"", failure, nil, true}},
		"cancelled late":   {func(cancel func()) (string, error) { cancel(); return "out", nil }, apir.OutcomeSuccess, ending{"out", nil, nil, true}},
		"panic":            {func(func()) (string, error) { panic(failure) }, apir.OutcomePanic, ending{panicked: failure}},
		"exit":             {func(func()) (string, error) { runtime.Goexit(); return "", nil }, apir.OutcomeExited, ending{}},
	} {
		t.Run(name, func(t *testing.T) {
			sink := newHookSink(t)
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			tool := apir.WrapTool(sink, "t", func(context.Context, string) (string, error) { return c.tool(cancel) })
			var got ending
			var wg sync.WaitGroup
			wg.Go(func() {
				defer func() { got.panicked = recover() }()
				got.out, got.err = tool(ctx, hookSecret)
				got.returned = true
			})
			wg.Wait()
			if got != c.want {
				t.Errorf("the caller saw %+v, want %+v", got, c.want)
			}
			sink.want(wrappedCall(apir.EventToolCall, c.outcome, hookSecret, c.want.out))
		})
	}
}

type frameworkContext struct {
	context.Context
	user string
}

func TestWrapToolHashesBeforeTheToolMutates(t *testing.T) {
	sink := newHookSink(t)
	tool := func(ctx *frameworkContext, in map[string]int) (map[string]int, error) {
		time.Sleep(2 * time.Millisecond)
		in[ctx.user] = 2
		return in, nil
	}
	tool = apir.WrapTool(sink, "t", tool)
	sink.refuse = func(e apir.Event) error {
		if ms := e.Data.(apir.ToolCall).DurationMS; ms < 2 {
			t.Errorf("the call took %d ms, want at least 2", ms)
		}
		return nil
	}
	if _, err := tool(&frameworkContext{t.Context(), "b"}, map[string]int{"a": 1}); err != nil {
		t.Fatal(err)
	}
	sink.want(wrappedCall(apir.EventToolCall, apir.OutcomeSuccess, `{"a":1}`, `{"a":1,"b":2}`))
}

func TestWrapToolGates(t *testing.T) {
	sink, runs := newHookSink(t), 0
	denial := fmt.Errorf("%s: %w", hookSecret, &apir.Error{Report: &apir.Report{Findings: []apir.Finding{{Code: "over_cap"}}}})
	denying := func(word string) apir.ToolOptions[string] {
		return apir.ToolOptions[string]{Gate: func(_ context.Context, in string) error {
			if in == word {
				return denial
			}
			return nil
		}}
	}
	tool := apir.WrapTool(sink, "t", func(context.Context, string) (string, error) { runs++; return "out", nil },
		denying("a"), denying("b"), apir.ToolOptions[string]{RecordFirst: true})
	for _, in := range []string{"a", "b"} {
		if _, err := tool(t.Context(), in); !errors.Is(err, denial) || runs > 0 {
			t.Errorf("%s: ran %d times, with error %v", in, runs, err)
		}
		want := wrappedCall(apir.EventDecision, "", in, "")
		want.Data = apir.ToolCall{Tool: "t", Outcome: apir.OutcomeDenied, Reason: "over_cap"}
		sink.want(want)
	}
	if _, err := tool(t.Context(), "c"); err != nil || runs != 1 {
		t.Errorf("ran %d times, with error %v", runs, err)
	}
}

func TestWrapToolRecordFirst(t *testing.T) {
	sink, runs := newHookSink(t), 0
	var ids []string
	sink.refuse = func(e apir.Event) error { ids = append(ids, e.Data.(apir.ToolCall).CallID); return nil }
	tool := apir.WrapTool(sink, "t", func(context.Context, any) (string, error) {
		runs++
		sink.want(wrappedCall(apir.EventInput, apir.OutcomeStarted, "in", ""))
		return "out", nil
	}, apir.ToolOptions[any]{RecordFirst: true, OnError: func(err error) { t.Errorf("told twice: %v", err) }})

	if _, err := tool(t.Context(), "in"); err != nil || len(ids) != 2 || ids[0] == "" || ids[0] != ids[1] {
		t.Errorf("call ids %q, error %v", ids, err)
	}
	sink.want(wrappedCall(apir.EventToolCall, apir.OutcomeSuccess, "in", "out"))

	if _, err := tool(t.Context(), make(chan int)); !errors.Is(err, apir.ErrMalformed) {
		t.Errorf("an input with no hash gave %v", err)
	}
	sink.refuse = func(apir.Event) error { return apir.ErrSpoolFull }
	if _, err := tool(t.Context(), "in"); !errors.Is(err, apir.ErrSpoolFull) {
		t.Errorf("a full spool gave %v", err)
	}
	if sink.want(); runs != 1 {
		t.Errorf("the tool ran %d times, want once", runs)
	}
}

func TestWrapToolFailuresAreNotSilent(t *testing.T) {
	sink := newHookSink(t)
	var told []error
	echo := func(_ context.Context, in any) (any, error) { return in, nil }
	tool := apir.WrapTool(sink, "t", echo, apir.ToolOptions[any]{OnError: func(err error) { told = append(told, err) }})

	if _, err := tool(t.Context(), map[string]float64{hookSecret: math.NaN()}); err != nil || len(told) != 2 || strings.Contains(fmt.Sprint(told), hookSecret) {
		t.Errorf("returned %v, and told %v", err, told)
	}
	sink.want(wrappedCall(apir.EventToolCall, apir.OutcomeSuccess, "", "", "input", "output"))

	told, sink.refuse = nil, func(apir.Event) error { return apir.ErrSpoolFull }
	if out, err := tool(t.Context(), "in"); out != "in" || err != nil || len(told) != 1 || !errors.Is(told[0], apir.ErrSpoolFull) {
		t.Errorf("returned %v, %v, and told %v", out, err, told)
	}

	logged := captureHookLog(t)
	if _, err := apir.WrapTool(sink, "t", echo)(t.Context(), "in"); err != nil || !strings.Contains(logged.String(), apir.ErrSpoolFull.Error()) {
		t.Errorf("returned %v, and logged %q", err, logged)
	}
}

// No name or error text may make an event that APIR would refuse.
func FuzzWrapTool(f *testing.F) {
	for _, text := range []string{"", " ", "search", "\x00\xff\n", strings.Repeat("\x01", 5000), strings.Repeat("😀", 600)} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if strings.Contains(text, hookSecret) {
			t.Skip()
		}
		sink := newHookSink(t)
		tool := apir.WrapTool(sink, text, func(context.Context, string) (string, error) { return "", errors.New(text) },
			apir.ToolOptions[string]{ErrorText: error.Error})
		if _, err := tool(t.Context(), text); err == nil || len(sink.events) != 1 {
			t.Fatalf("%d events, error %v", len(sink.events), err)
		}
		if call := (<-sink.events).Data.(apir.ToolCall); (call.Error == "") != (text == "") || text == "search" && call.Error != text {
			t.Errorf("recorded %+v", call)
		}
	})
}

type panickyJSON struct{}

func (panickyJSON) MarshalJSON() ([]byte, error) { panic(hookSecret) }

// These texts are frozen: users keep values to match against old hashes.
func TestToolBytes(t *testing.T) {
	type named string
	type fields struct {
		Z     int           `json:"z"`
		Empty int           `json:"empty,omitempty"`
		Skip  string        `json:"-"`
		List  []int         `json:"list"`
		Wait  time.Duration `json:"wait"`
		Raw   []byte
		At    time.Time
	}
	for _, c := range []struct {
		value any
		want  string
	}{
		{"a \xff", "a \xff"},
		{[]byte{0, 1}, "\x00\x01"},
		{nil, "null"},
		{struct{}{}, "{}"},
		{named("<a>&\u2028\n"), "\"<a>&\u2028\\n\""},
		{[]any{int64(1<<53 + 1), 1e21, 0.1, 1e-7, float32(0.1)}, "[9007199254740993,1e+21,0.1,1e-7,0.1]"},
		{map[string]int{"\uff5e": 1, "😀": 2, "b": 3, "aa": 4}, "{\"aa\":4,\"b\":3,\"😀\":2,\"\uff5e\":1}"},
		{jsontext.Value(` {"b": 1.50, "a": "\u00e9"} `), `{"a":"é","b":1.50}`},
		{
			&fields{Z: 1, Skip: "x", Wait: time.Second, Raw: []byte("hi"), At: time.Unix(0, 0).UTC()},
			`{"At":"1970-01-01T00:00:00Z","Raw":"aGk=","list":null,"wait":1000000000,"z":1}`,
		},
	} {
		if got, err := apir.ToolBytes(c.value); string(got) != c.want || err != nil {
			t.Errorf("ToolBytes(%#v) = %s, %v, want %s", c.value, got, err, c.want)
		}
	}

	cycle := map[string]any{}
	cycle[hookSecret] = cycle
	for i, value := range []any{
		make(chan int), func() {}, math.Inf(1), cycle, named("\xff"), panickyJSON{},
		jsontext.Value(`{"a":1,"a":2}`), struct{ hidden string }{hookSecret}, strings.NewReader(hookSecret),
	} {
		if got, err := apir.ToolBytes(value); !errors.Is(err, apir.ErrMalformed) || strings.Contains(err.Error(), hookSecret) {
			t.Errorf("value %d gave %s, %v", i, got, err)
		}
	}
}

type discardSink struct{}

func (discardSink) Record(context.Context, apir.Event) error { return nil }

func benchmarkWrapTool[T any](b *testing.B, value T) {
	tool := apir.WrapTool(discardSink{}, "t", func(_ context.Context, in T) (T, error) { return in, nil })
	b.ReportAllocs()
	for b.Loop() {
		if _, err := tool(b.Context(), value); err != nil {
			b.Fatal(err)
		}
	}
}

// BenchmarkWrapTool is the hook alone, with 1 KB in and out.
func BenchmarkWrapTool(b *testing.B) {
	text := strings.Repeat("a prompt ", 114)
	b.Run("text", func(b *testing.B) { benchmarkWrapTool(b, text) })
	b.Run("struct", func(b *testing.B) {
		benchmarkWrapTool(b, struct {
			Query string
			Limit int
			Tags  []string
		}{text, 10, []string{"a", "b"}})
	})
}

package korg_test

import (
	"errors"
	"io"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"pgregory.net/rapid"

	"github.com/apir/apir"
	"github.com/apir/apir/internal/testenv"
	"github.com/apir/apir/korg"
)

// awkward is text and numbers on which JSON libraries disagree.
func awkward() []korg.Call {
	const text = "\x00\b\t\n\f\r\x1f \"\\/<>&\x7f\u0080é e\u0301 \u2028\u2029\ud7ff\ue000\ufeff\ufffd\uffff😀\U0010ffff"
	return []korg.Call{
		{Agent: "agent:é", Tool: "user_prompt", Args: map[string]string{"prompt": text, text: "", "path": "😀"}, Success: true},
		{Agent: "agent:😀", Tool: "～", Args: map[string]any{"😀": 1, "～": 2, "": 3, "10": 4, "9": 5, "file_path": "～"}, TriggeredBy: 1},
		{
			Agent: "agent:～", Tool: "😀", Duration: 1500 * time.Microsecond, TriggeredBy: 1,
			Args:     []any{0, -1, 1<<53 - 1, 1 - 1<<53, 1 << 53, uint64(math.MaxUint64), 0.7, 3.0, 1e21, 5e-324, math.Copysign(0, -1)},
			Result:   jsontext.Value(`{"entry_hash": 1.0, "event_sig": [1E2, null, {}]}`),
			Payloads: []korg.Payload{{SHA256: apir.Hash("body").String(), Size: 4, Label: "body"}},
		},
	}
}

func nest(levels int) jsontext.Value {
	return jsontext.Value(strings.Repeat("[", levels) + strings.Repeat("]", levels))
}

// The golden files were accepted by korg's own verifiers. They must verify in
// every release, and the writers must still produce them.
func TestGolden(t *testing.T) {
	signed, hashes := write(korg.WriterOptions{SigningKey: key}, awkward()...)
	keyed, _ := write(korg.WriterOptions{HMACKey: secret}, awkward()...)
	anchor := korg.Tip{SeqID: 3, Hash: hashes[2]}.Anchor("https://example.com/anchors.git", strings.Repeat("ab", 20))
	anchor.AnchoredAt = "2026-09-21T14:13:20Z"
	for name, written := range map[string]string{
		"signed.jsonl": signed, "keyed.jsonl": keyed,
		"receipt.json": receiptOf(signed, korg.ReceiptOptions{SigningKey: key}), "certificate.json": certificateOf(signed, anchor),
	} {
		golden, opts := string(must(os.ReadFile(filepath.Join("testdata", name)))), korg.Options{PublicKey: public}
		if name == "keyed.jsonl" {
			opts = korg.Options{HMACKey: secret}
		}
		if got := outcome(verify(t, golden, opts)); got != "Verified" {
			t.Errorf("%s: %s", name, got)
		}
		if diff := cmp.Diff(golden, written); diff != "" {
			t.Errorf("%s:\n%s", name, diff)
		}
	}
}

func TestNumbersThatTheFormatLacksBecomeStrings(t *testing.T) {
	ledger, _ := write(korg.WriterOptions{}, awkward()...)
	const want = `[0,-1,9007199254740991,-9007199254740991,"9007199254740992","18446744073709551615","0.7",3,"1e+21","5e-324","-0"]`
	if got := string(events(t, ledger)[2].Args); got != want {
		t.Errorf("got %s", got)
	}
}

func TestRoundTrip(t *testing.T) {
	const id, none = "0e0a3bd7-03c6-42b7-8ddc-4c2aba6adb9d", "00000000-0000-0000-0000-000000000000"
	payloads := []korg.Payload{{SHA256: apir.Hash("x").String(), Size: 1, Label: "x"}}
	ledger, hashes := write(korg.WriterOptions{},
		korg.Call{Agent: "a", Tool: "first"},
		korg.Call{
			Agent: "a", Tool: "second", Args: "x", Result: []int{1}, Success: true, Duration: time.Second, Payloads: payloads, TriggeredBy: 1,
			Metadata: &korg.Metadata{EventID: strings.ToUpper(id), SpanID: id, Tags: map[string]string{"k": "v"}},
		})
	want := []korg.Event{
		{Number: 1, SeqID: 1, Agent: "a", Tool: "first", Args: []byte("{}"), Result: []byte("{}"), PrevHash: genesis, EntryHash: hashes[0]},
		{
			Number: 2, SeqID: 2, TriggeredBy: 1, Agent: "a", Tool: "second", Args: []byte(`"x"`), Result: []byte("[1]"),
			Success: true, Duration: time.Second, Payloads: payloads, Type: "AgentToolCall", Time: time.Now(),
			Metadata: &korg.Metadata{EventID: id, RootEventID: id, CorrelationID: none, CampaignID: none, SpanID: id, Actor: "a", Tags: map[string]string{"k": "v"}},
			PrevHash: hashes[0], EntryHash: hashes[1],
		},
	}
	if diff := cmp.Diff(want, events(t, ledger), cmpopts.IgnoreFields(korg.Event{}, "JSON"), cmpopts.EquateApproxTime(time.Hour)); diff != "" {
		t.Error(diff)
	}
}

type leaky struct{}

func (leaky) MarshalJSON() ([]byte, error) { return nil, errors.New("canary") }

func TestRefusedCalls(t *testing.T) {
	var out strings.Builder
	w := must(korg.NewWriter(&out, korg.WriterOptions{}))
	for want, change := range map[string]func(*korg.Call){
		"needs an Agent":       func(c *korg.Call) { c.Tool = "" },
		"negative":             func(c *korg.Call) { c.Duration = -1 },
		"not an earlier event": func(c *korg.Call) { c.TriggeredBy = 1 },
		"payload 1":            func(c *korg.Call) { c.Payloads = []korg.Payload{{SHA256: "canary"}} },
		"not a UUID":           func(c *korg.Call) { c.Metadata = &korg.Metadata{SpanID: "7"} },
		"/args/text":           func(c *korg.Call) { c.Args = map[string]string{"text": "canary\xff"} },
		"/args/0":              func(c *korg.Call) { c.Args = []float64{math.NaN()} },
		"/args":                func(c *korg.Call) { c.Args = jsontext.Value(`{"a":1,"a":2}`) },
		"/result":              func(c *korg.Call) { c.Result = leaky{} },
		"deeper than 125":      func(c *korg.Call) { c.Args = nest(125) },
		"longer than":          func(c *korg.Call) { c.Args = strings.Repeat("é", 700_000) },
	} {
		c := call(1)
		change(&c)
		if _, err := w.Append(c); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "canary") {
			t.Errorf("want %q, got %v", want, err)
		}
	}
	tip := must(w.Append(korg.Call{Agent: "a", Tool: "t", Args: nest(124)}))
	if got := outcome(verify(t, out.String(), korg.Options{Heads: []string{tip.Hash}})); got != "Verified" || tip.SeqID != 1 {
		t.Errorf("after the refusals, event %d is %s", tip.SeqID, got)
	}
}

func TestLongestEventCanBeReadEverywhere(t *testing.T) {
	empty, _ := write(korg.WriterOptions{}, korg.Call{Agent: "a", Tool: "t", Args: ""})
	longest := korg.Call{Agent: "a", Tool: "t", Args: strings.Repeat("x", 4<<20-16-len(empty))}
	ledger, _ := write(korg.WriterOptions{}, longest, longest)
	if got := outcome(verify(t, certificateOf(ledger), none)); got != "Consistent" {
		t.Error(got)
	}
	open(t, tempLedger(t, strings.TrimSpace(ledger)), korg.WriterOptions{})
}

type failOnce struct{ writes int }

func (f *failOnce) Write(p []byte) (int, error) {
	if f.writes++; f.writes == 1 {
		return len(p) / 2, io.ErrShortWrite
	}
	return len(p), nil
}

func TestWriterStopsAfterAFailedWrite(t *testing.T) {
	w := must(korg.NewWriter(new(failOnce), korg.WriterOptions{}))
	for range 2 {
		if _, err := w.Append(call(1)); !errors.Is(err, io.ErrShortWrite) {
			t.Errorf("got %v", err)
		}
	}
}

// The format's canonical text is what Python's json module prints.
func TestHashesAgreeWithPython(t *testing.T) {
	const script = `
import hashlib, json, sys
for line in sys.stdin.buffer:
    event = json.loads(line, parse_float=sys.exit)
    del event["entry_hash"]
    print(hashlib.sha256(json.dumps(event, sort_keys=True, separators=(",", ":")).encode()).hexdigest())
`
	python := exec.CommandContext(t.Context(), testenv.Program(t, "python3"), "-c", script)
	calls := awkward()
	for seed := range 500 {
		calls = append(calls, anyCall.Example(seed))
	}
	ledger, hashes := write(korg.WriterOptions{}, calls...)
	python.Stdin = strings.NewReader(ledger)
	out, err := python.CombinedOutput()
	if diff := cmp.Diff(strings.Fields(string(out)), hashes); err != nil || diff != "" {
		t.Errorf("%v\n%s", err, diff)
	}
}

func anyValue(depth int) *rapid.Generator[any] {
	kinds := []*rapid.Generator[any]{rapid.String().AsAny(), rapid.Int64().AsAny(), rapid.Float64().AsAny(), rapid.Bool().AsAny()}
	if depth > 0 {
		inner := anyValue(depth - 1)
		kinds = append(kinds, rapid.SliceOfN(inner, 0, 4).AsAny(), rapid.MapOfN(rapid.String(), inner, 0, 6).AsAny())
	}
	return rapid.OneOf(kinds...)
}

var anyCall = rapid.Custom(func(t *rapid.T) korg.Call {
	c := korg.Call{
		Agent: rapid.StringN(1, 8, -1).Draw(t, "agent"), Tool: rapid.StringN(1, 8, -1).Draw(t, "tool"),
		Args: anyValue(2).Draw(t, "args"), Result: anyValue(1).Draw(t, "result"), Success: rapid.Bool().Draw(t, "success"),
	}
	if rapid.Bool().Draw(t, "nested") {
		c.Metadata = new(korg.Metadata)
	}
	return c
})

package apir_test

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"math/big"
	"math/rand/v2"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/apir/apir"
	"github.com/apir/apir/internal/testenv"
)

func eventWith(summary string, data any) apir.Event {
	if text, ok := data.(string); ok {
		data = jsontext.Value(text)
	}
	return apir.Event{Type: apir.EventAction, Summary: summary, Data: data}
}

func TestEventJSON(t *testing.T) {
	e := apir.Event{
		Type: apir.EventToolCall, Summary: "\ufeff \u0085<a>\"\u2028b\n", Output: apir.Hash(""),
		Data: map[string]any{"b": jsontext.Value("88.00"), "a": time.Second},
	}
	want := "{\"type\":\"tool_call\",\"summary\":\"\u0085<a>\\\"\u2028b\",\"input_hash\":null," +
		`"output_hash":"e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855","data":{"a":1000000000,"b":88}}`
	if got, err := e.MarshalJSON(); string(got) != want {
		t.Errorf("got %s, %v", got, err)
	}
}

// What passes here must also pass at the server, whose rules are its own.
func TestEventRules(t *testing.T) {
	r := newRig(t)
	sized := func(n int) string { return `{ "k": "` + strings.Repeat("x", n-len(`{"k":""}`)) + `" }` }
	cycle := map[string]any{}
	cycle["self"] = cycle
	for name, test := range map[string]struct {
		event apir.Event
		want  error
	}{
		"no type":              {apir.Event{Summary: "s"}, apir.ErrMalformed},
		"APIR's own type":      {apir.Event{Type: "audit", Summary: "s"}, apir.ErrMalformed},
		"blank summary":        {eventWith(" \ufeff\t", nil), apir.ErrMalformed},
		"longest summary":      {eventWith(" "+strings.Repeat("é", 1000)+" ", nil), nil},
		"long summary":         {eventWith(strings.Repeat("x", 1001), nil), apir.ErrLimit},
		"500 pairs":            {eventWith(strings.Repeat("😀", 500), nil), nil},
		"501 pairs":            {eventWith(strings.Repeat("😀", 501), nil), apir.ErrLimit},
		"NUL in summary":       {eventWith("a\x00", nil), apir.ErrMalformed},
		"bad UTF-8 in summary": {eventWith("a\xed\xa0\x80", nil), apir.ErrMalformed},
		"nil pointer":          {eventWith("s", (*struct{})(nil)), nil},
		"array":                {eventWith("s", "[]"), apir.ErrMalformed},
		"longest data":         {eventWith("s", sized(8192)), nil},
		"long data":            {eventWith("s", sized(8193)), apir.ErrLimit},
		"huge data":            {eventWith("s", sized(1<<20)), apir.ErrLimit},
		"data that grows":      {eventWith("s", `{"k":[`+strings.Repeat("1e20,", 400)+`0]}`), apir.ErrLimit},
		"deepest data":         {eventWith("s", `{"k":`+strings.Repeat("[", 4093)+strings.Repeat("]", 4093)+`}`), nil},
		"NUL in data":          {eventWith("s", map[string]string{"k": "\x00"}), apir.ErrMalformed},
		"NUL in a name":        {eventWith("s", map[string]int{"\x00": 1}), apir.ErrMalformed},
		"bad UTF-8 in data":    {eventWith("s", map[string]string{"k": "\xff"}), apir.ErrMalformed},
		"lone surrogate":       {eventWith("s", `{"k":"\ud800"}`), apir.ErrMalformed},
		"repeated name":        {eventWith("s", `{"k":1,"\u006b":2}`), apir.ErrMalformed},
		"2^53":                 {eventWith("s", map[string]int64{"k": 1 << 53}), nil},
		"2^53+1":               {eventWith("s", map[string]int64{"k": 1<<53 + 1}), apir.ErrMalformed},
		"2^60, printed short":  {eventWith("s", map[string]int64{"k": 1 << 60}), apir.ErrMalformed},
		"long fraction":        {eventWith("s", `{"k":0.12345678901234567890}`), apir.ErrMalformed},
		"overflow":             {eventWith("s", `{"k":1e400}`), apir.ErrMalformed},
		"underflow":            {eventWith("s", `{"k":1e-400}`), apir.ErrMalformed},
		"NaN":                  {eventWith("s", map[string]float64{"k": math.NaN()}), apir.ErrMalformed},
		"cycle":                {eventWith("s", cycle), apir.ErrMalformed},
	} {
		before := r.Requests("/")
		_, err := r.client.Send(t.Context(), r.agent, test.event)
		if sent := r.Requests("/") > before; !errors.Is(err, test.want) || sent != (test.want == nil) {
			t.Errorf("%s: got %v, want %v", name, err, test.want)
		}
	}
}

// A number is accepted exactly when its value survives JavaScript.
func TestEventNumbersAgainstNode(t *testing.T) {
	node := testenv.Program(t, "node")
	random := rand.New(rand.NewPCG(1, 2))
	var numbers []string
	for range 2000 {
		digits := fmt.Sprint(random.Int64() >> random.IntN(24))
		numbers = append(numbers, digits, "-0."+digits+"0", fmt.Sprintf("%se%d", digits, random.IntN(660)-350))
	}
	cmd := exec.Command(node, "-p", `JSON.parse(require("fs").readFileSync(0)).map(n => JSON.stringify(n)).join(" ")`)
	cmd.Stdin = strings.NewReader("[" + strings.Join(numbers, ",") + "]")
	out, err := cmd.Output()
	printed := strings.Fields(string(out))
	if err != nil || len(printed) != len(numbers) {
		t.Fatalf("%d numbers, error %v", len(printed), err)
	}
	for i, number := range numbers {
		before, _ := new(big.Rat).SetString(number)
		after, finite := new(big.Rat).SetString(printed[i])
		text, err := eventWith("s", `{"k":`+number+`}`).MarshalJSON()
		if same := finite && before.Cmp(after) == 0; same != (err == nil) || same && !bytes.HasSuffix(text, []byte(":"+printed[i]+"}}")) {
			t.Errorf("Node prints %s as %s; got %s, %v", number, printed[i], text, err)
		}
	}
}

// An accepted event fits the log book, and checking it again changes nothing.
func FuzzEvent(f *testing.F) {
	f.Add(" a\n", []byte(`{"a":[1.50,-0,1e21,"\u00e9\ud83d\ude00"],"b":{}}`))
	f.Add("é", []byte(`{"k":9007199254740993}`))
	f.Fuzz(func(t *testing.T, summary string, data []byte) {
		text, err := eventWith(summary, jsontext.Value(data)).MarshalJSON()
		if err != nil {
			if !errors.Is(err, apir.ErrMalformed) && !errors.Is(err, apir.ErrLimit) {
				t.Fatal(err)
			}
			return
		}
		var sent struct {
			Summary string         `json:"summary"`
			Data    jsontext.Value `json:"data"`
		}
		if err := json.Unmarshal(text, &sent); err != nil || bytes.ContainsAny(text, "\r\n") {
			t.Fatalf("%q: %v", text, err)
		}
		if again, err := eventWith(sent.Summary, sent.Data).MarshalJSON(); !bytes.Equal(again, text) {
			t.Fatalf("%s became %s (%v)", text, again, err)
		}
		entry := apir.Entry{AgentID: goldenAgent, Sequence: 1, Type: "action", Summary: &sent.Summary, Data: sent.Data, Time: time.Now()}
		if _, err := entry.Canonical(); err != nil {
			t.Fatal(err)
		}
	})
}

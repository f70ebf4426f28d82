package decisionpassport_test

import (
	"bytes"
	"errors"
	"io"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/google/go-cmp/cmp"

	"github.com/apir/apir"
	dp "github.com/apir/apir/decisionpassport"
)

func entry(payload any) dp.Entry {
	return dp.Entry{ActorID: "agent", ActorType: dp.AIAgent, ActionType: dp.AIRecommendation, Payload: payload}
}

func TestGoldenBundleIsWrittenBackUnchanged(t *testing.T) {
	want := jsontext.Value(golden(t))
	if err := want.Compact(); err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(string(want)+"\n", string(written(t, readBundle(t, want)))); diff != "" {
		t.Error(diff)
	}
}

func TestAppendHashesAsAnotherImplementationDoes(t *testing.T) {
	b := readBundle(t, golden(t))
	for _, payload := range []any{
		nil, object(nil),
		object{"\U00010000": 1, "\uffff": 2, "": "<\u2028\x00\x7f>", "10": 1e21, "9": math.Copysign(0, -1)},
		jsontext.Value(`{"b": 1.50, "a": 1000000000000000000000, "c": 9007199254740992}`),
		struct{ Wait time.Duration }{time.Second},
	} {
		e := entry(payload)
		e.Metadata, e.Time = payload, time.Date(2026, 3, 2, 12, 0, 0, 999999999, time.FixedZone("", 3600))
		if r, err := b.Append(e); err != nil || r.Timestamp != "2026-03-02T11:00:00.999Z" {
			t.Fatalf("got %+v, %v", r, err)
		}
	}
	data := written(t, b)
	d := draft{t, decode[object](t, data)}
	d.rebuild()
	if want := d.get("manifest")["chain_hash"]; b.Manifest.ChainHash != want {
		t.Errorf("the head is %s, want %s", b.Manifest.ChainHash, want)
	}
	if r := verify(t, data, goldenHead, b.Manifest.ChainHash).Report; r.Verdict != apir.Verified || r.NoteCount != 0 {
		t.Errorf("got %+v", r)
	}
}

func TestAppendRefusesWhatItCannotStoreExactly(t *testing.T) {
	edited := func(edit func(*dp.Entry)) dp.Entry { e := entry(nil); edit(&e); return e }
	for name, e := range map[string]dp.Entry{
		"no object":     entry("canary"),
		"NaN":           entry(object{"canary": math.NaN()}),
		"long integer":  entry(object{"canary": int64(1)<<53 + 1}),
		"overflow":      entry(jsontext.Value(`{"canary":1e999}`)),
		"invalid UTF-8": entry(object{"canary": "\xff"}),
		"repeated name": entry(jsontext.Value(`{"a":"canary","a":2}`)),
		"hidden fields": entry(struct{ canary int }{1}),
		"too long":      entry(object{"canary": strings.Repeat("a", 4<<20)}),
		"too deep":      entry(jsontext.Value(`{"a":` + strings.Repeat("[", 4999) + strings.Repeat("]", 4999) + "}")),
		"metadata":      edited(func(e *dp.Entry) { e.Metadata = []int{1} }),
		"no actor":      edited(func(e *dp.Entry) { e.ActorID = "" }),
		"actor type":    edited(func(e *dp.Entry) { e.ActorType = "robot" }),
		"action type":   edited(func(e *dp.Entry) { e.ActionType = "" }),
		"year":          edited(func(e *dp.Entry) { e.Time = time.Date(10000, 1, 1, 0, 0, 0, 0, time.UTC) }),
	} {
		b := dp.NewBundle("")
		_, err := b.Append(e)
		if err == nil || strings.Contains(err.Error(), "canary") {
			t.Errorf("%s: got %v", name, err)
		}
		if b.Write(io.Discard) == nil {
			t.Errorf("%s: the bundle has a record", name)
		}
	}

	cut := readBundle(t, golden(t))
	cut.Records = cut.Records[:2]
	for name, b := range map[string]*dp.Bundle{"cut": cut, "zero": {}} {
		if _, err := b.Append(entry(nil)); err == nil {
			t.Errorf("the %s bundle was extended", name)
		}
	}
}

func TestTheLongestRecordWrittenCanBeVerified(t *testing.T) {
	b := dp.NewBundle("c")
	for size := 4<<20 - 350; len(b.Records) < 2; size -= 16 {
		_, _ = b.Append(entry(object{"a": strings.Repeat("a", size)})) // until two fit
	}
	if res := verify(t, written(t, b)); res.Status != "PASS" {
		t.Errorf("got %+v", res.Report.Findings)
	}
}

func TestRecordsKeepAllThatIsHashed(t *testing.T) {
	// A lone surrogate is legal here, and only text can hold one.
	body := `"action_type":"AI_RECOMMENDATION","actor_id":"\ud800","actor_type":"human","chain_id":"\udfff","id":"1","metadata":null,` +
		`"payload":{"\udc00":9007199254740992},"payload_hash":"` + apir.Hash(`{"\udc00":9007199254740992}`).String() + `",` +
		`"prev_hash":"GENESIS_` + strings.Repeat("0", 64) + `","sequence":0,"timestamp_utc":"\ud801","x":[1]}`
	head := apir.Hash("{" + body).String()
	data := []byte(`{"bundle_version":"1.4-basic","exported_at_utc":"now","passport_records":[{"record_hash":"` + head + `",` +
		strings.Replace(body, "992}", "993}", 1) + `],"manifest":{"chain_hash":"` + head + `"}}`)
	if res := verify(t, data, head); res.Status != "PASS" {
		t.Fatalf("got %+v", res.Report.Findings)
	}
	b := readBundle(t, data)
	if r := b.Records[0]; string(r.Payload) != `{"\udc00":9007199254740992}` || string(r.Extra) != `{"x":[1]}` || string(r.Metadata) != "null" {
		t.Errorf("got %+v", r)
	}
	if got := verify(t, written(t, b), head).Report.Chains[0]; got.Vouched.Count() != 1 {
		t.Errorf("written back: %+v", got)
	}
}

func TestRecords(t *testing.T) {
	b := longBundle(t, 2000)
	data := written(t, b)
	var got []dp.Record
	for r, err := range dp.Records(t.Context(), bytes.NewReader(data)) {
		if got = append(got, r); err != nil {
			t.Fatal(err)
		}
		if len(got) == 1500 {
			break
		}
	}
	if !bytes.Equal(encode(t, got), encode(t, b.Records[:1500])) {
		t.Error("the records read are not those written")
	}
	if again := decode[dp.Record](t, encode(t, got[7])); !cmp.Equal(again, got[7]) {
		t.Errorf("got %+v, want %+v", again, got[7])
	}

	for text, want := range map[string]string{
		"{}":                        "bundle_version",
		string(data[:len(data)/2]):  "cut short",
		`{"passport_records":[{}]}`: "$.passport_records[0]: id is missing",
		strings.Replace(string(data), `"sequence":5,`, `"sequence":5.5,`, 1): "[5]: sequence is not a whole number",
	} {
		var last error
		for _, last = range dp.Records(t.Context(), strings.NewReader(text)) {
		}
		if !errors.Is(last, apir.ErrMalformed) || !strings.Contains(last.Error(), want) {
			t.Errorf("got %v, want %s", last, want)
		}
	}
}

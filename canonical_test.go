package apir_test

import (
	"bytes"
	"errors"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/apir/apir"
	"github.com/apir/apir/internal/testenv"
	"github.com/apir/apir/internal/testexport"
)

// specEntry has the fields of the specification's first vector.
func specEntry() apir.Entry {
	return apir.Entry{
		AgentID: "d25e0c5b-2861-4bc3-a330-c5c9427a86e5", Sequence: 1, Type: "registration",
		Summary: new("Agent registered: SPOE Builder"), Time: time.Date(2026, 10, 19, 3, 29, 4, 922129000, time.UTC),
		Data:      []byte(`{"created_by":null,"eu_ai_act_class":null,"risk_tier":"moderate"}`),
		ChainHash: "41f5f81b43055fa07c53bf95f3c087fc96212b1316a921a317c32448db6acf0f",
	}
}

func TestEntryHash(t *testing.T) {
	for name, c := range map[string]struct {
		change func(*apir.Entry)
		same   bool
	}{
		"as published":     {func(*apir.Entry) {}, true},
		"uppercase agent":  {func(e *apir.Entry) { e.AgentID = strings.ToUpper(e.AgentID) }, true},
		"another zone":     {func(e *apir.Entry) { e.Time = e.Time.In(time.FixedZone("", 34200)) }, true},
		"under a micro":    {func(e *apir.Entry) { e.Time = e.Time.Add(400) }, true},
		"a micro later":    {func(e *apir.Entry) { e.Time = e.Time.Add(time.Microsecond) }, false},
		"empty input hash": {func(e *apir.Entry) { e.InputHash = new("") }, false},
		"empty prev hash":  {func(e *apir.Entry) { e.PrevHash = new("") }, false},
		"no data":          {func(e *apir.Entry) { e.Data = nil }, false},
	} {
		e := specEntry()
		c.change(&e)
		if got, err := e.Hash(); err != nil || (got == e.ChainHash) != c.same {
			t.Errorf("%s: got %s, %v", name, got, err)
		}
	}
}

func TestCanonicalJSON(t *testing.T) {
	for in, want := range map[string]string{
		`{"é":1,"ab":2,"z":3,"B":4,"z":5}`:                         `{"B": 4, "z": 5, "ab": 2, "é": 1}`,
		`[-0.00,1.5e-3,2.50e1,1.50,1e3,-0,0.1e1,100e-2,-0e-3,0e5]`: `[0.00, 0.0015, 25.0, 1.50, 1000, 0, 1, 1.00, 0.000, 0]`,
		`0e1073741823`:       "0",
		`1e131071`:           "1" + strings.Repeat("0", 131071),
		`1e-16383`:           "0." + strings.Repeat("0", 16382) + "1",
		"\ufeff{ \"a\":[] }": `{"a": []}`,
	} {
		if got, err := apir.CanonicalJSON([]byte(in)); err != nil || string(got) != want {
			t.Errorf("%s: got %.100s, %v", in, got, err)
		}
	}
	for in, class := range map[string]apir.Class{
		`1e131072`: apir.ErrLimit, `1e-16384`: apir.ErrLimit, `1e99999999999999999999`: apir.ErrLimit,
		"[" + strings.Repeat("1e131071,", 40) + "0]": apir.ErrLimit,
		`"\u0000"`: apir.ErrMalformed, `"\ud800"`: apir.ErrMalformed, `{`: apir.ErrMalformed,
	} {
		if _, err := apir.CanonicalJSON([]byte(in)); !errors.Is(err, class) {
			t.Errorf("%.40s: got %v, want %v", in, err, class)
		}
	}
}

func TestEntryRefused(t *testing.T) {
	good := string(testexport.Must(json.Marshal(specEntry())))
	for _, edit := range [][3]string{
		{`"event_type":`, `"event_typ\u0065":"x","event_type":`, "event_type is given twice"},
		{`"event_type"`, `"event-type"`, "event_type must be a string, but it is missing"},
		{`"event_type":`, `"Event_Type":"x","event_type":`, "could be mistaken for the field event_type"},
		{`"input_hash":null`, `"input_hash":7`, "input_hash must be a string"},
		{`"sequence_number":1`, `"sequence_number":0`, "whole number from 1"},
		{`"sequence_number":1`, `"sequence_number":"1"`, "whole number from 1"},
		{`"sequence_number":1`, `"sequence_number":9223372036854775808`, "whole number from 1"},
		{`d25e0c5b-`, `d25e0c5g-`, "not a UUID"},
		{`922129Z`, `922129`, "not a time with a zone"},
		{`10-19T`, `02-30T`, "not a time with a zone"},
		{`922129Z`, `922129+0`, "not a time with a zone"},
	} {
		var e apir.Entry
		err := e.UnmarshalJSON([]byte(strings.Replace(good, edit[0], edit[1], 1)))
		if !errors.Is(err, apir.ErrMalformed) || !strings.Contains(err.Error(), edit[2]) {
			t.Errorf("%s: got %v, want %q", edit[1], err, edit[2])
		}
	}
}

func TestPublishedCanonicalVectors(t *testing.T) {
	type vector struct {
		Name      string     `json:"name"`
		Entry     apir.Entry `json:"event"`
		Data      *string    `json:"data_accessed_json"`
		Canonical string     `json:"canonical"`
		Hash      string     `json:"chain_hash"`
	}
	var file struct {
		Postgres []vector `json:"postgres"`
		Recorded []vector `json:"recorded"`
	}
	data := testexport.Must(os.ReadFile(testenv.Conformance(t, "apir", "canonical-vectors.json")))
	if err := json.Unmarshal(data, &file); err != nil || len(file.Postgres) == 0 || len(file.Recorded) == 0 {
		t.Fatalf("no vectors: %v", err)
	}
	for _, v := range append(file.Postgres, file.Recorded...) {
		if v.Data != nil {
			v.Entry.Data = jsontext.Value(*v.Data)
		}
		text, err := v.Entry.Canonical()
		if err != nil || apir.Hash(text).String() != v.Hash || v.Canonical != "" && string(text) != v.Canonical {
			t.Errorf("%s: got %s, %v", v.Name, text, err)
		}
	}

	pairs := testexport.Must(os.ReadFile(testenv.Conformance(t, "apir-made", "jsonb-pairs.jsonl")))
	for line := range bytes.Lines(pairs) {
		var pair struct {
			Input string `json:"input"`
			JSONB string `json:"jsonb"`
		}
		testexport.Must(0, json.Unmarshal(line, &pair))
		if got, err := apir.CanonicalJSON([]byte(pair.Input)); err != nil || string(got) != pair.JSONB {
			t.Errorf("%s: got %s, %v; want %s", pair.Input, got, err, pair.JSONB)
		}
	}
}

// FuzzEntry checks that a canonical text reads back as the same entry.
func FuzzEntry(f *testing.F) {
	rng := testenv.Rand()
	for range 20 {
		e := specEntry()
		e.Data = []byte(testenv.JSON(rng, 3))
		f.Add(testexport.Must(e.Canonical()))
		f.Add(testexport.Must(json.Marshal(e, jsontext.AllowDuplicateNames(true))))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		var e, again apir.Entry
		if e.UnmarshalJSON(data) != nil {
			return
		}
		text, err := e.Canonical()
		if errors.Is(err, apir.ErrLimit) {
			return
		}
		if err == nil {
			err = again.UnmarshalJSON(text)
		}
		if err != nil {
			t.Fatalf("an entry that was read is then refused: %v", err)
		}
		if second, err := again.Canonical(); err != nil || !bytes.Equal(text, second) {
			t.Fatalf("%s became %s, %v", text, second, err)
		}
	})
}

package decisionpassport_test

import (
	"bytes"
	"slices"
	"testing"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/apir/apir"
	dp "github.com/apir/apir/decisionpassport"
)

// Whatever passes can be read, and whatever is Verified under the golden head
// starts with the golden records.
func FuzzVerify(f *testing.F) {
	f.Add(golden(f))
	f.Add(newDraft(f).bytes())
	f.Add([]byte(`{"bundle_version":"1.4-basic","exported_at_utc":"","passport_records":[1,[],{"id":"\ud800"}],"manifest":{"chain_hash":""},"runtime_claim":1}`))
	original := readBundle(f, golden(f))
	f.Fuzz(func(t *testing.T, data []byte) {
		passed := verify(t, data).Status == "PASS"
		var records []dp.Record
		for r, err := range dp.Records(t.Context(), bytes.NewReader(data)) {
			if records = append(records, r); err != nil && passed {
				t.Fatalf("it passes, but cannot be read: %v", err)
			}
		}
		if b, err := dp.ReadBundle(t.Context(), bytes.NewReader(data)); err == nil {
			if dp.Diff(original, b).Identical && !slices.EqualFunc(b.Records, original.Records, func(a, b dp.Record) bool { return hash(t, a) == hash(t, b) }) {
				t.Fatal("the diff overlooks a change")
			}
			if again := readBundle(t, written(t, b)); hash(t, again.Records) != hash(t, b.Records) {
				t.Fatal("writing changed the records")
			}
		}
		if passed && verify(t, data, goldenHead).Report.Verdict == apir.Verified && hash(t, records[:4]) != hash(t, original.Records) {
			t.Fatal("a forgery is Verified")
		}
	})
}

// Whatever is written verifies, and hashes as another implementation has it.
func FuzzAppend(f *testing.F) {
	f.Add("agent", []byte(`{"😀":[1e21,-0,1.50],"\uffff":"\u0000<","":{}}`))
	f.Add("\u2028\"", []byte(`{"a":9007199254740992}`))
	f.Fuzz(func(t *testing.T, actor string, payload []byte) {
		b, e := dp.NewBundle(actor), entry(jsontext.Value(payload))
		e.ActorID, e.Metadata = actor, e.Payload
		if _, err := b.Append(e); err != nil {
			return
		}
		data := written(t, b)
		d := draft{t, decode[object](t, data)}
		d.rebuild()
		if r := verify(t, data, d.get("manifest")["chain_hash"].(string)).Report; r.Verdict != apir.Verified || r.NoteCount > 0 {
			t.Fatalf("got %+v for %s", r, data)
		}
	})
}

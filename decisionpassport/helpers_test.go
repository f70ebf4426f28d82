package decisionpassport_test

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/apir/apir"
	dp "github.com/apir/apir/decisionpassport"
)

// goldenHead is the chain hash of testdata/bundle.json.
const goldenHead = "25e06261b3b4d27982af7aff6e72af42d90b04ebddb7b31f351ca35010161b91"

func golden(t testing.TB) []byte {
	t.Helper()
	data, err := os.ReadFile("testdata/bundle.json")
	if err != nil {
		t.Fatal(err)
	}
	return data
}

func decode[T any](t testing.TB, data []byte) (out T) {
	t.Helper()
	if err := json.Unmarshal(data, &out); err != nil {
		t.Fatal(err)
	}
	return out
}

func encode(t testing.TB, v any) []byte {
	t.Helper()
	data, err := json.Marshal(v, json.Deterministic(true))
	if err != nil {
		t.Fatal(err)
	}
	return data
}

// verify also checks that the result, the report and the error agree.
func verify(t testing.TB, data []byte, heads ...string) *dp.Result {
	t.Helper()
	res, err := dp.Verify(t.Context(), bytes.NewReader(data), dp.Options{Heads: heads})
	if res == nil {
		t.Fatal(err)
	}
	if failed := err != nil; failed != (res.Status == "FAIL") || failed != (res.Report.Verdict == apir.Failed) {
		t.Fatalf("status %s and verdict %v, with error %v", res.Status, res.Report.Verdict, err)
	}
	encode(t, res) // it must be fit for --json, whatever the bundle holds
	return res
}

func readBundle(t testing.TB, data []byte) *dp.Bundle {
	t.Helper()
	b, err := dp.ReadBundle(t.Context(), bytes.NewReader(data))
	if err != nil {
		t.Fatal(err)
	}
	return b
}

func written(t testing.TB, b *dp.Bundle) []byte {
	t.Helper()
	var buf bytes.Buffer
	if err := b.Write(&buf); err != nil {
		t.Fatal(err)
	}
	return buf.Bytes()
}

func hash(t testing.TB, v any) string {
	t.Helper()
	h, err := dp.Hash(v)
	if err != nil {
		t.Fatal(err)
	}
	return h
}

// positions lists findings as "CODE place", with R for $.passport_records.
func positions(findings []apir.Finding) (list []string) {
	for _, f := range findings {
		list = append(list, strings.TrimSpace(f.Code+" "+strings.Replace(f.Place, "$.passport_records[", "R[", 1)))
	}
	return list
}

type object = map[string]any

// A draft is a bundle as a forger holds it: any JSON, to edit and hash again.
// It hashes with jsontext's canonical form, and so with none of our own code.
type draft struct {
	t   testing.TB
	top object
}

func newDraft(t testing.TB) draft { return draft{t, decode[object](t, golden(t))} }

func (d draft) bytes() []byte          { return encode(d.t, d.top) }
func (d draft) get(name string) object { return d.top[name].(object) }
func (d draft) claim() object          { return d.get("runtime_claim") }
func (d draft) records() []any         { return d.top["passport_records"].([]any) }
func (d draft) record(i int) object    { return d.records()[i].(object) }
func (d draft) setRecords(list []any)  { d.top["passport_records"] = list }

func (d draft) hash(v any) string {
	text := jsontext.Value(encode(d.t, v))
	if err := text.Canonicalize(); err != nil {
		d.t.Fatal(err)
	}
	return fmt.Sprintf("%x", sha256.Sum256(text))
}

// relink numbers, links and hashes the records, leaving their payload hashes.
func (d draft) relink() {
	prev := "GENESIS_" + strings.Repeat("0", 64)
	for i := range d.records() {
		r := d.record(i)
		r["sequence"], r["prev_hash"] = i, prev
		delete(r, "record_hash")
		prev = d.hash(r)
		r["record_hash"] = prev
	}
	d.get("manifest")["chain_hash"] = prev
}

// rebuild makes every hash and the manifest hold.
func (d draft) rebuild() {
	n := len(d.records())
	for i := range n {
		d.record(i)["payload_hash"] = d.hash(d.record(i)["payload"])
	}
	d.top["manifest"] = object{
		"chain_id": d.record(0)["chain_id"], "record_count": n, "first_record_id": d.record(0)["id"], "last_record_id": d.record(n - 1)["id"],
	}
	d.relink()
}

// longBundle returns a sound bundle of n records, of about 540 bytes each.
func longBundle(t testing.TB, n int) *dp.Bundle {
	t.Helper()
	b := dp.NewBundle("long-chain")
	for i := range n {
		_, err := b.Append(dp.Entry{
			ActorID: fmt.Sprint("agent-", i%20), ActorType: dp.AIAgent,
			ActionType: []dp.ActionType{dp.AIRecommendation, dp.PolicyApprovalGranted, dp.ExecutionSucceeded}[i%3],
			Payload:    object{"tool": "search", "step": i, "confidence": float64(i%100) / 100, "tags": []string{"a", "b"}, "note": "ok"},
		})
		if err != nil {
			t.Fatal(err)
		}
	}
	return b
}

package decisionpassport_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/text/encoding/unicode"

	"github.com/apir/apir"
	dp "github.com/apir/apir/decisionpassport"
)

func verifiedFacts(r *apir.Report) (names []string) {
	for _, f := range r.Facts {
		if f.Verified {
			names = append(names, f.Name)
		}
	}
	return names
}

func TestHeads(t *testing.T) {
	data := golden(t)
	if r := verify(t, data).Report; r.Verdict != apir.Consistent || verifiedFacts(r) != nil || r.Format != "decision-passport" {
		t.Errorf("without a head: %+v", r)
	}

	r := verify(t, data, strings.ToUpper(goldenHead)).Report
	want := []string{"Chain", "First record dated", "Last record dated", "Execution"}
	if r.Verdict != apir.Verified || !slices.Equal(verifiedFacts(r), want) || r.NoteCount != 0 {
		t.Errorf("under the last head: %+v", r)
	}

	r = verify(t, data, readBundle(t, data).Records[1].RecordHash).Report
	if r.Verdict != apir.Verified || !slices.Equal(verifiedFacts(r), want[:2]) ||
		r.Chains[0].Vouched.String() != "0 to 1" || !slices.Equal(positions(r.Notes), []string{"unvouched_entries"}) {
		t.Errorf("under an earlier head: %+v", r)
	}

	res := verify(t, data, goldenHead, strings.Repeat("a", 64))
	if res.Code != "head_not_found" || res.BatchClass != "MISSING_RECORD" || verifiedFacts(res.Report) != nil {
		t.Errorf("with one head of two missing: %+v", res)
	}

	for _, head := range []string{"", "abc", "GENESIS_" + strings.Repeat("0", 64)} {
		if res, err := dp.Verify(t.Context(), bytes.NewReader(data), dp.Options{Heads: []string{head}}); res != nil || err == nil {
			t.Errorf("the head %q was taken", head)
		}
	}
}

// No change to the records stays Verified under their head, however much of the
// bundle the forger hashes again.
func TestNoForgery(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 4))
	values := []any{nil, true, 0, 1.5, "", "x", "human", "HUMAN_OVERRIDE", object{}, object{"a": 1}, []any{}}
	names := []string{"id", "chain_id", "timestamp_utc", "actor_id", "actor_type", "action_type", "payload", "metadata", "extra"}
	consistent := 0
	for range 1000 {
		d := newDraft(t)
		records, before := d.records(), d.hash(d.records())
		i, j := rng.IntN(len(records)), rng.IntN(len(records))
		switch name, value := names[rng.IntN(len(names))], values[rng.IntN(len(values))]; rng.IntN(7) {
		case 0:
			d.record(i)[name] = value
		case 1:
			delete(d.record(i), name)
		case 2:
			d.record(i)["payload"].(object)["amount"] = value
		case 3:
			d.setRecords(slices.Delete(records, i, i+1))
		case 4:
			forged := decode[object](t, encode(t, records[j]))
			forged["id"] = "forged"
			d.setRecords(slices.Insert(records, i, any(forged)))
		case 5:
			records[i], records[j] = records[j], records[i]
		case 6:
			d.setRecords(records[:max(i, 1)])
		}
		if d.hash(d.records()) == before {
			continue
		}
		if effort := rng.IntN(4); effort > 0 {
			d.rebuild()
			if effort == 1 { // the saved head is pasted in
				d.record(len(d.records()) - 1)["record_hash"], d.get("manifest")["chain_hash"] = goldenHead, goldenHead
			}
		}
		if verify(t, d.bytes()).Status == "PASS" {
			consistent++
		}
		if verify(t, d.bytes(), goldenHead).Status != "FAIL" {
			t.Fatalf("a forgery passed: %s", d.bytes())
		}
	}
	if consistent < 100 {
		t.Errorf("only %d forgeries were good enough to need the head", consistent)
	}
}

func TestFindingsAreCappedInUpstreamsOrder(t *testing.T) {
	const n, from = 3000, 7
	b := longBundle(t, n)
	var want []string
	for i := from; i < n; i++ {
		b.Records[i].Sequence++
		want = append(want, fmt.Sprint(i))
	}
	slices.Sort(want)
	for i, index := range want {
		want[i] = "ORDER_INVALID R[" + index + "].sequence"
	}
	b.Manifest.ChainHash, b.Status = "", "REVOKED"
	want = append(want[:100], "HASH_MISMATCH $.manifest.chain_hash", "PASSPORT_REVOKED $.passport_status")

	res := verify(t, written(t, b))
	if diff := cmp.Diff(want, positions(res.Report.Findings)); diff != "" {
		t.Error(diff)
	}
	if got := res.Report.FindingCount; got != 2*(n-from)+2 {
		t.Errorf("%d findings were counted", got)
	}
	reasons := []string{"CHAIN_INTEGRITY_FAILED", "MANIFEST_HASH_MISMATCH", "PASSPORT_REVOKED", "PAYLOAD_HASH_MISMATCH", "SEQUENCE_MISMATCH"}
	if !slices.Equal(res.ReasonCodes, reasons) || res.Report.Chains[0].Tampered.String() != "7 to 2999" {
		t.Errorf("got reasons %v and chain %+v", res.ReasonCodes, res.Report.Chains[0])
	}
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	clean := golden(t)
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().Bytes(clean)
	if err != nil {
		t.Fatal(err)
	}
	want := verify(t, clean, goldenHead)
	for name, data := range map[string][]byte{
		"byte order mark": append([]byte("\ufeff"), clean...),
		"CRLF":            bytes.ReplaceAll(clean, []byte("\n"), []byte("\r\n")),
		"UTF-16":          utf16,
		"sorted, compact": newDraft(t).bytes(),
		"respelt":         []byte(strings.NewReplacer("é", `\u00E9`, "59.9", "5.990e1", `"record_count": 4`, `"record_count": 4.0`).Replace(string(clean))),
	} {
		if diff := cmp.Diff(want, verify(t, data, goldenHead)); diff != "" {
			t.Errorf("%s: %s", name, diff)
		}
		if got := readBundle(t, data).Manifest; got.ChainHash != goldenHead || got.RecordCount != 4 {
			t.Errorf("%s: read the manifest as %+v", name, got)
		}
	}
}

type endless byte

func (e endless) Read(p []byte) (int, error) {
	for i := range p {
		p[i] = byte(e)
	}
	return len(p), nil
}

func TestLimits(t *testing.T) {
	for start, rest := range map[string]endless{
		`{"passport_records":[{"id":"`: 'a', `{"passport_records":[`: '[', `{"passport_records":[ `: ' ',
	} {
		res, err := dp.Verify(t.Context(), io.MultiReader(strings.NewReader(start), rest), dp.Options{})
		if !errors.Is(err, apir.ErrLimit) || res.Code != "BUNDLE_MALFORMED" {
			t.Errorf("%s%c...: got %v", start, rest, err)
		}
	}
	envelope := "{" + strings.Repeat(`"a":"`+strings.Repeat("a", 4<<10)+`",`, 8<<10)
	if _, err := dp.Verify(t.Context(), strings.NewReader(envelope), dp.Options{}); !errors.Is(err, apir.ErrLimit) {
		t.Errorf("32 MiB outside the records: got %v", err)
	}
}

func TestNoVerdictWithoutTheWholeInput(t *testing.T) {
	data, broken := golden(t), errors.New("disk on fire")
	for _, n := range []int{0, 40, len(data) / 3, len(data) - 3, len(data)} {
		res, err := dp.Verify(t.Context(), io.MultiReader(bytes.NewReader(data[:n]), iotest.ErrReader(broken)), dp.Options{})
		if res != nil || !errors.Is(err, broken) {
			t.Errorf("after %d bytes: got %v, %v", n, res, err)
		}
	}
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if res, err := dp.Verify(ctx, bytes.NewReader(data), dp.Options{}); res != nil || !errors.Is(err, context.Canceled) {
		t.Errorf("cancelled: got %v, %v", res, err)
	}
}

func TestClassifyCountsUnreadBundles(t *testing.T) {
	got := dp.Classify([]*dp.Result{verify(t, golden(t)), nil, verify(t, nil)})
	if !slices.Equal(got.FailedIndices, []int{1, 2}) || got.TotalFailed != 2 ||
		len(got.ByClass) != 9 || got.ByClass["UNKNOWN"] != 1 || got.ByClass["MALFORMED_BUNDLE"] != 1 {
		t.Errorf("got %+v", got)
	}
}

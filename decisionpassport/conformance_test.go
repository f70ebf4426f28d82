package decisionpassport_test

import (
	"bytes"
	"os"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"

	dp "github.com/apir/apir/decisionpassport"
	"github.com/apir/apir/internal/testenv"
)

func upstreamFile(t *testing.T, name string) []byte {
	t.Helper()
	data, err := os.ReadFile(testenv.Conformance(t, "decision-passport", name))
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
	if failed := err != nil; failed != (res.Status == "FAIL") || failed != (res.Report.Verdict == 0) {
		t.Fatalf("status %s and verdict %v, with error %v", res.Status, res.Report.Verdict, err)
	}
	return res
}

func TestConformanceVerdicts(t *testing.T) {
	rows := strings.Split(strings.TrimSpace(string(upstreamFile(t, "expected.tsv"))), "\n")[1:]
	for _, row := range rows {
		col := strings.Split(row, "\t")
		if res := verify(t, upstreamFile(t, col[0])); res.Status != strings.ToUpper(col[2]) || res.Code != col[3] {
			t.Errorf("%s: got %s %s, want %s %s", col[0], res.Status, res.Code, col[2], col[3])
		}
	}
}

func TestConformanceGoldenOutputs(t *testing.T) {
	compared := 0
	compare := func(fixture string, want map[string]string) {
		got := decode[map[string]any](t, encode(t, verify(t, upstreamFile(t, "fixtures/"+fixture))))
		got["verdict"] = map[any]string{"PASS": "VALID", "FAIL": "INVALID"}[got["status"]]
		for name, value := range want {
			if compared++; got[name] != value {
				t.Errorf("%s: %s is %v, want %s", fixture, name, got[name], value)
			}
		}
	}

	golden := decode[struct {
		Fixtures map[string]map[string]map[string]string `json:"fixtures"`
	}](t, upstreamFile(t, "fixtures/verifier-golden-outputs.json"))
	for fixture, outputs := range golden.Fixtures {
		compare(fixture, outputs["typescript"])
	}

	manifest := decode[struct {
		Fixtures []map[string]string `json:"fixtures"`
	}](t, upstreamFile(t, "fixtures/conformance-manifest.json"))
	for _, entry := range manifest.Fixtures {
		want := map[string]string{"failure_class": entry["failure_class"]}
		for key, value := range entry {
			if name, ok := strings.CutPrefix(key, "expected_"); ok {
				want[name] = value
			}
		}
		compare(entry["fixture"], want)
	}
	if compared < 200 {
		t.Errorf("only %d values were compared", compared)
	}
}

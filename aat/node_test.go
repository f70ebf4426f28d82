package aat

import (
	"encoding/hex"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"

	"github.com/apir/apir"
	"github.com/apir/apir/internal/testenv"
)

func node(t *testing.T, stdin string, args ...string) string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), testenv.Program(t, "node"), append([]string{"testdata/check.mjs"}, args...)...)
	cmd.Stdin, cmd.Stderr = strings.NewReader(stdin), t.Output()
	out, err := cmd.Output()
	if err != nil {
		t.Fatal(err)
	}
	return string(out)
}

func TestNodeAgreesOnVectors(t *testing.T) {
	judged := []string{"bad_checkpoint_signature", "checkpoint_mismatch", "export_mismatch", "hash_mismatch", "previous_hash_mismatch", "rollover_mismatch"}
	vectors := published()
	var paths []string
	for _, v := range vectors {
		paths = append(paths, filepath.Join("testdata", v.file))
	}
	answers := split(node(t, "", paths...))
	for i, v := range vectors {
		want := slices.DeleteFunc(slices.Clone(judged), func(code string) bool { return !slices.Contains(strings.Split(v.codes, ","), code) })
		if line := v.file + "\t" + strings.Join(want, ","); answers[i] != line {
			t.Errorf("Node says %q, want %q", answers[i], line)
		}
	}
}

// awkward returns a JSON value with the text and numbers that canonical forms
// disagree on.
func awkward(rng *rand.Rand, depth int) any {
	text := func() string {
		alphabet := []rune("\x00\b\n\x1f \"\\/<019Aa\x7f\u0080é\u2028\ud7ff\ue000\ufb33\uffff😀\U0010ffff")
		runes := make([]rune, rng.IntN(4))
		for i := range runes {
			runes[i] = alphabet[rng.IntN(len(alphabet))]
		}
		return string(runes)
	}
	switch kind := rng.IntN(6); {
	case depth > 0 && kind < 4:
		object := map[string]any{}
		for range rng.IntN(6) {
			object[text()] = awkward(rng, depth-1)
		}
		return []any{object, nil, kind == 0}
	case kind == 0:
		return math.Float64frombits(rng.Uint64() &^ (1 << 52)) // finite
	case kind == 1:
		return float64(rng.IntN(2000)-1000) * math.Pow10(rng.IntN(40)-15)
	case kind == 2:
		return rng.Int64N(1<<53 + 1)
	}
	return text()
}

func awkwardRecords() (records []Record) {
	rng := rand.New(rand.NewPCG(5, 8785))
	for i := range 400 {
		r := payment(i, Verified)
		r.Extra = must(json.Marshal(map[string]any{"x": awkward(rng, 3)}))
		r.Task.Extra = must(json.Marshal(map[string]any{"y": awkward(rng, 0)}))
		records = append(records, r)
	}
	return records
}

func TestNodeAcceptsWhatIsWritten(t *testing.T) {
	var trail strings.Builder
	w := must(NewWriter(&trail, "payables-1", WriterOptions{Signer: testKey}))
	for _, r := range awkwardRecords() {
		must(w.Append(t.Context(), r))
	}
	must(w.Checkpoint())
	path := filepath.Join(t.TempDir(), "export.jsonl")
	must(0, os.WriteFile(path, []byte(exported(trail.String(), ExportOptions{Signer: testKey})), 0o600))
	if got := node(t, "", path); got != "export.jsonl\t\n" {
		t.Errorf("Node says %q", got)
	}
}

func TestWhatNodeWritesVerifies(t *testing.T) {
	trail := node(t, string(must(json.Marshal(awkwardRecords()))), "--chain")
	var c Checkpoint
	must(0, json.Unmarshal([]byte(split(trail)[400]), &c))
	report := verify(t, trail, Options{PublicKey: must(hex.DecodeString(c.PublicKey))})
	expect(t, report, apir.Verified, "")
	if got := fmt.Sprint(report.Chains[0].Vouched); got != "1 to 400" || noted(report, "rounded_number") {
		t.Errorf("vouched %s, notes %v", got, report.Notes)
	}
}

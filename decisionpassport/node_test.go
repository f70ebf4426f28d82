package decisionpassport

import (
	"fmt"
	"math"
	"math/rand/v2"
	"os/exec"
	"strconv"
	"strings"
	"testing"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/apir/apir/internal/testenv"
)

// askNode gives each line of JSON to a JavaScript function, and returns what it
// makes of each.
func askNode(t *testing.T, function string, lines []string) []string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), testenv.Program(t, "node"), "-e", `
		const lines = require("fs").readFileSync(0, "utf8").split("\n");
		console.log(lines.map(line => (`+function+`)(JSON.parse(line))).join("\n"));`)
	cmd.Env = append(cmd.Environ(), "LC_ALL=en_US.UTF-8")
	cmd.Stdin = strings.NewReader(strings.Join(lines, "\n"))
	out, err := cmd.Output()
	answers := strings.Split(strings.TrimSuffix(string(out), "\n"), "\n")
	if err != nil || len(answers) != len(lines) {
		t.Fatalf("node gave %d answers to %d lines: %v", len(answers), len(lines), err)
	}
	return answers
}

func randomJSON(rng *rand.Rand, depth int) string {
	pick := func(from ...string) string { return from[rng.IntN(len(from))] }
	text := func() string {
		var s string
		for range rng.IntN(4) {
			s += pick("a", "B", "_", "1", "10", "9", "é", `\u00E9`, "😀", `\ud83d`, `\ude00`, `\uDBFF`, "\ue000", "\uffff", "\ud7ff", "\U0010ffff",
				"\u2028", "\x7f", `\u0000`, `\u001F`, `\b`, `\n`, `\"`, `\\`, `\/`, "<", "__proto__")
		}
		return `"` + s + `"`
	}
	var parts []string
	switch kind := rng.IntN(5 + 4*min(depth, 1)); kind {
	case 0:
		return pick("null", "true", "false", "-0", "-0.0", "1.0", "1e21", "999999999999999999999", "1e-6", "1E-7", "1e-999", "5e-324", "9007199254740993")
	case 1:
		return text()
	case 2:
		return strconv.FormatFloat(math.Float64frombits(rng.Uint64()&^(1<<(52+rng.IntN(11)))), 'e', 20, 64)
	case 3:
		return fmt.Sprintf("%de%d", rng.Int64()>>rng.IntN(63), rng.IntN(60)-40)
	case 4:
		return fmt.Sprint(int64(rng.Uint64()) >> rng.IntN(20))
	case 5:
		for range rng.IntN(4) {
			parts = append(parts, randomJSON(rng, depth-1))
		}
		return "[" + strings.Join(parts, ", ") + "]"
	}
	for range rng.IntN(8) {
		parts = append(parts, text()+": "+randomJSON(rng, depth-1))
	}
	return "{" + strings.Join(parts, ", ") + "}"
}

func TestCanonicalTextAgreesWithNode(t *testing.T) {
	rng := rand.New(rand.NewPCG(14, 9))
	lines := make([]string, 5000)
	for i := range lines {
		lines[i] = randomJSON(rng, 3)
	}
	const canonical = `function text(v) {
		if (v !== Object(v)) return JSON.stringify(v);
		if (v instanceof Array) return "[" + v.map(text) + "]";
		return "{" + Object.entries(v).sort(([a], [b]) => a < b ? -1 : 1).map(m => m.map(text).join(":")) + "}";
	}`
	hashed := 0
	for i, want := range askNode(t, canonical, lines) {
		v, err := parse([]byte(lines[i]))
		if err != nil {
			t.Fatal(err)
		}
		var sum hexSum
		if got, err := sum.of(nil, &lenient, v); err != nil || string(got) != want {
			t.Fatalf("%s\ngot  %s, %v\nwant %s", lines[i], got, err, want)
		}
		if got, err := exact.Append(nil, v); err == nil && string(got) != want {
			t.Fatalf("%s\ngot  %s\nwant %s", lines[i], got, want)
		}
		if v.Unique() == nil {
			if got, err := Hash(jsontext.Value(lines[i])); err != nil || got != string(sum[:]) {
				t.Fatalf("%s: Hash gives %s, %v", lines[i], got, err)
			}
			hashed++
		}
	}
	if hashed < len(lines)/2 {
		t.Errorf("only %d values had unique names", hashed)
	}
}

func TestLocaleOrderAgreesWithNode(t *testing.T) {
	rng := rand.New(rand.NewPCG(2, 6))
	var pairs [][2][]byte
	var lines []string
	for range 5000 {
		var pair [2][]byte
		at := rng.IntN(24)
		for i := range pair {
			pair[i] = []byte("2026-01-15T12:00:00.000Z")
			pair[i][at] = byte(rng.IntN(128))
			if rng.IntN(4) == 0 {
				pair[i] = []byte(strings.ToLower(string(pair[i][:at+rng.IntN(25-at)])))
			}
		}
		pairs = append(pairs, pair)
		lines = append(lines, fmt.Sprintf("[%s,%s]", quote(string(pair[0])), quote(string(pair[1]))))
	}
	for i, want := range askNode(t, `([a, b]) => a.localeCompare(b) < 0`, lines) {
		if got := localeLess(pairs[i][0], pairs[i][1]); fmt.Sprint(got) != want {
			t.Errorf("%s: got %v", lines[i], got)
		}
	}
}

func TestHashVector(t *testing.T) {
	got, err := Hash(map[string]any{"b": []any{1e21, 1e-7, math.Copysign(0, -1), 1.0, 1e-6}, "B": struct{}{}, "9": nil, "10": "<é>\n"})
	if want := "7ca75beed05b01a63982752cb294bad71d03abf1ec54295d357300a2d03fc291"; got != want {
		t.Errorf("got %s, %v", got, err)
	}
}

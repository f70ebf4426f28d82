package apir_test

import (
	"bytes"
	"errors"
	"fmt"
	"math"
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

func TestSealTexts(t *testing.T) {
	at := time.Date(2026, 3, 1, 20, 0, 0, 123_999_999, time.FixedZone("", 10*3600))
	low, _ := apir.ParseDigest(strings.Repeat("0A", 32))
	high, _ := apir.ParseDigest(strings.Repeat("b", 64))
	d := apir.Declaration{
		Declarant: "A & B", DeclaredAt: at, Files: []apir.SealFile{{Name: "a", SHA256: high, Size: 1}, {Name: "z", SHA256: low}},
		Identifiers: map[string]string{"isbn": "1", "doi": "<2>", "url": ""}, Kind: "k", Method: "m", Statement: "\u2028\n", Title: "t",
	}
	want := `{"declarant":{"name":"A & B"},"declared_at":"2026-03-01T10:00:00.123Z","files":[{"name":"z","sha256":"` + low.String() +
		`","size":0},{"name":"a","sha256":"` + high.String() + `","size":1}],"identifiers":{"doi":"<2>","isbn":"1"},` +
		`"kind":"k","method":"m","statement":"` + "\u2028" + `\n","title":"t","version":1}`
	if got, err := d.Canonical(); string(got) != want || err != nil {
		t.Errorf("got %s, %v\nwant %s", got, err, want)
	}
	if d.FilesHash() != apir.Hash(low.String()+"\n"+high.String()) || d.Files[0].Name != "a" || len(d.Identifiers) != 3 {
		t.Errorf("wrong files hash, or the declaration was changed: %+v", d)
	}
	want = `{"act":"review","actor":{"name":""},"at":"2026-03-01T10:00:00.123Z","body":{},"seal_id":"s","version":1}`
	if got, err := (&apir.Act{Kind: "review", SealID: "s", At: at}).Canonical(); string(got) != want || err != nil {
		t.Errorf("got %s, %v\nwant %s", got, err, want)
	}

	for name, bad := range map[string]interface{ Canonical() ([]byte, error) }{
		"no time":        &apir.Declaration{},
		"year 10000":     &apir.Act{At: at.AddDate(8000, 0, 0)},
		"invalid UTF-8":  &apir.Declaration{DeclaredAt: at, Title: "\xff"},
		"file, no hash":  &apir.Declaration{DeclaredAt: at, Files: []apir.SealFile{{}}},
		"inexact size":   &apir.Declaration{DeclaredAt: at, Files: []apir.SealFile{{SHA256: low, Size: 1<<53 + 1}}},
		"smuggled field": &apir.Act{At: at, Body: jsontext.Value(`{},"more":1`)},
		"repeated name":  &apir.Act{At: at, Body: jsontext.Value(`{"a":1,"a":2}`)},
		"infinite":       &apir.Act{At: at, Body: jsontext.Value(`[1e999]`)},
	} {
		if text, err := bad.Canonical(); text != nil || !errors.Is(err, apir.ErrMalformed) {
			t.Errorf("%s: got %s, %v", name, text, err)
		}
	}
}

func TestActFormVectors(t *testing.T) {
	var vectors struct {
		Forms []struct {
			JSON string `json:"json"`
			Want string `json:"stable_stringify"`
		} `json:"act_form"`
	}
	if err := json.Unmarshal(proofFile(t, "apir", "canonical-vectors.json"), &vectors); err != nil || len(vectors.Forms) == 0 {
		t.Fatal("no vectors", err)
	}
	for _, v := range vectors.Forms {
		got, err := (&apir.Act{At: sealMorning, Body: jsontext.Value(v.JSON)}).Canonical()
		if !strings.Contains(string(got), `"body":`+v.Want+`,"seal_id":""`) {
			t.Errorf("got %s, %v\nwant the body %s", got, err, v.Want)
		}
	}
}

// sealScript reads typed values, and prints each one's texts by the
// specification's rules.
const sealScript = `
const sortedText = (v) => Array.isArray(v) ? "[" + v.map(sortedText) + "]"
  : v && typeof v === "object" ? "{" + Object.keys(v).sort().map((k) => JSON.stringify(k) + ":" + sortedText(v[k])) + "}"
  : JSON.stringify(v);
for (const { D: d, A: a, Body } of JSON.parse(require("fs").readFileSync(0, "utf8"))) {
  const files = d.Files.sort((x, y) => (x.sha256 > y.sha256) - (x.sha256 < y.sha256));
  const identifiers = Object.fromEntries(Object.keys(d.Identifiers).sort().map((k) => [k, d.Identifiers[k]]).filter(([, v]) => v));
  console.log(JSON.stringify({ declarant: { name: d.Declarant }, declared_at: new Date(d.DeclaredAt), files, identifiers,
    kind: d.Kind, method: d.Method, statement: d.Statement, title: d.Title, version: d.Version }));
  console.log(require("crypto").createHash("sha256").update(files.map((f) => f.sha256).join("\n")).digest("hex"));
  console.log(sortedText({ version: a.Version, seal_id: a.SealID, act: a.Kind, actor: { name: a.Actor },
    at: new Date(a.At).toISOString(), body: JSON.parse(Body) }));
}`

func TestSealTextsAgreeWithNode(t *testing.T) {
	node := testenv.Program(t, "node")
	random := rand.New(rand.NewPCG(20, 26))
	pieces := []string{"", "a", "B", "0", "1", "10", "9", "4294967295", "4294967294", "-", "é", "\"", "\\", "/", "<", "\n", "\x00", "\x1f", "\x7f", "\u2028", "\uffff", "\ue000", "😀"}
	text := func() (s string) {
		for range random.IntN(4) {
			s += pieces[random.IntN(len(pieces))]
		}
		return s
	}
	var value func(depth int) string
	value = func(depth int) string {
		var parts []string
		switch kind := random.IntN(3 + 3*min(depth, 1)); kind {
		case 0:
			return string(proofJSON(t, text()))
		case 1:
			return fmt.Sprintf("%de%d", random.Int64N(1<<random.IntN(63))-3, random.IntN(60)-40)
		case 2:
			return []string{"null", "true", "-0.0", "1.50", `"\ud800"`, `"\udc00\u0041"`, fmt.Sprint(math.SmallestNonzeroFloat64)}[random.IntN(7)]
		case 3:
			for range random.IntN(4) {
				parts = append(parts, value(depth-1))
			}
			return "[ " + strings.Join(parts, ", ") + "]"
		}
		for _, i := range random.Perm(len(pieces))[:random.IntN(6)] {
			parts = append(parts, string(proofJSON(t, pieces[i]))+": "+value(depth-1))
		}
		return "{" + strings.Join(parts, ",\n") + "}"
	}

	type sample struct {
		D    apir.Declaration
		A    apir.Act
		Body string
	}
	var samples []sample
	var ours []string
	b := sealBook{t: t}
	for range 500 {
		at := time.Unix(random.Int64N(4e9), random.Int64N(1e9)).In(time.FixedZone("", 1800*(random.IntN(40)-20)))
		s := sample{
			apir.Declaration{Declarant: text(), DeclaredAt: at, Identifiers: map[string]string{}, Kind: text(), Method: text(), Statement: text(), Title: text(), Version: 1},
			apir.Act{Kind: text(), SealID: text(), Actor: text(), At: at, Version: 1 + random.IntN(2)},
			value(3),
		}
		for range random.IntN(6) {
			s.D.Identifiers[text()] = text()
			s.D.Files = append(s.D.Files, apir.SealFile{Name: text(), SHA256: apir.Hash(text()), Size: random.Int64N(1 << 53)})
		}
		samples = append(samples, s)
		s.A.Body = jsontext.Value(s.Body)
		ours = append(ours, b.text(&s.D), s.D.FilesHash().String(), b.text(&s.A))
	}

	cmd := exec.Command(node, "-e", sealScript)
	cmd.Stdin = bytes.NewReader(proofJSON(t, samples))
	out, err := cmd.CombinedOutput()
	theirs := strings.Split(strings.TrimSuffix(string(out), "\n"), "\n")
	if err != nil || len(theirs) != len(ours) {
		t.Fatalf("%v: %d lines for %d: %.500s", err, len(theirs), len(ours), out)
	}
	for i := range ours {
		if ours[i] != theirs[i] {
			t.Errorf("ours %s\nNode %s", ours[i], theirs[i])
		}
	}
}

func FuzzActCanonical(f *testing.F) {
	f.Add([]byte(`{"b":[1.50,1e21,"\ud800"],"a":{"é":null}}`), "Example Ltd")
	f.Fuzz(func(t *testing.T, body []byte, actor string) {
		act := apir.Act{Actor: actor, At: sealMorning, Body: body}
		text, err := act.Canonical()
		if err != nil {
			return
		}
		// The text is a fixed point: as another act's body it comes out unchanged.
		act.Body = text
		if again, err := act.Canonical(); !errors.Is(err, apir.ErrLimit) && !bytes.Contains(again, text) {
			t.Fatalf("%s became %s, %v", text, again, err)
		}
	})
}

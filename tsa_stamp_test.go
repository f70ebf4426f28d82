package apir_test

import (
	"bytes"
	"crypto/x509"
	"encoding/binary"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode/utf16"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"github.com/apir/apir"
	"github.com/apir/apir/apirtest"
	"github.com/apir/apir/internal/testenv"
)

var (
	stampNight     = time.Date(2026, 3, 2, 0, 0, 7, 0, time.UTC)
	stampAuthority = apirtest.NewAuthority()
)

// stampAt has the shared authority stamp heads at exactly the given time.
func stampAt(t testing.TB, at time.Time, heads ...string) *apir.Stamp {
	t.Helper()
	a := *stampAuthority
	a.Clock = new(apirtest.Clock)
	a.Clock.Set(at)
	s, err := a.Stamp(heads...)
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func stampHeads(n int) (heads []string) {
	for i := range n {
		heads = append(heads, apir.Hash(fmt.Sprint("head ", i)).String())
	}
	return heads
}

func proofJSON(t testing.TB, v any) []byte {
	t.Helper()
	data, err := json.Marshal(v, json.Deterministic(true))
	if err != nil {
		t.Fatal(err)
	}
	return data
}

// wantProofFinding checks that err is of the class, and has a finding of the code.
func wantProofFinding(t *testing.T, err error, class apir.Class, code string) {
	t.Helper()
	e, ok := errors.AsType[*apir.Error](err)
	if !ok || !errors.Is(err, class) || e.Report.Verdict != apir.Failed {
		t.Fatalf("got %v, want a failure of class %s", err, string(class))
	}
	if !slices.ContainsFunc(e.Report.Findings, func(f apir.Finding) bool { return f.Code == code && f.Class == class }) {
		t.Fatalf("got %+v, want code %s", e.Report.Findings, code)
	}
	if len(e.Report.Proved) > 0 || slices.ContainsFunc(e.Report.Facts, func(f apir.Fact) bool { return f.Verified }) {
		t.Fatalf("a failed report makes claims: %+v", e.Report)
	}
}

// proofResaved returns JSON as editors and shells save it.
func proofResaved(t *testing.T, data []byte) map[string][]byte {
	indented := jsontext.Value(slices.Clone(data))
	if err := indented.Indent(); err != nil {
		t.Fatal(err)
	}
	crlf := strings.ReplaceAll(string(indented)+"\n", "\n", "\r\n")
	var wide []byte
	for _, unit := range utf16.Encode([]rune("\ufeff" + crlf)) {
		wide = binary.LittleEndian.AppendUint16(wide, unit)
	}
	sorted := jsontext.Value(slices.Clone(data))
	if err := sorted.Canonicalize(); err != nil {
		t.Fatal(err)
	}
	return map[string][]byte{"BOM": append([]byte("\ufeff"), data...), "CRLF": []byte(crlf), "UTF-16": wide, "sorted": sorted}
}

func TestMerkleRoot(t *testing.T) {
	var naive func(level []string) string
	naive = func(level []string) string {
		if len(level) == 1 {
			return level[0]
		}
		var next []string
		for i := 0; i < len(level); i += 2 {
			next = append(next, apir.Hash(level[i]+level[min(i+1, len(level)-1)]).String())
		}
		return naive(next)
	}
	for n := 1; n <= 70; n++ {
		heads := stampHeads(n)
		got, err := apir.MerkleRoot(heads)
		if want := naive(slices.Sorted(slices.Values(heads))); got != want || err != nil {
			t.Fatalf("%d heads: got %s, %v; want %s", n, got, err, want)
		}
		if !slices.Equal(heads, stampHeads(n)) {
			t.Fatal("the caller's heads were reordered")
		}
	}
	h := stampHeads(2)
	for _, heads := range [][]string{nil, {""}, {strings.ToUpper(h[0])}, {h[0][:63], h[0][63:] + h[1]}, {h[0], h[1] + "\n"}} {
		if _, err := apir.MerkleRoot(heads); !errors.Is(err, apir.ErrMalformed) {
			t.Errorf("%q: got %v", heads, err)
		}
	}
}

func TestFreeTSARoot(t *testing.T) {
	root := apir.FreeTSARoot()
	if got := apir.Hash(root.Raw).String(); got != "a6379e7cecc05faa3cbf076013d745e327bbbaa38c0b9af22469d4701d18aabc" {
		t.Errorf("the root's SHA-256 is %s", got)
	}
	if clear(root.Raw); apir.FreeTSARoot().Raw[0] == 0 {
		t.Error("callers share the root")
	}
}

func TestVerifyStamp(t *testing.T) {
	heads := stampHeads(5)
	s := stampAt(t, stampNight, heads...)
	s.AnchoredAt = stampNight.Add(15 * time.Minute)
	opts := apir.StampOptions{Roots: stampAuthority.Roots(), DatedBy: stampNight, Heads: []string{strings.ToUpper(heads[3])}}

	forms := proofResaved(t, proofJSON(t, map[string]any{"anchor": s, "verified": true}))
	forms["inner object"] = proofJSON(t, s)
	forms["base64 in lines"] = bytes.Replace(forms["inner object"], []byte(`b64":"MI`), []byte(`b64":"M\r\nI`), 1)
	forms["database time"] = bytes.Replace(forms["inner object"], []byte("2026-03-02T00:15:07Z"), []byte("2026-03-02 10:15:07+10"), 1)
	for name, data := range forms {
		v, err := apir.VerifyStamp(data, opts)
		if err != nil {
			t.Fatalf("%s: %v", name, err)
		}
		r := v.Report()
		if r.Verdict != apir.Verified || !v.Date().Equal(stampNight) || !r.Date.Equal(stampNight) || r.Authority != "apirtest timestamp authority" ||
			len(r.Trusted) != 1 || !strings.Contains(r.Trusted[0], "CN=apirtest root") {
			t.Errorf("%s: report = %+v", name, r)
		}
		clear(r.Stamps[0].Response)
		clear(v.Stamp().Heads)
		if diff := cmp.Diff([]*apir.Stamp{s, s}, append(v.Report().Stamps, v.Stamp())); diff != "" {
			t.Errorf("%s: %s", name, diff)
		}
	}

	var decoded apir.Stamp
	if err := json.Unmarshal(forms["database time"], &decoded); err != nil || !cmp.Equal(s, &decoded) {
		t.Errorf("unmarshalled %+v, %v", decoded, err)
	}
	if zero := new(apir.VerifiedStamp); zero.Report().Verdict != apir.Failed || zero.Stamp() != nil || !zero.Date().IsZero() {
		t.Error("the zero VerifiedStamp claims something")
	}
	if _, err := apir.VerifyStamp(forms["BOM"], apir.StampOptions{Heads: []string{"head"}}); err == nil || errors.As(err, new(*apir.Error)) {
		t.Errorf("a bad option gave %v", err)
	}
}

func TestVerifyStampRefuses(t *testing.T) {
	heads := stampHeads(4)
	type options = apir.StampOptions
	for _, c := range []struct {
		name, code string
		class      apir.Class
		change     func(*apir.Stamp, *options)
	}{
		{"head dropped", "merkle_root_mismatch", apir.ErrTampered, func(s *apir.Stamp, _ *options) { s.Heads = s.Heads[:2] }},
		{"head not listed", "head_not_stamped", apir.ErrTampered, func(s *apir.Stamp, _ *options) { s.Head = heads[3] }},
		{"heads and root replaced", "token_wrong_imprint", apir.ErrTampered, func(s *apir.Stamp, _ *options) { s.Heads, s.MerkleRoot = heads[:1], heads[0] }},
		{"no heads", "malformed", apir.ErrMalformed, func(s *apir.Stamp, _ *options) { s.Heads = nil }},
		{"no root", "malformed", apir.ErrMalformed, func(s *apir.Stamp, _ *options) { s.MerkleRoot = "" }},
		{"no token", "malformed", apir.ErrMalformed, func(s *apir.Stamp, _ *options) { s.Response = nil }},
		{"token cut", "token_malformed", apir.ErrMalformed, func(s *apir.Stamp, _ *options) { s.Response = s.Response[:300] }},
		{"token huge", "token_over_limit", apir.ErrLimit, func(s *apir.Stamp, _ *options) { s.Response = make([]byte, 65<<10) }},
		{"signature changed", "token_bad_signature", apir.ErrBadSignature, func(s *apir.Stamp, _ *options) { s.Response[len(s.Response)-1] ^= 1 }},
		{"said to be earlier", "stamp_time_mismatch", apir.ErrTampered, func(s *apir.Stamp, _ *options) { s.AnchoredAt = stampNight.Add(-901 * time.Second) }},
		{"said to be later", "stamp_time_mismatch", apir.ErrTampered, func(s *apir.Stamp, _ *options) { s.AnchoredAt = stampNight.Add(901 * time.Second) }},
		{"said to be ancient", "stamp_time_mismatch", apir.ErrTampered, func(s *apir.Stamp, _ *options) { s.AnchoredAt = time.Time{} }},
		{"before its certificate", "token_signer_expired", apir.ErrExpired, func(s *apir.Stamp, _ *options) {
			*s = *stampAt(t, stampNight.AddDate(-30, 0, 0), heads...)
		}},
		{"default roots", "token_untrusted", apir.ErrUnknownKey, func(_ *apir.Stamp, o *options) { o.Roots = nil }},
		{"empty roots", "token_untrusted", apir.ErrUnknownKey, func(_ *apir.Stamp, o *options) { o.Roots = x509.NewCertPool() }},
		{"too late", "stamped_too_late", apir.ErrMismatch, func(_ *apir.Stamp, o *options) { o.DatedBy = stampNight.Add(-time.Second) }},
		{"another head asked for", "head_not_found", apir.ErrMismatch, func(_ *apir.Stamp, o *options) { o.Heads = heads[2:] }},
	} {
		t.Run(c.name, func(t *testing.T) {
			s, opts := stampAt(t, stampNight, heads[:3]...), options{Roots: stampAuthority.Roots()}
			c.change(s, &opts)
			v, err := apir.VerifyStamp(proofJSON(t, s), opts)
			if wantProofFinding(t, err, c.class, c.code); v != nil {
				t.Error("a failure came with a value")
			}
		})
	}
}

func TestParseStampNamesTheCause(t *testing.T) {
	inner := string(proofJSON(t, stampAt(t, stampNight, stampHeads(1)...)))
	for text, want := range map[string]string{
		`[]`:                    "an array",
		`{"anchor":null}`:       "holds no stamp",
		`{"error":"not_found"}`: "public passport",
		`{"anchor":` + inner + `,"anchor":` + inner + `}`:       "twice",
		`{"merkle_root":"",` + inner[1:]:                        "twice",
		`{"chain_heads":[],` + inner[1:]:                        "two lists",
		`{"declaration_canonical":"{}","anchor":` + inner + `}`: "seal proof",
		strings.Replace(inner, `07Z"`, `07"`, 1):                "anchored_at",
		strings.Replace(inner, `b64":"`, `b64":"!`, 1):          "base64",
		strings.Replace(inner, `"heads":[`, `"heads":[1,`, 1):   "/heads/0",
	} {
		if _, err := apir.ParseStamp([]byte(text)); !errors.Is(err, apir.ErrMalformed) || !strings.Contains(err.Error(), want) {
			t.Errorf("%.50s: got %v, want %q", text, err, want)
		}
	}
}

// An old token over the same heads is sound, but is no answer to a new request.
func TestStampRequestRefusesReplay(t *testing.T) {
	heads := stampHeads(1)
	replayed := stampAt(t, stampNight, heads...).Response // has no nonce
	replay := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(replayed) }))
	defer replay.Close()
	honest := httptest.NewServer(stampAuthority)
	defer honest.Close()
	ask := func(url string) (*apir.VerifiedStamp, error) {
		client, err := apir.NewClient(apir.ClientOptions{BaseURL: url, AuthorityURL: url})
		if err != nil {
			t.Fatal(err)
		}
		return client.Stamp(t.Context(), stampAuthority.Roots(), heads...)
	}

	_, err := ask(replay.URL)
	wantProofFinding(t, err, apir.ErrMismatch, "token_wrong_nonce")
	fresh, err := ask(honest.URL)
	if err != nil {
		t.Fatal(err)
	}
	if _, err := apir.VerifyStamp(proofJSON(t, fresh.Stamp()), apir.StampOptions{Roots: stampAuthority.Roots(), Heads: heads}); err != nil {
		t.Errorf("the saved stamp gives %v", err)
	}
	replayed = fresh.Stamp().Response // has another request's
	_, err = ask(replay.URL)
	wantProofFinding(t, err, apir.ErrMismatch, "token_wrong_nonce")
}

func TestNoForgedHeadIsDated(t *testing.T) {
	forged, roots := apir.Hash("an entry written later").String(), stampAuthority.Roots()
	property := rapid.Custom(func(rt *rapid.T) *apir.Stamp {
		s := stampAt(t, stampNight, stampHeads(rapid.IntRange(1, 9).Draw(rt, "heads"))...)
		i := rapid.IntRange(0, len(s.Heads)-1).Draw(rt, "place")
		s.Head, s.Heads = forged, slices.Replace(s.Heads, i, rapid.IntRange(i, len(s.Heads)).Draw(rt, "end"), forged)
		if rapid.Bool().Draw(rt, "new root") {
			s.MerkleRoot, _ = apir.MerkleRoot(s.Heads)
		}
		return s
	})
	for seed := range 100 {
		if _, err := apir.VerifyStamp(proofJSON(t, property.Example(seed)), apir.StampOptions{Roots: roots}); !errors.Is(err, apir.ErrTampered) {
			t.Fatalf("seed %d: got %v", seed, err)
		}
	}
}

func proofFile(t testing.TB, elem ...string) []byte {
	t.Helper()
	data, err := os.ReadFile(testenv.Conformance(t, elem...))
	if err != nil {
		t.Fatal(err)
	}
	return data
}

func TestStampAndSealConformance(t *testing.T) {
	for _, dir := range []string{"apir", "apir-made", "rfc3161"} {
		ran := 0
		for line := range strings.Lines(string(proofFile(t, dir, "expected.tsv"))) {
			row := strings.Split(line, "\t")
			if !strings.HasSuffix(row[0], ".json") {
				continue
			}
			ran++
			var opts apir.SealOptions
			switch flag, value, _ := strings.Cut(row[1], " "); flag {
			case "--tsa-root":
				opts.Roots = x509.NewCertPool()
				opts.Roots.AppendCertsFromPEM(proofFile(t, dir, value))
			case "--dated-by":
				opts.DatedBy, _ = time.Parse(time.RFC3339, value)
			case "--file":
				opts.Files = map[string]apir.Digest{value: apir.Hash(proofFile(t, dir, value))}
			}
			data := proofFile(t, dir, row[0])
			_, err := apir.VerifyStamp(data, apir.StampOptions{Roots: opts.Roots})
			if strings.HasPrefix(row[0], "seal-") {
				_, err = apir.VerifySeal(data, opts)
			}
			got := "pass"
			if errors.Is(err, apir.ErrUnvouched) {
				got = "consistent"
			} else if err != nil {
				got = "fail"
			}
			if got != row[2] {
				t.Errorf("%s/%s %s: %s (%v), want %s", dir, row[0], row[1], got, err, row[2])
			}
		}
		if ran == 0 {
			t.Errorf("%s has no cases", dir)
		}
	}
}

// Each fuzzing process has its own authority, so the target puts its own token
// where the input says TOKEN.
func FuzzVerifyStamp(f *testing.F) {
	s := stampAt(f, stampNight, stampHeads(3)...)
	token := proofJSON(f, s.Response)
	f.Add(bytes.Replace(proofJSON(f, s), token, []byte("TOKEN"), 1))
	f.Add(bytes.Replace(proofJSON(f, map[string]any{"anchor": s}), token, []byte("TOKEN"), 1))
	opts := apir.StampOptions{Roots: stampAuthority.Roots()}
	f.Fuzz(func(t *testing.T, data []byte) {
		v, err := apir.VerifyStamp(bytes.Replace(data, []byte("TOKEN"), token, 1), opts)
		if err != nil {
			if !errors.As(err, new(*apir.Error)) {
				t.Fatalf("not a verdict: %v", err)
			}
			return
		}
		again, err := apir.VerifyStamp(proofJSON(t, v.Stamp()), opts)
		if err != nil || again.Stamp().MerkleRoot != s.MerkleRoot || !again.Date().Equal(stampNight) {
			t.Fatalf("accepted %+v, which saved again gives %v", v.Stamp(), err)
		}
	})
}

func BenchmarkMerkleRoot(b *testing.B) {
	heads := stampHeads(10_000)
	b.ReportAllocs()
	for b.Loop() {
		if _, err := apir.MerkleRoot(heads); err != nil {
			b.Fatal(err)
		}
	}
}

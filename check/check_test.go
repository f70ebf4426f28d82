package check_test

import (
	"bytes"
	"context"
	"crypto/ed25519"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
	"unicode"
	"unicode/utf8"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	encoding "golang.org/x/text/encoding/unicode"

	"github.com/apir/apir"
	"github.com/apir/apir/check"
)

// samples has a sound file of each format.
var samples = map[string]string{
	"export": "export.zip", "seal": "seal.json", "anchor": "stamp.json", "passport": "passport.json", "mandate": "mandate.json",
	"entries": "entries.jsonl", "korg": "korg.jsonl", "korgcert": "korgcert.json", "decision-passport": "bundle.json", "aat": "aat.jsonl",
}

// trusting returns the options under which a format's sample is Verified.
func trusting(format string) (o check.Options) {
	switch format {
	case "export", "seal", "anchor":
		o.Roots = x509.NewCertPool()
		o.Roots.AppendCertsFromPEM(vector("root.pem"))
	case "passport", "mandate":
		o.Keys, o.At = must(apir.ParseKeys(vector("keys.json"))), written.AddDate(0, 0, 1)
	case "korg", "korgcert", "aat":
		o.PublicKey = signingKey.Public().(ed25519.PublicKey)
	default:
		result, _ := check.Verify(context.Background(), input(vector(samples[format])), o)
		o.Heads = []string{result.Report.Chains[0].Head}
	}
	return o
}

func input(data []byte) check.Input {
	return check.File("file", bytes.NewReader(data), int64(len(data)))
}

func TestEveryFormat(t *testing.T) {
	if *update {
		writeVectors(t)
	}
	for _, format := range check.Formats() {
		data, opts := vector(samples[format]), trusting(format)
		opts.HashInput = true
		for how, in := range map[string]check.Input{
			"file": input(data), "stream": check.Stream("-", iotest.HalfReader(bytes.NewReader(data))), "path": check.Path(filepath.Join(vectors, samples[format])),
		} {
			r, err := check.Verify(t.Context(), in, opts)
			if err != nil || r.Report.Format != format || r.SHA256 != apir.Hash(data).String() || len(r.Report.Proved) == 0 || len(r.Report.NotProved) == 0 {
				t.Errorf("%s as a %s: %v, %+v", format, how, err, r)
			}
		}
		for _, asked := range check.Formats() {
			opts.Format = asked
			_, err := check.Verify(t.Context(), input(data), opts)
			if _, failed := errors.AsType[*apir.Error](err); failed == (asked == format) {
				t.Errorf("%s, asked for as %s: %v", format, asked, err)
			}
		}
	}
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	for format, name := range samples {
		if format == "export" {
			continue
		}
		text := string(vector(name))
		reformat := func(opts ...jsontext.Options) string {
			var out strings.Builder
			dec := jsontext.NewDecoder(strings.NewReader(text))
			for v, err := dec.ReadValue(); err == nil; v, err = dec.ReadValue() {
				out.Write(append(must(jsontext.AppendFormat(nil, v, opts...)), '\n'))
			}
			return out.String()
		}
		crlf := strings.ReplaceAll(text, "\n", "\r\n") + "\r\n"
		for how, saved := range map[string]string{
			"byte order mark": "\ufeff" + text,
			"CRLF":            crlf,
			"UTF-16":          must(encoding.UTF16(encoding.LittleEndian, encoding.UseBOM).NewEncoder().String(crlf)),
			"re-indented":     reformat(jsontext.WithIndent("\t")),
			"names sorted":    reformat(jsontext.ReorderRawObjects(true), jsontext.EscapeForHTML(true)),
		} {
			r, err := check.Verify(t.Context(), input([]byte(saved)), trusting(format))
			if format == "korg" && how == "re-indented" { // its specification demands one event a line
				if !strings.Contains(fmt.Sprint(err), "re-indenting") {
					t.Errorf("the cause is not named: %v", err)
				}
			} else if err != nil || r.Report.Format != format {
				t.Errorf("%s, %s: %v", format, how, err)
			}
		}
	}
}

// Log book entries and papers hash the instant; the other formats its spelling.
func TestTimesRespelt(t *testing.T) {
	for format, want := range map[string]string{"entries": "<nil>", "passport": "<nil>", "aat": "as it is spelt", "decision-passport": "as it is spelt"} {
		respelt := bytes.ReplaceAll(vector(samples[format]), []byte(`0Z"`), []byte(`0+00:00"`))
		_, err := check.Verify(t.Context(), input(respelt), trusting(format))
		if bytes.Equal(respelt, vector(samples[format])) || !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%s: got %v, want %s", format, err, want)
		}
	}
}

func TestNotARecord(t *testing.T) {
	for text, cause := range map[string]string{
		"": "no JSON value", "hello": "neither a zip nor", "{}": "no known format", "[]": "no known format", "7": "no known format",
		`{"a":`: "cut short", strings.Repeat("[", 1<<20): "neither a zip nor", strings.Repeat(" ", 5<<20): "nothing in its first",
		`{"format":"apir.evidence-bundle.v1","events":[]}`: "one file out of an APIR export", "PK\x03\x04": "damaged",
	} {
		r, err := check.Verify(t.Context(), input([]byte(text)), check.Options{})
		if r.Report == nil || r.Report.Verdict != apir.Failed || !strings.Contains(fmt.Sprint(err), cause) {
			t.Errorf("%.30q: got %v, want Failed and %q", text, err, cause)
		}
	}
	broken := errors.New("the disk failed")
	for _, n := range []int{0, 100, 2000} {
		in := check.Stream("-", io.MultiReader(bytes.NewReader(vector("entries.jsonl")[:n]), iotest.ErrReader(broken)))
		if r, err := check.Verify(t.Context(), in, check.Options{}); r.Report != nil || !errors.Is(err, broken) {
			t.Errorf("a read error after %d bytes: got %v", n, err)
		}
	}
}

func TestOptionsThatCannotApply(t *testing.T) {
	export, passport := input(vector("export.zip")), input(vector("passport.json"))
	both := trusting("passport")
	both.Roots = trusting("export").Roots
	demanding := both
	demanding.DatedBy = written.AddDate(1, 0, 0)
	for name, c := range map[string]struct {
		inputs []check.Input
		opts   check.Options
		want   string
	}{
		"one file":           {[]check.Input{export}, both, "--keys and --at cannot apply to an APIR export"},
		"each has its use":   {[]check.Input{export, passport}, both, "<nil>"},
		"no use for any":     {[]check.Input{passport, passport}, both, "--tsa-root cannot apply to any"},
		"a demand is on all": {[]check.Input{export, passport}, demanding, "--dated-by cannot apply to a passport"},
		"nothing":            {nil, both, "nothing to check"},
	} {
		if _, err := check.VerifyAll(t.Context(), c.inputs, c.opts); !strings.Contains(fmt.Sprint(err), c.want) {
			t.Errorf("%s: got %v, want %q", name, err, c.want)
		}
	}
	if shown := fmt.Sprintf("%v %+v %#v", check.Options{HMACKey: []byte("A")}, check.Options{HMACKey: []byte("A")}, check.Secret("A")); strings.Count(shown, "[secret]") != 3 {
		t.Errorf("the key shows in %s", shown)
	}
}

func TestBatch(t *testing.T) {
	dir := t.TempDir()
	var want []string
	for i := range 60 {
		name, word := "korg.jsonl", "Consistent"
		if i%25 == 24 {
			name, word = "korg-edited.jsonl", "Failed"
		}
		must(0, os.WriteFile(filepath.Join(dir, fmt.Sprintf("%02d", i)), vector(name), 0o600))
		want = append(want, fmt.Sprintf("%02d %s", i, word))
	}
	must(0, os.CopyFS(filepath.Join(dir, "unpacked"), zipFS(vector("export.zip"))))
	must(0, os.WriteFile(filepath.Join(dir, ".DS_Store"), nil, 0o600))
	want = append(want, "unpacked Verified")

	for _, failFast := range []bool{false, true} {
		opts := trusting("export")
		opts.FailFast = failFast
		b, err := check.VerifyAll(t.Context(), check.Find(dir), opts)
		var got []string
		for _, r := range b.Results {
			got = append(got, fmt.Sprint(filepath.Base(r.Name), " ", r.Report.Verdict))
		}
		s, failed := b.Summary(), 2
		if failFast {
			want, failed = want[:25], 1
		}
		if !slices.Equal(got, want) || !errors.Is(err, apir.ErrTampered) || s.Verdict != apir.Failed || s.Classes[apir.ErrTampered] != failed || s.Skipped != 61-len(want) {
			t.Errorf("fail fast %v: got %q, %+v, %v", failFast, got, s, err)
		}
	}
}

// FuzzAnyFile gives any bytes to detection and every verifier. There is always a
// verdict, the output is printable, and what is shown as vouched for is an
// entry of the sample that the trust was meant for.
func FuzzAnyFile(f *testing.F) {
	formats := check.Formats()
	genuine, options := map[string]bool{}, map[string]check.Options{}
	key := func(e *check.Entry) string {
		v := e.Record.Clone()
		_ = v.Canonicalize(jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
		return strings.ToLower(string(v))
	}
	for i, format := range formats {
		f.Add(uint8(i), vector(samples[format]))
		options[format] = trusting(format)
		for _, e := range must(check.List(f.Context(), input(vector(samples[format])), options[format], check.Filter{Records: true})).Entries {
			genuine[key(e)] = true
		}
	}
	// The second event's signature vouches for the first event, but not for its signature.
	f.Add(uint8(slices.Index(formats, "korg")), bytes.Replace(vector("korg.jsonl"), []byte(`"event_sig":"`), []byte(`"event_sig":"00`), 1))
	f.Fuzz(func(t *testing.T, which uint8, data []byte) {
		opts := options[formats[int(which)%len(formats)]]
		opts.Format = formats[int(which)%len(formats)]
		l, err := check.List(t.Context(), input(data), opts, check.Filter{Records: true})
		if l.Result.Report == nil || (err == nil) != (l.Result.Report.Verdict == apir.Verified) {
			t.Fatalf("no verdict, or one that the error contradicts: %v", err)
		}
		for _, e := range l.Entries {
			if (e.State == check.Dated || e.State == check.Vouched) && !genuine[key(e)] {
				t.Fatalf("a forged entry is %s: %s", e.State, e.Record)
			}
		}
		var out bytes.Buffer
		b := check.Batch{Results: []check.Result{l.Result}}
		must(0, errors.Join(b.WriteText(&out, false), b.WriteJSON(&out), l.WriteText(&out, false), l.WriteJSON(&out)))
		if !utf8.Valid(out.Bytes()) || bytes.ContainsFunc(out.Bytes(), func(r rune) bool { return r != '\n' && !unicode.IsGraphic(r) }) {
			t.Fatalf("unprintable output: %q", out.Bytes())
		}
	})
}

func TestFloodsAreCutShort(t *testing.T) {
	entry, _, _ := bytes.Cut(vector("entries.jsonl"), []byte("\n"))
	grows := strings.Replace(string(entry), `"data_accessed":null`, `"data_accessed":[`+strings.Repeat("1e131071,", 30)+"0]", 1)
	for _, c := range []struct{ start, flood string }{
		{"entries.jsonl", "{}"}, {"korg.jsonl", "0"}, {"aat.jsonl", "{}"}, {"entries.jsonl", grows},
	} {
		endless := io.MultiReader(bytes.NewReader(vector(c.start)), &repeating{text: c.flood + "\n"})
		if _, err := check.Verify(t.Context(), check.Stream("-", endless), check.Options{}); !errors.Is(err, apir.ErrLimit) {
			t.Errorf("%s, then %.20s without end: got %v", c.start, c.flood, err)
		}
	}
}

// A repeating reads its text again and again.
type repeating struct {
	text string
	at   int
}

func (r *repeating) Read(p []byte) (int, error) {
	n := copy(p, r.text[r.at:])
	r.at = (r.at + n) % len(r.text)
	return n, nil
}

func TestJSONReadsBack(t *testing.T) {
	b, _ := check.VerifyAll(t.Context(), []check.Input{input(vector("export-edited.zip")), input(vector("export.zip"))}, trusting("export"))
	var out bytes.Buffer
	must(0, b.WriteJSON(&out))
	var doc struct {
		Results []apir.Report `json:"results"`
	}
	must(0, json.Unmarshal(out.Bytes(), &doc))
	for i, result := range b.Results {
		if diff := cmp.Diff(*result.Report, doc.Results[i], cmpopts.EquateEmpty(), cmpopts.IgnoreFields(apir.Report{}, "Stamps")); diff != "" {
			t.Errorf("report %d (-written +read):\n%s", i+1, diff)
		}
	}
	if text := must(json.Marshal(check.Secret("key"))); string(text) != `"[secret]"` {
		t.Errorf("a secret marshals as %s", text)
	}
}

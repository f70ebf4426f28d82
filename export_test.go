package apir_test

import (
	"archive/zip"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/fstest"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"golang.org/x/text/encoding/unicode"

	"github.com/apir/apir"
	"github.com/apir/apir/apirtest"
	"github.com/apir/apir/internal/testenv"
	"github.com/apir/apir/internal/testexport"
)

var exportStamped = time.Date(2026, 2, 1, 0, 0, 7, 0, time.UTC)

// An exportScene is a server with one log book, stamped three entries before
// its end. Entry 3 is a decision, and the rest are actions.
type exportScene struct {
	*apirtest.Server
	entries []apir.Entry
	files   testexport.Files
}

func newExportScene(t testing.TB, n int) *exportScene {
	s := &exportScene{Server: apirtest.NewServer()}
	t.Cleanup(s.Close)
	s.Clock.Set(exportStamped)
	for i, e := range logBook(agentA, n) {
		if i == 2 {
			e.Type = "decision"
		}
		if s.entries = append(s.entries, testexport.Must(s.Append(e))); i == n-4 {
			testexport.Must(0, s.Stamp())
		}
	}
	s.files = testexport.From(s.Server, apirtest.ExportOptions{})
	return s
}

func (s *exportScene) verifyZip(data []byte, opts apir.ExportOptions) (*apir.VerifiedExport, error) {
	if opts.Roots == nil {
		opts.Roots = s.Authority.Roots()
	}
	return apir.VerifyExportZip(context.Background(), bytes.NewReader(data), int64(len(data)), opts)
}

// exportReport returns the report of any outcome that has one.
func exportReport(t testing.TB, v *apir.VerifiedExport, err error) *apir.Report {
	t.Helper()
	if e, ok := errors.AsType[*apir.Error](err); ok && v == nil {
		return e.Report
	}
	if err != nil {
		t.Fatalf("got %v with %v", err, v)
	}
	return v.Report()
}

func TestExport(t *testing.T) {
	s := newExportScene(t, 9)
	files, head := s.files, s.entries[5].ChainHash
	rewritten := slices.Clone(s.entries)
	rewritten[1].Summary = new("rewritten")
	rehashFrom(rewritten, 1)
	future := slices.Clone(s.entries)
	future[8].Time = exportStamped.Add(time.Second)
	rehashFrom(future, 8)
	unstamped := files.With("anchors.json", "").Relist()
	ownStamp := func(e apir.Entry) apir.ExportOptions {
		return apir.ExportOptions{Stamps: []*apir.Stamp{testexport.Must(s.Authority.Stamp(e.ChainHash))}}
	}
	indented := jsontext.Value(files["events.json"])
	testexport.Must(0, indented.Indent())
	utf16 := func(text string) string {
		return testexport.Must(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(text))
	}

	for name, c := range map[string]struct {
		files   testexport.Files
		opts    apir.ExportOptions
		want    string // the verdict and the findings
		mention string
	}{
		"intact":       {files: files, want: "Verified", mention: "3 entries (7 to 9)"},
		"newest first": {files: testexport.From(s.Server, apirtest.ExportOptions{NewestFirst: true}), want: "Verified"},
		"window":       {files: files.WithEntries(s.entries[3:]), want: "Verified", mention: "starts at entry 4"},
		"filtered":     {files: testexport.From(s.Server, apirtest.ExportOptions{Types: []string{"action"}}), want: "Consistent", mention: "only 4 to 6"},
		"unstamped":    {files: unstamped, want: "Consistent"},
		"extra file":   {files: files.With("notes.txt", "x"), want: "Verified", mention: "notes.txt"},
		"from Finder":  {files: files.In("a/b/").With("__MACOSX/a/b/._events.json", "x").With("a/.DS_Store", "x"), want: "Verified"},
		"manifest saved as UTF-16": {
			files: files.With("manifest.json", utf16(strings.ReplaceAll(files["manifest.json"], "\n", "\r\n"))), want: "Verified",
		},

		"a filter hides a deletion between vouchers": {
			files: files.WithEntries(slices.Delete(slices.Clone(s.entries), 3, 4)).Edit("events.json", "{", `{"filters":{"event_types":["action"]},`).Relist(),
			opts:  apir.ExportOptions{Heads: []string{s.entries[2].ChainHash}}, want: "Consistent", mention: "only 5 to 6",
		},
		"saved head":       {files: unstamped, opts: apir.ExportOptions{Heads: []string{head}}, want: "Verified"},
		"own stamp":        {files: unstamped, opts: ownStamp(s.entries[8]), want: "Verified"},
		"stamp of another": {files: files, opts: ownStamp(rewritten[8]), want: "Failed stamped_head_not_found"},
		"entry after it":   {files: files.WithEntries(future), opts: ownStamp(future[8]), want: "Failed entry_after_stamp@9"},
		"dated in time":    {files: files, opts: apir.ExportOptions{DatedBy: exportStamped}, want: "Verified"},
		"a head is no date": {
			files: unstamped, opts: apir.ExportOptions{DatedBy: exportStamped, Heads: []string{head}, AllowConsistent: true}, want: "Failed not_dated",
		},
		"cut after the stamp": {
			files: files.WithEntries(s.entries[:8]), opts: apir.ExportOptions{Receipts: []apir.Receipt{receiptFor(s.entries[8])}}, want: "Failed receipt_missing@9",
		},

		"edited":          {files: files.Edit("events.json", "step 2", "step 0").Relist(), want: "Failed tampered_sequences@2"},
		"through a float": {files: files.Edit("events.json", "88.00", "88").Relist(), want: "Failed tampered_sequences@1", mention: "floating point"},
		"rewritten":       {files: files.WithEntries(rewritten), want: "Failed stamped_head_not_found"},
		"cover swapped": {
			files: func() testexport.Files {
				text := files["anchors.json"]
				i := strings.Index(text, `"covers"`)
				return files.With("anchors.json", text[:i]+strings.Replace(text[i:], head, rewritten[5].ChainHash, 1)).WithEntries(rewritten)
			}(), want: "Failed head_not_stamped",
		},
		"cover of another agent": {files: files.Edit("anchors.json", agentA, agentB).Relist(), want: "Failed stamped_head_not_found"},
		"no entries":             {files: unstamped.WithEntries(nil), want: "Failed no_entries"},
		"report changed":         {files: files.With("report.pdf", "x"), want: "Failed file_changed"},
		"report missing":         {files: files.With("report.pdf", ""), want: "Failed file_missing"},
		"stamps missing":         {files: files.With("anchors.json", ""), want: "Failed file_missing"},
		"stamps not listed":      {files: unstamped.With("anchors.json", files["anchors.json"]), want: "Failed file_not_listed"},
		"events not listed":      {files: files.With("events.json", "").Relist().With("events.json", files["events.json"]), want: "Failed file_not_listed"},
		"manifest edited":        {files: files.Edit("manifest.json", "{", `{"note":1,`), want: "Failed manifest_changed"},
		"no manifest":            {files: files.With("manifest.json", ""), want: "Failed file_missing"},
		"decoy beside a folder":  {files: files.In("real/").With("events.json", "{}"), want: "Failed file_missing"},
		"two exports":            {files: files.In("a/").With("b/events.json", "{}"), want: "Failed malformed", mention: "more than one export"},
		"another bundle":         {files: files.Edit("events.json", `"bundle_id"`, `"bundle_id":"x","was"`).Relist(), want: "Failed bundle_id_differs"},
		"another count":          {files: files.Edit("events.json", `"event_count"`, `"event_count":8,"was"`).Relist(), want: "Failed event_count_differs"},
		"later format":           {files: files.Edit("events.json", "bundle.v1", "bundle.v2").Relist(), want: "Failed unknown_format"},
		"events twice":           {files: files.Edit("events.json", "{", `{"events":[],`).Relist(), want: "Failed malformed", mention: "twice"},
		"events in another case": {files: files.Edit("events.json", "{", `{"Events":[],`).Relist(), want: "Failed malformed", mention: "mistaken"},
		"events cut short":       {files: files.With("events.json", files["events.json"][:900]).Relist(), want: "Failed malformed", mention: "cut short"},
		"huge entry":             {files: files.Edit("events.json", "step 2", strings.Repeat("x", 5<<20)).Relist(), want: "Failed over_limit"},
		"huge when rendered":     {files: files.Edit("events.json", "88.00", "["+strings.Repeat("1e131071,", 99)+"0]").Relist(), want: "Failed over_limit"},
		"deep entry":             {files: files.Edit("events.json", "88.00", strings.Repeat("[", 100_000)).Relist(), want: "Failed over_limit"},

		"byte order mark": {files: files.With("events.json", "\ufeff"+files["events.json"]), want: "Failed file_changed", mention: "byte order mark"},
		"CRLF":            {files: files.With("events.json", strings.ReplaceAll(string(indented), "\n", "\r\n")), want: "Failed file_changed", mention: "CRLF"},
		"UTF-16":          {files: files.With("events.json", utf16(files["events.json"])), want: "Failed file_changed", mention: "UTF-16"},
		"re-indented":     {files: files.With("events.json", string(indented)), want: "Failed file_changed", mention: "re-indenting"},
	} {
		c.opts.Roots = s.Authority.Roots()
		for source, verify := range map[string]func() (*apir.VerifiedExport, error){
			"zip":    func() (*apir.VerifiedExport, error) { return s.verifyZip(c.files.Zip(), c.opts) },
			"folder": func() (*apir.VerifiedExport, error) { return apir.VerifyExportFS(t.Context(), c.files.FS(), c.opts) },
		} {
			v, err := verify()
			r := exportReport(t, v, err)
			got := strings.TrimSpace(fmt.Sprint(r.Verdict, " ", codesAt(r.Findings)))
			if got != c.want || (err == nil) != (c.want == "Verified") || !strings.Contains(fmt.Sprint(r.Findings, r.Notes), c.mention) {
				t.Errorf("%s, as a %s: got %q, %v, %v; want %q and %q", name, source, got, err, r.Notes, c.want, c.mention)
			}
		}
	}
}

func TestExportTrust(t *testing.T) {
	s := newExportScene(t, 9)
	if v, err := s.verifyZip(s.files.Zip(), apir.ExportOptions{}); err != nil || !v.Report().Date.Equal(exportStamped) {
		t.Errorf("got %v and the date %v", err, v.Report().Date)
	}
	if _, err := apir.VerifyExportFS(t.Context(), s.files.FS(), apir.ExportOptions{}); !errors.Is(err, apir.ErrUnknownKey) {
		t.Errorf("with the default root: %v", err)
	}
	if _, err := s.verifyZip(s.files.Zip(), apir.ExportOptions{DatedBy: exportStamped.Add(-time.Second)}); !errors.Is(err, apir.ErrMismatch) {
		t.Errorf("stamped too late: %v", err)
	}

	// A genuine stamp that covers nothing lends the record no date.
	idle := s.files.Edit("anchors.json", `"covers"`, `"was"`).Relist().Zip()
	if _, err := s.verifyZip(idle, apir.ExportOptions{}); !errors.Is(err, apir.ErrUnvouched) {
		t.Errorf("by default: %v", err)
	}
	v, err := s.verifyZip(idle, apir.ExportOptions{AllowConsistent: true})
	if r := v.Report(); err != nil || r.Verdict != apir.Consistent || !r.Date.IsZero() {
		t.Errorf("when allowed: %v, %v, %v", err, r.Verdict, r.Date)
	}
	if new(apir.VerifiedExport).Report().Verdict != apir.Failed {
		t.Error("the zero value is not Failed")
	}
}

func TestExportZipFaults(t *testing.T) {
	s := newExportScene(t, 9)
	good := s.files.Zip()
	with := func(add func(*zip.Writer)) []byte {
		var b bytes.Buffer
		w := zip.NewWriter(&b)
		for _, f := range testexport.Must(zip.NewReader(bytes.NewReader(good), int64(len(good)))).File {
			testexport.Must(0, w.Copy(f))
		}
		add(w)
		testexport.Must(0, w.Close())
		return b.Bytes()
	}
	raw := func(headers ...zip.FileHeader) []byte {
		return with(func(w *zip.Writer) {
			for _, h := range headers {
				testexport.Must(w.CreateRaw(&h))
			}
		})
	}
	many := make([]zip.FileHeader, 10_000)
	for i := range many {
		many[i].Name = fmt.Sprint(i)
	}
	flipped := bytes.Clone(good)
	flipped[bytes.Index(good, []byte("events.json"))+200] ^= 1

	for name, c := range map[string]struct {
		data  []byte
		class apir.Class
		cause string
	}{
		"repeated name":      {raw(zip.FileHeader{Name: "events.json"}), apir.ErrMalformed, "twice"},
		"in another case":    {raw(zip.FileHeader{Name: "Events.JSON"}), apir.ErrMalformed, "twice"},
		"by another path":    {raw(zip.FileHeader{Name: `x\..\events.json`}), apir.ErrMalformed, "twice"},
		"hidden by a NUL":    {raw(zip.FileHeader{Name: "events.json\x00/._x"}), apir.ErrMalformed, "twice"},
		"with a final dot":   {raw(zip.FileHeader{Name: "events.json."}), apir.ErrMalformed, "twice"},
		"as a Unicode path":  {raw(zip.FileHeader{Name: "._x", Extra: []byte("up\x10\x00\x01crc.events.json")}), apir.ErrMalformed, "twice"},
		"password":           {raw(zip.FileHeader{Name: "x", Flags: 1}), apir.ErrMalformed, "password"},
		"too many files":     {raw(many...), apir.ErrLimit, "10000 files"},
		"unpacks too large":  {raw(zip.FileHeader{Name: "x", UncompressedSize64: 1 << 63}), apir.ErrLimit, "64 GiB"},
		"unpacks too far":    {raw(zip.FileHeader{Name: "x", UncompressedSize64: 1 << 30}), apir.ErrLimit, "times its size"},
		"download cut short": {good[:len(good)/2], apir.ErrMalformed, "damaged or cut short"},
		"bit flipped":        {flipped, apir.ErrMalformed, "events.json"},
	} {
		if _, err := s.verifyZip(c.data, apir.ExportOptions{}); !errors.Is(err, c.class) || !strings.Contains(err.Error(), c.cause) {
			t.Errorf("%s: got %v, want %v and %q", name, err, c.class, c.cause)
		}
	}
	if _, err := s.verifyZip(s.files.In(`from\windows\`).Zip(), apir.ExportOptions{}); err != nil {
		t.Errorf("with backslashes: %v", err)
	}
	twice := raw(zip.FileHeader{Name: "events.json"})
	z := testexport.Must(zip.NewReader(bytes.NewReader(twice), int64(len(twice))))
	if _, err := apir.VerifyExportFS(t.Context(), z, apir.ExportOptions{Roots: s.Authority.Roots()}); !errors.Is(err, apir.ErrMalformed) {
		t.Errorf("a repeated name, through fs.FS: %v", err)
	}
}

// failingAt is a file with one bad sector.
type failingAt struct {
	io.ReaderAt
	offset int64
}

func (f failingAt) ReadAt(p []byte, offset int64) (int, error) {
	if offset <= f.offset && f.offset < offset+int64(len(p)) {
		return 0, os.ErrDeadlineExceeded
	}
	return f.ReaderAt.ReadAt(p, offset)
}

func TestExportStreams(t *testing.T) {
	s := newExportScene(t, 3000)
	data, opts := s.files.Zip(), apir.ExportOptions{Roots: s.Authority.Roots()}
	undecided := func(what string, err, want error) {
		if _, decided := errors.AsType[*apir.Error](err); decided || !errors.Is(err, want) {
			t.Errorf("%s: got %v, want %v and no verdict", what, err, want)
		}
	}
	_, err := apir.VerifyExportZip(t.Context(), failingAt{bytes.NewReader(data), int64(len(data) / 2)}, int64(len(data)), opts)
	undecided("a read error", err, os.ErrDeadlineExceeded)
	_, err = apir.VerifyExport(t.Context(), filepath.Join(t.TempDir(), "none.zip"), opts)
	undecided("no file", err, os.ErrNotExist)

	ctx, cancel := context.WithCancel(t.Context())
	opts.Visit = func(apir.Entry) error { cancel(); return nil }
	_, err = apir.VerifyExportFS(ctx, s.files.FS(), opts)
	undecided("cancelled", err, context.Canceled)

	var seen []int64
	var total int64
	_, err = s.verifyZip(data, apir.ExportOptions{Progress: func(done, all int64) { seen, total = append(seen, done), all }})
	if err != nil || !slices.IsSorted(seen) || seen[0] == total || seen[len(seen)-1] != total {
		t.Errorf("progress went %v of %d: %v", seen, total, err)
	}
}

func TestExportEntries(t *testing.T) {
	s := newExportScene(t, 3000)
	dir := t.TempDir()
	testexport.Must(0, os.CopyFS(dir, s.files.FS()))
	v := testexport.Must(apir.VerifyExport(t.Context(), dir, apir.ExportOptions{Roots: s.Authority.Roots()}))
	read := func() (count, vouched int, _ error) {
		for e, err := range v.Entries(t.Context()) {
			if err != nil {
				return count, vouched, err
			}
			if hash, _ := e.Entry.Hash(); hash != s.entries[count].ChainHash {
				t.Fatalf("entry %d is not the one verified", count+1)
			}
			if count++; e.Vouched {
				vouched++
			}
		}
		return count, vouched, nil
	}
	if count, vouched, err := read(); count != 3000 || vouched != 2997 || err != nil {
		t.Errorf("got %d entries, %d vouched for, %v", count, vouched, err)
	}
	swapped := s.files.Edit("events.json", "step 2500", "step 0000")["events.json"]
	testexport.Must(0, os.WriteFile(filepath.Join(dir, "events.json"), []byte(swapped), 0o600))
	if count, _, err := read(); count == 0 || err == nil || !strings.Contains(err.Error(), "changed after") {
		t.Errorf("after a change: got %d entries, %v", count, err)
	}
}

// No change to a hashed field, deletion, insertion or reordering under the
// stamped head stays Verified, however much the forger hashes again. Dropping
// the oldest entries is left out: that makes a window, and the report says so.
func TestNoExportForgery(t *testing.T) {
	s, rng := newExportScene(t, 9), testenv.Rand()
	for round := range 400 {
		entries, i := slices.Clone(s.entries), 1+rng.IntN(5)
		switch e := &entries[i]; round % 12 {
		case 0:
			e.AgentID = agentB
		case 1:
			e.Sequence += testenv.Pick[int64](rng, -1, 1, 100)
		case 2:
			e.Type += " "
		case 3:
			e.InputHash = new("")
		case 4:
			e.OutputHash = e.PrevHash
		case 5:
			e.Summary = nil
		case 6:
			e.Data = []byte(testenv.Pick(rng, `{"amount":88.0}`, `{"amount":"88.00"}`, `{"amount":88.00,"":null}`))
		case 7:
			e.Time = e.Time.Add(time.Microsecond)
		case 8:
			entries = slices.Delete(entries, i, i+1)
		case 9:
			entries = slices.Insert(entries, i, entries[rng.IntN(i)])
		case 10:
			entries[i-1].Sequence, e.Sequence = e.Sequence, entries[i-1].Sequence
		case 11:
			entries = entries[:i]
		}
		if round%12 >= 8 && round%12 != 10 && rng.IntN(2) == 0 {
			for n := range entries {
				entries[n].Sequence = int64(n + 1)
			}
		}
		rehashFrom(entries[:i+rng.IntN(len(entries)-i+1)], i)
		files := s.files.WithEntries(entries)
		if rng.IntN(2) == 0 {
			files = files.Edit("events.json", "{", `{"filters":{"event_types":["action"]},`).Relist()
		}
		if _, err := apir.VerifyExportFS(t.Context(), files.FS(), apir.ExportOptions{Roots: s.Authority.Roots()}); err == nil {
			t.Fatalf("round %d, at entry %d: a forgery is Verified:\n%s", round, i+1, files["events.json"])
		}
	}
}

// FuzzExport changes one file and fits the manifest to it, or gives any bytes as
// the zip. Whatever is then vouched for must be the original.
func FuzzExport(f *testing.F) {
	s := newExportScene(f, 5)
	names := []string{"events.json", "anchors.json", "manifest.json", ""}
	for i, name := range names {
		f.Add(uint8(i), cmp.Or(s.files[name], string(s.files.Zip())))
	}
	f.Fuzz(func(t *testing.T, which uint8, text string) {
		var v *apir.VerifiedExport
		var err error
		var fsys fstest.MapFS
		switch name := names[int(which)%len(names)]; name {
		case "":
			v, err = s.verifyZip([]byte(text), apir.ExportOptions{})
		case "manifest.json":
			fsys = s.files.With(name, text).FS()
		default:
			fsys = s.files.With(name, text).Relist().FS()
		}
		if fsys != nil {
			v, err = apir.VerifyExportFS(t.Context(), fsys, apir.ExportOptions{Roots: s.Authority.Roots()})
		}
		if exportReport(t, v, err).Verdict != apir.Verified {
			return
		}
		for e, err := range v.Entries(t.Context()) {
			if hash, _ := e.Entry.Hash(); err != nil || e.Vouched && hash != s.entries[e.Entry.Sequence-1].ChainHash {
				t.Fatalf("a forged entry is vouched for: %+v, %v", e, err)
			}
		}
	})
}

func TestDateIsOfTheAuthorityThatGaveIt(t *testing.T) {
	var proof struct {
		Anchor *apir.Stamp `json:"anchor"`
	}
	testexport.Must(0, json.Unmarshal(testexport.Must(os.ReadFile(testenv.Conformance(t, "apir", "anchor-answer.json"))), &proof))
	s := newExportScene(t, 9)
	roots := s.Authority.Roots()
	roots.AddCert(apir.FreeTSARoot())
	// FreeTSA's stamp is genuine and later, but covers nothing here.
	text := s.files["anchors.json"]
	end := strings.LastIndex(text, "]")
	files := s.files.With("anchors.json", text[:end]+","+string(testexport.Must(json.Marshal(proof.Anchor)))+text[end:]).Relist()
	v, err := s.verifyZip(files.Zip(), apir.ExportOptions{Roots: roots})
	if r := v.Report(); err != nil || !r.Date.Equal(exportStamped) || r.Authority == "FreeTSA" || r.Authority == "" {
		t.Errorf("dated %v by %q, with %v", r.Date, r.Authority, err)
	}
}

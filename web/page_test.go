//go:build unix

package main

import (
	"archive/zip"
	"bytes"
	"context"
	"crypto/rand"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/apir/apir"
	"github.com/apir/apir/apirtest"
	"github.com/apir/apir/check"
	"github.com/apir/apir/internal/testenv"
	"github.com/apir/apir/korg"
)

// A desk is the built page, a browser, and records to drop on it.
type desk struct {
	*browser
	dir    string
	server *apirtest.Server
	agent  string
	// listener is a server on loopback that nothing should reach.
	listener string
	reached  atomic.Int64
}

func (d *desk) path(name string) string { return filepath.Join(d.dir, name) }

func (d *desk) write(t testing.TB, name string, data []byte) string {
	must(t, os.MkdirAll(filepath.Dir(d.path(name)), 0o777))
	must(t, os.WriteFile(d.path(name), data, 0o666))
	return d.path(name)
}

func (d *desk) export(t testing.TB, name string) {
	var data bytes.Buffer
	must(t, d.server.Export(&data, apirtest.ExportOptions{Agents: []string{d.agent}}))
	d.write(t, name, data.Bytes())
}

func newDesk(t testing.TB, entries int) *desk {
	d := &desk{browser: startBrowser(t), dir: t.TempDir(), server: apirtest.NewServer()}
	t.Cleanup(d.server.Close)
	listener := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { d.reached.Add(1) }))
	t.Cleanup(listener.Close)
	d.listener = listener.URL

	page, err := build()
	must(t, err)
	d.write(t, "apir.html", page)
	d.write(t, "root.pem", d.server.Authority.RootPEM())
	d.server.Clock.Set(time.Date(2026, 3, 4, 5, 6, 7, 0, time.UTC))
	d.agent = d.server.NewAgent("claims")
	for i := range entries - 1 {
		in, out := apir.Hash(fmt.Sprint(i)).String(), apir.Hash(rand.Text()).String()
		_, err := d.server.Append(apir.Entry{AgentID: d.agent, Type: "tool_call", InputHash: &in, OutputHash: &out})
		must(t, err)
	}
	must(t, d.server.Stamp())
	d.export(t, "good.zip")
	return d
}

// page opens the page. By the end of the test it must have asked for nothing,
// and met no error.
func (d *desk) page(t testing.TB) *tab {
	p := d.open(t, d.path("apir.html"))
	t.Cleanup(func() {
		for _, e := range events[struct{ Request struct{ URL string } }](p, "Network.requestWillBeSent") {
			if url := e.Request.URL; url != "file://"+d.path("apir.html") && !strings.HasPrefix(url, "blob:") {
				t.Errorf("the page asked for %s", url)
			}
		}
		for _, method := range []string{"Log.entryAdded", "Runtime.exceptionThrown", "Page.javascriptDialogOpening"} {
			if all := events[any](p, method); len(all) > 0 {
				t.Errorf("%s: %v", method, all)
			}
		}
	})
	return p
}

// after does something that starts a check, and waits for its end.
func (p *tab) after(act func()) *tab {
	p.Helper()
	before := p.eval("turn")
	act()
	p.await(`turn > ` + before + ` && ["done", "problem"].includes(document.body.dataset.state)`)
	return p
}

func (p *tab) check(paths ...string) *tab { return p.after(func() { p.drop(paths...) }) }

// fill types over a setting, and presses Enter.
func (p *tab) fill(id, text string) *tab {
	return p.after(func() {
		p.eval(`document.querySelector("details").open = true; document.getElementById(%[1]q).focus(); document.getElementById(%[1]q).select()`, id)
		p.call("Input.insertText", params{"text": text}, nil)
		p.press("Enter")
	})
}

func (p *tab) give(id string, paths ...string) *tab {
	return p.after(func() { p.choose(id, paths...) })
}

// shows checks the verdict, which is "" if there is no report, and the text.
func (p *tab) shows(verdict string, phrases ...string) {
	p.Helper()
	text := p.eval(`document.querySelector(".report")?.textContent ?? statusLine.innerText`)
	if got := p.eval(`document.querySelector(".verdict h1")?.textContent ?? ""`); got != verdict {
		p.Fatalf("the verdict is %q, want %q:\n%s", got, verdict, text)
	}
	for _, phrase := range phrases {
		if !strings.Contains(text, phrase) {
			p.Fatalf("the page lacks %q:\n%s", phrase, text)
		}
	}
}

// fitsPhone checks that nothing is wider than a small phone.
func (p *tab) fitsPhone() {
	p.Helper()
	p.resize(320, 640)
	p.eval(`document.querySelector("details").open = true`)
	if width := p.eval("document.documentElement.scrollWidth"); width != "320" {
		p.Errorf("the page is %s pixels wide", width)
	}
}

func TestPage(t *testing.T) {
	d := newDesk(t, 12)
	for name, test := range map[string]func(*testing.T, *desk){
		"good": testGood, "tampered": testTampered, "markup": testMarkup, "policy": testPolicy, "folders": testFolders,
		"unreadable": testUnreadable, "demands": testDemands, "vectors": testVectors, "large": testLarge, "real seal": testRealSeal,
	} {
		t.Run(name, func(t *testing.T) { test(t, d) })
	}
	if n := d.reached.Load(); n > 0 {
		t.Errorf("%d requests left the page", n)
	}
}

const stamped = "Dated 2026-03-04 05:06:07 UTC"

func testGood(t *testing.T, d *desk) {
	p := d.page(t)
	p.call("Page.setInterceptFileChooserDialog", params{"enabled": true}, nil)
	p.press("Tab")
	p.press("Enter")
	for end := time.Now().Add(patience); len(events[any](p, "Page.fileChooserOpened")) == 0; time.Sleep(20 * time.Millisecond) {
		if time.Now().After(end) {
			t.Fatal("the keyboard does not open the file chooser")
		}
	}
	p.give("files", d.path("good.zip")).shows("Failed", "If you trust this signer")
	p.give("tsa-root", d.path("root.pem")).shows("Verified", stamped, "12 entries")
	if focus := p.eval("document.activeElement.id"); focus != "output" {
		t.Errorf("the focus is on %q", focus)
	}

	// What is saved is what the library writes natively, but for the time.
	t.Chdir(d.dir)
	batch, err := check.VerifyAll(t.Context(), check.Find("good.zip"), check.Options{Roots: d.server.Authority.Roots(), HashInput: true})
	must(t, err)
	batch.Command = []string{"apir", "verify", "--tsa-root", "root.pem", "good.zip"}
	var html, markdown bytes.Buffer
	must(t, batch.WriteHTML(&html))
	must(t, batch.WriteMarkdown(&markdown))
	downloads, when := t.TempDir(), regexp.MustCompile(`Checked \d.*? UTC`)
	p.call("Browser.setDownloadBehavior", params{"behavior": "allow", "downloadPath": downloads}, nil)
	for _, saved := range [][3]string{{"save-html", "apir-report.html", html.String()}, {"save-markdown", "apir-report.md", markdown.String()}} {
		p.eval("document.getElementById(%q).focus()", saved[0])
		p.press("Enter")
		var got []byte
		for end := time.Now().Add(patience); len(got) == 0 && time.Now().Before(end); time.Sleep(20 * time.Millisecond) {
			got, _ = os.ReadFile(filepath.Join(downloads, saved[1]))
		}
		if when.ReplaceAllString(string(got), "") != when.ReplaceAllString(saved[2], "") {
			t.Errorf("%s is\n%s\nwant\n%s", saved[1], got, saved[2])
		}
	}

	p.call("Emulation.setEmulatedMedia", params{"media": "print"}, nil)
	if text := p.eval("document.body.innerText"); strings.Contains(text, "Choose") || !strings.Contains(text, stamped) {
		t.Errorf("it prints as:\n%s", text)
	}
}

func testTampered(t *testing.T, d *desk) {
	entries := d.server.Entries(d.agent)
	defer func(sound []apir.Entry) { must(t, d.server.Tamper(d.agent, sound)) }(d.server.Entries(d.agent))
	entries[6].Summary = new("approved")
	must(t, d.server.Tamper(d.agent, entries))
	d.export(t, "tampered.zip")

	p := d.page(t)
	p.choose("tsa-root", d.path("root.pem"))
	p.check(d.path("good.zip")).shows("Verified")
	p.check(d.path("tampered.zip")).shows("Failed", "Changed: entry 7.", "What to do")
	if got := p.eval(`[...document.querySelectorAll(".picture rect")].findIndex((box) => box.matches(".changed"))`); got != "6" {
		t.Errorf("box %s is drawn as changed", got)
	}
	p.fitsPhone()
}

func testMarkup(t *testing.T, d *desk) {
	markup := `</title><img src="` + d.listener + `"><script>alert(1)</script><meta http-equiv=refresh content="0;` + d.listener + `">`
	file := d.write(t, "work.txt", []byte("the work"))
	id, err := d.server.Seal(apir.Declaration{
		Title: markup, Declarant: "\u202e" + strings.Repeat("W", 100), Statement: markup, Kind: "document", Method: "human_with_tools",
		Files: []apir.SealFile{{Name: "<h1>Verified", SHA256: apir.Hash("the work"), Size: 8}},
	})
	must(t, err)
	must(t, d.server.Stamp())
	proof, err := d.server.Client().SealProof(context.Background(), id)
	must(t, err)
	const name = `<img src=x onerror=alert(1)>"&amp;.json`

	p := d.page(t)
	p.choose("tsa-root", d.path("root.pem"))
	p.check(d.write(t, name, proof)).shows("Verified", markup, name, "<h1>Verified", `\u202eWWW`)
	if n := p.eval(`output.querySelectorAll("img, script, meta, h1").length`); n != "1" {
		t.Errorf("the report has %s such elements, want only its own heading", n)
	}
	p.eval(`document.querySelector("details").open = true`)
	p.after(func() { p.dropOn("#file", file) }).shows("Verified", "--file work.txt")
	p.give("file", d.write(t, "other.txt", []byte("another work"))).shows("Failed", "other.txt")
	p.fitsPhone()
}

// The policy must stop a request even if a script makes one, in the page or in
// a worker.
func testPolicy(t *testing.T, d *desk) {
	p := d.open(t, d.path("apir.html"))
	attempt := fmt.Sprintf(`fetch(%q, {mode: "no-cors"}).then(() => "sent", () => "blocked")`, d.listener)
	for _, script := range []string{
		attempt,
		fmt.Sprintf(`new Promise((done) => { new Worker(URL.createObjectURL(new Blob([%q]))).onmessage = (m) => done(m.data) })`, attempt+".then(postMessage)"),
		fmt.Sprintf(`new Promise((done) => Object.assign(new Image(), {onerror: () => done("blocked"), src: %q}))`, d.listener),
	} {
		if got := p.eval("%s", script); got != "blocked" || d.reached.Load() > 0 {
			t.Errorf("%s: %s, and %d requests arrived", script, got, d.reached.Load())
		}
	}
	// Without the policy the same request does arrive.
	free := d.open(t, d.write(t, "free.html", nil))
	if got := free.eval("%s", attempt); got != "sent" || d.reached.Swap(0) != 1 {
		t.Errorf("from a page with no policy the request was %s", got)
	}
}

func testFolders(t *testing.T, d *desk) {
	z, err := zip.OpenReader(d.path("good.zip"))
	must(t, err)
	defer z.Close()
	must(t, os.CopyFS(d.path("evidence/unpacked"), z))
	d.write(t, "evidence/.DS_Store", []byte("litter"))
	for i := range 110 { // names that some of a browser's listings leave out
		d.write(t, fmt.Sprintf("evidence/more/12:%d.json", i), []byte("{}"))
	}
	p := d.page(t)
	p.choose("tsa-root", d.path("root.pem"))
	p.check(d.path("evidence/unpacked")).shows("Verified", stamped, "SHA-256 of manifest.json")
	p.check(d.path("evidence")).shows("Failed", "1 verified, 0 only consistent, 110 failed.", "evidence/unpacked")
	p.check(d.path("evidence"), d.path("good.zip")).shows("Not all checked", "1 verified", "1 not checked", "drop it alone")
	p.check(d.path("good.zip"), d.path("good.zip")).shows("Verified", "2 verified")
	p.give("folder", d.path("evidence")).shows("Failed", "1 verified, 0 only consistent, 110 failed.", "evidence/more/12:109.json")
	p.fitsPhone()
}

func testUnreadable(t *testing.T, d *desk) {
	p := d.page(t)
	p.check(d.write(t, "letter.pdf", []byte("%PDF-1.7"))).shows("Failed", "neither a zip nor readable JSON")
	p.check(d.write(t, "empty.json", nil)).shows("Failed", "not accepted as a record")
	must(t, os.Mkdir(d.path("empty"), 0o777))
	p.drop(d.path("empty"))
	p.await(`!document.querySelector(".report") && statusLine.textContent`)

	p.check(d.write(t, "gone.json", []byte("{}"))).shows("Failed")
	must(t, os.Remove(d.path("gone.json")))
	p.after(func() { p.eval("form.requestSubmit()") }).shows("Not checked", "could not read the file")
	p.give("tsa-root", d.path("letter.pdf")).shows("", "Timestamp root: letter.pdf: it holds no PEM certificate")
}

func testDemands(t *testing.T, d *desk) {
	last := d.server.Entries(d.agent)[11]
	p := d.page(t)
	p.choose("tsa-root", d.path("root.pem"))
	p.check(d.path("good.zip")).shows("Verified")

	// A report does not outlast the settings that it answered.
	p.eval(`document.querySelector("details").open = true; document.getElementById("head").focus()`)
	p.call("Input.insertText", params{"text": "a"}, nil)
	p.shows("", "The settings have changed")

	p.fill("head", last.ChainHash+", "+last.ChainHash[1:]+"0").shows("Failed", "head_not_found")
	p.fill("head", last.ChainHash).shows("Verified", "saved head "+last.ChainHash)
	p.fill("agent", d.agent).shows("Verified", "--agent "+d.agent)
	p.fill("dated-by", "yesterday").shows("", "Stamped no later than:", "is not a time")
	p.fill("dated-by", "2026-03-04").shows("Failed")
	p.fill("dated-by", "2026-03-05").shows("Verified")
	receipt, err := json.Marshal(apir.Receipt{AgentID: d.agent, Sequence: 13, ChainHash: apir.Hash("cut").String()})
	must(t, err)
	p.give("receipts", d.write(t, "receipts.jsonl", receipt)).shows("Failed", "receipt_missing")
	p.after(func() { p.eval(`document.getElementById("clear").click()`) }).shows("Failed", "apir verify good.zip")
	p.fill("at", "2026-03-05").shows("Not checked", "the setting “In date at” cannot apply to an APIR export")
}

// Every vector of every format must get the verdict that the command gives it.
func testVectors(t *testing.T, d *desk) {
	dir, err := filepath.Abs("../testdata/vectors")
	must(t, err)
	table, err := os.ReadFile(filepath.Join(dir, "expected.tsv"))
	must(t, err)
	verdicts := map[string]string{"pass": "Verified", "consistent": "Consistent", "fail": "Failed"}
	p := d.page(t)
	for _, line := range strings.Split(strings.TrimSpace(string(table)), "\n")[1:] {
		row := strings.Split(line, "\t")
		p.eval("items = undefined; form.reset()")
		for pair := range slices.Chunk(strings.Fields(row[1]), 2) {
			switch id := strings.TrimPrefix(pair[0], "--"); {
			case id == "format": // the page always detects it
			case p.eval("document.getElementById(%q).type", id) == "file":
				p.choose(id, filepath.Join(dir, pair[1]))
			default:
				p.eval("document.getElementById(%q).value = %q", id, pair[1])
			}
		}
		p.check(filepath.Join(dir, row[0])).shows(verdicts[row[2]], row[0])
		if p.eval(`((key) => key != "" && output.innerHTML.includes(key))(document.getElementById("hmac-key").value)`) == "true" {
			t.Error("the report shows the secret key")
		}
	}
}

// A file of several slices gives its hash and its progress, and can be cancelled.
func testLarge(t *testing.T, d *desk) {
	var ledger bytes.Buffer
	w, err := korg.NewWriter(&ledger, korg.WriterOptions{})
	must(t, err)
	for range 1000 {
		_, err = w.Append(korg.Call{Agent: "agent", Tool: "search", Args: []string{strings.Repeat(rand.Text(), 100)}})
		must(t, err)
	}
	p := d.page(t)
	p.eval(`shares = []; new MutationObserver(() => shares.push(bar.position)).observe(bar, {attributes: true})`)
	p.check(d.write(t, "large.jsonl", ledger.Bytes())).shows("Consistent", "1000 entries", apir.Hash(ledger.Bytes()).String())
	if p.eval("shares.some((share) => share > 0 && share < 1)") != "true" {
		t.Errorf("the bar showed %s", p.eval("shares.join()"))
	}

	// The key comes in the task that starts the worker, so before its answer.
	p.eval(`check().then(() => document.dispatchEvent(new KeyboardEvent("keydown", {key: "Escape"})))`)
	p.shows("", "Cancelled")
	p.check(d.path("large.jsonl")).shows("Consistent")
}

func testRealSeal(t *testing.T, d *desk) {
	proof, err := filepath.Abs(testenv.Conformance(t, "apir", "seal-proof.json"))
	must(t, err)
	d.page(t).check(proof).shows("Verified", "Dated 2026-09-19 00:00:07 UTC by FreeTSA.")
}

// BenchmarkPage times a record from the drop to the report: an export of 50,000
// entries, or what APIR_BENCH_FILE names. An export or a folder is checked
// against the roots.pem beside it.
func BenchmarkPage(b *testing.B) {
	path, entries := os.Getenv("APIR_BENCH_FILE"), 1
	root := filepath.Join(filepath.Dir(path), "roots.pem")
	if path == "" {
		entries = 50_000
	}
	d := newDesk(b, entries)
	if path == "" {
		path, root = d.path("good.zip"), d.path("root.pem")
	}
	p := d.page(b)
	if ext := filepath.Ext(path); ext == ".zip" || ext == "" {
		p.choose("tsa-root", root)
	}
	p.eval("engine.then(() => true)")
	for b.Loop() {
		if verdict := p.check(path).eval(`document.querySelector(".verdict h1")?.textContent ?? ""`); verdict == "" || verdict == "Not checked" {
			b.Fatalf("the verdict is %q", verdict)
		}
	}
}

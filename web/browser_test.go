//go:build unix

package main

import (
	"bufio"
	"fmt"
	"os"
	"os/exec"
	"sync"
	"testing"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/apir/apir/internal/testenv"
)

// patience only ends a test that hangs.
const patience = 3 * time.Minute

type params = map[string]any

type message struct {
	ID      int            `json:"id"`
	Session string         `json:"sessionId"`
	Method  string         `json:"method"`
	Params  jsontext.Value `json:"params"`
	Result  jsontext.Value `json:"result"`
	Error   jsontext.Value `json:"error"`
}

// A browser is a headless Chromium, driven by the DevTools protocol over a pipe.
type browser struct {
	in *os.File

	mu      sync.Mutex
	lastID  int
	waiting map[int]chan message
	events  []message
}

func startBrowser(t testing.TB) *browser {
	program := testenv.Program(t, "chromium", "chromium-browser", "google-chrome")
	profile, err := os.MkdirTemp("", "apir-chromium-") // not TempDir: child processes may write to it a moment longer
	must(t, err)
	args := []string{
		"--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking",
		"--disable-component-update", "--disable-sync", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
		"--remote-debugging-pipe", "--user-data-dir=" + profile,
	}
	if os.Geteuid() == 0 {
		args = append(args, "--no-sandbox")
	}
	theirIn, in, err := os.Pipe()
	must(t, err)
	out, theirOut, err := os.Pipe()
	must(t, err)
	cmd := exec.Command(program, append(args, "about:blank")...)
	cmd.ExtraFiles = []*os.File{theirIn, theirOut}
	must(t, cmd.Start())
	theirIn.Close()
	theirOut.Close()
	b := &browser{in: in, waiting: map[int]chan message{}}
	go b.listen(bufio.NewReader(out))
	t.Cleanup(func() {
		in.Close() // which tells Chromium to end
		kill := time.AfterFunc(10*time.Second, func() { _ = cmd.Process.Kill() })
		_ = cmd.Wait()
		kill.Stop()
		out.Close()
		os.RemoveAll(profile)
	})
	return b
}

func (b *browser) listen(out *bufio.Reader) {
	for {
		text, err := out.ReadBytes(0)
		var m message
		if err != nil || json.Unmarshal(text[:len(text)-1], &m, jsontext.AllowInvalidUTF8(true)) != nil {
			return
		}
		b.mu.Lock()
		if m.ID != 0 {
			b.waiting[m.ID] <- m
		} else {
			b.events = append(b.events, m)
		}
		b.mu.Unlock()
		// A worker waits, so that its requests are watched from its first line.
		var attached struct {
			Session string `json:"sessionId"`
			Waiting bool   `json:"waitingForDebugger"`
		}
		if m.Method == "Target.attachedToTarget" && json.Unmarshal(m.Params, &attached) == nil && attached.Waiting {
			b.send(attached.Session, "Network.enable", nil)
			b.send(attached.Session, "Runtime.runIfWaitingForDebugger", nil)
		}
	}
}

func (b *browser) send(session, method string, p params) <-chan message {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.lastID++
	answer := make(chan message, 2)
	b.waiting[b.lastID] = answer
	request := params{"id": b.lastID, "method": method, "params": p}
	if session != "" {
		request["sessionId"] = session
	}
	text, err := json.Marshal(request)
	if err == nil {
		_, err = b.in.Write(append(text, 0))
	}
	if err != nil {
		answer <- message{Error: jsontext.Value(err.Error())}
	}
	return answer
}

// A tab is one page. Its methods end the test if they fail.
type tab struct {
	testing.TB
	browser *browser
	session string
	since   int // the first event that is this tab's
}

func (b *browser) open(t testing.TB, path string) *tab {
	b.mu.Lock()
	p := &tab{TB: t, browser: b, since: len(b.events)}
	b.mu.Unlock()
	var target struct {
		ID      string `json:"targetId"`
		Session string `json:"sessionId"`
	}
	p.call("Target.createTarget", params{"url": "about:blank"}, &target)
	p.call("Target.attachToTarget", params{"targetId": target.ID, "flatten": true}, &target)
	p.session = target.Session
	t.Cleanup(func() { <-b.send("", "Target.closeTarget", params{"targetId": target.ID}) })
	for _, domain := range []string{"Network", "Log", "Runtime", "Page"} {
		p.call(domain+".enable", nil, nil)
	}
	p.call("Target.setAutoAttach", params{"autoAttach": true, "waitForDebuggerOnStart": true, "flatten": true}, nil)
	p.call("Emulation.setFocusEmulationEnabled", params{"enabled": true}, nil)
	p.resize(1100, 800)
	p.call("Page.navigate", params{"url": "file://" + path}, nil)
	p.await(`location.protocol == "file:" && document.readyState == "complete"`)
	return p
}

func (p *tab) call(method string, with params, result any) {
	p.Helper()
	select {
	case m := <-p.browser.send(p.session, method, with):
		if m.Error != nil {
			p.Fatalf("%s: %s", method, m.Error)
		}
		if result != nil {
			must(p, json.Unmarshal(m.Result, result))
		}
	case <-time.After(patience):
		p.Fatalf("%s: no answer", method)
	}
}

// events returns the parameters of each such event since the tab was opened.
func events[T any](p *tab, method string) (all []T) {
	p.browser.mu.Lock()
	defer p.browser.mu.Unlock()
	for _, m := range p.browser.events[p.since:] {
		if m.Method == method {
			all = append(all, *new(T))
			must(p, json.Unmarshal(m.Params, &all[len(all)-1], json.MatchCaseInsensitiveNames(true)))
		}
	}
	return all
}

type remote struct {
	Value  any    `json:"value"`
	Object string `json:"objectId"`
}

func (p *tab) evaluate(expression string) remote {
	p.Helper()
	var out struct {
		Result remote         `json:"result"`
		Thrown jsontext.Value `json:"exceptionDetails"`
	}
	p.call("Runtime.evaluate", params{"expression": expression, "awaitPromise": true}, &out)
	if out.Thrown != nil {
		p.Fatalf("%s: %s", expression, out.Thrown)
	}
	return out.Result
}

// eval returns an expression's value as text.
func (p *tab) eval(format string, args ...any) string {
	p.Helper()
	return fmt.Sprint(p.evaluate(fmt.Sprintf(format, args...)).Value)
}

func (p *tab) await(condition string) {
	p.Helper()
	for end := time.Now().Add(patience); p.eval("Boolean(%s)", condition) != "true"; time.Sleep(20 * time.Millisecond) {
		if time.Now().After(end) {
			p.Fatalf("still not %s", condition)
		}
	}
}

func (p *tab) resize(width, height int) {
	p.call("Emulation.setDeviceMetricsOverride", params{"width": width, "height": height, "deviceScaleFactor": 1, "mobile": width < 500}, nil)
}

// choose gives files, or a folder, to a file input.
func (p *tab) choose(id string, paths ...string) {
	input := p.evaluate(fmt.Sprintf("document.getElementById(%q)", id))
	p.call("DOM.setFileInputFiles", params{"objectId": input.Object, "files": paths}, nil)
}

// drop drags files and folders from the disk onto the page.
func (p *tab) drop(paths ...string) { p.dropOn(".drop", paths...) }

func (p *tab) dropOn(selector string, paths ...string) {
	target := fmt.Sprintf("document.querySelector(%q)", selector)
	p.eval("%s.scrollIntoView()", target)
	x, y := p.evaluate(target+".getBoundingClientRect().x + 20").Value, p.evaluate(target+".getBoundingClientRect().y + 20").Value
	for _, kind := range []string{"dragEnter", "dragOver", "drop"} {
		data := params{"items": []params{}, "files": paths, "dragOperationsMask": 1}
		p.call("Input.dispatchDragEvent", params{"type": kind, "x": x, "y": y, "data": data}, nil)
	}
}

func (p *tab) press(key string) {
	code := map[string]int{"Tab": 9, "Enter": 13, "Escape": 27}[key]
	event := params{"type": "keyDown", "key": key, "code": key, "windowsVirtualKeyCode": code}
	if key == "Enter" {
		event["text"] = "\r"
	}
	p.call("Input.dispatchKeyEvent", event, nil)
	p.call("Input.dispatchKeyEvent", params{"type": "keyUp", "key": key, "code": key, "windowsVirtualKeyCode": code}, nil)
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

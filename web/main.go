// Web builds the offline page: one HTML file that checks records in a browser,
// with package check compiled to WebAssembly. It needs only Go:
//
//	go run ./web -o apir.html
package main

import (
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"embed"
	"encoding/base64"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"text/template"

	"github.com/apir/apir/check"
)

//go:embed page.html page.css page.js worker.js
var source embed.FS

const enginePackage = "github.com/apir/apir/web/engine"

func main() {
	out := flag.String("o", "apir.html", "write the page to `FILE`")
	flag.Parse()
	if flag.NArg() > 0 {
		flag.Usage()
		os.Exit(2)
	}
	page, err := build()
	if err == nil {
		err = os.WriteFile(*out, page, 0o666)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "web:", err)
		os.Exit(1)
	}
	fmt.Printf("%s: %d bytes, SHA-256 %x\n", *out, len(page), sha256.Sum256(page))
}

// build returns the page. The same source and Go release give the same bytes.
func build() ([]byte, error) {
	engine, err := compileEngine()
	if err != nil {
		return nil, err
	}
	// The support script must be that of the Go release which compiled the engine.
	root, err := goCommand("env", "GOROOT")
	if err != nil {
		return nil, err
	}
	support, err := os.ReadFile(filepath.Join(root, "lib", "wasm", "wasm_exec.js"))
	if err != nil {
		return nil, err
	}
	// The page shares the report's style sheet, and its policy must allow it.
	var report strings.Builder
	if err := new(check.Batch).WriteHTML(&report); err != nil {
		return nil, err
	}
	_, reportCSS, _ := strings.Cut(report.String(), "<style>")
	reportCSS, _, _ = strings.Cut(reportCSS, "</style>")

	// Not html/template, which would alter the scripts whose hashes the policy names.
	t, err := template.New("page.html").Funcs(template.FuncMap{"hash": policyHash}).ParseFS(source, "page.html")
	if err != nil {
		return nil, err
	}
	css, cssErr := source.ReadFile("page.css")
	script, scriptErr := source.ReadFile("page.js")
	worker, workerErr := source.ReadFile("worker.js")
	var page bytes.Buffer
	err = t.Execute(&page, struct{ ReportCSS, CSS, Script, Worker, Engine string }{
		reportCSS, string(css), string(script), string(support) + string(worker), base64.StdEncoding.EncodeToString(engine),
	})
	return page.Bytes(), errors.Join(cssErr, scriptErr, workerErr, err)
}

// compileEngine returns the gzipped WebAssembly.
func compileEngine() ([]byte, error) {
	dir, err := os.MkdirTemp("", "apir-web-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)
	path := filepath.Join(dir, "engine.wasm")
	if _, err := goCommand("build", "-trimpath", "-buildvcs=false", "-ldflags=-s -w", "-o", path, enginePackage); err != nil {
		return nil, err
	}
	wasm, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	var packed bytes.Buffer
	z := gzip.NewWriter(&packed)
	_, err = z.Write(wasm)
	err = errors.Join(err, z.Close())
	return packed.Bytes(), err
}

// goCommand runs the go command for the browser, and returns what it printed.
func goCommand(args ...string) (string, error) {
	cmd := exec.Command("go", args...)
	cmd.Env, cmd.Stderr = append(os.Environ(), "GOOS=js", "GOARCH=wasm", "CGO_ENABLED=0"), os.Stderr
	out, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("go %s, which must run inside the apir module or one that requires it: %w", args[0], err)
	}
	return strings.TrimSpace(string(out)), nil
}

// policyHash names an inline script or style sheet in a content security policy.
func policyHash(text string) string {
	sum := sha256.Sum256([]byte(text))
	return "'sha256-" + base64.StdEncoding.EncodeToString(sum[:]) + "'"
}

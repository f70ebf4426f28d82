// Package testexport takes exports apart and puts them together again, for
// tests that play the forger.
package testexport

import (
	"archive/zip"
	"bytes"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strings"
	"testing/fstest"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/apir/apir"
	"github.com/apir/apir/apirtest"
)

// Files are an export's files by name. The methods return changed copies.
type Files map[string]string

// Must returns v, and panics if there is an error.
func Must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// From exports a server's log books.
func From(s *apirtest.Server, opts apirtest.ExportOptions) Files {
	var b bytes.Buffer
	Must(0, s.Export(&b, opts))
	z := Must(zip.NewReader(bytes.NewReader(b.Bytes()), int64(b.Len())))
	files := Files{}
	for _, f := range z.File {
		files[f.Name] = string(Must(fs.ReadFile(z, f.Name)))
	}
	return files
}

// With sets a file or, if text is empty, removes it.
func (f Files) With(name, text string) Files {
	f = maps.Clone(f)
	if f[name] = text; text == "" {
		delete(f, name)
	}
	return f
}

// Edit replaces the first old in a file, and panics if there is none.
func (f Files) Edit(name, old, replacement string) Files {
	if !strings.Contains(f[name], old) {
		panic(fmt.Sprintf("%s does not hold %s", name, old))
	}
	return f.With(name, strings.Replace(f[name], old, replacement, 1))
}

// WithEntries replaces the entries, and writes the manifest again.
func (f Files) WithEntries(entries []apir.Entry) Files {
	events := fmt.Sprintf(`{"format":"apir.evidence-bundle.v1","bundle_id":%s,"events":%s}`,
		f.manifest().BundleID, Must(json.Marshal(entries, jsontext.AllowDuplicateNames(true))))
	return f.With("events.json", events).relist(len(entries))
}

// Relist writes the manifest again so that it fits the files, as anyone can.
func (f Files) Relist() Files { return f.relist(f.manifest().EventCount) }

type manifest struct {
	Format     string            `json:"format"`
	BundleID   jsontext.Value    `json:"bundle_id"`
	EventCount int               `json:"event_count"`
	Files      map[string]listed `json:"files"`
	Hash       string            `json:"manifest_hash,omitzero"`
}

type listed struct {
	SHA256 string `json:"sha256"`
	Bytes  int    `json:"bytes"`
}

func (f Files) manifest() (m manifest) {
	Must(0, json.Unmarshal([]byte(f["manifest.json"]), &m))
	return m
}

func (f Files) relist(count int) Files {
	m := f.manifest()
	m.EventCount, m.Files, m.Hash = count, map[string]listed{}, ""
	for name, text := range f.With("manifest.json", "") {
		m.Files[name] = listed{apir.Hash(text).String(), len(text)}
	}
	m.Hash = apir.Hash(Must(json.Marshal(m, json.Deterministic(true)))).String()
	return f.With("manifest.json", string(Must(json.Marshal(m, json.Deterministic(true)))))
}

// In moves the files into a folder, given with its separator.
func (f Files) In(folder string) Files {
	moved := Files{}
	for name, text := range f {
		moved[folder+name] = text
	}
	return moved
}

// FS returns the files as a folder.
func (f Files) FS() fstest.MapFS {
	fsys := fstest.MapFS{}
	for name, text := range f {
		fsys[name] = &fstest.MapFile{Data: []byte(text)}
	}
	return fsys
}

// Zip returns the files as a zip.
func (f Files) Zip() []byte {
	var b bytes.Buffer
	z := zip.NewWriter(&b)
	for _, name := range slices.Sorted(maps.Keys(f)) {
		Must(Must(z.Create(name)).Write([]byte(f[name])))
	}
	Must(0, z.Close())
	return b.Bytes()
}

package main

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/apir/apir/check"
)

// A reportFile is where --report writes. A nil one writes nothing.
type reportFile struct {
	path  string
	write func(*check.Batch, io.Writer) error
}

// newReportFile refuses, before any checking, a path that cannot take a report.
func newReportFile(path string) (*reportFile, error) {
	if path == "" {
		return nil, nil
	}
	r := &reportFile{path: path}
	switch strings.ToLower(filepath.Ext(path)) {
	case ".html", ".htm":
		r.write = (*check.Batch).WriteHTML
	case ".md":
		r.write = (*check.Batch).WriteMarkdown
	default:
		return nil, fmt.Errorf("--report: %q must end in .html or .md", path)
	}
	dir, _ := filepath.Split(path)
	if _, err := os.Stat(cmp.Or(dir, ".")); err != nil {
		return nil, fmt.Errorf("--report: %w", err)
	}
	return r, nil
}

// keepApart refuses a report that would replace a file that the command reads,
// or add one to a folder that it checks. It compares files, not their names.
func (r *reportFile) keepApart(paths []string, inputs []check.Input, trust *checkFlags) error {
	if r == nil {
		return nil
	}
	if old, err := os.Stat(r.path); err == nil {
		read := make([]string, 0, len(inputs))
		for _, in := range inputs {
			read = append(read, in.Name)
		}
		for _, g := range trust.given {
			read = append(read, g.value)
		}
		stdin, _ := os.Stdin.Stat()
		if os.SameFile(old, stdin) || sameAs(old, read) != "" {
			return fmt.Errorf("--report: %s is read by this check, and would be overwritten", r.path)
		}
	}
	// The report's own name may be a link into a folder, and so may its folder's.
	dir, _ := filepath.Split(r.path)
	dirs := []string{cmp.Or(dir, ".")}
	if target, err := filepath.EvalSymlinks(r.path); err == nil {
		dirs = append(dirs, filepath.Dir(target))
	}
	for _, dir := range dirs {
		for _, parent := range ancestors(dir) {
			if path := sameAs(parent, paths); path != "" {
				return fmt.Errorf("--report: %s is inside the folder %q, which is being checked: "+
					"the next check would take it for a record, so write it elsewhere", r.path, path)
			}
		}
	}
	return nil
}

// sameAs returns the first of paths that names the file, or "".
func sameAs(file os.FileInfo, paths []string) string {
	for _, path := range paths {
		if info, err := os.Stat(path); err == nil && os.SameFile(file, info) {
			return path
		}
	}
	return ""
}

// ancestors returns a folder and those that hold it.
func ancestors(dir string) (all []os.FileInfo) {
	if resolved, err := filepath.EvalSymlinks(dir); err == nil {
		dir = resolved
	}
	for ; ; dir = filepath.Join(dir, "..") {
		info, err := os.Stat(dir)
		if err != nil || len(all) > 0 && os.SameFile(info, all[len(all)-1]) {
			return all
		}
		all = append(all, info)
	}
}

// save writes the report whatever the verdict, so that no older one is left
// standing in its place.
func (r *reportFile) save(batch *check.Batch) error {
	if r == nil {
		return nil
	}
	var text bytes.Buffer
	err := r.write(batch, &text)
	if err == nil {
		err = os.WriteFile(r.path, text.Bytes(), 0o666)
	}
	if err != nil {
		return fmt.Errorf("--report: %w", err)
	}
	return nil
}

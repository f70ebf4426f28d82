//go:build js && wasm

package main

import (
	"errors"
	"io"
	"io/fs"
	"maps"
	"slices"
	"strings"
	"syscall/js"
	"time"
)

// sliceSize is how much of a file is read at once. Each read is a round trip to
// the browser, whatever its length.
const sliceSize = 1 << 20

// A blob reads a browser's File, and holds one slice of it. Nothing in ReadAt
// blocks and there is one thread, so it needs no lock.
type blob struct {
	file  js.Value
	size  int64
	start int64
	slice []byte
}

func newBlob(file js.Value) *blob { return &blob{file: file, size: int64(file.Get("size").Float())} }

func (b *blob) reader() *io.SectionReader { return io.NewSectionReader(b, 0, b.size) }

func (b *blob) ReadAt(p []byte, offset int64) (n int, err error) {
	for n < len(p) {
		at := offset + int64(n)
		if at >= b.size {
			return n, io.EOF
		}
		if at < b.start || at >= b.start+int64(len(b.slice)) {
			if err := b.load(at - at%sliceSize); err != nil {
				return n, err
			}
		}
		n += copy(p[n:], b.slice[at-b.start:])
	}
	return n, nil
}

var (
	errUnreadable = errors.New("the browser could not read the file: it was moved or changed after it was chosen, " +
		"or you may not open it. Choose it again")
	errUnlisted = errors.New("the browser would not open it. If it is a folder, drop it alone, or use “Choose a folder”")
)

func (b *blob) load(start int64) error {
	size := int(min(sliceSize, b.size-start))
	b.start, b.slice = start, slices.Grow(b.slice[:0], size)[:size]
	data := js.Global().Get("host").Call("read", b.file, start, start+int64(size))
	if data.IsNull() || js.CopyBytesToGo(b.slice, data) != size {
		b.slice = b.slice[:0]
		return errUnreadable
	}
	return nil
}

// A node is an Item of page.js: a file or a folder that the user gave. A folder
// is an [fs.FS].
type node struct {
	name     string
	file     js.Value
	children map[string]*node // nil for a file
}

// newTree returns a folder that holds only the item.
func newTree(item js.Value) *node {
	n := newNode(item)
	return &node{name: ".", children: map[string]*node{n.name: n}}
}

func newNode(item js.Value) *node {
	n := &node{name: item.Get("name").String(), file: item.Get("file")}
	if children := item.Get("children"); children.Truthy() {
		n.children = map[string]*node{}
		for _, child := range elements(children) {
			c := newNode(child)
			if n.children[c.name] != nil { // names that are not Unicode can arrive as one
				c = &node{name: c.name}
			}
			n.children[c.name] = c
		}
	}
	return n
}

func (n *node) find(name string) (*node, error) {
	if name != "." {
		for part := range strings.SplitSeq(name, "/") {
			if n = n.children[part]; n == nil {
				return nil, &fs.PathError{Op: "open", Path: name, Err: fs.ErrNotExist}
			}
		}
	}
	if !n.IsDir() && !n.file.Truthy() {
		return nil, errUnlisted
	}
	return n, nil
}

// Open implements [fs.FS].
func (n *node) Open(name string) (fs.File, error) {
	n, err := n.find(name)
	switch {
	case err != nil:
		return nil, err
	case n.IsDir():
		return openFile{n, io.NewSectionReader(nil, 0, 0)}, nil
	}
	return openFile{n, newBlob(n.file).reader()}, nil
}

// ReadDir implements [fs.ReadDirFS].
func (n *node) ReadDir(name string) (entries []fs.DirEntry, err error) {
	if n, err = n.find(name); err != nil {
		return nil, err
	}
	for _, child := range slices.Sorted(maps.Keys(n.children)) {
		entries = append(entries, fs.FileInfoToDirEntry(n.children[child]))
	}
	return entries, nil
}

func (n *node) Name() string       { return n.name }
func (n *node) IsDir() bool        { return n.children != nil }
func (n *node) ModTime() time.Time { return time.Time{} }
func (n *node) Sys() any           { return nil }

func (n *node) Size() int64 {
	if !n.file.Truthy() {
		return 0
	}
	return newBlob(n.file).size
}

func (n *node) Mode() fs.FileMode {
	if n.IsDir() {
		return fs.ModeDir | 0o555
	}
	return 0o444
}

type openFile struct {
	node *node
	*io.SectionReader
}

func (f openFile) Stat() (fs.FileInfo, error) { return f.node, nil }
func (f openFile) Close() error               { return nil }

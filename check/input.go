package check

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"

	"github.com/apir/apir/internal/archive"
)

// An Input is one thing to check: a file of any format, or the folder that an
// export was unpacked into.
type Input struct {
	// Name is what results call it.
	Name string
	open func() (*content, error)
}

// content is an opened Input: a folder, a file, or a stream that can be read
// only once.
type content struct {
	folder fs.FS
	file   *io.SectionReader
	stream io.Reader
	close  func()
}

// File returns the input in r, which holds size bytes.
func File(name string, r io.ReaderAt, size int64) Input {
	return Input{name, func() (*content, error) {
		return &content{file: io.NewSectionReader(r, 0, size), close: func() {}}, nil
	}}
}

// Stream returns the input in r, which can be used once. A zip, which cannot be
// read from its start, is first copied to a temporary file.
func Stream(name string, r io.Reader) Input {
	return Input{name, func() (*content, error) { return &content{stream: r, close: func() {}}, nil }}
}

// Path returns the file, or the unpacked export, at path.
func Path(path string) Input {
	return Input{path, func() (*content, error) {
		f, err := os.Open(path)
		if e, ok := errors.AsType[*fs.PathError](err); ok {
			err = e.Err // the result has the name
		}
		if err != nil {
			return nil, err
		}
		return contentOf(f, os.DirFS(path))
	}}
}

// contentOf takes over an open file. If that is a folder, sub is what it holds.
func contentOf(f fs.File, sub fs.FS) (*content, error) {
	c := &content{close: func() { f.Close() }}
	at, seeks := f.(io.ReaderAt)
	switch info, err := f.Stat(); {
	case err != nil:
		f.Close()
		return nil, err
	case info.IsDir():
		c.folder = sub
	case info.Mode().IsRegular() && seeks:
		c.file = io.NewSectionReader(at, 0, info.Size())
	default:
		c.stream = f
	}
	return c, nil
}

// Find returns the inputs at path: the file itself or, for a folder, every file
// below it in lexical order, with an unpacked export counted as one. Whatever
// cannot be read, and a folder with nothing in it, is an input whose result
// has an error, so the list is never empty.
func Find(path string) []Input {
	if info, err := os.Stat(path); err != nil || !info.IsDir() {
		return []Input{Path(path)}
	}
	return find(os.DirFS(path), ".", func(name string) Input { return Path(filepath.Join(path, filepath.FromSlash(name))) })
}

// FindFS is [Find] for the file or folder of that name in fsys.
func FindFS(fsys fs.FS, name string) []Input {
	return find(fsys, name, func(name string) Input {
		return Input{name, func() (*content, error) {
			sub, err := fs.Sub(fsys, name)
			if err != nil {
				return nil, err
			}
			f, err := fsys.Open(name)
			if err != nil {
				return nil, err
			}
			return contentOf(f, sub)
		}}
	})
}

// find walks fsys from root. Input returns the input for a name in fsys.
func find(fsys fs.FS, root string, input func(name string) Input) (inputs []Input) {
	fail := func(name string, err error) {
		inputs = append(inputs, Input{input(name).Name, func() (*content, error) { return nil, err }})
	}
	isRegular := func(name string) bool {
		info, err := fs.Stat(fsys, name)
		return err == nil && info.Mode().IsRegular()
	}
	holdsPart := func(dir, base string) bool {
		name := path.Join(dir, base)
		return isRegular(name) && isExportPart(input(name))
	}
	_ = fs.WalkDir(fsys, root, func(name string, d fs.DirEntry, err error) error { // every error becomes an input
		switch {
		case err != nil:
			fail(name, err)
		case d.IsDir() && (holdsPart(name, "manifest.json") || holdsPart(name, "events.json")):
			inputs = append(inputs, input(name))
			return fs.SkipDir
		case d.IsDir(), name != root && archive.Litter(name):
		case d.Type().IsRegular() || isRegular(name):
			inputs = append(inputs, input(name))
		default:
			fail(name, errors.New("it is neither a file nor a link to one"))
		}
		return nil
	})
	if len(inputs) == 0 {
		fail(root, errors.New("the folder holds no files"))
	}
	return inputs
}

// isExportPart reports whether in is an export's manifest or entries.
func isExportPart(in Input) bool {
	c, err := in.open()
	if err != nil {
		return false
	}
	defer c.close()
	name, _ := c.detect()
	return name == exportPart
}

// reader returns the content from its start. A stream's can be read once.
func (c *content) reader() io.Reader {
	if c.file != nil {
		return io.NewSectionReader(c.file, 0, c.file.Size())
	}
	return c.stream
}

// peek lets look read the start of the content, without using it up.
func (c *content) peek(look func(io.Reader)) {
	if c.file != nil {
		look(c.reader())
		return
	}
	var seen bytes.Buffer
	look(io.TeeReader(c.stream, &seen))
	c.stream = io.MultiReader(&seen, c.stream)
}

// maxSpool bounds a stream that is copied to disk.
const maxSpool = 4 << 30

// spool turns a stream into a file.
func (c *content) spool() error {
	if c.stream == nil {
		return nil
	}
	f, err := os.CreateTemp("", "apir-")
	if err != nil {
		return err
	}
	closeInput := c.close
	c.close = func() {
		f.Close()
		os.Remove(f.Name())
		closeInput()
	}
	size, err := io.Copy(f, io.LimitReader(c.stream, maxSpool+1))
	if size > maxSpool {
		err = fmt.Errorf("the stream is longer than the limit of %d GiB: save it and give its path", maxSpool>>30)
	}
	c.file, c.stream = io.NewSectionReader(f, 0, size), nil
	return err
}

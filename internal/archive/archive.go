// Package archive lists and opens the files of a zip or a folder, within limits.
//
// A fault in the archive is reported as a [*canon.Error]; any other error comes
// from reading it.
package archive

import (
	"archive/zip"
	"encoding/binary"
	"errors"
	"io"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/apir/apir/internal/canon"
)

// The limits. Hashes do not compress, so a real export unpacks to about five
// times its size.
const (
	MaxMembers   = 10_000
	MaxUnpacked  = 64 << 30
	maxDirectory = 8 << 20
	freeUnpacked = 256 << 20 // allowed whatever the ratio
	maxRatio     = 200
)

// A File is one regular file in an archive.
type File struct {
	Size int64
	Open func() (io.ReadCloser, error)
}

// Files are an archive's files by slash-separated name, without those that a
// file manager adds.
type Files map[string]File

// Names returns the names in order.
func (f Files) Names() []string { return slices.Sorted(maps.Keys(f)) }

// Within returns the files relative to the one folder that holds the shallowest
// file with any of the given names. Files outside it start with "../".
func (f Files) Within(names ...string) (Files, error) {
	var dirs []string
	depth := func(dir string) int { return strings.Count(dir, "/") }
	for _, name := range f.Names() {
		if dir, base := path.Split(name); slices.Contains(names, base) {
			dirs = append(dirs, dir)
		}
	}
	if len(dirs) == 0 {
		return f, nil
	}
	root := slices.MinFunc(dirs, func(a, b string) int { return depth(a) - depth(b) })
	for _, dir := range dirs {
		if dir != root && depth(dir) == depth(root) {
			return nil, canon.Errorf("it holds more than one export, in %q and %q: unpack it and check the folder", canon.Clip(root), canon.Clip(dir))
		}
	}
	within := make(Files, len(f))
	for name, file := range f {
		rest, inside := strings.CutPrefix(name, root)
		if !inside {
			rest = "../" + name
		}
		within[rest] = file
	}
	return within, nil
}

// Litter reports whether a file manager, not a person, made the named file.
func Litter(name string) bool {
	base := path.Base(name)
	return base == ".DS_Store" || base == "Thumbs.db" || base == "desktop.ini" || strings.HasPrefix(base, "._")
}

// FS lists a file system.
func FS(fsys fs.FS) (Files, error) {
	if z, ok := fsys.(*zip.Reader); ok {
		return zipFiles(z) // its fs.FS view hides repeated names
	}
	if z, ok := fsys.(*zip.ReadCloser); ok {
		return zipFiles(&z.Reader)
	}
	files, count, total := Files{}, 0, int64(0)
	err := fs.WalkDir(fsys, ".", func(name string, d fs.DirEntry, err error) error {
		if count++; count > MaxMembers {
			return errTooMany
		}
		if err != nil || d.IsDir() || Litter(name) {
			return err
		}
		// Stat follows a link. A pipe or a device would never end, so it is left out.
		if info, err := fs.Stat(fsys, name); err == nil && info.Mode().IsRegular() {
			files[name] = File{info.Size(), func() (io.ReadCloser, error) { return fsys.Open(name) }}
			total += info.Size()
		} else if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		if total > MaxUnpacked {
			return errTooLarge
		}
		return nil
	})
	return files, err
}

var (
	errTooMany  = canon.Limitf("it holds more than the limit of %d files", MaxMembers)
	errTooLarge = canon.Limitf("it unpacks to more than the limit of %d GiB", MaxUnpacked>>30)
)

// Zip lists a zip.
func Zip(r io.ReaderAt, size int64) (Files, error) {
	in := &source{r: r, budget: maxDirectory}
	z, err := zip.NewReader(in, size)
	if err != nil && !errors.Is(err, zip.ErrInsecurePath) { // nothing is unpacked
		return nil, zipError(err)
	}
	in.listed = true
	z.RegisterDecompressor(zip.Deflate, inflate)
	files, err := zipFiles(z)
	var total int64
	for _, f := range files {
		total += f.Size
	}
	if total > freeUnpacked && total/maxRatio > size {
		return nil, canon.Limitf("it unpacks to %d bytes, past the limit of %d times its size", total, maxRatio)
	}
	return files, err
}

func zipFiles(z *zip.Reader) (Files, error) {
	if len(z.File) > MaxMembers {
		return nil, errTooMany
	}
	files, folded, total := Files{}, map[string]bool{}, uint64(0)
	for _, f := range z.File {
		// Names that would unpack onto each other show one file and check another.
		for _, alias := range aliases(f) {
			if folded[alias] {
				return nil, canon.Errorf("the zip holds %q twice", canon.Clip(alias))
			}
			folded[alias] = true
		}
		name, ok := fileName(f.Name)
		if !ok {
			continue
		}
		if f.Flags&1 != 0 {
			return nil, canon.Errorf("the zip is protected by a password: unpack it and check the folder")
		}
		if total += min(f.UncompressedSize64, MaxUnpacked+1); total > MaxUnpacked {
			return nil, errTooLarge
		}
		// The zip reader fails as soon as a file runs past its declared size.
		files[name] = File{int64(f.UncompressedSize64), func() (io.ReadCloser, error) {
			r, err := f.Open()
			if err != nil {
				return nil, zipError(err)
			}
			return member{r}, nil
		}}
	}
	return files, nil
}

// fileName cleans a name in a zip. It is false for a folder and for litter.
func fileName(stored string) (string, bool) {
	name := strings.ReplaceAll(stored, `\`, "/")
	return path.Clean("/" + name)[1:], !strings.HasSuffix(name, "/") && !Litter(name)
}

// aliases returns the names under which one program or another would unpack a
// file: some stop at a NUL, ignore case or a final dot, or prefer the name in
// Info-ZIP's Unicode Path field.
func aliases(f *zip.File) (list []string) {
	const unicodePath, header = 0x7075, 5
	stored := []string{f.Name}
	for extra := f.Extra; len(extra) >= 4; {
		id, field := binary.LittleEndian.Uint16(extra), extra[4:]
		size := min(int(binary.LittleEndian.Uint16(extra[2:])), len(field))
		if extra = field[size:]; id == unicodePath && size > header {
			stored = append(stored, string(field[header:size]))
		}
	}
	for _, name := range stored {
		name, _, _ = strings.Cut(name, "\x00")
		if name, ok := fileName(name); ok {
			list = append(list, strings.ToLower(strings.TrimRight(name, ". ")))
		}
	}
	slices.Sort(list)
	return slices.Compact(list)
}

// A source marks the errors that are not the zip's fault, and bounds what is
// read to list the files.
type source struct {
	r      io.ReaderAt
	budget int
	listed bool
}

type readError struct{ error }

func (s *source) ReadAt(p []byte, offset int64) (int, error) {
	if !s.listed {
		if s.budget -= len(p); s.budget < 0 {
			return 0, readError{errTooMany}
		}
	}
	if offset < 0 {
		return 0, zip.ErrFormat
	}
	n, err := s.r.ReadAt(p, offset)
	if err != nil && !errors.Is(err, io.EOF) {
		err = readError{err}
	}
	return n, err
}

type member struct{ io.ReadCloser }

func (m member) Read(p []byte) (int, error) {
	n, err := m.ReadCloser.Read(p)
	if err != nil && !errors.Is(err, io.EOF) {
		err = zipError(err)
	}
	return n, err
}

func zipError(err error) error {
	if e, ok := errors.AsType[readError](err); ok {
		return e.error
	}
	if errors.Is(err, zip.ErrAlgorithm) {
		return canon.Errorf("the zip uses a compression other than Deflate: unpack it and check the folder")
	}
	return canon.Errorf("the zip is damaged or cut short (%v)", err)
}

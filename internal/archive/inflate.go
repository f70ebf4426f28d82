package archive

import (
	"bufio"
	"io"
	"io/fs"
	"sync"

	"github.com/klauspost/compress/flate"
)

// An inflater is reused, since its buffers are larger than most files. The
// decompressor has a fast path for a bufio.Reader.
type inflater struct {
	in  *bufio.Reader
	out io.ReadCloser
}

var inflaters = sync.Pool{New: func() any {
	in := bufio.NewReaderSize(nil, 64<<10)
	return &inflater{in, flate.NewReader(in)}
}}

// inflate is a [archive/zip.Decompressor].
func inflate(r io.Reader) io.ReadCloser {
	f := inflaters.Get().(*inflater)
	f.in.Reset(r)
	_ = f.out.(flate.Resetter).Reset(f.in, nil) // it cannot fail
	return &inflating{f}
}

// An inflating has an inflater on loan until it is closed.
type inflating struct{ *inflater }

func (f *inflating) Read(p []byte) (int, error) {
	if f.inflater == nil {
		return 0, fs.ErrClosed
	}
	return f.out.Read(p)
}

func (f *inflating) Close() error {
	if f.inflater != nil {
		f.in.Reset(nil)
		inflaters.Put(f.inflater)
		f.inflater = nil
	}
	return nil
}

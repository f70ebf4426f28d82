package stream

import (
	"io"
	"sync"
)

const (
	// BlockSize is the length of every block that [Ahead] inspects but the last.
	BlockSize   = 128 << 10
	blocksAhead = 16
)

// Ahead reads r on a goroutine of its own, so that producing the bytes overlaps
// with using them. If inspect is set, it sees each block before the caller
// does, on another goroutine, and an error from it takes the block's place. The
// caller must close the result, after which neither r nor inspect is in use.
func Ahead(r io.Reader, inspect func(block []byte) error) io.ReadCloser {
	read := make(chan block, blocksAhead)
	a := &ahead{full: read, free: make(chan *[BlockSize]byte, blocksAhead), stop: make(chan struct{})}
	for range blocksAhead {
		a.free <- nil
	}
	go a.fill(r, read)
	if inspect != nil {
		inspected := make(chan block, blocksAhead)
		a.full = inspected
		go func() {
			defer close(inspected)
			var err error
			for b := range read {
				if err == nil {
					err = inspect(b.data)
				}
				if err != nil {
					b.data, b.err = nil, err
				}
				inspected <- b
			}
		}()
	}
	return a
}

func (a *ahead) fill(r io.Reader, read chan<- block) {
	defer close(read)
	for b := (block{}); b.err == nil; read <- b {
		select {
		case b.buf = <-a.free:
		case <-a.stop:
			return
		}
		if b.buf == nil {
			b.buf = blocks.Get().(*[BlockSize]byte)
		}
		b.data = b.buf[:0]
		for len(b.data) < BlockSize && b.err == nil {
			var n int
			n, b.err = r.Read(b.buf[len(b.data):])
			b.data = b.buf[:len(b.data)+n]
		}
	}
}

var blocks = sync.Pool{New: func() any { return new([BlockSize]byte) }}

type block struct {
	buf  *[BlockSize]byte
	data []byte
	err  error
}

type ahead struct {
	full    <-chan block
	free    chan *[BlockSize]byte
	stop    chan struct{}
	current block
}

func (a *ahead) Read(p []byte) (int, error) {
	for len(a.current.data) == 0 {
		if a.current.err != nil {
			return 0, a.current.err
		}
		if a.current.buf != nil {
			a.free <- a.current.buf
		}
		a.current = <-a.full
	}
	n := copy(p, a.current.data)
	a.current.data = a.current.data[n:]
	return n, nil
}

func (a *ahead) Close() error {
	close(a.stop)
	recycle := func(buf *[BlockSize]byte) {
		if buf != nil {
			blocks.Put(buf)
		}
	}
	for b := range a.full {
		recycle(b.buf)
	}
	recycle(a.current.buf)
	a.current = block{err: io.ErrClosedPipe}
	return nil
}

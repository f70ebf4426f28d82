package spool

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"os"
	"path/filepath"
	"slices"
	"sync/atomic"
)

// A segment is a file of lines, each a state, a space, the event's CRC-32C in
// hex, a space and the event. Delivery overwrites the state, which needs no
// room on a full disk and leaves no cursor to disagree with the file. Since a
// line feed ends each line, damage to one does not hide the next.
const (
	statePending = '?'
	stateDone    = 'D' // six bits from statePending; any other byte counts as pending
	frameSize    = len("? 01234567 ")

	segmentName = "events-%08d.log"
	maxSegment  = 16 << 20
)

// A span is a line of a segment.
type span struct{ offset, size uint32 }

// A file is an [*os.File], which tests make fail.
type file interface {
	io.ReaderAt
	io.WriterAt
	io.Closer
	Truncate(size int64) error
	Sync() error
}

type segment struct {
	path string
	file file

	// Guarded by the spool's mu.
	size    int64
	pending []span
	closed  bool // to appends, because it does not end with a whole line

	dirty atomic.Bool
	// Guarded by the spool's upkeep.
	listed  bool  // its directory entry is synced
	syncErr error // kept, since a second sync can succeed with the data gone
}

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

func appendChecksum(dst, event []byte) []byte {
	var sum [crc32.Size]byte
	binary.BigEndian.PutUint32(sum[:], crc32.Checksum(event, castagnoli))
	return hex.AppendEncode(dst, sum[:])
}

func appendFrame(dst, event []byte) []byte {
	dst = appendChecksum(append(dst, statePending, ' '), event)
	return append(append(append(dst, ' '), event...), '\n')
}

// unframe returns the event in a line, if it matches its checksum.
func unframe(line []byte) ([]byte, bool) {
	line = bytes.TrimRight(line, "\r\n")
	if len(line) <= frameSize {
		return nil, false
	}
	var sum [2 * crc32.Size]byte
	event := line[frameSize:]
	return event, bytes.Equal(appendChecksum(sum[:0], event), line[2:frameSize-1])
}

// segmentNumbers lists a directory's segments, oldest first.
func segmentNumbers(dir string) ([]uint64, error) {
	entries, err := os.ReadDir(dir)
	var numbers []uint64
	for _, entry := range entries {
		var n uint64
		if _, err := fmt.Sscanf(entry.Name(), "events-%d.log", &n); err == nil && entry.Name() == fmt.Sprintf(segmentName, n) {
			numbers = append(numbers, n)
		}
	}
	slices.Sort(numbers)
	return numbers, err
}

func createSegment(dir string, n uint64) (*segment, error) {
	path := filepath.Join(dir, fmt.Sprintf(segmentName, n))
	f, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return nil, err
	}
	return &segment{path: path, file: f}, nil
}

// openSegment finds a segment's undelivered lines, and cuts off a torn tail.
func openSegment(dir string, n uint64) (seg *segment, torn int64, err error) {
	path := filepath.Join(dir, fmt.Sprintf(segmentName, n))
	f, err := os.OpenFile(path, os.O_RDWR, 0)
	if err != nil {
		return nil, 0, err
	}
	seg = &segment{path: path, file: f}
	data, err := io.ReadAll(io.LimitReader(f, 2*maxSegment+1))
	if len(data) > 2*maxSegment {
		err = fmt.Errorf("%s is longer than a segment can be", path)
	}
	if err == nil {
		torn = seg.index(data)
	}
	if torn > 0 {
		err = f.Truncate(seg.size)
	}
	if err != nil {
		f.Close()
		return nil, 0, err
	}
	seg.dirty.Store(true) // the last process may have died before it synced
	return seg, torn, nil
}

// index notes the lines of data, and returns the size of the torn tail.
func (seg *segment) index(data []byte) (torn int64) {
	for line := range bytes.Lines(data) {
		_, whole := unframe(line)
		if end := len(line) - 1; line[end] != '\n' {
			// Only the start of a line is torn. A whole one has lost its line feed.
			if _, wholeBefore := unframe(line[:end]); !whole && !wholeBefore {
				return int64(len(line))
			}
			seg.closed = true
		}
		// A damaged line may have swallowed the next, whatever its own state.
		if line[0] != stateDone || !whole {
			seg.pending = append(seg.pending, span{uint32(seg.size), uint32(len(line))})
		}
		seg.size += int64(len(line))
	}
	return 0
}

func (seg *segment) append(line []byte) error {
	if _, err := seg.file.WriteAt(line, seg.size); err != nil {
		// Take back the part that was written. If that fails too it stays, as a
		// torn tail.
		seg.closed = seg.file.Truncate(seg.size) != nil
		return err
	}
	seg.pending = append(seg.pending, span{uint32(seg.size), uint32(len(line))})
	seg.size += int64(len(line))
	seg.dirty.Store(true)
	return nil
}

func (seg *segment) read(at span) (Item, error) {
	line := make([]byte, at.size)
	n, err := seg.file.ReadAt(line, int64(at.offset))
	if err != nil && !errors.Is(err, io.EOF) {
		return Item{}, err
	}
	if event, whole := unframe(line[:n]); whole {
		return Item{Text: event}, nil
	}
	return Item{Text: line[:n], Damaged: true}, nil
}

func (seg *segment) markDone(at span) error {
	_, err := seg.file.WriteAt([]byte{stateDone}, int64(at.offset))
	seg.dirty.Store(true)
	return err
}

func (seg *segment) sync() error {
	if !seg.dirty.Swap(false) {
		return seg.syncErr
	}
	err := seg.file.Sync()
	if err == nil && !seg.listed {
		err = syncDir(filepath.Dir(seg.path))
		seg.listed = err == nil
	}
	if err != nil {
		seg.syncErr = err
	}
	return seg.syncErr
}

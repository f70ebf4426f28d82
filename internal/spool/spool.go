// Package spool keeps a queue of events in a directory, so that they outlive
// the process. docs/recording.md describes the files.
//
// Any number of goroutines may append and sync. Peek, Done and the two Keep
// methods belong to one consumer.
package spool

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"github.com/gofrs/flock"
)

var (
	// ErrFull means that the queue cannot take an event.
	ErrFull = errors.New("apir: the spool is full")
	// ErrLocked means that the directory is open elsewhere.
	ErrLocked = errors.New("another recorder has it open")
)

// An Item is a queued event or, if Damaged, the bytes found in its place.
type Item struct {
	Text    []byte
	Damaged bool
}

// An idle segment of this size is deleted. A smaller one is kept, so that an
// occasional event need not pay for a new file.
const minSegment = 16 << 10

// A Spool is an open spool directory.
type Spool struct {
	// Torn is how many bytes of unfinished writes Open discarded.
	Torn int64

	dir                string
	lock               *flock.Flock
	limit, segmentSize int64

	// upkeep is held while a segment is synced or deleted. Append never takes
	// it, and so never waits for the disk.
	upkeep sync.Mutex

	mu       sync.Mutex
	segments []*segment // oldest first; events are appended to the last
	last     uint64     // the highest segment number used
	count    int
	bytes    int64
	line     []byte
}

// Open opens or creates the spool of an agent. It holds at most limit bytes of
// undelivered events.
func Open(dir, agent string, limit int64) (_ *Spool, err error) {
	if dir, err = filepath.Abs(dir); err != nil {
		return nil, err
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	s := &Spool{
		dir: dir, lock: flock.New(filepath.Join(dir, lockFile)),
		limit: limit, segmentSize: min(max(limit/64, minSegment), maxSegment),
	}
	if locked, err := s.lock.TryLock(); err != nil {
		return nil, err
	} else if !locked {
		return nil, ErrLocked
	}
	defer func() {
		if err != nil {
			for _, seg := range s.segments {
				seg.file.Close()
			}
			s.lock.Close()
		}
	}()

	numbers, err := segmentNumbers(dir)
	if err != nil {
		return nil, err
	}
	if err := claim(dir, agent, len(numbers) == 0); err != nil {
		return nil, err
	}
	for _, n := range numbers {
		seg, torn, err := openSegment(dir, n)
		if err != nil {
			return nil, err
		}
		s.segments, s.last = append(s.segments, seg), n
		s.Torn += torn
		s.count += len(seg.pending)
		for _, at := range seg.pending {
			s.bytes += int64(at.size)
		}
	}
	if err := appendLines(dir, receiptsFile, nil); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	return s, s.reclaim(minSegment)
}

// Append adds an event, which holds no line break. When it returns nil, the
// operating system has the event.
func (s *Spool) Append(event []byte) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.line = appendFrame(s.line[:0], event)
	if s.bytes+int64(len(s.line)) > s.limit {
		return full(s.count, s.limit)
	}
	if n := len(s.segments); n == 0 || s.segments[n-1].size >= s.segmentSize || s.segments[n-1].closed {
		s.last++
		seg, err := createSegment(s.dir, s.last)
		if err != nil {
			return err
		}
		s.segments = append(s.segments, seg)
	}
	if err := s.segments[len(s.segments)-1].append(s.line); err != nil {
		return err
	}
	s.count++
	s.bytes += int64(len(s.line))
	return nil
}

func full(count int, limit int64) error {
	return fmt.Errorf("%w: %d undelivered events fill its %d bytes", ErrFull, count, limit)
}

// Len returns the number and size of the undelivered events.
func (s *Spool) Len() (count int, bytes int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.count, s.bytes
}

// A place is where an event lies.
type place struct {
	*segment
	span
}

// oldest returns the places of up to n events. The caller holds mu.
func (s *Spool) oldest(n int) (places []place) {
	for _, seg := range s.segments {
		for _, at := range seg.pending[:min(len(seg.pending), n-len(places))] {
			places = append(places, place{seg, at})
		}
	}
	return places
}

// Peek returns up to n of the oldest events, and leaves them queued.
func (s *Spool) Peek(n int) ([]Item, error) {
	s.mu.Lock()
	places := s.oldest(n)
	s.mu.Unlock()
	items := make([]Item, len(places))
	for i, p := range places {
		var err error
		if items[i], err = p.read(p.span); err != nil {
			return nil, err
		}
	}
	return items, nil
}

// Done removes the n oldest events. They are gone from the queue even if it
// returns an error, but may then be back after the next Open.
func (s *Spool) Done(n int) error {
	s.mu.Lock()
	places := s.oldest(n)
	for _, p := range places {
		p.pending = p.pending[1:]
		s.count--
		s.bytes -= int64(p.span.size)
	}
	s.mu.Unlock()
	for _, p := range places {
		if err := p.markDone(p.span); err != nil {
			return errors.Join(err, s.reclaim(minSegment))
		}
	}
	return s.reclaim(minSegment)
}

// reclaim deletes the segments that have no event left, except a newest one
// that is shorter than keep.
func (s *Spool) reclaim(keep int64) (err error) {
	s.upkeep.Lock()
	defer s.upkeep.Unlock()
	var spent []*segment
	s.mu.Lock()
	for len(s.segments) > 0 {
		seg := s.segments[0]
		if len(seg.pending) > 0 || len(s.segments) == 1 && seg.size < keep {
			break
		}
		spent, s.segments = append(spent, seg), s.segments[1:]
	}
	s.mu.Unlock()
	for _, seg := range spent {
		err = errors.Join(err, seg.file.Close(), os.Remove(seg.path))
	}
	return err
}

// Sync returns once every event appended before the call is on the disk.
func (s *Spool) Sync() (err error) {
	s.upkeep.Lock()
	defer s.upkeep.Unlock()
	s.mu.Lock()
	segments := slices.Clone(s.segments)
	s.mu.Unlock()
	for _, seg := range segments {
		err = errors.Join(err, seg.sync())
	}
	return err
}

// Close syncs and unlocks the spool. Only Len and Sync may be called after it.
func (s *Spool) Close() error {
	err := errors.Join(s.reclaim(0), s.Sync())
	s.upkeep.Lock()
	defer s.upkeep.Unlock()
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, seg := range s.segments {
		err = errors.Join(err, seg.file.Close())
	}
	s.segments = nil
	return errors.Join(err, s.lock.Close())
}

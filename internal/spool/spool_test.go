package spool

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"

	"pgregory.net/rapid"
)

const firstSegment = "events-00000001.log"

type fataler interface {
	Helper()
	Fatal(...any)
}

func check(t fataler, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func open(t fataler, dir string) *Spool {
	t.Helper()
	s, err := Open(dir, "agent", 1<<20)
	check(t, err)
	return s
}

// crash lets go of a spool as a killed process does.
func crash(s *Spool) {
	for _, seg := range s.segments {
		seg.file.Close()
	}
	s.lock.Close()
}

// queued lists the events, with "!" for a damaged one.
func queued(t fataler, s *Spool) (list []string) {
	t.Helper()
	items, err := s.Peek(1 << 30)
	check(t, err)
	for _, item := range items {
		if item.Damaged {
			item.Text = []byte("!")
		}
		list = append(list, string(item.Text))
	}
	if count, _ := s.Len(); count != len(list) {
		t.Fatal("Len is ", count, ", and there are ", len(list))
	}
	return list
}

func frames(events ...string) (data []byte) {
	for _, event := range events {
		data = appendFrame(data, []byte(event))
	}
	return data
}

// indexed reads a segment's bytes as Open would, without a disk.
func indexed(data []byte) (whole []string, damaged int, torn int64) {
	var seg segment
	torn = seg.index(data)
	for _, at := range seg.pending {
		if event, ok := unframe(data[at.offset:][:at.size]); ok {
			whole = append(whole, string(event))
		} else {
			damaged++
		}
	}
	return whole, damaged, torn
}

func TestSpoolIsAQueue(t *testing.T) {
	root := t.TempDir()
	for seed := range 10 {
		dir := filepath.Join(root, fmt.Sprint(seed))
		s := open(t, dir)
		var model []string
		for i, op := range rapid.SliceOfN(rapid.IntRange(0, 99), 150, 150).Example(seed) {
			switch {
			case op%10 < 6:
				model = append(model, fmt.Sprint(i, strings.Repeat("x", op*80)))
				check(t, s.Append([]byte(model[len(model)-1])))
			case op%10 < 9:
				n := min(op%7, len(model))
				model = model[n:]
				check(t, s.Done(n))
			case op < 90:
				crash(s)
				s = open(t, dir)
			default:
				check(t, s.Close())
				s = open(t, dir)
			}
			if got := queued(t, s); !slices.Equal(got, model) {
				t.Fatalf("seed %d, step %d: %d events, want %d", seed, i, len(got), len(model))
			}
		}
		check(t, s.Done(len(model)))
		if numbers, _ := segmentNumbers(dir); len(numbers) > 1 || s.bytes != 0 {
			t.Errorf("segments %v and %d bytes are left", numbers, s.bytes)
		}
		check(t, s.Close())
		if numbers, _ := segmentNumbers(dir); numbers != nil {
			t.Errorf("segments %v are left after Close", numbers)
		}
	}
}

func TestCutAtEveryByte(t *testing.T) {
	dir := t.TempDir()
	crash(open(t, dir))
	data := frames("one", "two")
	for n := range len(data) + 1 {
		check(t, os.WriteFile(filepath.Join(dir, firstSegment), data[:n], 0o600))
		s := open(t, dir)
		check(t, s.Append([]byte("next")))
		crash(s)
		s = open(t, dir)
		// An event that lacks only its line feed is whole.
		want := append([]string{"one", "two"}[:(n+1)/(len(data)/2)], "next")
		if got := queued(t, s); !slices.Equal(got, want) {
			t.Errorf("cut at %d: got %q", n, got)
		}
		check(t, errors.Join(s.Done(len(want)), s.Close()))
	}
}

// No flipped bit passes for a torn tail or a delivery, or hides a later line.
func TestFlipEveryBit(t *testing.T) {
	events := []string{"one", "two", "six"}
	for bit := range 8 * len(frames(events...)) {
		data := frames(events...)
		data[bit/8] ^= 1 << (bit % 8)
		line := bit / 8 / (len(data) / 3)
		whole, damaged, torn := indexed(data)
		lost := slices.DeleteFunc(slices.Clone(events), func(e string) bool { return slices.Contains(whole, e) })
		if torn > 0 || len(whole)+len(lost) != 3 || len(lost) > 0 && (damaged == 0 || lost[0] != events[line]) ||
			len(lost) > 1 && frames(events...)[bit/8] != '\n' {
			t.Errorf("bit %d: whole %q, %d damaged, %d torn", bit, whole, damaged, torn)
		}
	}
}

func TestDamageWhileOpen(t *testing.T) {
	dir := t.TempDir()
	s := open(t, dir)
	defer s.Close()
	check(t, errors.Join(s.Append([]byte("one")), s.Append([]byte("two"))))
	check(t, os.Truncate(filepath.Join(dir, firstSegment), 20))
	check(t, s.Append([]byte("six")))
	if got := queued(t, s); !slices.Equal(got, []string{"one", "!", "six"}) {
		t.Errorf("got %q", got)
	}
}

// A fullDisk takes half of each write.
type fullDisk struct {
	file
	truncateErr error
}

func (f fullDisk) WriteAt(p []byte, offset int64) (int, error) {
	n, _ := f.file.WriteAt(p[:len(p)/2], offset)
	return n, syscall.ENOSPC
}

func (f fullDisk) Truncate(size int64) error {
	if f.truncateErr != nil {
		return f.truncateErr
	}
	return f.file.Truncate(size)
}

func (fullDisk) Sync() error { return syscall.EIO }

func TestFullDisk(t *testing.T) {
	for _, truncateErr := range []error{nil, syscall.EIO} {
		dir := t.TempDir()
		s := open(t, dir)
		check(t, s.Append([]byte("one")))
		seg := s.segments[0]
		disk := seg.file
		seg.file = fullDisk{disk, truncateErr}
		if err := s.Append(bytes.Repeat([]byte("refused"), 20)); !errors.Is(err, syscall.ENOSPC) {
			t.Fatal(err)
		}
		failed := s.Sync()
		seg.file = disk
		check(t, s.Append([]byte("two")))
		if again := s.Sync(); !errors.Is(failed, syscall.EIO) || !errors.Is(again, syscall.EIO) {
			t.Errorf("a failed sync gave %v, then %v", failed, again)
		}
		crash(s)
		s = open(t, dir)
		if got := queued(t, s); !slices.Equal(got, []string{"one", "two"}) || (s.Torn > 0) != (truncateErr != nil) {
			t.Errorf("got %q, with %d bytes torn", got, s.Torn)
		}
		check(t, s.Close())
	}
}

func TestReceiptsAreMended(t *testing.T) {
	for before, want := range map[string]string{
		"{}\n{\"a\":":     "{}\n",
		"{}\n\x00\x00":    "{}\n",
		"{}\n{\"a\":1}":   "{}\n{\"a\":1}\n",
		"{}\na user note": "{}\na user note\n",
	} {
		dir := t.TempDir()
		path := filepath.Join(dir, receiptsFile)
		check(t, os.WriteFile(path, []byte(before), 0o600))
		check(t, open(t, dir).Close())
		if got, _ := os.ReadFile(path); string(got) != want {
			t.Errorf("%q became %q", before, got)
		}
	}
}

func TestFilesArePrivateAndBounded(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "spool")
	s := open(t, dir)
	defer s.Close()
	line := append(bytes.Repeat([]byte(" "), 1<<20), '\n')
	check(t, errors.Join(s.Append([]byte("one")), s.KeepReceipts([]byte("{}\n")), s.KeepAside(line)))
	if s.KeepAside(line) == nil || !errors.Is(s.Append(line), ErrFull) {
		t.Error("a limit was passed")
	}
	for _, name := range []string{".", lockFile, ownerFile, firstSegment, receiptsFile, asideFile} {
		info, err := os.Stat(filepath.Join(dir, name))
		if check(t, err); info.Mode().Perm()&0o077 != 0 && runtime.GOOS != "windows" {
			t.Errorf("%s is %v", name, info.Mode())
		}
	}
}

func TestOpenRefusesAndLeavesAlone(t *testing.T) {
	for owner, want := range map[string]string{
		`{"format":"apir-spool/2","agent_id":"agent"}`: "apir-spool/2",
		`{"format":"apir-spool/1","agent_id":"other"}`: "belongs to",
		``: ownerFile,
	} {
		dir := t.TempDir()
		data := append(frames("one"), "? torn"...)
		check(t, os.WriteFile(filepath.Join(dir, ownerFile), []byte(owner), 0o600))
		check(t, os.WriteFile(filepath.Join(dir, firstSegment), data, 0o600))
		for range 2 { // the second would find a lock left behind
			if _, err := Open(dir, "agent", 1<<20); !strings.Contains(fmt.Sprint(err), want) {
				t.Errorf("got %v, want %q", err, want)
			}
		}
		if after, _ := os.ReadFile(filepath.Join(dir, firstSegment)); !bytes.Equal(after, data) {
			t.Errorf("the segment became %q", after)
		}
	}
}

// Whatever lines lie between two events, both are found.
func FuzzSegment(f *testing.F) {
	f.Add(frames("two"), []byte("? 0123"))
	f.Add([]byte("D 00000000 x\r\n\n"), []byte{0, 0})
	f.Fuzz(func(t *testing.T, between, tail []byte) {
		whole, _, torn := indexed(slices.Concat(frames("first"), between, []byte("\n"), frames("last"), tail))
		if len(whole) < 2 || whole[0] != "first" || !slices.Contains(whole, "last") || torn > int64(len(tail)) {
			t.Fatalf("whole %q, %d torn", whole, torn)
		}
	})
}

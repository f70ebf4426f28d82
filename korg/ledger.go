package korg

import (
	"context"
	"crypto/ed25519"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"time"

	"github.com/gofrs/flock"

	"github.com/apir/apir"
	"github.com/apir/apir/internal/canon"
	"github.com/apir/apir/internal/trail"
)

// A Ledger is a JSON Lines ledger file, open for appending. It is safe for
// concurrent use, and any number of processes may have the same file open:
// each append locks the file and first reads what the others have added.
//
// A last line that a crash cut short is never built on, and never lost. It is
// moved to a file beside the ledger, named as the ledger with ".torn-" and
// part of the fragment's hash, and an event whose Tool is "torn_line_set_aside"
// records that. Any other damage is an error, and the file is left as it is.
type Ledger struct {
	turn chan struct{} // holds a token while a goroutine uses what follows
	path string
	file *os.File
	lock *flock.Flock
	enc  *encoder

	size     int64 // how much of the file enc accounts for
	unclosed bool  // that much does not end in a line feed
	err      error // why nothing more can be appended
}

// Open opens the ledger at path, or creates it for its owner alone. It checks
// every hash in the file and resumes from the tip. Of the signatures it checks
// only that every event has one if opts has a signing key and none if not, and
// that the first is that key's.
//
// If the file is not a sound ledger under these keys, the error wraps an
// [*apir.Error].
func Open(ctx context.Context, path string, opts WriterOptions) (*Ledger, error) {
	enc, err := newEncoder(opts)
	if err != nil {
		return nil, err
	}
	if path, err = filepath.Abs(path); err != nil {
		return nil, fmt.Errorf("korg: %w", err)
	}
	file, err := os.OpenFile(path, os.O_RDWR|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil {
		return nil, fmt.Errorf("korg: %w", err)
	}
	syncDir(path)
	// korg's Python writer locks the ledger itself. On Windows that lock would
	// also keep this process from reading it.
	lock := flock.New(path, flock.SetFlag(os.O_RDWR))
	if runtime.GOOS == "windows" {
		lock = flock.New(path + ".lock")
	}
	l := &Ledger{turn: make(chan struct{}, 1), path: path, file: file, lock: lock, enc: enc}
	if err := l.locked(ctx, func() error { return l.catchUp(ctx) }); err != nil {
		file.Close()
		return nil, err
	}
	return l, nil
}

// Append writes the next event, and returns once it is synced to disk. The
// context bounds only the wait for other writers. After an error the event is
// not in the ledger, unless the disk also refused to take it out again.
//
// If the file was cut, replaced or damaged since it was opened, this and every
// later Append fail.
func (l *Ledger) Append(ctx context.Context, c Call) (tip Tip, err error) {
	err = l.locked(ctx, func() error {
		if err := l.catchUp(context.WithoutCancel(ctx)); err != nil {
			return err
		}
		tip, err = l.enc.append(c, l.write)
		return err
	})
	return tip, err
}

// Close waits for an Append in progress and closes the file. Every event is
// already on disk.
func (l *Ledger) Close() error {
	l.turn <- struct{}{}
	defer func() { <-l.turn }()
	if errors.Is(l.err, os.ErrClosed) {
		return nil
	}
	l.err = l.failure(os.ErrClosed)
	return errors.Join(l.lock.Close(), l.file.Close())
}

func (l *Ledger) failure(err error) error {
	return fmt.Errorf("korg: cannot append to %s: %w", l.path, err)
}

// locked runs f with the file to itself. If it need not wait, it does so even
// under a cancelled context, so that a cancelled call can still be recorded.
func (l *Ledger) locked(ctx context.Context, f func() error) error {
	select {
	case l.turn <- struct{}{}:
	default:
		select {
		case l.turn <- struct{}{}:
		case <-ctx.Done():
			return l.failure(ctx.Err())
		}
	}
	defer func() { <-l.turn }()
	if l.err != nil {
		return l.err
	}
	held, err := l.lock.TryLock()
	if err == nil && !held {
		_, err = l.lock.TryLockContext(ctx, time.Millisecond)
	}
	if err != nil {
		return l.failure(err)
	}
	defer l.lock.Unlock() //nolint:errcheck // f's work is done, and Close tries again
	return f()
}

// catchUp reads what was added to the file since it was last locked.
func (l *Ledger) catchUp(ctx context.Context) error {
	opened, err := l.file.Stat()
	if err != nil {
		return l.failure(err)
	}
	named, err := os.Stat(l.path)
	switch size := opened.Size(); {
	case err != nil:
		return l.failure(err)
	case !opened.Mode().IsRegular():
		l.err = l.failure(errors.New("it is not a regular file"))
	case !os.SameFile(opened, named):
		l.err = l.failure(errors.New("the file was replaced while it was open"))
	case size < l.size:
		l.err = l.failure(fmt.Errorf("the file was cut from %d to %d bytes while it was open", l.size, size))
	case size > l.size:
		return l.extend(ctx, size)
	}
	return l.err
}

// extend accounts for the file up to size.
func (l *Ledger) extend(ctx context.Context, size int64) error {
	if next := []byte{0}; l.unclosed {
		if _, err := l.file.ReadAt(next, l.size); err != nil {
			return l.failure(err)
		}
		if next[0] != '\n' && next[0] != '\r' {
			return l.failure(refuse(canon.Errorf("another writer continued the last line, at byte %d", l.size)))
		}
	}
	last, err := l.lastLine(size)
	if err != nil {
		return l.failure(err)
	}
	end := size
	if torn(last) {
		end -= int64(len(last))
	}
	if err := l.follow(ctx, io.NewSectionReader(l.file, l.size, end-l.size)); err != nil {
		if l.size > 0 {
			err = fmt.Errorf("in what was added after byte %d: %w", l.size, err)
		}
		l.err = l.failure(err)
		return l.err
	}
	if end == size {
		l.size, l.unclosed = size, len(last) > 0
		return nil
	}
	if end > l.size {
		l.size, l.unclosed = end, false
	}
	return l.setAside(last)
}

// follow checks the events in r, which continue the chain, and moves past them.
func (l *Ledger) follow(ctx context.Context, r io.Reader) error {
	enc := l.enc
	keys, _ := enc.keys()
	c := &checker{hmacKey: keys.HMACKey, trail: trail.New(enc.tip, nil), causes: causes{ids: &enc.ids}}
	c.each = func(e *link) error {
		if at := e.Get("metadata").Get("emitted_at"); at.Kind() == '{' {
			enc.clock.Physical, _ = integer(at.Get("physical"))
			enc.clock.Logical, _ = integer(at.Get("logical"))
		}
		if e.Index == 0 && e.stored.Kind() != '"' {
			return canon.Errorf("this is not a ledger with one event on each line")
		}
		if message := signatureMisfit(e, keys.SigningKey); message != "" {
			c.signatures.Add(e.finding("wrong_signer", apir.ErrUnknownKey, message))
		}
		return nil
	}
	job := c.job()
	err := job.Lines(ctx, r)
	c.causes.finish()
	report := &apir.Report{Format: "korg", Summary: "A korg ledger that was opened for appending."}
	merge(report, &c.chain)
	if err := report.AddError("", err); err != nil {
		return err
	}
	merge(report, &c.causes.findings, &c.signatures)
	enc.tip = string(c.trail.Tip())
	return report.Conclude(false)
}

// signatureMisfit says why a ledger with e in it, continued under key, could
// not verify under any one public key.
func signatureMisfit(e *link, key ed25519.PrivateKey) string {
	switch {
	case key == nil && !e.signature.Null():
		return "the event is signed, but no signing key was given"
	case key != nil && e.signature.Null():
		return "the event is not signed, but a signing key was given"
	case key != nil && e.Index == 0:
		preimage, _ := appendPreimage(nil, e.Value) // the checker reports an error
		if !signedBy(publicKey(key), preimage, e.signature.Text()) {
			return "the event was not signed with the given signing key"
		}
	}
	return ""
}

// write adds a line and syncs it, or takes back whatever part was written.
func (l *Ledger) write(line []byte) error {
	if l.unclosed {
		line = append([]byte{'\n'}, line...)
	}
	_, err := l.file.Write(line)
	if err == nil {
		err = l.file.Sync()
	}
	if err != nil {
		return l.failure(errors.Join(err, l.truncate()))
	}
	l.size, l.unclosed = l.size+int64(len(line)), false
	return nil
}

// truncate drops what follows l.size. It goes by name, because Windows does not
// truncate through a handle that appends.
func (l *Ledger) truncate() error { return os.Truncate(l.path, l.size) }

// syncDir makes a new file's name durable, where the system can sync a folder.
func syncDir(path string) {
	if dir, err := os.Open(filepath.Dir(path)); err == nil {
		_ = dir.Sync()
		dir.Close()
	}
}

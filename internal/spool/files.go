package spool

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"syscall"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/apir/apir/internal/canon"
	"github.com/apir/apir/internal/stream"
)

const (
	format = "apir-spool/1"

	lockFile     = "lock"
	ownerFile    = "spool.json"
	receiptsFile = "receipts.jsonl"
	asideFile    = "set-aside.jsonl"
)

// claim checks that dir is the agent's spool or, if it is empty, makes it so.
func claim(dir, agent string, empty bool) error {
	path := filepath.Join(dir, ownerFile)
	data, err := os.ReadFile(path)
	if len(data) == 0 && empty && (err == nil || errors.Is(err, fs.ErrNotExist)) {
		return appendLines(dir, ownerFile, fmt.Appendf(nil, "{\"format\":%q,\"agent_id\":%q}\n", format, agent))
	}
	if err != nil {
		return fmt.Errorf("cannot tell whose events it holds: %w", err)
	}
	var owner struct {
		Format string `json:"format"`
		Agent  string `json:"agent_id"`
	}
	switch err := stream.Decode(data, 1<<16, &owner); {
	case err != nil:
		return fmt.Errorf("%s: %w", ownerFile, err)
	case owner.Format != format:
		return fmt.Errorf("its format is %q, and this release reads %s", canon.Clip(owner.Format), format)
	case owner.Agent != agent:
		return fmt.Errorf("it belongs to agent %q: give each agent a directory of its own", canon.Clip(owner.Agent))
	}
	return nil
}

// KeepReceipts adds JSON lines to the receipts file, and syncs it.
func (s *Spool) KeepReceipts(lines []byte) error { return appendLines(s.dir, receiptsFile, lines) }

// KeepAside adds a JSON line to the set-aside file, and syncs it. The file has
// the same limit as the queue.
func (s *Spool) KeepAside(line []byte) error {
	path := filepath.Join(s.dir, asideFile)
	if info, err := os.Stat(path); err == nil && info.Size() >= s.limit {
		return fmt.Errorf("%s is full: move it away", path)
	}
	return appendLines(s.dir, asideFile, line)
}

// appendLines mends the end of a file of JSON lines, and adds to it. Without
// lines it creates no file. The file is not kept open, so that its owner can
// move it away at any time.
func appendLines(dir, name string, lines []byte) (err error) {
	flags := os.O_RDWR
	if lines != nil {
		flags |= os.O_CREATE
	}
	f, err := os.OpenFile(filepath.Join(dir, name), flags, 0o600)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, f.Close()) }()
	info, err := f.Stat()
	if err != nil {
		return err
	}

	end := info.Size()
	tail := make([]byte, min(end, 64<<10))
	if _, err := f.ReadAt(tail, end-int64(len(tail))); err != nil {
		return err
	}
	switch tail = tail[bytes.LastIndexByte(tail, '\n')+1:]; {
	case len(tail) == 0:
	case tail[0] != '{' && tail[0] != 0 || jsontext.Value(tail).IsValid():
		lines = append([]byte("\n"), lines...)
	default:
		// A torn line. What it told of is still queued, and will be told again.
		end -= int64(len(tail))
		if err := f.Truncate(end); err != nil {
			return err
		}
	}
	if _, err := f.WriteAt(lines, end); err != nil {
		return errors.Join(err, f.Truncate(end))
	}
	if err := f.Sync(); err != nil || end > 0 {
		return err
	}
	return syncDir(dir)
}

func syncDir(dir string) error {
	if runtime.GOOS == "windows" {
		return nil // a directory cannot be opened for syncing there
	}
	f, err := os.Open(dir)
	if err != nil {
		return err
	}
	defer f.Close()
	if err := f.Sync(); !errors.Is(err, syscall.EINVAL) { // as some network file systems answer
		return err
	}
	return nil
}

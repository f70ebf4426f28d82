package korg

import (
	"bytes"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/apir/apir"
	"github.com/apir/apir/internal/canon"
	"github.com/apir/apir/internal/stream"
)

// lastLine returns what follows the last line feed, among the bytes from
// l.size to size.
func (l *Ledger) lastLine(size int64) ([]byte, error) {
	var start [2]byte
	if n, _ := l.file.ReadAt(start[:], 0); n == 2 && (start == [2]byte{0xff, 0xfe} || start == [2]byte{0xfe, 0xff}) {
		return nil, refuse(canon.Errorf("the file was saved as UTF-16: save it as UTF-8 to append to it"))
	}
	for n := int64(4 << 10); n <= stream.MaxRecord; n *= 4 {
		tail := make([]byte, min(n, size-l.size))
		if _, err := l.file.ReadAt(tail, size-int64(len(tail))); err != nil {
			return nil, err
		}
		if i := bytes.LastIndexByte(tail, '\n'); i >= 0 || int64(len(tail)) == size-l.size {
			return tail[i+1:], nil
		}
	}
	return nil, refuse(canon.Limitf("the last line is longer than the limit of %d bytes", stream.MaxRecord))
}

// torn reports whether a last line is what an interrupted write leaves: the
// start of an object, or the zeros of a block that never reached the disk. A
// whole event that lacks only its line feed is not torn.
func torn(line []byte) bool {
	if len(line) == 0 || line[0] != '{' && line[0] != 0 {
		return false
	}
	if bytes.IndexByte(line, 0) >= 0 {
		return line[0] == '{' || len(bytes.Trim(line, "\x00")) == 0
	}
	_, err := jsontext.NewDecoder(bytes.NewBuffer(line)).ReadValue()
	return errors.Is(err, io.ErrUnexpectedEOF)
}

// setAside moves the torn line that follows l.size to a file of its own, and
// records that. The copy is on disk before the ledger is touched.
func (l *Ledger) setAside(line []byte) error {
	hash := apir.Hash(line).String()
	path := l.path + ".torn-" + hash[:16]
	// A new file and a rename, so that a link planted at path is not followed.
	file, err := os.CreateTemp(filepath.Dir(path), filepath.Base(path)+".*")
	if err != nil {
		return l.failure(err)
	}
	_, err = file.Write(line)
	if err = errors.Join(err, file.Sync(), file.Close()); err == nil {
		err = os.Rename(file.Name(), path)
	}
	if err != nil {
		os.Remove(file.Name())
		return l.failure(err)
	}
	syncDir(path)

	record := Call{
		Agent: "korg:ledger", Tool: "torn_line_set_aside", Success: true,
		Payloads: []Payload{{SHA256: hash, Size: int64(len(line)), Label: strings.ToValidUTF8(filepath.Base(path), "?")}},
	}
	if l.enc.clock != (clock{}) {
		record.Metadata = new(Metadata) // korg's Python writer resumes only from nested events
	}
	_, err = l.enc.append(record, func(line []byte) error {
		if err := l.truncate(); err != nil {
			return l.failure(err)
		}
		return l.write(line)
	})
	return err
}

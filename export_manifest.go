package apir

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"io"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/apir/apir/internal/archive"
	"github.com/apir/apir/internal/canon"
	"github.com/apir/apir/internal/stream"
)

const (
	manifestFile = "manifest.json"
	eventsFile   = "events.json"
	anchorsFile  = "anchors.json"
)

type manifest struct {
	BundleID   jsontext.Value `json:"bundle_id"`
	EventCount jsontext.Value `json:"event_count"`
	Hash       string         `json:"manifest_hash"`
	Files      map[string]struct {
		SHA256 string `json:"sha256"`
		Bytes  *int64 `json:"bytes"`
	} `json:"files"`
}

// readManifest checks the manifest's own hash and its list of files, and
// returns whether the rest of the export can be checked against it.
func (x *exportCheck) readManifest() (bool, error) {
	r := x.report
	file, ok := x.files[manifestFile]
	if !ok {
		r.Add(Finding{Code: "file_missing", Class: ErrMalformed, Place: manifestFile, Message: "the file is missing, so this is not an APIR export"})
		return false, nil
	}
	in, err := file.Open()
	if err != nil {
		return false, r.AddError(manifestFile, err)
	}
	defer in.Close()
	v, err := stream.Document(in, stream.MaxRecord)
	if err == nil && !x.checkFormat(manifestFile, v, "apir.evidence-manifest.v1") {
		return false, nil
	}
	if err == nil {
		err = v.Decode(&x.manifest)
	}
	var text []byte
	if err == nil {
		text, err = canon.Stringify.Append(nil, v, "manifest_hash", "signature", "signature_alg", "verify_hint")
	}
	if err != nil {
		return false, r.AddError(manifestFile, err)
	}
	if found := Hash(text).String(); found != x.manifest.Hash {
		r.Add(Finding{
			Code: "manifest_changed", Class: ErrTampered, Place: manifestFile, Expected: x.manifest.Hash, Found: found,
			Message: "the manifest does not give its own hash: it was edited, or saved with its members in another order",
		})
	}

	if _, ok := x.files[eventsFile]; !ok {
		r.Add(Finding{Code: "file_missing", Class: ErrMalformed, Place: eventsFile, Message: "the file is missing"})
		return false, nil
	}
	for _, name := range x.files.Names() {
		if _, listed := x.manifest.Files[name]; listed || name == manifestFile {
			continue
		}
		f := Finding{Code: "file_not_listed", Place: name, Message: "the manifest does not list this file, so nothing vouches for it"}
		if name == eventsFile || name == anchorsFile {
			f.Class = ErrTampered
		}
		r.Add(f)
	}
	return true, nil
}

func (x *exportCheck) checkFormat(place string, v canon.Value, want string) bool {
	found := string(v.Get("format").Text())
	if found != want {
		x.report.Add(Finding{
			Code: "unknown_format", Class: ErrUnsupported, Place: place, Expected: want, Found: found,
			Message: "the file is not of a format that is read here",
		})
	}
	return found == want
}

// readListed reads a file once, through parse if that is set, and compares it
// with the manifest. It returns whether the file was there and parsed.
func (x *exportCheck) readListed(name string, parse func(io.Reader) error) (bool, error) {
	want, listed := x.manifest.Files[name]
	file, ok := x.files[name]
	if !ok {
		if listed && !archive.Litter(name) {
			x.report.Add(Finding{Code: "file_missing", Class: ErrTampered, Place: name, Message: "the manifest lists this file, but it is missing"})
		}
		return false, nil
	}

	var size int64
	var sum chainHash
	var resaved string
	err := readHashed(file, func(block []byte, soFar chainHash) error {
		if size == 0 && strings.HasSuffix(name, ".json") {
			resaved = resavedHow(block)
		}
		if size, sum = size+int64(len(block)), soFar; size > file.Size {
			return canon.Errorf("the file grew while it was read")
		}
		if name == eventsFile {
			x.blocks = append(x.blocks, sum)
		}
		x.done.Add(int64(len(block)))
		return x.ctx.Err()
	}, func(r io.Reader) error {
		if parse != nil {
			return parse(r)
		}
		_, err := io.Copy(io.Discard, r)
		return err
	})
	if err != nil {
		return false, x.report.AddError(name, err)
	}
	x.progress()

	f := Finding{Code: "file_changed", Class: ErrTampered, Place: name}
	switch {
	case !listed:
	case hashText(sum) != want.SHA256:
		f.Message = "the file is not the one that the manifest lists: it was edited or saved again" + resaved
		f.Expected, f.Found = want.SHA256, hashText(sum)
		x.report.Add(f)
	case want.Bytes != nil && *want.Bytes != size:
		f.Message = "the file is not of the size that the manifest lists"
		f.Expected, f.Found = fmt.Sprint(*want.Bytes), fmt.Sprint(size)
		x.report.Add(f)
	}
	return true, nil
}

// resavedHow names the mark that another program left on a JSON file, to
// explain why its bytes no longer give their hash.
func resavedHow(start []byte) string {
	switch {
	case bytes.HasPrefix(start, []byte("\xff\xfe")), bytes.HasPrefix(start, []byte("\xfe\xff")):
		return ", as UTF-16"
	case bytes.HasPrefix(start, []byte("\ufeff")):
		return ", with a byte order mark"
	case bytes.Contains(start, []byte("\r\n")):
		return ", with Windows (CRLF) line endings"
	}
	return " (re-indenting it is enough)"
}

// readHashed lets use read a file while other goroutines inflate and hash it.
// Inspect sees each block, with the SHA-256 of the file up to the block's end,
// before use does.
func readHashed(file archive.File, inspect func(block []byte, sum chainHash) error, use func(io.Reader) error) error {
	in, err := file.Open()
	if err != nil {
		return err
	}
	defer in.Close()
	h := sha256.New()
	var sum chainHash
	hashed := stream.Ahead(in, func(block []byte) error {
		h.Write(block)
		h.Sum(sum[:0])
		return inspect(block, sum)
	})
	defer hashed.Close()
	return use(hashed)
}

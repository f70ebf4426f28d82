package apir

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/apir/apir/internal/canon"
)

const formatSeal = "seal"

// A SealFile is a file that a declaration or a process act lists. In JSON it is
// {"name", "sha256", "size"}. Only the hash can be checked against the file.
type SealFile struct {
	Name   string
	SHA256 Digest
	Size   int64
}

type sealFileJSON struct {
	Name   string `json:"name"`
	SHA256 string `json:"sha256"`
	Size   int64  `json:"size"`
}

// MarshalJSON refuses a file with no hash, or a size that JavaScript cannot hold.
func (f SealFile) MarshalJSON() ([]byte, error) {
	if f.SHA256.IsZero() || f.Size < 0 || f.Size > 1<<53 {
		return nil, fmt.Errorf("the file %q needs a hash, and a size from 0 to 2^53", canon.Clip(f.Name))
	}
	return json.Marshal(sealFileJSON{f.Name, f.SHA256.String(), f.Size})
}

// UnmarshalJSON refuses a file with no hash.
func (f *SealFile) UnmarshalJSON(data []byte) error {
	var wire sealFileJSON
	if err := json.Unmarshal(data, &wire); err != nil {
		return err
	}
	sum, err := ParseDigest(wire.SHA256)
	if err != nil {
		return fmt.Errorf("the hash of the file %q is not 64 hex digits", canon.Clip(wire.Name))
	}
	*f = SealFile{wire.Name, sum, wire.Size}
	return nil
}

// A Declaration is what someone states about some files when sealing them.
type Declaration struct {
	Declarant   string    // the name given, which no one has checked
	DeclaredAt  time.Time // written to the millisecond
	Files       []SealFile
	Identifiers map[string]string // such as an ISBN; empty values are dropped
	Kind        string            // such as "document"
	Method      string            // such as "human_with_tools"
	Statement   string
	Title       string
	Version     int // zero is written as 1
}

type nameJSON struct {
	Name string `json:"name"`
}

type declarationJSON struct {
	Declarant   nameJSON          `json:"declarant"`
	DeclaredAt  string            `json:"declared_at"`
	Files       []SealFile        `json:"files"`
	Identifiers map[string]string `json:"identifiers"`
	Kind        string            `json:"kind"`
	Method      string            `json:"method"`
	Statement   string            `json:"statement"`
	Title       string            `json:"title"`
	Version     int               `json:"version"`
}

// Canonical returns the text whose SHA-256 is the input_hash of the seal's
// entry, byte for byte as APIR's JavaScript prints it. A declaration that
// cannot be written, such as one with invalid UTF-8, is an [*Error].
func (d *Declaration) Canonical() ([]byte, error) {
	wire := declarationJSON{
		Declarant: nameJSON{d.Declarant}, DeclaredAt: d.DeclaredAt.UTC().Format(isoTime),
		Files: slices.Clone(d.Files), Identifiers: maps.Clone(d.Identifiers),
		Kind: d.Kind, Method: d.Method, Statement: d.Statement, Title: d.Title, Version: cmp.Or(d.Version, 1),
	}
	slices.SortStableFunc(wire.Files, func(a, b SealFile) int { return slices.Compare(a.SHA256.sum[:], b.SHA256.sum[:]) })
	maps.DeleteFunc(wire.Identifiers, func(_, value string) bool { return value == "" })
	return sealText(&declarationStyle, &wire, d.DeclaredAt, nil)
}

// declarationStyle is JSON.stringify of objects whose members were added in
// sorted order. JavaScript still puts the names that are array indexes first.
var declarationStyle = canon.Style{Number: canon.JCS.Number, Compare: func(a, b []byte) int {
	index := func(name []byte) uint64 {
		n, err := strconv.ParseUint(string(name), 10, 32)
		if err != nil || len(name) > 1 && name[0] == '0' {
			return math.MaxUint32
		}
		return n
	}
	return cmp.Or(cmp.Compare(index(a), index(b)), canon.CompareUTF16(a, b))
}}

// FilesHash returns the output_hash of the seal's entry: the SHA-256 of the
// files' hashes, sorted, one to a line.
func (d *Declaration) FilesHash() Digest {
	hashes := make([]string, len(d.Files))
	for i, f := range d.Files {
		hashes[i] = f.SHA256.String()
	}
	slices.Sort(hashes)
	return Hash(strings.Join(hashes, "\n"))
}

// An Act is something added to a seal later, as an entry of its own.
type Act struct {
	// Kind is statement, process, transfer, attestation, contest, answer, review
	// or evidence_pack.
	Kind   string
	SealID string
	Actor  string    // the name given, which no one has checked
	At     time.Time // written to the millisecond
	// Body is JSON text, and nil is written as {}. The body of a process act
	// lists its files: {"files": [...]}, each a [SealFile].
	Body    jsontext.Value
	Version int // zero is written as 1
}

type actJSON struct {
	Kind    string         `json:"act"`
	SealID  string         `json:"seal_id"`
	Actor   nameJSON       `json:"actor"`
	At      string         `json:"at"`
	Body    jsontext.Value `json:"body,omitzero"`
	Version int            `json:"version"`
}

// Canonical returns the text whose SHA-256 is the input_hash of the act's
// entry: JSON.stringify with the names sorted at every depth, and so with each
// number rounded to a double. An act that cannot be written is an [*Error].
func (a *Act) Canonical() ([]byte, error) {
	wire := actJSON{
		Kind: a.Kind, SealID: a.SealID, Actor: nameJSON{a.Actor}, At: a.At.UTC().Format(isoTime), Version: cmp.Or(a.Version, 1),
	}
	body := a.Body
	if len(body) == 0 {
		body = jsontext.Value("{}")
	}
	return sealText(&canon.JCS, &wire, a.At, body)
}

// sealText renders wire, an object dated at, with body as one more member if it
// is not nil. The body bypasses the marshaller, which refuses the lone
// surrogates that JavaScript's strings can hold.
func sealText(style *canon.Style, wire any, at time.Time, body []byte) (text []byte, err error) {
	defer func() {
		if err != nil {
			text, err = nil, refuse(formatSeal, err)
		}
	}()
	if year := at.UTC().Year(); at.IsZero() || year < 1 || year > 9999 {
		return nil, canon.Errorf("the time must be set, to a year from 1 to 9999")
	}
	if text, err = json.Marshal(wire); err != nil {
		return nil, canon.Errorf("it cannot be written as JSON: %v", err)
	}
	tree := canon.Tree{LoneSurrogates: true}
	if body != nil {
		if _, err := tree.Parse(body); err != nil {
			return nil, fmt.Errorf("body: %w", err)
		}
		text = slices.Concat([]byte(`{"body":`), body, []byte(","), text[1:])
	}
	v, err := tree.Parse(text)
	if err != nil {
		return nil, err
	}
	return style.Append(nil, v)
}

package check

import (
	"bufio"
	"io"
	"strings"

	"github.com/apir/apir/internal/canon"
	"github.com/apir/apir/internal/stream"
)

// exportPart is what detection calls one file out of an export.
const exportPart = "part of an export"

// detect names the content's format from its start. If it knows none, the
// error says why. Detection only chooses a verifier, and so cannot make a
// record pass.
func (c *content) detect() (name string, err error) {
	if c.folder != nil {
		return "export", nil
	}
	c.peek(func(r io.Reader) {
		in := bufio.NewReaderSize(r, 512)
		if magic, _ := in.Peek(2); string(magic) == "PK" {
			name = "export"
			return
		}
		var s shape
		err = s.read(in)
		if name = s.format(); name != "" {
			err = nil
		}
	})
	return name, err
}

// A shape is the member names at the start of a JSON file.
type shape struct {
	top    map[string]string // the first record's members, and their text if they are strings
	nested map[string]bool   // the members of its members, and of their first elements
}

const maxNames = 1024

// read looks at the first record, up to the first element of a long array.
func (s *shape) read(r io.Reader) error {
	s.top, s.nested = map[string]string{}, map[string]bool{}
	in := &io.LimitedReader{R: stream.Text(r), N: stream.MaxRecord}
	dec := (&canon.Tree{LoneSurrogates: true}).NewDecoder(in)
	base, member := 0, ""
	for {
		tok, err := dec.ReadToken()
		switch {
		case err != nil && in.N == 0:
			return canon.Limitf("nothing in its first %d bytes shows its format", stream.MaxRecord)
		case err != nil:
			return canon.SyntaxError(err)
		}
		depth := dec.StackDepth()
		if depth == 1 && tok.Kind() == '[' {
			base = 1
			continue
		}
		within, n := dec.StackIndex(depth)
		isName := within == '{' && n%2 == 1
		switch depth -= base; {
		case depth <= 0:
			return nil
		case depth == 2 && within == '[' && n > 0 && (member == "events" || member == "passport_records"):
			return nil
		case tok.Kind() != '"':
		case depth == 1 && isName:
			if member = tok.String(); len(s.top) < maxNames {
				s.top[member] = ""
			}
		case depth == 1 && len(s.top) < maxNames:
			s.top[member] = canon.Clip(tok.String())
		case isName && (depth == 2 || depth == 3 && member == "events") && len(s.nested) < maxNames:
			s.nested[tok.String()] = true
		}
	}
}

func (s *shape) format() string {
	has := func(names ...string) bool {
		for _, name := range names {
			if _, ok := s.top[name]; ok {
				return true
			}
		}
		return false
	}
	// Records may carry members of their own, so the surest signs come first.
	switch format, schema := s.top["format"], s.top["schema"]; {
	case has("entry_hash") && has("prev_hash"), strings.HasPrefix(schema, "korg"), has("events") && s.nested["entry_hash"]:
		return "korg"
	case has("previous_hash", "aat_type"), strings.HasPrefix(s.top["schema_version"], "aat-"):
		return "aat"
	case has("passport_records", "bundle_version", "exported_at_utc"):
		return "decision-passport"
	case strings.HasPrefix(format, "apir.evidence-"):
		return exportPart
	case strings.HasPrefix(format, "apir-seal-proof"), has("declaration_canonical"):
		return "seal"
	case has("sequence_number", "prev_chain_hash"):
		return "entries"
	case has("passport_id") && !has("mandate_id"), has("credentialSubject"):
		return "passport"
	case has("mandate_id"):
		return "mandate"
	case has("anchor", "merkle_root"):
		return "anchor"
	case s.nested["passport_id"] && !s.nested["mandate_id"]:
		return "passport"
	case s.nested["mandate_id"]:
		return "mandate"
	case has("prev_hash", "seq_id"):
		return "korg"
	}
	return ""
}

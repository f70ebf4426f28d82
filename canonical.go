package apir

import (
	"bytes"
	"cmp"
	"fmt"
	"strconv"
	"time"

	"github.com/apir/apir/internal/canon"
	"github.com/apir/apir/internal/stream"
)

// jsonb is the text that PostgreSQL 17 prints for a jsonb value.
var jsonb = canon.Style{
	Compare: func(a, b []byte) int {
		if len(a) != len(b) {
			return cmp.Compare(len(a), len(b))
		}
		return bytes.Compare(a, b)
	},
	LastWins: true,
	Number:   appendNumeric,
	Spaced:   true,
	NoNUL:    true,
	MaxSize:  stream.MaxRecord,
}

// CanonicalJSON returns one JSON value as PostgreSQL 17 prints it as jsonb:
// shorter names first, the last of a repeated name, a space after each comma
// and colon, and numbers with their decimal places kept. What the database
// cannot store, such as \u0000, is an [*Error].
func CanonicalJSON(data []byte) ([]byte, error) {
	v, err := stream.Parse(new(canon.Tree), data, stream.MaxRecord)
	if err == nil {
		data, err = jsonb.Append(nil, v)
	}
	if err != nil {
		return nil, refuse("JSON", err)
	}
	return data, nil
}

// The hashed fields in the order that jsonb prints them, then the stored hash.
const (
	fieldAgent = iota
	fieldTime
	fieldType
	fieldInput
	fieldOutput
	fieldData
	fieldPrev
	fieldSequence
	fieldSummary
	fieldHash
)

var fieldNames = [...]string{
	"agent_id", "timestamp", "event_type", "input_hash", "output_hash", "data_accessed",
	"prev_chain_hash", "sequence_number", "reasoning_summary", "chain_hash",
}

// fieldNamed returns a field's index, or -1. Names rarely share a first letter
// and a length, so few are compared in full.
func fieldNamed(name []byte) int {
	for i, known := range &fieldNames {
		if len(name) == len(known) && name[0] == known[0] && string(name) == known {
			return i
		}
	}
	return -1
}

// A row is an entry as it was read, before any copying. It is valid as long as
// the tree that it points into.
type row struct {
	fields   [len(fieldNames)]canon.Value
	agent    uuidText
	sequence int64
	time     time.Time
}

// read takes the row from a JSON object, and checks each field's type. Fields
// that can be null may be left out.
func (r *row) read(v canon.Value) (err error) {
	*r = row{}
	if v.Kind() != '{' {
		return canon.Errorf("an entry is a JSON object, but this is %s", canon.KindName(v.Kind()))
	}
	for name, member := range v.Members() {
		if i := fieldNamed(name); i >= 0 {
			if r.fields[i].Kind() != 0 {
				return canon.Errorf("the field %s is given twice", fieldNames[i])
			}
			r.fields[i] = member
			continue
		}
		// A reader that folds case, as encoding/json does, would take it for the field.
		for _, known := range &fieldNames {
			if len(name) >= len(known) && bytes.EqualFold(name, []byte(known)) {
				return canon.Errorf("the member %q could be mistaken for the field %s", name, known)
			}
		}
	}
	for i, field := range &r.fields {
		required := i == fieldAgent || i == fieldTime || i == fieldType
		if i != fieldData && i != fieldSequence && field.Kind() != '"' && (required || !field.Null()) {
			return canon.Errorf("%s must be a string, but it is %s", fieldNames[i], canon.KindName(field.Kind()))
		}
	}
	var ok bool
	if r.agent, ok = parseUUID(r.fields[fieldAgent].Text()); !ok {
		return canon.Errorf("agent_id %q is not a UUID", canon.Clip(r.fields[fieldAgent].Text()))
	}
	if r.sequence, ok = r.fields[fieldSequence].Int(); !ok || r.sequence < 1 {
		return canon.Errorf("sequence_number must be a whole number from 1, but it is %s", canon.Clip(r.fields[fieldSequence].JSON()))
	}
	if r.time, err = parseTime(r.fields[fieldTime].Text()); err != nil {
		return fmt.Errorf("timestamp: %w", err)
	}
	return nil
}

// appendCanonical appends the text whose SHA-256 is the entry's chain hash.
func (r *row) appendCanonical(dst []byte) (_ []byte, err error) {
	separator := `{"`
	for i, name := range fieldNames[:fieldHash] {
		dst = append(append(append(dst, separator...), name...), `": `...)
		separator = `, "`
		switch i {
		case fieldAgent:
			dst = append(append(append(dst, '"'), r.agent[:]...), '"')
		case fieldTime:
			dst = append(appendTime(append(dst, '"'), r.time), '"')
		case fieldSequence:
			dst = strconv.AppendInt(dst, r.sequence, 10)
		default:
			if dst, err = jsonb.Append(dst, r.fields[i]); err != nil {
				return dst, fmt.Errorf("%s: %w", name, err)
			}
		}
	}
	return append(dst, '}'), nil
}

// A uuidText is a UUID as the database prints it: lowercase, with hyphens.
type uuidText [36]byte

func (u uuidText) String() string { return string(u[:]) }

// parseUUID reads a hyphenated UUID of either case.
func parseUUID[T ~string | ~[]byte](text T) (u uuidText, ok bool) {
	if len(text) != len(u) {
		return u, false
	}
	others := 0 // characters that are not hex digits
	for i := range u {
		c := lowercase[text[i]]
		u[i], others = c, others+int(nibbles[c]>>7)
	}
	return u, others == 4 && u[8] == '-' && u[13] == '-' && u[18] == '-' && u[23] == '-'
}

var lowercase = func() (t [256]byte) {
	for c := range t {
		if t[c] = byte(c); 'A' <= c && c <= 'Z' {
			t[c] += 'a' - 'A'
		}
	}
	return t
}()

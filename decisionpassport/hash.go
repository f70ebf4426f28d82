package decisionpassport

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"strconv"
	"unicode/utf8"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	jsonv1 "github.com/go-json-experiment/json/v1"

	"github.com/apir/apir/internal/canon"
)

// Hash returns the format's hash of v: SHA-256 over the RFC 8785 text of its
// JSON, in lowercase hex. Use it for a [Claim]'s PayloadHash, and to show what
// the input or output of a [Receipt] was. Go values are encoded by the rules of
// encoding/json; pass ready JSON as a [jsontext.Value].
//
// Numbers are rounded to doubles, so integers past 2^53 can share a hash, and
// invalid UTF-8 counts as U+FFFD. Its errors hold nothing of v but its type.
func Hash(v any) (string, error) {
	_, hash, err := hashValue(v)
	return hash, err
}

func hashValue(v any) (canon.Value, string, error) {
	var sum hexSum
	value, err := toValue(v, anyText)
	if err == nil {
		_, err = sum.of(nil, &canon.JCS, value)
	}
	if err != nil {
		return value, "", fmt.Errorf("decisionpassport: cannot hash a %T: %w", v, errNotJSON)
	}
	return value, string(sum[:]), nil
}

var (
	// anyText has encoding/json's rules, which users' types are written for, but
	// refuses a struct whose fields would all be dropped.
	anyText   = json.JoinOptions(jsonv1.DefaultOptionsV1(), jsonv1.ReportErrorsWithLegacySemantics(false))
	validText = json.JoinOptions(anyText, jsontext.AllowInvalidUTF8(false))

	// errNotJSON stands for the encoder's errors, which can quote the value.
	errNotJSON = errors.New("JSON cannot hold it whole; look for NaN, a channel, a function, a cycle, a repeated name or broken text")
)

// toValue marshals v and parses the result.
func toValue(v any, opts json.Options) (_ canon.Value, err error) {
	defer func() {
		if recover() != nil { // in a MarshalJSON method; it must not cost a receipt
			err = errNotJSON
		}
	}()
	data, err := json.Marshal(v, opts)
	if err != nil {
		return canon.Value{}, errNotJSON
	}
	if !utf8.Valid(data) {
		data = []byte(string([]rune(string(data)))) // ready JSON is passed through as it is
	}
	return parse(data)
}

func parse(data []byte) (canon.Value, error) {
	return (&canon.Tree{LoneSurrogates: true}).Parse(data)
}

// A hexSum is a hash as a record spells it.
type hexSum [2 * sha256.Size]byte

// of sets h to the hash of v. It renders into scratch, and returns it.
func (h *hexSum) of(scratch []byte, style *canon.Style, v canon.Value, omit ...string) ([]byte, error) {
	text, err := style.Append(scratch[:0], v, omit...)
	sum := sha256.Sum256(text)
	hex.Encode(h[:], sum[:])
	return text, err
}

// is reports whether v is a string that spells h.
func (h *hexSum) is(v canon.Value) bool { return bytes.Equal(h[:], v.Text()) }

var (
	// exact is the canonical text, refusing what readers could disagree on:
	// repeated names, and integers that rounding changes.
	exact = canon.Style{Compare: canon.CompareUTF16, Number: appendExact}
	// lenient is the canonical text with the last of a repeated name, as
	// JSON.parse has it.
	lenient = canon.Style{Compare: canon.CompareUTF16, Number: canon.JCS.Number, LastWins: true}
	// python is what upstream's Python port hashes instead, in files it wrote.
	python = canon.Style{Compare: bytes.Compare, ASCII: true}
)

var errRounded = errors.New("it holds an integer that a double cannot, which would be rounded; write it as a string")

func appendExact(dst, literal []byte) ([]byte, error) {
	if len(literal) > 15 && canon.Integer(literal) {
		if f, err := strconv.ParseFloat(string(literal), 64); err == nil && strconv.FormatFloat(f, 'f', -1, 64) != string(literal) {
			return dst, errRounded
		}
	}
	return canon.JCS.Number(dst, literal)
}

// stringify is JSON.stringify of a value that can be hashed, or nil if it is
// absent.
func stringify(v canon.Value, omit ...string) jsontext.Value {
	if v.Kind() == 0 {
		return nil
	}
	out, _ := canon.Stringify.Append(nil, v, omit...)
	return out
}

func quote[T ~string](text T) jsontext.Value {
	out, _ := canon.JCS.AppendString(make([]byte, 0, len(text)+2), []byte(text)) // JCS refuses no string
	return out
}

func number(n int64) jsontext.Value { return strconv.AppendInt(nil, n, 10) }

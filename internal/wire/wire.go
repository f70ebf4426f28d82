// Package wire holds the rules of APIR's events endpoint, for the
// client and for the test server.
//
// A broken rule is reported as a [*canon.Error].
package wire

import (
	"slices"
	"strings"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/apir/apir/internal/canon"
)

// The endpoint's limits.
const (
	MaxBatch   = 50   // events in a request
	MaxSummary = 1000 // UTF-16 units
	MaxData    = 8192 // bytes, as JSON.stringify prints them
	PerMinute  = 600  // events on one key
)

var types = []string{"action", "decision", "tool_call", "input", "output", "reasoning", "data_access", "error"}

// CheckType reports whether an outside agent may send this type of event.
func CheckType(name string) error {
	if !slices.Contains(types, name) {
		return canon.Errorf("the type must be one of %s", strings.Join(types, ", "))
	}
	return nil
}

// Summary returns a summary as the endpoint stores it, trimmed.
func Summary(text string) (string, error) {
	text = strings.TrimFunc(text, func(r rune) bool {
		return r == '\ufeff' || r != '\u0085' && unicode.IsSpace(r) // as JavaScript trims
	})
	switch {
	case text == "":
		return "", canon.Errorf("the summary is empty: give one line on what the agent did")
	case !utf8.ValidString(text):
		return "", canon.Errorf("the summary is not valid UTF-8")
	case strings.IndexByte(text, 0) >= 0:
		return "", canon.Errorf("the summary holds a NUL character, which cannot be stored")
	case len(text) <= MaxSummary:
		return text, nil
	}
	units := 0
	for _, r := range text {
		units += utf16.RuneLen(r)
	}
	if units > MaxSummary {
		return "", canon.Limitf("the summary is %d UTF-16 units long, and the limit is %d", units, MaxSummary)
	}
	return text, nil
}

// AppendData appends an event's data as JSON.stringify prints it. Null and
// absent data are the empty object. The style is [canon.Stringify] or a
// stricter form of it.
func AppendData(dst []byte, data canon.Value, style *canon.Style) ([]byte, error) {
	if data.Null() {
		return append(dst, "{}"...), nil
	}
	if data.Kind() != '{' {
		return dst, canon.Errorf("the data must be an object, not %s", canon.KindName(data.Kind()))
	}
	out, err := style.Append(dst, data)
	if size := len(out) - len(dst); err == nil && size > MaxData {
		err = canon.Limitf("the data is %d bytes as JSON, and the limit is %d", size, MaxData)
	}
	return out, err
}

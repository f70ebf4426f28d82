package apir

import (
	"bytes"
	"fmt"
	"math"
	"slices"
	"strconv"
	"time"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/apir/apir/internal/canon"
)

// A signedField is one member of a fixed-order payload. One list of them serves
// to read a paper and to write what was signed, so that no decision can rest on
// a value that the signature does not cover.
type signedField struct {
	name string
	// value is a *string, **string, **float64, *[]string, *time.Time or *Scope.
	value any
}

// isoTime is JavaScript's Date.toISOString. Formatting cuts the fraction.
const isoTime = "2006-01-02T15:04:05.000Z"

// appendPayload appends the fields as JSON.stringify prints an object.
func appendPayload(dst []byte, fields []signedField) (_ []byte, err error) {
	separator := byte('{')
	for _, f := range fields {
		dst = append(append(append(dst, separator, '"'), f.name...), '"', ':')
		if dst, err = f.append(dst); err != nil {
			return nil, fmt.Errorf("%s: %w", f.name, err)
		}
		separator = ','
	}
	return append(dst, '}'), nil
}

func (f signedField) append(dst []byte) (_ []byte, err error) {
	switch v := f.value.(type) {
	case *string:
		return appendQuoted(dst, *v)
	case **string:
		if *v != nil {
			return appendQuoted(dst, **v)
		}
	case **float64:
		if *v != nil {
			if math.IsNaN(**v) || math.IsInf(**v, 0) {
				return nil, canon.Errorf("%v is not a finite number", **v)
			}
			return append(dst, numberText(**v)...), nil
		}
	case *time.Time:
		if t := v.UTC(); !t.IsZero() {
			if t.Year() < 1 || t.Year() > 9999 {
				return nil, canon.Errorf("the year %d is out of range", t.Year())
			}
			return t.AppendFormat(dst, `"`+isoTime+`"`), nil
		}
	case *[]string:
		list := *v
		if !slices.IsSortedFunc(list, compareUTF16) {
			list = slices.SortedFunc(slices.Values(list), compareUTF16)
		}
		dst = append(dst, '[')
		for i, s := range list {
			if i > 0 {
				dst = append(dst, ',')
			}
			if dst, err = appendQuoted(dst, s); err != nil {
				return nil, err
			}
		}
		return append(dst, ']'), nil
	case *Scope:
		return appendPayload(dst, v.fields())
	}
	return append(dst, "null"...), nil
}

func compareUTF16(a, b string) int { return canon.CompareUTF16([]byte(a), []byte(b)) }

func appendQuoted(dst []byte, s string) ([]byte, error) {
	if !utf8.ValidString(s) {
		return nil, canon.Errorf("the text is not valid UTF-8")
	}
	return canon.Stringify.AppendString(dst, []byte(s))
}

// numberText spells a finite number as JavaScript does.
func numberText(f float64) string {
	if f == 0 {
		return "0" // also for -0
	}
	return string(jsontext.AppendFloat(make([]byte, 0, 32), f, 64))
}

// read sets the field to exactly what would be signed for v: a number becomes a
// double, a time is cut to the millisecond, and a list is sorted.
func (f signedField) read(v canon.Value) (err error) {
	wrong := func(want string) error {
		return canon.Errorf("%s must be %s, but it is %s", f.name, want, canon.KindName(v.Kind()))
	}
	switch to := f.value.(type) {
	case *string:
		if v.Kind() != '"' {
			return wrong("a string")
		}
		*to = string(v.Text())
	case **string:
		if *to = nil; v.Kind() == '"' {
			*to = new(string(v.Text()))
		} else if !v.Null() {
			return wrong("a string or null")
		}
	case **float64:
		if *to = nil; v.Kind() == '0' {
			n, err := strconv.ParseFloat(string(v.Number()), 64)
			if err != nil {
				return canon.Errorf("%s: the number %s is too large", f.name, canon.Clip(v.Number()))
			}
			*to = &n
		} else if !v.Null() {
			return wrong("a number or null")
		}
	case *time.Time:
		if *to = (time.Time{}); v.Kind() == '"' {
			if *to, err = parseSignedTime(v.Text()); err != nil {
				return fmt.Errorf("%s: %w", f.name, err)
			}
		} else if !v.Null() {
			return wrong("a time or null")
		}
	case *[]string:
		if *to = nil; v.Kind() != '[' && !v.Null() {
			return wrong("an array of strings")
		}
		for element := range v.Elements() {
			if element.Kind() != '"' {
				return canon.Errorf("%s must hold only strings, but it holds %s", f.name, canon.KindName(element.Kind()))
			}
			*to = append(*to, string(element.Text()))
		}
		slices.SortFunc(*to, compareUTF16)
	case *Scope:
		if v.Kind() != '{' {
			return wrong("an object")
		}
		return to.read(v)
	}
	return nil
}

// parseSignedTime reads a time as a JavaScript Date holds it: cut, not rounded,
// to the millisecond.
func parseSignedTime(text []byte) (time.Time, error) {
	const point, end = len("2006-01-02T15:04:05"), len("2006-01-02T15:04:05.000")
	if len(text) > end && text[point] == '.' {
		if zone := bytes.TrimLeft(text[point+1:], "0123456789"); len(text)-len(zone) > end {
			text = slices.Concat(text[:end], zone)
		}
	}
	t, err := parseTime(text)
	if err == nil && t.IsZero() {
		// The zero time stands for null, which must not have a second spelling.
		err = canon.Errorf("%q is too early a time", text)
	}
	return t, err
}

// clonePointer copies an optional value.
func clonePointer[T any](p *T) *T {
	if p == nil {
		return nil
	}
	return new(*p)
}

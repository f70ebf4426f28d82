package aat

import (
	"fmt"
	"reflect"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/apir/apir"
	"github.com/apir/apir/internal/canon"
)

// A shape is what a JSON value must look like to fit a Go type. Shapes are
// taken from the typed record, so that the verifier need not unmarshal one.
type shape struct {
	name, path string
	kind       jsontext.Kind // 't' for true or false, and 0 for anything
	syntax     string        // of a string: "time", "hash" or "digest"
	required   bool
	members    []shape // of an object; for an array, its element
	closed     bool    // an object with no room for other members
}

var (
	recordShape     = shapeOf(reflect.TypeFor[Record](), "")
	stubShape       = shapeOf(reflect.TypeFor[stub](), "")
	checkpointShape = shapeOf(reflect.TypeFor[Checkpoint](), "")
	manifestShape   = shapeOf(reflect.TypeFor[manifest](), "")
	endShape        = shapeOf(reflect.TypeFor[exportEnd](), "")
)

func shapeOf(t reflect.Type, path string) shape {
	if t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	s := shape{path: path}
	switch {
	case t == reflect.TypeFor[Evidence](), t == reflect.TypeFor[jsontext.Value]():
	case t == reflect.TypeFor[time.Time]():
		s.kind, s.syntax = '"', "time"
	case t.Kind() == reflect.String:
		s.kind = '"'
	case t.Kind() == reflect.Bool:
		s.kind = 't'
	case t.Kind() == reflect.Int64:
		s.kind = '0'
	case t.Kind() == reflect.Slice:
		s.kind, s.members = '[', []shape{shapeOf(t.Elem(), "an item of "+path)}
	default:
		s.kind, s.closed = '{', true
		for _, f := range reflect.VisibleFields(t) {
			name, _, _ := strings.Cut(f.Tag.Get("json"), ",")
			if name == "" || name == "-" {
				s.closed = s.closed && f.Name != "Extra"
				continue
			}
			m := shapeOf(f.Type, strings.TrimPrefix(path+"."+name, "."))
			rule := f.Tag.Get("aat")
			m.name, m.required = name, rule == "required" || rule == "hash"
			if rule == "hash" || rule == "digest" {
				m.syntax = rule
			}
			s.members = append(s.members, m)
		}
	}
	return s
}

// fit adds a finding for each place where v, which is not null, departs from s.
func (l *line) fit(s *shape, v canon.Value) {
	kind := v.Kind()
	if kind == 'f' {
		kind = 't'
	}
	switch {
	case s.kind == 0:
	case kind != s.kind:
		l.misfit(s, "is %s, not %s", canon.KindName(kind), canon.KindName(s.kind))
	case kind == '"':
		l.fitText(s, v.Text())
	case kind == '0':
		if n, ok := v.Int(); !ok || n < 0 || n >= 1<<53 {
			l.misfit(s, "is %s, not a whole number from 0 to 2^53-1 written in digits", canon.Clip(v.Number()))
		}
	case kind == '[':
		n, before := 0, len(l.findings)
		for item := range v.Elements() {
			if n++; n > maxItems {
				l.fail("over_limit", apir.ErrLimit, "%s has more than %d items", s.path, maxItems)
			} else {
				l.fit(&s.members[0], item)
			}
			if len(l.findings) > before {
				break
			}
		}
	case kind == '{':
		l.fitObject(s, v)
	}
}

func (l *line) fitObject(s *shape, v canon.Value) {
	var present uint64
	for name, value := range v.Members() {
		i := 0
		for i < len(s.members) && s.members[i].name != string(name) {
			i++
		}
		switch {
		case i < len(s.members) && !value.Null():
			present |= 1 << i
			l.fit(&s.members[i], value)
		case i == len(s.members) && s.closed:
			l.fail("malformed", apir.ErrMalformed, "the member %q has no place here", canon.Clip(name))
			return
		}
	}
	for i := range s.members {
		if m := &s.members[i]; m.required && present&(1<<i) == 0 {
			l.misfit(m, "is missing")
		}
	}
}

func (l *line) fitText(s *shape, text []byte) {
	switch {
	case len(text) > maxText:
		l.fail("over_limit", apir.ErrLimit, "%s is longer than %d bytes", s.path, maxText)
	case len(text) == 0 && s.required:
		l.misfit(s, "is empty")
	case s.syntax == "hash" && !isHex(text, 64):
		l.misfit(s, "is not 128 lowercase hex digits")
	case s.syntax == "digest" && !isDigest(text):
		l.misfit(s, "is not sha512:, sha384: or sha256: and a whole hash in lowercase hex")
	case s.syntax == "time":
		if _, ok := parseTime(text); !ok {
			l.misfit(s, "is %q, not a time such as 2026-09-20T14:06:31.5Z with at most nine decimals", canon.Clip(text))
		}
	}
}

// misfit adds a finding under the code of the rule that covers the member.
func (l *line) misfit(s *shape, problem string, args ...any) {
	code := "malformed"
	switch {
	case s.path == "chain_id":
		code = "invalid_chain_id"
	case s.path == "sequence":
		code = "invalid_sequence"
	case s.syntax == "time":
		code = "invalid_timestamp"
	case s.syntax != "":
		code = "invalid_hash"
	}
	l.fail(code, apir.ErrMalformed, "%s %s", s.path, fmt.Sprintf(problem, args...))
}

// parseTime reads an RFC 3339 time with at most nine decimals. The tests after
// UnmarshalText are for what that lets through.
func parseTime(text []byte) (t time.Time, ok bool) {
	if len(text) < len("2006-01-02T15:04:05Z") || t.UnmarshalText(text) != nil || text[13] != ':' {
		return time.Time{}, false
	}
	fraction := text[len("2006-01-02T15:04:05") : len(text)-1]
	if text[len(text)-1] != 'Z' {
		zone := text[len(text)-len("+07:00"):]
		if string(zone[1:3]) > "23" || zone[4] > '5' {
			return time.Time{}, false
		}
		fraction = fraction[:len(fraction)+1-len(zone)]
	}
	return t, len(fraction) == 0 || fraction[0] == '.' && len(fraction) <= len(".999999999")
}

package canon

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"slices"
	"unicode/utf16"
	"unicode/utf8"
)

// A Style is a format's rules for canonical text. Every style escapes the
// quote, the backslash and characters below U+0020, by their short escape
// where there is one and otherwise as \u00xx. The zero Style writes a value as
// it was read, without whitespace.
type Style struct {
	// Compare orders member names. Nil keeps the order written, and lets a name
	// repeat.
	Compare func(a, b []byte) int
	// LastWins keeps the last of a repeated name, which is otherwise an error.
	LastWins bool
	// Number appends a valid JSON number in the format's spelling. Nil keeps
	// the spelling read.
	Number func(dst, literal []byte) ([]byte, error)
	// Spaced puts a space after each comma and colon.
	Spaced bool
	// ASCII also escapes everything above U+007E.
	ASCII bool
	// NoNUL refuses U+0000.
	NoNUL bool
	// MaxSize, if set, bounds the output of a style whose numbers can grow.
	MaxSize int
}

var (
	asRead = Style{}
	sorted = Style{Compare: bytes.Compare}
)

// Append appends the canonical text of v, leaving out the top-level members
// named in omit. An absent value is rendered as null.
func (s *Style) Append(dst []byte, v Value, omit ...string) ([]byte, error) {
	if v.t == nil {
		return append(dst, "null"...), nil
	}
	v.t.stack = v.t.stack[:0]
	r := renderer{s, v.t, len(dst) + s.MaxSize}
	return r.value(dst, v.i, omit)
}

type renderer struct {
	*Style
	t     *Tree
	limit int
}

func (r *renderer) value(dst []byte, i uint32, omit []string) (_ []byte, err error) {
	switch n := &r.t.nodes[i]; n.kind {
	case '"':
		return r.string(dst, i)
	case '{':
		return r.object(dst, i, omit)
	case '[':
		dst = append(dst, '[')
		for j := i + 1; j < n.end && err == nil; j = r.t.next(j) {
			if j > i+1 {
				dst = r.separator(dst, ',')
			}
			dst, err = r.value(dst, j, nil)
		}
		return append(dst, ']'), err
	case '0':
		if r.Number == nil {
			break
		}
		dst, err = r.Number(dst, r.t.scalar(i))
		if r.MaxSize > 0 && len(dst) > r.limit {
			err = Limitf("with its numbers written out, the text is longer than %d bytes", r.MaxSize)
		}
		return dst, err
	}
	return append(dst, r.t.scalar(i)...), nil
}

func (r *renderer) separator(dst []byte, c byte) []byte {
	if r.Spaced {
		return append(dst, c, ' ')
	}
	return append(dst, c)
}

func (r *renderer) object(dst []byte, i uint32, omit []string) (_ []byte, err error) {
	t := r.t
	base, ascending := len(t.stack), true
	for j, end := i+1, t.nodes[i].end; j < end; j = t.next(j + 1) {
		if ascending && r.Compare != nil && j > i+1 {
			ascending = r.Compare(t.scalar(t.stack[len(t.stack)-1]), t.scalar(j)) < 0
		}
		t.stack = append(t.stack, j)
	}
	names := t.stack[base:]
	if !ascending {
		slices.SortFunc(names, func(a, b uint32) int {
			if c := r.Compare(t.scalar(a), t.scalar(b)); c != 0 {
				return c
			}
			return cmp.Compare(a, b)
		})
	}

	dst = append(dst, '{')
	start := len(dst)
	for k, j := range names {
		name := t.scalar(j)
		if !ascending && k+1 < len(names) && bytes.Equal(name, t.scalar(names[k+1])) {
			if !r.LastWins {
				return dst, Errorf("the member %q is given twice", Clip(name))
			}
			// What is dropped must still be valid, and counts towards MaxSize.
			dropped, err := r.value(dst, j+1, nil)
			if err != nil {
				return dst, err
			}
			r.limit -= len(dropped) - len(dst)
			t.dropped += len(dropped) - len(dst)
			dst = dropped[:len(dst)]
			continue
		}
		if omit != nil && slices.ContainsFunc(omit, func(o string) bool { return o == string(name) }) {
			continue
		}
		if len(dst) > start {
			dst = r.separator(dst, ',')
		}
		if dst, err = r.string(dst, j); err != nil {
			return dst, err
		}
		if dst, err = r.value(r.separator(dst, ':'), j+1, nil); err != nil {
			return dst, err
		}
	}
	t.stack = t.stack[:base]
	return append(dst, '}'), nil
}

func (r *renderer) string(dst []byte, i uint32) ([]byte, error) {
	text := r.t.scalar(i)
	if r.t.nodes[i].escaped || r.ASCII && !belowDelete(text) {
		return r.AppendString(dst, text)
	}
	return append(append(append(dst, '"'), text...), '"'), nil
}

// AppendString appends text, which must be UTF-8 or WTF-8, as a JSON string.
func (s *Style) AppendString(dst, text []byte) ([]byte, error) {
	dst = append(dst, '"')
	for i := 0; i < len(text); {
		c := text[i]
		size := 1
		switch {
		case escapes[c] != 0:
			dst = append(dst, '\\', escapes[c])
		case c == 0 && s.NoNUL:
			return dst, Errorf(`a string holds \u0000, which cannot be stored`)
		case c < ' ':
			dst = appendUnit(dst, rune(c))
		case c < 0x7f || !s.ASCII && c != 0xed:
			dst = append(dst, c)
		default:
			var r rune
			r, size = decodeRune(text[i:])
			switch {
			case r > 0xffff:
				high, low := utf16.EncodeRune(r)
				dst = appendUnit(appendUnit(dst, high), low)
			case s.ASCII || utf16.IsSurrogate(r):
				dst = appendUnit(dst, r)
			default:
				dst = utf8.AppendRune(dst, r)
			}
		}
		i += size
	}
	return append(dst, '"'), nil
}

var escapes = [256]byte{'"': '"', '\\': '\\', '\b': 'b', '\f': 'f', '\n': 'n', '\r': 'r', '\t': 't'}

func appendUnit(dst []byte, r rune) []byte {
	const hex = "0123456789abcdef"
	return append(dst, '\\', 'u', hex[r>>12], hex[r>>8&15], hex[r>>4&15], hex[r&15])
}

// belowDelete reports whether every byte is below 0x7f, eight at a time.
func belowDelete(s []byte) bool {
	var seen uint64
	for ; len(s) >= 8; s = s[8:] {
		w := binary.LittleEndian.Uint64(s)
		seen |= w | (w + 0x0101010101010101)
	}
	for _, c := range s {
		seen |= uint64(c | (c + 1))
	}
	return seen&0x8080808080808080 == 0
}

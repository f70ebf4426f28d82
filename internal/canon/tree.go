// Package canon holds parsed JSON and renders it in a canonical form.
//
// Tokens come from jsontext. A [Tree] keeps them flat, so that reading and
// rendering a record allocates nothing once its buffers have grown. A format
// supplies its key order, string and number rules as a [Style].
package canon

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"
)

// MaxDepth is the deepest nesting that is read. APIR accepts 8,192 bytes of
// event data, which can nest 4,096 deep.
const MaxDepth = 5000

// maxNodes bounds the names and values in one value, and so its memory.
const maxNodes = 1 << 21

// An Error is a fault in the JSON itself, as opposed to a failure to read it.
type Error struct {
	Cause string
	Limit bool // the input is past a limit, and may otherwise be well formed
}

func (e *Error) Error() string { return e.Cause }

// Errorf returns an [Error] for malformed input.
func Errorf(format string, args ...any) error {
	return &Error{Cause: fmt.Sprintf(format, args...)}
}

// Limitf returns an [Error] for input that is past a limit.
func Limitf(format string, args ...any) error {
	return &Error{Cause: fmt.Sprintf(format, args...), Limit: true}
}

// SyntaxError turns a decoder's complaint about its input into an [Error].
// Other errors, such as those of the underlying reader, pass through.
func SyntaxError(err error) error {
	if e, ok := errors.AsType[*Error](err); ok {
		return e
	}
	if e, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
		if e.Err == io.ErrUnexpectedEOF { //nolint:errorlint // a reader's own error may wrap it too
			return Errorf("the JSON is cut short at byte %d", e.ByteOffset)
		}
		return Errorf("invalid JSON at byte %d: %v", e.ByteOffset, e.Err)
	}
	if err == io.EOF { //nolint:errorlint // the decoder returns it bare
		return Errorf("there is no JSON value")
	}
	return err
}

// A Tree holds JSON values. Its zero value is ready to use. Neither a Tree nor
// its values are safe for concurrent use.
type Tree struct {
	// LoneSurrogates admits escapes such as "\ud800", as JavaScript does. They
	// are held as WTF-8, and rendered as escapes again.
	LoneSurrogates bool

	nodes   []node
	text    []byte   // the scalars, with strings unescaped
	stack   []uint32 // scratch: open containers, or the members being sorted
	out     []byte   // scratch: text that is rendered and then dropped or copied
	dropped int
	dec     *jsontext.Decoder
	in      bytes.Buffer
}

// A node is a scalar at text[start:end], or a container whose text begins at
// start and whose descendants follow it up to nodes[end].
// An object's children alternate name and value.
type node struct {
	start, end uint32
	kind       jsontext.Kind
	escaped    bool // a string that was written with an escape
}

// Parse parses exactly one value into a tree of its own.
func Parse(data []byte) (Value, error) { return new(Tree).Parse(data) }

// Reset empties the tree, which invalidates its values.
func (t *Tree) Reset() { t.nodes, t.text = t.nodes[:0], t.text[:0] }

// Size is roughly the number of bytes that the tree's values occupy.
func (t *Tree) Size() int { return len(t.text) + 12*len(t.nodes) }

// Repeated names are found when rendering, where the members are sorted anyway.
var (
	allowRepeats = jsontext.AllowDuplicateNames(true)
	allowInvalid = jsontext.AllowInvalidUTF8(true)
)

func (t *Tree) reset(dec *jsontext.Decoder, r io.Reader) {
	if t.LoneSurrogates {
		dec.Reset(r, allowRepeats, allowInvalid)
	} else {
		dec.Reset(r, allowRepeats)
	}
}

// NewDecoder returns a decoder for [Tree.Read].
func (t *Tree) NewDecoder(r io.Reader) *jsontext.Decoder {
	dec := new(jsontext.Decoder)
	t.reset(dec, r)
	return dec
}

// Parse adds the one value in data to the tree. It does not retain data.
func (t *Tree) Parse(data []byte) (Value, error) {
	if t.dec == nil {
		t.dec = new(jsontext.Decoder)
	}
	t.in = *bytes.NewBuffer(data) // a decoder reads a bytes.Buffer in place
	t.reset(t.dec, &t.in)
	v, err := t.Read(t.dec)
	if err != nil {
		return Value{}, err
	}
	if end := t.dec.InputOffset(); len(bytes.TrimLeft(data[end:], " \t\r\n")) > 0 {
		return Value{}, Errorf("there is more text after the JSON value, at byte %d", end)
	}
	return v, nil
}

// Read adds the decoder's next value to the tree.
func (t *Tree) Read(dec *jsontext.Decoder) (Value, error) {
	root := uint32(len(t.nodes))
	open := t.stack[:0]
	for {
		switch kind := dec.PeekKind(); kind {
		case '{', '[', '}', ']':
			if _, err := dec.ReadToken(); err != nil {
				return Value{}, SyntaxError(err)
			}
			switch {
			case kind == '{' || kind == '[':
				if len(open) == MaxDepth {
					return Value{}, Limitf("the JSON nests deeper than %d levels", MaxDepth)
				}
				open = append(open, uint32(len(t.nodes)))
				t.nodes = append(t.nodes, node{kind: kind, start: uint32(len(t.text))})
			case len(open) == 0:
				return Value{}, Errorf("a JSON value is missing at byte %d", dec.InputOffset())
			default:
				t.nodes[open[len(open)-1]].end = uint32(len(t.nodes))
				open = open[:len(open)-1]
			}
		default:
			raw, err := dec.ReadValue()
			if err != nil {
				return Value{}, SyntaxError(err)
			}
			start, escaped := len(t.text), false
			if kind == '"' {
				raw = raw[1 : len(raw)-1]
				if t.LoneSurrogates && !utf8.Valid(raw) {
					return Value{}, Errorf("invalid UTF-8 in the string that ends at byte %d", dec.InputOffset())
				}
				escaped = bytes.IndexByte(raw, '\\') >= 0
			}
			if escaped {
				t.text = appendUnescaped(t.text, raw)
			} else {
				t.text = append(t.text, raw...)
			}
			// Set in place: building the node first and copying it stalls the processor.
			t.nodes = append(t.nodes, node{})
			n := &t.nodes[len(t.nodes)-1]
			n.start, n.end, n.kind, n.escaped = uint32(start), uint32(len(t.text)), kind, escaped
		}
		if len(t.nodes)-int(root) > maxNodes {
			return Value{}, Limitf("the JSON holds more than the limit of %d values", maxNodes)
		}
		if len(open) == 0 {
			t.stack = open
			return Value{t, root}, nil
		}
	}
}

// appendUnescaped appends the contents of a string that the decoder has
// validated. Unlike jsontext.AppendUnquote it keeps lone surrogates.
func appendUnescaped(dst, s []byte) []byte {
	for i := 0; i < len(s); {
		c := s[i]
		if c != '\\' {
			dst = append(dst, c)
			i++
			continue
		}
		if c = s[i+1]; c != 'u' {
			dst = append(dst, unescapes[c])
			i += 2
			continue
		}
		r := hexRune(s[i+2:])
		i += 6
		if utf16.IsSurrogate(r) && len(s) >= i+6 && s[i] == '\\' && s[i+1] == 'u' {
			if pair := utf16.DecodeRune(r, hexRune(s[i+2:])); pair != utf8.RuneError {
				r = pair
				i += 6
			}
		}
		if utf16.IsSurrogate(r) {
			dst = append(dst, 0xed, 0x80|byte(r>>6)&0x3f, 0x80|byte(r)&0x3f)
		} else {
			dst = utf8.AppendRune(dst, r)
		}
	}
	return dst
}

var unescapes = [256]byte{'"': '"', '\\': '\\', '/': '/', 'b': '\b', 'f': '\f', 'n': '\n', 'r': '\r', 't': '\t'}

// hexRune decodes four hex digits of either case.
func hexRune(s []byte) (r rune) {
	for _, c := range s[:4] {
		r = r<<4 | rune(c&0xf+9*(c>>6))
	}
	return r
}

// decodeRune is utf8.DecodeRune for WTF-8.
func decodeRune(s []byte) (rune, int) {
	if len(s) >= 3 && s[0] == 0xed && s[1] >= 0xa0 {
		return 0xd000 | rune(s[1]&0x3f)<<6 | rune(s[2]&0x3f), 3
	}
	return utf8.DecodeRune(s)
}

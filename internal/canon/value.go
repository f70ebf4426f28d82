package canon

import (
	"bytes"
	"errors"
	"iter"
	"strconv"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// A Value is a JSON value in a [Tree]. The zero Value is absent, and every
// method accepts it.
type Value struct {
	t *Tree
	i uint32
}

// Kind is one of 'n', 'f', 't', '"', '0', '{' and '[', or 0 when v is absent.
func (v Value) Kind() jsontext.Kind {
	if v.t == nil {
		return 0
	}
	return v.t.nodes[v.i].kind
}

// Null reports whether v is null or absent.
func (v Value) Null() bool { return v.t == nil || v.Kind() == 'n' }

// Text is a string's unescaped contents, and nil for any other kind. It is
// valid until the tree is reset.
func (v Value) Text() []byte { return v.scalar('"') }

// Number is a number as it was written, and nil for any other kind.
func (v Value) Number() []byte { return v.scalar('0') }

func (v Value) scalar(kind jsontext.Kind) []byte {
	if v.Kind() != kind {
		return nil
	}
	return v.t.scalar(v.i)
}

func (t *Tree) scalar(i uint32) []byte {
	n := &t.nodes[i]
	return t.text[n.start:n.end:n.end]
}

// Int returns a number that is written as a plain integer and fits an int64.
func (v Value) Int() (int64, bool) {
	if v.Kind() != '0' {
		return 0, false
	}
	n, err := strconv.ParseInt(string(v.Number()), 10, 64)
	return n, err == nil
}

// next returns the index of the node after value i and its descendants.
func (t *Tree) next(i uint32) uint32 {
	if n := &t.nodes[i]; n.kind == '{' || n.kind == '[' {
		return n.end
	}
	return i + 1
}

// Members yields an object's members as written, repeated names included.
func (v Value) Members() iter.Seq2[[]byte, Value] {
	return func(yield func([]byte, Value) bool) {
		if v.Kind() != '{' {
			return
		}
		for i, end := v.i+1, v.t.nodes[v.i].end; i < end; i = v.t.next(i + 1) {
			if !yield(v.t.scalar(i), Value{v.t, i + 1}) {
				return
			}
		}
	}
}

// Elements yields an array's elements.
func (v Value) Elements() iter.Seq[Value] {
	return func(yield func(Value) bool) {
		if v.Kind() != '[' {
			return
		}
		for i, end := v.i+1, v.t.nodes[v.i].end; i < end; i = v.t.next(i) {
			if !yield(Value{v.t, i}) {
				return
			}
		}
	}
}

// Get returns an object's member. Of a repeated name it returns the last, the
// one that a [Style] with LastWins renders. To refuse repeated names, render
// the object or call [Value.Unique].
func (v Value) Get(name string) (found Value) {
	for n, member := range v.Members() {
		if string(n) == name {
			found = member
		}
	}
	return found
}

// HasNumber reports whether v holds, at any depth, a number for which match is
// true.
func (v Value) HasNumber(match func(literal []byte) bool) bool {
	if v.t == nil {
		return false
	}
	for i, end := v.i, v.t.next(v.i); i < end; i++ {
		if v.t.nodes[i].kind == '0' && match(v.t.scalar(i)) {
			return true
		}
	}
	return false
}

// Size is about the length of v's text as it was read, without whitespace.
func (v Value) Size() int {
	if v.t == nil {
		return 0
	}
	next, end := v.t.next(v.i), uint32(len(v.t.text))
	if int(next) < len(v.t.nodes) {
		end = v.t.nodes[next].start
	}
	return int(end-v.t.nodes[v.i].start) + 2*int(next-v.i)
}

// Dropped counts the bytes of the repeated members that LastWins has left out so
// far, from all values of v's tree.
func (v Value) Dropped() int {
	if v.t == nil {
		return 0
	}
	return v.t.dropped
}

// Unique returns an error if an object repeats a name, at any depth.
func (v Value) Unique() error {
	if v.t == nil {
		return nil
	}
	var err error
	v.t.out, err = sorted.Append(v.t.out[:0], v)
	return err
}

// JSON returns v without whitespace, its members and numbers as written.
func (v Value) JSON() jsontext.Value { return bytes.Clone(v.compact()) }

// compact is JSON in the tree's own buffer.
func (v Value) compact() []byte {
	if v.t == nil {
		return []byte("null")
	}
	v.t.out, _ = asRead.Append(v.t.out[:0], v) // the zero Style refuses nothing
	return v.t.out
}

// Decode unmarshals v into out. A repeated name is an error, an unknown one is
// not, and names are matched exactly.
func (v Value) Decode(out any) error {
	if err := v.Unique(); err != nil {
		return err
	}
	err := json.Unmarshal(v.compact(), out, allowInvalid)
	if e, ok := errors.AsType[*json.SemanticError](err); ok {
		where := Clip(string(e.JSONPointer))
		if where == "" {
			where = "the value"
		}
		if e.Err != nil {
			return Errorf("%s: %s", where, Clip(e.Err.Error()))
		}
		return Errorf("%s is of the wrong type: it cannot be %s", where, KindName(e.JSONKind))
	}
	return SyntaxError(err)
}

// KindName names a kind for a message, as in "it is a string".
func KindName(k jsontext.Kind) string {
	switch k {
	case 'n':
		return "null"
	case 't', 'f':
		return "true or false"
	case '"':
		return "a string"
	case '0':
		return "a number"
	case '{':
		return "an object"
	case '[':
		return "an array"
	}
	return "missing"
}

package decisionpassport

import (
	"bytes"
	"cmp"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/apir/apir/internal/canon"
)

// Upstream checks few types, so its results on an ill-typed bundle follow from
// JavaScript's rules. This file holds those rules.

// double is a number as JSON.parse reads it, and NaN for any other kind.
func double(v canon.Value) float64 {
	if v.Kind() != '0' {
		return math.NaN()
	}
	f, _ := strconv.ParseFloat(string(v.Number()), 64) // an overflow gives the infinity wanted
	return f
}

// integer returns a whole number in any spelling, such as 1.0 or -0.
func integer(v canon.Value) (int64, bool) {
	f := double(v)
	if f != math.Trunc(f) || math.Abs(f) > 1<<53 {
		return 0, false
	}
	return int64(f), true
}

// truthy reports whether v is present and not null, false, 0 or "".
func truthy(v canon.Value) bool {
	switch v.Kind() {
	case '"':
		return len(v.Text()) > 0
	case '0':
		return double(v) != 0
	case 't', '{', '[':
		return true
	}
	return false
}

// spells reports whether v is the string text, which is not empty.
func spells(v canon.Value, text string) bool { return string(v.Text()) == text }

// A kept value outlives its tree, to be compared with a later one.
type kept struct {
	kind   jsontext.Kind
	text   []byte
	number float64
}

func (k *kept) set(v canon.Value) {
	k.kind, k.text, k.number = v.Kind(), append(k.text[:0], v.Text()...), double(v)
}

// same is ===: two absent values are the same, and two objects never are.
func (k *kept) same(v canon.Value) bool {
	if k.kind == '0' {
		return k.number == double(v)
	}
	return k.kind == v.Kind() && k.kind != '{' && k.kind != '[' && bytes.Equal(k.text, v.Text())
}

func same(a, b canon.Value) bool {
	var k kept
	k.set(a)
	return k.same(b)
}

// localeOrder is ASCII in the order of localeCompare, letters of either case
// being level.
const localeOrder = "\t\n\v\f\r _-,;:!?.'\"()[]{}@*/\\&#%`^+<=>|~$0123456789abcdefghijklmnopqrstuvwxyz"

// localeLess is a.localeCompare(b) < 0, for ASCII. Other characters sort last;
// a time that holds one fails in any case.
func localeLess(a, b []byte) bool {
	weigh := func(text []byte) (weights, capitals []byte) {
		for _, c := range text {
			var capital byte
			if 'A' <= c && c <= 'Z' {
				c, capital = c+'a'-'A', 1
			}
			if i := strings.IndexByte(localeOrder, c); i >= 0 || c > 0x7f { // control characters are ignored
				weights, capitals = append(weights, byte(i)), append(capitals, capital)
			}
		}
		return weights, capitals
	}
	weightsA, capitalsA := weigh(a)
	weightsB, capitalsB := weigh(b)
	return cmp.Or(slices.Compare(weightsA, weightsB), slices.Compare(capitalsA, capitalsB)) < 0
}

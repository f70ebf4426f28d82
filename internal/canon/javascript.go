package canon

import (
	"cmp"
	"math"
	"strconv"
	"unicode/utf16"

	"github.com/go-json-experiment/json/jsontext"
)

var (
	// Stringify is JavaScript's JSON.stringify, with members in the order
	// written.
	Stringify = Style{Number: appendDouble}
	// JCS is RFC 8785: Stringify with names sorted by UTF-16 code unit.
	JCS = Style{Number: appendDouble, Compare: CompareUTF16}
)

// appendDouble rounds a number to a double and prints it as JavaScript does.
func appendDouble(dst, literal []byte) ([]byte, error) {
	if len(literal) <= 15 && string(literal) != "-0" && Integer(literal) {
		return append(dst, literal...), nil
	}
	f, _ := strconv.ParseFloat(string(literal), 64)
	switch {
	case math.IsInf(f, 0):
		return dst, Errorf("the number %s is too large for a double", Clip(literal))
	case f == 0:
		return append(dst, '0'), nil
	}
	return jsontext.AppendFloat(dst, f, 64), nil
}

// Integer reports whether a valid JSON number has no fraction and no exponent.
func Integer(literal []byte) bool {
	for _, c := range literal {
		if c == '.' || c > '9' {
			return false
		}
	}
	return true
}

// CompareUTF16 orders text as JavaScript's default sort does.
func CompareUTF16(a, b []byte) int {
	n := min(len(a), len(b))
	i := 0
	for i < n && a[i] == b[i] {
		i++
	}
	if i == n {
		return cmp.Compare(len(a), len(b))
	}
	// The orders differ only between a character of four bytes and one of three.
	if (a[i] >= 0xf0) == (b[i] >= 0xf0) || min(a[i], b[i]) < 0xed {
		return cmp.Compare(a[i], b[i])
	}
	if a[i] >= 0xf0 {
		return comparePair(a[i:], b[i:])
	}
	return -comparePair(b[i:], a[i:])
}

// comparePair compares text that starts with a surrogate pair to text that
// starts with a single code unit.
func comparePair(pair, single []byte) int {
	r, _ := decodeRune(pair)
	high, low := utf16.EncodeRune(r)
	unit, size := decodeRune(single)
	if high != unit {
		return cmp.Compare(high, unit)
	}
	// A lone high surrogate is not followed by a low one, so the next unit decides.
	if next, _ := decodeRune(single[size:]); len(single) > size && low < next && next <= 0xffff {
		return -1
	}
	return 1
}

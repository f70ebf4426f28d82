package apir

import (
	"bytes"

	"github.com/apir/apir/internal/canon"
)

// The range of PostgreSQL's numeric type.
const (
	maxIntegerDigits  = 131072
	maxFractionDigits = 16383
	maxExponent       = 1<<30 - 1
)

// appendNumeric appends a valid JSON number as PostgreSQL prints a numeric:
// the exponent written out, decimal places kept, and no negative zero.
func appendNumeric(dst, literal []byte) ([]byte, error) {
	mantissa, negative := bytes.CutPrefix(literal, []byte("-"))
	exponent, point := 0, -1
	for i, c := range mantissa {
		if c == '.' {
			point = i
		} else if c > '9' {
			mantissa, exponent = mantissa[:i], parseExponent(mantissa[i+1:])
			break
		}
	}
	whole, fraction := mantissa, mantissa[:0]
	if point >= 0 {
		whole, fraction = mantissa[:point], mantissa[point+1:]
	}

	// digit(i) is the ith digit written; the point falls before digit(point).
	count := len(whole) + len(fraction)
	digit := func(i int) byte {
		switch {
		case i < 0 || i >= count:
			return '0'
		case i < len(whole):
			return whole[i]
		}
		return fraction[i-len(whole)]
	}
	first := 0
	for first < count && digit(first) == '0' {
		first++
	}
	zero := first == count
	point = len(whole) + exponent
	if exponent > maxExponent || count-point > maxFractionDigits || !zero && point-first > maxIntegerDigits {
		return dst, canon.Limitf("the number %s is beyond what the database can hold", canon.Clip(literal))
	}

	if negative && !zero {
		dst = append(dst, '-')
	}
	if exponent == 0 {
		return append(dst, mantissa...), nil
	}
	if zero || point <= first {
		dst = append(dst, '0')
	} else {
		for i := first; i < min(point, count); i++ {
			dst = append(dst, digit(i))
		}
		dst = append(dst, bytes.Repeat([]byte("0"), max(0, point-count))...)
	}
	if point < count {
		dst = append(dst, '.')
		for i := point; i < count; i++ {
			dst = append(dst, digit(i))
		}
	}
	return dst, nil
}

// parseExponent reads a signed exponent, and saturates just past maxExponent.
func parseExponent(text []byte) int {
	var n int64
	for _, c := range bytes.TrimLeft(text, "+-") {
		n = min(n*10+int64(c-'0'), maxExponent+1)
	}
	if text[0] == '-' {
		return -int(n)
	}
	return int(n)
}

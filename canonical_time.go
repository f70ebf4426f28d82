package apir

import (
	"math"
	"strconv"
	"time"

	"github.com/apir/apir/internal/canon"
)

// parseTime reads a time as APIR and its database write it: a T or a space,
// any number of fraction digits, and Z or an offset. It returns the time in
// UTC, to the microsecond, rounded as PostgreSQL rounds it. A time without a
// zone is ambiguous, and so an error.
func parseTime[T ~string | ~[]byte](text T) (time.Time, error) {
	i, ok := 0, true
	// skip consumes one of the given characters, if one is next.
	skip := func(a, b byte) bool {
		if i < len(text) && (text[i] == a || text[i] == b) {
			i++
			return true
		}
		return false
	}
	isDigit := func() bool { return i < len(text) && text[i]-'0' <= 9 }
	number := func(digits, least, most int) (n int) {
		for range digits {
			if ok = ok && isDigit(); !ok {
				return 0
			}
			n = n*10 + int(text[i]-'0')
			i++
		}
		ok = least <= n && n <= most
		return n
	}
	after := func(a, b byte, least, most int) int {
		ok = ok && skip(a, b)
		return number(2, least, most)
	}

	year := number(4, 1, 9999)
	month, day := after('-', '-', 1, 12), after('-', '-', 1, 31)
	ok = ok && (skip('T', 't') || skip(' ', ' '))
	hour := number(2, 0, 23)
	minute, second := after(':', ':', 0, 59), after(':', ':', 0, 59)

	micros := 0
	if start := i; skip('.', '.') {
		ok = ok && isDigit()
		for scale := 100000; isDigit(); scale /= 10 {
			micros += scale * int(text[i]-'0')
			i++
		}
		if i-start > len(".000000") {
			// PostgreSQL rounds the fraction as a double, not as a decimal.
			f, _ := strconv.ParseFloat(string(text[start:i]), 64)
			micros = int(math.RoundToEven(f * 1e6))
		}
	}

	offset := 0
	if start := i; skip('+', '-') {
		offset = 3600 * number(2, 0, 15)
		if skip(':', ':') || isDigit() {
			offset += 60 * number(2, 0, 59)
			if ok && text[start+3] == ':' && skip(':', ':') {
				offset += number(2, 0, 59)
			}
		}
		if text[start] == '-' {
			offset = -offset
		}
	} else {
		ok = ok && skip('Z', 'z')
	}

	t := time.Date(year, time.Month(month), day, hour, minute, second, 0, time.UTC)
	if !ok || i != len(text) || day > 28 && t.Day() != day {
		return time.Time{}, canon.Errorf("%q is not a time with a zone, such as 2026-09-18T07:30:09.12+00:00", canon.Clip(text))
	}
	return t.Add(time.Duration(micros)*time.Microsecond - time.Duration(offset)*time.Second), nil
}

// appendTime appends t as jsonb prints a timestamptz in UTC, without quotes.
func appendTime(dst []byte, t time.Time) []byte {
	dst = t.UTC().AppendFormat(dst, time.RFC3339Nano)
	return append(dst[:len(dst)-len("Z")], "+00:00"...)
}

// dateText is how reports spell a time.
func dateText(t time.Time) string { return t.UTC().Format("2006-01-02 15:04:05 UTC") }

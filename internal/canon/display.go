package canon

import (
	"strconv"
	"strings"
	"unicode/utf8"
)

// Clip shortens text from a record to a length that suits a message.
func Clip[S ~string | ~[]byte](s S) string {
	const most = 200
	if len(s) <= most {
		return string(s)
	}
	end := most
	for end > 0 && s[end]&0xc0 == 0x80 {
		end--
	}
	return string(s[:end]) + "…"
}

// Printable escapes whatever could steer a terminal or disguise the text
// around it: control and direction characters, line breaks, invalid UTF-8.
func Printable(s string) string {
	var b strings.Builder
	start := 0
	for i := 0; i < len(s); {
		r, size := utf8.DecodeRuneInString(s[i:])
		if !strconv.IsGraphic(r) || r == utf8.RuneError && size == 1 {
			quoted := strconv.QuoteToASCII(s[i : i+size])
			b.WriteString(s[start:i])
			b.WriteString(quoted[1 : len(quoted)-1])
			start = i + size
		}
		i += size
	}
	if start == 0 {
		return s
	}
	return b.String() + s[start:]
}

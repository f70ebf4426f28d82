package canon

import (
	"strconv"
	"strings"
	"unicode/utf16"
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

// PrintableJSON rewrites valid JSON so that it holds the same value, with what
// [Printable] would escape in its strings written as \u escapes.
func PrintableJSON(text []byte) []byte {
	var out []byte
	start := 0
	for i, r := range string(text) {
		if r >= 0x7f && !strconv.IsGraphic(r) {
			out = append(out, text[start:i]...)
			for _, unit := range utf16.AppendRune(nil, r) {
				out = appendUnit(out, rune(unit))
			}
			start = i + utf8.RuneLen(r)
		}
	}
	if out == nil {
		return text
	}
	return append(out, text[start:]...)
}

// ShellLine joins a command's words, quoted for a POSIX shell and made printable.
func ShellLine(words []string) string {
	const plain = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+=.,:/@"
	quoted := make([]string, len(words))
	for i, word := range words {
		if quoted[i] = word; word == "" || strings.Trim(word, plain) != "" {
			quoted[i] = "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
		}
	}
	return Printable(strings.Join(quoted, " "))
}

// Count spells a number of things, as in "1 entry" and "2 entries".
func Count(n int64, noun string) string {
	if n != 1 {
		if stem, ok := strings.CutSuffix(noun, "ry"); ok {
			noun = stem + "rie"
		}
		noun += "s"
	}
	return strconv.FormatInt(n, 10) + " " + noun
}

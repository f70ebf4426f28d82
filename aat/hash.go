package aat

import (
	"bytes"
	"crypto/sha512"
	"encoding/hex"
	"errors"
	"fmt"
	"math"
	"strconv"

	"github.com/go-json-experiment/json"

	"github.com/apir/apir/internal/canon"
)

// Digest returns the digest of an action's parameters or a policy's
// attributes: "sha512:" and the hash of v's JSON in RFC 8785 form. It refuses
// an integer that a double cannot hold. Values that are few enough to guess
// can be found from their digest, so add a random member to those.
func Digest(v any) (string, error) {
	// The causes are left out of the errors: they could quote a parameter.
	data, err := json.Marshal(v)
	if err != nil {
		return "", fmt.Errorf("aat: this %T cannot be written as JSON", v)
	}
	value, err := canon.Parse(data)
	if err == nil {
		style := canon.Style{Compare: canon.JCS.Compare, Number: appendRounded}
		data, err = style.Append(nil, value)
	}
	if err != nil {
		return "", errors.New("aat: the value nests too deep, or has a number that a double cannot hold; give such a number as a string")
	}
	sum := hashText(data)
	return "sha512:" + string(sum[:]), nil
}

// A hexHash is a SHA-512 hash as records store it.
type hexHash = [2 * sha512.Size]byte

func hashText(text []byte) (h hexHash) {
	sum := sha512.Sum512(text)
	hex.Encode(h[:], sum[:])
	return h
}

// RFC 8785 rounds each number to a double, so two numbers can share one text.
// These styles write that same text, and say when it is not the number read.
var (
	exactStyle   = canon.Style{Compare: canon.JCS.Compare, Number: appendExact, MaxSize: maxRecordSize}
	roundedStyle = canon.Style{Compare: canon.JCS.Compare, Number: appendRounded, MaxSize: maxRecordSize}

	errRounded = errors.New("a number has more digits than a double holds")
)

// An unsafeNumber is so large that rounding it changes its whole part.
type unsafeNumber string

func (n unsafeNumber) Error() string {
	return fmt.Sprintf("the number %s is too precise for the hash, which would be the same for its neighbours; such a number must be stored as a string", string(n))
}

// canonical appends the RFC 8785 text of v without the member omit, and
// reports whether that rounded a fraction.
func canonical(dst []byte, v canon.Value, omit string) (text []byte, rounded bool, err error) {
	text, err = exactStyle.Append(dst, v, omit)
	if rounded = errors.Is(err, errRounded); rounded {
		text, err = roundedStyle.Append(dst, v, omit)
	}
	if err == nil && len(text)-len(dst) > maxRecordSize {
		err = canon.Limitf("the record is longer than the limit of %d bytes", maxRecordSize)
	}
	return text, rounded, err
}

func appendExact(dst, literal []byte) ([]byte, error) {
	out, err := canon.JCS.Number(dst, literal)
	if err != nil {
		return out, err
	}
	// Both spell the same double, so they are equal if their digits are.
	if text := out[len(dst):]; bytes.Equal(text, literal) || bytes.Equal(digits(text), digits(literal)) {
		return out, nil
	}
	if f, _ := strconv.ParseFloat(string(literal), 64); math.Abs(f) >= 1<<53 {
		return out, unsafeNumber(canon.Clip(literal))
	}
	return out, errRounded
}

func appendRounded(dst, literal []byte) ([]byte, error) {
	out, err := appendExact(dst, literal)
	if errors.Is(err, errRounded) {
		return out, nil
	}
	return out, err
}

// digits returns a number's significant digits.
func digits(number []byte) []byte {
	if i := bytes.IndexAny(number, "eE"); i >= 0 {
		number = number[:i]
	}
	return bytes.ReplaceAll(bytes.Trim(number, "-0."), []byte("."), nil)
}

// isHex reports whether text is size bytes in lowercase hex.
func isHex(text []byte, size int) bool {
	var bad byte
	for _, c := range text {
		bad |= notHex[c]
	}
	return bad == 0 && len(text) == 2*size
}

var notHex = func() (t [256]byte) {
	for c := range t {
		if (c < '0' || c > '9') && (c < 'a' || c > 'f') {
			t[c] = 1
		}
	}
	return t
}()

// isDigest reports whether text is an algorithm's name, a colon, and lowercase
// hex of that algorithm's width.
func isDigest(text []byte) bool {
	algorithm, sum, _ := bytes.Cut(text, []byte(":"))
	switch string(algorithm) {
	case "sha512":
		return isHex(sum, 64)
	case "sha384":
		return isHex(sum, 48)
	case "sha256":
		return isHex(sum, 32)
	}
	return false
}

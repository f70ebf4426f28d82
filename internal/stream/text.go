package stream

import (
	"bufio"
	"io"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/apir/apir/internal/canon"
)

// Text returns r as UTF-8: a byte order mark is dropped, and UTF-16 that
// starts with one is decoded. Everything in this package reads through it.
func Text(r io.Reader) io.Reader {
	return transform.NewReader(bufio.NewReaderSize(r, 32<<10), unicode.BOMOverride(transform.Nop))
}

// Document parses all of r, at most limit bytes of text, as one JSON value.
func Document(r io.Reader, limit int) (canon.Value, error) {
	data, err := io.ReadAll(io.LimitReader(Text(r), int64(limit)+1))
	if err != nil {
		return canon.Value{}, err
	}
	if len(data) > limit {
		return canon.Value{}, tooLong("the document", limit)
	}
	return canon.Parse(data)
}

// Decode unmarshals a [Document] into out, as [canon.Value.Decode] does.
func Decode(r io.Reader, limit int, out any) error {
	v, err := Document(r, limit)
	if err != nil {
		return err
	}
	return v.Decode(out)
}

func tooLong(what string, limit int) error {
	return canon.Limitf("%s is longer than the limit of %d bytes", what, limit)
}

package stream

import (
	"bufio"
	"io"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/apir/apir/internal/canon"
)

// toUTF8 drops a byte order mark, and decodes UTF-16 that starts with one.
// Everything in this package reads through it.
func toUTF8() transform.Transformer { return unicode.BOMOverride(transform.Nop) }

// Text returns r as UTF-8, without a byte order mark.
func Text(r io.Reader) io.Reader {
	return transform.NewReader(bufio.NewReaderSize(r, 32<<10), toUTF8())
}

// Parse adds a file of one JSON value, at most limit bytes long, to a tree.
func Parse(tree *canon.Tree, data []byte, limit int) (canon.Value, error) {
	if len(data) > limit {
		return canon.Value{}, tooLong("the document", limit)
	}
	text, _, err := transform.Bytes(toUTF8(), data)
	if err != nil {
		return canon.Value{}, canon.Errorf("the text cannot be decoded: %v", err)
	}
	return tree.Parse(text)
}

// Document is [Parse] for a reader, into a tree of its own.
func Document(r io.Reader, limit int) (canon.Value, error) {
	data, err := io.ReadAll(io.LimitReader(r, int64(limit)+1))
	if err != nil {
		return canon.Value{}, err
	}
	return Parse(new(canon.Tree), data, limit)
}

// Decode unmarshals a file that [Parse] reads, as [canon.Value.Decode] does.
func Decode(data []byte, limit int, out any) error {
	v, err := Parse(new(canon.Tree), data, limit)
	if err != nil {
		return err
	}
	return v.Decode(out)
}

func tooLong(what string, limit int) error {
	return canon.Limitf("%s is longer than the limit of %d bytes", what, limit)
}

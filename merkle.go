package apir

import (
	"crypto/sha256"
	"encoding/hex"
	"slices"

	"github.com/apir/apir/internal/canon"
)

// MerkleRoot returns the root that APIR has stamped for a night's chain heads,
// which may come in any order. The heads are sorted; each pair is replaced by
// the SHA-256 of its two hex texts, and a last odd one is paired with itself,
// until one is left.
//
// There must be a head, and each must be 64 lowercase hex digits. Anything
// else is an [*Error] that matches [ErrMalformed].
//
// A root does not fix its list of heads: an inner node can pose as a head, and
// an odd head can be repeated. It does fix which entries' hashes are under it.
func MerkleRoot(heads []string) (string, error) {
	root, err := merkleRoot(heads)
	if err != nil {
		return "", refuse(formatStamp, err)
	}
	return root, nil
}

func merkleRoot(heads []string) (string, error) {
	if len(heads) == 0 {
		return "", canon.Errorf("the list of heads is empty")
	}
	const size = 2 * sha256.Size
	level := make([]byte, 0, (len(heads)+1)*size) // the nodes' texts, end to end
	for _, head := range slices.Sorted(slices.Values(heads)) {
		if _, ok := parseChainHash(head); !ok {
			return "", canon.Errorf("the head %q is not 64 lowercase hex digits", canon.Clip(head))
		}
		level = append(level, head...)
	}
	for len(level) > size {
		if len(level)%(2*size) != 0 {
			level = append(level, level[len(level)-size:]...)
		}
		next := level[:0]
		for pair := range slices.Chunk(level, 2*size) {
			sum := sha256.Sum256(pair)
			next = hex.AppendEncode(next, sum[:])
		}
		level = next
	}
	return string(level), nil
}

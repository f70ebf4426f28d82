package decisionpassport

import (
	"crypto/sha256"
	"encoding/binary"
	"iter"
)

// An idKey stands for a record's id: 72 bits of its SHA-256. Equal ids always
// share a key. Among a million others, two do so once in 10^10 bundles.
type idKey [9]byte

func keyOf(id []byte) idKey {
	sum := sha256.Sum256(id)
	return idKey(sum[:])
}

// An idSet finds repeated ids, in 12 bytes a record. It is the only state that
// grows with a sound bundle.
type idSet [256][]idEntry

type idEntry struct {
	key   [8]byte
	index uint32
}

func (s *idSet) add(key idKey, index int64) {
	s[key[0]] = append(s[key[0]], idEntry{[8]byte(key[1:]), uint32(index)})
}

// repeats yields the index of each record that repeats an id, and that of the
// first record to have it.
func (s *idSet) repeats() iter.Seq2[int64, int64] {
	return func(yield func(index, first int64) bool) {
		seen := map[uint64]uint32{}
		for _, bucket := range s {
			if len(bucket) < 2 {
				continue
			}
			clear(seen)
			for _, e := range bucket {
				key := binary.LittleEndian.Uint64(e.key[:])
				if first, ok := seen[key]; !ok {
					seen[key] = e.index
				} else if !yield(int64(e.index), int64(first)) {
					return
				}
			}
		}
	}
}

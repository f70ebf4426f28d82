package aat

// A list grows in blocks, so that a long one is never copied and wastes little.
type list[T any] struct {
	blocks [][]T
	len    int
}

const blockSize = 1024

func (l *list[T]) add(item T) {
	if l.len%blockSize == 0 {
		l.blocks = append(l.blocks, nil)
	}
	block := &l.blocks[l.len/blockSize]
	if l.len >= blockSize && *block == nil {
		*block = make([]T, 0, blockSize)
	}
	*block = append(*block, item)
	l.len++
}

func (l *list[T]) at(i int) *T { return &l.blocks[i/blockSize][i%blockSize] }

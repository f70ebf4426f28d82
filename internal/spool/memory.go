package spool

import (
	"bytes"
	"slices"
	"sync"
)

// Memory has the methods of a [Spool], and keeps nothing but its queue.
type Memory struct {
	Limit int64

	mu    sync.Mutex
	items []Item
	bytes int64
}

// Append adds a copy of an event.
func (m *Memory) Append(event []byte) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.bytes+int64(len(event)) > m.Limit {
		return full(len(m.items), m.Limit)
	}
	m.items = append(m.items, Item{Text: bytes.Clone(event)})
	m.bytes += int64(len(event))
	return nil
}

// Len returns the number and size of the undelivered events.
func (m *Memory) Len() (count int, bytes int64) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return len(m.items), m.bytes
}

// Peek returns up to n of the oldest events, and leaves them queued.
func (m *Memory) Peek(n int) ([]Item, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Clone(m.items[:min(n, len(m.items))]), nil
}

// Done removes the n oldest events.
func (m *Memory) Done(n int) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, item := range m.items[:n] {
		m.bytes -= int64(len(item.Text))
	}
	clear(m.items[:n])
	m.items = m.items[n:]
	return nil
}

// There is no file to write, sync or close.

func (*Memory) KeepReceipts([]byte) error { return nil }
func (*Memory) KeepAside([]byte) error    { return nil }
func (*Memory) Sync() error               { return nil }
func (*Memory) Close() error              { return nil }

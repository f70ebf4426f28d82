package korg

import (
	"fmt"
	"slices"

	"github.com/apir/apir"
)

// An idSet is a set of seq_ids: a sparse bitmap, so that ids which lie close
// together take less than a byte each, in whatever order they come.
type idSet struct {
	words       map[int64]uint64
	least, most int64 // both 0 while the set is empty
}

func (s *idSet) has(id int64) bool { return s.words[id>>6]>>(id&63)&1 != 0 }

func (s *idSet) add(id int64) {
	if s.words == nil {
		s.words, s.least, s.most = map[int64]uint64{}, id, id
	}
	s.words[id>>6] |= 1 << (id & 63)
	s.least, s.most = min(s.least, id), max(s.most, id)
}

// causes checks that seq_ids are unique and that each triggered_by names an
// event with a lower one, which may come later in the file.
type causes struct {
	ids      *idSet
	waiting  []effect // events whose cause has not been seen
	sweepAt  int
	findings apir.Report
}

type effect struct{ seq, cause int64 }

// noSeq stands for an absent seq_id. No valid one is as large.
const noSeq = maxInteger + 1

func (c *causes) add(e *link) {
	if e.hasCause {
		switch {
		case e.cause >= e.seq:
			f := e.finding("cause_not_earlier", apir.ErrTampered, "the event that it names as its cause does not come before it")
			f.Found = fmt.Sprint(e.cause)
			c.findings.Add(f)
		case !c.ids.has(e.cause):
			c.wait(effect{e.seq, e.cause})
		}
	}
	if e.hasNestedCause && (e.nestedCause >= e.seq || !c.ids.has(e.nestedCause)) {
		c.findings.Add(e.finding("metadata_cause_not_found", "",
			"its metadata names a cause that is not among the earlier events; the format does not require that it is"))
	}
	if e.seq == noSeq {
		return
	}
	if c.ids.has(e.seq) {
		c.findings.Add(apir.Finding{
			Code: "duplicate_seq_id", Class: apir.ErrTampered, Place: e.place(),
			Message: fmt.Sprintf("more than one event has the number %d", e.seq),
		})
	}
	c.ids.add(e.seq)
}

// wait sweeps the list each time it has doubled, which keeps the time linear
// and the list short when a ledger is merely in reverse.
func (c *causes) wait(e effect) {
	if c.waiting = append(c.waiting, e); len(c.waiting) > c.sweepAt {
		c.sweep()
	}
}

func (c *causes) sweep() {
	c.waiting = slices.DeleteFunc(c.waiting, func(e effect) bool { return c.ids.has(e.cause) })
	c.sweepAt = 2*len(c.waiting) + 1024
}

// finish reports the causes that never came.
func (c *causes) finish() {
	c.sweep()
	for _, e := range c.waiting {
		c.findings.Add(apir.Finding{
			Code: "cause_not_found", Class: apir.ErrTampered, Sequence: sequence(e.seq),
			Message: fmt.Sprintf("it names event %d as its cause, and there is no such event", e.cause),
		})
	}
}

func sequence(seq int64) *int64 {
	if seq == noSeq {
		return nil
	}
	return new(seq)
}

// Package stream reads long sequences of JSON records in bounded memory,
// works on them in parallel, and delivers the results in order.
//
// A fault in the input is reported as a [*canon.Error]. Any other error comes
// from the reader, the context or the caller's own Emit.
package stream

import (
	"context"
	"runtime"
	"sync"

	"github.com/apir/apir/internal/canon"
)

const (
	// MaxRecord is the longest record that is read, in bytes.
	MaxRecord = 4 << 20
	// MaxEnvelope bounds all of a document that lies outside its records.
	MaxEnvelope = 32 << 20
	// MaxMalformed bounds the work on a flood of scraps, each of which costs a
	// finding.
	MaxMalformed = 10_000

	batchSize    = 192 << 10
	recordWeight = 128 // counted for each record, so that tiny ones do not make a long batch
	maxWorkers   = 8   // one reader cannot feed more
)

// A Record is one record of the input. It is valid until Emit returns.
type Record struct {
	canon.Value
	Index int64 // its position among the records, from 0
	Line  int64 // its line, from 1, when read by [Job.Lines]
}

// A Job is what to do with each record. T is the result for one record.
// Results are reused, so Work must set every field, and may keep their buffers.
type Job[T any] struct {
	// LoneSurrogates is as in [canon.Tree].
	LoneSurrogates bool
	// Work, if set, is called for each record, concurrently. Scratch is an
	// empty buffer of the worker's own; Work returns it, grown if need be.
	Work func(rec Record, result *T, scratch []byte) []byte
	// Emit is called for each record in order, on the caller's goroutine. An
	// error stops the job, which returns it.
	Emit func(rec Record, result *T) error
	// Malformed, if set, says whether a result is of something that is no record
	// at all. The job ends after MaxMalformed of them.
	Malformed func(result *T) bool

	malformed int
}

// A batch is a run of records that travels through the pipeline together.
type batch[T any] struct {
	tree    canon.Tree
	lines   lineBuffer
	records []Record
	results []T
	err     error // what ends the input after these records
	last    bool
	huge    bool
	worked  chan struct{}
}

// A source fills batches. Each record before a fault is delivered.
type source interface {
	fill(tree *canon.Tree, lines *lineBuffer, records []Record) (_ []Record, last bool, err error)
}

func (j *Job[T]) fill(src source, b *batch[T]) {
	b.tree.LoneSurrogates = j.LoneSurrogates
	b.tree.Reset()
	b.lines.reset()
	b.records, b.last, b.err = src.fill(&b.tree, &b.lines, b.records[:0])
	b.last = b.last || b.err != nil
	b.huge = b.tree.Size()+len(b.lines.text) > 8*batchSize
}

func (j *Job[T]) work(b *batch[T], scratch []byte) []byte {
	if n, err := b.lines.parse(&b.tree, b.records); err != nil {
		b.records, b.err = b.records[:n], err
	}
	if more := len(b.records) - len(b.results); more > 0 {
		b.results = append(b.results, make([]T, more)...)
	}
	if j.Work != nil {
		for i, rec := range b.records {
			scratch = j.Work(rec, &b.results[i], scratch[:0])
		}
	}
	return scratch
}

func (j *Job[T]) emit(ctx context.Context, b *batch[T]) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	for i, rec := range b.records {
		if err := j.Emit(rec, &b.results[i]); err != nil {
			return err
		}
		if j.Malformed != nil && j.Malformed(&b.results[i]) {
			if j.malformed++; j.malformed == MaxMalformed {
				return canon.Limitf("%d records are malformed, so the rest were not read", MaxMalformed)
			}
		}
	}
	return b.err
}

// run drives the job. When it returns, nothing reads from src any more.
func (j *Job[T]) run(ctx context.Context, src source) error {
	// Small inputs, and machines with one core, need no goroutines.
	workers := min(runtime.GOMAXPROCS(0), maxWorkers)
	first := new(batch[T])
	var scratch []byte
	for {
		j.fill(src, first)
		if workers > 1 && !first.last {
			break
		}
		scratch = j.work(first, scratch)
		if err := j.emit(ctx, first); err != nil || first.last {
			return err
		}
	}

	depth := 2*workers + 2
	unworked, ordered, free := make(chan *batch[T], depth), make(chan *batch[T], depth), make(chan *batch[T], depth)
	for range depth - 1 {
		free <- new(batch[T])
	}
	// Huge records take turns, so that memory is not their size times depth.
	huge := make(chan struct{}, 1)
	stop := make(chan struct{})
	var wg sync.WaitGroup
	defer wg.Wait()
	defer close(stop)

	wg.Go(func() {
		defer close(unworked)
		for b := first; ; j.fill(src, b) {
			last := b.last
			if b.huge {
				select {
				case huge <- struct{}{}:
				case <-stop:
					return
				}
			}
			b.worked = make(chan struct{})
			ordered <- b
			unworked <- b
			if last {
				return
			}
			select {
			case b = <-free:
			case <-stop:
				return
			}
		}
	})
	for range workers {
		wg.Go(func() {
			var scratch []byte
			for b := range unworked {
				scratch = j.work(b, scratch)
				close(b.worked)
			}
		})
	}
	for {
		b := <-ordered
		<-b.worked
		if err := j.emit(ctx, b); err != nil || b.last {
			return err
		}
		if b.huge {
			<-huge
			b = new(batch[T])
		}
		free <- b
	}
}

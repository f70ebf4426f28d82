package check

import (
	"context"
	"errors"
	"fmt"
	"io"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/apir/apir"
	"github.com/apir/apir/internal/canon"
)

// A Batch is the results for one or more inputs, in the order given.
type Batch struct {
	Results []Result
	// Skipped counts the inputs after the one that ended a fail-fast batch.
	Skipped int
	// Checked is when the batch was run.
	Checked time.Time
	// Command, if the caller sets it, is the command that repeats the check.
	// Reports show it, so it must hold no secret.
	Command []string
}

// VerifyAll checks the inputs in parallel. One bad input never stops the rest,
// unless opts.FailFast is set. The error is nil only if all are Verified.
//
// Roots, Keys and At need apply only to some inputs of a batch, and the others
// get a note. Every other option is a demand on each input.
func VerifyAll(ctx context.Context, inputs []Input, opts Options) (*Batch, error) {
	o := &run{Options: opts, mixed: len(inputs) > 1}
	if o.mixed {
		o.Progress = nil
	}
	b := &Batch{Results: make([]Result, len(inputs)), Checked: time.Now().UTC()}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	var next atomic.Int64
	var workers sync.WaitGroup
	finished := make(chan int, len(inputs))
	for range min(len(inputs), runtime.GOMAXPROCS(0)) {
		workers.Go(func() {
			for i := int(next.Add(1)) - 1; i < len(inputs); i = int(next.Add(1)) - 1 {
				if b.Results[i] = (Result{Name: inputs[i].Name, Unchecked: ctx.Err()}); ctx.Err() == nil {
					b.Results[i] = o.check(ctx, inputs[i])
				}
				finished <- i
			}
		})
	}

	// Results are taken in order, so that failing fast stops at the same input
	// however the work was scheduled.
	ready, taken := make([]bool, len(inputs)), 0
	for stop := false; !stop && taken < len(inputs); {
		for !ready[taken] {
			ready[<-finished] = true
		}
		r := b.Results[taken].Report
		stop = opts.FailFast && (r == nil || r.Verdict == apir.Failed)
		if taken++; o.mixed && opts.Progress != nil {
			opts.Progress(int64(taken), int64(len(inputs)))
		}
	}
	cancel()
	workers.Wait()
	b.Results, b.Skipped = b.Results[:taken], len(inputs)-taken
	b.refuseIdle(opts.given())
	return b, b.err()
}

// refuseIdle withdraws the verdicts if an option applied to no input at all.
func (b *Batch) refuseIdle(idle setting) {
	for _, r := range b.Results {
		idle &^= r.takes
	}
	for i := range b.Results {
		if r := &b.Results[i]; idle != 0 && b.Skipped == 0 && r.takes != 0 && r.Report != nil {
			r.Report, r.Unchecked = nil, fmt.Errorf("%v cannot apply to any of the files", idle)
		}
	}
}

// err returns the first of the gravest outcomes.
func (b *Batch) err() error {
	if len(b.Results) == 0 {
		return errors.New("there is nothing to check")
	}
	worst := b.Results[0]
	for _, r := range b.Results {
		if worst.Report != nil && (r.Report == nil || r.Report.Verdict < worst.Report.Verdict) {
			worst = r
		}
	}
	if err := worst.err(); err != nil {
		return fmt.Errorf("%s: %w", canon.Printable(worst.Name), err)
	}
	return nil
}

// A Summary counts a batch's results.
type Summary struct {
	// Verdict is the worst one, and Failed if any input has none.
	Verdict    apir.Verdict `json:"verdict"`
	Verified   int          `json:"verified"`
	Consistent int          `json:"consistent"`
	Failed     int          `json:"failed"`
	Unchecked  int          `json:"unchecked"`
	Skipped    int          `json:"skipped"`
	// Classes counts the Failed inputs by the class of their first finding.
	Classes map[apir.Class]int `json:"failure_classes"`
}

// Summary counts the results.
func (b *Batch) Summary() Summary {
	s := Summary{Skipped: b.Skipped, Classes: map[apir.Class]int{}}
	for _, r := range b.Results {
		switch {
		case r.Report == nil:
			s.Unchecked++
		case r.Report.Verdict == apir.Verified:
			s.Verified++
		case r.Report.Verdict == apir.Consistent:
			s.Consistent++
		default:
			s.Failed++
			if len(r.Report.Findings) > 0 {
				s.Classes[r.Report.Findings[0].Class]++
			}
		}
	}
	switch {
	case s.Failed+s.Unchecked+s.Skipped > 0:
	case s.Consistent > 0:
		s.Verdict = apir.Consistent
	case s.Verified > 0:
		s.Verdict = apir.Verified
	}
	return s
}

// WriteJSON writes the batch as one JSON document, of the same shape for one
// input as for many. The same inputs and options give the same bytes.
func (b *Batch) WriteJSON(w io.Writer) error {
	type result struct {
		Name   string `json:"name"`
		SHA256 string `json:"sha256,omitempty"`
		Error  string `json:"error,omitempty"`
		*apir.Report
	}
	doc := struct {
		Version int `json:"version"`
		Summary
		Results []result `json:"results"`
	}{Version: 1, Summary: b.Summary()}
	for _, r := range b.Results {
		out := result{Name: r.Name, SHA256: r.SHA256, Report: r.Report}
		if r.Unchecked != nil {
			out.Error = r.Unchecked.Error()
		}
		doc.Results = append(doc.Results, out)
	}
	return writeJSON(w, doc)
}

// newEncoder returns an encoder that ends each value with a line feed, and also
// escapes what JSON allows in a string but a terminal would obey.
func newEncoder(w io.Writer, opts ...json.Options) *jsontext.Encoder {
	return jsontext.NewEncoder(printableJSON{w}, append(opts, jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true))...)
}

// A printableJSON is given whole tokens, so no character is split.
type printableJSON struct{ io.Writer }

func (w printableJSON) Write(p []byte) (int, error) {
	if _, err := w.Writer.Write(canon.PrintableJSON(p)); err != nil {
		return 0, err
	}
	return len(p), nil
}

// writeJSON writes one indented document.
func writeJSON(w io.Writer, v any) error {
	return json.MarshalEncode(newEncoder(w, jsontext.WithIndent("  ")), v, json.Deterministic(true))
}

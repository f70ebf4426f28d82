package check_test

import (
	"cmp"
	"io"
	"os"
	"testing"

	"github.com/apir/apir/check"
)

// BenchmarkSmallFile is the fixed cost of each file in a batch.
func BenchmarkSmallFile(b *testing.B) {
	for _, format := range check.Formats() {
		in, opts := input(vector(samples[format])), trusting(format)
		b.Run(format, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				must(check.Verify(b.Context(), in, opts))
			}
		})
	}
}

// BenchmarkFile lists and compares the record that APIR_BENCH_FILE names, or a
// small one.
func BenchmarkFile(b *testing.B) {
	in := check.Path(cmp.Or(os.Getenv("APIR_BENCH_FILE"), vectors+"/entries.jsonl"))
	b.Run("table", func(b *testing.B) {
		for b.Loop() {
			l, _ := check.List(b.Context(), in, check.Options{}, check.Filter{})
			must(0, l.WriteText(io.Discard, false))
		}
	})
	b.Run("json", func(b *testing.B) {
		for b.Loop() {
			l, _ := check.List(b.Context(), in, check.Options{}, check.Filter{Records: true})
			must(0, l.WriteJSON(io.Discard))
		}
	})
	b.Run("diff", func(b *testing.B) {
		for b.Loop() {
			if d, err := check.Diff(b.Context(), in, in, check.Options{}); d == nil {
				b.Fatal(err)
			}
		}
	})
}

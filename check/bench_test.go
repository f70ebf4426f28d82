package check_test

import (
	"cmp"
	"crypto/x509"
	"io"
	"os"
	"path/filepath"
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

// BenchmarkFile works on the record that APIR_BENCH_FILE names, or a small one.
// An export is checked against the roots.pem beside it.
func BenchmarkFile(b *testing.B) {
	path := cmp.Or(os.Getenv("APIR_BENCH_FILE"), vectors+"/entries.jsonl")
	in, opts := check.Path(path), check.Options{}
	if filepath.Ext(path) == ".zip" {
		opts.Roots = x509.NewCertPool()
		opts.Roots.AppendCertsFromPEM(must(os.ReadFile(filepath.Join(filepath.Dir(path), "roots.pem"))))
	}
	b.Run("verify", func(b *testing.B) {
		for b.Loop() {
			if r, err := check.Verify(b.Context(), in, opts); r.Report == nil {
				b.Fatal(err)
			}
		}
	})
	b.Run("table", func(b *testing.B) {
		for b.Loop() {
			l, _ := check.List(b.Context(), in, opts, check.Filter{})
			must(0, l.WriteText(io.Discard, false))
		}
	})
	b.Run("json", func(b *testing.B) {
		for b.Loop() {
			l, _ := check.List(b.Context(), in, opts, check.Filter{Records: true})
			must(0, l.WriteJSON(io.Discard))
		}
	})
	b.Run("diff", func(b *testing.B) {
		for b.Loop() {
			if d, err := check.Diff(b.Context(), in, in, opts); d == nil {
				b.Fatal(err)
			}
		}
	})
}

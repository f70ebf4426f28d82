package aat

import (
	"bytes"
	"crypto/sha512"
	"io"
	"testing"
)

// largeTrail has n full records, four for each approval, and a checkpoint after
// every thousand and at the end.
func largeTrail(t testing.TB, n int) []byte {
	var out bytes.Buffer
	w := must(NewWriter(&out, "payables-1", WriterOptions{Signer: testKey, Now: clock}))
	for i := range n {
		must(w.Append(t.Context(), payment(i/4, []State{Approved, Reserved, Accepted, Verified}[i%4])))
		if i%1000 == 999 || i == n-1 {
			must(w.Checkpoint())
		}
	}
	return out.Bytes()
}

func BenchmarkVerify(b *testing.B) {
	lines := largeTrail(b, 20_000)
	array := append(append([]byte("["), bytes.ReplaceAll(bytes.TrimSpace(lines), []byte("\n"), []byte(","))...), ']')
	tampered := bytes.ReplaceAll(lines, []byte("org_2"), []byte("org_3"))
	for _, input := range []struct {
		name  string
		data  []byte
		fails bool
	}{{"lines", lines, false}, {"array", array, false}, {"tampered", tampered, true}} {
		b.Run(input.name, func(b *testing.B) {
			b.SetBytes(int64(len(input.data)))
			b.ReportAllocs()
			for b.Loop() {
				if _, err := Verify(b.Context(), bytes.NewReader(input.data), pinned); (err != nil) != input.fails {
					b.Fatal(err)
				}
			}
		})
	}
	b.Run("floor_sha512", func(b *testing.B) {
		b.SetBytes(int64(len(lines)))
		for b.Loop() {
			for line := range bytes.Lines(lines) {
				sha512.Sum512(line)
			}
		}
	})
}

func BenchmarkRecords(b *testing.B) {
	data := largeTrail(b, 5000)
	b.SetBytes(int64(len(data)))
	b.ReportAllocs()
	for b.Loop() {
		for _, err := range Records(b.Context(), bytes.NewReader(data)) {
			if err != nil {
				b.Fatal(err)
			}
		}
	}
}

func BenchmarkExport(b *testing.B) {
	data := largeTrail(b, 5000)
	b.SetBytes(int64(len(data)))
	b.ReportAllocs()
	for b.Loop() {
		must(0, Export(b.Context(), io.Discard, bytes.NewReader(data), ExportOptions{Exporter: clerk, Signer: testKey}))
	}
}

func BenchmarkAppend(b *testing.B) {
	w, r := must(NewWriter(io.Discard, "payables-1", WriterOptions{})), payment(1, Approved)
	b.ReportAllocs()
	for b.Loop() {
		must(w.Append(b.Context(), r))
	}
}

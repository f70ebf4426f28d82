package decisionpassport_test

import (
	"bytes"
	"context"
	"io"
	"testing"

	"github.com/go-json-experiment/json/jsontext"

	dp "github.com/apir/apir/decisionpassport"
)

const benchRecords = 100_000

func BenchmarkVerify(b *testing.B) {
	bundle := longBundle(b, benchRecords)
	compact := written(b, bundle)
	indented := jsontext.Value(bytes.Clone(compact))
	if err := indented.Indent(jsontext.WithIndent("  ")); err != nil {
		b.Fatal(err)
	}
	for i := range bundle.Records {
		r := &bundle.Records[i]
		r.Sequence, r.PrevHash = r.Sequence+1, r.RecordHash
	}
	for _, c := range []struct {
		name, status string
		data         []byte
	}{{"compact", "PASS", compact}, {"indented", "PASS", indented}, {"tampered", "FAIL", written(b, bundle)}, {"small", "PASS", golden(b)}} {
		b.Run(c.name, func(b *testing.B) {
			b.SetBytes(int64(len(c.data)))
			b.ReportAllocs()
			for b.Loop() {
				if res, err := dp.Verify(b.Context(), bytes.NewReader(c.data), dp.Options{}); res.Status != c.status {
					b.Fatal(err)
				}
			}
		})
	}
}

func BenchmarkRecords(b *testing.B) {
	data := written(b, longBundle(b, benchRecords))
	b.SetBytes(int64(len(data)))
	b.ReportAllocs()
	for b.Loop() {
		for _, err := range dp.Records(b.Context(), bytes.NewReader(data)) {
			if err != nil {
				b.Fatal(err)
			}
		}
	}
}

func BenchmarkWrite1000Records(b *testing.B) {
	b.ReportAllocs()
	for b.Loop() {
		if err := longBundle(b, 1000).Write(io.Discard); err != nil {
			b.Fatal(err)
		}
	}
}

func BenchmarkDiff(b *testing.B) {
	first := longBundle(b, benchRecords)
	second := readBundle(b, written(b, first))
	for b.Loop() {
		dp.Diff(first, second)
	}
}

func BenchmarkCallTool(b *testing.B) {
	call, in := approvedCall(), string(bytes.Repeat([]byte("a"), 1024))
	call.Save = func(_ context.Context, r *dp.Receipt) error { return r.Bundle.Write(io.Discard) }
	b.ReportAllocs()
	for b.Loop() {
		if _, err := dp.CallTool(b.Context(), call, in, func(_ context.Context, s string) (string, error) { return s, nil }); err != nil {
			b.Fatal(err)
		}
	}
}

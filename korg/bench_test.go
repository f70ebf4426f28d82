package korg_test

import (
	"io"
	"strings"
	"testing"

	"github.com/apir/apir"
	"github.com/apir/apir/korg"
)

func BenchmarkVerify(b *testing.B) {
	const n = 20_000
	plain, _ := ledgerOf(n, noKeys)
	keyed, _ := ledgerOf(n, korg.WriterOptions{HMACKey: secret})
	signed, _ := ledgerOf(n/10, korg.WriterOptions{SigningKey: key})
	for _, s := range []scenario{
		{"lines", plain, none, "Consistent"},
		{"array", asArray(plain), none, "Consistent"},
		{"certificate", certificateOf(plain), korg.Options{PublicKey: public}, "Verified"},
		{"keyed", keyed, korg.Options{HMACKey: secret}, "Verified"},
		{"signed", signed, korg.Options{PublicKey: public}, "Verified"},
		{"tampered", keyed, none, "Failed"},
	} {
		b.Run(s.name, func(b *testing.B) {
			b.SetBytes(int64(len(s.file)))
			b.ReportAllocs()
			for b.Loop() {
				if got := verify(b, s.file, s.opts).Verdict; got.String() != s.want {
					b.Fatal(got)
				}
			}
		})
	}
}

func BenchmarkEvents(b *testing.B) {
	ledger, _ := ledgerOf(20_000, noKeys)
	b.SetBytes(int64(len(ledger)))
	for b.Loop() {
		for _, err := range korg.Events(b.Context(), strings.NewReader(ledger)) {
			if err != nil {
				b.Fatal(err)
			}
		}
	}
}

func BenchmarkWriterAppend(b *testing.B) {
	w, c := must(korg.NewWriter(io.Discard, noKeys)), call(1)
	b.ReportAllocs()
	for b.Loop() {
		must(w.Append(c))
	}
}

// Most of this is the disk's time to sync.
func BenchmarkSink(b *testing.B) {
	sink := open(b, tempLedger(b, ""), noKeys).Sink("agent:demo")
	event := apir.Event{Type: apir.EventToolCall, Summary: "s", Input: apir.Hash("in"), Data: apir.ToolCall{Tool: "t"}}
	for b.Loop() {
		if err := sink.Record(b.Context(), event); err != nil {
			b.Fatal(err)
		}
	}
}

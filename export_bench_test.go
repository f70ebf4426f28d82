package apir_test

import (
	"archive/zip"
	"bufio"
	"bytes"
	"crypto/x509"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/klauspost/compress/flate"

	"github.com/apir/apir"
	"github.com/apir/apir/apirtest"
	"github.com/apir/apir/internal/testenv"
	"github.com/apir/apir/internal/testexport"
)

// benchExport returns the zip that APIR_BENCH_FILE names, with the roots in the
// roots.pem beside it, or else one of 200,000 entries from 20 agents.
func benchExport(b *testing.B) ([]byte, *x509.CertPool) {
	if path := os.Getenv("APIR_BENCH_FILE"); path != "" {
		roots := x509.NewCertPool()
		roots.AppendCertsFromPEM(testexport.Must(os.ReadFile(filepath.Join(filepath.Dir(path), "roots.pem"))))
		return testexport.Must(os.ReadFile(path)), roots
	}
	s, rng := apirtest.NewServer(), testenv.Rand()
	b.Cleanup(s.Close)
	for i := range 200_000 {
		testexport.Must(s.Append(apir.Entry{
			AgentID: fmt.Sprintf("%s%02d", agentA[:34], rng.IntN(20)), Type: "tool_call",
			InputHash: new(apir.Hash(fmt.Sprint("in", i)).String()), OutputHash: new(apir.Hash(fmt.Sprint("out", i)).String()),
			Summary: new(fmt.Sprintf("Looked up order %d in the café's register", rng.Uint32())),
			Data: fmt.Appendf(nil, `{"tool":"orders.find","confidence":%d.%02d,"usage":{"input_tokens":%d,"output_tokens":%d}}`,
				rng.IntN(100), rng.IntN(100), rng.IntN(9000), rng.IntN(900)),
		}))
	}
	testexport.Must(0, s.Stamp())
	var out bytes.Buffer
	testexport.Must(0, s.Export(&out, apirtest.ExportOptions{}))
	return out.Bytes(), s.Authority.Roots()
}

// BenchmarkExport sets verifying beside its floor: only inflating events.json.
func BenchmarkExport(b *testing.B) {
	data, roots := benchExport(b)
	opts := apir.ExportOptions{Roots: roots}
	z := testexport.Must(zip.NewReader(bytes.NewReader(data), int64(len(data))))
	events := z.File[slices.IndexFunc(z.File, func(f *zip.File) bool { return f.Name == "events.json" })]
	dir := b.TempDir()
	testexport.Must(0, os.CopyFS(dir, z))

	run := func(name string, once func() error) {
		b.Run(name, func(b *testing.B) {
			b.SetBytes(int64(events.UncompressedSize64))
			b.ReportAllocs()
			for b.Loop() {
				if err := once(); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
	run("floor", func() error {
		_, err := io.Copy(io.Discard, flate.NewReader(bufio.NewReaderSize(testexport.Must(events.OpenRaw()), 64<<10)))
		return err
	})
	run("zip", func() error {
		_, err := apir.VerifyExportZip(b.Context(), bytes.NewReader(data), int64(len(data)), opts)
		return err
	})
	run("folder", func() error {
		_, err := apir.VerifyExport(b.Context(), dir, opts)
		return err
	})
}

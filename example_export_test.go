package apir_test

import (
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"log"
	"os"
	"time"

	"github.com/apir/apir"
)

// exampleRoots trusts the authority that stamped the sample files. A real export
// needs no Roots: FreeTSA's is embedded.
func exampleRoots() *x509.CertPool {
	pem, err := os.ReadFile("testdata/vectors/root.pem")
	if err != nil {
		log.Fatal(err)
	}
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(pem)
	return roots
}

func ExampleVerifyExport() {
	ctx := context.Background()
	export, err := apir.VerifyExport(ctx, "testdata/vectors/export.zip", apir.ExportOptions{
		Roots:   exampleRoots(),
		DatedBy: time.Date(2026, 12, 1, 0, 0, 0, 0, time.UTC), // a later stamp could be of a rewrite
	})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(export.Report().Verdict, export.Report().Date)

	for e, err := range export.Entries(ctx) {
		if err != nil {
			log.Fatal(err)
		}
		if !e.Vouched {
			fmt.Println("added after the stamp:", *e.Entry.Summary)
		}
	}
	// Output:
	// Verified 2026-11-11 00:00:00 +0000 UTC
	// added after the stamp: Told the customer
}

func ExampleError() {
	_, err := apir.VerifyExport(context.Background(), "testdata/vectors/export-entry-deleted.zip", apir.ExportOptions{Roots: exampleRoots()})
	fmt.Println(errors.Is(err, apir.ErrTampered))

	if failure, ok := errors.AsType[*apir.Error](err); ok {
		for _, f := range failure.Report.Findings {
			fmt.Println(f.Code, *f.Sequence)
		}
	}
	// Output:
	// true
	// sequence_gap_at 3
	// broken_link_sequences 3
}

func ExampleVerifyChain() {
	entry := apir.Entry{
		AgentID: "0a9e0000-0000-4000-8000-000000000001", Sequence: 1, Type: "registration",
		Time: time.Date(2026, 11, 10, 9, 0, 0, 0, time.UTC),
	}
	var err error
	if entry.ChainHash, err = entry.Hash(); err != nil {
		log.Fatal(err)
	}

	// Anyone can make a chain that agrees with itself. A saved head vouches for one.
	for _, opts := range []apir.ChainOptions{{}, {Heads: []string{entry.ChainHash}}} {
		report, err := apir.VerifyChain([]apir.Entry{entry}, opts)
		fmt.Println(report.Verdict, err)
	}
	// Output:
	// Consistent <nil>
	// Verified <nil>
}

func ExampleCanonicalJSON() {
	text, err := apir.CanonicalJSON([]byte(`{"total":88.00,"id":1e3,"ok":true}`))
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%s\n", text)
	// Output: {"id": 1000, "ok": true, "total": 88.00}
}

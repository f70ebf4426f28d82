// Quickstart logs an agent's tool calls to an APIR that runs in this process,
// stamps, exports and verifies the record, then tampers with it twice and is
// caught both times. It needs no account and no network.
//
// The code to copy is in agent.go.
package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"path/filepath"
	"time"

	"github.com/apir/apir"
	"github.com/apir/apir/apirtest"
)

func main() {
	if err := run(context.Background(), os.Stdout); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, out io.Writer) error {
	srv := apirtest.NewServer()
	defer srv.Close()
	agent := srv.NewAgent("Refund desk")
	spool, err := os.MkdirTemp("", "apir-quickstart-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(spool)

	fmt.Fprintln(out, "1. An agent works, and each tool call lands on its log book.")
	if err := runAgent(ctx, srv.Client(), agent, spool); err != nil {
		return err
	}
	entries := srv.Entries(agent)
	for _, e := range entries {
		fmt.Fprintf(out, "   %d  %.12s  %s\n", e.Sequence, e.ChainHash, *e.Summary)
	}

	fmt.Fprintln(out, "\n2. The log book is timestamped and exported. An auditor checks it offline.")
	receipts, err := readReceipts(filepath.Join(spool, "receipts.jsonl"))
	if err != nil {
		return err
	}
	// The live service needs no Roots: FreeTSA's is built in.
	opts := apir.ExportOptions{Roots: srv.Authority.Roots(), Receipts: receipts}
	export, err := audit(ctx, srv, opts)
	if err != nil {
		return err
	}
	report := export.Report()
	fmt.Fprintf(out, "   Verified: %d entries, dated by the test authority %s UTC\n", report.Chains[0].Entries, report.Date.UTC().Format(time.DateTime))

	// tamper replaces the log book, as only its keeper could, and expects the
	// audit to fail.
	tamper := func(entries []apir.Entry) error {
		if err := srv.Tamper(agent, entries); err != nil {
			return err
		}
		_, err := audit(ctx, srv, opts)
		failure, ok := errors.AsType[*apir.Error](err)
		if !ok || len(failure.Report.Findings) == 0 || failure.Report.Findings[0].Sequence == nil {
			return errors.Join(errors.New("the tampering was not caught"), err)
		}
		f := failure.Report.Findings[0]
		fmt.Fprintf(out, "   Caught at entry %d: %s\n", *f.Sequence, f.Message)
		return nil
	}

	fmt.Fprintln(out, "\n3. Someone rewords the refund's entry.")
	entries[2].Summary = new("Tool refund: denied")
	if err := tamper(entries); err != nil {
		return err
	}

	fmt.Fprintln(out, "\n4. They delete it instead, and stamp what is left. The agent kept its receipts.")
	return tamper(entries[:2])
}

// audit stamps the log books, as APIR does every night, and verifies an export.
func audit(ctx context.Context, srv *apirtest.Server, opts apir.ExportOptions) (*apir.VerifiedExport, error) {
	if err := srv.Stamp(); err != nil {
		return nil, err
	}
	var zip bytes.Buffer
	if err := srv.Export(&zip, apirtest.ExportOptions{}); err != nil {
		return nil, err
	}
	return apir.VerifyExportZip(ctx, bytes.NewReader(zip.Bytes()), int64(zip.Len()), opts)
}

func readReceipts(path string) ([]apir.Receipt, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	return apir.ReadReceipts(f)
}

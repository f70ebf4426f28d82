package aat_test

import (
	"bytes"
	"context"
	"crypto/ed25519"
	"errors"
	"fmt"
	"log"
	"strings"
	"time"

	"github.com/apir/apir"
	"github.com/apir/apir/aat"
)

var (
	ctx                      = context.Background()
	publicKey, privateKey, _ = ed25519.GenerateKey(nil)
	agent                    = aat.Identity{Type: "agent", ID: "agent.payables"}
)

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

// signedTrail returns a trail of two records, and the writer that continues it.
func signedTrail() (*bytes.Buffer, *aat.Writer, []aat.Record) {
	file := new(bytes.Buffer)
	w, err := aat.NewWriter(file, "payables-1", aat.WriterOptions{Signer: privateKey})
	check(err)
	var records []aat.Record
	for _, invoice := range []string{"inv_1", "inv_2"} {
		r, err := w.Append(ctx, aat.Record{
			EventType: "lookup.v1", Actor: agent,
			Action: aat.Action{Operation: "invoice.read", Target: aat.Target{Type: "invoice", ID: invoice}},
		})
		check(err)
		records = append(records, r)
	}
	_, err = w.Checkpoint()
	check(err)
	return file, w, records
}

func Example() {
	var file bytes.Buffer
	w, err := aat.NewWriter(&file, "payables-1", aat.WriterOptions{Signer: privateKey})
	check(err)
	_, err = w.Append(ctx, aat.Record{
		EventType: "lookup.v1",
		Actor:     aat.Identity{Type: "agent", ID: "agent.payables"},
		Action:    aat.Action{Operation: "invoice.read", Target: aat.Target{Type: "invoice", ID: "inv_1"}},
		Outcome:   aat.Outcome{State: aat.Completed},
	})
	check(err)
	_, err = w.Checkpoint()
	check(err)

	report, err := aat.Verify(ctx, &file, aat.Options{PublicKey: publicKey})
	check(err)
	fmt.Println(report.Verdict)
	fmt.Println(report.Summary)
	// Output:
	// Verified
	// An aat-ref-1 audit trail of 1 record in 1 chain.
}

func ExampleVerify() {
	file, _, _ := signedTrail()
	changed := strings.Replace(file.String(), "inv_2", "inv_9", 1)

	report, err := aat.Verify(ctx, strings.NewReader(changed), aat.Options{
		PublicKey: publicKey,
		Catalog: aat.Catalog{
			EventTypes: []string{"lookup.v1"},
			Resolve:    func(_ context.Context, _, id string) (bool, error) { return id == "agent.payables", nil },
		},
	})
	fmt.Println(errors.Is(err, apir.ErrTampered))
	for _, f := range report.Findings {
		fmt.Printf("%s: %s\n", f.Position(), f.Code)
	}
	// Output:
	// true
	// line 2, entry 2, chain payables-1: hash_mismatch
}

// Reserving an approval before acting lets it be used only once.
func ExampleWriter_Append() {
	_, w, _ := signedTrail()
	digest, err := aat.Digest(map[string]string{"invoice": "inv_1", "amount": "120.00"})
	check(err)
	_, err = w.Append(ctx, aat.Record{
		EventType: "approval.v1",
		Actor:     aat.Identity{Type: "human", ID: "usr_70"},
		Approval:  &aat.Approval{ID: "apr_1", Decision: "approved", ParametersDigest: digest, ExpiresAt: time.Now().Add(time.Hour)},
		Outcome:   aat.Outcome{State: aat.Approved},
	})
	check(err)

	for _, request := range []string{"req_1", "req_2"} {
		_, err := w.Append(ctx, aat.Record{
			EventType: "payment.v1",
			Actor:     agent,
			Action:    aat.Action{Operation: "invoice.pay", ParametersDigest: digest},
			Approval:  &aat.Approval{ID: "apr_1"},
			Outcome:   aat.Outcome{State: aat.Reserved, RequestID: request},
		})
		fmt.Println(request, err)
	}
	// Output:
	// req_1 <nil>
	// req_2 apir: aat refused: entry 5, chain payables-1: approval "apr_1" was already used for another execution
}

func ExampleWriter_Rollover() {
	march, w, _ := signedTrail()
	var april bytes.Buffer
	_, err := w.Rollover(ctx, &april, "payables-2", agent, "new month")
	check(err)
	_, err = w.Checkpoint()
	check(err)

	report, err := aat.Verify(ctx, strings.NewReader(march.String()+april.String()), aat.Options{PublicKey: publicKey})
	check(err)
	for _, chain := range report.Chains {
		fmt.Println(chain.ID, chain.Vouched)
	}
	// Output:
	// payables-1 1 to 2
	// payables-2 1
}

func ExampleResume() {
	file, _, _ := signedTrail()
	w, err := aat.Resume(ctx, file, bytes.NewReader(file.Bytes()), aat.WriterOptions{Signer: privateKey})
	check(err)
	r, err := w.Append(ctx, aat.Record{EventType: "restart.v1", Actor: agent})
	check(err)
	fmt.Println(r.ChainID, r.Sequence)
	// Output: payables-1 3
}

func ExampleRecords() {
	file, _, _ := signedTrail()
	for r, err := range aat.Records(ctx, file) {
		check(err)
		fmt.Println(r.Sequence, r.Action.Operation, r.Action.Target.ID)
	}
	// Output:
	// 1 invoice.read inv_1
	// 2 invoice.read inv_2
}

func ExampleExport() {
	file, _, _ := signedTrail()
	var export bytes.Buffer
	check(aat.Export(ctx, &export, file, aat.ExportOptions{
		Exporter: aat.Identity{Type: "human", ID: "usr_70"},
		Signer:   privateKey,
	}))

	report, err := aat.Verify(ctx, &export, aat.Options{PublicKey: publicKey})
	check(err)
	fmt.Println(report.Verdict, report.Facts[:2])
	// Output: Verified [{Records 2 true} {Exported by usr_70 true}]
}

func ExampleRedact() {
	file, w, records := signedTrail()
	_, err := w.Append(ctx, aat.Record{
		Actor: aat.Identity{Type: "human", ID: "usr_70"},
		Tombstone: &aat.Correction{
			Record: records[0].Ref(), Field: "/action/target/id",
			Reason: "erasure request", Authority: "privacy-office", Policy: "retention_2",
		},
	})
	check(err)
	_, err = w.Checkpoint()
	check(err)

	var redacted bytes.Buffer
	trust := aat.Options{PublicKey: publicKey}
	removed, err := aat.Redact(ctx, &redacted, bytes.NewReader(file.Bytes()), trust)
	check(err)
	fmt.Println(removed, strings.Contains(redacted.String(), "inv_1"))
	report, err := aat.Verify(ctx, &redacted, trust)
	check(err)
	fmt.Println(report.Verdict)
	// Output:
	// 1 false
	// Verified
}

package korg_test

import (
	"bytes"
	"context"
	"crypto/ed25519"
	"errors"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"strings"

	"github.com/apir/apir"
	"github.com/apir/apir/korg"
)

// sampleLedger returns a ledger of two events, and its tip.
func sampleLedger() ([]byte, korg.Tip) {
	var ledger bytes.Buffer
	w := must(korg.NewWriter(&ledger, korg.WriterOptions{}))
	prompt := must(w.Append(korg.Call{Agent: "agent:demo", Tool: "user_prompt", Success: true}))
	tip := must(w.Append(korg.Call{
		Agent: "agent:demo", Tool: "Edit", Args: map[string]string{"file_path": "main.go"},
		Success: true, TriggeredBy: prompt.SeqID,
	}))
	return ledger.Bytes(), tip
}

func ExampleVerify() {
	ctx := context.Background()
	ledger, tip := sampleLedger()

	report, err := korg.Verify(ctx, bytes.NewReader(ledger), korg.Options{})
	fmt.Println(report.Verdict, err)

	saved := korg.Options{Heads: []string{tip.Hash}}
	report, err = korg.Verify(ctx, bytes.NewReader(ledger), saved)
	fmt.Println(report.Verdict, err)

	changed := bytes.Replace(ledger, []byte("main.go"), []byte("demo.go"), 1)
	report, err = korg.Verify(ctx, bytes.NewReader(changed), saved)
	fmt.Println(report.Verdict, errors.Is(err, apir.ErrTampered), report.Findings[0].Position())
	// Output:
	// Consistent <nil>
	// Verified <nil>
	// Failed true line 2, entry 2
}

func ExampleEvents() {
	ledger, _ := sampleLedger()
	for e, err := range korg.Events(context.Background(), bytes.NewReader(ledger)) {
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println(e.SeqID, e.Tool, e.Args)
	}
	// Output:
	// 1 user_prompt {}
	// 2 Edit {"file_path":"main.go"}
}

func ExampleNewWriter() {
	w, err := korg.NewWriter(os.Stdout, korg.WriterOptions{})
	if err != nil {
		log.Fatal(err)
	}
	if _, err := w.Append(korg.Call{Agent: "a", Tool: "ask", Args: map[string]float64{"temperature": 0.7}}); err != nil {
		log.Fatal(err)
	}
	// Output:
	// {"args":{"temperature":"0.7"},"duration_ms":0,"payload_refs":[],"prev_hash":"0000000000000000000000000000000000000000000000000000000000000000","result":{},"schema_version":"1.0","seq_id":1,"source_agent":"a","success":false,"tool_name":"ask","entry_hash":"ac0094e7368540f7211d00a1b0ed3ca995ffb0296170e1003f44763c9b0aedc2"}
}

func ExampleOpen() {
	ctx := context.Background()
	dir := must(os.MkdirTemp("", "korg"))
	defer os.RemoveAll(dir)

	for range 2 { // two runs of a program
		ledger, err := korg.Open(ctx, filepath.Join(dir, "ledger.jsonl"), korg.WriterOptions{})
		if err != nil {
			log.Fatal(err)
		}
		tip, err := ledger.Append(ctx, korg.Call{Agent: "agent:demo", Tool: "Bash", Success: true})
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println("wrote event", tip.SeqID)
		ledger.Close()
	}
	// Output:
	// wrote event 1
	// wrote event 2
}

func ExampleLedger_Sink() {
	ctx := context.Background()
	dir := must(os.MkdirTemp("", "korg"))
	defer os.RemoveAll(dir)
	path := filepath.Join(dir, "ledger.jsonl")
	public, private, _ := ed25519.GenerateKey(nil)

	ledger, err := korg.Open(ctx, path, korg.WriterOptions{SigningKey: private})
	if err != nil {
		log.Fatal(err)
	}
	defer ledger.Close()
	shout := apir.WrapTool(ledger.Sink("agent:demo"), "shout", func(_ context.Context, text string) (string, error) {
		return strings.ToUpper(text), nil
	})
	fmt.Println(shout(ctx, "hello"))

	report, err := korg.Verify(ctx, bytes.NewReader(must(os.ReadFile(path))), korg.Options{PublicKey: public})
	fmt.Println(report.Verdict, report.Summary, err)
	// Output:
	// HELLO <nil>
	// Verified A korg ledger of 1 event. <nil>
}

func ExampleWriteReceipt() {
	ctx := context.Background()
	ledger, _ := sampleLedger()
	public, private, _ := ed25519.GenerateKey(nil)

	var receipt bytes.Buffer
	err := korg.WriteReceipt(ctx, &receipt, bytes.NewReader(ledger), korg.ReceiptOptions{SigningKey: private})
	if err != nil {
		log.Fatal(err)
	}
	report, err := korg.Verify(ctx, &receipt, korg.Options{PublicKey: public})
	fmt.Println(report.Verdict, report.Summary, err)
	// Output: Verified A korg receipt of 2 events. <nil>
}

func ExampleWriteCertificate() {
	ctx := context.Background()
	ledger, tip := sampleLedger()
	public, private, _ := ed25519.GenerateKey(nil)

	var certificate bytes.Buffer
	err := korg.WriteCertificate(ctx, &certificate, bytes.NewReader(ledger), korg.CertificateOptions{
		Claim: "Fixed the build.", Issuer: "agent:demo", SigningKey: private,
		Source: korg.Options{Heads: []string{tip.Hash}},
	})
	if err != nil {
		log.Fatal(err)
	}
	report, err := korg.Verify(ctx, &certificate, korg.Options{PublicKey: public, Certificate: true})
	if err != nil {
		log.Fatal(err)
	}
	for _, fact := range report.Facts {
		if fact.Name == "Claim" || fact.Name == "Files" {
			fmt.Println(fact.Name, fact.Value, fact.Verified)
		}
	}
	// Output:
	// Claim Fixed the build. true
	// Files main.go true
}

func ExampleTip_Anchor() {
	ledger, tip := sampleLedger()

	// After committing a line that holds tip.Hash:
	var sidecar bytes.Buffer
	if err := korg.WriteAnchors(&sidecar, tip.Anchor("https://example.com/anchors.git", "4f1c2ab")); err != nil {
		log.Fatal(err)
	}

	anchors, err := korg.ReadAnchors(&sidecar)
	if err != nil {
		log.Fatal(err)
	}
	cut, _, _ := bytes.Cut(ledger, []byte("\n"))
	report, _ := korg.Verify(context.Background(), bytes.NewReader(cut), korg.Options{Anchors: anchors})
	fmt.Println(report.Verdict, report.Findings[0].Code)
	// Output: Failed anchor_mismatch
}

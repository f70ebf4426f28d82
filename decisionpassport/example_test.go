package decisionpassport_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"strings"

	"github.com/apir/apir"
	"github.com/apir/apir/decisionpassport"
)

func bundleText() string {
	data, err := os.ReadFile("testdata/bundle.json")
	if err != nil {
		log.Fatal(err)
	}
	return string(data)
}

// Write a bundle, keep its head elsewhere, and verify it against that head.
func Example() {
	bundle := decisionpassport.NewBundle("refund-1042")
	for _, entry := range []decisionpassport.Entry{{
		ActorID: "support-agent", ActorType: decisionpassport.AIAgent, ActionType: decisionpassport.AIRecommendation,
		Payload: map[string]any{"action": "refund", "amount": 59.9},
	}, {
		ActorID: "reviewer-7", ActorType: decisionpassport.Human, ActionType: decisionpassport.HumanApprovalGranted,
	}, {
		ActorID: "payments", ActorType: decisionpassport.System, ActionType: decisionpassport.ExecutionSucceeded,
	}} {
		if _, err := bundle.Append(entry); err != nil {
			log.Fatal(err)
		}
	}
	var file bytes.Buffer
	if err := bundle.Write(&file); err != nil {
		log.Fatal(err)
	}
	head := bundle.Manifest.ChainHash

	result, err := decisionpassport.Verify(context.Background(), &file, decisionpassport.Options{Heads: []string{head}})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(result.Report.Verdict, result.Status, result.Authorization)
	// Output: Verified PASS AUTHORIZED
}

// Each finding explains its tamper.
func ExampleVerify() {
	tampered := strings.Replace(bundleText(), "59.9", "599", 1)
	result, err := decisionpassport.Verify(context.Background(), strings.NewReader(tampered), decisionpassport.Options{})
	if errors.Is(err, apir.ErrTampered) {
		fmt.Println(result.Code, "at", result.Location)
		fmt.Println(result.Report.Findings[0].Message)
	}
	// Output:
	// HASH_MISMATCH at $.passport_records[0].payload_hash
	// the record's payload, or the hash stored for it, was changed after the record was written
}

func ExampleRecords() {
	for record, err := range decisionpassport.Records(context.Background(), strings.NewReader(bundleText())) {
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println(record.Timestamp, record.ActorID, record.ActionType)
	}
	// Output:
	// 2026-03-02T09:00:00.000Z support-agent AI_RECOMMENDATION
	// 2026-03-02T09:01:00.000Z reviewer-7 HUMAN_APPROVAL_GRANTED
	// 2026-03-02T09:02:00.000Z payments EXECUTION_PENDING
	// 2026-03-02T09:03:00.000Z payments EXECUTION_SUCCEEDED
}

func ExampleCallTool() {
	login := func(_ context.Context, user string) (map[string]string, error) {
		return map[string]string{"user": user, "access_token": "s3cret"}, nil
	}
	call := decisionpassport.ToolCall{
		Name: "login", ActorID: "support-agent",
		Authorization: decisionpassport.Authorization{Approved: true, PolicyVersion: "v3"},
		Output:        &decisionpassport.Redaction{},
		Save: func(_ context.Context, receipt *decisionpassport.Receipt) error {
			fmt.Println(receipt.Status, len(receipt.Bundle.Records), "records", receipt.Output)
			return receipt.Bundle.Write(io.Discard) // a file, in earnest
		},
	}
	if _, err := decisionpassport.CallTool(context.Background(), call, "u-17", login); err != nil {
		log.Fatal(err)
	}
	// Output: SUCCESS 4 records {"access_token":"[REDACTED]","user":"u-17"}
}

func ExampleClassify() {
	good := bundleText()
	var results []*decisionpassport.Result
	for _, text := range []string{good, strings.Replace(good, "tr-88", "tr-89", 1), "{}"} {
		result, _ := decisionpassport.Verify(context.Background(), strings.NewReader(text), decisionpassport.Options{})
		results = append(results, result)
	}
	summary := decisionpassport.Classify(results)
	fmt.Println(summary.FailedIndices, summary.ByClass["HASH_MISMATCH"], summary.ByClass["MALFORMED_BUNDLE"])
	// Output: [1 2] 1 1
}

// A revocation is under no hash, so only an earlier copy shows that it is gone.
func ExampleDiff() {
	earlier, err := decisionpassport.ReadBundle(context.Background(), strings.NewReader(bundleText()))
	if err != nil {
		log.Fatal(err)
	}
	later := *earlier
	earlier.Status = "REVOKED"

	for _, change := range decisionpassport.Diff(earlier, &later).Changes {
		fmt.Println(change.Path, change.Before, change.After)
	}
	// Output: passport_status "REVOKED" "ACTIVE"
}

func ExampleAutonomousPayload() {
	record, err := decisionpassport.NewBundle("").Append(decisionpassport.Entry{
		ActorID: "arm-3", ActorType: decisionpassport.AIAgent, ActionType: decisionpassport.AIRecommendation,
		Payload: decisionpassport.AutonomousPayload{
			Phase:          "REQUESTED",
			Action:         decisionpassport.AutonomousAction{Name: "weld"},
			SafetyEnvelope: decisionpassport.SafetyEnvelope{MaxSpeed: new(0.5)},
		},
	})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(record.Payload)
	// Output: {"tool_call_phase":"REQUESTED","action":{"name":"weld"},"safetyEnvelope":{"maxSpeed":0.5}}
}

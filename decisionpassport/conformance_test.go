package decisionpassport_test

import (
	"bytes"
	"context"
	"errors"
	"os"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/google/go-cmp/cmp"

	dp "github.com/apir/apir/decisionpassport"
	"github.com/apir/apir/internal/testenv"
)

func upstreamFile(t *testing.T, name string) []byte {
	t.Helper()
	data, err := os.ReadFile(testenv.Conformance(t, "decision-passport", name))
	if err != nil {
		t.Fatal(err)
	}
	return data
}

func TestConformanceVerdicts(t *testing.T) {
	rows := strings.Split(strings.TrimSpace(string(upstreamFile(t, "expected.tsv"))), "\n")[1:]
	for _, row := range rows {
		col := strings.Split(row, "\t")
		if res := verify(t, upstreamFile(t, col[0])); res.Status != strings.ToUpper(col[2]) || res.Code != col[3] {
			t.Errorf("%s: got %s %s, want %s %s", col[0], res.Status, res.Code, col[2], col[3])
		}
	}
}

func TestConformanceGoldenOutputs(t *testing.T) {
	compared := 0
	compare := func(fixture string, want map[string]string) {
		got := decode[map[string]any](t, encode(t, verify(t, upstreamFile(t, "fixtures/"+fixture))))
		got["verdict"] = map[any]string{"PASS": "VALID", "FAIL": "INVALID"}[got["status"]]
		for name, value := range want {
			if compared++; got[name] != value {
				t.Errorf("%s: %s is %v, want %s", fixture, name, got[name], value)
			}
		}
	}

	golden := decode[struct {
		Fixtures map[string]map[string]map[string]string `json:"fixtures"`
	}](t, upstreamFile(t, "fixtures/verifier-golden-outputs.json"))
	for fixture, outputs := range golden.Fixtures {
		compare(fixture, outputs["typescript"])
	}

	manifest := decode[struct {
		Fixtures []map[string]string `json:"fixtures"`
	}](t, upstreamFile(t, "fixtures/conformance-manifest.json"))
	for _, entry := range manifest.Fixtures {
		want := map[string]string{"failure_class": entry["failure_class"]}
		for key, value := range entry {
			if name, ok := strings.CutPrefix(key, "expected_"); ok {
				want[name] = value
			}
		}
		compare(entry["fixture"], want)
	}
	if compared < 200 {
		t.Errorf("only %d values were compared", compared)
	}
}

// What was read is written back with the same hashes and the same result.
func TestConformanceRoundTrip(t *testing.T) {
	for _, name := range []string{"valid-bundle", "compatible-optional-metadata", "passport-superseded", "tampered-bundle"} {
		data := upstreamFile(t, "fixtures/"+name+".json")
		if diff := cmp.Diff(decode[any](t, data), decode[any](t, written(t, readBundle(t, data)))); diff != "" {
			t.Errorf("%s: %s", name, diff)
		}
	}
}

func TestConformanceTypesHoldEveryMember(t *testing.T) {
	holds := func(data []byte, typed any) {
		t.Helper()
		if err := json.Unmarshal(data, typed, json.RejectUnknownMembers(true)); err != nil {
			t.Error(err)
		}
	}
	holds(upstreamFile(t, "fixtures/decision-trail-valid.json"), new(dp.Trail))
	holds(upstreamFile(t, "fixtures/runtime-claim-valid.json"), new(dp.Claim))
	holds(upstreamFile(t, "fixtures/outcome-success.json"), new(dp.Outcome))
	for _, name := range []string{"safety-blocked-action", "safety-denied-action", "simulation-mismatch", "valid-warehouse-robot-action"} {
		for _, r := range readBundle(t, upstreamFile(t, "fixtures/autonomous/"+name+".json")).Records {
			var p dp.AutonomousPayload
			holds(r.Payload, &p)
			// An incident of null is the one thing that is not written back.
			want := jsontext.Value(bytes.Replace(r.Payload, []byte(`"incident":null,`), nil, 1))
			if hash(t, p) != hash(t, want) {
				t.Errorf("%s: got %s, want %s", name, encode(t, p), want)
			}
		}
	}
}

func TestConformanceReceipts(t *testing.T) {
	for name, c := range map[string]struct {
		call      dp.ToolCall
		err       error
		cancelled bool
	}{
		"success": {call: dp.ToolCall{
			Name: "send_email", Version: "1.0.0", Provider: "local-smtp",
			Authorization: dp.Authorization{Approved: true, PolicyVersion: "policy-v1"},
		}},
		"denied": {call: dp.ToolCall{Name: "delete_production_table", Version: "1.0.0"}},
		"failed": {err: errors.New("Document not found: invalid"), call: dp.ToolCall{
			Name: "analyze_document", Version: "2.0.0", KeepErrorText: true,
			Authorization: dp.Authorization{Approved: true, PolicyVersion: "policy-v2"},
		}},
		"aborted": {cancelled: true, call: dp.ToolCall{Name: "long_running_export", Authorization: dp.Authorization{Approved: true}}},
	} {
		want := readBundle(t, upstreamFile(t, "examples/tool-call-wrapper/"+name+".bundle.json"))
		c.call.ActorID, c.call.ReceiptID = want.Records[0].ActorID, want.Manifest.ChainID
		c.call.Authorization.Reason, _ = decode[object](t, want.Records[1].Payload)["reason"].(string)
		ctx, cancel := context.WithCancel(t.Context())
		if c.cancelled {
			cancel()
		}
		got, _ := callTool(ctx, t, c.call, func() (any, error) { return nil, c.err })
		cancel()

		outline := func(b *dp.Bundle) (rows [][]any) {
			for _, r := range b.Records {
				p := decode[object](t, r.Payload)
				for _, varies := range []string{"input_hash", "output_hash", "duration_ms"} {
					_, p[varies] = p[varies]
				}
				rows = append(rows, []any{r.ActorID, r.ActorType, r.ActionType, p})
			}
			return rows
		}
		if diff := cmp.Diff(outline(want), outline(got.Bundle)); diff != "" {
			t.Errorf("%s: %s", name, diff)
		}
	}
}

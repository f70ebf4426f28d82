package decisionpassport_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"runtime"
	"strings"
	"testing"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/apir/apir"
	dp "github.com/apir/apir/decisionpassport"
)

func approvedCall() dp.ToolCall {
	return dp.ToolCall{Name: "search", ActorID: "agent", Authorization: dp.Authorization{Approved: true}}
}

// callTool makes a call whose input is "canary", and checks that it leaves one
// receipt that verifies. A panic is returned as an error.
func callTool(ctx context.Context, t *testing.T, call dp.ToolCall, tool func() (any, error)) (receipt *dp.Receipt, err error) {
	t.Helper()
	saves := 0
	call.Save = func(ctx context.Context, r *dp.Receipt) error {
		receipt, saves = r, saves+1
		return ctx.Err()
	}
	done := make(chan struct{})
	go func() {
		defer close(done)
		defer func() {
			if p := recover(); p != nil {
				err = p.(error)
			}
		}()
		_, err = dp.CallTool(ctx, call, "canary", func(context.Context, string) (any, error) { return tool() })
	}()
	<-done
	if saves != 1 {
		t.Fatalf("%d receipts were saved, with error %v", saves, err)
	}
	if r := verify(t, written(t, receipt.Bundle), receipt.Bundle.Manifest.ChainHash).Report; r.Verdict != apir.Verified {
		t.Fatalf("got %+v", r.Findings)
	}
	return receipt, err
}

func TestCallTool(t *testing.T) {
	const ran = "AI_RECOMMENDATION POLICY_APPROVAL_GRANTED EXECUTION_PENDING "
	failure, approved := errors.New("no canary found"), dp.Authorization{Approved: true}
	var cancel context.CancelFunc
	for name, c := range map[string]struct {
		auth      dp.Authorization
		cancelled bool
		tool      func() (any, error) // nil if it must not run
		err       error
		want      string
	}{
		"success":            {approved, false, func() (any, error) { return "canary\xff", nil }, nil, "SUCCESS " + ran + "EXECUTION_SUCCEEDED"},
		"success, cancelled": {approved, false, func() (any, error) { cancel(); return nil, nil }, nil, "SUCCESS " + ran + "EXECUTION_SUCCEEDED"},
		"unhashable output":  {approved, false, func() (any, error) { return object{"canary": func() {}}, nil }, dp.ErrNoReceipt, "SUCCESS " + ran + "EXECUTION_SUCCEEDED"},
		"output that panics": {approved, false, func() (any, error) { return explosive{}, nil }, dp.ErrNoReceipt, "SUCCESS " + ran + "EXECUTION_SUCCEEDED"},
		"failure":            {approved, false, func() (any, error) { return nil, failure }, failure, "FAILED " + ran + "EXECUTION_FAILED"},
		"its own timeout":    {approved, false, func() (any, error) { return nil, context.DeadlineExceeded }, context.DeadlineExceeded, "FAILED " + ran + "EXECUTION_FAILED"},
		"panic":              {approved, false, func() (any, error) { panic(failure) }, failure, "FAILED " + ran + "EXECUTION_FAILED"},
		"exit":               {approved, false, func() (any, error) { runtime.Goexit(); return nil, nil }, nil, "FAILED " + ran + "EXECUTION_FAILED"},
		"cancelled midway":   {approved, false, func() (any, error) { cancel(); return nil, failure }, failure, "ABORTED " + ran + "EXECUTION_ABORTED"},
		"abort error":        {approved, false, func() (any, error) { return nil, fmt.Errorf("canary: %w", context.Canceled) }, context.Canceled, "ABORTED " + ran + "EXECUTION_ABORTED"},
		"cancelled before":   {dp.Authorization{Approved: true, Type: "human"}, true, nil, context.Canceled, "ABORTED AI_RECOMMENDATION HUMAN_APPROVAL_GRANTED EXECUTION_ABORTED"},
		"denied by default":  {dp.Authorization{}, false, nil, apir.ErrDenied, "DENIED AI_RECOMMENDATION POLICY_EXCEPTION"},
		"denied, cancelled":  {dp.Authorization{Type: "human"}, true, nil, apir.ErrDenied, "DENIED AI_RECOMMENDATION HUMAN_APPROVAL_REJECTED"},
	} {
		t.Run(name, func(t *testing.T) {
			var ctx context.Context
			ctx, cancel = context.WithCancel(t.Context())
			defer cancel()
			if c.cancelled {
				cancel()
			}
			if c.tool == nil {
				c.tool = func() (any, error) { t.Error("the tool ran"); return nil, nil }
			}
			call := approvedCall()
			call.Authorization = c.auth
			r, err := callTool(ctx, t, call, c.tool)
			got := r.Status
			for _, record := range r.Bundle.Records {
				got += " " + string(record.ActionType)
			}
			if got != c.want || !errors.Is(err, c.err) || r.InputHash != apir.Hash(`"canary"`).String() {
				t.Errorf("got %s, with error %v and input %s", got, err, r.InputHash)
			}
			if noReceipt := errors.Is(err, dp.ErrNoReceipt); noReceipt != errors.Is(c.err, dp.ErrNoReceipt) || noReceipt && strings.Contains(err.Error(), "canary") {
				t.Errorf("got %v", err)
			}
			if text := encode(t, r); bytes.Contains(text, []byte("canary")) {
				t.Errorf("the receipt leaks: %s", text)
			}
		})
	}
}

type explosive struct{}

func (explosive) MarshalJSON() ([]byte, error) { panic("canary") }

func TestErrorText(t *testing.T) {
	for text, want := range map[string]string{
		"":                              "",
		"bad \xff":                      "bad \ufffd",
		strings.Repeat("😀", 256):        strings.Repeat("😀", 256),
		strings.Repeat("é", 513):        strings.Repeat("é", 512) + " [truncated]",
		strings.Repeat("a", 511) + "😀b": strings.Repeat("a", 511) + " [truncated]",
	} {
		for keep, message := range map[bool]string{true: want, false: "[REDACTED]"} {
			call := approvedCall()
			call.KeepErrorText = keep
			r, _ := callTool(t.Context(), t, call, func() (any, error) { return nil, errors.New(text) })
			p := decode[object](t, r.Bundle.Records[3].Payload)
			sum := apir.Hash(`{"message":"` + want + `","name":"Error"}`).String()
			if p["error_message"] != message || p["error_hash"] != sum || r.ErrorHash != sum {
				t.Errorf("%q: got %v", text, p)
			}
		}
	}
}

func TestRedaction(t *testing.T) {
	out := jsontext.Value(`{"API_Key":{"a":1},"list":[{"token":2,"tokens":3},[]],"PIN":4,"id":9007199254740993}`)
	for want, redaction := range map[string]*dp.Redaction{
		"": nil,
		`{"API_Key":"[REDACTED]","list":[{"token":"[REDACTED]","tokens":3},[]],"PIN":4,"id":9007199254740993}`:            {},
		`{"API_Key":"[REDACTED]","list":[{"token":"[REDACTED]","tokens":3},[]],"PIN":"[REDACTED]","id":9007199254740993}`: {Names: []string{"Pin"}},
		`{"API_Key":{"a":1},"list":[{"token":2,"tokens":3},[]],"PIN":"[REDACTED]","id":9007199254740993}`:                 {Names: []string{"pin"}, OnlyNames: true},
	} {
		call := approvedCall()
		call.Output = redaction
		r, err := callTool(t.Context(), t, call, func() (any, error) { return out, nil })
		if err != nil || string(r.Output) != want || r.OutputHash != hash(t, out) {
			t.Errorf("got %s, %v\nwant %s", r.Output, err, want)
		}
	}
}

func TestCallToolReportsALostReceipt(t *testing.T) {
	full, failure := errors.New("disk full"), errors.New("tool failed")
	call := approvedCall()
	call.Save = func(context.Context, *dp.Receipt) error { return full }
	out, err := dp.CallTool(t.Context(), call, 1, func(context.Context, int) (int, error) { return 2, failure })
	if out != 2 || !errors.Is(err, full) || !errors.Is(err, failure) || !errors.Is(err, dp.ErrNoReceipt) {
		t.Errorf("got %d, %v", out, err)
	}
}

func TestCallToolRefusesBeforeRunning(t *testing.T) {
	for name, edit := range map[string]func(*dp.ToolCall, *any){
		"no Save":            func(c *dp.ToolCall, _ *any) { c.Save = nil },
		"no name":            func(c *dp.ToolCall, _ *any) { c.Name = "" },
		"actor type":         func(c *dp.ToolCall, _ *any) { c.ActorType = "robot" },
		"authorization type": func(c *dp.ToolCall, _ *any) { c.Authorization.Type = "Human" },
		"reason":             func(c *dp.ToolCall, _ *any) { c.Authorization.Reason = "\xff" },
		"input":              func(_ *dp.ToolCall, in *any) { *in = make(chan int) },
	} {
		var in any
		call := approvedCall()
		call.Save = func(context.Context, *dp.Receipt) error { t.Errorf("%s: a receipt was saved", name); return nil }
		edit(&call, &in)
		if _, err := dp.CallTool(t.Context(), call, in, func(context.Context, any) (int, error) {
			t.Errorf("%s: the tool ran", name)
			return 0, nil
		}); err == nil {
			t.Errorf("%s: no error", name)
		}
	}
}

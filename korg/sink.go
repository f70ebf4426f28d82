package korg

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/apir/apir"
)

// sinkPatience is how long a sink waits for the ledger's other writers.
const sinkPatience = time.Minute

// Sink returns an [apir.Sink] that appends to the ledger in agent's name, so
// that [apir.WrapTool] and [apir.WrapTransport] work without an APIR account.
// Record returns once the event is on disk. It ignores cancellation, and waits
// up to a minute for other writers.
//
// Each event becomes a flat one. Its tool_name is the tool's name for a tool
// call, and otherwise the event's type. Its args hold type, summary, time, data
// and input_sha256, and its result holds output_sha256. Success is false for an
// error event, and for a call that failed or was denied.
func (l *Ledger) Sink(agent string) apir.Sink { return sink{l, agent} }

type sink struct {
	ledger *Ledger
	agent  string
}

type sinkArgs struct {
	Type    apir.EventType `json:"type"`
	Summary string         `json:"summary"`
	Time    time.Time      `json:"time"`
	Data    jsontext.Value `json:"data,omitzero"`
	Input   string         `json:"input_sha256,omitzero"`
}

type sinkResult struct {
	Output string `json:"output_sha256,omitzero"`
}

func (s sink) Record(ctx context.Context, e apir.Event) error {
	if e.Type == "" {
		return errors.New("korg: the event has no Type")
	}
	data, err := toValue(e.Data)
	if err != nil {
		return fmt.Errorf("korg: %w", marshalError(err))
	}
	args := sinkArgs{Type: e.Type, Summary: e.Summary, Time: time.Now().UTC(), Input: e.Input.String()}
	if !data.Null() {
		args.Data = data.JSON()
	}
	call := Call{
		Agent: s.agent, Tool: string(e.Type), Args: args, Result: sinkResult{e.Output.String()},
		Success: e.Type != apir.EventError, Duration: duration(data.Get("duration_ms")),
	}
	if tool := text(data, "tool"); tool != "" && e.Type == apir.EventToolCall {
		call.Tool = tool
	}
	switch apir.Outcome(text(data, "outcome")) {
	case apir.OutcomeError, apir.OutcomeCancelled, apir.OutcomePanic, apir.OutcomeExited, apir.OutcomeDenied:
		call.Success = false
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), sinkPatience)
	defer cancel()
	_, err = s.ledger.Append(ctx, call)
	return err
}

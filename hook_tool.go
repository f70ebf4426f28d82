package apir

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"reflect"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	jsonv1 "github.com/go-json-experiment/json/v1"
	"github.com/google/uuid"

	"github.com/apir/apir/internal/canon"
)

// An Outcome is how a recorded call ended.
type Outcome string

// The outcomes of a call.
const (
	OutcomeSuccess   Outcome = "success"
	OutcomeError     Outcome = "error"
	OutcomeCancelled Outcome = "cancelled" // it failed after its context ended
	OutcomePanic     Outcome = "panic"
	OutcomeExited    Outcome = "exited"  // it called runtime.Goexit
	OutcomeDenied    Outcome = "denied"  // a gate refused it, and it did not run
	OutcomeStarted   Outcome = "started" // it is about to run; a later event ends it
)

// A ToolCall is the Data of each event that [WrapTool] records.
type ToolCall struct {
	Tool       string  `json:"tool"`
	Outcome    Outcome `json:"outcome"`
	DurationMS int64   `json:"duration_ms"`
	// CallID pairs a started event with the one that ends the call.
	CallID string `json:"call_id,omitempty"`
	// Reason is the code of the first finding, if a gate gave an [*Error].
	Reason string `json:"reason,omitempty"`
	// Error is what [ToolOptions.ErrorText] gave. It and Tool are cut to 200 bytes,
	// and their control characters escaped.
	Error string `json:"error,omitempty"`
	// Unhashed names what [ToolBytes] could not encode: "input", "output".
	Unhashed []string `json:"unhashed,omitempty"`
}

// ToolOptions adjust [WrapTool]. Its functions are called on the caller's
// goroutine, so concurrently if the tool is.
type ToolOptions[In any] struct {
	// Gate is asked before each call. If it returns an error, the tool does not
	// run, the denial is recorded, and the caller gets that error.
	Gate func(context.Context, In) error
	// RecordFirst stores a started event, with the input's hash, before each
	// call. If that fails, the tool does not run and the caller gets the error.
	RecordFirst bool
	// ErrorText says what to put on the record, in clear and for good, about an
	// error from the tool or a gate. By default nothing: errors quote prompts.
	ErrorText func(error) string
	// OnError is told when an event cannot be recorded, or a value cannot be
	// hashed, and the caller does not get that error. The default logs to
	// [slog.Default] at level Error.
	OnError func(error)
}

// WrapTool returns a function that calls tool and records each call:
//
//	search = apir.WrapTool(rec, "search", search)
//
// The event is a tool_call whose Data is a [ToolCall], and whose hashes are
// those of [ToolBytes]: of the input as it was before the tool could change it,
// and of the output, unless that is the zero value beside an error. A denial is
// a decision event, and a start is an input event.
//
// The tool's results, panics and runtime.Goexit reach the caller unchanged. A
// failure to record goes to OnError and not to the caller, who might otherwise
// repeat an action that has taken place; see RecordFirst for the stricter way.
//
// Given several options, every Gate must pass, and of the other functions the
// last is used. The result is safe for concurrent use if tool is.
func WrapTool[C context.Context, In, Out any](sink Sink, name string, tool func(C, In) (Out, error), opts ...ToolOptions[In]) func(C, In) (Out, error) {
	hook := toolHook{sink: sink, onError: logUnrecorded}
	var gates []func(context.Context, In) error
	name, recordFirst := recordable(name), false
	for _, o := range opts {
		if o.Gate != nil {
			gates = append(gates, o.Gate)
		}
		if o.ErrorText != nil {
			hook.errorText = o.ErrorText
		}
		if o.OnError != nil {
			hook.onError = o.OnError
		}
		recordFirst = recordFirst || o.RecordFirst
	}

	return func(ctx C, in In) (out Out, err error) {
		run := toolRun{toolHook: &hook, call: ToolCall{Tool: name}}
		var unhashed error
		if run.input, unhashed = run.hash("input", in); unhashed != nil && !recordFirst {
			hook.onError(unhashed)
		}
		// Every way out of here leaves one event, but for a refused start.
		refused := false
		defer func() {
			if refused {
				return
			}
			panicked := recover()
			if run.call.Outcome == "" {
				run.call.Outcome = unreturned(panicked)
			}
			run.finish(ctx, err)
			if panicked != nil {
				panic(panicked)
			}
		}()

		for _, gate := range gates {
			if err = gate(ctx, in); err != nil {
				run.call.Outcome = OutcomeDenied
				return out, err
			}
		}
		if recordFirst {
			if err = unhashed; err == nil {
				err = run.recordStart(ctx)
			}
			if refused = err != nil; refused {
				return out, fmt.Errorf("%w, so the tool did not run", err)
			}
		}

		run.start = time.Now()
		out, err = tool(ctx, in)
		run.call.Outcome = outcomeOf(ctx, err)
		if err == nil || !reflect.ValueOf(&out).Elem().IsZero() {
			if run.output, unhashed = run.hash("output", out); unhashed != nil {
				hook.onError(unhashed)
			}
		}
		return out, err
	}
}

type toolHook struct {
	sink      Sink
	errorText func(error) string
	onError   func(error)
}

// A toolRun is one call of a wrapped tool.
type toolRun struct {
	*toolHook
	call          ToolCall
	start         time.Time
	input, output Digest
}

func (r *toolRun) hash(what string, v any) (Digest, error) {
	text, err := ToolBytes(v)
	if err != nil {
		r.call.Unhashed = append(r.call.Unhashed, what)
		return Digest{}, fmt.Errorf("apir: hashing the %s of tool %q: %w", what, r.call.Tool, err)
	}
	return Hash(text), nil
}

func (r *toolRun) recordStart(ctx context.Context) error {
	r.call.CallID = uuid.NewString()
	call := r.call
	call.Outcome = OutcomeStarted
	return r.record(ctx, EventInput, call)
}

func (r *toolRun) finish(ctx context.Context, err error) {
	if !r.start.IsZero() {
		r.call.DurationMS = time.Since(r.start).Milliseconds()
	}
	kind := EventToolCall
	if r.call.Outcome == OutcomeDenied {
		kind = EventDecision
		if e, ok := errors.AsType[*Error](err); ok && len(e.Report.Findings) > 0 {
			r.call.Reason = recordable(e.Report.Findings[0].Code)
		}
	}
	defer func() { // also if errorText panics
		if err := r.record(ctx, kind, r.call); err != nil {
			r.onError(err)
		}
	}()
	if err != nil && r.errorText != nil {
		r.call.Error = recordable(r.errorText(err))
	}
}

func (r *toolRun) record(ctx context.Context, kind EventType, call ToolCall) error {
	err := r.sink.Record(context.WithoutCancel(ctx), Event{
		Type: kind, Summary: "Tool " + canon.Clip(call.Tool) + ": " + string(call.Outcome),
		Input: r.input, Output: r.output, Data: call,
	})
	if err != nil {
		return fmt.Errorf("apir: recording tool %q (%s): %w", call.Tool, call.Outcome, err)
	}
	return nil
}

// recordable shortens and escapes text, so that none that APIR would refuse
// costs an event.
func recordable(text string) string { return canon.Printable(canon.Clip(text)) }

// outcomeOf is the outcome of a call that returned.
func outcomeOf(ctx context.Context, err error) Outcome {
	switch {
	case err == nil:
		return OutcomeSuccess
	case ctx.Err() != nil:
		return OutcomeCancelled
	}
	return OutcomeError
}

// unreturned is the outcome of a call that did not return, given what recover
// gave.
func unreturned(panicked any) Outcome {
	if panicked != nil {
		return OutcomePanic
	}
	return OutcomeExited
}

func logUnrecorded(err error) {
	slog.Error("apir: a call is not fully on the record", "error", err)
}

// ToolBytes returns the bytes that [WrapTool] hashes for an input or output.
// Keep them, or the value, to show later what a hash stands for. The encoding
// does not change between releases:
//
//   - a string or a []byte is its own bytes;
//   - anything else is the JSON that encoding/json gives for it, in the form of
//     RFC 8785 (names sorted, no white space, the fewest escapes), except that
//     numbers keep their digits, so that two large ids never hash alike.
//
// What JSON cannot hold whole is an error: a channel, a function, NaN, a cycle,
// invalid UTF-8, a repeated name, a struct whose fields are all unexported. The
// error names the type and nothing of the value.
func ToolBytes(v any) (text []byte, err error) {
	switch v := v.(type) {
	case string:
		return []byte(v), nil
	case []byte:
		return v, nil
	}
	// The encoder's errors and a MarshalJSON method's panics can quote the value.
	defer func() {
		if recover() != nil || err != nil {
			text, err = nil, fmt.Errorf("%w: this %T cannot be written as JSON", ErrMalformed, v)
		}
	}()
	if text, err = json.Marshal(v, toolJSON); err != nil {
		return nil, err
	}
	value, err := canon.Parse(text)
	if err != nil {
		return nil, err
	}
	return toolStyle.Append(text[:0], value)
}

var (
	// toolJSON has encoding/json's rules, which are frozen and which frameworks'
	// types are written for, but refuses where that would drop content.
	toolJSON = json.JoinOptions(jsonv1.DefaultOptionsV1(),
		jsonv1.ReportErrorsWithLegacySemantics(false), jsontext.AllowInvalidUTF8(false))
	toolStyle = canon.Style{Compare: canon.CompareUTF16}
)

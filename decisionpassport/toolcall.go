package decisionpassport

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"time"
	"unicode/utf16"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/apir/apir"
)

// ErrNoReceipt is matched by an error from [CallTool] if the call's receipt was
// not saved, or lacks the output's hash. The tool may have run all the same.
var ErrNoReceipt = errors.New("decisionpassport: the call has no complete receipt")

// An Authorization is the decision on whether an action may run. Its zero value
// denies.
type Authorization struct {
	Approved bool `json:"approved"`
	// Type is policy, human, system or none in a [ToolCall], where it is policy
	// if empty. In an [AutonomousPayload], safety_system and
	// simulation_validated take the place of system.
	Type          string `json:"authorizationType,omitzero"`
	PolicyVersion string `json:"policyVersion,omitzero"`
	ApprovedBy    string `json:"approvedBy,omitzero"`
	// Reason goes on the record in clear.
	Reason     string `json:"reason,omitzero"`
	DecisionID string `json:"decisionId,omitzero"`
}

// A ToolCall describes one call for [CallTool]. Name, ActorID and Save are
// required.
type ToolCall struct {
	// Name, Version and Provider identify the tool.
	Name, Version, Provider string
	// ActorID and ActorType identify the caller, an [AIAgent] by default.
	ActorID       string
	ActorType     ActorType
	Authorization Authorization
	// ReceiptID becomes the chain id. It is a random UUID if empty.
	ReceiptID     string
	CorrelationID string

	// Save is given the receipt, once, however the call ends. Its context is
	// never cancelled.
	Save func(context.Context, *Receipt) error
	// KeepErrorText puts the text of the tool's error on the record. By default
	// only its hash goes there, because errors quote prompts and keys.
	KeepErrorText bool
	// Output, if set, asks for a redacted copy of the output in the receipt.
	Output *Redaction
}

// A Receipt is the evidence of one tool call.
type Receipt struct {
	// Status is SUCCESS, FAILED, DENIED or ABORTED.
	Status string
	// Bundle holds hashes of the input and output, never the values.
	Bundle *Bundle
	// InputHash and OutputHash are the [Hash] of the whole values. ErrorHash is
	// that of {"name": "Error", "message": text}, where a text of more than 512
	// UTF-16 units is cut there and ends in " [truncated]".
	InputHash, OutputHash, ErrorHash string
	// Output is the redacted output, if it was asked for. No hash covers it.
	Output jsontext.Value
}

// CallTool calls tool with in, if call authorizes it, and saves a receipt:
//
//   - DENIED: it was not approved. The tool does not run, and the error matches
//     [apir.ErrDenied].
//   - ABORTED: ctx had ended, so the tool does not run and the error is ctx's;
//     or the tool failed with [context.Canceled], or after ctx ended.
//   - FAILED: the tool returned another error, or panicked.
//   - SUCCESS.
//
// The tool's output, error and panic reach the caller. If the receipt cannot be
// completed or saved, an [ErrNoReceipt] is joined to the error: check for it
// before trying again. If call is invalid or in cannot be hashed, the tool does
// not run and there is no receipt.
func CallTool[In, Out any](ctx context.Context, call ToolCall, in In, tool func(context.Context, In) (Out, error)) (out Out, err error) {
	run := toolRun{call: call}
	if err := run.request(in); err != nil {
		return out, err
	}
	if !call.Authorization.Approved {
		run.Status = "DENIED"
		return out, run.save(ctx, fmt.Errorf("decisionpassport: the call of %q was not approved: %w", call.Name, apir.ErrDenied))
	}
	if err := ctx.Err(); err != nil {
		run.end("ABORTED", ExecutionAborted, phase{Reason: "AbortSignal was already aborted before execution started"})
		return out, run.save(ctx, err)
	}
	run.step(ExecutionPending, phase{Phase: "EXECUTION_STARTED", ToolName: call.Name, ToolVersion: call.Version, InputHash: run.InputHash})
	if run.err != nil {
		return out, run.err
	}

	start := time.Now()
	defer func() {
		if run.Status != "" {
			err = run.save(ctx, err)
			return
		}
		// A panic or runtime.Goexit is under way. It goes on, undisturbed.
		run.elapsed = time.Since(start)
		run.fail(toolError{"Panic", "the tool did not return"}, true)
		if err := run.save(ctx, nil); err != nil {
			slog.ErrorContext(ctx, "decisionpassport: a tool panicked, and its receipt is lost", "error", err)
		}
	}()
	out, err = tool(ctx, in)
	run.elapsed = time.Since(start)
	switch {
	case err == nil:
		run.succeed(out)
	case ctx.Err() != nil || errors.Is(err, context.Canceled):
		reason := cmp.Or(ctx.Err(), context.Canceled)
		if call.KeepErrorText {
			reason = err
		}
		run.end("ABORTED", ExecutionAborted, phase{Reason: errorText(reason)})
	default:
		run.fail(toolError{"Error", errorText(err)}, call.KeepErrorText)
	}
	return out, err
}

// A toolRun is a receipt in the making.
type toolRun struct {
	Receipt
	call    ToolCall
	elapsed time.Duration // in the tool
	err     error         // what the receipt lacks
}

// A phase is the payload of one of a receipt's records.
type phase struct {
	Phase             string  `json:"tool_call_phase"`
	ToolName          string  `json:"tool_name,omitzero"`
	ToolVersion       string  `json:"tool_version,omitzero"`
	ToolProvider      string  `json:"tool_provider,omitzero"`
	InputHash         string  `json:"input_hash,omitzero"`
	CorrelationID     string  `json:"correlation_id,omitzero"`
	AuthorizationType string  `json:"authorization_type,omitzero"`
	PolicyVersion     string  `json:"policy_version,omitzero"`
	ApprovedBy        string  `json:"approved_by,omitzero"`
	Reason            string  `json:"reason,omitzero"`
	DecisionID        string  `json:"decision_id,omitzero"`
	OutputHash        string  `json:"output_hash,omitzero"`
	ErrorHash         string  `json:"error_hash,omitzero"`
	ErrorName         string  `json:"error_name,omitzero"`
	ErrorMessage      *string `json:"error_message,omitzero"`
	DurationMS        *int64  `json:"duration_ms,omitzero"`
	ReceiptID         string  `json:"receipt_id,omitzero"`
}

type toolError struct {
	Name    string `json:"name"`
	Message string `json:"message"`
}

// request writes the first two records: the request and the decision on it.
func (r *toolRun) request(in any) (err error) {
	call, auth := &r.call, &r.call.Authorization
	auth.Type = cmp.Or(auth.Type, "policy")
	switch {
	case call.Name == "" || call.ActorID == "" || call.Save == nil:
		return errors.New("decisionpassport: a ToolCall needs Name, ActorID and Save")
	case !slices.Contains([]string{"policy", "human", "system", "none"}, auth.Type):
		return fmt.Errorf("decisionpassport: the authorization type %q is not policy, human, system or none", auth.Type)
	}
	if r.InputHash, err = Hash(in); err != nil {
		return err
	}
	r.Bundle = NewBundle(call.ReceiptID)
	caller := cmp.Or(call.ActorType, AIAgent)
	if caller == Policy {
		caller = System
	}
	r.append(call.ActorID, caller, AIRecommendation, phase{
		Phase: "REQUESTED", ToolName: call.Name, ToolVersion: call.Version, ToolProvider: call.Provider,
		InputHash: r.InputHash, CorrelationID: call.CorrelationID,
	})

	approver, grant, denial := Policy, PolicyApprovalGranted, PolicyException
	if auth.Type == "human" {
		approver, grant, denial = Human, HumanApprovalGranted, HumanApprovalRejected
	}
	action, p := denial, phase{Phase: "DENIED", AuthorizationType: auth.Type, Reason: auth.Reason, DecisionID: auth.DecisionID}
	if auth.Approved {
		action, p.Phase, p.PolicyVersion, p.ApprovedBy = grant, "AUTHORIZED", auth.PolicyVersion, auth.ApprovedBy
	}
	r.append(cmp.Or(auth.ApprovedBy, "authorization-engine"), approver, action, p)
	return r.err
}

func (r *toolRun) append(actorID string, actor ActorType, action ActionType, p phase) {
	if len(r.Bundle.Records) > 0 {
		p.ReceiptID = r.Bundle.Manifest.ChainID
	}
	_, err := r.Bundle.Append(Entry{ActorID: actorID, ActorType: actor, ActionType: action, Payload: p})
	r.err = cmp.Or(r.err, err)
}

// step writes a record in the wrapper's own name.
func (r *toolRun) step(action ActionType, p phase) { r.append("tool-call-wrapper", System, action, p) }

// end writes the last record.
func (r *toolRun) end(status string, action ActionType, p phase) {
	p.Phase, p.DurationMS = string(action), new(r.elapsed.Milliseconds())
	r.step(action, p)
	r.Status = status
}

// succeed records a success, also one whose output cannot be hashed.
func (r *toolRun) succeed(out any) {
	value, hash, err := hashValue(out)
	if r.OutputHash, r.err = hash, err; err == nil && r.call.Output != nil {
		r.Output = r.call.Output.apply(value)
	}
	r.end("SUCCESS", ExecutionSucceeded, phase{OutputHash: hash})
}

func (r *toolRun) fail(e toolError, keepText bool) {
	r.ErrorHash, r.err = Hash(e)
	if !keepText {
		e.Message = redacted
	}
	r.end("FAILED", ExecutionFailed, phase{ErrorHash: r.ErrorHash, ErrorName: e.Name, ErrorMessage: &e.Message})
}

// save hands the receipt over. It returns the call's error, joined with any
// failure of the receipt.
func (r *toolRun) save(ctx context.Context, callErr error) error {
	r.Bundle.ExportedAt = NewTimestamp(time.Now())
	if err := errors.Join(r.err, r.call.Save(context.WithoutCancel(ctx), &r.Receipt)); err != nil {
		return errors.Join(callErr, fmt.Errorf("%w: %w", ErrNoReceipt, err))
	}
	return callErr
}

// errorText returns the text of err, valid and cut to the format's length. A
// character that straddles the cut is dropped whole.
func errorText(err error) string {
	const most = 512
	var text strings.Builder
	units := 0
	for _, r := range err.Error() {
		if units += utf16.RuneLen(r); units > most {
			return text.String() + " [truncated]"
		}
		text.WriteRune(r)
	}
	return text.String()
}

package korg

import (
	"context"
	"io"
	"iter"
	"math"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/apir/apir"
	"github.com/apir/apir/internal/canon"
	"github.com/apir/apir/internal/stream"
)

// An Event is one event as a ledger holds it, flat or nested. It is a claim
// until the file that holds it verifies. The format requires only the two
// hashes, so a member that is absent or of another type leaves its field zero.
type Event struct {
	// Number is the event's number in the report's [apir.Chain]: its SeqID or,
	// if that is absent or does not ascend, the number after the last.
	Number int64
	SeqID  int64
	// TriggeredBy is the SeqID of the event that caused this one.
	TriggeredBy int64

	Agent        string
	Tool         string
	Args, Result jsontext.Value
	Success      bool
	Duration     time.Duration
	Payloads     []Payload

	// Only a nested event has these. Type is "AgentToolCall" for a call, and
	// Time is the writer's own clock.
	Type     string
	Time     time.Time
	Metadata *Metadata

	PrevHash  string
	EntryHash string
	// Signature is outside the hash, so a head or an HMAC key does not cover it.
	Signature string
	// JSON is the whole event with every member, as stored but for whitespace
	// and escapes.
	JSON jsontext.Value
}

// A Payload names a body that is kept outside the ledger.
type Payload struct {
	SHA256 string `json:"sha256"`
	Size   int64  `json:"size_bytes"`
	Label  string `json:"label"`
}

// Metadata is what korg's own runtime keeps with a nested event. The ids are
// UUIDs. In a [Call] every field is optional.
type Metadata struct {
	EventID       string // random by default
	RootEventID   string // EventID by default
	CausationID   string
	CorrelationID string
	CampaignID    string
	BranchID      string
	SpanID        string
	Actor         string // the call's Agent by default
	Tags          map[string]string
}

// Events yields the events of a ledger, receipt or certificate in file order,
// in bounded memory. It verifies nothing: call [Verify] on the same bytes.
//
// An error ends the sequence. It is an [*apir.Error] if the file is malformed,
// and otherwise comes from r or ctx.
func Events(ctx context.Context, r io.Reader) iter.Seq2[Event, error] {
	type decoded struct {
		Event
		hasSeq bool
	}
	return stream.Seq(func(emit func(Event) error) error {
		in, err := sniff(r)
		if err != nil {
			return err
		}
		var numbers numbering
		_, err = read(ctx, in, stream.Job[decoded]{
			Work: func(rec stream.Record, d *decoded, scratch []byte) []byte {
				d.Event = decodeEvent(rec.Value)
				_, d.hasSeq = integer(rec.Get("seq_id"))
				return scratch
			},
			Emit: func(_ stream.Record, d *decoded) error {
				d.Number = numbers.next(d.SeqID, d.hasSeq)
				return emit(d.Event)
			},
		})
		if err != nil {
			return refuse(err)
		}
		return nil
	})
}

// refuse turns a fault in the JSON into an [*apir.Error]. Other errors pass.
func refuse(err error) error {
	report := &apir.Report{Format: "korg", Summary: "The file could not be read as this format."}
	if err := report.AddError("", err); err != nil {
		return err
	}
	return report.Conclude(false)
}

// view returns the object that holds an event's call members.
func view(event canon.Value) (_ canon.Value, nested bool) {
	if inner := event.Get("event"); inner.Kind() == '{' {
		return inner, true
	}
	return event, false
}

func text(object canon.Value, name string) string { return string(object.Get(name).Text()) }

// duration reads a count of milliseconds.
func duration(v canon.Value) time.Duration {
	ms, _ := integer(v)
	return time.Duration(min(max(ms, 0), math.MaxInt64/int64(time.Millisecond))) * time.Millisecond
}

func decodeEvent(v canon.Value) Event {
	call, nested := view(v)
	e := Event{
		Agent:     text(call, "source_agent"),
		Tool:      text(call, "tool_name"),
		Success:   call.Get("success").Kind() == 't',
		Duration:  duration(call.Get("duration_ms")),
		PrevHash:  text(v, "prev_hash"),
		EntryHash: text(v, "entry_hash"),
		Signature: text(v, "event_sig"),
		JSON:      v.JSON(),
	}
	e.SeqID, _ = integer(v.Get("seq_id"))
	if args := call.Get("args"); args.Kind() != 0 {
		e.Args = args.JSON()
	}
	if result := call.Get("result"); result.Kind() != 0 {
		e.Result = result.JSON()
	}
	for ref := range call.Get("payload_refs").Elements() {
		size, _ := integer(ref.Get("size_bytes"))
		e.Payloads = append(e.Payloads, Payload{SHA256: text(ref, "sha256"), Size: size, Label: text(ref, "label")})
	}
	if nested {
		e.Type = text(call, "event_type")
		e.Time, _ = time.Parse(time.RFC3339, text(call, "timestamp"))
	}
	if m := v.Get("metadata"); nested && m.Kind() == '{' {
		e.Metadata = decodeMetadata(m)
		e.TriggeredBy, _ = integer(m.Get("triggered_by"))
	}
	if cause, ok := integer(v.Get("triggered_by")); ok {
		e.TriggeredBy = cause
	}
	return e
}

func decodeMetadata(v canon.Value) *Metadata {
	m := &Metadata{
		EventID:       text(v, "event_id"),
		RootEventID:   text(v, "root_event_id"),
		CausationID:   text(v, "causation_id"),
		CorrelationID: text(v, "correlation_id"),
		CampaignID:    text(v, "campaign_id"),
		BranchID:      text(v, "branch_id"),
		SpanID:        text(v, "span_id"),
		Actor:         text(v, "actor_id"),
	}
	for name, tag := range v.Get("tags").Members() {
		if m.Tags == nil {
			m.Tags = map[string]string{}
		}
		m.Tags[string(name)] = string(tag.Text())
	}
	return m
}

package korg

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/google/uuid"

	"github.com/apir/apir"
)

// A Call is a tool call to be written as an event.
type Call struct {
	// Agent and Tool are required.
	Agent string
	Tool  string
	// Args and Result are marshalled as JSON, and nil as an empty object. The
	// ledger holds them in clear: put what is private in Payloads instead.
	//
	// The format has only integers up to ±(2^53-1), so any other number is
	// written as a string of its digits: 0.7 becomes "0.7".
	Args, Result any
	Success      bool
	// Duration is written in whole milliseconds.
	Duration time.Duration
	Payloads []Payload
	// TriggeredBy is the SeqID of the earlier event that caused this one, or 0.
	TriggeredBy int64
	// Metadata, if set, makes the event nested, as in korg's own journals, and
	// adds the time. Prefer flat events: verifiers check only their causes.
	Metadata *Metadata
}

// A wireEvent is an event's preimage. It has either the call members or
// Metadata and Event.
type wireEvent struct {
	SchemaVersion string        `json:"schema_version"`
	SeqID         int64         `json:"seq_id"`
	PrevHash      string        `json:"prev_hash"`
	TriggeredBy   int64         `json:"triggered_by,omitzero"`
	Metadata      *wireMetadata `json:"metadata,omitzero"`
	Event         *wireCall     `json:"event,omitzero"`
	*wireCall
}

type wireCall struct {
	Type     string    `json:"event_type,omitzero"`
	Time     time.Time `json:"timestamp,omitzero"`
	Agent    string    `json:"source_agent"`
	Tool     string    `json:"tool_name"`
	Args     any       `json:"args"`
	Result   any       `json:"result"`
	Success  bool      `json:"success"`
	Duration int64     `json:"duration_ms"`
	Payloads []Payload `json:"payload_refs"`
}

type wireMetadata struct {
	EventID       string            `json:"event_id"`
	RootEventID   string            `json:"root_event_id"`
	CorrelationID string            `json:"correlation_id"`
	CampaignID    string            `json:"campaign_id"`
	CausationID   *string           `json:"causation_id"`
	BranchID      *string           `json:"branch_id"`
	SpanID        *string           `json:"span_id"`
	Actor         string            `json:"actor_id"`
	Speculative   bool              `json:"speculative"`
	RetryCount    int               `json:"retry_count"`
	Tier          string            `json:"tier"`
	Tags          map[string]string `json:"tags"`
	TriggeredBy   *int64            `json:"triggered_by"`
	EmittedAt     clock             `json:"emitted_at"`
}

// A clock is a hybrid logical clock, which never runs backwards.
type clock struct {
	Physical int64 `json:"physical"`
	Logical  int64 `json:"logical"`
	Actor    int64 `json:"actor_id"`
}

func (c clock) tick(now time.Time) clock {
	if ms := now.UnixMilli(); ms > c.Physical {
		return clock{Physical: ms, Actor: 1}
	}
	return clock{Physical: c.Physical, Logical: c.Logical + 1, Actor: 1}
}

// wire checks c and returns its event, but for the number and the link. A
// nested event follows the clock last.
func (c Call) wire(last clock) (wireEvent, error) {
	switch {
	case c.Agent == "" || c.Tool == "":
		return wireEvent{}, errors.New("a call needs an Agent and a Tool")
	case c.Duration < 0:
		return wireEvent{}, errors.New("the Duration is negative")
	}
	for i, p := range c.Payloads {
		if d, err := apir.ParseDigest(p.SHA256); err != nil || d.String() != p.SHA256 || p.Size < 0 || p.Size > maxInteger {
			return wireEvent{}, fmt.Errorf("payload %d needs a SHA256 of 64 lowercase hex digits, and a Size from 0 to %s", i+1, maxIntegerText)
		}
	}
	call := &wireCall{
		Agent: c.Agent, Tool: c.Tool, Args: orEmpty(c.Args), Result: orEmpty(c.Result),
		Success: c.Success, Duration: c.Duration.Milliseconds(), Payloads: c.Payloads,
	}
	if c.Metadata == nil {
		return wireEvent{SchemaVersion: "1.0", TriggeredBy: c.TriggeredBy, wireCall: call}, nil
	}

	m, err := c.Metadata.wire()
	if err != nil {
		return wireEvent{}, err
	}
	call.Type, call.Time = "AgentToolCall", time.Now().UTC().Truncate(time.Microsecond)
	m.Actor, m.TriggeredBy, m.EmittedAt = cmp.Or(m.Actor, c.Agent), orNull(c.TriggeredBy), last.tick(call.Time)
	return wireEvent{SchemaVersion: "1.0", Metadata: m, Event: call}, nil
}

func (m Metadata) wire() (*wireMetadata, error) {
	for _, id := range []*string{&m.EventID, &m.RootEventID, &m.CausationID, &m.CorrelationID, &m.CampaignID, &m.BranchID, &m.SpanID} {
		if *id == "" {
			continue
		}
		parsed, err := uuid.Parse(*id)
		if err != nil {
			return nil, fmt.Errorf("an id in the Metadata is not a UUID: %w", err)
		}
		*id = parsed.String()
	}
	if m.EventID == "" {
		m.EventID = uuid.NewString()
	}
	none := uuid.Nil.String()
	return &wireMetadata{
		EventID: m.EventID, RootEventID: cmp.Or(m.RootEventID, m.EventID),
		CorrelationID: cmp.Or(m.CorrelationID, none), CampaignID: cmp.Or(m.CampaignID, none),
		CausationID: orNull(m.CausationID), BranchID: orNull(m.BranchID), SpanID: orNull(m.SpanID),
		Actor: m.Actor, Tier: "Telemetry", Tags: m.Tags,
	}, nil
}

func orEmpty(v any) any {
	if raw, ok := v.(jsontext.Value); v == nil || ok && len(raw) == 0 {
		return struct{}{}
	}
	return v
}

func orNull[T comparable](v T) *T {
	if v == *new(T) {
		return nil
	}
	return &v
}

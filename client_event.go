package apir

import (
	"bytes"
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/go-json-experiment/json"
	jsonv1 "github.com/go-json-experiment/json/v1"

	"github.com/apir/apir/internal/canon"
)

// An EventType is a kind of event that an agent may record.
type EventType string

// APIR counts the first three types as conduct, and only records the others.
const (
	EventAction     EventType = "action"
	EventDecision   EventType = "decision"
	EventToolCall   EventType = "tool_call"
	EventInput      EventType = "input"
	EventOutput     EventType = "output"
	EventReasoning  EventType = "reasoning"
	EventDataAccess EventType = "data_access"
	EventError      EventType = "error"
)

var eventTypes = []EventType{EventAction, EventDecision, EventToolCall, EventInput, EventOutput, EventReasoning, EventDataAccess, EventError}

// The limits of the events endpoint.
const (
	maxEventBatch      = 50
	maxEventSummary    = 1000 // UTF-16 units
	maxEventData       = 8192 // bytes, as JSON.stringify prints them
	maxEventsPerMinute = 600  // on one key
)

// An Event is one thing that an agent did. Summary and Data go on the log book
// in clear, for good, so keep prompts, outputs and secrets out of them.
type Event struct {
	Type EventType
	// Summary is one line on what happened: required, trimmed, and at most
	// 1,000 UTF-16 units.
	Summary string
	// Input and Output are optional. Make them with [Hash], [HashReader] or
	// [ParseDigest], and keep the exact bytes if you may have to show them.
	Input, Output Digest
	// Data is nil, or marshals to a JSON object of at most 8,192 bytes. APIR
	// reads numbers as doubles, so put a large id or an exact amount in a
	// string.
	Data any
}

// A Sink takes events. [*Recorder] is the usual one. A Sink is safe for
// concurrent use, and takes an event even if the context has been cancelled,
// since a cancelled call belongs on the record too.
type Sink interface {
	Record(context.Context, Event) error
}

// MarshalJSON returns the event as the events endpoint takes it. The error
// matches [ErrMalformed] or [ErrLimit] if APIR would refuse the event or store
// something else: invalid UTF-8, NUL, a number that a double would change.
func (e Event) MarshalJSON() ([]byte, error) {
	text, err := e.appendJSON(nil, nil)
	if err != nil {
		return nil, invalidEvent("event", err)
	}
	return text, nil
}

// invalidEvent gives a broken rule its class.
func invalidEvent(which string, err error) error {
	class := ErrMalformed
	if e, ok := errors.AsType[*canon.Error](err); ok && e.Limit {
		class = ErrLimit
	}
	return fmt.Errorf("%w: %s: %w", class, which, err)
}

// appendJSON checks and appends the event. A marker, if given, is a member to
// add to the data.
func (e *Event) appendJSON(dst, marker []byte) ([]byte, error) {
	if !slices.Contains(eventTypes, e.Type) {
		return dst, canon.Errorf("the type must be one of %v", eventTypes)
	}
	summary, err := storedSummary(e.Summary)
	if err != nil {
		return dst, err
	}
	dst = append(append(append(dst, `{"type":"`...), e.Type...), `","summary":`...)
	if dst, err = unaltered.AppendString(dst, []byte(summary)); err != nil {
		return dst, err
	}
	dst = appendEventHash(append(dst, `,"input_hash":`...), e.Input)
	dst = appendEventHash(append(dst, `,"output_hash":`...), e.Output)
	dst, err = appendEventData(append(dst, `,"data":`...), e.Data, marker)
	return append(dst, '}'), err
}

// storedSummary returns a summary as the endpoint stores it, trimmed.
func storedSummary(text string) (string, error) {
	text = strings.TrimFunc(text, func(r rune) bool {
		return r == '\ufeff' || r != '\u0085' && unicode.IsSpace(r) // as JavaScript trims
	})
	switch {
	case text == "":
		return "", canon.Errorf("the summary is empty: give one line on what the agent did")
	case !utf8.ValidString(text):
		return "", canon.Errorf("the summary is not valid UTF-8")
	case strings.IndexByte(text, 0) >= 0:
		return "", canon.Errorf("the summary holds a NUL character, which cannot be stored")
	case len(text) <= maxEventSummary:
		return text, nil
	}
	units := 0
	for _, r := range text {
		units += utf16.RuneLen(r)
	}
	if units > maxEventSummary {
		return "", canon.Limitf("the summary is %d UTF-16 units long, and the limit is %d", units, maxEventSummary)
	}
	return text, nil
}

func appendEventHash(dst []byte, d Digest) []byte {
	if d.IsZero() {
		return append(dst, "null"...)
	}
	return append(hex.AppendEncode(append(dst, '"'), d.sum[:]), '"')
}

var eventTrees = sync.Pool{New: func() any { return new(canon.Tree) }}

func appendEventData(dst []byte, data any, marker []byte) (_ []byte, err error) {
	var value canon.Value
	if data != nil {
		text, err := json.Marshal(data, json.Deterministic(true), jsonv1.FormatDurationAsNano(true))
		if err != nil {
			return dst, fmt.Errorf("the data cannot be written as JSON: %w", err)
		}
		// Far too long: do not grow a pooled tree for it.
		if len(text) > 8*maxEventData {
			return dst, dataTooLong(len(text))
		}
		tree := eventTrees.Get().(*canon.Tree)
		defer eventTrees.Put(tree)
		tree.Reset()
		if value, err = tree.Parse(text); err != nil {
			return dst, err
		}
	}
	start := len(dst)
	switch {
	case value.Null():
		dst = append(dst, "{}"...)
	case value.Kind() == '{':
		dst, err = unaltered.Append(dst, value)
	default:
		err = canon.Errorf("the data must be an object, not %s", canon.KindName(value.Kind()))
	}
	size := len(dst) - start
	if err == nil && size > maxEventData {
		err = dataTooLong(size)
	}
	if err != nil || marker == nil {
		return dst, err
	}

	if value.Get(markerMember).Kind() != 0 {
		return dst, canon.Errorf("the data has a member %q, which is the recorder's own", markerMember)
	}
	if room := maxEventData - len(",") - len(marker); size > room {
		return dst, canon.Limitf("the data is %d bytes as JSON, and the limit beside the recorder's id and time is %d", size, room)
	}
	if dst = dst[:len(dst)-len("}")]; size > len("{}") {
		dst = append(dst, ',')
	}
	return append(append(dst, marker...), '}'), nil
}

func dataTooLong(size int) error {
	return canon.Limitf("the data is %d bytes as JSON, and the limit is %d", size, maxEventData)
}

// unaltered is JSON.stringify, refusing what APIR would not store as given.
var unaltered = canon.Style{NoNUL: true, Number: func(dst, literal []byte) ([]byte, error) {
	out, err := canon.Stringify.Number(dst, literal)
	printed := out[len(dst):]
	// The two are as near as doubles go, so equal digits mean equal values.
	if err == nil && !bytes.Equal(printed, literal) && !bytes.Equal(significantDigits(printed), significantDigits(literal)) {
		err = canon.Errorf("the number %s in the data would be stored as %s: give it as a string", canon.Clip(literal), printed)
	}
	return out, err
}}

func significantDigits(number []byte) []byte {
	if i := bytes.IndexAny(number, "eE"); i >= 0 {
		number = number[:i]
	}
	return bytes.Trim(bytes.ReplaceAll(number, []byte("."), nil), "-0")
}

package aat

import (
	"errors"
	"fmt"
	"time"

	"github.com/apir/apir"
	"github.com/apir/apir/internal/canon"
)

// A line that is no record says what it is in this member.
const (
	typeMember = "aat_type"

	typeRecord     = ""
	typeRemoved    = "removed"
	typeCheckpoint = "checkpoint"
	typeManifest   = "manifest"
	typeEnd        = "end"
	typeUnknown    = "?"
)

// A line is one value of a file, with all that can be learnt from it alone.
// Workers fill it in; the verifier then adds what depends on the lines before.
type line struct {
	canon.Value
	place    place
	typ      string
	findings []apir.Finding // and notes, without their position
	formed   bool           // it has its type's shape, so that its rules can be judged
	sum      hexHash        // of its canonical text, if formed

	chain, hash, previous []byte
	sequence              int64
	numbered              bool

	// Of a record.
	at                              time.Time
	event, operation                []byte
	actor, principal, reviewer      canon.Value
	correction, tombstone, rollover canon.Value
	claim                           claim
	obligation                      []byte // one that cannot be checked

	// Of a checkpoint, or of the one in a rollover or an export's end.
	signer []byte // the key, if the signature holds
}

func (l *line) fail(code string, class apir.Class, message string, args ...any) {
	l.findings = append(l.findings, apir.Finding{Code: code, Class: class, Message: fmt.Sprintf(message, args...)})
}

func (l *line) note(code, message string, args ...any) { l.fail(code, "", message, args...) }

func (l *line) differ(code string, class apir.Class, message string, expected, found []byte) {
	l.findings = append(l.findings, apir.Finding{
		Code: code, Class: class, Message: message, Expected: string(expected), Found: string(found),
	})
}

// lineType returns one of the type constants.
func lineType(v canon.Value) string {
	member := v.Get(typeMember)
	if member.Kind() == 0 {
		return typeRecord
	}
	for _, typ := range []string{typeRemoved, typeCheckpoint, typeManifest, typeEnd} {
		if string(member.Text()) == typ {
			return typ
		}
	}
	return typeUnknown
}

// inspect makes l the line for v. It is safe to call for many lines at once.
func (l *line) inspect(v canon.Value, scratch []byte) []byte {
	*l = line{Value: v, typ: lineType(v), findings: l.findings[:0]}
	if v.Kind() != '{' {
		l.typ = typeUnknown
		l.fail("malformed", apir.ErrMalformed, "a record is an object, not %s", canon.KindName(v.Kind()))
		return scratch
	}
	var version []byte
	for name, member := range v.Members() {
		switch string(name) {
		case "chain_id":
			l.chain = member.Text()
		case "sequence":
			l.sequence, l.numbered = member.Int()
			l.numbered = l.numbered && l.sequence >= 0 && l.sequence < 1<<53
		case "hash":
			l.hash = member.Text()
		case "previous_hash":
			l.previous = member.Text()
		case "schema_version":
			version = member.Text()
		}
	}
	if len(version) > 0 && string(version) != schemaVersion {
		l.differ("unsupported_version", apir.ErrUnsupported, "the record is of a version that is not read", []byte(schemaVersion), version)
		return scratch
	}

	text, rounded, err := canonical(scratch, v, "hash")
	if err != nil {
		l.refuse(err)
		return text
	}
	switch l.typ {
	case typeRecord:
		l.fit(&recordShape, v)
	case typeRemoved:
		l.fit(&stubShape, v)
	case typeCheckpoint:
		l.fit(&checkpointShape, v)
	case typeManifest:
		l.fit(&manifestShape, v)
	case typeEnd:
		l.fit(&endShape, v)
	default:
		l.fail("unsupported_line", apir.ErrUnsupported, "the line's %s is none that profile %s has", typeMember, profile)
	}
	l.sum, l.formed = hashText(text), len(l.findings) == 0
	if rounded {
		l.note("rounded_number", "a number has more digits than the hash covers, so its last digits could have been changed")
	}
	switch {
	case !l.formed:
	case l.typ == typeRecord:
		l.inspectRecord()
	case l.typ == typeCheckpoint:
		l.inspectCheckpoint(v)
	case l.typ == typeEnd:
		l.inspectCheckpoint(v.Get("checkpoint"))
	}
	return text
}

// refuse adds the finding for a value that has no canonical text.
func (l *line) refuse(err error) {
	code, class := "malformed", apir.ErrMalformed
	if _, ok := errors.AsType[unsafeNumber](err); ok {
		code = "unsafe_number"
	} else if e, ok := errors.AsType[*canon.Error](err); ok && e.Limit {
		code, class = "over_limit", apir.ErrLimit
	}
	l.fail(code, class, "%v", err)
}

func (l *line) inspectRecord() {
	var action, authority, approval, outcome canon.Value
	for name, member := range l.Members() {
		switch string(name) {
		case "recorded_at":
			l.at, _ = parseTime(member.Text())
		case "event_type":
			l.event = member.Text()
		case "actor":
			l.actor = member
		case "on_behalf_of":
			l.principal = member
		case "action":
			action = member
		case "authority":
			authority = member
		case "approval":
			approval = member
		case "outcome":
			outcome = member
		case "aat_correction":
			l.correction = member
		case "aat_tombstone":
			l.tombstone = member
		case "aat_rollover":
			l.rollover = member
		}
	}
	l.reviewer = approval.Get("reviewer")
	l.inspectClaim(action, approval, outcome)
	if l.operation = action.Get("operation").Text(); len(l.operation) == 0 && !empty(action) && !l.claim.denied {
		l.fail("untyped_operation", apir.ErrDenied, "the action names no operation")
	}
	l.inspectAuthority(authority, outcome)

	l.pair(correctionEvent, "aat_correction", l.correction)
	l.pair(tombstoneEvent, "aat_tombstone", l.tombstone)
	l.pair(rolloverEvent, "aat_rollover", l.rollover)
	l.inspectCheckpoint(l.rollover.Get("checkpoint"))
}

// The profile's own event types, which every catalogue includes.
const (
	correctionEvent = "aat.correction.v1"
	tombstoneEvent  = "aat.tombstone.v1"
	rolloverEvent   = "aat.rollover.v1"
)

// pair checks that one of the profile's events and its member come together.
func (l *line) pair(event, name string, member canon.Value) {
	if (string(l.event) == event) == member.Null() {
		l.fail("malformed", apir.ErrMalformed, "the event type %s and the member %s must come together", event, name)
	}
}

// empty reports whether a part of a record says nothing.
func empty(part canon.Value) bool {
	for _, member := range part.Members() {
		if !member.Null() {
			return false
		}
	}
	return true
}

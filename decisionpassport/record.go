package decisionpassport

import (
	"fmt"
	"slices"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/apir/apir/internal/canon"
)

// genesis is the prev_hash of a chain's first record.
const genesis = "GENESIS_0000000000000000000000000000000000000000000000000000000000000000"

// An ActorType is the kind of party that acted.
type ActorType string

// The format's actor types.
const (
	Human   ActorType = "human"
	AIAgent ActorType = "ai_agent"
	System  ActorType = "system"
	Policy  ActorType = "policy"
)

var actorTypes = []ActorType{Human, AIAgent, System, Policy}

// An ActionType is what a record says happened.
type ActionType string

// The format's action types. A chain verifies only if one of the two grants
// comes before its first execution.
const (
	AIRecommendation      ActionType = "AI_RECOMMENDATION"
	HumanApprovalGranted  ActionType = "HUMAN_APPROVAL_GRANTED"
	HumanApprovalRejected ActionType = "HUMAN_APPROVAL_REJECTED"
	HumanOverride         ActionType = "HUMAN_OVERRIDE"
	PolicyApprovalGranted ActionType = "POLICY_APPROVAL_GRANTED"
	PolicyException       ActionType = "POLICY_EXCEPTION"
	ExecutionPending      ActionType = "EXECUTION_PENDING"
	ExecutionSucceeded    ActionType = "EXECUTION_SUCCEEDED"
	ExecutionFailed       ActionType = "EXECUTION_FAILED"
	ExecutionAborted      ActionType = "EXECUTION_ABORTED"
)

var actionTypes = []ActionType{
	AIRecommendation, HumanApprovalGranted, HumanApprovalRejected, HumanOverride, PolicyApprovalGranted,
	PolicyException, ExecutionPending, ExecutionSucceeded, ExecutionFailed, ExecutionAborted,
}

// known returns the name that v spells, or "" if it is none of them.
func known[T ~string](names []T, v canon.Value) T {
	text := v.Text()
	for _, name := range names {
		if string(name) == string(text) {
			return name
		}
	}
	return ""
}

// A Timestamp is a time as it is written. It stays text, because the format
// hashes and compares the text.
type Timestamp string

// NewTimestamp spells t as the format does, as in 2026-01-15T12:00:00.000Z.
func NewTimestamp(t time.Time) Timestamp {
	return Timestamp(t.UTC().Format(timeLayout))
}

const timeLayout = "2006-01-02T15:04:05.000Z"

// Time parses the timestamp, which must be in the form of RFC 3339.
func (t Timestamp) Time() (time.Time, error) { return time.Parse(time.RFC3339, string(t)) }

// A Record is one link of a chain. One that was read is only a claim: [Verify]
// says whether it holds.
type Record struct {
	ID         string
	ChainID    string
	Sequence   int64 // from 0
	Timestamp  Timestamp
	ActorID    string
	ActorType  ActorType
	ActionType ActionType
	// Payload is a JSON object. Its numbers are as they are hashed: rounded to
	// doubles.
	Payload jsontext.Value
	// Metadata is nil when the record has none.
	Metadata jsontext.Value
	// Extra is an object of the members that the format does not define, or nil.
	// They are hashed with the rest.
	Extra       jsontext.Value
	PayloadHash string
	PrevHash    string
	RecordHash  string
}

// A record's members, in the order written. All before metadata are required.
const (
	mID = iota
	mChainID
	mSequence
	mTimestamp
	mActorID
	mActorType
	mActionType
	mPayload
	mPayloadHash
	mPrevHash
	mRecordHash
	mMetadata
)

var memberNames = [...]string{
	"id", "chain_id", "sequence", "timestamp_utc", "actor_id", "actor_type", "action_type",
	"payload", "payload_hash", "prev_hash", "record_hash", "metadata",
}

// members are a record's members as parsed, each possibly absent or mistyped.
type members [len(memberNames)]canon.Value

// split finds the members of record. It returns whether there are others too.
func (m *members) split(record canon.Value) (extra bool) {
	*m = members{}
	next := 0 // the member that follows in the usual order
	for name, v := range record.Members() {
		if next == len(m) || memberNames[next] != string(name) {
			next = slices.Index(memberNames[:], string(name))
		}
		if next < 0 {
			extra = true
		} else {
			m[next] = v
		}
		next++
	}
	return extra
}

var memberKinds = [mMetadata]jsontext.Kind{'"', '"', '0', '"', '"', '"', '"', '{', '"', '"', '"'}

// misshapen returns the first required member that is absent or mistyped, or -1.
func (m *members) misshapen() int {
	for i, kind := range memberKinds {
		if m[i].Kind() != kind {
			return i
		}
	}
	return -1
}

// shapeFault describes the member that misshapen returned.
func (m *members) shapeFault(i int) string {
	return fmt.Sprintf("%s is %s, and must be %s", memberNames[i], canon.KindName(m[i].Kind()), canon.KindName(memberKinds[i]))
}

// decode sets r from a parsed record.
func (r *Record) decode(record canon.Value) error {
	var m members
	extra := m.split(record)
	if i := m.misshapen(); i >= 0 {
		return canon.Errorf("%s", m.shapeFault(i))
	}
	sequence, ok := integer(m[mSequence])
	if !ok {
		return canon.Errorf("sequence is not a whole number")
	}
	// What cannot be hashed, or can be read in two ways, is refused.
	if _, err := canon.JCS.Append(make([]byte, 0, 1024), record); err != nil {
		return err
	}
	text := func(i int) string { return string(m[i].Text()) }
	*r = Record{
		ID: text(mID), ChainID: text(mChainID), Sequence: sequence, Timestamp: Timestamp(text(mTimestamp)),
		ActorID: text(mActorID), ActorType: ActorType(text(mActorType)), ActionType: ActionType(text(mActionType)),
		Payload: stringify(m[mPayload]), Metadata: stringify(m[mMetadata]),
		PayloadHash: text(mPayloadHash), PrevHash: text(mPrevHash), RecordHash: text(mRecordHash),
	}
	if extra {
		r.Extra = stringify(record, memberNames[:]...)
	}
	return nil
}

// values returns the record's members as JSON. Metadata may be nil.
func (r *Record) values() [len(memberNames)]jsontext.Value {
	return [...]jsontext.Value{
		quote(r.ID), quote(r.ChainID), number(r.Sequence), quote(r.Timestamp),
		quote(r.ActorID), quote(r.ActorType), quote(r.ActionType), r.Payload,
		quote(r.PayloadHash), quote(r.PrevHash), quote(r.RecordHash), r.Metadata,
	}
}

// MarshalJSON returns the record as a bundle holds it.
func (r Record) MarshalJSON() ([]byte, error) {
	out := append(make([]byte, 0, 512+len(r.Payload)+len(r.Metadata)+len(r.Extra)), '{')
	for i, value := range r.values() {
		if len(value) > 0 {
			out = append(append(append(out, '"'), memberNames[i]...), `":`...)
			out = append(append(out, value...), ',')
		}
	}
	if len(r.Extra) > 0 {
		extra, err := parse(r.Extra)
		if err != nil {
			return nil, err
		}
		for name, value := range extra.Members() {
			out = append(append(out, quote(string(name))...), ':')
			out = append(append(out, value.JSON()...), ',')
		}
	}
	out[len(out)-1] = '}'
	return out, nil
}

// UnmarshalJSON reads a record, without checking its hashes.
func (r *Record) UnmarshalJSON(data []byte) error {
	v, err := parse(data)
	if err != nil {
		return err
	}
	return r.decode(v)
}

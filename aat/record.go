package aat

import (
	"bytes"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/apir/apir/internal/canon"
)

// A Record is one event of a trail: a claim, until [Verify] has checked the
// trail. A part that is absent, null or empty in the file is zero here. In
// every part, Extra holds the members that the format does not name, as one
// JSON object; they are under the hash like all others.
type Record struct {
	// SchemaVersion comes first so that a file can be told from its first bytes.
	SchemaVersion string    `json:"schema_version" aat:"required"`
	ChainID       string    `json:"chain_id" aat:"required"`
	Sequence      int64     `json:"sequence" aat:"required"`
	RecordedAt    time.Time `json:"recorded_at" aat:"required"`
	EventType     string    `json:"event_type" aat:"required"`
	// Actor produced the event, for OnBehalfOf if that is someone else.
	Actor        Identity   `json:"actor"`
	OnBehalfOf   Identity   `json:"on_behalf_of"`
	Task         Task       `json:"task"`
	Action       Action     `json:"action"`
	Authority    Authority  `json:"authority"`
	Approval     *Approval  `json:"approval"`
	Outcome      Outcome    `json:"outcome"`
	EvidenceRefs []Evidence `json:"evidence_refs"`
	Release      Release    `json:"release"`

	// Correction amends an earlier record, which stays as it is. Tombstone says
	// that content of an earlier record is removed. Rollover opens a segment.
	Correction *Correction `json:"aat_correction,omitzero"`
	Tombstone  *Correction `json:"aat_tombstone,omitzero"`
	Rollover   *Rollover   `json:"aat_rollover,omitzero"`

	PreviousHash string         `json:"previous_hash" aat:"hash"`
	Hash         string         `json:"hash,omitzero" aat:"hash"`
	Extra        jsontext.Value `json:",embed"`

	// Removed is set on what [Redact] left of a record: only the fields of its
	// [Ref].
	Removed bool `json:"-"`

	read jsontext.Value // the record as it was read
}

// An Identity is a human, a service or an agent.
type Identity struct {
	Type         string         `json:"type,omitzero"`
	ID           string         `json:"id,omitzero"`
	Instance     string         `json:"instance,omitzero"`
	DelegationID string         `json:"delegation_id,omitzero"`
	Extra        jsontext.Value `json:",embed"`
}

// A Task is the piece of work that an event belongs to.
type Task struct {
	ID          string         `json:"id,omitzero"`
	Type        string         `json:"type,omitzero"`
	Purpose     string         `json:"purpose,omitzero"`
	TenantID    string         `json:"tenant_id,omitzero"`
	Consequence string         `json:"consequence,omitzero"`
	Extra       jsontext.Value `json:",embed"`
}

// An Action is what was proposed or done.
type Action struct {
	// Operation names a thing and what is done to it, as in "invoice.pay".
	Operation string `json:"operation,omitzero"`
	Target    Target `json:"target,omitzero"`
	// ParametersDigest stands for the parameters. See [Digest].
	ParametersDigest string         `json:"parameters_digest,omitzero" aat:"digest"`
	ExternalEffect   *bool          `json:"external_effect,omitzero"`
	Reversible       *bool          `json:"reversible,omitzero"`
	Extra            jsontext.Value `json:",embed"`
}

// A Target is what an action is done to.
type Target struct {
	Type  string         `json:"type,omitzero"`
	ID    string         `json:"id,omitzero"`
	Extra jsontext.Value `json:",embed"`
}

// An Authority is a policy's decision on an action.
type Authority struct {
	PolicyID      string `json:"policy_id,omitzero"`
	PolicyVersion string `json:"policy_version,omitzero"`
	// Decision is "allow", "deny" or "review", which needs an approval.
	Decision string `json:"decision,omitzero"`
	// Obligations are the decision's conditions. Of these, "human_approval"
	// and "retain_receipt" are checked.
	Obligations      []string       `json:"obligations,omitzero"`
	AttributesDigest string         `json:"attributes_digest,omitzero" aat:"digest"`
	Extra            jsontext.Value `json:",embed"`
}

// An Approval is a person's decision on one set of parameters, good for one
// execution. Once a record has stated it, later ones need only its ID.
type Approval struct {
	ID        string `json:"id,omitzero"`
	Reviewer  string `json:"reviewer,omitzero"`
	Authority string `json:"authority,omitzero"`
	// Decision is "approved" to grant it, and "denied", "rejected" or "revoked"
	// to close it for good.
	Decision         string         `json:"decision,omitzero"`
	ParametersDigest string         `json:"parameters_digest,omitzero" aat:"digest"`
	DecidedAt        time.Time      `json:"decided_at,omitzero"`
	ExpiresAt        time.Time      `json:"expires_at,omitzero"`
	Use              int64          `json:"use,omitzero"`
	Extra            jsontext.Value `json:",embed"`
}

// An Outcome is how far an action has got.
type Outcome struct {
	State State `json:"state,omitzero"`
	// RequestID is the same in all records of one execution.
	RequestID     string         `json:"request_id,omitzero"`
	ReceiptRef    string         `json:"receipt_ref,omitzero"`
	TargetVersion string         `json:"target_version,omitzero"`
	ErrorCode     string         `json:"error_code,omitzero"`
	Extra         jsontext.Value `json:",embed"`
}

// A State is a stage of an action. Every state but the first three counts as
// execution, also one that is not listed here.
type State string

// The states of an action.
const (
	Proposed  State = "proposed"
	Denied    State = "denied"
	Approved  State = "approved"
	Reserved  State = "reserved" // the approval is taken, and the request not yet sent
	Accepted  State = "accepted" // the target has the request
	Unknown   State = "unknown"  // no answer came, so it may have taken effect
	Completed State = "completed"
	Failed    State = "failed"
	Verified  State = "verified" // the effect was confirmed at the target
)

// A Release names the versions of the system that produced an event.
type Release struct {
	Application   string         `json:"application,omitzero"`
	ModelEndpoint string         `json:"model_endpoint,omitzero"`
	PolicyBundle  string         `json:"policy_bundle,omitzero"`
	ToolAdapter   string         `json:"tool_adapter,omitzero"`
	Extra         jsontext.Value `json:",embed"`
}

// Evidence refers to something kept outside the trail. The format leaves its
// shape open: a JSON string is held in Ref, and any other value in Other.
type Evidence struct {
	Ref   string
	Other jsontext.Value
}

// MarshalJSON returns Other if it is set, and otherwise Ref.
func (e Evidence) MarshalJSON() ([]byte, error) {
	if len(e.Other) > 0 {
		return e.Other, nil
	}
	return json.Marshal(e.Ref)
}

// UnmarshalJSON reads any JSON value.
func (e *Evidence) UnmarshalJSON(data []byte) error {
	*e = Evidence{}
	if jsontext.Value(data).Kind() == '"' {
		return json.Unmarshal(data, &e.Ref)
	}
	e.Other = bytes.Clone(data)
	return nil
}

// A Ref names one record and its place in its chain.
type Ref struct {
	ChainID      string `json:"chain_id" aat:"required"`
	Sequence     int64  `json:"sequence" aat:"required"`
	PreviousHash string `json:"previous_hash" aat:"hash"`
	Hash         string `json:"hash" aat:"hash"`
}

// Ref returns the reference by which a [Correction] names r.
func (r Record) Ref() Ref { return Ref{r.ChainID, r.Sequence, r.PreviousHash, r.Hash} }

// fields is a Record without its methods.
type fields Record

// MarshalJSON returns a record that was read, and not changed since, with its
// members and values as they were spelt, so that it still gives its hash.
func (r Record) MarshalJSON() ([]byte, error) {
	if r.Removed {
		return json.Marshal(stub{typeRemoved, r.Ref()})
	}
	now, err := json.Marshal(fields(r))
	if err != nil || r.read == nil {
		return now, err
	}
	var original fields
	if err := json.Unmarshal(r.read, &original); err != nil {
		return nil, err
	}
	if then, _ := json.Marshal(original); bytes.Equal(then, now) {
		return bytes.Clone(r.read), nil
	}
	return now, nil
}

// UnmarshalJSON reads a record, matching names exactly and refusing one that
// is repeated. It checks nothing else.
func (r *Record) UnmarshalJSON(data []byte) error {
	v, err := canon.Parse(data)
	if err != nil {
		return err
	}
	return r.decode(v)
}

func (r *Record) decode(v canon.Value) error {
	*r = Record{}
	if v.Kind() != '{' {
		return canon.Errorf("a record is an object, not %s", canon.KindName(v.Kind()))
	}
	if string(v.Get(typeMember).Text()) != typeRemoved {
		r.read = v.JSON()
		return v.Decode((*fields)(r))
	}
	var ref Ref
	err := v.Decode(&ref)
	r.ChainID, r.Sequence, r.PreviousHash, r.Hash, r.Removed = ref.ChainID, ref.Sequence, ref.PreviousHash, ref.Hash, true
	return err
}

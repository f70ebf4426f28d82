package decisionpassport

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"
	"unicode/utf8"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/google/uuid"

	"github.com/apir/apir/internal/canon"
	"github.com/apir/apir/internal/stream"
)

// A Bundle is a chain of records and what travels with it. Only the records are
// hashed. One that was read is only a claim: [Verify] says whether it holds. A
// Bundle is not safe for concurrent use.
type Bundle struct {
	Version string `json:"bundle_version"`
	// ExportedAt, if empty, is written as the time of writing. Clear it when you
	// extend a bundle that was read.
	ExportedAt Timestamp `json:"exported_at_utc"`
	Records    []Record  `json:"passport_records"`
	Manifest   Manifest  `json:"manifest"`

	// A claim needs an outcome, and an outcome or a trail needs a claim.
	Trail   *Trail   `json:"decision_trail,omitzero"`
	Claim   *Claim   `json:"runtime_claim,omitzero"`
	Outcome *Outcome `json:"outcome_binding,omitzero"`
	// Status is empty, ACTIVE, REVOKED or SUPERSEDED.
	Status string `json:"passport_status,omitzero"`
	// SupersededBy, if not nil, marks the passport as superseded.
	SupersededBy *string `json:"superseded_by_passport_id,omitzero"`
}

// A Manifest sums up a bundle's records.
type Manifest struct {
	ChainID       string `json:"chain_id"`
	RecordCount   int64  `json:"record_count"`
	FirstRecordID string `json:"first_record_id"`
	LastRecordID  string `json:"last_record_id"`
	// ChainHash is the last record's hash. Save it elsewhere, to pass later as
	// one of [Options].Heads.
	ChainHash string `json:"chain_hash"`
}

// NewBundle starts a bundle. An empty chainID gives the chain a random UUID.
func NewBundle(chainID string) *Bundle {
	if chainID == "" {
		chainID = uuid.NewString()
	}
	return &Bundle{Version: version, Manifest: Manifest{ChainID: chainID}}
}

// An Entry is what [Bundle.Append] makes a record from.
type Entry struct {
	ActorID    string
	ActorType  ActorType
	ActionType ActionType
	// Payload and Metadata must encode as JSON objects, by the rules of
	// encoding/json. They are stored in clear. A nil Payload is the empty
	// object, and nil Metadata is left out.
	Payload, Metadata any
	// Time is now if zero. It is stored to the millisecond.
	Time time.Time
}

// Append adds a record and updates the manifest. It refuses, leaving the bundle
// as it was, an entry that could not be stored exactly: invalid UTF-8, an
// integer that a double cannot hold, or more than 4 MiB.
//
// It records any sequence of actions. [Verify] judges whether they are allowed.
func (b *Bundle) Append(e Entry) (Record, error) {
	r := Record{ID: uuid.NewString(), ChainID: b.Manifest.ChainID, PrevHash: genesis}
	if n := len(b.Records); n > 0 {
		last := &b.Records[n-1]
		if last.Sequence != int64(n-1) || last.RecordHash != b.Manifest.ChainHash {
			return Record{}, errors.New("decisionpassport: cannot append: the bundle's records are cut or out of order")
		}
		r.ChainID, r.Sequence, r.PrevHash = last.ChainID, int64(n), last.RecordHash
	}
	if err := r.fill(&e); err != nil {
		return Record{}, fmt.Errorf("decisionpassport: cannot append: %w", err)
	}
	b.Records = append(b.Records, r)
	b.Manifest = Manifest{r.ChainID, r.Sequence + 1, b.Records[0].ID, r.ID, r.RecordHash}
	return r, nil
}

// fill completes a record that has its place in the chain, and hashes it.
func (r *Record) fill(e *Entry) (err error) {
	if e.Time.IsZero() {
		e.Time = time.Now()
	}
	r.Timestamp, r.ActorID, r.ActorType, r.ActionType = NewTimestamp(e.Time), e.ActorID, e.ActorType, e.ActionType
	switch year := e.Time.UTC().Year(); {
	case r.ChainID == "" || !utf8.ValidString(r.ChainID):
		return errors.New("the chain id is empty or not UTF-8; start a bundle with NewBundle")
	case r.ActorID == "" || !utf8.ValidString(r.ActorID):
		return errors.New("the actor id is empty or not UTF-8")
	case !slices.Contains(actorTypes, r.ActorType):
		return fmt.Errorf("the actor type %q is not one of %v", r.ActorType, actorTypes)
	case !slices.Contains(actionTypes, r.ActionType):
		return fmt.Errorf("the action type %q is not one of %v", r.ActionType, actionTypes)
	case year < 0 || year > 9999:
		return fmt.Errorf("the year %d cannot be written", year)
	}
	if r.Payload, r.PayloadHash, err = encodeObject(e.Payload); err != nil {
		return fmt.Errorf("payload: %w", err)
	}
	if r.Payload == nil {
		r.Payload, r.PayloadHash, _ = encodeObject(jsontext.Value("{}"))
	}
	if r.Metadata, _, err = encodeObject(e.Metadata); err != nil {
		return fmt.Errorf("metadata: %w", err)
	}

	var sum hexSum
	text, _ := r.MarshalJSON() // only Extra can make it fail
	if len(text)+len(sum) >= stream.MaxRecord {
		return fmt.Errorf("the record is longer than the limit of %d bytes", stream.MaxRecord)
	}
	record, err := parse(text)
	if err != nil {
		return err
	}
	_, err = sum.of(text, &canon.JCS, record, memberNames[mRecordHash])
	r.RecordHash = string(sum[:])
	return err
}

// encodeObject returns the JSON of v and its hash, or nothing if v is nil.
func encodeObject(v any) (jsontext.Value, string, error) {
	if v == nil {
		return nil, "", nil
	}
	value, err := toValue(v, validText)
	if err != nil || value.Null() {
		return nil, "", err
	}
	if value.Kind() != '{' {
		return nil, "", fmt.Errorf("it is %s, and must be an object", canon.KindName(value.Kind()))
	}
	var sum hexSum
	if _, err := sum.of(nil, &exact, value); err != nil {
		return nil, "", err
	}
	return stringify(value), string(sum[:]), nil
}

// Write writes the bundle as JSON, and ends it with a line feed. A bundle must
// have a record.
func (b *Bundle) Write(w io.Writer) error {
	if len(b.Records) == 0 {
		return errors.New("decisionpassport: a bundle must have a record")
	}
	out := *b
	out.Version, out.ExportedAt = cmp.Or(b.Version, version), cmp.Or(b.ExportedAt, NewTimestamp(time.Now()))
	return json.MarshalEncode(jsontext.NewEncoder(w, verbatim), &out)
}

// verbatim keeps the lone surrogates of a record that was read: they are hashed.
var verbatim = json.JoinOptions(jsontext.AllowInvalidUTF8(true), jsontext.PreserveRawStrings(true))

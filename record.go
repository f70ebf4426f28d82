package apir

import (
	"fmt"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/apir/apir/internal/canon"
	"github.com/apir/apir/internal/stream"
)

// An Entry is one entry of an agent's log book: the nine hashed fields and the
// hash stored with them. A nil pointer is null, which hashes differently from
// an empty string. An Entry is a claim until a chain that holds it verifies.
type Entry struct {
	AgentID    string  `json:"agent_id"`
	Sequence   int64   `json:"sequence_number"`
	Type       string  `json:"event_type"`
	InputHash  *string `json:"input_hash"`
	OutputHash *string `json:"output_hash"`
	Summary    *string `json:"reasoning_summary"`
	// Data is JSON text, so that each number keeps its digits. Nil is null.
	Data jsontext.Value `json:"data_accessed"`
	// Time is APIR's clock, not the agent's. It is hashed to the microsecond.
	Time      time.Time `json:"timestamp"`
	PrevHash  *string   `json:"prev_chain_hash"`
	ChainHash string    `json:"chain_hash"`
}

// Canonical returns the text that the entry's hash covers, byte for byte as
// APIR's database prints it. It returns an [*Error] for an entry that the
// database could not hold.
func (e *Entry) Canonical() ([]byte, error) {
	var r row
	text, err := e.marshal()
	if err == nil {
		err = r.parse(text)
	}
	if err == nil {
		text, err = r.appendCanonical(text[:0])
	}
	if err != nil {
		return nil, refuse("entries", err)
	}
	return text, nil
}

// Hash returns the chain hash that the entry's fields give: the SHA-256 of
// [Entry.Canonical], in lowercase hex. It does not look at ChainHash.
func (e *Entry) Hash() (string, error) {
	text, err := e.Canonical()
	if err != nil {
		return "", err
	}
	return Hash(text).String(), nil
}

// UnmarshalJSON reads an entry as an export or a canonical text spells it. It
// ignores the members that no hash covers, and refuses a field given twice.
func (e *Entry) UnmarshalJSON(data []byte) error {
	var r row
	err := r.parse(data)
	if err == nil {
		*e, err = r.entry()
	}
	if err != nil {
		return refuse("entries", err)
	}
	return nil
}

// marshal returns the entry as JSON, so that typed entries take the same path
// as those read from a file.
func (e *Entry) marshal() ([]byte, error) {
	plain := *e
	plain.Time = e.Time.UTC()
	if len(plain.Data) == 0 {
		plain.Data = nil
	}
	text, err := json.Marshal(&plain, jsontext.AllowDuplicateNames(true))
	if err != nil {
		return nil, canon.Errorf("the entry cannot be written as JSON: %v", err)
	}
	return text, nil
}

// parse reads the row from the text of one entry.
func (r *row) parse(text []byte) error {
	v, err := stream.Parse(new(canon.Tree), text, stream.MaxRecord)
	if err != nil {
		return err
	}
	return r.read(v)
}

// entry copies the row into an Entry, with its data in canonical form.
func (r *row) entry() (e Entry, err error) {
	optional := func(field int) *string {
		if r.fields[field].Null() {
			return nil
		}
		return new(string(r.fields[field].Text()))
	}
	e = Entry{
		AgentID: r.agent.String(), Sequence: r.sequence, Type: string(r.fields[fieldType].Text()),
		InputHash: optional(fieldInput), OutputHash: optional(fieldOutput), Summary: optional(fieldSummary),
		Time: r.time, PrevHash: optional(fieldPrev), ChainHash: string(r.fields[fieldHash].Text()),
	}
	if data := r.fields[fieldData]; !data.Null() {
		if e.Data, err = jsonb.Append(nil, data); err != nil {
			return Entry{}, fmt.Errorf("data_accessed: %w", err)
		}
	}
	return e, nil
}

// A Receipt is APIR's word that an event is on the log book. Kept outside
// APIR, it is a saved head: it exposes newest entries that were removed or
// replaced.
type Receipt struct {
	AgentID   string    `json:"agent_id"`
	ID        string    `json:"id"` // the entry's row id, which no hash covers
	Sequence  int64     `json:"sequence"`
	ChainHash string    `json:"chain_hash"`
	Type      string    `json:"type"`
	At        time.Time `json:"at"`
}

// markerMember is the member of an event's data in which a [Recorder] puts the
// event's id and time: {"id": ..., "at": ...}.
const markerMember = "_event"

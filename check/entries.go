package check

import (
	"cmp"
	"context"
	"io"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/apir/apir"
	"github.com/apir/apir/aat"
	"github.com/apir/apir/decisionpassport"
	"github.com/apir/apir/internal/canon"
	"github.com/apir/apir/internal/stream"
	"github.com/apir/apir/korg"
)

// An Entry is one entry of a record, in terms that all formats share. A
// passport, a mandate or a stamp is a record of one entry.
type Entry struct {
	State State `json:"state"`
	// Chain and Sequence are as the report's [apir.Chain] has them.
	Chain    string `json:"chain"`
	Sequence int64  `json:"sequence"`
	// Time is what the entry says, by its writer's clock. It may be zero.
	Time    time.Time `json:"time,omitzero"`
	Agent   string    `json:"agent"`
	Type    string    `json:"type"`
	Summary string    `json:"summary"`
	// Inputs and Outputs are the hashes of what went in and came out, in hex.
	Inputs  []string `json:"input_hashes"`
	Outputs []string `json:"output_hashes"`
	Hash    string   `json:"hash"`
	// Record is all of the entry's hashed fields, and its stored hash.
	Record jsontext.Value `json:"record,omitzero"`

	prev   string
	erased bool                  // only a stub is left, which keeps the hash
	record func() jsontext.Value // made only when wanted
}

// A lister reads a format's entries, and verifies nothing.
type lister func(ctx context.Context, r io.Reader, visit func(Entry)) error

// tee returns a reader of r that also feeds the bytes to list, so that what is
// listed is what was verified. Wait returns once the listing is done.
func tee(ctx context.Context, r io.Reader, list lister, visit func(Entry)) (_ io.Reader, wait func()) {
	from, to := io.Pipe()
	done := make(chan struct{})
	go func() {
		defer close(done)
		in := stream.Ahead(from, nil)
		defer in.Close()
		_ = list(ctx, in, visit) // the verifier reports the same fault
		_, _ = io.Copy(io.Discard, in)
	}()
	return io.TeeReader(r, to), func() {
		to.Close()
		<-done
	}
}

func text(s *string) string {
	if s == nil {
		return ""
	}
	return *s
}

func nonEmpty(texts ...string) []string {
	var list []string
	for _, t := range texts {
		if t != "" {
			list = append(list, t)
		}
	}
	return list
}

// marshal is for values that were read from JSON, and so can be written.
func marshal(v any) jsontext.Value {
	text, _ := json.Marshal(v, jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true))
	return text
}

func logBookEntry(e apir.Entry) Entry {
	return Entry{
		Chain: e.AgentID, Sequence: e.Sequence, Time: e.Time, Agent: e.AgentID, Type: e.Type, Summary: text(e.Summary),
		Inputs: nonEmpty(text(e.InputHash)), Outputs: nonEmpty(text(e.OutputHash)), Hash: e.ChainHash,
		prev: text(e.PrevHash), record: func() jsontext.Value { return marshal(&e) },
	}
}

// visitLogBook adapts the run's visitor to the verifiers that list as they go.
func (o *run) visitLogBook() func(apir.Entry) error {
	if o.visit == nil {
		return nil
	}
	return func(e apir.Entry) error {
		o.visit(logBookEntry(e))
		return nil
	}
}

func listSeal(_ context.Context, r io.Reader, visit func(Entry)) error {
	data, err := readWhole(r)
	if err != nil {
		return err
	}
	seal, err := apir.ParseSeal(data)
	if err != nil {
		return err
	}
	for _, e := range seal.Entries {
		visit(logBookEntry(e))
	}
	return nil
}

// single lists a document as one entry, whose record is the given JSON text.
func single(read func(data []byte) (e Entry, record []byte, err error)) lister {
	return func(_ context.Context, r io.Reader, visit func(Entry)) error {
		data, err := readWhole(r)
		if err != nil {
			return err
		}
		e, record, err := read(data)
		if err == nil {
			e.Sequence, e.record = 1, func() jsontext.Value { return record }
			visit(e)
		}
		return err
	}
}

var listStamp = single(func(data []byte) (Entry, []byte, error) {
	s, err := apir.ParseStamp(data)
	if err != nil {
		return Entry{}, nil, err
	}
	return Entry{Type: "stamp", Summary: "Merkle root " + s.MerkleRoot}, marshal(struct {
		Root  string   `json:"merkle_root"`
		Heads []string `json:"heads"`
	}{s.MerkleRoot, s.Heads}), nil
})

var listPassport = single(func(data []byte) (Entry, []byte, error) {
	p, err := apir.ParsePassport(data)
	if err != nil {
		return Entry{}, nil, err
	}
	signed, err := p.Payload()
	return Entry{Time: p.IssuedAt, Agent: p.AgentID, Type: "passport", Summary: p.ID}, signed, err
})

var listMandate = single(func(data []byte) (Entry, []byte, error) {
	m, err := apir.ParseMandate(data)
	if err != nil {
		return Entry{}, nil, err
	}
	signed, err := m.Payload()
	return Entry{Time: m.IssuedAt, Agent: text(m.AgentID), Type: "mandate", Summary: m.ID}, signed, err
})

func listKorg(ctx context.Context, r io.Reader, visit func(Entry)) error {
	var tree canon.Tree
	for e, err := range korg.Events(ctx, r) {
		if err != nil {
			return err
		}
		tree.Reset()
		args, _ := tree.Parse(e.Args) // absent if there are none
		result, _ := tree.Parse(e.Result)
		entry := Entry{
			Sequence: e.Number, Time: e.Time, Agent: e.Agent, Type: cmp.Or(e.Tool, e.Type), Summary: canon.Clip(e.Args),
			Inputs: nonEmpty(string(args.Get("input_sha256").Text())), Outputs: nonEmpty(string(result.Get("output_sha256").Text())),
			Hash: e.EntryHash, prev: e.PrevHash, record: func() jsontext.Value {
				v, _ := canon.Parse(e.JSON)                             // it was read as JSON
				text, _ := new(canon.Style).Append(nil, v, "event_sig") // which is under no hash
				return text
			},
		}
		for _, p := range e.Payloads {
			if p.Label == "input" {
				entry.Inputs = append(entry.Inputs, p.SHA256)
			} else {
				entry.Outputs = append(entry.Outputs, p.SHA256)
			}
		}
		visit(entry)
	}
	return nil
}

func listDecisionPassport(ctx context.Context, r io.Reader, visit func(Entry)) error {
	tree := canon.Tree{LoneSurrogates: true}
	var index int64
	for rec, err := range decisionpassport.Records(ctx, r) {
		if err != nil {
			return err
		}
		tree.Reset()
		payload, _ := tree.Parse(rec.Payload) // absent if there is none
		at, _ := rec.Timestamp.Time()
		visit(Entry{
			Sequence: index, Time: at.UTC(), Agent: rec.ActorID, Type: string(rec.ActionType), Summary: canon.Clip(rec.Payload),
			Inputs:  nonEmpty(string(payload.Get("input_hash").Text())),
			Outputs: nonEmpty(string(payload.Get("output_hash").Text())),
			Hash:    rec.RecordHash, prev: rec.PrevHash, record: func() jsontext.Value { return marshal(rec) },
		})
		index++
	}
	return nil
}

func listAAT(ctx context.Context, r io.Reader, visit func(Entry)) error {
	var last Entry
	for rec, err := range aat.Records(ctx, r) {
		if err != nil {
			return err
		}
		e := Entry{
			Chain: rec.ChainID, Sequence: rec.Sequence, Time: rec.RecordedAt.UTC(), Agent: rec.Actor.ID, Type: rec.EventType,
			Summary: strings.Join(nonEmpty(rec.Action.Operation, rec.Action.Target.ID, string(rec.Outcome.State)), " "),
			Inputs:  nonEmpty(strings.TrimPrefix(rec.Action.ParametersDigest, "sha512:")),
			Hash:    rec.Hash, prev: rec.PreviousHash, record: func() jsontext.Value { return marshal(rec) },
		}
		if e.erased = rec.Removed; e.erased {
			e.Summary = "(removed under a tombstone)"
		}
		// As in the report, only a rollover starts a chain, and numbers only ascend.
		if last.record != nil && rec.Rollover == nil {
			e.Chain, e.Sequence = last.Chain, max(e.Sequence, last.Sequence+1)
		}
		visit(e)
		last = e
	}
	return nil
}

// A State is what a check established of one entry.
type State string

// The states of an entry.
const (
	// Dated entries link, unbroken, to a trusted timestamp.
	Dated State = "dated"
	// Vouched entries link to a trusted key, a saved head or a receipt.
	Vouched State = "vouched"
	// Unvouched entries are not known to be broken. Anyone could have made them.
	Unvouched State = "unvouched"
	// Broken entries fail their hash or their link, or share a sequence number.
	Broken State = "broken"
)

// states returns a function that sets an entry's chain and state from a report.
func states(r *apir.Report) func(*Entry) {
	chains := make(map[string]*apir.Chain, len(r.Chains))
	for i := range r.Chains {
		chains[r.Chains[i].ID] = &r.Chains[i]
	}
	return func(e *Entry) {
		if e.Chain == "" && len(r.Chains) == 1 {
			e.Chain = r.Chains[0].ID
		}
		switch c, n := chains[e.Chain], e.Sequence; {
		case len(chains) == 0 && r.Verdict == apir.Verified && !r.Date.IsZero():
			e.State = Dated
		case len(chains) == 0 && r.Verdict == apir.Verified:
			e.State = Vouched
		case c == nil:
			e.State = Unvouched
		case c.Tampered.Contains(n) || c.BrokenLinks.Contains(n) || c.Repeated.Contains(n):
			e.State = Broken
		case r.Format == "aat" && r.Verdict == apir.Failed:
			e.State = Unvouched // a damaged trail's records cannot be placed with certainty
		case c.Dated.Contains(n):
			e.State = Dated
		case c.Vouched.Contains(n):
			e.State = Vouched
		default:
			e.State = Unvouched
		}
	}
}

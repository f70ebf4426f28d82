package apirtest

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/google/uuid"

	"github.com/apir/apir"
)

type agent struct {
	name string
	rows []*row // its log book

	passports []*apir.Passport // oldest first
	mandate   *apir.Mandate    // the newest that is not delegated
}

// A row is a stored entry. Nothing changes it, so it can be read without the
// server's lock.
type row struct {
	id, agentID, eventType string
	sequence               int64
	time                   time.Time
	canonical              []byte
	hash                   string
}

func newRow(e *apir.Entry) (*row, error) {
	canonical, err := e.Canonical()
	if err != nil {
		return nil, err
	}
	return &row{
		id: uuid.NewString(), agentID: strings.ToLower(e.AgentID), eventType: e.Type,
		sequence: e.Sequence, time: e.Time, canonical: canonical, hash: e.ChainHash,
	}, nil
}

func (r *row) entry() (e apir.Entry) {
	e = must(e, e.UnmarshalJSON(r.canonical))
	e.ChainHash = r.hash
	return e
}

// NewAgent registers an agent and returns its id. As at APIR, its log book
// opens with a registration entry, so its first event is entry 2.
func (s *Server) NewAgent(name string) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.register(name)
}

func (s *Server) register(name string) string {
	// The database stores neither NUL nor invalid UTF-8.
	name = strings.ToValidUTF8(strings.ReplaceAll(name, "\x00", "\xff"), "\ufffd")
	id := uuid.NewString()
	s.agents[id] = &agent{name: name}
	must(s.append(&apir.Entry{AgentID: id, Type: "registration", Summary: new("Agent registered: " + name)}))
	return id
}

// Append puts an entry of any type on its agent's log book, as APIR's own
// writers do: without the events endpoint's limits, and with each number's
// digits kept. It returns the entry with Sequence, PrevHash, ChainHash and, if
// that was zero, Time filled in. An agent id that is new starts a log book.
func (s *Server) Append(e apir.Entry) (apir.Entry, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if _, err := s.append(&e); err != nil {
		return apir.Entry{}, err
	}
	return e, nil
}

func (s *Server) append(e *apir.Entry) (*row, error) {
	e.AgentID, e.Sequence, e.PrevHash = strings.ToLower(e.AgentID), 1, nil
	a := s.agents[e.AgentID]
	if a == nil {
		a = new(agent)
	}
	if n := len(a.rows); n > 0 {
		e.Sequence, e.PrevHash = a.rows[n-1].sequence+1, new(a.rows[n-1].hash)
	}
	if e.Time.IsZero() {
		e.Time = s.Clock.Now()
	}
	r, err := newRow(e)
	if err != nil {
		return nil, err
	}
	r.hash = apir.Hash(r.canonical).String()
	e.ChainHash = r.hash
	s.agents[e.AgentID], a.rows, s.rows = a, append(a.rows, r), append(s.rows, r)
	return r, nil
}

// Entries returns a copy of an agent's log book, oldest first.
func (s *Server) Entries(agentID string) []apir.Entry {
	s.mu.Lock()
	defer s.mu.Unlock()
	var entries []apir.Entry
	if a := s.agents[strings.ToLower(agentID)]; a != nil {
		for _, r := range a.rows {
			entries = append(entries, r.entry())
		}
	}
	return entries
}

// Tamper replaces an agent's log book with entries, exactly as given: nothing
// is hashed or linked again. It is what the owner of APIR's database could do.
// Edit or cut what [Server.Entries] returns; for a rewrite that agrees with
// itself, cut, then [Server.Append] and [Server.Stamp].
func (s *Server) Tamper(agentID string, entries []apir.Entry) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	a, err := s.agent(agentID)
	if err != nil {
		return err
	}
	ids := map[int64]string{}
	for _, r := range a.rows {
		ids[r.sequence] = r.id
	}
	rows := make([]*row, len(entries))
	for i := range entries {
		if rows[i], err = newRow(&entries[i]); err != nil {
			return err
		}
		if !strings.EqualFold(rows[i].agentID, agentID) {
			return fmt.Errorf("apirtest: entry %d is of another agent", rows[i].sequence)
		}
		if id, ok := ids[rows[i].sequence]; ok {
			rows[i].id = id
		}
	}
	others := slices.DeleteFunc(s.rows, func(r *row) bool { return strings.EqualFold(r.agentID, agentID) })
	a.rows, s.rows = rows, append(others, rows...)
	return nil
}

func (s *Server) agent(id string) (*agent, error) {
	if a := s.agents[strings.ToLower(id)]; a != nil {
		return a, nil
	}
	return nil, fmt.Errorf("apirtest: there is no agent %q", id)
}

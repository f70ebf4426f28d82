package apirtest

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"time"

	"github.com/google/uuid"

	"github.com/apir/apir"
)

const (
	statusActive     = "active"
	statusRevoked    = "revoked"
	statusSuperseded = "superseded"
	statusExpired    = "expired"

	passportLife = 90 * 24 * time.Hour
)

// IssuePassport signs a public passport for one of the server's agents, and
// returns it; its MarshalJSON gives the file. Only AgentID is required. If not
// given, the passport gets a new id, is the server's organisation's, is active,
// and runs 90 days from now; with neither Score nor Grade, it is a B at 81.
func (s *Server) IssuePassport(p apir.Passport) (*apir.Passport, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.issuePassport(p)
}

func (s *Server) issuePassport(p apir.Passport) (*apir.Passport, error) {
	a, err := s.agent(p.AgentID)
	if err != nil {
		return nil, err
	}
	if p.Score != nil && *p.Score < 0.01 {
		return nil, errors.New("apirtest: APIR signs no score below 0.01")
	}
	if p.Score == nil && p.Grade == nil {
		p.Score, p.Grade, p.RiskTier = new(81.0), new("B"), cmp.Or(p.RiskTier, new("moderate"))
	}
	p.ID, p.OrgID, p.Status = cmp.Or(p.ID, "TP-TEST-"+rand.Text()[:12]), cmp.Or(p.OrgID, s.OrgID), cmp.Or(p.Status, statusActive)
	p.IssuedAt = cmp.Or(p.IssuedAt, s.Clock.Now())
	p.ExpiresAt = cmp.Or(p.ExpiresAt, p.IssuedAt.Add(passportLife))
	if s.passports[p.ID] != nil {
		return nil, fmt.Errorf("apirtest: the passport %q has been issued already", p.ID)
	}
	payload, err := p.Payload()
	if err != nil {
		return nil, err
	}
	p.Signature, p.KeyID = s.sign(payload)
	kept, err := reread(p, apir.ParsePassport)
	if err != nil {
		return nil, err
	}
	s.passports[p.ID], a.passports = kept, append(a.passports, kept)
	return reread(p, apir.ParsePassport)
}

// reread returns a deep copy of a paper, with each field as it was signed.
func reread[P interface{ MarshalJSON() ([]byte, error) }](paper P, parse func([]byte) (*P, error)) (*P, error) {
	text, err := paper.MarshalJSON()
	if err != nil {
		return nil, err
	}
	return parse(text)
}

// Renew issues an active passport again, under a new id and for 90 days from
// now. The old one becomes superseded.
func (s *Server) Renew(passportID string) (*apir.Passport, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	old := s.passports[passportID]
	if old == nil || old.Status != statusActive {
		return nil, fmt.Errorf("apirtest: there is no active passport %q", passportID)
	}
	p := *old
	p.ID, p.IssuedAt, p.ExpiresAt = "", time.Time{}, time.Time{}
	renewed, err := s.issuePassport(p)
	if err == nil {
		old.Status = statusSuperseded
	}
	return renewed, err
}

// IssueMandate signs a mandate for one of the server's agents, and returns it;
// its MarshalJSON gives the file. AgentID is required. If not given, the mandate
// gets a new id, is the server's organisation's, is active, and runs three
// months from now or, if that is sooner, until its parent ends.
//
// A mandate without a parent is by default a human's, and revokes the agent's
// last such one. Unlike APIR, the server signs a delegation that widens its
// parent, so that a test can see one refused.
func (s *Server) IssueMandate(m apir.Mandate) (*apir.Mandate, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	a, err := s.agent(*cmp.Or(m.AgentID, new("")))
	if err != nil {
		return nil, err
	}
	m.ID, m.OrgID, m.Status = cmp.Or(m.ID, uuid.NewString()), cmp.Or(m.OrgID, s.OrgID), cmp.Or(m.Status, statusActive)
	m.IssuedAt = cmp.Or(m.IssuedAt, s.Clock.Now())
	end := m.IssuedAt.AddDate(0, 3, 0)
	if m.ParentID == nil {
		m.PrincipalType = cmp.Or(m.PrincipalType, new("human"))
	} else if parent := s.mandates[*m.ParentID]; parent != nil && parent.ExpiresAt.Before(end) {
		end = parent.ExpiresAt
	}
	m.ExpiresAt = cmp.Or(m.ExpiresAt, end)
	if s.mandates[m.ID] != nil {
		return nil, fmt.Errorf("apirtest: the mandate %q has been issued already", m.ID)
	}
	payload, err := m.Payload()
	if err != nil {
		return nil, err
	}
	m.Signature, m.KeyID = s.sign(payload)
	kept, err := reread(m, apir.ParseMandate)
	if err != nil {
		return nil, err
	}
	s.mandates[m.ID] = kept
	if m.ParentID == nil {
		if a.mandate != nil {
			a.mandate.Status = statusRevoked
		}
		a.mandate = kept
	}
	return reread(m, apir.ParseMandate)
}

// Revoke revokes the passport or mandate with this id. As at APIR, a copy made
// earlier still verifies offline: only the live answers change.
func (s *Server) Revoke(id string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if p := s.passports[id]; p != nil {
		p.Status = statusRevoked
	} else if m := s.mandates[id]; m != nil {
		m.Status = statusRevoked
	} else {
		return fmt.Errorf("apirtest: there is no passport or mandate %q", id)
	}
	return nil
}

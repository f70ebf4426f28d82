package apirtest

import (
	"errors"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/apir/apir"
)

// An anchor is one night's stamp.
type anchor struct {
	stamp apir.Stamp
	heads []head // in the order of stamp.Heads
}

type head struct {
	AgentID   string `json:"agent_id"`
	ChainHash string `json:"chain_hash"`
}

// Stamp does now what APIR does every night: it puts the newest entry of each
// log book under one timestamp, which later exports, seal proofs and public
// stamp answers carry. With no entries at all it is an error.
func (s *Server) Stamp() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	var heads []head
	var hashes []string
	for _, id := range slices.Sorted(maps.Keys(s.agents)) {
		if rows := s.agents[id].rows; len(rows) > 0 {
			hash := rows[len(rows)-1].hash
			heads, hashes = append(heads, head{id, hash}), append(hashes, hash)
		}
	}
	if len(heads) == 0 {
		return errors.New("apirtest: there is no entry to stamp")
	}
	stamp, err := s.Authority.Stamp(hashes...)
	if err != nil {
		return err
	}
	s.anchors = append(s.anchors, &anchor{*stamp, heads})
	return nil
}

// answerStamp gives the newest stamp of an agent that has a public passport.
func (s *Server) answerStamp(r *http.Request) (int, any) {
	id := strings.ToLower(r.FormValue("agent_id"))
	if a := s.agents[id]; a == nil || !slices.ContainsFunc(a.passports, public) {
		return http.StatusNotFound, refusal{"not_found"}
	}
	var answer struct {
		Anchor *apir.Stamp `json:"anchor"`
	}
	for _, a := range slices.Backward(s.anchors) {
		if hash := a.headOf(id); hash != "" {
			answer.Anchor = new(a.stamp)
			answer.Anchor.Head = hash
			break
		}
	}
	return http.StatusOK, answer
}

// headOf returns the agent's head under the stamp, or "".
func (a *anchor) headOf(agentID string) string {
	if i := slices.IndexFunc(a.heads, func(h head) bool { return h.AgentID == agentID }); i >= 0 {
		return a.heads[i].ChainHash
	}
	return ""
}

package apir

import (
	"fmt"
	"io"

	"github.com/apir/apir/internal/canon"
	"github.com/apir/apir/internal/stream"
)

// An export holds at most one stamp for each night of its history.
const (
	maxAnchorsSize = 64 << 20
	maxAnchors     = 4096
)

// readAnchors verifies an export's stamps, and looks out for the entries that
// they cover.
func (x *exportCheck) readAnchors(r io.Reader) error {
	v, err := stream.Document(r, maxAnchorsSize)
	if err == nil {
		err = v.Unique()
	}
	if err != nil || !v.Get("format").Null() && !x.checkFormat(anchorsFile, v, "apir.evidence-anchors.v1") {
		return err
	}
	if kind := v.Get("anchors").Kind(); kind != '[' {
		return canon.Errorf("anchors must be an array, but it is %s", canon.KindName(kind))
	}
	var anchors []canon.Value
	for anchor := range v.Get("anchors").Elements() {
		if anchors = append(anchors, anchor); len(anchors) > maxAnchors {
			return canon.Limitf("it holds more than the limit of %d stamps", maxAnchors)
		}
	}
	for i, anchor := range anchors {
		place := fmt.Sprintf("%s, stamp %d", anchorsFile, i+1)
		if err := x.report.AddError(place, x.checkAnchor(anchor, place)); err != nil {
			return err
		}
	}
	return nil
}

func (x *exportCheck) checkAnchor(anchor canon.Value, place string) error {
	if err := x.ctx.Err(); err != nil {
		return err
	}
	s, err := readStamp(anchor)
	if err != nil {
		return err
	}
	var covers []struct {
		AgentID   string `json:"agent_id"`
		ChainHash string `json:"chain_hash"`
	}
	if err := anchor.Get("covers").Decode(&covers); err != nil {
		return fmt.Errorf("covers: %w", err)
	}
	dated, ok := s.check(x.report, place, x.options.Roots, x.options.DatedBy)
	if !ok {
		return nil
	}
	stamped := make(map[string]bool, len(s.Heads))
	for _, head := range s.Heads {
		stamped[head] = true
	}
	for _, c := range covers {
		agent, ok := parseUUID(c.AgentID)
		if !ok {
			return canon.Errorf("covers: agent_id %q is not a UUID", canon.Clip(c.AgentID))
		}
		if head, ok := parseChainHash(c.ChainHash); ok && stamped[c.ChainHash] {
			x.seekCover(cover{place, agent.String(), []chainHash{head}, dated})
			continue
		}
		x.report.Add(Finding{
			Code: "head_not_stamped", Class: ErrTampered, Place: place, Chain: agent.String(), Found: c.ChainHash,
			Message: "the head that the stamp is said to cover is not among the heads that were stamped",
		})
	}
	return nil
}

// checkOwnStamp verifies a stamp that the caller gave. It covers whichever of
// its heads are entries.
func (x *exportCheck) checkOwnStamp(s *Stamp, place string) {
	dated, ok := s.check(x.report, place, x.options.Roots, x.options.DatedBy)
	if !ok {
		return
	}
	c := cover{place: place, dating: dated}
	for _, text := range s.Heads {
		if head, ok := parseChainHash(text); ok {
			c.heads = append(c.heads, head)
		}
	}
	x.seekCover(c)
}

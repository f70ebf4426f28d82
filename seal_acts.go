package apir

import (
	"bytes"
	"fmt"
	"slices"
	"strings"

	"github.com/apir/apir/internal/canon"
)

// A SealAct is a later act, as a seal's proof holds it.
type SealAct struct {
	// Of a private act only Kind and SealID are known, and At is its entry's time.
	Act
	Private bool
	// Hash is the SHA-256 of the act's canonical text. Whoever is shown a private
	// act can compare it with the hash of [Act.Canonical].
	Hash     Digest
	Sequence int64      // of the act's entry
	Files    []SealFile // those that a public process act adds
	// Verified is set if the verdict is Verified, covers the act's entry, and
	// [SealOptions.SealID] ties the act to this declaration.
	Verified bool
}

func (a SealAct) clone() SealAct {
	a.Body, a.Files = slices.Clone(a.Body), slices.Clone(a.Files)
	return a
}

// takeAct checks an entry after the seal's own, and keeps it if it is an act
// that names this seal's id. An act on another seal is only counted: a fault in
// it says nothing about this seal.
func (c *sealCheck) takeAct(l *link) (err error) {
	data, summary := l.fields[fieldData], string(l.fields[fieldSummary].Text())
	act := SealAct{Sequence: l.sequence}
	kind, private := strings.CutPrefix(summary, "Private ")
	private = private && data.Get("private").Kind() == 't'

	switch public := data.Get("act"); {
	case public.Kind() == '{' && bytes.EqualFold(public.Get("seal_id").Text(), []byte(c.id)):
		if err := act.read(public); err != nil {
			return fmt.Errorf("act: %w", err)
		}
	case private && strings.Contains(summary, "on seal "+c.id):
		if end := strings.IndexFunc(kind, func(r rune) bool { return r != '_' && (r < 'a' || r > 'z') }); end >= 0 {
			kind = kind[:end]
		}
		act.Act, act.Private = Act{Kind: kind, SealID: c.id, At: l.time}, true
		if act.Hash, err = ParseDigest(string(data.Get("act_sha256").Text())); err != nil {
			return canon.Errorf("the act_sha256 of a private act is not 64 hex digits")
		}
	default:
		if private || public.Kind() == '{' {
			c.otherActs++
		}
		return nil
	}
	if c.matchHash(l, fieldInput, act.Hash, "act_mismatch", "the act is not the one that its entry records") {
		c.acts = append(c.acts, act)
	}
	return nil
}

// read takes a public act from its object, and hashes all of it.
func (a *SealAct) read(v canon.Value) error {
	text, err := canon.JCS.Append(nil, v)
	if err != nil {
		return err
	}
	// Decode the text that is hashed, so that no digit which a double drops is shown.
	if v, err = canon.Parse(text); err != nil {
		return err
	}
	var wire actJSON
	if err := v.Decode(&wire); err != nil {
		return err
	}
	at, err := parseTime(wire.At)
	if err != nil {
		return fmt.Errorf("at: %w", err)
	}
	a.Hash = Hash(text)
	a.Act = Act{Kind: wire.Kind, SealID: wire.SealID, Actor: wire.Actor.Name, At: at, Body: wire.Body, Version: wire.Version}
	if a.Kind != "process" {
		return nil
	}
	if err := v.Get("body").Get("files").Decode(&a.Files); err != nil {
		return fmt.Errorf("body.files: %w", err)
	}
	return nil
}

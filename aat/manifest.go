package aat

import (
	"strings"
	"time"

	"github.com/apir/apir"
	"github.com/apir/apir/internal/canon"
)

// A manifest is the first line of an export.
type manifest struct {
	Type string `json:"aat_type" aat:"required"`
	rules
	// Opening is the export's first record.
	Opening    Ref       `json:"opening" aat:"required"`
	Query      query     `json:"query" aat:"required"`
	ExportedAt time.Time `json:"exported_at" aat:"required"`
	Exporter   Identity  `json:"exporter" aat:"required"`
	Omissions  []string  `json:"omissions" aat:"required"`
}

// The rules are how a manifest names the profile.
type rules struct {
	SchemaVersion      string `json:"schema_version" aat:"required"`
	Profile            string `json:"profile" aat:"required"`
	Canonicalization   string `json:"canonicalization" aat:"required"`
	HashAlgorithm      string `json:"hash_algorithm" aat:"required"`
	SignatureAlgorithm string `json:"signature_algorithm" aat:"required"`
	Genesis            string `json:"genesis" aat:"required"`
}

var profileRules = rules{schemaVersion, profile, "RFC8785", "SHA-512", "Ed25519", genesis}

// A query is the span of time that an export was asked for.
type query struct {
	Since time.Time `json:"since,omitzero"`
	Until time.Time `json:"until,omitzero"`
}

// An exportEnd is the last line of an export. It comes last so that an export
// is written and read in one pass.
type exportEnd struct {
	Type         string      `json:"aat_type" aat:"required"`
	ManifestHash string      `json:"manifest_hash" aat:"hash"`
	Records      int64       `json:"records" aat:"required"`
	ChainID      string      `json:"chain_id" aat:"required"`
	Sequence     int64       `json:"sequence" aat:"required"`
	Head         string      `json:"head" aat:"hash"`
	Checkpoint   *Checkpoint `json:"checkpoint,omitzero"`
}

// An envelope is what a verifier knows of the export around the records.
type envelope struct {
	manifest       *manifest
	manifestHash   string
	manifestSigned bool // by the pinned key
	ended          bool
}

func (v *verifier) open(l *line) {
	if v.lines > 1 {
		l.fail("export_mismatch", apir.ErrTampered, "a manifest must be the first line of its file")
	}
	if v.lines > 1 || !l.formed {
		return
	}
	m := new(manifest)
	if err := l.Decode(m); err != nil {
		l.refuse(err)
		return
	}
	v.manifest, v.manifestHash = m, string(l.sum[:])
	if m.rules != profileRules {
		l.fail("unsupported_profile", apir.ErrUnsupported, "the manifest names another profile, canonical form, algorithm or genesis than those of %s", profile)
	}
	if v.after == "" && m.Opening.PreviousHash != genesis {
		v.startAfter(m.Opening.PreviousHash)
	}
}

// checkOpening holds an export's first record against its manifest.
func (v *verifier) checkOpening(l *line) {
	if v.records == 0 && v.manifest != nil && refOf(l.Value) != v.manifest.Opening {
		l.differ("export_mismatch", apir.ErrTampered, "the export does not start with the record that its manifest names", []byte(v.manifest.Opening.Hash), l.hash)
	}
}

func (v *verifier) end(l *line) {
	v.ended = true
	if !l.formed {
		return
	}
	c, named := l.Get("checkpoint"), l.Get("manifest_hash").Text()
	records, _ := l.Get("records").Int()
	switch {
	case string(named) != v.manifestHash, !c.Null() && string(c.Get("manifest_hash").Text()) != v.manifestHash:
		l.differ("export_mismatch", apir.ErrTampered, "the manifest is missing, or is not the one that the export was made with", named, []byte(v.manifestHash))
	case records != v.records || !v.atTip(l.Value):
		l.fail("export_mismatch", apir.ErrTampered, "the export was made with %s, and these %d are others", canon.Count(records, "record"), v.records)
	default:
		v.manifestSigned = v.checkpoint(l, c)
	}
}

func (e *envelope) manifestFacts() (facts []apir.Fact) {
	m := e.manifest
	if m == nil {
		return nil
	}
	add := func(name, value string) {
		if value != "" {
			facts = append(facts, apir.Fact{Name: name, Value: canon.Clip(value), Verified: e.manifestSigned})
		}
	}
	add("Exported by", m.Exporter.ID)
	add("Exported at", timeText(m.ExportedAt))
	if !m.Query.Since.IsZero() {
		add("Records asked for since", timeText(m.Query.Since))
	}
	if !m.Query.Until.IsZero() {
		add("Records asked for until", timeText(m.Query.Until))
	}
	add("Known omissions", strings.Join(m.Omissions, "; "))
	return facts
}

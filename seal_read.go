package apir

import (
	"fmt"
	"strings"
	"time"

	"github.com/apir/apir/internal/canon"
	"github.com/apir/apir/internal/stream"
)

const (
	sealFormatFamily  = "apir-seal-proof/"
	sealFormatVersion = sealFormatFamily + "1"
)

// A Seal is what a seal's portable proof claims, until [VerifySeal] accepts it.
type Seal struct {
	// ID is the id that the proof gives the seal. No hash covers it.
	ID          string
	Declaration Declaration
	// Entries run from the seal's own entry to the stamped head. Those between
	// may concern other seals.
	Entries []Entry
	// Stamp is nil until the first nightly stamp after the seal.
	Stamp *Stamp
}

// ParseSeal reads a seal's portable proof, and verifies nothing. A proof that
// cannot be read is an [*Error].
func ParseSeal(data []byte) (*Seal, error) {
	p, err := readSeal(data)
	if err != nil {
		return nil, refuse(formatSeal, err)
	}
	s := &Seal{ID: p.id, Declaration: p.declaration, Stamp: p.stamp}
	err = p.eachEntry(func(l *link, _ canon.Value) error {
		// The data stays as it was read, because writing out numbers can multiply it.
		r, data := l.row, l.fields[fieldData]
		r.fields[fieldData] = canon.Value{}
		e, err := r.entry()
		if !data.Null() {
			e.Data = data.JSON()
		}
		s.Entries = append(s.Entries, e)
		return err
	})
	if err != nil {
		return nil, refuse(formatSeal, err)
	}
	return s, nil
}

// A sealProof is a proof whose entries are yet to be read.
type sealProof struct {
	canon.Value
	id              string
	declaration     Declaration
	declarationHash Digest // of the text as given
	recordedAt      time.Time
	stamp           *Stamp
}

func readSeal(data []byte) (*sealProof, error) {
	v, err := stream.Parse(new(canon.Tree), data, maxProofSize)
	if err != nil {
		return nil, err
	}
	if err := v.Unique(); err != nil {
		return nil, err
	}
	if format := string(v.Get("format").Text()); format != sealFormatVersion {
		f := Finding{Code: "wrong_format", Class: ErrMalformed, Place: "format", Expected: sealFormatVersion, Found: format,
			Message: "this is not a seal proof"}
		if strings.HasPrefix(format, sealFormatFamily) {
			f.Class, f.Message = ErrUnsupported, "this version of the seal proof is not read"
		}
		r := &Report{Format: formatSeal}
		r.Add(f)
		return nil, r.Conclude(false)
	}

	id, ok := parseUUID(v.Get("seal_id").Text())
	if !ok {
		return nil, canon.Errorf("seal_id must be a UUID, but it is %s", canon.Clip(v.Get("seal_id").JSON()))
	}
	text := v.Get("declaration_canonical")
	p := &sealProof{Value: v, id: id.String(), declarationHash: Hash(text.Text())}
	if p.declaration, err = readDeclaration(text); err != nil {
		return nil, fmt.Errorf("declaration_canonical: %w", err)
	}
	if at := v.Get("recorded_at"); !at.Null() {
		if p.recordedAt, err = parseTime(at.Text()); err != nil {
			return nil, fmt.Errorf("recorded_at: %w", err)
		}
	}
	if anchor := v.Get("anchor"); !anchor.Null() {
		if p.stamp, err = readStamp(anchor); err != nil {
			return nil, fmt.Errorf("anchor: %w", err)
		}
	}
	return p, nil
}

// parseQuoted parses the JSON that a string holds, in place of whatever else is
// in the tree.
func parseQuoted(tree *canon.Tree, text canon.Value) (canon.Value, error) {
	if text.Kind() != '"' {
		return canon.Value{}, canon.Errorf("it must be a string, but it is %s", canon.KindName(text.Kind()))
	}
	if len(text.Text()) > stream.MaxRecord {
		return canon.Value{}, canon.Limitf("it is longer than the limit of %d bytes", stream.MaxRecord)
	}
	tree.Reset()
	v, err := tree.Parse(text.Text())
	if err != nil {
		return v, err
	}
	return v, v.Unique() // or two readers could take different statements from one hash
}

func readDeclaration(text canon.Value) (Declaration, error) {
	var wire declarationJSON
	v, err := parseQuoted(new(canon.Tree), text)
	if err == nil {
		err = v.Decode(&wire)
	}
	if err != nil {
		return Declaration{}, err
	}
	at, err := parseTime(wire.DeclaredAt)
	if err != nil {
		return Declaration{}, fmt.Errorf("declared_at: %w", err)
	}
	return Declaration{
		Declarant: wire.Declarant.Name, DeclaredAt: at, Files: wire.Files, Identifiers: wire.Identifiers,
		Kind: wire.Kind, Method: wire.Method, Statement: wire.Statement, Title: wire.Title, Version: wire.Version,
	}, nil
}

// eachEntry visits the chain's entries, of which there must be one, each with
// the object that holds its text. A link is valid only during its visit.
func (p *sealProof) eachEntry(visit func(l *link, item canon.Value) error) error {
	var tree canon.Tree
	var l link
	n := 0
	for item := range p.Get("chain").Elements() {
		n++
		text, stored := item.Get("canonical"), item.Get("chain_hash")
		v, err := parseQuoted(&tree, text)
		if err == nil {
			err = l.read(v)
		}
		if err != nil {
			return fmt.Errorf("chain, item %d, canonical: %w", n, err)
		}
		l.fields[fieldHash] = stored
		l.setHashes(text.Text(), stored.Text())
		if err := visit(&l, item); err != nil {
			return fmt.Errorf("chain, item %d: %w", n, err)
		}
	}
	if n == 0 {
		return canon.Errorf("chain must list the seal's entry, but it holds none")
	}
	return nil
}

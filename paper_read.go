package apir

import (
	"bytes"
	"cmp"
	"slices"
	"sync"

	"github.com/apir/apir/internal/canon"
	"github.com/apir/apir/internal/stream"
)

// maxPaper bounds the text of a passport, a mandate or a key document.
const maxPaper = 1 << 20

// envelopeNames are the credential envelope's names for a passport's fields.
var envelopeNames = map[string]string{
	"risk_class": "risk_tier", "frameworks_compliant": "frameworks_passed",
	"issuanceDate": "issued_at", "expirationDate": "expires_at",
}

// A paperReader gathers one passport or mandate from the places where an answer
// may put its parts. Whatever is stated twice must agree, so that a file cannot
// show a person one value and the signature check another.
type paperReader struct {
	format string
	fields []signedField // the paper's id comes first
	seen   uint          // a bit for each field

	signature, keyID, status string
	enveloped                bool // a credential envelope was read
}

var paperTrees = sync.Pool{New: func() any { return new(canon.Tree) }}

func (r *paperReader) read(data []byte) error {
	t := paperTrees.Get().(*canon.Tree)
	defer paperTrees.Put(t)
	t.Reset()
	top, err := stream.Parse(t, data, maxPaper)
	if err != nil {
		return err
	}
	if top.Kind() != '{' {
		return canon.Errorf("a JSON object was expected, but this is %s", canon.KindName(top.Kind()))
	}
	if err := r.answer(top); err != nil {
		return err
	}
	for i, f := range r.fields {
		if r.seen&(1<<i) != 0 {
			continue
		}
		// A field that can be null may be left out: the signature then decides.
		if err := f.read(canon.Value{}); err != nil && r.enveloped && f.name == "org_id" {
			return errEnvelopeAlone()
		} else if err != nil {
			return err
		}
	}
	return nil
}

func errEnvelopeAlone() error {
	r := new(Report)
	r.Add(Finding{
		Code: "envelope_alone", Class: ErrMalformed,
		Message: "this is a credential envelope, which leaves out the signed fields org_id and genome_hash and so cannot be checked alone",
		Advice:  `Get the plain answer from APIR's verify-passport address and check that, or both in one file: {"passport": ..., "credential": ...}.`,
	})
	return r.Conclude(false)
}

// answer reads the top level, the one object that holds the paper, and any
// envelope beside it.
func (r *paperReader) answer(top canon.Value) error {
	id, holders := r.fields[0].name, 0
	var inner []canon.Value
	for name, member := range top.Members() {
		switch {
		case string(name) == id:
			holders++
		case string(name) == "credentialSubject": // read with the top level
		case member.Get(id).Kind() != 0:
			holders++
			inner = append(inner, member)
		case r.format == "passport" && member.Get("credentialSubject").Kind() != 0:
			inner = append(inner, member)
		}
	}
	if holders > 1 {
		return canon.Errorf("%s is given in %d places, so it is not clear which %s is meant", id, holders, r.format)
	}
	err := r.object(top)
	for _, v := range inner {
		err = cmp.Or(err, r.object(v))
	}
	if err == nil && r.seen&1 == 0 {
		err = canon.Errorf("this is not a %s: it has no %s", r.format, id)
	}
	return err
}

// object takes from one object the signed fields and what stands beside them.
func (r *paperReader) object(v canon.Value) error {
	var here uint
	var passport, mandate bool
	for key, member := range v.Members() {
		passport = passport || string(key) == "passport_id"
		mandate = mandate || string(key) == "mandate_id"
		i := slices.IndexFunc(r.fields, func(f signedField) bool { return f.name == string(key) })
		if i < 0 {
			if err := r.beside(key, member); err != nil {
				return err
			}
			continue
		}
		if here&(1<<i) != 0 {
			return canon.Errorf("the field %s is given twice", key)
		}
		here |= 1 << i
		if err := r.field(i, member); err != nil {
			return err
		}
	}
	if passport && mandate {
		return canon.Errorf("it has both a passport_id and a mandate_id, so it is not clear which it is")
	}
	return nil
}

func (r *paperReader) field(i int, v canon.Value) error {
	f := r.fields[i]
	if r.seen&(1<<i) == 0 {
		r.seen |= 1 << i
		return f.read(v)
	}
	before, errBefore := f.append(nil)
	errRead := f.read(v)
	after, errAfter := f.append(nil)
	if err := cmp.Or(errBefore, errRead, errAfter); err != nil || bytes.Equal(before, after) {
		return err
	}
	return canon.Errorf("%s is given as both %s and %s", f.name, canon.Clip(before), canon.Clip(after))
}

// beside reads a member that is not a signed field under its own name.
func (r *paperReader) beside(name []byte, v canon.Value) error {
	switch string(name) {
	case "passport_signature", "mandate_signature", "signature":
		return agree(&r.signature, "the signature", string(v.Text()))
	case "kid":
		return agree(&r.keyID, "the key id", keyIDOf(string(v.Text())))
	case "proof":
		return cmp.Or(v.Unique(),
			agree(&r.signature, "the signature", string(v.Get("proofValue").Text())),
			agree(&r.keyID, "the key id", keyIDOf(string(v.Get("verificationMethod").Text()))))
	case "status":
		r.setStatus(v)
	case "credentialStatus":
		r.setStatus(v.Get("status"))
		return v.Unique()
	case "revoked_at":
		if !v.Null() {
			r.status = "revoked"
		}
	case "credentialSubject":
		r.enveloped = true
		return r.object(v)
	default:
		alias := envelopeNames[string(name)]
		for i, f := range r.fields {
			if f.name == alias {
				return r.field(i, v)
			}
			// A reader that folds case, as encoding/json does, would take this one.
			if bytes.EqualFold(name, []byte(f.name)) {
				return canon.Errorf("the member %q could be mistaken for the signed field %s", name, f.name)
			}
		}
	}
	return nil
}

// setStatus keeps the first status that is not active, whatever its type.
func (r *paperReader) setStatus(v canon.Value) {
	if !v.Null() && (r.status == "" || r.status == statusActive) {
		if r.status = string(v.Text()); r.status == "" {
			r.status = string(v.JSON())
		}
	}
}

func agree(kept *string, what, text string) error {
	if *kept != "" && text != "" && *kept != text {
		return canon.Errorf("%s is given as both %q and %q", what, canon.Clip(*kept), canon.Clip(text))
	}
	*kept = cmp.Or(*kept, text)
	return nil
}

// marshalPaper writes the signed fields, then those of the others that are set.
func marshalPaper(format string, fields []signedField, unsigned ...signedField) ([]byte, error) {
	for _, f := range unsigned {
		if *f.value.(*string) != "" {
			fields = append(fields, f)
		}
	}
	text, err := appendPayload(make([]byte, 0, 512), fields)
	if err != nil {
		return nil, refuse(format, err)
	}
	return text, nil
}

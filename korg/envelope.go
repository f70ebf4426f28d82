package korg

import (
	"bytes"
	"crypto/ed25519"
	"encoding/hex"
	"fmt"

	"github.com/apir/apir"
	"github.com/apir/apir/internal/canon"
)

const (
	ledgerSpec        = "korg-ledger@v1"
	receiptSchema     = "korgex-receipt@v1"
	certificateSchema = "korgcert@v1"
)

// checkReceipt checks what surrounds a receipt's events.
func (v *verification) checkReceipt() {
	if _, err := canonical.Append(nil, v.envelope); err != nil {
		v.fault("the receipt", err)
	}
	tip, signature := v.envelope.Get("tip"), v.envelope.Get("signature")
	if tip.Kind() == '"' || signature.Kind() != 0 {
		v.checkTip()
	}
	if signature.Kind() != 0 || v.opts.PublicKey != nil {
		message, _ := hex.DecodeString(string(tip.Text())) // any but the true tip has a finding
		v.checkSignature("signature", message)
	}
}

// checkCertificate checks what surrounds a certificate's events.
func (v *verification) checkCertificate() {
	if schema := text(v.envelope, "schema"); schema != certificateSchema {
		v.report.Add(apir.Finding{
			Code: "unsupported_schema", Class: apir.ErrUnsupported, Place: "schema", Expected: certificateSchema, Found: schema,
			Message: "this version of the certificate format is not read",
		})
	}
	v.checkTip()
	stated := v.envelope.Get("event_count")
	if n, ok := integer(stated); !ok || n != v.trail.Chain.Entries {
		v.report.Add(apir.Finding{
			Code: "count_mismatch", Class: apir.ErrTampered, Place: "event_count",
			Expected: fmt.Sprint(v.trail.Chain.Entries), Found: canon.Clip(stated.JSON()),
			Message: "the certificate does not hold as many events as it says",
		})
	}
	if err := v.checkSummary(); err != nil {
		v.fault("summary", err)
	}
	if _, err := canonical.Append(nil, v.envelope.Get("seal")); err != nil {
		v.fault("seal", err)
	}
	if header, err := canonical.Append(nil, v.envelope, "events", "seal"); err != nil {
		v.fault("the certificate", err)
	} else {
		v.checkSignature("seal", header)
	}
	if err := v.checkSealedAnchors(); err != nil {
		v.fault("anchors", err)
	}
}

// fault reports an error that can only be the file's.
func (v *verification) fault(place string, err error) {
	if v.report.AddError(place, err) != nil {
		v.report.Add(apir.Finding{Code: "malformed", Class: apir.ErrMalformed, Place: place, Message: err.Error()})
	}
}

func (v *verification) checkTip() {
	if tip := v.envelope.Get("tip"); tip.Kind() != '"' || !bytes.Equal(tip.Text(), v.trail.Tip()) {
		v.report.Add(apir.Finding{
			Code: "tip_mismatch", Class: apir.ErrTampered, Place: "tip",
			Expected: canon.Clip(v.trail.Tip()), Found: canon.Clip(tip.Text()),
			Message: fmt.Sprintf("the %s's tip is not the hash of its last event: events were cut, added or rewritten", v.kind),
		})
	}
}

func (v *verification) checkSummary() error {
	s, err := v.tally.summary(v.causes.ids)
	if err != nil {
		return err
	}
	v.derived = s
	derived, err := toValue(s)
	if err != nil {
		return err
	}
	stated := v.envelope.Get("summary")
	// differs compares canonical texts. An oversized integer is reported with the seal.
	differs := func(place string, derived, stated canon.Value) bool {
		want, _ := canonical.Append(nil, derived)
		got, err := canonical.Append(nil, stated)
		if err == nil && bytes.Equal(want, got) {
			return false
		}
		v.report.Add(apir.Finding{
			Code: "summary_mismatch", Class: apir.ErrTampered, Place: place, Expected: canon.Clip(want), Found: canon.Clip(got),
			Message: "the summary does not say what the events say",
		})
		return true
	}
	named := false
	for name, member := range derived.Members() {
		named = differs("summary."+string(name), member, stated.Get(string(name))) || named
	}
	if !named {
		differs("summary", derived, stated)
	}
	return nil
}

func (v *verification) checkSealedAnchors() error {
	list := v.envelope.Get("anchors")
	if !list.Null() && list.Kind() != '[' {
		return canon.Errorf("the anchors are %s, not a list", canon.KindName(list.Kind()))
	}
	for element := range list.Elements() {
		a, err := decodeAnchor(element)
		if err != nil {
			return fmt.Errorf("anchor %d: %w", len(v.sealedAnchors)+1, err)
		}
		v.sealedAnchors = append(v.sealedAnchors, a)
	}
	for _, a := range v.log.unmatched(v.sealedAnchors) {
		v.report.Add(anchorFinding(a, v.causes.ids))
	}
	return nil
}

// checkSignature checks a receipt's signature or a certificate's seal, and
// sets v.issuer if it holds.
func (v *verification) checkSignature(member string, message []byte) {
	block := v.envelope.Get(member)
	key, err := hex.DecodeString(text(block, "pubkey"))
	f := apir.Finding{Code: "bad_signature", Class: apir.ErrBadSignature, Place: member}
	switch pin := v.opts.PublicKey; {
	case block.Null():
		f.Code, f.Message = "missing_signature", fmt.Sprintf("the %s has no %s", v.kind, member)
	case block.Kind() != '{' || err != nil || len(key) != ed25519.PublicKeySize:
		f.Message = fmt.Sprintf("the %s does not name a public key of 64 hex digits", member)
	case text(block, "alg") != "ed25519":
		f.Code, f.Class, f.Expected, f.Found = "unsupported_algorithm", apir.ErrUnsupported, "ed25519", text(block, "alg")
		f.Message = fmt.Sprintf("the %s is of a kind that the format does not have", member)
	case !signedBy(key, message, block.Get("sig").Text()):
		f.Message = fmt.Sprintf("the %s does not hold: the %s was changed after it was signed", member, v.kind)
		if v.kind == certificateKind && v.envelope.HasNumber(floating) {
			f.Message += ", or a floating-point number in it was respelled, as 1.0 to 1"
		}
	case pin != nil && !bytes.Equal(pin, key):
		f.Code, f.Class, f.Expected, f.Found = "wrong_signer", apir.ErrUnknownKey, hex.EncodeToString(pin), hex.EncodeToString(key)
		f.Message = fmt.Sprintf("the %s was signed by another key than the given one", v.kind)
	default:
		v.issuer = key
		return
	}
	v.report.Add(f)
}

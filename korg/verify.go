package korg

import (
	"context"
	"crypto/ed25519"
	"errors"
	"fmt"
	"io"

	"github.com/apir/apir"
	"github.com/apir/apir/internal/canon"
	"github.com/apir/apir/internal/edkey"
	"github.com/apir/apir/internal/trail"
)

// Options says what the caller trusts and demands. With none, a sound file is
// Consistent. Printing or logging an Options does not show the HMAC key.
type Options struct {
	// HMACKey is the secret of a keyed ledger or receipt. Nothing in a file says
	// that it is keyed: a wrong, missing or needless key fails at the first
	// event. A key that is empty but not nil is an error.
	HMACKey []byte `json:"-"`
	// PublicKey must have signed every event of a ledger, or else the receipt
	// or the certificate as a whole.
	PublicKey ed25519.PublicKey
	// Heads are entry hashes saved elsewhere. The file must hold each, and each
	// vouches for the events up to it.
	Heads []string
	// Anchors must each match an event. They vouch for nothing, because whoever
	// can rewrite a ledger can rewrite the anchors beside it.
	Anchors []Anchor
	// Certificate refuses a ledger or a receipt. Set it if you rely on the claim
	// or summary: a certificate relabelled as a receipt has neither checked.
	Certificate bool
}

// Format implements [fmt.Formatter], leaving out the secret.
func (o Options) Format(f fmt.State, _ rune) {
	fmt.Fprintf(f, "{HMACKey:%s PublicKey:%x Heads:%v Anchors:%v Certificate:%t}",
		hidden(o.HMACKey), []byte(o.PublicKey), o.Heads, o.Anchors, o.Certificate)
}

func hidden(secret []byte) string {
	if secret == nil {
		return "none"
	}
	return "hidden"
}

func (o Options) validate() error {
	for _, head := range o.Heads {
		if _, err := apir.ParseDigest(head); err != nil {
			return errors.New("korg: a head is 64 hex digits")
		}
	}
	switch {
	case o.HMACKey != nil && len(o.HMACKey) == 0:
		return errors.New("korg: the HMAC key is empty")
	case o.HMACKey != nil && o.Certificate:
		return errors.New("korg: a certificate cannot be keyed, so an HMAC key does not apply")
	}
	if err := edkey.Check(o.PublicKey); err != nil {
		return fmt.Errorf("korg: %w", err)
	}
	return nil
}

// Verify checks a ledger (JSON Lines, an array, or one event), a receipt or a
// certificate, and tells which it is from the content. It streams, works on
// all cores and uses no network. The report's Format is "korgcert" for a
// certificate, and otherwise "korg".
//
// A nil error means only that the file agrees with itself and with opts. The
// verdict is Verified if a key or a head in opts vouches for it, and otherwise
// Consistent, which a forger can also arrange. Keys do not show that a ledger's
// newest events were cut; a head does, and so does a signed receipt or
// certificate. Nothing proves when the events happened, or that they are true
// or complete.
//
// If a check does not hold, the report is Failed and the error is an
// [*apir.Error]. Bad options, a failed read and a cancelled context give a
// plain error and no report.
func Verify(ctx context.Context, r io.Reader, opts Options) (*apir.Report, error) {
	v, err := verify(ctx, r, opts, nil)
	if v == nil {
		return nil, err
	}
	return v.report, err
}

// A verification is the check of one file.
type verification struct {
	checker
	opts   Options
	report *apir.Report
	kind   kind

	// For a receipt or a certificate:
	envelope      canon.Value
	tally         *tally
	log           *eventLog
	issuer        ed25519.PublicKey // whose signature holds, pinned or not
	derived       summary
	sealedAnchors []Anchor
}

// verify is Verify. If each is set, it sees every event as it is read.
func verify(ctx context.Context, r io.Reader, opts Options, each func(*link) error) (*verification, error) {
	if err := opts.validate(); err != nil {
		return nil, err
	}
	in, err := sniff(r)
	if err != nil {
		return nil, err
	}
	v := &verification{
		checker: checker{hmacKey: opts.HMACKey, trail: trail.New(genesis, opts.Heads), causes: causes{ids: new(idSet)}},
		opts:    opts,
		report:  &apir.Report{Format: "korg"},
	}
	if in.layout == inEnvelope {
		// Which kind it is may show only after the events.
		v.tally, v.log = newTally(), newEventLog()
	} else {
		v.signer = opts.PublicKey
	}
	anchors := anchorCheck{}
	for _, a := range opts.Anchors {
		anchors[anchorKey{a.SeqID, a.EntryHash}] = false
	}
	v.each = func(e *link) error {
		anchors.add(e)
		if v.tally != nil {
			v.tally.add(e.Value)
			v.log.add(e)
		}
		if each == nil {
			return nil
		}
		return each(e)
	}

	v.envelope, err = read(ctx, in, v.job())
	if err != nil && !isFault(err) {
		return nil, err
	}
	if v.kind = kindOf(v.envelope); v.kind == certificateKind || opts.Certificate {
		v.report.Format = "korgcert"
	}
	if err != nil {
		merge(v.report, &v.chain)
		v.fault("", err)
		merge(v.report, &v.causes.findings, &v.signatures)
	} else {
		v.checkWhole(anchors)
	}
	vouched := v.trail.Finish(v.report)
	v.describe(vouched, err == nil)
	return v, v.report.Conclude(vouched)
}

// checkWhole makes the checks that need the whole file.
func (v *verification) checkWhole(anchors anchorCheck) {
	r := v.report
	switch {
	case v.opts.Certificate && v.kind != certificateKind:
		r.Add(apir.Finding{
			Code: "not_a_certificate", Class: apir.ErrMismatch,
			Message: fmt.Sprintf("a certificate was asked for, but this is a %s", v.kind),
		})
	case v.opts.HMACKey != nil && v.kind == certificateKind:
		r.Add(apir.Finding{
			Code: "keyed_certificate", Class: apir.ErrMismatch, Advice: "Check it again without the HMAC key.",
			Message: "an HMAC key was given, but this is a certificate, which cannot be keyed",
		})
	}
	v.causes.finish()
	merge(r, &v.chain, &v.causes.findings, &v.signatures)
	switch {
	case v.trail.Chain.Entries == 0:
		r.Add(apir.Finding{Code: "no_events", Class: apir.ErrMalformed, Message: fmt.Sprintf("the %s holds no events", v.kind)})
	case v.kind == receiptKind:
		v.checkReceipt()
	case v.kind == certificateKind:
		v.checkCertificate()
	}
	if v.issuer != nil && v.opts.PublicKey != nil && r.FindingCount == 0 {
		v.trail.Vouch()
	}
	for _, a := range v.opts.Anchors {
		if !anchors[anchorKey{a.SeqID, a.EntryHash}] {
			r.Add(anchorFinding(a, v.causes.ids))
		}
	}
}

package decisionpassport

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/apir/apir"
	"github.com/apir/apir/internal/canon"
	"github.com/apir/apir/internal/stream"
	"github.com/apir/apir/internal/trail"
)

const (
	format  = "decision-passport"
	version = "1.4-basic"
)

// Options are what a bundle is held to. The zero value checks consistency only.
type Options struct {
	// Heads are record hashes that were saved outside the bundle, such as its
	// manifest's ChainHash when it was written. The bundle must contain each,
	// and each vouches for the records up to its own.
	Heads []string
}

// Verify checks the bundle in r, as it streams past.
//
// A nil error means that the bundle is Consistent: it agrees with itself, which
// a forger can also arrange. With Heads it is Verified: the records up to the
// last head are those from which that head was saved. Later records, the claim,
// the outcome, the trail and the status are never vouched for.
//
// A bundle that fails gives its Result and an [*apir.Error]. Bad options, a
// failed read and a cancelled context give a plain error and no Result.
//
// A record may be 4 MiB long and nest 5,000 deep, the rest of the bundle 32 MiB
// long, and there may be 100 million records. Memory grows by 12 bytes with each.
func Verify(ctx context.Context, r io.Reader, opts Options) (*Result, error) {
	for _, head := range opts.Heads {
		if _, err := apir.ParseDigest(head); err != nil {
			return nil, errors.New("decisionpassport: a head must be a record_hash: 64 hex digits")
		}
	}
	v := &verifier{
		report: &apir.Report{Format: format},
		states: defaultStates,
		trail:  trail.New(genesis, opts.Heads),
		tip:    kept{kind: '"', text: []byte(genesis)},
	}
	job := stream.Job[checked]{LoneSurrogates: true, Work: check, Emit: v.follow}
	envelope, err := job.Member(ctx, r, recordsMember)
	if err != nil {
		// A whole object comes back with an error only if it repeats a name.
		if envelope.Kind() != '{' {
			return unreadable(err)
		}
		v.strict.add(bundleMalformed, "$", apir.Finding{Message: err.Error() + ambiguous})
	}
	if f := checkShape(envelope, v.count); f != nil {
		return refuse(*f)
	}
	if v.fatal == nil {
		v.checkChainHash(envelope.Get("manifest"))
		v.fatal = v.checkSemantics(envelope)
	}
	if v.fatal != nil {
		return unreadable(v.fatal)
	}
	faults := &v.found
	if faults.count == 0 {
		v.checkStrictly(envelope)
		faults = &v.strict
	}
	reasons := faults.flush(v.report)
	vouched := v.describe(envelope)
	return conclude(v.report, v.states, vouched, reasons...)
}

// A verifier is the state of one call of Verify.
type verifier struct {
	report *apir.Report
	states States
	trail  *trail.Trail

	// found are upstream's findings. The strict ones are ours, and count only
	// if there are none of those, so that the two never differ on a failure.
	found, strict findings
	// fatal is the first fault on which upstream gives up. A fault of shape,
	// known only at the end, outranks it.
	fatal error
	notes map[string]int

	chainState
	tip kept // the last record_hash
}

// checkShape returns the first fault in the bundle's outline, or nil.
func checkShape(envelope canon.Value, records int64) *apir.Finding {
	fault := func(c code, place, format string, args ...any) *apir.Finding {
		return new(coded(c, apir.Finding{Place: place, Message: fmt.Sprintf(format, args...)}))
	}
	if k := envelope.Kind(); k != '{' && k != '[' {
		return fault(bundleMalformed, "$", "a bundle is a JSON object, and this is %s", canon.KindName(k))
	}
	type field struct {
		path  string
		value canon.Value
		kinds string // the first is the one to ask for
	}
	v, manifest := envelope.Get("bundle_version"), envelope.Get("manifest")
	for _, fields := range [][]field{{
		{"bundle_version", v, `"`},
		{"exported_at_utc", envelope.Get("exported_at_utc"), `"`},
		{recordsMember, envelope.Get(recordsMember), "["},
		{"manifest", manifest, "{["},
	}, {
		{"manifest.chain_hash", manifest.Get("chain_hash"), `"`},
	}} {
		for _, f := range fields {
			if f.value.Kind() == 0 {
				return fault(schemaMissingField, "$."+f.path, "the bundle has no %s", f.path)
			}
		}
		for _, f := range fields {
			if k := f.value.Kind(); strings.IndexByte(f.kinds, byte(k)) < 0 {
				return fault(schemaInvalidField, "$."+f.path, "%s is %s, and must be %s",
					f.path, canon.KindName(k), canon.KindName(jsontext.Kind(f.kinds[0])))
			}
		}
	}
	switch {
	case !spells(v, version):
		c := versionUnsupported
		if bytes.HasPrefix(v.Text(), []byte("1.4-")) {
			c = profileUnsupported
		}
		return fault(c, "$.bundle_version", "the bundle is of version %q, and only %s can be checked", show(v), version)
	case records == 0:
		return fault(schemaInvalidField, recordsPlace, "the bundle has no records")
	}
	return nil
}

// refuse returns the result for a bundle whose one fault stops the check.
func refuse(f apir.Finding) (*Result, error) {
	r := &apir.Report{Format: format, Summary: "The file could not be read as a Decision Passport bundle."}
	r.Add(f)
	return conclude(r, defaultStates, false)
}

// unreadable refuses a bundle for a fault in its JSON. It returns any other
// error as it is.
func unreadable(err error) (*Result, error) {
	e, ok := errors.AsType[*canon.Error](err)
	if !ok {
		return nil, err
	}
	f := apir.Finding{Place: "$", Message: err.Error()}
	if e.Limit {
		f.Class = apir.ErrLimit
	}
	return refuse(coded(bundleMalformed, f))
}

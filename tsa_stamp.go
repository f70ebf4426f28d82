package apir

import (
	"crypto/x509"
	"encoding/base64"
	"fmt"
	"slices"
	"time"

	"github.com/apir/apir/internal/canon"
	"github.com/apir/apir/internal/stream"
)

const formatStamp = "anchor"

// maxProofSize bounds a stamp answer or a seal proof, which is read whole.
const maxProofSize = 32 << 20

// A Stamp is an outside authority's RFC 3161 timestamp over some chain heads.
// It is a claim until [VerifyStamp] accepts it. It marshals as the inner object
// of a public stamp answer, which [ParseStamp] and [VerifyStamp] read.
type Stamp struct {
	// Head is the one of Heads that the stamp was fetched for, if any.
	Head  string   `json:"head_chain_hash,omitempty"`
	Heads []string `json:"heads"`
	// MerkleRoot is the text that the authority stamped: see [MerkleRoot].
	MerkleRoot string `json:"merkle_root"`
	// AnchoredAt is the requester's note of the time, which nothing signs.
	AnchoredAt time.Time `json:"anchored_at"`
	// Response is the authority's whole answer, a DER TimeStampResp.
	Response []byte `json:"tsa_response_der_b64"`
}

// ParseStamp reads a public stamp answer, or the object under its "anchor",
// and verifies nothing. An answer that cannot be read is an [*Error].
func ParseStamp(data []byte) (*Stamp, error) {
	s, err := readStampAnswer(data)
	if err != nil {
		return nil, refuse(formatStamp, err)
	}
	return s, nil
}

// UnmarshalJSON reads what [ParseStamp] reads.
func (s *Stamp) UnmarshalJSON(data []byte) error {
	parsed, err := ParseStamp(data)
	if err == nil {
		*s = *parsed
	}
	return err
}

func readStampAnswer(data []byte) (*Stamp, error) {
	v, err := stream.Parse(new(canon.Tree), data, maxProofSize)
	if err != nil {
		return nil, err
	}
	// A seal proof has an anchor too. Passing it on that alone would seem to
	// vouch for its declaration.
	if v.Get("declaration_canonical").Kind() != 0 {
		return nil, canon.Errorf("this is a seal proof, not a stamp answer")
	}
	if anchor := v.Get("anchor"); anchor.Kind() != 0 {
		if err := v.Unique(); err != nil {
			return nil, err
		}
		if anchor.Null() {
			return nil, canon.Errorf("the answer holds no stamp; a new log book gets its first at the next midnight, UTC")
		}
		v = anchor
	}
	if v.Kind() == '{' && v.Get("heads").Null() {
		return nil, canon.Errorf("the answer holds no stamp with a list of heads; only an agent with a public passport has a public stamp")
	}
	return readStamp(v)
}

// readStamp copies a stamp from an object that lists its heads bare, as
// "heads", or with their agents, as "chain_heads".
func readStamp(v canon.Value) (*Stamp, error) {
	if v.Kind() != '{' {
		return nil, canon.Errorf("a stamp is a JSON object, but this is %s", canon.KindName(v.Kind()))
	}
	var wire struct {
		Head       string   `json:"head_chain_hash"`
		Heads      []string `json:"heads"`
		ChainHeads []struct {
			Hash string `json:"chain_hash"`
		} `json:"chain_heads"`
		Root     string `json:"merkle_root"`
		At       string `json:"anchored_at"`
		Response string `json:"tsa_response_der_b64"`
	}
	err := v.Decode(&wire)
	if err != nil {
		return nil, err
	}
	if wire.Heads != nil && wire.ChainHeads != nil {
		return nil, canon.Errorf("the stamp has two lists of heads: heads and chain_heads")
	}
	s := &Stamp{Head: wire.Head, Heads: wire.Heads, MerkleRoot: wire.Root}
	for _, head := range wire.ChainHeads {
		s.Heads = append(s.Heads, head.Hash)
	}
	if _, ok := parseChainHash(s.MerkleRoot); !ok {
		return nil, canon.Errorf("merkle_root %q is not 64 lowercase hex digits", canon.Clip(s.MerkleRoot))
	}
	if s.AnchoredAt, err = parseTime(wire.At); err != nil {
		return nil, fmt.Errorf("anchored_at: %w", err)
	}
	if s.Response, err = base64.StdEncoding.DecodeString(wire.Response); err != nil || len(s.Response) == 0 {
		return nil, canon.Errorf("tsa_response_der_b64 does not hold a timestamp in base64")
	}
	return s, nil
}

func (s *Stamp) clone() *Stamp {
	if s == nil {
		return nil
	}
	c := *s
	c.Heads, c.Response = slices.Clone(s.Heads), slices.Clone(s.Response)
	return &c
}

// StampOptions say what to trust and what to demand of a stamp. The zero value
// trusts FreeTSA and demands nothing more.
type StampOptions struct {
	// Roots are the trusted timestamp authorities. Nil means [FreeTSARoot].
	Roots *x509.CertPool
	// DatedBy, if set, fails a stamp that was made after it.
	DatedBy time.Time
	// Heads are chain hashes that must each be among the stamped heads.
	Heads []string
}

// A VerifiedStamp is a stamp that [VerifyStamp] accepted. Its zero value dates
// nothing. It is safe for concurrent use.
type VerifiedStamp struct {
	stamp  *Stamp
	date   time.Time
	report *Report
}

// VerifyStamp checks a public stamp answer, or a marshalled [Stamp], offline.
//
// Success proves that the heads existed by the authority's date, and so did
// every entry that links up to one of them. It does not prove whose heads they
// are, or that APIR asked for the stamp: an authority stamps anything for
// anyone. Set opts.Heads to tie it to a record. Revocation of the authority's
// certificate is not checked.
//
// A stamp that does not hold is an [*Error]: [ErrTampered] for heads that are
// not the stamped ones, [ErrBadSignature] or [ErrUnknownKey] for the token,
// [ErrMismatch] for a demand in opts. Any other error is a bad option.
func VerifyStamp(data []byte, opts StampOptions) (*VerifiedStamp, error) {
	wanted, err := normalHeads(opts.Heads)
	if err != nil {
		return nil, err
	}
	s, err := ParseStamp(data)
	if err != nil {
		return nil, err
	}
	r := new(Report)
	s.check(r, "", opts.Roots, opts.DatedBy)
	stamped := slices.Sorted(slices.Values(s.Heads))
	for _, head := range wanted {
		if _, ok := slices.BinarySearch(stamped, head); !ok {
			r.Add(Finding{Code: "head_not_found", Class: ErrMismatch, Expected: head,
				Message: "the head asked for is not among the heads that were stamped"})
		}
	}
	return s.conclude(r)
}

// normalHeads spells a caller's heads as the record does.
func normalHeads(heads []string) ([]string, error) {
	normal := make([]string, len(heads))
	for i, head := range heads {
		d, err := ParseDigest(head)
		if err != nil {
			return nil, fmt.Errorf("apir: the head %q is not 64 hex digits", canon.Clip(head))
		}
		normal[i] = d.String()
	}
	return normal, nil
}

// conclude completes the report on a stamp whose checks are in r.
func (s *Stamp) conclude(r *Report) (*VerifiedStamp, error) {
	r.Format, r.Summary = formatStamp, "An outside authority's timestamp over the newest entries of one or more log books."
	if s.Head != "" {
		r.Facts = append(r.Facts, Fact{"Head", canon.Clip(s.Head), true})
	}
	r.Facts = append(r.Facts, Fact{"Merkle root", s.MerkleRoot, true})
	r.Proved = []string{fmt.Sprintf("The listed heads existed by %s, and so did every log book entry that links up to one of them.", dateText(r.Date))}
	r.NotProved = []string{
		"Whose log books these are, or what is in them: a stamp holds hashes only. Compare its head with a record that you hold.",
		notProvedWriter,
		notProvedRevocation,
	}
	if err := r.Conclude(true); err != nil {
		return nil, err
	}
	return &VerifiedStamp{s.clone(), r.Date, r}, nil
}

// What no stamp proves, in whatever record it stands.
const (
	notProvedWriter     = "That APIR wrote the record. An authority stamps anything for anyone, so a stamp proves a date and no more."
	notProvedRevocation = "That the authority's certificate has not been revoked, which cannot be checked offline."
)

// Stamp returns a copy of the stamp, to save or to check an export against.
func (v *VerifiedStamp) Stamp() *Stamp { return v.stamp.clone() }

// Date returns the time at which the authority signed.
func (v *VerifiedStamp) Date() time.Time { return v.date }

// Report describes the check.
func (v *VerifiedStamp) Report() *Report { return v.report.clone() }

package apir

import (
	"crypto/x509"
	_ "embed"
	"encoding/pem"
	"fmt"
	"math/big"
	"slices"
	"sync"
	"time"

	"github.com/apir/apir/internal/rfc3161"
)

// maxStampDrift is how far APIR's note of a stamp's time may be from the
// authority's own.
const maxStampDrift = 15 * time.Minute

//go:embed freetsa-root.pem
var freeTSARootPEM string

// FreeTSARoot returns the root certificate of FreeTSA, the authority that
// stamps APIR's record. It is valid until 2041, and is what a nil Roots option
// trusts. Add it to a pool to trust other authorities as well. Each call returns
// a new copy.
func FreeTSARoot() *x509.Certificate {
	block, _ := pem.Decode([]byte(freeTSARootPEM))
	cert, err := x509.ParseCertificate(block.Bytes)
	if err != nil {
		panic("apir: the embedded FreeTSA root does not parse: " + err.Error())
	}
	return cert
}

var freeTSA = sync.OnceValues(func() (*x509.Certificate, *x509.CertPool) {
	root, pool := FreeTSARoot(), x509.NewCertPool()
	pool.AddCert(root)
	return root, pool
})

var tokenClasses = map[rfc3161.Fault]Class{
	rfc3161.OverLimit:     ErrLimit,
	rfc3161.Malformed:     ErrMalformed,
	rfc3161.NotGranted:    ErrMalformed,
	rfc3161.Unsupported:   ErrUnsupported,
	rfc3161.SignerExpired: ErrExpired,
	rfc3161.Untrusted:     ErrUnknownKey,
	rfc3161.WrongImprint:  ErrTampered,
}

// verifyToken checks the authority's response over root. It returns the token
// and dates the report, or adds a finding and returns nil.
func (r *Report) verifyToken(place string, response []byte, root string, roots *x509.CertPool) *rfc3161.Token {
	defaultRoot, defaultRoots := freeTSA()
	if roots == nil {
		roots = defaultRoots
	}
	token, fault := rfc3161.Verify(response, []byte(root), roots)
	if fault != nil {
		f := Finding{Code: string(fault.Fault), Class: ErrBadSignature, Place: place, Message: fault.Message}
		if class, ok := tokenClasses[fault.Fault]; ok {
			f.Class = class
		}
		if f.Class == ErrExpired || f.Class == ErrLimit {
			f.Advice = advice[ErrBadSignature] // no other date or smaller part would help
		}
		r.Add(f)
		return nil
	}
	r.Date, r.Authority = token.Time, rfc3161.Name(token.Signer)
	if token.Root.Equal(defaultRoot) {
		r.Authority = "FreeTSA"
	}
	trusted := fmt.Sprintf("Timestamp root %s (SHA-256 %s)", rootName(token.Root), Hash(token.Root.Raw))
	if !slices.Contains(r.Trusted, trusted) {
		r.Trusted = append(r.Trusted, trusted)
	}
	return token
}

// rootName is a certificate's subject without the attributes that have no short
// name, which would print as hex.
func rootName(cert *x509.Certificate) string {
	subject := cert.Subject
	subject.Names = nil
	return subject.String()
}

// check rebuilds the stamp's root from its heads and verifies the token up to
// roots, or FreeTSA's if that is nil. It adds its findings to r at place, and
// reports whether there were none. The dating is zero
// unless the token holds. A zero datedBy sets no latest date.
func (s *Stamp) check(r *Report, place string, roots *x509.CertPool, datedBy time.Time) (_ dating, ok bool) {
	r.Stamps = append(r.Stamps, s)
	before := r.FindingCount
	add := func(f Finding) {
		f.Place = place
		r.Add(f)
	}
	root, err := merkleRoot(s.Heads)
	switch {
	case err != nil:
		_ = r.AddError(place, err) // always a fault in the record
	case root != s.MerkleRoot:
		add(Finding{Code: "merkle_root_mismatch", Class: ErrTampered, Expected: s.MerkleRoot, Found: root,
			Message: "the listed heads do not give the root that the stamp states"})
	case s.Head != "" && !slices.Contains(s.Heads, s.Head):
		add(Finding{Code: "head_not_stamped", Class: ErrTampered, Expected: s.Head,
			Message: "the head is not among the heads that were stamped"})
	}
	if r.FindingCount > before {
		return dating{}, false
	}
	token := r.verifyToken(place, s.Response, root, roots)
	if token == nil {
		return dating{}, false
	}
	if s.AnchoredAt.Sub(token.Time).Abs() > maxStampDrift {
		add(Finding{Code: "stamp_time_mismatch", Class: ErrTampered, Expected: dateText(token.Time), Found: dateText(s.AnchoredAt),
			Message: "the date stated for the stamp is more than 15 minutes from the authority's own"})
	}
	if !datedBy.IsZero() && token.Time.After(datedBy) {
		add(Finding{Code: "stamped_too_late", Class: ErrMismatch, Expected: "by " + dateText(datedBy), Found: dateText(token.Time),
			Message: "the stamp is later than the date asked for",
			Advice:  "Ask the record's owner for a copy with an earlier stamp. Anyone can have a rewritten record stamped later."})
	}
	return dating{r.Date, r.Authority}, r.FindingCount == before
}

// stampedBefore reports whether a stamp is earlier than a time that it is said
// to cover, which is a fault. Authorities usually drop the fraction of a
// second, so only whole seconds count.
func stampedBefore(entryTime, genTime time.Time) bool { return genTime.Unix() < entryTime.Unix() }

// A stampRequest asks an authority to date some heads. Send query by POST as
// application/timestamp-query, and read at most maxStampResponse bytes back.
type stampRequest struct {
	query []byte
	heads []string
	root  string
	nonce *big.Int
}

const maxStampResponse = rfc3161.MaxSize

func newStampRequest(heads []string) (_ *stampRequest, err error) {
	q := &stampRequest{heads: slices.Clone(heads)}
	if q.root, err = merkleRoot(heads); err != nil {
		return nil, fmt.Errorf("apir: %w", err)
	}
	if q.query, q.nonce, err = rfc3161.Request([]byte(q.root)); err != nil {
		return nil, fmt.Errorf("apir: building a timestamp request: %w", err)
	}
	return q, nil
}

// verify checks that response answers this very request, up to roots, or
// FreeTSA's if that is nil. The stamp's AnchoredAt is the authority's time.
func (q *stampRequest) verify(response []byte, roots *x509.CertPool) (*VerifiedStamp, error) {
	s := &Stamp{Heads: q.heads, MerkleRoot: q.root, Response: slices.Clone(response)}
	if len(s.Heads) == 1 {
		s.Head = s.Heads[0]
	}
	r := &Report{Stamps: []*Stamp{s}}
	if token := r.verifyToken("", s.Response, q.root, roots); token != nil {
		s.AnchoredAt = token.Time
		if token.Nonce == nil || token.Nonce.Cmp(q.nonce) != 0 {
			r.Add(Finding{Code: "token_wrong_nonce", Class: ErrMismatch, Advice: "Ask the authority again.",
				Message: "the timestamp answers another request than the one that was sent"})
		}
	}
	return s.conclude(r)
}

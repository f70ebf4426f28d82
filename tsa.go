package apir

import (
	"crypto/x509"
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
	if token.Time.After(r.Date) {
		r.Date, r.Authority = token.Time, rfc3161.Name(token.Signer)
		if token.Root.Equal(defaultRoot) {
			r.Authority = "FreeTSA"
		}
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
// reports whether there were none. The time is the authority's, and is zero
// unless the token holds. A zero datedBy sets no latest date.
func (s *Stamp) check(r *Report, place string, roots *x509.CertPool, datedBy time.Time) (genTime time.Time, ok bool) {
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
		return time.Time{}, false
	}
	token := r.verifyToken(place, s.Response, root, roots)
	if token == nil {
		return time.Time{}, false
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
	return token.Time, r.FindingCount == before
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

const freeTSARootPEM = `-----BEGIN CERTIFICATE-----
MIIH/zCCBeegAwIBAgIJAMHphhYNqOmAMA0GCSqGSIb3DQEBDQUAMIGVMREwDwYD
VQQKEwhGcmVlIFRTQTEQMA4GA1UECxMHUm9vdCBDQTEYMBYGA1UEAxMPd3d3LmZy
ZWV0c2Eub3JnMSIwIAYJKoZIhvcNAQkBFhNidXNpbGV6YXNAZ21haWwuY29tMRIw
EAYDVQQHEwlXdWVyemJ1cmcxDzANBgNVBAgTBkJheWVybjELMAkGA1UEBhMCREUw
HhcNMTYwMzEzMDE1MjEzWhcNNDEwMzA3MDE1MjEzWjCBlTERMA8GA1UEChMIRnJl
ZSBUU0ExEDAOBgNVBAsTB1Jvb3QgQ0ExGDAWBgNVBAMTD3d3dy5mcmVldHNhLm9y
ZzEiMCAGCSqGSIb3DQEJARYTYnVzaWxlemFzQGdtYWlsLmNvbTESMBAGA1UEBxMJ
V3VlcnpidXJnMQ8wDQYDVQQIEwZCYXllcm4xCzAJBgNVBAYTAkRFMIICIjANBgkq
hkiG9w0BAQEFAAOCAg8AMIICCgKCAgEAtgKODjAy8REQ2WTNqUudAnjhlCrpE6ql
mQfNppeTmVvZrH4zutn+NwTaHAGpjSGv4/WRpZ1wZ3BRZ5mPUBZyLgq0YrIfQ5Fx
0s/MRZPzc1r3lKWrMR9sAQx4mN4z11xFEO529L0dFJjPF9MD8Gpd2feWzGyptlel
b+PqT+++fOa2oY0+NaMM7l/xcNHPOaMz0/2olk0i22hbKeVhvokPCqhFhzsuhKsm
q4Of/o+t6dI7sx5h0nPMm4gGSRhfq+z6BTRgCrqQG2FOLoVFgt6iIm/BnNffUr7V
DYd3zZmIwFOj/H3DKHoGik/xK3E82YA2ZulVOFRW/zj4ApjPa5OFbpIkd0pmzxzd
EcL479hSA9dFiyVmSxPtY5ze1P+BE9bMU1PScpRzw8MHFXxyKqW13Qv7LWw4sbk3
SciB7GACbQiVGzgkvXG6y85HOuvWNvC5GLSiyP9GlPB0V68tbxz4JVTRdw/Xn/XT
FNzRBM3cq8lBOAVt/PAX5+uFcv1S9wFE8YjaBfWCP1jdBil+c4e+0tdywT2oJmYB
BF/kEt1wmGwMmHunNEuQNzh1FtJY54hbUfiWi38mASE7xMtMhfj/C4SvapiDN837
gYaPfs8x3KZxbX7C3YAsFnJinlwAUss1fdKar8Q/YVs7H/nU4c4Ixxxz4f67fcVq
M2ITKentbCMCAwEAAaOCAk4wggJKMAwGA1UdEwQFMAMBAf8wDgYDVR0PAQH/BAQD
AgHGMB0GA1UdDgQWBBT6VQ2MNGZRQ0z357OnbJWveuaklzCBygYDVR0jBIHCMIG/
gBT6VQ2MNGZRQ0z357OnbJWveuakl6GBm6SBmDCBlTERMA8GA1UEChMIRnJlZSBU
U0ExEDAOBgNVBAsTB1Jvb3QgQ0ExGDAWBgNVBAMTD3d3dy5mcmVldHNhLm9yZzEi
MCAGCSqGSIb3DQEJARYTYnVzaWxlemFzQGdtYWlsLmNvbTESMBAGA1UEBxMJV3Vl
cnpidXJnMQ8wDQYDVQQIEwZCYXllcm4xCzAJBgNVBAYTAkRFggkAwemGFg2o6YAw
MwYDVR0fBCwwKjAooCagJIYiaHR0cDovL3d3dy5mcmVldHNhLm9yZy9yb290X2Nh
LmNybDCBzwYDVR0gBIHHMIHEMIHBBgorBgEEAYHyJAEBMIGyMDMGCCsGAQUFBwIB
FidodHRwOi8vd3d3LmZyZWV0c2Eub3JnL2ZyZWV0c2FfY3BzLmh0bWwwMgYIKwYB
BQUHAgEWJmh0dHA6Ly93d3cuZnJlZXRzYS5vcmcvZnJlZXRzYV9jcHMucGRmMEcG
CCsGAQUFBwICMDsaOUZyZWVUU0EgdHJ1c3RlZCB0aW1lc3RhbXBpbmcgU29mdHdh
cmUgYXMgYSBTZXJ2aWNlIChTYWFTKTA3BggrBgEFBQcBAQQrMCkwJwYIKwYBBQUH
MAGGG2h0dHA6Ly93d3cuZnJlZXRzYS5vcmc6MjU2MDANBgkqhkiG9w0BAQ0FAAOC
AgEAaK9+v5OFYu9M6ztYC+L69sw1omdyli89lZAfpWMMh9CRmJhM6KBqM/ipwoLt
nxyxGsbCPhcQjuTvzm+ylN6VwTMmIlVyVSLKYZcdSjt/eCUN+41K7sD7GVmxZBAF
ILnBDmTGJmLkrU0KuuIpj8lI/E6Z6NnmuP2+RAQSHsfBQi6sssnXMo4HOW5gtPO7
gDrUpVXID++1P4XndkoKn7Svw5n0zS9fv1hxBcYIHPPQUze2u30bAQt0n0iIyRLz
aWuhtpAtd7ffwEbASgzB7E+NGF4tpV37e8KiA2xiGSRqT5ndu28fgpOY87gD3ArZ
DctZvvTCfHdAS5kEO3gnGGeZEVLDmfEsv8TGJa3AljVa5E40IQDsUXpQLi8G+UC4
1DWZu8EVT4rnYaCw1VX7ShOR1PNCCvjb8S8tfdudd9zhU3gEB0rxdeTy1tVbNLXW
99y90xcwr1ZIDUwM/xQ/noO8FRhm0LoPC73Ef+J4ZBdrvWwauF3zJe33d4ibxEcb
8/pz5WzFkeixYM2nsHhqHsBKw7JPouKNXRnl5IAE1eFmqDyC7G/VT7OF669xM6hb
Ut5G21JE4cNK6NNucS+fzg1JPX0+3VhsYZjj7D5uljRvQXrJ8iHgr/M6j2oLHvTA
I2MLdq2qjZFDOCXsxBxJpbmLGBx9ow6ZerlUxzws2AWv2pk=
-----END CERTIFICATE-----
`

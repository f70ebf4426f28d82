package apirtest

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/sha256"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"encoding/pem"
	"fmt"
	"io"
	"net/http"
	"slices"
	"time"

	"github.com/digitorus/timestamp"

	"github.com/apir/apir"
)

var (
	oidExtendedKeyUsage = asn1.ObjectIdentifier{2, 5, 29, 37}
	oidTimeStamping     = asn1.ObjectIdentifier{1, 3, 6, 1, 5, 5, 7, 3, 8}
	oidExamplePolicy    = asn1.ObjectIdentifier{2, 999, 1}
)

// maxQuery bounds a timestamp request. A real one is about 70 bytes.
const maxQuery = 16 << 10

// An Authority is an RFC 3161 timestamp authority with fresh P-256 keys, valid
// from 2000 to 2200. Its tokens are real ones, trusted only by a verifier that
// is given [Authority.Roots]. It needs no [Server], and is safe for concurrent
// use.
type Authority struct {
	// Clock dates the tokens, to the second.
	Clock *Clock

	root, signer *x509.Certificate
	key          *ecdsa.PrivateKey
}

// NewAuthority returns an authority whose clock follows the real one.
func NewAuthority() *Authority {
	a := &Authority{Clock: new(Clock)}
	a.root, a.key = a.certify("apirtest root", &x509.Certificate{
		IsCA: true, KeyUsage: x509.KeyUsageCertSign,
	})
	// RFC 3161 wants the purpose marked critical, which x509 does not do.
	purpose := must(asn1.Marshal([]asn1.ObjectIdentifier{oidTimeStamping}))
	a.signer, a.key = a.certify("apirtest timestamp authority", &x509.Certificate{
		KeyUsage:        x509.KeyUsageDigitalSignature,
		ExtraExtensions: []pkix.Extension{{Id: oidExtendedKeyUsage, Critical: true, Value: purpose}},
	})
	return a
}

// certify makes a key and its certificate, signed by the root if there is one
// yet and otherwise by itself.
func (a *Authority) certify(name string, template *x509.Certificate) (*x509.Certificate, *ecdsa.PrivateKey) {
	key := must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	template.Subject = pkix.Name{CommonName: name}
	template.NotBefore = time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC)
	template.NotAfter = template.NotBefore.AddDate(200, 0, 0)
	template.BasicConstraintsValid = true
	issuer, issuerKey := a.root, a.key
	if issuer == nil {
		issuer, issuerKey = template, key
	}
	der := must(x509.CreateCertificate(rand.Reader, template, issuer, key.Public(), issuerKey))
	return must(x509.ParseCertificate(der)), key
}

// Roots returns a new pool that holds the authority's root, for the Roots
// field of a verifier's options.
func (a *Authority) Roots() *x509.CertPool {
	pool := x509.NewCertPool()
	pool.AddCert(a.root)
	return pool
}

// RootPEM returns the root as the file that "apir verify --tsa-root" and
// "openssl ts -verify -CAfile" read.
func (a *Authority) RootPEM() []byte {
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: a.root.Raw})
}

// Stamp timestamps the Merkle root of the given chain hashes, as APIR asks
// FreeTSA to. The stamp's Head is the first of them.
func (a *Authority) Stamp(heads ...string) (*apir.Stamp, error) {
	root, err := apir.MerkleRoot(heads)
	if err != nil {
		return nil, err
	}
	now, imprint := a.Clock.Now(), sha256.Sum256([]byte(root))
	response, err := a.respond(&timestamp.Request{HashAlgorithm: crypto.SHA256, HashedMessage: imprint[:], Certificates: true}, now)
	if err != nil {
		return nil, fmt.Errorf("apirtest: signing a timestamp: %w", err)
	}
	return &apir.Stamp{Head: heads[0], Heads: slices.Clone(heads), MerkleRoot: root, AnchoredAt: now, Response: response}, nil
}

// ServeHTTP answers a DER TimeStampReq, as in section 3.4 of RFC 3161.
func (a *Authority) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if r.Method != http.MethodPost || r.Header.Get("Content-Type") != "application/timestamp-query" {
		http.Error(w, "POST an application/timestamp-query", http.StatusBadRequest)
		return
	}
	var request *timestamp.Request
	query, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxQuery))
	if err == nil {
		request, err = timestamp.ParseRequest(query)
	}
	var response []byte
	switch {
	case err != nil || len(request.HashedMessage) != request.HashAlgorithm.Size():
		response, err = timestamp.CreateErrorResponse(timestamp.Rejection, timestamp.BadDataFormat)
	case request.HashAlgorithm == crypto.SHA1:
		response, err = timestamp.CreateErrorResponse(timestamp.Rejection, timestamp.BadAlgorithm)
	case request.TSAPolicyOID != nil && !request.TSAPolicyOID.Equal(oidExamplePolicy):
		response, err = timestamp.CreateErrorResponse(timestamp.Rejection, timestamp.UnacceptedPolicy)
	default:
		response, err = a.respond(request, a.Clock.Now())
	}
	if err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	w.Header().Set("Content-Type", "application/timestamp-reply")
	_, _ = w.Write(response) // a client that has gone needs no answer
}

func (a *Authority) respond(r *timestamp.Request, now time.Time) ([]byte, error) {
	token := timestamp.Timestamp{
		HashAlgorithm: r.HashAlgorithm, HashedMessage: r.HashedMessage, Nonce: r.Nonce,
		Time: now, Policy: oidExamplePolicy, AddTSACertificate: r.Certificates,
	}
	return token.CreateResponseWithOpts(a.signer, a.key, crypto.SHA256)
}

// must is for calls whose input is this package's own, and so cannot fail.
func must[T any](v T, err error) T {
	if err != nil {
		panic("apirtest: " + err.Error())
	}
	return v
}

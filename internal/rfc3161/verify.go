// Package rfc3161 verifies timestamp responses (RFC 3161, 5816 and 5652).
//
// The pkcs7 library checks the message digest and the signature, and nothing
// else. It also reads BER, at a cost that a hostile input controls. So this
// package frames the response itself before the library sees it, and makes
// every other check. Whatever the signature covers is read from the library's
// own copy, so that two parsers cannot disagree about what was signed.
package rfc3161

import (
	"bytes"
	"crypto"
	"crypto/rand"
	"crypto/sha256"
	"crypto/x509"
	"errors"
	"fmt"
	"math/big"
	"time"

	"github.com/digitorus/pkcs7"
	"github.com/digitorus/timestamp"
)

// MaxSize is the longest response that is read. A real one is about 5 KB.
const MaxSize = 64 << 10

// A Fault names the check that a response failed. The names are stable.
type Fault string

// The faults, in the order in which they are looked for.
const (
	OverLimit     Fault = "token_over_limit"
	Malformed     Fault = "token_malformed"
	NotGranted    Fault = "token_not_granted"
	Unsupported   Fault = "token_unsupported"
	NoSigner      Fault = "token_no_single_signer"
	ContentType   Fault = "token_content_type"
	BadSignature  Fault = "token_bad_signature"
	WrongSigner   Fault = "token_wrong_signer"
	SignerPurpose Fault = "token_signer_purpose"
	SignerExpired Fault = "token_signer_expired"
	Untrusted     Fault = "token_untrusted"
	WrongImprint  Fault = "token_wrong_imprint"
)

// An Error says why a response was refused, in a phrase fit for a report.
type Error struct {
	Fault   Fault
	Message string
}

func (e *Error) Error() string { return e.Message }

func fail(fault Fault, format string, args ...any) *Error {
	return &Error{fault, fmt.Sprintf(format, args...)}
}

// A Token is what a verified response states.
type Token struct {
	Time   time.Time // genTime, in UTC
	Nonce  *big.Int  // nil if there is none
	Signer *x509.Certificate
	Root   *x509.Certificate // the trusted certificate that Signer leads to
}

// Request returns a request for a stamp over the SHA-256 of message, and the
// fresh nonce that the answer must repeat.
func Request(message []byte) (der []byte, nonce *big.Int, err error) {
	if nonce, err = rand.Int(rand.Reader, new(big.Int).Lsh(big.NewInt(1), 128)); err != nil {
		return nil, nil, err
	}
	sum := sha256.Sum256(message)
	request := timestamp.Request{HashAlgorithm: crypto.SHA256, HashedMessage: sum[:], Certificates: true, Nonce: nonce}
	der, err = request.Marshal()
	return der, nonce, err
}

// Verify checks that response is one granted token over the SHA-256 of message,
// signed by a timestamping certificate that led to one of roots at the token's
// own time. Nil roots trust nothing. Revocation is not checked.
func Verify(response, message []byte, roots *x509.CertPool) (*Token, *Error) {
	token, fault := unwrap(response)
	if fault != nil {
		return nil, fault
	}
	p7, err := pkcs7.Parse(token)
	if err != nil {
		return nil, fail(Malformed, "the timestamp cannot be read: %.200v", err)
	}
	signer, fault := checkSigner(p7)
	if fault != nil {
		return nil, fault
	}
	info, fault := readInfo(p7.Content, signer)
	if fault != nil {
		return nil, fault
	}
	root, fault := chain(signer, p7.Certificates, roots, info.time)
	if fault != nil {
		return nil, fault
	}
	if sum := sha256.Sum256(message); info.hash != crypto.SHA256 || !bytes.Equal(info.imprint, sum[:]) {
		return nil, fail(WrongImprint, "the timestamp was made for something else")
	}
	return &Token{Time: info.time, Nonce: info.nonce, Signer: signer, Root: root}, nil
}

// chain returns the trusted root that signer led to at the given time. The
// token's own certificates serve only as intermediates.
func chain(signer *x509.Certificate, carried []*x509.Certificate, roots *x509.CertPool, at time.Time) (*x509.Certificate, *Error) {
	if roots == nil {
		roots = x509.NewCertPool() // to x509, nil means the system's roots
	}
	intermediates := x509.NewCertPool()
	for _, cert := range carried {
		intermediates.AddCert(cert)
	}
	chains, err := signer.Verify(x509.VerifyOptions{
		Roots: roots, Intermediates: intermediates, CurrentTime: at,
		KeyUsages: []x509.ExtKeyUsage{x509.ExtKeyUsageTimeStamping},
	})
	if err == nil {
		return chains[0][len(chains[0])-1], nil
	}
	if e, ok := errors.AsType[x509.CertificateInvalidError](err); ok && e.Reason == x509.Expired {
		return nil, fail(SignerExpired, "the certificate of %q was not valid at the timestamp's own time", Name(e.Cert))
	}
	return nil, fail(Untrusted, "the timestamp is signed in the name of %q, but its certificate does not lead to a trusted authority", Name(signer))
}

// Name returns a short name for a certificate's subject.
func Name(cert *x509.Certificate) string {
	name := cert.Subject.CommonName
	if len(cert.Subject.Organization) > 0 {
		name = cert.Subject.Organization[0]
	}
	if name == "" {
		name = cert.Subject.String()
	}
	return fmt.Sprintf("%.100s", name)
}

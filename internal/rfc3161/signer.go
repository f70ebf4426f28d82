package rfc3161

import (
	"bytes"
	"crypto"
	"crypto/rsa"
	_ "crypto/sha1" // the first signing-certificate attribute names a certificate by SHA-1
	_ "crypto/sha512"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"math/big"
	"slices"
	"time"

	"github.com/digitorus/pkcs7"
	"golang.org/x/crypto/cryptobyte"
	der "golang.org/x/crypto/cryptobyte/asn1"
)

// The cost of checking a signature grows with the square of the key's size.
const (
	minRSABits = 2048
	maxRSABits = 8192
)

var (
	oidSigningCertificate   = asn1.ObjectIdentifier{1, 2, 840, 113549, 1, 9, 16, 2, 12}
	oidSigningCertificateV2 = asn1.ObjectIdentifier{1, 2, 840, 113549, 1, 9, 16, 2, 47}
	oidExtendedKeyUsage     = asn1.ObjectIdentifier{2, 5, 29, 37}
	oidKeyUsage             = asn1.ObjectIdentifier{2, 5, 29, 15}
)

// hashOf returns the hash that oid names, or 0 if it is not one that is accepted.
func hashOf(oid asn1.ObjectIdentifier) crypto.Hash {
	switch {
	case oid.Equal(pkcs7.OIDDigestAlgorithmSHA256):
		return crypto.SHA256
	case oid.Equal(pkcs7.OIDDigestAlgorithmSHA384):
		return crypto.SHA384
	case oid.Equal(pkcs7.OIDDigestAlgorithmSHA512):
		return crypto.SHA512
	}
	return 0
}

// signatureAlgorithms lists the algorithms accepted beside each digest.
var signatureAlgorithms = map[crypto.Hash][]asn1.ObjectIdentifier{
	crypto.SHA256: {pkcs7.OIDEncryptionAlgorithmRSA, pkcs7.OIDEncryptionAlgorithmRSASHA256, pkcs7.OIDDigestAlgorithmECDSASHA256},
	crypto.SHA384: {pkcs7.OIDEncryptionAlgorithmRSA, pkcs7.OIDEncryptionAlgorithmRSASHA384, pkcs7.OIDDigestAlgorithmECDSASHA384},
	crypto.SHA512: {
		pkcs7.OIDEncryptionAlgorithmRSA, pkcs7.OIDEncryptionAlgorithmRSASHA512, pkcs7.OIDDigestAlgorithmECDSASHA512,
		pkcs7.OIDEncryptionAlgorithmEDDSA25519,
	},
}

// checkSigner returns the certificate whose key signed the content as a
// timestamp. Whether to trust that certificate is still open.
func checkSigner(p7 *pkcs7.PKCS7) (*x509.Certificate, *Error) {
	signer := p7.GetOnlySigner()
	if signer == nil {
		return nil, fail(NoSigner, "the timestamp does not carry its signer's certificate")
	}
	for _, cert := range p7.Certificates {
		if key, ok := cert.PublicKey.(*rsa.PublicKey); ok && key.N.BitLen() > maxRSABits {
			return nil, fail(OverLimit, "the timestamp carries an RSA key of more than %d bits", maxRSABits)
		} else if ok && cert == signer && key.N.BitLen() < minRSABits {
			return nil, unsupported("an RSA key that is too short to be safe")
		}
	}
	info := &p7.Signers[0]
	digest, algorithm := info.DigestAlgorithm.Algorithm, info.DigestEncryptionAlgorithm.Algorithm
	if !slices.ContainsFunc(signatureAlgorithms[hashOf(digest)], algorithm.Equal) {
		return nil, fail(Unsupported, "the timestamp uses a weak or unsupported signature (algorithm %.40s with digest %.40s)", algorithm, digest)
	}

	signed := attributes{}
	for _, a := range info.AuthenticatedAttributes {
		// A repeated attribute reads as one with several values.
		signed[a.Type.String()] = append(signed[a.Type.String()], a.Value.Bytes...)
	}
	if fault := signed.check(signer); fault != nil {
		return nil, fault
	}
	if p7.Verify() != nil {
		return nil, fail(BadSignature, "the authority's signature on the timestamp does not hold")
	}
	if fault := signed.checkNames(signer); fault != nil {
		return nil, fault
	}
	return signer, checkPurpose(signer)
}

// attributes holds the encoded values of each signed attribute.
type attributes map[string]cryptobyte.String

// check looks at the attributes that the signature check itself relies on.
func (a attributes) check(signer *x509.Certificate) *Error {
	var contentType asn1.ObjectIdentifier
	if s := a[pkcs7.OIDAttributeContentType.String()]; !s.ReadASN1ObjectIdentifier(&contentType) || !s.Empty() || !contentType.Equal(oidTSTInfo) {
		return fail(ContentType, "the signature does not say that what it signs is a timestamp")
	}
	var digest cryptobyte.String
	if !only(a[pkcs7.OIDAttributeMessageDigest.String()], &digest, der.OCTET_STRING) {
		return malformed("message digest")
	}
	var at time.Time
	if _, err := asn1.Unmarshal(a[pkcs7.OIDAttributeSigningTime.String()], &at); err == nil && (at.Before(signer.NotBefore) || at.After(signer.NotAfter)) {
		return unsupported("a signing time outside its certificate's dates")
	}
	return nil
}

// checkNames checks that the signature names the signer's certificate, so that
// no other certificate for the same key can be put in its place.
func (a attributes) checkNames(signer *x509.Certificate) *Error {
	v1, hasV1 := a[oidSigningCertificate.String()]
	v2, hasV2 := a[oidSigningCertificateV2.String()]
	if !hasV1 && !hasV2 {
		return fail(WrongSigner, "the timestamp's signature does not name its certificate")
	}
	if hasV1 {
		if fault := checkCertID(v1, crypto.SHA1, signer); fault != nil {
			return fault
		}
	}
	if hasV2 {
		return checkCertID(v2, crypto.SHA256, signer)
	}
	return nil
}

// checkCertID checks the first entry of a signing-certificate attribute. The
// hash is the version's default, which only the second version can override.
func checkCertID(attribute cryptobyte.String, hash crypto.Hash, signer *x509.Certificate) *Error {
	var body, ids, id, sum cryptobyte.String
	if !only(attribute, &body, der.SEQUENCE) || !body.ReadASN1(&ids, der.SEQUENCE) || !ids.ReadASN1(&id, der.SEQUENCE) {
		return malformed("signing-certificate attribute")
	}
	if hash != crypto.SHA1 && id.PeekASN1Tag(der.SEQUENCE) {
		if hash = readHash(&id); hash == 0 {
			return unsupported("a weak or unknown hash to name its certificate")
		}
	}
	if !id.ReadASN1(&sum, der.OCTET_STRING) {
		return malformed("signing-certificate attribute")
	}
	h := hash.New()
	h.Write(signer.Raw)
	matches := bytes.Equal(sum, h.Sum(nil))

	if !id.Empty() {
		var issuerSerial, names, issuer cryptobyte.String
		var serial big.Int
		if !only(id, &issuerSerial, der.SEQUENCE) || !issuerSerial.ReadASN1(&names, der.SEQUENCE) || !issuerSerial.ReadASN1Integer(&serial) {
			return malformed("signing-certificate attribute")
		}
		matches = matches && only(names, &issuer, directoryName) && bytes.Equal(issuer, signer.RawIssuer) && serial.Cmp(signer.SerialNumber) == 0
	}
	if !matches {
		return fail(WrongSigner, "the timestamp's signature names another certificate than the one it carries")
	}
	return nil
}

// readHash reads an AlgorithmIdentifier, and returns what [hashOf] does.
func readHash(s *cryptobyte.String) crypto.Hash {
	var identifier cryptobyte.String
	var oid asn1.ObjectIdentifier
	if !s.ReadASN1(&identifier, der.SEQUENCE) || !identifier.ReadASN1ObjectIdentifier(&oid) ||
		!identifier.SkipOptionalASN1(der.NULL) || !identifier.Empty() {
		return 0
	}
	return hashOf(oid)
}

// checkPurpose checks that the certificate is for timestamps and nothing else.
// x509.Verify alone passes one with no stated purpose, or with any purpose.
func checkPurpose(signer *x509.Certificate) *Error {
	if !extension(signer, oidExtendedKeyUsage).Critical || len(signer.UnknownExtKeyUsage) > 0 ||
		!slices.Equal(signer.ExtKeyUsage, []x509.ExtKeyUsage{x509.ExtKeyUsageTimeStamping}) {
		return fail(SignerPurpose, "the signer's certificate is not reserved for making timestamps")
	}
	if extension(signer, oidKeyUsage).Id != nil && signer.KeyUsage&(x509.KeyUsageDigitalSignature|x509.KeyUsageContentCommitment) == 0 {
		return fail(SignerPurpose, "the signer's certificate does not allow its key to sign")
	}
	return nil
}

// extension returns the zero Extension if the certificate has none with the id.
func extension(cert *x509.Certificate, id asn1.ObjectIdentifier) pkix.Extension {
	for _, e := range cert.Extensions {
		if e.Id.Equal(id) {
			return e
		}
	}
	return pkix.Extension{}
}

package rfc3161

import (
	"bytes"
	"crypto"
	"crypto/x509"
	"encoding/asn1"
	"math/big"
	"time"

	"golang.org/x/crypto/cryptobyte"
	der "golang.org/x/crypto/cryptobyte/asn1"
)

var (
	oidSubjectAltName = asn1.ObjectIdentifier{2, 5, 29, 17}
	directoryName     = field(4)
)

// tstInfo is the signed statement.
type tstInfo struct {
	hash    crypto.Hash // 0 if it is not one that is accepted
	imprint cryptobyte.String
	time    time.Time
	nonce   *big.Int
}

// readInfo reads exactly one TSTInfo, made by signer.
func readInfo(content []byte, signer *x509.Certificate) (info tstInfo, fault *Error) {
	var s, imprint, algorithm, genTime cryptobyte.String
	var version int
	if !only(content, &s, der.SEQUENCE) || !s.ReadASN1Integer(&version) {
		return info, malformed("statement")
	}
	if version != 1 {
		return info, fail(Unsupported, "the timestamp is of version %d, but only version 1 is read", version)
	}
	if !s.SkipASN1(der.OBJECT_IDENTIFIER) || !s.ReadASN1(&imprint, der.SEQUENCE) ||
		!imprint.ReadASN1Element(&algorithm, der.SEQUENCE) || !only(imprint, &info.imprint, der.OCTET_STRING) ||
		!s.SkipASN1(der.INTEGER) || !s.ReadASN1(&genTime, der.GeneralizedTime) ||
		!s.SkipOptionalASN1(der.SEQUENCE) || !s.SkipOptionalASN1(der.BOOLEAN) {
		return info, malformed("statement")
	}
	info.hash = readHash(&algorithm)
	if s.PeekASN1Tag(der.INTEGER) {
		if info.nonce = new(big.Int); !s.ReadASN1Integer(info.nonce) {
			return info, malformed("nonce")
		}
	}
	var name, extensions cryptobyte.String
	var named bool
	if !s.ReadOptionalASN1(&name, &named, field(0)) || !s.ReadOptionalASN1(&extensions, nil, field(1)) || !s.Empty() {
		return info, malformed("statement")
	}
	if named && !hasName(signer, name) {
		return info, fail(WrongSigner, "the timestamp names another authority than the one that signed it")
	}
	if info.time, fault = parseGenTime(string(genTime)); fault != nil {
		return info, fault
	}
	return info, checkExtensions(extensions)
}

// parseGenTime reads a GeneralizedTime in its one DER spelling.
func parseGenTime(text string) (time.Time, *Error) {
	const layout = "20060102150405.999999999Z"
	t, err := time.Parse(layout, text)
	switch {
	case err != nil || t.IsZero(): // to x509, the zero time means now
		return t, malformed("time")
	case t.Format(layout) != text:
		return t, unsupported("an unusual spelling of a fraction of a second")
	}
	return t, nil
}

// checkExtensions refuses every critical extension, since none is understood.
func checkExtensions(s cryptobyte.String) *Error {
	for !s.Empty() {
		var e, value cryptobyte.String
		var critical bool
		if !s.ReadASN1(&e, der.SEQUENCE) || !e.SkipASN1(der.OBJECT_IDENTIFIER) ||
			e.PeekASN1Tag(der.BOOLEAN) && !e.ReadASN1Boolean(&critical) || !only(e, &value, der.OCTET_STRING) {
			return malformed("list of extensions")
		}
		if critical {
			return unsupported("an extension marked critical")
		}
	}
	return nil
}

// hasName reports whether an encoded GeneralName is the certificate's subject
// or one of its alternative names.
func hasName(cert *x509.Certificate, name cryptobyte.String) bool {
	var subject, names, alternative cryptobyte.String
	if only(name, &subject, directoryName) && bytes.Equal(subject, cert.RawSubject) {
		return true
	}
	if !only(extension(cert, oidSubjectAltName).Value, &names, der.SEQUENCE) {
		return false
	}
	for names.ReadAnyASN1Element(&alternative, nil) {
		if bytes.Equal(alternative, name) {
			return true
		}
	}
	return false
}

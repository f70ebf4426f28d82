package rfc3161

import (
	"bytes"
	"encoding/asn1"

	"github.com/digitorus/pkcs7"
	"github.com/digitorus/timestamp"
	"golang.org/x/crypto/cryptobyte"
	der "golang.org/x/crypto/cryptobyte/asn1"
)

// Real tokens nest about 12 deep and carry one to three certificates.
const (
	maxDepth        = 32
	maxCertificates = 16
)

const constructed = 0x20

var oidTSTInfo = asn1.ObjectIdentifier{1, 2, 840, 113549, 1, 9, 16, 1, 4}

// field is the tag of a constructed, context-specific field.
func field(n uint8) der.Tag { return der.Tag(n).ContextSpecific().Constructed() }

func malformed(part string) *Error {
	return fail(Malformed, "the timestamp's %s is damaged", part)
}

func unsupported(what string) *Error {
	return fail(Unsupported, "the timestamp uses %s, which is not supported", what)
}

// frame checks that s is a run of DER elements: definite, shortest lengths, and
// children that exactly fill their parents.
func frame(s cryptobyte.String, depth int) *Error {
	if depth > maxDepth {
		return fail(OverLimit, "the timestamp nests deeper than %d levels", maxDepth)
	}
	for !s.Empty() {
		var contents cryptobyte.String
		var tag der.Tag
		if !s.ReadAnyASN1(&contents, &tag) {
			return fail(Malformed, "the timestamp is cut short, or is not in the DER encoding")
		}
		if tag&constructed != 0 {
			if fault := frame(contents, depth+1); fault != nil {
				return fault
			}
		}
	}
	return nil
}

// only reads the contents of the single element that s must consist of.
func only(s cryptobyte.String, out *cryptobyte.String, tag der.Tag) bool {
	return s.ReadASN1(out, tag) && s.Empty()
}

// unwrap returns the token of a granted response, once it is safe for the
// library to parse and holds nothing that the library would pass over.
func unwrap(response []byte) ([]byte, *Error) {
	if len(response) > MaxSize {
		return nil, fail(OverLimit, "the timestamp is longer than the limit of %d bytes", MaxSize)
	}
	if fault := frame(response, 0); fault != nil {
		return nil, fault
	}
	var body, statusInfo cryptobyte.String
	var status int
	if !only(response, &body, der.SEQUENCE) || !body.ReadASN1(&statusInfo, der.SEQUENCE) || !statusInfo.ReadASN1Integer(&status) {
		return nil, fail(Malformed, "this is not exactly one timestamp response")
	}
	if s := timestamp.Status(status); s != timestamp.Granted && s != timestamp.GrantedWithMods {
		return nil, fail(NotGranted, "the authority granted no timestamp (%s)", s)
	}
	if body.Empty() {
		return nil, fail(NotGranted, "the authority's answer holds no timestamp")
	}

	var token, content, signedData cryptobyte.String
	var contentType asn1.ObjectIdentifier
	if !only(body, &token, der.SEQUENCE) || !token.ReadASN1ObjectIdentifier(&contentType) || !contentType.Equal(pkcs7.OIDSignedData) ||
		!only(token, &content, field(0)) || !only(content, &signedData, der.SEQUENCE) {
		return nil, malformed("envelope")
	}
	var encapsulated, certificates, signers cryptobyte.String
	if !signedData.SkipASN1(der.INTEGER) || !signedData.SkipASN1(der.SET) || !signedData.ReadASN1(&encapsulated, der.SEQUENCE) ||
		!signedData.ReadOptionalASN1(&certificates, nil, field(0)) || !signedData.SkipOptionalASN1(field(1)) ||
		!only(signedData, &signers, der.SET) {
		return nil, malformed("envelope")
	}
	for _, fault := range []*Error{frameContent(encapsulated), frameCertificates(certificates), frameSigners(signers)} {
		if fault != nil {
			return nil, fault
		}
	}
	return body, nil
}

func frameContent(s cryptobyte.String) *Error {
	var contentType asn1.ObjectIdentifier
	var content cryptobyte.String
	switch {
	case !s.ReadASN1ObjectIdentifier(&contentType) || !only(s, &content, field(0)):
		return malformed("content")
	case !contentType.Equal(oidTSTInfo):
		return fail(ContentType, "the signed content is not labelled as a timestamp")
	case content.PeekASN1Tag(der.OCTET_STRING.Constructed()):
		return unsupported("content split into chunks")
	case !only(content, &content, der.OCTET_STRING):
		return malformed("content")
	}
	return nil
}

func frameCertificates(s cryptobyte.String) *Error {
	for n := 0; !s.Empty(); n++ {
		if n == maxCertificates {
			return fail(OverLimit, "the timestamp carries more than %d certificates", maxCertificates)
		}
		if !s.SkipASN1(der.SEQUENCE) {
			return unsupported("a certificate of another kind than X.509")
		}
	}
	return nil
}

func frameSigners(s cryptobyte.String) *Error {
	var signer, attributes cryptobyte.String
	if !only(s, &signer, der.SEQUENCE) {
		return fail(NoSigner, "the timestamp does not have exactly one signature")
	}
	if signer.SkipASN1(der.INTEGER) && signer.PeekASN1Tag(der.Tag(0).ContextSpecific()) {
		return unsupported("a signer named by key identifier")
	}
	var id, digestAlgorithm, signatureAlgorithm cryptobyte.String
	if !signer.ReadASN1(&id, der.SEQUENCE) || !signer.ReadASN1(&digestAlgorithm, der.SEQUENCE) ||
		!signer.ReadOptionalASN1(&attributes, nil, field(0)) || !signer.ReadASN1(&signatureAlgorithm, der.SEQUENCE) ||
		!signer.SkipASN1(der.OCTET_STRING) || !signer.SkipOptionalASN1(field(1)) || !signer.Empty() {
		return malformed("signature block")
	}

	// The library checks the signature over the attributes as it would write
	// them: sorted, and without any extra field. Demand that they are so.
	var previous cryptobyte.String
	for !attributes.Empty() {
		var element, attribute, values cryptobyte.String
		if !attributes.ReadASN1Element(&element, der.SEQUENCE) || !only(element, &attribute, der.SEQUENCE) ||
			!attribute.SkipASN1(der.OBJECT_IDENTIFIER) || !only(attribute, &values, der.SET) {
			return malformed("list of signed attributes")
		}
		if bytes.Compare(previous, element) > 0 {
			return unsupported("signed attributes that are not sorted")
		}
		previous = element
	}
	return nil
}

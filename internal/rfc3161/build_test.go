package rfc3161

import (
	"bytes"
	"crypto"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"math/big"
	"slices"
	"sync"
	"time"

	"github.com/digitorus/pkcs7"
	"golang.org/x/crypto/cryptobyte"
	der "golang.org/x/crypto/cryptobyte/asn1"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func enc(v any) []byte { return must(asn1.Marshal(v)) }

func tlv(tag der.Tag, parts ...[]byte) []byte {
	var b cryptobyte.Builder
	b.AddASN1(tag, func(b *cryptobyte.Builder) { b.AddBytes(slices.Concat(parts...)) })
	return b.BytesOrPanic()
}

func seq(parts ...[]byte) []byte { return tlv(der.SEQUENCE, parts...) }

func sum(hash crypto.Hash, data []byte) []byte {
	h := hash.New()
	h.Write(data)
	return h.Sum(nil)
}

var hashIDs = map[crypto.Hash]asn1.ObjectIdentifier{
	crypto.SHA1: pkcs7.OIDDigestAlgorithmSHA1, crypto.SHA256: pkcs7.OIDDigestAlgorithmSHA256,
	crypto.SHA384: pkcs7.OIDDigestAlgorithmSHA384, crypto.SHA512: pkcs7.OIDDigestAlgorithmSHA512,
}

var ecdsaIDs = map[crypto.Hash]asn1.ObjectIdentifier{
	crypto.SHA1: pkcs7.OIDDigestAlgorithmECDSASHA1, crypto.SHA256: pkcs7.OIDDigestAlgorithmECDSASHA256,
	crypto.SHA384: pkcs7.OIDDigestAlgorithmECDSASHA384, crypto.SHA512: pkcs7.OIDDigestAlgorithmECDSASHA512,
}

func algorithm(hash crypto.Hash) []byte { return seq(enc(hashIDs[hash]), asn1.NullBytes) }

func year(y int) time.Time { return time.Date(y, 6, 1, 12, 0, 0, 0, time.UTC) }

var (
	message = []byte("the stamped text")
	genTime = year(2023)

	oidTimeStamping = asn1.ObjectIdentifier{1, 3, 6, 1, 5, 5, 7, 3, 8}
	oidUnknown      = asn1.ObjectIdentifier{2, 999, 7}

	rsaKey = sync.OnceValue(func() crypto.Signer { return must(rsa.GenerateKey(rand.Reader, 2048)) })
	root   = newCA("root", nil, func(*x509.Certificate) {})
)

func ecKey(curve elliptic.Curve) crypto.Signer { return must(ecdsa.GenerateKey(curve, rand.Reader)) }

type party struct {
	cert *x509.Certificate
	key  crypto.Signer
}

func (p *party) certify(template *x509.Certificate, key crypto.PublicKey) *x509.Certificate {
	return must(x509.ParseCertificate(must(x509.CreateCertificate(rand.Reader, template, p.cert, key, p.key))))
}

func (p *party) pool() *x509.CertPool {
	pool := x509.NewCertPool()
	pool.AddCert(p.cert)
	return pool
}

func newCA(name string, issuer *party, change func(*x509.Certificate)) *party {
	ca := &party{key: ecKey(elliptic.P256()), cert: &x509.Certificate{
		Subject: pkix.Name{CommonName: name}, NotBefore: year(2010), NotAfter: year(2100),
		IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign,
	}}
	change(ca.cert)
	if issuer == nil {
		issuer = ca
	}
	ca.cert = issuer.certify(ca.cert, ca.key.Public())
	return ca
}

func purposes(critical bool, ids ...asn1.ObjectIdentifier) []pkix.Extension {
	return []pkix.Extension{{Id: oidExtendedKeyUsage, Critical: critical, Value: enc(ids)}}
}

func attribute(id asn1.ObjectIdentifier, values ...[]byte) []byte {
	return seq(enc(id), tlv(der.SET, values...))
}

// A recipe makes a response. Each part passes through the edit of its name on
// the way, before whatever covers it is hashed or signed.
type recipe struct {
	issuer   *party
	key      crypto.Signer
	template *x509.Certificate
	hash     crypto.Hash
	carried  [][]byte // certificates that come before the signer's
	edits    map[string]func([]byte) []byte

	signer *x509.Certificate // set by build, before any edit
}

func newRecipe() *recipe {
	return &recipe{
		issuer: root, key: ecKey(elliptic.P256()), hash: crypto.SHA256, edits: map[string]func([]byte) []byte{},
		template: &x509.Certificate{
			Subject: pkix.Name{CommonName: "signer"}, DNSNames: []string{"tsa.example"}, NotBefore: year(2020), NotAfter: year(2024),
			KeyUsage: x509.KeyUsageDigitalSignature, ExtraExtensions: purposes(true, oidTimeStamping),
		},
	}
}

func (r *recipe) set(name string, parts ...[]byte) {
	r.edits[name] = func([]byte) []byte { return slices.Concat(parts...) }
}

func (r *recipe) extend(name string, extra []byte) {
	r.edits[name] = func(b []byte) []byte { return slices.Concat(b, extra) }
}

func (r *recipe) v1(id func() []byte) {
	r.edits["v1"] = func([]byte) []byte { return attribute(oidSigningCertificate, seq(seq(id()))) }
}

func (r *recipe) issuerSerial(issuer []byte, serial *big.Int) []byte {
	return seq(seq(tlv(directoryName, issuer)), enc(serial))
}

func (r *recipe) build() []byte {
	used := 0
	part := func(name string, parts ...[]byte) []byte {
		if edit := r.edits[name]; edit != nil {
			used++
			return edit(slices.Concat(parts...))
		}
		return slices.Concat(parts...)
	}
	r.signer = r.issuer.certify(r.template, r.key.Public())

	info := part("info", seq(
		part("version", enc(1)), enc(oidUnknown),
		seq(part("imprint algorithm", algorithm(crypto.SHA256)), part("imprint", enc(sum(crypto.SHA256, message)))), enc(42),
		part("time", generalized(genTime.Format("20060102150405Z"))), part("accuracy"), part("nonce"), part("name"), part("extensions"),
	))
	list := [][]byte{
		part("type attribute", attribute(pkcs7.OIDAttributeContentType, enc(oidTSTInfo))),
		part("digest attribute", attribute(pkcs7.OIDAttributeMessageDigest, enc(sum(r.hash, info)))),
		part("v2", attribute(oidSigningCertificateV2, seq(seq(part("id", seq(enc(sum(crypto.SHA256, r.signer.Raw)))))))),
		part("v1"), part("other attribute"),
	}
	slices.SortFunc(list, bytes.Compare)
	attributes := part("attributes", list...)

	signed, id := tlv(der.SET, attributes), seq(enc(pkcs7.OIDEncryptionAlgorithmRSA), asn1.NullBytes)
	if attributes = tlv(field(0), attributes); len(attributes) == 2 {
		signed, attributes = info, nil
	}
	hash := r.hash
	switch r.key.(type) {
	case *ecdsa.PrivateKey:
		id = seq(enc(ecdsaIDs[hash]))
	case ed25519.PrivateKey:
		id, hash = seq(enc(pkcs7.OIDEncryptionAlgorithmEDDSA25519)), 0
	}
	signature := must(crypto.SignMessage(r.key, rand.Reader, signed, hash))
	signerInfo := seq(enc(1), part("signer id", seq(r.signer.RawIssuer, enc(r.signer.SerialNumber))), algorithm(r.hash),
		part("signed attributes", attributes), part("signature algorithm", id), enc(part("signature", signature)), part("after signature"))

	signedData := seq(enc(3), tlv(der.SET, algorithm(r.hash)),
		seq(part("content type", enc(oidTSTInfo)), tlv(field(0), part("content", enc(info)))),
		part("certificate set", tlv(field(0), slices.Concat(r.carried...), part("certificate", r.signer.Raw))),
		part("signer set", tlv(der.SET, part("signer", signerInfo))))
	token := part("token", seq(part("envelope type", enc(pkcs7.OIDSignedData)), tlv(field(0), part("signed data", signedData))))
	response := part("response", seq(seq(part("status", enc(0))), token))
	if used != len(r.edits) {
		panic("an edit names no part")
	}
	return response
}

func generalized(text string) []byte { return tlv(der.GeneralizedTime, []byte(text)) }

func flipLast(b []byte) []byte {
	b[len(b)-1] ^= 1
	return b
}

// contents strips an element's tag and length.
func contents(element cryptobyte.String) (inner cryptobyte.String) {
	element.ReadAnyASN1(&inner, nil)
	return inner
}

package rfc3161

import (
	"bytes"
	"crypto"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"math/big"
	"slices"
	"testing"
	"time"

	"github.com/digitorus/pkcs7"
	"github.com/digitorus/timestamp"
	"golang.org/x/crypto/cryptobyte"
	der "golang.org/x/crypto/cryptobyte/asn1"
)

type variant struct {
	name   string
	fault  Fault
	change func(*recipe)
}

func via(ca *party) func(*recipe) {
	return func(r *recipe) { r.issuer, r.carried = ca, append(r.carried, ca.cert.Raw) }
}

// good are the ways in which a sound token can differ. They can be combined.
var good = []variant{
	{"plain", "", func(*recipe) {}},
	{"RSA", "", func(r *recipe) { r.key = rsaKey() }},
	{"P-384", "", func(r *recipe) { r.key = ecKey(elliptic.P384()) }},
	{"SHA-384", "", func(r *recipe) { r.hash = crypto.SHA384 }},
	{"SHA-512", "", func(r *recipe) { r.hash = crypto.SHA512 }},
	{"granted with modifications", "", func(r *recipe) { r.set("status", enc(1)) }},
	{"root before the signer", "", func(r *recipe) { r.carried = append(r.carried, root.cert.Raw) }},
	{"intermediate", "", via(newCA("intermediate", root, func(*x509.Certificate) {}))},
	{"no key usage", "", func(r *recipe) { r.template.KeyUsage = 0 }},
	{"non-repudiation", "", func(r *recipe) { r.template.KeyUsage = x509.KeyUsageContentCommitment }},
	{"fraction", "", func(r *recipe) { r.set("time", generalized("20230601120000.125Z")) }},
	{"accuracy and ordering", "", func(r *recipe) { r.set("accuracy", seq(enc(1)), enc(true)) }},
	{"nonce", "", func(r *recipe) { r.set("nonce", enc(7)) }},
	{"signing time", "", func(r *recipe) { r.set("other attribute", attribute(pkcs7.OIDAttributeSigningTime, enc(genTime))) }},
	{"plain extension", "", func(r *recipe) { r.set("extensions", tlv(field(1), enc(pkix.Extension{Id: oidUnknown}))) }},
	{"named by subject", "", func(r *recipe) {
		r.edits["name"] = func([]byte) []byte { return tlv(field(0), tlv(directoryName, r.signer.RawSubject)) }
	}},
	{"named by alternative", "", func(r *recipe) { r.set("name", dnsName("tsa.example")) }},
	{"both certificate ids", "", func(r *recipe) { r.v1(func() []byte { return seq(enc(sum(crypto.SHA1, r.signer.Raw))) }) }},
	{"first certificate id only", "", func(r *recipe) {
		r.set("v2")
		r.v1(func() []byte { return seq(enc(sum(crypto.SHA1, r.signer.Raw))) })
	}},
	{"certificate id with its hash and serial", "", func(r *recipe) {
		r.edits["id"] = func([]byte) []byte {
			return seq(algorithm(crypto.SHA384), enc(sum(crypto.SHA384, r.signer.Raw)), r.issuerSerial(r.signer.RawIssuer, r.signer.SerialNumber))
		}
	}},
}

func dnsName(name string) []byte {
	return tlv(field(0), tlv(der.Tag(2).ContextSpecific(), []byte(name)))
}

// refusedByAll have one fault each, for which OpenSSL refuses them too.
var refusedByAll = []variant{
	{"empty", Malformed, func(r *recipe) { r.set("response") }},
	{"cut short", Malformed, func(r *recipe) { r.edits["response"] = func(b []byte) []byte { return b[:len(b)-1] } }},
	{"children past their parents", Malformed, func(r *recipe) { r.set("token", bytes.Repeat([]byte{0x30, 0x02}, 40)) }},
	{"too deep", OverLimit, func(r *recipe) {
		r.edits["token"] = func(b []byte) []byte {
			for range maxDepth {
				b = seq(b)
			}
			return b
		}
	}},
	{"element after the token", Malformed, func(r *recipe) { r.extend("token", asn1.NullBytes) }},
	{"element after the signed data", Malformed, func(r *recipe) { r.extend("signed data", asn1.NullBytes) }},
	{"element after the signers", Malformed, func(r *recipe) { r.extend("signer set", asn1.NullBytes) }},
	{"element after the signature", Malformed, func(r *recipe) { r.set("after signature", asn1.NullBytes) }},
	{"element after the content", Malformed, func(r *recipe) { r.extend("content", enc([]byte("more"))) }},
	{"enveloped, not signed", Malformed, func(r *recipe) { r.set("envelope type", enc(pkcs7.OIDEnvelopedData)) }},
	{"certificate that is none", Malformed, func(r *recipe) { r.carried = append(r.carried, seq()) }},

	{"rejected", NotGranted, func(r *recipe) { r.set("status", enc(2)) }},
	{"negative status", NotGranted, func(r *recipe) { r.set("status", enc(-1)) }},
	{"no token", NotGranted, func(r *recipe) { r.set("token") }},

	{"no signer", NoSigner, func(r *recipe) { r.set("signer") }},
	{"two signers", NoSigner, func(r *recipe) { r.edits["signer"] = func(b []byte) []byte { return slices.Concat(b, b) } }},
	{"no certificates", NoSigner, func(r *recipe) { r.set("certificate set") }},
	{"only the root's certificate", NoSigner, func(r *recipe) { r.set("certificate", root.cert.Raw) }},

	{"signature changed", BadSignature, func(r *recipe) { r.edits["signature"] = flipLast }},
	{"attribute changed", BadSignature, func(r *recipe) { r.edits["signed attributes"] = flipLast }},
	{"backdated", BadSignature, func(r *recipe) {
		r.edits["content"] = func(b []byte) []byte { return bytes.Replace(b, []byte("20230601"), []byte("20220601"), 1) }
	}},
	{"no message digest", Malformed, func(r *recipe) { r.set("digest attribute") }},

	{"content labelled as data", ContentType, func(r *recipe) { r.set("content type", enc(pkcs7.OIDData)) }},
	{"no signed attributes", ContentType, func(r *recipe) { r.set("attributes") }},

	{"no certificate id", WrongSigner, func(r *recipe) { r.set("v2"); r.set("v1") }},
	{"id of another certificate", WrongSigner, func(r *recipe) {
		delete(r.edits, "v2")
		r.set("v1")
		r.set("id", seq(enc(sum(crypto.SHA256, root.cert.Raw))))
	}},
	{"first id wrong beside a right second", WrongSigner, func(r *recipe) {
		r.v1(func() []byte { return seq(enc(sum(crypto.SHA1, root.cert.Raw))) })
	}},
	{"signer not listed first", WrongSigner, func(r *recipe) {
		r.v1(func() []byte {
			return slices.Concat(seq(enc(sum(crypto.SHA1, root.cert.Raw))), seq(enc(sum(crypto.SHA1, r.signer.Raw))))
		})
	}},
	{"id with another serial", WrongSigner, func(r *recipe) {
		r.v1(func() []byte {
			return seq(enc(sum(crypto.SHA1, r.signer.Raw)), r.issuerSerial(r.signer.RawIssuer, big.NewInt(1)))
		})
	}},
	{"id with another issuer", WrongSigner, func(r *recipe) {
		r.v1(func() []byte {
			return seq(enc(sum(crypto.SHA1, r.signer.Raw)), r.issuerSerial(r.signer.RawSubject, r.signer.SerialNumber))
		})
	}},

	{"no purpose", SignerPurpose, func(r *recipe) { r.template.ExtraExtensions = nil }},
	{"purpose not critical", SignerPurpose, func(r *recipe) { r.template.ExtraExtensions = purposes(false, oidTimeStamping) }},
	{"any purpose", SignerPurpose, func(r *recipe) { r.template.ExtraExtensions = purposes(true, asn1.ObjectIdentifier{2, 5, 29, 37, 0}) }},
	{"code signing too", SignerPurpose, func(r *recipe) {
		r.template.ExtraExtensions = purposes(true, oidTimeStamping, asn1.ObjectIdentifier{1, 3, 6, 1, 5, 5, 7, 3, 3})
	}},
	{"key for encryption", SignerPurpose, func(r *recipe) { r.template.KeyUsage = x509.KeyUsageKeyEncipherment }},

	{"lookalike root", Untrusted, via(newCA("root", nil, func(*x509.Certificate) {}))},
	{"intermediate left out", Untrusted, func(r *recipe) { r.issuer = newCA("absent", root, func(*x509.Certificate) {}) }},
	{"issuer that is no authority", Untrusted, via(newCA("leaf", root, func(c *x509.Certificate) { c.IsCA = false }))},
	{"issuer expired", SignerExpired, via(newCA("old", root, func(c *x509.Certificate) { c.NotAfter = year(2021) }))},
	{"signer expired", SignerExpired, func(r *recipe) { r.template.NotAfter = year(2022); r.set("other attribute") }},
	{"signer not yet valid", SignerExpired, func(r *recipe) { r.template.NotBefore = year(2024); r.set("other attribute") }},

	{"version 2", Unsupported, func(r *recipe) { r.set("version", enc(2)) }},
	{"UTCTime", Malformed, func(r *recipe) { r.set("time", enc(genTime)) }},
	{"field after the extensions", Malformed, func(r *recipe) { r.set("extensions", tlv(field(2))) }},
	{"another authority's name", WrongSigner, func(r *recipe) { r.set("name", tlv(field(0), tlv(directoryName, root.cert.RawSubject))) }},
	{"another host's name", WrongSigner, func(r *recipe) { r.set("name", dnsName("other.example")) }},

	{"another imprint", WrongImprint, func(r *recipe) { r.edits["imprint"] = flipLast }},
	{"half the imprint", WrongImprint, func(r *recipe) { r.set("imprint", enc(sum(crypto.SHA256, message)[:16])) }},
	{"imprint labelled SHA-512", WrongImprint, func(r *recipe) { r.set("imprint algorithm", algorithm(crypto.SHA512)) }},
}

// refusedHere have one fault each, which other verifiers may let pass.
var refusedHere = []variant{
	{"too long", OverLimit, func(r *recipe) { r.extend("status", seq(enc(make([]byte, MaxSize)))) }},
	{"too many certificates", OverLimit, func(r *recipe) { r.carried = slices.Repeat([][]byte{root.cert.Raw}, maxCertificates) }},
	{"huge key", OverLimit, func(r *recipe) {
		key := &rsa.PublicKey{N: new(big.Int).Lsh(big.NewInt(1), maxRSABits), E: 3}
		r.carried = [][]byte{root.certify(&x509.Certificate{}, key).Raw}
	}},
	{"indefinite length", Malformed, func(r *recipe) {
		r.edits["token"] = func(b []byte) []byte { return slices.Concat([]byte{0x30, 0x80}, contents(b), []byte{0, 0}) }
	}},
	{"padded length", Malformed, func(r *recipe) { r.set("status", []byte{0x02, 0x81, 0x01, 0x00}) }},
	{"element after the response", Malformed, func(r *recipe) { r.extend("response", asn1.NullBytes) }},
	{"element after the statement", Malformed, func(r *recipe) { r.extend("info", asn1.NullBytes) }},

	{"type attribute says data", ContentType, func(r *recipe) { r.set("type attribute", attribute(pkcs7.OIDAttributeContentType, enc(pkcs7.OIDData))) }},
	{"no type attribute", ContentType, func(r *recipe) { r.set("type attribute") }},
	{"second type attribute", ContentType, func(r *recipe) {
		r.set("other attribute", attribute(pkcs7.OIDAttributeContentType, enc(oidTSTInfo)))
	}},
	{"second message digest", Malformed, func(r *recipe) {
		r.set("other attribute", attribute(pkcs7.OIDAttributeMessageDigest, enc(make([]byte, 64))))
	}},
	{"second certificate id attribute", Malformed, func(r *recipe) {
		r.set("other attribute", attribute(oidSigningCertificateV2, seq(seq(seq(enc(make([]byte, 64)))))))
	}},
	{"unsigned field inside an attribute", Malformed, func(r *recipe) {
		r.edits["signed attributes"] = func(b []byte) []byte {
			var first cryptobyte.String
			rest := contents(b)
			rest.ReadASN1(&first, der.SEQUENCE)
			return tlv(field(0), seq(first, asn1.NullBytes), rest)
		}
	}},

	{"SHA-1", Unsupported, func(r *recipe) { r.hash = crypto.SHA1 }},
	{"SHA-1 signature beside a SHA-256 digest", Unsupported, func(r *recipe) { r.set("signature algorithm", seq(enc(ecdsaIDs[crypto.SHA1]))) }},
	{"SHA-1 in the second certificate id", Unsupported, func(r *recipe) {
		r.edits["id"] = func([]byte) []byte { return seq(algorithm(crypto.SHA1), enc(sum(crypto.SHA1, r.signer.Raw))) }
	}},
	{"short RSA key", Unsupported, func(r *recipe) { r.key = must(rsa.GenerateKey(rand.Reader, 1024)) }},
	{"RSA-PSS", Unsupported, func(r *recipe) {
		r.set("signature algorithm", seq(enc(asn1.ObjectIdentifier{1, 2, 840, 113549, 1, 1, 10})))
	}},
	{"key type as the algorithm", Unsupported, func(r *recipe) { r.set("signature algorithm", seq(enc(asn1.ObjectIdentifier{1, 2, 840, 10045, 2, 1}))) }},
	{"signer named by key", Unsupported, func(r *recipe) { r.set("signer id", tlv(der.Tag(0).ContextSpecific(), []byte("key"))) }},
	{"attribute certificate", Unsupported, func(r *recipe) { r.carried = [][]byte{tlv(field(1))} }},
	{"chunked content", Unsupported, func(r *recipe) {
		r.edits["content"] = func(b []byte) []byte { return tlv(der.OCTET_STRING.Constructed(), b) }
	}},
	{"unsorted attributes", Unsupported, func(r *recipe) { r.extend("attributes", attribute(oidUnknown, enc(1))) }},
	{"signing time after expiry", Unsupported, func(r *recipe) { r.set("other attribute", attribute(pkcs7.OIDAttributeSigningTime, enc(year(2030)))) }},
	{"fraction ending in 0", Unsupported, func(r *recipe) { r.set("time", generalized("20230601120000.50Z")) }},
	{"critical extension", Unsupported, func(r *recipe) {
		r.set("extensions", tlv(field(1), enc(pkix.Extension{Id: oidUnknown}), enc(pkix.Extension{Id: oidUnknown, Critical: true})))
	}},

	{"unknown purpose too", SignerPurpose, func(r *recipe) { r.template.ExtraExtensions = purposes(true, oidTimeStamping, oidUnknown) }},
	{"issuer limited to servers", Untrusted, via(newCA("web", root, func(c *x509.Certificate) {
		c.ExtKeyUsage = []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth}
	}))},
	{"time with an offset", Malformed, func(r *recipe) { r.set("time", generalized("20230601120000+0100")) }},
	{"time without a zone", Malformed, func(r *recipe) { r.set("time", generalized("20230601120000")) }},
	{"zero time", Malformed, func(r *recipe) { r.template.NotAfter = year(2100); r.set("time", generalized("00010101000000Z")) }},
	{"SHA-512 imprint", WrongImprint, func(r *recipe) {
		r.set("imprint algorithm", algorithm(crypto.SHA512))
		r.set("imprint", enc(sum(crypto.SHA512, message)))
	}},
}

func (v variant) response() []byte {
	r := newRecipe()
	v.change(r)
	return r.build()
}

func faultOf(response []byte) Fault {
	if _, err := Verify(response, message, root.pool()); err != nil {
		return err.Fault
	}
	return ""
}

func TestVerify(t *testing.T) {
	edwards := variant{"Ed25519", "", func(r *recipe) { r.key, r.hash = ed25519.NewKeyFromSeed(make([]byte, 32)), crypto.SHA512 }}
	for _, v := range slices.Concat(good, refusedByAll, refusedHere, []variant{edwards}) {
		t.Run(v.name, func(t *testing.T) {
			token, err := Verify(v.response(), message, root.pool())
			switch {
			case v.fault == "" && err != nil:
				t.Fatalf("refused as %s: %v", err.Fault, err)
			case v.fault == "" && (!token.Time.Truncate(time.Second).Equal(genTime) || !token.Root.Equal(root.cert) || Name(token.Signer) != "signer"):
				t.Fatalf("token = %+v", token)
			case v.fault != "" && (token != nil || err.Fault != v.fault):
				t.Fatalf("got %+v, %#v; want %s", token, err, v.fault)
			}
		})
	}
}

func TestFractionAndNonce(t *testing.T) {
	r := newRecipe()
	r.set("time", generalized("20230601120000.000125Z"))
	r.set("nonce", enc(77))
	token, err := Verify(r.build(), message, root.pool())
	if err != nil || !token.Time.Equal(genTime.Add(125*time.Microsecond)) || token.Nonce.Int64() != 77 {
		t.Fatalf("got %+v, %v", token, err)
	}
}

func TestNilRootsTrustNothing(t *testing.T) {
	if _, err := Verify(newRecipe().build(), message, nil); err == nil || err.Fault != Untrusted {
		t.Fatalf("got %v", err)
	}
}

func TestRequest(t *testing.T) {
	query, nonce, err := Request(message)
	if err != nil {
		t.Fatal(err)
	}
	q := must(timestamp.ParseRequest(query))
	if q.HashAlgorithm != crypto.SHA256 || !bytes.Equal(q.HashedMessage, sum(crypto.SHA256, message)) || !q.Certificates || q.Nonce.Cmp(nonce) != 0 {
		t.Errorf("request = %+v", q)
	}
	if _, again, _ := Request(message); again.Cmp(nonce) == 0 {
		t.Error("the nonce repeats")
	}
}

// Only bytes that nothing signs can change without the token failing.
func TestEverySignedByteCounts(t *testing.T) {
	r := newRecipe()
	var signed [][]byte
	for _, name := range []string{"info", "attributes", "signature", "certificate"} {
		r.edits[name] = func(b []byte) []byte { signed = append(signed, b); return b }
	}
	response := r.build()
	for _, part := range signed {
		start := bytes.Index(response, part)
		for i := start; i < start+len(part); i++ {
			changed := slices.Clone(response)
			if changed[i] ^= 1 << (i % 8); faultOf(changed) == "" {
				t.Errorf("byte %d can change", i)
			}
		}
	}
}

// The root's key is fixed, so that every fuzzing process trusts the same seeds.
func FuzzVerify(f *testing.F) {
	ca := &party{key: ed25519.NewKeyFromSeed(make([]byte, 32)), cert: &x509.Certificate{
		SerialNumber: big.NewInt(1), Subject: pkix.Name{CommonName: "fuzz"}, NotBefore: year(2010), NotAfter: year(2100),
		IsCA: true, BasicConstraintsValid: true,
	}}
	ca.cert = ca.certify(ca.cert, ca.key.Public())
	for _, v := range slices.Concat(good, refusedByAll, refusedHere[1:]) {
		r := newRecipe()
		r.issuer = ca
		v.change(r)
		f.Add(r.build())
	}
	roots := ca.pool()
	f.Fuzz(func(t *testing.T, response []byte) {
		token, err := Verify(response, message, roots)
		if (token == nil) == (err == nil) {
			t.Fatalf("got %v and %v", token, err)
		}
		if token == nil {
			return
		}
		inner, _ := unwrap(response)
		theirs, parseErr := timestamp.Parse(inner)
		if parseErr != nil || !theirs.Time.Equal(token.Time) || !token.Time.Truncate(time.Second).Equal(genTime) {
			t.Fatalf("accepted a token of %v; the library reads %v, %v", token.Time, theirs, parseErr)
		}
	})
}

// FuzzStatement reaches the parsers that stand behind the signature.
func FuzzStatement(f *testing.F) {
	var signer *x509.Certificate
	for _, v := range good {
		r := newRecipe()
		v.change(r)
		r.edits["info"] = func(b []byte) []byte { f.Add(b); return b }
		r.build()
		signer = r.signer
	}
	f.Add(seq(seq(seq(algorithm(crypto.SHA384), enc([]byte("hash")), new(recipe).issuerSerial(signer.RawIssuer, big.NewInt(1))))))
	f.Fuzz(func(t *testing.T, data []byte) {
		if checkCertID(data, crypto.SHA1, signer) == nil || checkCertID(data, crypto.SHA256, signer) == nil {
			t.Fatal("named a certificate without its hash")
		}
		info, fault := readInfo(data, signer)
		if text := info.time.Format("20060102150405.999999999Z"); fault == nil && !bytes.Contains(data, generalized(text)) {
			t.Fatalf("read the time %s, which is not there", text)
		}
	})
}

func BenchmarkVerify(b *testing.B) {
	r := newRecipe()
	r.key, r.hash = ecKey(elliptic.P384()), crypto.SHA512
	response, roots := r.build(), root.pool()
	b.ReportAllocs()
	for b.Loop() {
		if _, err := Verify(response, message, roots); err != nil {
			b.Fatal(err)
		}
	}
}

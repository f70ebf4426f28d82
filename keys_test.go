package apir_test

import (
	"crypto/ed25519"
	"encoding/base64"
	"encoding/hex"
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/apir/apir"
)

func TestParseKeys(t *testing.T) {
	a, b := newPaperSigner("a"), newPaperSigner("b")
	set := func(keys ...string) string { return `{"keys":[` + strings.Join(keys, ",") + `]}` }
	with := func(s *paperSigner, member string) string { return paperEdit(s.jwk(), "{", "{"+member+",") }
	method := func(id string, s *paperSigner) string { return `{"id":"` + id + `","publicKeyJwk":` + s.jwk() + `}` }
	did := func(rest string) string {
		return `{"id":"did:web:apir.ai","verificationMethod":[` + method("did:web:apir.ai#"+a.id, a) + `,` + method("#second", b) + `],` + rest + `}`
	}
	for _, c := range []struct {
		name, text string
		ids        []string
		err        error
	}{
		{"ids are derived", set(a.jwk(), b.jwk()), []string{a.id, b.id}, nil},
		{"own id", "\ufeff" + set(with(a, `"kid":"mine","alg":"EdDSA","use":"sig"`)), []string{"mine"}, nil},
		{"listed twice", set(a.jwk(), a.jwk()), []string{a.id}, nil},
		{"all withdrawn", set(), nil, nil},
		{"other kinds", set(`{"kty":"RSA","n":"AQAB","e":"AQAB"}`, paperEdit(b.jwk(), "Ed25519", "X25519"), paperEdit(b.jwk(), "OKP", "EC"), a.jwk()), []string{a.id}, nil},
		{"other uses", set(with(a, `"use":"enc"`), with(a, `"alg":"HS256"`), with(a, `"key_ops":["deriveKey"]`), with(a, `"key_ops":[]`)), nil, nil},
		{"DID", did(`"assertionMethod":["#` + a.id + `","did:web:apir.ai#second"]`), []string{a.id, "second"}, nil},
		{"DID key only for authentication", did(`"assertionMethod":["#second"],"authentication":["#` + a.id + `"]`), []string{"second"}, nil},
		{"DID without assertions", did(`"authentication":["#second"]`), nil, nil},
		{"another DID's key", did(`"assertionMethod":["did:web:example.com#second"]`), nil, nil},
		{"DID with the key in place", did(`"assertionMethod":[` + method("#third", b) + `]`), []string{"third"}, nil},

		{"another key's id", set(with(a, `"kid":"`+vector4Key+`"`)), nil, apir.ErrMalformed},
		{"one id, two keys", set(with(a, `"kid":"k"`), with(b, `"kid":"k"`)), nil, apir.ErrMalformed},
		{"private key", set(with(a, `"d":"secret"`)), nil, apir.ErrMalformed},
		{"short key", set(paperEdit(a.jwk(), a.x, a.x[:8])), nil, apir.ErrMalformed},
		{"x twice", set(with(a, `"x":"`+b.x+`"`)), nil, apir.ErrMalformed},
		{"both kinds", did(`"keys":[]`), nil, apir.ErrMalformed},
		{"a number for a method", did(`"assertionMethod":[1]`), nil, apir.ErrMalformed},
		{"an error page", `{"error":"try later"}`, nil, apir.ErrMalformed},
		{"too many", set(slices.Repeat([]string{a.jwk()}, 65)...), nil, apir.ErrLimit},
		{"too long", set() + strings.Repeat(" ", 1<<20), nil, apir.ErrLimit},
	} {
		keys, err := apir.ParseKeys([]byte(c.text))
		if !errors.Is(err, c.err) || err == nil && !slices.Equal(keys.IDs(), c.ids) {
			t.Errorf("%s: got %q, %v; want %q, %v", c.name, keys.IDs(), err, c.ids, c.err)
		}
		if err != nil && strings.Contains(err.Error(), "secret") {
			t.Errorf("%s: the error shows the private key", c.name)
		}
	}
}

func TestParseKeysRefusesWeakKeys(t *testing.T) {
	// The y of each point of order 1, 2, 4 and 8, and those that fit when the prime is added.
	for _, y := range []string{
		"01" + strings.Repeat("00", 31), strings.Repeat("00", 32),
		"ec" + strings.Repeat("ff", 30) + "7f", "ed" + strings.Repeat("ff", 30) + "7f", "ee" + strings.Repeat("ff", 30) + "7f",
		"26e8958fc2b227b045c3f489f2ef98f0d5dfac05d3c63339b13802886d53fc05",
		"c7176a703d4dd84fba3c0b760d10670f2a2053fa2c39ccc64ec7fd7792ac037a",
	} {
		for _, sign := range []byte{0, 0x80} {
			key := paperMust(hex.DecodeString(y))
			key[31] |= sign
			signature, forged := append([]byte{1}, make([]byte, 63)...), false
			for i := 0; i < 256 && !forged; i++ {
				forged = ed25519.Verify(key, []byte{byte(i)}, signature)
			}
			_, err := apir.ParseKeys([]byte(`{"keys":[{"kty":"OKP","crv":"Ed25519","x":"` + base64.RawURLEncoding.EncodeToString(key) + `"}]}`))
			if !forged || err == nil || !strings.Contains(err.Error(), "weak") {
				t.Errorf("%x: forged %v, error %v", key, forged, err)
			}
		}
	}
}

func FuzzParseKeys(f *testing.F) {
	s := newPaperSigner("a")
	f.Add([]byte(`{"keys":[` + s.jwk() + `,{"kty":"RSA","kid":"r"}]}`))
	f.Add([]byte(`{"id":"did:web:a","verificationMethod":[{"id":"#k","publicKeyJwk":` + s.jwk() + `}],"assertionMethod":["did:web:a#k",{"id":"#l"}]}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		keys, err := apir.ParseKeys(data)
		if err != nil {
			if _, ok := errors.AsType[*apir.Error](err); !ok {
				t.Fatalf("no verdict: %v", err)
			}
			return
		}
		ids := keys.IDs()
		if len(slices.Compact(slices.Sorted(slices.Values(ids)))) != len(ids) || len(ids) > 64 {
			t.Fatalf("ids %q", ids)
		}
		if _, err := apir.VerifyPassport([]byte(vector4), apir.PaperOptions{Keys: keys, At: paperTime}); err == nil {
			t.Fatal("APIR's passport verifies under other keys")
		}
	})
}

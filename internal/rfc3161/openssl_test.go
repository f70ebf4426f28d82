package rfc3161

import (
	"crypto"
	"crypto/elliptic"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/apir/apir/internal/testenv"
)

type openSSL struct {
	*testing.T
	path, dir string
}

func newOpenSSL(t *testing.T) openSSL {
	o := openSSL{t, testenv.Program(t, "openssl"), t.TempDir()}
	o.write("message", message)
	o.writePEM("root.pem", "CERTIFICATE", root.cert.Raw)
	return o
}

func (o openSSL) write(name string, data []byte) {
	if err := os.WriteFile(filepath.Join(o.dir, name), data, 0o600); err != nil {
		o.Fatal(err)
	}
}

func (o openSSL) writePEM(name, kind string, data []byte) {
	o.write(name, pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: data}))
}

func (o openSSL) ts(args ...string) ([]byte, error) {
	cmd := exec.Command(o.path, append([]string{"ts"}, args...)...)
	cmd.Dir = o.dir
	return cmd.CombinedOutput()
}

// Each token is a seeded mix of sound variations, with at most one fault on top.
func TestOpenSSLAgrees(t *testing.T) {
	o := newOpenSSL(t)
	random := rand.New(rand.NewPCG(3161, 1))
	for _, v := range append(good[:len(good):len(good)], refusedByAll...) {
		r, names := newRecipe(), []string{v.name}
		for range 3 {
			mixed := good[random.IntN(len(good))]
			mixed.change(r)
			names = append(names, mixed.name)
		}
		v.change(r)
		response := r.build()
		o.write("response.tsr", response)
		out, err := o.ts("-verify", "-in", "response.tsr", "-data", "message", "-CAfile", "root.pem", "-attime", fmt.Sprint(genTime.Unix()))
		if fault := faultOf(response); fault != v.fault || (fault == "") != (err == nil) {
			t.Errorf("%s: fault %q, want %q; OpenSSL says:\n%s", strings.Join(names, " + "), fault, v.fault, out)
		}
	}
}

func TestTokensMadeByOpenSSL(t *testing.T) {
	o := newOpenSSL(t)
	random := rand.New(rand.NewPCG(3161, 2))
	pick := func(choices ...string) string { return choices[random.IntN(len(choices))] }
	keys := []crypto.Signer{rsaKey(), ecKey(elliptic.P256()), ecKey(elliptic.P384()), ecKey(elliptic.P521())}
	for i := range 12 {
		key, template := keys[i%len(keys)], newRecipe().template
		template.NotAfter = year(2100)
		o.writePEM("signer.pem", "CERTIFICATE", root.certify(template, key.Public()).Raw)
		o.writePEM("key.pem", "PRIVATE KEY", must(x509.MarshalPKCS8PrivateKey(key)))
		config := strings.Join([]string{
			"[tsa]", "default_tsa = test", "[test]", "serial = serial", "signer_cert = signer.pem", "signer_key = key.pem",
			"default_policy = 2.999.1", "digests = sha256", pick("certs = root.pem", ""), pick("accuracy = secs:1, millisecs:500", ""),
			"signer_digest = " + pick("sha256", "sha384", "sha512"), "ess_cert_id_alg = " + pick("sha1", "sha256", "sha512"),
			"ess_cert_id_chain = " + pick("yes", "no"), "tsa_name = " + pick("yes", "no"), "ordering = " + pick("yes", "no"),
			"clock_precision_digits = " + pick("0", "3", "6"), "",
		}, "\n")
		o.write("tsa.cnf", []byte(config))
		query, nonce, err := Request(message)
		if err != nil {
			t.Fatal(err)
		}
		o.write("query.tsq", query)

		before := time.Now().Truncate(time.Second)
		if out, err := o.ts("-reply", "-config", "tsa.cnf", "-queryfile", "query.tsq", "-out", "response.tsr"); err != nil {
			t.Fatalf("%v: %s", err, out)
		}
		token, fault := Verify(must(os.ReadFile(filepath.Join(o.dir, "response.tsr"))), message, root.pool())
		if fault != nil || token.Nonce.Cmp(nonce) != 0 || token.Time.Before(before) || token.Time.After(time.Now()) {
			t.Errorf("got %+v, %v from a %T with:\n%s", token, fault, key, config)
		}
	}
}

package apirtest_test

import (
	"errors"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/apir/apir"
	"github.com/apir/apir/apirtest"
	"github.com/apir/apir/internal/testenv"
)

func TestAuthorityNeedsNoServer(t *testing.T) {
	authority := apirtest.NewAuthority()
	authority.Clock.Set(noon.Add(time.Millisecond).In(time.FixedZone("", 3600)))
	stamp := must(json.Marshal(must(authority.Stamp(apir.Hash("a").String(), apir.Hash("b").String()))))
	if date := must(apir.VerifyStamp(stamp, apir.StampOptions{Roots: authority.Roots()})).Date(); !date.Equal(noon) {
		t.Errorf("dated %v, want %v", date, noon)
	}
	for _, opts := range []apir.StampOptions{{}, {Roots: apirtest.NewAuthority().Roots()}} {
		if _, err := apir.VerifyStamp(stamp, opts); !errors.Is(err, apir.ErrUnknownKey) {
			t.Errorf("under another root: %v", err)
		}
	}
	if _, err := authority.Stamp(); err == nil {
		t.Error("stamped no heads")
	}
}

func TestOpenSSLAcceptsTheTokens(t *testing.T) {
	program, dir := testenv.Program(t, "openssl"), t.TempDir()
	write := func(name string, data []byte) { check(os.WriteFile(filepath.Join(dir, name), data, 0o600)) }
	openssl := func(args string) string {
		cmd := exec.CommandContext(t.Context(), program, strings.Fields("ts "+args)...)
		cmd.Dir = dir
		out, _ := cmd.CombinedOutput() // each caller checks what it printed or wrote
		return string(out)
	}
	want := func(args, text string) {
		t.Helper()
		if out := openssl(args); !strings.Contains(out, text) {
			t.Errorf("openssl ts %s printed no %q:\n%s", args, text, out)
		}
	}
	srv, _ := start(t)
	stamp := must(srv.Authority.Stamp(apir.Hash("a").String(), apir.Hash("b").String()))
	write("root.pem", srv.Authority.RootPEM())
	write("data", []byte(stamp.MerkleRoot))
	write("reply", stamp.Response)
	want("-verify -in reply -CAfile root.pem -data data", "Verification: OK")
	want("-verify -in reply -CAfile root.pem -data root.pem", "Verification: FAILED")
	want("-reply -in reply -text", "Mar  1 12:00:00 2026 GMT")

	// OpenSSL's own requests carry a nonce, which it wants back.
	for options, granted := range map[string]bool{"-sha256": true, "-sha512": true, "-sha1": false, "-sha256 -tspolicy 1.2.3": false} {
		openssl("-query -data data -cert -out query " + options)
		query := string(must(os.ReadFile(filepath.Join(dir, "query"))))
		write("reply", []byte(ask(t, http.MethodPost, srv.URL+"/tsr", query, "Content-Type", "application/timestamp-query").body))
		if granted {
			want("-verify -in reply -CAfile root.pem -queryfile query", "Verification: OK")
		} else {
			want("-reply -in reply -text", "Status: Rejected")
		}
	}
}

// Whatever the query, the answer is a TimeStampResp.
func FuzzAuthority(f *testing.F) {
	f.Add("")
	f.Add("\x30\x39\x02\x01\x01\x30\x31\x30\x0d\x06\x09\x60\x86\x48\x01\x65\x03\x04\x02\x01\x05\x00\x04\x20" + strings.Repeat("x", 32) + "\x01\x01\xff")
	authority := apirtest.NewAuthority()
	f.Fuzz(func(t *testing.T, query string) {
		w, r := httptest.NewRecorder(), httptest.NewRequest(http.MethodPost, "/", strings.NewReader(query))
		r.Header.Set("Content-Type", "application/timestamp-query")
		if authority.ServeHTTP(w, r); w.Code != http.StatusOK || w.Body.Bytes()[0] != 0x30 {
			t.Errorf("answered %d %q", w.Code, w.Body)
		}
	})
}

func TestClock(t *testing.T) {
	var clock apirtest.Clock
	clock.Set(noon)
	if clock.Advance(time.Hour); !clock.Now().Equal(noon.Add(time.Hour)) {
		t.Errorf("a stopped clock says %v", clock.Now())
	}
	clock.Set(time.Time{})
	clock.Advance(24 * time.Hour)
	if ahead := time.Until(clock.Now()).Round(time.Hour); ahead != 24*time.Hour {
		t.Errorf("a running clock is %v ahead", ahead)
	}
}

package main

import (
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/apir/apir"
	"github.com/apir/apir/apirtest"
)

// TestCheckLive runs the script that needs a server.
func TestCheckLive(t *testing.T) {
	server := apirtest.NewServer()
	t.Cleanup(server.Close)
	var errs []error
	for _, id := range []string{"TP-GOOD", "TP-REVOKED", "TP-OLD", "TP-EDITED", "TP-LAGGING", "TP-DOWN", "TP-SWAPPED"} {
		_, err := server.IssuePassport(apir.Passport{ID: id, AgentID: server.NewAgent("agent")})
		errs = append(errs, err)
	}
	_, err := server.Renew("TP-OLD")
	if err := errors.Join(append(errs, err, server.Revoke("TP-REVOKED"))...); err != nil {
		t.Fatal(err)
	}
	server.Always("/api/", func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		switch r.URL.RawQuery {
		case "id=TP-EDITED":
			answer := httptest.NewRecorder()
			next.ServeHTTP(answer, r)
			_, _ = io.WriteString(w, strings.Replace(answer.Body.String(), `"B"`, `"A\u001b[2J"`, 1))
		case "id=TP-SWAPPED":
			r = r.Clone(r.Context())
			r.URL.RawQuery = "id=TP-GOOD"
			next.ServeHTTP(w, r)
		case "q=TP-LAGGING":
			_, _ = io.WriteString(w, `{"verdict":"UNCHECKED"}`)
		case "q=TP-DOWN":
			apirtest.Outage()(w, r, next)
		default:
			next.ServeHTTP(w, r)
		}
	})
	testscript.Run(t, testscript.Params{
		Files: []string{filepath.Join("testdata", "check.txtar")},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"status": status,
		},
		Setup: func(env *testscript.Env) error {
			env.Setenv("URL", server.URL)
			return nil
		},
	})
}

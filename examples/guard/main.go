// Guard shows a backend admitting one agent, and refusing a revoked one, an
// impersonator and one that is over its cap. APIR runs in process, so it needs
// no account and no network. The code to copy is in backend.go.
package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"strings"

	"github.com/apir/apir"
	"github.com/apir/apir/apirtest"
)

func main() {
	if err := run(context.Background(), os.Stdout); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, out io.Writer) error {
	issuer := apirtest.NewServer()
	defer issuer.Close()

	honest, errHonest := enrol(issuer, "Refund agent")
	revoked, errRevoked := enrol(issuer, "Retired agent")
	impostor, errImpostor := enrol(issuer, "Other agent")
	if err := errors.Join(errHonest, errRevoked, errImpostor, issuer.Revoke(revoked.passportID)); err != nil {
		return err
	}
	// Papers can be copied. The token with which an agent logs in cannot.
	impostor.passport, impostor.mandate = honest.passport, honest.mandate

	accounts := map[apir.Digest]string{}
	for _, a := range []agent{honest, revoked, impostor} {
		accounts[apir.Hash("Bearer "+a.token)] = a.id
	}
	handler, err := newBackend(issuer.Client(), func(r *http.Request) (string, error) {
		if id, ok := accounts[apir.Hash(r.Header.Get("Authorization"))]; ok {
			return id, nil
		}
		return "", errors.New("unknown token")
	})
	if err != nil {
		return err
	}
	backend := httptest.NewServer(handler)
	defer backend.Close()

	for _, call := range []struct {
		who    string
		agent  agent
		amount string
	}{
		{"An agent in good standing", honest, "120.00"},
		{"An agent whose passport was revoked", revoked, "120.00"},
		{"An agent that shows another's papers", impostor, "120.00"},
		{"An agent whose cap is 250 AUD", honest, "250.01"},
	} {
		answer, err := call.agent.refund(ctx, backend.URL, call.amount)
		if err != nil {
			return err
		}
		fmt.Fprintf(out, "%s asks to refund %s AUD.\n  %s\n", call.who, call.amount, answer)
	}
	return nil
}

// An agent holds its papers from APIR, and a token from the backend.
type agent struct {
	id, token, passportID string
	passport, mandate     []byte
}

func enrol(issuer *apirtest.Server, name string) (agent, error) {
	a := agent{id: issuer.NewAgent(name), token: rand.Text()}
	passport, errPassport := issuer.IssuePassport(apir.Passport{AgentID: a.id})
	mandate, errMandate := issuer.IssueMandate(apir.Mandate{AgentID: &a.id, Scope: apir.Scope{
		Actions: []string{"refund"}, Targets: []string{"shop"}, ValueCap: new(250.0), Currency: new("AUD"),
	}})
	if err := errors.Join(errPassport, errMandate); err != nil {
		return a, err
	}
	a.passportID = passport.ID
	a.passport, errPassport = passport.MarshalJSON()
	a.mandate, errMandate = mandate.MarshalJSON()
	return a, errors.Join(errPassport, errMandate)
}

// refund calls the backend as the agent, and returns the status and the answer.
func (a agent) refund(ctx context.Context, backend, amount string) (string, error) {
	form := url.Values{"amount": {amount}, "mandate": {string(a.mandate)}}
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, backend, strings.NewReader(form.Encode()))
	if err != nil {
		return "", err
	}
	req.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	req.Header.Set("Authorization", "Bearer "+a.token)
	if err := apir.PresentPassport(req.Header, a.passport); err != nil {
		return "", err
	}
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return "", err
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	return fmt.Sprintf("%d %s", resp.StatusCode, strings.TrimSpace(string(body))), err
}

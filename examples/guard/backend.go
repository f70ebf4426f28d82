package main

import (
	"errors"
	"fmt"
	"net/http"

	"github.com/apir/apir"
)

// newBackend returns a refund service that serves only agents in good standing,
// and only within their mandates. authenticate is the service's own log-in.
func newBackend(client *apir.Client, authenticate func(*http.Request) (string, error)) (http.Handler, error) {
	guard, err := apir.NewGuard(apir.GuardOptions{Client: client, Policy: apir.Policy{MinGrade: "B"}})
	if err != nil {
		return nil, err
	}
	admit, err := guard.Middleware(authenticate)
	if err != nil {
		return nil, err
	}
	return admit(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		agent, _ := apir.PassportFrom(r.Context())
		amount := r.FormValue("amount")

		mandate, err := guard.CheckMandate(r.Context(), agent, []byte(r.FormValue("mandate")))
		if err == nil {
			err = mandate.Allow(apir.Action{
				Agent: agent.Passport().AgentID, Name: "refund", Target: "shop", Amount: amount, Currency: "AUD",
			})
		}
		switch {
		case errors.Is(err, apir.ErrUnavailable):
			http.Error(w, "try again later", http.StatusServiceUnavailable)
		case err != nil:
			http.Error(w, err.Error(), http.StatusForbidden)
		default:
			fmt.Fprintf(w, "refunded %s AUD\n", amount)
		}
	})), nil
}

package apir_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"time"

	"github.com/apir/apir"
	"github.com/apir/apir/apirtest"
)

func ExampleVerifyPassport() {
	// A real passport. With no Keys given, APIR's published key is trusted.
	data := []byte(`{
		"passport_id": "TP-SPOEBUILDER-MVGFML6R",
		"agent_id": "d25e0c5b-2861-4bc3-a330-c5c9427a86e5",
		"org_id": "f3e11999-4e51-4b2e-8747-648e14d1de45",
		"trust_score": 81, "trust_grade": "B", "risk_tier": "moderate", "frameworks_passed": [],
		"genome_hash": "82ead53ea906169971be0c9d3d75621807d76fc5f87d54e92c690ebad1681112",
		"issued_at": "2026-10-20T08:39:29.881Z", "expires_at": "2027-01-18T08:39:29.881Z",
		"methodology_version": "2.2.0",
		"passport_signature": "-GX_aK4Gsp7TGUf6bRxH-Jr21KPQ7YUS4lJwa6aR7xFCFCCLhdcsRGmM5M1x4IBnXMWMcDuYgbTUYXsZhy1uDg"
	}`)
	opts := apir.PaperOptions{At: time.Date(2026, 12, 1, 0, 0, 0, 0, time.UTC)}

	verified, err := apir.VerifyPassport(data, opts)
	if err != nil {
		log.Fatal(err)
	}
	p := verified.Passport()
	fmt.Println(p.ID, *p.Grade, p.KeyID)

	_, err = apir.VerifyPassport(bytes.Replace(data, []byte(`"B"`), []byte(`"A"`), 1), opts)
	fmt.Println(errors.Is(err, apir.ErrBadSignature))
	// Output:
	// TP-SPOEBUILDER-MVGFML6R B apir-pp-a8G-EOhBbTIO
	// true
}

func ExampleParseKeys() {
	keys, err := apir.ParseKeys([]byte(`{"keys": [
		{"kty": "OKP", "crv": "Ed25519", "x": "a8G-EOhBbTIOAxqClk7hqFTthIGXehWTFDwMOOC_B9M"}
	]}`))
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(keys.IDs())
	// Output: [apir-pp-a8G-EOhBbTIO]
}

// paperFile returns the JSON of a paper that apirtest has issued.
func paperFile[P interface{ MarshalJSON() ([]byte, error) }](paper P, err error) []byte {
	return paperMust(paperMust(paper, err).MarshalJSON())
}

func ExampleGuard_Check() {
	issuer := apirtest.NewServer()
	defer issuer.Close()
	agentID := issuer.NewAgent("Refund agent")
	passport := paperFile(issuer.IssuePassport(apir.Passport{AgentID: agentID, Score: new(64.5)}))

	for _, least := range []float64{60, 70} {
		guard, err := apir.NewGuard(apir.GuardOptions{Client: issuer.Client(), Policy: apir.Policy{MinScore: least}})
		if err != nil {
			log.Fatal(err)
		}
		// agentID must come from your own authentication of the caller.
		_, err = guard.Check(context.Background(), agentID, passport)
		fmt.Println(err)
	}
	// Output:
	// <nil>
	// apir: passport refused: the trust score is too low (expected at least 70, found 64.5)
}

func ExampleGuard_Middleware() {
	issuer := apirtest.NewServer()
	defer issuer.Close()
	accounts := map[string]string{"token-1": issuer.NewAgent("Refund agent"), "token-2": issuer.NewAgent("Other agent")}
	passport := paperFile(issuer.IssuePassport(apir.Passport{AgentID: accounts["token-1"]}))

	guard, err := apir.NewGuard(apir.GuardOptions{Client: issuer.Client()})
	if err != nil {
		log.Fatal(err)
	}
	admit, err := guard.Middleware(func(r *http.Request) (string, error) {
		return accounts[r.Header.Get("Authorization")], nil // no id is a refusal
	})
	if err != nil {
		log.Fatal(err)
	}
	handler := admit(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		agent, _ := apir.PassportFrom(r.Context())
		fmt.Fprint(w, "welcome, grade ", *agent.Passport().Grade)
	}))

	// Two agents show the same passport.
	for _, token := range []string{"token-1", "token-2"} {
		w, r := httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, "/", nil)
		r.Header.Set("Authorization", token)
		if err := apir.PresentPassport(r.Header, passport); err != nil {
			log.Fatal(err)
		}
		handler.ServeHTTP(w, r)
		fmt.Println(w.Code, w.Body)
	}
	// Output:
	// 200 welcome, grade B
	// 403 {"title":"Forbidden","status":403,"code":"wrong_agent","detail":"the passport is refused: it is for another agent"}
}

// A mandate as a tool's gate: a denied call does not run, and is recorded.
func ExampleVerifiedMandate_Allow() {
	issuer := apirtest.NewServer()
	defer issuer.Close()
	agentID := issuer.NewAgent("Refund agent")
	data := paperFile(issuer.IssueMandate(apir.Mandate{AgentID: &agentID, Scope: apir.Scope{
		Actions: []string{"refund"}, Targets: []string{"*"}, ValueCap: new(250.0), Currency: new("AUD"),
	}}))

	mandate, err := apir.VerifyMandate(data, apir.PaperOptions{Keys: issuer.Keys()})
	if err != nil {
		log.Fatal(err)
	}
	refund := func(_ context.Context, amount string) (bool, error) {
		fmt.Println("refunding", amount)
		return true, nil
	}
	refund = apir.WrapTool(summaryPrinter{}, "refund", refund, apir.ToolOptions[string]{
		Gate: func(_ context.Context, amount string) error {
			return mandate.Allow(apir.Action{Agent: agentID, Name: "refund", Target: "shop", Amount: amount, Currency: "AUD"})
		},
	})

	for _, amount := range []string{"250.00", "250.01"} {
		if _, err := refund(context.Background(), amount); errors.Is(err, apir.ErrDenied) {
			fmt.Println(err)
		}
	}
	// Output:
	// refunding 250.00
	// recorded: Tool refund: success
	// recorded: Tool refund: denied
	// apir: mandate refused: the amount is over its cap of 250 AUD
}

// A summaryPrinter stands where a program has its [apir.Recorder].
type summaryPrinter struct{}

func (summaryPrinter) Record(_ context.Context, e apir.Event) error {
	_, err := fmt.Println("recorded:", e.Summary)
	return err
}

func ExampleVerifyDelegation() {
	issuer := apirtest.NewServer()
	defer issuer.Close()
	lead, helper := issuer.NewAgent("Lead agent"), issuer.NewAgent("Search agent")
	root := paperFile(issuer.IssueMandate(apir.Mandate{
		ID: "7b0f4c1e", AgentID: &lead, Scope: apir.Scope{Actions: []string{"refund", "search"}, Targets: []string{"*"}},
	}))

	for _, action := range []string{"search", "pay"} {
		delegated := paperFile(issuer.IssueMandate(apir.Mandate{
			ParentID: new("7b0f4c1e"), AgentID: &helper, Scope: apir.Scope{Actions: []string{action}, Targets: []string{"web"}},
		}))
		mandate, err := apir.VerifyDelegation([][]byte{root, delegated}, apir.PaperOptions{Keys: issuer.Keys()})
		if err == nil {
			err = mandate.Allow(apir.Action{Agent: helper, Name: action, Target: "web"})
		}
		fmt.Println(err)
	}
	// Output:
	// <nil>
	// apir: mandate refused: mandate 2 of 2: it allows an action that its parent does not (expected refund, search, found pay)
}

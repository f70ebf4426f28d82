package apirtest_test

import (
	"errors"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/apir/apir"
)

func TestPassportLife(t *testing.T) {
	srv, agent := start(t)
	client := srv.Client()
	want := func(id, verdict string, offline error) {
		t.Helper()
		data, err := client.Passport(t.Context(), id)
		if err == nil {
			valid := strings.Contains(string(data), `"valid":true`)
			_, err = apir.VerifyPassport(data, apir.PaperOptions{Keys: must(client.Keys(t.Context())), At: srv.Clock.Now(), Agent: agent})
			if valid != (err == nil) {
				t.Errorf("the answer %s gives %v", data, err)
			}
		}
		if got := must(client.CheckAgent(t.Context(), id)).Verdict; got != verdict || !errors.Is(err, offline) {
			t.Errorf("%s and %v, want %s and %v", got, err, verdict, offline)
		}
	}
	want("TP-NONE", "NO_RECORD", apir.ErrNotFound)

	first := must(srv.IssuePassport(apir.Passport{AgentID: agent, Frameworks: []string{"b", "a"}}))
	first.Frameworks[0], *first.Score = "changed", 1 // the server has its own copy
	want(first.ID, "VERIFIED", nil)
	want("Refund desk", "VERIFIED", apir.ErrNotFound)

	keyID := srv.RotateKey()
	want(first.ID, "VERIFIED", nil)
	srv.Clock.Advance(time.Hour)
	second := must(srv.Renew(first.ID))
	if second.KeyID != keyID || !second.ExpiresAt.Equal(first.ExpiresAt.Add(time.Hour)) {
		t.Errorf("renewed as %+v", second)
	}
	want(first.ID, "SUPERSEDED", apir.ErrRevoked)
	want(second.ID, "VERIFIED", nil)

	check(srv.WithdrawKey(keyID))
	want(second.ID, "UNSIGNED", apir.ErrUnknownKey)
	third := must(srv.Renew(second.ID))
	if want(third.ID, "VERIFIED", nil); third.KeyID == first.KeyID {
		t.Error("a retired key signs again")
	}
	srv.Clock.Advance(90 * 24 * time.Hour)
	want(third.ID, "EXPIRED", apir.ErrExpired)
	check(srv.Revoke(third.ID))
	want(third.ID, "REVOKED", apir.ErrNotFound)
}

func TestCredentialEnvelope(t *testing.T) {
	srv, agent := start(t)
	url := srv.URL + "/api/verify-passport?id=" + must(srv.IssuePassport(apir.Passport{AgentID: agent})).ID
	plain, envelope := ask(t, http.MethodGet, url, ""), ask(t, http.MethodGet, url, "", "Accept", "application/vc+ld+json")
	opts := apir.PaperOptions{Keys: srv.Keys(), At: noon}
	must(apir.VerifyPassport([]byte(`{"passport":`+plain.body+`,"credential":`+envelope.body+`}`), opts))
	if _, err := apir.VerifyPassport([]byte(envelope.body), opts); !errors.Is(err, apir.ErrMalformed) || !strings.Contains(envelope.body, "proofValue") {
		t.Errorf("%s alone gave %v", envelope.body, err)
	}
}

func TestKeyDocumentsAgree(t *testing.T) {
	srv, _ := start(t)
	want := append(srv.Keys().IDs(), srv.RotateKey())
	for _, name := range []string{"jwks.json", "did.json"} {
		keys := must(apir.ParseKeys([]byte(ask(t, http.MethodGet, srv.URL+"/.well-known/"+name, "").body)))
		if !slices.Equal(keys.IDs(), want) || len(want) != 2 {
			t.Errorf("%s has %q, want %q", name, keys.IDs(), want)
		}
	}
}

func TestMandates(t *testing.T) {
	srv, agent := start(t)
	passport := must(srv.IssuePassport(apir.Passport{AgentID: agent}))
	onFile := func() string { return string(must(srv.Client().CheckAgent(t.Context(), passport.ID)).Raw) }
	must(srv.IssueMandate(apir.Mandate{AgentID: &agent, Scope: apir.Scope{Actions: []string{"search"}}}))
	root := must(srv.IssueMandate(apir.Mandate{AgentID: &agent, Scope: apir.Scope{Actions: []string{"refund"}, ValueCap: new(250.5)}}))
	srv.Clock.Advance(time.Hour)
	child := must(srv.IssueMandate(apir.Mandate{AgentID: new(srv.NewAgent("helper")), ParentID: &root.ID}))
	for _, m := range []*apir.Mandate{root, child} {
		must(apir.VerifyMandate(must(m.MarshalJSON()), apir.PaperOptions{Keys: srv.Keys(), At: srv.Clock.Now(), Agent: *m.AgentID}))
	}
	if *root.PrincipalType != "human" || child.PrincipalType != nil || !child.ExpiresAt.Equal(root.ExpiresAt) {
		t.Errorf("issued %+v and %+v", root, child)
	}
	if got := onFile(); !strings.Contains(got, `["refund"]`) {
		t.Errorf("the free check says %s", got)
	}
	check(srv.Revoke(root.ID))
	if got := onFile(); strings.Contains(got, "mandate") {
		t.Errorf("the free check still says %s", got)
	}
}

func TestBadRequestsForPapers(t *testing.T) {
	srv, agent := start(t)
	passport, mandate := must(srv.IssuePassport(apir.Passport{AgentID: agent})), must(srv.IssueMandate(apir.Mandate{AgentID: &agent}))
	check(srv.Revoke(passport.ID))
	for i, err := range []error{
		errorOf(srv.IssuePassport(apir.Passport{})),
		errorOf(srv.IssuePassport(*passport)),
		errorOf(srv.IssuePassport(apir.Passport{AgentID: agent, Score: new(0.0)})),
		errorOf(srv.IssuePassport(apir.Passport{AgentID: agent, Grade: new("\xff")})),
		errorOf(srv.IssueMandate(apir.Mandate{})),
		errorOf(srv.IssueMandate(*mandate)),
		errorOf(srv.Renew(passport.ID)),
		srv.Revoke("none"),
		srv.WithdrawKey("none"),
	} {
		if err == nil {
			t.Errorf("case %d gave no error", i)
		}
	}
}

func errorOf[T any](_ T, err error) error { return err }

func TestPublicStamp(t *testing.T) {
	srv, agent := start(t)
	private := srv.NewAgent("private")
	must(srv.IssuePassport(apir.Passport{AgentID: agent}))
	_, unstamped := srv.Client().PublicStamp(t.Context(), agent)
	check(srv.Stamp())
	head := must(srv.Append(apir.Entry{AgentID: agent, Type: "audit"})).ChainHash
	check(srv.Stamp())
	if _, err := srv.Client().PublicStamp(t.Context(), private); !errors.Is(err, apir.ErrNotFound) || !errors.Is(unstamped, apir.ErrNotFound) {
		t.Errorf("a private agent gave %v, and one not yet stamped %v", err, unstamped)
	}
	stamp := must(apir.VerifyStamp(must(srv.Client().PublicStamp(t.Context(), agent)), apir.StampOptions{Roots: srv.Authority.Roots()})).Stamp()
	if stamp.Head != head || len(stamp.Heads) != 2 {
		t.Errorf("stamped %s among %q, want %s", stamp.Head, stamp.Heads, head)
	}
}

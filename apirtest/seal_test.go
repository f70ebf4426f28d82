package apirtest_test

import (
	"errors"
	"testing"
	"time"

	"github.com/apir/apir"
)

func TestSeal(t *testing.T) {
	srv, _ := start(t)
	client, file := srv.Client(), apir.Hash("report")
	id := must(srv.Seal(apir.Declaration{
		Declarant: "Example Org", Title: "Q&A <draft>", Kind: "document",
		Files: []apir.SealFile{{Name: "é.pdf", SHA256: file, Size: 6}, {Name: "b", SHA256: apir.Hash(""), Size: 0}},
	}))
	verify := func() (*apir.VerifiedSeal, error) {
		return apir.VerifySeal(must(client.SealProof(t.Context(), id)),
			apir.SealOptions{Roots: srv.Authority.Roots(), SealID: id, Files: map[string]apir.Digest{"mine": file}})
	}
	check(srv.AddAct(apir.Act{Kind: "statement", SealID: id, Actor: "Example Org", Body: []byte(`{"n":1.50}`)}, false))
	check(srv.AddAct(apir.Act{Kind: "contest", SealID: id}, true))
	if _, err := verify(); !errors.Is(err, apir.ErrUnvouched) {
		t.Errorf("before the stamp: %v", err)
	}

	// The proof ends at the first stamp.
	check(srv.Stamp())
	srv.Clock.Advance(time.Hour)
	check(srv.Stamp())
	check(srv.AddAct(apir.Act{Kind: "answer", SealID: id}, false))
	check(srv.Stamp())
	seal := must(verify())
	if acts := seal.Acts(); len(acts) != 2 || acts[0].Private || !acts[1].Private || acts[1].Kind != "contest" || !seal.Report().Date.Equal(noon) {
		t.Errorf("acts %+v, dated %v", acts, seal.Report().Date)
	}
	for digest, want := range map[apir.Digest]string{file: "on_record", apir.Hash("other"): "not_on_record"} {
		if got := must(client.LookUpSeal(t.Context(), digest)).Result; got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}

	registrar := seal.Report().Chains[0].ID
	entries := srv.Entries(registrar)
	entries[2].Type = "decision"
	check(srv.Tamper(registrar, entries))
	if _, err := client.SealProof(t.Context(), id); !errors.Is(err, apir.ErrUnavailable) {
		t.Errorf("a proof whose entries do not recompute gave %v", err)
	}
	if _, err := client.SealProof(t.Context(), srv.OrgID); !errors.Is(err, apir.ErrNotFound) {
		t.Errorf("an unknown seal gave %v", err)
	}
	if errorOf(srv.Seal(apir.Declaration{})) == nil || srv.AddAct(apir.Act{SealID: srv.OrgID}, false) == nil {
		t.Error("sealed no files, or added to no seal")
	}
}

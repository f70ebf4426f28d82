package apirtest_test

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/apir/apir"
	"github.com/apir/apir/apirtest"
)

// A new agent id starts a log book, here with the specification's first vector.
func TestAppendGivesThePublishedHash(t *testing.T) {
	srv, _ := start(t)
	e := must(srv.Append(apir.Entry{
		AgentID: "D25E0C5B-2861-4BC3-A330-C5C9427A86E5", Type: "registration", Summary: new("Agent registered: SPOE Builder"),
		Data: []byte(`{"created_by":null,"eu_ai_act_class":null,"risk_tier":"moderate"}`), Time: time.Date(2026, 10, 19, 3, 29, 4, 922129000, time.UTC),
	}))
	if e.ChainHash != "41f5f81b43055fa07c53bf95f3c087fc96212b1316a921a317c32448db6acf0f" {
		t.Errorf("appended %+v", e)
	}
	if _, err := srv.Append(apir.Entry{AgentID: "no UUID"}); !errors.Is(err, apir.ErrMalformed) {
		t.Errorf("a bad agent id gave %v", err)
	}
}

func TestExportChoices(t *testing.T) {
	srv, agent := start(t)
	// Entry n is written n hours after noon. Entries 4 and 6 are stamped.
	for n := 2; n <= 7; n++ {
		srv.Clock.Set(noon.Add(time.Duration(n) * time.Hour))
		must(srv.Append(apir.Entry{AgentID: agent, Type: []string{"action", "audit"}[n%2], Summary: new("é \"<\u2028")}))
		if n == 4 || n == 6 {
			check(srv.Stamp())
		}
	}
	other := srv.NewAgent("never stamped")
	for name, c := range map[string]struct {
		opts apirtest.ExportOptions
		want string
	}{
		"all":          {apirtest.ExportOptions{}, "Verified 1-7 of 7 dated 18:00"},
		"newest first": {apirtest.ExportOptions{NewestFirst: true}, "Verified 1-7 of 7 dated 18:00"},
		"window":       {apirtest.ExportOptions{From: noon.Add(3 * time.Hour), To: noon.Add(5 * time.Hour)}, "Verified 3-5 of 3 dated 16:00"},
		"before":       {apirtest.ExportOptions{To: noon.Add(3 * time.Hour)}, "Consistent 1-3 of 3 dated 00:00"},
		"filtered":     {apirtest.ExportOptions{Types: []string{"action"}}, "Consistent 2-6 of 3 dated 18:00"},
	} {
		c.opts.Agents = []string{agent}
		r := must(audit(t, srv, c.opts))
		verdict := map[apir.Verdict]string{apir.Verified: "Verified", apir.Consistent: "Consistent"}[r.Verdict]
		chain := r.Chains[0]
		if got := fmt.Sprintf("%s %d-%d of %d dated %s", verdict, chain.First, chain.Last, chain.Entries, chain.Date.Format("15:04")); got != c.want {
			t.Errorf("%s: %s, want %s", name, got, c.want)
		}
	}
	if r := must(audit(t, srv, apirtest.ExportOptions{})); r.Verdict != apir.Consistent || len(r.Chains) != 2 {
		t.Errorf("with agent %s: %+v", other, r)
	}
	_, closed := io.Pipe()
	closed.Close()
	if err := srv.Export(closed, apirtest.ExportOptions{}); !errors.Is(err, io.ErrClosedPipe) {
		t.Errorf("a failed write gave %v", err)
	}
}

func TestTamper(t *testing.T) {
	srv, agent := start(t)
	must(srv.Client().Send(t.Context(), agent, threeEvents...))
	check(srv.Stamp())
	honest := srv.Entries(agent)
	edited := slices.Clone(honest)
	edited[1].Type = "decision"
	for _, entries := range [][]apir.Entry{edited, slices.Delete(slices.Clone(honest), 1, 2)} {
		check(srv.Tamper(agent, entries))
		if _, err := audit(t, srv, apirtest.ExportOptions{}); !errors.Is(err, apir.ErrTampered) {
			t.Errorf("got %v", err)
		}
	}

	check(srv.Tamper(agent, honest[:2]))
	if e := must(srv.Append(apir.Entry{AgentID: agent, Type: "audit"})); e.Sequence != 3 {
		t.Errorf("went on at %d", e.Sequence)
	}
	if r := must(audit(t, srv, apirtest.ExportOptions{})); r.Verdict != apir.Consistent {
		t.Errorf("a rewrite without a new stamp is %v", r.Verdict)
	}
	if srv.Tamper(srv.NewAgent("other"), honest) == nil || srv.Tamper("nobody", nil) == nil {
		t.Error("took entries for the wrong agent")
	}
}

func TestConcurrentUse(t *testing.T) {
	srv, agent := start(t)
	var wg sync.WaitGroup
	for range 8 {
		wg.Go(func() {
			must(srv.Client().Send(t.Context(), agent, threeEvents...))
			p := must(srv.IssuePassport(apir.Passport{AgentID: agent}))
			wg.Go(func() { check(srv.Revoke(p.ID)) })
			srv.RotateKey()
			must(srv.Client().CheckAgent(t.Context(), p.ID))
			check(srv.Stamp())
			must(audit(t, srv, apirtest.ExportOptions{}))
		})
	}
	wg.Wait()
	if r := must(audit(t, srv, apirtest.ExportOptions{})); r.Verdict != apir.Verified || r.Chains[0].Entries != 25 {
		t.Errorf("got %+v", r)
	}
}

func BenchmarkAppendAndExport(b *testing.B) {
	srv, agent := start(b)
	hash := apir.Hash("x").String()
	b.ReportAllocs()
	for range b.N {
		must(srv.Append(apir.Entry{
			AgentID: agent, Type: "tool_call", Summary: new("Tool search: success"), InputHash: &hash, OutputHash: &hash,
			Data: []byte(`{"tool":"search","outcome":"success","duration_ms":12}`),
		}))
	}
	check(srv.Export(io.Discard, apirtest.ExportOptions{}))
}

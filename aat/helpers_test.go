package aat

import (
	"bytes"
	"context"
	"crypto/ed25519"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/apir/apir"
	"github.com/apir/apir/internal/canon"
)

var (
	testKey  = ed25519.NewKeyFromSeed(bytes.Repeat([]byte{1}, ed25519.SeedSize))
	otherKey = ed25519.NewKeyFromSeed(bytes.Repeat([]byte{2}, ed25519.SeedSize))
	pinned   = Options{PublicKey: testKey.Public().(ed25519.PublicKey)}

	noon  = time.Date(2026, 3, 2, 12, 0, 0, 0, time.UTC)
	agent = Identity{Type: "agent", ID: "agent.payables", Instance: "run_12"}
	clerk = Identity{Type: "human", ID: "usr_70"}
)

func clock() time.Time { return noon }

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// payment is a full record of invoice n in the given state, under its approval.
func payment(n int, state State) Record {
	digest := must(Digest(map[string]int{"invoice": n}))
	return Record{
		RecordedAt: noon, EventType: "payment.v1", Actor: agent,
		OnBehalfOf: Identity{Type: "human", ID: "usr_70", DelegationID: "dlg_4"},
		Task:       Task{ID: "task_31", Type: "invoice_run", Purpose: "settle_suppliers", TenantID: "org_2", Consequence: "high"},
		Action: Action{
			Operation: "invoice.pay", Target: Target{Type: "invoice", ID: fmt.Sprint("inv_", n)},
			ParametersDigest: digest, ExternalEffect: new(true), Reversible: new(false),
		},
		Authority: Authority{PolicyID: "payments", PolicyVersion: "3", Decision: "allow", Obligations: []string{"human_approval", "retain_receipt"}},
		Approval: &Approval{
			ID: fmt.Sprint("apr_", n), Reviewer: "usr_70", Authority: "budget-holder", Decision: "approved",
			ParametersDigest: digest, DecidedAt: noon, ExpiresAt: noon.Add(time.Hour), Use: 1,
		},
		Outcome:      Outcome{State: state, RequestID: fmt.Sprint("req_", n), ReceiptRef: fmt.Sprint("evidence://bank/", n)},
		EvidenceRefs: []Evidence{{Ref: fmt.Sprint("evidence://invoice/", n)}},
		Release:      Release{Application: "payables_8", ModelEndpoint: "model_2", PolicyBundle: "bundle_3", ToolAdapter: "bank_5"},
	}
}

// lookup is a small record that needs no approval.
func lookup(n int) Record {
	return Record{
		RecordedAt: noon.Add(time.Duration(n) * time.Minute), EventType: "lookup.v1", Actor: agent,
		Action:  Action{Operation: "invoice.read", Target: Target{ID: fmt.Sprint("inv_", n)}},
		Outcome: Outcome{State: Completed},
	}
}

func tombstone(of Record) Record {
	return Record{Actor: clerk, RecordedAt: of.RecordedAt, Tombstone: &Correction{
		Record: of.Ref(), Field: "/action/target/id", Reason: "erasure request", Authority: "privacy-office", Policy: "retention_2",
	}}
}

// A forge writes lines with true hashes and signatures, and obeys no rule.
type forge struct {
	lines []string
	last  Record
}

// add chains a record. Edits are pairs of old and new text, made before hashing.
func (f *forge) add(r Record, edits ...string) {
	r.SchemaVersion = schemaVersion
	if r.ChainID == "" {
		r.ChainID = f.last.ChainID
	}
	if r.Sequence == 0 {
		r.Sequence = f.last.Sequence + 1
	}
	if r.PreviousHash == "" {
		r.PreviousHash = f.last.Hash
	}
	text := string(must(json.Marshal(r)))
	for pair := range slices.Chunk(edits, 2) {
		text = swap(text, pair[0], pair[1])
	}
	style := canon.JCS
	style.LastWins = true
	sum := hashText(must(style.Append(nil, must(canon.Parse([]byte(text))))))
	r.Hash = string(sum[:])
	f.lines, f.last = append(f.lines, text[:len(text)-1]+`,"hash":"`+r.Hash+`"}`), r
}

func swap(text, old, replacement string) string {
	if !strings.Contains(text, old) {
		panic("the text lacks " + old)
	}
	return strings.Replace(text, old, replacement, 1)
}

// forged starts a chain with n lookups.
func forged(n int) *forge {
	f := &forge{last: Record{ChainID: "payables-1", Hash: genesis}}
	for i := range n {
		f.add(lookup(i + 1))
	}
	return f
}

func (f *forge) with(records ...Record) *forge {
	for _, r := range records {
		f.add(r)
	}
	return f
}

func (f *forge) edited(r Record, edits ...string) *forge {
	f.add(r, edits...)
	return f
}

func (f *forge) signed(key ed25519.PrivateKey) *forge {
	f.lines = append(f.lines, string(must(json.Marshal(must(sign(key, f.last.Ref(), "", noon))))))
	return f
}

func (f *forge) rollover(chainID string) Record {
	return Record{
		ChainID: chainID, Sequence: 1, PreviousHash: genesis, RecordedAt: f.last.RecordedAt, EventType: rolloverEvent, Actor: clerk,
		Rollover: &Rollover{
			ChainID: f.last.ChainID, Sequence: f.last.Sequence, Head: f.last.Hash, Reason: "new month",
			Checkpoint: must(sign(testKey, f.last.Ref(), "", noon)),
		},
	}
}

// bury appends a tombstone for a record.
func (f *forge) bury(r Record) *forge {
	t := tombstone(r)
	t.EventType = tombstoneEvent
	return f.with(t)
}

// stubbed puts a stub in place of line i.
func (f *forge) stubbed(i int, ref Ref) *forge {
	f.lines[i] = string(must(json.Marshal(stub{typeRemoved, ref})))
	return f
}

func (f *forge) String() string { return join(f.lines) }

func join(lines []string) string { return strings.Join(lines, "\n") + "\n" }

func split(text string) []string { return strings.Split(strings.TrimSuffix(text, "\n"), "\n") }

func without(text string, i int) string { return join(slices.Delete(split(text), i, i+1)) }

func exported(trail string, opts ExportOptions) string {
	var out strings.Builder
	opts.Exporter, opts.Now = clerk, clock
	must(0, Export(context.Background(), &out, strings.NewReader(trail), opts))
	return out.String()
}

// verify also checks that the error agrees with the report.
func verify(t testing.TB, text string, opts Options) *apir.Report {
	t.Helper()
	report, err := Verify(t.Context(), strings.NewReader(text), opts)
	if report == nil {
		t.Fatalf("no report: %v", err)
	}
	wantError := report.Verdict == apir.Failed || opts.PublicKey != nil && report.Verdict != apir.Verified
	if e, ok := errors.AsType[*apir.Error](err); ok != wantError || ok && e.Report != report || !ok && err != nil {
		t.Fatalf("the verdict is %v, and the error %v", report.Verdict, err)
	}
	return report
}

// codes lists each code once, in order.
func codes(findings []apir.Finding) string {
	var list []string
	for _, f := range findings {
		if !slices.Contains(list, f.Code) {
			list = append(list, f.Code)
		}
	}
	return strings.Join(list, ",")
}

func expect(t testing.TB, r *apir.Report, verdict apir.Verdict, findings string) {
	t.Helper()
	if r.Verdict != verdict || codes(r.Findings) != findings {
		t.Errorf("got %v with %+v\nwant %v with %q", r.Verdict, r.Findings, verdict, findings)
	}
}

func noted(r *apir.Report, code string) bool {
	return slices.ContainsFunc(r.Notes, func(f apir.Finding) bool { return f.Code == code })
}

package check_test

import (
	"bytes"
	"crypto/ed25519"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/apir/apir"
	"github.com/apir/apir/aat"
	"github.com/apir/apir/apirtest"
	"github.com/apir/apir/decisionpassport"
	"github.com/apir/apir/internal/testexport"
	"github.com/apir/apir/korg"
)

var update = flag.Bool("update", false, "write the vectors in testdata/vectors again, with new keys")

const (
	vectors = "../testdata/vectors"
	agent   = "0a9e0000-0000-4000-8000-000000000001"
	prompt  = "Refund order 1182 if the parcel was lost."
)

var (
	written    = time.Date(2026, 11, 10, 9, 0, 0, 0, time.UTC)
	signingKey = ed25519.NewKeyFromSeed(bytes.Repeat([]byte{7}, ed25519.SeedSize))
)

func must[T any](v T, err error) T { return testexport.Must(v, err) }

func vector(name string) []byte { return must(os.ReadFile(filepath.Join(vectors, name))) }

// writeVectors writes the files that expected.tsv describes.
func writeVectors(t *testing.T) {
	save := func(name string, data []byte) { must(0, os.WriteFile(filepath.Join(vectors, name), data, 0o644)) }
	forge := func(name, from, old, replacement string) {
		save(name, []byte(testexport.Files{from: string(vector(from))}.Edit(from, old, replacement)[from]))
	}
	s := apirtest.NewServer()
	defer s.Close()
	s.Clock.Set(written)
	save("root.pem", s.Authority.RootPEM())
	save("keys.json", s.JWKS())
	save("prompt.txt", []byte(prompt))
	record := func(kind, summary, data string, input *string) {
		s.Clock.Advance(time.Minute)
		must(s.Append(apir.Entry{AgentID: agent, Type: kind, Summary: &summary, Data: []byte(data), InputHash: input}))
	}
	export := func(opts apirtest.ExportOptions) testexport.Files {
		opts.Agents = []string{agent}
		return testexport.From(s, opts)
	}

	record("registration", "Agent registered: Refunds", "null", nil)
	record("input", "Took a request", "{}", new(apir.Hash(prompt).String()))
	record("decision", "Approved the refund", `{"amount": 88.00}`, nil)
	record("tool_call", "Called refunds.create \x1b[2J<b>", `{"order": 1182}`, nil)
	save("export-unstamped.zip", export(apirtest.ExportOptions{}).Zip())
	seal := must(s.Seal(apir.Declaration{Declarant: "Example Pty Ltd", Title: "A prompt", Files: []apir.SealFile{{Name: "prompt.txt", SHA256: apir.Hash(prompt), Size: int64(len(prompt))}}}))
	save("seal-unstamped.json", must(s.Client().SealProof(t.Context(), seal)))
	save("passport.json", must(must(s.IssuePassport(apir.Passport{AgentID: agent})).MarshalJSON()))
	save("mandate.json", must(must(s.IssueMandate(apir.Mandate{AgentID: new(agent), Scope: apir.Scope{Actions: []string{"refund"}, ValueCap: new(250.5)}})).MarshalJSON()))
	s.Clock.Set(written.Add(15 * time.Hour))
	must(0, s.Stamp())
	save("export-earlier.zip", export(apirtest.ExportOptions{}).Zip())
	record("output", "Told the customer", "{}", new(apir.Hash("later").String()))

	files, entries := export(apirtest.ExportOptions{}), s.Entries(agent)
	last := entries[len(entries)-1]
	save("export.zip", files.Zip())
	save("export-filtered.zip", export(apirtest.ExportOptions{Types: []string{"registration", "tool_call", "passport"}}).Zip())
	save("export-edited.zip", files.Edit("events.json", "88.00", "8.00").Relist().Zip())
	save("export-entry-deleted.zip", files.WithEntries(slices.Delete(slices.Clone(entries), 1, 2)).Zip())
	save("export-report-changed.zip", files.With("report.pdf", "%PDF-").Zip())
	save("receipts.jsonl", fmt.Appendf(nil, `{"format":"apir-receipt/1","agent_id":%q,"sequence":%d,"chain_hash":%q}`+"\n", agent, last.Sequence, last.ChainHash))
	var lines []byte
	for _, e := range entries {
		lines = append(append(lines, must(json.Marshal(e))...), '\n')
	}
	save("entries.jsonl", lines)
	save("seal.json", must(s.Client().SealProof(t.Context(), seal)))
	save("stamp.json", must(s.Client().PublicStamp(t.Context(), agent)))
	forge("entries-edited.jsonl", "entries.jsonl", "Approved", "Declined")
	forge("seal-edited.json", "seal.json", "A prompt", "A poem")
	forge("passport-edited.json", "passport.json", `"B"`, `"A"`)
	forge("mandate-edited.json", "mandate.json", "250.5", "2505")
	stamp := must(apir.ParseStamp(vector("stamp.json")))
	stamp.Heads = append(stamp.Heads, apir.Hash("another").String())
	save("stamp-head-added.json", must(json.Marshal(stamp)))

	// The owner of the database rewrites history, and has it stamped a month later.
	must(0, s.Tamper(agent, entries[:2]))
	for _, e := range entries[2:] {
		e.Data = bytes.Replace(e.Data, []byte("88.00"), []byte("8.00"), 1)
		must(s.Append(e))
	}
	s.Clock.Advance(30 * 24 * time.Hour)
	must(0, s.Stamp())
	save("export-rewritten.zip", export(apirtest.ExportOptions{}).Zip())

	ledger := func(opts korg.WriterOptions) []byte {
		var b bytes.Buffer
		w := must(korg.NewWriter(&b, opts))
		for _, tool := range []string{"orders.find", "refunds.create"} {
			must(w.Append(korg.Call{Agent: "refunds", Tool: tool, Success: true}))
		}
		return b.Bytes()
	}
	save("korg.jsonl", ledger(korg.WriterOptions{SigningKey: signingKey}))
	save("korg-keyed.jsonl", ledger(korg.WriterOptions{HMACKey: []byte("example-secret")}))
	forge("korg-edited.jsonl", "korg.jsonl", "orders.find", "orders.drop")
	var b bytes.Buffer
	must(0, korg.WriteCertificate(t.Context(), &b, bytes.NewReader(vector("korg.jsonl")),
		korg.CertificateOptions{Claim: "Refunded one order", Issuer: "refunds", Time: written, SigningKey: signingKey}))
	save("korgcert.json", b.Bytes())

	bundle := decisionpassport.NewBundle("refund-1182")
	for _, action := range []decisionpassport.ActionType{decisionpassport.AIRecommendation, "HUMAN_APPROVAL_GRANTED"} {
		must(bundle.Append(decisionpassport.Entry{ActorID: "refunds", ActorType: decisionpassport.Human, ActionType: action, Time: written}))
	}
	b.Reset()
	must(0, bundle.Write(&b))
	save("bundle.json", b.Bytes())
	forge("bundle-edited.json", "bundle.json", "GRANTED", "REJECTED")

	b.Reset()
	trail := must(aat.NewWriter(&b, "refunds-1", aat.WriterOptions{Signer: signingKey, Now: func() time.Time { return written }}))
	for _, event := range []string{"request.v1", "reply.v1"} {
		must(trail.Append(t.Context(), aat.Record{EventType: event, Actor: aat.Identity{Type: "agent", ID: "refunds"}}))
	}
	must(trail.Checkpoint())
	save("aat.jsonl", b.Bytes())
	forge("aat-edited.jsonl", "aat.jsonl", "request.v1", "refusal.v1")
}

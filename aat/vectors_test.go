package aat

import (
	"bytes"
	"context"
	"encoding/hex"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/apir/apir"
)

var update = flag.Bool("update", false, "write the vectors that testdata lacks, and expected.tsv")

// A vector is one row of testdata/expected.tsv, and its file.
type vector struct {
	file, args, verdict, codes string
	text                       string
}

var verdicts = map[string]apir.Verdict{"pass": apir.Verified, "consistent": apir.Consistent, "fail": apir.Failed}

func (v vector) options() (opts Options) {
	for arg := range slices.Chunk(strings.Fields(v.args), 2) {
		if arg[0] == "--head" {
			opts.Heads = append(opts.Heads, arg[1])
		} else {
			opts.PublicKey = must(hex.DecodeString(arg[1]))
		}
	}
	return opts
}

func published() (vectors []vector) {
	for _, row := range split(string(must(os.ReadFile("testdata/expected.tsv"))))[1:] {
		f := strings.Split(row, "\t")
		vectors = append(vectors, vector{f[0], f[1], f[2], f[3], string(must(os.ReadFile(filepath.Join("testdata", f[0]))))})
	}
	return vectors
}

// written is a trail with every kind of line, as the Writer makes it. It
// returns the last record too.
func written() (string, Record) {
	ctx := context.Background()
	var out strings.Builder
	w := must(NewWriter(&out, "payables-1", WriterOptions{Signer: testKey, Now: clock}))
	odd := lookup(0)
	odd.Extra = []byte(`{"\ufb33":1e21,"\ud83d\ude00":[-0,1.50,1e-7],"é\u2028":"\u0000\u007f</"}`)
	first := must(w.Append(ctx, odd))
	second := must(w.Append(ctx, lookup(1)))
	for _, state := range []State{Approved, Reserved, Verified} {
		must(w.Append(ctx, payment(1, state)))
	}
	must(w.Rollover(ctx, &out, "payables-2", clerk, "new month"))
	must(w.Append(ctx, Record{Actor: clerk, Correction: &Correction{
		Record: first.Ref(), Field: "/action/target/id", Value: []byte(`"inv_10"`),
		Reason: "typing error", Authority: "usr_70", Policy: "corrections_1",
	}}))
	last := must(w.Append(ctx, tombstone(second)))
	must(w.Checkpoint())
	return out.String(), last
}

func redacted(trail string) string {
	var out strings.Builder
	must(Redact(context.Background(), &out, strings.NewReader(trail), Options{}))
	return out.String()
}

func recordsOf(text string) (records []Record) {
	for r, err := range Records(context.Background(), strings.NewReader(text)) {
		records = append(records, must(r, err))
	}
	return records
}

func buildVectors() (vectors []vector) {
	key := fmt.Sprintf("--pubkey %x", pinned.PublicKey)
	add := func(file, args, verdict, codes string, text any) {
		if filepath.Ext(file) == "" {
			file += ".jsonl"
		}
		vectors = append(vectors, vector{file, args, verdict, codes, fmt.Sprint(text)})
	}
	fail := func(file, codes string, text any) { add(file, "", "fail", codes, text) }

	full, last := written()
	three := forged(3).String()
	lines, records := split(three), recordsOf(three)
	head := "--head " + records[2].Hash
	signed := forged(3).signed(testKey).String()
	add("bare", "", "consistent", "", three)
	add("bare", head, "pass", "", three)
	add("bare", key, "fail", "no_trusted_checkpoint", three)
	add("array.json", head, "pass", "", "[\n"+strings.Join(lines, ",\n")+"\n]\n")
	add("full", "", "consistent", "", full)
	add("full", key, "pass", "", full)
	add("full", "--head "+last.Hash, "pass", "", full)
	add("redacted", key, "pass", "", redacted(full))
	add("redacted", "--head "+last.Hash, "pass", "", redacted(full))
	add("redacted", "--head "+recordsOf(full)[3].Hash, "fail", "removal_not_vouched", redacted(full))
	add("approval-by-reference", "", "consistent", "", forged(0).with(payment(1, Approved), byReference(1, Completed)))
	add("denial-recorded", "", "consistent", "", forged(0).edited(payment(1, Denied), `"allow"`, `"deny"`, payment(1, "").Action.ParametersDigest, must(Digest(2))))

	// The chain.
	add("cut-tail", head, "fail", "head_not_found", without(three, 2))
	fail("cut-start", "sequence_gap,previous_hash_mismatch", without(three, 0))
	fail("edited", "hash_mismatch", swap(three, "inv_2", "inv_9"))
	fail("edited-and-rehashed", "previous_hash_mismatch", join(append(forged(1).edited(lookup(2), "inv_2", "inv_9").lines, lines[2])))
	fail("unknown-member-dropped", "hash_mismatch", swap(forged(0).edited(lookup(1), `{`, `{"region":"north",`).String(), `"region":"north",`, ""))
	fail("deleted", "sequence_gap,previous_hash_mismatch", without(three, 1))
	fail("number-skipped", "sequence_gap", forged(1).edited(lookup(2), `"sequence":2`, `"sequence":3`))
	fail("number-repeated", "sequence_reordered", forged(1).edited(lookup(2), `"sequence":2`, `"sequence":1`))
	fail("chain-id-changed", "chain_id_changed", forged(1).edited(lookup(2), "payables-1", "payables-2"))

	// One record's form.
	one := func(edits ...string) *forge { return forged(0).edited(lookup(1), edits...) }
	fail("chain-id-missing", "invalid_chain_id", one(`"chain_id":"payables-1",`, ""))
	fail("sequence-fraction", "invalid_sequence", one(`"sequence":1`, `"sequence":1.5`))
	fail("time-without-zone", "invalid_timestamp", one(":00Z", ":00"))
	fail("time-too-precise", "invalid_timestamp", one(":00Z", ":00.0123456789Z"))
	fail("hash-in-upper-case", "invalid_hash", swap(one().String(), records[0].Hash, strings.ToUpper(records[0].Hash)))
	fail("digest-too-short", "invalid_hash", one(`"operation"`, `"parameters_digest":"sha512:00ff","operation"`))
	fail("member-repeated", "malformed", one(`{`, `{"event_type":"other.v1",`))
	fail("wrong-type", "malformed", one(`"task":{}`, `"task":"none"`))
	fail("later-version", "unsupported_version", one("aat-ref-1", "aat-ref-2"))
	fail("integer-beyond-double", "unsafe_number", swap(one(`{`, `{"account":9007199254740992,`).String(), "740992", "740993"))
	fail("operation-generic", "untyped_operation", one("invoice.read", "run"))

	// Policy and approvals.
	paid := func(edits ...string) *forge { return forged(0).edited(payment(1, Completed), edits...) }
	unapproved, late, again, widened := payment(1, Completed), payment(1, Completed), payment(1, Verified), payment(2, Completed)
	unapproved.Approval, late.RecordedAt, again.Outcome.RequestID, widened.Approval.ID = nil, noon.Add(61*time.Minute), "req_2", "apr_1"
	fail("denied-but-executed", "executed_despite_denial", paid(`"allow"`, `"deny"`))
	fail("decision-unknown", "unknown_decision", paid(`"allow"`, `"maybe"`))
	fail("approval-missing", "obligation_unmet", forged(0).with(unapproved))
	fail("receipt-missing", "obligation_unmet", paid(`"evidence://bank/1"`, "null"))
	fail("approval-for-other-parameters", "approval_digest_mismatch", paid(unapproved.Action.ParametersDigest, must(Digest(2))))
	fail("approval-rejected", "approval_not_granted", paid(`"approved"`, `"rejected"`))
	fail("approval-never-granted", "approval_not_granted", forged(0).with(byReference(1, Completed)))
	fail("approval-expired", "approval_expired", forged(0).with(late))
	fail("approval-used-twice", "approval_reused", forged(0).with(payment(1, Completed), again))
	fail("approval-changed", "approval_changed", forged(0).with(payment(1, Approved), widened))

	// Corrections and tombstones.
	wrong := records[0]
	wrong.Hash = records[1].Hash
	fail("tombstone-for-no-record", "correction_mismatch", forged(3).bury(wrong))
	fail("removed-without-tombstone", "unexplained_removal", forged(3).stubbed(1, records[1].Ref()))
	// A stub is made to join a rewritten first record to the true third.
	rewritten, link := one("inv_1", "inv_9"), records[1]
	link.PreviousHash = rewritten.last.Hash
	hiding := forged(3).bury(records[1]).stubbed(1, link.Ref())
	hiding.lines[0] = rewritten.lines[0]
	fail("stub-hides-rewrite", "correction_mismatch,unexplained_removal", hiding)
	hiding = forged(3).bury(link).stubbed(1, link.Ref())
	hiding.lines[0] = rewritten.lines[0]
	add("stub-and-tombstone-hide-rewrite", head, "fail", "removal_not_vouched", hiding)
	hiding.lines = slices.Insert(hiding.lines, 3, split(signed)[3])
	add("stub-and-tombstone-under-old-checkpoint", key, "consistent", "", hiding)

	// Checkpoints and segments.
	add("signed-by-another-key", key, "fail", "no_trusted_checkpoint", forged(3).signed(otherKey))
	add("unsigned-tail", key, "consistent", "", forged(2).signed(testKey).with(lookup(3)))
	fail("checkpoint-edited", "bad_checkpoint_signature", swap(signed, `"signed_at":"2026`, `"signed_at":"2025`))
	fail("checkpoint-for-another-record", "checkpoint_mismatch", without(signed, 2))
	rolled := forged(2)
	rolled.with(rolled.rollover("payables-2")).signed(testKey)
	fail("segment-cut-before-rollover", "rollover_mismatch", without(rolled.String(), 1))
	add("first-segment-missing", "", "consistent", "", join(rolled.lines[2:]))
	add("first-segment-missing", key, "fail", "earlier_records_left_out", join(rolled.lines[2:]))

	// Exports.
	export := exported(signed, ExportOptions{Signer: testKey, Omissions: []string{"evidence files"}})
	window := ExportOptions{Signer: testKey, Since: records[1].RecordedAt, Until: records[2].RecordedAt}
	add("export", key, "pass", "", export)
	add("export", "", "consistent", "", export)
	add("export-window", key, "pass", "", exported(signed, window))
	add("export-window-unsigned", head, "fail", "earlier_records_left_out", exported(three, ExportOptions{Since: window.Since}))
	fail("export-manifest-edited", "export_mismatch", swap(export, "evidence files", "nothing"))
	fail("export-cut-short", "export_mismatch", without(export, 5))
	fail("export-of-another-profile", "unsupported_profile,export_mismatch", swap(export, "SHA-512", "SHA-256"))
	return vectors
}

func byReference(n int, state State) Record {
	r := payment(n, state)
	r.Approval = &Approval{ID: r.Approval.ID}
	return r
}

// The files are also what an earlier release stored, so -update never rewrites one.
func TestVectorsAreCurrent(t *testing.T) {
	table := []byte("file\targs\tverdict\tdetail\n")
	for _, v := range buildVectors() {
		table = fmt.Appendf(table, "%s\t%s\t%s\t%s\n", v.file, v.args, v.verdict, v.codes)
		path := filepath.Join("testdata", v.file)
		stored, err := os.ReadFile(path)
		if err != nil && *update {
			must(0, os.WriteFile(path, []byte(v.text), 0o644))
		} else if string(stored) != v.text {
			t.Errorf("%s is not what the package writes now (%v)", path, err)
		}
	}
	if *update {
		must(0, os.WriteFile("testdata/expected.tsv", table, 0o644))
	}
	if !bytes.Equal(must(os.ReadFile("testdata/expected.tsv")), table) {
		t.Error("expected.tsv is out of date; run with -update")
	}
}

func TestVectors(t *testing.T) {
	for _, v := range published() {
		t.Run(v.file, func(t *testing.T) {
			expect(t, verify(t, v.text, v.options()), verdicts[v.verdict], v.codes)
		})
	}
}

package korg_test

import (
	"bytes"
	"context"
	"crypto/ed25519"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/apir/apir"
	"github.com/apir/apir/korg"
)

var (
	key, public           = keyPair(1)
	otherKey, otherPublic = keyPair(2)
	secret                = []byte("canary-hmac-secret")
	issued                = time.Unix(1_790_000_000, 0)
	genesis               = strings.Repeat("0", 64)
)

func keyPair(seed byte) (ed25519.PrivateKey, ed25519.PublicKey) {
	key := ed25519.NewKeyFromSeed(bytes.Repeat([]byte{seed}, ed25519.SeedSize))
	return key, key.Public().(ed25519.PublicKey)
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// call is the nth event of an ordinary ledger, about 450 bytes as a line.
func call(n int) korg.Call {
	return korg.Call{
		Agent: "agent:demo@1.0", Tool: []string{"Read", "Edit", "Bash"}[n%3],
		Args:    map[string]any{"file_path": fmt.Sprintf("src/module%d/handler.go", n%500), "offset": n},
		Result:  map[string]any{"ok": true, "text": fmt.Sprintf("read %d lines and found nothing else to change", n%977)},
		Success: true, Duration: time.Duration(n%50) * time.Millisecond, TriggeredBy: int64(n - 1),
	}
}

// write returns a ledger of the calls, and each one's hash.
func write(opts korg.WriterOptions, calls ...korg.Call) (ledger string, hashes []string) {
	var out strings.Builder
	w := must(korg.NewWriter(&out, opts))
	for _, c := range calls {
		hashes = append(hashes, must(w.Append(c)).Hash)
	}
	return out.String(), hashes
}

func ledgerOf(n int, opts korg.WriterOptions) (ledger string, hashes []string) {
	calls := make([]korg.Call, n)
	for i := range calls {
		calls[i] = call(i + 1)
	}
	return write(opts, calls...)
}

// chainOf links events without the package's help. Each is canonical text with
// PREV where the previous hash goes.
func chainOf(events ...string) string {
	var out strings.Builder
	prev := genesis
	for _, event := range events {
		event = strings.Replace(event, "PREV", `"prev_hash":"`+prev+`"`, 1)
		prev = apir.Hash(event).String()
		fmt.Fprintf(&out, `{"entry_hash":%q,%s`+"\n", prev, event[1:])
	}
	return out.String()
}

func lines(ledger string) []string { return slices.Collect(strings.Lines(ledger)) }

func asArray(ledger string) string { return "[" + strings.Join(lines(ledger), ",") + "]" }

func receiptOf(ledger string, opts korg.ReceiptOptions) string {
	opts.Claim, opts.Time = "Fixed the build.", issued
	return wrapped(korg.WriteReceipt, ledger, opts)
}

func certificateOf(ledger string, anchors ...korg.Anchor) string {
	return wrapped(korg.WriteCertificate, ledger, korg.CertificateOptions{
		Claim: "Fixed the build.", Issuer: "agent:issuer", Time: issued, SigningKey: key, Anchors: anchors,
	})
}

func wrapped[O any](write func(context.Context, io.Writer, io.Reader, O) error, ledger string, opts O) string {
	var out strings.Builder
	if err := write(context.Background(), &out, strings.NewReader(ledger), opts); err != nil {
		panic(err)
	}
	return out.String()
}

// replace changes the first old in text, which must be there.
func replace(text, old, with string) string {
	if !strings.Contains(text, old) {
		panic("no " + old + " in the text")
	}
	return strings.Replace(text, old, with, 1)
}

// verify checks that the report and the error agree.
func verify(t testing.TB, file string, opts korg.Options) *apir.Report {
	t.Helper()
	report, err := korg.Verify(t.Context(), strings.NewReader(file), opts)
	e, failed := errors.AsType[*apir.Error](err)
	if report == nil || failed != (err != nil) || failed != (report.Verdict == apir.Failed) || failed && e.Report != report {
		t.Fatalf("report %+v with error %v", report, err)
	}
	return report
}

// outcome is the verdict of a pass, or else each finding as code@sequence.
func outcome(r *apir.Report) string {
	if r.Verdict != apir.Failed {
		return r.Verdict.String()
	}
	return codes(r.Findings)
}

func codes(findings []apir.Finding) string {
	var list []string
	for _, f := range findings {
		if f.Sequence != nil {
			f.Code += fmt.Sprint("@", *f.Sequence)
		}
		list = append(list, f.Code)
	}
	return strings.Join(list, " ")
}

func events(t testing.TB, file string) (all []korg.Event) {
	t.Helper()
	for e, err := range korg.Events(t.Context(), strings.NewReader(file)) {
		if err != nil {
			t.Fatal(err)
		}
		all = append(all, e)
	}
	return all
}

// A scenario is one file, and the outcome that it must have.
type scenario struct {
	name, file string
	opts       korg.Options
	want       string
}

func run(t *testing.T, scenarios []scenario) {
	for _, s := range scenarios {
		t.Run(s.name, func(t *testing.T) {
			if r := verify(t, s.file, s.opts); outcome(r) != s.want {
				t.Errorf("got %s, want %s\n%+v", outcome(r), s.want, r.Findings)
			}
		})
	}
}

package korg_test

import (
	"bytes"
	"context"
	"encoding/base64"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/google/go-cmp/cmp"
	"golang.org/x/text/encoding/unicode"

	"github.com/apir/apir"
	"github.com/apir/apir/korg"
)

var none korg.Options

func TestPublishedHash(t *testing.T) {
	const hash = "7ad91071652a905191766d44e1b5e156cba8db5ca1747e327eb581f06c80478b"
	event := `{"seq_id": 1, "args": {"😀": "a\/<` + "\x7f" + `", "～": "é\u000A"}, "prev_hash": "` + genesis + `", "entry_hash": "` + hash + `"}`
	if got := outcome(verify(t, event, korg.Options{Heads: []string{hash}})); got != "Verified" {
		t.Error(got)
	}
}

func TestChain(t *testing.T) {
	plain, hashes := ledgerOf(4, korg.WriterOptions{})
	keyed, _ := ledgerOf(2, korg.WriterOptions{HMACKey: secret})
	signed, _ := ledgerOf(2, korg.WriterOptions{SigningKey: key})
	both, _ := ledgerOf(2, korg.WriterOptions{HMACKey: secret, SigningKey: key})
	short, _ := ledgerOf(2, korg.WriterOptions{})
	l, sig := lines(plain), events(t, signed)[1].Signature
	pin, hmac := korg.Options{PublicKey: public}, korg.Options{HMACKey: secret}
	anchor := func(seq int64, hash string) korg.Options {
		return korg.Options{Anchors: []korg.Anchor{{SeqID: seq, EntryHash: hash}}}
	}
	run(t, []scenario{
		{"plain", plain, none, "Consistent"},
		{"head", plain, korg.Options{Heads: []string{strings.ToUpper(hashes[3])}}, "Verified"},
		{"cut under a head", short, korg.Options{Heads: hashes[3:]}, "head_not_found"},
		{"genesis as a head", plain, korg.Options{Heads: []string{genesis}}, "head_not_found"},
		{"changed", replace(plain, `"offset":2`, `"offset":9`), none, "hash_mismatch@2"},
		{"member added", replace(plain, `"seq_id":3`, `"seq_id":3,"x":null`), none, "hash_mismatch@3"},
		{"deleted", l[0] + l[2] + l[3], none, "broken_link@3 cause_not_found@3"},
		{"start cut", l[2] + l[3], none, "broken_link@3 cause_not_found@3"},
		{"swapped", l[0] + l[2] + l[1] + l[3], none, "broken_link@3 broken_link@2 broken_link@4"},
		{"repeated", plain + l[3], none, "broken_link@4 duplicate_seq_id"},
		{"uppercase hash", replace(plain, hashes[3], strings.ToUpper(hashes[3])), none, "hash_mismatch@4"},
		{"no hash", l[0] + `{"seq_id":2}`, none, "missing_entry_hash@2"},
		{"no object", l[0] + "7", none, "not_an_event"},
		{"null link after no hash", "{}\n" + chainOf(`{"prev_hash":null}`), none, "missing_entry_hash broken_link"},
		{"hash names deeper down", chainOf(`{"a":{"entry_hash":"x","event_sig":"y"},PREV}`), none, "Consistent"},

		{"keyed", keyed, hmac, "Verified"},
		{"key missing", keyed, none, "hash_mismatch@1 hash_mismatch@2"},
		{"key wrong", keyed, korg.Options{HMACKey: []byte("x")}, "hash_mismatch@1 hash_mismatch@2"},
		{"key needless", short, hmac, "hash_mismatch@1 hash_mismatch@2"},

		{"signed", signed, pin, "Verified"},
		{"signed array", asArray(signed), pin, "Verified"},
		{"signed and keyed", both, korg.Options{HMACKey: secret, PublicKey: public}, "Verified"},
		{"signed, no pin", signed, none, "Consistent"},
		{"uppercase signature", replace(signed, sig, strings.ToUpper(sig)), pin, "Verified"},
		{"other signer", signed, korg.Options{PublicKey: otherPublic}, "bad_signature@1 bad_signature@2"},
		{"long signature", replace(signed, sig, sig+"00"), pin, "bad_signature@2"},
		{"signature stripped", replace(signed, `,"event_sig":"`+sig+`"`, ""), pin, "missing_signature@2"},
		{"unsigned array", asArray(short), pin, "missing_signature@1 missing_signature@2"},
		{"unsigned event, indented", indent(l[0]), pin, "missing_signature@1"},
		{"keyed but unsigned", keyed, korg.Options{HMACKey: secret, PublicKey: public}, "missing_signature@1 missing_signature@2"},

		{"an anchor does not vouch", plain, anchor(2, hashes[1]), "Consistent"},
		{"anchor on another event", plain, anchor(2, hashes[2]), "anchor_mismatch@2"},
		{"anchor past a cut", short, anchor(4, hashes[3]), "anchor_mismatch@4"},
		{"not a certificate", signed, korg.Options{PublicKey: public, Certificate: true}, "not_a_certificate"},
	})
}

func TestCauses(t *testing.T) {
	reversed := make([]string, 5000)
	for i := range reversed {
		seq := len(reversed) - i
		reversed[i] = fmt.Sprintf(`{PREV,"seq_id":%d,"triggered_by":%d}`, seq, seq-1)
	}
	run(t, []scenario{
		{"gaps, disorder, negatives", chainOf(`{PREV,"seq_id":900,"triggered_by":-65}`, `{PREV,"seq_id":-65}`, `{PREV,"seq_id":-1}`, `{PREV,"seq_id":63}`), none, "Consistent"},
		{"other types", chainOf(`{PREV,"seq_id":"1","triggered_by":null}`, `{PREV,"seq_id":"1","triggered_by":"9"}`, `{PREV,"seq_id":1.0,"triggered_by":true}`), none, "Consistent"},
		{"own cause", chainOf(`{PREV,"seq_id":1,"triggered_by":1}`), none, "cause_not_earlier@1"},
		{"later cause", chainOf(`{PREV,"seq_id":2}`, `{PREV,"seq_id":1,"triggered_by":2}`), none, "cause_not_earlier@1"},
		{"cause zero", chainOf(`{PREV,"seq_id":1,"triggered_by":0}`), none, "cause_not_found@1"},
		{"no number", chainOf(`{PREV,"seq_id":5}`, `{PREV,"triggered_by":5}`, `{PREV,"triggered_by":6}`), none, "cause_not_found"},
		{"repeated far apart", chainOf(`{PREV,"seq_id":-7}`, `{PREV,"seq_id":9007199254740991}`, `{PREV,"seq_id":-7}`), none, "duplicate_seq_id"},
		{"reversed", chainOf(reversed...), none, "cause_not_found@1"},
	})
	r := verify(t, chainOf(`{"metadata":{"triggered_by":4},PREV,"seq_id":1}`), none)
	if outcome(r) != "Consistent" || codes(r.Notes) != "metadata_cause_not_found@1" {
		t.Errorf("a nested cause gives %s, notes %s", outcome(r), codes(r.Notes))
	}
}

func TestReading(t *testing.T) {
	plain, _ := ledgerOf(3, korg.WriterOptions{})
	l := lines(plain)
	long := `{"a":"` + strings.Repeat("x", 4<<20) + `",PREV}`
	run(t, []scenario{
		{"empty", "", none, "no_events"},
		{"blank", " \r\n\n", none, "no_events"},
		{"empty array", "[]", none, "no_events"},
		{"one event", l[0], none, "Consistent"},
		{"one event, indented", indent(l[0]), none, "Consistent"},
		{"each event indented", indent(l[0]) + "\n" + indent(l[1]), none, "malformed"},
		{"blank lines", "\n " + strings.Join(l, " \t\n"), none, "Consistent"},
		{"no last line feed", strings.TrimSpace(plain), none, "Consistent"},
		{"torn last line", plain[:len(plain)-9], none, "malformed"},
		{"torn first line", l[0][:40] + "\n" + l[1], none, "malformed"},
		{"two on a line", strings.TrimSpace(l[0]) + l[1], none, "malformed"},
		{"text after an array", asArray(plain) + "{}", none, "malformed"},
		{"an events member in a longer ledger", chainOf(`{"events":[],PREV}`, `{PREV}`), none, "Consistent"},
		{"repeated name", replace(plain, `"offset":2`, `"offset":9,"offset":2`), none, "malformed@2"},
		{"repeated hash", replace(plain, `"seq_id":2`, `"seq_id":2,"entry_hash":"x"`), none, "malformed@2"},
		{"repeated name outside the preimage", replace(plain, `"seq_id":2`, `"seq_id":2,"event_sig":{"a":1,"a":1}`), none, "malformed@2"},
		{"invalid UTF-8", replace(plain, "Bash", "B\xffsh"), none, "malformed"},
		{"lone surrogate", chainOf(`{"a":"\ud800",PREV}`), none, "malformed"},
		{"largest integers", chainOf(`{"a":[9007199254740991,-9007199254740991],PREV}`), none, "Consistent"},
		{"integer too large", chainOf(`{"a":9007199254740992,PREV}`), none, "malformed"},
		{"integer too small", chainOf(`{"a":-10000000000000000,PREV}`), none, "malformed"},
		{"floats as spelled", chainOf(`{"a":[1.0,1e+300,-0,0.12345678901234567],PREV}`), none, "Consistent"},
		{"first event too long", chainOf(long, `{PREV}`), none, "over_limit"},
		{"only event too long", chainOf(long), none, "over_limit"},
		{"later event too long", chainOf(`{PREV}`, long), none, "over_limit"},
		{"too deep", `{"a":` + strings.Repeat("[", 20000), none, "over_limit"},
	})
	respelled := verify(t, replace(chainOf(`{"a":[{"b":1.50}],PREV}`), "1.50", "1.5"), none)
	if !strings.Contains(respelled.Findings[0].Message, "floating-point") {
		t.Errorf("the float is not named: %s", respelled.Findings[0].Message)
	}
}

func indent(text string) string {
	v := jsontext.Value(text)
	if err := v.Indent(); err != nil {
		panic(err)
	}
	return string(v)
}

// sortMembers also undoes escapes. It puts "schema" after "events".
func sortMembers(text string) string {
	v := jsontext.Value(text)
	if err := v.Canonicalize(); err != nil {
		panic(err)
	}
	return string(v)
}

func TestFilesAsSaved(t *testing.T) {
	ledger, _ := write(korg.WriterOptions{SigningKey: key}, awkward()...)
	for name, file := range map[string]string{
		"lines": ledger, "array": asArray(ledger),
		"receipt": receiptOf(ledger, korg.ReceiptOptions{SigningKey: key}), "certificate": certificateOf(ledger),
	} {
		opts := korg.Options{PublicKey: public}
		want := verify(t, file, opts)
		if want.Verdict != apir.Verified {
			t.Fatalf("%s: %s", name, outcome(want))
		}
		saved := map[string]string{
			"byte order mark": "\ufeff" + file,
			"CRLF":            strings.ReplaceAll(file, "\n", "\r\n"),
			"UTF-16LE":        must(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(file)),
			"UTF-16BE":        must(unicode.UTF16(unicode.BigEndian, unicode.UseBOM).NewEncoder().String(file)),
		}
		if name != "lines" {
			saved["indented"], saved["sorted"] = indent(file), sortMembers(file)
		}
		for how, copied := range saved {
			got, _ := korg.Verify(t.Context(), iotest.OneByteReader(strings.NewReader(copied)), opts)
			if diff := cmp.Diff(want, got); diff != "" {
				t.Errorf("%s, %s:\n%s", name, how, diff)
			}
		}
	}
}

func TestChainDescription(t *testing.T) {
	plain, hashes := ledgerOf(9, korg.WriterOptions{})
	r := verify(t, plain, korg.Options{Heads: hashes[4:5]})
	if got := r.Chains[0].Vouched.String(); got != "1 to 5" || codes(r.Notes) != "unvouched_entries" {
		t.Errorf("vouched %s, notes %s", got, codes(r.Notes))
	}
	if i := slices.IndexFunc(r.Facts, func(f apir.Fact) bool { return f.Verified }); i >= 0 {
		t.Errorf("%s is verified, though the head is not the tip", r.Facts[i].Name)
	}

	damaged := strings.Join(slices.Delete(lines(replace(plain, `"offset":2`, `"offset":0`)), 4, 6), "")
	c := verify(t, damaged, korg.Options{Heads: hashes[8:]}).Chains[0]
	if got := fmt.Sprint(c.Tampered, "|", c.Missing, "|", c.BrokenLinks, "|", c.Vouched); got != "2|5 to 6|7|7 to 9" {
		t.Error(got)
	}
}

func TestFindingsAreCappedAndStaged(t *testing.T) {
	keyed, _ := ledgerOf(1500, korg.WriterOptions{HMACKey: secret})
	r := verify(t, keyed+lines(keyed)[7], korg.Options{PublicKey: public})
	if got := codes(r.Findings[99:]); got != "hash_mismatch@100 broken_link@8 duplicate_seq_id missing_signature@1" || r.FindingCount != 2*1501+2 {
		t.Errorf("%d findings, ending %s", r.FindingCount, got)
	}
}

func TestPlainErrors(t *testing.T) {
	ledger, _ := ledgerOf(1500, korg.WriterOptions{})
	plainError := func(name string, want error, ctx context.Context, r io.Reader, opts korg.Options) {
		report, err := korg.Verify(ctx, r, opts)
		if _, verdict := errors.AsType[*apir.Error](err); report != nil || err == nil || verdict || want != nil && !errors.Is(err, want) {
			t.Errorf("%s: report %v, error %v", name, report, err)
		}
	}
	for name, opts := range map[string]korg.Options{
		"empty key": {HMACKey: []byte{}}, "empty pin": {PublicKey: []byte{}}, "short pin": {PublicKey: public[:31]},
		"weak pin": {PublicKey: make([]byte, 32)}, "bad head": {Heads: []string{"abc"}}, "keyed certificate": {HMACKey: secret, Certificate: true},
	} {
		plainError(name, nil, t.Context(), strings.NewReader(ledger), opts)
	}
	broken := errors.New("disk")
	for _, file := range []string{ledger, asArray(ledger), certificateOf(ledger)} {
		for _, n := range []int{0, 1, 100, len(lines(ledger)[0]), len(file) / 2, len(file)} {
			plainError(fmt.Sprint("read fails at ", n, " of ", file[:12]), broken, t.Context(),
				io.MultiReader(strings.NewReader(file[:n]), iotest.ErrReader(broken)), none)
		}
		ctx, cancel := context.WithCancel(t.Context())
		cancel()
		plainError("cancelled", context.Canceled, ctx, strings.NewReader(file), none)
	}
}

func TestKeysStayHidden(t *testing.T) {
	opts, keys := korg.Options{HMACKey: secret}, korg.WriterOptions{HMACKey: secret, SigningKey: key}
	ledger, _ := ledgerOf(1, keys)
	forged := call(1)
	forged.Tool = "Forged"
	_, forgedHash := write(keys, forged)
	report, err := korg.Verify(t.Context(), strings.NewReader(replace(ledger, "Edit", "Forged")), opts)
	file := open(t, tempLedger(t, ledger), keys)

	var shown bytes.Buffer
	for _, v := range []any{
		opts, &opts, keys, report, err, must(korg.NewWriter(io.Discard, keys)), file, file.Sink("a"),
		korg.ReceiptOptions{SigningKey: key, Source: opts}, korg.CertificateOptions{SigningKey: key, Source: opts},
	} {
		fmt.Fprintf(&shown, "%v %+v %#v %s %x", v, v, v, v, v)
		slog.New(slog.NewJSONHandler(&shown, nil)).Info("", "v", v)
	}
	leaks := []string{forgedHash[0]} // the hash that would make the forgery pass
	for _, b := range [][]byte{secret[:12], key[:12]} {
		leaks = append(leaks, string(b), hex.EncodeToString(b), strings.Trim(fmt.Sprintf("%d", b), "[]"), base64.StdEncoding.EncodeToString(b))
	}
	for _, leak := range leaks {
		if strings.Contains(shown.String(), leak) {
			t.Errorf("%q is shown", leak)
		}
	}
}

func TestEvents(t *testing.T) {
	odd := chainOf(`{PREV,"seq_id":5,"tool_name":7}`, `{PREV,"seq_id":2}`, `{PREV}`, `{PREV,"seq_id":40}`)
	for _, file := range []string{odd, asArray(odd), receiptOf(odd, korg.ReceiptOptions{}), certificateOf(odd)} {
		var numbers []int64
		for _, e := range events(t, file) {
			numbers = append(numbers, e.Number)
		}
		if c := verify(t, file, none).Chains[0]; !slices.Equal(numbers, []int64{5, 6, 7, 40}) || c.First != 5 || c.Last != 40 {
			t.Errorf("numbers %v, chain %+v", numbers, c)
		}
	}

	long, _ := ledgerOf(3000, korg.WriterOptions{})
	for e, err := range korg.Events(t.Context(), strings.NewReader(long)) {
		if must(e, err).Number == 700 {
			break // yielding again would panic
		}
	}
	var n int
	var last error
	for _, last = range korg.Events(t.Context(), strings.NewReader(long[:len(long)-5])) {
		n++
	}
	if n != 3000 || !errors.Is(last, apir.ErrMalformed) {
		t.Errorf("a torn ledger gives %d results, the last with %v", n, last)
	}
}

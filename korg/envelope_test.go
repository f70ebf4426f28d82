package korg_test

import (
	"crypto/ed25519"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/google/go-cmp/cmp"

	"github.com/apir/apir"
	"github.com/apir/apir/korg"
)

type object = map[string]jsontext.Value

func parse(text string) (o object) {
	if err := json.Unmarshal([]byte(text), &o); err != nil {
		panic(err)
	}
	return o
}

// set replaces a member of a document, or with no value removes it.
func set(document, name, value string) string {
	o := parse(document)
	if o[name] = jsontext.Value(value); value == "" {
		delete(o, name)
	}
	return string(must(json.Marshal(o, json.Deterministic(true))))
}

// reseal is a dishonest issuer. For ASCII and integers, RFC 8785 gives the same
// text as the format.
func reseal(certificate string) string {
	header := sortMembers(set(set(certificate, "events", ""), "seal", ""))
	return set(certificate, "seal", fmt.Sprintf(`{"alg":"ed25519","pubkey":"%x","sig":"%x"}`, []byte(public), ed25519.Sign(key, []byte(header))))
}

func TestReceipt(t *testing.T) {
	ledger, hashes := ledgerOf(3, korg.WriterOptions{})
	short, _ := ledgerOf(2, korg.WriterOptions{})
	keyed, _ := ledgerOf(1, korg.WriterOptions{HMACKey: secret})
	signedEvents, _ := ledgerOf(1, korg.WriterOptions{SigningKey: key})
	signed, unsigned := receiptOf(ledger, korg.ReceiptOptions{SigningKey: key}), receiptOf(ledger, korg.ReceiptOptions{})
	pin, hmac := korg.Options{PublicKey: public}, korg.Options{HMACKey: secret}
	run(t, []scenario{
		{"pinned", signed, pin, "Verified"},
		{"not pinned", signed, none, "Consistent"},
		{"unsigned", unsigned, none, "Consistent"},
		{"keyed", receiptOf(keyed, korg.ReceiptOptions{Source: hmac}), hmac, "Verified"},
		{"only events", `{"events":` + asArray(ledger) + `}`, none, "Consistent"},
		{"floats outside", set(signed, "generated_at", "1.5"), pin, "Verified"},
		{"uppercase key", replace(signed, hex.EncodeToString(public), strings.ToUpper(hex.EncodeToString(public))), pin, "Verified"},
		{"unsigned, pinned", unsigned, pin, "missing_signature"},
		{"only its events signed", receiptOf(signedEvents, korg.ReceiptOptions{}), pin, "missing_signature"},
		{"null signature", set(signed, "signature", "null"), none, "missing_signature"},
		{"signature no object", set(signed, "signature", `"x"`), none, "bad_signature"},
		{"other signer", receiptOf(ledger, korg.ReceiptOptions{SigningKey: otherKey}), pin, "wrong_signer"},
		{"other algorithm", replace(signed, "ed25519", "none"), pin, "unsupported_algorithm"},
		{"cut", set(signed, "events", asArray(short)), pin, "tip_mismatch"},
		{"cut, tip moved", set(set(signed, "events", asArray(short)), "tip", `"`+hashes[1]+`"`), pin, "bad_signature"},
		{"cut, tip removed", set(set(signed, "events", asArray(short)), "tip", ""), pin, "tip_mismatch bad_signature"},
		{"event changed", replace(signed, `"offset":2`, `"offset":9`), pin, "hash_mismatch@2"},
		{"no events", set(signed, "events", ""), pin, "no_events"},
		{"events no list", set(signed, "events", "{}"), pin, "no_events"},
		{"events twice", replace(signed, `"event_count"`, `"events":[],"event_count"`), pin, "malformed"},
		{"tip twice", replace(signed, `"claim"`, `"tip":"x","claim"`), pin, "malformed"},
		{"oversized integer", set(signed, "event_count", "9007199254740992"), pin, "malformed"},
		{"cut short", signed[:len(signed)-3], pin, "malformed"},
		{"not a certificate", signed, korg.Options{PublicKey: public, Certificate: true}, "not_a_certificate"},
	})

	r := verify(t, set(signed, "claim", `"Something else."`), pin)
	for _, f := range r.Facts {
		if f.Verified == (f.Name == "Claim" || f.Name == "Kind") {
			t.Errorf("%+v", f)
		}
	}
}

func TestCertificate(t *testing.T) {
	ledger, hashes := ledgerOf(3, korg.WriterOptions{})
	keyed, keyedHashes := ledgerOf(3, korg.WriterOptions{HMACKey: secret})
	cert := certificateOf(ledger, korg.Tip{SeqID: 2, Hash: hashes[1]}.Anchor("https://example.com/r", "abc"))
	anchored := func(seq, hash string) string {
		return reseal(set(cert, "anchors", `[{"seq_id":`+seq+`,"entry_hash":"`+hash+`"}]`))
	}
	pin := korg.Options{PublicKey: public, Certificate: true}
	run(t, []scenario{
		{"pinned", cert, pin, "Verified"},
		{"not pinned", cert, none, "Consistent"},
		{"sealed again", reseal(set(cert, "note", `"x"`)), pin, "Verified"},
		{"other issuer", cert, korg.Options{PublicKey: otherPublic}, "wrong_signer"},
		{"claim changed", set(cert, "claim", `"x"`), pin, "bad_signature"},
		{"member added", set(cert, "note", `"x"`), pin, "bad_signature"},
		{"anchors stripped", set(cert, "anchors", ""), pin, "bad_signature"},
		{"no seal", set(cert, "seal", ""), none, "missing_signature"},
		{"no algorithm", replace(cert, `"alg":"ed25519",`, ""), pin, "unsupported_algorithm"},
		{"oversized integer in the seal", replace(cert, `"alg"`, `"n":9007199254740992,"alg"`), pin, "malformed"},
		{"relabelled", replace(cert, "korgcert@v1", "korgex-receipt@v1"), pin, "not_a_certificate missing_signature"},
		{"later version", reseal(replace(cert, "korgcert@v1", "korgcert@v2")), pin, "unsupported_schema"},
		{"false count", reseal(set(cert, "event_count", "4")), pin, "count_mismatch"},
		{"false tip", reseal(set(cert, "tip", `"`+hashes[1]+`"`)), pin, "tip_mismatch"},
		{"false summary", reseal(replace(cert, `"Bash":1`, `"Bash":2`)), pin, "summary_mismatch"},
		{"sixth summary member", reseal(replace(cert, `"seq_first"`, `"tests":"passed","seq_first"`)), pin, "summary_mismatch"},
		{"anchor on another event", anchored("2", hashes[2]), pin, "anchor_mismatch@2"},
		{"anchor on no event", anchored("4", hashes[2]), pin, "anchor_mismatch@4"},
		{"anchor without a number", anchored("null", hashes[2]), pin, "malformed"},
		{"anchors no list", reseal(set(cert, "anchors", "{}")), pin, "malformed"},
		{"keyed", reseal(set(set(set(cert, "anchors", ""), "events", asArray(keyed)), "tip", `"`+keyedHashes[2]+`"`)), korg.Options{HMACKey: secret}, "keyed_certificate"},
	})

	// A head vouches for the events, and for nothing that the issuer says.
	r := verify(t, cert, korg.Options{Heads: hashes[2:]})
	for _, f := range r.Facts {
		if f.Verified != (f.Name == "Events" || f.Name == "Tip") || r.Format != "korgcert" {
			t.Errorf("%s: %+v", r.Format, f)
		}
	}
}

func TestSummaries(t *testing.T) {
	ledger := chainOf(
		`{"args":{"file_path":"\ud83d\ude00","path":"\uff5e","x":{"path":"deep"}},PREV,"seq_id":7,"source_agent":"b","tool_name":"__proto__"}`,
		`{"event":{"args":{"path":""},"tool_name":"user_prompt"},PREV,"seq_id":-2,"source_agent":"outer"}`,
		`{"args":{"path":1},"event":null,PREV,"source_agent":"a","tool_name":"__proto__"}`,
		`{"args":["path"],PREV,"source_agent":5,"tool_name":null}`)
	for file, want := range map[string]string{
		certificateOf(ledger):                    `{"agents":["a","b"],"by_tool":{"__proto__":2,"user_prompt":1},"files":["","～","😀"],"seq_first":-2,"seq_last":7}`,
		certificateOf(chainOf(`{PREV}`)):         `{"agents":[],"by_tool":{},"files":[],"seq_first":0,"seq_last":0}`,
		receiptOf(ledger, korg.ReceiptOptions{}): `{"prompts":1,"inferences":0,"tool_calls":2,"files":["","～","😀"],"by_tool":{"__proto__":2}}`,
	} {
		if got := string(parse(file)["summary"]); got != want || outcome(verify(t, file, none)) != "Consistent" {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

// Past the length of an event, the kind shows only at the end of the stream.
func TestLongCertificateOnOneLine(t *testing.T) {
	ledger, hashes := ledgerOf(11000, korg.WriterOptions{})
	cert := sortMembers(certificateOf(ledger, korg.Anchor{SeqID: 9000, EntryHash: hashes[8999]}))
	if r := verify(t, cert, korg.Options{PublicKey: public}); len(cert) < 4<<20 || outcome(r) != "Verified" || r.Format != "korgcert" {
		t.Errorf("%d bytes: %s as %s", len(cert), outcome(r), r.Format)
	}
}

func TestNothingUnsoundIsSigned(t *testing.T) {
	ledger, hashes := ledgerOf(300, korg.WriterOptions{})
	for name, c := range map[string]struct {
		source string
		change func(*korg.CertificateOptions)
		want   error
	}{
		"tampered":      {replace(ledger, "Bash", "Bosh"), func(*korg.CertificateOptions) {}, apir.ErrTampered},
		"empty":         {"", func(*korg.CertificateOptions) {}, apir.ErrMalformed},
		"false anchor":  {ledger, func(o *korg.CertificateOptions) { o.Anchors = []korg.Anchor{{SeqID: 1, EntryHash: hashes[1]}} }, apir.ErrMismatch},
		"not signed":    {ledger, func(o *korg.CertificateOptions) { o.Source.PublicKey = public }, apir.ErrBadSignature},
		"past the head": {ledger, func(o *korg.CertificateOptions) { o.Source.Heads = hashes[298:299] }, apir.ErrUnvouched},
		"keyed":         {ledger, func(o *korg.CertificateOptions) { o.Source.HMACKey = secret }, nil},
		"no key":        {ledger, func(o *korg.CertificateOptions) { o.SigningKey = nil }, nil},
		"a seed":        {ledger, func(o *korg.CertificateOptions) { o.SigningKey = key.Seed() }, nil},
	} {
		opts := korg.CertificateOptions{Claim: "c", Issuer: "i", SigningKey: key}
		c.change(&opts)
		var out strings.Builder
		err := korg.WriteCertificate(t.Context(), &out, strings.NewReader(c.source), opts)
		if err == nil || c.want != nil && !errors.Is(err, c.want) || strings.Contains(out.String(), "seal") {
			t.Errorf("%s: %v", name, err)
		}
	}
	r, w := io.Pipe()
	r.Close()
	if err := korg.WriteReceipt(t.Context(), w, strings.NewReader(ledger), korg.ReceiptOptions{}); !errors.Is(err, io.ErrClosedPipe) {
		t.Errorf("a failed write gives %v", err)
	}
}

func TestAnchorsFile(t *testing.T) {
	want := []korg.Anchor{korg.Tip{SeqID: 1, Hash: "aa"}.Anchor("r", "c"), {SeqID: 2, EntryHash: "bb"}}
	var file strings.Builder
	if err := korg.WriteAnchors(&file, want...); err != nil {
		t.Fatal(err)
	}
	for _, text := range []string{file.String(), "\ufeff" + indent(asArray(file.String()))} {
		if diff := cmp.Diff(want, must(korg.ReadAnchors(strings.NewReader(text)))); diff != "" {
			t.Error(diff)
		}
	}
	for text, want := range map[string]error{
		`{"seq_id":1}`: apir.ErrMalformed, `{"seq_id":1,"seq_id":2,"entry_hash":""}`: apir.ErrMalformed, `{"seq_id":1,`: apir.ErrMalformed,
		strings.Repeat(`{"seq_id":1,"entry_hash":""}`+"\n", 100_001): apir.ErrLimit,
	} {
		if _, err := korg.ReadAnchors(strings.NewReader(text)); !errors.Is(err, want) {
			t.Errorf("%.40s: %v", text, err)
		}
	}
}

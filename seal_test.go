package apir_test

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/apir/apir"
)

var sealEquality = cmpopts.EquateComparable(apir.Digest{})

func sealFiles(files ...apir.SealFile) map[string]apir.Digest {
	given := map[string]apir.Digest{}
	for _, f := range files {
		given["my "+f.Name] = f.SHA256
	}
	return given
}

func sealNotes(r *apir.Report) (codes []string) {
	for _, f := range r.Notes {
		codes = append(codes, f.Code)
	}
	return codes
}

func sealUnverifiedFacts(r *apir.Report) (names []string) {
	for _, f := range r.Facts {
		if !f.Verified {
			names = append(names, f.Name)
		}
	}
	return names
}

func TestVerifySeal(t *testing.T) {
	b := newSealBook(t)
	doc := b.proof()
	opts := apir.SealOptions{
		Roots: stampAuthority.Roots(), DatedBy: stampNight, Agent: sealAgent, Heads: []string{doc.Chain[1].Hash},
		SealID: strings.ToUpper(sealID), Files: sealFiles(sealReport, sealDraft),
	}
	acts := []apir.SealAct{
		{Act: b.acts[0], Hash: apir.Hash(b.text(&b.acts[0])), Sequence: 6, Files: []apir.SealFile{sealDraft}, Verified: true},
		{Act: apir.Act{Kind: "contest", SealID: sealID, At: b.entries[3].Time}, Private: true, Hash: apir.Hash(b.text(&b.acts[2])), Sequence: 8, Verified: true},
	}
	for name, data := range proofResaved(t, proofJSON(t, doc)) {
		v, err := apir.VerifySeal(data, opts)
		if err != nil {
			t.Fatalf("%s: %v", name, err)
		}
		clear(v.Declaration().Files)
		clear(v.Declaration().Identifiers)
		clear(v.Acts()[0].Files)
		clear(v.Acts()[0].Body)
		r := v.Report()
		if diff := cmp.Diff(
			[]any{b.declaration, acts, sealWords, b.entries[0].Time, apir.Verified, stampNight, apir.Ranges{{First: 5, Last: 9}}, []string{"Seal id"}, 0, 1},
			[]any{v.Declaration(), v.Acts(), v.Attestation(), v.RecordedAt(), r.Verdict, r.Date, r.Chains[0].Dated, sealUnverifiedFacts(r), r.NoteCount, len(r.Stamps)},
			sealEquality); diff != "" {
			t.Errorf("%s: %s", name, diff)
		}
	}
	if zero := new(apir.VerifiedSeal); zero.Report().Verdict != apir.Failed || len(zero.Acts()) > 0 {
		t.Error("the zero VerifiedSeal claims something")
	}
}

func TestParseSeal(t *testing.T) {
	b := newSealBook(t)
	doc := b.proof()
	doc.Anchor.Response = []byte("parsing verifies nothing")
	s, err := apir.ParseSeal(proofJSON(t, doc))
	if err != nil {
		t.Fatal(err)
	}
	if s.ID != sealID || s.Stamp.Head != doc.Anchor.Head || !cmp.Equal(s.Declaration, b.declaration, sealEquality) || len(s.Entries) != len(doc.Chain) {
		t.Fatalf("seal = %+v", s)
	}
	for i, e := range s.Entries {
		if got := (sealItem{e.Sequence, e.ChainHash, b.text(&e)}); got != doc.Chain[i] {
			t.Errorf("got %+v, want %+v", got, doc.Chain[i])
		}
	}
	doc.Chain = nil
	if _, err := apir.ParseSeal(proofJSON(t, doc)); !errors.Is(err, apir.ErrMalformed) {
		t.Errorf("no entries gave %v", err)
	}
}

// Whoever holds a proof can give it the id of another seal on the same log book.
func TestSealIDIsUnderNoHash(t *testing.T) {
	doc := newSealBook(t).proof()
	doc.ID = sealOtherID
	data, opts := proofJSON(t, doc), apir.SealOptions{Roots: stampAuthority.Roots(), Files: sealFiles(sealReport)}

	v, err := apir.VerifySeal(data, opts)
	if err != nil {
		t.Fatal(err)
	}
	if r := v.Report(); v.Acts()[0].Verified || !slices.Equal(sealUnverifiedFacts(r), []string{"Later act", "Seal id"}) ||
		!slices.Equal(sealNotes(r), []string{"acts_on_other_seals"}) {
		t.Errorf("acts = %+v, report = %+v", v.Acts(), r)
	}

	opts.Files = sealFiles(sealReport, sealForeign)
	v, err = apir.VerifySeal(data, opts)
	if err != nil || !slices.Contains(sealNotes(v.Report()), "process_file_by_id") || !slices.Contains(sealUnverifiedFacts(v.Report()), "Matched file") {
		t.Errorf("a process file is shown as this declaration's: %v", err)
	}

	opts.SealID = sealID
	_, err = apir.VerifySeal(data, opts)
	wantProofFinding(t, err, apir.ErrMismatch, "other_seal")
}

func TestSealNotYetStamped(t *testing.T) {
	doc := newSealBook(t).unstamped()
	data := proofJSON(t, doc)
	if v, err := apir.VerifySeal(data, apir.SealOptions{}); v != nil || !errors.Is(err, apir.ErrUnvouched) {
		t.Fatalf("got %v, %v", v, err)
	}
	_, err := apir.VerifySeal(data, apir.SealOptions{AllowConsistent: true, DatedBy: stampNight})
	wantProofFinding(t, err, apir.ErrMismatch, "not_stamped")

	for _, c := range []struct {
		name    string
		head    []sealItem
		verdict apir.Verdict
		acts    []bool
	}{
		{"no head", nil, apir.Consistent, []bool{false, false}},
		{"head before the file's act", doc.Chain[:1], apir.Consistent, []bool{false, false}},
		{"head at the file's act", doc.Chain[1:2], apir.Verified, []bool{true, false}},
		{"head at the end", doc.Chain[4:], apir.Verified, []bool{true, true}},
	} {
		opts := apir.SealOptions{AllowConsistent: true, SealID: sealID, Files: sealFiles(sealDraft)}
		for _, item := range c.head {
			opts.Heads = append(opts.Heads, item.Hash)
		}
		v, err := apir.VerifySeal(data, opts)
		if err != nil {
			t.Fatalf("%s: %v", c.name, err)
		}
		r, acts := v.Report(), v.Acts()
		if r.Verdict != c.verdict || !r.Date.IsZero() || r.Facts[0].Verified != (c.verdict == apir.Verified) ||
			!slices.Equal([]bool{acts[0].Verified, acts[1].Verified}, c.acts) || !slices.Contains(sealNotes(r), "not_yet_stamped") {
			t.Errorf("%s: acts = %+v, report = %+v", c.name, acts, r)
		}
	}
}

func TestEditedSealFails(t *testing.T) {
	replace := func(text *string, old, new string) { *text = strings.Replace(*text, old, new, 1) }
	for _, c := range []struct {
		code   string
		class  apir.Class
		change func(*sealDoc)
	}{
		{"wrong_format", apir.ErrMalformed, func(d *sealDoc) { d.Format = "" }},
		{"wrong_format", apir.ErrUnsupported, func(d *sealDoc) { d.Format = "apir-seal-proof/2" }},
		{"malformed", apir.ErrMalformed, func(d *sealDoc) { d.ID = sealID[:8] }},
		{"malformed", apir.ErrMalformed, func(d *sealDoc) { d.Chain = nil }},
		{"malformed", apir.ErrMalformed, func(d *sealDoc) { d.Chain[2].Canonical = "{}" }},
		{"malformed", apir.ErrMalformed, func(d *sealDoc) { replace(&d.Declaration, `{`, `{"title":"Other",`) }},
		{"malformed", apir.ErrMalformed, func(d *sealDoc) { replace(&d.Declaration, `"sha256":"`, `"sha256":"\n`) }},
		{"malformed", apir.ErrMalformed, func(d *sealDoc) { replace(&d.Chain[0].Canonical, `"price"`, `"attestation"`) }},
		{"over_limit", apir.ErrLimit, func(d *sealDoc) { d.Chain[1].Canonical += strings.Repeat(" ", 4<<20) }},
		{"over_limit", apir.ErrLimit, func(d *sealDoc) { d.Declaration = strings.Repeat("[", 6000) }},
		{"declaration_mismatch", apir.ErrTampered, func(d *sealDoc) { replace(&d.Declaration, "Annual", "Weekly") }},
		{"declaration_mismatch", apir.ErrTampered, func(d *sealDoc) { d.Declaration += "\n" }},
		{"declaration_mismatch", apir.ErrTampered, func(d *sealDoc) { d.Chain = d.Chain[1:] }},
		{"attestation_mismatch", apir.ErrTampered, func(d *sealDoc) { d.Attestation = "Certified by APIR." }},
		{"tampered_sequences", apir.ErrTampered, func(d *sealDoc) { replace(&d.Chain[0].Canonical, "1.50", "1.5") }},
		{"tampered_sequences", apir.ErrTampered, func(d *sealDoc) { replace(&d.Chain[4].Canonical, ", ", ",") }},
		{"broken_link_sequences", apir.ErrTampered, func(d *sealDoc) {
			replace(&d.Chain[3].Canonical, "contest", "review")
			d.Chain[3].Hash = apir.Hash(d.Chain[3].Canonical).String()
		}},
		{"sequence_gap_at", apir.ErrTampered, func(d *sealDoc) { d.Chain = slices.Delete(d.Chain, 3, 4) }},
		{"repeated_sequence", apir.ErrTampered, func(d *sealDoc) { d.Chain = slices.Insert(d.Chain, 1, d.Chain[1]) }},
		{"out_of_order", apir.ErrTampered, func(d *sealDoc) { d.Chain[1], d.Chain[2] = d.Chain[2], d.Chain[1] }},
		{"sequence_mismatch", apir.ErrTampered, func(d *sealDoc) { d.Chain[0].Sequence = 1 }},
		{"sequence_mismatch", apir.ErrTampered, func(d *sealDoc) { d.Anchor.Sequence++ }},
		{"head_mismatch", apir.ErrTampered, func(d *sealDoc) { d.Chain = d.Chain[:3] }},
		{"head_mismatch", apir.ErrTampered, func(d *sealDoc) { d.Anchor.Head = "" }},
		{"head_mismatch", apir.ErrTampered, func(d *sealDoc) {
			longer := newSealBook(t)
			longer.addAct("process", sealID, sealForeign)
			d.Chain = longer.unstamped().Chain
		}},
		{"head_not_stamped", apir.ErrTampered, func(d *sealDoc) { d.Chain, d.Anchor.Head, d.Anchor.Sequence = d.Chain[:1], d.Chain[0].Hash, 5 }},
		{"head_agent_mismatch", apir.ErrTampered, func(d *sealDoc) { d.Anchor.Heads[0].Agent, d.Anchor.Heads[1].Agent = sealOtherID, sealAgent }},
		{"merkle_root_mismatch", apir.ErrTampered, func(d *sealDoc) { d.Anchor.Heads = d.Anchor.Heads[:1] }},
		{"token_wrong_imprint", apir.ErrTampered, func(d *sealDoc) { d.Anchor.Response = stampAt(t, stampNight, d.Anchor.Head).Response }},
		{"stamp_time_mismatch", apir.ErrTampered, func(d *sealDoc) { d.Anchor.At = sealMorning }},
		{"seal_after_stamp", apir.ErrTampered, func(d *sealDoc) { d.RecordedAt = stampNight.Add(time.Second) }},
	} {
		t.Run(c.code, func(t *testing.T) {
			doc := newSealBook(t).proof()
			c.change(doc)
			v, err := apir.VerifySeal(proofJSON(t, doc), apir.SealOptions{Roots: stampAuthority.Roots(), AllowConsistent: true})
			if wantProofFinding(t, err, c.class, c.code); v != nil {
				t.Error("a failure came with a value")
			}
		})
	}
}

// These proofs hash, link and are stamped, but what was stamped is at fault.
func TestBadlyIssuedSealFails(t *testing.T) {
	late, other := stampNight.Add(time.Second), new(apir.Hash("other").String())
	edit := func(data *jsontext.Value, old, new string) { *data = bytes.Replace(*data, []byte(old), []byte(new), 1) }
	for _, c := range []struct {
		code   string
		class  apir.Class
		change func(*sealBook)
	}{
		{"not_a_seal", apir.ErrTampered, func(b *sealBook) { b.entries[0].Type = "input" }},
		{"files_mismatch", apir.ErrTampered, func(b *sealBook) { b.entries[0].OutputHash = other }},
		{"attestation_mismatch", apir.ErrTampered, func(b *sealBook) { b.entries[0].Data = nil }},
		{"agent_changed", apir.ErrTampered, func(b *sealBook) { b.entries[4].AgentID = sealOtherID }},
		{"act_mismatch", apir.ErrTampered, func(b *sealBook) { edit(&b.entries[1].Data, `"version":1`, `"version":1,"more":0`) }},
		{"act_mismatch", apir.ErrTampered, func(b *sealBook) { b.entries[3].InputHash = other }},
		{"malformed", apir.ErrMalformed, func(b *sealBook) {
			b.entries[3].InputHash, b.entries[3].Data = nil, jsontext.Value(`{"private":true}`)
		}},
		{"malformed", apir.ErrMalformed, func(b *sealBook) { edit(&b.entries[1].Data, `"sha256"`, `"md5"`) }},
		{"seal_after_stamp", apir.ErrTampered, func(b *sealBook) { b.entries[0].Time = late }},
		{"seal_after_stamp", apir.ErrTampered, func(b *sealBook) {
			b.declaration.DeclaredAt = late
			b.entries[0].InputHash = b.hash(&b.declaration)
		}},
		{"entry_after_stamp", apir.ErrTampered, func(b *sealBook) { b.entries[4].Time = late }},
	} {
		t.Run(c.code, func(t *testing.T) {
			b := newSealBook(t)
			c.change(b)
			doc := b.proof()
			doc.RecordedAt = sealMorning
			_, err := apir.VerifySeal(proofJSON(t, doc), apir.SealOptions{Roots: stampAuthority.Roots()})
			wantProofFinding(t, err, c.class, c.code)
		})
	}
}

func TestSealTolerates(t *testing.T) {
	b := newSealBook(t)
	b.entries[2].InputHash = nil                               // a broken act on another seal
	b.entries[4].Time = stampNight.Add(999 * time.Millisecond) // within the stamp's own second
	for range 150 {
		b.addAct("statement", sealID)
	}
	b.entries[len(b.entries)-1].Time = b.entries[4].Time
	doc := b.proof()
	doc.RecordedAt = sealMorning.AddDate(-1, 0, 0)
	v, err := apir.VerifySeal(proofJSON(t, doc), apir.SealOptions{Roots: stampAuthority.Roots(), SealID: sealID})
	if err != nil {
		t.Fatal(err)
	}
	r := v.Report()
	if !v.RecordedAt().Equal(b.entries[0].Time) || !slices.Equal(sealNotes(r), []string{"recorded_at_differs"}) ||
		len(v.Acts()) != 152 || !slices.Contains(r.Facts, apir.Fact{Name: "Later act", Value: "and 52 more"}) {
		t.Errorf("report = %+v", r)
	}
}

func TestSealDemands(t *testing.T) {
	data := proofJSON(t, newSealBook(t).proof())
	for code, opts := range map[string]apir.SealOptions{
		"file_not_sealed":  {Files: sealFiles(sealReport, sealForeign), SealID: sealID},
		"other_agent":      {Agent: sealOtherID},
		"head_not_found":   {Heads: stampHeads(1)}, // stamped that night, but another agent's
		"stamped_too_late": {DatedBy: sealMorning},
	} {
		opts.Roots = stampAuthority.Roots()
		_, err := apir.VerifySeal(data, opts)
		wantProofFinding(t, err, apir.ErrMismatch, code)
	}
	_, err := apir.VerifySeal(data, apir.SealOptions{})
	wantProofFinding(t, err, apir.ErrUnknownKey, "token_untrusted")
	_, err = apir.VerifySeal(append(data, bytes.Repeat([]byte(" "), 32<<20)...), apir.SealOptions{})
	wantProofFinding(t, err, apir.ErrLimit, "over_limit")

	for _, opts := range []apir.SealOptions{{Agent: "x"}, {SealID: "x"}, {Heads: []string{"x"}}, {Files: map[string]apir.Digest{"x": {}}}} {
		if _, err := apir.VerifySeal(data, opts); err == nil || errors.As(err, new(*apir.Error)) {
			t.Errorf("%+v gave %v", opts, err)
		}
	}
}

// A forger changes the declaration or the chain, and then repairs some or all
// of what can be repaired without the authority's key.
func TestNoForgedSealVerifies(t *testing.T) {
	random := rand.New(rand.NewPCG(2, 7))
	genuine := newSealBook(t).proof()
	saved := apir.SealOptions{Heads: []string{genuine.Anchor.Head}}
	for round := range 400 {
		b := newSealBook(t)
		i, j := random.IntN(5), 1+random.IntN(4)
		switch e := &b.entries[i]; random.IntN(7) {
		case 0:
			b.declaration.Files = append(b.declaration.Files, sealForeign)
			b.entries[0].InputHash, b.entries[0].OutputHash = b.hash(&b.declaration), new(b.declaration.FilesHash().String())
		case 1:
			e.Summary = new(fmt.Sprint(round))
		case 2:
			e.Time = e.Time.Add(-time.Microsecond)
		case 3:
			b.entries = slices.Delete(b.entries, i, i+1)
		case 4:
			b.addAct("process", sealID, sealForeign)
			b.entries = slices.Insert(b.entries[:5:5], j, b.entries[5])
		case 5:
			b.entries[i], b.entries[(i+j)%5] = b.entries[(i+j)%5], b.entries[i]
		case 6:
			b.entries = b.entries[:j]
		}
		if random.IntN(2) == 0 {
			for k := range b.entries {
				b.entries[k].Sequence = int64(5 + k)
			}
		}
		doc := b.unstamped()
		if keep := 1 + random.IntN(4); random.IntN(2) == 0 && keep < len(doc.Chain) {
			doc.Chain = append(doc.Chain[:keep], genuine.Chain[keep:]...)
		}
		if slices.Equal(doc.Chain, genuine.Chain) && doc.Declaration == genuine.Declaration {
			continue // the genuine tail undid the change
		}
		if _, err := apir.VerifySeal(proofJSON(t, doc), saved); err == nil {
			t.Fatalf("round %d passed under a saved head: %+v", round, doc)
		}

		anchor, last := *genuine.Anchor, doc.Chain[len(doc.Chain)-1]
		repairs := []func(){
			func() { anchor.Head, anchor.Sequence = last.Hash, last.Sequence },
			func() { anchor.Heads = []sealHead{{sealAgent, last.Hash}} },
			func() { anchor.Root = last.Hash },
		}
		for _, repair := range repairs[:random.IntN(4)] {
			repair()
		}
		doc.Anchor = &anchor
		if _, err := apir.VerifySeal(proofJSON(t, doc), apir.SealOptions{Roots: stampAuthority.Roots(), AllowConsistent: true}); err == nil {
			t.Fatalf("round %d passed under the stamp: %+v", round, doc)
		}
	}
}

func TestRealSeal(t *testing.T) {
	specimen, _ := apir.ParseDigest("1cc5be7e5f2271bc2f46c1a2dd4231978164910c7251a0a00c1ee0f67cba098f")
	v, err := apir.VerifySeal(proofFile(t, "apir", "seal-proof.json"), apir.SealOptions{Files: map[string]apir.Digest{"specimen": specimen}})
	if err != nil {
		t.Fatal(err)
	}
	r, d := v.Report(), v.Declaration()
	text, _ := d.Canonical()
	if diff := cmp.Diff([]string{
		"FreeTSA", "2026-09-19T00:00:07Z",
		"26ebcf3da8bfdf05b029fd5be2541e8602688eda1c0a96ab453ef9f9040d12f5", "fa143627a9664ddd76b5d900c2d026ae61f4dd0a36f6836ff7379b46ba11ef8b",
		"ad52d7180e45f8e526901ec6c322dce8893023a3076054d43188a38211f39bc5", "8ebf47935542ab5a90a7efd5c973846c75d6ca7a8e4287aad2b930ae42d47b60",
	}, []string{
		r.Authority, r.Date.Format(time.RFC3339), r.Chains[0].Head, r.Stamps[0].MerkleRoot, apir.Hash(text).String(), d.FilesHash().String(),
	}); diff != "" || r.NoteCount > 0 {
		t.Error(diff, r.Notes)
	}
}

func FuzzVerifySeal(f *testing.F) {
	b := newSealBook(f)
	doc := b.proof()
	token := proofJSON(f, doc.Anchor.Response) // see FuzzVerifyStamp
	f.Add(bytes.Replace(proofJSON(f, doc), token, []byte("TOKEN"), 1))
	f.Add(proofJSON(f, b.unstamped()))
	opts := apir.SealOptions{Roots: stampAuthority.Roots(), AllowConsistent: true, SealID: sealID}
	genuine, err := apir.VerifySeal(proofJSON(f, doc), opts)
	if err != nil {
		f.Fatal(err)
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		data = bytes.Replace(data, []byte("TOKEN"), token, 1)
		_, parseErr := apir.ParseSeal(data)
		v, err := apir.VerifySeal(data, opts)
		switch {
		case err != nil && !errors.As(err, new(*apir.Error)):
			t.Fatalf("not a verdict: %v", err)
		case err == nil && parseErr != nil:
			t.Fatalf("verified, but does not parse: %v", parseErr)
		case err == nil && v.Report().Verdict == apir.Verified:
			if diff := cmp.Diff(genuine.Report().Facts, v.Report().Facts) + cmp.Diff(genuine.Acts(), v.Acts(), sealEquality); diff != "" {
				t.Fatalf("verified other statements: %s", diff)
			}
		}
	})
}

func BenchmarkVerifySeal(b *testing.B) {
	run := func(b *testing.B, data []byte, opts apir.SealOptions) {
		b.SetBytes(int64(len(data)))
		b.ReportAllocs()
		for b.Loop() {
			if _, err := apir.VerifySeal(data, opts); err != nil {
				b.Fatal(err)
			}
		}
	}
	b.Run("real", func(b *testing.B) { run(b, proofFile(b, "apir", "seal-proof.json"), apir.SealOptions{}) })
	for _, acts := range []int{0, 10_000} {
		b.Run(fmt.Sprint("entries=", 5+acts), func(b *testing.B) {
			book := newSealBook(b)
			for range acts {
				book.addAct("process", sealOtherID, sealForeign)
			}
			run(b, proofJSON(b, book.proof()), apir.SealOptions{Roots: stampAuthority.Roots()})
		})
	}
}

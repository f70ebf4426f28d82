package aat

import (
	"bytes"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rand"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/apir/apir"
)

func TestWriterRefusesAndGoesOn(t *testing.T) {
	var out strings.Builder
	w := must(NewWriter(&out, "payables-1", WriterOptions{Signer: testKey, Catalog: Catalog{EventTypes: []string{"payment.v1"}}}))
	for name, change := range map[string]func(*Record){
		"no actor":       func(r *Record) { r.Actor = Identity{} },
		"event type":     func(r *Record) { r.EventType = "other.v1" },
		"expired":        func(r *Record) { r.RecordedAt = noon.Add(2 * time.Hour) },
		"unsafe integer": func(r *Record) { r.Extra = []byte(`{"n":9007199254740993}`) },
		"own hash":       func(r *Record) { r.Extra = []byte(`{"hash":"x"}`) },
		"own line type":  func(r *Record) { r.Extra = []byte(`{"aat_type":"removed"}`) },
		"own rollover":   func(r *Record) { r.Rollover = &Rollover{} },
		"invalid UTF-8":  func(r *Record) { r.Task.ID = "\xff" },
		"too large":      func(r *Record) { r.EvidenceRefs[0].Ref = strings.Repeat("a", maxRecordSize) },
		"wrong target":   func(r *Record) { r.Tombstone = tombstone(forged(1).last).Tombstone },
	} {
		r := payment(1, Reserved)
		change(&r)
		if _, err := w.Append(t.Context(), r); err == nil || out.Len() > 0 {
			t.Fatalf("%s: error %v, wrote %q", name, err, out.String())
		}
	}
	// None of those took the approval, or a number.
	r := must(w.Append(t.Context(), payment(1, Reserved)))
	if _, err := w.Rollover(t.Context(), io.Discard, "payables-1", clerk, "same id"); err == nil {
		t.Error("rolled over to the same id")
	}
	must(w.Append(t.Context(), payment(1, Completed)))
	must(w.Checkpoint())
	expect(t, verify(t, out.String(), Options{PublicKey: pinned.PublicKey, Heads: []string{r.Hash}}), apir.Verified, "")
	if text := string(must(r.MarshalJSON())); text != split(out.String())[0] {
		t.Errorf("returned %s", text)
	}
}

func TestWriterOptions(t *testing.T) {
	for _, opts := range []WriterOptions{{Signer: ed25519.PrivateKey(nil)}, {Signer: must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))}} {
		if _, err := NewWriter(io.Discard, "a", opts); err == nil {
			t.Errorf("took a %T", opts.Signer)
		}
	}
	var out strings.Builder
	w := must(NewWriter(&out, "a", WriterOptions{}))
	must(w.Append(t.Context(), lookup(1)))
	if _, err := w.Checkpoint(); err == nil {
		t.Error("made a checkpoint without a key")
	}
	last := must(w.Rollover(t.Context(), &out, "b", clerk, "unsigned"))
	expect(t, verify(t, out.String(), Options{Heads: []string{last.Hash}}), apir.Verified, "")
}

func TestOneOfManyReserves(t *testing.T) {
	var out strings.Builder
	w := must(NewWriter(&out, "payables-1", WriterOptions{Signer: testKey}))
	var reserved atomic.Int32
	var wg sync.WaitGroup
	for i := range 16 {
		wg.Go(func() {
			if _, err := w.Append(t.Context(), payment(1, Reserved)); err == nil {
				reserved.Add(1)
			} else if !errors.Is(err, apir.ErrDenied) {
				t.Error(err)
			}
			must(w.Append(t.Context(), lookup(i)))
			must(w.Checkpoint())
		})
	}
	wg.Wait()
	r := verify(t, out.String(), pinned)
	if expect(t, r, apir.Verified, ""); reserved.Load() != 1 || r.Chains[0].Entries != 17 {
		t.Errorf("%d reserved, %d records", reserved.Load(), r.Chains[0].Entries)
	}
}

// tearing writes half of its first line, and fails.
type tearing struct{ bytes.Buffer }

func (w *tearing) Write(p []byte) (int, error) {
	if w.Len() > 0 {
		return w.Buffer.Write(p)
	}
	n, _ := w.Buffer.Write(p[:len(p)/2])
	return n, io.ErrShortWrite
}

func TestNothingIsBuiltOnATornLine(t *testing.T) {
	var out tearing
	w := must(NewWriter(&out, "payables-1", WriterOptions{}))
	for range 2 {
		if _, err := w.Append(t.Context(), lookup(1)); !errors.Is(err, io.ErrShortWrite) {
			t.Errorf("Append: %v", err)
		}
	}
	if _, err := Resume(t.Context(), io.Discard, strings.NewReader(forged(1).String()+out.String()), WriterOptions{}); !errors.Is(err, apir.ErrMalformed) {
		t.Errorf("Resume: %v", err)
	}
}

func TestResume(t *testing.T) {
	trail := string(must(os.ReadFile("testdata/redacted.jsonl")))
	path := filepath.Join(t.TempDir(), "trail.jsonl")
	must(0, os.WriteFile(path, []byte(strings.TrimSpace(trail)), 0o600))
	file := must(os.OpenFile(path, os.O_RDWR|os.O_APPEND, 0))
	defer file.Close()

	w := must(Resume(t.Context(), file, file, WriterOptions{Signer: testKey, Catalog: Catalog{EventTypes: []string{"payment.v1"}}}))
	for name, r := range map[string]Record{"used": payment(1, Reserved), "never granted": byReference(7, Reserved), "uncatalogued": lookup(1)} {
		if _, err := w.Append(t.Context(), r); !errors.Is(err, apir.ErrDenied) {
			t.Errorf("%s: %v", name, err)
		}
	}
	r := must(w.Append(t.Context(), payment(2, Reserved)))
	must(w.Checkpoint())
	if expect(t, verify(t, string(must(os.ReadFile(path))), pinned), apir.Verified, ""); r.ChainID != "payables-2" || r.Sequence != 4 {
		t.Errorf("went on at %+v", r.Ref())
	}

	for _, text := range []string{"", "[" + forged(1).String() + "]", exported(trail, ExportOptions{}), swap(trail, "inv_1", "inv_9")} {
		if _, err := Resume(t.Context(), io.Discard, strings.NewReader(text), WriterOptions{}); err == nil {
			t.Errorf("resumed %.40q", text)
		}
	}
}

func TestExportSignsOnlyWhatIsVouchedFor(t *testing.T) {
	tail := forged(2).signed(testKey).with(lookup(3))
	for name, c := range map[string]struct {
		trail string
		opts  ExportOptions
		want  error
	}{
		"unsigned tail":     {tail.String(), ExportOptions{}, apir.ErrUnvouched},
		"before the tail":   {tail.String(), ExportOptions{Until: tail.last.RecordedAt}, nil},
		"tail under a head": {tail.String(), ExportOptions{Source: Options{Heads: []string{tail.last.Hash}}}, nil},
		"past the head":     {tail.String(), ExportOptions{Source: Options{Heads: []string{tail.last.PreviousHash}}}, apir.ErrUnvouched},
		"another's trail":   {forged(2).signed(otherKey).String(), ExportOptions{}, apir.ErrUnknownKey},
		"a trusted other's": {forged(2).signed(otherKey).String(), ExportOptions{Source: Options{PublicKey: otherKey.Public().(ed25519.PublicKey)}}, nil},
		"edited":            {swap(forged(900).signed(testKey).String(), "inv_800", "inv_0"), ExportOptions{}, apir.ErrTampered},
	} {
		var out strings.Builder
		c.opts.Signer, c.opts.Exporter = testKey, clerk
		err := Export(t.Context(), &out, strings.NewReader(c.trail), c.opts)
		if verdict := verify(t, out.String(), pinned).Verdict; !errors.Is(err, c.want) || (verdict == apir.Verified) != (err == nil) {
			t.Errorf("%s: error %v, and the export is %v", name, err, verdict)
		}
	}
	for _, opts := range []ExportOptions{{}, {Exporter: clerk, Since: noon, Until: noon}, {Exporter: clerk, Until: noon}} {
		if err := Export(t.Context(), io.Discard, strings.NewReader(tail.String()), opts); err == nil {
			t.Errorf("exported with %+v", opts)
		}
	}
}

func TestManifestIsVerifiedOnlyIfSigned(t *testing.T) {
	trail, _ := written()
	for _, opts := range []ExportOptions{{}, {Signer: otherKey, Source: pinned}, {Signer: testKey}} {
		signed := opts.Signer != nil && opts.Source.PublicKey == nil
		opts.Omissions = []string{"evidence files"}
		r := verify(t, exported(trail, opts), pinned)
		expect(t, r, apir.Verified, "")
		records, omissions := r.Facts[0], r.Facts[len(r.Facts)-1]
		if !records.Verified || omissions != (apir.Fact{Name: "Known omissions", Value: "evidence files", Verified: signed}) || noted(r, "manifest_not_vouched") == signed {
			t.Errorf("signed %v: facts %v, notes %v", signed, r.Facts, r.Notes)
		}
	}
}

// Whatever span is asked for, the export of a sound trail verifies.
func TestEveryWindowVerifies(t *testing.T) {
	var out strings.Builder
	minute := 0
	w := must(NewWriter(&out, "payables-1", WriterOptions{Signer: testKey}))
	add := func(r Record) Record {
		minute++
		r.RecordedAt = noon.Add(time.Duration(minute) * 20 * time.Minute)
		return must(w.Append(t.Context(), r))
	}
	add(payment(1, Approved))
	add(byReference(1, Reserved))
	doomed := add(payment(1, Unknown))
	add(payment(1, Accepted)) // after the approval's expiry
	add(payment(1, Completed))
	add(tombstone(doomed))
	add(lookup(0))
	must(w.Checkpoint())
	for _, trail := range []string{out.String(), redacted(out.String())} {
		for first := 1; first <= minute; first++ {
			for end := first + 2; end <= minute+2; end++ {
				at := func(n int) time.Time { return noon.Add(time.Duration(n) * 20 * time.Minute) }
				r := verify(t, exported(trail, ExportOptions{Signer: testKey, Since: at(first), Until: at(end)}), pinned)
				if expect(t, r, apir.Verified, ""); r.Chains[0].Last < int64(min(end-1, minute)) {
					t.Errorf("from %d until %d: %+v", first, end, r.Chains[0])
				}
			}
		}
	}
}

func TestRedactRemovesOnlyWhatIsDoomed(t *testing.T) {
	f := forged(2)
	records := recordsOf(f.String())
	evidence := tombstone(records[0])
	evidence.EventType, evidence.Tombstone.Field, evidence.Tombstone.EvidenceRef = tombstoneEvent, "", "evidence://scan/1"
	f.with(evidence).bury(records[1])
	f.bury(f.last).signed(testKey)

	once := redacted(f.String())
	r := verify(t, once, pinned)
	if expect(t, r, apir.Verified, ""); !noted(r, "records_removed") || strings.Contains(once, "inv_2") || without(once, 1) != without(f.String(), 1) || redacted(once) != once {
		t.Errorf("redacted to\n%s", once)
	}
	// A tombstone for evidence does not explain a missing record.
	expect(t, verify(t, f.stubbed(0, records[0].Ref()).String(), Options{}), apir.Failed, "unexplained_removal")

	var out strings.Builder
	forgedTail := forged(2).signed(testKey).bury(records[0]).String()
	for _, opts := range []Options{pinned, {Heads: []string{records[1].Hash}}} {
		if _, err := Redact(t.Context(), &out, strings.NewReader(forgedTail), opts); !errors.Is(err, apir.ErrUnvouched) || out.Len() > 0 {
			t.Errorf("under a tombstone that nothing vouches for: %v, wrote %d bytes", err, out.Len())
		}
	}
}

package aat

import (
	"bytes"
	"errors"
	"io"
	"math/big"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/apir/apir"
	"github.com/apir/apir/internal/canon"
)

// content is what a reader of the file would be told: each record's canonical
// text or, if it is removed, its hash.
func content(text string) (list []string) {
	for _, r := range recordsOf(text) {
		item := r.Hash
		if !r.Removed {
			item += string(must(canon.JCS.Append(nil, must(canon.Parse(must(r.MarshalJSON()))))))
		}
		list = append(list, item)
	}
	return list
}

// isOriginal reports whether got starts with the records of want, apart from
// the one, if any, that the true trail's tombstone lets be removed.
func isOriginal(got, want []string, removable string) bool {
	return len(got) >= len(want) && slices.EqualFunc(got[:len(want)], want, func(g, w string) bool {
		return g == w || g == removable && strings.HasPrefix(w, g)
	})
}

// mutate makes one change that needs no key.
func mutate(rng *rand.Rand, lines []string) []string {
	lines = slices.Clone(lines)
	i, j := rng.IntN(len(lines)), rng.IntN(len(lines))
	switch rng.IntN(7) {
	case 0:
		return slices.Delete(lines, min(i, j), max(i, j))
	case 1:
		return slices.Insert(lines, i, lines[j])
	case 2:
		lines[i], lines[j] = lines[j], lines[i]
	case 3, 4:
		const alphabet = `0123456789abcdef"{}[],:- Z`
		at := rng.IntN(len(lines[i]))
		lines[i] = lines[i][:at] + string(alphabet[rng.IntN(len(alphabet))]) + lines[i][at+1:]
	case 5: // remove a record, and explain that at the end
		var r, last Record
		if r.UnmarshalJSON([]byte(lines[i])) == nil && last.UnmarshalJSON([]byte(lines[max(0, len(lines)-2)])) == nil {
			return (&forge{lines, last}).stubbed(i, r.Ref()).bury(r).lines
		}
	case 6: // rewrite from a record on, under another key
		var r Record
		if r.UnmarshalJSON([]byte(lines[i])) == nil && r.Hash != "" {
			return (&forge{lines[:i+1], r}).with(lookup(j)).signed(otherKey).lines
		}
	}
	return lines
}

func TestNoForgeryStaysVerified(t *testing.T) {
	trail, last := written()
	want, rng := content(trail), rand.New(rand.NewPCG(7, 512))
	head := Options{Heads: []string{last.Hash}}
	failed := 0
	for _, text := range []string{trail, redacted(trail), exported(trail, ExportOptions{Signer: testKey})} {
		for range 300 {
			lines := split(text)
			for range 1 + rng.IntN(3) {
				lines = mutate(rng, lines)
			}
			changed := join(lines)
			if r := verify(t, changed, head); r.Verdict != apir.Verified {
				failed++
			} else if !isOriginal(content(changed), want, last.Tombstone.Record.Hash) {
				t.Fatalf("Verified under the head:\n%s", changed)
			}
			// A key cannot show a tail cut at a checkpoint, but allows nothing more.
			if verify(t, changed, pinned).Verdict == apir.Verified && !isSigned(content(changed), want, last) {
				t.Fatalf("Verified under the key:\n%s", changed)
			}
		}
	}
	if failed < 600 {
		t.Errorf("only %d changes had any effect", failed)
	}
}

func isSigned(got, want []string, last Record) bool {
	const firstSegment = 5
	return len(got) == len(want) && isOriginal(got, want, last.Tombstone.Record.Hash) || slices.Equal(got, want[:firstSegment])
}

// FuzzVerify checks that a saved head admits no other records, and that what
// is Consistent can be read, exported and redacted.
func FuzzVerify(f *testing.F) {
	for _, v := range published() {
		f.Add(v.text)
	}
	trail, last := written()
	want := content(trail)
	f.Fuzz(func(t *testing.T, text string) {
		if verify(t, text, Options{Heads: []string{last.Hash}}).Verdict == apir.Verified && !isOriginal(content(text), want, last.Tombstone.Record.Hash) {
			t.Fatal("a forgery is Verified")
		}
		if verify(t, text, Options{}).Verdict == apir.Failed {
			for _, err := range Records(t.Context(), strings.NewReader(text)) {
				if _, ok := errors.AsType[*apir.Error](err); err != nil && !ok {
					t.Fatalf("bad input gives a plain error: %v", err)
				}
			}
			return
		}
		export := exported(text, ExportOptions{})
		expect(t, verify(t, export, Options{}), apir.Consistent, "")
		expect(t, verify(t, redacted(text), Options{}), apir.Consistent, "")
		if !slices.Equal(content(export), content(text)) {
			t.Fatal("the export has other records")
		}
	})
}

// FuzzAppend reaches the rules behind the hashes: whatever the Writer takes
// must verify, and be readable.
func FuzzAppend(f *testing.F) {
	for _, v := range published() {
		f.Add([]byte(v.text))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		var out strings.Builder
		w, n := must(NewWriter(&out, "payables-1", WriterOptions{Now: clock})), 0
		for line := range bytes.Lines(data) {
			var r Record
			if r.UnmarshalJSON(line) != nil {
				continue
			}
			if _, err := w.Append(t.Context(), r); err == nil {
				n++
			}
		}
		if n == 0 {
			return
		}
		expect(t, verify(t, out.String(), Options{}), apir.Consistent, "")
		if _, err := Resume(t.Context(), io.Discard, strings.NewReader(out.String()), WriterOptions{}); err != nil || len(recordsOf(out.String())) != n {
			t.Fatalf("the %d records cannot be read back: %v", n, err)
		}
	})
}

// FuzzNumber compares with exact arithmetic whether rounding is noticed.
func FuzzNumber(f *testing.F) {
	for _, seed := range []string{"0", "-0.0", "4.50", "1e21", "100.001e2", "9007199254740993", "0.10000000000000001", "1e-400"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		v, err := canon.Parse([]byte(text))
		if e := strings.IndexAny(text, "eE"); err != nil || v.Kind() != '0' || e >= 0 && len(text)-e > 6 {
			return
		}
		out, err := canon.JCS.Append(nil, v)
		if err != nil {
			return
		}
		read, _ := new(big.Rat).SetString(string(v.Number()))
		hashed, _ := new(big.Rat).SetString(string(out))
		if _, err := appendExact(nil, v.Number()); (err == nil) != (read.Cmp(hashed) == 0) {
			t.Fatalf("%s is hashed as %s, with error %v", text, out, err)
		}
	})
}

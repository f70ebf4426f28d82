package korg_test

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/apir/apir"
	"github.com/apir/apir/korg"
)

// A genuine file is one that something trusted vouches for to its last event.
type genuine struct {
	file   string
	opts   korg.Options
	mayCut bool // keys alone do not show that the newest events are gone
}

func genuineFiles(calls []korg.Call) []genuine {
	plain, hashes := write(noKeys, calls...)
	keyed, _ := write(korg.WriterOptions{HMACKey: secret}, calls...)
	signed, _ := write(korg.WriterOptions{SigningKey: key}, calls...)
	head, pin := korg.Options{Heads: hashes[len(hashes)-1:]}, korg.Options{PublicKey: public}
	return []genuine{
		{plain, head, false},
		{asArray(plain), head, false},
		{keyed, korg.Options{HMACKey: secret}, true},
		{signed, pin, true},
		{receiptOf(plain, korg.ReceiptOptions{SigningKey: key}), pin, false},
		{certificateOf(plain, korg.Anchor{SeqID: 1, EntryHash: hashes[0]}), pin, false},
	}
}

// vouched lists what a report calls verified: the hashed content of the events
// that it vouches for, and then what it says an issuer stated.
func vouched(t *testing.T, file string, r *apir.Report) (content []string, stated string) {
	for _, e := range events(t, file) {
		if r.Chains[0].Vouched.Contains(e.Number) {
			content = append(content, sortMembers(set(string(e.JSON), "event_sig", "")))
		}
	}
	for _, f := range r.Facts {
		if f.Verified && f.Name != "Events" && f.Name != "Tip" {
			stated += fmt.Sprint(f)
		}
	}
	return content, stated
}

// checkCopy fails if copied is Verified for anything that g does not say.
func (g genuine) checkCopy(t *testing.T, copied string) {
	r := verify(t, copied, g.opts)
	if r.Verdict != apir.Verified {
		return
	}
	want, wantStated := vouched(t, g.file, verify(t, g.file, g.opts))
	got, gotStated := vouched(t, copied, r)
	if g.mayCut && len(got) < len(want) {
		want = want[:len(got)]
	}
	if len(got) == 0 || !slices.Equal(got, want) || !strings.Contains(wantStated, gotStated) {
		t.Fatalf("a forgery is Verified:\n%s\nthe original:\n%s", copied, g.file)
	}
}

func TestNoForgeryIsVerified(t *testing.T) {
	random := rand.New(rand.NewPCG(5, 7))
	for round := range 12 {
		calls := make([]korg.Call, 2+random.IntN(4))
		for i := range calls {
			calls[i] = anyCall.Example(10*round + i)
		}
		for _, g := range genuineFiles(calls) {
			if got := outcome(verify(t, g.file, g.opts)); got != "Verified" {
				t.Fatalf("the original is %s", got)
			}
			for range 60 {
				g.checkCopy(t, damage(random, g.file))
			}
		}
	}
}

// damage changes a byte, or deletes, repeats, moves or cuts off lines.
func damage(random *rand.Rand, file string) string {
	l, at := lines(file), random.IntN(len(file))
	i, j := random.IntN(len(l)), random.IntN(len(l))
	switch random.IntN(8) {
	case 0:
		l = slices.Delete(l, i, i+1)
	case 1:
		l = slices.Insert(l, i, l[j])
	case 2:
		l[i], l[j] = l[j], l[i]
	case 3:
		l = l[:i]
	case 4:
		return file[:at] + file[at+1:]
	default:
		return file[:at] + string(file[at]^1<<random.IntN(7)) + file[at+1:]
	}
	return strings.Join(l, "")
}

// A capable forger computes every hash again, and signs with a key of their own.
func TestNoRewriteIsVerified(t *testing.T) {
	calls := awkward()
	for i := range calls {
		changed := slices.Clone(calls)
		changed[i].Success = !changed[i].Success
		for _, rewrite := range [][]korg.Call{changed, slices.Insert(slices.Clone(calls), i, anyTool)} {
			plain, _ := write(noKeys, rewrite...)
			resigned, _ := write(korg.WriterOptions{SigningKey: otherKey}, rewrite...)
			rekeyed, _ := write(korg.WriterOptions{HMACKey: []byte("guess")}, rewrite...)
			receipt := receiptOf(plain, korg.ReceiptOptions{SigningKey: otherKey})
			misnamed := replace(receipt, fmt.Sprintf("%x", []byte(otherPublic)), fmt.Sprintf("%x", []byte(public)))
			for _, g := range genuineFiles(calls) {
				forgeries := []string{plain, resigned, rekeyed, receipt, misnamed}
				if strings.HasPrefix(g.file, `{"schema"`) {
					forgeries = append(forgeries, set(g.file, "events", asArray(plain)))
				}
				for _, forged := range forgeries {
					if got := verify(t, forged, g.opts); got.Verdict != apir.Failed {
						t.Errorf("%v under %v:\n%s", got.Verdict, g.opts, forged)
					}
				}
			}
		}
	}
}

// FuzzVerify checks that no input panics, that the iterator agrees with the
// report, and that nothing but the genuine content is ever Verified.
func FuzzVerify(f *testing.F) {
	files := genuineFiles(awkward())
	for i, g := range files {
		f.Add(g.file, uint8(i))
	}
	f.Add(indent(files[5].file), uint8(5))
	f.Fuzz(func(t *testing.T, file string, which uint8) {
		g := files[int(which)%len(files)]
		if r := verify(t, file, g.opts); g.opts.PublicKey != nil && r.Verdict == apir.Verified {
			// The one key signed all three kinds, so any of them is genuine.
			g = map[string]genuine{"ledger": files[3], "receipt": files[4], "certificate": files[5]}[r.Facts[0].Value]
		}
		g.checkCopy(t, file)
		if r := verify(t, file, none); r.Verdict == apir.Verified {
			t.Fatal("Verified with nothing trusted")
		} else if r.Verdict == apir.Consistent {
			all, c := events(t, file), r.Chains[0]
			if last := all[len(all)-1]; int64(len(all)) != c.Entries || all[0].Number != c.First || last.Number != c.Last || last.EntryHash != c.Head {
				t.Fatalf("the events differ from %+v", c)
			}
		}
	})
}

// FuzzWrite checks that whatever is written verifies, in all three kinds.
func FuzzWrite(f *testing.F) {
	f.Add("tool", []byte(`{"path":"é😀\u007f","n":[1.0,-0,1e400,9007199254740992]}`), true)
	f.Add("__proto__", []byte(`[[{}]]`), false)
	f.Fuzz(func(t *testing.T, tool string, args []byte, nested bool) {
		c := korg.Call{Agent: tool, Tool: tool, Args: jsontext.Value(args)}
		if nested {
			c.Metadata = &korg.Metadata{Tags: map[string]string{tool: tool}}
		}
		var out strings.Builder
		tip, err := must(korg.NewWriter(&out, noKeys)).Append(c)
		if err != nil {
			if out.Len() > 0 {
				t.Fatal("a refused call was written")
			}
			return
		}
		for _, file := range []string{out.String(), receiptOf(out.String(), korg.ReceiptOptions{}), certificateOf(out.String())} {
			if got := outcome(verify(t, file, korg.Options{Heads: []string{tip.Hash}})); got != "Verified" || events(t, file)[0].Tool != tool {
				t.Fatalf("%s: %s", got, file)
			}
		}
	})
}

// FuzzOpen checks that a file is either continued soundly or left alone, and
// that no byte of it is lost.
func FuzzOpen(f *testing.F) {
	ledger := chainOf(`{PREV,"seq_id":1}`, `{"metadata":{"emitted_at":{"physical":1}},PREV,"seq_id":2}`)
	for _, seed := range []string{ledger, ledger[:len(ledger)-1], ledger[:len(ledger)-9], "\ufeff" + ledger + "\x00"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, content string) {
		path := tempLedger(t, content)
		l, err := korg.Open(t.Context(), path, noKeys)
		if err != nil {
			if contents(path) != content {
				t.Fatalf("changed, with %v", err)
			}
			return
		}
		defer l.Close()
		tip := must(l.Append(t.Context(), anyTool))
		if got := outcome(verify(t, contents(path), korg.Options{Heads: []string{tip.Hash}})); got != "Verified" {
			t.Fatal(got)
		}
		for _, aside := range must(filepath.Glob(path + ".torn-*")) {
			content = strings.TrimSuffix(content, contents(aside))
		}
		if !strings.HasPrefix(contents(path), content) {
			t.Fatal("content was lost")
		}
	})
}

// FuzzReadAnchors checks that what is read can be written and read again.
func FuzzReadAnchors(f *testing.F) {
	f.Add([]byte(`{"seq_id":1,"entry_hash":"aa","anchor_kind":"git-tip","anchor_proof":{"repo":"r","commit":"c"}}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		anchors, err := korg.ReadAnchors(bytes.NewReader(data))
		if err != nil {
			return
		}
		var out bytes.Buffer
		if err := korg.WriteAnchors(&out, anchors...); err != nil || !slices.Equal(must(korg.ReadAnchors(&out)), anchors) {
			t.Fatalf("%v, %v", anchors, err)
		}
	})
}

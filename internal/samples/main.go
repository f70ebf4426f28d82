// Samples writes the inputs that docs/performance.md is measured on, about 4 GB
// of them, into the folder that its argument names.
package main

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"log"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"

	"github.com/go-json-experiment/json"

	"github.com/apir/apir"
	"github.com/apir/apir/aat"
	"github.com/apir/apir/apirtest"
	"github.com/apir/apir/decisionpassport"
	"github.com/apir/apir/internal/testenv"
	"github.com/apir/apir/internal/testexport"
	"github.com/apir/apir/korg"
)

// A shape is one kind of input.
type shape struct {
	name            string
	entries, agents int
	data            func(*rand.Rand) detail
}

var shapes = []shape{
	{"one", 1, 1, usual},
	{"usual", 200_000, 20, usual},
	{"8k", 20_000, 20, long},
	{"escapes", 100_000, 20, escaped},
	{"agents", 200_000, 10_000, usual},
	{"tenfold", 2_000_000, 20, usual},
}

// A detail is the structured data of one entry.
type detail struct {
	Tool     string `json:"tool"`
	Duration int    `json:"duration_ms"`
	Rows     []row  `json:"rows"`
}

type row struct {
	ID   uint32 `json:"id"`
	Note string `json:"note"`
}

func withRows(rng *rand.Rand, n int, words ...string) detail {
	d := detail{Tool: "orders.find", Duration: rng.IntN(5000)}
	for range n {
		var note strings.Builder
		for range 6 {
			note.WriteString(testenv.Pick(rng, words...))
		}
		d.Rows = append(d.Rows, row{rng.Uint32(), note.String()})
	}
	return d
}

var plain = []string{"parcel ", "lost ", "refund ", "café ", "order ", "sent ", "review "}

func usual(rng *rand.Rand) detail { return withRows(rng, rng.IntN(3), plain...) }
func long(rng *rand.Rand) detail  { return withRows(rng, 125, plain...) }
func escaped(rng *rand.Rand) detail {
	return withRows(rng, 8, "\n\t", `"\"`, "\x01\x1f", "😀\r", "注\\")
}

func must[T any](v T, err error) T { return testexport.Must(v, err) }

func main() {
	if len(os.Args) != 2 {
		log.Fatal("usage: go run ./internal/samples DIR")
	}
	must(0, os.MkdirAll(filepath.Join(os.Args[1], "small"), 0o777))
	must(0, os.Chdir(os.Args[1]))
	var roots []byte
	for _, s := range shapes {
		roots = append(roots, s.exports()...)
		if s.agents <= 20 {
			s.neighbours()
		}
	}
	must(0, os.WriteFile("roots.pem", roots, 0o666))
}

func create(name string, write func(io.Writer)) {
	f := must(os.Create(name))
	w := bufio.NewWriterSize(f, 1<<20)
	write(w)
	must(0, w.Flush())
	must(0, f.Close())
}

func hash(rng *rand.Rand) string { return apir.Hash(fmt.Sprint(rng.Uint64())).String() }

// exports writes the shape's exports, and returns the root of their authority.
func (s shape) exports() []byte {
	server, rng := apirtest.NewServer(), testenv.Rand()
	defer server.Close()
	var entries []apir.Entry
	for range s.entries {
		e := must(server.Append(apir.Entry{
			AgentID: fmt.Sprintf("0a9e0000-0000-4000-8000-%012d", rng.IntN(s.agents)), Type: "tool_call",
			InputHash: new(hash(rng)), OutputHash: new(hash(rng)), Summary: new(fmt.Sprint("Looked up order ", rng.Uint32())),
			Data: must(json.Marshal(s.data(rng))),
		}))
		if s.name == "usual" {
			entries = append(entries, e)
		}
	}
	must(0, server.Stamp())
	create("export-"+s.name+".zip", func(w io.Writer) { must(0, server.Export(w, apirtest.ExportOptions{})) })

	switch s.name {
	case "one":
		small := must(os.ReadFile("export-one.zip"))
		for i := range 10_000 {
			must(0, os.WriteFile(fmt.Sprintf("small/%05d.zip", i), small, 0o666))
		}
	case "usual":
		files := testexport.From(server, apirtest.ExportOptions{})
		tampered := files.With("events.json", strings.ReplaceAll(files["events.json"], "Looked up", "Looked at")).Relist()
		must(0, os.WriteFile("export-tampered.zip", tampered.Zip(), 0o666))
		rng.Shuffle(len(entries), func(i, j int) { entries[i], entries[j] = entries[j], entries[i] })
		must(0, os.WriteFile("export-shuffled.zip", files.WithEntries(entries).Zip(), 0o666))
	}
	return server.Authority.RootPEM()
}

// neighbours writes the shape in the three other formats, at half the length
// for the two whose records are longer.
func (s shape) neighbours() {
	rng, half := testenv.Rand(), (s.entries+1)/2
	create("korg-"+s.name+".jsonl", func(w io.Writer) {
		ledger := must(korg.NewWriter(w, korg.WriterOptions{}))
		for i := range s.entries {
			must(ledger.Append(korg.Call{Agent: "refunds", Tool: "orders.find", Args: s.data(rng), Success: true, TriggeredBy: int64(i)}))
		}
	})
	create("bundle-"+s.name+".json", func(w io.Writer) {
		bundle := decisionpassport.NewBundle("refunds")
		for range half {
			must(bundle.Append(decisionpassport.Entry{
				ActorID: "refunds", ActorType: "ai_agent", ActionType: decisionpassport.AIRecommendation, Payload: s.data(rng),
			}))
		}
		must(0, bundle.Write(w))
	})
	create("aat-"+s.name+".jsonl", func(w io.Writer) {
		trail := must(aat.NewWriter(w, "refunds", aat.WriterOptions{}))
		for range half {
			must(trail.Append(context.Background(), aat.Record{
				EventType: "lookup.v1", Actor: aat.Identity{Type: "agent", ID: "refunds"}, Extra: must(json.Marshal(s.data(rng))),
			}))
		}
	})
	if s.name == "usual" {
		for _, name := range []string{"korg-usual.jsonl", "bundle-usual.json", "aat-usual.jsonl"} {
			text := strings.ReplaceAll(string(must(os.ReadFile(name))), "orders.find", "orders.drop")
			must(0, os.WriteFile(strings.Replace(name, "usual", "tampered", 1), []byte(text), 0o666))
		}
	}
}

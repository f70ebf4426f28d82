package korg_test

import (
	"bytes"
	"encoding/hex"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/apir/apir"
	"github.com/apir/apir/internal/testenv"
	"github.com/apir/apir/korg"
)

func TestConformance(t *testing.T) {
	table, err := os.ReadFile(testenv.Conformance(t, "korg", "expected.tsv"))
	if err != nil {
		t.Fatal(err)
	}
	for _, row := range strings.Split(strings.TrimSpace(string(table)), "\n")[1:] {
		cols := strings.Split(row, "\t")
		file, args, verdict, detail := cols[0], strings.Fields(cols[1]), cols[2], cols[3]
		t.Run(file+" "+cols[1], func(t *testing.T) {
			var opts korg.Options
			for i, arg := range args {
				switch arg {
				case "--hmac-key":
					opts.HMACKey = []byte(args[i+1])
				case "--pubkey":
					opts.PublicKey, _ = hex.DecodeString(args[i+1])
				}
			}
			data, err := os.ReadFile(testenv.Conformance(t, "korg", file))
			if err != nil {
				t.Fatal(err)
			}
			report, err := korg.Verify(t.Context(), bytes.NewReader(data), opts)
			if (err == nil) != (verdict != "fail") {
				t.Fatalf("want %s, got %v", verdict, err)
			}
			got := "-"
			if err == nil {
				got = report.Chains[0].Head
				if keyed := opts.HMACKey != nil || opts.PublicKey != nil; keyed != (report.Verdict == apir.Verified) {
					t.Errorf("verdict %v", report.Verdict)
				}
			} else if seq := report.Findings[0].Sequence; seq != nil {
				got = fmt.Sprint(*seq)
			}
			if got != detail {
				t.Errorf("got %s, want %s", got, detail)
			}
		})
	}
}

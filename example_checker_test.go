package apir_test

import (
	"fmt"
	"log"
	"os"

	"github.com/apir/apir"
	"github.com/apir/apir/check"
)

// A checker for a format of your own: lines of JSON, each stored with the hash
// of the hash before it and its own canonical text.
func ExampleReport() {
	type line struct{ JSON, Hash string }

	verify := func(lines []line, savedHead string) (*apir.Report, error) {
		report := &apir.Report{
			Format: "visits", Summary: fmt.Sprintf("A list of %d visits.", len(lines)),
			Proved: []string{"Each line gives its stored hash."},
		}
		head := ""
		for i, l := range lines {
			place := fmt.Sprint("line ", i+1)
			if text, err := apir.CanonicalJSON([]byte(l.JSON)); err != nil {
				if err := report.AddError(place, err); err != nil {
					return nil, err // says nothing about the record
				}
			} else if apir.Hash(head+string(text)).String() != l.Hash {
				report.Add(apir.Finding{Code: "hash_mismatch", Class: apir.ErrTampered, Place: place, Message: "the line was changed"})
			}
			head = l.Hash
		}
		if savedHead != "" && savedHead != head {
			report.Add(apir.Finding{Code: "other_head", Class: apir.ErrMismatch, Message: "it does not end at the saved head"})
		}
		return report, report.Conclude(savedHead != "")
	}

	first := apir.Hash(`{"door": 1}`).String()
	head := apir.Hash(first + `{"door": 2}`).String()
	lines := []line{{`{"door":1}`, first}, {`{"door":2}`, head}}
	for _, saved := range []string{"", head} {
		report, err := verify(lines, saved)
		fmt.Println(report.Verdict, err)
	}

	lines[0].JSON = `{"door":7}`
	report, _ := verify(lines, head)
	batch := check.Batch{Results: []check.Result{{Name: "visits.jsonl", Report: report}}}
	if err := batch.WriteText(os.Stdout, false); err != nil { // or WriteHTML
		log.Fatal(err)
	}
	// Output:
	// Consistent <nil>
	// Verified <nil>
	// Failed: visits.jsonl
	// A list of 2 visits.
	//
	// Findings
	//   - line 1: the line was changed [hash_mismatch]
	//
	// What to do
	//   - Do not rely on this copy. Get a fresh one from its source; if that fails too, ask its owner to explain the change.
}

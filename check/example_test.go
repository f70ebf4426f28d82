package check_test

import (
	"context"
	"errors"
	"fmt"
	"log"

	"github.com/apir/apir"
	"github.com/apir/apir/check"
)

func ExampleVerify() {
	result, err := check.Verify(context.Background(), check.Path("../testdata/vectors/korg.jsonl"), check.Options{})
	if result.Report == nil {
		log.Fatal(err)
	}
	fmt.Println(result.Report.Format, result.Report.Verdict, errors.Is(err, apir.ErrUnvouched))
	// Output: korg Consistent true
}

func ExampleVerifyAll() {
	inputs := []check.Input{check.Path("../testdata/vectors/aat.jsonl"), check.Path("../testdata/vectors/bundle-edited.json")}
	batch, err := check.VerifyAll(context.Background(), inputs, check.Options{})
	summary := batch.Summary()
	fmt.Println(summary.Consistent, "consistent,", summary.Failed, "failed:", errors.Is(err, apir.ErrTampered))
	// Output: 1 consistent, 1 failed: true
}

func ExampleList() {
	listing, err := check.List(context.Background(), check.Path("../testdata/vectors/entries.jsonl"), check.Options{},
		check.Filter{Types: []string{"decision"}})
	if !errors.Is(err, apir.ErrUnvouched) {
		log.Fatal(err)
	}
	for _, e := range listing.Entries {
		fmt.Println(e.Sequence, e.State, e.Summary)
	}
	// Output: 3 unvouched Approved the refund
}

func ExampleDiff() {
	d, err := check.Diff(context.Background(),
		check.Path("../testdata/vectors/korg.jsonl"), check.Path("../testdata/vectors/korg-edited.jsonl"), check.Options{})
	if d == nil {
		log.Fatal(err)
	}
	change := d.Chains[0].Fields[0]
	fmt.Println(d.Relation, change.Sequence, change.Field, change.A, change.B)
	// Output: diverges 1 tool_name "orders.find" "orders.drop"
}

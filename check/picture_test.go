package check

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/apir/apir"
)

// Each cell must be the gravest state of its entries, worked out one by one.
func TestCellsAgreeWithEachEntry(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 2000 {
		count := 1 + random.Int64N(300)
		first := []int64{0, 1, -7, math.MaxInt64 - count + 1}[random.IntN(4)]
		c := &apir.Chain{First: first, Last: first + (count - 1)}
		var each []state
		var loose apir.Ranges
		s := stateDated
		for i := range count {
			if random.IntN(12) == 0 {
				s = state(random.IntN(int(stateCount)))
			}
			each = append(each, s)
			for _, rs := range [][]*apir.Ranges{
				stateDated: {&c.Dated, &c.Vouched}, stateVouched: {&c.Vouched}, stateUndated: {&loose}, stateMissing: {&c.Missing},
				stateRepeated: {&c.Repeated, &loose}, stateUnlinked: {&c.BrokenLinks, &c.Dated, &c.Vouched}, stateChanged: {&c.Tampered, &loose},
			}[s] {
				rs.Add(first+i, first+i)
			}
		}
		got := cells(c, 64)
		if len(got) != min(64, len(each)) {
			t.Fatalf("%d cells for %d entries", len(got), count)
		}
		for i, s := range got {
			if want := slices.Max(each[i*len(each)/len(got) : (i+1)*len(each)/len(got)]); s != want {
				t.Fatalf("cell %d of %+v is %v, want %v", i, c, looks[s], looks[want])
			}
		}
		if got := undated(c); !slices.Equal(got, loose) {
			t.Fatalf("undated(%+v) = %v, want %v", c, got, loose)
		}
	}
}

func TestOneBreakShowsInAnyChain(t *testing.T) {
	for _, span := range []apir.Range{{First: 1, Last: 1_000_000}, {First: 0, Last: math.MaxInt64}, {First: math.MinInt64, Last: math.MaxInt64}} {
		for cell, at := range map[int]int64{0: span.First, 50: span.First/2 + span.Last/2 + 10, barCells - 1: span.Last} {
			all := apir.Ranges{span}
			c := &apir.Chain{First: span.First, Last: span.Last, Dated: all, Vouched: all, BrokenLinks: apir.Ranges{{First: at, Last: at}}}
			marked := slices.DeleteFunc(bars(c), func(b bar) bool { return !b.Marked })
			if len(marked) != 1 || marked[0].Class != "unlinked" || marked[0].X != float32(cell) || marked[0].Width != 1 {
				t.Errorf("a break at %d of %v is drawn as %+v", at, span, marked)
			}
		}
	}
}

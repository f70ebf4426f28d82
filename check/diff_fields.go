package check

import (
	"github.com/apir/apir"
	"github.com/apir/apir/internal/canon"
)

// detailed returns the changed entries that are spelt out.
func (d *Difference) detailed() map[position]bool {
	wanted := map[position]bool{}
	for _, c := range d.Chains[:min(len(d.Chains), detailedChains)] {
		for _, n := range firstFew(c.Changed) {
			wanted[position{c.ID, n}] = true
		}
	}
	return wanted
}

func firstFew(ranges apir.Ranges) (few []int64) {
	for _, r := range ranges {
		for i := int64(0); i <= r.Last-r.First && len(few) < detailedEntries; i++ {
			few = append(few, r.First+i)
		}
	}
	return few
}

func (d *Difference) explain(a, b map[position]canon.Value) {
	for i := range d.Chains {
		c := &d.Chains[i]
		for _, n := range firstFew(c.Changed) {
			at := position{c.ID, n}
			c.Fields = append(c.Fields, changedFields(nil, FieldChange{Sequence: n}, a[at], b[at], 0)...)
		}
	}
}

// changedFields appends the members in which x and y differ, a few levels deep.
func changedFields(list []FieldChange, at FieldChange, x, y canon.Value, depth int) []FieldChange {
	if len(list) == detailedFields {
		return list
	}
	if x.Kind() != '{' || y.Kind() != '{' || depth == 8 {
		render := func(v canon.Value) string {
			if v.Kind() == 0 {
				return ""
			}
			text, _ := anyOrder.Append(nil, v) // this style refuses nothing
			return string(text)
		}
		if a, b := render(x), render(y); a != b {
			at.Field, at.A, at.B = canon.Clip(at.Field), canon.Clip(a), canon.Clip(b)
			return append(list, at)
		}
		return list
	}
	members := map[string][2]canon.Value{}
	var names []string
	for i, object := range []canon.Value{x, y} {
		for name, v := range object.Members() {
			pair, seen := members[string(name)]
			if !seen {
				names = append(names, string(name))
			}
			pair[i] = v
			members[string(name)] = pair
		}
	}
	for _, name := range names {
		within := FieldChange{Sequence: at.Sequence, Field: name}
		if depth > 0 {
			within.Field = at.Field + "." + name
		}
		list = changedFields(list, within, members[name][0], members[name][1], depth+1)
	}
	return list
}

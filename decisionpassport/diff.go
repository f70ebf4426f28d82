package decisionpassport

import (
	"bytes"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// A Comparison is how one bundle differs from another.
type Comparison struct {
	Identical bool     `json:"identical"`
	Summary   string   `json:"summary"`
	Changes   []Change `json:"findings"`
}

// A Change is one difference. Its strings can hold text from the bundles, so
// escape them before display.
type Change struct {
	// Kind is metadata_changed, manifest_changed, record_removed, record_added or
	// record_changed.
	Kind string `json:"kind"`
	// Path is, for example, manifest.chain_hash, records[2] or
	// records[id=…].payload.
	Path    string `json:"path"`
	Message string `json:"message"`
	// Before and After are the two values, nil where there is none. For a record
	// that was removed or added, the value is its id.
	Before jsontext.Value `json:"before,omitzero"`
	After  jsontext.Value `json:"after,omitzero"`
}

// Diff compares two bundles, pairing their records by id. It verifies neither.
//
// The changes that upstream reports come first, in its order. After them come
// those that it overlooks: records that changed places, members that the format
// does not define, and the claim, outcome, trail and status.
func Diff(a, b *Bundle) Comparison {
	var d differ
	d.compare("metadata_changed", "bundle_version", quote(a.Version), quote(b.Version))
	d.compare("metadata_changed", "exported_at_utc", quote(a.ExportedAt), quote(b.ExportedAt))
	ma, mb := &a.Manifest, &b.Manifest
	d.compare("manifest_changed", "manifest.chain_id", quote(ma.ChainID), quote(mb.ChainID))
	d.compare("manifest_changed", "manifest.record_count", number(ma.RecordCount), number(mb.RecordCount))
	d.compare("manifest_changed", "manifest.first_record_id", quote(ma.FirstRecordID), quote(mb.FirstRecordID))
	d.compare("manifest_changed", "manifest.last_record_id", quote(ma.LastRecordID), quote(mb.LastRecordID))
	d.compare("manifest_changed", "manifest.chain_hash", quote(ma.ChainHash), quote(mb.ChainHash))

	d.records(a.Records, b.Records)

	d.compare("metadata_changed", "runtime_claim", optional(a.Claim), optional(b.Claim))
	d.compare("metadata_changed", "outcome_binding", optional(a.Outcome), optional(b.Outcome))
	d.compare("metadata_changed", "decision_trail", optional(a.Trail), optional(b.Trail))
	d.compare("metadata_changed", "passport_status", optional(a.Status), optional(b.Status))
	d.compare("metadata_changed", "superseded_by_passport_id", optional(a.SupersededBy), optional(b.SupersededBy))
	return Comparison{Identical: len(d) == 0, Summary: d.summary(), Changes: d}
}

type differ []Change

func (d *differ) compare(kind, path string, before, after jsontext.Value) {
	if !bytes.Equal(before, after) {
		*d = append(*d, Change{kind, path, path + " differs", before, after})
	}
}

// diffOrder is the order in which upstream compares a record's members.
var diffOrder = []int{
	mChainID, mSequence, mTimestamp, mActorID, mActorType, mActionType, mPayloadHash, mPrevHash, mRecordHash, mPayload, mMetadata,
}

func (d *differ) records(a, b []Record) {
	// A repeated id pairs with its next use, so that no record goes uncompared.
	unpaired := make(map[string][]int, len(b))
	for j := range b {
		unpaired[b[j].ID] = append(unpaired[b[j].ID], j)
	}
	var changed, overlooked differ
	paired := make([]bool, len(b))
	latest := -1
	for i := range a {
		ra := &a[i]
		places := unpaired[ra.ID]
		if len(places) == 0 {
			*d = append(*d, Change{"record_removed", recordPath(ra), describeOnly(ra, "first"), quote(ra.ID), nil})
			continue
		}
		j := places[0]
		unpaired[ra.ID], paired[j] = places[1:], true

		path := "records[id=" + strings.ToValidUTF8(ra.ID, "\uFFFD") + "]"
		if j < latest {
			overlooked = append(overlooked, Change{"record_changed", path, path + " has moved up", number(int64(i)), number(int64(j))})
		}
		latest = max(latest, j)
		if reflect.DeepEqual(ra, &b[j]) {
			continue
		}
		before, after := ra.values(), b[j].values()
		for _, m := range diffOrder {
			if m == mMetadata && isNull(before[m]) && isNull(after[m]) {
				overlooked.compare("record_changed", path+".metadata", before[m], after[m])
			} else {
				changed.compare("record_changed", path+"."+memberNames[m], before[m], after[m])
			}
		}
		overlooked.compare("record_changed", path+".*", ra.Extra, b[j].Extra)
	}
	for j := range b {
		if !paired[j] {
			*d = append(*d, Change{"record_added", recordPath(&b[j]), describeOnly(&b[j], "second"), nil, quote(b[j].ID)})
		}
	}
	*d = slices.Concat(*d, changed, overlooked)
}

func recordPath(r *Record) string { return fmt.Sprintf("records[%d]", r.Sequence) }

func describeOnly(r *Record, which string) string {
	return fmt.Sprintf("record %d (%s) is only in the %s bundle", r.Sequence, clip(r.ID), which)
}

func isNull(v jsontext.Value) bool { return v == nil || v.Kind() == 'n' }

// optional returns the JSON of a member of the bundle, or nil if it is unset.
func optional[T comparable](v T) jsontext.Value {
	if v == *new(T) {
		return nil
	}
	out, err := json.Marshal(v, verbatim)
	if err != nil { // a payload that was set by hand, and is not JSON
		return quote(fmt.Sprint(v))
	}
	return out
}

func (d differ) summary() string {
	counts := map[string]int{}
	for _, c := range d {
		counts[c.Kind]++
	}
	var parts []string
	for _, part := range [][2]string{
		{"record_added", "records added"}, {"record_removed", "records removed"}, {"record_changed", "changes in records"},
		{"manifest_changed", "changes in the manifest"}, {"metadata_changed", "other changes"},
	} {
		if n := counts[part[0]]; n > 0 {
			parts = append(parts, fmt.Sprintf("%s: %d", part[1], n))
		}
	}
	if len(parts) == 0 {
		return "The bundles are identical."
	}
	return "The bundles differ (" + strings.Join(parts, "; ") + ")."
}

package decisionpassport_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/go-json-experiment/json/jsontext"

	dp "github.com/apir/apir/decisionpassport"
)

func TestDiff(t *testing.T) {
	for name, c := range map[string]struct {
		edit func(b *dp.Bundle)
		want string
	}{
		"nothing": {func(*dp.Bundle) {}, ""},
		"upstream's order": {func(b *dp.Bundle) {
			b.Records[0].Payload, b.Records[0].ActorID = jsontext.Value("{}"), "x"
			b.Records[1].Metadata = jsontext.Value("{}")
			b.Records[3].ID = "e"
			b.Manifest.RecordCount, b.ExportedAt = 5, ""
		}, "metadata_changed exported_at_utc; manifest_changed manifest.record_count; record_removed records[3]; record_added records[3]; " +
			"record_changed records[id=a].actor_id; record_changed records[id=a].payload; record_changed records[id=b].metadata"},
		"moved":          {func(b *dp.Bundle) { b.Records[1], b.Records[2] = b.Records[2], b.Records[1] }, "record_changed records[id=c]"},
		"repeated id":    {func(b *dp.Bundle) { b.Records = append(b.Records, b.Records[1]) }, "record_added records[1]"},
		"unknown member": {func(b *dp.Bundle) { b.Records[1].Extra = jsontext.Value(`{"x":1}`) }, "record_changed records[id=b].*"},
		"null metadata":  {func(b *dp.Bundle) { b.Records[1].Metadata = jsontext.Value("null") }, "record_changed records[id=b].metadata"},
		"under no hash": {func(b *dp.Bundle) {
			b.Claim.Status, b.Outcome, b.Trail.ID, b.Status, b.SupersededBy = "REVOKED", nil, "", "", new("")
		}, "metadata_changed runtime_claim; metadata_changed outcome_binding; metadata_changed decision_trail; " +
			"metadata_changed passport_status; metadata_changed superseded_by_passport_id"},
	} {
		a, b := readBundle(t, golden(t)), readBundle(t, golden(t))
		for i, id := range []string{"a", "b", "c", "d"} {
			a.Records[i].ID, b.Records[i].ID = id, id
		}
		c.edit(b)
		diff := dp.Diff(a, b)
		var got []string
		for _, change := range diff.Changes {
			got = append(got, change.Kind+" "+change.Path)
			if slices.Equal(change.Before, change.After) {
				t.Errorf("%s: no difference shows in %+v", name, change)
			}
		}
		if got := strings.Join(got, "; "); got != c.want || diff.Identical != (got == "") {
			t.Errorf("%s: %s\ngot  %s\nwant %s", name, diff.Summary, got, c.want)
		}
	}
}

package aat

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/google/go-cmp/cmp"
	"golang.org/x/text/encoding/unicode"

	"github.com/apir/apir"
)

func TestRecordsAsOthersWriteThem(t *testing.T) {
	for name, edits := range map[string][]string{
		"null parts":         {`"task":{}`, `"task":null`, `"evidence_refs":[]`, `"evidence_refs":null`},
		"absent parts":       {`"task":{},`, "", `"approval":null,`, "", `"on_behalf_of":{},`, ""},
		"empty approval":     {`"approval":null`, `"approval":{}`},
		"empty action":       {`{"operation":"invoice.read","target":{"id":"inv_1"}}`, `{}`},
		"null member":        {`"state"`, `"error_code":null,"state"`},
		"evidence objects":   {`"evidence_refs":[]`, `"evidence_refs":[{"uri":"a"},"b",null]`},
		"offset and nanos":   {":00Z", ":00.123456789-03:30"},
		"numbered from zero": {`"sequence":1`, `"sequence":0`},
		"own state":          {"completed", "done"},
		"snake case":         {"invoice.read", "read_invoice"},
		"sha256 digest":      {`"operation"`, `"parameters_digest":"sha256:` + genesis[:64] + `","operation"`},
		"own correction":     {`{`, `{"correction":"yes","Hash":1,`},
	} {
		t.Run(name, func(t *testing.T) {
			f := forged(0).edited(lookup(1), edits...)
			expect(t, verify(t, f.String(), Options{Heads: []string{strings.ToUpper(f.last.Hash)}}), apir.Verified, "")
			if again := must(recordsOf(f.String())[0].MarshalJSON()); string(again) != f.lines[0] {
				t.Errorf("marshalled again as\n%s\nwant\n%s", again, f.lines[0])
			}
		})
	}
}

func TestTimes(t *testing.T) {
	for _, text := range []string{
		"", "2026-03-02", "2026-03-02 12:00:00Z", "2026-03-02T1:00:00.0Z", "2026-03-02T12:00:00,5Z", "2026-03-02T12:00:00.Z",
		"2026-02-30T12:00:00Z", "2026-03-02T12:00:00+24:00", "2026-03-02T12:00:00+01:60", "2026-03-02T12:00:00+0100",
	} {
		r := verify(t, forged(0).edited(lookup(0), "2026-03-02T12:00:00Z", text).String(), Options{})
		expect(t, r, apir.Failed, "invalid_timestamp")
	}
	r := verify(t, forged(0).with(lookup(10), lookup(5), lookup(-1)).String(), Options{})
	if expect(t, r, apir.Consistent, ""); r.Notes[0].Code != "clock_skew" || *r.Notes[0].Sequence != 3 {
		t.Errorf("notes: %+v", r.Notes)
	}
}

func TestNumbers(t *testing.T) {
	for number, want := range map[string]string{
		"9007199254740992": "", "-0.0": "", "4.50": "", "1E30": "", "1000000000000000000000": "", "9223372036854776000": "", "0e999": "",
		"0.10000000000000001": "rounded_number", "1e-400": "rounded_number", "5.0000000000000000001": "rounded_number",
		"9007199254740993": "unsafe_number", "-9007199254740993.0": "unsafe_number", "9.007199254740993e15": "unsafe_number",
		"9223372036854775808": "unsafe_number", "[0.10000000000000001,9007199254740993]": "unsafe_number",
	} {
		r := verify(t, forged(0).edited(lookup(1), `{`, `{"n":`+number+`,`).String(), Options{})
		got := codes(r.Findings)
		if noted(r, "rounded_number") {
			got += "rounded_number"
		}
		if got != want {
			t.Errorf("%s gives %q, want %q", number, got, want)
		}
	}
	if _, err := Digest(map[string]int64{"account": 1<<53 + 1}); err == nil || strings.Contains(err.Error(), "993") {
		t.Errorf("Digest of an unsafe integer: %v", err)
	}
	sum := hashText([]byte(`{"a":1,"b":2}`))
	if got := must(Digest(jsontext.Value(`{"b":2.0, "a":1}`))); got != "sha512:"+string(sum[:]) {
		t.Errorf("Digest is %s", got)
	}
}

func TestApprovalHistory(t *testing.T) {
	late := func(r Record) Record { r.RecordedAt = noon.Add(2 * time.Hour); return r }
	with := func(r Record, change func(*Record)) Record { change(&r); return r }
	p := func(s State) Record { return payment(1, s) }
	revoked := with(p(Denied), func(r *Record) { r.Approval.Decision = "revoked" })
	for name, c := range map[string]struct {
		records []Record
		want    string
	}{
		"every stage":         {[]Record{p(Proposed), p(Approved), p(Reserved), p(Accepted), p(Unknown), p(Completed), p(Verified)}, ""},
		"lost answer":         {[]Record{p(Reserved), p(Unknown), late(p(Accepted)), late(p(Completed))}, ""},
		"result after expiry": {[]Record{p(Accepted), late(p(Verified))}, ""},
		"at expiry":           {[]Record{with(p(Completed), func(r *Record) { r.RecordedAt = r.Approval.ExpiresAt })}, ""},
		"replay denied":       {[]Record{p(Completed), late(p(Denied))}, ""},
		"pending at first":    {[]Record{with(p(Proposed), func(r *Record) { r.Approval.Decision = "pending" }), p(Completed)}, ""},
		"sent after expiry":   {[]Record{p(Reserved), late(p(Accepted))}, "approval_expired"},
		"expiry left out":     {[]Record{p(Approved), late(byReference(1, Completed))}, "approval_expired"},
		"expiry extended":     {[]Record{p(Approved), with(p(Completed), func(r *Record) { r.Approval.ExpiresAt = noon.Add(9 * time.Hour) })}, "approval_changed"},
		"same record twice":   {[]Record{p(Verified), p(Verified)}, "approval_reused"},
		"retry after failure": {[]Record{p(Failed), p(Completed)}, "approval_reused"},
		"reserved again":      {[]Record{p(Unknown), p(Reserved)}, "approval_reused"},
		"second use":          {[]Record{with(p(Completed), func(r *Record) { r.Approval.Use = 2 })}, "approval_reused"},
		"revoked":             {[]Record{p(Approved), revoked, p(Completed)}, "approval_not_granted"},
		"revoked when held":   {[]Record{p(Reserved), revoked, p(Accepted)}, "approval_not_granted"},
		"decided afterwards":  {[]Record{with(p(Completed), func(r *Record) { r.Approval.DecidedAt = noon.Add(6 * time.Minute) })}, "approval_not_granted"},
		"no id":               {[]Record{with(p(Completed), func(r *Record) { r.Approval.ID = "" })}, "approval_not_granted"},
		"approval unbound":    {[]Record{with(p(Completed), func(r *Record) { r.Approval.ParametersDigest = "" })}, "approval_digest_mismatch"},
		"action unbound":      {[]Record{with(p(Completed), func(r *Record) { r.Action.ParametersDigest = "" })}, "approval_digest_mismatch"},
		"reference misused":   {[]Record{p(Approved), with(byReference(2, Completed), func(r *Record) { r.Approval.ID = "apr_1" })}, "approval_digest_mismatch"},
		"review skipped":      {[]Record{with(lookup(1), func(r *Record) { r.Authority.Decision = "review" })}, "obligation_unmet"},
		"unlisted state":      {[]Record{with(p("done"), func(r *Record) { r.Approval = nil })}, "obligation_unmet"},
	} {
		if got := codes(verify(t, forged(0).with(c.records...).String(), Options{}).Findings); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
	f := forged(0).with(p(Completed))
	expect(t, verify(t, f.with(f.rollover("payables-2"), p(Completed)).String(), Options{}), apir.Failed, "approval_reused")
}

func TestLongHistory(t *testing.T) {
	f := forged(0)
	for i := range blockSize + 2 {
		f.add(payment(i, Completed))
	}
	r := verify(t, f.bury(f.last).with(payment(blockSize+1, Verified), payment(blockSize, Completed)).String(), Options{})
	if expect(t, r, apir.Failed, "approval_reused"); r.FindingCount != 1 {
		t.Errorf("findings: %v", r.Findings)
	}
}

func TestCatalog(t *testing.T) {
	unchecked := []string{"event_types_not_checked", "operations_not_checked", "identities_not_checked"}
	trail, _ := written()
	if got := codes(verify(t, trail, Options{}).Notes); !strings.HasPrefix(got, strings.Join(unchecked, ",")) {
		t.Errorf("without a catalogue the notes are %s", got)
	}

	var asked []string
	opts := pinned
	opts.Catalog = Catalog{
		EventTypes: []string{"lookup.v1", "payment.v1"}, Operations: []string{"invoice.read", "invoice.pay"},
		Resolve: func(_ context.Context, typ, id string) (bool, error) {
			asked = append(asked, typ+" "+id)
			return id == agent.ID || id == clerk.ID, nil
		},
	}
	r := verify(t, trail, opts)
	if expect(t, r, apir.Verified, ""); len(r.Notes) > 0 || len(asked) != 2 {
		t.Errorf("notes %v, look-ups %q", r.Notes, asked)
	}
	for _, c := range [][3]string{
		{"payment.v1", "payment.v2", "unknown_event_type"},
		{"invoice.pay", "invoice.void", "unknown_operation"},
		{"agent.payables", "agent.other", "unresolved_identity"},
		{`"id":"agent.payables",`, "", "unresolved_identity"},
		{`"id":"usr_70"`, `"id":"usr_71"`, "unresolved_identity"},
		{`"reviewer":"usr_70"`, `"reviewer":"agent"`, "unresolved_identity"},
	} {
		r := verify(t, forged(1).edited(payment(1, Completed), c[0], c[1]).signed(testKey).String(), opts)
		if expect(t, r, apir.Failed, c[2]); r.Findings[0].Position() != "line 2, entry 2, chain payables-1" {
			t.Errorf("the position is %s", r.Findings[0].Position())
		}
	}
	turnedAway := forged(0).edited(payment(1, Denied), "invoice.pay", "run", "agent.payables", "stranger").signed(testKey)
	r = verify(t, turnedAway.String(), opts)
	if expect(t, r, apir.Verified, ""); !noted(r, "unresolved_identity") {
		t.Errorf("notes: %v", r.Notes)
	}
}

func TestSegments(t *testing.T) {
	f := forged(2)
	first := f.last
	f.with(f.rollover("b"), lookup(3))
	middle := f.last
	f.with(f.rollover("c"), lookup(4))
	vouched := func(r *apir.Report) (list []string) {
		for _, c := range r.Chains {
			list = append(list, c.Vouched.String())
		}
		return list
	}
	for head, want := range map[string][]string{
		first.Hash: {"1 to 2", "", ""}, middle.Hash: {"1 to 2", "1 to 2", ""}, f.last.Hash: {"1 to 2", "1 to 2", "1 to 2"},
	} {
		r := verify(t, f.String(), Options{Heads: []string{head}})
		expect(t, r, apir.Verified, "")
		if all := head == f.last.Hash; !cmp.Equal(vouched(r), want) || noted(r, "unvouched_entries") == all || r.Facts[0].Verified != all {
			t.Errorf("vouched %q, want %q; notes %v; facts %v", vouched(r), want, r.Notes, r.Facts)
		}
	}
	heads := []string{f.last.Hash}
	if r := verify(t, without(f.String(), 3), Options{Heads: heads}); !cmp.Equal(vouched(r), []string{"", "", "1 to 2"}) {
		t.Errorf("across a broken rollover, vouched %q", vouched(r))
	}
	expect(t, verify(t, join(f.lines[2:]), Options{Heads: heads, After: first.Hash}), apir.Verified, "")
	expect(t, verify(t, join(f.lines[3:]), Options{Heads: heads, After: middle.PreviousHash}), apir.Verified, "")
	expect(t, verify(t, join(f.lines[4:]), Options{Heads: heads, After: first.Hash}), apir.Failed, "rollover_mismatch")
	expect(t, verify(t, f.String(), Options{After: first.Hash}), apir.Failed, "previous_hash_mismatch")

	g := forged(1)
	other := g.rollover("b")
	other.Rollover.Checkpoint = f.rollover("b").Rollover.Checkpoint
	expect(t, verify(t, g.with(other).String(), Options{}), apir.Failed, "rollover_mismatch")
	g = forged(1)
	expect(t, verify(t, g.with(g.rollover("b")).bury(g.last).String(), Options{}), apir.Failed, "correction_mismatch")
	expect(t, verify(t, f.with(f.rollover("b")).String(), Options{}), apir.Failed, "rollover_mismatch")
}

func TestChainRanges(t *testing.T) {
	c := verify(t, without(swap(forged(6).String(), "inv_2", "inv_9"), 3), Options{}).Chains[0]
	if got := fmt.Sprint(c.ID, c.Entries, c.Tampered, c.Missing, c.BrokenLinks); got != "payables-15 2 4 5" {
		t.Errorf("the chain is %+v", c)
	}
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	trail, _ := written()
	export := exported(trail, ExportOptions{Signer: testKey})
	for _, text := range []string{trail, export} {
		var indented []string
		for _, line := range split(text) {
			value := jsontext.Value(line)
			must(0, value.Indent())
			indented = append(indented, string(value))
		}
		want := verify(t, text, pinned)
		for name, saved := range map[string]string{
			"byte order mark": "\ufeff" + text,
			"CRLF":            strings.ReplaceAll(text, "\n", "\r\n"),
			"blank lines":     "\n" + strings.ReplaceAll(text, "\n", "\n \n"),
			"no last newline": strings.TrimSpace(text),
			"indented":        join(indented),
			"indented array":  "[\n" + strings.Join(indented, ",\n") + "\n]",
			"one-line array":  "[" + strings.Join(split(text), ",") + "]",
			"UTF-16":          must(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(text)),
		} {
			if diff := cmp.Diff(want, verify(t, saved, pinned)); diff != "" || len(recordsOf(saved)) != 8 {
				t.Errorf("%s: %s", name, diff)
			}
		}
	}
}

// endless repeats a byte.
type endless byte

func (e endless) Read(p []byte) (int, error) {
	for i := range p {
		p[i] = byte(e)
	}
	return len(p), nil
}

func TestBadInput(t *testing.T) {
	one := func(edits ...string) string { return forged(0).edited(lookup(1), edits...).String() }
	member := func(value string) string { return swap(one(), `{`, `{"x":`+value+`,`) }
	for name, c := range map[string][2]string{
		"empty":           {"", "no_records"},
		"empty array":     {"[]", "no_records"},
		"not JSON":        {"chain_id,sequence\n", "malformed"},
		"not objects":     {"[1]", "malformed,no_records"},
		"torn":            {one() + one()[:50], "malformed"},
		"lone surrogate":  {member(`"\ud800"`), "malformed"},
		"huge exponent":   {member("1e999999999"), "malformed"},
		"other line":      {one() + `{"aat_type":"comment"}`, "unsupported_line"},
		"stub with extra": {swap(forged(1).stubbed(0, forged(1).last.Ref()).String(), `{`, `{"action":{},`), "malformed"},
		"event alone":     {one("lookup.v1", rolloverEvent), "malformed"},
		"deep":            {member(strings.Repeat("[", 6000)), "over_limit"},
		"large":           {member(`"` + strings.Repeat("a", maxRecordSize) + `"`), "over_limit"},
		"numbers grow":    {member("[" + strings.Repeat("1e20,", 60_000) + "0]"), "over_limit"},
		"long field":      {one("inv_1", strings.Repeat("a", maxText+1)), "over_limit"},
		"long list":       {one(`"evidence_refs":[`, `"evidence_refs":[`+strings.Repeat("0,", maxItems)+"0"), "over_limit"},
	} {
		t.Run(name, func(t *testing.T) { expect(t, verify(t, c[0], Options{}), apir.Failed, c[1]) })
	}
	for _, start := range []string{`{"x":"`, `[{"x":"`} {
		if _, err := Verify(t.Context(), io.MultiReader(strings.NewReader(start), endless('a')), Options{}); !errors.Is(err, apir.ErrLimit) {
			t.Errorf("an endless record: %v", err)
		}
	}
}

func TestCountLimits(t *testing.T) {
	f := forged(1)
	for i := range maxSegments {
		r := Record{ChainID: fmt.Sprint(i), Sequence: 1, PreviousHash: genesis, RecordedAt: noon, EventType: rolloverEvent}
		r.Rollover = &Rollover{ChainID: f.last.ChainID, Sequence: 1, Head: f.last.Hash, Reason: "test"}
		f.add(r)
	}
	expect(t, verify(t, f.String(), Options{}), apir.Failed, "over_limit")

	v := must(newVerifier(Options{}))
	v.records = maxRecords
	if _, err := v.run(t.Context(), strings.NewReader(f.lines[0])); !errors.Is(err, apir.ErrLimit) {
		t.Errorf("one record too many: %v", err)
	}
}

func TestPlainErrors(t *testing.T) {
	trail := forged(3).String()
	broken := errors.New("broken")
	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	// A look-up that fails with another check's verdict is still no verdict here.
	_, foreign := Verify(t.Context(), strings.NewReader(""), Options{})
	resolve := Catalog{Resolve: func(context.Context, string, string) (bool, error) { return true, foreign }}
	for name, c := range map[string]struct {
		ctx  context.Context
		r    io.Reader
		opts Options
		want error
	}{
		"read":      {t.Context(), io.MultiReader(strings.NewReader(trail), iotest.ErrReader(broken)), Options{}, broken},
		"late read": {t.Context(), io.MultiReader(strings.NewReader(forged(900).String()+"{"), iotest.ErrReader(broken)), Options{}, broken},
		"cancelled": {cancelled, strings.NewReader(trail), Options{}, context.Canceled},
		"look-up":   {t.Context(), strings.NewReader(trail), Options{Catalog: resolve}, foreign},
		"short key": {t.Context(), strings.NewReader(trail), Options{PublicKey: []byte{}}, nil},
		"bad head":  {t.Context(), strings.NewReader(trail), Options{Heads: []string{genesis[:64]}}, nil},
		"bad after": {t.Context(), strings.NewReader(trail), Options{After: "x"}, nil},
	} {
		if report, err := Verify(c.ctx, c.r, c.opts); report != nil || err == nil || c.want != nil && !errors.Is(err, c.want) {
			t.Errorf("%s: report %v, error %v", name, report, err)
		}
	}
}

func TestRecords(t *testing.T) {
	trail, last := written()
	records := recordsOf(redacted(trail))
	if !records[1].Removed || records[1].Ref() != last.Tombstone.Record || !strings.Contains(string(records[0].Extra), "1e21") {
		t.Errorf("records: %+v", records[:2])
	}
	changed := records[0]
	changed.Action.Operation = "invoice.list"
	if text := string(must(changed.MarshalJSON())); !strings.Contains(text, "invoice.list") || !strings.Contains(text, "1e21") {
		t.Errorf("a changed record is marshalled as %s", text)
	}

	n := 0
	for _, err := range Records(t.Context(), strings.NewReader(swap(trail, `"sequence":3`, `"sequence":"3"`))) {
		if n++; (err != nil) != (n == 3) || err != nil && (!errors.Is(err, apir.ErrMalformed) || !strings.Contains(err.Error(), "line 3")) {
			t.Errorf("record %d: %v", n, err)
		}
	}
	if n != 3 {
		t.Errorf("yielded %d times", n)
	}
	for r, err := range Records(t.Context(), strings.NewReader(forged(2000).String())) {
		if n = int(must(r, err).Sequence); n == 700 {
			break
		}
	}
	if n != 700 {
		t.Errorf("stopped at %d", n)
	}
}

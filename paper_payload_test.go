package apir_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"os/exec"
	"strconv"
	"strings"
	"testing"
	"time"
	"unicode/utf16"

	"github.com/apir/apir"
	"github.com/apir/apir/internal/testenv"
)

// payloadScript prints the payload of each paper on its input, one to a line.
const payloadScript = `
const date = (t) => t === null ? null : new Date(t).toISOString();
const pick = (o, names) => Object.fromEntries(names.split(' ').map((n) =>
  [n, n.endsWith('_at') ? date(o[n]) : Array.isArray(o[n]) ? o[n].sort() : o[n]]));
for (const line of require('node:fs').readFileSync(0, 'utf8').split('\n')) {
  const o = JSON.parse(line);
  if (o.scope) o.scope = pick(o.scope, 'actions targets value_cap currency');
  console.log(JSON.stringify(pick(o, o.scope
    ? 'mandate_id org_id principal_type principal_label grantee_agent_id parent_mandate_id scope issued_at expires_at'
    : 'passport_id agent_id org_id trust_score trust_grade risk_tier frameworks_passed genome_hash issued_at expires_at methodology_version')));
}`

// paperMaker spells awkward JSON values, without the code under test.
type paperMaker struct{ *rand.Rand }

func (m paperMaker) text() string {
	alphabet := []rune("aAbz09 *\"\\/<>&'\x00\x01\b\t\n\f\r\x1f\x7f\u0080é\u2028\u2029\ud7ff\ue000\ufeff\ufffd\uffff😀\U00010000\U0010ffff")
	out := `"`
	for range m.IntN(5) {
		r := alphabet[m.IntN(len(alphabet))]
		if r >= ' ' && r != '"' && r != '\\' && m.IntN(2) == 0 {
			out += string(r)
			continue
		}
		for _, unit := range utf16.Encode([]rune{r}) {
			out += fmt.Sprintf(`\u%04X`, unit)
		}
	}
	return out + `"`
}

func (m paperMaker) list() string {
	items := make([]string, m.IntN(6))
	for i := range items {
		items[i] = m.text()
	}
	return "[" + strings.Join(items, ",") + "]"
}

func (m paperMaker) number() string {
	edges := []string{"0", "-0", "-0.00", "1e21", "999999999999999900000", "1e-6", "1e-7", "5e-324", "1e-400", "9007199254740993", "1.7976931348623157e308"}
	switch m.IntN(4) {
	case 0:
		return edges[m.IntN(len(edges))]
	case 1:
		return fmt.Sprintf("%d.%02d", m.IntN(101), m.IntN(100))
	case 2:
		return fmt.Sprintf("%d.%de%d", m.Int64(), m.Int64(), m.IntN(60)-45)
	}
	return strconv.FormatFloat(math.Float64frombits(m.Uint64()&^(1<<52)), 'e', 20, 64)
}

func (m paperMaker) date() string {
	nanos := []int64{0, 999999999, 999500000, m.Int64N(1e9)}[m.IntN(4)]
	t := time.Unix(m.Int64N(2e11)-3e10, nanos).In(time.FixedZone("", 900*(m.IntN(97)-48)))
	return t.Format(`"2006-01-02T15:04:05` + []string{"", ".0", ".000", ".000000", ".000000000"}[m.IntN(5)] + `Z07:00"`)
}

func (m paperMaker) orNull(value string) string {
	if m.IntN(6) == 0 {
		return "null"
	}
	return value
}

func (m paperMaker) object(members ...string) string {
	m.Shuffle(len(members), func(i, j int) { members[i], members[j] = members[j], members[i] })
	return "{" + strings.Join(members, ", ") + "}"
}

func TestPayloadsAgreeWithNode(t *testing.T) {
	node := testenv.Program(t, "node")
	m := paperMaker{rand.New(rand.NewPCG(4, 410))}
	var papers, payloads []string
	for range 2000 {
		passport := m.object(`"passport_id":`+m.text(), `"agent_id":`+m.text(), `"org_id":`+m.text(),
			`"trust_score":`+m.orNull(m.number()), `"trust_grade":`+m.orNull(m.text()), `"risk_tier":`+m.orNull(m.text()),
			`"frameworks_passed":`+m.list(), `"genome_hash":`+m.orNull(m.text()), `"methodology_version":`+m.orNull(m.text()),
			`"issued_at":`+m.orNull(m.date()), `"expires_at":`+m.orNull(m.date()))
		scope := m.object(`"actions":`+m.list(), `"targets":`+m.list(), `"value_cap":`+m.orNull(m.number()), `"currency":`+m.orNull(m.text()))
		mandate := m.object(`"mandate_id":`+m.text(), `"org_id":`+m.text(), `"scope":`+scope,
			`"principal_type":`+m.orNull(m.text()), `"principal_label":`+m.orNull(m.text()),
			`"grantee_agent_id":`+m.orNull(m.text()), `"parent_mandate_id":`+m.orNull(m.text()),
			`"issued_at":`+m.orNull(m.date()), `"expires_at":`+m.orNull(m.date()))
		papers = append(papers, passport, mandate)
		payloads = append(payloads,
			string(paperMust(paperMust(apir.ParsePassport([]byte(passport))).Payload())),
			string(paperMust(paperMust(apir.ParseMandate([]byte(mandate))).Payload())))
	}

	cmd := exec.CommandContext(t.Context(), node, "-e", payloadScript)
	cmd.Stdin, cmd.Stderr = strings.NewReader(strings.Join(papers, "\n")), t.Output()
	out, err := cmd.Output()
	want := strings.Split(strings.TrimSuffix(string(out), "\n"), "\n")
	if err != nil || len(want) != len(papers) {
		t.Fatalf("node gave %d payloads for %d papers: %v", len(want), len(papers), err)
	}
	for i := range papers {
		if payloads[i] != want[i] {
			t.Fatalf("paper %s\nours  %s\nNode  %s", papers[i], payloads[i], want[i])
		}
	}
}

func TestPayloadOfTypedValues(t *testing.T) {
	p := apir.Passport{
		ID: "R&D <1>\u2028\x7f\n", Score: new(77.80), Frameworks: []string{"\uffff", "😀", "a", "B"},
		IssuedAt: time.Date(2026, 1, 1, 1, 0, 0, 999999999, time.FixedZone("", 7200)),
	}
	want := `{"passport_id":"R&D <1>` + "\u2028\x7f" + `\n","agent_id":"","org_id":"","trust_score":77.8,"trust_grade":null,"risk_tier":null,` +
		`"frameworks_passed":["B","a","😀","` + "\uffff" + `"],"genome_hash":null,"issued_at":"2025-12-31T23:00:00.999Z","expires_at":null,"methodology_version":null}`
	if got := paperMust(p.Payload()); string(got) != want || p.Frameworks[0] != "\uffff" {
		t.Errorf("got  %s\nwant %s\nand the caller's list is %q", got, want, p.Frameworks)
	}
}

package apir_test

import (
	"bytes"
	"crypto/ed25519"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/google/go-cmp/cmp"
	"golang.org/x/text/encoding/unicode"

	"github.com/apir/apir"
	"github.com/apir/apir/internal/testenv"
)

// The specification's vector 4: a real passport, under APIR's published key.
const (
	paperAgent  = "d25e0c5b-2861-4bc3-a330-c5c9427a86e5"
	paperOrg    = "f3e11999-4e51-4b2e-8747-648e14d1de45"
	paperOther  = "00000000-0000-4000-8000-000000000001"
	vector4Sig  = "-GX_aK4Gsp7TGUf6bRxH-Jr21KPQ7YUS4lJwa6aR7xFCFCCLhdcsRGmM5M1x4IBnXMWMcDuYgbTUYXsZhy1uDg"
	vector4Key  = "apir-pp-a8G-EOhBbTIO"
	vector4Body = `"passport_id":"TP-SPOEBUILDER-MVGFML6R","agent_id":"` + paperAgent + `","org_id":"` + paperOrg + `",` +
		`"trust_score":81,"trust_grade":"B","risk_tier":"moderate","frameworks_passed":[],` +
		`"genome_hash":"82ead53ea906169971be0c9d3d75621807d76fc5f87d54e92c690ebad1681112",` +
		`"issued_at":"2026-10-20T08:39:29.881Z","expires_at":"2027-01-18T08:39:29.881Z","methodology_version":"2.2.0"`
	vector4 = `{` + vector4Body + `,"passport_signature":"` + vector4Sig + `"}`

	vector4Envelope = `{"type":["VerifiableCredential","APIRTrustPassport"],` +
		`"issuanceDate":"2026-10-20T08:39:29.881204+00:00","expirationDate":"2027-01-18T08:39:29.881Z",` +
		`"credentialSubject":{"passport_id":"TP-SPOEBUILDER-MVGFML6R","agent_id":"` + paperAgent + `","agent_name":"SPOE Builder",` +
		`"trust_score":81.00,"trust_grade":"B","risk_class":"moderate","frameworks_compliant":[],"methodology_version":"2.2.0"},` +
		`"proof":{"verificationMethod":"did:web:apir.ai#` + vector4Key + `","proofValue":"` + vector4Sig + `"},` +
		`"credentialStatus":{"status":"active"}}`
)

var paperTime = time.Date(2026, 12, 1, 0, 0, 0, 0, time.UTC)

// A paperSigner signs whatever it is given, which apirtest does not.
type paperSigner struct {
	private ed25519.PrivateKey
	x, id   string
	keys    *apir.KeySet
}

func newPaperSigner(name string) *paperSigner {
	seed := sha256.Sum256([]byte(name))
	s := &paperSigner{private: ed25519.NewKeyFromSeed(seed[:])}
	s.x = base64.RawURLEncoding.EncodeToString(s.private[ed25519.SeedSize:])
	s.id = "apir-pp-" + s.x[:12]
	s.keys = paperMust(apir.ParseKeys([]byte(`{"keys":[` + s.jwk() + `]}`)))
	return s
}

func (s *paperSigner) jwk() string { return `{"kty":"OKP","crv":"Ed25519","x":"` + s.x + `"}` }

func (s *paperSigner) sign(payload []byte) string {
	return base64.RawURLEncoding.EncodeToString(ed25519.Sign(s.private, payload))
}

func (s *paperSigner) passport(p apir.Passport) []byte {
	p.Signature, p.KeyID = s.sign(paperMust(p.Payload())), s.id
	return paperMust(p.MarshalJSON())
}

func (s *paperSigner) mandate(m apir.Mandate) []byte {
	m.Signature, m.KeyID = s.sign(paperMust(m.Payload())), s.id
	return paperMust(m.MarshalJSON())
}

func (s *paperSigner) options() apir.PaperOptions {
	return apir.PaperOptions{Keys: s.keys, At: paperTime}
}

func paperMust[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func samplePassport() apir.Passport { return *paperMust(apir.ParsePassport([]byte(vector4))) }

func sampleMandate() apir.Mandate {
	return apir.Mandate{
		ID: "root", OrgID: paperOrg, PrincipalType: new("human"), PrincipalLabel: new("Owner for Example Org"), AgentID: new(paperAgent),
		Scope:    apir.Scope{Actions: []string{"search", "refund"}, Targets: []string{"shop", "web"}, ValueCap: new(250.1), Currency: new("AUD")},
		IssuedAt: paperTime.AddDate(0, -1, 0), ExpiresAt: paperTime.AddDate(0, 2, 0),
	}
}

// paperCodes returns the codes of an error's findings, joined by spaces.
func paperCodes(err error) string {
	e, ok := errors.AsType[*apir.Error](err)
	switch {
	case err == nil:
		return ""
	case errors.Is(err, apir.ErrUnavailable):
		return "unavailable"
	case !ok:
		return "plain error: " + err.Error()
	case e.Report.Verdict != apir.Failed || e.Report.Proved != nil ||
		slices.ContainsFunc(e.Report.Facts, func(f apir.Fact) bool { return f.Verified }):
		return "a failed report that claims something"
	}
	return paperCodesOf(e.Report.Findings)
}

func paperCodesOf(findings []apir.Finding) string {
	var codes []string
	for _, f := range findings {
		codes = append(codes, f.Code)
	}
	return strings.Join(codes, " ")
}

// paperEdit replaces text that must be there.
func paperEdit(text string, pairs ...string) string {
	for pair := range slices.Chunk(pairs, 2) {
		if !strings.Contains(text, pair[0]) {
			panic("no " + pair[0] + " in " + text)
		}
		text = strings.Replace(text, pair[0], pair[1], 1)
	}
	return text
}

func TestPassportVector4(t *testing.T) {
	v, err := apir.VerifyPassport([]byte(vector4), apir.PaperOptions{At: paperTime})
	if err != nil {
		t.Fatal(err)
	}
	p := v.Passport()
	if payload := paperMust(p.Payload()); string(payload) != "{"+vector4Body+"}" || len(payload) != 410 {
		t.Errorf("payload of %d bytes: %s", len(payload), payload)
	}
	r := v.Report()
	if r.Verdict != apir.Verified || p.KeyID != vector4Key || !slices.Equal(r.Trusted, []string{"APIR's published key " + vector4Key}) {
		t.Errorf("key %s, report %+v", p.KeyID, r)
	}
	if _, ok := v.StatusChecked(); ok || paperCodesOf(r.Notes) != "status_not_checked" {
		t.Errorf("an offline check must say that it did not check status: %+v", r.Notes)
	}
}

func TestVerifyPassport(t *testing.T) {
	edit := func(pairs ...string) string { return paperEdit(vector4, pairs...) }
	with := func(members string) string { return edit("{", "{"+members+",") }
	beside := func(pairs ...string) string {
		return `{"passport":{` + vector4Body + `},"credential":` + paperEdit(vector4Envelope, pairs...) + `}`
	}
	indented := jsontext.Value(vector4)
	if err := indented.Indent(); err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct{ name, text, want string }{
		{"score as stored", edit(":81,", ":81.00,"), ""},
		{"score with an exponent", edit(":81,", ":0.81e2,"), ""},
		{"score past a double's digits", edit(":81,", ":81.000000000000000001,"), ""},
		{"microseconds are cut", edit("29.881Z", "29.881999+00:00"), ""},
		{"nanoseconds are not rounded up", edit("29.881Z", "29.881999999Z"), ""},
		{"another zone", edit("2026-10-20T08:39:29.881Z", "2026-10-20 19:39:29.881+11"), ""},
		{"null list", edit("[]", "null"), ""},
		{"escaped name and value", edit(`"trust_grade":"B"`, `"trust\u005fgrade":"\u0042"`), ""},
		{"envelope's names", edit("risk_tier", "risk_class", "frameworks_passed", "frameworks_compliant"), ""},
		{"signature's other name", edit("passport_signature", "signature"), ""},
		{"wrapped", `{"valid":true,"passport":` + vector4 + `}`, ""},
		{"signature outside the wrapper", `{"data":{` + vector4Body + `},"signature":"` + vector4Sig + `"}`, ""},
		{"key id as a DID URL", with(`"kid":"did:web:apir.ai#` + vector4Key + `"`), ""},
		{"active", with(`"status":"active","revoked_at":null`), ""},
		{"envelope beside it", beside(), ""},
		{"envelope completed", paperEdit(vector4Envelope, `"agent_name"`, `"org_id":"`+paperOrg+`","genome_hash":"`+*samplePassport().GenomeHash+`","agent_name"`), ""},
		{"indented, CRLF", strings.ReplaceAll(string(indented), "\n", "\r\n") + "\r\n", ""},
		{"byte order mark", "\ufeff" + vector4, ""},
		{"UTF-16", paperMust(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(vector4)), ""},

		{"score raised", edit(":81,", ":82,"), "bad_signature"},
		{"own flags", edit(":81,", `:82,"valid":true,"signature_verified":true,`), "bad_signature"},
		{"one millisecond longer", edit("18T08:39:29.881Z", "18T08:39:29.882Z"), "bad_signature"},
		{"expiry made null", edit(`"2027-01-18T08:39:29.881Z"`, "null"), "bad_signature"},
		{"expiry left out", edit(`"expires_at":"2027-01-18T08:39:29.881Z",`, ""), "bad_signature"},
		{"agent in upper case", edit(paperAgent, strings.ToUpper(paperAgent)), "bad_signature"},
		{"no signature", "{" + vector4Body + "}", "unsigned"},
		{"padded signature", edit(vector4Sig, vector4Sig+"=="), "malformed_signature"},
		{"signature's spare bits", edit("uDg", "uDh"), "malformed_signature"},
		{"line break in the signature", edit("uDg", `\nuDg`), "malformed_signature"},
		{"another key's id", with(`"kid":"apir-pp-AAAAAAAAAAAA"`), "unknown_key"},

		{"revoked", with(`"status":"revoked"`), "not_active"},
		{"unknown status", with(`"status":"Active"`), "not_active"},
		{"empty status", with(`"status":""`), "not_active"},
		{"status of another type", with(`"status":true`), "not_active"},
		{"revoked, then active", with(`"status":"revoked","status":"active"`), "not_active"},
		{"revoked_at", with(`"revoked_at":"2026-11-01T00:00:00Z","status":"active"`), "not_active"},
		{"revoked outside the wrapper", `{"status":"suspended","passport":` + with(`"status":"active"`) + `}`, "not_active"},
		{"revoked in the envelope", beside("active", "revoked"), "not_active"},

		{"envelope alone", vector4Envelope, "envelope_alone"},
		{"wrapped envelope alone", `{"credential":` + vector4Envelope + `}`, "envelope_alone"},
		{"envelope with another score", beside("81.00", "99"), "malformed"},
		{"envelope with another tier", beside("moderate", "low"), "malformed"},
		{"envelope with a later expiry", beside("2027", "2037"), "malformed"},
		{"envelope of another passport", beside("MVGFML6R", "X"), "malformed"},
		{"two wrappers", `{"a":` + vector4 + `,"b":` + vector4 + `}`, "malformed"},
		{"top level and wrapper", with(`"passport":` + vector4), "malformed"},
		{"score outside the wrapper", `{"trust_score":99,"passport":` + vector4 + `}`, "malformed"},
		{"field twice", with(`"trust_score":99`), "malformed"},
		{"field in another case", with(`"Trust_Score":99`), "malformed"},
		{"both names of a field", with(`"risk_class":"minimal"`), "malformed"},
		{"two signatures", with(`"signature":"` + strings.Repeat("A", 86) + `"`), "malformed"},
		{"also a mandate", with(`"mandate_id":"m"`), "malformed"},
		{"score as text", edit(":81,", `:"81",`), "malformed"},
		{"score past a double", edit(":81,", ":1e999,"), "malformed"},
		{"number in a list", edit("[]", "[1]"), "malformed"},
		{"time without a zone", edit("29.881Z", "29.881"), "malformed"},
		{"zero time for null", edit("2027-01-18T08:39:29.881Z", "0001-01-01T00:00:00Z"), "malformed"},
		{"no org", edit(`"org_id"`, `"org"`), "malformed"},
		{"lone surrogate", edit(`"B"`, `"\ud800"`), "malformed"},
		{"text after it", vector4 + vector4, "malformed"},
		{"array", "[" + vector4 + "]", "malformed"},
		{"empty", "", "malformed"},
		{"too long", vector4 + strings.Repeat(" ", 1<<20), "over_limit"},
		{"too deep", with(`"x":` + strings.Repeat("[", 6000)), "over_limit"},
	} {
		t.Run(c.name, func(t *testing.T) {
			v, err := apir.VerifyPassport([]byte(c.text), apir.PaperOptions{At: paperTime})
			if got := paperCodes(err); got != c.want || (v == nil) == (err == nil) {
				t.Fatalf("got %q, want %q: %v", got, c.want, err)
			}
			if err != nil {
				return
			}
			got, want := v.Passport(), samplePassport()
			want.KeyID, want.Status = vector4Key, got.Status
			if diff := cmp.Diff(want, got); diff != "" {
				t.Errorf("the verified fields are not those signed:\n%s", diff)
			}
		})
	}
}

func TestPassportOptions(t *testing.T) {
	p := samplePassport()
	late := paperEdit(vector4, "18T08:39:29.881Z", "18T08:39:29.881999Z")
	for _, c := range []struct {
		name, text string
		opts       apir.PaperOptions
		want       error
	}{
		{"at issue", vector4, apir.PaperOptions{At: p.IssuedAt}, nil},
		{"before issue", vector4, apir.PaperOptions{At: p.IssuedAt.Add(-1)}, apir.ErrExpired},
		{"before expiry", vector4, apir.PaperOptions{At: p.ExpiresAt.Add(-1)}, nil},
		{"at expiry", vector4, apir.PaperOptions{At: p.ExpiresAt}, apir.ErrExpired},
		{"unsigned microseconds buy no time", late, apir.PaperOptions{At: p.ExpiresAt.Add(time.Microsecond)}, apir.ErrExpired},
		{"its agent", vector4, apir.PaperOptions{At: paperTime, Agent: strings.ToUpper(paperAgent)}, nil},
		{"another agent", vector4, apir.PaperOptions{At: paperTime, Agent: paperOther}, apir.ErrMismatch},
		{"given keys replace APIR's", vector4, newPaperSigner("a").options(), apir.ErrBadSignature},
		{"the zero set trusts nothing", vector4, apir.PaperOptions{At: paperTime, Keys: new(apir.KeySet)}, apir.ErrUnknownKey},
	} {
		if _, err := apir.VerifyPassport([]byte(c.text), c.opts); !errors.Is(err, c.want) {
			t.Errorf("%s: got %v, want %v", c.name, err, c.want)
		}
	}
}

func TestPaperKeyIDOnlySelects(t *testing.T) {
	a, b := newPaperSigner("a"), newPaperSigner("b")
	opts := apir.PaperOptions{At: paperTime, Keys: paperMust(apir.ParseKeys([]byte(`{"keys":[` + a.jwk() + `,` + b.jwk() + `]}`)))}
	text := string(b.passport(samplePassport()))
	if _, err := apir.VerifyPassport([]byte(paperEdit(text, b.id, a.id)), opts); !errors.Is(err, apir.ErrBadSignature) {
		t.Errorf("under another trusted key's id: %v", err)
	}
	if v, err := apir.VerifyPassport([]byte(paperEdit(text, `"kid"`, `"other"`)), opts); v.Passport().KeyID != b.id {
		t.Errorf("without a key id: %v, key %q", err, v.Passport().KeyID)
	}
}

func TestPassportNullFields(t *testing.T) {
	s := newPaperSigner("a")
	text := string(s.passport(apir.Passport{ID: "TP-1", AgentID: paperAgent, OrgID: paperOrg}))
	v, err := apir.VerifyPassport([]byte(text), s.options())
	if got := paperCodesOf(v.Report().Notes); got != "no_expiry status_not_checked" {
		t.Errorf("notes %q, error %v", got, err)
	}
	for _, pair := range [][]string{{`grade":null`, `grade":""`}, {`score":null`, `score":0`}} {
		if _, err := apir.VerifyPassport([]byte(paperEdit(text, pair...)), s.options()); !errors.Is(err, apir.ErrBadSignature) {
			t.Errorf("%s for null: %v", pair[1], err)
		}
	}
}

func TestPayloadRefusesWhatHasNoSpelling(t *testing.T) {
	for _, p := range []apir.Passport{
		{ID: "\xff"}, {Frameworks: []string{"a", "\xf0"}}, {Score: new(math.NaN())}, {Score: new(math.Inf(1))},
		{ExpiresAt: time.Date(10000, 1, 1, 0, 0, 0, 0, time.UTC)},
	} {
		if _, err := p.Payload(); !errors.Is(err, apir.ErrMalformed) {
			t.Errorf("%+v: %v", p, err)
		}
	}
}

func TestPapersMarshal(t *testing.T) {
	type papers struct {
		P apir.Passport
		M *apir.Mandate
	}
	m := sampleMandate()
	slices.Sort(m.Scope.Actions)
	m.Signature, m.KeyID, m.Status = "s", "k", "active"
	var got papers
	want := papers{samplePassport(), &m}
	if err := json.Unmarshal(paperMust(json.Marshal(want)), &got); err != nil || !cmp.Equal(got, want) {
		t.Errorf("%v\n%s", err, cmp.Diff(want, got))
	}
}

func TestVerifiedPapersCannotBeMadeOrChanged(t *testing.T) {
	for _, v := range []*apir.VerifiedPassport{nil, {}} {
		if _, ok := v.StatusChecked(); ok || v.Report().Verdict != apir.Failed || v.Passport().ID != "" {
			t.Errorf("%#v reads as verified", v)
		}
	}
	for _, v := range []*apir.VerifiedMandate{nil, {}} {
		if v.Report().Verdict != apir.Failed || v.Mandate().ID != "" || !errors.Is(v.Allow(apir.Action{}), apir.ErrDenied) {
			t.Errorf("%#v reads as verified", v)
		}
	}
	s := newPaperSigner("a")
	p := paperMust(apir.VerifyPassport(s.passport(samplePassport()), s.options()))
	m := paperMust(apir.VerifyMandate(s.mandate(sampleMandate()), s.options()))
	before := fmt.Sprint(p.Report(), m.Report())
	*p.Passport().Score, *p.Passport().Grade = 100, "A"
	*m.Mandate().Scope.ValueCap, m.Mandate().Scope.Targets[0], *m.Mandate().AgentID = 1e9, "*", paperOther
	if after := fmt.Sprint(p.Report(), m.Report()); after != before {
		t.Errorf("changed through a copy: %s", after)
	}
}

func TestVerifyMandate(t *testing.T) {
	s := newPaperSigner("a")
	good := string(s.mandate(sampleMandate()))
	for _, c := range []struct{ name, text, want string }{
		{"good", good, ""},
		{"wrapped", `{"mandate":` + paperEdit(good, `"signature"`, `"mandate_signature"`) + `}`, ""},
		{"lists in any order", paperEdit(good, `"refund","search"`, `"search","refund"`), ""},
		{"cap raised", paperEdit(good, "250.1", "2501"), "bad_signature"},
		{"cap left out", paperEdit(good, `"value_cap":250.1,`, ""), "bad_signature"},
		{"target moved to the actions", paperEdit(good, `"search"]`, `"search","shop"]`, `["shop",`, "["), "bad_signature"},
		{"cap twice", paperEdit(good, `"actions"`, `"value_cap":1e9,"actions"`), "malformed"},
		{"unsigned grant", paperEdit(good, `"actions"`, `"unlimited":true,"actions"`), "malformed"},
		{"no scope", paperEdit(good, `"scope"`, `"other"`), "malformed"},
		{"revoked", paperEdit(good, "{", `{"status":"revoked",`), "not_active"},
		{"a passport", string(s.passport(samplePassport())), "malformed"},
		{"a passport's signature", paperEdit(string(s.passport(samplePassport())), `"passport_id"`, `"scope":{},"mandate_id"`), "bad_signature"},
	} {
		if _, err := apir.VerifyMandate([]byte(c.text), s.options()); paperCodes(err) != c.want {
			t.Errorf("%s: want %q, got %v", c.name, c.want, err)
		}
	}
	if _, err := apir.VerifyPassport([]byte(good), s.options()); !errors.Is(err, apir.ErrMalformed) {
		t.Errorf("a mandate as a passport: %v", err)
	}
}

func TestVerifyPhoto(t *testing.T) {
	s, image := newPaperSigner("a"), apir.Hash("image")
	signed := `{"artifact_type":"agent_id_photo","agent_id":"` + paperAgent + `","org_id":"` + paperOrg +
		`","sha256":"` + image.String() + `","issued_at":"2026-12-01T00:00:00.000Z"}`
	photo := apir.Photo{AgentID: paperAgent, OrgID: paperOrg, Image: image, IssuedAt: paperTime.Add(time.Microsecond), Signature: s.sign([]byte(signed))}
	if r, err := apir.VerifyPhoto(photo, s.options()); err != nil || r.Verdict != apir.Verified {
		t.Fatal(err)
	}
	photo.Image = apir.Hash("another image")
	_, err := apir.VerifyPhoto(photo, apir.PaperOptions{Keys: s.keys, At: paperTime.Add(-1), Agent: paperOther})
	if got := paperCodes(err); got != "bad_signature wrong_agent not_yet_valid" {
		t.Error(got)
	}
	if _, err := apir.VerifyPhoto(apir.Photo{}, s.options()); err == nil {
		t.Error("no image, no error")
	}
}

func TestVerifyEvidencePack(t *testing.T) {
	s, content, raw := newPaperSigner("a"), apir.Hash("pack"), sha256.Sum256([]byte("pack"))
	signature := s.sign([]byte(content.String()))
	if r, err := apir.VerifyEvidencePack(content, signature, s.keys); err != nil || r.Verdict != apir.Verified {
		t.Fatal(err)
	}
	_, otherPack := apir.VerifyEvidencePack(apir.Hash("other"), signature, s.keys)
	_, otherKey := apir.VerifyEvidencePack(content, signature, nil)
	_, notHex := apir.VerifyEvidencePack(content, s.sign(raw[:]), s.keys)
	for i, err := range []error{otherPack, otherKey, notHex} {
		if paperCodes(err) != "bad_signature" {
			t.Errorf("case %d: %v", i, err)
		}
	}
	if _, err := apir.VerifyEvidencePack(apir.Digest{}, s.sign(nil), s.keys); err == nil {
		t.Error("no hash, no error")
	}
}

func TestPapersConformance(t *testing.T) {
	dir := testenv.Conformance(t, "papers")
	read := func(name string) []byte { return paperMust(os.ReadFile(filepath.Join(dir, name))) }
	rows := strings.Split(strings.TrimSpace(string(read("expected.tsv"))), "\n")[1:]
	if len(rows) == 0 {
		t.Fatal("no cases")
	}
	for _, row := range rows {
		columns := strings.Split(row, "\t")
		var opts apir.PaperOptions
		for flag := range slices.Chunk(strings.Fields(columns[1]), 2) {
			switch flag[0] {
			case "--at":
				opts.At = paperMust(time.Parse(time.RFC3339, flag[1]))
			case "--keys":
				opts.Keys = paperMust(apir.ParseKeys(read(flag[1])))
			case "--agent":
				opts.Agent = flag[1]
			}
		}
		data := read(columns[0])
		_, err := apir.VerifyPassport(data, opts)
		if bytes.Contains(data, []byte(`"mandate_id"`)) {
			_, err = apir.VerifyMandate(data, opts)
		}
		if (err == nil) != (columns[2] == "pass") {
			t.Errorf("%s: got %v", row, err)
		}
	}
}

// checkNoPaperForged fails if data verifies as anything but what was signed.
func checkNoPaperForged(t *testing.T, s *paperSigner, data []byte) (verified bool) {
	passport, mandate := samplePassport(), sampleMandate()
	var got, want []byte
	if v, err := apir.VerifyPassport(data, s.options()); err == nil {
		p := v.Passport()
		got, want = paperMust(p.Payload()), paperMust(passport.Payload())
	} else if _, ok := errors.AsType[*apir.Error](err); !ok {
		t.Fatalf("no verdict on %q: %v", data, err)
	}
	if v, err := apir.VerifyMandate(data, s.options()); err == nil {
		m := v.Mandate()
		got, want = paperMust(m.Payload()), paperMust(mandate.Payload())
	} else if _, ok := errors.AsType[*apir.Error](err); !ok {
		t.Fatalf("no verdict on %q: %v", data, err)
	}
	if !bytes.Equal(got, want) {
		t.Fatalf("%q verifies as %s", data, got)
	}
	return got != nil
}

func TestNoBitOfAPaperCanChange(t *testing.T) {
	s := newPaperSigner("a")
	for _, good := range [][]byte{s.passport(samplePassport()), s.mandate(sampleMandate())} {
		if !checkNoPaperForged(t, s, good) {
			t.Fatal("the original does not verify")
		}
		for i := range bytes.Index(good, []byte(`,"kid"`)) {
			for _, bit := range []byte{1, 4, 16} {
				data := bytes.Clone(good)
				data[i] ^= bit
				// Renaming a member that is null or empty leaves it so.
				renamed := !bytes.Contains(data, []byte("frameworks_passed")) && !bytes.Contains(data, []byte("parent_mandate_id"))
				if checkNoPaperForged(t, s, data) && !renamed {
					t.Errorf("still verifies: %s", data)
				}
			}
		}
	}
}

func FuzzVerifyPaper(f *testing.F) {
	s := newPaperSigner("a")
	passport := s.passport(samplePassport())
	f.Add(passport)
	f.Add(s.mandate(sampleMandate()))
	f.Add([]byte("\ufeff" + `{"status":"active","passport":` + string(passport) + `}`))
	f.Add([]byte(`{"passport":{` + vector4Body + `},"credential":` + vector4Envelope + `}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		checkNoPaperForged(t, s, data)
		if p, err := apir.ParsePassport(data); err == nil {
			if text, err := p.MarshalJSON(); err == nil && len(text) < 1<<20 {
				again, err := apir.ParsePassport(text)
				if err != nil || !bytes.Equal(paperMust(again.Payload()), paperMust(p.Payload())) {
					t.Fatalf("%s does not read back: %v", text, err)
				}
			}
		}
	})
}

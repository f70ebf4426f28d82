package decisionpassport_test

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/apir/apir"
	dp "github.com/apir/apir/decisionpassport"
)

// A fault is one edit of the golden bundle, and what must be said of it.
type fault struct {
	name     string
	edit     func(d draft)
	findings string // all of them, in order
	class    apir.Class
	says     string // in the main finding's message, or in the result's JSON
}

func runFaults(t *testing.T, faults []fault) {
	for _, c := range faults {
		t.Run(c.name, func(t *testing.T) {
			d := newDraft(t)
			c.edit(d)
			res := verify(t, d.bytes())
			if got := strings.Join(positions(res.Report.Findings), "; "); got != c.findings {
				t.Fatalf("got  %s\nwant %s", got, c.findings)
			}
			if c.findings != "" {
				main := res.Report.Findings[0]
				if res.Code != main.Code || res.Location != main.Place || !errors.Is(main.Class, c.class) {
					t.Errorf("the main finding is %s at %s, of class %s", res.Code, res.Location, main.Class)
				}
			}
			if text := string(encode(t, res)); !strings.Contains(text, c.says) {
				t.Errorf("%s is not in %s", c.says, text)
			}
		})
	}
}

func TestShape(t *testing.T) {
	bad := apir.ErrMalformed
	runFaults(t, []fault{
		{"missing outranks mistyped", func(d draft) { d.top["bundle_version"] = 1; delete(d.top, "manifest") },
			"SCHEMA_MISSING_FIELD $.manifest", bad, `"reasonCodes":["MALFORMED_BUNDLE"]`},
		{"null is present", func(d draft) { d.top["exported_at_utc"] = nil },
			"SCHEMA_INVALID_FIELD $.exported_at_utc", bad, `"authorization_status":"NOT_EVALUATED"`},
		{"array as manifest", func(d draft) { d.top["manifest"] = []any{} }, "SCHEMA_MISSING_FIELD $.manifest.chain_hash", bad, "has no"},
		{"no records", func(d draft) { d.setRecords(nil) }, "SCHEMA_INVALID_FIELD $.passport_records", bad, `["EMPTY_OR_MISSING_RECORDS"]`},
		{"profile", func(d draft) { d.top["bundle_version"] = "1.4-pro" },
			"PROFILE_UNSUPPORTED $.bundle_version", apir.ErrUnsupported, `"batchFailureClass":"UNSUPPORTED_VERSION"`},
		{"version outranks a null record", func(d draft) { d.top["bundle_version"], d.records()[1] = "2", nil },
			"VERSION_UNSUPPORTED $.bundle_version", apir.ErrUnsupported, `["UNSUPPORTED_BUNDLE_VERSION"]`},
		{"null record", func(d draft) { d.records()[1] = nil }, "BUNDLE_MALFORMED $", bad, "$.passport_records[1]: it is null"},
		{"overflow in a record", func(d draft) { d.record(2)["n"] = jsontext.Value("1e999") }, "BUNDLE_MALFORMED $", bad, "too large"},
		{"overflow in the trail", func(d draft) { d.get("decision_trail")["final_approved_payload"] = jsontext.Value("[1e999]") },
			"BUNDLE_MALFORMED $", bad, `"trail_linkage_status":"NOT_PRESENT"`},
		{"overflow under no hash", func(d draft) { d.top["n"] = jsontext.Value("1e999") }, "", "", `"status":"PASS"`},
		{"expiry as a number", func(d draft) { d.claim()["expires_at_utc"] = 5 }, "BUNDLE_MALFORMED $", bad, "must be a string"},
	})
	for text, want := range map[string]string{
		"": "BUNDLE_MALFORMED $", "null": "BUNDLE_MALFORMED $", "{": "BUNDLE_MALFORMED $", "{} {}": "BUNDLE_MALFORMED $",
		"[]": "SCHEMA_MISSING_FIELD $.bundle_version",
	} {
		if got := positions(verify(t, []byte(text)).Report.Findings); !slices.Equal(got, []string{want}) {
			t.Errorf("%q: got %v, want %s", text, got, want)
		}
	}
}

func TestTampersAreExplained(t *testing.T) {
	bad := apir.ErrTampered
	runFaults(t, []fault{
		{"payload", func(d draft) { d.record(1)["payload"] = object{} }, "HASH_MISMATCH R[1].payload_hash", bad, "payload, or the hash stored for it, was changed"},
		{"actor", func(d draft) { d.record(1)["actor_id"] = "x" }, "HASH_MISMATCH R[1].payload_hash", bad, "its actor, action, time"},
		{"time respelt", func(d draft) { d.record(1)["timestamp_utc"] = "2026-01-15T12:00:00+00:00" }, "HASH_MISMATCH R[1].payload_hash", bad, "as it is spelt"},
		{"unknown member", func(d draft) { d.record(1)["x"] = nil }, "HASH_MISMATCH R[1].payload_hash", bad, `["CHAIN_INTEGRITY_FAILED","PAYLOAD_HASH_MISMATCH"]`},
		{"empty metadata", func(d draft) { d.record(1)["metadata"] = object{} }, "HASH_MISMATCH R[1].payload_hash", bad, `"tampered_sequences":[{"first":1,"last":1}]`},
		{"removed", func(d draft) { d.setRecords(slices.Delete(d.records(), 0, 1)) },
			"ORDER_INVALID R[0].sequence; ORDER_INVALID R[1].sequence; ORDER_INVALID R[2].sequence; CHAIN_BROKEN R[0].prev_hash", bad, "first goes wrong at entry 0"},
		{"repeated", func(d draft) { d.setRecords(append(d.records(), d.record(3))) },
			"ORDER_INVALID R[4].sequence; CHAIN_BROKEN R[4].prev_hash", bad, "inserted or repeated"},
		{"cut", func(d draft) { d.setRecords(d.records()[:3]) }, "HASH_MISMATCH $.manifest.chain_hash", bad, `"reasonCodes":["MANIFEST_HASH_MISMATCH"]`},
		{"sequence as text", func(d draft) { d.record(3)["sequence"] = "3" },
			"ORDER_INVALID R[3].sequence; HASH_MISMATCH R[3].payload_hash", bad, `"expected":"3","found":"\"3\""`},
		{"sequence in another spelling", func(d draft) {
			d.record(0)["sequence"], d.record(3)["sequence"] = jsontext.Value("-0"), jsontext.Value("0.3e1")
		}, "", "", "PASS"},
		{"both ends of a link absent", func(d draft) { delete(d.record(1), "record_hash"); delete(d.record(2), "prev_hash") },
			"HASH_MISMATCH R[1].payload_hash; HASH_MISMATCH R[2].payload_hash", bad, `"found":"missing"`},
		{"no record", func(d draft) { d.records()[3] = 7 },
			"ORDER_INVALID R[3].sequence; CHAIN_BROKEN R[3].prev_hash; HASH_MISMATCH $.manifest.chain_hash; HASH_MISMATCH R[3].payload_hash", bad, "this is not a record"},
		{"the Python port's hashes", func(d draft) {
			r := d.record(3)
			r["actor_id"] = "é"
			delete(r, "record_hash")
			r["record_hash"] = apir.Hash(strings.Replace(string(encode(d.t, r)), "é", `\u00e9`, 1)).String()
			d.get("manifest")["chain_hash"] = r["record_hash"]
		}, "HASH_MISMATCH R[3].payload_hash", bad, "Python port"},
	})
}

func TestSemantics(t *testing.T) {
	action := func(i int, to dp.ActionType) func(draft) {
		return func(d draft) { d.record(i)["action_type"] = to; d.rebuild() }
	}
	set := func(in, name string, to any) func(draft) { return func(d draft) { d.get(in)[name] = to } }
	top := func(name string, to any) func(draft) { return func(d draft) { d.top[name] = to } }
	runFaults(t, []fault{
		{"sound", func(draft) {}, "", "", `"authorization_status":"AUTHORIZED","payload_binding_status":"MATCHED","runtime_claim_status":"VALID",` +
			`"outcome_linkage_status":"LINKED","revocation_status":"CLEAR","supersession_status":"CLEAR","trail_linkage_status":"LINKED"`},
		{"an override is no grant", action(1, dp.HumanOverride), "AUTHORIZATION_EXECUTION_MISMATCH R[2].action_type", apir.ErrDenied, `"authorization_status":"NOT_AUTHORIZED"`},
		{"granted and rejected", action(0, dp.HumanApprovalRejected), "SEMANTIC_INCONSISTENCY R[*].action_type", apir.ErrDenied, `["UNKNOWN_VERIFICATION_ERROR"]`},
		{"succeeded and failed", action(2, dp.ExecutionFailed), "SEMANTIC_INCONSISTENCY R[*].action_type", apir.ErrDenied, "that it failed"},
		{"revoked", top("passport_status", "REVOKED"), "PASSPORT_REVOKED $.passport_status", apir.ErrRevoked, `"revocation_status":"REVOKED"`},
		{"superseded by nothing", top("superseded_by_passport_id", ""), "PASSPORT_SUPERSEDED $.passport_status", apir.ErrRevoked, `"supersession_status":"SUPERSEDED"`},
		{"no authority", set("runtime_claim", "authority_ref", ""), "SCHEMA_MISSING_FIELD $.runtime_claim.authority_ref", apir.ErrMalformed, `"runtime_claim_status":"MALFORMED"`},
		{"no payload hash", set("runtime_claim", "payload_hash", 0), "SCHEMA_INVALID_FIELD $.runtime_claim", apir.ErrMalformed, `"payload_binding_status":"NOT_EVALUATED"`},
		{"claim revoked", set("runtime_claim", "claim_status", "REVOKED"), "CLAIM_REVOKED $.runtime_claim.claim_status", apir.ErrRevoked, `"revocation_status":"REVOKED"`},
		{"marked expired", set("runtime_claim", "claim_status", "EXPIRED"), "CLAIM_EXPIRED $.runtime_claim.expires_at_utc", apir.ErrExpired, `"runtime_claim_status":"EXPIRED"`},
		{"expired", set("runtime_claim", "expires_at_utc", "2026-03-02T09:04:59.999Z"), "CLAIM_EXPIRED $.runtime_claim.expires_at_utc", apir.ErrExpired, `["CLAIM_EXPIRED"]`},
		{"expires at export", set("runtime_claim", "expires_at_utc", "2026-03-02T09:05:00.000Z"), "", "", `"runtime_claim_status":"VALID"`},
		{"used", set("runtime_claim", "claim_status", "USED"), "CLAIM_NONCE_REUSED $.runtime_claim.nonce", apir.ErrDenied, `"runtime_claim_status":"NONCE_REUSED"`},
		{"used, and reusable", func(d draft) { d.claim()["claim_status"], d.claim()["single_use"] = "USED", false }, "", "", `"runtime_claim_status":"VALID"`},
		{"another payload", set("decision_trail", "final_approved_payload", object{}),
			"CLAIM_PAYLOAD_MISMATCH $.runtime_claim.payload_hash; TRAIL_PAYLOAD_MISMATCH $.decision_trail.final_approved_payload",
			apir.ErrTampered, `"payload_binding_status":"MISMATCH","runtime_claim_status":"PAYLOAD_MISMATCH"`},
		{"no outcome", top("outcome_binding", false), "OUTCOME_MISSING $.outcome_binding", apir.ErrDenied, `"outcome_linkage_status":"MISSING"`},
		{"outcome status", set("outcome_binding", "outcome_status", "OK"), "OUTCOME_STATUS_INVALID $.outcome_binding.outcome_status", apir.ErrMalformed, `"outcome_linkage_status":"INVALID"`},
		{"no claim", top("runtime_claim", nil),
			"OUTCOME_LINKAGE_MISMATCH $.outcome_binding.linked_runtime_claim_id; TRAIL_LINKAGE_MISSING $.decision_trail.linked_passport_id",
			apir.ErrTampered, `"batchFailureClass":"MANIFEST_MISMATCH"`},
		{"another passport", set("decision_trail", "linked_passport_id", "x"), "TRAIL_LINKAGE_MISSING $.decision_trail.linked_passport_id", apir.ErrTampered, `"trail_linkage_status":"MISSING"`},
	})
}

// Upstream passes each of these.
func TestStricterRules(t *testing.T) {
	rebuilt := func(i int, name string, to any) func(draft) {
		return func(d draft) { d.record(i)[name] = to; d.rebuild() }
	}
	runFaults(t, []fault{
		{"payload hash", func(d draft) { d.record(1)["payload"] = object{}; d.relink() }, "HASH_MISMATCH R[1].payload_hash", apir.ErrTampered, "though its record_hash holds"},
		{"manifest", func(d draft) {
			m := d.get("manifest")
			m["record_count"], m["chain_id"], m["first_record_id"], m["last_record_id"] = "4", nil, "a", "b"
		}, "HASH_MISMATCH $.manifest.chain_id; HASH_MISMATCH $.manifest.first_record_id; HASH_MISMATCH $.manifest.last_record_id; HASH_MISMATCH $.manifest.record_count",
			apir.ErrTampered, `["MANIFEST_HASH_MISMATCH"]`},
		{"mixed chains", rebuilt(2, "chain_id", "other"), "CHAIN_BROKEN R[2].chain_id", apir.ErrTampered, "another chain"},
		{"repeated id", func(d draft) { rebuilt(3, "id", d.record(1)["id"])(d) }, "SEMANTIC_INCONSISTENCY R[3].id", apir.ErrDenied, "same id as entry 1"},
		{"missing member", func(d draft) { delete(d.record(2), "actor_id"); d.rebuild() }, "SCHEMA_MISSING_FIELD R[2].actor_id", apir.ErrMalformed, "actor_id is missing"},
		{"mistyped member", rebuilt(2, "payload", nil), "SCHEMA_INVALID_FIELD R[2].payload", apir.ErrMalformed, "must be an object"},
		{"records under a like name", func(d draft) { d.top["passport_recordſ"] = []any{} }, "BUNDLE_MALFORMED $", apir.ErrMalformed, "read it differently"},
		{"expiry that is no time", func(d draft) { d.claim()["expires_at_utc"] = "never" },
			"SCHEMA_INVALID_FIELD $.runtime_claim.expires_at_utc", apir.ErrMalformed, `"runtime_claim_status":"MALFORMED"`},
		{"export that is no time", func(d draft) { d.top["exported_at_utc"] = "" }, "SCHEMA_INVALID_FIELD $.exported_at_utc", apir.ErrMalformed, "may have expired"},
		{"expiry masked by a zone", func(d draft) { d.claim()["expires_at_utc"] = "2026-03-02T10:00:00+05:00" },
			"CLAIM_EXPIRED $.runtime_claim.expires_at_utc", apir.ErrExpired, `"runtime_claim_status":"EXPIRED"`},
		{"upstream's findings stand alone", func(d draft) { rebuilt(2, "chain_id", "other")(d); d.top["passport_status"] = "REVOKED" },
			"PASSPORT_REVOKED $.passport_status", apir.ErrRevoked, `"finding_count":1`},
	})
}

func TestRepeatedNames(t *testing.T) {
	for _, c := range []struct{ before, insert, want string }{
		{`"amount"`, `"amount":1,`, "BUNDLE_MALFORMED R[0]"},
		{`"amount"`, `"\u0061mount":1,`, "BUNDLE_MALFORMED R[0]"},
		{`"amount"`, `"amount":1e999,`, "BUNDLE_MALFORMED $"},
		{`"record_hash"`, `"record_hash":"",`, "BUNDLE_MALFORMED R[0]"},
		{`"shop"`, `"amount":1,`, "HASH_MISMATCH R[0].payload_hash"}, // the last counts, as upstream has it
		{`"passport_status"`, `"passport_status":"REVOKED",`, "BUNDLE_MALFORMED $"},
		{`"passport_records"`, `"passport_records":[],`, "BUNDLE_MALFORMED $"},
		{`"passport_records"`, `"passport_records":0,`, "BUNDLE_MALFORMED $"},
	} {
		text := strings.Replace(string(golden(t)), c.before, c.insert+c.before, 1)
		if got := positions(verify(t, []byte(text)).Report.Findings); !slices.Equal(got, []string{c.want}) {
			t.Errorf("%s: got %v, want %s", c.insert, got, c.want)
		}
		if _, err := dp.ReadBundle(t.Context(), strings.NewReader(text)); !errors.Is(err, apir.ErrMalformed) {
			t.Errorf("%s: reading gave %v", c.insert, err)
		}
	}
}

func TestNotes(t *testing.T) {
	d := newDraft(t)
	d.record(0)["actor_type"], d.record(0)["action_type"] = "robot", "PONDER"
	d.record(1)["payload"] = object{"id": jsontext.Value("9007199254740993")}
	d.record(2)["timestamp_utc"], d.record(3)["timestamp_utc"] = "2020-01-01T00:00:00.000Z", "today"
	d.claim()["claim_status"] = "PAUSED"
	d.rebuild()
	delete(d.get("manifest"), "record_count")
	res := verify(t, d.bytes())
	want := []string{
		"unknown_value R[0].actor_type", "unknown_value R[0].action_type", "rounded_number R[1]", "backward_time R[2].timestamp_utc",
		"unreadable_time R[3].timestamp_utc", "manifest_incomplete $.manifest.record_count", "unknown_value $.runtime_claim.claim_status",
	}
	if got := positions(res.Report.Notes); res.Status != "PASS" || !slices.Equal(got, want) {
		t.Errorf("got %s with notes %q", res.Status, got)
	}
}

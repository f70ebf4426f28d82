package decisionpassport

import (
	"cmp"
	"slices"
	"strings"

	"github.com/apir/apir"
)

// A Result is the outcome of [Verify]: the report that all formats share, and
// the same outcome in upstream's terms, under upstream's JSON names.
type Result struct {
	// Report's findings carry upstream's codes, with its locations as Place, in
	// upstream's order. Each one's Message explains it in plain words.
	Report *apir.Report `json:"report"`
	// Status is PASS or FAIL. PASS means Consistent or Verified.
	Status string `json:"status"`
	// Code, Location and FailureClass are those of the main finding, the first
	// in the report. For a pass they are SUCCESS_VALID, $.bundle and success.
	Code         string `json:"code"`
	Location     string `json:"location"`
	FailureClass string `json:"failure_class"`
	// ReasonCodes covers all findings, also those left out of the report.
	ReasonCodes []string `json:"reasonCodes"`
	// BatchClass is the class under which [Classify] counts a failure.
	BatchClass string `json:"batchFailureClass,omitempty"`
	States
}

// States are what a bundle says of itself. The first value listed is each one's
// default. All but Authorization come from members under no hash, so no verdict
// vouches for them: a revocation can be deleted unnoticed.
type States struct {
	// Authorization is NOT_EVALUATED, AUTHORIZED or NOT_AUTHORIZED. It draws on
	// all records, also those after the last head.
	Authorization string `json:"authorization_status"`
	// PayloadBinding is NOT_PRESENT, NOT_EVALUATED, MATCHED or MISMATCH.
	PayloadBinding string `json:"payload_binding_status"`
	// RuntimeClaim is NOT_PRESENT, VALID, MALFORMED, REVOKED, EXPIRED,
	// NONCE_REUSED or PAYLOAD_MISMATCH.
	RuntimeClaim string `json:"runtime_claim_status"`
	// OutcomeLinkage is NOT_PRESENT, LINKED, MISSING, INVALID or MISMATCH.
	OutcomeLinkage string `json:"outcome_linkage_status"`
	// Revocation is NOT_DECLARED, CLEAR or REVOKED.
	Revocation string `json:"revocation_status"`
	// Supersession is NOT_DECLARED, CLEAR or SUPERSEDED.
	Supersession string `json:"supersession_status"`
	// TrailLinkage is NOT_PRESENT, LINKED, MISSING or PAYLOAD_MISMATCH.
	TrailLinkage string `json:"trail_linkage_status"`
}

var defaultStates = States{
	Authorization: "NOT_EVALUATED", PayloadBinding: "NOT_PRESENT", RuntimeClaim: "NOT_PRESENT", OutcomeLinkage: "NOT_PRESENT",
	Revocation: "NOT_DECLARED", Supersession: "NOT_DECLARED", TrailLinkage: "NOT_PRESENT",
}

// A code is a kind of finding. Findings sort in this order.
type code int

const (
	bundleMalformed code = iota
	schemaMissingField
	schemaInvalidField
	versionUnsupported
	profileUnsupported
	orderInvalid
	chainBroken
	hashMismatch
	authorizationMismatch
	claimExpired
	claimRevoked
	claimNonceReused
	claimPayloadMismatch
	outcomeMissing
	outcomeStatusInvalid
	outcomeLinkageMismatch
	trailLinkageMissing
	trailPayloadMismatch
	passportRevoked
	passportSuperseded
	semanticInconsistency
	headNotFound
)

type codeInfo struct {
	name         string
	class        apir.Class
	failureClass string
	batchClass   string
	reasons      string // separated by spaces; the name itself if empty
}

var codes = [...]codeInfo{
	bundleMalformed:        {"BUNDLE_MALFORMED", apir.ErrMalformed, "schema", "MALFORMED_BUNDLE", "MALFORMED_BUNDLE"},
	schemaMissingField:     {"SCHEMA_MISSING_FIELD", apir.ErrMalformed, "schema", "MALFORMED_BUNDLE", "MALFORMED_BUNDLE"},
	schemaInvalidField:     {"SCHEMA_INVALID_FIELD", apir.ErrMalformed, "schema", "MALFORMED_BUNDLE", "MALFORMED_BUNDLE"},
	versionUnsupported:     {"VERSION_UNSUPPORTED", apir.ErrUnsupported, "version", "UNSUPPORTED_VERSION", "UNSUPPORTED_BUNDLE_VERSION"},
	profileUnsupported:     {"PROFILE_UNSUPPORTED", apir.ErrUnsupported, "version", "UNSUPPORTED_VERSION", "UNSUPPORTED_BUNDLE_VERSION"},
	orderInvalid:           {"ORDER_INVALID", apir.ErrTampered, "order", "CHAIN_BREAK", "CHAIN_INTEGRITY_FAILED SEQUENCE_MISMATCH"},
	chainBroken:            {"CHAIN_BROKEN", apir.ErrTampered, "integrity", "CHAIN_BREAK", "CHAIN_INTEGRITY_FAILED PREV_HASH_MISMATCH"},
	hashMismatch:           {"HASH_MISMATCH", apir.ErrTampered, "integrity", "HASH_MISMATCH", "CHAIN_INTEGRITY_FAILED PAYLOAD_HASH_MISMATCH"},
	authorizationMismatch:  {"AUTHORIZATION_EXECUTION_MISMATCH", apir.ErrDenied, "authorization", "AUTHORIZATION_MISMATCH", "UNKNOWN_VERIFICATION_ERROR"},
	claimExpired:           {"CLAIM_EXPIRED", apir.ErrExpired, "claim", "UNKNOWN", ""},
	claimRevoked:           {"CLAIM_REVOKED", apir.ErrRevoked, "claim", "UNKNOWN", ""},
	claimNonceReused:       {"CLAIM_NONCE_REUSED", apir.ErrDenied, "claim", "UNKNOWN", ""},
	claimPayloadMismatch:   {"CLAIM_PAYLOAD_MISMATCH", apir.ErrTampered, "claim", "TAMPERED_PAYLOAD", ""},
	outcomeMissing:         {"OUTCOME_MISSING", apir.ErrDenied, "outcome", "MISSING_RECORD", ""},
	outcomeStatusInvalid:   {"OUTCOME_STATUS_INVALID", apir.ErrMalformed, "outcome", "UNKNOWN", ""},
	outcomeLinkageMismatch: {"OUTCOME_LINKAGE_MISMATCH", apir.ErrTampered, "outcome", "MANIFEST_MISMATCH", ""},
	trailLinkageMissing:    {"TRAIL_LINKAGE_MISSING", apir.ErrTampered, "trail", "MISSING_RECORD", ""},
	trailPayloadMismatch:   {"TRAIL_PAYLOAD_MISMATCH", apir.ErrTampered, "trail", "TAMPERED_PAYLOAD", ""},
	passportRevoked:        {"PASSPORT_REVOKED", apir.ErrRevoked, "authorization", "AUTHORIZATION_MISMATCH", ""},
	passportSuperseded:     {"PASSPORT_SUPERSEDED", apir.ErrRevoked, "semantic", "UNKNOWN", ""},
	semanticInconsistency:  {"SEMANTIC_INCONSISTENCY", apir.ErrDenied, "semantic", "UNKNOWN", "UNKNOWN_VERIFICATION_ERROR"},
	// Upstream has no heads. The name is the one that the other formats use.
	headNotFound: {"head_not_found", apir.ErrMismatch, "integrity", "MISSING_RECORD", "CHAIN_INTEGRITY_FAILED"},
}

func codeNamed(name string) codeInfo {
	return codes[slices.IndexFunc(codes[:], func(c codeInfo) bool { return c.name == name })]
}

// reasonCodes returns the reason codes of one finding.
func reasonCodes(f *apir.Finding) []string {
	switch {
	case f.Place == recordsPlace:
		return []string{"EMPTY_OR_MISSING_RECORDS"}
	case f.Code == codes[hashMismatch].name && strings.HasPrefix(f.Place, "$.manifest."):
		return []string{"MANIFEST_HASH_MISMATCH"}
	}
	return strings.Fields(cmp.Or(codeNamed(f.Code).reasons, f.Code))
}

// conclude concludes the report and restates it in upstream's terms. Reasons
// are those of any findings that the report left out.
func conclude(r *apir.Report, states States, vouched bool, reasons ...string) (*Result, error) {
	err := r.Conclude(vouched)
	if err == nil {
		return &Result{
			Report: r, Status: "PASS", Code: "SUCCESS_VALID", Location: "$.bundle", FailureClass: "success",
			ReasonCodes: []string{}, States: states,
		}, nil
	}
	for i := range r.Findings {
		reasons = append(reasons, reasonCodes(&r.Findings[i])...)
	}
	slices.Sort(reasons)
	main := codeNamed(r.Findings[0].Code)
	return &Result{
		Report: r, Status: "FAIL", Code: main.name, Location: cmp.Or(r.Findings[0].Place, recordsPlace), FailureClass: main.failureClass,
		ReasonCodes: slices.Compact(reasons), BatchClass: main.batchClass, States: states,
	}, err
}

// A FailureSummary counts the failures in a batch.
type FailureSummary struct {
	TotalFailed int `json:"totalFailed"`
	// ByClass has all nine classes, zeros too: AUTHORIZATION_MISMATCH,
	// CHAIN_BREAK, HASH_MISMATCH, MALFORMED_BUNDLE, MANIFEST_MISMATCH,
	// MISSING_RECORD, TAMPERED_PAYLOAD, UNSUPPORTED_VERSION and UNKNOWN.
	ByClass       map[string]int `json:"byClass"`
	FailedIndices []int          `json:"failedIndices"`
}

// Classify counts the failures among results by their BatchClass. A nil result,
// from a bundle that could not be read, is a failure of class UNKNOWN.
func Classify(results []*Result) FailureSummary {
	s := FailureSummary{ByClass: map[string]int{}, FailedIndices: []int{}}
	for _, c := range codes {
		s.ByClass[c.batchClass] = 0
	}
	for i, r := range results {
		r = cmp.Or(r, &Result{})
		if r.Status != "PASS" {
			s.ByClass[cmp.Or(r.BatchClass, "UNKNOWN")]++
			s.FailedIndices = append(s.FailedIndices, i)
		}
	}
	s.TotalFailed = len(s.FailedIndices)
	return s
}

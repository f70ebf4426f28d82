package decisionpassport

import (
	"fmt"
	"slices"
	"strings"

	"github.com/apir/apir"
	"github.com/apir/apir/internal/canon"
)

// followAction checks that an approval comes before the first execution.
func (v *verifier) followAction(i int64, action ActionType) {
	seen := &v.seen
	switch action {
	case HumanApprovalGranted:
		seen.grant, seen.humanGrant = true, true
	case PolicyApprovalGranted:
		seen.grant = true
	case HumanApprovalRejected:
		seen.rejection = true
	case ExecutionPending, ExecutionSucceeded, ExecutionFailed, ExecutionAborted:
		seen.success = seen.success || action == ExecutionSucceeded
		seen.failure = seen.failure || action == ExecutionFailed
		if seen.execution {
			return
		}
		seen.execution, v.states.Authorization = true, "AUTHORIZED"
		if !seen.grant {
			v.states.Authorization = "NOT_AUTHORIZED"
			v.found.addRecord(authorizationMismatch, i, mActionType, func() apir.Finding {
				return apir.Finding{Message: "the action was carried out before any person or policy had approved it"}
			})
		}
	}
}

func (v *verifier) fail(c code, place, message string) {
	v.found.add(c, place, apir.Finding{Message: message})
}

// checkSemantics sets the states. It returns an error where upstream throws.
func (v *verifier) checkSemantics(envelope canon.Value) error {
	const anyAction = recordsPlace + "[*].action_type"
	if v.seen.humanGrant && v.seen.rejection {
		v.fail(semanticInconsistency, anyAction, "the records say both that a person approved the action and that a person rejected it")
	} else if v.seen.success && v.seen.failure {
		v.fail(semanticInconsistency, anyAction, "the records say both that the action succeeded and that it failed")
	}

	// From here on, a member that is not truthy is absent.
	has := func(name string) (member canon.Value) {
		if m := envelope.Get(name); truthy(m) {
			member = m
		}
		return member
	}
	claim := has("runtime_claim")
	v.checkStatus(envelope, claim)
	v.checkOutcome(has("outcome_binding"), claim)
	if err := v.checkClaim(claim, envelope.Get("exported_at_utc")); err != nil {
		return err
	}
	return v.checkTrail(has("decision_trail"), claim)
}

func (v *verifier) checkStatus(envelope, claim canon.Value) {
	status := envelope.Get("passport_status")
	switch claimStatus := claim.Get("claim_status"); {
	case spells(status, "REVOKED"):
		v.states.Revocation = "REVOKED"
		v.fail(passportRevoked, "$.passport_status", "the bundle says that its passport is revoked")
	case spells(claimStatus, "REVOKED"):
		v.states.Revocation = "REVOKED"
	case truthy(claimStatus):
		v.states.Revocation = "CLEAR"
	}
	switch {
	case spells(status, "SUPERSEDED") || envelope.Get("superseded_by_passport_id").Kind() == '"':
		v.states.Supersession = "SUPERSEDED"
		v.fail(passportSuperseded, "$.passport_status", "the bundle says that a newer passport has replaced this one")
	case spells(status, "ACTIVE"):
		v.states.Supersession = "CLEAR"
	}
}

const expiryPlace = "$.runtime_claim.expires_at_utc"

var claimMembers = []string{
	"claim_id", "passport_id", "nonce", "issued_at_utc", "expires_at_utc", "payload_hash", "claim_status", "guard_version",
}

func (v *verifier) checkClaim(claim, exported canon.Value) error {
	if claim.Null() {
		return nil
	}
	state, status, expires := &v.states.RuntimeClaim, claim.Get("claim_status"), claim.Get("expires_at_utc")
	lacking := slices.IndexFunc(claimMembers, func(name string) bool { return !truthy(claim.Get(name)) })
	switch {
	case !truthy(claim.Get("authority_ref")):
		*state = "MALFORMED"
		v.fail(schemaMissingField, "$.runtime_claim.authority_ref", "the claim does not name the authority that issued it")
	case lacking >= 0:
		*state = "MALFORMED"
		v.fail(schemaInvalidField, "$.runtime_claim", "the claim has no "+claimMembers[lacking])
	case spells(status, "REVOKED"):
		*state = "REVOKED"
		v.fail(claimRevoked, "$.runtime_claim.claim_status", "the claim is marked as revoked")
	case spells(status, "EXPIRED"):
		*state = "EXPIRED"
		v.fail(claimExpired, expiryPlace, "the claim is marked as expired")
	case expires.Kind() != '"':
		return canon.Errorf("%s is %s, and must be a string", expiryPlace, canon.KindName(expires.Kind()))
	case localeLess(expires.Text(), exported.Text()):
		*state = "EXPIRED"
		v.fail(claimExpired, expiryPlace, expiredMessage(expires, exported))
	case spells(status, "USED") && claim.Get("single_use").Kind() == 't':
		*state = "NONCE_REUSED"
		v.fail(claimNonceReused, "$.runtime_claim.nonce", "the claim may be used once, and is marked as already used")
	default:
		*state = "VALID"
	}
	return nil
}

func expiredMessage(expires, exported canon.Value) string {
	return fmt.Sprintf("the claim's expiry, %s, comes before the bundle's export time, %s", show(expires), show(exported))
}

func (v *verifier) checkTrail(trail, claim canon.Value) error {
	if trail.Null() {
		return nil
	}
	v.states.TrailLinkage = "LINKED"
	if claim.Null() || !same(trail.Get("linked_passport_id"), claim.Get("passport_id")) {
		v.states.TrailLinkage = "MISSING"
		v.fail(trailLinkageMissing, "$.decision_trail.linked_passport_id", "the bundle has no claim for the passport that its decision trail names")
	}

	const approvedPlace = "$.decision_trail.final_approved_payload"
	approved, claimed := trail.Get("final_approved_payload"), claim.Get("payload_hash")
	if !truthy(approved) {
		return nil
	}
	if !truthy(claimed) {
		v.states.PayloadBinding = "NOT_EVALUATED"
		return nil
	}
	var sum hexSum
	if _, err := sum.of(nil, &lenient, approved); err != nil {
		return fmt.Errorf("%s: %w", approvedPlace, err)
	}
	if sum.is(claimed) {
		v.states.PayloadBinding = "MATCHED"
		return nil
	}
	v.states.PayloadBinding, v.states.TrailLinkage = "MISMATCH", "PAYLOAD_MISMATCH"
	if v.states.RuntimeClaim == "VALID" {
		v.states.RuntimeClaim = "PAYLOAD_MISMATCH"
	}
	v.found.add(claimPayloadMismatch, "$.runtime_claim.payload_hash", apir.Finding{
		Message: "the claim is for a different payload than the one approved", Expected: string(sum[:]), Found: show(claimed),
	})
	v.fail(trailPayloadMismatch, approvedPlace, "the approved payload is not the one that the claim is for: one of the two was changed")
	return nil
}

var outcomeStatuses = []string{"SUCCESS", "DENIED", "FAILED", "ABORTED", "PENDING", "EXPIRED"}

func (v *verifier) checkOutcome(outcome, claim canon.Value) {
	switch state, status := &v.states.OutcomeLinkage, outcome.Get("outcome_status"); {
	case outcome.Null() && claim.Null():
	case outcome.Null():
		*state = "MISSING"
		v.fail(outcomeMissing, "$.outcome_binding", "the bundle has a claim, but does not say what came of it")
	case known(outcomeStatuses, status) == "":
		*state = "INVALID"
		v.found.add(outcomeStatusInvalid, "$.outcome_binding.outcome_status", apir.Finding{
			Message: "the outcome's status is not one that the format defines", Expected: strings.Join(outcomeStatuses, ", "), Found: show(status),
		})
	case claim.Null() || !same(outcome.Get("linked_runtime_claim_id"), claim.Get("claim_id")):
		*state = "MISMATCH"
		v.fail(outcomeLinkageMismatch, "$.outcome_binding.linked_runtime_claim_id", "the outcome is for a claim that the bundle does not hold")
	default:
		*state = "LINKED"
	}
}

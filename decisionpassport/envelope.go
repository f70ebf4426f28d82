package decisionpassport

import "github.com/go-json-experiment/json/jsontext"

// A Claim is a permission to carry out one approved payload. It is under no
// hash. Every member but SingleUse is required.
type Claim struct {
	ID         string    `json:"claim_id"`
	PassportID string    `json:"passport_id"`
	Nonce      string    `json:"nonce"`
	IssuedAt   Timestamp `json:"issued_at_utc"`
	// ExpiresAt is judged against the bundle's ExportedAt, not against a clock.
	ExpiresAt Timestamp `json:"expires_at_utc"`
	// PayloadHash is the [Hash] of the trail's FinalApprovedPayload. The format
	// does not tie it to any record.
	PayloadHash  string `json:"payload_hash"`
	AuthorityRef string `json:"authority_ref"`
	// Status is ACTIVE, REVOKED, USED or EXPIRED.
	Status    string `json:"claim_status"`
	SingleUse bool   `json:"single_use"`
	// GuardVersion is "0.7.0-guard".
	GuardVersion string `json:"guard_version"`
}

// An Outcome is what came of a [Claim]. It is under no hash.
type Outcome struct {
	// Status is SUCCESS, DENIED, FAILED, ABORTED, PENDING or EXPIRED.
	Status       string    `json:"outcome_status"`
	ExecutorID   string    `json:"executor_id"`
	ExecutedAt   Timestamp `json:"executed_at_utc"`
	ReasonCode   string    `json:"reason_code"`
	ClaimID      string    `json:"linked_runtime_claim_id"`
	OutputHashes []string  `json:"output_reference_hashes,omitzero"`
	// Hash has no recipe in the format, and is never checked.
	Hash string `json:"outcome_hash,omitzero"`
}

// A Trail tells how a decision was reached. It is under no hash.
type Trail struct {
	// Version is "0.7.0-trail".
	Version      string             `json:"trail_version"`
	ID           string             `json:"trail_id"`
	Request      TrailRequest       `json:"initiating_request"`
	References   []TrailReference   `json:"context_references"`
	Alternatives []TrailAlternative `json:"alternatives_considered"`
	Rejections   []TrailRejection   `json:"rejected_options"`
	Escalations  []TrailEscalation  `json:"escalation_events"`
	Approval     TrailApproval      `json:"approval_checkpoint"`
	// FinalApprovedPayload is a JSON object that is not empty.
	FinalApprovedPayload jsontext.Value `json:"final_approved_payload"`
	// PassportID is that of the bundle's claim.
	PassportID string `json:"linked_passport_id"`
}

// A TrailRequest is what started a decision.
type TrailRequest struct {
	ID          string    `json:"request_id"`
	Summary     string    `json:"summary"`
	SubmittedBy string    `json:"submitted_by,omitzero"`
	SubmittedAt Timestamp `json:"submitted_at_utc,omitzero"`
}

// A TrailReference is something that a decision drew on.
type TrailReference struct {
	ID   string `json:"ref_id"`
	Type string `json:"ref_type"`
	Hash string `json:"hash,omitzero"`
	URI  string `json:"uri,omitzero"`
}

// A TrailAlternative is an option that was considered.
type TrailAlternative struct {
	ID       string `json:"alternative_id"`
	Summary  string `json:"summary"`
	Selected bool   `json:"selected,omitzero"`
}

// A TrailRejection says why an option was turned down.
type TrailRejection struct {
	OptionID string `json:"option_id"`
	Reason   string `json:"reason"`
}

// A TrailEscalation is a decision being passed to a higher authority.
type TrailEscalation struct {
	ID          string    `json:"event_id"`
	Reason      string    `json:"reason"`
	Trigger     string    `json:"trigger"`
	PolicyBasis string    `json:"policy_basis,omitzero"`
	EscalatedAt Timestamp `json:"escalated_at_utc,omitzero"`
}

// A TrailApproval is the decision itself.
type TrailApproval struct {
	// Status is APPROVED, REJECTED or PENDING. The format does not check it.
	Status     string    `json:"approval_status"`
	ApprovedBy string    `json:"approved_by"`
	ApprovedAt Timestamp `json:"approved_at_utc"`
	PolicyRef  string    `json:"policy_ref,omitzero"`
	Note       string    `json:"note,omitzero"`
}

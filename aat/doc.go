// Package aat writes and verifies agent audit trails in the aat-ref-1 format.
//
// A [Writer] appends records and signs checkpoints. [Verify] checks a trail or
// an export of one, as a stream, and reports each broken rule with its
// position. [Records] reads a trail without checking it, [Export] wraps one in
// a manifest for an auditor, and [Redact] carries out its tombstones.
//
// The format's reference fixes no canonical form, so this package follows a
// profile of its own, apir-aat-1: a record's hash is SHA-512 over the RFC 8785
// text of the record without its hash, unknown members included; a chain's
// first previous_hash is 128 zeros; and checkpoints are signed with Ed25519.
// A trail that was hashed in another way fails. docs/aat.md has the whole
// profile.
//
// # Limits
//
// A record is at most 1 MiB in canonical form, with at most 4,096 bytes in each
// text field of the format and 1,000 items in each of its lists. One file holds
// at most 50,000,000 records, 2,000,000 approvals and 10,000 segments, and at
// most 100,000 removed records may await their tombstones. Verifying keeps
// 8 bytes for each record and about 100 for each approval.
package aat

import "time"

const (
	format        = "aat"
	schemaVersion = "aat-ref-1"
	profile       = "apir-aat-1"
	genesis       = "0000000000000000000000000000000000000000000000000000000000000000" +
		"0000000000000000000000000000000000000000000000000000000000000000"

	maxRecordSize = 1 << 20
	maxText       = 4096
	maxItems      = 1000
	maxRecords    = 50_000_000
	maxApprovals  = 2_000_000
	maxSegments   = 10_000
	maxRemoved    = 100_000

	// maxSkew is how far two clocks may disagree.
	maxSkew = 5 * time.Minute
)

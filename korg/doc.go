// Package korg writes and verifies korg-ledger@v1 ledgers, their receipts and
// korgcert@v1 certificates.
//
// [Verify] checks a file of any of the three kinds, and [Events] lists what it
// holds.
package korg

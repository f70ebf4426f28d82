// Package korg writes and verifies korg-ledger@v1 ledgers, their receipts and
// korgcert@v1 certificates.
//
// A ledger is a file of events, each of which holds the hash of the one before.
// A receipt is a copy of the events with a signature on the last hash. A
// certificate also seals a claim and a summary that verifiers derive again.
//
// [Verify] checks a file of any of the three kinds, and [Events] lists what it
// holds. [Open] gives a [Ledger] to append to, whose [Ledger.Sink] takes the
// events of the tool-call hooks. [WriteReceipt] and [WriteCertificate] wrap a
// ledger for someone else to check.
//
// An event is at most 4 MiB, and the rest of a receipt or certificate at most
// 32 MiB. Verifying holds no events in memory. It keeps under a byte for each
// event of a ledger whose numbers lie close together, in any order, and eight
// more in a receipt or certificate.
package korg

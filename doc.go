// Package apir writes and verifies the APIR agent record: signed passports and
// mandates, and a hash-chained log book under outside RFC 3161 timestamps. It is
// an independent implementation, not APIR's own.
//
// # Logging an agent's work
//
// Open a [Recorder] on a [Client], and wrap each tool with [WrapTool] or each
// model client with [WrapTransport]. Prompts and outputs are hashed locally, and
// events wait in a spool on disk until APIR has them.
//
// # Admitting an agent
//
// A [Guard] checks an agent's passport, with live keys and status, inline or as
// net/http middleware. [VerifiedMandate.Allow] decides whether it may act.
//
// # Checking a record
//
// [VerifyExport], [VerifySeal], [VerifyStamp], [VerifyPassport] and
// [VerifyMandate] work offline. They trust FreeTSA's root and APIR's published
// key, both embedded, unless they are given others. Each returns a value that
// cannot be built by hand, or else an error; a caller who looks only at the
// error is safe. An [*Error] holds the [Report] of what went wrong, and matches
// a [Class] under [errors.Is].
//
// A report has one of three verdicts. [Verified] means that every check holds
// and something trusted vouches for the record. [Consistent] means that it
// agrees with itself, which a forger can also arrange. Anything else is
// [Failed]. No verdict shows that a record is complete, or that the agent was
// right.
//
// # Building a checker
//
// [Entry.Canonical], [CanonicalJSON], [MerkleRoot] and the Payload and Canonical
// methods of the other claims give the exact bytes that are hashed and signed.
// [VerifyChain] checks bare entries, and a checker for another format can fill
// in a [Report]. Package check takes a file of any format and writes reports,
// and package apirtest issues records to test with.
package apir

package apir

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/apir/apir/internal/canon"
)

// A Class is a kind of failure. Match one with [errors.Is].
type Class string

// The classes of failure, in every format.
const (
	ErrMalformed    Class = "malformed"     // not a record of this format
	ErrLimit        Class = "limit"         // past a limit of size, depth or count
	ErrUnsupported  Class = "unsupported"   // a version or algorithm that is not read
	ErrTampered     Class = "tampered"      // a hash, link or sequence does not hold
	ErrBadSignature Class = "bad_signature" // a signature does not hold
	ErrUnknownKey   Class = "unknown_key"   // the key or timestamp authority is not trusted
	ErrExpired      Class = "expired"       // out of date, or not yet valid
	ErrRevoked      Class = "revoked"       // its status is anything but active
	ErrMismatch     Class = "mismatch"      // not the record that the caller asked for
	ErrDenied       Class = "denied"        // a policy, mandate or rule of the format forbids it
	ErrUnvouched    Class = "unvouched"     // only Consistent
	ErrUnavailable  Class = "unavailable"   // a live check could not be made
)

func (c Class) Error() string { return "apir: " + string(c) }

var advice = map[Class]string{
	ErrMalformed:    "Get a fresh copy from its source, and check that copy without opening or saving it in another program.",
	ErrLimit:        "Ask for the record in smaller parts. An ordinary record stays far below the limit.",
	ErrUnsupported:  "Check it with a tool that reads this version. Do not treat it as verified.",
	ErrTampered:     "Do not rely on this copy. Get a fresh one from its source; if that fails too, ask its owner to explain the change.",
	ErrBadSignature: "Do not rely on it. Get a fresh copy from its issuer.",
	ErrUnknownKey:   "If you trust this signer, get its key or root certificate from the signer, not from this file, and check again with it.",
	ErrExpired:      "Ask for a current one, or check again as of the time that matters.",
	ErrRevoked:      "Do not rely on it. Ask for a current one.",
	ErrMismatch:     "Check that this is the file you meant. If it is, ask its owner to explain the difference.",
	ErrDenied:       "Ask the record's owner to explain.",
	ErrUnavailable:  "Try again later. Until then, do not treat it as verified.",
}

// An Error is a record that did not verify. It matches the [Class] of each of
// its findings or, if the record is only Consistent, [ErrUnvouched]. A failure
// to read, or a cancelled context, is never an Error.
type Error struct {
	Report *Report
}

func (e *Error) Error() string {
	r := e.Report
	if len(r.Findings) == 0 {
		return fmt.Sprintf("apir: %s is only consistent: nothing trusted vouches for it", r.Format)
	}
	f := r.Findings[0]
	text := f.Message
	if at := f.Position(); at != "" {
		text = at + ": " + text
	}
	if f.Expected != "" || f.Found != "" {
		text += fmt.Sprintf(" (expected %s, found %s)", cmp.Or(f.Expected, "none"), cmp.Or(f.Found, "none"))
	}
	if r.FindingCount > 1 {
		text += fmt.Sprintf(" (and %d more)", r.FindingCount-1)
	}
	outcome := "failed"
	if f.Class == ErrDenied {
		outcome = "refused"
	}
	return fmt.Sprintf("apir: %s %s: %s", r.Format, outcome, canon.Printable(text))
}

// Is reports whether target is the class of one of the findings.
func (e *Error) Is(target error) bool {
	class, ok := target.(Class)
	if len(e.Report.Findings) == 0 {
		return class == ErrUnvouched
	}
	return ok && slices.ContainsFunc(e.Report.Findings, func(f Finding) bool { return f.Class == class })
}

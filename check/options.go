package check

import (
	"crypto/ed25519"
	"crypto/x509"
	"fmt"
	"strings"
	"time"

	"github.com/apir/apir"
	"github.com/apir/apir/korg"
)

// Options are what the caller trusts and demands. The zero value trusts FreeTSA
// and APIR's published key, and accepts any format. An option that cannot apply
// to an input is an error that names the command's flag for it.
type Options struct {
	// Format, if set, is the only one of [Formats] that is accepted.
	Format string

	// Roots replace FreeTSA's root certificate, and Keys APIR's published key.
	Roots *x509.CertPool
	Keys  *apir.KeySet
	// At is when a passport or a mandate must be in date. Zero is now.
	At time.Time

	// PublicKey must have signed a korg or aat record, and HMACKey must have
	// keyed a korg ledger.
	PublicKey ed25519.PublicKey
	HMACKey   Secret
	// Anchors must each match an event of a korg record.
	Anchors []korg.Anchor
	// These are as in [apir.ExportOptions].
	Heads    []string
	Receipts []apir.Receipt
	Stamps   []*apir.Stamp
	Agent    string
	DatedBy  time.Time
	// Files must each be on a seal. The keys are names for the report.
	Files map[string]apir.Digest
	// SealID is as in [apir.SealOptions].
	SealID string

	// HashInput fills in [Result.SHA256], at the cost of hashing the input.
	HashInput bool
	// FailFast ends a batch at the first input that fails or cannot be checked.
	FailFast bool
	// Progress, if set, is called now and then with the bytes read of one input
	// or, in a batch of several, with the inputs done.
	Progress func(done, total int64)
}

// A Secret is a key that prints as a placeholder.
type Secret []byte

// Format implements [fmt.Formatter].
func (Secret) Format(f fmt.State, _ rune) { fmt.Fprint(f, "[secret]") }

// MarshalText returns the placeholder, for the sake of structured logs.
func (s Secret) MarshalText() ([]byte, error) { return fmt.Append(nil, s), nil }

// A setting is a set of options, one bit for each.
type setting uint

const (
	setRoots setting = 1 << iota
	setKeys
	setAt
	setPublicKey
	setHMACKey
	setHeads
	setReceipts
	setStamps
	setAgent
	setDatedBy
	setFiles
	setAnchors
	setSealID

	// background are the settings that demand nothing of an input, so that in a
	// mixed batch they need apply only to some.
	background = setRoots | setKeys | setAt
)

var settingFlags = []string{
	"--tsa-root", "--keys", "--at", "--pubkey", "--hmac-key", "--head", "--receipts", "--stamp", "--agent", "--dated-by", "--file", "--anchors", "--seal-id",
}

func (o *Options) given() (s setting) {
	for i, given := range []bool{
		o.Roots != nil, o.Keys != nil, !o.At.IsZero(), o.PublicKey != nil, o.HMACKey != nil, len(o.Heads) > 0,
		len(o.Receipts) > 0, len(o.Stamps) > 0, o.Agent != "", !o.DatedBy.IsZero(), len(o.Files) > 0, len(o.Anchors) > 0, o.SealID != "",
	} {
		if given {
			s |= 1 << i
		}
	}
	return s
}

func (s setting) String() string {
	var flags []string
	for i, flag := range settingFlags {
		if s&(1<<i) != 0 {
			flags = append(flags, flag)
		}
	}
	return strings.Join(flags, " and ")
}

const dateLayout = "2006-01-02 15:04:05 UTC"

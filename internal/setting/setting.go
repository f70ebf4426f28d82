// Package setting turns what a person types or picks into [check.Options]. The
// command's flags and the offline page's fields are both made from it.
package setting

import (
	"bytes"
	"cmp"
	"crypto/ed25519"
	"crypto/x509"
	"encoding/hex"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/apir/apir"
	"github.com/apir/apir/check"
	"github.com/apir/apir/internal/stream"
	"github.com/apir/apir/korg"
)

// A Setting is one way to set an option: from text, or from a named file.
type Setting struct {
	Flag, Usage string
	Repeatable  bool
	FromText    func(o *check.Options, text string) error
	FromFile    func(o *check.Options, name string, r io.Reader) error
}

// Named returns the setting with the given flag, which must exist.
func Named(flag string) Setting {
	return All[slices.IndexFunc(All, func(s Setting) bool { return s.Flag == flag })]
}

// Words returns a flag and its value for a report to show, without a secret.
func Words(flag, value string) []string {
	if flag == "hmac-key" {
		return []string{"--hmac-key-env", "APIR_HMAC_KEY"}
	}
	return []string{"--" + flag, value}
}

// All are the settings, in the order that help lists them.
var All = []Setting{
	{
		Flag: "format", Usage: "accept only the format `NAME`: " + strings.Join(check.Formats(), ", "),
		FromText: func(o *check.Options, name string) error {
			if o.Format = name; !slices.Contains(check.Formats(), name) {
				return fmt.Errorf("%q is not one of %s", name, strings.Join(check.Formats(), ", "))
			}
			return nil
		},
	},
	{
		Flag: "tsa-root", Usage: "trust the timestamp roots in the `PEM` file, instead of FreeTSA's",
		FromFile: whole(func(o *check.Options, text []byte) (err error) {
			o.Roots, err = parseRoots(text)
			return err
		}),
	},
	{
		Flag: "keys", Usage: "trust the JWK Set or DID document in `FILE`, instead of APIR's key",
		FromFile: whole(func(o *check.Options, text []byte) (err error) {
			o.Keys, err = apir.ParseKeys(text)
			return err
		}),
	},
	{
		Flag: "pubkey", Usage: "demand a korg or aat signature by this Ed25519 key, in `HEX`",
		FromText: func(o *check.Options, text string) (err error) {
			if o.PublicKey, err = hex.DecodeString(text); err != nil || len(o.PublicKey) != ed25519.PublicKeySize {
				return errors.New("an Ed25519 public key is 64 hex digits")
			}
			return nil
		},
	},
	{Flag: "hmac-key", Usage: "the `KEY` of a keyed korg ledger; other users can see it in the process list", FromText: setSecret},
	{
		Flag: "hmac-key-file", Usage: "read that key from `FILE`, without a final line break",
		FromFile: whole(func(o *check.Options, key []byte) error {
			return setSecret(o, string(bytes.TrimSuffix(bytes.TrimSuffix(key, []byte("\n")), []byte("\r"))))
		}),
	},
	{
		Flag: "hmac-key-env", Usage: "read that key from the environment variable `NAME`",
		FromText: func(o *check.Options, name string) error { return setSecret(o, os.Getenv(name)) },
	},
	{
		Flag: "head", Usage: "demand an entry with this `HASH`, saved elsewhere", Repeatable: true,
		FromText: func(o *check.Options, head string) error {
			o.Heads = append(o.Heads, head)
			return nil
		},
	},
	{
		Flag: "receipts", Usage: "demand the entries that a recorder kept receipts for in `FILE`", Repeatable: true,
		FromFile: func(o *check.Options, _ string, r io.Reader) error {
			receipts, err := apir.ReadReceipts(r)
			o.Receipts = append(o.Receipts, receipts...)
			return err
		},
	},
	{
		Flag: "stamp", Usage: "also date an export with the stamp in `FILE`", Repeatable: true,
		FromFile: whole(func(o *check.Options, text []byte) error {
			s, err := apir.ParseStamp(text)
			o.Stamps = append(o.Stamps, s)
			return err
		}),
	},
	{
		Flag: "anchors", Usage: "demand the korg events that the anchors in `FILE` name",
		FromFile: func(o *check.Options, _ string, r io.Reader) (err error) {
			if o.Anchors, err = korg.ReadAnchors(r); err == nil && len(o.Anchors) == 0 {
				return errors.New("it holds no anchors")
			}
			return err
		},
	},
	{
		Flag: "agent", Usage: "demand that the record is of the agent with this `ID`, and of no other",
		FromText: func(o *check.Options, id string) error {
			o.Agent = id
			return nil
		},
	},
	{
		Flag: "file", Usage: "demand that the file at `PATH` is on the seal", Repeatable: true,
		FromFile: func(o *check.Options, name string, r io.Reader) error {
			d, err := apir.HashReader(r)
			if other, twice := o.Files[name]; err == nil && twice && other != d {
				return errors.New("two files have this name")
			}
			if o.Files == nil {
				o.Files = map[string]apir.Digest{}
			}
			o.Files[name] = d
			return err
		},
	},
	{
		Flag: "seal-id", Usage: "demand the seal with this `ID`, known from elsewhere than the proof",
		FromText: func(o *check.Options, id string) error {
			o.SealID = id
			return nil
		},
	},
	{
		Flag: "at", Usage: "judge a passport or a mandate at this `TIME`, instead of now",
		FromText: func(o *check.Options, text string) (err error) {
			o.At, err = ParseTime(text)
			return err
		},
	},
	{
		Flag: "dated-by", Usage: "demand a stamp made no later than this `TIME`",
		FromText: func(o *check.Options, text string) (err error) {
			o.DatedBy, err = ParseTime(text)
			return err
		},
	},
}

// whole adapts a setting that takes a small file's text at once.
func whole(set func(*check.Options, []byte) error) func(*check.Options, string, io.Reader) error {
	return func(o *check.Options, _ string, r io.Reader) error {
		text, err := io.ReadAll(io.LimitReader(stream.Text(r), stream.MaxEnvelope+1))
		if len(text) > stream.MaxEnvelope {
			return fmt.Errorf("it is longer than the limit of %d bytes", stream.MaxEnvelope)
		}
		return cmp.Or(err, set(o, text))
	}
}

func setSecret(o *check.Options, key string) error {
	switch {
	case o.HMACKey != nil:
		return errors.New("the key is already given another way")
	case key == "":
		return errors.New("the key is empty")
	}
	o.HMACKey = check.Secret(key)
	return nil
}

// parseRoots reads the PEM certificates of trusted timestamp authorities.
func parseRoots(rest []byte) (*x509.CertPool, error) {
	pool, count := x509.NewCertPool(), 0
	for {
		var block *pem.Block
		if block, rest = pem.Decode(rest); block == nil {
			break
		}
		if block.Type != "CERTIFICATE" {
			continue
		}
		count++
		cert, err := x509.ParseCertificate(block.Bytes)
		if err != nil {
			return nil, fmt.Errorf("certificate %d: %w", count, err)
		}
		pool.AddCert(cert)
	}
	if count == 0 {
		return nil, errors.New("it holds no PEM certificate, which starts with a line -----BEGIN CERTIFICATE-----")
	}
	return pool, nil
}

// ParseTime reads an RFC 3339 time, the same with a space for the T, or a time
// as reports print it. A date alone is the start of that day in UTC. Any other
// time without a zone is ambiguous, and an error.
func ParseTime(text string) (time.Time, error) {
	for _, layout := range []string{time.RFC3339, "2006-01-02 15:04:05Z07:00", "2006-01-02 15:04:05Z07", "2006-01-02 15:04:05 UTC", time.DateOnly} {
		if t, err := time.Parse(layout, text); err == nil && !t.IsZero() {
			return t.UTC(), nil
		}
	}
	return time.Time{}, fmt.Errorf("%q is not a time such as 2026-09-19T00:00:00Z, or a date such as 2026-09-19", text)
}

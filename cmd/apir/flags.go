package main

import (
	"bytes"
	"cmp"
	"crypto/ed25519"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/apir/apir"
	"github.com/apir/apir/check"
	"github.com/apir/apir/internal/stream"
	"github.com/apir/apir/korg"
)

// checkFlags are the flags that verify, show and diff share.
type checkFlags struct {
	cmd  *cobra.Command
	opts check.Options
	// given are the flags in the order given. They are applied after parsing,
	// so that a mistake in usage is reported before any file is read.
	given           []givenFlag
	allowConsistent bool
}

type givenFlag struct {
	name, value string
	apply       func(value string) error
}

// A flagValue notes each use of one flag.
type flagValue struct {
	flags      *checkFlags
	name       string
	repeatable bool
	apply      func(value string) error
}

func (v flagValue) String() string { return "" }
func (v flagValue) Type() string   { return "string" }

// Set refuses what would weaken a check unnoticed: a value that an unset shell
// variable left empty, or a second value that would replace the first.
func (v flagValue) Set(value string) error {
	apply := v.apply
	// An error from here would be printed with the value, which may be a secret.
	if !v.repeatable && v.flags.value(v.name) != "" {
		apply = func(string) error { return errors.New("it is given twice") }
	} else if value == "" {
		apply = func(string) error { return errors.New("it is empty") }
	}
	v.flags.given = append(v.flags.given, givenFlag{v.name, value, apply})
	return nil
}

// value returns the first value given for a flag, or "".
func (t *checkFlags) value(name string) string {
	if i := slices.IndexFunc(t.given, func(g givenFlag) bool { return g.name == name }); i >= 0 {
		return t.given[i].value
	}
	return ""
}

func addFlags(cmd *cobra.Command) *checkFlags {
	cmd.Flags().SortFlags = false
	return &checkFlags{cmd: cmd}
}

func (t *checkFlags) once(name, usage string, apply func(string) error) {
	t.cmd.Flags().Var(flagValue{t, name, false, apply}, name, usage)
}

func (t *checkFlags) many(name, usage string, apply func(string) error) {
	t.cmd.Flags().Var(flagValue{t, name, true, apply}, name, usage+"; repeatable")
}

func (t *checkFlags) file(use func(io.Reader) error) func(string) error {
	return func(path string) error { return withInput(t.cmd, path, use) }
}

func (t *checkFlags) text(use func([]byte) error) func(string) error {
	return t.file(func(r io.Reader) error {
		text, err := io.ReadAll(io.LimitReader(stream.Text(r), stream.MaxEnvelope+1))
		return cmp.Or(err, use(text))
	})
}

func instant(into *time.Time) func(string) error {
	return func(text string) (err error) {
		*into, err = check.ParseTime(text)
		return err
	}
}

func assignTo(text *string) func(string) error {
	return func(value string) error {
		*text = value
		return nil
	}
}

func appendTo(list *[]string) func(string) error {
	return func(value string) error {
		*list = append(*list, value)
		return nil
	}
}

func (t *checkFlags) addAllowConsistent() {
	t.cmd.Flags().BoolVar(&t.allowConsistent, "allow-consistent", false, "exit 0 for a record that nothing trusted vouches for")
}

// addTrust adds the flags that say what to trust and what to demand.
func (t *checkFlags) addTrust() {
	o := &t.opts
	secret := func(key []byte) error {
		switch {
		case o.HMACKey != nil:
			return errors.New("the key is already given another way")
		case len(key) == 0:
			return errors.New("the key is empty")
		}
		o.HMACKey = key
		return nil
	}

	t.once("format", "accept only the format `NAME`: "+strings.Join(check.Formats(), ", "), func(name string) error {
		if o.Format = name; !slices.Contains(check.Formats(), name) {
			return fmt.Errorf("%q is not one of %s", name, strings.Join(check.Formats(), ", "))
		}
		return nil
	})
	t.once("tsa-root", "trust the timestamp roots in the `PEM` file, instead of FreeTSA's", t.file(func(r io.Reader) (err error) {
		o.Roots, err = check.ReadRoots(r)
		return err
	}))
	t.once("keys", "trust the JWK Set or DID document in `FILE`, instead of APIR's key", t.text(func(text []byte) (err error) {
		o.Keys, err = apir.ParseKeys(text)
		return err
	}))
	t.once("pubkey", "demand a korg or aat signature by this Ed25519 key, in `HEX`", func(text string) (err error) {
		if o.PublicKey, err = hex.DecodeString(text); err != nil || len(o.PublicKey) != ed25519.PublicKeySize {
			return errors.New("an Ed25519 public key is 64 hex digits")
		}
		return nil
	})
	t.once("hmac-key", "the `KEY` of a keyed korg ledger; other users can see it in the process list", func(key string) error {
		return secret([]byte(key))
	})
	t.once("hmac-key-file", "read that key from `FILE`, without a final line break", t.text(func(key []byte) error {
		return secret(bytes.TrimSuffix(bytes.TrimSuffix(key, []byte("\n")), []byte("\r")))
	}))
	t.once("hmac-key-env", "read that key from the environment variable `NAME`", func(name string) error {
		return secret([]byte(os.Getenv(name)))
	})
	t.many("head", "demand an entry with this `HASH`, saved elsewhere", appendTo(&o.Heads))
	t.many("receipts", "demand the entries that a recorder kept receipts for in `FILE`", t.file(func(r io.Reader) error {
		receipts, err := apir.ReadReceipts(r)
		if o.Receipts = append(o.Receipts, receipts...); err == nil && len(receipts) == 0 {
			return errors.New("it holds no receipts")
		}
		return err
	}))
	t.many("stamp", "also date an export with the stamp in `FILE`", t.text(func(text []byte) error {
		s, err := apir.ParseStamp(text)
		o.Stamps = append(o.Stamps, s)
		return err
	}))
	t.once("anchors", "demand the korg events that the anchors in `FILE` name", t.file(func(r io.Reader) (err error) {
		if o.Anchors, err = korg.ReadAnchors(r); err == nil && len(o.Anchors) == 0 {
			return errors.New("it holds no anchors")
		}
		return err
	}))
	t.many("file", "demand that the file at `PATH` is on the seal", func(path string) (err error) {
		if o.Files == nil {
			o.Files = map[string]apir.Digest{}
		}
		o.Files[path], err = hashFile(t.cmd, path)
		return err
	})
	t.once("seal-id", "demand the seal with this `ID`, known from elsewhere than the proof", assignTo(&o.SealID))
	t.once("at", "judge a passport or a mandate at this `TIME`, instead of now", instant(&o.At))
	t.once("dated-by", "demand a stamp made no later than this `TIME`", instant(&o.DatedBy))
}

// options applies the flags.
func (t *checkFlags) options() (check.Options, error) {
	for _, g := range t.given {
		if err := g.apply(g.value); err != nil {
			return check.Options{}, fmt.Errorf("--%s: %w", g.name, err)
		}
	}
	return t.opts, nil
}

// words returns the flags again, for a report to show, without a secret.
func (t *checkFlags) words() (words []string) {
	for _, g := range t.given {
		if g.name == "hmac-key" {
			words = append(words, "--hmac-key-env", "APIR_HMAC_KEY")
		} else {
			words = append(words, "--"+g.name, g.value)
		}
	}
	if t.allowConsistent {
		words = append(words, "--allow-consistent")
	}
	return words
}

// input returns the input that an argument names.
func (t *checkFlags) input(path string) check.Input {
	if path == "-" {
		return check.Stream("standard input", t.cmd.InOrStdin())
	}
	return check.Path(path)
}

// status turns the error of a check, which has been reported, into an exit code.
func (t *checkFlags) status(err error) error {
	_, decided := errors.AsType[*apir.Error](err)
	switch {
	case err == nil:
		return nil
	case !decided:
		return exitUsage
	case !errors.Is(err, apir.ErrUnvouched):
		return exitFailed
	case t.allowConsistent:
		return nil
	}
	return exitConsistent
}

package main

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/apir/apir"
	"github.com/apir/apir/check"
	"github.com/apir/apir/internal/setting"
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

// text adds a flag that is read with value.
func (t *checkFlags) text(name, usage string) {
	t.once(name, usage, func(string) error { return nil })
}

func (t *checkFlags) many(name, usage string, apply func(string) error) {
	t.cmd.Flags().Var(flagValue{t, name, true, apply}, name, usage+"; repeatable")
}

func (t *checkFlags) file(use func(io.Reader) error) func(string) error {
	return func(path string) error { return withInput(t.cmd, path, use) }
}

func instant(into *time.Time) func(string) error {
	return func(text string) (err error) {
		*into, err = setting.ParseTime(text)
		return err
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

// addTrust adds the flags that say what to trust and what to demand, but for
// those named in except.
func (t *checkFlags) addTrust(except ...string) {
	for _, s := range setting.All {
		if !slices.Contains(except, s.Flag) {
			t.addSetting(s)
		}
	}
}

func (t *checkFlags) addSetting(s setting.Setting) {
	add := t.once
	if s.Repeatable {
		add = t.many
	}
	add(s.Flag, s.Usage, func(value string) error {
		if s.FromFile == nil {
			return s.FromText(&t.opts, value)
		}
		return withInput(t.cmd, value, func(r io.Reader) error { return s.FromFile(&t.opts, value, r) })
	})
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
		words = append(words, setting.Words(g.name, g.value)...)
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

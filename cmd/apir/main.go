// Apir checks APIR agent records, and records of three neighbouring formats,
// offline. Run "apir help" for its commands.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"
	"runtime/debug"
	"strings"

	"github.com/spf13/cobra"

	"github.com/apir/apir/internal/canon"
)

// An exitCode ends a command that has already said why. Any other error is
// printed, and gives exitUsage.
type exitCode int

const (
	exitFailed     exitCode = 1
	exitUsage      exitCode = 2
	exitConsistent exitCode = 3
)

func (c exitCode) Error() string { return fmt.Sprintf("exit status %d", int(c)) }

func main() {
	root := &cobra.Command{
		Use:   "apir",
		Short: "Check and write tamper-evident records of what AI agents did",
		Long: `Apir checks and writes tamper-evident records of what AI agents did. If you were
given a file, start with "apir verify FILE". Only the commands check and record
use the network.`,
		Version:       version(),
		SilenceErrors: true,
		SilenceUsage:  true,
		Args:          knownCommand,
		RunE: func(cmd *cobra.Command, _ []string) error {
			cmd.PrintErr(cmd.UsageString())
			return exitUsage
		},
	}
	root.SuggestionsMinimumDistance = 2
	cobra.EnableCommandSorting = false
	root.SetUsageTemplate(strings.ReplaceAll(root.UsageTemplate(), ".FlagUsages ", ".FlagUsagesWrapped 80 "))
	root.SetVersionTemplate("apir {{.Version}}\n")
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		text, _, _ := strings.Cut(err.Error(), "=") // what follows may be a secret
		return fmt.Errorf("%s (see %s --help)", text, cmd.CommandPath())
	})
	root.AddCommand(
		newVerifyCommand(),
		newShowCommand(),
		newDiffCommand(),
		newRecordCommand(),
		newCheckCommand(),
		newHashCommand(),
		newCanonicalCommand(),
		newVersionCommand(),
	)
	err := root.ExecuteContext(context.Background())
	if code, ok := errors.AsType[exitCode](err); ok {
		os.Exit(int(code))
	}
	if err != nil {
		complain(os.Stderr, err)
		os.Exit(int(exitUsage))
	}
}

// complain prints an error, which may hold text from a file.
func complain(w io.Writer, err error) {
	fmt.Fprintln(w, "apir:", canon.Printable(strings.ReplaceAll(err.Error(), "apir: ", "")))
}

func newVersionCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "version",
		Short: "Print the version of this build",
		Args:  cobra.NoArgs,
		Run:   func(cmd *cobra.Command, _ []string) { fmt.Fprintln(cmd.OutOrStdout(), "apir", version()) },
	}
}

// version is the module's, which the go command derives from the commit when
// it builds in a checkout.
func version() string {
	v := "(unknown)"
	if info, ok := debug.ReadBuildInfo(); ok {
		v = info.Main.Version
	}
	return fmt.Sprintf("%s %s %s/%s", v, runtime.Version(), runtime.GOOS, runtime.GOARCH)
}

// withInput lets use read a file or, for "-", standard input. The error names
// the file.
func withInput(cmd *cobra.Command, path string, use func(io.Reader) error) error {
	r := cmd.InOrStdin()
	if path != "-" {
		f, err := os.Open(path)
		if err != nil {
			return err
		}
		defer f.Close()
		r = f
	}
	if err := use(r); err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	return nil
}

package main

import (
	"cmp"
	"errors"

	"github.com/spf13/cobra"

	"github.com/apir/apir/check"
)

func newDiffCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "diff [flags] A B",
		Short: "Say whether a later copy of a record only extends an earlier one",
		Long: `Diff verifies two copies of a record, A the earlier and B the later, and
compares their entries. If they differ, it says where they part and which fields
changed.

It exits 0 if B is the same as A, extends it or continues it; 1 if B lacks or
changes entries of A, or either Failed; and 2 if they cannot be compared.`,
		Example: "  apir diff september.zip october.zip",
		Args:    needs(2, 2, "two copies of a record, the earlier first"),
	}
	flags := addFlags(cmd)
	asJSON := cmd.Flags().Bool("json", false, "print the difference as JSON")
	flags.addTrust()

	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if args[0] == "-" && args[1] == "-" {
			return errors.New("standard input can be read only once")
		}
		opts, err := flags.options()
		if err != nil {
			return err
		}
		d, outcome := check.Diff(cmd.Context(), flags.input(args[0]), flags.input(args[1]), opts)
		switch out := cmd.OutOrStdout(); {
		case d == nil:
			complain(cmd.ErrOrStderr(), outcome)
		case *asJSON:
			err = d.WriteJSON(out)
		default:
			err = d.WriteText(out, useColour(out))
		}
		return cmp.Or(err, flags.status(outcome))
	}
	return cmd
}

package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/spf13/cobra"

	"github.com/apir/apir/check"
)

func newShowCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "show [flags] PATH",
		Short: "List a record's entries by time, and say whether they verified",
		Long: `Show verifies a record and lists its entries by time, each with its state:

  dated      it links, unbroken, to a trusted timestamp
  vouched    it links to a trusted key, a saved head or a receipt
  unvouched  nothing trusted covers it, so anyone could have written it
  broken     its hash, its link or its sequence number does not hold

It exits as verify does. With --matches it also exits 1 if no entry matches, and
3 if only entries that nothing vouches for do.

` + timeHelp,
		Example: `  apir show --type decision --since 2026-09-01 export.zip
  apir show --matches prompt.txt export.zip`,
		Args: needs(1, 1, "one record"),
	}
	var filter check.Filter
	flags := addFlags(cmd)
	flags.many("agent", "list only the agent with this `ID`", appendTo(&filter.Agents))
	flags.many("type", "list only entries of this `TYPE`", appendTo(&filter.Types))
	flags.once("since", "list only entries from this `TIME` on", instant(&filter.Since))
	flags.once("until", "list only entries before this `TIME`", instant(&filter.Until))
	flags.once("matches", "list only entries whose input or output hash is that of `FILE`", flags.file(func(r io.Reader) (err error) {
		filter.Hashes, err = check.ContentHashes(r)
		return err
	}))
	cmd.Flags().BoolVar(&filter.Records, "json", false, "print the entries as JSON Lines, and the verdict on standard error")
	flags.addTrust("agent")
	flags.addAllowConsistent()

	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		opts, err := flags.options()
		if err != nil {
			return err
		}
		draw, erase := progressBar(cmd.ErrOrStderr())
		opts.Progress = draw
		listing, verdict := check.List(cmd.Context(), flags.input(args[0]), opts, filter)
		erase()
		switch out, errOut := cmd.OutOrStdout(), cmd.ErrOrStderr(); {
		case listing.Result.Report == nil:
			return fmt.Errorf("%s: %w", args[0], verdict)
		case filter.Records:
			err = cmp.Or(listing.WriteJSON(out), listing.WriteVerdict(errOut, useColour(errOut)))
		default:
			err = listing.WriteText(out, useColour(out))
		}
		if err != nil || filter.Hashes == nil {
			return cmp.Or(err, flags.status(verdict))
		}
		if len(listing.Entries) == 0 {
			complain(cmd.ErrOrStderr(), errors.New("no entry has that file's hash; it must be byte for byte what was recorded, down to a final line break"))
			return exitFailed
		}
		if verdict == nil && !slices.ContainsFunc(listing.Entries, func(e *check.Entry) bool { return e.State != check.Unvouched }) {
			complain(cmd.ErrOrStderr(), errors.New("nothing vouches for the entries that match"))
			if !flags.allowConsistent {
				return exitConsistent
			}
		}
		return flags.status(verdict)
	}
	return cmd
}

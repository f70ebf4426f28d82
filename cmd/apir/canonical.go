package main

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/apir/apir"
	"github.com/apir/apir/internal/canon"
	"github.com/apir/apir/internal/stream"
)

func newCanonicalCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "canonical [flags] [FILE]",
		Short: "Print an entry's canonical text and hash, to debug a mismatch",
		Long: `Canonical reads log book entries as JSON, from FILE or standard input: one
entry, an array, or one after another. For each it prints two lines, the text
that is hashed and its SHA-256. It exits 1 if an entry is malformed, or carries
a chain_hash that differs.

The text is exact, except that on a terminal control characters are escaped.`,
		Args: needs(0, 1, "one file, or standard input"),
		RunE: func(cmd *cobra.Command, args []string) (status error) {
			out := bufio.NewWriter(cmd.OutOrStdout())
			escape, count := isTerminal(cmd.OutOrStdout()), 0
			job := stream.Job[struct{}]{Emit: func(rec stream.Record, _ *struct{}) error {
				count++
				var e apir.Entry
				if err := e.UnmarshalJSON(rec.JSON()); err != nil {
					return fmt.Errorf("record %d: %w", count, err)
				}
				text, err := e.Canonical()
				if err != nil {
					return fmt.Errorf("record %d: %w", count, err)
				}
				hash := apir.Hash(text).String()
				if escape {
					text = canon.PrintableJSON(text)
				}
				if e.ChainHash != "" && e.ChainHash != hash {
					complain(cmd.ErrOrStderr(), fmt.Errorf("record %d gives %s, but its chain_hash is %s", count, hash, canon.Clip(e.ChainHash)))
					status = exitFailed
				}
				_, err = fmt.Fprintf(out, "%s\n%s\n", text, hash)
				return err
			}}
			err := withInput(cmd, append(args, "-")[0], func(r io.Reader) error {
				if err := job.Values(cmd.Context(), r); err != nil || count > 0 {
					return err
				}
				return canon.Errorf("there are no entries")
			})
			if err := out.Flush(); err != nil {
				return err
			}
			_, badJSON := errors.AsType[*canon.Error](err)
			if _, badEntry := errors.AsType[*apir.Error](err); badJSON || badEntry {
				complain(cmd.ErrOrStderr(), err)
				return exitFailed
			}
			return cmp.Or(err, status)
		},
	}
}

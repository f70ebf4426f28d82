package main

import (
	"fmt"
	"io"
	"math"

	"github.com/spf13/cobra"

	"github.com/apir/apir"
	"github.com/apir/apir/internal/canon"
)

func newHashCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "hash [flags] FILE...",
		Short: "Print the SHA-256 of files, as entries and seals record it",
		Args:  needs(1, math.MaxInt, "a file, or - for standard input"),
		RunE: func(cmd *cobra.Command, paths []string) (status error) {
			for _, path := range paths {
				d, err := hashFile(cmd, path)
				if err != nil {
					complain(cmd.ErrOrStderr(), err)
					status = exitUsage
				} else if _, err := fmt.Fprintf(cmd.OutOrStdout(), "%v  %s\n", d, canon.Printable(path)); err != nil {
					return err
				}
			}
			return status
		},
	}
}

func hashFile(cmd *cobra.Command, path string) (d apir.Digest, err error) {
	err = withInput(cmd, path, func(r io.Reader) (err error) {
		d, err = apir.HashReader(r)
		return err
	})
	return d, err
}

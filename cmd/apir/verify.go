package main

import (
	"cmp"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/apir/apir"
	"github.com/apir/apir/check"
	"github.com/apir/apir/internal/canon"
)

func newVerifyCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "verify [flags] PATH...",
		Short: "Check records offline: files, folders, or - for standard input",
		Long: `Verify checks each record offline, and detects its format from its content.
A folder is searched for records, unless it is an unpacked export.

  Verified    every check holds, and something you trust vouches for the record
  Consistent  the record agrees with itself, which a forger can also arrange
  Failed      a check did not hold, or the file is not a record

It exits 0 if all are Verified, 1 if any Failed, 3 if none failed but some are
only Consistent, and 2 for bad usage or if something could not be checked.

` + timeHelp,
		Example: `  apir verify export.zip
  apir verify --dated-by 2026-09-20 export.zip    # and not stamped after that
  apir verify --file contract.pdf proof.json      # this very file was sealed
  apir verify --report report.html evidence/      # one report on a folder`,
		Args: func(_ *cobra.Command, paths []string) error {
			if len(paths) == 0 {
				return errors.New("verify needs a file, a folder, or - for standard input")
			}
			if i := slices.Index(paths, "-"); i >= 0 && slices.Contains(paths[i+1:], "-") {
				return errors.New("standard input can be read only once")
			}
			return nil
		},
	}
	trust := addFlags(cmd)
	trust.addTrust()
	trust.addAllowConsistent()
	failFast := cmd.Flags().Bool("fail-fast", false, "stop at the first record that fails")
	asJSON := cmd.Flags().Bool("json", false, "print the results as JSON")
	outputs := addFlags(cmd) // apart from trust, since a report does not repeat them
	outputs.text("report", "also write a report to `FILE`, which must end in .html or .md")
	outputs.text("tsr-out", "save each timestamp token and the root it stamps in `DIR`, for OpenSSL")

	cmd.RunE = func(cmd *cobra.Command, paths []string) error {
		if _, err := outputs.options(); err != nil {
			return err
		}
		report, err := newReportFile(outputs.value("report"))
		if err != nil {
			return err
		}
		opts, err := trust.options()
		if err != nil {
			return err
		}
		var inputs []check.Input
		for _, path := range paths {
			if path == "-" {
				inputs = append(inputs, trust.input(path))
			} else {
				inputs = append(inputs, check.Find(path)...)
			}
		}
		if err := report.keepApart(paths, inputs, trust); err != nil {
			return err
		}
		draw, erase := progressBar(cmd.ErrOrStderr())
		opts.FailFast, opts.HashInput, opts.Progress = *failFast, *asJSON || report != nil, draw
		batch, verdict := check.VerifyAll(cmd.Context(), inputs, opts)
		erase()
		batch.Command = append([]string{"apir", "verify"}, trust.words()...)
		if cmd.ArgsLenAtDash() >= 0 {
			batch.Command = append(batch.Command, "--")
		}
		batch.Command = append(batch.Command, paths...)
		saved := report.save(batch)

		switch out := cmd.OutOrStdout(); {
		case *asJSON:
			err = batch.WriteJSON(out)
		case len(inputs) == 1 && batch.Results[0].Unchecked != nil:
			return cmp.Or(saved, verdict)
		case len(inputs) == 1:
			var text strings.Builder
			if err = batch.WriteText(&text, useColour(out)); err == nil {
				_, err = io.WriteString(out, keepInView(text.String(), isTerminal(out)))
			}
		default:
			err = batch.WriteText(out, useColour(out))
		}
		if dir := outputs.value("tsr-out"); err == nil && dir != "" {
			err = saveTokens(cmd, batch, dir, trust)
		}
		return cmp.Or(err, saved, trust.status(verdict))
	}
	return cmd
}

// saveTokens writes each stamp as OpenSSL wants it, and prints the command that
// checks it. It saves the tokens of a Failed record too: that is when a second
// opinion is wanted.
func saveTokens(cmd *cobra.Command, batch *check.Batch, dir string, trust *checkFlags) error {
	var stamps []*apir.Stamp
	for _, result := range batch.Results {
		if result.Report != nil {
			stamps = append(stamps, result.Report.Stamps...)
		}
	}
	if len(stamps) == 0 && batch.Summary().Failed == 0 {
		return errors.New("--tsr-out cannot apply: there is no timestamp to save")
	}
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return fmt.Errorf("--tsr-out: %w", err)
	}
	var errs []error
	save := func(name string, data []byte) string {
		path := filepath.Join(dir, name)
		errs = append(errs, os.WriteFile(path, data, 0o666))
		return path
	}
	roots := trust.value("tsa-root")
	if roots == "" {
		roots = save("freetsa-root.pem", pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: apir.FreeTSARoot().Raw}))
	}
	for i, s := range stamps {
		suffix := ""
		if len(stamps) > 1 {
			suffix = fmt.Sprint("-", i+1)
		}
		// OpenSSL judges the certificates now, unless it is given the stamp's time.
		words := []string{
			"openssl", "ts", "-verify", "-in", save("stamp"+suffix+".tsr", s.Response), "-data", save("root"+suffix+".txt", []byte(s.MerkleRoot)),
			"-CAfile", roots, "-attime", fmt.Sprint(s.AnchoredAt.Unix()),
		}
		fmt.Fprintln(cmd.ErrOrStderr(), "For a second opinion:", canon.ShellLine(words))
	}
	return cmp.Or(errs...)
}

package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/apir/apir"
	"github.com/apir/apir/check"
	"github.com/apir/apir/internal/canon"
	"github.com/apir/apir/internal/setting"
)

// checkTimeout bounds each request of a command that a person is waiting for.
const checkTimeout = 30 * time.Second

func newCheckCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "check [flags] PASSPORT_ID",
		Short: "Fetch a passport from APIR, verify it, and show its live status",
		Long: `Check fetches a passport and APIR's current keys, verifies the signature on this
machine, and asks APIR whether the passport still stands. It needs the network,
and no account. For a file, use "apir verify".

It exits 0 if the passport is Verified and its live status is VERIFIED, 1 if it
Failed or APIR does not show it, and 2 for bad usage or if APIR gives no answer.`,
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) != 1 || args[0] == "" {
				return errors.New("check needs one passport id, such as TP-SPOEBUILDER-MVGFML6R")
			}
			return notAPath(args[0], "a passport id") // a file's name is not for APIR's eyes
		},
	}
	guard := apir.GuardOptions{Timeout: checkTimeout}
	flags := addFlags(cmd)
	flags.addSetting(setting.Named("agent"))
	keys := setting.Named("keys")
	keys.Usage = "trust the JWK Set or DID document in `FILE`, instead of fetching the keys"
	flags.addSetting(keys)
	flags.text("url", "ask the server at this `URL`, instead of https://apir.ai")
	asJSON := cmd.Flags().Bool("json", false, "print the result as JSON")

	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		opts, err := flags.options()
		if err != nil {
			return err
		}
		if opts.Keys != nil {
			guard.Keys = opts.Keys
		}
		if guard.Client, err = apir.NewClient(apir.ClientOptions{BaseURL: flags.value("url")}); err != nil {
			return err
		}
		report, err := checkPassport(cmd.Context(), guard, args[0], opts.Agent)
		if err != nil {
			return err
		}
		batch := &check.Batch{Results: []check.Result{{Name: args[0], Report: report}}}
		if out := cmd.OutOrStdout(); *asJSON {
			err = batch.WriteJSON(out)
		} else {
			err = batch.WriteText(out, useColour(out))
		}
		if err == nil && report.Verdict != apir.Verified {
			return exitFailed
		}
		return err
	}
	return cmd
}

// checkPassport returns the report on a passport, or why there is no verdict.
func checkPassport(ctx context.Context, opts apir.GuardOptions, id, agent string) (*apir.Report, error) {
	guard, err := apir.NewGuard(opts)
	if err != nil {
		return nil, err
	}
	data, err := opts.Client.Passport(ctx, id)
	if errors.Is(err, apir.ErrNotFound) {
		return reportHidden(ctx, opts.Client, id)
	} else if err != nil {
		return nil, err
	}
	claim, err := apir.ParsePassport(data)
	if err != nil {
		return nil, err
	}
	// No caller is being admitted here, so by default any agent will do.
	verified, err := guard.Check(ctx, cmp.Or(agent, claim.AgentID), data)
	refused, ok := errors.AsType[*apir.Error](err)
	switch {
	case err == nil:
		return verified.Report(), nil
	case !ok:
		return nil, err
	}
	// The guard does not ask about a passport that has failed already.
	if r := refused.Report; r.Findings[0].Code != "live_status" {
		if status, err := opts.Client.CheckAgent(ctx, id); err == nil {
			r.Add(statusNote(status))
		} else {
			r.Add(apir.Finding{Code: "status_not_checked", Message: "its live status could not be had"})
		}
	}
	return refused.Report, nil
}

// reportHidden explains a passport that APIR answers 404 for.
func reportHidden(ctx context.Context, client *apir.Client, id string) (*apir.Report, error) {
	status, err := client.CheckAgent(ctx, id)
	if err != nil {
		return nil, fmt.Errorf("the passport is not shown, which is no proof that it never existed, and its live status could not be had: %w", err)
	}
	f := apir.Finding{
		Code: "not_public", Class: apir.ErrMismatch, Message: "APIR shows no passport with this id, which is no proof that there never was one",
		Advice: "Check the id. If it is right, ask the agent's owner for a current, public passport.",
	}
	if status.Verdict == "REVOKED" {
		f = apir.Finding{Code: "live_status", Class: apir.ErrRevoked, Message: "APIR's live check says that it was revoked", Expected: "VERIFIED", Found: status.Verdict}
	}
	r := &apir.Report{Format: "passport", Summary: "APIR does not show this passport, so its signature could not be checked."}
	r.Add(f)
	r.Add(statusNote(status))
	return r, nil
}

func statusNote(status *apir.AgentCheck) apir.Finding {
	return apir.Finding{Code: "status_checked", Message: "APIR's live status: " + canon.Clip(status.Verdict)}
}

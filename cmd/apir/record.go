package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/spf13/cobra"

	"github.com/apir/apir"
	"github.com/apir/apir/internal/canon"
)

// exitSpooled tells a script not to record the event again.
const exitSpooled exitCode = 3

type recordFlags struct {
	agent, kind, data, url, spool string
	timeout                       time.Duration
}

func newRecordCommand() *cobra.Command {
	var f recordFlags
	cmd := &cobra.Command{
		Use:   "record [flags] SUMMARY",
		Short: "Put one event on an agent's log book",
		Long: `Record sends one event to APIR, with the key in $APIR_API_KEY, and prints its
receipt as a line of JSON. Add that line to a file for "apir verify --receipts".
The summary and the data are sent as they are; the input and the output are
hashed here, and never sent.

Exit status: 0 recorded; 1 not recorded, or the outcome is unknown; 2 bad usage
or an invalid event; 3 kept in the spool, for the next run to deliver.`,
		Example: `  apir record --agent $AGENT --input prompt.txt --output answer.txt \
    "Drafted a reply" >> receipts.jsonl`,
		Args: needs(1, 1, "one summary, in quotes if it has spaces"),
		RunE: func(cmd *cobra.Command, args []string) error { return f.run(cmd, args[0]) },
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.StringVar(&f.agent, "agent", "", "the agent's `ID` (default $APIR_AGENT_ID)")
	flags.StringVar(&f.kind, "type", string(apir.EventAction), "the `TYPE`: action, decision, tool_call, input, output, reasoning, data_access or error")
	for _, side := range []string{"input", "output"} {
		flags.String(side, "", "hash `FILE`, or - for standard input, as the "+side)
		flags.String(side+"-hash", "", "the "+side+"'s SHA-256, in `HEX`")
		cmd.MarkFlagsMutuallyExclusive(side, side+"-hash")
	}
	flags.StringVar(&f.data, "data", "", "details, as a `JSON` object")
	flags.StringVar(&f.spool, "spool", "", "keep the event in `DIR` until it is delivered, and its receipt after that")
	flags.StringVar(&f.url, "url", "", "the base `URL`, instead of https://apir.ai")
	flags.DurationVar(&f.timeout, "timeout", 30*time.Second, "stop trying after this `DURATION`")
	return cmd
}

func (f *recordFlags) run(cmd *cobra.Command, summary string) error {
	// An unset shell variable must not choose the live service or another agent.
	for _, name := range []string{"agent", "data", "spool", "url"} {
		if flag := cmd.Flag(name); flag.Changed && flag.Value.String() == "" {
			return fmt.Errorf("--%s: it is empty", name)
		}
	}
	if f.agent = cmp.Or(f.agent, os.Getenv("APIR_AGENT_ID")); f.agent == "" {
		return errors.New("give the agent's id with --agent or APIR_AGENT_ID")
	}
	client, err := apir.NewClient(apir.ClientOptions{BaseURL: f.url})
	if err != nil {
		return err
	}
	event, err := f.event(cmd, summary)
	if err != nil {
		return err
	}

	ctx, cancel := context.WithTimeout(cmd.Context(), f.timeout)
	defer cancel()
	if f.spool != "" {
		return f.sendThroughSpool(ctx, cmd, client, event)
	}
	receipts, err := client.Send(ctx, f.agent, event)
	if _, ok := errors.AsType[*apir.SendError](err); ok {
		complain(cmd.ErrOrStderr(), err)
		return exitFailed
	}
	if err != nil {
		return err
	}
	return printReceipt(cmd, receipts[0])
}

func (f *recordFlags) event(cmd *cobra.Command, summary string) (e apir.Event, err error) {
	if cmd.Flag("input").Value.String() == "-" && cmd.Flag("output").Value.String() == "-" {
		return e, errors.New("only one of --input and --output can be standard input")
	}
	e = apir.Event{Type: apir.EventType(f.kind), Summary: summary}
	if f.data != "" {
		e.Data = jsontext.Value(f.data)
	}
	if e.Input, err = flagDigest(cmd, "input"); err == nil {
		e.Output, err = flagDigest(cmd, "output")
	}
	return e, err
}

// flagDigest returns the digest that --NAME or --NAME-hash gives, if either does.
func flagDigest(cmd *cobra.Command, name string) (d apir.Digest, err error) {
	flag := cmd.Flag(name)
	if flag.Changed {
		d, err = hashFile(cmd, flag.Value.String())
	} else if flag = cmd.Flag(name + "-hash"); flag.Changed {
		d, err = apir.ParseDigest(flag.Value.String())
	}
	if err != nil {
		return d, fmt.Errorf("--%s: %w", flag.Name, err)
	}
	return d, nil
}

func (f *recordFlags) sendThroughSpool(ctx context.Context, cmd *cobra.Command, client *apir.Client, event apir.Event) error {
	recorder, err := apir.OpenRecorder(client, apir.RecorderOptions{AgentID: f.agent, Dir: f.spool, Logger: slog.New(slog.DiscardHandler)})
	if err != nil {
		return err
	}
	if err := recorder.Record(ctx, event); err != nil {
		_ = recorder.Close(ctx) // what earlier runs left stays in the spool
		return err
	}
	if err = recorder.Close(ctx); err == nil {
		return printReceipt(cmd, recorder.Stats().Head)
	}
	complain(cmd.ErrOrStderr(), err)
	if e, ok := errors.AsType[*apir.UndeliveredError](err); ok && e.Pending > 0 {
		return exitSpooled
	}
	return exitFailed
}

// printReceipt prints in ASCII, since some of the text is the server's.
func printReceipt(cmd *cobra.Command, receipt apir.Receipt) error {
	text, err := json.Marshal(receipt)
	if err != nil {
		return err
	}
	value, err := canon.Parse(text)
	if err == nil {
		text, err = (&canon.Style{ASCII: true}).Append(nil, value)
	}
	if err == nil {
		_, err = fmt.Fprintf(cmd.OutOrStdout(), "%s\n", text)
	}
	return err
}

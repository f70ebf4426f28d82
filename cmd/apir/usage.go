package main

import (
	"fmt"
	"os"

	"github.com/spf13/cobra"
)

const timeHelp = `A TIME is written as 2026-09-19T14:30:00Z, or as 2026-09-19 for the start of
that day in UTC.`

// needs accepts from least to most arguments, and otherwise says what they are.
func needs(least, most int, what string) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if len(args) < least || len(args) > most {
			return fmt.Errorf("%s needs %s (see %s --help)", cmd.Name(), what, cmd.CommandPath())
		}
		return nil
	}
}

// knownCommand refuses a first word that is no command, and guesses what was meant.
func knownCommand(root *cobra.Command, args []string) error {
	if len(args) == 0 {
		return nil
	}
	if err := notAPath(args[0], "a command"); err != nil {
		return err
	}
	if near := root.SuggestionsFor(args[0]); len(near) > 0 {
		return fmt.Errorf("%q is not a command: did you mean %s?", args[0], near[0])
	}
	return fmt.Errorf("%q is not a command (see apir help)", args[0])
}

// notAPath points to verify when a file or folder is given in place of what.
func notAPath(arg, what string) error {
	if _, err := os.Stat(arg); err == nil {
		return fmt.Errorf("%s is a file or folder, not %s: check it with apir verify", arg, what)
	}
	return nil
}

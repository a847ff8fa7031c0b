//go:build !wasm

package main

import (
	"errors"
	"flag"
	"fmt"
	"io"
)

// A command is one run of a subcommand.
type command struct {
	stdout, stderr io.Writer
	flags          *flag.FlagSet
}

func newCommand(name string, stdout, stderr io.Writer) *command {
	flags := flag.NewFlagSet(name, flag.ContinueOnError)
	flags.SetOutput(io.Discard) // parse says what is wrong itself, and more briefly
	return &command{stdout, stderr, flags}
}

// parse reads the flags at the start of args. If the command is not to go on,
// it says why, or prints help if that was asked for, and returns the exit status.
func (c *command) parse(args []string, help string) (status int, proceed bool) {
	err := c.flags.Parse(args)
	switch {
	case errors.Is(err, flag.ErrHelp):
		fmt.Fprint(c.stdout, help, "\nFlags:\n")
		c.flags.SetOutput(c.stdout)
		c.flags.PrintDefaults()
		return ok, false
	case err != nil:
		return c.misuse("%v", err), false
	}
	return ok, true
}

// parseAnywhere is parse for flags that may stand anywhere before a "--". It returns the other arguments.
func (c *command) parseAnywhere(args []string, help string) (rest []string, status int, proceed bool) {
	for {
		status, proceed = c.parse(args, help)
		if !proceed {
			return nil, status, false
		}
		left := c.flags.Args()
		used := len(args) - len(left)
		if len(left) == 0 || used > 0 && args[used-1] == "--" {
			return append(rest, left...), ok, true
		}
		rest = append(rest, left[0])
		args = left[1:]
	}
}

// misuse reports a mistake on the command line, and returns the exit status for it.
func (c *command) misuse(format string, args ...any) int {
	fmt.Fprintf(c.stderr, "%s: %s\nRun \"%[1]s -h\" for usage.\n", c.flags.Name(), fmt.Sprintf(format, args...))
	return misused
}

// fail reports an error, and returns the exit status for it.
func (c *command) fail(err error) int {
	fmt.Fprintf(c.stderr, "%s: %v\n", c.flags.Name(), err)
	return failed
}

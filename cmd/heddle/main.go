//go:build !wasm

// Heddle checks and draws the state machines of Go packages.
//
// Usage:
//
//	heddle vet [-strict] [-tests] [-tags list] [packages]
//	heddle graph [-format mermaid|dot|svg] [-machine name] [-tests] [-tags list] [packages]
//
// It also runs under the go command:
//
//	go vet -vettool=$(which heddle) ./...
//
// The exit status is 1 for findings or a package that does not compile, and 2
// for a mistake on the command line.
package main

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime/debug"
	"strings"

	"golang.org/x/tools/go/analysis"
	"golang.org/x/tools/go/analysis/checker"

	"github.com/heddle-go/heddle/internal/analysis/chart"
	"github.com/heddle-go/heddle/internal/analysis/load"
)

const usage = `Heddle checks and draws the state machines of Go packages.

Usage:

	heddle vet [flags] [packages]      report unanswered events and other mistakes
	heddle graph [flags] [packages]    write each machine's diagram

Packages are named as for the go command; the default is the current directory.
Run "heddle vet -h" or "heddle graph -h" for more.
`

// Exit statuses.
const (
	ok = iota
	failed
	misused
)

func main() {
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(800) // nearly all that it allocates stays in use until it exits
	}
	if isVetTool(os.Args[1:]) {
		vetTool()
	}
	os.Exit(run(os.Args[1:], os.Stdout, os.Stderr))
}

func run(args []string, stdout, stderr io.Writer) int {
	if len(args) == 0 {
		fmt.Fprint(stderr, usage)
		return misused
	}
	c := &command{stdout: stdout, stderr: stderr, flags: flag.NewFlagSet("heddle "+args[0], flag.ContinueOnError)}
	c.flags.StringVar(&c.config.Tags, "tags", "", "a comma-separated `list` of build tags")
	c.flags.BoolVar(&c.config.Tests, "tests", false, "read _test.go files too")
	switch args[0] {
	case "vet":
		return c.vet(args[1:])
	case "graph":
		return c.graph(args[1:])
	case "help", "-h", "-help", "--help":
		if len(args) > 1 && args[1] != "help" && !strings.HasPrefix(args[1], "-") {
			return run([]string{args[1], "-h"}, stdout, stderr)
		}
		fmt.Fprint(stdout, usage)
		return ok
	}
	fmt.Fprintf(stderr, "heddle: unknown command %q\n\n%s", args[0], usage)
	return misused
}

// A command is a run of vet or graph.
type command struct {
	stdout, stderr io.Writer
	flags          *flag.FlagSet
	config         load.Config
}

// parse reads the flags, and reports whether the command should go on.
func (c *command) parse(args []string, help string) (status int, proceed bool) {
	c.flags.SetOutput(io.Discard)
	switch err := c.flags.Parse(args); {
	case errors.Is(err, flag.ErrHelp):
		fmt.Fprint(c.stdout, help, "\nFlags:\n")
		c.flags.SetOutput(c.stdout)
		c.flags.PrintDefaults()
		return ok, false
	case err != nil:
		return c.misuse("%v", err), false
	}
	for _, arg := range c.flags.Args() {
		if strings.HasPrefix(arg, "-") {
			return c.misuse("flag %s must come before the packages", arg), false
		}
	}
	return ok, true
}

func (c *command) misuse(format string, args ...any) int {
	fmt.Fprintf(c.stderr, "%s: %s\nRun \"%[1]s -h\" for usage.\n", c.flags.Name(), fmt.Sprintf(format, args...))
	return misused
}

func (c *command) fail(err error) int {
	if problems, ok := errors.AsType[load.CompileError](err); ok {
		for i := range problems {
			problems[i].Pos = relative(problems[i].Pos)
		}
		fmt.Fprintln(c.stderr, problems)
	} else {
		message := strings.TrimPrefix(err.Error(), "err: exit status 1: stderr: ") // as go/packages wraps the go command's
		fmt.Fprintf(c.stderr, "%s: %s\n", c.flags.Name(), strings.TrimSpace(message))
	}
	return failed
}

// analyze applies analyzers to the packages on the command line.
func (c *command) analyze(analyzers ...*analysis.Analyzer) ([]*checker.Action, error) {
	pkgs, err := load.Packages(c.config, c.flags.Args()...)
	if err != nil {
		return nil, err
	}
	chart.Tests = c.config.Tests
	graph, err := checker.Analyze(analyzers, pkgs, nil)
	if err != nil {
		return nil, err
	}
	for action := range graph.All() {
		if action.Err != nil {
			return nil, fmt.Errorf("%s: %w", action.Package, action.Err)
		}
	}
	return graph.Roots, nil
}

// relative shortens a position that is under the current directory.
func relative(pos string) string {
	dir, err := os.Getwd()
	if err != nil {
		return pos
	}
	return strings.TrimPrefix(pos, dir+string(filepath.Separator))
}

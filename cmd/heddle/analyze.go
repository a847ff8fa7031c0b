//go:build !wasm

package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/tools/go/analysis"
	"golang.org/x/tools/go/analysis/checker"

	"github.com/heddle-go/heddle/internal/analysis/chart"
	"github.com/heddle-go/heddle/internal/analysis/load"
)

// A packageCommand is a command whose arguments are Go packages: vet or graph.
type packageCommand struct {
	*command
	config load.Config
}

func newPackageCommand(base *command) *packageCommand {
	c := &packageCommand{command: base}
	c.flags.StringVar(&c.config.Tags, "tags", "", "a comma-separated `list` of build tags")
	c.flags.BoolVar(&c.config.Tests, "tests", false, "read _test.go files too")
	return c
}

// parse is command.parse, and also catches a flag that would be taken for a package.
func (c *packageCommand) parse(args []string, help string) (status int, proceed bool) {
	status, proceed = c.command.parse(args, help)
	if !proceed {
		return status, false
	}
	for _, arg := range c.flags.Args() {
		if strings.HasPrefix(arg, "-") {
			return c.misuse("flag %s must come before the packages", arg), false
		}
	}
	return ok, true
}

// fail is command.fail, but prints compile errors as the compiler does.
func (c *packageCommand) fail(err error) int {
	problems, isCompileError := errors.AsType[load.CompileError](err)
	if !isCompileError {
		// go/packages puts this before what the go command said.
		message := strings.TrimPrefix(err.Error(), "err: exit status 1: stderr: ")
		return c.command.fail(errors.New(strings.TrimSpace(message)))
	}
	for i := range problems {
		problems[i].Pos = relative(problems[i].Pos)
	}
	fmt.Fprintln(c.stderr, problems)
	return failed
}

// analyze applies analyzers to the packages on the command line.
func (c *packageCommand) analyze(analyzers ...*analysis.Analyzer) ([]*checker.Action, error) {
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

//go:build !wasm

package main

import (
	"bufio"
	"cmp"
	"fmt"
	"go/token"
	"os"
	"slices"
	"strings"

	"golang.org/x/tools/go/analysis"
	"golang.org/x/tools/go/analysis/unitchecker"

	"github.com/heddle-go/heddle/vet"
)

const vetHelp = `Usage: heddle vet [flags] [packages]

Vet prints file:line:col: message for each of these, and then exits with 1:

  - a state and an event that can reach Unhandled
  - an event that no case names, in a handler that ends in a plain Keep
  - a state that nothing leads to
  - an event postponed in a state that can never be left
  - a Step that is built and discarded
  - a Work that captures the machine's data
  - a *worker.Task captured by another goroutine
  - a wait on a context inside a worker task
  - a scope that is opened and never closed

Where it cannot follow the code it prints a note, which is not a failure.
The comment //heddle:ignore, on a line or alone above it, silences that line.
`

type diagnostic struct {
	token.Position
	message string
}

func (c *command) vet(args []string) int {
	strict := c.flags.Bool("strict", false, "fail on notes too, so that success is a proof")
	status, proceed := c.parse(args, vetHelp)
	if !proceed {
		return status
	}
	actions, err := c.analyze(vet.Analyzers()...)
	if err != nil {
		return c.fail(err)
	}
	var all []diagnostic
	for _, action := range actions {
		for _, d := range action.Diagnostics {
			all = append(all, diagnostic{action.Package.Fset.Position(d.Pos), d.Message})
			if d.Category != vet.Note || *strict {
				status = failed
			}
		}
	}
	slices.SortStableFunc(all, func(a, b diagnostic) int {
		return cmp.Or(cmp.Compare(a.Filename, b.Filename), a.Line-b.Line, a.Column-b.Column)
	})
	out := bufio.NewWriter(c.stdout)
	for _, d := range all {
		fmt.Fprintf(out, "%s: %s\n", relative(d.String()), d.message)
	}
	if err := out.Flush(); err != nil {
		return c.fail(err)
	}
	return status
}

// isVetTool reports whether args are those that go vet gives to its tool.
func isVetTool(args []string) bool {
	if len(args) == 0 || args[0] == "vet" || args[0] == "graph" {
		return false
	}
	return args[0] == "-flags" || strings.HasPrefix(args[0], "-V") || strings.HasSuffix(args[len(args)-1], ".cfg")
}

// vetTool answers the go command, and exits. To go vet every diagnostic is a
// failure, so notes go to standard error unless they are meant to be.
func vetTool() {
	check := vet.Machines.Run
	strict := vet.Machines.Flags.Bool("strict", false, "fail on notes too")
	vet.Machines.Run = func(pass *analysis.Pass) (any, error) {
		report := pass.Report
		pass.Report = func(d analysis.Diagnostic) {
			if d.Category != vet.Note || *strict {
				report(d)
			} else {
				fmt.Fprintf(os.Stderr, "%s: %s\n", pass.Fset.Position(d.Pos), d.Message)
			}
		}
		return check(pass)
	}
	unitchecker.Main(vet.Analyzers()...)
}

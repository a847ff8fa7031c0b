//go:build !wasm

package main

import (
	"bufio"
	"cmp"
	"fmt"
	"go/token"
	"maps"
	"slices"

	"golang.org/x/tools/go/analysis/checker"

	"github.com/heddle-go/heddle/internal/analysis/chart"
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
  - a Close in OnStop of what a task reads
  - a *worker.Task, or a connection bound to one, used by another goroutine
  - a wait on a context or a socket that holds a worker
  - a frame of worker.Frames that is kept without being copied
  - a scope that is opened and never closed

Where it cannot follow the code it prints a note, which is not a failure.
The comment //heddle:ignore, on a line or alone above it, silences that line.
`

type diagnostic struct {
	token.Position
	message string
}

func runVet(base *command, args []string) int {
	c := newPackageCommand(base)
	strict := c.flags.Bool("strict", false, "fail on notes too, so that success is a proof")
	status, proceed := c.parse(args, vetHelp)
	if !proceed {
		return status
	}
	actions, err := c.analyze(append(vet.Analyzers(), chart.Analyzer)...)
	if err != nil {
		return c.fail(err)
	}
	var all []diagnostic
	checked := checkedElsewhere(actions)
	for _, action := range actions {
		for _, d := range action.Diagnostics {
			if d.Category == vet.Note && checked[d.Pos] {
				continue
			}
			all = append(all, diagnostic{action.Package.Fset.Position(d.Pos), d.Message})
			if d.Category != vet.Note || *strict {
				status = failed
			}
		}
	}
	slices.SortStableFunc(all, func(a, b diagnostic) int {
		return cmp.Or(cmp.Compare(a.Filename, b.Filename), cmp.Compare(a.Line, b.Line), cmp.Compare(a.Column, b.Column))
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

// checkedElsewhere returns the positions of the handlers that no machine of their
// own package has, but one of another does. An analyzer cannot know that, since
// it does not see a package's importers.
func checkedElsewhere(actions []*checker.Action) map[token.Pos]bool {
	var loose []chart.Loose
	covered := map[string]bool{}
	for _, action := range actions {
		if result, ok := action.Result.(*chart.Result); ok {
			loose = append(loose, result.Loose...)
			maps.Copy(covered, result.Covered)
		}
	}
	checked := map[token.Pos]bool{}
	for _, fn := range loose {
		checked[fn.Pos] = covered[fn.ID]
	}
	return checked
}

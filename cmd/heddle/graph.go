//go:build !wasm

package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/heddle-go/heddle/internal/analysis/chart"
	"github.com/heddle-go/heddle/internal/analysis/diagram"
)

const graphHelp = `Usage: heddle graph [flags] [packages]

Graph writes one document to standard output, with a diagram of each machine:
its initial state, transitions, timeouts, tasks, postponed events and stops.
`

func (c *command) graph(args []string) int {
	format := c.flags.String("format", "mermaid", "the `format` to write: mermaid, dot or svg")
	only := c.flags.String("machine", "", "draw only the machine with this `name`: its Label, or else its OnEvent")
	if status, proceed := c.parse(args, graphHelp); !proceed {
		return status
	}
	if !slices.Contains([]string{"mermaid", "dot", "svg"}, *format) {
		return c.misuse("unknown format %q: want mermaid, dot or svg", *format)
	}
	machines, err := c.machines(*only)
	if err != nil {
		return c.fail(err)
	}
	var document []byte
	switch *format {
	case "mermaid":
		document = diagram.Mermaid(machines)
	case "dot":
		document = diagram.Dot(machines)
	case "svg":
		document, err = diagram.SVG(context.Background(), machines)
	}
	if err == nil {
		_, err = c.stdout.Write(document)
	}
	if err != nil {
		return c.fail(err)
	}
	return ok
}

// machines returns those of the packages on the command line: all, or those with a name.
func (c *command) machines(name string) (machines []*chart.Machine, err error) {
	actions, err := c.analyze(chart.Analyzer)
	if err != nil {
		return nil, err
	}
	var others []string
	for _, action := range actions {
		result := action.Result.(*chart.Result)
		gaps := result.Gaps
		for _, m := range result.Machines {
			if name == "" || m.Name == name {
				machines, gaps = append(machines, m), slices.Concat(gaps, m.Gaps)
			} else {
				others = append(others, fmt.Sprintf("%q", m.Name))
			}
		}
		for _, gap := range gaps {
			fmt.Fprintf(c.stderr, "%s: note: cannot follow %s\n", relative(action.Package.Fset.Position(gap.Pos).String()), gap.What)
		}
	}
	switch {
	case len(machines) > 0:
		return machines, nil
	case len(others) > 0:
		return nil, fmt.Errorf("no machine is named %q: there is %s", name, strings.Join(others, ", "))
	}
	return nil, errors.New("no machine in " + cmp.Or(strings.Join(c.flags.Args(), " "), "this directory"))
}

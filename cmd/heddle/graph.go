//go:build !wasm

package main

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/heddle-go/heddle/internal/analysis/chart"
	"github.com/heddle-go/heddle/internal/analysis/diagram"
)

const graphHelp = `Usage: heddle graph [flags] [packages]

Graph writes one document to standard output, with a diagram of each machine:
its states and their nesting, transitions, timeouts, tasks, resources, postponed
events and stops.
`

var diagramFormats = map[string]func([]*chart.Machine) []byte{
	"mermaid": diagram.Mermaid,
	"dot":     diagram.Dot,
	"svg":     diagram.SVG,
}

func runGraph(base *command, args []string) int {
	c := newPackageCommand(base)
	format := c.flags.String("format", "mermaid", "the `format` to write: mermaid, dot or svg")
	only := c.flags.String("machine", "", "draw only the machine with this `name`: its Label, or else its OnEvent")
	status, proceed := c.parse(args, graphHelp)
	if !proceed {
		return status
	}
	draw := diagramFormats[*format]
	if draw == nil {
		return c.misuse("unknown format %q: want mermaid, dot or svg", *format)
	}
	machines, err := c.findMachines(*only)
	if err != nil {
		return c.fail(err)
	}
	if _, err := c.stdout.Write(draw(machines)); err != nil {
		return c.fail(err)
	}
	return ok
}

// findMachines returns the machines with a name, or for "" all, in the packages
// on the command line. It notes on standard error what their diagrams may lack.
func (c *packageCommand) findMachines(name string) ([]*chart.Machine, error) {
	actions, err := c.analyze(chart.Analyzer)
	if err != nil {
		return nil, err
	}
	var machines []*chart.Machine
	var otherNames []string
	for _, action := range actions {
		result := action.Result.(*chart.Result)
		gaps := result.Gaps
		for _, m := range result.Machines {
			if name != "" && m.Name != name {
				otherNames = append(otherNames, fmt.Sprintf("%q", m.Name))
				continue
			}
			machines = append(machines, m)
			gaps = slices.Concat(gaps, m.Gaps)
		}
		for _, gap := range gaps {
			position := action.Package.Fset.Position(gap.Pos)
			fmt.Fprintf(c.stderr, "%s: note: cannot follow %s\n", relative(position.String()), gap.What)
		}
	}
	switch {
	case len(machines) > 0:
		return machines, nil
	case len(otherNames) > 0:
		return nil, fmt.Errorf("no machine is named %q: there is %s", name, strings.Join(otherNames, ", "))
	}
	return nil, errors.New("no machine in " + cmp.Or(strings.Join(c.flags.Args(), " "), "this directory"))
}

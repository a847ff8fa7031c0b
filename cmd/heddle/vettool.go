//go:build !wasm

package main

import (
	"encoding/json"
	"fmt"
	"os"
	"strings"

	"golang.org/x/tools/go/analysis"
	"golang.org/x/tools/go/analysis/unitchecker"

	"github.com/heddle-go/heddle/vet"
)

// isVetTool reports whether args are those that go vet gives to its tool.
func isVetTool(args []string) bool {
	if len(args) == 0 || args[0] == "vet" || args[0] == "graph" || args[0] == "durable" {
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
			} else if !onlyImported(os.Args[len(os.Args)-1]) {
				fmt.Fprintf(os.Stderr, "%s: %s\n", pass.Fset.Position(d.Pos), d.Message)
			}
		}
		return check(pass)
	}
	unitchecker.Main(vet.Analyzers()...)
}

// onlyImported reports whether the package that a file from go vet describes is
// analysed only for the sake of its importers.
func onlyImported(file string) bool {
	var config unitchecker.Config
	text, err := os.ReadFile(file)
	return err == nil && json.Unmarshal(text, &config) == nil && config.VetxOnly
}

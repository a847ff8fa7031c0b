//go:build !wasm

// Heddle checks and draws the state machines of Go packages, and operates
// durable machines.
//
// Usage:
//
//	heddle vet [-strict] [-tests] [-tags list] [packages]
//	heddle graph [-format mermaid|dot|svg] [-machine name] [-tests] [-tags list] [packages]
//	heddle durable ls|count|show|history|dead|retry|discard|force|backup|restore [flags] [arguments]
//
// The first also runs under the go command:
//
//	go vet -vettool=$(which heddle) ./...
//
// The exit status is 1 for findings, a package that does not compile or an action
// that fails, and 2 for a mistake on the command line.
package main

import (
	"fmt"
	"io"
	"os"
	"runtime/debug"
	"strings"
)

const usage = `Heddle checks and draws the state machines of Go packages, and operates durable machines.

Usage:

	heddle vet [flags] [packages]      report unanswered events and other mistakes
	heddle graph [flags] [packages]    write each machine's diagram
	heddle durable action [flags] ...  list, inspect, repair, back up and restore

Packages are named as for the go command; the default is the current directory.
Run "heddle vet -h", "heddle graph -h" or "heddle durable -h" for more.
`

// Exit statuses.
const (
	ok = iota
	failed
	misused
)

func main() {
	analyses := len(os.Args) > 1 && os.Args[1] != "durable"
	if analyses && os.Getenv("GOGC") == "" {
		debug.SetGCPercent(800) // nearly all that an analysis allocates stays in use until it ends
	}
	if isVetTool(os.Args[1:]) {
		vetTool()
	}
	os.Exit(run(os.Args[1:], os.Stdout, os.Stderr))
}

// run carries out a command line, and returns the exit status.
func run(args []string, stdout, stderr io.Writer) int {
	if len(args) == 0 {
		fmt.Fprint(stderr, usage)
		return misused
	}
	name, args := args[0], args[1:]
	c := newCommand("heddle "+name, stdout, stderr)
	switch name {
	case "vet":
		return runVet(c, args)
	case "graph":
		return runGraph(c, args)
	case "durable":
		return runDurable(c, args)
	case "help", "-h", "-help", "--help":
		if len(args) > 0 && args[0] != "help" && !strings.HasPrefix(args[0], "-") {
			return run([]string{args[0], "-h"}, stdout, stderr)
		}
		fmt.Fprint(stdout, usage)
		return ok
	}
	fmt.Fprintf(stderr, "heddle: unknown command %q\n\n%s", name, usage)
	return misused
}

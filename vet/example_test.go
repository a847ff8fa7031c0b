package vet_test

import (
	"fmt"

	"github.com/heddle-go/heddle/vet"
)

// Give the analyzers to a driver, such as multichecker.Main, beside your own.
func ExampleAnalyzers() {
	for _, a := range vet.Analyzers() {
		fmt.Printf("%s: %s\n", a.Name, a.Doc)
	}
	// Output:
	// machines: check that every state of a Heddle machine answers every event
	// steps: check for a machine.Step that is built and discarded
	// work: check for a machine.Work that captures its machine's data
	// workers: check that a worker task keeps its *worker.Task and waits through it
	// scopes: check for a task.Scope that is opened and never closed
}

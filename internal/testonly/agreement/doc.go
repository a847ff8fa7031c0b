// Package agreement has only tests. They run random machines on every driver, and
// check that the same callbacks happen in the same order, with the same results.
// The live machine on Go's scheduler is the reference.
//
// program_test.go draws the machines, and drivers_test.go runs them. For a longer
// run, or another seed:
//
//	go test ./internal/testonly/agreement -rapid.checks 20000 -rapid.seed 7
package agreement

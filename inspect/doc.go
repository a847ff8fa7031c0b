// Package inspect shows what a running program is doing: its scopes, tasks,
// supervisors, machines, workers and durable fleets, with anything that looks
// wrong first.
//
// [Handler] serves the tree as a live page and as JSON, and [Text] returns it
// for a terminal or a failing test. Neither needs anything set up beforehand,
// nor waits for a machine, so both work on a program that has already hung.
//
// [Trace] and [TraceMachine] log what machines do, and [ProfileLabels] names
// tasks and machines in profiles. Package otelheddle adds spans and metrics.
package inspect

// A request for the tree goes through these files:
//
//  1. sample.go reads the tree, several times if symptoms.go is in doubt, while
//     fleets.go asks storage about durable machines.
//  2. snapshot.go folds the sample into the shape in which it is shown.
//  3. waits.go works out who waits for whom, with the help of goroutines.go.
//  4. trouble.go finds and ranks what is wrong.
//  5. document.go, search.go, selection.go and keys.go choose what to show, and
//     view.go and group.go describe it in the types of schema.go.
//  6. handler.go or text.go writes that out.

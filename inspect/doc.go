// Package inspect shows what a running program is doing: its scopes, tasks,
// supervisors, machines and workers, with anything that looks wrong first.
//
// [Handler] serves the tree as a live page and as JSON, and [Text] returns it
// for a terminal or a failing test. Neither needs anything set up beforehand,
// nor waits for a machine, so both work on a program that has already hung.
//
// [Trace] and [TraceMachine] log what machines do, and [ProfileLabels] names
// tasks and machines in profiles. Package otelheddle adds spans and metrics.
package inspect

// A request goes through these files in order: sample.go reads the tree, several
// times if signs.go is in doubt; shape.go folds and sorts it, with the findings
// of trouble.go; view.go, group.go and index.go choose what to show, as the types
// of schema.go; and handler.go or text.go writes that out.

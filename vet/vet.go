// Package vet holds the analyzers of the heddle command, for use in any driver
// of [golang.org/x/tools/go/analysis].
//
// They find machines by their types, and follow calls from one package into
// another. Files named *_test.go are left out unless the tests flag of
// [Machines] is set, which holds for all of them.
//
// A comment that starts with //heddle:ignore silences what is reported on its
// line or, if it stands alone, on the next.
package vet

import (
	"fmt"
	"go/token"

	"golang.org/x/tools/go/analysis"

	"github.com/heddle-go/heddle/internal/analysis/chart"
	"github.com/heddle-go/heddle/internal/analysis/ir"
)

// Note is the Category of a diagnostic that is not a fault: it says that some
// code could not be followed, so that nothing is proved of it.
const Note = "note"

var (
	// Machines reports each state and event that can reach Unhandled, events that
	// no case names in a handler that ends in Keep, states that nothing leads to,
	// and events postponed in a state that is never left.
	Machines = analyzer("machines", "check that every state of a Heddle machine answers every event", checkMachines)

	// Steps reports a machine.Step that is built and discarded.
	Steps = analyzer("steps", "check for a machine.Step that is built and discarded", checkSteps)

	// Work reports a machine.Work that captures its machine's data, and a Close in
	// OnStop of what a Work reads.
	Work = analyzer("work", "check for a machine.Work that captures its machine's data", checkWork, checkOnStop)

	// Workers reports a *worker.Task, or a connection bound to one, that another
	// goroutine uses, a wait inside a worker task that holds the worker, and a frame
	// of worker.Frames that is kept without being copied.
	Workers = analyzer("workers", "check that a worker task keeps its *worker.Task and waits through it", checkWorkers, checkFrames)

	// Scopes reports a task.Scope that is opened and never closed.
	Scopes = analyzer("scopes", "check for a task.Scope that is opened and never closed", checkScopes)
)

// Analyzers returns all the analyzers of this package.
func Analyzers() []*analysis.Analyzer {
	return []*analysis.Analyzer{Machines, Steps, Work, Workers, Scopes}
}

func init() {
	Machines.Flags.BoolVar(&chart.Tests, "tests", false, "check _test.go files too, with every Heddle analyzer")
}

// analyzer returns an analyzer that makes checks of each package that uses Heddle.
func analyzer(name, doc string, checks ...func(*pass)) *analysis.Analyzer {
	run := func(ap *analysis.Pass) (any, error) {
		charts := ap.ResultOf[chart.Analyzer].(*chart.Result)
		if len(charts.Files) == 0 {
			return nil, nil
		}
		p := &pass{Pass: ap, charts: charts, reported: map[report]bool{}}
		for _, check := range checks {
			check(p)
		}
		return nil, nil
	}
	return &analysis.Analyzer{Name: name, Doc: doc, Requires: []*analysis.Analyzer{chart.Analyzer}, Run: run}
}

// A pass is one analyzer's run on one package that uses Heddle.
type pass struct {
	*analysis.Pass
	charts   *chart.Result
	reported map[report]bool // so that nothing is said twice

	// Each of these is nil until it is first needed.
	ignored    map[line]bool
	indexed    *index
	eventTypes map[ir.TypeID]bool
	guarded    guardedFuncs
}

type report struct {
	pos     token.Pos
	message string
}

func (p *pass) findingf(pos token.Pos, format string, args ...any) {
	p.report(pos, "", fmt.Sprintf(format, args...))
}

func (p *pass) notef(pos token.Pos, format string, args ...any) {
	p.report(pos, Note, "note: "+fmt.Sprintf(format, args...))
}

func (p *pass) report(pos token.Pos, category, message string) {
	r := report{pos, message}
	if p.reported[r] || p.isIgnored(pos) {
		return
	}
	p.reported[r] = true
	p.Report(analysis.Diagnostic{Pos: pos, Category: category, Message: message})
}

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
	"go/ast"
	"go/token"
	"regexp"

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

	// Work reports a machine.Work that captures its machine's data.
	Work = analyzer("work", "check for a machine.Work that captures its machine's data", checkWork)

	// Workers reports a *worker.Task that another goroutine captures, and a wait
	// on a context inside a worker task.
	Workers = analyzer("workers", "check that a worker task keeps its *worker.Task and waits through it", checkWorkers)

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

func analyzer(name, doc string, check func(*pass)) *analysis.Analyzer {
	return &analysis.Analyzer{
		Name:     name,
		Doc:      doc,
		Requires: []*analysis.Analyzer{chart.Analyzer},
		Run: func(ap *analysis.Pass) (any, error) {
			if charts := ap.ResultOf[chart.Analyzer].(*chart.Result); len(charts.Files) > 0 {
				check(&pass{Pass: ap, charts: charts, reported: map[report]bool{}})
			}
			return nil, nil
		},
	}
}

// A pass is one check of one package that uses Heddle.
type pass struct {
	*analysis.Pass
	charts   *chart.Result
	reported map[report]bool
	silenced map[line]bool
	indexed  *index
	events   map[ir.TypeID]bool // see isEvent
}

type report struct {
	pos     token.Pos
	message string
}

type line struct {
	file   *token.File
	number int
}

func (p *pass) findingf(pos token.Pos, format string, args ...any) {
	p.report(pos, "", fmt.Sprintf(format, args...))
}

func (p *pass) notef(pos token.Pos, format string, args ...any) {
	p.report(pos, Note, "note: "+fmt.Sprintf(format, args...))
}

func (p *pass) report(pos token.Pos, category, message string) {
	if p.silenced == nil {
		p.readDirectives()
	}
	if r := (report{pos, message}); !p.reported[r] && !p.silenced[p.lineOf(pos)] {
		p.reported[r] = true
		p.Report(analysis.Diagnostic{Pos: pos, Category: category, Message: message})
	}
}

func (p *pass) lineOf(pos token.Pos) line {
	return line{p.Fset.File(pos), p.Fset.PositionFor(pos, false).Line}
}

// directive matches the comment that silences a line, which may follow another tool's.
var directive = regexp.MustCompile(`^(//[a-z0-9]+:.*)?//heddle:ignore\b`)

func (p *pass) readDirectives() {
	p.silenced = map[line]bool{}
	for _, file := range p.charts.Files {
		var code map[line]bool
		for _, group := range file.Comments {
			for _, c := range group.List {
				if !directive.MatchString(c.Text) {
					continue
				}
				if code == nil {
					code = p.linesOfCode(file)
				}
				at := p.lineOf(c.Pos())
				if !code[at] {
					at.number = p.lineOf(group.End()).number + 1
				}
				p.silenced[at] = true
			}
		}
	}
}

func (p *pass) linesOfCode(file *ast.File) map[line]bool {
	code := map[line]bool{}
	ast.Inspect(file, func(n ast.Node) bool {
		if _, comment := n.(*ast.CommentGroup); n == nil || comment {
			return false
		}
		code[p.lineOf(n.Pos())], code[p.lineOf(n.End())] = true, true
		return true
	})
	return code
}

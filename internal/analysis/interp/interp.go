// Package interp runs a machine's callbacks without running the program.
//
// A run is for one state and one event. Those are therefore constants, and the
// code that dispatches on them simply executes, whatever its style. The data and
// the event's payload are named unknowns. A branch on an unknown forks the path,
// and each side remembers what it assumed, so that no impossible combination of
// branches is followed. Paths that keep coming to one fork are merged, which
// makes loops end.
//
// Code that is not at hand returns unknowns too. If it was shown the state or
// the event, its results are marked untracked, and a path that branches on one
// is unsure: it may be impossible, so it is grounds for a note and never for a
// finding.
//
// To follow a run, read run.go, exec.go, call.go and then library.go. The same
// interpreter finds the machines, by running the code that builds their Specs:
// see search.go.
package interp

import (
	"strconv"

	"github.com/heddle-go/heddle/internal/analysis/ir"
)

// An Interp interprets code on behalf of one package. It is for one goroutine.
type Interp struct {
	prog    *ir.Program
	pkg     string     // positions are given in this package
	resumes []*ir.Func // the package's functions that could be a Resume
	serial  int        // the latest number given to an unknown, an object or a fork

	literals map[*ir.Func][]*Value // a cache for literalsOf
	chains   map[*ir.Block]*chain  // a cache for skipCases
	tooHard  map[*ir.Func]bool     // these ran out of fuel once, and are not tried again
	called   map[*ir.Func]bool     // these have been followed from a call
	ran      map[*ir.Func]bool     // these have run as a callback, or for one

	globals      heap            // package-level variables, as initialisation left them
	initialised  map[string]bool // the packages whose variables are in globals
	initialising string          // the package whose initialisation is running, if any

	// Of the execution in progress.
	fuel   int     // the instructions that it has left
	forks  int     // the paths that it has started
	base   heap    // what the machine was started with, if a callback is running
	run    *Run    // set while a callback is running
	search *search // set while looking for Specs
}

// New returns an interpreter that gives positions in the package at path.
func New(prog *ir.Program, path string) *Interp {
	return &Interp{
		prog:        prog,
		pkg:         path,
		literals:    map[*ir.Func][]*Value{},
		chains:      map[*ir.Block]*chain{},
		tooHard:     map[*ir.Func]bool{},
		called:      map[*ir.Func]bool{},
		ran:         map[*ir.Func]bool{},
		globals:     heap{},
		initialised: map[string]bool{},
	}
}

// TakeRan returns the functions that callbacks have run since it was last called.
func (in *Interp) TakeRan() []*ir.Func {
	var funcs []*ir.Func
	for fn := range in.ran {
		funcs = append(funcs, fn)
	}
	clear(in.ran)
	return funcs
}

// fresh returns an unknown that is related to no other.
func (in *Interp) fresh(m marks) *Value {
	in.serial++
	return &Value{kind: unknown, name: "?" + strconv.Itoa(in.serial), marks: m}
}

// unknowns returns n fresh unknowns.
func (in *Interp) unknowns(n int) []*Value {
	vs := make([]*Value, n)
	for i := range vs {
		vs[i] = in.fresh(0)
	}
	return vs
}

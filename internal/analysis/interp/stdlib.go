package interp

// This file models errors and recover. The standard functions that can be
// modelled in Go are in package ir.

import "github.com/heddle-go/heddle/internal/analysis/ir"

// The dynamic types given to the results of errors.New and fmt.Errorf.
const (
	plainError     ir.TypeID = "*errors.errorString"
	formattedError ir.TypeID = "*fmt.wrapError"
)

// callErrors returns the result of a function that makes or tests errors. It is
// nil for any other function, and for a result that is as unknown as any.
func (in *Interp) callErrors(name string, args []*Value) *Value {
	switch name {
	case "errors.New":
		return &Value{kind: box, typ: plainError, base: in.address(in.fresh(0))}
	case "errors.Is":
		return in.errorIs(args[0], args[1])
	case "errors.As", "errors.AsType":
		if args[0].isZero() {
			return zero
		}
	}
	return nil
}

func (in *Interp) errorIs(err, target *Value) *Value {
	same := in.compare(err, target, equal, "error")
	wrapsNothing := err.isZero() || err.typ == plainError
	switch {
	case same.kind == scalar && (same.Int != 0 || wrapsNothing):
		return same
	case err.isZero():
		return no // a target that is not known is a sentinel all the same, and not nil
	case err.kind == unknown:
		return &Value{kind: unknown, name: err.name + " is " + target.key(), marks: err.marks & untracked}
	}
	return in.fresh(untracked) // the path made the error, so only one answer is possible
}

// recover returns the two results of the builtin. The path on which something
// panicked is unsure, since nothing says that anything does.
func (in *Interp) recover(p *path) []result {
	panicking := p.clone()
	panicking.unsure = true
	v := in.fresh(0)
	in.assume(panicking, in.compare(v, zero, notEqual, ""))
	return []result{{p, zero}, {panicking, v}}
}

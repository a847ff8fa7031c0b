package interp

import "github.com/heddle-go/heddle/internal/analysis/ir"

// The dynamic types given to the results of errors.New and fmt.Errorf.
const (
	plainError     ir.TypeID = "*errors.errorString"
	formattedError ir.TypeID = "*fmt.wrapError"
)

// errorCall returns what a function that makes or tests errors does, or nil if
// it is another function, or its result is as unknown as any other.
func (in *Interp) errorCall(name string, args []*Value) *Value {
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
	switch same := in.compare(err, target, equal, "error"); {
	case same.kind == scalar && (same.Int != 0 || err.isZero() || err.typ == plainError):
		return same
	case err.isZero():
		return no // a target that is not known is a sentinel none the less
	case err.kind == unknown:
		return &Value{kind: unknown, name: err.name + " is " + target.key(), marks: err.marks & lost}
	}
	return in.fresh(lost) // the path made the error, so only one answer is possible
}

// recovered returns what recover does. Nothing says that anything panics.
func (in *Interp) recovered(w *world) []result {
	panicking := w.clone()
	panicking.unsure = true
	v := in.fresh(0)
	in.assume(panicking, in.compare(v, zero, less|greater, ""))
	return []result{{w, zero}, {panicking, v}}
}

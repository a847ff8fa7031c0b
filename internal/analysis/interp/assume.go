package interp

// This file keeps what a path has assumed about unknowns, and decides which
// branches that leaves open. Every condition compares one unknown with a
// constant, so no solver is needed.

import (
	"cmp"
	"go/token"
	"slices"
	"strings"

	"github.com/heddle-go/heddle/internal/analysis/ir"
)

// A relation is a set of ways in which two values may compare.
type relation uint8

const (
	less relation = 1 << iota
	equal
	greater

	notEqual = less | greater
)

// relationOf returns the relation that op tests for, or 0 if it is no comparison.
func relationOf(op token.Token) relation {
	switch op {
	case token.EQL:
		return equal
	case token.NEQ:
		return notEqual
	case token.LSS:
		return less
	case token.LEQ:
		return less | equal
	case token.GTR:
		return greater
	case token.GEQ:
		return greater | equal
	}
	return 0
}

// reversed returns the relation of b to a, where r is that of a to b.
func (r relation) reversed() relation {
	if r&notEqual == less || r&notEqual == greater {
		return r ^ notEqual
	}
	return r
}

func (r relation) negated() relation { return r ^ (less | equal | greater) }

// isOrder reports whether r tells less from greater.
func (r relation) isOrder() bool { return r != equal && r != notEqual }

func (r relation) holds(a, b ir.Scalar) bool {
	switch cmp.Or(cmp.Compare(a.Int, b.Int), cmp.Compare(a.Str, b.Str)) {
	case -1:
		return r&less != 0
	case 0:
		return r&equal != 0
	}
	return r&greater != 0
}

// An assumption is a condition that a path has taken to be true. With those
// before it, it forms a list whose tail forked paths share.
type assumption struct {
	cond *Value
	prev *assumption
}

// Some unknowns are named after others.
const (
	typePrefix       = "type " // the dynamic type of the rest of the name
	lengthPrefix     = "len "  // its length
	arithmeticPrefix = "("     // the result of the expression in parentheses
)

// nonScalarPrefix begins the text that stands in a condition for a value that is no scalar.
const nonScalarPrefix = "\x00"

// asCondition returns the boolean v, which is not a scalar, as a condition.
func asCondition(v *Value) *Value {
	if v.kind == condition {
		return v
	}
	return &Value{kind: condition, name: v.name, rel: notEqual, typ: "bool", marks: v.marks & untracked}
}

func not(v *Value) *Value {
	if v.kind == scalar {
		return boolean(v.Int == 0)
	}
	c := *asCondition(v)
	c.rel = c.rel.negated()
	return &c
}

// about returns the conditions in a that concern one unknown, newest first.
func (a *assumption) about(name string) []*Value {
	var conds []*Value
	for ; a != nil; a = a.prev {
		if a.cond.name == name {
			conds = append(conds, a.cond)
		}
	}
	return conds
}

// satisfying removes from candidates those that fail one of conds.
func satisfying(conds []*Value, candidates []ir.Scalar) []ir.Scalar {
	return slices.DeleteFunc(candidates, func(s ir.Scalar) bool {
		return slices.ContainsFunc(conds, func(c *Value) bool { return !c.rel.holds(s, c.Scalar) })
	})
}

// listValues returns the values that conds leave for the unknown that they are
// about, taking it to be one of its type's constants or sealed members. ok is
// false if its type has no such list and conds do not fix it.
func (in *Interp) listValues(conds []*Value) (values []ir.Scalar, ok bool) {
	for _, c := range conds {
		if c.rel == equal {
			return satisfying(conds, []ir.Scalar{c.Scalar}), true
		}
	}
	typ := conds[0].typ
	if strings.HasPrefix(conds[0].name, typePrefix) {
		members, sealed := in.prog.Members(typ)
		for _, m := range members {
			values = append(values, ir.Scalar{Str: string(m.Base())})
		}
		return satisfying(conds, values), sealed && len(members) > 0
	}
	consts := in.prog.Consts(typ)
	if len(consts) < 2 {
		return nil, false // one constant is a default
	}
	// Constants that have gaps between them and are compared for size are amounts.
	gaps := consts[len(consts)-1].Int-consts[0].Int >= int64(len(consts))
	if gaps && slices.ContainsFunc(conds, func(c *Value) bool { return c.rel.isOrder() }) {
		return nil, false
	}
	return satisfying(conds, in.constantsOf(typ)), true
}

// constantsOf returns the values that an enumeration is expected to take.
func (in *Interp) constantsOf(typ ir.TypeID) []ir.Scalar {
	var values []ir.Scalar
	for _, c := range in.prog.Consts(typ) {
		if c.Occurs() {
			values = append(values, c.Scalar)
		}
	}
	return values
}

// possible reports whether the boolean v can be true on p.
func (in *Interp) possible(p *path, v *Value) bool {
	if v.kind == scalar {
		return v.Int != 0
	}
	v = asCondition(v)
	conds := append(p.assumed.about(v.name), v)
	if v.typ == "bool" {
		return len(satisfying(conds, []ir.Scalar{no.Scalar, yes.Scalar})) > 0
	}
	// If any value satisfies them, then one of their constants or a neighbour of one does.
	unsigned := strings.HasPrefix(v.name, lengthPrefix) || in.isUnsigned(v.typ)
	var candidates []ir.Scalar
	for _, c := range conds {
		candidates = append(candidates, c.Scalar, ir.Scalar{Int: c.Int + 1, Str: c.Str})
		if !unsigned || c.Int > 0 {
			candidates = append(candidates, ir.Scalar{Int: c.Int - 1, Str: c.Str})
		}
	}
	return len(satisfying(conds, candidates)) > 0
}

func (in *Interp) isUnsigned(typ ir.TypeID) bool {
	if t := in.prog.Type(typ); t != nil {
		return t.Unsigned
	}
	return strings.HasPrefix(string(typ), "uint")
}

// assume makes the boolean v true on p.
func (in *Interp) assume(p *path, v *Value) {
	if v.kind == scalar {
		return
	}
	p.assumed = &assumption{asCondition(v), p.assumed}
	values, listed := in.listValues(p.assumed.about(v.name))
	if listed && len(values) == 0 {
		p.invalid = true
	}
	if v.marks&untracked != 0 {
		p.unsure = true
	}
}

// resolve returns v, as a constant if p's assumptions leave only one.
func (in *Interp) resolve(p *path, v *Value) *Value {
	if v.kind != unknown {
		return v
	}
	conds := p.assumed.about(v.name)
	if len(conds) == 0 {
		return v
	}
	values, listed := in.listValues(conds)
	if listed && len(values) == 1 && !strings.HasPrefix(values[0].Str, nonScalarPrefix) {
		return &Value{Scalar: values[0]}
	}
	return v
}

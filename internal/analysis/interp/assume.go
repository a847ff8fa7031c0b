package interp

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
	anyhow = less | equal | greater
)

func relationOf(op token.Token) relation {
	switch op {
	case token.EQL:
		return equal
	case token.NEQ:
		return less | greater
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

func (r relation) reversed() relation { return r&equal | r&less<<2 | r&greater>>2 }

func (r relation) holds(a, b ir.Scalar) bool {
	order := cmp.Compare(a.Int, b.Int)
	if order == 0 {
		order = cmp.Compare(a.Str, b.Str)
	}
	return r&(1<<(order+1)) != 0
}

// An assumption is a condition that a path has taken to be true, and those before it.
type assumption struct {
	cond *Value
	prev *assumption
}

// typeOf begins the name of the unknown that is another's dynamic type.
const typeOf = "type "

// asCondition returns the boolean v, which is not a scalar, as a condition.
func (in *Interp) asCondition(v *Value) *Value {
	if v.kind == condition {
		return v
	}
	return &Value{kind: condition, name: v.name, rel: less | greater, typ: "bool", marks: v.marks & lost}
}

func (in *Interp) not(v *Value) *Value {
	if v.kind == scalar {
		return boolean(v.Int == 0)
	}
	c := *in.asCondition(v)
	c.rel ^= anyhow
	return &c
}

// about returns the conditions of a that concern one unknown.
func (a *assumption) about(name string) (conds []*Value) {
	for ; a != nil; a = a.prev {
		if a.cond.name == name {
			conds = append(conds, a.cond)
		}
	}
	return conds
}

func satisfying(conds []*Value, candidates []ir.Scalar) []ir.Scalar {
	return slices.DeleteFunc(candidates, func(s ir.Scalar) bool {
		return slices.ContainsFunc(conds, func(c *Value) bool { return !c.rel.holds(s, c.Scalar) })
	})
}

// declared returns the constants, or the sealed interface's types, that an
// unknown can be given conds. ok is false if it is of no such type.
func (in *Interp) declared(conds []*Value) (values []ir.Scalar, ok bool) {
	c := conds[0]
	if !strings.HasPrefix(c.name, typeOf) {
		consts := in.prog.Consts(c.typ)
		for _, c := range consts {
			if !c.Sentinel || c.Made {
				values = append(values, c.Scalar)
			}
		}
		// One constant is a default, and those with gaps that are compared for size are amounts.
		ok = len(consts) > 1 && (consts[len(consts)-1].Int-consts[0].Int < int64(len(consts)) ||
			!slices.ContainsFunc(conds, func(c *Value) bool { return c.rel != equal && c.rel != less|greater }))
	} else if members, sealed := in.prog.Members(c.typ); sealed {
		for _, m := range members {
			values, ok = append(values, ir.Scalar{Str: string(m.Base())}), true
		}
	}
	for _, c := range conds {
		if c.rel == equal {
			return satisfying(conds, []ir.Scalar{c.Scalar}), true
		}
	}
	return satisfying(conds, values), ok
}

// possible reports whether the boolean v can be true in w. If any value would
// do, then one of the constants in the conditions, or a neighbour, will.
func (in *Interp) possible(w *world, v *Value) bool {
	if v.kind == scalar {
		return v.Int != 0
	}
	v = in.asCondition(v)
	conds := append(w.assumed.about(v.name), v)
	if v.typ == "bool" {
		return len(satisfying(conds, []ir.Scalar{no.Scalar, yes.Scalar})) > 0
	}
	natural := strings.HasPrefix(v.name, "len ") || strings.HasPrefix(string(v.typ), "uint")
	var candidates []ir.Scalar
	for _, c := range conds {
		candidates = append(candidates, c.Scalar, ir.Scalar{Int: c.Int + 1, Str: c.Str})
		if !natural || c.Int > 0 {
			candidates = append(candidates, ir.Scalar{Int: c.Int - 1, Str: c.Str})
		}
	}
	return len(satisfying(conds, candidates)) > 0
}

// assume makes the boolean v true in w.
func (in *Interp) assume(w *world, v *Value) *world {
	if v.kind != scalar {
		w.assumed = &assumption{in.asCondition(v), w.assumed}
		values, listed := in.declared(w.assumed.about(v.name))
		w.invalid = w.invalid || listed && len(values) == 0
		w.unsure = w.unsure || v.marks&lost != 0
	}
	return w
}

// pinned returns v, as a constant if w's assumptions leave only one.
func (in *Interp) pinned(w *world, v *Value) *Value {
	if conds := w.assumed.about(v.name); v.kind == unknown && len(conds) > 0 {
		if values, listed := in.declared(conds); listed && len(values) == 1 && !strings.HasPrefix(values[0].Str, spelt) {
			return &Value{Scalar: values[0]}
		}
	}
	return v
}

// spelt begins the text that stands in a condition for a value that is no scalar.
const spelt = "\x00"

// compare returns the boolean "a rel b", for values of type typ.
func (in *Interp) compare(a, b *Value, rel relation, typ ir.TypeID) *Value {
	if a.kind == scalar && b.kind == scalar {
		return boolean(rel.holds(a.Scalar, b.Scalar))
	}
	if b.kind == unknown && (a.kind != unknown || b.name < a.name) || b.kind == condition && a.kind == scalar {
		a, b, rel = b, a, rel.reversed()
	}
	if rel == less|greater {
		return in.not(in.compare(a, b, equal, typ))
	}
	m := (a.marks | b.marks) & lost
	switch {
	case a.kind == unknown:
		return in.compareUnknown(a, b, rel, typ).with(m)
	case a.kind == condition && b.kind == scalar:
		if b.Int == 0 {
			return in.not(a)
		}
		return a
	case a.kind == condition || b.kind == condition:
		return in.fresh(m)
	case a.kind == box && b.kind == box:
		if !a.typ.Matches(b.typ) {
			return no
		}
		return in.compare(a.base, b.base, equal, a.typ)
	case a.kind == record || b.kind == record:
		return in.compareRecords(a, b)
	case a.kind == pointer && b.kind == pointer:
		return boolean(a.name == b.name && slices.Equal(a.path, b.path))
	case a.kind == step || b.kind == step:
		return in.compareSteps(a, b)
	}
	return no // one is nil, and the other is not
}

func (in *Interp) compareUnknown(a, b *Value, rel relation, typ ir.TypeID) *Value {
	c := &Value{kind: condition, name: a.name, rel: rel, typ: typ}
	switch {
	case b.kind == unknown && a.name == b.name:
		return boolean(rel&equal != 0)
	case b.kind == unknown:
		c.name, c.typ = a.name+" - "+b.name, ""
	case a.marks&other != 0 && rel == equal && b.Known():
		in.mention(a, b)
		return no
	case b.kind == scalar:
		c.Scalar = b.Scalar
	case b.kind == box && b.base.isZero() && in.isEmpty(b.typ):
		c.name, c.Str = typeOf+a.name, string(b.typ.Base())
	case b.Known(): // nothing says that a is ever anything but one of those it is compared with
		c.Str, c.typ, c.marks = spelt+b.key(), "", lost
	default:
		return in.fresh(lost)
	}
	return c
}

func (in *Interp) compareRecords(a, b *Value) *Value {
	if a.kind == box || b.kind == box {
		return no
	}
	var open []*Value
	for i := range max(len(a.elems), len(b.elems)) {
		switch c := in.compare(a.part(i), b.part(i), equal, ""); {
		case c.isZero():
			return no
		case c.kind != scalar:
			open = append(open, c)
		}
	}
	partial := a.kind == record && a.base.kind == unknown || b.kind == record && b.base.kind == unknown
	switch {
	case len(open) == 0 && (!partial || a.key() == b.key()):
		return yes
	case len(open) == 1 && !partial:
		return open[0].with(lost)
	}
	return in.fresh(lost)
}

// compareSteps knows that a Step which does something is not the zero Step.
func (in *Interp) compareSteps(a, b *Value) *Value {
	if a.isZero() || b.isZero() {
		return no
	}
	return in.fresh(lost)
}

func (in *Interp) isEmpty(id ir.TypeID) bool {
	t := in.prog.Type(id)
	return t != nil && t.Empty
}

package interp

import (
	"slices"
	"strconv"
	"strings"

	"github.com/heddle-go/heddle/internal/analysis/ir"
)

// Shape returns text that is the same for values of which the same is known.
func (v *Value) Shape() string {
	var b strings.Builder
	v.write(&b, func(v *Value) {
		if b.WriteByte('?'); v.kind != unknown && v.kind != condition {
			b.WriteString(v.name)
		}
	})
	return b.String()
}

// Type returns the dynamic type of an interface, or "" if v is not known to have one.
func (v *Value) Type() ir.TypeID {
	if v.kind != box {
		return ""
	}
	return v.typ
}

// Current reports whether v is the state that the callback was run in.
func (v *Value) Current() bool {
	return v.marks&isState != 0 && v.marks&derived == 0 && v.kind != scalar
}

// Detach returns v without what ties it to the run that computed it.
func (in *Interp) Detach(v *Value) *Value {
	switch {
	case v == nil:
		return nil
	case v.kind == unknown, v.kind == condition, v.kind == pointer && in.globals[v.name] == nil && !in.isVariable(v.name):
		return in.fresh(0)
	}
	c := *v
	c.marks, c.base, c.elems = 0, in.Detach(v.base), slices.Clone(v.elems)
	for i, e := range c.elems {
		c.elems[i] = in.Detach(e)
	}
	return &c
}

func (in *Interp) isVariable(name string) bool {
	pkg, _ := in.prog.Global(name)
	return pkg != ""
}

// Name returns what to call v, a state or an event of type typ. It is "" if too
// little is known of it.
func (in *Interp) Name(v *Value, typ ir.TypeID) string {
	elem, _ := typ.Elem()
	t := in.prog.Type(elem)
	switch {
	case v.kind == pointer && t != nil && t.Kind != nil && in.globals[v.name] != nil && !in.isVariable(v.name) && v.name[0] == final:
		return in.Name(in.globals[v.name], elem)
	case v.kind == box:
		return v.typ.Name()
	case t != nil && t.Kind != nil && (v.kind == record || v.kind == scalar):
		return in.Name(v.part(t.Kind.Field), t.Kind.Type)
	case v.kind == scalar:
		for _, c := range in.prog.Consts(typ) {
			if c.Scalar == v.Scalar {
				return c.Name
			}
		}
		switch {
		case v.Str != "" || typ == "string":
			return strconv.Quote(v.Str)
		case t != nil && t.Interface:
			return "nil"
		case t != nil && t.Struct:
			return elem.Name() + "{}"
		}
		return strconv.FormatInt(v.Int, 10)
	case !v.Known():
		return ""
	}
	if name, ok := in.variableHolding(v); ok {
		return name
	}
	if v.kind != record {
		return "&" + ir.TypeID(v.name).Name()
	}
	var parts []string
	for i := range v.elems {
		switch part := v.part(i); {
		case t == nil || i >= len(t.Fields):
			parts = append(parts, in.Name(part, part.typ))
		case part.key() != "": // a zero is left out, whether or not it was written
			parts = append(parts, t.Fields[i].Name+": "+in.Name(part, t.Fields[i].Type))
		}
	}
	return elem.Name() + "{" + strings.Join(parts, ", ") + "}"
}

package interp

import (
	"slices"
	"strconv"
	"strings"

	"github.com/heddle-go/heddle/internal/analysis/ir"
)

// Detach returns v without what ties it to the run that computed it.
func (in *Interp) Detach(v *Value) *Value {
	if v == nil {
		return nil
	}
	dangling := v.kind == pointer && in.globals[v.name] == nil && !in.isGlobal(v.name)
	if v.kind == unknown || v.kind == condition || dangling {
		return in.fresh(0)
	}
	c := *v
	c.marks = 0
	c.base = in.Detach(v.base)
	c.elems = slices.Clone(v.elems)
	for i, e := range c.elems {
		c.elems[i] = in.Detach(e)
	}
	return &c
}

// tagOf returns the tag of v and its type, if typ is a tagged union or points to
// one. Otherwise it returns v and typ themselves.
func (in *Interp) tagOf(v *Value, typ ir.TypeID) (*Value, ir.TypeID) {
	kind := in.prog.KindOf(typ)
	if kind == nil {
		return v, typ
	}
	if v.kind == pointer && isFinal(v.name) && in.globals[v.name] != nil { // as OfKind makes them
		v = in.globals[v.name]
	}
	if v.kind == record || v.kind == scalar {
		return v.part(kind.Field), kind.Type
	}
	return v, typ
}

// VariantOf returns which constant or dynamic type v is, if that is known. typ is v's static type.
func (in *Interp) VariantOf(v *Value, typ ir.TypeID) (ir.Variant, bool) {
	v, typ = in.tagOf(v, typ)
	switch v.kind {
	case box:
		return ir.Variant{Type: v.typ, Boxed: true}, true
	case scalar:
		return ir.Variant{Type: typ, Scalar: v.Scalar}, true
	}
	return ir.Variant{}, false
}

// Name returns what to call v, a state or an event of type typ. It is "" if too
// little is known of it.
func (in *Interp) Name(v *Value, typ ir.TypeID) string {
	v, typ = in.tagOf(v, typ)
	switch {
	case v.kind == box:
		return v.typ.Name()
	case v.kind == scalar:
		return in.scalarName(v.Scalar, typ)
	case !v.Known():
		return ""
	}
	if name, ok := in.globalHolding(v); ok {
		return name
	}
	if v.kind == record {
		return in.recordName(v, typ.Elem())
	}
	return "&" + ir.TypeID(v.name).Name()
}

func (in *Interp) scalarName(s ir.Scalar, typ ir.TypeID) string {
	for _, c := range in.prog.Consts(typ) {
		if c.Scalar == s {
			return c.Name
		}
	}
	t := in.prog.Type(typ.Elem())
	switch {
	case s.Str != "" || typ == "string":
		return strconv.Quote(s.Str)
	case t != nil && t.Interface:
		return "nil"
	case t != nil && t.Struct:
		return typ.Elem().Name() + "{}"
	}
	return strconv.FormatInt(s.Int, 10)
}

// recordName prints v as a composite literal.
func (in *Interp) recordName(v *Value, typ ir.TypeID) string {
	t := in.prog.Type(typ)
	var parts []string
	for i := range v.elems {
		switch part := v.part(i); {
		case t == nil || i >= len(t.Fields):
			parts = append(parts, in.Name(part, part.typ))
		case part.key() != "": // a zero is left out, whether or not it was written
			parts = append(parts, t.Fields[i].Name+": "+in.Name(part, t.Fields[i].Type))
		}
	}
	return typ.Name() + "{" + strings.Join(parts, ", ") + "}"
}

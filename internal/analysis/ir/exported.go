package ir

// This file finds what importers can do with a package's types.

import (
	"go/types"
	"slices"
)

// findExposed fills in the package's Exposed and Exchanged, from the types that
// its exported names lead to.
func (l *lowerer) findExposed() {
	seen := map[types.Type]bool{}
	var visit func(t types.Type, exchanged bool)
	visit = func(t types.Type, exchanged bool) {
		t = types.Unalias(t)
		n, isNamed := t.(*types.Named)
		if isNamed && exchanged {
			l.addExchanged(n)
		}
		if seen[t] {
			return
		}
		seen[t] = true
		if isNamed && n == n.Origin() && n.Obj().Pkg() == l.src.Pkg {
			l.out.Exposed = append(l.out.Exposed, IDOf(n).Base())
		}
		for _, part := range l.exportedParts(t) {
			visit(part, true)
		}
	}
	scope := l.src.Pkg.Scope()
	for _, name := range scope.Names() {
		obj := scope.Lookup(name)
		if !obj.Exported() {
			continue
		}
		// To declare a type or a constant is not yet to take or give a value.
		typeName, isType := obj.(*types.TypeName)
		if isType && typeName.IsAlias() && isLibraryType(obj.Type()) {
			continue // as in "type Turn = machine.Turn[State, Event]"
		}
		_, isConst := obj.(*types.Const)
		visit(obj.Type(), !isType && !isConst)
	}
	// What is asserted to be of a type may have come in as any.
	for _, c := range l.conversions {
		l.addExchanged(c.to)
	}
}

func isLibraryType(t types.Type) bool {
	n, isNamed := types.Unalias(t).(*types.Named)
	return isNamed && n.Obj().Pkg() != nil && IsLibrary(n.Obj().Pkg().Path())
}

func (l *lowerer) addExchanged(n *types.Named) {
	if id := IDOf(n).Base(); !slices.Contains(l.out.Exchanged, id) {
		l.out.Exchanged = append(l.out.Exchanged, id)
	}
}

// exportedParts returns the types that an importer can get to in one step from t.
func (l *lowerer) exportedParts(t types.Type) []types.Type {
	var parts []types.Type
	addMethod := func(m *types.Func) {
		if m.Exported() {
			parts = append(parts, m.Type())
		}
	}
	switch t := t.(type) {
	case *types.Named:
		if t != t.Origin() {
			return append(slices.Collect(t.TypeArgs().Types()), t.Origin())
		}
		if t.Obj().Pkg() == l.src.Pkg {
			parts = append(parts, t.Underlying())
			for m := range t.Methods() {
				addMethod(m)
			}
		}
	case *types.Interface:
		for m := range t.Methods() {
			addMethod(m)
		}
	case *types.Struct:
		for f := range t.Fields() {
			if f.Exported() || f.Embedded() {
				parts = append(parts, f.Type())
			}
		}
	case *types.Signature:
		return []types.Type{t.Params(), t.Results()}
	case *types.Tuple:
		for v := range t.Variables() {
			parts = append(parts, v.Type())
		}
	case *types.Map:
		return []types.Type{t.Key(), t.Elem()}
	case interface{ Elem() types.Type }: // a pointer, an array, a slice or a channel
		return []types.Type{t.Elem()}
	}
	return parts
}

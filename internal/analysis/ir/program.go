package ir

import (
	"slices"
)

// A Program is a set of packages, indexed.
type Program struct {
	Packages []*Package // each after those it imports

	funcs   map[string]*Func
	types   map[TypeID]*Type
	globals map[string]string // of each variable, its package
	written map[string]bool
	uses    map[TypeID][]TypeID
}

// Link indexes pkgs, of which each must follow those it imports.
func Link(pkgs ...*Package) *Program {
	p := &Program{pkgs, map[string]*Func{}, map[TypeID]*Type{}, map[string]string{}, map[string]bool{}, map[TypeID][]TypeID{}}
	for _, pkg := range pkgs {
		for _, f := range pkg.Funcs {
			p.funcs[f.ID] = f
		}
		for _, t := range pkg.Types {
			p.types[t.ID] = t
		}
		for _, u := range pkg.Uses {
			p.uses[u.Interface] = append(p.uses[u.Interface], u.Type)
		}
		for _, g := range pkg.Globals {
			p.globals[g] = pkg.Path
		}
		for _, g := range pkg.Written {
			p.written[g] = true
		}
	}
	return p
}

// Func returns the function with this ID, or nil if its code is not at hand.
func (p *Program) Func(id string) *Func {
	if f := p.funcs[id]; f != nil {
		return f
	}
	return model(id)
}

// Type returns the description of a named type, or nil.
func (p *Program) Type(id TypeID) *Type { return p.types[id.Base()] }

// Global returns the package of one of the Globals, or else "", and whether the
// variable keeps its initial value.
func (p *Program) Global(name string) (pkg string, stable bool) {
	return p.globals[name], !p.written[name]
}

// Method looks in a type's method set. known is false if that is not at hand.
func (p *Program) Method(id TypeID, name string) (m *Method, known bool) {
	elem, pointer := id.Elem()
	t := p.Type(elem)
	if t == nil {
		return nil, false
	}
	for i, m := range t.Methods {
		if m.Name == name && m.Pointer == pointer {
			return &t.Methods[i], true
		}
	}
	return nil, true
}

// Consts returns the values of an enumeration, or nil if id is not one.
func (p *Program) Consts(id TypeID) []Const {
	if id == "bool" {
		return []Const{{Name: "false"}, {Name: "true", Scalar: Scalar{Int: 1}}}
	}
	if t := p.Type(id); t != nil {
		return t.Consts
	}
	return nil
}

// Members returns the dynamic types of an interface, and whether there can be
// no others. Where both T and *T would do, it takes those that code uses.
func (p *Program) Members(id TypeID) (members []TypeID, sealed bool) {
	t := p.Type(id)
	if t == nil || !t.Interface || id == "error" {
		return nil, false
	}
	add := func(m TypeID) {
		if !slices.ContainsFunc(members, m.Matches) {
			members = append(members, m)
		}
	}
	generic := id.Base() != id
	used, mentioned := byName(p.uses[id.Base()]), byName(p.uses[""])
	for _, m := range t.Members {
		elem, pointer := m.Type.Base().Elem()
		forms := used[elem]
		if len(forms) == 0 && !pointer && !m.Abstract {
			forms = mentioned[elem]
		}
		if len(forms) == 0 && !m.Abstract {
			forms = []TypeID{m.Type}
		}
		for _, form := range forms {
			if generic { // whatever its type arguments, they follow the interface's
				form = form.Base() + m.Type[len(m.Type.Base()):]
			}
			if generic || !form.Generic() {
				add(form)
			}
		}
		for _, form := range forms {
			add(form)
		}
	}
	for _, u := range p.uses[id.Base()] {
		add(u)
	}
	return members, len(t.Members) > 0
}

// byName groups types under the named type that they instantiate or point to.
func byName(ids []TypeID) map[TypeID][]TypeID {
	groups := map[TypeID][]TypeID{}
	for _, id := range ids {
		elem, _ := id.Base().Elem()
		groups[elem] = append(groups[elem], id)
	}
	return groups
}

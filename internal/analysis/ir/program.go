package ir

import (
	"go/token"
	"slices"
)

// A Program is a set of packages, indexed. It does not change once linked.
type Program struct {
	Packages []*Package // each after those it imports

	funcs     map[string]*Func
	types     map[TypeID]*Type
	globals   map[string]string // the package of each of the Globals
	written   map[string]bool
	uses      map[TypeID][]TypeID // by interface
	flows     map[Variant][]Flow
	computed  map[Computed]bool
	exposed   map[TypeID]bool
	exchanged map[TypeID]bool
}

// Link indexes pkgs, each of which must follow those it imports.
func Link(pkgs ...*Package) *Program {
	p := &Program{
		Packages:  pkgs,
		funcs:     map[string]*Func{},
		types:     map[TypeID]*Type{},
		globals:   map[string]string{},
		written:   map[string]bool{},
		uses:      map[TypeID][]TypeID{},
		flows:     map[Variant][]Flow{},
		computed:  map[Computed]bool{},
		exposed:   map[TypeID]bool{},
		exchanged: map[TypeID]bool{},
	}
	for _, pkg := range pkgs {
		for _, f := range pkg.Funcs {
			p.funcs[f.ID] = f
		}
		for _, t := range pkg.Types {
			p.addType(t)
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
		for _, f := range pkg.Flows {
			p.flows[f.Variant] = append(p.flows[f.Variant], f)
		}
		for _, c := range pkg.Computed {
			p.computed[c] = true
		}
		for _, t := range pkg.Exposed {
			p.exposed[t] = true
		}
		for _, t := range pkg.Exchanged {
			p.exchanged[t] = true
		}
	}
	return p
}

// addType indexes t. Packages that know nothing of each other may each have
// added constants to one enumeration, and the program has them all.
func (p *Program) addType(t *Type) {
	old := p.types[t.ID]
	if old == nil || len(old.Consts) == 0 || len(t.Consts) == 0 {
		p.types[t.ID] = t
		return
	}
	merged := *old
	merged.Consts = slices.Clone(old.Consts)
	for _, c := range t.Consts {
		merged.addConst(c)
	}
	p.types[t.ID] = &merged
}

// Package returns the package at path, or nil if its code is not at hand.
func (p *Program) Package(path string) *Package {
	for _, pkg := range p.Packages {
		if pkg.Path == path {
			return pkg
		}
	}
	return nil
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

// GlobalPackage returns the package that has name among its Globals, or "".
func (p *Program) GlobalPackage(name string) string { return p.globals[name] }

// Written reports whether a package-level variable may change after its initialisation.
func (p *Program) Written(name string) bool { return p.written[name] }

// Computed reports whether the program may store or pass on a value of an
// enumeration that is none of its constants.
func (p *Program) Computed(id TypeID) bool {
	return p.computed[Computed{Type: id}] || p.SendsComputed(id)
}

// SendsComputed reports whether such a value may get to a machine as an event.
func (p *Program) SendsComputed(id TypeID) bool { return p.computed[Computed{Type: id, Sent: true}] }

// Method looks in a type's method set. known is false if that is not at hand.
func (p *Program) Method(id TypeID, name string) (m *Method, known bool) {
	t := p.Type(id.Elem())
	if t == nil {
		return nil, false
	}
	for i, m := range t.Methods {
		if m.Name == name && m.Pointer == id.IsPointer() {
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

// KindOf returns the tag of a struct that is a tagged union, or of a pointer to
// one. It is nil for any other type.
func (p *Program) KindOf(id TypeID) *Kind {
	if t := p.Type(id.Elem()); t != nil {
		return t.Kind
	}
	return nil
}

// Members returns the dynamic types of an interface, and whether it is sealed,
// so that there are no others. Where both T and *T would do, it takes those
// that code uses.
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
	used := byNamedType(p.uses[id.Base()])
	typeArgs := byNamedType(p.uses[""])
	for _, m := range t.Members {
		name := m.Type.Base().Elem()
		forms := used[name]
		if len(forms) == 0 && !m.Type.IsPointer() && !m.Abstract {
			forms = typeArgs[name]
		}
		if len(forms) == 0 && !m.Abstract {
			forms = []TypeID{m.Type}
		}
		// A form with type parameters matches every instance, so it goes last,
		// where it is added only if there is none.
		for _, form := range forms {
			if generic { // whatever its type arguments, they follow the interface's
				add(form.Base() + m.Type[len(m.Type.Base()):])
			} else if !form.Generic() {
				add(form)
			}
		}
		for _, form := range forms {
			add(form)
		}
	}
	// Other packages can make members too, by embedding.
	for _, u := range p.uses[id.Base()] {
		add(u)
	}
	return members, len(t.Members) > 0
}

// byNamedType groups types under the named type that they instantiate or point to.
func byNamedType(ids []TypeID) map[TypeID][]TypeID {
	groups := map[TypeID][]TypeID{}
	for _, id := range ids {
		name := id.Base().Elem()
		groups[name] = append(groups[name], id)
	}
	return groups
}

// Maker returns a package that makes a variant of the event type id, and the
// place where it does. Of several it takes the last, and if there is none, "".
func (p *Program) Maker(id TypeID, v Variant) (pkg string, pos token.Pos) {
	if !v.Boxed {
		for _, c := range p.Consts(v.Type) {
			if c.Scalar == v.Scalar && c.Made {
				return c.Pkg, c.Pos
			}
		}
		return "", token.NoPos
	}
	for _, pkg := range slices.Backward(p.Packages) {
		for _, u := range pkg.Uses {
			if u.Made && u.Interface == id.Base() && u.Type.Matches(v.Type) {
				return pkg.Path, u.Pos
			}
		}
	}
	return "", token.NoPos
}

// Confined returns the calls of StateTimeout, StateTask and Run through which a
// variant of the event type id is delivered, if there are some and the code
// shows that it is delivered in no other way.
//
// whole says that p is a whole program. If it is not, then an importer that has
// a way to the machine can send whatever it can name or get hold of.
func (p *Program) Confined(id TypeID, v Variant, whole bool) (sites []Site, ok bool) {
	t := p.Type(v.Type.Elem())
	if t == nil || p.Package(t.Pkg) == nil || v.Type.Base() != v.Type {
		return nil, false
	}
	if !whole && p.importerCanSend(id) && p.importerCanMake(id, v) {
		return nil, false
	}
	flows := p.flows[v]
	// An event that nothing makes is still to be written, and could go anywhere.
	if !slices.ContainsFunc(flows, func(f Flow) bool { return len(f.Sites) > 0 }) {
		return nil, false
	}
	if !v.Boxed {
		flows = slices.Concat(flows, p.flows[Variant{Type: v.Type, Any: true}])
	}
	for _, f := range flows {
		if f.Escapes {
			return nil, false
		}
		sites = append(sites, f.Sites...)
	}
	return sites, true
}

// importerCanSend reports whether some exported name could lead an importer's
// event of type id to a machine. A Ref, a Spec and a function that takes the event
// all have its type in theirs.
func (p *Program) importerCanSend(id TypeID) bool {
	t := p.Type(id.Elem())
	if t == nil || t.Interface && len(t.Members) == 0 {
		return true // it may be any, or another that is not sealed
	}
	return p.exchanged[t.ID] || t.Kind != nil && p.exchanged[t.Kind.Type.Base()]
}

// importerCanMake reports whether an importer can make a variant of the event type id.
func (p *Program) importerCanMake(id TypeID, v Variant) bool {
	if v.Boxed {
		return p.exposed[v.Type.Elem()]
	}
	// A struct literal that leaves its tag out has the constant that is zero.
	if v.Scalar == (Scalar{}) && p.KindOf(id) != nil && p.exposed[id.Elem().Base()] {
		return true
	}
	return slices.ContainsFunc(p.Consts(v.Type), func(c Const) bool { return c.Scalar == v.Scalar && c.Exported })
}

package chart

// A sealed interface is not quite sealed. An importer can embed one of its
// members in a type of its own, send a pointer where values are expected, or
// declare another constant of an enumeration. The machine's package cannot know
// of that, so each importer that sees a new event charts the machine again.

import (
	"go/token"
	"slices"
	"strings"

	"github.com/heddle-go/heddle/internal/analysis/ir"
)

// An Extension is an event that was unknown when an imported machine was checked.
type Extension struct {
	Machine *Machine // charted with the event; its positions are not this package's
	Pkg     string   // the machine's
	Event   *Event
	Pos     token.Pos // where this package makes the event, if it is the one that does
}

// checkedEvents lists the events with which a package's machines of one event
// type have been checked, in that package or an importer.
type checkedEvents struct {
	Pkg      string
	Type     ir.TypeID
	Variants []ir.Variant
}

// addChecked returns list with c merged in. It changes no slice that a fact holds.
func addChecked(list []checkedEvents, c checkedEvents) []checkedEvents {
	i := slices.IndexFunc(list, func(old checkedEvents) bool { return old.Pkg == c.Pkg && old.Type == c.Type })
	if i < 0 {
		return append(list, c)
	}
	for _, v := range c.Variants {
		if !slices.Contains(list[i].Variants, v) {
			list[i].Variants = append(slices.Clip(list[i].Variants), v)
		}
	}
	return list
}

// checkExtensions fills in r.Extensions, and returns checked with them and with
// the events of pkg's own machines.
func (r *Result) checkExtensions(prog *ir.Program, pkg *ir.Package, checked []checkedEvents) []checkedEvents {
	for _, c := range slices.Clone(checked) {
		added := newVariants(prog, c)
		if len(added) == 0 {
			continue
		}
		var again Result
		again.findMachines(prog, prog.Package(c.Pkg), false)
		for _, m := range again.Machines {
			if m.EventType == c.Type && r.mayFeed(prog, pkg, m, c.Pkg) {
				r.addExtensions(prog, pkg, m, c.Pkg, added)
			}
		}
		checked = addChecked(checked, checkedEvents{c.Pkg, c.Type, added})
	}
	for _, m := range r.Machines {
		variants, _, _ := variantsOf(prog, m.EventType)
		checked = addChecked(checked, checkedEvents{pkg.Path, m.EventType, variants})
	}
	return checked
}

// newVariants returns the events that the program makes and c lacks. An event
// type that is not sealed has none: its machines were checked with "any other".
func newVariants(prog *ir.Program, c checkedEvents) []ir.Variant {
	variants, _, complete := variantsOf(prog, c.Type)
	if !complete {
		return nil
	}
	return slices.DeleteFunc(variants, func(v ir.Variant) bool {
		maker, _ := prog.Maker(c.Type, v)
		return maker == "" || slices.Contains(c.Variants, v)
	})
}

func (r *Result) addExtensions(prog *ir.Program, pkg *ir.Package, m *Machine, machinePkg string, added []ir.Variant) {
	for _, e := range m.Events {
		if !slices.Contains(added, e.variant) {
			continue
		}
		maker, pos := prog.Maker(m.EventType, e.variant)
		if maker != pkg.Path {
			pos = token.NoPos
		}
		r.Extensions = append(r.Extensions, Extension{m, machinePkg, e, pos})
	}
}

// mayFeed reports whether pkg's new events may be meant for the imported machine
// m. They are taken to be, unless pkg has a machine of its own for them, which
// builds on m's handler or has nothing to do with m.
func (r *Result) mayFeed(prog *ir.Program, pkg *ir.Package, m *Machine, machinePkg string) bool {
	if !slices.ContainsFunc(r.Machines, func(own *Machine) bool { return own.EventType == m.EventType }) {
		return true
	}
	if r.Covered[m.handler] {
		return false
	}
	mentioned := FuncSet{}
	mentioned.add(prog, pkg.Funcs...)
	return mentioned[m.handler] || slices.ContainsFunc(pkg.Funcs, func(fn *ir.Func) bool {
		// A Spec may be in a variable.
		return slices.ContainsFunc(fn.Literals, func(l ir.Literal) bool { return strings.HasPrefix(l.Global, machinePkg+".") })
	})
}

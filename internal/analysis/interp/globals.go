package interp

import (
	"maps"
	"slices"

	"github.com/heddle-go/heddle/internal/analysis/ir"
)

func sortedNames(h heap) []string { return slices.Sorted(maps.Keys(h)) }

// initialise runs a package's initialisation, once, to learn what its tables hold.
func (in *Interp) initialise(path string) {
	if in.initialised[path] {
		return
	}
	in.initialised[path] = true
	i := slices.IndexFunc(in.prog.Packages, func(p *ir.Package) bool { return p.Path == path })
	fn := in.prog.Func(path + ".init")
	if fn == nil {
		return
	}
	sub := *in // a run of its own, in the middle of another
	sub.initialising, sub.fuel, sub.base, sub.run, sub.search = path, searchFuel, nil, nil, nil
	results, _ := sub.execute(&frame{fn: fn, id: fn.ID}, &world{heap: heap{fn.ID + "$guard": no}}, nil, nil)
	if len(results) > 0 {
		w := results[0].world
		for _, r := range results[1:] {
			sub.mergeHeap(0, w, r.world)
		}
		for _, name := range in.prog.Packages[i].Globals {
			// A Spec that changes is still the start of the one that is used.
			v := w.heap[name]
			if _, stable := in.prog.Global(name); v != nil && in.globals[name] == nil && (stable || v.part(ir.SpecOrigin).kind == origin) {
				in.globals[name] = sub.freeze(w, in.globals, v, true)
			}
		}
	}
	in.serial = sub.serial
}

// variableHolding returns the name of a package-level variable whose value is v.
func (in *Interp) variableHolding(v *Value) (string, bool) {
	key := v.key()
	for _, pkg := range in.prog.Packages {
		for _, name := range pkg.Globals {
			if g := in.globals[name]; g != nil && g.key() == key {
				return ir.TypeID(name).Name(), true
			}
		}
	}
	return "", false
}

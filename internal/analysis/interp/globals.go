package interp

import "github.com/heddle-go/heddle/internal/analysis/ir"

// initialise runs a package's initialisation, once, to learn what its tables hold.
func (in *Interp) initialise(pkg string) {
	if in.initialised[pkg] {
		return
	}
	in.initialised[pkg] = true
	fn := in.prog.Func(pkg + ".init")
	if fn == nil {
		return
	}

	// This is an execution of its own, in the middle of another. The copy shares the maps.
	sub := *in
	sub.initialising = pkg
	sub.fuel = searchFuel
	sub.base, sub.run, sub.search = nil, nil, nil
	defer func() { in.serial = sub.serial }()

	start := &path{heap: heap{fn.ID + "$guard": no}} // the guard says whether it has run before
	results, _ := sub.execute(&frame{fn: fn, id: fn.ID}, start, nil, nil)
	if len(results) == 0 {
		return
	}
	end := results[0].path
	for _, r := range results[1:] {
		sub.mergeHeap(0, end, r.path)
	}
	for _, name := range in.prog.Package(pkg).Globals {
		v := end.heap[name]
		if v == nil || in.globals[name] != nil {
			continue
		}
		// A Spec that changes is still the start of the one that is used.
		if !in.prog.Written(name) || isSpec(v) {
			in.globals[name] = sub.persist(end, in.globals, v, true)
		}
	}
}

// isGlobal reports whether a heap object is a package-level variable.
func (in *Interp) isGlobal(name string) bool { return in.prog.GlobalPackage(name) != "" }

// globalHolding returns the name of a package-level variable whose value is v.
func (in *Interp) globalHolding(v *Value) (string, bool) {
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

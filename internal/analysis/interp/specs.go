package interp

import (
	"go/token"
	"slices"
	"strings"

	"github.com/heddle-go/heddle/internal/analysis/ir"
)

const (
	searchFuel   = 4_000_000
	maxSightings = 256 // of one declaration, from one function
)

// A Spec is a machine.Spec as the code that builds it leaves it.
type Spec struct {
	Pos          token.Pos // where it is given its OnEvent
	Label        string
	Handler      *ir.Func // nil if it is not known
	Identity     string   // the same for Specs that have the same OnEvent and Label
	State, Event ir.TypeID
	Initial      *Value

	data, init, onEvent, onEnter *Value
	receiver                     []*Value // of an OnEvent that is a method yet to be bound
	heap                         heap
}

// A search runs the functions that build Specs, to see what they build.
type search struct {
	in       *Interp
	building map[*ir.Func]bool
	root     *ir.Func
	sighted  []sighting
	counts   map[token.Pos]int  // of sightings from root
	crowded  []token.Pos        // declarations with too many
	reached  map[token.Pos]bool // declarations that have been run
}

type sighting struct {
	*Spec
	root  *ir.Func
	key   string
	stage stage
}

// A stage is how far a Spec had come when it was seen. The latest says most.
type stage int

const (
	declared stage = iota
	kept           // in a variable, when its function returned
	used           // started, returned or handed on
)

// Specs finds the Specs that pkg builds. missed has the places that build one
// which the search did not come to.
func (in *Interp) Specs(pkg *ir.Package) (specs []*Spec, missed []token.Pos) {
	s := &search{in: in, building: map[*ir.Func]bool{}, reached: map[token.Pos]bool{}}
	in.initialise(pkg.Path)
	in.search = s
	clear(in.entered)
	for _, literals := range []bool{false, true} {
		for _, fn := range pkg.Funcs {
			if fn.Literal == literals && s.builds(fn) && (!literals || !in.entered[fn]) {
				s.from(fn)
			}
		}
	}
	in.search = nil

	s.preferCallers()
	seen := map[string]bool{}
	for _, x := range s.sighted {
		if !seen[x.key] && !slices.ContainsFunc(s.sighted, func(y sighting) bool { return y.Pos == x.Pos && y.stage > x.stage }) {
			seen[x.key], specs = true, append(specs, x.Spec)
		}
	}
	slices.SortStableFunc(specs, func(a, b *Spec) int { return int(a.Pos - b.Pos) })
	for _, fn := range pkg.Funcs {
		if fn.Resumes != nil {
			in.resumes = append(in.resumes, fn)
		}
		for _, block := range fn.Blocks {
			for _, instr := range block.Instrs {
				if declares(fn, &instr) && !s.reached[instr.Pos] && instr.Pos.IsValid() {
					missed = append(missed, instr.Pos)
				}
			}
		}
	}
	return specs, append(missed, s.crowded...)
}

// preferCallers drops what was seen from a function whose callers were run too,
// since they know more: its arguments, and what is added to its result. What
// other packages can order with other arguments stays, as part of the same machine.
func (s *search) preferCallers() {
	all := slices.Clone(s.sighted)
	s.sighted = slices.DeleteFunc(s.sighted, func(x sighting) bool {
		i := slices.IndexFunc(all, func(y sighting) bool { return y.Pos == x.Pos && !s.in.entered[y.root] })
		if !s.in.entered[x.root] || i < 0 {
			return false
		}
		caller := all[i]
		for _, y := range all[i:] {
			if y.Pos == x.Pos && !s.in.entered[y.root] && y.stage > caller.stage {
				caller = y
			}
		}
		switch {
		case x.root.Private || x.root.Literal || x.root.Params == 0:
		case x.init.isZero() != caller.init.isZero() || x.onEnter.isZero() != caller.onEnter.isZero(): // it is not complete
		case x.root.Open && x.Identity != caller.Identity: // each importer that calls it checks the result
		default:
			x.Identity, x.Label = caller.Identity, caller.Label
			return false
		}
		return true
	})
}

func declares(fn *ir.Func, instr *ir.Instr) bool {
	return instr.Op == ir.Declare || instr.Op == ir.Call && instr.Args[0] < 0 && fn.Literals[^instr.Args[0]].Func == ir.MachinePath+".New"
}

// builds reports whether fn has to do with a Spec, or hands its parts to a function that does.
func (s *search) builds(fn *ir.Func) bool {
	result, ok := s.building[fn]
	if !ok {
		s.building[fn] = fn.Specs
		result = fn.Specs || slices.ContainsFunc(fn.Literals, func(l ir.Literal) bool {
			g := s.in.prog.Func(l.Func)
			return g != nil && (g.Open || g.Literal || !g.Dull && g.Specs || strings.HasPrefix(g.Name, "init#")) && s.builds(g)
		})
		s.building[fn] = result
	}
	return result
}

func (in *Interp) unknowns(n int) []*Value {
	vs := make([]*Value, n)
	for i := range vs {
		vs[i] = in.fresh(0)
	}
	return vs
}

// from runs fn with unknown arguments.
func (s *search) from(fn *ir.Func) {
	in := s.in
	s.counts = map[token.Pos]int{}
	s.root, in.fuel, in.forks = fn, searchFuel, 0
	f := &frame{fn: fn, site: fn.Pos, id: in.fresh(0).name}
	if fn.ID == fn.Pkg+".init" {
		in.initialising, f.id = fn.Pkg, fn.ID // which names its variables as initialise did
	}
	results, _ := in.execute(f, &world{}, in.unknowns(fn.Params), in.unknowns(fn.Free))
	in.initialising = ""
	for _, r := range results {
		s.sight(r.world, used, r.value)
		for _, name := range sortedNames(r.heap) {
			s.sight(r.world, kept, r.heap[name])
		}
	}
}

// escape is told of values that go where they cannot be followed. A Spec among
// them is complete, and a function that builds one may be called.
func (in *Interp) escape(f *frame, w *world, instr *ir.Instr, vs []*Value) {
	s := in.search
	if s == nil {
		return
	}
	s.sight(w, used, vs...)
	var callbacks []*Value
	var collect func(v *Value)
	collect = func(v *Value) {
		switch {
		case v == nil:
		case v.kind == function:
			callbacks = append(callbacks, v)
		case v.kind == record && v.part(ir.SpecOrigin).kind != origin:
			for _, e := range v.elems {
				collect(e)
			}
		}
	}
	collect(tuple(vs...))
	for _, v := range callbacks {
		if v.fn != nil && s.builds(v.fn) && f.depth < maxDepth/4 {
			for _, r := range in.enter(f, w.clone(), instr, v, in.unknowns(v.fn.Params)) {
				s.sight(r.world, used, r.value)
			}
		}
	}
}

// sight records the Specs that can be reached from vs.
func (s *search) sight(w *world, at stage, vs ...*Value) {
	s.in.reaches(w, func(v *Value) bool {
		if v.kind != record || len(v.elems) <= ir.SpecOrigin {
			return false
		}
		if o := v.part(ir.SpecOrigin); o.kind == origin && o.pos.IsValid() && (at > declared || s.counts[o.pos] == 0) {
			if s.counts[o.pos]++; s.counts[o.pos] > maxSightings {
				return false
			} else if s.counts[o.pos] == maxSightings && len(slices.DeleteFunc(slices.Clone(s.sighted), func(y sighting) bool { return y.Pos != o.pos })) > maxSightings/16 {
				s.crowded = append(s.crowded, o.pos) // and not just one Spec, on many paths
				return false
			}
			x := sighting{Spec: s.in.spec(w, v), root: s.root, stage: at}
			x.key = x.Identity + s.in.describe(x.heap, x.Initial, x.init, x.onEnter)
			if !slices.ContainsFunc(s.sighted, func(y sighting) bool { return y.key == x.key && y.Pos == x.Pos && y.root == x.root && y.stage == at }) {
				s.sighted = append(s.sighted, x)
			}
		}
		return false
	}, vs...)
}

func (in *Interp) spec(w *world, v *Value) *Spec {
	o := v.part(ir.SpecOrigin)
	s := &Spec{Pos: o.pos, State: o.types[0], Event: o.types[2], Label: v.part(ir.SpecLabel).Str, heap: heap{}}
	part := func(i int) *Value { return in.freeze(w, s.heap, v.part(i), i != ir.SpecData) }
	s.Initial, s.data = part(ir.SpecState), part(ir.SpecData)
	s.init, s.onEvent, s.onEnter = part(ir.SpecInit), part(ir.SpecOnEvent), part(ir.SpecOnEnter)
	s.Handler = s.onEvent.fn
	s.Identity = string(s.State+" "+s.Event) + " " + s.Label + in.describe(s.heap, s.onEvent)
	if in.reaches(&world{heap: s.heap}, isCode, s.data) {
		s.Identity += in.describe(s.heap, s.data)
	}
	return s
}

// describe spells vs and what they refer to, without the names that differ from one run to the next.
func (in *Interp) describe(h heap, vs ...*Value) string {
	var b strings.Builder
	seen := map[string]bool{}
	var ref func(v *Value)
	ref = func(v *Value) {
		if b.WriteByte('?'); v.kind != unknown && !seen[v.name] {
			seen[v.name] = true
			if object := h[v.name]; object != nil {
				object.write(&b, ref)
			} else if in.globals[v.name] != nil {
				b.WriteString(v.name)
			}
		}
	}
	tuple(vs...).write(&b, ref)
	return b.String()
}

// origin returns the record of a Spec's declaration. It has no position if the
// Spec is another package's, which has checked it already.
func (in *Interp) origin(f *frame, instr *ir.Instr, types []ir.TypeID) *Value {
	o := &Value{kind: origin, types: types, pos: in.at(f, instr)}
	if in.search != nil && f.fn.Pkg == in.pkg {
		in.search.reached[instr.Pos] = true
	}
	for ; f != nil && f.fn.Pkg != in.pkg; f = f.caller {
		if !f.fn.Open && !f.fn.Literal && f.types == nil && (f.caller == nil || f.caller.fn.Pkg == in.pkg) {
			o.pos = token.NoPos
		}
	}
	return o
}

func (in *Interp) declare(f *frame, w *world, instr *ir.Instr, spec *Value) {
	field, o := in.address(spec).child(ir.SpecOrigin), in.origin(f, instr, f.substAll(instr.Types))
	if old := in.load(w, field); old.kind != origin || !old.pos.IsValid() {
		in.store(w, field, o)
	}
	if in.search != nil {
		in.search.sight(w, declared, in.load(w, spec))
	}
}

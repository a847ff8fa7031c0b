package interp

// A Spec may be built by a literal, by later assignments, or by a factory that
// is given its handler. So the search for Specs does not match patterns. It
// runs every function that has to do with one, with unknown arguments, and
// records each Spec wherever it sees it. Of the sightings of one declaration,
// those that know most are kept.

import (
	"cmp"
	"go/token"
	"slices"
	"strings"

	"github.com/heddle-go/heddle/internal/analysis/ir"
)

const (
	searchFuel   = 4_000_000
	maxSightings = 256 // of one declaration, from one function
	maxDistinct  = 16  // Specs from one declaration that may lie behind that many sightings
)

// A search is the state of one call of Specs.
type search struct {
	in        *Interp
	building  map[*ir.Func]bool // a cache for builds
	sightings []sighting
	reached   map[token.Pos]bool // the declarations that have been run
	overflows []token.Pos        // the declarations that make too many Specs to record

	root   *ir.Func          // the function being run
	counts map[token.Pos]int // for each declaration, its sightings from root
}

// A sighting is a Spec as it was at one point of one function's execution.
type sighting struct {
	*Spec
	root  *ir.Func
	key   string
	stage stage
}

// A stage is how far a Spec had come when it was seen. The latest says most.
type stage int

const (
	declared stage = iota // it has just been given its OnEvent
	kept                  // it is in a variable when the function returns
	used                  // it is started, returned or handed on
)

// Specs finds the Specs that pkg builds. missed has the places that build one
// which the search did not come to.
func (in *Interp) Specs(pkg *ir.Package) (specs []*Spec, missed []token.Pos) {
	in.initialise(pkg.Path)
	clear(in.called)
	s := &search{in: in, building: map[*ir.Func]bool{}, reached: map[token.Pos]bool{}}
	in.search = s
	for _, fn := range pkg.Funcs {
		if !fn.Literal && s.builds(fn) {
			s.runFrom(fn)
		}
	}
	// A function literal is best run by the function around it, which knows what it captures.
	for _, fn := range pkg.Funcs {
		if fn.Literal && s.builds(fn) && !in.called[fn] {
			s.runFrom(fn)
		}
	}
	in.search = nil

	for _, fn := range pkg.Funcs {
		if fn.Resumes != nil {
			in.resumes = append(in.resumes, fn)
		}
	}
	s.preferCallers()
	return s.latest(), append(s.unreached(pkg), s.overflows...)
}

// latest returns the distinct Specs at the latest stage of each declaration, in order of position.
func (s *search) latest() []*Spec {
	stages := map[token.Pos]stage{}
	for _, x := range s.sightings {
		stages[x.Pos] = max(stages[x.Pos], x.stage)
	}
	var specs []*Spec
	seen := map[string]bool{}
	for _, x := range s.sightings {
		if x.stage == stages[x.Pos] && !seen[x.key] {
			seen[x.key] = true
			specs = append(specs, x.Spec)
		}
	}
	slices.SortStableFunc(specs, func(a, b *Spec) int { return cmp.Compare(a.Pos, b.Pos) })
	return specs
}

// unreached returns the declarations of Specs in pkg that were not run.
func (s *search) unreached(pkg *ir.Package) []token.Pos {
	var places []token.Pos
	for _, fn := range pkg.Funcs {
		if len(fn.TypeParams) > 0 && ir.IsLibrary(pkg.Path) {
			continue // the library only wraps its users' handlers
		}
		for _, block := range fn.Blocks {
			for i := range block.Instrs {
				instr := &block.Instrs[i]
				if declaresSpec(fn, instr) && instr.Pos.IsValid() && !s.reached[instr.Pos] {
					places = append(places, instr.Pos)
				}
			}
		}
	}
	return places
}

func declaresSpec(fn *ir.Func, instr *ir.Instr) bool {
	if instr.Op == ir.Call && instr.Args[0] < 0 {
		return fn.Literals[^instr.Args[0]].Func == ir.MachinePath+".New"
	}
	return instr.Op == ir.Declare
}

// preferCallers drops what was seen from a function whose callers were run too,
// since they know more: its arguments, and what is added to its result. What
// other packages can get from it with other arguments stays, as part of the
// same machine.
func (s *search) preferCallers() {
	outermost := map[token.Pos]sighting{} // for each declaration, the latest sighting from a function that nothing calls
	for _, x := range s.sightings {
		old, ok := outermost[x.Pos]
		if !s.in.called[x.root] && (!ok || x.stage > old.stage) {
			outermost[x.Pos] = x
		}
	}
	var rest []sighting
	for _, x := range s.sightings {
		caller, ok := outermost[x.Pos]
		switch {
		case !ok || !s.in.called[x.root]:
			rest = append(rest, x)
		case x.root.Private || x.root.Literal || x.root.Params == 0:
			// No other package can call it differently.
		case !x.hasSameParts(caller.Spec):
			// Its callers complete it.
		case x.root.Configurable && x.Identity != caller.Identity:
			// Each importer that calls it checks the result.
		default:
			x.Identity = caller.Identity
			x.Label = caller.Label
			rest = append(rest, x)
		}
	}
	s.sightings = rest
}

// builds reports whether fn has to do with a Spec, or hands its parts to a function that does.
func (s *search) builds(fn *ir.Func) bool {
	if result, ok := s.building[fn]; ok {
		return result
	}
	s.building[fn] = fn.UsesSpec // also the answer for a recursive call
	result := fn.UsesSpec || slices.ContainsFunc(fn.Literals, func(l ir.Literal) bool {
		g := s.in.prog.Func(l.Func)
		if g == nil {
			return false
		}
		mayReturnSpec := g.UsesSpec && !g.BasicResults
		dependsOnCaller := g.Configurable || g.Literal || strings.HasPrefix(g.Name, "init#")
		return (mayReturnSpec || dependsOnCaller) && s.builds(g)
	})
	s.building[fn] = result
	return result
}

// runFrom runs fn with unknown arguments.
func (s *search) runFrom(fn *ir.Func) {
	in := s.in
	s.root = fn
	s.counts = map[token.Pos]int{}
	in.fuel = searchFuel
	in.forks = 0
	f := &frame{fn: fn, site: fn.Pos, id: in.fresh(0).name}
	if fn.ID == fn.Pkg+".init" {
		in.initialising = fn.Pkg
		f.id = fn.ID // so that its variables have the names that initialise gave them
	}
	results, _ := in.execute(f, &path{}, in.unknowns(fn.Params), in.unknowns(fn.Free))
	in.initialising = ""
	for _, r := range results {
		s.record(r.path, used, r.value)
		for _, name := range r.heap.names() {
			s.record(r.path, kept, r.heap[name])
		}
	}
}

// handOver is told of values that go where they cannot be followed. A Spec among
// them is complete, and a function that builds one, as NewKeyed and a durable
// Kind are given, may be called.
func (in *Interp) handOver(f *frame, p *path, instr *ir.Instr, vs []*Value) {
	s := in.search
	if s == nil {
		return
	}
	s.record(p, used, vs...)
	if f.depth >= maxDepth/4 {
		return
	}
	for _, v := range functionsIn(tuple(vs...)) {
		if v.fn == nil || !s.builds(v.fn) {
			continue
		}
		for _, r := range in.followOrSkip(f, p.clone(), instr, v, in.unknowns(v.fn.Params)) {
			s.record(r.path, used, r.value)
		}
	}
}

// functionsIn returns v if it is a function, or those in its parts, apart from a Spec's callbacks.
func functionsIn(v *Value) []*Value {
	var found []*Value
	switch {
	case v == nil:
	case v.kind == function:
		found = append(found, v)
	case v.kind == record && !isSpec(v):
		for _, e := range v.elems {
			found = append(found, functionsIn(e)...)
		}
	}
	return found
}

// record adds a sighting of each of this package's Specs that can be reached from vs.
func (s *search) record(p *path, at stage, vs ...*Value) {
	s.in.walk(p, func(v *Value) {
		if isSpec(v) && v.part(ir.SpecOrigin).pos.IsValid() {
			s.recordSpec(p, at, v)
		}
	}, vs...)
}

func (s *search) recordSpec(p *path, at stage, v *Value) {
	pos := v.part(ir.SpecOrigin).pos
	if at == declared && s.counts[pos] > 0 {
		return // one sighting at this stage is enough to show that the Spec exists
	}
	s.counts[pos]++
	if s.counts[pos] > maxSightings {
		return
	}
	// Many sightings of a few Specs only mean many paths, and nothing is lost by stopping.
	// Nor is anything lost of a generic one, which is checked where it is instantiated.
	generic := slices.ContainsFunc(v.part(ir.SpecOrigin).types, ir.TypeID.IsParam)
	if s.counts[pos] == maxSightings && s.distinctAt(pos) > maxDistinct && !generic {
		s.overflows = append(s.overflows, pos)
		return
	}
	spec := s.in.readSpec(p, v)
	x := sighting{Spec: spec, root: s.root, key: s.in.specKey(spec), stage: at}
	repeated := slices.ContainsFunc(s.sightings, func(y sighting) bool {
		return y.Pos == x.Pos && y.root == x.root && y.stage == x.stage && y.key == x.key
	})
	if !repeated {
		s.sightings = append(s.sightings, x)
	}
}

// distinctAt returns how many sightings of one declaration are recorded.
func (s *search) distinctAt(pos token.Pos) int {
	n := 0
	for _, x := range s.sightings {
		if x.Pos == pos {
			n++
		}
	}
	return n
}

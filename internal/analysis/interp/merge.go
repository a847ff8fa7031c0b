package interp

// Following every path exactly would never end in a loop, and would take time
// exponential in the number of branches. So only the first few paths leave a
// fork as they are. Later ones are merged with those of the same shape: what
// they disagree on becomes unknown, and the merged path is unsure. A merge that
// changes nothing ends the path, and that is how a loop reaches its fixed point.

import (
	"strconv"
	"strings"

	"github.com/heddle-go/heddle/internal/analysis/ir"
)

const (
	exactVisits = 24   // paths that leave one fork as they are
	exactForks  = 2000 // in one execution, after which only the first two do
	maxShapes   = 512  // kinds of merged path at one fork, after which the call is given up
)

// A fork is an instruction at which paths have parted.
type fork struct {
	id     int64
	visits int
	merged map[string]*cursor // by shape; each covers all of its shape that have left
}

// admit returns the cursor that is to go on from a fork in place of c, or nil
// if one that has gone on already covers it.
func (in *Interp) admit(f *frame, instr *ir.Instr, c *cursor, outcome *Value) *cursor {
	k := in.forkAt(f, instr)
	k.visits++
	in.forks++
	if k.visits <= 2 || k.visits <= exactVisits && in.forks <= exactForks {
		return c
	}
	in.fuel -= 8 * (int(instr.Live) + len(c.heap)) // the cost of comparing
	shape := shapeOf(c, instr, outcome)
	covering := k.merged[shape]
	if covering == nil {
		if len(k.merged) == maxShapes {
			in.fuel = f.minFuel
		}
		k.merged[shape] = c
		return c.fork(c.clone())
	}
	changed := in.merge(k.id, covering, c, int(instr.Live))
	if !changed {
		return nil
	}
	return covering.fork(covering.clone())
}

func (in *Interp) forkAt(f *frame, instr *ir.Instr) *fork {
	if k := f.forks[instr]; k != nil {
		return k
	}
	if f.forks == nil {
		f.forks = map[*ir.Instr]*fork{}
	}
	in.serial++
	k := &fork{id: int64(in.serial), merged: map[string]*cursor{}}
	f.forks[instr] = k
	return k
}

// shapeOf describes what cursors must agree on to be merged: Steps, functions,
// dynamic types and the constants of enumerations, all of which are few.
func shapeOf(c *cursor, instr *ir.Instr, outcome *Value) string {
	var b strings.Builder
	if instr.Op == ir.If {
		b.WriteString(outcome.key())
	}
	write := func(place string, v *Value) {
		v.contains(func(v *Value) bool {
			switch {
			case v.kind == step, v.kind == scalar && v.typ != "":
				b.WriteString(place + v.key())
			case v.kind == function, v.kind == box:
				b.WriteString(place + v.name + string(v.typ))
			}
			return v.kind == table // stop there: a table may be large
		})
	}
	for i, v := range c.regs[:instr.Live] {
		write(strconv.Itoa(i), v)
	}
	for _, name := range c.heap.names() {
		if !strings.Contains(name, repeatInfix) { // a loop makes ever more of those
			write(name, c.heap[name])
		}
	}
	for _, d := range c.deferred[:min(len(c.deferred), 4)] {
		b.WriteString(strconv.Itoa(int(d.instr.Pos)))
	}
	return b.String()
}

// merge makes old cover c as well, and reports whether that changed it. id is
// the fork's, and live is how many registers matter.
func (in *Interp) merge(id int64, old, c *cursor, live int) bool {
	changed := in.mergeHeap(id, old.path, c.path)
	for i, v := range old.regs[:live] {
		if v != nil && c.regs[i] != nil {
			old.regs[i] = in.join(id, v, c.regs[i])
			changed = changed || old.regs[i] != v
		}
	}

	// Only what both have assumed still holds.
	shared := map[*assumption]bool{}
	for a := c.assumed; a != nil; a = a.prev {
		shared[a] = true
	}
	for old.assumed != nil && !shared[old.assumed] {
		old.assumed = old.assumed.prev
		changed = true
	}
	if old.invalid && !c.invalid {
		old.invalid = false
		changed = true
	}
	old.unsure = true
	return changed
}

// mergeHeap makes old's objects cover p's as well, and reports whether that changed any.
func (in *Interp) mergeHeap(id int64, old, p *path) bool {
	changed := false
	for _, h := range []heap{old.heap, p.heap} {
		for name := range h {
			before := in.stored(old, name)
			neverMade := in.stored(p, name) == nil && !strings.HasPrefix(name, pointeePrefix)
			if before == nil || neverMade {
				in.noteKept(p, p.heap[name]) // the merged path forgets it
				continue
			}
			after := in.join(id, before, in.object(p, name))
			if after != before {
				old.put(name, after)
				changed = true
			}
		}
	}
	return changed
}

// join returns a value that covers a and b: a itself, if that will do.
func (in *Interp) join(id int64, a, b *Value) *Value {
	taint := (a.marks | b.marks) & untracked
	switch {
	case a == b:
		return a
	case a.kind == box && b.kind == box && a.typ == b.typ:
		content := in.join(id, a.base, b.base)
		if content == a.base {
			return a
		}
		return &Value{kind: box, typ: a.typ, base: content, marks: (a.marks | b.marks) & isEvent}
	case a.kind == record && b.kind == record:
		return in.joinRecords(id, a, b)
	case a.kind == b.kind && a.key() == b.key():
		return a
	}
	in.noteKept(&path{}, a, b) // if either is the event, nothing will say where it goes
	if a.kind == unknown && a.marks&merged != 0 && a.Int == id && a.marks&untracked == taint {
		return a // it was made at this fork, to cover anything
	}
	if a.kind == pointer || b.kind == pointer {
		taint = untracked
	}
	v := in.fresh(merged | taint)
	v.Int = id
	return v
}

func (in *Interp) joinRecords(id int64, a, b *Value) *Value {
	r := &Value{kind: record, base: in.join(id, a.base, b.base)}
	same := r.base == a.base
	for i := range max(len(a.elems), len(b.elems)) {
		before := a.part(i)
		after := in.join(id, before, b.part(i))
		r.elems = append(r.elems, after)
		same = same && after == before
	}
	if same {
		return a
	}
	return r
}

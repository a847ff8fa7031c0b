package interp

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/heddle-go/heddle/internal/analysis/ir"
)

const (
	exactVisits = 24   // paths that leave a fork as they are
	exactForks  = 2000 // in one run, after which only the first two do
	maxShapes   = 512  // kinds of merged path that leave it after those
)

// A fork is an instruction at which paths have parted.
type fork struct {
	id     int64
	visits int
	merged map[string]*thread // by shape
}

// admit returns the thread that is to go on from a fork in place of t, or nil
// if one that has gone on already covers it. After the first few, threads of
// one shape are merged: what they disagree on becomes unknown.
func (in *Interp) admit(f *frame, instr *ir.Instr, t *thread, outcome *Value) *thread {
	k := f.forks[instr]
	if k == nil {
		if f.forks == nil {
			f.forks = map[*ir.Instr]*fork{}
		}
		in.serial++
		k = &fork{id: int64(in.serial), merged: map[string]*thread{}}
		f.forks[instr] = k
	}
	k.visits++
	if in.forks++; k.visits <= 2 || k.visits <= exactVisits && in.forks <= exactForks {
		return t
	}
	in.fuel -= 8 * (int(instr.Live) + len(t.heap))
	key := shape(t, instr, outcome)
	if old := k.merged[key]; old != nil {
		if !in.merge(k.id, old, t, int(instr.Live)) {
			return nil
		}
		t = old
	} else if len(k.merged) == maxShapes {
		in.fuel = f.floor
	}
	k.merged[key] = t
	return &thread{t.clone(), t.block, t.next, slices.Clone(t.regs), t.deferred}
}

// shape spells what threads must agree on to be merged: Steps, functions,
// dynamic types and the constants of enumerations, all of which are few.
func shape(t *thread, instr *ir.Instr, outcome *Value) string {
	var b strings.Builder
	if instr.Op == ir.If {
		b.WriteString(outcome.key())
	}
	spell := func(place string, v *Value) {
		v.contains(func(v *Value) bool {
			switch {
			case v.kind == step, v.kind == scalar && v.typ != "":
				b.WriteString(place + v.key())
			case v.kind == function, v.kind == box:
				b.WriteString(place + v.name + string(v.typ))
			}
			return v.kind == table
		})
	}
	for i, v := range t.regs[:instr.Live] {
		spell(strconv.Itoa(i), v)
	}
	for _, name := range slices.Sorted(maps.Keys(t.heap)) {
		if !strings.Contains(name, "#") { // of which a loop makes ever more
			spell(name, t.heap[name])
		}
	}
	for _, d := range t.deferred[:min(len(t.deferred), 4)] {
		b.WriteString(strconv.Itoa(int(d.instr.Pos)))
	}
	return b.String()
}

// merge makes old cover t as well, and reports whether that changed it.
func (in *Interp) merge(id int64, old, t *thread, live int) (changed bool) {
	for i, v := range old.regs[:live] {
		if v != nil && t.regs[i] != nil {
			old.regs[i] = in.join(id, v, t.regs[i])
			changed = changed || old.regs[i] != v
		}
	}
	changed = in.mergeHeap(id, old.world, t.world) || changed

	held := map[*assumption]bool{}
	for a := t.assumed; a != nil; a = a.prev {
		held[a] = true
	}
	for old.assumed != nil && !held[old.assumed] {
		old.assumed, changed = old.assumed.prev, true
	}
	changed = changed || old.invalid && !t.invalid
	old.unsure, old.invalid = true, old.invalid && t.invalid
	return changed
}

func (in *Interp) mergeHeap(id int64, old, w *world) (changed bool) {
	for _, h := range []heap{old.heap, w.heap} {
		for name := range h {
			a, b := in.stored(old, name), in.stored(w, name)
			if a == nil || b == nil && name[0] != '*' {
				continue // unknown already, or never made on one of the paths
			}
			if v := in.join(id, a, in.object(w, name)); v != a {
				old.put(name, v)
				changed = true
			}
		}
	}
	return changed
}

// join returns a value that covers a and b: a itself, if that will do.
func (in *Interp) join(id int64, a, b *Value) *Value {
	taint := (a.marks | b.marks) & lost
	switch {
	case a == b, a.kind == unknown && a.marks&blurred != 0 && a.Int == id && a.marks&lost == taint:
		return a
	case a.kind == box && b.kind == box && a.typ == b.typ:
		if content := in.join(id, a.base, b.base); content != a.base {
			return &Value{kind: box, typ: a.typ, base: content}
		}
		return a
	case a.kind == record && b.kind == record:
		r := &Value{kind: record, base: in.join(id, a.base, b.base)}
		same := r.base == a.base
		for i := range max(len(a.elems), len(b.elems)) {
			part := a.part(i)
			r.elems = append(r.elems, in.join(id, part, b.part(i)))
			same = same && r.elems[i] == part
		}
		if same {
			return a
		}
		return r
	case a.kind == b.kind && a.key() == b.key():
		return a
	case a.kind == pointer || b.kind == pointer:
		taint = lost
	}
	v := in.fresh(blurred | taint)
	v.Int = id
	return v
}

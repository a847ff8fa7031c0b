package deep

import (
	"bytes"
	"cmp"
	"reflect"
	"slices"
	"unsafe"
)

// Equal maps must have equal encodings, so their entries are sorted by their own
// encodings. That is simple for keys such as strings. A key that is a pointer is
// encoded differently once its target has been seen, so such a map is deferred to
// the end, when whatever else points to those targets has numbered them.

func (e *encoder) mapValue(p *plan, ptr unsafe.Pointer) {
	if !e.opaque(*(*unsafe.Pointer)(ptr)) {
		return
	}
	m := p.at(ptr)
	switch {
	case p.key.selfContained():
		e.entries(p, m)
	case e.sorting:
		e.uint(m.Len())
	default:
		// ptr may be scratch memory, so keep the map itself and not its address.
		e.deferred = append(e.deferred, deferredMap{p, reflect.ValueOf(m.Interface())})
	}
}

// rows are the keys and elements of a map, copied to where they have addresses.
type rows struct {
	plan        *plan
	keys, elems reflect.Value // slices from the pool
	len         int
}

// rowsOf returns the rows of m, which the caller gives back to releaseRows.
func (e *encoder) rowsOf(p *plan, m reflect.Value) rows {
	r := rows{plan: p, keys: e.pool.borrow(p.key, m.Len()), elems: e.pool.borrow(p.elem, m.Len())}
	for it := m.MapRange(); it.Next(); r.len++ {
		r.keys.Index(r.len).SetIterKey(it)
		r.elems.Index(r.len).SetIterValue(it)
	}
	return r
}

func (e *encoder) releaseRows(r rows) {
	e.pool.release(r.plan.elem, r.elems, r.len)
	e.pool.release(r.plan.key, r.keys, r.len)
}

// row encodes the key of row i and, if withElem is set, its element.
func (e *encoder) row(r *rows, i int, withElem bool) {
	key, elem := r.plan.key, r.plan.elem
	e.value(key, key.index(r.keys.UnsafePointer(), i))
	if withElem && e.err == nil {
		e.value(elem, elem.index(r.elems.UnsafePointer(), i))
	}
	if e.err != nil {
		e.err.prepend("[" + Format(r.keys.Index(i).Interface()) + "]")
	}
}

// A sortKey is a row, encoded at e.out[start:end] as if it came next.
type sortKey struct {
	row, start, end int
	tied            bool // it equals the one before it
}

// sortRows appends a sortKey for each row to order, and sorts them. The caller
// cuts e.out back.
func (e *encoder) sortRows(order []sortKey, r *rows) []sortKey {
	// Two keys that point elsewhere may look alike. Their elements then decide.
	withElem := !r.plan.key.selfContained()
	spansBefore, wasSorting := len(e.seen.list), e.sorting
	e.sorting = true
	for i := 0; i < r.len && e.err == nil; i++ {
		start := len(e.out)
		e.row(r, i, withElem)
		e.seen.truncate(spansBefore)
		order = append(order, sortKey{row: i, start: start, end: len(e.out)})
	}
	e.sorting = wasSorting

	compare := func(a, b sortKey) int { return bytes.Compare(e.out[a.start:a.end], e.out[b.start:b.end]) }
	slices.SortFunc(order, compare)
	for i := 1; withElem && i < len(order); i++ {
		order[i].tied = compare(order[i-1], order[i]) == 0
	}
	return order
}

// entries encodes a map's entries in the order of their encodings.
func (e *encoder) entries(p *plan, m reflect.Value) {
	e.uint(m.Len())
	if m.Len() == 0 {
		return
	}
	r := e.rowsOf(p, m)
	defer e.releaseRows(r)
	start := len(e.out)
	order := e.sortRows(make([]sortKey, 0, 16), &r)
	e.out = e.out[:start]

	for len(order) > 0 && e.err == nil {
		n := 1
		for n < len(order) && order[n].tied {
			n++
		}
		if n > 1 {
			e.breakTie(order[:n], &r)
		}
		for i := 0; i < n && e.err == nil; i++ {
			e.row(&r, order[i].row, true)
		}
		order = order[n:]
	}
}

// breakTie sorts rows that point to equal values by what else points to those:
// by how all the deferred maps would be encoded if that row came next. Rows that
// differ only in how they are linked to each other stay tied, and so such a map
// may have more than one encoding.
func (e *encoder) breakTie(tied []sortKey, r *rows) {
	start, spansBefore := len(e.out), len(e.seen.list)
	outcomes := make(map[int]string) // by row
	e.sorting = true
	for i := 0; i < len(tied) && e.err == nil; i++ {
		e.row(r, tied[i].row, true)
		outcome := slices.Clone(e.out[start:])
		for _, other := range e.deferred {
			otherRows := e.rowsOf(other.plan, other.m)
			for _, key := range e.sortRows(nil, &otherRows) {
				outcome = append(outcome, e.out[key.start:key.end]...)
			}
			e.releaseRows(otherRows)
		}
		outcomes[tied[i].row] = string(outcome)
		e.out = e.out[:start]
		e.seen.truncate(spansBefore)
	}
	e.sorting = false
	slices.SortFunc(tied, func(a, b sortKey) int { return cmp.Compare(outcomes[a.row], outcomes[b.row]) })
}

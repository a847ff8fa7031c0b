package deep

import (
	"bytes"
	"cmp"
	"reflect"
	"slices"
	"unsafe"
)

// table encodes a map. If its keys lead to other memory its entries come last,
// when whatever else refers to that memory has given it a number to sort by.
func (e *encoder) table(p *plan, ptr unsafe.Pointer) {
	identity := *(*unsafe.Pointer)(ptr)
	if identity == nil {
		e.uint(tagNil)
		return
	}
	if i, seen := e.seen.add(span{start: identity}); seen {
		e.uint(tagSeen)
		e.uint(i)
		return
	}
	e.uint(tagNew)
	switch m := p.at(ptr); {
	case p.key.selfContained():
		e.entries(p, m)
	case e.sorting:
		e.uint(m.Len())
	default:
		e.later = append(e.later, table{p, reflect.ValueOf(m.Interface())})
	}
}

// rows are the keys and elements of a map, where they have addresses.
type rows struct {
	plan        *plan
	keys, elems reflect.Value
	len         int
}

func (e *encoder) unload(p *plan, m reflect.Value) rows {
	r := rows{plan: p, keys: e.pool.borrow(p.key, m.Len()), elems: e.pool.borrow(p.elem, m.Len())}
	for it := m.MapRange(); it.Next(); r.len++ {
		r.keys.Index(r.len).SetIterKey(it)
		r.elems.Index(r.len).SetIterValue(it)
	}
	return r
}

func (e *encoder) release(r rows) {
	e.pool.release(r.plan.elem, r.elems, r.len)
	e.pool.release(r.plan.key, r.keys, r.len)
}

// row encodes a key and, if whole is set, its element.
func (e *encoder) row(r *rows, i int, whole bool) {
	key, elem := r.plan.key, r.plan.elem
	if e.value(key, key.index(r.keys.UnsafePointer(), i)); whole && e.err == nil {
		e.value(elem, elem.index(r.elems.UnsafePointer(), i))
	}
	if e.err != nil {
		e.err.Path = "[" + Format(r.keys.Index(i).Interface()) + "]" + e.err.Path
	}
}

// A trial is a row, encoded at e.out[start:end] as if it were the next.
type trial struct {
	i, start, end int
	tied          bool // with the one before
}

// rank appends a trial of each row to order, sorted. The caller cuts e.out back.
func (e *encoder) rank(order []trial, r *rows) []trial {
	spans, sorting, whole := len(e.seen.list), e.sorting, !r.plan.key.selfContained()
	e.sorting = true
	for i := 0; i < r.len && e.err == nil; i++ {
		start := len(e.out)
		e.row(r, i, whole)
		e.seen.truncate(spans)
		order = append(order, trial{i: i, start: start, end: len(e.out)})
	}
	e.sorting = sorting
	compare := func(a, b trial) int { return bytes.Compare(e.out[a.start:a.end], e.out[b.start:b.end]) }
	slices.SortFunc(order, compare)
	for i := 1; whole && i < len(order); i++ {
		order[i].tied = compare(order[i-1], order[i]) == 0
	}
	return order
}

// entries encodes a map's entries in the order of their encodings.
func (e *encoder) entries(p *plan, m reflect.Value) {
	if e.uint(m.Len()); m.Len() == 0 {
		return
	}
	r, start := e.unload(p, m), len(e.out)
	defer e.release(r)
	order := e.rank(make([]trial, 0, 16), &r)
	e.out = e.out[:start]
	for len(order) > 0 && e.err == nil {
		n := 1
		for n < len(order) && order[n].tied {
			n++
		}
		if n > 1 {
			e.untie(order[:n], &r)
		}
		for i := 0; i < n && e.err == nil; i++ {
			e.row(&r, order[i].i, true)
		}
		order = order[n:]
	}
}

// untie sorts rows that point to equal values by what else points to those: by how
// all the maps with such keys would look after each. Rows that differ only in how
// they are linked to each other stay tied, and may have more than one encoding.
func (e *encoder) untie(tied []trial, r *rows) {
	start, spans := len(e.out), len(e.seen.list)
	outlooks := make(map[int]string)
	e.sorting = true
	for i := 0; i < len(tied) && e.err == nil; i++ {
		e.row(r, tied[i].i, true)
		outlook := slices.Clone(e.out[start:])
		for _, t := range e.later {
			other := e.unload(t.plan, t.m)
			for _, row := range e.rank(nil, &other) {
				outlook = append(outlook, e.out[row.start:row.end]...)
			}
			e.release(other)
		}
		outlooks[tied[i].i], e.out = string(outlook), e.out[:start]
		e.seen.truncate(spans)
	}
	e.sorting = false
	slices.SortFunc(tied, func(a, b trial) int { return cmp.Compare(outlooks[a.i], outlooks[b.i]) })
}

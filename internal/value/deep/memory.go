package deep

import (
	"cmp"
	"reflect"
	"slices"
	"unsafe"
)

// A Memory is a set of addresses. It keeps the variables at them alive.
type Memory struct {
	extents []extent // by address; no two overlap
}

type extent struct {
	start unsafe.Pointer
	size  uintptr
}

func (x extent) end() uintptr { return uintptr(x.start) + x.size }

// MemoryOf returns what the pointers, slices, maps and channels in the values
// lead to, at any depth. It does not look inside handles.
func (c *Codec) MemoryOf(values ...any) Memory {
	var extents []extent
	e := encoder{Codec: c, portable: true}
	for _, v := range values {
		e.pass(e.out[:0], c.plan(reflect.TypeFor[any]()), unsafe.Pointer(&v))
		for _, s := range e.seen.list[1:] { // the first is v itself
			size := uintptr(1) // a map or a channel
			if s.elem != nil {
				size = s.size()
			}
			extents = append(extents, extent{s.start, size})
		}
	}
	slices.SortFunc(extents, func(a, b extent) int { return cmp.Compare(uintptr(a.start), uintptr(b.start)) })

	var m Memory
	for _, x := range extents {
		last := len(m.extents) - 1
		switch {
		case last < 0 || m.extents[last].end() <= uintptr(x.start):
			m.extents = append(m.extents, x)
		case m.extents[last].end() < x.end():
			m.extents[last].size = x.end() - uintptr(m.extents[last].start)
		}
	}
	return m
}

// Empty reports whether m has no addresses.
func (m Memory) Empty() bool { return len(m.extents) == 0 }

// Overlaps reports whether m has an address that is in other and not in except.
func (m Memory) Overlaps(other, except Memory) bool {
	return slices.ContainsFunc(m.extents, func(x extent) bool {
		return other.meets(x) && !except.meets(x)
	})
}

func (m Memory) contains(address unsafe.Pointer) bool { return m.meets(extent{address, 1}) }

func (m Memory) meets(x extent) bool {
	// Find the first extent that ends after x starts.
	i, _ := slices.BinarySearchFunc(m.extents, uintptr(x.start)+1, func(y extent, address uintptr) int {
		return cmp.Compare(y.end(), address)
	})
	return i < len(m.extents) && uintptr(m.extents[i].start) < x.end()
}

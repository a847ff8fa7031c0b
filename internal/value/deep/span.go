package deep

import (
	"cmp"
	"slices"
	"unsafe"
)

// A span is the memory that a pointer or a slice refers to: len values, side by
// side. With no elem it stands for a map or a channel.
type span struct {
	start unsafe.Pointer
	elem  *plan
	len   int
}

func (s span) size() uintptr { return uintptr(s.len) * s.elem.size }
func (s span) end() uintptr  { return uintptr(s.start) + s.size() }

// within returns the root that s lies in, or else s.
func (s span) within(roots []span) span {
	// Find the first root that ends after s starts.
	i, _ := slices.BinarySearchFunc(roots, uintptr(s.start)+1, func(root span, address uintptr) int {
		return cmp.Compare(root.end(), address)
	})
	if i < len(roots) && uintptr(roots[i].start) <= uintptr(s.start) {
		return roots[i]
	}
	return s
}

// spans numbers the spans of one value in the order met.
type spans struct {
	list   []span
	index  map[span]int // of those past the first few
	sorted []span       // scratch
}

// fewSpans is how many spans are quicker to search one by one than to hash.
const fewSpans = 24

// add returns the number of x, and reports whether it had one already.
func (s *spans) add(x span) (i int, seen bool) {
	i = slices.Index(s.list[:min(len(s.list), fewSpans)], x)
	if i >= 0 {
		return i, true
	}
	if len(s.list) >= fewSpans {
		if i, ok := s.index[x]; ok {
			return i, true
		}
		if s.index == nil {
			s.index = make(map[span]int)
		}
		s.index[x] = len(s.list)
	}
	s.list = append(s.list, x)
	return len(s.list) - 1, false
}

// truncate forgets all but the first n spans.
func (s *spans) truncate(n int) {
	for i := max(n, fewSpans); i < len(s.list); i++ {
		delete(s.index, s.list[i])
	}
	s.list = s.list[:n]
}

// merge returns the blocks that the spans lie in, by address, or nil if each
// span is a block of its own.
func (s *spans) merge() ([]span, *Error) {
	if len(s.list) < 2 {
		return nil, nil
	}
	s.sorted = slices.DeleteFunc(append(s.sorted[:0], s.list...), func(x span) bool { return x.elem == nil })

	// Of spans that start together, the one that holds the others comes first.
	slices.SortFunc(s.sorted, func(a, b span) int {
		if a.start != b.start {
			return cmp.Compare(uintptr(a.start), uintptr(b.start))
		}
		return cmp.Or(cmp.Compare(b.size(), a.size()), cmp.Compare(a.elem.id, b.elem.id))
	})
	roots := s.sorted[:0]
	for _, x := range s.sorted {
		if len(roots) == 0 || roots[len(roots)-1].end() <= uintptr(x.start) {
			roots = append(roots, x)
			continue
		}
		last := &roots[len(roots)-1]
		if x.end() > last.end() {
			// They are two slices of one array. The block grows to hold both.
			for last.elem != x.elem && last.elem.op == opArray {
				last.elem = last.elem.elem
			}
			size := x.end() - uintptr(last.start)
			if size%last.elem.size != 0 {
				return nil, &Error{Path: "memory that is shared between types", Type: x.elem.typ}
			}
			last.len = int(size / last.elem.size)
		}
	}
	if len(roots) == len(s.sorted) {
		return nil, nil
	}
	return roots, nil
}

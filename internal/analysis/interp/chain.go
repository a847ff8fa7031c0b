package interp

import (
	"slices"

	"github.com/heddle-go/heddle/internal/analysis/ir"
)

// A chain is a run of blocks, each of which compares one register with a
// constant and goes on to the next if they differ, as a switch does. Jumping
// along it keeps the cost of a run from growing with the size of the machine.
type chain struct {
	blocks []int
	places map[int]int         // of each block among those
	tests  map[ir.Scalar][]int // the places that test for a constant
}

// skipCases returns the first block, from this one on, whose test x does not
// fail, or else the last of its chain.
func (in *Interp) skipCases(f *frame, block int, x ir.Scalar) int {
	c := in.chains[&f.fn.Blocks[block]]
	if c == nil {
		c = &chain{places: map[int]int{}, tests: map[ir.Scalar][]int{}}
		for at := block; ; {
			b := &f.fn.Blocks[at]
			test, edge := &b.Instrs[0], &b.Edges[1]
			constant := f.literals[^test.Args[1]]
			if constant.kind != scalar {
				break
			}
			in.chains[b], c.places[at] = c, len(c.blocks)
			c.tests[constant.Scalar] = append(c.tests[constant.Scalar], len(c.blocks))
			c.blocks, at = append(c.blocks, at), edge.To
			if next := &f.fn.Blocks[at]; len(edge.Src) > 0 || in.chains[next] == c || next.Instrs[0].Op != ir.Case || next.Instrs[0].Args[0] != test.Args[0] {
				break
			}
		}
	}
	if len(c.blocks) == 0 {
		return block
	}
	tests := c.tests[x]
	if i, _ := slices.BinarySearch(tests, c.places[block]); i < len(tests) {
		return c.blocks[tests[i]]
	}
	return c.blocks[len(c.blocks)-1]
}

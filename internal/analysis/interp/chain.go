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
	places map[int]int         // for each block, its index in blocks
	tests  map[ir.Scalar][]int // for each constant, the indexes of the blocks that test for it
}

// compareCase carries out a Case, or if that fails, the first of its chain that does not.
func (in *Interp) compareCase(f *frame, c *cursor, instr *ir.Instr) {
	x := f.get(c, instr.Args[0])
	if x.kind == scalar {
		if to := in.skipCases(f, c.block, x.Scalar); to != c.block {
			in.noteTest(f, c.path, x.marks, false)
			c.block = to
			instr = &f.fn.Blocks[to].Instrs[0]
		}
	}
	c.set(instr, in.binary(f, c.path, instr, x, f.get(c, instr.Args[1])))
}

// skipCases returns the first block, from this one on, whose test x does not
// fail, or else the last of its chain.
func (in *Interp) skipCases(f *frame, block int, x ir.Scalar) int {
	c := in.chains[&f.fn.Blocks[block]]
	if c == nil {
		c = in.newChain(f, block)
	}
	if len(c.blocks) == 0 {
		return block
	}
	tests := c.tests[x]
	i, _ := slices.BinarySearch(tests, c.places[block])
	if i < len(tests) {
		return c.blocks[tests[i]]
	}
	return c.blocks[len(c.blocks)-1]
}

// newChain returns the chain that starts at a block, and enters it in in.chains.
func (in *Interp) newChain(f *frame, block int) *chain {
	c := &chain{places: map[int]int{}, tests: map[ir.Scalar][]int{}}
	for {
		b := &f.fn.Blocks[block]
		test := &b.Instrs[0]
		constant := f.literals[^test.Args[1]]
		if constant.kind != scalar {
			return c
		}
		in.chains[b] = c
		c.places[block] = len(c.blocks)
		c.tests[constant.Scalar] = append(c.tests[constant.Scalar], len(c.blocks))
		c.blocks = append(c.blocks, block)

		failed := &b.Edges[1]
		next := &f.fn.Blocks[failed.To]
		sameTest := next.Instrs[0].Op == ir.Case && next.Instrs[0].Args[0] == test.Args[0]
		// An edge that assigns cannot be skipped, and a loop must not be gone round.
		if !sameTest || len(failed.Src) > 0 || in.chains[next] == c {
			return c
		}
		block = failed.To
	}
}

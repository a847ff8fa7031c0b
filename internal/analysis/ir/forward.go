package ir

import (
	"go/ast"
	"slices"

	"golang.org/x/tools/go/ssa"
)

// manyReturns is the size of function past which go/ssa is not left to put
// variables in registers: that takes time quadratic in the number of return
// statements. Variables stay in memory instead, but for what forward does.
const manyReturns = 2000

func builderMode(files []*ast.File) ssa.BuilderMode {
	for _, file := range files {
		for _, decl := range file.Decls {
			returns := 0
			ast.Inspect(decl, func(n ast.Node) bool {
				_, ok := n.(*ast.ReturnStmt)
				returns += count(ok)
				return !ok
			})
			if returns > manyReturns {
				return ssa.BuildSerially | ssa.NaiveForm
			}
		}
	}
	return ssa.BuildSerially
}

// forward replaces each read of a local variable that is assigned only where
// it is declared with the value assigned.
func forward(f *ssa.Function) {
	gone := map[ssa.Instruction]bool{}
	var operands []*ssa.Value
	for _, local := range f.Locals {
		store, loads := soleStore(local)
		if store == nil || store.Val.Referrers() == nil {
			continue
		}
		gone[local], gone[store] = true, true
		users := store.Val.Referrers()
		*users = slices.DeleteFunc(*users, func(use ssa.Instruction) bool { return use == store })
		for _, load := range loads {
			gone[load], *users = true, append(*users, *load.Referrers()...)
			for _, use := range *load.Referrers() {
				operands = use.Operands(operands[:0])
				for _, op := range operands {
					if *op == load {
						*op = store.Val
					}
				}
			}
		}
	}
	for _, block := range f.Blocks {
		block.Instrs = slices.DeleteFunc(block.Instrs, func(instr ssa.Instruction) bool { return gone[instr] })
	}
}

// soleStore returns the store that initialises local, if all else only reads it afterwards.
func soleStore(local *ssa.Alloc) (store *ssa.Store, loads []*ssa.UnOp) {
	for _, use := range *local.Referrers() {
		if s, ok := use.(*ssa.Store); ok && store == nil && s.Addr == local && s.Block() == local.Block() {
			store = s
		} else if load, ok := use.(*ssa.UnOp); ok && store != nil && load.Block() != local.Parent().Recover {
			loads = append(loads, load)
		} else {
			return nil, nil
		}
	}
	return store, loads
}

package ir

// go/ssa normally lifts variables into registers, in time that is quadratic in
// a function's return statements. A handler that writes out every pair of 100
// states and 100 events has ten thousand. A package with such a function is
// built without lifting, and forwardStores does the part of it that matters.

import (
	"go/ast"
	"slices"

	"golang.org/x/tools/go/ssa"
)

// maxLiftedReturns is the number of return statements past which lifting is too slow.
const maxLiftedReturns = 2000

func builderMode(files []*ast.File) ssa.BuilderMode {
	for _, file := range files {
		for _, decl := range file.Decls {
			if countReturns(decl) > maxLiftedReturns {
				return ssa.BuildSerially | ssa.NaiveForm
			}
		}
	}
	return ssa.BuildSerially
}

func countReturns(decl ast.Decl) int {
	count := 0
	ast.Inspect(decl, func(n ast.Node) bool {
		_, isReturn := n.(*ast.ReturnStmt)
		if isReturn {
			count++
		}
		return !isReturn
	})
	return count
}

// forwardStores removes each local variable that is assigned only where it is
// declared, and has its readers use the value assigned.
func forwardStores(f *ssa.Function) {
	removed := map[ssa.Instruction]bool{}
	for _, local := range f.Locals {
		store, loads := soleStore(local)
		if store == nil || store.Val.Referrers() == nil {
			continue
		}
		removed[local] = true
		removed[store] = true
		users := store.Val.Referrers()
		*users = slices.DeleteFunc(*users, func(use ssa.Instruction) bool { return use == store })
		for _, load := range loads {
			removed[load] = true
			replaceUses(load, store.Val)
		}
	}
	for _, block := range f.Blocks {
		block.Instrs = slices.DeleteFunc(block.Instrs, func(instr ssa.Instruction) bool { return removed[instr] })
	}
}

// replaceUses has every instruction that uses old use v instead.
func replaceUses(old, v ssa.Value) {
	var operands []*ssa.Value
	for _, use := range *old.Referrers() {
		operands = use.Operands(operands[:0])
		for _, op := range operands {
			if *op == old {
				*op = v
			}
		}
		*v.Referrers() = append(*v.Referrers(), use)
	}
}

// soleStore returns the store that initialises local, and its loads, if nothing
// else is done with it.
func soleStore(local *ssa.Alloc) (store *ssa.Store, loads []*ssa.UnOp) {
	for _, use := range *local.Referrers() {
		switch use := use.(type) {
		case *ssa.Store:
			if store != nil || use.Addr != local || use.Block() != local.Block() {
				return nil, nil
			}
			store = use
		case *ssa.UnOp:
			if store == nil || use.Block() == local.Parent().Recover {
				return nil, nil
			}
			loads = append(loads, use)
		default:
			return nil, nil
		}
	}
	return store, loads
}

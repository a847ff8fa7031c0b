package ir

import (
	"go/ast"
	"go/token"
	"go/types"
)

// syntax holds what SSA forgets about how code was written.
type syntax struct {
	calls        map[token.Pos]*ast.CallExpr // by opening parenthesis
	fallback     map[token.Pos]bool          // the positions within an else branch or a default clause
	earlyReturns map[token.Pos]bool          // the return statements directly under an if
	holders      map[token.Pos]string        // for a function literal, the package-level variable whose value it is in
}

func readSyntax(files []*ast.File) syntax {
	s := syntax{
		calls:        map[token.Pos]*ast.CallExpr{},
		fallback:     map[token.Pos]bool{},
		earlyReturns: map[token.Pos]bool{},
		holders:      map[token.Pos]string{},
	}
	for _, file := range files {
		s.markHolders(file)
		ast.Inspect(file, func(n ast.Node) bool {
			switch n := n.(type) {
			case *ast.CallExpr:
				s.calls[n.Lparen] = n
			case *ast.CaseClause:
				if n.List == nil {
					s.markFallback(n)
				}
			case *ast.IfStmt:
				if block, ok := n.Else.(*ast.BlockStmt); ok {
					s.markFallback(block)
				}
				for _, stmt := range n.Body.List {
					if ret, ok := stmt.(*ast.ReturnStmt); ok {
						s.earlyReturns[ret.Return] = true
					}
				}
			}
			return true
		})
	}
	return s
}

// markHolders fills in holders for one file.
func (s syntax) markHolders(file *ast.File) {
	ast.Inspect(file, func(n ast.Node) bool {
		switch n := n.(type) {
		case *ast.ValueSpec:
			for i, value := range n.Values {
				name := n.Names[i].Name
				for n := range ast.Preorder(value) {
					if lit, ok := n.(*ast.FuncLit); ok && name != "_" {
						s.holders[lit.Pos()] = name
					}
				}
			}
			return false
		case *ast.FuncDecl:
			return false // its variables are local
		}
		return true
	})
}

// markFallback notes every position under root that SSA may give to a call or a store.
func (s syntax) markFallback(root ast.Node) {
	ast.Inspect(root, func(n ast.Node) bool {
		switch n := n.(type) {
		case *ast.CallExpr:
			s.fallback[n.Lparen] = true
		case *ast.IndexExpr:
			s.fallback[n.Lbrack] = true
		case *ast.Ident, *ast.StarExpr:
			s.fallback[n.Pos()] = true
		}
		return true
	})
}

// argumentText returns a short name for each argument of call: a call is named
// for its function, and a function literal has no name.
func argumentText(call *ast.CallExpr) (text []string) {
	for _, arg := range call.Args {
		switch e := ast.Unparen(arg).(type) {
		case *ast.FuncLit:
			text = append(text, "")
		case *ast.CallExpr:
			text = append(text, types.ExprString(e.Fun)+"()")
		default:
			text = append(text, types.ExprString(e))
		}
	}
	return text
}

package vet

import (
	"go/ast"
	"go/token"
	"regexp"
)

// directive matches the comment that silences a line. It may follow another tool's directive.
var directive = regexp.MustCompile(`^(//[a-z0-9]+:.*)?//heddle:ignore\b`)

// A line is one of a file as it is on disk, whatever //line comments say.
type line struct {
	file   *token.File
	number int
}

func (p *pass) lineOf(pos token.Pos) line {
	return line{p.Fset.File(pos), p.Fset.PositionFor(pos, false).Line}
}

// isIgnored reports whether a directive silences the line of pos.
func (p *pass) isIgnored(pos token.Pos) bool {
	if p.ignored == nil {
		p.ignored = map[line]bool{}
		for _, file := range p.charts.Files {
			p.readDirectives(file)
		}
	}
	return p.ignored[p.lineOf(pos)]
}

func (p *pass) readDirectives(file *ast.File) {
	var hasCode map[line]bool // few files need it
	for _, group := range file.Comments {
		for _, c := range group.List {
			if !directive.MatchString(c.Text) {
				continue
			}
			if hasCode == nil {
				hasCode = p.linesOfCode(file)
			}
			target := p.lineOf(c.Pos())
			if !hasCode[target] { // it stands alone, and is for what follows its comment
				target.number = p.lineOf(group.End()).number + 1
			}
			p.ignored[target] = true
		}
	}
}

// linesOfCode returns the lines on which something other than a comment begins or ends.
func (p *pass) linesOfCode(file *ast.File) map[line]bool {
	lines := map[line]bool{}
	ast.Inspect(file, func(n ast.Node) bool {
		_, isComment := n.(*ast.CommentGroup)
		if n == nil || isComment {
			return false
		}
		lines[p.lineOf(n.Pos())] = true
		lines[p.lineOf(n.End())] = true
		return true
	})
	return lines
}

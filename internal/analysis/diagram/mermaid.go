package diagram

import (
	"bytes"
	"fmt"
	"regexp"
	"strings"

	"github.com/heddle-go/heddle/internal/analysis/chart"
)

const mermaidIndent = "    "

// Mermaid returns one state diagram. Several machines are each a box within it.
func Mermaid(machines []*chart.Machine) []byte {
	var b bytes.Buffer
	b.WriteString("stateDiagram-v2\n")
	all := pictures(machines)
	for _, p := range all {
		if len(all) == 1 {
			p.writeMermaid(&b, p.root, mermaidIndent)
		} else {
			p.writeMermaidBox(&b, p.root, mermaidIndent)
		}
	}
	return b.Bytes()
}

// writeMermaidBox writes a composite. Mermaid allows one no description, so its lines go in a note.
func (p *picture) writeMermaidBox(b *bytes.Buffer, n *node, indent string) {
	if n.id == n.name {
		fmt.Fprintf(b, "%sstate %s {\n", indent, n.id)
	} else {
		fmt.Fprintf(b, "%sstate \"%s\" as %s {\n", indent, mermaidText(n.name), n.id)
	}
	p.writeMermaid(b, n, indent+mermaidIndent)
	fmt.Fprintf(b, "%s}\n", indent)
	if len(n.lines) > 0 {
		fmt.Fprintf(b, "%snote right of %s : %s\n", indent, n.id, mermaidLines(n.lines))
	}
}

// writeMermaid writes what is inside a composite. Mermaid puts a state in the
// last box that mentions it, so the arrows come before the boxes that they may
// point into.
func (p *picture) writeMermaid(b *bytes.Buffer, scope *node, indent string) {
	var arrows []*arrow
	mentioned := map[*node]bool{}
	for _, a := range p.arrows {
		if a.scope() == scope {
			arrows = append(arrows, a)
			mentioned[a.from], mentioned[a.to] = true, true
		}
	}
	for _, n := range scope.children {
		if n.isComposite() {
			continue
		}
		if n.id != n.name || len(n.lines) > 0 || !mentioned[n] {
			fmt.Fprintf(b, "%sstate \"%s\" as %s\n", indent, mermaidText(n.name), n.id)
		}
		for _, line := range n.lines {
			fmt.Fprintf(b, "%s%s : %s\n", indent, n.id, mermaidText(line))
		}
	}
	for _, a := range arrows {
		fmt.Fprintf(b, "%s%s --> %s", indent, a.from.mermaidID(), a.to.mermaidID())
		if len(a.labels) > 0 {
			b.WriteString(" : " + mermaidLines(a.labels))
		}
		b.WriteByte('\n')
	}
	for _, n := range scope.children {
		if n.isComposite() {
			p.writeMermaidBox(b, n, indent)
		}
	}
}

func (n *node) mermaidID() string {
	if n.kind != stateNode {
		return "[*]"
	}
	return n.id
}

func mermaidLines(lines []string) string {
	escaped := make([]string, len(lines))
	for i, line := range lines {
		escaped[i] = mermaidText(line)
	}
	return strings.Join(escaped, "<br>")
}

// special matches what Mermaid, or the Markdown and HTML in its labels, might
// act on. Mermaid takes the word "direction" for a statement wherever it is.
var special = regexp.MustCompile(`(?i)[^\pL\pN\pM ,.()_+/-]|^[+-]|\b_|_\b|direction |^\d+[.)]`)

// mermaidText escapes s, by writing the last character of each special match as an entity.
func mermaidText(s string) string {
	return special.ReplaceAllStringFunc(visible(s), func(match string) string {
		runes := []rune(match)
		last := len(runes) - 1
		return fmt.Sprintf("%s#%d;", string(runes[:last]), runes[last])
	})
}

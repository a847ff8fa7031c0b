package diagram

import (
	"bytes"
	"fmt"
	"regexp"

	"github.com/heddle-go/heddle/internal/analysis/chart"
)

// Mermaid returns one state diagram. Several machines are each a box within it.
func Mermaid(machines []*chart.Machine) []byte {
	var b bytes.Buffer
	b.WriteString("stateDiagram-v2\n")
	ps := pictures(machines)
	for _, p := range ps {
		if len(ps) == 1 {
			p.mermaid(&b, "    ")
			break
		}
		fmt.Fprintf(&b, "    state \"%s\" as %s {\n", mermaidText(p.title), p.id)
		p.mermaid(&b, "        ")
		b.WriteString("    }\n")
	}
	return b.Bytes()
}

func (p *picture) mermaid(b *bytes.Buffer, indent string) {
	drawn := map[*node]bool{}
	for _, a := range p.arrows {
		drawn[a.from], drawn[a.to] = true, true
	}
	for _, n := range p.nodes {
		if n.id != n.name || len(n.lines) > 0 || !drawn[n] {
			fmt.Fprintf(b, "%sstate \"%s\" as %s\n", indent, mermaidText(n.name), n.id)
		}
		for _, line := range n.lines {
			fmt.Fprintf(b, "%s%s : %s\n", indent, n.id, mermaidText(line))
		}
	}
	id := func(n *node) string {
		if n == nil {
			return "[*]"
		}
		return n.id
	}
	for _, a := range p.arrows {
		fmt.Fprintf(b, "%s%s --> %s", indent, id(a.from), id(a.to))
		separator := " : "
		for _, label := range a.labels {
			b.WriteString(separator + mermaidText(label))
			separator = "<br>"
		}
		b.WriteByte('\n')
	}
}

// special matches what Mermaid, or the Markdown and HTML in its labels, might
// act on. Mermaid takes the word "direction" for a statement wherever it is.
var special = regexp.MustCompile(`(?i)[^\pL\pN\pM ,.()_+/-]|^[+-]|\b_|_\b|direction |^\d+[.)]`)

func mermaidText(s string) string {
	return special.ReplaceAllStringFunc(visible(s), func(match string) string {
		runes := []rune(match)
		last := len(runes) - 1
		return fmt.Sprintf("%s#%d;", string(runes[:last]), runes[last])
	})
}

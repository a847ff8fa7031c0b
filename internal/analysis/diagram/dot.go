package diagram

import (
	"bytes"
	"fmt"
	"slices"
	"strings"

	"github.com/heddle-go/heddle/internal/analysis/chart"
)

const dotPreamble = `digraph machines {
	graph [fontname="Helvetica", labelloc=t, nodesep=0.5, pad=0.2];
	node [fontname="Helvetica", fontsize=12, shape=box, style=rounded, margin="0.2,0.08"];
	edge [fontname="Helvetica", fontsize=10];
`

// Dot returns one Graphviz graph. Several machines are each a cluster within it,
// and so is a state that has children.
func Dot(machines []*chart.Machine) []byte {
	w := &dotWriter{depth: 1}
	w.WriteString(dotPreamble)
	all := pictures(machines)
	if slices.ContainsFunc(all, (*picture).isNested) {
		w.statement("compound=true") // which lets an edge end at a cluster's border
	}
	for _, p := range all {
		if len(all) == 1 {
			w.picture(p)
		} else {
			w.cluster(p.root, func() { w.picture(p) })
		}
	}
	w.WriteString("}\n")
	return w.Bytes()
}

func (p *picture) isNested() bool { return slices.ContainsFunc(p.root.children, (*node).isComposite) }

type dotWriter struct {
	bytes.Buffer
	depth int
}

func (w *dotWriter) line(text string) {
	w.WriteString(strings.Repeat("\t", w.depth) + text + "\n")
}

func (w *dotWriter) statement(format string, args ...any) {
	w.line(fmt.Sprintf(format, args...) + ";")
}

func (w *dotWriter) cluster(n *node, writeBody func()) {
	w.line("subgraph cluster_" + n.id + " {")
	w.depth++
	writeBody()
	w.depth--
	w.line("}")
}

// picture writes the edges after every node, since an edge within a cluster
// would draw its ends into that cluster.
func (w *dotWriter) picture(p *picture) {
	w.contents(p.root)
	for _, a := range p.arrows {
		w.edge(a)
	}
	if end := p.root.end; end != nil {
		w.statement("%s [shape=point, width=0.15, height=0.15, peripheries=2]", end.dotID())
	}
}

// contents writes the label and the nodes of a composite.
func (w *dotWriter) contents(scope *node) {
	w.statement("label=%s", scope.dotLabel())
	w.statement("%s [shape=point, width=0.15, height=0.15]", scope.start.dotID())
	for _, n := range scope.children {
		if !n.isComposite() {
			w.statement("%s [label=%s]", n.id, n.dotLabel())
			continue
		}
		w.cluster(n, func() {
			w.statement("style=rounded")
			w.statement("fontsize=12")
			w.contents(n)
		})
	}
}

// edge writes an arrow. An edge cannot end at a cluster, so it goes to a node in
// the cluster and is cut off at the border. That cannot be done for a loop,
// which is left at that node.
func (w *dotWriter) edge(a *arrow) {
	var padded []string
	for _, label := range a.labels {
		padded = append(padded, "  "+label+"  ") // to stand clear of the line
	}
	attributes := "label=" + dotText(padded...)
	crosses := a.from != a.to && !a.to.contains(a.from)
	if crosses && a.from.isComposite() {
		attributes += ", ltail=cluster_" + a.from.id
	}
	if crosses && a.to.isComposite() {
		attributes += ", lhead=cluster_" + a.to.id
	}
	w.statement("%s -> %s [%s]", a.from.dotID(), a.to.dotID(), attributes)
}

// dotID returns the name of the node at which an edge of n ends.
func (n *node) dotID() string {
	switch {
	case n.isComposite():
		return n.start.dotID()
	case n.kind == startDot:
		return n.parent.id + "_start"
	case n.kind == endDot:
		return n.parent.id + "_end"
	}
	return n.id
}

func (n *node) dotLabel() string {
	if len(n.lines) == 0 {
		return dotText(n.name)
	}
	return dotText(append([]string{n.name, ""}, n.lines...)...)
}

// Graphviz reads backslash escapes and HTML entities in a quoted label.
var dotEscaper = strings.NewReplacer(`\`, `\\`, `"`, `\"`, "&", "&amp;")

func dotText(lines ...string) string {
	escaped := make([]string, len(lines))
	for i, line := range lines {
		escaped[i] = dotEscaper.Replace(visible(line))
	}
	return `"` + strings.Join(escaped, `\n`) + `"`
}

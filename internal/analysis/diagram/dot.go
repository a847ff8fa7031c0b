//go:build !wasm

package diagram

import (
	"bytes"
	"context"
	"fmt"
	"strings"

	"github.com/goccy/go-graphviz"

	"github.com/heddle-go/heddle/internal/analysis/chart"
	"github.com/heddle-go/heddle/internal/analysis/wasmcache"
)

func init() { wasmcache.Restore() }

// Dot returns one Graphviz graph. Several machines are each a cluster within it.
func Dot(machines []*chart.Machine) []byte {
	var b bytes.Buffer
	b.WriteString(`digraph machines {
	graph [fontname="Helvetica", labelloc=t, nodesep=0.5, pad=0.2];
	node [fontname="Helvetica", fontsize=12, shape=box, style=rounded, margin="0.2,0.08"];
	edge [fontname="Helvetica", fontsize=10];
`)
	ps := pictures(machines)
	for _, p := range ps {
		if len(ps) == 1 {
			p.dot(&b, "\t")
			break
		}
		fmt.Fprintf(&b, "\tsubgraph cluster_%s {\n", p.id)
		p.dot(&b, "\t\t")
		b.WriteString("\t}\n")
	}
	b.WriteString("}\n")
	return b.Bytes()
}

func (p *picture) dot(b *bytes.Buffer, indent string) {
	line := func(format string, args ...any) { fmt.Fprintf(b, indent+format+";\n", args...) }
	start, end := &node{id: p.id + "_start"}, &node{id: p.id + "_end"}
	line("label=%s", dotText(p.title))
	line("%s [shape=point, width=0.15, height=0.15]", start.id)
	for _, n := range p.nodes {
		lines := []string{n.name}
		if len(n.lines) > 0 {
			lines = append(append(lines, ""), n.lines...)
		}
		line("%s [label=%s]", n.id, dotText(lines...))
	}
	ends := false
	for _, a := range p.arrows {
		from, to := a.from, a.to
		if from == nil {
			from = start
		}
		if to == nil {
			to, ends = end, true
		}
		var labels []string
		for _, label := range a.labels {
			labels = append(labels, "  "+label+"  ") // to stand clear of the line
		}
		line("%s -> %s [label=%s]", from.id, to.id, dotText(labels...))
	}
	if ends {
		line("%s [shape=point, width=0.15, height=0.15, peripheries=2]", end.id)
	}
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

// SVG returns the graph of [Dot], laid out and drawn.
func SVG(ctx context.Context, machines []*chart.Machine) ([]byte, error) {
	g, err := graphviz.New(ctx)
	if err != nil {
		return nil, err
	}
	defer g.Close()
	graph, err := graphviz.ParseBytes(Dot(machines))
	if err != nil {
		return nil, err
	}
	defer graph.Close()
	var b bytes.Buffer
	err = g.Render(ctx, graph, graphviz.SVG, &b)
	return b.Bytes(), err
}

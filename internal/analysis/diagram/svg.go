package diagram

import (
	"bytes"
	"encoding/xml"
	"fmt"
	"strings"
	"unicode"

	"github.com/heddle-go/heddle/internal/analysis/chart"
	"github.com/heddle-go/heddle/internal/analysis/layout"
)

// Sizes, in pixels.
const (
	nameSize   = 13 // the font of a state's name
	textSize   = 12 // that of all else
	lineHeight = 16
	padding    = 10 // around the text of a state
	dotRadius  = 6
	endRadius  = 9
)

const svgPreamble = `<?xml version="1.0" encoding="UTF-8"?>
<svg xmlns="http://www.w3.org/2000/svg" width="%.0f" height="%.0f" viewBox="0 0 %.0[1]f %.0[2]f" font-family="Helvetica, Arial, sans-serif" font-size="%d">
<defs><marker id="head" viewBox="0 0 10 8" refX="10" refY="4" markerWidth="10" markerHeight="8" orient="auto"><path d="M0,0L10,4L0,8z"/></marker></defs>
<rect width="100%%" height="100%%" fill="white"/>
`

// SVG returns the machines, laid out and drawn. Several are each a box within the image.
func SVG(machines []*chart.Machine) []byte {
	w := &svgWriter{boxes: map[*node]*layout.Box{}}
	all := pictures(machines)
	page := &layout.Box{}
	var arrows []*arrow
	var edges []*layout.Edge
	for _, p := range all {
		page.Children = append(page.Children, w.measure(p.root))
		for _, a := range p.arrows {
			arrows = append(arrows, a)
			edges = append(edges, &layout.Edge{From: w.boxes[a.from], To: w.boxes[a.to], LabelSize: textExtent(a.labels)})
		}
	}
	if len(all) == 1 {
		page = page.Children[0]
	}
	layout.Arrange(page, edges)

	fmt.Fprintf(w, svgPreamble, page.Size.X, page.Size.Y, textSize)
	for _, p := range all {
		w.composite(p.root, len(all) > 1)
	}
	for i, e := range edges {
		w.route(e.Route)
		w.text(e.Label, arrows[i].labels, "start")
	}
	w.WriteString("</svg>\n")
	return w.Bytes()
}

type svgWriter struct {
	bytes.Buffer
	boxes map[*node]*layout.Box
}

// measure returns the box of n, with those of all that is inside it.
func (w *svgWriter) measure(n *node) *layout.Box {
	b := &layout.Box{}
	w.boxes[n] = b
	text := textExtent(n.lines)
	text.X = max(text.X, textWidth(n.name, nameSize))
	text.Y += lineHeight
	switch {
	case n.kind == startDot:
		b.Size = layout.Point{X: 2 * dotRadius, Y: 2 * dotRadius}
		b.Round = true
	case n.kind == endDot:
		b.Size = layout.Point{X: 2 * endRadius, Y: 2 * endRadius}
		b.Round = true
	case n.isComposite():
		b.TitleSize = text
		for _, inner := range n.contents() {
			b.Children = append(b.Children, w.measure(inner))
		}
	default:
		b.Size = layout.Point{X: text.X + 2*padding, Y: text.Y + 2*padding}
	}
	return b
}

// contents returns the dots and the states of a composite, the start first.
func (n *node) contents() []*node {
	all := append([]*node{n.start}, n.children...)
	if n.end != nil {
		all = append(all, n.end)
	}
	return all
}

func textExtent(lines []string) layout.Point {
	extent := layout.Point{Y: float64(len(lines) * lineHeight)}
	for _, line := range lines {
		extent.X = max(extent.X, textWidth(line, textSize))
	}
	return extent
}

// textWidth estimates the width of s. The font is the viewer's choice, so the estimate is generous.
func textWidth(s string, size float64) float64 {
	ems := 0.0
	for _, r := range visible(s) {
		switch {
		case strings.ContainsRune(" .,:;'!|()[]fijlrtI", r):
			ems += 0.36
		case strings.ContainsRune("mwMW@%", r), r >= 0x2E80: // from there on, most scripts are square
			ems += 1
		case unicode.IsUpper(r):
			ems += 0.76
		default:
			ems += 0.6
		}
	}
	return ems * size
}

func (w *svgWriter) composite(n *node, framed bool) {
	b := w.boxes[n]
	if framed {
		w.rectangle(b, "none")
	}
	w.caption(n, b.Title, "start")
	for _, inner := range n.contents() {
		b := w.boxes[inner]
		centre := layout.Point{X: b.Pos.X + b.Size.X/2, Y: b.Pos.Y + b.Size.Y/2}
		switch {
		case inner.kind == endDot:
			w.circle(centre, endRadius, "white")
			w.circle(centre, dotRadius, "black")
		case inner.kind == startDot:
			w.circle(centre, dotRadius, "black")
		case inner.isComposite():
			w.composite(inner, true)
		default:
			w.rectangle(b, "#f4f4f8")
			w.caption(inner, layout.Point{X: centre.X, Y: b.Pos.Y + padding}, "middle")
		}
	}
}

func (w *svgWriter) rectangle(b *layout.Box, fill string) {
	fmt.Fprintf(w, `<rect x="%.1f" y="%.1f" width="%.1f" height="%.1f" rx="8" fill="%s" stroke="black"/>`+"\n",
		b.Pos.X, b.Pos.Y, b.Size.X, b.Size.Y, fill)
}

func (w *svgWriter) circle(centre layout.Point, radius int, fill string) {
	fmt.Fprintf(w, `<circle cx="%.1f" cy="%.1f" r="%d" fill="%s" stroke="black"/>`+"\n", centre.X, centre.Y, radius, fill)
}

// caption writes n's name and lines, from top down.
func (w *svgWriter) caption(n *node, top layout.Point, anchor string) {
	fmt.Fprintf(w, `<g font-size="%d" font-weight="bold">`, nameSize)
	w.text(top, []string{n.name}, anchor)
	w.WriteString("</g>\n")
	top.Y += lineHeight
	w.text(top, n.lines, anchor)
}

func (w *svgWriter) text(top layout.Point, lines []string, anchor string) {
	for i, line := range lines {
		baseline := top.Y + float64(i*lineHeight+textSize)
		fmt.Fprintf(w, `<text x="%.1f" y="%.1f" text-anchor="%s">`, top.X, baseline, anchor)
		_ = xml.EscapeText(w, []byte(visible(line))) // a Buffer does not fail
		w.WriteString("</text>\n")
	}
}

// route draws an arrow along cubic Bézier curves.
func (w *svgWriter) route(points []layout.Point) {
	fmt.Fprintf(w, `<path d="M%.1f,%.1f C`, points[0].X, points[0].Y)
	for _, p := range points[1:] {
		fmt.Fprintf(w, " %.1f,%.1f", p.X, p.Y)
	}
	w.WriteString(`" fill="none" stroke="black" marker-end="url(#head)"/>` + "\n")
}

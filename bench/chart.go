package main

import (
	"bytes"
	"fmt"
	"html"
	"slices"
)

// draw charts each ratio as a bar, with a tick at its target.
func draw(results []result) []byte {
	const left, unit, line, top, longest = 400.0, 280.0, 18, 34, 1.6
	results = slices.DeleteFunc(slices.Clone(results), func(r result) bool { return r.against.name == "" })
	height := top + line*len(results) + 10

	var svg bytes.Buffer
	fmt.Fprintf(&svg, `<svg xmlns="http://www.w3.org/2000/svg" width="900" height="%d" font-family="sans-serif" font-size="12">`+"\n", height)
	svg.WriteString(`<rect width="100%" height="100%" fill="white"/>` + "\n")
	svg.WriteString(`<text x="10" y="18" font-weight="bold">Heddle over the baseline or best peer: shorter is better, ticks are targets</text>` + "\n")
	fmt.Fprintf(&svg, `<text x="%.0f" y="26" text-anchor="middle">1.0</text><path d="M%[1]v %dV%d" stroke="#bbb"/>`+"\n", left+unit, top-4, height-8)
	for i, r := range results {
		y, width, colour := top+line*i, min(r.ratio(), longest)*unit, "#2b7bba"
		if r.missed() {
			colour = "#d9822b"
		}
		fmt.Fprintf(&svg, `<text x="%.0f" y="%d" text-anchor="end">%s</text>`, left-8, y+11, html.EscapeString(r.work))
		fmt.Fprintf(&svg, `<rect x="%.0f" y="%d" width="%.1f" height="13" fill="%s"/>`, left, y, width, colour)
		if r.target > 0 && r.target <= longest {
			fmt.Fprintf(&svg, `<path d="M%.1f %dv15" stroke="black"/>`, left+r.target*unit, y-1)
		}
		fmt.Fprintf(&svg, `<text x="895" y="%d" text-anchor="end">%.2f</text>`+"\n", y+11, r.ratio())
	}
	svg.WriteString("</svg>\n")
	return svg.Bytes()
}

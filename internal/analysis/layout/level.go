package layout

import "slices"

// A level is the inside of one box that has children.
type level struct {
	box      *Box
	vertices []*vertex // but for the waypoints
	byBox    map[*Box]*vertex
	pieces   []*piece
	layers   [][]*vertex // from top to bottom, each from left to right
	bands    []band      // of each layer
}

// A band is the stretch of Y that a layer takes up.
type band struct{ top, bottom float64 }

// A vertex is something that takes up room in a layer.
type vertex struct {
	kind  vertexKind
	box   *Box    // of a child
	inner *level  // of a child that has children
	loops []*Edge // from a child to itself
	label *Edge   // of the waypoint that carries its label

	layer, index int
	above, below []*vertex // those that it is joined with in the next layers
	x            float64   // of its line, or of its box's middle
	left, right  float64   // how far it extends from x
	height       float64
}

type vertexKind int

const (
	child vertexKind = iota
	waypoint
	topPort
	bottomPort
	title
)

// A piece is the part of an Edge that lies in one level.
type piece struct {
	level    *level
	edge     *Edge
	from, to *vertex
	labelled bool

	upward bool      // from is below to
	chain  []*vertex // from the upper end to the lower, with the waypoints

	// Where the edge goes on inside the child at an end, the piece that does so.
	before, after *piece

	upperX, lowerX float64 // where it meets its ends
}

// newLevel returns the level of b, and enters it and those within it in levels.
func newLevel(b *Box, levels map[*Box]*level) *level {
	l := &level{box: b, byBox: map[*Box]*vertex{}}
	levels[b] = l
	l.addVertex(title)
	for _, c := range b.Children {
		v := l.addVertex(child)
		v.box = c
		if len(c.Children) > 0 {
			v.inner = newLevel(c, levels)
		}
		l.byBox[c] = v
	}
	return l
}

func (l *level) addVertex(kind vertexKind) *vertex {
	v := &vertex{kind: kind}
	l.vertices = append(l.vertices, v)
	return v
}

// addEdge adds the piece of e that has its label, and returns it. It is nil for a loop.
func (l *level) addEdge(e *Edge) *piece {
	if e.From == e.To {
		v := l.byBox[e.From]
		v.loops = append(v.loops, e)
		return nil
	}
	// An end that is the level's own box is a port that leads no further.
	end := func(b *Box, port vertexKind) *vertex {
		if b == l.box {
			return l.addVertex(port)
		}
		return l.vertexToward(b)
	}
	p := l.addPiece(e, end(e.From, topPort), end(e.To, bottomPort))
	p.labelled = true
	return p
}

func (l *level) vertexToward(b *Box) *vertex { return l.byBox[l.box.childToward(b)] }

func (l *level) addPiece(e *Edge, from, to *vertex) *piece {
	p := &piece{level: l, edge: e, from: from, to: to}
	l.pieces = append(l.pieces, p)
	return p
}

// arrange lays the level out, and sets its box's Size. The order of the steps
// matters: the layers say on which side an arrow leaves a child, the child's
// own layout needs that, and the placing needs the child's size.
func (l *level) arrange() {
	l.assignLayers()
	for _, p := range l.pieces {
		p.continueInside()
	}
	for _, v := range l.vertices {
		if v.inner != nil {
			v.inner.arrange()
		}
	}
	l.addWaypoints()
	l.measure()
	l.order()
	l.placeAcross()
	l.placeDown()
	l.spreadEnds()
}

// continueInside adds a piece to each child in which the edge goes on.
func (p *piece) continueInside() {
	leaves, enters := bottomPort, topPort
	if p.upward {
		leaves, enters = topPort, bottomPort
	}
	if inner := p.from.inner; inner != nil && p.from.box != p.edge.From {
		p.before = inner.addPiece(p.edge, inner.vertexToward(p.edge.From), inner.addVertex(leaves))
	}
	if inner := p.to.inner; inner != nil && p.to.box != p.edge.To {
		p.after = inner.addPiece(p.edge, inner.addVertex(enters), inner.vertexToward(p.edge.To))
	}
}

// measure sets how much room each vertex takes.
func (l *level) measure() {
	for _, layer := range l.layers {
		for _, v := range layer {
			switch {
			case v.kind == title:
				v.right, v.height = l.box.TitleSize.X, l.box.TitleSize.Y
			case v.label != nil:
				v.right, v.height = labelGap+v.label.LabelSize.X, v.label.LabelSize.Y
			case v.kind == child:
				v.measureChild()
			}
		}
	}
}

func (v *vertex) measureChild() {
	v.left = v.box.Size.X / 2
	v.right = v.left
	v.height = v.box.Size.Y
	for _, e := range v.loops {
		v.right += loopWidth + labelGap + e.LabelSize.X
		v.height = max(v.height, e.LabelSize.Y)
	}
}

// middle returns the Y of the middle of v, within the level.
func (l *level) middle(v *vertex) float64 {
	b := l.bands[v.layer]
	return (b.top + b.bottom) / 2
}

// moveTo puts the level's box at pos, and sets the positions of all that is in it.
func (l *level) moveTo(pos Point) {
	l.box.Pos = pos
	l.box.Title = pos.add(Point{margin, margin})
	for _, layer := range l.layers {
		for _, v := range layer {
			centre := pos.add(Point{v.x, l.middle(v)})
			if v.label != nil {
				v.label.Label = centre.add(Point{labelGap, -v.height / 2})
			}
			if v.kind == child {
				v.moveChild(centre)
			}
		}
	}
}

func (v *vertex) moveChild(centre Point) {
	v.box.Pos = centre.add(Point{-v.box.Size.X / 2, -v.box.Size.Y / 2})
	if v.inner != nil {
		v.inner.moveTo(v.box.Pos)
	}
	side := centre.add(Point{X: v.left})
	reach := 0.0 // of the loops and labels so far
	for _, e := range v.loops {
		bulge := (reach + loopWidth) * 4 / 3 // a Bézier curve gets three quarters of the way to its controls
		e.Route = []Point{side.add(Point{0, -8}), side.add(Point{bulge, -20}), side.add(Point{bulge, 20}), side.add(Point{0, 8})}
		e.Label = side.add(Point{reach + loopWidth + labelGap, -e.LabelSize.Y / 2})
		reach += loopWidth + labelGap + e.LabelSize.X
	}
}

// route returns the points of the whole edge from p on inwards, from its start to its end.
func (p *piece) route() []Point {
	l := p.level
	upper, lower := p.chain[0], p.chain[len(p.chain)-1]
	points := []Point{{p.upperX, l.side(upper, +1)}, {p.upperX, l.bands[upper.layer].bottom}}
	for _, v := range p.chain[1 : len(p.chain)-1] {
		points = append(points, Point{v.x, l.bands[v.layer].top}, Point{v.x, l.bands[v.layer].bottom})
	}
	points = append(points, Point{p.lowerX, l.bands[lower.layer].top}, Point{p.lowerX, l.side(lower, -1)})
	for i := range points {
		points[i] = points[i].add(l.box.Pos)
	}
	if p.upward {
		slices.Reverse(points)
	}
	if p.before != nil {
		points = slices.Concat(p.before.route(), points[1:])
	}
	if p.after != nil {
		points = slices.Concat(points, p.after.route()[1:])
	}
	return points
}

// side returns the Y at which an arrow meets the top of v, for a sign of -1, or its bottom, for +1.
func (l *level) side(v *vertex, sign float64) float64 {
	switch v.kind {
	case topPort:
		return 0
	case bottomPort:
		return l.box.Size.Y
	}
	return l.middle(v) + sign*v.box.Size.Y/2
}

// Package layout arranges nested boxes and the arrows between them, from top to
// bottom, by Sugiyama's method:
//
//  1. Each box gets a layer, so that most arrows point down (layers.go).
//  2. Each layer is put in an order in which few arrows cross (order.go).
//  3. Each box is moved as near as its neighbours allow to those that it is
//     joined with (place.go).
//
// An arrow has a waypoint in each layer that it passes, which takes up room as a
// box does, and one of them carries its label. Arrows bend only between layers,
// so none runs through a box or a label.
//
// A box with children is laid out by itself, and is then one box among its
// siblings. An arrow that crosses its border is cut there, at a port.
//
// It serves only heddle graph's SVG, for which no library fits. Graphviz's one Go
// build compiles itself, at the start of every program that imports it, into a
// directory that all users share. dagre, which the inspector's page uses, cannot end
// an arrow at a box with children, nor leave room for its title. Its Go port would
// also raise the version of Go that every user of Heddle needs.
package layout

import "slices"

// A Point is a position or a size. Y grows downwards.
type Point struct{ X, Y float64 }

func (p Point) add(q Point) Point { return Point{p.X + q.X, p.Y + q.Y} }

// A Box is a node of the graph.
type Box struct {
	Size      Point // for one with Children, Arrange sets it
	Round     bool  // arrows meet it only at its middle
	TitleSize Point // of one with Children
	Children  []*Box

	// Arrange sets these top left corners.
	Pos, Title Point

	parent *Box
}

// An Edge is an arrow. Its ends may be the same box, or one may contain the other.
type Edge struct {
	From, To  *Box
	LabelSize Point

	// Arrange sets these. Route is a point, and then three more for each cubic
	// Bézier curve. Label is a top left corner.
	Route []Point
	Label Point
}

// Distances, in the unit of the sizes.
const (
	margin    = 14 // inside a box with children
	layerGap  = 22
	boxGap    = 26
	lineGap   = 14 // beside a waypoint or a port
	labelGap  = 5  // between a line and its label
	loopWidth = 26
)

// Arrange lays out all that is inside root, with root's corner at the origin.
// The first child of a box is put at its top, if the edges allow.
func Arrange(root *Box, edges []*Edge) {
	setParents(root)
	levels := map[*Box]*level{}
	top := newLevel(root, levels)
	pieces := make([]*piece, len(edges))
	for i, e := range edges {
		pieces[i] = levels[e.scope()].addEdge(e)
	}
	top.arrange()
	top.moveTo(Point{})
	for i, e := range edges {
		if e.From != e.To {
			e.Route = curveThrough(pieces[i].route())
		}
	}
}

func setParents(b *Box) {
	for _, child := range b.Children {
		child.parent = b
		setParents(child)
	}
}

// childToward returns the child of b that is or contains inner, or nil.
func (b *Box) childToward(inner *Box) *Box {
	for inner != nil && inner.parent != b {
		inner = inner.parent
	}
	return inner
}

// scope returns the box whose level has e's label: the innermost that contains
// both ends, or the end that contains the other.
func (e *Edge) scope() *Box {
	if e.From == e.To {
		return e.From.parent
	}
	b := e.From
	for b != e.To && b.childToward(e.To) == nil {
		b = b.parent
	}
	return b
}

// curveThrough returns the Bézier curves that pass each of points vertically.
func curveThrough(points []Point) []Point {
	points = slices.Compact(points)
	curve := points[:1:1]
	for i, to := range points[1:] {
		from := points[i]
		middle := (from.Y + to.Y) / 2
		curve = append(curve, Point{from.X, middle}, Point{to.X, middle}, to)
	}
	return curve
}

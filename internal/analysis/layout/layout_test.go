package layout

import (
	"fmt"
	"math"
	"math/rand/v2"
	"testing"
)

type rect struct{ min, max Point }

func rectAt(pos, size Point) rect { return rect{pos, pos.add(size)} }

// The comparisons allow for rounding.
const slack = 0.01

func (r rect) overlaps(s rect) bool {
	return r.min.X+slack < s.max.X && s.min.X+slack < r.max.X && r.min.Y+slack < s.max.Y && s.min.Y+slack < r.max.Y
}

func (r rect) holds(s rect) bool {
	return r.min.X <= s.min.X+slack && s.max.X <= r.max.X+slack && r.min.Y <= s.min.Y+slack && s.max.Y <= r.max.Y+slack
}

func (r rect) hasOnBorder(p Point) bool {
	onSide := func(v, low, high float64) bool { return math.Abs(v-low) < slack || math.Abs(v-high) < slack }
	return r.holds(rect{p, p}) && (onSide(p.X, r.min.X, r.max.X) || onSide(p.Y, r.min.Y, r.max.Y))
}

// randomGraph returns a root, all the boxes in it, and edges between them.
func randomGraph(r *rand.Rand) (root *Box, boxes []*Box, edges []*Edge) {
	size := func() Point { return Point{30 + 100*r.Float64(), 20 + 40*r.Float64()} }
	root = &Box{TitleSize: size()}
	for range 1 + r.IntN(12) {
		parent := root
		if len(boxes) > 0 && r.IntN(2) == 0 {
			parent = boxes[r.IntN(len(boxes))]
			parent.TitleSize = size()
		}
		b := &Box{Size: size()}
		parent.Children = append(parent.Children, b)
		boxes = append(boxes, b)
	}
	looped := map[*Box]bool{} // a diagram has at most one loop on a state
	for range r.IntN(20) {
		e := &Edge{From: boxes[r.IntN(len(boxes))], To: boxes[r.IntN(len(boxes))], LabelSize: size()}
		if e.From != e.To || !looped[e.From] {
			looped[e.From] = looped[e.From] || e.From == e.To
			edges = append(edges, e)
		}
	}
	return root, boxes, edges
}

// samples returns points all along a route.
func samples(route []Point) []Point {
	var points []Point
	for i := 0; i+3 < len(route); i += 3 {
		for t := 0.0; t <= 1; t += 1.0 / 8 {
			var p Point
			for k, weight := range []float64{(1 - t) * (1 - t) * (1 - t), 3 * t * (1 - t) * (1 - t), 3 * t * t * (1 - t), t * t * t} {
				p = p.add(Point{weight * route[i+k].X, weight * route[i+k].Y})
			}
			points = append(points, p)
		}
	}
	return points
}

func TestNothingOverlapsAndEveryArrowJoinsItsEnds(t *testing.T) {
	for seed := range uint64(150) {
		root, boxes, edges := randomGraph(rand.New(rand.NewPCG(seed, 0)))
		Arrange(root, edges)
		if err := check(root, boxes, edges); err != nil {
			t.Fatalf("seed %d: %v", seed, err)
		}
	}
}

func check(root *Box, boxes []*Box, edges []*Edge) error {
	area := func(b *Box) rect { return rectAt(b.Pos, b.Size) }
	solid := []rect{rectAt(root.Title, root.TitleSize)} // what has text in it
	for i, b := range boxes {
		if !area(b.parent).holds(area(b)) {
			return fmt.Errorf("box %d is not inside its parent", i)
		}
		for _, sibling := range b.parent.Children {
			if sibling != b && area(sibling).overlaps(area(b)) {
				return fmt.Errorf("box %d overlaps a sibling", i)
			}
		}
		if len(b.Children) == 0 {
			solid = append(solid, area(b))
		} else {
			solid = append(solid, rectAt(b.Title, b.TitleSize))
		}
	}
	for _, e := range edges {
		solid = append(solid, rectAt(e.Label, e.LabelSize))
	}
	for i, r := range solid {
		for _, s := range solid[:i] {
			if r.overlaps(s) || !area(root).holds(r) {
				return fmt.Errorf("the text at %v overlaps that at %v, or is off the page", r, s)
			}
		}
	}
	for i, e := range edges {
		if !area(e.From).hasOnBorder(e.Route[0]) || !area(e.To).hasOnBorder(e.Route[len(e.Route)-1]) {
			return fmt.Errorf("edge %d does not join its ends", i)
		}
		for _, p := range samples(e.Route) {
			for _, r := range solid {
				if r.overlaps(rect{p, p}) {
					return fmt.Errorf("edge %d runs through the text at %v", i, r)
				}
			}
		}
	}
	return nil
}

func TestATreeHasNoCrossings(t *testing.T) {
	root := &Box{}
	for range 15 {
		root.Children = append(root.Children, &Box{Size: Point{40, 20}})
	}
	// Heap order, with the children numbered so that they start out shuffled.
	at := func(i int) *Box { return root.Children[i*7%15] }
	var edges []*Edge
	for i := 1; i < 15; i++ {
		edges = append(edges, &Edge{From: at((i - 1) / 2), To: at(i)})
	}
	Arrange(root, edges)
	for _, e := range edges {
		for _, f := range edges {
			sameLayer := e.From.Pos.Y == f.From.Pos.Y
			if sameLayer && e.From.Pos.X < f.From.Pos.X && e.To.Pos.X > f.To.Pos.X {
				t.Fatalf("the arrows to %v and %v cross", e.To.Pos, f.To.Pos)
			}
		}
	}
}

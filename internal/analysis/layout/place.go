package layout

import (
	"cmp"
	"math"
	"slices"
)

const (
	placeSweeps      = 40
	straightenPasses = 4
)

// placeAcross sets each vertex's x, and the width of the level's box.
func (l *level) placeAcross() {
	for sweep := range placeSweeps {
		for i := range l.layers {
			if sweep%2 == 1 {
				i = len(l.layers) - 1 - i
			}
			placeLayer(l.layers[i])
		}
	}
	for range straightenPasses { // one arrow's move may make room for another's
		for _, p := range l.pieces {
			l.straighten(p.chain[1 : len(p.chain)-1])
		}
	}
	left, right := math.Inf(1), math.Inf(-1)
	for _, layer := range l.layers {
		for _, v := range layer {
			// A title with no port beside it is free to move, and is put at the left below.
			if v.kind != title || len(layer) > 1 {
				left = min(left, v.x-v.left)
				right = max(right, v.x+v.right)
			}
		}
	}
	for _, layer := range l.layers {
		for _, v := range layer {
			v.x += margin - left
		}
	}
	l.box.Size.X = max(right-left, l.box.TitleSize.X) + 2*margin
}

// placeLayer moves the vertices of a layer as near as it can, in the sense of
// least squares, to where their neighbours pull them, keeping their order and
// their distances. Vertices that would overlap are pooled and move as one.
func placeLayer(layer []*vertex) {
	// With each vertex's offset in a tightly packed layer taken off its x, the
	// distances hold as long as what is left does not decrease.
	type pool struct {
		count       int
		sum, weight float64 // sum/weight is where it wants to be
	}
	offsets := make([]float64, len(layer))
	var pools []pool
	for i, v := range layer {
		if i > 0 {
			offsets[i] = offsets[i-1] + distance(layer[i-1], v)
		}
		target, weight := v.pull()
		p := pool{1, weight * (target - offsets[i]), weight}
		for len(pools) > 0 {
			prev := pools[len(pools)-1]
			if prev.sum/prev.weight <= p.sum/p.weight {
				break
			}
			p = pool{prev.count + p.count, prev.sum + p.sum, prev.weight + p.weight}
			pools = pools[:len(pools)-1]
		}
		pools = append(pools, p)
	}
	i := 0
	for _, p := range pools {
		for range p.count {
			layer[i].x = p.sum/p.weight + offsets[i]
			i++
		}
	}
}

// straighten lines up the waypoints of an arrow, in runs as long as the other vertices allow.
func (l *level) straighten(waypoints []*vertex) {
	for len(waypoints) > 0 {
		low, high := l.room(waypoints[0])
		sum, n := waypoints[0].x, 1
		for ; n < len(waypoints); n++ {
			nextLow, nextHigh := l.room(waypoints[n])
			if nextLow > high || nextHigh < low {
				break
			}
			low, high = max(low, nextLow), min(high, nextHigh)
			sum += waypoints[n].x
		}
		for _, v := range waypoints[:n] {
			v.x = min(max(sum/float64(n), low), high)
		}
		waypoints = waypoints[n:]
	}
}

// room returns the values of x to which v can move by itself.
func (l *level) room(v *vertex) (low, high float64) {
	low, high = math.Inf(-1), math.Inf(1)
	layer := l.layers[v.layer]
	if v.index > 0 {
		low = layer[v.index-1].x + distance(layer[v.index-1], v)
	}
	if v.index < len(layer)-1 {
		high = layer[v.index+1].x - distance(v, layer[v.index+1])
	}
	return low, high
}

// distance returns the least distance between the x of a and that of b, its right neighbour.
func distance(a, b *vertex) float64 {
	gap := lineGap
	if a.kind == child && b.kind == child {
		gap = boxGap
	}
	return a.right + float64(gap) + b.left
}

// pull returns where v's neighbours would have it, and how strongly. Waypoints
// pull hardest on each other, which keeps long arrows straight.
func (v *vertex) pull() (target, weight float64) {
	weight = 0.001 // a vertex with no neighbours stays, and gives way to any that has some
	sum := weight * v.x
	for _, neighbours := range [][]*vertex{v.above, v.below} {
		for _, w := range neighbours {
			strength := 1.0
			if v.kind != child && w.kind != child {
				strength = 12
			}
			sum += strength * w.x
			weight += strength
		}
	}
	return sum / weight, weight
}

// placeDown sets the bands, and the height of the level's box. The further the
// arrows between two layers go sideways, the more room they get.
func (l *level) placeDown() {
	y := float64(margin)
	for i, layer := range l.layers {
		height, sideways := 0.0, 0.0
		for _, v := range layer {
			height = max(height, v.height)
			for _, w := range v.above {
				sideways = max(sideways, math.Abs(v.x-w.x))
			}
		}
		if i > 0 {
			y += min(max(layerGap, sideways/4), 4*layerGap)
		}
		l.bands = append(l.bands, band{y, y + height})
		y += height
	}
	l.box.Size.Y = y + margin
}

// An arrowEnd is where a piece meets the top or the bottom of a vertex.
type arrowEnd struct {
	x      *float64 // the piece's upperX or lowerX
	toward float64  // the x of the next vertex along the piece
	inside *piece   // the piece that goes on from there, if any
}

// spreadEnds gives each piece a place of its own on the sides that it meets.
func (l *level) spreadEnds() {
	tops, bottoms := map[*vertex][]arrowEnd{}, map[*vertex][]arrowEnd{}
	for _, p := range l.pieces {
		insideUpper, insideLower := p.before, p.after
		if p.upward {
			insideUpper, insideLower = p.after, p.before
		}
		last := len(p.chain) - 1
		upper, lower := p.chain[0], p.chain[last]
		bottoms[upper] = append(bottoms[upper], arrowEnd{&p.upperX, p.chain[1].x, insideUpper})
		tops[lower] = append(tops[lower], arrowEnd{&p.lowerX, p.chain[last-1].x, insideLower})
	}
	for _, v := range l.vertices {
		v.spread(tops[v])
		v.spread(bottoms[v])
	}
}

// spread places the ends on one side of v, in the order of where they lead.
func (v *vertex) spread(ends []arrowEnd) {
	slices.SortStableFunc(ends, func(a, b arrowEnd) int { return cmp.Compare(a.toward, b.toward) })
	for i, end := range ends {
		switch {
		case v.kind != child || v.box.Round:
			*end.x = v.x
		case end.inside != nil:
			*end.x = v.x - v.left + end.inside.port().x
		default:
			// Each has an equal share of the side, and within that goes as straight as it can.
			const corner = 8
			share := (v.box.Size.X - 2*corner) / float64(len(ends))
			low := v.x - v.left + corner + float64(i)*share
			inset := min(lineGap/2, share/2)
			*end.x = min(max(end.toward, low+inset), low+share-inset)
		}
	}
}

// port returns the end of p that is on its level's border.
func (p *piece) port() *vertex {
	if p.from.kind != child {
		return p.from
	}
	return p.to
}

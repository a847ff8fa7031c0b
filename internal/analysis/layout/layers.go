package layout

import "slices"

// assignLayers turns pieces upward until no cycle is left, and gives each vertex
// a layer below all that point down to it.
//
// The title and the top ports have layer 0, and the bottom ports the last.
// Children have the odd layers, or if a top port has a label the even ones, so
// that every piece passes a layer in which its label can go.
func (l *level) assignLayers() {
	first := 1
	last := 1 // the distance to the bottom ports
	outgoing := map[*vertex][]*piece{}
	for _, p := range l.pieces {
		p.upward = p.from.kind == bottomPort || p.to.kind == topPort
		switch {
		case p.from.kind == child && p.to.kind == child:
			outgoing[p.from] = append(outgoing[p.from], p)
		case p.labelled && p.from.kind == topPort:
			first = 2
		case p.labelled:
			last = 2
		}
	}
	sorted := l.breakCycles(outgoing)

	below := map[*vertex][]*vertex{}
	for _, p := range l.pieces {
		upper, lower := p.ends()
		below[upper] = append(below[upper], lower)
	}
	deepest := first
	for _, v := range sorted {
		v.layer = max(v.layer, first)
		deepest = max(deepest, v.layer)
		for _, w := range below[v] {
			w.layer = max(w.layer, v.layer+2)
		}
	}
	for _, v := range l.vertices {
		if v.kind == bottomPort {
			v.layer = deepest + last
		}
	}
}

// breakCycles searches depth first, and turns upward each piece that leads back
// to a vertex on the search's path. It returns the children, each before all
// that it points down to.
func (l *level) breakCycles(outgoing map[*vertex][]*piece) []*vertex {
	var finished []*vertex
	started, onPath := map[*vertex]bool{}, map[*vertex]bool{}
	var visit func(v *vertex)
	visit = func(v *vertex) {
		if started[v] || v.kind != child {
			return
		}
		started[v], onPath[v] = true, true
		for _, p := range outgoing[v] {
			p.upward = onPath[p.to]
			visit(p.to)
		}
		onPath[v] = false
		finished = append(finished, v)
	}
	for _, v := range l.vertices {
		visit(v)
	}
	slices.Reverse(finished)
	return finished
}

func (p *piece) ends() (upper, lower *vertex) {
	if p.upward {
		return p.to, p.from
	}
	return p.from, p.to
}

// addWaypoints fills in the layers, with a waypoint wherever a piece passes one.
func (l *level) addWaypoints() {
	for _, v := range l.vertices {
		l.addToLayer(v)
	}
	for _, p := range l.pieces {
		upper, lower := p.ends()
		p.chain = []*vertex{upper}
		for layer := upper.layer + 1; layer < lower.layer; layer++ {
			v := &vertex{kind: waypoint, layer: layer}
			l.addToLayer(v)
			p.chain = append(p.chain, v)
		}
		p.chain = append(p.chain, lower)
		for i, v := range p.chain[1:] {
			prev := p.chain[i]
			prev.below = append(prev.below, v)
			v.above = append(v.above, prev)
		}
		if p.labelled {
			// Next to its start, a label is easily told from those of other long arrows.
			at := 1
			if p.upward {
				at = len(p.chain) - 2
			}
			p.chain[at].label = p.edge
		}
	}
}

func (l *level) addToLayer(v *vertex) {
	for len(l.layers) <= v.layer {
		l.layers = append(l.layers, nil)
	}
	v.index = len(l.layers[v.layer])
	l.layers[v.layer] = append(l.layers[v.layer], v)
}

package layout

import (
	"cmp"
	"slices"
)

const orderSweeps = 12

// order sorts each layer by where its neighbours are, down and up in turn, and
// keeps the order with the fewest crossings.
func (l *level) order() {
	best, fewest := l.copyLayers(), l.crossings()
	for sweep := 0; sweep < orderSweeps && fewest > 0; sweep++ {
		for i := range l.layers {
			if sweep%2 == 0 {
				sortByNeighbours(l.layers[i], func(v *vertex) []*vertex { return v.above })
			} else {
				sortByNeighbours(l.layers[len(l.layers)-1-i], func(v *vertex) []*vertex { return v.below })
			}
		}
		if n := l.crossings(); n < fewest {
			best, fewest = l.copyLayers(), n
		}
	}
	l.layers = best
	for _, layer := range l.layers {
		renumber(layer)
	}
}

func (l *level) copyLayers() [][]*vertex {
	layers := make([][]*vertex, len(l.layers))
	for i, layer := range l.layers {
		layers[i] = slices.Clone(layer)
	}
	return layers
}

func renumber(layer []*vertex) {
	for i, v := range layer {
		v.index = i
	}
}

// sortByNeighbours sorts a layer by the mean index of each vertex's neighbours.
// One that has none keeps its place, and so the title stays first.
func sortByNeighbours(layer []*vertex, neighbours func(*vertex) []*vertex) {
	type weighted struct {
		*vertex
		mean float64
	}
	var movable []weighted
	for _, v := range layer {
		if joined := neighbours(v); len(joined) > 0 {
			sum := 0
			for _, w := range joined {
				sum += w.index
			}
			movable = append(movable, weighted{v, float64(sum) / float64(len(joined))})
		}
	}
	slices.SortStableFunc(movable, func(a, b weighted) int { return cmp.Compare(a.mean, b.mean) })
	for i, v := range layer {
		if len(neighbours(v)) > 0 {
			layer[i] = movable[0].vertex
			movable = movable[1:]
		}
	}
	renumber(layer)
}

// crossings counts the pairs of lines that cross. Going along a layer from the
// left, a line crosses each earlier one that ends further right.
func (l *level) crossings() int {
	total := 0
	for _, layer := range l.layers {
		var ends []int // of the earlier lines, sorted
		for _, v := range layer {
			for _, w := range v.below {
				notRight, _ := slices.BinarySearch(ends, w.index+1)
				total += len(ends) - notRight
			}
			for _, w := range v.below {
				i, _ := slices.BinarySearch(ends, w.index+1)
				ends = slices.Insert(ends, i, w.index)
			}
		}
	}
	return total
}

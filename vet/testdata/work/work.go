// Work that shares the machine's data, and Work that has copies.
package work

import (
	"context"
	"sync/atomic"

	"github.com/heddle-go/heddle/machine"
)

type (
	Turn = machine.Turn[int, int]
	Step = machine.Step[int, int]
)

type client struct{}

func (*client) poll(context.Context, func(int) bool) {}

type data struct {
	n      int
	ch     chan int
	hits   atomic.Int64
	client *client
	inner  struct{ n int }
}

var Spec = machine.New(0, data{}, (*data).shares)

func (d *data) shares(m Turn, ev int) Step {
	n, size := &d.inner.n, func() int { return d.n }
	return m.Keep().
		StateTask(func(_ context.Context, emit func(int) bool) { emit(d.n) }).     // want `captures the machine's data through d`
		StateTask(func(_ context.Context, emit func(int) bool) { emit(*n) }).      // want `through n`
		StateTask(func(_ context.Context, emit func(int) bool) { emit(size()) }).  // want `through size`
		StateTask(machine.FromChan(d.ch, func(v int, _ bool) int { return d.n })). // want `through d`
		NamedTask("a", d.run).                                                     // want `through d.run`
		NamedTask("b", d.later()).
		NamedTask("c", at(&d.n)).
		NamedTask("d", once(func() int { return d.n }))
}

func (d *data) run(context.Context, func(int) bool) {}

func (d *data) later() machine.Work[int] {
	return func(_ context.Context, emit func(int) bool) { emit(d.n) } // want `through d`
}

func at(p *int) machine.Work[int] {
	return func(_ context.Context, emit func(int) bool) { emit(*p) } // want `through p`
}

func once(f func() int) machine.Work[int] {
	return func(_ context.Context, emit func(int) bool) { emit(f()) } // want `through f`
}

func (d *data) copies(m Turn, ev int) Step {
	n, c, whole := d.n, d.client, *d
	return m.Keep().
		StateTask(func(ctx context.Context, emit func(int) bool) { emit(n + ev + whole.n); c.poll(ctx, emit) }).
		StateTask(func(context.Context, func(int) bool) { d.hits.Add(1) }).
		StateTask(machine.FromChan(d.ch, func(v int, _ bool) int { return v })).
		StateTask(d.client.poll).
		StateTask(d.prepared())
}

func (d *data) prepared() machine.Work[int] {
	n := d.n
	return func(_ context.Context, emit func(int) bool) { emit(n) }
}

type job struct {
	data *data
	n    int
}

func (j job) run(_ context.Context, emit func(int) bool)  { emit(j.data.n) }
func (j job) safe(_ context.Context, emit func(int) bool) { emit(j.n) }

func (d *data) carried(m Turn, ev int) Step {
	j := job{d, ev}
	walk(m.Context(), d.names)
	return m.Keep().
		StateTask(j.run).                                                           // want `through j.run`
		StateTask(func(_ context.Context, emit func(int) bool) { emit(j.data.n) }). // want `through j.data`
		StateTask(func(_ context.Context, emit func(int) bool) { emit(j.n) }).
		StateTask(j.safe)
}

func (d *data) names(context.Context, func(string) bool) {}

func walk(ctx context.Context, each func(context.Context, func(string) bool)) {
	each(ctx, func(string) bool { return true })
}

package soak

import (
	"context"
	"sync"
	"sync/atomic"

	"github.com/heddle-go/heddle/machine"
	"github.com/heddle-go/heddle/task"
)

// States 0 to 5 are leaves. With nesting, four of them have ancestors.
const leaves = 6

var nesting = machine.NewHierarchy(map[int][]int{20: {10, 11}, 10: {0, 1}, 11: {2, 3}})

// nest gives a machine nested states, and checks that it enters and leaves them in pairs.
func (r *tree) nest(spec *machine.Spec[int, books, *event]) {
	spec.Hierarchy = nesting
	spec.Data.nested = true
	spec.OnEnter = func(b *books, m machine.Entry[int, *event], _ int) step {
		if b.entered&(1<<m.State()) != 0 {
			r.errorf("state %d was entered twice", m.State())
		}
		b.entered |= 1 << m.State()
		return m.Keep().Own(r.resource())
	}
	spec.OnExit = func(b *books, _ context.Context, state int) {
		if b.entered&(1<<state) == 0 {
			r.errorf("state %d was left, and had not been entered", state)
		}
		b.entered &^= 1 << state
	}
}

// shutDownSlowly gives a machine a shutdown that lasts until its next timeout.
func (r *tree) shutDownSlowly(spec *machine.Spec[int, books, *event]) {
	spec.ShutdownTimeout = 1 + 4*r.moment()
	spec.OnShutdown = func(b *books, m machine.Entry[int, *event]) step {
		if b.shuttingDown {
			r.errorf("OnShutdown ran twice")
		}
		b.shuttingDown = true
		r.shutdowns.Add(1)
		return m.Keep().StateTimeout(r.moment(), nil)
	}
}

// A resource must be closed exactly once, if a step that owns it is returned.
type resource struct{ closes atomic.Int64 }

func (c *resource) Close() error {
	c.closes.Add(1)
	return nil
}

func (r *tree) resource() *resource {
	c := new(resource)
	r.mu.Lock()
	defer r.mu.Unlock()
	r.resources = append(r.resources, c)
	return c
}

// A counter publishes the numbers from 1 up, in order.
type counter struct {
	topic *machine.Topic[int]

	mu   sync.Mutex // held to publish, and to subscribe
	last int
}

func (c *counter) publish() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.last++
	c.topic.Publish(c.last)
}

// subscribe returns a subscription that accounts for every number from now on.
func (r *tree) subscribe() machine.Source[*event] {
	c := &r.counter
	c.mu.Lock()
	defer c.mu.Unlock()
	last := c.last
	return machine.Subscribe(c.topic, func(n, missed int, _ bool) *event {
		if n != last+missed+1 {
			r.errorf("%d came after %d, with %d missed", n, last, missed)
		}
		last = n
		r.published.Add(1)
		return r.owed()
	})
}

// keyedRefs starts a Keyed, which checks that a key has one machine at a time.
func (r *tree) keyedRefs(s *task.Scope) []machine.Ref[*event] {
	var generations [2]int // the race detector checks these too
	keys := machine.NewKeyed(s, func(key int) machine.Spec[int, books, *event] {
		spec := r.spec(nil)
		init, onStop := spec.Init, spec.OnStop
		generation := 0
		spec.Init = func(b *books, m machine.Entry[int, *event]) step {
			generations[key]++
			generation = generations[key]
			r.keyed.Add(1)
			return init(b, m)
		}
		spec.OnStop = func(b *books, ctx context.Context, state int, reason error) {
			if generations[key] != generation {
				r.errorf("a key's next machine started before this one had stopped")
			}
			onStop(b, ctx, state, reason)
		}
		return spec
	})
	return []machine.Ref[*event]{keys.Ref(0), keys.Ref(1)}
}

package soak

import (
	"context"
	"errors"
	"log/slog"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/heddle-go/heddle/machine"
	"github.com/heddle-go/heddle/supervisor"
	"github.com/heddle-go/heddle/task"
	"github.com/heddle-go/heddle/worker"
)

var errPlanted = errors.New("planted")

// A tree is one round: its random choices, and its books.
type tree struct {
	t    *testing.T
	seed uint64
	pool *worker.Pool

	running                     atomic.Int64 // tasks started and not ended
	inits, stops                atomic.Int64
	starts, names               atomic.Int64 // of supervised machines
	keyed, shutdowns, published atomic.Int64

	counter counter

	mu        sync.Mutex // guards the rest
	rand      *rand.Rand
	events    []*event
	resources []*resource
}

type tally struct{ Handled, Dropped, Restarts, Keyed, Shutdowns, Published, Closed int64 }

func (a *tally) add(b tally) {
	a.Handled += b.Handled
	a.Dropped += b.Dropped
	a.Restarts += b.Restarts
	a.Keyed += b.Keyed
	a.Shutdowns += b.Shutdowns
	a.Published += b.Published
	a.Closed += b.Closed
}

func (r *tree) intn(n int) int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.rand.IntN(n)
}

func (r *tree) oneIn(n int) bool      { return r.intn(n) == 0 }
func (r *tree) moment() time.Duration { return time.Duration(r.intn(400)) * time.Microsecond }

func (r *tree) errorf(format string, args ...any) {
	r.t.Helper()
	r.t.Errorf("seed %d: "+format, append([]any{r.seed}, args...)...)
}

// grow runs one tree to its end, and checks its books.
func grow(t *testing.T, ctx context.Context, seed uint64) tally {
	r := &tree{t: t, seed: seed, rand: rand.New(rand.NewPCG(seed, 0))}
	r.counter.topic = machine.NewTopic[int](1 + r.intn(8))
	err := task.Run(ctx, func(s *task.Scope) (err error) {
		r.pool, err = worker.Start(s, worker.Config{Workers: 1 + r.intn(3)})
		if err != nil {
			return err
		}
		r.scope(s.Context(), 3)
		return nil
	}, task.Logger(slog.New(slog.DiscardHandler)))
	if err != nil {
		r.errorf("%v", err)
	}
	if n := r.running.Load(); n != 0 {
		r.errorf("%d tasks outlived their scopes", n)
	}
	if inits, stops := r.inits.Load(), r.stops.Load(); stops > inits {
		r.errorf("%d calls of OnStop for %d of Init", stops, inits)
	}
	sum := tally{
		Restarts: max(0, r.starts.Load()-r.names.Load()), Closed: int64(len(r.resources)),
		Keyed: r.keyed.Load(), Shutdowns: r.shutdowns.Load(), Published: r.published.Load(),
	}
	for _, c := range r.resources {
		if n := c.closes.Load(); n != 1 {
			r.errorf("a resource was closed %d times", n)
		}
	}
	for _, ev := range r.events {
		handled, dropped := ev.handled.Load(), ev.dropped.Load()
		if ends := handled + dropped; ends > 1 || ends != ev.owed.Load() && !ev.unsure.Load() {
			r.errorf("an event accepted %d times was handled %d times and dropped %d", ev.owed.Load(), handled, dropped)
		}
		sum.add(tally{Handled: handled, Dropped: dropped})
	}
	return sum
}

// scope runs a random scope, and swallows however it was planned to fail.
func (r *tree) scope(ctx context.Context, depth int) {
	defer func() {
		if v := recover(); v != nil {
			if err, _ := v.(error); !errors.Is(err, errPlanted) {
				r.errorf("an unplanned panic: %v", v)
			}
		}
	}()
	opts := []task.Option{nil, task.KeepGoing(), task.AllErrors(), task.Isolate(r.checkPanic), task.Limit(1 + r.intn(3)), task.Grace(4 * r.moment())}
	r.checkPanic(task.Run(ctx, func(s *task.Scope) error {
		names := r.populate(s)
		var refs []machine.Ref[*event]
		for _, name := range names {
			refs = append(refs, name)
		}
		if r.oneIn(2) {
			refs = append(refs, r.keyedRefs(s)...)
		}
		for range 2 + r.intn(5) {
			switch to := refs[r.intn(len(refs))]; r.intn(8) {
			case 0, 1:
				if depth > 0 {
					r.spawn(s, func(ctx context.Context) { r.scope(ctx, depth-1) })
				}
			case 2:
				r.spawn(s, func(ctx context.Context) { r.meddle(ctx, s, names[r.intn(len(names))], names[0]) })
			case 3:
				worker.Go(s, r.place(), func(w *worker.Task) error { return r.callFromWorker(w, to) })
			default:
				r.spawn(s, func(ctx context.Context) { r.send(ctx, to) })
			}
		}
		return nil
	}, opts[r.intn(len(opts))], opts[r.intn(len(opts))]))
}

// checkPanic catches a panic of the library's own that has been turned into an error.
func (r *tree) checkPanic(err error) {
	if p, ok := errors.AsType[*task.PanicError](err); ok && !errors.Is(p, errPlanted) {
		r.errorf("an unplanned panic: %v", p)
	}
}

func (r *tree) spawn(s *task.Scope, fn func(context.Context)) {
	s.Go(func(ctx context.Context) error {
		r.running.Add(1)
		defer r.running.Add(-1)
		fn(ctx)
		switch r.intn(40) {
		case 0:
			panic(errPlanted)
		case 1:
			return errPlanted
		}
		return nil
	})
}

func (r *tree) place() worker.Place {
	if r.oneIn(3) {
		return r.pool.Unpinned()
	}
	return r.pool.At(r.intn(r.pool.Workers()))
}

// populate starts some machines, bare or supervised, and returns their names.
// One that fails to start, as it may, leaves a name with no holder.
func (r *tree) populate(s *task.Scope) (names []*machine.Name[*event]) {
	var children []supervisor.Child
	for i := range 1 + r.intn(4) {
		name := machine.NewName[*event]("")
		names = append(names, name)
		if r.oneIn(2) {
			_, err := machine.Start(s, r.spec(name))
			r.checkPanic(err)
			continue
		}
		r.names.Add(1)
		c := machine.Supervised(string(rune('a'+i)), func() machine.Spec[int, books, *event] {
			r.starts.Add(1)
			return r.spec(name)
		})
		c.Restart, c.Shutdown = supervisor.Restart(r.intn(3)), time.Minute
		children = append(children, c)
	}
	spec := supervisor.Spec{
		Strategy:  supervisor.Strategy(r.intn(3)),
		Tolerance: supervisor.Tolerance{Restarts: r.intn(20), Within: time.Minute},
		Children:  children,
	}
	if r.oneIn(3) {
		spec = supervisor.Spec{Children: []supervisor.Child{supervisor.Supervised("subtree", spec)}}
	}
	_, err := supervisor.Start(s, spec)
	r.checkPanic(err)
	return names
}

// meddle does things to a machine whose results depend on the race with others.
func (r *tree) meddle(ctx context.Context, s *task.Scope, name, other *machine.Name[*event]) {
	for range 4 {
		_ = task.Sleep(ctx, r.moment())
		p, ok := name.Holder()
		if !ok {
			continue
		}
		switch r.intn(8) {
		case 0:
			p.Kill()
		case 1:
			p.Exit(errPlanted)
		case 2:
			r.checkPanic(p.Stop(ctx))
		case 3:
			s.Cancel("meddling")
		case 4:
			if q, ok := other.Holder(); ok {
				machine.Link(p, q)
			}
		default:
			_ = p.Suspend(ctx)
			_, _ = p.Status(ctx)
			_ = task.Sleep(ctx, r.moment())
			_ = p.Resume(context.WithoutCancel(ctx))
		}
	}
}

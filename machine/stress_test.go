package machine_test

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/heddle-go/heddle/machine"
	"github.com/heddle-go/heddle/task"
)

var stormSeeds = flag.Uint64("storms", 20, "how many seeds each stress test runs")

func TestStressInBubbles(t *testing.T) {
	for seed := range *stormSeeds {
		t.Run(fmt.Sprint(seed), func(t *testing.T) { synctest.Test(t, func(t *testing.T) { runStorm(t, seed, true) }) })
	}
}

func TestStressInRealTime(t *testing.T) {
	for seed := range *stormSeeds {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			before := runtime.NumGoroutine()
			runStorm(t, seed, false)
			// Nothing announces that a goroutine which has done its last work is gone.
			for began := time.Now(); runtime.NumGoroutine() > before; time.Sleep(time.Millisecond) {
				if time.Since(began) > 10*time.Second {
					stacks := make([]byte, 1<<20)
					t.Fatalf("goroutines remain:\n%s", stacks[:runtime.Stack(stacks, true)])
				}
			}
		})
	}
}

// A storm is a few slots, each with a machine that is replaced when it stops,
// and clients that do everything to them at random.
type storm struct {
	t       *testing.T
	scope   *task.Scope
	slots   [3]atomic.Pointer[stormMachine]
	acyclic bool // callbacks wait only for later slots, so no cycle may be reported
	sources atomic.Int64

	mu       sync.Mutex
	gusts    []*gust
	machines []*stormData
}

// A gust is an event, and the account of what became of it.
type gust struct {
	source, seq int64 // the source is 0 where there is no order to keep
	reply       machine.Reply[*gust]
	epoch       int       // if it belongs to one stay in a state
	due         time.Time // if it is a timeout

	seen     bool // the receiver's
	least    int32
	most     int32
	disposed atomic.Int32 // times handled for good, or dropped
}

type stormData struct {
	*storm
	slot   int
	rng    *rand.Rand
	self   stormSource
	inside atomic.Bool
	epoch  int
	last   map[int64]int64
	stops  int
}

type (
	stormMachine = machine.Machine[int, *stormData, *gust]
	stormTurn    = machine.Turn[int, *gust]
	stormStep    = machine.Step[int, *gust]
)

type stormSource struct {
	*storm
	id, seq int64
}

func (s *storm) source() stormSource { return stormSource{storm: s, id: s.sources.Add(1)} }

// gust returns an event that must be disposed of once, unless told otherwise.
func (s *stormSource) gust() *gust {
	s.seq++
	g := &gust{source: s.id, seq: s.seq, least: 1, most: 1}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.gusts = append(s.gusts, g)
	return g
}

const stormTick = 50 * time.Microsecond

func ticks(rng *rand.Rand, n int) time.Duration { return time.Duration(rng.IntN(n)) * stormTick }

// offer gives a machine an event in one of the four ways, or makes a request.
func (s *stormSource) offer(ctx context.Context, rng *rand.Rand, m *stormMachine) {
	var to machine.Ref[*gust] = m
	switch rng.IntN(8) {
	case 0:
		to = machine.Adapt(m, func(g *gust) *gust { return g })
	case 1:
		to = struct{ *stormMachine }{m}
	}
	var err error
	switch way := rng.IntN(9); way {
	case 0:
		_, err = m.Status(ctx)
	case 1, 2, 3:
		g := s.gust()
		request := func(r machine.Reply[*gust]) *gust { g.reply = r; return g }
		var got *gust
		if way == 1 && to == m {
			got, err = machine.Ask(ctx, to, request).Await(ctx)
		} else {
			got, err = machine.Call(ctx, to, request)
		}
		switch {
		case err == nil && got != g:
			s.t.Error("a call got another's reply")
		case errors.Is(err, machine.ErrMailboxFull):
			g.least, g.most = 0, 0
		case err != nil && !errors.Is(err, machine.ErrTooManyPostponed):
			g.least = 0 // before it was accepted, or after
		}
	default:
		g := s.gust()
		if way == 4 {
			err = to.TrySend(g)
		} else {
			err = to.Send(ctx, g)
		}
		if err != nil {
			g.least, g.most = 0, 0
		}
	}
	switch {
	case err == nil, errors.Is(err, machine.ErrStopped), errors.Is(err, machine.ErrMailboxFull),
		errors.Is(err, machine.ErrTooManyPostponed):
	case errors.Is(err, machine.ErrCallCycle) && !s.acyclic:
	case ctx.Err() != nil && errors.Is(err, ctx.Err()):
	default:
		s.t.Errorf("unexpected error: %v", err)
	}
}

// enter is how each callback begins. It returns how it ends.
func (d *stormData) enter() (leave func()) {
	if d.inside.Swap(true) || d.stops > 0 {
		d.t.Error("a callback runs beside another, or after OnStop")
	}
	return func() { d.inside.Store(false) }
}

func (d *stormData) see(g *gust) {
	if g.seen {
		return
	}
	if g.seen = true; g.source != 0 && g.seq <= d.last[g.source] {
		d.t.Errorf("event %d of source %d follows event %d", g.seq, g.source, d.last[g.source])
	}
	d.last[g.source] = g.seq
}

func (d *stormData) handle(m stormTurn, g *gust) stormStep {
	defer d.enter()()
	if !g.seen && g.epoch != 0 && g.epoch != d.epoch {
		d.t.Error("a state timeout or a state task has outlived its state")
	}
	if time.Now().Before(g.due) {
		d.t.Error("a timeout is early")
	}
	d.see(g)
	rng := d.rng
	if rng.IntN(8) == 0 {
		return m.Postpone()
	}
	g.disposed.Add(1)
	if rng.IntN(20) > 0 { // or else only its deadline or a stop ends the call
		g.reply.Send(g)
	}
	own := func() *gust {
		g := d.self.gust()
		g.source = 0
		return g
	}
	timeout := func() (time.Duration, *gust) {
		after, g := ticks(rng, 4), own()
		g.least, g.due = 0, time.Now().Add(after)
		return after, g
	}
	switch n := rng.IntN(400); {
	case n == 0:
		return m.Stop()
	case n == 1:
		return m.Fail(errCue)
	case n == 2:
		panic(errCue)
	case n < 60:
		return m.Transition(rng.IntN(3))
	case n < 80:
		return m.Keep().Then(own()).Then(own())
	case n < 110:
		after, g := timeout()
		g.epoch = d.epoch
		return m.Keep().StateTimeout(after, g)
	case n < 120:
		return m.Keep().EventTimeout(timeout())
	case n < 130:
		after, g := timeout()
		return m.Keep().NamedTimeout(fmt.Sprint(n%3), after, g)
	case n < 140:
		return m.Keep().StateTask(d.work(d.epoch))
	case n < 150:
		return m.Keep().NamedTask(fmt.Sprint(n%2), d.work(0))
	case n < 160:
		time.Sleep(ticks(rng, 3))
	case n < 220:
		if slot := rng.IntN(len(d.slots)); !d.acyclic || slot > d.slot {
			ctx, cancel := context.WithTimeout(m.Context(), ticks(rng, 8))
			defer cancel()
			d.self.offer(ctx, rng, d.slots[slot].Load())
		}
	}
	return m.Keep()
}

func (s *storm) work(epoch int) machine.Work[*gust] {
	return func(_ context.Context, emit func(*gust) bool) {
		source := s.source()
		for range 3 {
			g := source.gust()
			g.epoch = epoch
			emit(g)
			runtime.Gosched()
		}
	}
}

// fill puts a new machine in the slot, unless the scope is past that.
func (s *storm) fill(slot int, rng *rand.Rand) {
	d := &stormData{storm: s, slot: slot, rng: rand.New(rand.NewPCG(rng.Uint64(), 0)), self: s.source(), last: map[int64]int64{}}
	spec := machine.New(0, d, func(d **stormData, m stormTurn, g *gust) stormStep { return (*d).handle(m, g) })
	spec.OnEnter = func(_ **stormData, m machine.Entry[int, *gust], _ int) stormStep {
		defer d.enter()()
		d.epoch++
		return m.Keep()
	}
	spec.OnDrop = func(_ **stormData, g *gust) {
		defer d.enter()()
		if !g.seen && !g.due.IsZero() {
			s.t.Error("a timeout that was never handled is dropped")
		}
		d.see(g)
		g.disposed.Add(1)
	}
	spec.OnStop = func(**stormData, context.Context, int, error) {
		defer d.enter()()
		d.stops++
	}
	spec.Mailbox, spec.TrapExits, spec.Unlinked = 1+rng.IntN(4), rng.IntN(3) == 0, rng.IntN(2) == 0
	spec.MaxPostponed = rng.IntN(4)
	if rng.IntN(2) == 0 {
		spec.On = machine.Inline
	}
	if m, err := machine.Start(s.scope, spec); err == nil {
		s.slots[slot].Store(m)
		s.mu.Lock()
		defer s.mu.Unlock()
		s.machines = append(s.machines, d)
	}
}

// client acts n times. A patient one sets no deadlines, and relies on machines
// to end each of its waits.
func (s *storm) client(rng *rand.Rand, n int, patient bool) {
	source := s.source()
	for range n {
		slot := rng.IntN(len(s.slots))
		m := s.slots[slot].Load()
		ctx, cancel := context.Background(), func() {}
		if !patient {
			ctx, cancel = context.WithTimeout(ctx, stormTick+ticks(rng, 6))
		}
		select {
		case <-m.Done():
			s.fill(slot, rng)
		default:
		}
		switch n := rng.IntN(400); {
		case n >= 50 || patient:
			source.offer(ctx, rng, m)
		case n == 0:
			m.Kill()
		case n == 1:
			m.Exit(errCue)
		case n < 4:
			_ = m.Stop(ctx)
		case n < 6:
			machine.Link(m, s.slots[rng.IntN(len(s.slots))].Load())
		case n < 10:
			_ = m.Suspend(ctx)
		case n < 35:
			_ = m.Resume(ctx)
		case n < 45:
			_ = m.Inspect(ctx, func(_ int, d **stormData) { (*d).enter()() })
		default:
			time.Sleep(ticks(rng, 60)) // long enough for machines to be trimmed
		}
		cancel()
	}
}

func runStorm(t *testing.T, seed uint64, bubble bool) {
	rng := rand.New(rand.NewPCG(seed, 0))
	s := &storm{t: t, acyclic: seed%2 == 0}
	s.scope = task.Open(context.Background(), task.KeepGoing(), task.Logger(slog.New(slog.DiscardHandler)))
	for slot := range s.slots {
		s.fill(slot, rng)
	}
	var hasty, patient sync.WaitGroup
	for i := range uint64(4) {
		hasty.Go(func() { s.client(rand.New(rand.NewPCG(seed, 1+i)), 150, false) })
		patient.Go(func() { s.client(rand.New(rand.NewPCG(seed, 5+i)), 150, true) })
	}
	if rng.IntN(3) == 0 {
		time.Sleep(ticks(rng, 40))
	} else if hasty.Wait(); bubble {
		s.checkAtRest()
	}
	if rng.IntN(2) == 0 {
		go s.scope.Cancel("")
	}
	_ = s.scope.Close() // any machine may have failed it
	hasty.Wait()
	patient.Wait()

	for _, d := range s.machines {
		if d.stops != 1 {
			t.Errorf("OnStop ran %d times", d.stops)
		}
	}
	for _, g := range s.gusts {
		if n := g.disposed.Load(); n < g.least || n > g.most {
			t.Fatalf("event %d of source %d was disposed of %d times, want %d to %d", g.seq, g.source, n, g.least, g.most)
		}
	}
}

// checkAtRest looks for lost wake-ups. Asking a machine anything wakes it, so
// none may get any further for being asked.
func (s *storm) checkAtRest() {
	progress := func() (n int32) {
		time.Sleep(time.Hour)
		synctest.Wait()
		s.mu.Lock()
		defer s.mu.Unlock()
		for _, g := range s.gusts {
			n += g.disposed.Load()
		}
		return n
	}
	before := progress()
	for i := range s.slots {
		if status, err := s.slots[i].Load().Status(context.Background()); err == nil && !status.Suspended && status.Mailbox+status.Timers+status.Tasks > 0 {
			s.t.Errorf("a machine at rest has work to do: %+v", status)
		}
	}
	if after := progress(); after != before {
		s.t.Errorf("%d events were waiting for a wake-up", after-before)
	}
}

package engine_test

import (
	"errors"
	"flag"
	"fmt"
	"math"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/heddle-go/heddle/internal/core/engine"
	"github.com/heddle-go/heddle/internal/hook/source"
	"pgregory.net/rapid"
)

func TestTheEngineAgreesWithTheModel(t *testing.T) {
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.checks": "100", "rapid.nofailfile": "true"} {
		if f := flag.Lookup(name); f.Value.String() == f.DefValue {
			if err := f.Value.Set(value); err != nil {
				t.Fatal(err)
			}
		}
	}
	rapid.Check(t, func(t *rapid.T) {
		compare(t, rapid.SliceOfN(rapid.Byte(), 100, 2000).Draw(t, "choices"))
	})
}

func FuzzEngine(f *testing.F) {
	for seed := range byte(60) {
		choices := make([]byte, 1500)
		_, _ = rand.NewChaCha8([32]byte{seed}).Read(choices) // it never fails
		f.Add(choices)
	}
	f.Fuzz(func(t *testing.T, choices []byte) { compare(t, choices) })
}

type (
	step = engine.Step[int, int]
	item = engine.Item[int]
)

type failer interface {
	Helper()
	Fatalf(format string, args ...any)
}

// A pair is the engine and the model, driven by the same choices. It is also the
// engine's host.
type pair struct {
	engine.Host[int] // nil: the model needs only the methods below

	t       failer
	choices []byte
	script  []plan // steps that come before any are chosen
	eng     *engine.Machine[int, int]
	model   model
	now     engine.Time
	events  int
	stopped bool

	gens      []uint64       // of every task started
	tasks     []int          // what the step in progress has done to them
	serials   map[int]uint64 // of events, when last postponed
	abandoned []uint64
}

func (p *pair) Clock() engine.Time       { return p.now }
func (p *pair) TimeoutChanged(string)    {}
func (p *pair) CancelTask(t engine.Task) { p.tasks = append(p.tasks, -1-slices.Index(p.gens, t.Gen)) }

func (p *pair) StartTask(t engine.Task, _ source.Source[int], _ uintptr) any {
	p.gens = append(p.gens, t.Gen)
	p.tasks = append(p.tasks, len(p.gens))
	return nil
}

func (p *pair) Reclaim() (serial uint64, ok bool) {
	ok = len(p.abandoned) > 0
	if ok {
		serial, p.abandoned = p.abandoned[0], p.abandoned[1:]
	}
	return serial, ok
}

func (p *pair) choose(n int) (choice int) {
	if len(p.choices) > 0 {
		choice, p.choices = int(p.choices[0])%n, p.choices[1:]
	}
	return choice
}

func pick[T any](p *pair, from ...T) T { return from[p.choose(len(from))] }

func (p *pair) event() int {
	p.events++
	return p.events
}

func (p *pair) same(what string, engine, model any) {
	if !reflect.DeepEqual(engine, model) && fmt.Sprint(engine) != fmt.Sprint(model) { // nil is empty
		p.t.Helper()
		p.t.Fatalf("%s:\nengine %+v\n model %+v", what, engine, model)
	}
}

func newPair(t failer, choices []byte) *pair {
	return &pair{t: t, choices: choices, eng: new(engine.Machine[int, int]), serials: map[int]uint64{}}
}

func compare(t failer, choices []byte) {
	p := newPair(t, choices)
	m := &p.model
	m.enters, m.limit, p.now = p.choose(2) == 1, pick(p, 0, 1, 3, 6), pick(p, 0, -time.Hour, time.Hour)
	p.eng.Reset(p, engine.Config[int]{HasOnEnter: m.enters, MaxPostponed: m.limit})

	first := p.plan(false)
	if first.verb == transition {
		m.state = first.to
	}
	m.from, m.entering = m.state, m.enters
	p.check(p.eng.Start(p.build(first, p.eng.Entry(), nil)), m.apply(first, 0, p.now))

	for !p.stopped && len(p.choices) > 0 {
		p.now += pick[engine.Time](p, 0, 0, 0, 1, 2)
		entering := p.eng.Entering()
		p.same("Entering", entering, m.entering)
		p.same("Busy", p.eng.Busy(), m.busy())
		switch {
		case entering:
			entry, from := p.eng.BeginEnter()
			p.same("from", from, m.from)
			plan := p.plan(false)
			m.entering = false
			var out engine.Outcome[int]
			p.eng.Apply(p.build(plan, entry, nil), nil, nil, &out)
			p.check(out, m.apply(plan, 0, p.now))
		case m.busy():
			it, _ := p.eng.Next()
			p.handle(it, m.next())
		default:
			p.atRest()
		}
	}
	p.compareLeftovers()
}

func (p *pair) compareLeftovers() {
	var left []int
	for it, ok := p.eng.Leftover(); ok; it, ok = p.eng.Leftover() {
		left = append(left, it.Event)
	}
	p.same("Leftover", left, slices.Concat(p.model.postponed, p.model.pending))
}

// These are cases that random choices seldom reach.
func TestTheEngineAgreesWithTheModelInCorners(t *testing.T) {
	arming := func(kind engine.Kind, after engine.Time) plan {
		return plan{actions: []action{{op: arm, kind: kind, after: after, event: 100 + int(after)}}}
	}
	send := func(p *pair, steps ...plan) {
		p.script = steps
		for range steps {
			event := p.event()
			p.handle(item{Event: event}, event)
		}
	}
	for name, run := range map[string]func(*pair){
		"a state timeout moved earlier": func(p *pair) { send(p, arming(engine.OfState, 5), arming(engine.OfState, 2)) },
		"a state timeout moved to a tie": func(p *pair) {
			send(p, arming(engine.OfState, 2), arming(engine.Named, 5), arming(engine.OfState, 5))
		},
		"a state timeout moved by a tick": func(p *pair) {
			send(p, arming(engine.OfState, 5), arming(engine.Every, 1))
			p.now, p.script = 1, []plan{arming(engine.OfState, 5)}
			it, _ := p.eng.Due(p.now)
			p.handle(it, p.model.due(p.now))
		},
		"a stop after an eviction": func(p *pair) {
			wait := plan{verb: postpone}
			send(p, wait, wait, wait)
			p.abandoned, p.model.abandoned = []uint64{p.serials[2]}, []int{2}
			send(p, wait, plan{verb: stop})
		},
	} {
		t.Run(name, func(t *testing.T) {
			p := newPair(t, nil)
			p.model.limit = 3
			p.eng.Reset(p, engine.Config[int]{MaxPostponed: p.model.limit})
			run(p)
			p.compareLeftovers()
		})
	}
}

// atRest does one of the things that a driver may.
func (p *pair) atRest() {
	m := &p.model
	switch n := p.choose(16); {
	case n < 7:
		event := p.event()
		p.handle(item{Event: event}, event)
	case n < 10:
		it, _ := p.eng.Due(p.now)
		p.handle(it, m.due(p.now))
	case n == 10 && len(m.timers) > 0:
		t := pick(p, m.timers...)
		it, _ := p.eng.Expire(t.Kind, t.Name, 0)
		p.handle(it, m.expire(t))
	case n == 11 && len(p.gens) > 0:
		id := 1 + p.choose(len(p.gens))
		p.eng.Finished(p.gens[id-1])
		m.jobs = slices.DeleteFunc(m.jobs, func(j job) bool { return j.id == id })
	case (n == 12 || n == 13) && len(m.postponed) > 0:
		event := pick(p, m.postponed...)
		p.abandoned = append(p.abandoned, p.serials[event]) // perhaps again, which must be harmless
		if !slices.Contains(m.abandoned, event) {
			m.abandoned = append(m.abandoned, event)
		}
	case n == 14:
		p.eng.Trim()
		p.same("Lean", p.eng.Lean(), len(m.postponed)+len(m.timers)+len(m.jobs) == 0)
	case n == 15:
		var s engine.Snapshot[int, int]
		p.eng.Save(&s)
		p.eng.Restore(&s)
		m.abandoned = nil // the serials that the host has are stale now
		for it := range p.eng.Held() {
			p.serials[it.Event] = it.Serial
		}
	}
	if !p.stopped {
		p.compareState()
	}
}

// handle takes the short ways where it can, as the live runtime does, or not.
func (p *pair) handle(it item, event int) {
	p.same("the next event", it.Event, event)
	if event == 0 {
		return
	}
	if p.model.tick != nil {
		event = p.event() // ticks repeat, and the model tells events apart by value
		it.Event = event
	}
	turn, plan := p.eng.Offer(nil), p.plan(true) //nolint:staticcheck // there is no sender
	s := p.build(plan, turn.Entry(), &turn)
	var out engine.Outcome[int]
	if first := p.eng.Deadline(); p.choose(3) == 2 || !p.eng.Kept(s) && !p.eng.Extended(s) {
		p.eng.Apply(s, &it, nil, &out)
	} else if p.eng.Deadline() < first {
		p.t.Fatalf("a short way has brought the deadline forward, and no driver will set an alarm for it")
	}
	p.serials[event] = out.Serial
	p.check(out, p.model.apply(plan, event, p.now))
}

func (p *pair) plan(hand bool) (s plan) {
	if len(p.script) > 0 {
		s, p.script = p.script[0], p.script[1:]
		return s
	}
	verbs := []verb{keep, keep, keep, keep, keep, transition}
	if hand {
		verbs = append(verbs, keep, keep, postpone, postpone, postpone, postpone, postpone, postponeInto, reenter)
	}
	s = plan{verb: pick(p, verbs...), to: p.choose(3)}
	if p.choose(256) == 200 {
		s.verb = pick(p, stop, fail, unhandled)
		if !hand {
			s.verb = min(s.verb, fail)
		}
	}
	for range pick(p, 0, 0, 1, 1, 1, 2, 5) {
		a := action{op: pick(p, arm, arm, arm, arm, then, disarm, startTask, cancelTask), event: p.event()}
		switch a.op {
		case arm:
			a.kind = pick(p, engine.OfState, engine.OfState, engine.OfQuiet, engine.Named, engine.Named, engine.Every)
			a.after = pick[engine.Time](p, 1, 2, 3, 5, 8, 8, 20, 0, -1, math.MaxInt64)
			if a.kind == engine.Every {
				a.after = max(a.after, 1)
			}
		case disarm, startTask:
			a.kind = pick(p, engine.OfState, engine.Named)
		case cancelTask:
			a.kind = engine.Named
		}
		if a.kind >= engine.Named {
			a.name = pick(p, "", "a", "b", "c", "d")
		}
		s.actions = append(s.actions, a)
	}
	return s
}

var errPlanned = errors.New("planned")

// build makes the Step of a plan, and now and then others that it throws away.
func (p *pair) build(plan plan, e engine.Entry[int, int], turn *engine.Turn[int, int]) (s step) {
	p.same("the callback's state", e.State(), p.eng.State())
	switch plan.verb {
	case keep:
		s = pick(p, e.Keep(), e.Keep(), step{})
	case transition:
		s = e.Transition(plan.to)
	case stop:
		s = e.Stop()
	case fail:
		s = e.Fail(errPlanned)
	case postpone:
		s = turn.Postpone()
	case postponeInto:
		s = turn.PostponeInto(plan.to)
	case reenter:
		s = turn.Reenter()
	case unhandled:
		s = turn.Unhandled()
	}
	for _, a := range plan.actions {
		before := s
		switch a.op {
		case then:
			s = s.Then(a.event)
		case arm:
			s = s.Arm(a.kind, a.name, a.after, a.event)
		case disarm:
			s = s.Disarm(a.kind, a.name)
		case startTask:
			s = s.StartTask(a.kind, a.name, source.Source[int]{}, 0)
		case cancelTask:
			s = s.CancelTask(a.name)
		}
		if p.choose(8) == 7 {
			before.Then(-1).Arm(engine.OfState, "", 1, -1)
		}
	}
	return s
}

func (p *pair) check(out engine.Outcome[int], want effects) {
	got := effects{Changed: out.Changed, Stopped: out.Stopped, Failed: out.Reason != nil, Postponed: out.Serial != 0, Tasks: p.tasks}
	if out.Dropped != nil {
		got.Dropped = out.Dropped.Event
	}
	p.same("the step's effects", got, want)
	p.tasks, p.stopped = nil, out.Stopped
	if !p.stopped {
		p.compareState()
	}
}

func (p *pair) compareState() {
	m, timers := &p.model, p.model.byExpiry()
	p.same("State", p.eng.State(), m.state)
	p.same("counts", [3]int{p.eng.Postponed(), p.eng.TimerCount(), p.eng.TaskCount()}, [3]int{len(m.postponed), len(timers), len(m.jobs)})
	armed := p.eng.Timers(nil, len(timers))
	for i := range armed {
		armed[i].Gen = 0 // the model has only their order
	}
	p.same("Timers", armed, timers)
	p.same("Deadline", p.eng.Deadline(), append(timers, timer{Deadline: engine.Never})[0].Deadline)
	var held, live, jobs []int
	for it := range p.eng.Held() {
		held = append(held, it.Event)
	}
	p.same("Held", held, slices.Concat(m.postponed, m.pending))
	for i, gen := range p.gens {
		if p.eng.Live(gen) {
			live = append(live, i+1)
		}
	}
	for _, j := range m.jobs {
		jobs = append(jobs, j.id)
	}
	p.same("live tasks", live, jobs)
}

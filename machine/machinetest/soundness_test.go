package machinetest_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/heddle-go/heddle/machine"
	"github.com/heddle-go/heddle/machine/machinetest"
)

// These tests are of things that a live machine can do, which a search must
// either try or say that it has left out.

// exploreState explores a machine that stays in one state, and calls touch on it.
func exploreState[S comparable](state S, touch func(S)) machinetest.Report {
	return machinetest.Explore(machinetest.Model[S, int, int]{Events: []int{0}, Spec: func() machine.Spec[S, int, int] {
		return machine.New(state, 0, func(_ *int, m machine.Turn[S, int], _ int) machine.Step[S, int] {
			touch(m.State())
			return m.Keep()
		})
	}})
}

func TestAChangeToWhatAStatePointsToIsFoundAtAnyDepth(t *testing.T) {
	type session struct {
		hook  func()
		flag  bool
		names map[string]int
		next  *session
	}
	type holder struct{ s *session }
	type outer struct {
		_     string // so that the pointer is not the first field
		inner [1]any
	}
	fresh := func() *session { return &session{hook: func() {}, names: map[string]int{}, next: new(session)} }
	for name, change := range map[string]func(*session){
		"nothing":           func(*session) {},
		"a field":           func(s *session) { s.flag = true },
		"there and back":    func(s *session) { s.flag = !s.flag },
		"a map":             func(s *session) { s.names["a"] = 1 },
		"a further pointer": func(s *session) { s.next.flag = true },
	} {
		for shape, r := range map[string]machinetest.Report{
			"pointer": exploreState(fresh(), change),
			"struct":  exploreState(holder{fresh()}, func(h holder) { change(h.s) }),
			"array":   exploreState([1]*session{fresh()}, func(a [1]*session) { change(a[0]) }),
			"nested":  exploreState(outer{inner: [1]any{holder{fresh()}}}, func(o outer) { change(o.inner[0].(holder).s) }),
		} {
			t.Run(name+" in a "+shape, func(t *testing.T) {
				if name == "nothing" {
					passes(t, r, 1)
				} else {
					fails(t, r, machinetest.ErrUnexplorable)
				}
			})
		}
	}
	fails(t, exploreState(make(chan int, 1), func(ch chan int) {
		select {
		case ch <- 1:
		default:
		}
	}), machinetest.ErrUnexplorable)
}

func TestAChangeToAStateThroughTheDataIsFound(t *testing.T) {
	type state struct{ limit *int }
	for _, initial := range []bool{true, false} {
		for _, increment := range []int{0, 1} {
			r := machinetest.Explore(machinetest.Model[state, *int, int]{Events: []int{increment}, Spec: func() machine.Spec[state, *int, int] {
				limit := new(int)
				s := machine.New(state{}, limit, func(data **int, m machine.Turn[state, int], n int) machine.Step[state, int] {
					**data = min(**data+n, 3)
					return m.Transition(state{limit})
				})
				if initial {
					s.State = state{limit}
				}
				return s
			}})
			if increment != 0 {
				fails(t, r, machinetest.ErrUnexplorable)
			} else if r.Failure != nil || !r.Complete {
				t.Errorf("with no change: %v", r)
			}
		}
	}
}

// dropping returns a model whose data counts the events that OnDrop gets, and
// whose invariant is that there are fewer than limit.
func dropping(limit int, h handler, events ...string) model {
	s := newSpec(h)
	s.OnDrop = func(n *int, _ string) { *n++ }
	return model{Spec: func() spec { return s }, Events: events, Invariant: below(limit)}
}

// replays checks that both kinds of Replay bring the data to want.
func replays(t *testing.T, m model, moves []machinetest.Move, want int) {
	t.Helper()
	equal(t, *machinetest.Replay(t, m.Spec(), moves).Data(), want)
	s := system{Nodes: 1, Stops: m.Stops, Kills: m.Kills, Backlog: m.Backlog,
		Spec: func(int, []ref) spec { return m.Spec() }, Events: func(int) []string { return m.Events }}
	if m.Emits != nil {
		s.Emits = func(_ int, state, task string) []string { return m.Emits(state, task) }
	}
	nodes, err := s.Replay(moves)
	equal(t, err, nil)
	equal(t, *nodes[0].Data, want)
}

func TestWhatACancelledTaskEmitsGoesToOnDrop(t *testing.T) {
	for name, c := range map[string]struct {
		start, cancel func(m turn) step
		last          string
	}{
		"by leaving": {func(m turn) step { return m.Transition("b").StateTask(idle) },
			func(m turn) step { return m.Transition("c") }, "emit conn from cancelled state task"},
		"by name": {func(m turn) step { return m.Transition("b").NamedTask("dial", idle) },
			func(m turn) step { return m.Transition("c").CancelTask("dial") }, `emit conn from cancelled task "dial"`},
		"by another": {func(m turn) step { return m.Transition("b").NamedTask("dial", idle) },
			func(m turn) step { return m.Transition("c").NamedTask("dial", idle) }, `emit conn from cancelled task "dial"`},
		"by a stop": {func(m turn) step { return m.Transition("b").StateTask(idle) },
			turn.Stop, "emit conn from cancelled state task, waiting behind that"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSpec(func(_ *int, m turn, ev string) step {
				switch m.State() + " " + ev {
				case "a next":
					return c.start(m)
				case "b next":
					return c.cancel(m)
				}
				return m.Keep()
			})
			s.OnDrop = func(leaked *int, ev string) {
				if ev == "conn" {
					*leaked++
				}
			}
			m := model{Spec: func() spec { return s }, Events: []string{"next"}, Invariant: below(1)}
			m.Emits = func(state, _ string) []string { return map[string][]string{"b": {"conn"}}[state] }
			r := machinetest.Explore(m)
			fails(t, r, errBoom, "send next", "send next", c.last)
			replays(t, m, r.Failure.Moves, 1)

			// An OnDrop that counts does not make the search endless.
			m.Invariant = below(3)
			r = machinetest.Explore(m)
			if r.Failure != nil || !r.Complete {
				t.Error(r)
			}
			mentions(t, r, "left out: more than 2 events for OnDrop")
			m.Backlog = 3
			fails(t, machinetest.Explore(m), errBoom, "send next", "send next", c.last, c.last, c.last)

			m.Walks, m.Backlog, m.Invariant = 100, 0, below(1)
			fails(t, machinetest.Explore(m), errBoom, "send next", "send next", c.last)
		})
	}
}

func stopsWhenQuiet(_ *int, m turn, ev string) step {
	if ev == "quiet" {
		return m.Stop()
	}
	return m.Keep().EventTimeout(time.Minute, "quiet")
}

func TestAnAcceptedEventMayWaitBehindAStop(t *testing.T) {
	m := dropping(1, stopsWhenQuiet, "job")
	r := machinetest.Explore(m)
	fails(t, r, errBoom, "send job", "expire quiet (event timeout)", "send job, waiting behind that")
	mentions(t, r.Failure, "drop job")
	replays(t, m, r.Failure.Moves, 1)

	t.Run("but no more than the mailbox holds", func(t *testing.T) {
		m := dropping(2, stopsWhenQuiet, "job")
		if machinetest.Explore(m).Failure == nil {
			t.Error("two events never waited")
		}
		s := m.Spec()
		s.Mailbox = 1
		m.Spec = func() spec { return s }
		passes(t, machinetest.Explore(m), 4)
	})
	t.Run("and an OnDrop that changes nothing adds no state", func(t *testing.T) {
		s := newSpec(stopsWhenQuiet)
		s.OnDrop = func(*int, string) {}
		passes(t, machinetest.Explore(model{Spec: func() spec { return s }, Events: []string{"job", "other"}}), 3)
	})
}

func TestAMessageMayWaitBehindAStop(t *testing.T) {
	s := wire("xy")
	sender := s.Spec
	s.Spec = func(i int, peers []ref) spec {
		if i == 0 {
			return sender(i, peers)
		}
		return dropping(1, func(_ *int, m turn, _ string) step { return m.Stop() }).Spec()
	}
	s.Invariant = func(nodes []node) error { return below(1)("", nodes[1].Data) }
	r := machinetest.ExploreSystem(s)
	fails(t, r, errBoom, "node 1: deliver x from node 0", "node 1: deliver y from node 0, waiting behind that")
	_, err := s.Replay(r.Failure.Moves)
	equal(t, err, errBoom)

	s.Invariant = func(nodes []node) error { return below(2)("", nodes[1].Data) }
	passes(t, machinetest.ExploreSystem(s), 3)
}

func TestOthersMayFillTheMailboxAheadOfASendToSelf(t *testing.T) {
	s := newSpec(func(lost *int, m turn, ev string) step {
		if m.State() == "a" && m.Self().TrySend("next") != nil {
			*lost++
		}
		return m.Transition("b")
	})
	m := model{Spec: func() spec { return s }, Events: []string{"go"}, Invariant: below(1)}
	passes(t, machinetest.Explore(m), 3)
	s.Mailbox = 8
	r := machinetest.Explore(m)
	fails(t, r, errBoom, "send go, with the mailbox full")
	replays(t, m, r.Failure.Moves, 1)
}

func TestAStopFromOutsideIsTriedOrSaidToBeLeftOut(t *testing.T) {
	s := newSpec(func(_ *int, m turn, ev string) step { return m.Transition(ev) })
	s.OnStop = func(_ *int, ctx context.Context, state string, _ error) {
		if state == "b" && ctx.Err() == nil || state == "c" && ctx.Err() != nil {
			panic(errBoom)
		}
	}
	m := model{Spec: func() spec { return s }, Events: []string{"b", "c"}}
	r := machinetest.Explore(m)
	passes(t, r, 3)
	mentions(t, r, "set Stops and Kills")

	m.Stops = true
	fails(t, machinetest.Explore(m), errBoom, "shutdown", "send b, waiting behind that")
	m.Stops, m.Kills = false, true
	r = machinetest.Explore(m)
	fails(t, r, errBoom, "send c", "kill")
	_, err := machinetest.Replay(t, s, r.Failure.Moves).Stopped()
	equal(t, errors.Is(err, machine.ErrKilled), true)

	m.Stops, m.Events = true, []string{"d"}
	r = machinetest.Explore(m)
	passes(t, r, 4)
	equal(t, r.Omitted, nil)
}

func TestEventsLostBehindAnIdleTimeoutAreSaidToBeLeftOutWithNoOnDrop(t *testing.T) {
	omitted := func(whenIdle func(turn) step) []string {
		return machinetest.Explore(newModel(func(_ *int, m turn, ev string) step {
			if ev == "idle" {
				return whenIdle(m)
			}
			return m.Keep().EventTimeout(time.Minute, "idle")
		}, "job")).Omitted
	}
	mentions(t, omitted(turn.Stop), "return StopIfIdle, or set OnDrop")
	equal(t, omitted(turn.StopIfIdle), nil)
}

func TestASubscriptionInAnEventCanBeExploredAndReplayed(t *testing.T) {
	type joined struct{ news machine.Source[any] }
	topic := machine.NewTopic[string](1)
	s := machine.New("a", 0, func(_ *int, m machine.Turn[string, any], ev any) machine.Step[string, any] {
		if ev, ok := ev.(joined); ok {
			return m.Keep().RunNamed("room", ev.news)
		}
		return m.Fail(errBoom)
	})
	r := machinetest.Explore(machinetest.Model[string, int, any]{
		Spec:   func() machine.Spec[string, int, any] { return s },
		Events: []any{joined{machine.Subscribe(topic, func(v string, _ int, _ bool) any { return v })}},
		Emits:  func(_, _ string) []any { return []any{"hello"} },
	})
	if r.Failure == nil || !errors.Is(r.Failure.Err, errBoom) {
		t.Fatalf("want %v, got %v", errBoom, r)
	}
	d := machinetest.Replay(t, s, r.Failure.Moves[:1])
	topic.Publish("hello")
	d.Advance(0)
	_, err := d.Stopped()
	equal(t, err, errBoom)
}

type closeFunc func() error

func (f closeFunc) Close() error { return f() }

func TestAResourceThatCannotBeCopiedIsRefusedWithAdviceThatCanBeFollowed(t *testing.T) {
	r := machinetest.Explore(newModel(func(_ *int, m turn, _ string) step {
		return m.Keep().Own(closeFunc(func() error { return nil }))
	}, "open"))
	fails(t, r, machinetest.ErrUnexplorable, "send open")
	mentions(t, r, "give Own a machinetest.Conn")
}

func TestAStopFromOutsideExcusesNoPostponedEvent(t *testing.T) {
	m := limited(newModel(gate, "work", "open", "jammed"), 2)
	m.Stops, m.Kills = true, true
	fails(t, machinetest.Explore(m), machinetest.ErrNeverHandled, "send work", "send jammed")
}

func TestASearchSaysThatTimeStoodStill(t *testing.T) {
	type data struct {
		since time.Time
		unix  int64
		late  bool
	}
	for name, c := range map[string]struct {
		look     func(d *data, now time.Time)
		complete bool
	}{
		"noting the time":    {func(d *data, now time.Time) { d.since, d.unix = now, now.Unix() }, true},
		"acting on the time": {func(d *data, now time.Time) { d.late = now.Sub(d.since) > time.Hour }, false},
		"failing in time": {func(d *data, now time.Time) {
			if now.Sub(d.since) > time.Hour {
				panic("late")
			}
		}, false},
	} {
		r := machinetest.Explore(machinetest.Model[int, data, int]{Events: []int{0}, Spec: func() machine.Spec[int, data, int] {
			s := machine.New(0, data{}, func(d *data, m machine.Turn[int, int], _ int) machine.Step[int, int] {
				c.look(d, m.Now())
				return m.Keep()
			})
			s.Init = func(d *data, m machine.Entry[int, int]) machine.Step[int, int] {
				d.since = m.Now()
				return m.Keep()
			}
			return s
		}})
		if r.Failure != nil || r.Complete != c.complete || len(r.Omitted) != 1 {
			t.Errorf("%s: %v", name, r)
		}
	}
}

func TestASearchSaysThatTasksEmittedNothing(t *testing.T) {
	m := newModel(func(_ *int, m turn, _ string) step { return m.Keep().NamedTask("t", idle) }, "x")
	equal(t, machinetest.Explore(m).Omitted, []string{"what tasks emit (set Emits)"})
	m.Emits = func(string, string) []string { return nil }
	equal(t, machinetest.Explore(m).Omitted, nil)
}

func TestAFailureWithAnUnprintableValueIsPrinted(t *testing.T) {
	loop := map[int]any{}
	for i := range 100 {
		loop[i] = loop
	}
	r := machinetest.Explore(machinetest.Model[int, any, any]{Events: []any{slices.Repeat([]int{1}, 10_000)}, Spec: func() machine.Spec[int, any, any] {
		return machine.New[int, any](0, loop, func(*any, machine.Turn[int, any], any) machine.Step[int, any] { panic(loop) })
	}})
	if text := fmt.Sprint(r); r.Failure == nil || len(text) > 50_000 {
		t.Errorf("%d bytes: %.200s", len(text), text)
	}
}

package machinetest_test

import (
	"context"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/heddle-go/heddle/internal/testonly/conformance"
	"github.com/heddle-go/heddle/machine"
	"github.com/heddle-go/heddle/machine/machinetest"
)

// session has a task and a timeout at each of two levels, with the same event.
// Its data counts the calls of OnExit, up to three.
func session() spec {
	s := machine.New("up", 0, func(_ *int, m turn, ev string) step {
		switch m.State() + " " + ev {
		case "ready work":
			return m.Transition("busy")
		case "busy slow", "busy done":
			return m.Transition("ready")
		case "up slow", "up lost":
			return m.Transition("down")
		case "up work", "down work":
			return m.Keep()
		}
		return m.Unhandled()
	})
	s.Hierarchy = machine.NewHierarchy(map[string][]string{"up": {"ready", "busy"}})
	s.OnEnter = func(_ *int, m entry, _ string) step {
		switch m.State() {
		case "up":
			return m.Keep().StateTask(idle).StateTimeout(time.Hour, "slow")
		case "busy":
			return m.Keep().StateTask(idle).StateTimeout(time.Second, "slow")
		}
		return m.Keep()
	}
	s.OnExit = func(exits *int, _ context.Context, _ string) { *exits = min(*exits+1, 3) }
	return s
}

func TestTheDriverReproducesXStatesTraces(t *testing.T) {
	epoch := time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC)
	for _, s := range conformance.NestedMachines(t) {
		t.Run(s.Name, func(t *testing.T) {
			var d *machinetest.Driver[string, struct{}, string]
			s.Play(t, conformance.Player{
				Start:   func(spec conformance.NestedSpec) { d = machinetest.NewDriver(t, spec) },
				Send:    func(ev string) { d.Send(ev) },
				Advance: func(by time.Duration) { d.Advance(by) },
				Elapsed: func() time.Duration {
					if d == nil {
						return 0
					}
					return d.Now().Sub(epoch)
				},
				Leaf:      func() string { return d.State() },
				TaskCount: func() int { return len(d.Tasks()) },
			})
			equal(t, strings.Join(slices.Sorted(slices.Values(d.TaskStates())), " "), strings.Join(s.Script[len(s.Script)-1].Tasks, " "))
		})
	}
}

func TestADriverShowsTheWholePath(t *testing.T) {
	d := machinetest.NewDriver(t, session())
	d.Send("work")
	equal(t, [][]string{d.Path(), d.TaskStates()}, [][]string{{"up", "busy"}, {"up", "busy"}})
	d.Advance(time.Second)
	d.EmitIn("busy", "done")
	d.EmitIn("up", "lost")
	d.Stop()
	transcribes(t, d, `
0s     start in up/ready
0s     enter up
0s       start state task of up
0s     enter up/ready
0s     up/ready: send work -> up/busy
0s       exit up/ready
0s     enter up/busy
0s       start state task of busy
1s     up/busy: timeout slow -> up/ready
1s       exit up/busy
1s       cancel state task of busy
1s     enter up/ready
1s     drop done
1s     up/ready: emit lost, answered by up -> down
1s       exit up/ready
1s       exit up
1s       cancel state task of up
1s     enter down
1s       exit down
1s     stop
`)
}

func TestASearchTriesTheTimeoutsAndTasksOfEveryLevel(t *testing.T) {
	emits := map[string][]string{"up": {"lost"}, "busy": {"done"}}
	m := model{Spec: session, Events: []string{"work"}, Emits: func(state, _ string) []string { return emits[state] }}
	r := machinetest.Explore(m)
	passes(t, r, 7)
	equal(t, r.Pairs[1], machinetest.Pair{State: "up/busy", Event: "done", Handled: true})

	m.Invariant = func(state string, exits *int) error {
		if state == "down" && *exits == 3 {
			return errBoom
		}
		return nil
	}
	emits["up"] = nil
	r = machinetest.Explore(m)
	fails(t, r, errBoom, "send work", "expire slow (state timeout of up)")
	equal(t, machinetest.Replay(t, session(), r.Failure.Moves).State(), "down")
	byHand := []machinetest.Move{{Event: "work"}, {Kind: machinetest.Expire, Event: "slow", In: "busy"}}
	equal(t, machinetest.Replay(t, session(), byHand).State(), "ready")

	emits["up"] = []string{"done"}
	r = machinetest.Explore(m)
	fails(t, r, machine.ErrUnhandled, "emit done from state task of up")
	mentions(t, r.Failure, "up/ready 0, timeouts {\"slow\"}, state task of up")
}

func TestAPanicInOnExitIsFound(t *testing.T) {
	s := session()
	s.OnExit = func(_ *int, _ context.Context, state string) {
		if state == "down" {
			panic(errBoom)
		}
	}
	m := model{Spec: func() spec { return s }, Stops: true}
	fails(t, machinetest.Explore(m), errBoom, "expire slow (state timeout of up)", "shutdown")
}

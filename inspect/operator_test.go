package inspect_test

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"runtime"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/heddle-go/heddle/inspect"
	"github.com/heddle-go/heddle/machine"
	"github.com/heddle-go/heddle/machine/machinetest"
	"github.com/heddle-go/heddle/supervisor"
	"github.com/heddle-go/heddle/task"
	"github.com/heddle-go/heddle/worker"
)

// These tests ask what an operator would: where it hangs, who is to blame, and
// which machines are in some state.

func (p *program) wantIn(text string, wants ...string) {
	p.Helper()
	for _, want := range wants {
		if !strings.Contains(text, want) {
			p.Errorf("no %q in:\n%s", want, text)
		}
	}
}

// blockInHelper blocks on the line that it stores.
//
//go:noinline
func (p *program) blockInHelper(line *int) {
	_, _, here, _ := runtime.Caller(0)
	*line = here + 2
	<-p.release
}

// The inspector finds a goroutine by the arguments in a dump, which no document
// promises. This test fails if a new Go stops printing them.
func TestAHangLeadsToItsLine(t *testing.T) {
	for name, hang := range map[string]func(p *program, block func()){
		"a handler": func(p *program, block func()) {
			p.send(p.start("m"), do(func(m turn) step { block(); return m.Keep() }))
		},
		"an Inline handler": func(p *program, block func()) {
			m := p.start("m", func(s *spec) { s.On = machine.Inline })
			synctest.Wait()
			go p.send(m, do(func(m turn) step { block(); return m.Keep() }))
		},
		"a machine's task": func(p *program, block func()) {
			p.send(p.start("m"), do(func(m turn) step {
				return m.Keep().StateTask(func(context.Context, func(any) bool) { block() })
			}), goTo{"next"})
		},
		"a task": func(p *program, block func()) {
			s := p.scope()
			s.Go(func(context.Context) error { block(); return nil })
			synctest.Wait()
			s.Cancel("enough")
		},
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, func(p *program) {
				var line int
				hang(p, func() { p.blockInHelper(&line) })
				synctest.Wait()
				where := fmt.Sprintf("operator_test.go:%d)", line)
				p.wantIn(inspect.Text(p.root), "\n    at inspect_test.(*program).blockInHelper (", where)
				first, _, _ := strings.Cut(p.get("/stack.txt?id="+p.tree("").Trouble[0].Node.ID).Body.String(), "\n")
				p.wantIn(first, "blockInHelper", where)
			})
		})
	}
}

// callWith is an event whose callback makes a call, which to handles with ev.
func callWith(context func(turn) context.Context, to puppet, ev any) do {
	return func(m turn) step {
		ctx, cancel := mergedWith(context(m), m.Context())
		defer cancel()
		_, _ = machine.Call(ctx, to, func(machine.Reply[int]) any { return ev })
		return m.Keep()
	}
}

// mergedWith returns ctx, ending with other too but with none of its values.
func mergedWith(ctx, other context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(ctx)
	context.AfterFunc(other, cancel)
	return ctx, cancel
}

func background(turn) context.Context { return context.Background() }

func TestTheEndOfAChainOfWaitsIsRankedFirst(t *testing.T) {
	t.Run("calls with another context", func(t *testing.T) {
		inBubble(t, func(p *program) {
			api, cache, disk := p.start("api"), p.start("cache"), p.start("disk")
			p.send(api, callWith(background, cache, callWith(background, disk, p.hang())))
			synctest.Wait()
			p.wantTrouble("stuck-callback disk", "stuck-callback cache", "stuck-callback api")
		})
	})
	t.Run("a reply that is put off", func(t *testing.T) {
		inBubble(t, func(p *program) {
			api, pool := p.start("api"), p.start("pool")
			p.send(api, callWith(turn.Context, pool, ping{}))
			synctest.Wait()
			p.wantTrouble("unanswered-call pool", "stuck-callback api")
		})
	})
	t.Run("a deadlock", func(t *testing.T) {
		inBubble(t, func(p *program) {
			api, a, b := p.start("api"), p.start("a"), p.start("b")
			p.send(a, callWith(background, b, callWith(background, a, ping{})))
			synctest.Wait()
			p.send(api, callWith(background, a, ping{}))
			synctest.Wait()
			p.wantTrouble("stuck-callback a", "stuck-callback b", "stuck-callback api")
			p.wantIn(p.tree("").Trouble[0].Detail, "waits on b (Call), in a deadlock")
		})
	})
}

func TestTasksShowWhomTheyWaitOn(t *testing.T) {
	inBubble(t, func(p *program) {
		disk := p.start("disk", func(s *spec) { s.Mailbox = 2 })
		p.send(disk, p.hang())
		request := func(machine.Reply[int]) any { return ping{} }
		for _, wait := range []func(context.Context) error{
			func(ctx context.Context) error { _, err := machine.Call(ctx, disk, request); return err },
			func(ctx context.Context) error { _, err := machine.Ask(ctx, disk, request).Await(ctx); return err },
			func(ctx context.Context) error { return disk.Send(ctx, ping{}) },
		} {
			synctest.Wait()
			p.root.Go(wait)
		}
		synctest.Wait()
		p.wantIn(inspect.Text(p.root), "waits on disk (Call)", "waits on disk (Await)", "waits on disk (Send)")
		if waiters := p.find("disk").Machine.Waiters; len(waiters) != 3 || waiters[0].Kind != "task" {
			t.Errorf("disk holds up %+v", waiters)
		}
	})
}

func TestTasksShowTheirWaitsForAStopOrAnAnswer(t *testing.T) {
	inBubble(t, func(p *program) {
		disk := p.start("disk")
		p.send(disk, p.hang())
		synctest.Wait()
		p.root.Go(disk.Stop)
		p.root.Go(func(ctx context.Context) error { _, err := disk.State(ctx); return err })
		synctest.Wait()
		p.wantIn(inspect.Text(p.root), "waits on disk (Wait)", "waits on disk (a request)")
	})
}

func TestWorkerTasksShowWhomTheyWaitOn(t *testing.T) {
	inBubble(t, func(p *program) {
		pool, err := worker.Start(p.root, worker.Config{Workers: 1})
		p.must(err)
		disk := p.start("disk")
		p.send(disk, p.hang())
		called := worker.Spawn(p.root, pool.At(0), func(w *worker.Task) (int, error) {
			return worker.Call(w.Context(), w, disk, func(machine.Reply[int]) any { return ping{} })
		})
		worker.Go(p.root, pool.At(0), func(w *worker.Task) error {
			_, err := worker.Await(p.root.Context(), w, called)
			return err
		})
		synctest.Wait()
		p.wantIn(inspect.Text(p.root), "waits on disk (Call)", "waits on inspect_test.TestWorkerTasksShowWhomTheyWaitOn.func1.1 (Await)")
	})
}

func TestAMachineThatHoldsAWorkerIsRankedAboveThoseBehindIt(t *testing.T) {
	inBubble(t, func(p *program) {
		pool, err := worker.Start(p.root, worker.Config{Workers: 1})
		p.must(err)
		pin := func(s *spec) { s.On = pool.At(0) }
		behind, holder := p.start("behind", pin), p.start("holder", pin)
		p.send(holder, p.hang())
		synctest.Wait()
		p.send(behind, ping{})
		p.wantTrouble("stuck-callback holder", "stuck-callback behind")
		p.wantIn(p.tree("").Trouble[1].Detail, "waits for its worker")
	})
}

func TestAStateCountLeadsToExactlyThoseMachines(t *testing.T) {
	inBubble(t, func(p *program) {
		states := []string{"Paid", "Unpaid", "Unpaid", "a", "b", "c", "d", "e", "f", ""}
		for _, scope := range []*task.Scope{p.root, p.scope()} {
			for i := range 100 {
				p.startIn(scope, fmt.Sprint("order-", i), func(s *spec) { s.State = states[i%10] })
			}
		}
		p.start("invoice", func(s *spec) { s.State = "Paid" })
		doc := p.tree("")
		for total, group := range map[int]tally{10: doc.Root.Children[0].Group, 20: doc.Labels[0]} {
			for _, state := range []string{"Paid", ""} {
				found := p.tree("in=" + url.QueryEscape(p.tallyID(group)) + "&state=" + state).Search.Total
				if found != total {
					t.Errorf("%d are in %q, want %d", found, state, total)
				}
			}
		}
		p.wantIn(inspect.Text(p.root), "20 Unpaid, 10 , 10 Paid, 10 a, 10 b, 10 c, 10 d, 10 e, 10 f")
		if found := p.tree("q=order+state:paid").Search.Total; found != 20 {
			t.Errorf("state:paid finds %d", found)
		}
	})
}

// tallyID finds the id of a tally by its count.
func (p *program) tallyID(t tally) string {
	type withID struct {
		ID    string
		Count int
	}
	var doc struct {
		Labels []withID
		Root   struct{ Children []struct{ Group withID } }
	}
	p.decode("/tree.json", &doc)
	all := append(doc.Labels, doc.Root.Children[0].Group)
	return all[slices.IndexFunc(all, func(other withID) bool { return other.Count == t.Count })].ID
}

func TestPostponedEventsAndTimersAreListedByType(t *testing.T) {
	inBubble(t, func(p *program) {
		postpone := do(turn.Postpone)
		p.send(p.start("gate"), hold{}, postpone, hold{}, do(func(m turn) step { return m.Keep().StateTimeout(time.Hour, ping{}) }))
		synctest.Wait()
		p.wantIn(p.get("/tree.json?id="+p.find("gate").ID).Body.String(),
			`"postponedTypes":[{"type":"inspect_test.hold","count":2},{"type":"inspect_test.do","count":1}]`,
			`"timers":[{"kind":"state","event":"inspect_test.ping","in":3600}]`)
	})
}

var connection = machine.NewHierarchy(map[string][]string{"Connected": {"Ready", "Sending"}})

func TestKeyedGroupsTopicsAndNestedStatesAreShown(t *testing.T) {
	inBubble(t, func(p *program) {
		news := machine.NewTopic[string](4)
		rooms := machine.NewKeyed(p.root, func(string) spec {
			s := puppetSpec("room")
			s.State, s.Hierarchy = "Connected", connection
			return s
		})
		subscribe := do(func(m turn) step {
			return m.Keep().RunNamed("news", machine.Subscribe(news, func(string, int, bool) any { return ping{} }))
		})
		p.send(rooms.Ref("tea"), subscribe)
		p.send(rooms.Ref("jazz"), subscribe, goTo{"Sending"})
		synctest.Wait()
		jazz, _ := rooms.Lookup("jazz")
		p.must(jazz.Suspend(p.Context()))
		for range 6 {
			news.Publish("x")
			synctest.Wait()
		}

		p.wantIn(p.text(), "2 keys, 1 Connected/Ready, 1 Connected/Sending", "machine room jazz: Connected/Sending for",
			"reads Topic[string], lag 6", "! lagging-subscriber: ")
		p.wantIn(p.get("/tree.json?id="+p.find("jazz").ID).Body.String(),
			`"subscribers":2,"lag":6`, `{"state":"Connected/Sending","name":"Sending","parent":"Connected"}`)
		if found := p.tree("state=Connected").Search.Total; found != 2 {
			t.Errorf("a parent state finds %d machines", found)
		}
	})
}

func TestASelectionIsFollowedThroughARestart(t *testing.T) {
	inBubble(t, func(p *program) {
		name := machine.NewName[any]("link")
		p.supervise("top", machine.Supervised("link", func() spec {
			s := puppetSpec("")
			s.Name = name
			return s
		}))
		p.start("twin")
		p.start("twin")
		var doc struct{ Selected struct{ ID, Follow string } }
		p.decode("/tree.json?id="+p.find("link").ID, &doc)
		before := doc.Selected

		p.send(name, "crash")
		time.Sleep(time.Second)
		after := p.tree("id=" + before.ID + "&follow=" + before.Follow).Selected
		if after.ID == before.ID || after.Machine.Phase != "running" {
			t.Errorf("after the restart, the selection is %+v", after)
		}
		if text := p.get("/tree.json?id=" + p.find("twin").ID).Body.String(); strings.Contains(text, `"follow"`) {
			t.Error("one of two machines with the same label has a successor")
		}
	})
}

// failsAfter is a child that runs for each of those times in turn, and fails.
func failsAfter(id string, err error, runs ...time.Duration) supervisor.Child {
	return supervisor.Func(id, func(ctx context.Context) error {
		if len(runs) == 0 {
			return wait(ctx)
		}
		run := runs[0]
		runs = runs[1:]
		_ = task.Sleep(ctx, run)
		return err
	})
}

func TestOneCrashAfterARecoveryIsNoRestartLoop(t *testing.T) {
	inBubble(t, func(p *program) {
		p.supervise("top", failsAfter("tail", errors.New("boom"), time.Second, time.Second, time.Second, time.Minute))
		time.Sleep(5 * time.Second)
		p.wantTrouble("restart-loop tail")
		time.Sleep(time.Minute)
		p.wantIn(p.text(), "4 restarts")
		p.wantTrouble()
	})
}

func TestUnlikeUnhandledEventsGetAnAlertEach(t *testing.T) {
	inBubble(t, func(p *program) {
		var children []supervisor.Child
		for i, ev := range []any{dialed{}, hello{}} {
			d := machinetest.NewDriver(t, puppetSpec(""))
			d.Send(ev)
			_, unhandled := d.Stopped()
			children = append(children, failsAfter(fmt.Sprint("job-", i), unhandled, time.Second, time.Second, time.Second))
		}
		p.supervise("top", children...)
		time.Sleep(5 * time.Second)
		p.wantTrouble("restart-loop job-0", "restart-loop job-1")
		p.wantIn(p.tree("").Trouble[1].Detail, `unhandled event: inspect_test.hello in state "idle"`)
	})
}

func TestAKeyIsShownUnlessTheLabelHasItAsAWord(t *testing.T) {
	inBubble(t, func(p *program) {
		rooms := machine.NewKeyed(p.root, func(string) spec { return puppetSpec("room 12") })
		for _, key := range []string{"o", "1", "12"} {
			p.send(rooms.Ref(key), ping{})
		}
		synctest.Wait()
		p.wantIn(inspect.Text(p.root), "machine room 12 o:", "machine room 12 1:", "machine room 12:")
	})
}

func TestUnlikeErrorsGetAnAlertEach(t *testing.T) {
	inBubble(t, func(p *program) {
		var children []supervisor.Child
		for i, text := range []string{"dial 10.0.0.1: refused", "dial 10.0.0.22: refused", "disk full", "status 403", "status 503"} {
			children = append(children, failsAfter(fmt.Sprint("job-", i), errors.New(text), time.Second, time.Second, time.Second))
		}
		p.supervise("top", children...)
		time.Sleep(5 * time.Second)
		p.wantTrouble("restart-loop job-0", "restart-loop job-2", "restart-loop job-3", "restart-loop job-4")
	})
}

package inspect_test

import (
	"context"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/heddle-go/heddle/inspect"
	"github.com/heddle-go/heddle/machine"
	"github.com/heddle-go/heddle/task"
)

func callTo(to puppet) do {
	return func(m turn) step {
		_, _ = machine.Call(m.Context(), to, func(machine.Reply[int]) any { return ping{} })
		return m.Keep()
	}
}

func takes(d time.Duration) do {
	return func(m turn) step {
		_ = task.Sleep(m.Context(), d)
		return m.Keep()
	}
}

// feed sends ev to m at every interval.
func (p *program) feed(m puppet, every time.Duration, ev any) {
	p.root.Go(func(ctx context.Context) error {
		for task.Sleep(ctx, every) == nil && m.Send(ctx, ev) == nil {
		}
		return nil
	})
}

func TestFirstRequestFindsStuckCallbackAheadOfItsVictims(t *testing.T) {
	inBubble(t, func(p *program) {
		p.start("well")
		api, disk := p.start("api"), p.start("disk")
		p.send(disk, p.hang())
		p.send(api, callTo(disk))
		synctest.Wait()

		start := time.Now()
		p.wantTrouble("stuck-callback disk", "stuck-callback api")
		if took := time.Since(start); took != 250*time.Millisecond {
			t.Errorf("the first request took %v", took)
		}
		kids := p.tree("").Root.Children
		if kids[0].Label != "disk" || kids[2].Label != "well" {
			t.Errorf("trouble is not first: %+v", kids)
		}
		if w := kids[1].Machine.Waits; len(w) != 1 || w[0].ID != kids[0].ID || w[0].Op != "Call" {
			t.Errorf("api waits on %+v", w)
		}
		if w := kids[0].Machine.Waiters; len(w) != 1 || w[0].ID != kids[1].ID {
			t.Errorf("disk holds up %+v", w)
		}

		time.Sleep(time.Minute)
		p.wantText(p.tree("").Trouble[0].Detail, "no callback has returned for at least 1m1s, in idle")
	})
}

func TestCallbackStuckOnAMutexIsNotWaitedFor(t *testing.T) {
	p := newProgram(t)
	p.handler = inspect.Handler(p.root, inspect.Payloads(), inspect.Patience(time.Millisecond))
	var mu sync.Mutex
	mu.Lock()
	defer mu.Unlock()
	entered := make(chan struct{})
	p.send(p.start("locked"), do(func(m turn) step {
		close(entered)
		mu.Lock()
		defer mu.Unlock()
		return m.Keep()
	}))
	<-entered
	p.wantTrouble("stuck-callback locked")
	if got := p.tree("id=" + p.find("locked").ID).Selected; got.Data != "" || got.DataError == "" {
		t.Errorf("data = %q, with error %q", got.Data, got.DataError)
	}
}

func TestIdleProgramIsAnsweredAtOnce(t *testing.T) {
	inBubble(t, func(p *program) {
		p.start("idle")
		p.root.Go(func(ctx context.Context) error { return task.Sleep(ctx, time.Hour) })
		synctest.Wait()
		start := time.Now()
		if p.wantTrouble(); time.Since(start) != 0 {
			t.Errorf("it took %v", time.Since(start))
		}
	})
}

func TestBusyProgramThatKeepsUpIsNoTrouble(t *testing.T) {
	inBubble(t, func(p *program) {
		steady, draining := p.start("steady"), p.start("draining")
		for range 500 {
			p.send(steady, takes(7*time.Millisecond))
			p.send(draining, takes(7*time.Millisecond))
		}
		p.feed(steady, 7*time.Millisecond, takes(7*time.Millisecond))
		time.Sleep(time.Millisecond)
		for range 10 {
			p.wantTrouble()
			time.Sleep(333 * time.Millisecond)
		}
	})
}

func TestTroubleClearsWhenTheCallbackReturns(t *testing.T) {
	inBubble(t, func(p *program) {
		p.send(p.start("slow"), takes(time.Second))
		p.wantTrouble("stuck-callback slow")
		time.Sleep(time.Second)
		p.wantTrouble()
	})
}

func TestPatienceSetsWhatCountsAsStuck(t *testing.T) {
	inBubble(t, func(p *program) {
		p.handler = inspect.Handler(p.root, inspect.Patience(2*time.Second))
		m := p.start("slow")
		p.send(m, takes(time.Second))
		p.wantTrouble()
		p.send(m, p.hang())
		p.wantTrouble("stuck-callback slow")
	})
}

func TestFirstRequestFindsGrowingMailbox(t *testing.T) {
	inBubble(t, func(p *program) {
		p.feed(p.start("slow"), 3*time.Millisecond, takes(7*time.Millisecond))
		time.Sleep(time.Minute)
		p.wantTrouble("growing-mailbox slow")
	})
}

func TestFirstRequestFindsFullMailbox(t *testing.T) {
	inBubble(t, func(p *program) {
		m := p.start("narrow", func(s *spec) { s.Mailbox = 2 })
		p.must(m.Suspend(p.Context()))
		p.feed(m, time.Millisecond, ping{})
		time.Sleep(time.Second)
		p.wantTrouble("full-mailbox narrow")
	})
}

func TestMailboxFullAtTwoDistantRequestsIsWatchedAfresh(t *testing.T) {
	inBubble(t, func(p *program) {
		m := p.start("narrow", func(s *spec) { s.Mailbox = 1 })
		p.must(m.Suspend(p.Context()))
		p.send(m, ping{})
		p.wantTrouble("full-mailbox narrow")
		p.must(m.Resume(p.Context()))
		time.Sleep(time.Hour)

		p.must(m.Suspend(p.Context()))
		p.send(m, ping{})
		p.wantText(p.tree("").Trouble[0].Detail, "full at 1 for at least 250ms, with 0 senders waiting")
		time.Sleep(time.Hour - 250*time.Millisecond)
		p.wantText(p.tree("").Trouble[0].Detail, "full at 1 for at least 1h0m0s, with 0 senders waiting")
	})
}

func TestPostponedEventsBecomeTroubleWithAge(t *testing.T) {
	inBubble(t, func(p *program) {
		m := p.start("gate")
		p.send(m, hold{})
		time.Sleep(4 * time.Second)
		p.wantTrouble()
		p.send(m, goTo{"still shut"}) // being postponed again makes it no younger
		time.Sleep(2 * time.Second)
		p.wantTrouble("old-postponed gate")
		p.handler = inspect.Handler(p.root, inspect.PostponedFor(time.Minute))
		p.wantTrouble()
	})
}

func TestAgeOfPostponedEventsStartsAfreshOnceTheyAreHandled(t *testing.T) {
	inBubble(t, func(p *program) {
		m := p.start("gate")
		p.send(m, do(func(m turn) step {
			if m.State() == "idle" {
				return m.Postpone()
			}
			return m.Keep().NamedTimeout("tick", time.Hour, ping{})
		}), goTo{"open"})
		time.Sleep(time.Minute)
		p.send(m, hold{})
		synctest.Wait()
		p.wantTrouble()
	})
}

func (p *program) deaf(context.Context) error {
	<-p.release
	return nil
}

func TestFirstRequestFindsIgnoredCancellations(t *testing.T) {
	inBubble(t, func(p *program) {
		s := p.scope(task.Label("batch"))
		s.Go(p.deaf)
		s.Go(func(ctx context.Context) error { // winds down in good time
			<-ctx.Done()
			time.Sleep(100 * time.Millisecond)
			return nil
		})
		p.send(p.start("link"), do(func(m turn) step {
			return m.Keep().NamedTask("dial", func(context.Context, func(any) bool) { <-p.release })
		}), do(func(m turn) step { return m.Keep().CancelTask("dial") }))
		s.Cancel("enough")
		synctest.Wait()
		p.wantTrouble("ignored-cancellation dial", "ignored-cancellation inspect_test.(*program).deaf")
	})
}

func TestLoserOfARaceIsNamedByItsOwnFunction(t *testing.T) {
	inBubble(t, func(p *program) {
		p.root.Go(func(ctx context.Context) error {
			_, err := task.First(ctx, p.deafMirror, func(context.Context) (int, error) { return 1, nil })
			return err
		})
		synctest.Wait()
		p.wantTrouble("ignored-cancellation inspect_test.(*program).deafMirror")
	})
}

func (p *program) deafMirror(ctx context.Context) (int, error) { return 0, p.deaf(ctx) }

func TestItemsAreNamedByTheirOwnFunction(t *testing.T) {
	inBubble(t, func(p *program) {
		one := slices.Values([]int{1})
		p.root.Go(func(ctx context.Context) error { return task.Each(ctx, one, 1, waitForEach) })
		p.root.Go(func(ctx context.Context) error {
			for range task.Stream(ctx, one, 1, waitForStream) {
			}
			return nil
		})
		synctest.Wait()
		for _, name := range []string{"waitForEach", "waitForStream"} {
			if text := inspect.Text(p.root); !strings.Contains(text, "task inspect_test."+name) {
				t.Errorf("no %s in\n%s", name, text)
			}
		}
	})
}

func waitForEach(ctx context.Context, _ int) error          { return wait(ctx) }
func waitForStream(ctx context.Context, _ int) (int, error) { return 0, wait(ctx) }

func TestBodyThatIgnoresCancellationIsTrouble(t *testing.T) {
	inBubble(t, func(p *program) {
		p.root.Go(func(ctx context.Context) error {
			return task.Run(ctx, func(s *task.Scope) error {
				s.Cancel("enough")
				return p.deaf(ctx)
			}, task.Label("import"))
		})
		synctest.Wait()
		p.wantTrouble("ignored-cancellation import")
	})
}

func TestHungShutdownNamesTheService(t *testing.T) {
	inBubble(t, func(p *program) {
		p.root.Service(p.deaf)
		go func() { _ = p.root.Close() }()
		synctest.Wait()
		if text := inspect.Text(p.root); !strings.HasPrefix(text, "! ignored-cancellation: app > inspect_test.(*program).deaf: ") {
			t.Error(text)
		}
	})
}

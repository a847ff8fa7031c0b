package inspect_test

import (
	"context"
	"log/slog"
	"runtime/pprof"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/heddle-go/heddle/inspect"
	"github.com/heddle-go/heddle/machine"
	"github.com/heddle-go/heddle/machine/machinetest"
	"github.com/heddle-go/heddle/task"
)

func withoutTime(_ []string, a slog.Attr) slog.Attr {
	if a.Key == slog.TimeKey {
		return slog.Attr{}
	}
	return a
}

func newLog(level slog.Level) (*strings.Builder, *slog.Logger) {
	log := new(strings.Builder)
	return log, slog.New(slog.NewTextHandler(log, &slog.HandlerOptions{Level: level, ReplaceAttr: withoutTime}))
}

func TestTraceIsInheritedAndTellsTheWholeStory(t *testing.T) {
	log, logger := newLog(slog.LevelDebug)
	inBubble(t, func(p *program) {
		m := p.startIn(p.scope(), "door", func(s *spec) {
			s.OnEnter = func(_ *string, m machine.Entry[string, any], _ string) step {
				if m.State() == "ajar" {
					return m.Transition("open")
				}
				return m.Keep()
			}
		})
		p.send(m, hold{}, goTo{"ajar"})
		p.must(m.Stop(p.Context()))
		p.wantText(log.String(), `
level=DEBUG msg=event machine=door state=idle event=inspect_test.hold replayed=false
level=DEBUG msg="event postponed" machine=door state=idle event=inspect_test.hold
level=DEBUG msg=event machine=door state=idle event=inspect_test.goTo replayed=false
level=INFO msg=transition machine=door from=idle to=ajar event=inspect_test.goTo
level=INFO msg=transition machine=door from=ajar to=open
level=DEBUG msg=event machine=door state=open event=inspect_test.hold replayed=true
level=DEBUG msg="event postponed" machine=door state=open event=inspect_test.hold
level=WARN msg="event dropped" machine=door state=open event=inspect_test.hold
level=INFO msg="machine stopped" machine=door`)
	}, inspect.Trace(logger))
}

func TestTraceMachineSwitchesOnAndOffMidMailbox(t *testing.T) {
	inBubble(t, func(p *program) {
		log, logger := newLog(slog.LevelDebug)
		m, stop := p.start("door"), func() {}
		p.must(m.Suspend(p.Context()))
		p.send(m, ping{},
			do(func(m turn) step { stop = inspect.TraceMachine(m.Process(), logger); return m.Keep() }),
			ping{},
			do(func(m turn) step { stop(); stop(); return m.Keep() }),
			goTo{"shut"})
		p.must(m.Resume(p.Context()))
		p.send(p.start("other"), goTo{"open"})
		synctest.Wait()
		p.wantText(log.String(), `
level=DEBUG msg=event machine=door state=idle event=inspect_test.ping replayed=false
level=DEBUG msg=event machine=door state=idle event=inspect_test.do replayed=false`)
	})
}

// labelsOf returns the labels in the goroutine profile of whoever is in function.
func labelsOf(p *program, function string) string {
	synctest.Wait()
	var profile strings.Builder
	p.must(pprof.Lookup("goroutine").WriteTo(&profile, 1))
	for record := range strings.SplitSeq(profile.String(), "\n\n") {
		if strings.Contains(record, function+"+") {
			_, labels, _ := strings.Cut(record, "# labels: ")
			labels, _, _ = strings.Cut(labels, "\n")
			return labels
		}
	}
	return "no such goroutine"
}

func TestAMachineThatTracesItselfCanStillBeTested(t *testing.T) {
	d := machinetest.NewDriver(t, puppetSpec("door"))
	d.Send(do(func(m turn) step {
		inspect.TraceMachine(m.Process(), nil)()
		return m.Keep()
	}))
	if stopped, err := d.Stopped(); stopped {
		t.Error(err)
	}
}

func TestProfileLabelsNameTasksServicesAndEvents(t *testing.T) {
	inBubble(t, func(p *program) {
		p.root.Go(wait)
		p.root.Service(p.deaf)
		p.send(p.start("disk"), p.hang())
		p.wantText(labelsOf(p, "inspect_test.wait"), `{"heddle.scope":"app", "heddle.task":"inspect_test.wait"}`)
		p.wantText(labelsOf(p, ".deaf"), `{"heddle.scope":"app", "heddle.task":"inspect_test.(*program).deaf"}`)
		p.wantText(labelsOf(p, "inspect_test.obey"), `{"heddle.event":"inspect_test.do", "heddle.machine":"disk", "heddle.state":"idle"}`)
	}, inspect.ProfileLabels())
}

func TestProfileLabelsAreRestoredOnABorrowedGoroutine(t *testing.T) {
	inBubble(t, func(p *program) {
		m := p.start("inline", func(s *spec) { s.On = machine.Inline })
		p.root.Go(func(ctx context.Context) error {
			_ = task.Run(ctx, func(s *task.Scope) error {
				s.Go(func(context.Context) error { return nil })
				return nil
			}, task.Label("nested"))
			p.must(m.Send(ctx, do(func(m turn) step { return m.Keep().Then(ping{}) })))
			return wait(ctx)
		})
		p.wantText(labelsOf(p, "inspect_test.wait"),
			`{"heddle.scope":"app", "heddle.task":"inspect_test.TestProfileLabelsAreRestoredOnABorrowedGoroutine.func1.2"}`)
	}, inspect.ProfileLabels())
}

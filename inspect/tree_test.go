package inspect_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/heddle-go/heddle/inspect"
	"github.com/heddle-go/heddle/machine"
	"github.com/heddle-go/heddle/supervisor"
	"github.com/heddle-go/heddle/worker"
)

func (p *program) supervise(label string, children ...supervisor.Child) *supervisor.Supervisor {
	sup, err := supervisor.Start(p.root, supervisor.Spec{
		Label: label, Children: children, Tolerance: supervisor.Tolerance{Restarts: 1000, Within: time.Second},
	})
	p.must(err)
	return sup
}

// crashes is a child that fails n times, a second apart, and then runs on.
func crashes(id string, n int) supervisor.Child {
	return supervisor.Func(id, func(ctx context.Context) error {
		if n--; n < 0 {
			return wait(ctx)
		}
		time.Sleep(time.Second)
		return errors.New("connection refused\nand more")
	})
}

func TestSupervisedMachinesAndSubtreesAreOneRowEach(t *testing.T) {
	inBubble(t, func(p *program) {
		name := machine.NewName[any]("link")
		p.supervise("top",
			supervisor.Supervised("net", supervisor.Spec{Strategy: supervisor.RestForOne, Children: []supervisor.Child{
				machine.Supervised("link", func() spec {
					s := puppetSpec("")
					s.Name = name
					return s
				}),
			}}),
			crashes("tail", 1))
		p.send(name, "hunter2")
		time.Sleep(2 * time.Second)
		p.wantText(p.text(), `
scope app
└─ supervisor top: one for one, 1 restart of children
   ├─ supervisor net: rest for one, 1 restart of children
   │  └─ machine link: idle for 2s, 1 restart, last error: machine: unhandled event: string in state "idle"
   └─ child tail: 1 restart, last error: connection refused`)
	})
}

func TestRestartLoopIsTroubleUntilTheChildSettles(t *testing.T) {
	log, logger := newLog(slog.LevelWarn)
	inBubble(t, func(p *program) {
		p.supervise("top", crashes("once", 1), crashes("often", 5))
		time.Sleep(6 * time.Second)
		p.wantTrouble("restart-loop often")
		p.wantText(p.tree("").Trouble[0].Detail, "5 restarts, the last 1s ago: connection refused")
		time.Sleep(time.Minute)
		p.wantTrouble()
	}, inspect.Trace(logger))
	if n := strings.Count(log.String(), `msg="child restarting" supervisor=top child=often reason="connection refused`); n != 5 {
		t.Errorf("%d restarts were traced:\n%s", n, log)
	}
}

func TestChildPastItsShutdownDeadlineIsTrouble(t *testing.T) {
	inBubble(t, func(p *program) {
		sup := p.supervise("top", supervisor.Func("deaf", p.deaf))
		if err := sup.Terminate(p.Context(), "deaf"); err == nil {
			t.Error("the child was not stuck")
		}
		p.wantTrouble("ignored-cancellation deaf")
	})
}

func TestWorkersShowTheirQueueAndRecentBusyShare(t *testing.T) {
	inBubble(t, func(p *program) {
		pool, err := worker.Start(p.root, worker.Config{Workers: 2, NoRescue: true})
		p.must(err)
		workers := func() string {
			var text []string
			for _, w := range p.tree("").Root.Children[0].Children {
				text = append(text, fmt.Sprint(w.Worker))
			}
			return strings.Join(text, " ")
		}
		time.Sleep(3 * time.Second)
		for range 3 {
			worker.Go(p.root, pool.At(1), func(w *worker.Task) error { return p.deaf(w.Context()) })
			synctest.Wait()
		}
		time.Sleep(time.Second)
		p.wantText(workers(), "{0 0} {2 0.25}")
		time.Sleep(time.Second)
		p.wantText(workers(), "{0 0} {2 1}")
	})
}

package machine_test

import (
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/heddle-go/heddle/internal/hook/exec"
	"github.com/heddle-go/heddle/internal/hook/source"
	"github.com/heddle-go/heddle/machine"
)

// A spout is a source that is pulled. It notes "open name" and "close name". A cue
// named "last" ends it.
type spout struct {
	s    *stage
	name string

	mu    sync.Mutex
	cues  []cue
	waker source.Waker
}

func (s *stage) spout(name string, cues ...cue) *spout { return &spout{s: s, name: name, cues: cues} }

func (p *spout) source() machine.Source[cue] { return machine.Source[cue](source.FromPuller[cue](p)) }
func (p *spout) Func() any                   { return plain }
func (p *spout) Close()                      { p.s.note("close %s", p.name) }

func (p *spout) Open(w source.Waker, _ exec.Runner) source.Feed[cue] {
	p.s.note("open %s", p.name)
	p.waker = w
	return p
}

func (p *spout) pour(cues ...cue) {
	p.mu.Lock()
	p.cues = append(p.cues, cues...)
	p.mu.Unlock()
	p.waker.Wake()
}

func (p *spout) Ready() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return len(p.cues) > 0
}

func (p *spout) Next() (c cue, r source.Result) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.cues) == 0 {
		return c, source.Empty
	}
	c, p.cues = p.cues[0], p.cues[1:]
	if c.name == "last" {
		return c, source.Last
	}
	return c, source.More
}

func TestASourceIsATaskWithNoGoroutine(t *testing.T) {
	staged(t, func(s *stage) {
		m, ofState, named := s.start(), s.spout("state", plain("1")), s.spout("named")
		s.step(m, func(m cueTurn) cueStep { return m.Keep().Run(ofState.source()).RunNamed("n", named.source()) })
		s.after(sec, "open state", "open named", "1@a")
		s.equal(machineGoroutines(), 0)
		s.equal(s.status(m).Tasks, 2)

		ofState.pour(cue{"2", func(m cueTurn) cueStep { return m.Keep().Then(plain("injected")) }}, plain("3"))
		s.expect("2@a", "injected@a", "3@a")
		s.step(m, goTo("b").act)
		ofState.pour(plain("too late"))
		named.pour(plain("4"), plain("last"), plain("too late"))
		s.expect("close state", "4@b", "close named", "last@b")
		s.equal(s.status(m).Tasks, 0)
	})
}

func TestAStepThatReplacesASourceTakesNothingMoreFromIt(t *testing.T) {
	staged(t, func(s *stage) {
		m, body := s.start(s.stopping), s.spout("body", plain("b"))
		header := s.spout("header", cue{"h", func(m cueTurn) cueStep { return m.Transition("b").Run(body.source()) }}, plain("unread"))
		s.step(m, func(m cueTurn) cueStep { return m.Keep().Run(header.source()) })
		s.is(m.Stop(s.ctx), nil)
		s.expect("open header", "h@a", "close header", "open body", "b@b", "close body", "stop")
		s.equal(header.Ready(), true)
	})
}

func TestABusySourceTakesNoRoomAndStarvesNobody(t *testing.T) {
	staged(t, func(s *stage) {
		slow := doing("", func(cueTurn) { time.Sleep(time.Millisecond) })
		m, flood := s.start(mailboxOf(1)), s.spout("flood", slices.Repeat([]cue{slow}, 1000)...)
		s.step(m, func(m cueTurn) cueStep {
			return m.Keep().Run(flood.source()).StateTimeout(time.Millisecond, plain("timeout"))
		})
		s.is(m.TrySend(plain("sent")), nil)
		s.after(200*time.Millisecond, "open flood", "sent@a", "timeout@a")
		s.equal(flood.Ready(), true)
		time.Sleep(sec)
		s.equal(s.status(m).Handled, uint64(1003))
	})
}

func TestASuspendedMachineIsNotPulledAndAReadySourceIsNotIdle(t *testing.T) {
	staged(t, func(s *stage) {
		m, p := s.start(s.stopping), s.spout("p")
		s.step(m, func(m cueTurn) cueStep { return m.Keep().Run(p.source()) })
		s.is(m.Suspend(s.ctx), nil)
		p.pour(cue{"1", cueTurn.StopIfIdle}, cue{"2", cueTurn.StopIfIdle})
		s.after(sec, "open p")
		s.is(m.Resume(s.ctx), nil)
		s.expect("1@a", "2@a", "close p", "stop")
	})
}

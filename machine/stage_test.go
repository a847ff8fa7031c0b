package machine_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/heddle-go/heddle/machine"
	"github.com/heddle-go/heddle/task"
)

// A cue is an event that carries its own handler, so that a test reads in the
// order in which things happen. With no handler it keeps the state.
type cue struct {
	name string
	act  func(m cueTurn) cueStep
}

type (
	cueTurn    = machine.Turn[string, cue]
	cueEntry   = machine.Entry[string, cue]
	cueStep    = machine.Step[string, cue]
	cueSpec    = machine.Spec[string, int, cue]
	cueMachine = machine.Machine[string, int, cue]
	cueRef     = machine.Ref[cue]
	cueReply   = machine.Reply[string]
)

var (
	errCue   = errors.New("planned failure")
	errLater = errors.New("later failure")
)

func plain(name string) cue { return cue{name: name} }

func goTo(state string) cue {
	return cue{"to " + state, func(m cueTurn) cueStep { return m.Transition(state) }}
}

// waitsFor is postponed in every state but one.
func waitsFor(state, name string) cue {
	return cue{name, func(m cueTurn) cueStep {
		if m.State() != state {
			return m.Postpone()
		}
		return m.Keep()
	}}
}

// doing runs fn and keeps the state.
func doing(name string, fn func(m cueTurn)) cue {
	return cue{name, func(m cueTurn) cueStep {
		fn(m)
		return m.Keep()
	}}
}

// echo is a call that is answered with its name.
func echo(name string) func(cueReply) cue {
	return func(r cueReply) cue { return doing(name, func(cueTurn) { r.Send(name) }) }
}

// ignored is a call that is handled and never answered.
func ignored(name string) func(cueReply) cue { return func(cueReply) cue { return plain(name) } }

// echoIn is echo, postponed until the machine is in that state.
func echoIn(state, name string) func(cueReply) cue {
	return func(r cueReply) cue {
		return cue{name, func(m cueTurn) cueStep {
			if m.State() != state {
				return m.Postpone()
			}
			r.Send(name)
			return m.Keep()
		}}
	}
}

// A stage is a scope in a bubble, and a journal of what its machines do.
type stage struct {
	t     *testing.T
	scope *task.Scope
	ctx   context.Context // outlives the scope
	on    machine.Executor

	mu      sync.Mutex
	journal []string
	log     strings.Builder
}

// staged runs test on Go's scheduler, and again Inline.
func staged(t *testing.T, test func(s *stage)) {
	t.Run("scheduler", func(t *testing.T) { stagedOn(t, nil, test) })
	t.Run("inline", func(t *testing.T) { stagedOn(t, machine.Inline, test) })
}

// stagedOn also fails if a goroutine outlives the scope, as any bubble does.
func stagedOn(t *testing.T, on machine.Executor, test func(s *stage)) {
	synctest.Test(t, func(t *testing.T) {
		s := &stage{t: t, ctx: t.Context(), on: on}
		s.scope = task.Open(s.ctx, task.Logger(slog.New(slog.NewTextHandler(s, nil))))
		defer func() {
			s.scope.Cancel("the test is over")
			_ = s.scope.Close() // a test that cares has closed it already
		}()
		test(s)
	})
}

func (s *stage) Write(line []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.log.Write(line)
}

func (s *stage) note(format string, args ...any) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.journal = append(s.journal, fmt.Sprintf(format, args...))
}

// spec describes a machine that starts in state "a", counts events in its data,
// and notes each as "name@state" or "drop name".
func (s *stage) spec(edits ...func(*cueSpec)) cueSpec {
	spec := machine.New("a", 0, func(handled *int, m cueTurn, c cue) cueStep {
		*handled++
		if c.name != "" {
			s.note("%s@%s", c.name, m.State())
		}
		if c.act == nil {
			return m.Keep()
		}
		return c.act(m)
	})
	spec.OnDrop = func(_ *int, c cue) { s.note("drop %s", c.name) }
	spec.On = s.on
	for _, edit := range edits {
		edit(&spec)
	}
	return spec
}

func (s *stage) start(edits ...func(*cueSpec)) *cueMachine {
	s.t.Helper()
	m, err := machine.Start(s.scope, s.spec(edits...))
	s.is(err, nil)
	return m
}

func unlinked(spec *cueSpec)                      { spec.Unlinked = true }
func trapping(spec *cueSpec)                      { spec.TrapExits = true }
func mailboxOf(n int) func(*cueSpec)              { return func(spec *cueSpec) { spec.Mailbox = n } }
func labelOf(label string) func(*cueSpec)         { return func(spec *cueSpec) { spec.Label = label } }
func holding(n *machine.Name[cue]) func(*cueSpec) { return func(spec *cueSpec) { spec.Name = n } }
func initWith(fn func(cueEntry) cueStep) func(*cueSpec) {
	return func(spec *cueSpec) { spec.Init = func(_ *int, m cueEntry) cueStep { return fn(m) } }
}

// entering notes enter calls as "from>to". fn may be nil.
func (s *stage) entering(fn func(m cueEntry) cueStep) func(*cueSpec) {
	return func(spec *cueSpec) {
		spec.OnEnter = func(_ *int, m cueEntry, from string) (step cueStep) {
			s.note("%s>%s", from, m.State())
			if fn != nil {
				step = fn(m)
			}
			return step
		}
	}
}

// stopping notes OnStop as "stop label".
func (s *stage) stopping(spec *cueSpec) {
	spec.OnStop = func(*int, context.Context, string, error) { s.note("%s", strings.TrimSpace("stop "+spec.Label)) }
}

func (s *stage) send(to cueRef, cues ...cue) {
	s.t.Helper()
	for _, c := range cues {
		s.is(to.Send(s.ctx, c), nil)
	}
}

// step has the machine take a step that leaves no trace in the journal. It never
// runs on the test's goroutine, so it may block.
func (s *stage) step(to cueRef, act func(m cueTurn) cueStep) {
	s.t.Helper()
	s.is(to.TrySend(cue{act: act}), nil)
	synctest.Wait()
}

// do is step for a function that keeps the state.
func (s *stage) do(to cueRef, fn func(m cueTurn)) {
	s.t.Helper()
	s.step(to, doing("", fn).act)
}

// hold keeps the machine inside a handler until release is called.
func (s *stage) hold(to cueRef) (release func()) {
	s.t.Helper()
	gate := make(chan struct{})
	s.do(to, func(cueTurn) {
		select {
		case <-gate:
		case <-time.After(1000 * time.Hour): // the test has failed before releasing it
		}
	})
	return func() {
		close(gate)
		synctest.Wait()
	}
}

// begin runs fn on a goroutine of its own, until everything is blocked.
func (s *stage) begin(fn func() error) *task.Future[struct{}] {
	defer synctest.Wait()
	return task.Detach(s.ctx, func(context.Context) (struct{}, error) { return struct{}{}, fn() })
}

func (s *stage) calling(to cueRef, request func(cueReply) cue) *task.Future[struct{}] {
	return s.begin(func() error { return errOf(machine.Call(s.ctx, to, request)) })
}

func errOf[T any](_ T, err error) error { return err }

type finishing interface{ Done() <-chan struct{} }

func finished(f finishing) bool {
	synctest.Wait()
	select {
	case <-f.Done():
		return true
	default:
		return false
	}
}

func (s *stage) unfinished(f finishing) {
	s.t.Helper()
	if finished(f) {
		s.t.Fatal("it has finished too soon")
	}
}

// ended checks that a future or a machine has finished, with no time passing,
// and that its error is all of want.
func (s *stage) ended(f finishing, want ...error) {
	s.t.Helper()
	_ = s.endedWith(f, want...) // it has been checked
}

// endedWith is ended that returns the error.
func (s *stage) endedWith(f finishing, want ...error) (err error) {
	s.t.Helper()
	if !finished(f) {
		s.t.Fatal("it has not finished")
	}
	switch f := f.(type) {
	case *task.Future[struct{}]:
		_, err = f.Await(s.ctx)
	case *task.Future[string]:
		_, err = f.Await(s.ctx)
	default:
		err = f.(machine.Process).Err()
	}
	s.is(err, want[0], want[1:]...)
	return err
}

func (s *stage) is(err, want error, also ...error) {
	s.t.Helper()
	for _, want := range append(also, want) {
		if !errors.Is(err, want) {
			s.t.Fatalf("the error is %v, want %v", err, want)
		}
	}
}

func (s *stage) equal(got, want any) {
	s.t.Helper()
	if got != want {
		s.t.Fatalf("got %+v, want %+v", got, want)
	}
}

func (s *stage) mentions(text any, words ...string) {
	s.t.Helper()
	for _, word := range words {
		if !strings.Contains(fmt.Sprint(text), word) {
			s.t.Fatalf("%q does not mention %q", text, word)
		}
	}
}

// noted returns the journal since it was last read, once everything is blocked.
func (s *stage) noted() (entries []string) {
	synctest.Wait()
	s.mu.Lock()
	defer s.mu.Unlock()
	entries, s.journal = s.journal, nil
	return entries
}

func (s *stage) expect(want ...string) {
	s.t.Helper()
	if got := s.noted(); !slices.Equal(got, want) {
		s.t.Fatalf("journal:\n got %q\nwant %q", got, want)
	}
}

// after lets time pass, and then checks the journal.
func (s *stage) after(d time.Duration, want ...string) {
	s.t.Helper()
	time.Sleep(d)
	s.expect(want...)
}

func (s *stage) logged() string {
	synctest.Wait()
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.log.String()
}

func (s *stage) status(p machine.Process) machine.Status {
	s.t.Helper()
	synctest.Wait()
	status, err := p.Status(s.ctx)
	s.is(err, nil)
	return status
}

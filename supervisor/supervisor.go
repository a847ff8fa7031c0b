package supervisor

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/heddle-go/heddle/abort"
	"github.com/heddle-go/heddle/internal/container/list"
	"github.com/heddle-go/heddle/internal/hook/owner"
	"github.com/heddle-go/heddle/internal/support/clock"
	"github.com/heddle-go/heddle/task"
)

// A Supervisor is the handle that [Start] returns. Its methods may be called
// from any goroutine, its own children's included.
type Supervisor struct {
	spec   Spec            // less its Children
	values context.Context // what children's contexts derive from
	host   *run            // the child of another supervisor that this one runs in, or nil

	cancelled <-chan struct{} // Done of the context given to Run, or nil

	scope   owner.Scope // nil unless it came from Start
	service owner.Service
	branch  owner.Branch

	booted chan struct{} // closed when the first children are all ready
	done   chan struct{}
	err    error       // set before done is closed
	failed atomic.Bool // err is set, and on its way to the scope

	mu sync.Mutex // guards all below, and every child, run and job

	children    list.List[*child] // in start order
	byID        map[string]*child
	significant int               // significant children that are running or due a restart
	strays      map[string][]*run // stuck runs, by the ID of the child that is or held them

	queue   list.List[*job]
	active  []*job     // only the last makes progress
	fresh   *run       // launched, and in need of a goroutine
	spare   *job       // a finished restart, for the next exit to use
	stamp   clock.Time // the time of the advance in progress, or 0 until it is needed
	history history
	pauses  list.List[*job] // restarts that are backing off
	ending  *ending         // nil until the supervisor begins to stop
}

// Run supervises spec's children until ctx ends, stops them, and returns nil
// if all stopped cleanly. It also returns nil after an auto shutdown.
//
// Otherwise its error holds whichever of these apply: a [*StartError] from the
// first start, [ErrTooManyRestarts], the errors that children returned as they
// were stopped, and a [*StuckError] for each child left behind.
func Run(ctx context.Context, spec Spec) error {
	spec.check()
	return supervise(ctx, spec, func() {})
}

// Supervised returns a child that is itself a supervisor. It is ready when all
// of its children are, and crashes with the error that [Run] would return. Each
// start begins afresh from spec, whose Label defaults to id. Its Shutdown is
// [Forever], since its children have deadlines of their own.
func Supervised(id string, spec Spec) Child {
	spec.Label = cmp.Or(spec.Label, id)
	spec.Children = slices.Clone(spec.Children)
	spec.check()
	return Child{ID: id, Shutdown: Forever, Run: func(ctx context.Context, ready func()) error {
		if host := runOf(ctx); host != nil {
			host.countSubtree(+1)
			defer host.countSubtree(-1)
		}
		return supervise(ctx, spec, ready)
	}}
}

func supervise(ctx context.Context, spec Spec, ready func()) error {
	s, err := newSupervisor(ctx, spec, owner.EnvOf(ctx))
	if err != nil || ctx.Err() != nil {
		return err
	}
	s.cancelled = ctx.Done()
	s.branch.Attach(ctx, (*member)(s))
	if s.boot(ctx) {
		ready()
	}
	select {
	case <-s.done:
	case <-ctx.Done():
		s.stop(context.Cause(ctx))
	}
	if s.host != nil {
		select {
		case <-s.done:
		case <-StopContext(ctx).Done(): // the host's deadline may have been brought forward
			s.stop(nil)
		}
	}
	<-s.done
	return s.err
}

// Start runs a supervisor as a service of s, and returns when every child is
// ready. The scope stops it once the scope's tasks are done. If it gives up, or
// leaves a stuck child behind, that is the scope's error.
//
// An error from Start does not fail the scope. It is a [*StartError], the
// scope's cancellation or [task.ErrEnded], and the children that did start have
// been stopped.
func Start(s *task.Scope, spec Spec) (*Supervisor, error) {
	spec.check()
	scope := owner.Of(s.Context())
	sup, err := newSupervisor(scope, spec, scope.Env())
	if err != nil {
		return nil, err
	}
	sup.scope = scope
	if err := scope.Adopt(&sup.service, (*member)(sup), false); err != nil {
		return nil, sup.labelled(err)
	}
	if sup.boot(scope) {
		return sup, nil
	}
	<-sup.done
	return nil, sup.err
}

func newSupervisor(ctx context.Context, spec Spec, env *owner.Env) (*Supervisor, error) {
	s := &Supervisor{
		spec: spec, values: context.WithoutCancel(ctx), host: runOf(ctx),
		booted: make(chan struct{}), done: make(chan struct{}),
		byID: make(map[string]*child, len(spec.Children)),
	}
	s.branch.Env = env
	s.spec.Children, s.spec.Tolerance = nil, spec.Tolerance.orDefault()
	for _, c := range spec.Children {
		if s.byID[c.ID] != nil {
			return nil, s.labelled(&StartError{c.ID, ErrAlreadyPresent})
		}
		s.enrol(c)
	}
	return s, nil
}

// boot starts the first children. If it reports false, s is stopping.
func (s *Supervisor) boot(ctx context.Context) bool {
	if err := abort.Check(ctx); err != nil {
		s.stop(err)
		return false
	}
	s.mu.Lock()
	if s.ending == nil {
		s.enqueue(&job{kind: booting})
	}
	s.proceed()

	select {
	case <-s.booted:
		return true
	case <-s.done:
		return closed(s.booted)
	case <-ctx.Done():
	}
	err := abort.Check(ctx)
	s.mu.Lock()
	defer s.proceed()
	if closed(s.booted) {
		return true
	}
	s.shutDown(nil, err)
	return false
}

// Children returns the status of every child, in start order. It never waits
// for a child to start or stop.
func (s *Supervisor) Children() []ChildStatus {
	s.mu.Lock()
	defer s.mu.Unlock()
	all := make([]ChildStatus, 0, len(s.byID))
	for e := range s.children.All() {
		if c := e.Value; !c.adding {
			all = append(all, ChildStatus{c.ID, c.running(), c.restarts, c.lastErr})
		}
	}
	return all
}

// Stop stops the children, last first, and then returns as [Supervisor.Wait]
// does. The context bounds only the wait. Given a child's context, Stop does
// not wait at all, since the supervisor will be waiting for that child.
func (s *Supervisor) Stop(ctx context.Context) error {
	s.stop(nil)
	if r := s.caller(ctx); r != nil && !r.returned.Load() {
		return nil
	}
	return s.Wait(ctx)
}

// Done returns a channel that is closed when the supervisor has ended.
func (s *Supervisor) Done() <-chan struct{} { return s.done }

// Err returns why the supervisor ended. It is nil until then, and after Stop or
// an auto shutdown, unless a child is stuck.
func (s *Supervisor) Err() error {
	if closed(s.done) {
		return s.err
	}
	return nil
}

// Wait returns [Supervisor.Err] once the supervisor has ended, or the
// cancellation of ctx if that comes first.
func (s *Supervisor) Wait(ctx context.Context) error {
	select {
	case <-s.done:
	case <-ctx.Done():
		if s.failed.Load() && errors.Is(context.Cause(ctx), s.err) {
			<-s.done // its end is what cancelled ctx
		} else if !closed(s.done) {
			return abort.Check(ctx)
		}
	}
	return s.err
}

func closed(ch <-chan struct{}) bool {
	select {
	case <-ch:
		return true
	default:
		return false
	}
}

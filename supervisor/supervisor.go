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
	"github.com/heddle-go/heddle/internal/hook/sched"
	"github.com/heddle-go/heddle/internal/support/clock"
	"github.com/heddle-go/heddle/task"
)

// A Supervisor is the handle that [Start] returns. Its methods may be called
// from any goroutine, its own children's included.
type Supervisor struct {
	// These are fixed before the first child starts.
	spec      Spec            // less its Children
	values    context.Context // what children's contexts derive from
	parentRun *run            // the child of another supervisor that this one runs in, or nil
	cancelled <-chan struct{} // Done of the context given to Run, or nil
	scope     owner.Scope     // nil unless it came from Start
	entry     owner.Service   // its place in scope
	branch    owner.Branch

	started chan struct{} // closed when the first children are all ready
	done    chan struct{} // closed when it has ended
	err     error         // set before done is closed
	failed  atomic.Bool   // err is set, and on its way to the scope

	// mu guards the fields below, and every child, run and job. Whenever it is
	// free, the jobs have gone as far as they can (job.go). A supervisor's is taken
	// before that of the supervisor above it. No code of the user's runs under it.
	mu sync.Mutex

	children       list.List[*child] // in start order
	byID           map[string]*child // the same children
	numSignificant int               // significant children that are running or due a restart
	stuckRuns      map[string][]*run // by the ID of the child that is, or whose subtree held, each

	queue      list.List[*job] // jobs that have not begun
	active     []*job          // jobs that have; only the last makes progress
	backingOff list.List[*job] // restarts that are waiting out their delay
	shutdown   *shutdown       // nil until the supervisor begins to stop
	history    history

	// These two are zero whenever mu is free.
	launched   *run       // in need of a goroutine
	advancedAt clock.Time // the time of the advance in progress, once it has been read

	freeJob *job // a finished restart, which the next one reuses; or nil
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
		if r := runOf(ctx); r != nil {
			r.countSubtree(+1)
			defer r.countSubtree(-1)
		}
		return supervise(ctx, spec, ready)
	}}
}

// supervise is Run, and calls ready when the first children are ready.
func supervise(ctx context.Context, spec Spec, ready func()) error {
	sched.Enter()
	s, err := newSupervisor(ctx, spec, owner.EnvOf(ctx))
	if err != nil || ctx.Err() != nil {
		return err
	}
	s.cancelled = ctx.Done()
	s.branch.Attach(ctx, (*member)(s))
	started := s.startChildren(ctx)
	if started {
		ready()
	}

	ended := s.awaitEnd(ctx.Done())
	if !ended {
		s.stop(context.Cause(ctx))
	}
	if s.parentRun != nil {
		// The deadline of the child that this runs in may be brought forward. It
		// is passed on when it comes.
		ended = s.awaitEnd(StopContext(ctx).Done())
		if !ended {
			s.stop(nil)
		}
	}
	s.awaitEnd(nil)
	return s.err
}

// awaitEnd waits until the supervisor has ended or giveUp, which may be nil, is
// closed. It reports whether the supervisor has ended.
func (s *Supervisor) awaitEnd(giveUp <-chan struct{}) bool {
	g := sched.Wait("waits for", s.who())
	select {
	case <-s.done:
	case <-giveUp:
	}
	g.Resume()
	return closed(s.done)
}

// who names the supervisor in a simulation.
func (s *Supervisor) who() sched.Who {
	return sched.Who{Kind: "supervisor", Label: s.spec.Label, ID: s, Owner: s.scope}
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
	sched.Enter()
	scope := owner.Of(s.Context())
	sup, err := newSupervisor(scope, spec, scope.Env())
	if err != nil {
		return nil, err
	}
	sup.scope = scope
	if err := scope.Adopt(&sup.entry, (*member)(sup), false); err != nil {
		return nil, sup.labelled(err)
	}
	started := sup.startChildren(scope)
	if started {
		return sup, nil
	}
	sup.awaitEnd(nil)
	return nil, sup.err
}

func newSupervisor(ctx context.Context, spec Spec, env *owner.Env) (*Supervisor, error) {
	s := &Supervisor{
		spec:      spec,
		values:    context.WithoutCancel(ctx),
		parentRun: runOf(ctx),
		started:   make(chan struct{}),
		done:      make(chan struct{}),
		byID:      make(map[string]*child, len(spec.Children)),
	}
	s.branch.Env = env
	s.spec.Children = nil
	s.spec.Tolerance = spec.Tolerance.orDefault()
	for _, c := range spec.Children {
		if s.byID[c.ID] != nil {
			return nil, s.labelled(&StartError{c.ID, ErrAlreadyPresent})
		}
		s.addChild(c)
	}
	return s, nil
}

// startChildren starts the first children, and waits until they are ready. If it
// reports false, s is stopping or has ended.
func (s *Supervisor) startChildren(ctx context.Context) (started bool) {
	if err := abort.Check(ctx); err != nil {
		s.stop(err)
		return false
	}
	s.update(func() {
		if s.shutdown == nil {
			s.enqueue(&job{kind: firstStartJob})
		}
	})

	g := sched.Wait("waits for the start of", s.who())
	select {
	case <-s.started:
	case <-s.done:
	case <-ctx.Done():
	}
	g.Resume()
	if closed(s.started) || closed(s.done) {
		return closed(s.started)
	}

	cause := abort.Check(ctx)
	s.update(func() {
		started = closed(s.started) // the last child may have got there first
		if !started {
			s.beginShutdown(nil, cause)
		}
	})
	return started
}

// Children returns the status of every child, in start order. It never waits
// for a child to start or stop.
func (s *Supervisor) Children() []ChildStatus {
	sched.Enter()
	s.mu.Lock()
	defer s.mu.Unlock()
	all := make([]ChildStatus, 0, len(s.byID))
	for e := range s.children.All() {
		if c := e.Value; !c.adding {
			all = append(all, ChildStatus{ID: c.ID, Running: c.running(), Restarts: c.restarts, LastErr: c.lastErr})
		}
	}
	return all
}

// Stop stops the children, last first, and then returns as [Supervisor.Wait]
// does. The context bounds only the wait. Given a child's context, Stop does
// not wait at all, since the supervisor will be waiting for that child.
func (s *Supervisor) Stop(ctx context.Context) error {
	sched.Yield("stops", s.who())
	s.stop(nil)
	if r := s.callerRun(ctx); r != nil && !r.returned.Load() {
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
	ended := s.awaitEnd(ctx.Done())
	if ended {
		return s.err
	}
	// A supervisor fails its scope just before it ends. If that is what cancelled
	// ctx, the caller wants the supervisor's error, not the cancellation.
	if s.failed.Load() && errors.Is(context.Cause(ctx), s.err) {
		s.awaitEnd(nil)
		return s.err
	}
	return abort.Check(ctx)
}

func closed(ch <-chan struct{}) bool {
	select {
	case <-ch:
		return true
	default:
		return false
	}
}

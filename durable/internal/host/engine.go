package host

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/heddle-go/heddle/abort"
	"github.com/heddle-go/heddle/durable/internal/cell"
	"github.com/heddle-go/heddle/durable/internal/format"
	"github.com/heddle-go/heddle/durable/internal/store"
	"github.com/heddle-go/heddle/internal/hook/observe"
	"github.com/heddle-go/heddle/internal/hook/owner"
	"github.com/heddle-go/heddle/internal/hook/sched"
	"github.com/heddle-go/heddle/machine"
	"github.com/heddle-go/heddle/task"
)

// Options are what the options of package durable set. Zero is the default.
type Options = struct {
	store.Config
	Resident   int
	IDWindow   time.Duration
	MaxBytes   int64
	AcceptLoss bool
	MustExist  bool
}

// The defaults of Options.
const (
	DefaultNamespace = "default"
	DefaultResident  = 1 << 14
	DefaultIDWindow  = 24 * time.Hour
)

// Configure applies a list of durable.Option.
func Configure[O ~func(*C), C ~Options](opts []O) Options {
	var c C
	for _, set := range opts {
		set(&c)
	}
	return Options(c)
}

// A Handle has the same underlying type as durable.Engine, so that durable and its
// sibling packages can convert a pointer to the one into a pointer to the other.
type Handle struct {
	store.Config
	engine *Engine
}

// Engine returns what h stands for.
func (h *Handle) Engine() *Engine { return h.engine }

// An Engine is an open backend and the hosts that run on it. It is a service of its
// scope, and stops in this order:
//
//  1. hosting ends. The hosts finish the steps in hand, and give up their partitions.
//  2. life ends. Whatever still waits for the backend fails, and the backend closes.
//  3. The calls that are still open fail.
type Engine struct {
	options  Options
	backend  store.Backend
	info     store.Info
	log      *slog.Logger
	observer observe.DurableObserver    // or nil
	calls    atomic.Pointer[cell.Calls] // set before Start returns; the backend may look sooner

	life    context.Context // has the scope's values
	fail    context.CancelCauseFunc
	hosting context.Context

	reads   *batcher[*store.Read]
	polls   *batcher[*poll]
	sends   queue[*store.Write]
	commits queue[*store.Write]
	retries queue[*store.Write] // of commits that were busy; nil unless there can be statements
	unsent  unsent

	readFailureLogged atomic.Int64 // when, in seconds

	running sched.WaitGroup // the hosts

	// mu guards hosts, and orders the start of a host and the end of hosting.
	mu    sync.RWMutex
	hosts map[string][]*host // by kind
}

var (
	errClosed = fmt.Errorf("the engine has closed: %w", machine.ErrStopped)

	// ErrEnded is for using an engine whose scope has ended.
	ErrEnded = fmt.Errorf("durable: %w: %w", errClosed, task.ErrEnded)
)

// These name this package's goroutines, and what they wait for, in a simulation.
var (
	engineWho  = sched.Who{Kind: "durable engine"}
	storageWho = sched.Who{Kind: "storage", ID: new(int)}
)

// Start opens a backend as a service of s. An error in opening is returned, and does
// not fail the scope.
func Start(s *task.Scope, options Options, open store.Opener) (*Handle, error) {
	if s == nil {
		panic("durable: an engine needs a scope")
	}
	options.Namespace = cmp.Or(options.Namespace, DefaultNamespace)
	options.Resident = cmp.Or(options.Resident, DefaultResident)
	options.IDWindow = cmp.Or(options.IDWindow, DefaultIDWindow)
	if len(options.Namespace) > store.MaxName {
		return nil, fmt.Errorf("durable: Namespace %.80q is longer than %d bytes", options.Namespace, store.MaxName)
	}
	env := owner.EnvOf(s.Context())
	e := &Engine{options: options, log: env.Logger(), observer: observe.DurableOf(env.Observers()), hosts: map[string][]*host{}}
	ready := make(chan error, 1)
	err := startService(s, func(ctx context.Context) error { return e.run(ctx, s.Context(), open, ready) })
	if err == nil {
		err = sched.Await("waits for", engineWho, ready)
	}
	if err != nil {
		return nil, err
	}
	return &Handle{options.Config, e}, nil
}

// startService is Scope.Service, with an error in place of its panic if the scope
// has ended.
func startService(s *task.Scope, service func(context.Context) error) (err error) {
	defer func() {
		v := recover()
		err, _ = v.(error)
		if v != nil && !errors.Is(err, task.ErrEnded) {
			panic(v)
		}
	}()
	s.Service(service)
	return nil
}

func (e *Engine) run(ctx, setup context.Context, open store.Opener, ready chan<- error) error {
	e.life, e.fail = context.WithCancelCause(context.WithoutCancel(ctx))
	defer e.fail(errClosed)
	hosting, endHosting := context.WithCancel(e.life)
	defer endHosting()
	e.hosting = hosting

	var batchers sched.WaitGroup
	err := e.open(setup, open, &batchers)
	if err != nil {
		ready <- err
		return nil
	}
	var branch owner.Branch
	branch.Attach(ctx, treeNode{e}) // so that the inspector finds the engine
	defer branch.Detach()
	ready <- nil
	sched.Receive("waits to be stopped", sched.Who{}, ctx.Done(), e.life.Done(), nil)

	e.mu.Lock()
	endHosting()
	e.mu.Unlock()
	// A task or callback may be waiting for a call that no host will now answer.
	unanswered := sched.AfterFunc(2*graceTime, engineWho, func() { e.Calls().Close(errClosed) })
	e.running.Wait()
	unanswered.Stop()

	failure := context.Cause(e.life)
	e.fail(errClosed)
	batchers.Wait()
	e.Calls().Close(context.Cause(e.life))
	e.backend.Close()
	return failure
}

func (e *Engine) open(setup context.Context, open store.Opener, batchers *sched.WaitGroup) (err error) {
	if err := abort.Check(setup); err != nil {
		return err
	}
	e.backend, err = open(setup, e.options.Config, store.Env{
		Life: e.life, Fail: e.fail, Log: e.log, OnReply: e.onReply,
		MaxBytes: e.options.MaxBytes, AcceptLoss: e.options.AcceptLoss, MustExist: e.options.MustExist,
	})
	if err != nil {
		return err
	}
	e.info = e.backend.Info()
	e.calls.Store(cell.NewCalls(e.info.Address))
	e.startQueues(batchers)
	return nil
}

func (e *Engine) startQueues(wg *sched.WaitGroup) {
	// Sends have one batch in progress at a time, which keeps them in order. Reads and
	// commits may have more, so that one that is slow does not hold up every key.
	const overlap = 3
	batchWrites := func(maxBusy int) queue[*store.Write] {
		return startBatcher(e.life, wg, maxBusy, e.backend.Write, func(w *store.Write) error { return w.Err }).submit
	}
	if queuer, ok := e.backend.(store.Queuer); ok {
		e.sends, e.commits = queuer.Queue, queuer.Queue
	} else {
		e.sends, e.commits = batchWrites(1), batchWrites(overlap)
	}
	e.reads = startBatcher(e.life, wg, overlap, e.backend.Read, func(r *store.Read) error { return r.Err })
	e.polls = startBatcher(e.life, wg, 1, e.pollAll, func(p *poll) error { return p.err })
	if _, ok := e.backend.(store.Transactor); ok {
		e.retries = batchWrites(1)
	}
}

func (e *Engine) onReply(r format.Reply) {
	if calls := e.Calls(); calls != nil {
		calls.Answer(r)
	}
}

// Backend returns the engine's storage.
func (e *Engine) Backend() store.Backend { return e.backend }

// Calls returns the table of the calls that were made through the engine.
func (e *Engine) Calls() *cell.Calls { return e.calls.Load() }

// Check returns ErrEnded once the engine has begun to stop.
func (e *Engine) Check() error {
	if e.hosting.Err() != nil {
		return ErrEnded
	}
	return nil
}

// describeError says what failed, unless err is nil.
func describeError(doing string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("durable: %s: %w", doing, err)
}

// signal wakes the goroutine that receives from c, which has room for one value.
func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

// await returns what result, which has a buffer, is sent, or else why ctx
// has ended. If it could do either, it does the first.
func await(ctx context.Context, result <-chan error) error {
	err, ok := sched.Receive("waits for", storageWho, result, ctx.Done(), nil)
	if ok {
		return err
	}
	if len(result) > 0 {
		return <-result
	}
	return abort.Check(ctx)
}

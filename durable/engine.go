package durable

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/heddle-go/heddle/abort"
	"github.com/heddle-go/heddle/durable/internal/cell"
	"github.com/heddle-go/heddle/durable/internal/format"
	"github.com/heddle-go/heddle/durable/internal/store"
	"github.com/heddle-go/heddle/internal/hook/observe"
	"github.com/heddle-go/heddle/internal/hook/owner"
	"github.com/heddle-go/heddle/task"
	"github.com/nats-io/nats.go"
)

// An Engine is where durable machines are stored. It is a service of its scope.
// When that stops it, its hosts finish the steps in hand and pass their keys on,
// and from then on its fleets fail with [machine.ErrStopped].
type Engine struct {
	config
	nc    *nats.Conn
	store *store.Store
	calls *cell.Calls
	log   *slog.Logger

	observer observe.DurableObserver // or nil

	life    context.Context // of the store, with the scope's values
	fail    context.CancelCauseFunc
	hosting context.Context // ends first

	mu    sync.Mutex // orders the start of a host and the end of hosting
	hosts sync.WaitGroup
}

// Connect returns an engine on the JetStream that nc reaches, which must be
// version 2.12.3 or later. What an acknowledged event survives is up to that
// server: see its sync_interval, and [Replicas].
//
// The connection stays the caller's, to close after the scope has ended. Give it
// nats.MaxReconnects(-1) if it is to outlast a long outage.
func Connect(s *task.Scope, nc *nats.Conn, opts ...Option) (*Engine, error) {
	check(nc != nil, "Connect with a nil connection")
	return start(s, opts, func(*Engine) (*link, error) { return &link{nc, func() {}, func() {}}, nil })
}

// A link is an engine's way to its server.
type link struct {
	nc     *nats.Conn
	watch  func() // runs while the engine does, and may fail it
	hangUp func()
}

type dialer func(*Engine) (*link, error)

func start(s *task.Scope, opts []Option, dial dialer) (*Engine, error) {
	check(s != nil, "an engine needs a scope")
	e := &Engine{log: owner.EnvOf(s.Context()).Logger()}
	e.observer = observe.DurableOf(owner.EnvOf(s.Context()).Observers())
	for _, o := range opts {
		o(&e.config)
	}
	e.Namespace = cmp.Or(e.Namespace, defaultNamespace)
	e.resident, e.idWindow = cmp.Or(e.resident, defaultResident), cmp.Or(e.idWindow, defaultIDWindow)
	if len(e.Namespace) > maxName {
		return nil, fmt.Errorf("durable: Namespace %.80q is longer than %d bytes", e.Namespace, maxName)
	}
	ready := make(chan error, 1)
	if err := adopt(s, func(ctx context.Context) error { return e.run(ctx, s.Context(), dial, ready) }); err != nil {
		return nil, err
	}
	if err := <-ready; err != nil {
		return nil, err
	}
	return e, nil
}

// adopt is Scope.Service, with an error if the scope has ended.
func adopt(s *task.Scope, service func(context.Context) error) (err error) {
	defer func() {
		if v := recover(); v == task.ErrEnded {
			err = task.ErrEnded
		} else if v != nil {
			panic(v)
		}
	}()
	s.Service(service)
	return nil
}

// run is the service. An error in starting goes to ready and not to the scope.
func (e *Engine) run(ctx, setup context.Context, dial dialer, ready chan<- error) error {
	e.life, e.fail = context.WithCancelCause(context.WithoutCancel(ctx))
	defer e.fail(errClosed)
	hosting, endHosting := context.WithCancel(e.life)
	defer endHosting()
	e.hosting = hosting

	l, err := e.open(setup, dial)
	if ready <- err; err != nil {
		return nil
	}
	defer l.hangUp()
	var watching sync.WaitGroup
	defer watching.Wait()
	watching.Go(l.watch)
	select {
	case <-ctx.Done():
	case <-e.life.Done():
	}
	e.mu.Lock()
	endHosting()
	e.mu.Unlock()
	// A task or callback may be waiting for a call that no host will now answer.
	unanswered := time.AfterFunc(2*graceTime, func() { e.calls.Close(errClosed) })
	e.hosts.Wait()
	unanswered.Stop()

	if e.nc.IsConnected() {
		_ = e.nc.FlushTimeout(time.Second) // the last replies, before the caller closes the connection
	}
	failure := context.Cause(e.life)
	e.fail(errClosed)
	e.store.Wait()
	e.calls.Close(context.Cause(e.life))
	return failure
}

func (e *Engine) open(setup context.Context, dial dialer) (*link, error) {
	if err := abort.Check(setup); err != nil {
		return nil, err
	}
	l, err := dial(e)
	if err != nil {
		return nil, err
	}
	e.nc, e.calls = l.nc, cell.NewCalls(l.nc.NewInbox())
	hangUp := l.hangUp
	replies, err := e.nc.Subscribe(e.calls.Prefix()+"*", e.hearReply)
	if err != nil {
		hangUp()
		return nil, fmt.Errorf("durable: %w", err)
	}
	l.hangUp = func() {
		_ = replies.Unsubscribe() // it fails only if the connection is closed
		hangUp()
	}
	if e.store, err = store.Open(setup, e.life, e.nc, e.Config); err != nil {
		l.hangUp()
		return nil, err
	}
	return l, nil
}

// reply sends a result to its caller, in whatever process that is.
func (e *Engine) reply(r format.Reply) {
	if e.calls.Answer(r) {
		return
	}
	data, _ := json.Marshal(r) // its Body has been through JSON already
	if err := e.nc.Publish(r.To, data); err != nil {
		e.log.Warn("durable reply not sent", "error", err)
	}
}

func (e *Engine) hearReply(msg *nats.Msg) {
	var r format.Reply
	if err := json.Unmarshal(msg.Data, &r); err != nil {
		r.Err = format.FaultOf(fmt.Errorf("durable: malformed reply: %w", err))
	}
	r.To = msg.Subject
	e.calls.Answer(r)
}

// inbox returns the subject of a key's inbox.
func (e *Engine) inbox(kind, key string) string {
	subjects := e.store.Kind(kind)
	return subjects.Inbox(subjects.Partition(key))
}

// post is cell.Env.Post.
func (e *Engine) post(kind, key string, message []byte) {
	u := &store.Unit{Mail: []store.Mail{{Inbox: e.inbox(kind, key), Letter: message}}}
	e.store.Submit(context.Background(), u, func(error) {})
}

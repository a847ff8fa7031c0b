package durable

import (
	"github.com/heddle-go/heddle/durable/internal/host"
	"github.com/heddle-go/heddle/durable/internal/store"
	"github.com/heddle-go/heddle/durable/internal/store/embedded"
	"github.com/heddle-go/heddle/durable/internal/store/natsstore"
	"github.com/heddle-go/heddle/task"
	"github.com/nats-io/nats.go"
)

// An Engine is where durable machines are stored. It is a service of its scope.
// When that stops it, its hosts finish the steps in hand and pass their keys on,
// and from then on its fleets fail with [machine.ErrStopped].
type Engine host.Handle

func (e *Engine) core() *host.Engine { return (*host.Handle)(e).Engine() }

func start(s *task.Scope, options host.Options, open store.Opener) (*Engine, error) {
	h, err := host.Start(s, options, open)
	return (*Engine)(h), err
}

// Connect returns an engine on the JetStream that nc reaches, which must be
// version 2.12.3 or later. What an acknowledged event survives is up to that
// server: see its sync_interval, and [Replicas].
//
// The connection stays the caller's, to close after the scope has ended. Give it
// nats.MaxReconnects(-1) if it is to outlast a long outage.
func Connect(s *task.Scope, nc *nats.Conn, opts ...Option) (*Engine, error) {
	check(nc != nil, "Connect with a nil connection")
	return start(s, host.Configure(opts), natsstore.Opener(nc))
}

// Embedded returns an engine on a server in this process, which opens no port
// and keeps its files in dir, creating that if need be. Everything is synced to
// disk before it is acknowledged. Only one engine can use a directory at a time.
//
// Embedded first checks the files. A directory that a crash has left just opens. One
// that has lost anything, as to an interrupted copy, fails with [ErrDamaged].
//
// If the disk fails or fills up, the engine stops, and fails the scope with the
// cause. What it acknowledged is there when the program next starts.
func Embedded(s *task.Scope, dir string, opts ...Option) (*Engine, error) {
	options := host.Configure(opts)
	options.Local = true
	return start(s, options, embedded.Opener(dir))
}

// Host returns the fleet of k, and runs a share of its keys until the engine
// stops. Keys move as hosts of the kind come and go, and only those of the
// highest Version get any.
//
// Stored events may be handled before Host returns. If the callbacks send to
// other keys of k, get the Fleet for that from [Client] first.
func Host[S comparable, D, E any](e *Engine, k Kind[S, D, E]) (*Fleet[S, D, E], error) {
	check(k.Spec != nil, "Host with a nil Kind.Spec")
	f, err := Client(e, k)
	if err != nil {
		return nil, err
	}
	if err := e.core().Host(f.kind); err != nil {
		return nil, err
	}
	return f, nil
}

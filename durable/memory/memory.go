// Package memory stores durable machines in memory, for tests of programs that have
// several hosts. It needs no server and starts no goroutine of its own, so it works
// in a simulation (package sim) and in a testing/synctest bubble.
//
// A [Storage] stands for the database, and each engine that is opened on it for one
// process. To test a single machine step by step, use durable.Driver instead.
package memory

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/heddle-go/heddle/durable"
	"github.com/heddle-go/heddle/durable/internal/host"
	"github.com/heddle-go/heddle/durable/internal/store"
	"github.com/heddle-go/heddle/durable/internal/store/memstore"
	"github.com/heddle-go/heddle/internal/hook/sched"
	"github.com/heddle-go/heddle/task"
)

// ErrCrashed is the error of a scope whose engine was given to [Storage.Crash].
var ErrCrashed = errors.New("memory: the host has crashed")

// defaultPartitions is fewer than a real engine's, since each costs a simulation steps.
const defaultPartitions = 4

// A Storage is a database that outlasts the engines on it. The zero Storage is empty
// and ready to use. Its methods may be called from any goroutine.
type Storage struct {
	mu         sync.Mutex // guards the fields below
	namespaces map[string]*namespace
	processes  map[*durable.Engine]process
}

type namespace struct {
	db         *memstore.DB
	partitions int
}

// A process is what it takes to disturb one engine.
type process struct {
	conn *memstore.Conn
	fail func(error) // ends the engine
}

// Open returns an engine on st, as a service of s. A namespace has 4 partitions, unless
// the first engine that opens it says otherwise.
func (st *Storage) Open(s *task.Scope, opts ...durable.Option) (*durable.Engine, error) {
	var p process
	open := func(ctx context.Context, cfg store.Config, env store.Env) (store.Backend, error) {
		ns := st.namespace(cfg)
		cfg.Partitions = cmp.Or(cfg.Partitions, ns.partitions)
		conn, err := ns.db.Connect(ctx, cfg, env)
		if err != nil {
			return nil, err
		}
		p = process{conn: conn, fail: env.Fail}
		return conn, nil
	}
	h, err := host.Start(s, host.Configure(opts), open)
	if err != nil {
		return nil, err
	}
	e := (*durable.Engine)(h)
	st.mu.Lock()
	defer st.mu.Unlock()
	st.processes[e] = p
	return e, nil
}

// namespace returns the one that cfg names, which it creates if need be.
func (st *Storage) namespace(cfg store.Config) *namespace {
	st.mu.Lock()
	defer st.mu.Unlock()
	if st.namespaces == nil {
		st.namespaces = make(map[string]*namespace)
		st.processes = make(map[*durable.Engine]process)
	}
	if st.namespaces[cfg.Namespace] == nil {
		st.namespaces[cfg.Namespace] = &namespace{db: memstore.New(nil), partitions: cmp.Or(cfg.Partitions, defaultPartitions)}
	}
	return st.namespaces[cfg.Namespace]
}

func (st *Storage) process(call string, e *durable.Engine) process {
	sched.Enter()
	st.mu.Lock()
	defer st.mu.Unlock()
	p, ok := st.processes[e]
	if !ok {
		panic("memory: " + call + " with an engine that this Storage did not open")
	}
	return p
}

// Crash is kill -9 for e. From this moment nothing that it does is stored, and it tells
// no other host, so they take its keys over only when they miss its heartbeats.
//
// The engine then fails its scope with [ErrCrashed], which cancels whatever else that
// process was doing. So give each engine a scope of its own.
func (st *Storage) Crash(e *durable.Engine) {
	p := st.process("Crash", e)
	p.conn.Crash()
	p.fail(ErrCrashed)
}

// FailOneIn makes one in n of e's reads and writes fail, at random, or none if n is 0.
// Half of those that fail take effect all the same, as when an answer is lost. In a
// simulation, the seed picks them.
func (st *Storage) FailOneIn(e *durable.Engine, n int) {
	if n < 0 {
		panic(fmt.Sprintf("memory: FailOneIn with a negative number (%d)", n))
	}
	conn := st.process("FailOneIn", e).conn
	if n == 0 {
		conn.Inject(nil)
		return
	}
	conn.Inject(func(memstore.Op) memstore.Fault {
		switch sched.Uint64() % (2 * uint64(n)) {
		case 0:
			return memstore.Refuse
		case 1:
			return memstore.LoseAnswer
		}
		return memstore.NoFault
	})
}

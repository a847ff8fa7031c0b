package worker

import (
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/heddle-go/heddle/abort"
	"github.com/heddle-go/heddle/internal/hook/exec"
	"github.com/heddle-go/heddle/internal/hook/observe"
	"github.com/heddle-go/heddle/internal/hook/owner"
	"github.com/heddle-go/heddle/internal/hook/sched"
	"github.com/heddle-go/heddle/internal/support/clock"
	"github.com/heddle-go/heddle/task"
)

// How the files of this package fit together:
//
//	spawn.go      puts a new task in a worker's queue (worker.go, queue.go).
//	carrier.go    runs the queue, a turn at a time, on a goroutine. It resumes each
//	              task's coroutine (coroutine.go, direct.go), and now and then
//	              yields to Go's scheduler (timeslice.go).
//	park.go       suspends a task that waits (task.go, await.go, chan.go), and
//	              queues it again when it is woken. block.go is for other waits.
//	monitor.go    watches for long turns and busy workers. rescue.go, burst.go and
//	              loan.go then move unpinned tasks, and blocked.go logs a turn that
//	              waits without giving its worker up.
//	simulation.go says what is different in a simulation.
//	conn.go       has a list like this one, of the files about sockets.
//
// Locks are taken in this order: a future's, a Chan's or a Conn's, then Pool.mu,
// one worker's, and the monitor's. A method whose name ends in Locked is called,
// and returns, with its receiver's lock held: for a task or a carrier, that of its
// worker.

// A Pool is a set of workers. Its methods may be called from any goroutine.
type Pool struct {
	settings
	scope   owner.Scope
	service owner.Service

	// workers has room for the spares. The first count of them exist, and never
	// change. count is raised under mu, after the new worker is stored.
	workers []*worker
	count   atomic.Int32

	stopped      atomic.Bool // the pool has no Conns left, and keeps nothing for reuse
	tasksOffered atomic.Bool // a worker that becomes idle may find tasks to take
	monitor      monitor
	burstTimer   burstTimer
	cores        coreUsage
	conns        connSet

	_            cacheLine
	lastRunnable atomic.Pointer[worker] // the latest to need a carrier; only a hint

	// These count the workers picked in rotation. Each purpose has its own, or two
	// that alternate would each get only half of the workers.
	unpinnedRotation, pinnedRotation, socketRotation atomic.Uint32

	_ cacheLine

	// mu is held to move tasks between workers or add a spare, and guards the
	// fields below.
	mu      sync.Mutex
	lending lending
	blocked blockedReports
}

// A cacheLine keeps apart what different cores write.
type cacheLine [64]byte

// Start makes a pool as a service of s. An idle pool uses no CPU.
//
// It reads the environment: HEDDLE_THREADS and HEDDLE_RESCUE as [Config] says,
// and HEDDLE_SCHEDULER, which picks a scheduler to compare the default with.
// With "stealing" an idle worker takes any unpinned task that is waiting, and
// with "per-core" no task ever moves. Pinning means the same under all three.
//
// The error names a variable with a bad value, or is the scope's cancellation
// or [task.ErrEnded]. Work of other scopes that outlives s still runs on its
// worker, but is no longer rescued, and the pool's Conns are closed.
func Start(s *task.Scope, cfg Config) (*Pool, error) {
	sched.Enter()
	set, err := cfg.resolve()
	if err != nil {
		return nil, err
	}
	p := &Pool{
		settings: set,
		scope:    owner.Of(s.Context()),
		workers:  make([]*worker, set.size+maxSpares),
	}
	for range set.size {
		p.addWorker()
	}
	if err := p.scope.Adopt(&p.service, (*member)(p), false); err != nil {
		return nil, err
	}
	if err := abort.Check(p.scope); err != nil {
		(*member)(p).Shutdown(err)
		return nil, err
	}
	return p, nil
}

// addWorker makes the next worker. Once Start has returned, the caller holds p.mu.
func (p *Pool) addWorker() *worker {
	i := p.Count()
	p.workers[i] = newWorker(p, i)
	p.count.Add(1)
	return p.workers[i]
}

// all returns the workers, spares included.
func (p *Pool) all() []*worker { return p.workers[:p.Count()] }

// regular returns the workers that are not spares.
func (p *Pool) regular() []*worker { return p.workers[:p.size] }

// Workers returns the number of workers as configured. It never changes, so it
// is the number to shard by.
func (p *Pool) Workers() int { return p.size }

// Count returns the number of workers, with the spares that rescues have started.
func (p *Pool) Count() int { return int(p.count.Load()) }

// A Place is where a task runs. It is also a machine.Executor: every callback
// of a machine with a pinned Place holds that worker, while a machine with an
// unpinned one holds none and runs on Go's scheduler.
type Place struct {
	executor
	pool   *Pool
	worker *worker // nil if any will do
	from   *Task   // the task whose Here made it, if any
	pinned bool
}

// executor lets Place embed exec.Handle without exporting a field.
type executor = exec.Handle

// At returns the Place pinned to worker i. It panics unless 0 <= i < p.Count().
func (p *Pool) At(i int) Place {
	if n := p.Count(); i < 0 || i >= n {
		panic(fmt.Sprintf("spawn: worker %d is out of range (the runtime has %d workers)", i, n))
	}
	w := p.workers[i]
	return Place{executor: exec.On(w), pool: p, worker: w, pinned: true}
}

// Unpinned returns a Place whose tasks start on an idle worker if there is one,
// and may move. To start on the spawning task's worker, use [Task.Here].
func (p *Pool) Unpinned() Place { return Place{pool: p} }

// Pinned returns the Place pinned to each worker in rotation, spares aside. It deals
// work out evenly: as the place of [Serve], it does so with connections.
func (p *Pool) Pinned() Place { return p.At(p.nextInRotation(&p.pinnedRotation)) }

// pickWorker returns a worker for a task that has no preference: an idle one, or
// else the next in rotation.
func (p *Pool) pickWorker() *worker {
	first := p.nextInRotation(&p.unpinnedRotation)
	for i := range p.size {
		if w := p.workers[(first+i)%p.size]; w.is(idle) {
			return w
		}
	}
	return p.workers[first]
}

// nextInRotation returns the index of each regular worker in turn.
func (p *Pool) nextInRotation(counter *atomic.Uint32) int {
	return int((counter.Add(1) - 1) % uint32(p.size))
}

// member is a Pool as its scope sees it.
type member Pool

func (m *member) Shutdown(cause error) {
	first := m.conns.refuseMore()
	if cause != nil {
		m.conns.hurryUp()
	}
	if first {
		// Stopping switches coroutines, which is fatal on a locked thread, as the
		// caller's may be.
		p := (*Pool)(m)
		sched.Go(p.who(), p.stop)
	}
}

// stop closes the pool's Conns, and frees what it keeps for reuse. The scope has
// joined its own tasks and machines by now, and does not wait for those of other
// scopes.
func (p *Pool) stop() {
	p.conns.closeAll() // first, since the workers send what is left
	p.stopped.Store(true)
	p.monitor.stop()
	p.mu.Lock() // a rescue may be adding a last spare
	workers := p.all()
	p.mu.Unlock()
	for _, w := range workers {
		w.stop()
	}
	p.scope.Release(&p.service)
}

func (m *member) Describe() observe.Node {
	info := &observe.Pool{Scheduler: m.scheduler.String()}
	for _, w := range (*Pool)(m).all() {
		w.mu.Lock()
		now := clock.Now()
		info.Workers = append(info.Workers, observe.Worker{
			Spare:   w.index >= m.size,
			Queue:   w.queue.len,
			Busy:    w.busyTimeLocked(now),
			Age:     now - w.created,
			Rescues: w.rescues,
		})
		w.mu.Unlock()
	}
	return observe.Node{Pool: info}
}

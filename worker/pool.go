package worker

import (
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/heddle-go/heddle/abort"
	"github.com/heddle-go/heddle/internal/hook/exec"
	"github.com/heddle-go/heddle/internal/hook/observe"
	"github.com/heddle-go/heddle/internal/hook/owner"
	"github.com/heddle-go/heddle/internal/support/clock"
	"github.com/heddle-go/heddle/task"
)

// A task goes from spawn.go into a queue in worker.go, and is run from there by
// driver.go until it parks in park.go. monitor.go watches the workers, and has
// rescue.go, burst.go and help.go move unpinned tasks between them.
//
// Locks are taken in this order: a future's or a Chan's, Pool.mu, one worker's,
// the alarm's.

// A Pool is a set of workers. Its methods may be called from any goroutine.
type Pool struct {
	settings
	scope   owner.Scope
	service owner.Service
	workers []*worker    // those from count on are spares yet to be made
	count   atomic.Int32 // raised under mu
	stopped atomic.Bool

	alarm   alarm
	backlog atomic.Bool // a worker that runs dry may find tasks to take
	scout   scout
	cores   cores

	_      cacheLine
	called atomic.Pointer[worker] // the latest to need a driver
	next   atomic.Uint32          // where Unpinned looks first
	_      cacheLine

	mu       sync.Mutex // held to move tasks between workers; guards the rest
	help     help
	mistakes mistakes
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
// worker, but is no longer rescued.
func Start(s *task.Scope, cfg Config) (*Pool, error) {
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
		p.grow()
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

// grow adds a worker.
func (p *Pool) grow() *worker {
	i := p.Count()
	p.workers[i] = newWorker(p, i)
	p.count.Add(1)
	return p.workers[i]
}

// all returns the workers, spares included.
func (p *Pool) all() []*worker { return p.workers[:p.Count()] }

// regular returns the workers but for the spares.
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
	worker *worker // nil is any
	from   *Task   // whose Here it is
	pinned bool
}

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

// choose returns a worker for a task that has no preference.
func (p *Pool) choose() *worker {
	first := int((p.next.Add(1) - 1) % uint32(p.size))
	for i := range p.size {
		if w := p.workers[(first+i)%p.size]; w.is(idle) {
			return w
		}
	}
	return p.workers[first]
}

// member is a Pool as its scope sees it.
type member Pool

func (m *member) Shutdown(error) {
	if !m.stopped.Swap(true) {
		go (*Pool)(m).stop() // the caller's thread may be locked, which coroutines forbid
	}
}

// stop gives back what the pool keeps for later. The scope has joined its own
// tasks and machines by now, and does not wait for those of other scopes.
func (p *Pool) stop() {
	p.alarm.stop()
	p.mu.Lock()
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
			Spare: w.index >= m.size, Queue: w.queue.len, Busy: w.busyBy(now), Age: now - w.born, Rescues: w.rescues,
		})
		w.mu.Unlock()
	}
	return observe.Node{Pool: info}
}

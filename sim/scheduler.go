package sim

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"testing/synctest"
	"time"

	"github.com/heddle-go/heddle/internal/hook/sched"
	"github.com/heddle-go/heddle/internal/support/goid"
	"github.com/heddle-go/heddle/internal/support/panics"
	"github.com/heddle-go/heddle/task"
)

// A run is one call of the program, in a bubble of its own. Its scheduler repeats:
//
//  1. Wait until every goroutine in the bubble is parked or blocked.
//  2. Read the messages that they have posted (actors.go).
//  3. Pick one of the parked, and wake it. That is a step.
//  4. If none can be picked, let virtual time pass until one can.
//
// Time passes only in the last of these, so it stands still while anything can run,
// unless the scheduler has paused that.
type run struct {
	// These are fixed before the program starts.
	config  Config
	seed    uint64
	chooser chooser
	explain bool          // a deadlock or a leak is to be described, which is slow
	news    chan struct{} // has room for one; wakes the scheduler from sleep
	net     *network

	// The program's goroutines use these too (goroutine.go).
	inbox   atomic.Pointer[message] // the newest message, which leads to the others
	picked  atomic.Uint64           // the goroutine of the step in progress, or 0
	idle    atomic.Bool             // the scheduler is in sleep, letting time pass
	randoms atomic.Uint64           // how many numbers have been drawn from the seed
	moments atomic.Uint64           // how many times Sometime has been called

	// The watchdog uses these.
	bubble      atomic.Uint64 // the ID of the run's bubble
	progress    atomic.Uint64 // goes up at each step
	idleTooLong atomic.Bool   // time is passing, and has long failed to wake anything

	// mu guards the rest. The scheduler holds it except while it waits, and the
	// watchdog takes it only if a wait goes on too long. The program never does.
	mu        sync.Mutex
	abandoned bool // the watchdog has given up on the run
	began     time.Time
	now       time.Time
	timer     *time.Timer // ends a sleep
	ownID     uint64      // of the scheduler's goroutine

	actors   registry
	parked   []*parking // oldest first
	runnable []*parking // those of them that can be picked now
	last     *parking   // the step taken last
	steps    int

	returned bool // the program has ended
	decided  bool // err is final, and what remains is to clean up
	err      error

	decisions []decision
	log       []entry
}

// A parking is a goroutine's wait to be picked. Once it is, it is a step.
type parking struct {
	msg    *message
	thread *thread
	entry  entry  // its line in the story
	key    uint64 // names the step in any run: its actor, and how many that took before
	since  int    // how many steps the run had taken when it parked

	offeredPause bool
	pausedUntil  time.Time
	priority     uint64 // for the explorer; 0 until it is drawn
}

func newRun(c Config, seed uint64, ch chooser) *run {
	return &run{config: c, seed: seed, chooser: ch, explain: true}
}

const (
	// maxIdle is how much time may pass with nothing to run before it is a deadlock.
	maxIdle = 100 * 365 * 24 * time.Hour

	// settleTime is how long a program that has used the Net gets, after it returns,
	// for its goroutines to hear that their connections have closed.
	settleTime = maxPartition + 5*time.Second

	// These bound the cleanup after a failure.
	cleanupSteps = 2000
	cleanupTime  = time.Minute
)

// schedule runs program, and is the main goroutine of the bubble.
func (r *run) schedule(program func(context.Context, *Net) error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.began = time.Now()
	r.now = r.began
	r.news = make(chan struct{}, 1)
	r.timer = time.NewTimer(maxIdle)
	r.net = newNetwork(r)

	var bubble uint64
	r.ownID, bubble = goid.Current()
	r.bubble.Store(bubble)
	runs.Store(bubble, r)
	defer runs.Delete(bubble)

	ctx, cancel := context.WithCancel(context.Background())
	_ = cancel // only after a failure: a goroutine that needs it to end has been left behind
	r.startProgram(ctx, program)

	r.err = r.runToEnd()
	r.decided = true
	if r.err != nil {
		r.actors.atFailure = slices.Clip(r.actors.all)

		// End what can be ended, so that the many runs of a search do not pile up.
		cancel()
		r.net.shutDown()
		r.drain(r.steps+cleanupSteps, cleanupTime)
	}
}

func (r *run) startProgram(ctx context.Context, program func(context.Context, *Net) error) {
	scheduler := &goroutine{run: r, id: r.ownID}
	r.actors.addScheduler(r.ownID)
	main := scheduler.Callback(sched.Who{Kind: "main", Func: program}, func() {
		var err error
		returned := false
		defer func() {
			if !returned {
				err = panics.ToError[task.PanicError](recover())
			}
			if !returned && err == panics.ErrGoexit {
				err = errGoexit
			}
			current().post(&message{kind: resultMessage, err: err})
		}()
		err = program(ctx, &Net{network: r.net})
		returned = true
	})
	go main()
}

// runToEnd takes steps until the outcome of the run is known, and returns it.
// Whether goroutines are left behind is known only when the bubble ends.
func (r *run) runToEnd() error {
	for {
		r.settle()
		switch {
		case r.returned && r.err != nil:
			return r.err
		case r.returned:
			return r.finish()
		case r.steps >= r.config.MaxSteps:
			return r.describeFailure(ErrTooManySteps, fmt.Sprintf("the program had not returned after %d", r.steps))
		}
		advanced := r.advance(maxIdle)
		if !advanced {
			return r.describeFailure(ErrDeadlock, "")
		}
	}
}

// finish lets the goroutines of a program that has succeeded come to their ends.
func (r *run) finish() error {
	var patience time.Duration
	if r.net.used.Load() {
		patience = settleTime
	}
	quiet := r.drain(r.config.MaxSteps, patience)
	if !quiet {
		return r.describeFailure(ErrLeak, "the program has returned, and these are still busy")
	}
	return nil
}

// drain takes steps until nothing more happens within patience. It reports false
// if it came to step number limit first.
func (r *run) drain(limit int, patience time.Duration) (quiet bool) {
	deadline := r.now.Add(patience)
	for r.steps < limit {
		r.settle()
		advanced := r.advance(deadline.Sub(r.now))
		if !advanced {
			return true
		}
	}
	r.settle()
	return false
}

// settle waits until nothing is running, and reads the messages.
func (r *run) settle() {
	r.waitUnlocked(synctest.Wait)
	hideFromRace(func() { r.picked.Store(0) })
	r.now = time.Now()
	r.readMessages()
}

// waitUnlocked releases the caller's hold of r.mu for a wait. It never returns if the run is abandoned meanwhile.
func (r *run) waitUnlocked(wait func()) {
	r.mu.Unlock()
	wait()
	r.mu.Lock()
	if r.abandoned {
		r.mu.Unlock()
		select {}
	}
}

// advance takes a step, or lets time pass. It reports false if nothing is parked, and
// nothing has happened within patience.
func (r *run) advance(patience time.Duration) bool {
	nextRelease := r.listRunnable()
	switch {
	case len(r.runnable) > 0:
		r.step(r.pick())
		return true
	case len(r.parked) > 0:
		r.sleep(nextRelease.Sub(r.now))
		return true
	}
	// A goroutine that Heddle does not control may wake on a timer for ever. So time
	// passes in growing stretches, between which the watchdog can call a halt.
	for stretch := time.Minute; patience > 0 && !r.idleTooLong.Load(); stretch *= 2 {
		stretch = min(stretch, patience)
		patience -= stretch
		woken := r.sleep(stretch)
		if woken {
			return true
		}
	}
	return false
}

// sleep lets up to d of virtual time pass, and reports whether a message came first.
func (r *run) sleep(d time.Duration) (woken bool) {
	hideFromRace(func() {
		r.idle.Store(true)
		r.timer.Reset(d)
	})
	r.waitUnlocked(func() {
		select {
		case <-r.news:
		case <-r.timer.C:
		}
		synctest.Wait() // for whatever else is due at the same instant
	})
	hideFromRace(func() {
		r.idle.Store(false)
		r.timer.Stop()
		if len(r.news) > 0 {
			<-r.news
		}
	})
	return r.inbox.Load() != nil
}

// listRunnable sets r.runnable, and returns the earliest time at which one of the
// other parked goroutines will join it.
func (r *run) listRunnable() (nextRelease time.Time) {
	r.runnable = r.runnable[:0]
	for _, p := range r.parked {
		r.offerPause(p)
		release := r.releaseTime(p)
		switch {
		case !release.After(r.now):
			r.runnable = append(r.runnable, p)
		case nextRelease.IsZero() || release.Before(nextRelease):
			nextRelease = release
		}
	}
	return nextRelease
}

// offerPause lets the chooser hold p up, the first time that p is considered.
func (r *run) offerPause(p *parking) {
	if p.offeredPause || r.config.MaxPause == 0 || r.returned || r.decided || p.msg.hold != nil {
		return
	}
	p.offeredPause = true
	d := r.chooser.pause(p)
	if d > 0 {
		p.pausedUntil = r.now.Add(d)
		r.decisions = append(r.decisions, decision{kind: pauseDecision, key: p.key, value: uint64(d)})
		line := p.entry
		line.at = r.now.Sub(r.began)
		line.pause = d
		r.record(line)
	}
}

// releaseTime returns the time before which p cannot be picked, as things stand.
func (r *run) releaseTime(p *parking) time.Time {
	h := p.msg.hold
	if h == nil {
		return p.pausedUntil
	}
	if r.steps-p.since >= h.steps || isClosed(h.done) {
		return time.Time{}
	}
	return h.until
}

func isClosed(ch <-chan struct{}) bool {
	select {
	case <-ch:
		return true
	default:
		return false
	}
}

// pick returns the next step, and notes a switch if that is not the usual one.
func (r *run) pick() *parking {
	if i := slices.IndexFunc(r.runnable, func(p *parking) bool { return p.msg.hold != nil }); i >= 0 {
		return r.runnable[i] // the point that Sometime has been waiting for
	}
	if len(r.runnable) == 1 || r.returned || r.decided {
		return r.runnable[0]
	}
	usual := r.usualPick()
	p := r.chooser.pick(r.runnable, usual, r.last)
	if p != usual {
		r.decisions = append(r.decisions, decision{kind: switchDecision, key: r.last.key, value: p.key, actor: p.thread.actor.id})
		p.entry.switched = true
	}
	return p
}

// usualPick returns the step that follows if nothing interferes. The actor that ran
// last goes on if it can. Otherwise it is the turn of what was started or woken most
// recently. So the usual order follows cause and effect, and reads like a program
// with one thread.
func (r *run) usualPick() *parking {
	newest := r.runnable[0]
	for _, p := range r.runnable {
		if p.thread.actor == r.last.thread.actor {
			return p
		}
		if p.since > newest.since {
			newest = p
		}
	}
	return newest
}

// step wakes p's goroutine.
func (r *run) step(p *parking) {
	i := slices.Index(r.parked, p)
	r.parked = slices.Delete(r.parked, i, i+1)
	p.thread.parking = nil
	r.last = p
	r.steps++
	r.progress.Add(1)
	p.entry.at = r.now.Sub(r.began)
	r.record(p.entry)
	hideFromRace(func() {
		r.picked.Store(p.msg.from)
		p.msg.wake <- struct{}{}
	})
}

// record adds e to the story, which ends when the program does.
func (r *run) record(e entry) {
	if !r.returned && !r.decided {
		r.log = append(r.log, e)
	}
}

// result returns how the run went, once it is over.
func (r *run) result() result {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.resultLocked()
}

func (r *run) resultLocked() result {
	return result{err: r.err, steps: r.steps, decisions: r.decisions, log: r.log, actors: r.actors.inStory()}
}

package cell

import (
	"time"

	"github.com/heddle-go/heddle/durable/internal/format"
	"github.com/heddle-go/heddle/internal/support/panics"
	"github.com/heddle-go/heddle/internal/value/describe"
	"github.com/heddle-go/heddle/task"
)

// An instance is a machine in decoded form. It hides the machine's types from the
// Cell. restore and run call the user's code, and so are called with Mu released.
type instance interface {
	// restore decodes m. If some of its events cannot be decoded it returns a few
	// of them, and the instance is not usable.
	restore(m *format.Machine) ([]undecodable, error)

	// run makes a step, and returns what that changed.
	run(s *step, j *job) (*result, error)

	// culprit returns the index of the postponed event whose handler ended a
	// failed run, if it was such an event.
	culprit() (index int, ok bool)

	// isReusable reports whether, after a run that failed, the instance can undo that
	// and run again. That saves decoding all that the machine holds.
	isReusable() bool

	// isCurrent reports whether the stored timers are as this version would store them.
	// If so, their deadlines can be changed without telling the instance.
	isCurrent() bool

	// needsUpgrade reports whether a step byUpgrade must precede any other.
	needsUpgrade() bool

	forgetTask(id string)
}

// A job says which step to make.
type job struct {
	cause    cause
	event    format.Event  // for byInit, the event that will follow
	delivery *Delivery     // whose id the step spends, or nil
	timer    format.Timer  // for byTimeout
	lost     []format.Task // for byResume
}

// A cause is what starts a step. It is stored in the history.
type cause string

const (
	byInit    cause = "init"
	byEvent   cause = "event"
	byTimeout cause = "timeout"
	byDrop    cause = "drop" // of an event from a cancelled task
	byResume  cause = "resume"
	byForce   cause = "force"
	byUpgrade cause = "upgrade" // to a hierarchy that has changed
)

// maxTries is how often a callback may panic over one step.
const maxTries = 3

// pauses are those between the tries.
var pauses = [maxTries - 1]time.Duration{10 * time.Millisecond, 100 * time.Millisecond}

// A failure is the history of the failed tries at one step.
type failure struct {
	tries int
	pause time.Duration // to make before the next, until Pause has returned it
	err   error         // set once it is time to give up

	hasCulprit bool // err is the fault of a postponed event,
	culprit    int  // which has this index
}

// Pause returns for how long to wait before calling Advance again. That is 0
// unless a callback has just panicked, for a cause that may pass.
func (c *Cell) Pause() time.Duration {
	pause := c.failure.pause
	c.failure.pause = 0
	return pause
}

// protect runs the user's code, and then calls ended, even after a panic or
// runtime.Goexit. In those cases panicked is true.
func protect(run func() error, ended func(err error, panicked bool)) {
	var err error
	returned := false
	defer func() {
		if !returned {
			err = panics.ToError[task.PanicError](recover())
		}
		ended(err, !returned)
	}()
	err = run()
	returned = true
}

// withoutLock is protect with Mu released around run.
func (c *Cell) withoutLock(run func() error, ended func(err error, panicked bool)) {
	c.Mu.Unlock()
	protect(run, func(err error, panicked bool) {
		c.Mu.Lock()
		ended(err, panicked)
	})
}

// try makes one try at a step, and reports whether it succeeded. If earlier
// tries have shown that it cannot, it returns why instead. It releases Mu while the
// callbacks run.
func (c *Cell) try(j job) (done bool, err error) {
	if f := c.failure; f.err != nil {
		c.failure = failure{}
		if !f.hasCulprit {
			return false, f.err
		}
		// A replayed event was to blame, and would spoil every change of state.
		c.deadLetterPostponed(f.culprit, f.err)
		return false, nil
	}

	in := c.instance
	if in == nil {
		in = c.kind.newInstance(c)
	}
	c.instance = nil // unless the step succeeds
	s := &step{Context: c.ctx, env: c.env, key: keyName{c.env.Home, c.settings.Name, c.key}}
	var r *result
	c.withoutLock(func() (err error) {
		r, err = in.run(s, &j)
		return err
	}, func(err error, panicked bool) {
		out := s.enterPhase(finished)
		if err == nil {
			err = c.checkSize(r)
		}
		if err != nil {
			c.failed(in, err, panicked)
			return
		}
		c.accept(&j, r, s, out)
		if !r.final && !r.reload {
			c.instance = in
		}
		done = true
	})
	return done, nil
}

// failed records a failed try. Only a panic is worth another.
func (c *Cell) failed(in instance, err error, panicked bool) {
	f := &c.failure
	f.tries++
	if in.isReusable() {
		c.instance = in
	}
	if panicked {
		c.env.Log.Error("durable callback panicked", "key", LogKey(c.key), "try", f.tries, "error", describe.Error(err))
	}
	if panicked && f.tries < maxTries {
		f.pause = pauses[f.tries-1]
		return
	}
	f.err = err
	f.culprit, f.hasCulprit = in.culprit()
}

package cell

import (
	"encoding/base64"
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

// An undecodable is a postponed event or a timeout that restore could not decode.
type undecodable struct {
	index int           // of the postponed event
	timer *format.Timer // or nil
	err   error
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

// A failure is the history of the failed attempts at one step.
type failure struct {
	tries int
	pause time.Duration // to make before the next, until Pause has returned it
	err   error         // set once it is time to give up

	// If so, whether a postponed event is to blame, and its index.
	hasCulprit bool
	culprit    int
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

// load sets either c.instance or c.loadErr, or else makes dead letters of some
// events that stand in the way.
func (c *Cell) load() {
	in := c.kind.newInstance(c)
	m := c.contents.flatten()
	var rejects []undecodable
	c.withoutLock(func() (err error) {
		rejects, err = in.restore(&m)
		return err
	}, func(err error, _ bool) {
		switch {
		case err != nil:
			c.loadFailed(err)
		case len(rejects) > 0:
			c.removeUndecodable(rejects)
		default:
			c.instance = in
		}
	})
}

func (c *Cell) loadFailed(err error) {
	c.instance, c.loadErr = nil, err
	c.failure = failure{}
	c.env.Log.Error("durable machine cannot be loaded", "key", LogKey(c.key), "error", describe.Error(err))
}

func (c *Cell) removeUndecodable(rejects []undecodable) {
	c.failure = failure{} // its culprit may be moving
	removed := 0
	for _, r := range rejects {
		if r.timer != nil {
			c.retireTimeout(*r.timer, r.err)
		} else {
			c.deadLetterPostponed(r.index-removed, r.err)
			removed++
		}
	}
}

// try makes one attempt at a step, and reports whether it succeeded. If earlier
// attempts have shown that it cannot, it returns why instead.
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

// failed records a failed attempt. Only a panic is worth another.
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
		f.pause = [maxTries]time.Duration{1: 10 * time.Millisecond, 2: 100 * time.Millisecond}[f.tries]
		return
	}
	f.err = err
	f.culprit, f.hasCulprit = in.culprit()
}

// checkSize returns an error if the machine would be too large after a step.
func (c *Cell) checkSize(r *result) error {
	keySize := base64.StdEncoding.EncodedLen(len(c.key))
	if keySize+c.contents.size()+r.maxGrowth(&c.contents) <= c.env.Limit {
		return nil
	}
	// It is near the limit, so try the step on a copy.
	trial := c.contents.clone()
	r.applyTo(&trial)
	if size := keySize + trial.size(); size > c.env.Limit {
		return tooLarge("the machine with its key", size, c.env.Limit)
	}
	return nil
}

// accept makes a step that has succeeded part of the next commit.
func (c *Cell) accept(j *job, r *result, s *step, out output) {
	c.failure = failure{}
	if len(out.statements) > 0 {
		c.effects.savepoint = c.newSavepoint()
		c.effects.statements = out.statements
	}
	c.recordStep(j, r)
	for _, id := range r.endedTasks {
		t, _ := c.contents.tasks.get(id)
		c.stop(&t)
		if r.final {
			out.replies = append(out.replies, failedReplies(t.Activity.Calls, stoppedError(r.reason.Err()))...)
		}
	}
	r.applyTo(&c.contents)
	c.updateRetention()
	c.markChanged()

	// The id comes before the replies, since it may be waiting for one of them.
	c.spendID(j.delivery)
	for _, address := range r.handledCalls {
		c.env.markHandled(address)
	}
	for _, reply := range out.replies {
		c.reply(reply)
	}
	for _, m := range out.mail {
		c.addMail(m)
	}
	c.effects.steps = append(c.effects.steps, s)
	for _, t := range r.startedTasks {
		if t.stored.IsActivity() {
			c.startAttempt(storedTask{Task: t.stored})
		} else {
			c.effects.start = append(c.effects.start, t.work)
		}
	}
}

// recordStep brings the revision, times and history up to date. It is called
// while the contents still have the state before the step.
func (c *Cell) recordStep(j *job, r *result) {
	m := &c.contents
	now := c.now()
	if j.cause == byInit || c.rec.Revision == 0 {
		c.rec.Revision = max(c.rec.Revision, revisionAt(now))
	}
	c.rec.Revision++
	m.Updated = now
	if j.cause == byInit {
		m.Created = now
	}
	if j.cause == byInit || r.entered {
		m.Entered = now
	}
	if c.settings.History == 0 {
		return
	}
	change := format.Change{
		Revision: c.rec.Revision, Time: now, Version: r.version,
		From: r.from, To: r.state, Cause: string(j.cause), Final: r.final,
	}
	if j.cause == byForce {
		change.Note = j.delivery.Note
	}
	if j.cause != byInit && j.event.Body != nil {
		change.Event = format.Event{Version: j.event.Version, Name: j.event.Name, Body: withoutReplies(&j.event)}
	}
	if change.Size() > c.env.Limit {
		change.Event.Body = nil
	}
	c.effects.history = append(c.effects.history, change)
	c.effects.bytes += change.Size()
}

// revisionAt returns the revision that a machine created at that time starts from.
func revisionAt(t int64) uint64 { return uint64(max(t, 0) / int64(time.Millisecond)) }

// timeOfRevision returns the first time at which revisionAt gives revision.
func timeOfRevision(revision uint64) int64 {
	return int64(min(revision, never/uint64(time.Millisecond))) * int64(time.Millisecond)
}

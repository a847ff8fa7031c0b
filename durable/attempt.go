package durable

import (
	"runtime/debug"
	"slices"

	"github.com/heddle-go/heddle/durable/internal/format"
	"github.com/heddle-go/heddle/internal/hook/owner"
	"github.com/heddle-go/heddle/task"
)

// protect runs the user's code, and gives ended its error, panic or Goexit.
func protect(run func() error, ended func(err error, escaped bool)) {
	err, escaped := owner.ErrGoexit, true
	defer func() {
		if v := recover(); v != nil {
			err = &task.PanicError{Value: v, Stack: debug.Stack()}
		}
		ended(err, escaped)
	}()
	err = run()
	escaped = false
}

// load decodes the record. A postponed event or a timeout that cannot be decoded
// becomes a dead letter; if the state or data cannot be, the cell is broken.
func (c *cell[S, D, E]) load() {
	in := c.newInstance()
	var rejects []reject
	m := c.rec.Machine
	c.mu.Unlock()
	protect(func() (err error) {
		rejects, err = in.restore(&m)
		return err
	}, func(err error, _ bool) {
		c.mu.Lock()
		if c.broken = err; err != nil {
			c.failure = failure{}
			c.log.Error("durable machine cannot be loaded", "key", logKey(c.key), "error", err)
			return
		}
		if len(rejects) < roundEffects { // or else it is not whole, and is loaded again
			c.live = in
		}
		c.rec.Postponed, c.rec.Timers = m.Postponed, m.Timers
		for _, r := range rejects {
			c.bury(r.event, r.err)
		}
	})
}

type reject struct {
	event format.Event
	err   error
}

// try makes one attempt at a step, or gives up on it and returns why. After a
// failure the machine in memory is suspect, and advance loads it again.
func (c *cell[S, D, E]) try(begin func(*instance[S, D, E]) error) (done bool, err error) {
	if f := c.failure; f.err != nil {
		c.failure = failure{}
		if f.culprit == nil {
			return false, f.err
		}
		// A replayed event was to blame, and would spoil every change of state.
		c.bury(c.rec.Postponed[f.culprit.index], f.err)
		c.rec.Postponed, c.live = slices.Delete(c.rec.Postponed, f.culprit.index, f.culprit.index+1), nil
		return false, nil
	}
	in := c.live
	if in == nil {
		in = c.newInstance()
	}
	s := &step{Context: c.ctx, world: c.world}
	var next format.Machine
	tasks := c.rec.Tasks
	c.live = nil
	c.mu.Unlock()
	protect(func() (err error) {
		next, err = in.run(s, begin, tasks)
		return err
	}, func(err error, escaped bool) {
		replies, mail := s.advance(finished)
		c.mu.Lock()
		if done = err == nil; !done {
			c.failed(err, escaped, in.hand)
			return
		}
		if c.failure = (failure{}); !next.Final {
			c.live = in
		}
		c.fx.add(s, replies, mail)
		for _, t := range in.started {
			if c.running == nil {
				c.running = map[string]bool{}
			}
			c.running[t.id], c.fx.start = true, append(c.fx.start, t)
		}
		in.started = nil
		c.replace(next)
	})
	return done, nil
}

func (c *cell[S, D, E]) failed(err error, escaped bool, hand *origin) {
	f := &c.failure
	if f.tries++; escaped {
		c.log.Error("durable callback panicked", "key", logKey(c.key), "try", f.tries, "error", err)
	}
	if !escaped || f.tries >= maxTries {
		if f.err = err; hand != nil && hand.held {
			f.culprit = hand
		}
	}
}

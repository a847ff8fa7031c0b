package cell

import (
	"github.com/heddle-go/heddle/durable/internal/format"
	"github.com/heddle-go/heddle/internal/value/describe"
)

// needsLoad reports whether the machine must be decoded before the work for d.
func (c *Cell) needsLoad(d *Delivery) bool {
	switch {
	case c.instance != nil || c.loadErr != nil || !c.contents.Exists():
		return false
	case c.contents.Final:
		return d.Op == format.Force
	case min(c.timeoutDeadline(), c.resumeDeadline()) <= d.dueBy:
		return true
	}
	switch d.Op {
	case format.Handle, format.Retry, format.Resume, format.Lost, format.Force:
		return true
	}
	return false
}

// load sets either c.instance or c.loadErr, or else makes dead letters of some
// events that stand in the way. It releases Mu while it decodes.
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

// An undecodable is a postponed event or a timeout that restore could not decode.
type undecodable struct {
	index int           // of the postponed event
	timer *format.Timer // or nil
	err   error
}

// upgrade makes the step that fits a machine to a hierarchy that has changed. If that
// fails, the machine is like one that cannot be migrated.
func (c *Cell) upgrade() {
	if _, err := c.try(job{cause: byUpgrade}); err != nil {
		c.loadFailed(err)
	}
}

package inspect

import (
	"cmp"
	"fmt"
	"time"
)

// An Option configures [Handler] or [Text]. A nil Option does nothing.
type Option func(*config)

type config struct {
	patience, postponed time.Duration
	payloads, writes    bool
}

func configure(opts []Option) (c config) {
	for _, opt := range opts {
		if opt != nil {
			opt(&c)
		}
	}
	c.patience = cmp.Or(c.patience, 250*time.Millisecond)
	c.postponed = cmp.Or(c.postponed, 5*time.Second)
	return c
}

// Patience sets how long a callback may run, a mailbox grow or stay full, or a
// cancelled task go on, before that is trouble. A request that finds one of
// them for the first time watches it for up to d before it answers. 0 is 250 ms.
func Patience(d time.Duration) Option {
	checkDuration("Patience", d)
	return func(c *config) { c.patience = d }
}

// PostponedFor sets how long a machine may hold postponed events before that is
// trouble. 0 is 5 s.
func PostponedFor(d time.Duration) Option {
	checkDuration("PostponedFor", d)
	return func(c *config) { c.postponed = d }
}

// Payloads shows the data of the selected machine, and the values of the events
// that cause its transitions, as fmt's %+v prints them, or for a durable machine as
// they are stored. Anyone who can reach the handler can then read them. The selected
// machine prints its data and every event itself, between callbacks, so neither may
// hold a map that another goroutine is changing, or have a String method that blocks.
func Payloads() Option {
	return func(c *config) { c.payloads = true }
}

// AllowWrites lets the page retry and discard the dead letters of durable fleets,
// and force their machines into a state. Anyone who can reach the handler can then do
// so, so put it behind the program's own authentication. A request that another
// site's page has caused is refused.
func AllowWrites() Option {
	return func(c *config) { c.writes = true }
}

func checkDuration(call string, d time.Duration) {
	if d < 0 {
		panic(fmt.Sprintf("inspect: %s with a negative duration (%v)", call, d))
	}
}

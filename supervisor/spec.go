package supervisor

import (
	"cmp"
	"fmt"
	"time"

	"github.com/heddle-go/heddle/internal/hook/sched"
)

// A Spec describes a supervisor. The zero value of each field is a default.
type Spec struct {
	Label        string // for logs, errors and the inspector
	Strategy     Strategy
	Children     []Child // in start order
	Tolerance    Tolerance
	Backoff      Backoff
	AutoShutdown AutoShutdown

	// Shutdown caps the deadlines of children that are stopped together, and
	// of everything in their subtrees: none falls later than this long after
	// the first was told to stop. Zero is no cap.
	Shutdown time.Duration
}

// A Strategy says who is restarted with a child that is due a restart.
type Strategy int

// The strategies.
const (
	OneForOne  Strategy = iota // nobody else
	OneForAll                  // all the others
	RestForOne                 // those that come after it
)

var strategyNames = [...]string{"one for one", "one for all", "rest for one"}

// AutoShutdown says when a supervisor's work is done. It is consulted when a
// significant child ends by itself and is not due a restart.
type AutoShutdown int

// The kinds of AutoShutdown.
const (
	Never          AutoShutdown = iota // the supervisor goes on
	AnySignificant                     // it stops
	AllSignificant                     // it stops if no significant child is left running
)

// Tolerance is the most restarts that a supervisor makes in any span of Within.
// When another is due, it gives up with [ErrTooManyRestarts]. The restart of a
// group counts once, and time spent backing off is left out of the span.
//
// The zero Tolerance is 3 restarts within 5 seconds. With only Within set, no
// restart is allowed; with only Restarts set, Within is 5 seconds.
type Tolerance struct {
	Restarts int
	Within   time.Duration
}

func (t Tolerance) orDefault() Tolerance {
	if t == (Tolerance{}) {
		t.Restarts = 3
	}
	t.Within = cmp.Or(t.Within, 5*time.Second)
	return t
}

// Backoff is a pause before each restart, which doubles while a child keeps
// failing. It is Min again once the child has stayed up for Tolerance.Within.
// The zero Backoff restarts at once.
type Backoff struct {
	Min, Max time.Duration // a zero Max is no cap
	Jitter   float64       // from 0 to 1
}

// Delay returns the pause before an attempt, counted from 0: Min·2^attempt,
// capped at Max, less a random part of that, up to the fraction Jitter.
func (b Backoff) Delay(attempt int) time.Duration {
	if b.Min <= 0 {
		return 0
	}
	d := Forever
	if b.Max > 0 {
		d = b.Max
	}
	attempt = max(attempt, 0)
	if b.Min <= d>>attempt { // so the shift below cannot overflow
		d = b.Min << attempt
	}
	if b.Jitter > 0 {
		d -= time.Duration(float64(d) * min(b.Jitter, 1) * sched.Float64())
	}
	return d
}

// check panics if s or one of its children cannot be run.
func (s *Spec) check() {
	for i := range s.Children {
		s.Children[i].check()
	}
	var problem string
	switch {
	case s.Strategy < OneForOne || s.Strategy > RestForOne:
		problem = "an unknown Strategy"
	case s.AutoShutdown < Never || s.AutoShutdown > AllSignificant:
		problem = "an unknown AutoShutdown"
	case s.Tolerance.Restarts < 0 || s.Tolerance.Within < 0:
		problem = "a negative Tolerance"
	case s.Backoff.Min < 0 || s.Backoff.Max < 0:
		problem = "a negative Backoff"
	case !(s.Backoff.Jitter >= 0 && s.Backoff.Jitter <= 1):
		problem = "a Backoff.Jitter outside 0 to 1"
	case s.Shutdown < 0:
		problem = "a negative Shutdown"
	default:
		return
	}
	panic(fmt.Sprintf("supervisor: Spec %q has %s", s.Label, problem))
}

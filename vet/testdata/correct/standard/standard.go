// Decisions by functions and operators that have few results.
package standard

import (
	"cmp"
	"errors"
	"io/fs"
	"time"

	"github.com/heddle-go/heddle/machine"
)

type Event int

const (
	Decide Event = iota
	Compare
	Expire
	Rotate
	Fill
	Drain
	Read
)

type (
	Turn = machine.Turn[bool, Event]
	Step = machine.Step[bool, Event]
)

type data struct {
	n, limit int
	turn     uint
	open     bool
	due      time.Time
	queue    []int
}

var errIllegal, errLate = errors.New("illegal"), errors.New("late")

func decide(on bool, ev Event) error {
	switch {
	case ev != Decide:
		return errIllegal
	case on:
		return errLate
	}
	return nil
}

func read(ev Event) error {
	if ev == Read {
		return fs.ErrClosed
	}
	return nil
}

func (d *data) full() bool { return d.open && len(d.queue) > 3 }

var Spec = machine.New(false, data{}, func(d *data, m Turn, ev Event) Step {
	switch ev {
	case Decide:
		err := decide(m.State(), ev)
		if _, ok := errors.AsType[*fs.PathError](err); !errors.Is(err, errIllegal) && (err != nil || !ok) {
			return m.Transition(true)
		}
	case Compare:
		switch cmp.Compare(d.n, d.limit) {
		case -1, 0, 1:
			return m.Stop()
		}
	case Expire:
		switch d.due.Compare(m.Now()) {
		case -1, 0, 1:
			return m.Stop()
		}
	case Rotate:
		if a, b := d.turn%2, d.n&1; (a == 0 || a == 1) && (b == 0 || b == 1) {
			return m.Stop()
		}
	case Read:
		if errors.Is(read(ev), fs.ErrClosed) && !errors.Is(read(Fill), fs.ErrClosed) {
			return m.Stop()
		}
	case Fill:
		if d.full() || !d.full() {
			return m.Stop()
		}
	case Drain:
		if m.Postponed() > 0 || m.Postponed() == 0 {
			return m.Stop()
		}
	}
	return m.Unhandled()
})

package sim

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/heddle-go/heddle/internal/support/clock"
)

// A search is one call of Find. It works on the test's goroutine, outside every
// bubble, and so can watch each run by the real clock.
type search struct {
	t       *testing.T
	config  Config
	program func(context.Context, *Net) error

	failedBefore bool // t had failed already, so a run cannot be blamed for that
	ticker       *time.Ticker
}

func newSearch(t *testing.T, c Config, program func(context.Context, *Net) error) (*search, error) {
	if clock.InBubble() {
		return nil, errors.New("sim: a simulation cannot start inside a synctest bubble or another simulation")
	}
	turnHooksOn()
	return &search{t: t, config: c, program: program, failedBefore: t.Failed(), ticker: time.NewTicker(watchInterval)}, nil
}

func (s *search) close() {
	s.ticker.Stop()
	turnHooksOff()
}

// A result is how a run went.
type result struct {
	err       error
	steps     int
	decisions []decision // all that differed from the usual, in order
	log       []entry
	actors    []*actor

	stalledOnWrite bool // a mutex was wanted while a goroutine was parked in Write
}

// explore runs the program with the choices that seed makes.
func (s *search) explore(seed uint64) result {
	return s.execute(newRun(s.config, seed, newExplorer(s.config, seed)))
}

// execute carries r out in a new bubble.
func (s *search) execute(r *run) result {
	leaked := make(chan bool, 1)
	go func() {
		// This goroutine is not the test's, so that the test can go on if the bubble
		// never ends. synctest.Test panics if goroutines are left in the bubble, and
		// calls Goexit after a data race.
		defer func() {
			v := recover()
			if v != nil && !strings.HasPrefix(fmt.Sprint(v), "deadlock: ") {
				panic(v)
			}
			leaked <- v != nil
		}()
		synctest.Test(s.t, func(*testing.T) { r.schedule(s.program) })
	}()

	dog := watchdog{run: r}
	for {
		select {
		case left := <-leaked:
			res := r.result()
			if res.err == nil && left {
				res.err = r.leakError()
			}
			if !s.failedBefore && s.t.Failed() && (res.err == nil || res.err == errGoexit) {
				res.err = errTestFailed
			}
			return res
		case <-s.ticker.C:
			res, gaveUp := dog.check()
			if gaveUp {
				return res
			}
		}
	}
}

// failure checks that the failed run of seed replays, shrinks it, and tells its story.
func (s *search) failure(seed uint64, found result) *Failure {
	// A path that is not under control may still repeat by luck, so a cheap
	// failure is run again several times.
	slow := errors.Is(found.err, ErrStalled) || errors.Is(found.err, ErrTooManySteps)
	shrinkable := !slow && found.err != errTestFailed
	repeats := 1
	if shrinkable {
		repeats = 4
	}
	hint := ""
	for i := 0; i < repeats && hint == ""; i++ {
		hint = difference(found, s.explore(seed))
	}
	if hint == "" && shrinkable {
		found = s.shrink(seed, found)
	}
	return &Failure{
		Seed:    seed,
		Err:     found.err,
		Trace:   story(found) + hint + replayLine(seed),
		Replays: hint == "",
		test:    s.t.Name(),
	}
}

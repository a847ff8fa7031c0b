package sim

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/heddle-go/heddle/internal/value/describe"
)

// A Config says how hard to look. The zero Config tries 1,000 orders, with no
// pauses and no faults.
type Config struct {
	// Runs is how many seeds to try. Zero is 1,000.
	Runs int

	// Seed is the first of them, and the others follow it. If the environment
	// variable HEDDLE_SIM_SEED is set, only that seed is run.
	Seed uint64

	// MaxPause is the longest that something which could run may be held up, as a
	// busy machine or a garbage collector would hold it up. That is how a timeout
	// gets to beat a reply. With zero, time passes only when nothing can run.
	MaxPause time.Duration

	// Faults lets the seed reset the Net's connections, part two hosts for up to
	// ten seconds, delay data by up to a second, and cut reads short.
	Faults bool

	// MaxSteps is the most steps that a run may take before it fails with
	// [ErrTooManySteps]. Zero is 100,000.
	MaxSteps int
}

const (
	defaultRuns     = 1000
	defaultMaxSteps = 100_000
	seedVariable    = "HEDDLE_SIM_SEED"
)

// Errors that a [Failure] matches under errors.Is, when the program did not itself
// return an error or panic.
var (
	// ErrDeadlock says that the program had not returned, and nothing could run.
	ErrDeadlock = errors.New("deadlock")

	// ErrLeak says that the program returned and left a goroutine behind.
	ErrLeak = errors.New("goroutine left behind")

	// ErrTooManySteps says that the run went past Config.MaxSteps.
	ErrTooManySteps = errors.New("too many steps")

	// ErrStalled says that a goroutine kept the simulation from taking its next
	// step: most often, it wanted a mutex that another held across a wait.
	ErrStalled = errors.New("stalled")
)

var (
	errTestFailed = errors.New("the test was marked as failed, by the program or by the race detector")
	errGoexit     = errors.New("the program called runtime.Goexit")
)

// A Failure is a run that failed.
type Failure struct {
	Seed uint64

	// Err is the program's error, a *task.PanicError, or one of this package's.
	Err error

	// Trace tells the story of the run, once it has been shrunk.
	Trace string

	// Replays reports whether the run took the same path when it was run again. If
	// not, Trace ends with where the paths parted, and the likely reasons.
	Replays bool

	test string // the name of the test, for the command that replays it
}

// Error returns the error, the story, and the command that replays the run.
func (f *Failure) Error() string {
	command := fmt.Sprintf("%s=%d go test", seedVariable, f.Seed)
	if f.test != "" {
		command += " -run " + runPattern(f.test)
	}
	story := strings.TrimSuffix(f.Trace, replayLine(f.Seed))
	return fmt.Sprintf("sim: seed %d fails: %s\n\n%sReplay it with: %s", f.Seed, describe.Error(f.Err), story, command)
}

// Unwrap returns Err.
func (f *Failure) Unwrap() error { return f.Err }

// replayLine ends a Trace. It leaves the test's name out, so that a seed has the
// same Trace in any test.
func replayLine(seed uint64) string {
	return fmt.Sprintf("Replay it with: %s=%d go test\n", seedVariable, seed)
}

// runPattern returns the argument of -run that matches only the named test,
// quoted for a shell.
func runPattern(name string) string {
	parts := strings.Split(name, "/")
	for i, part := range parts {
		parts[i] = "^" + regexp.QuoteMeta(part) + "$"
	}
	return "'" + strings.ReplaceAll(strings.Join(parts, "/"), "'", `'\''`) + "'"
}

// Run is [Find] that fails the test with what it finds.
func Run(t *testing.T, c Config, program func(context.Context, *Net) error) {
	t.Helper()
	f := Find(t, c, program)
	if f != nil {
		t.Fatal(f)
	}
}

// Find runs program once for each seed, and returns the first failure, or nil.
// After a failure it runs program some more times, to check and shrink it, so
// program must start afresh at each call.
//
// The program should report a failure by returning an error. If it fails t
// instead, or the race detector does, that run is the failure, and is not shrunk.
//
// Find must not be called in a synctest bubble. Tests that call it may run in
// parallel.
func Find(t *testing.T, c Config, program func(context.Context, *Net) error) *Failure {
	t.Helper()
	c, err := c.resolve(os.Getenv(seedVariable))
	switch {
	case err != nil:
		t.Fatal(err)
	case program == nil:
		t.Fatal("sim: the program is nil")
	}
	s, err := newSearch(t, c, program)
	if err != nil {
		t.Fatal(err)
	}
	defer s.close()

	var mode uint64
	for i := range uint64(c.Runs) {
		seed := (c.Seed + i) | mode
		r := s.explore(seed)
		if r.stalledOnWrite && seed&steadyWrites == 0 {
			mode = steadyWrites
			seed |= mode
			r = s.explore(seed)
		}
		if r.err != nil {
			return s.failure(seed, r)
		}
	}
	return nil
}

// steadyWrites is a bit of the seed. Where it is set, a Write that has room lets no
// other goroutine go first.
//
// It is good practice to hold a mutex across a Write, but a simulation stalls if it
// switches to a goroutine that wants the mutex. So Find sets the bit once it has
// seen that happen. Being part of the seed, it is replayed with it.
const steadyWrites = 1 << 63

// resolve checks c, and applies the defaults and the value of seedVariable.
func (c Config) resolve(onlySeed string) (Config, error) {
	if c.Runs < 0 || c.MaxPause < 0 || c.MaxSteps < 0 {
		return c, errors.New("sim: Config.Runs, MaxPause or MaxSteps is negative")
	}
	c.Runs = cmp.Or(c.Runs, defaultRuns)
	c.MaxSteps = cmp.Or(c.MaxSteps, defaultMaxSteps)
	if onlySeed == "" {
		return c, nil
	}
	seed, err := strconv.ParseUint(strings.TrimSpace(onlySeed), 10, 64)
	if err != nil {
		return c, fmt.Errorf("sim: %s is %q, which is not a seed: want a whole number", seedVariable, onlySeed)
	}
	c.Seed, c.Runs = seed, 1
	return c, nil
}

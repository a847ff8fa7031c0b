package durable_test

import (
	"bytes"
	"context"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/heddle-go/heddle/durable"
	"github.com/heddle-go/heddle/durable/internal/format"
	"github.com/heddle-go/heddle/machine"
	"github.com/heddle-go/heddle/task"
)

func storedRecord(t testing.TB, d *bankDriver, key string) format.Record {
	t.Helper()
	rec, err := format.Decode[format.Record](d.Stored(key))
	ok(t, err)
	return rec
}

// scripted returns a driver whose machine runs steps[ev] on its data.
func scripted[D any](initial func() D, steps ...func(*D)) (*durable.Driver[int, D, int], error) {
	return durable.NewDriver(durable.Kind[int, D, int]{Name: "scripted", Spec: func(string) machine.Spec[int, D, int] {
		return machine.New(0, initial(), func(data *D, m machine.Turn[int, int], ev int) machine.Step[int, int] {
			steps[ev](data)
			return m.Keep()
		})
	}})
}

func zero[D any]() (d D) { return d }

// seesAReload checks what a step sees after change, with and without a crash between.
func seesAReload[D any](t *testing.T, initial func() D, change func(*D), look func(*D) any, want string) {
	t.Helper()
	for _, crash := range []bool{false, true} {
		var saw string
		d, err := scripted(initial, change, func(data *D) { saw = fmt.Sprint(look(data)) })
		ok(t, err)
		ok(t, d.Send("k", 0))
		if crash {
			d.Crash()
		}
		ok(t, d.Send("k", 1))
		equal(t, saw, want)
	}
}

func TestAStepSeesTheDataThatAReloadWouldGive(t *testing.T) {
	type pair struct{ A, B *int }
	seesAReload(t, zero, func(p *pair) { p.A = new(1); p.B = p.A }, func(p *pair) any { *p.A++; return *p.B }, "1")

	type shared struct{ A, B []int }
	seesAReload(t, zero, func(s *shared) { s.A = []int{1}; s.B = s.A }, func(s *shared) any { s.A[0]++; return s.B }, "[1]")

	zone := time.FixedZone("Somewhere", -5*60*60)
	seesAReload(t, zero, func(at *time.Time) { *at = time.Date(2026, 3, 1, 9, 0, 0, 0, zone) },
		func(at *time.Time) any { return at.Location() == zone }, "false")

	type line struct {
		Cached int `json:"-"`
	}
	seesAReload(t, zero, func(l *[]line) { *l = []line{{7}} }, func(l *[]line) any { return *l }, "[{0}]")

	type cached struct {
		Cache map[int]int `json:"-"`
		N     int         `json:"-"`
	}
	seesAReload(t, func() cached { return cached{map[int]int{}, 1} }, func(c *cached) { c.Cache[1], c.N = 1, 2 },
		func(c *cached) any { return *c }, "{map[] 1}")

	seesAReload(t, zero, func(s *string) { *s = "\xff" }, func(s *string) any { return *s }, "\ufffd")
}

func TestAStepSeesTheEventsAndStateThatAReloadWouldGive(t *testing.T) {
	type event struct {
		Op   string
		A, B *int
	}
	type turn = machine.Turn[string, event]
	for _, crash := range []bool{false, true} {
		var saw []string
		d, err := durable.NewDriver(durable.Kind[string, int, event]{Name: "k", Spec: func(string) machine.Spec[string, int, event] {
			return machine.New("first", 0, func(_ *int, m turn, ev event) machine.Step[string, event] {
				switch {
				case ev.Op == "arm":
					n := new(1)
					return m.Keep().Then(event{"look", n, n}).Every("tick", time.Second, event{"look", n, n})
				case ev.Op == "move":
					return m.Transition("\xff")
				case m.State() == "first":
					return m.Postpone()
				}
				*ev.A++
				saw = append(saw, fmt.Sprintf("%+q %d %d", m.State(), *ev.A, *ev.B))
				return m.Keep()
			})
		}})
		ok(t, err)
		for _, next := range []func(){
			func() { ok(t, d.Send("k", event{Op: "arm"})) },
			func() { ok(t, d.Send("k", event{Op: "move"})) },
			func() { d.Advance(2 * time.Second) },
		} {
			next()
			if crash {
				d.Crash()
			}
		}
		equal(t, strings.Join(saw, ", "), `"\xff" 2 1, "\ufffd" 2 1, "\ufffd" 2 1`)
	}
}

type (
	// priority is written as a number, and read as text.
	priority int
	// sku is written as it is when it is a map's key, and then read as text.
	sku string
	// defaults has only an unmarshaler, which a struct that embeds it inherits.
	defaults struct{}
)

func (*priority) UnmarshalText([]byte) error { return nil }
func (s sku) MarshalText() ([]byte, error)   { return []byte("sku-" + s), nil }
func (*defaults) UnmarshalJSON([]byte) error { return nil }

func (s *sku) UnmarshalText(text []byte) error {
	rest, found := strings.CutPrefix(string(text), "sku-")
	if !found {
		return fmt.Errorf("%q is not a sku", text)
	}
	*s = sku(rest)
	return nil
}

func isRefusedBeforeTheCommit[D any](t *testing.T, change func(*D)) {
	t.Helper()
	d, err := scripted(zero[D], change, func(*D) {})
	ok(t, err)
	ok(t, d.Send("k", 0))
	d.Crash()
	ok(t, d.Send("k", 1))
	equal(t, len(d.DeadLetters()), 1)
	mentions(t, d.DeadLetters()[0].Err, "cannot be read back")
	_, err = d.Load("k")
	ok(t, err)
}

func TestNothingCommitsThatCannotBeReadBack(t *testing.T) {
	isRefusedBeforeTheCommit(t, func(p *[]priority) { *p = []priority{1} })
	isRefusedBeforeTheCommit(t, func(m *map[sku]int) { *m = map[sku]int{"1": 1} })
	isRefusedBeforeTheCommit(t, func(m *map[sku]int) { *m = map[sku]int{"sku-1": 1} })

	type wallet struct {
		defaults
		Balance int
	}
	_, err := scripted(zero[wallet])
	mentions(t, err, "decoded as its embedded defaults alone")

	d, err := durable.NewDriver(durable.Kind[int, int, []priority]{Name: "k", Spec: func(string) machine.Spec[int, int, []priority] {
		return machine.New(0, 0, func(_ *int, m machine.Turn[int, []priority], _ []priority) machine.Step[int, []priority] {
			return m.Keep().StateTimeout(time.Second, []priority{1})
		})
	}})
	ok(t, err)
	mentions(t, d.Send("k", []priority{1}), "cannot be read back")
	ok(t, d.Send("k", nil))
	mentions(t, d.DeadLetters()[0].Err, "cannot be read back")
}

// A random machine, some of whose steps fail, must do the same on a driver that
// crashes after each commit as on one that never does.
func TestStayingInMemoryChangesNothing(t *testing.T) {
	t.Parallel()
	type data struct{ Seen []int }
	type turn = machine.Turn[int, int]
	hierarchy := machine.NewHierarchy(map[int][]int{0: {1, 2}, 2: {3, 4}})
	handle := func(d *data, m turn, ev int) machine.Step[int, int] {
		// The same event, state and data always give the same step.
		r := rand.New(rand.NewPCG(uint64(ev), uint64(len(d.Seen)*8+m.State())))
		d.Seen = append(d.Seen, ev)
		step := m.Keep()
		switch r.IntN(10) {
		case 0:
			panic("a bug")
		case 1, 2, 3:
			step = m.Unhandled()
		case 4:
			step = m.Postpone()
		case 5:
			step = m.Transition(r.IntN(6))
		}
		name, after, next := strconv.Itoa(r.IntN(3)), time.Duration(1+r.IntN(4))*time.Second, r.IntN(1000)
		switch r.IntN(12) {
		case 0, 1:
			return step.StateTimeout(after, next)
		case 2, 3:
			return step.EventTimeout(after, next)
		case 4:
			return step.NamedTimeout(name, after, next)
		case 5:
			return step.Every(name, after, next)
		case 6:
			return step.CancelTimeout(name)
		case 7:
			return step.CancelStateTimeout()
		case 8:
			return step.Then(next)
		}
		return step
	}
	play := func(seed uint64, crash bool) string {
		d, err := durable.NewDriver(durable.Kind[int, data, int]{Name: "random", Spec: func(string) machine.Spec[int, data, int] {
			spec := machine.New(0, data{}, handle)
			spec.Hierarchy = hierarchy
			return spec
		}})
		ok(t, err)
		if crash {
			d.AfterCommit(d.Crash)
		}
		r := rand.New(rand.NewPCG(seed, 0))
		for range 25 {
			ok(t, d.Send("k", r.IntN(1000)))
			d.Advance(time.Duration(r.IntN(3)) * time.Second)
			if dead := d.DeadLetters(); len(dead) > 0 && r.IntN(3) == 0 {
				ok(t, []func(string) error{d.Retry, d.Discard}[r.IntN(2)](dead[r.IntN(len(dead))].ID))
			}
		}
		info, err := d.Describe("k")
		ok(t, err)
		return fmt.Sprint(info, len(d.DeadLetters()))
	}
	for seed := range uint64(40) {
		equal(t, play(seed, false), play(seed, true))
	}
}

// Allocation stands in for time, which a test cannot measure reliably.
func TestABurstOnOneKeyTakesLinearWork(t *testing.T) {
	work := func(context.Context, func(bankEvent) bool) {}
	onCustom := func(_ *account, m bankTurn, ev custom) bankStep {
		if name, isTask := strings.CutPrefix(ev.Text, "task"); isTask {
			return m.Keep().NamedTask(name, work)
		}
		if name, isDoomed := strings.CutPrefix(ev.Text, "doomed"); isDoomed {
			return m.Keep().NamedTimeout(name, time.Second, custom{})
		}
		if ev.Text == "" {
			return m.Unhandled()
		}
		return m.Keep().NamedTimeout(ev.Text, time.Second, add{N: 1})
	}
	for name, burst := range map[string]func(d *bankDriver, n int){
		"postponed": func(d *bankDriver, n int) {
			ok(t, d.Send("a", moveTo{"frozen"}))
			for range n {
				ok(t, d.Send("a", add{N: 1}))
			}
			ok(t, d.Send("a", moveTo{"open"}))
		},
		"timeouts": func(d *bankDriver, n int) {
			for i := range n {
				ok(t, d.Send("a", custom{Text: strconv.Itoa(i)}))
			}
			d.Advance(time.Second)
		},
		"dead letters": func(d *bankDriver, n int) {
			for i := range n {
				ok(t, d.Send("a", custom{Text: "doomed" + strconv.Itoa(i)}, add{N: 1}, custom{}))
			}
			d.Advance(time.Second)
			equal(t, len(d.DeadLetters()), 2*n)
		},
		"tasks": func(d *bankDriver, n int) {
			for i := range n {
				ok(t, d.Send("a", custom{Text: "task" + strconv.Itoa(i)}))
			}
			for i := range n {
				ok(t, d.Emit("a", strconv.Itoa(i), add{N: 1}))
				ok(t, d.EndTask("a", strconv.Itoa(i)))
			}
		},
	} {
		allocated := func(n int) uint64 {
			d := drive(t, onCustom)
			var before, after runtime.MemStats
			runtime.ReadMemStats(&before)
			burst(d, n)
			runtime.ReadMemStats(&after)
			equal(t, stored(t, d, "a").Data.Balance, n)
			return after.TotalAlloc - before.TotalAlloc
		}
		if small, large := allocated(50), allocated(500); large > 15*small {
			t.Errorf("%s: ten times the burst allocates %d times as much", name, large/small)
		}
	}
}

// A logBuffer is a log's destination that a test can read meanwhile.
type logBuffer struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (b *logBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(p)
}

func (b *logBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.String()
}

func TestTheLogOfADeadLetterLeavesOutItsFields(t *testing.T) {
	t.Parallel()
	type payment struct{ Card int64 }
	type narrow struct{ Card int8 }
	var log logBuffer
	s := task.Open(context.Background(), task.Logger(slog.New(slog.NewTextHandler(&log, nil))))
	defer shut(t, s)
	e, err := durable.Embedded(s, t.TempDir(), durable.Partitions(1))
	ok(t, err)
	f, err := durable.Host(e, durable.Kind[int, int, narrow]{Name: "pay", Spec: func(string) machine.Spec[int, int, narrow] {
		return machine.New(0, 0, func(_ *int, m machine.Turn[int, narrow], _ narrow) machine.Step[int, narrow] { return m.Unhandled() })
	}})
	ok(t, err)
	wide, err := durable.Client(e, durable.Kind[int, int, payment]{Name: "pay"})
	ok(t, err)
	ok(t, f.Ref("k").Send(deadline(t), narrow{111}))
	ok(t, wide.Ref("k").Send(deadline(t), payment{4111111111111111}))
	eventually(t, "both are logged", func() bool { return strings.Count(log.String(), "event=durable_test.narrow") == 2 })
	for line := range strings.Lines(log.String()) {
		if _, entry, _ := strings.Cut(line, "level="); strings.Contains(entry, "111") {
			t.Errorf("the log has a field: %s", line)
		}
	}
}

//go:build unix

package durable_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/anishathalye/porcupine"
	"github.com/heddle-go/heddle/durable"
	"github.com/heddle-go/heddle/machine"
	"github.com/heddle-go/heddle/task"
)

const (
	diaries   = 4 // keys that each get numbered notes from one sender
	accounts  = 8 // keys that money moves between
	opening   = 100
	registers = 3 // keys that callers share
	callers   = 6
	pace      = 25 * time.Millisecond
)

// A workload keeps a bank busy, and remembers what it was told.
type workload struct {
	t      testing.TB
	bank   *bankFleet
	scope  *task.Scope
	ending atomic.Bool
	hangUp context.CancelFunc // gives up on the calls in progress

	notes     [diaries]atomic.Int64 // acknowledged
	transfers atomic.Int64
	answers   [callers]atomic.Int64

	mu      sync.Mutex
	history []porcupine.Operation
	hung    int // calls that were never answered

	// If storage has lost its tail: how many notes had been begun before it came back.
	beforeLoss *[diaries]int
}

func name(prefix string, i int) string { return fmt.Sprint(prefix, i) }

func startWorkload(t testing.TB, f *bankFleet, seed uint64) *workload {
	ctx, cancel := context.WithCancel(context.Background())
	w := &workload{t: t, bank: f, scope: task.Open(ctx)}
	t.Cleanup(func() { cancel(); _ = w.scope.Close() })
	for i := range accounts {
		ok(t, w.sendUntilStored(deadline(t), name("account", i), "open", add{N: opening}))
	}
	loop := func(step func(ctx context.Context, n int, r *rand.Rand) error) {
		seed++
		r := rand.New(rand.NewPCG(seed, 0))
		w.scope.Go(func(ctx context.Context) (err error) {
			for n := 0; err == nil && !w.ending.Load(); n++ {
				err = errors.Join(step(ctx, n, r), task.Sleep(ctx, time.Duration(r.Int64N(int64(2*pace)))))
			}
			return err
		})
	}
	for i := range diaries {
		loop(func(ctx context.Context, n int, _ *rand.Rand) error {
			defer w.notes[i].Add(1)
			return w.sendUntilStored(ctx, name("diary", i), name("", n), note{name("", n)})
		})
	}
	loop(func(ctx context.Context, n int, r *rand.Rand) error {
		defer w.transfers.Add(1)
		return w.sendUntilStored(ctx, name("account", r.IntN(accounts)), name("", n), transfer{To: name("account", r.IntN(accounts)), N: r.IntN(opening / 2)})
	})
	calling, hangUp := context.WithCancel(ctx)
	w.hangUp = hangUp
	start := time.Now()
	for i := range callers {
		loop(func(_ context.Context, _ int, r *rand.Rand) error {
			w.call(calling, start, i, registerOp{r.IntN(registers), r.IntN(1000)})
			return nil
		})
	}
	return w
}

// sendUntilStored sends until the event is acknowledged, as a user would.
func (w *workload) sendUntilStored(ctx context.Context, key, id string, ev bankEvent) error {
	for w.bank.Ref(key).Send(durable.WithID(ctx, id), ev) != nil {
		if err := task.Sleep(ctx, pace); err != nil {
			return err
		}
	}
	return nil
}

type registerOp struct{ key, n int }

const unknown = -1 // the output of a call that failed, and may or may not count

func (w *workload) call(ctx context.Context, start time.Time, caller int, in registerOp) {
	op := porcupine.Operation{ClientId: caller, Input: in, Call: int64(time.Since(start))}
	out, err := machine.Call(ctx, w.bank.Ref(name("register", in.key)), adding(in.n))
	op.Output, op.Return = out, int64(time.Since(start))
	if err != nil && strings.Contains(err.Error(), "storage is full") {
		return // it was refused, and each call in doubt doubles the checker's work
	}
	if err != nil {
		op.Output, op.Return = unknown, math.MaxInt64
	} else {
		w.answers[caller].Add(1)
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.history = append(w.history, op); errors.Is(err, context.Canceled) {
		w.hung++
	}
}

var registerModel = porcupine.Model{
	Partition: func(history []porcupine.Operation) [][]porcupine.Operation {
		byKey := make([][]porcupine.Operation, registers)
		for _, op := range history {
			key := op.Input.(registerOp).key
			byKey[key] = append(byKey[key], op)
		}
		return byKey
	},
	Init: func() any { return 0 },
	Step: func(state, input, output any) (bool, any) {
		sum := state.(int) + input.(registerOp).n
		return output == unknown || output == sum, sum
	},
}

// progress waits until every key has handled an event sent after now, and the
// workload has moved on.
func (w *workload) progress() {
	w.t.Helper()
	w.settle()
	transfers := w.transfers.Load()
	eventually(w.t, "the workload moves on", func() bool { return w.transfers.Load() > transfers+5 })
}

func (w *workload) settle() {
	w.t.Helper()
	var keys []string
	for i := range accounts {
		keys = append(keys, name("account", i), name("diary", i%diaries))
	}
	ok(w.t, task.Each(deadline(w.t), slices.Values(keys), 0, func(ctx context.Context, key string) error {
		for ctx.Err() == nil {
			attempt, cancel := context.WithTimeout(ctx, 5*time.Second)
			_, err := machine.Call(attempt, w.bank.Ref(key), adding(0))
			if cancel(); err == nil {
				return nil
			}
		}
		return fmt.Errorf("%s does not answer", key)
	}))
}

// verify ends the workload, and checks the accounts that read returns. A reply
// can be lost with a server, but never with a host.
func (w *workload) verify(lostServer bool, read func(key string) account) {
	t := w.t
	t.Helper()
	w.ending.Store(true)
	wait := patience
	if lostServer {
		wait = time.Second
	}
	defer time.AfterFunc(wait, w.hangUp).Stop()
	ok(t, w.scope.Close())
	if !lostServer {
		equal(t, w.hung, 0)
	}
	w.settle() // the debits
	w.settle() // and then their credits

	for i := range diaries {
		log := read(name("diary", i)).Log
		first := 0
		if w.beforeLoss != nil {
			first = w.beforeLoss[i]
			log = slices.DeleteFunc(log, func(text string) bool {
				n, _ := strconv.Atoi(text)
				return n < first
			})
		}
		equal(t, len(log), int(w.notes[i].Load())-first)
		for n, text := range log {
			equal(t, text, name("", first+n))
		}
	}
	total, moved := 0, false
	for i := range accounts {
		n := read(name("account", i)).Balance
		total, moved = total+n, moved || n != opening
	}
	equal(t, total, accounts*opening)
	equal(t, moved, true)

	answers := int64(0)
	for i := range callers {
		answers += w.answers[i].Load()
	}
	equal(t, answers > 0, true)
	if w.beforeLoss == nil {
		equal(t, porcupine.CheckOperationsTimeout(registerModel, w.history, patience), porcupine.Ok)
	}
	equal(t, len(deadLetters(t, w.bank)), 0)
	t.Logf("%d transfers, %d notes to each diary, %d of %d calls answered", w.transfers.Load(), w.notes[0].Load(), answers, len(w.history))
}

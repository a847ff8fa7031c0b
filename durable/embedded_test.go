//go:build unix

package durable_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"os/signal"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/heddle-go/heddle/durable"
	"github.com/heddle-go/heddle/task"
)

// An embeddedRole moves money about, and sends numbered notes from From on,
// printing each number that is acknowledged.
type embeddedRole struct {
	Dir   string
	From  int
	Small bool // its files cannot grow beyond 64 KB
}

func (r *embeddedRole) play(s *task.Scope) error {
	if r.Small {
		durable.SetMaxStall(6)
		signal.Ignore(syscall.SIGXFSZ)
		if err := syscall.Setrlimit(syscall.RLIMIT_FSIZE, &syscall.Rlimit{Cur: 64 << 10, Max: 64 << 10}); err != nil {
			return err
		}
	}
	e, err := durable.Embedded(s, r.Dir, durable.Partitions(4))
	if err != nil {
		return err
	}
	f, err := durable.Client(e, bank(nil, nil))
	if err == nil {
		_, err = durable.Host(e, bank(f.Ref, nil))
	}
	for i := 0; i < accounts && err == nil; i++ {
		err = f.Ref(name("account", i)).Send(durable.WithID(s.Context(), "open"), add{N: opening})
	}
	if err != nil {
		return err
	}
	fmt.Println("ready")
	for i := range accounts {
		s.Go(func(ctx context.Context) (err error) {
			for err == nil {
				err = f.Ref(name("account", i)).Send(ctx, transfer{To: name("account", rand.IntN(accounts)), N: rand.IntN(9)})
			}
			return err
		})
	}
	for n := r.From; ; n++ {
		if err := f.Ref("diary").Send(durable.WithID(s.Context(), strconv.Itoa(n)), note{strconv.Itoa(n)}); err != nil {
			return err
		}
		fmt.Println(n)
	}
}

// audit checks that dir has the first acknowledged notes, and all the money.
func audit(t *testing.T, dir string, acknowledged int) {
	t.Helper()
	e, _ := embed(t, dir)
	f := hostBank(t, e, nil)
	balance(t, f.Ref("diary"))
	log := load(t, f, "diary").Data.Log
	if len(log) < acknowledged {
		t.Fatalf("%d notes were acknowledged, and %d are there", acknowledged, len(log))
	}
	for n, text := range log {
		equal(t, text, strconv.Itoa(n))
	}
	total := 0
	for range 2 { // the debits, and then their credits
		total = 0
		for i := range accounts {
			total += balance(t, f.Ref(name("account", i)))
		}
	}
	equal(t, total, accounts*opening)
}

func TestAnEmbeddedEngineSurvivesKills(t *testing.T) {
	t.Parallel()
	dir, next, r := t.TempDir(), 0, rand.New(rand.NewPCG(*faultSeed, 0))
	for range 2 * *faultRounds {
		c := spawn(t, role{Embedded: &embeddedRole{Dir: dir, From: next}})
		_, err := durable.Embedded(open(t), dir)
		mentions(t, err, "locked")
		for range 1 + r.IntN(30) {
			c.stdout.Scan()
			equal(t, c.stdout.Text(), strconv.Itoa(next))
			next++
		}
		c.signal(syscall.SIGKILL)
		for c.stdout.Scan() {
			next++
		}
		c.kill()
	}
	audit(t, dir, next)
}

func TestAFullDiskStopsAnEmbeddedEngineAndLosesNothing(t *testing.T) {
	t.Parallel()
	dir, acknowledged := t.TempDir(), 0
	c := spawn(t, role{Embedded: &embeddedRole{Dir: dir, Small: true}})
	defer time.AfterFunc(2*patience, func() { c.signal(syscall.SIGQUIT) }).Stop()
	for c.stdout.Scan() && !strings.HasPrefix(c.stdout.Text(), "failed:") {
		acknowledged++
	}
	if text := c.stdout.Text(); !strings.Contains(text, "disk full") || !strings.Contains(text, dir) {
		t.Fatalf("it ended with %q", text)
	}
	c.kill()
	audit(t, dir, acknowledged)
}

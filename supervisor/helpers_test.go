package supervisor_test

import (
	"context"
	"errors"
	"log/slog"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/heddle-go/heddle/supervisor"
	"github.com/heddle-go/heddle/task"
)

const (
	second = time.Second
	hour   = time.Hour
)

var (
	errBoom = errors.New("boom")
	quiet   = task.Logger(slog.New(slog.DiscardHandler))
	patient = supervisor.Tolerance{Restarts: 1 << 30, Within: hour}
)

// A journal is a list of what happened, written from any goroutine.
type journal struct {
	mu      sync.Mutex
	entries []string
}

func (j *journal) add(entry string) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.entries = append(j.entries, entry)
}

func (j *journal) take() (entries []string) {
	j.mu.Lock()
	defer j.mu.Unlock()
	entries, j.entries = j.entries, nil
	return entries
}

// A bench is a scope in a bubble, with children that write to a journal.
type bench struct {
	*testing.T
	journal
	scope   *task.Scope
	began   time.Time
	release chan struct{} // closed at the end of the test, to free stuck children
}

func inBubble(t *testing.T, test func(b *bench), opts ...task.Option) {
	synctest.Test(t, func(t *testing.T) {
		b := &bench{T: t, began: time.Now(), release: make(chan struct{})}
		b.scope = task.Open(t.Context(), append([]task.Option{quiet}, opts...)...)
		defer b.scope.Close()
		defer close(b.release)
		test(b)
	})
}

func (b *bench) note(what string) { b.add(time.Since(b.began).String() + " " + what) }

// expect checks what has been noted since the last call.
func (b *bench) expect(want string) {
	b.Helper()
	synctest.Wait()
	if got := strings.Join(b.take(), ", "); got != want {
		b.Errorf("journal:\n%s\nwant:\n%s", got, want)
	}
}

func (b *bench) start(spec supervisor.Spec, children ...supervisor.Child) *supervisor.Supervisor {
	b.Helper()
	spec.Children = children
	sup, err := supervisor.Start(b.scope, spec)
	if err != nil {
		b.Fatal(err)
	}
	return sup
}

// child runs until it is stopped, or returns what is sent on exit.
func (b *bench) child(id string, exit <-chan error) supervisor.Child {
	return supervisor.Child{ID: id, Run: func(ctx context.Context, ready func()) error {
		b.note("start " + id)
		ready()
		select {
		case err := <-exit:
			return err
		case <-ctx.Done():
			b.note("stop " + id)
			return ctx.Err()
		}
	}}
}

// deaf ignores its context.
func (b *bench) deaf(id string) supervisor.Child {
	return supervisor.Func(id, func(context.Context) error {
		<-b.release
		return nil
	})
}

// is checks that err matches every target, or is nil if there is none.
func (b *bench) is(err error, targets ...error) {
	b.Helper()
	if len(targets) == 0 && err != nil {
		b.Errorf("unexpected error: %v", err)
	}
	for _, target := range targets {
		if !errors.Is(err, target) {
			b.Errorf("error is %v, want %v", err, target)
		}
	}
}

func (b *bench) isStuck(err error, id string, waited time.Duration) {
	b.Helper()
	if e, ok := errors.AsType[*supervisor.StuckError](err); !ok || e.ID != id || e.Waited != waited {
		b.Errorf("error is %v, want %q stuck after %v", err, id, waited)
	}
}

func (b *bench) lists(sup *supervisor.Supervisor, want string) {
	b.Helper()
	synctest.Wait()
	if got := describeChildren(sup); got != want {
		b.Errorf("children are %q, want %q", got, want)
	}
}

func describeChildren(sup *supervisor.Supervisor) string {
	var words []string
	for _, c := range sup.Children() {
		words = append(words, c.ID+map[bool]string{true: ":running", false: ":stopped"}[c.Running])
	}
	return strings.Join(words, " ")
}

func isDone(sup *supervisor.Supervisor) bool {
	select {
	case <-sup.Done():
		return true
	default:
		return false
	}
}

func idle(ctx context.Context) error {
	<-ctx.Done()
	return nil
}

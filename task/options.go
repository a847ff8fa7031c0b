package task

import (
	"fmt"
	"log/slog"
	"time"

	"github.com/heddle-go/heddle/internal/hook/owner"
)

// An Option configures a scope. A nil Option does nothing.
type Option func(*owner.Config)

// Label names the scope in logs, errors and the inspector.
func Label(name string) Option {
	return func(c *owner.Config) { c.Label = name }
}

// Limit lets at most n tasks run at a time, and starts the others in order as
// slots come free. A task keeps its slot while it waits; the body and services
// take none. Once the scope is cancelled, tasks without a slot are skipped,
// which counts as returning the cancellation. A limit of 0 is none.
func Limit(n int) Option {
	checkLimit("Limit", n)
	return func(c *owner.Config) { c.Limit = n }
}

// KeepGoing stops errors from cancelling the scope. The first is still its
// result, and a panic still cancels it.
func KeepGoing() Option {
	return func(c *owner.Config) { c.KeepGoing = true }
}

// AllErrors joins later errors behind the first, leaving out those that only
// repeat the scope's cancellation.
func AllErrors() Option {
	return func(c *owner.Config) { c.AllErrors = true }
}

// Isolate sends the errors of the scope's children to report, with their
// panics as [*PanicError], so that they neither cancel nor fail the scope. It
// suits a server, where one connection's trouble is not another's. Calls of
// report never overlap, and all are over when the scope ends.
func Isolate(report func(error)) Option {
	checkFunc("Isolate", report == nil)
	return func(c *owner.Config) { c.Report = report }
}

// Grace gives the scope's services up to d to stop normally once the scope has
// been cancelled, whatever cancelled it.
//
// Tasks are cancelled at once, as they are without Grace. When they have ended,
// the services are stopped newest first, as at a normal end: a machine handles what
// it had accepted and runs its OnShutdown with a live context, a supervisor stops
// its children in order, and a [Scope.Service] function is cancelled. From d after
// the cancellation, all is as it would be without Grace.
//
// Scopes opened with a context that derives from this scope's share its deadline.
// If one has a Grace of its own, the earlier deadline applies.
func Grace(d time.Duration) Option {
	if d < 0 {
		panic(fmt.Sprintf("task: Grace with a negative duration (%v)", d))
	}
	return func(c *owner.Config) { c.Grace = &d }
}

// Logger sets the logger of the scope and of everything started with its
// context. Without one, that is [slog.Default].
func Logger(l *slog.Logger) Option {
	return func(c *owner.Config) { c.Logger = l }
}

func checkLimit(call string, n int) {
	if n < 0 {
		panic(fmt.Sprintf("task: %s with a negative limit (%d)", call, n))
	}
}

func checkFunc(call string, isNil bool) {
	if isNil {
		panic("task: " + call + " with a nil function")
	}
}

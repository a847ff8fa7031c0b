// Package supervisor keeps long-running functions running, by the rules of
// Erlang/OTP's supervisors.
//
// A [Child] is a function. A [Spec] lists children and says which of them are
// restarted when one ends, and how many restarts are too many. [Run] supervises
// until a context ends, [Start] does so as a service of a scope, and
// [Supervised] makes one supervisor the child of another.
//
// Children start in order and stop in reverse, one at a time. A returned error,
// a panic and runtime.Goexit are all crashes. Go cannot kill a goroutine, so a
// child that will not stop is left behind and reported as a [*StuckError]; a
// replacement is never started beside it.
package supervisor

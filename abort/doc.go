// Package abort is cancellation with reasons, in the shape of JavaScript's
// AbortController and on top of package context.
//
// A [Signal] is a context.Context, and any function that takes one accepts it.
// It comes from a [Controller], from [Timeout] or from [Any]; the last two need
// no cancel function. [Check] turns the end of any context into one of two
// typed errors, [*Error] or [*TimeoutError].
package abort

// Package machine runs typed state machines with the semantics of Erlang's
// gen_statem.
//
// A [Spec] gives a machine's initial state, its data and its callbacks, and
// [Start] runs it as a service of a task scope. Events reach it through a
// [Ref], by Send or by [Call]. Callbacks run one at a time and own the data,
// so they need no locks. Each returns a [Step], which is the only way to
// change the state, postpone an event, arm a timeout or start a task.
//
// A machine takes its next piece of work from the first of these that has any:
//
//  1. The enter callback, after a change of state.
//  2. Events injected with Then and postponed events being replayed, the most
//     recent block first.
//  3. Timeouts of no duration.
//  4. The mailbox: sent and emitted events and expired timeouts, by time.
//
// A [Keyed] starts a machine for each key on demand, and a [Topic] carries one
// event to many machines.
//
// Every accepted, injected or emitted event is handled or dropped exactly
// once, and every call is answered or fails. An idle machine holds no goroutine.
package machine

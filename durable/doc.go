// Package durable runs one state machine per key, across restarts and across
// hosts. The machine is an ordinary [machine.Spec].
//
// An [Engine] is the storage: [Embedded] in this process, or a cluster that
// [Connect] joins. A [Kind] describes one sort of machine. [Host] runs a share of
// its keys and [Client] runs none; both return a [Fleet], whose Ref takes events
// and calls for any key. A [Driver] tests a Kind without a server.
//
// A key's events take effect in order and exactly once. An event commits
// together with all that follows from it: the state, the data, postponed events,
// deadlines, and what the callbacks sent to durable refs with m.Context().
// Replies leave and tasks start after that. A callback may run again after a
// crash, so whatever else it does happens at least once.
//
// Work outside the machine, such as a call to a payment provider, is an [Activity],
// which is tried until it is done. [Idempotent] makes a call safe to repeat. A Fleet
// can also Wait for a machine, List and Count machines by state, give the History of
// one, and Force it into a state.
//
// States, data, events and replies are stored as JSON. A durable machine may be
// on any host or in no memory at all, so m.Scope and m.Process panic.
//
// The NATS client does not work inside testing/synctest bubbles.
package durable

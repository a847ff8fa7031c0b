// Package host runs durable machines on a [store.Backend]. It knows nothing of their
// types, which are package cell's, or of any database.
//
// To follow one event and its commit:
//
//  1. outbox.go stores the event in the inbox of its key's partition.
//  2. host.go decides which partitions are this process's, and claims each.
//  3. partition.go follows the inbox of one.
//  4. dispatch.go queues the event for its key's actor, and gives that a runner,
//     which is a goroutine.
//  5. actor.go reads the key's record, and has its cell handle the event.
//  6. commit.go stores the result, through a batcher that shares one write among many
//     keys. Only then do replies leave, and tasks start (tasks.go).
//
// Three kinds of message skip the inbox: a call from the process that holds the key
// (direct.go), a wake-up for a deadline, and the news that tasks were lost
// (deadlines.go). Each first waits for the inbox to be read to its end, which keeps it
// behind every event that was stored before.
//
// queries.go and admin.go read, and need no host.
//
// Nothing here holds a mutex while it waits, so hosts work inside testing/synctest.
package host

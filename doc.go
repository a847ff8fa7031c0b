// Package heddle is a library for concurrent programs in which everything that
// runs has an owner. This package holds no code; open the one for your job:
//
//   - [github.com/heddle-go/heddle/task]: scopes that no task outlives, futures,
//     and parallel maps.
//   - [github.com/heddle-go/heddle/abort]: signals, which are contexts with typed
//     reasons that need no cancel function.
//   - [github.com/heddle-go/heddle/machine]: typed state machines with the
//     semantics of Erlang's gen_statem, nested states, machines by key, and topics.
//   - [github.com/heddle-go/heddle/supervisor]: restarting what crashes.
//   - [github.com/heddle-go/heddle/worker]: event loops that keep a shard, its
//     callers and their sockets together.
//
// Those five use only the standard library. Built on them are:
//
//   - [github.com/heddle-go/heddle/machine/machinetest]: stepping a machine, or
//     checking every order of its events.
//   - [github.com/heddle-go/heddle/sim]: finding a whole program's ordering bugs,
//     and replaying them from a seed.
//   - [github.com/heddle-go/heddle/inspect] and
//     [github.com/heddle-go/heddle/otelheddle]: seeing inside a running program.
//   - [github.com/heddle-go/heddle/durable]: machines that outlive their process,
//     stored in a directory, on NATS or, with
//     [github.com/heddle-go/heddle/durable/postgres], in PostgreSQL.
//   - [github.com/heddle-go/heddle/cmd/heddle]: checking and drawing machines, and
//     operating durable ones.
package heddle

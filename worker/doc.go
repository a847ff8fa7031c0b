// Package worker runs tasks and machines on event loops.
//
// A worker runs one thing at a time. What is pinned to it with [Pool.At] never
// moves, so it can share data without locks, and a call from one such task or
// machine to another wakes no thread. Unpinned tasks start where they are
// spawned, and move when that gets more done or their worker is held up.
//
// A worker task is a coroutine, and an ordinary child of its scope. It gives
// its worker up only in calls that take its [*Task]: [Await], [Call],
// [Chan.Send], [Chan.Recv], [Conn.Read], [Conn.Write], [Conn.CloseWrite],
// [Task.Sleep], [Task.Yield] and [Task.Block]. Any other wait holds the worker, as
// computing does, and is logged if it keeps other work waiting.
//
// Workers also serve sockets. [Pool.Adopt] makes a [Conn] of any net.Conn, [Serve]
// runs a task for each connection of a listener, and [Frames] feeds a machine from
// one with no goroutine.
//
// A task must not give its worker up between runtime.LockOSThread and
// runtime.UnlockOSThread, nor may a task or a pinned callback return between
// them: Go ends the program if a coroutine is switched on a locked thread.
package worker

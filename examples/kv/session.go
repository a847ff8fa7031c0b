package main

import (
	"errors"
	"io"
	"slices"
	"sync"

	"github.com/heddle-go/heddle/task"
	"github.com/heddle-go/heddle/worker"
)

// A session serves one connection, as a task pinned to one worker. It handles all
// the requests that have arrived, and then sends their replies together.
//
//   - A request for its own worker's shard runs at once.
//   - Requests for other shards go in one errand to each, and run side by side.
//     Another client may so see two pipelined writes take effect in either order.
//   - A request with keys on several shards borrows them all, and so is atomic.
type session struct {
	task     *worker.Task
	store    *store
	in       parser
	out      replyWriter
	finished bool // no more requests are to be read
}

// A batch is requests that have arrived together. A session has one only while it
// works, so the few that are in use stay in the processor's cache.
type batch struct {
	requests []request // at most maxBatch
	args     [][]byte  // of all the requests
	ownKeys  []uint32  // the hashes of their first keys, if those are on this worker's shard
	errands  [][]int   // for each shard, the indexes in requests of what it is yet to run
	output   []byte    // room to encode the replies in
}

const maxBatch = 256

var batches = sync.Pool{New: func() any { return new(batch) }}

// A request is one command from the client.
type request struct {
	command *command // nil if it was refused, and has its reply already
	args    [][]byte // with the command's name first; part of the parser's memory
	shard   int      // of its first key, if it has keys
	reply   reply
}

func (r *request) run(st *store) { r.reply = r.command.run(st, r.args) }

func newSession(w *worker.Task, conn *worker.Conn, st *store) *session {
	return &session{task: w, store: st, out: newReplyWriter(w, conn)}
}

func (s *session) run() error {
	conn := s.out.conn
	for !s.finished {
		n, err := conn.Read(s.task, s.in.room())
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return err
		}
		s.in.received(n)
		if err := s.handleInput(); err != nil {
			return err
		}
	}
	// Close would give a slow reader only five seconds for its last replies. An
	// error here means that the client has gone.
	_ = conn.CloseWrite(s.task)
	return nil
}

// handleInput answers the requests that have arrived whole.
func (s *session) handleInput() error {
	b := batches.Get().(*batch)
	s.out.buf = b.output
	for more := true; more && !s.finished; {
		s.parse(b)
		if err := s.execute(b); err != nil {
			return err // b is not reused, since other shards may still be working on it
		}
		for i := range b.requests {
			s.out.write(&b.requests[i].reply)
		}
		more = len(b.requests) == maxBatch
		b.requests = reuse(b.requests)
		b.args = reuse(b.args)
		b.ownKeys = b.ownKeys[:0]
	}
	err := s.out.flush()
	b.output = s.out.buf
	s.out.buf = nil
	batches.Put(b)
	return err
}

// parse fills an empty batch from the input.
func (s *session) parse(b *batch) {
	for len(b.requests) < maxBatch && !s.finished {
		args, err := s.in.next(&b.args)
		if err != nil {
			b.requests = append(b.requests, request{reply: errorReply("Protocol error: " + err.Error())})
			s.finished = true // nothing after this can be understood
		}
		if args == nil {
			return
		}
		command, refusal := lookUp(args)
		if command == nil && looksLikeHTTP(args[0]) {
			s.finished = true
			return
		}
		b.requests = append(b.requests, request{})
		r := &b.requests[len(b.requests)-1]
		r.command = command
		r.args = args
		switch {
		case command == nil:
			r.reply = refusal
		case command.keyStep == 0:
			s.finished = command == quitCommand
		default:
			hash := s.store.hash(args[1])
			r.shard = s.store.indexOf(hash)
			if r.shard == s.task.Worker() {
				b.ownKeys = append(b.ownKeys, hash)
			}
		}
	}
}

// execute gives each request in b its reply.
func (s *session) execute(b *batch) error {
	here := s.task.Worker()
	own := s.store.shards[here]
	if !own.lent && len(b.ownKeys) > 1 {
		own.entries.prefetch(b.ownKeys)
	}
	for i := range b.requests {
		switch r := &b.requests[i]; {
		case r.command == nil:
		case r.command.keyStep == 0:
			r.run(s.store)
		case s.spansShards(r):
			if err := s.runErrands(b); err != nil {
				return err
			}
			if err := s.runOnBorrowedShards(r); err != nil {
				return err
			}
		case r.shard == here && !own.lent:
			// lent cannot change until this task waits, and it sends its errands before
			// it does. So r overtakes no earlier request for this shard.
			r.run(s.store)
		default:
			for len(b.errands) <= r.shard {
				b.errands = append(b.errands, nil)
			}
			b.errands[r.shard] = append(b.errands[r.shard], i)
		}
	}
	return s.runErrands(b)
}

// spansShards reports whether r's keys are on more than one shard.
func (s *session) spansShards(r *request) bool {
	if r.command.keyStep == oneKey {
		return false
	}
	for key := range r.command.keys(r.args) {
		if s.store.indexOf(s.store.hash(key)) != r.shard {
			return true
		}
	}
	return false
}

// runErrands sends b's errands to their shards, and waits until they are done.
func (s *session) runErrands(b *batch) error {
	pending := make([]*task.Future[struct{}], 0, 8)
	for i, indexes := range b.errands {
		if len(indexes) > 0 {
			pending = append(pending, s.store.shards[i].send(errand{requests: b.requests, indexes: indexes}))
			b.errands[i] = indexes[:0]
		}
	}
	for _, done := range pending {
		if _, err := worker.Await(s.task.Context(), s.task, done); err != nil {
			return err
		}
	}
	return nil
}

// runOnBorrowedShards borrows every shard that has one of r's keys, and runs r.
// All sessions borrow in the same order, so no two can wait for each other.
func (s *session) runOnBorrowedShards(r *request) error {
	var needed []int
	for key := range r.command.keys(r.args) {
		needed = append(needed, s.store.indexOf(s.store.hash(key)))
	}
	slices.Sort(needed)

	returned, giveBack := task.NewFuture[struct{}]()
	defer giveBack.Resolve(struct{}{})
	for _, i := range slices.Compact(needed) {
		lent := s.store.shards[i].send(errand{returned: returned})
		if _, err := worker.Await(s.task.Context(), s.task, lent); err != nil {
			return err
		}
	}
	r.run(s.store)
	return nil
}

// reuse empties a slice. It lets go of what the slice refers to, and of the slice
// itself if an unusual request has made it large.
func reuse[T any](s []T) []T {
	if cap(s) > 4096 {
		return nil
	}
	clear(s)
	return s[:0]
}

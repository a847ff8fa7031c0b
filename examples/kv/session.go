package main

import (
	"errors"
	"io"
	"slices"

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

	// Replies go out in the order of their requests. So the first request that needs
	// another shard waits here, and so do all that follow it, until catchUp.
	waiting []request
	errands [][]int // for each shard, the indexes in waiting of what it is to run
}

// A request is one command from the client.
type request struct {
	command *command // nil if it was refused, and has its reply already
	args    [][]byte // with the command's name first; part of the parser's memory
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
	for !s.finished {
		if len(s.waiting) == 0 {
			s.in.forgetArgs()
		}
		args, err := s.in.next()
		if err != nil {
			s.answer(&request{reply: errorReply("Protocol error: " + err.Error())})
			s.finished = true // nothing after this can be understood
			break
		}
		if args == nil {
			break
		}
		if err := s.handle(args); err != nil {
			return err
		}
	}
	if err := s.catchUp(); err != nil {
		return err
	}
	return s.out.flush()
}

// handle runs one request, or else leaves it for an errand.
func (s *session) handle(args [][]byte) error {
	r := request{args: args}
	r.command, r.reply = lookUp(args)
	switch {
	case r.command == nil && looksLikeHTTP(args[0]):
		s.finished = true
		return nil
	case r.command == nil:
	case r.command.keyStep == 0:
		r.run(s.store)
		s.finished = r.command == quitCommand
	case s.spansShards(&r):
		if err := s.runOnBorrowedShards(&r); err != nil {
			return err
		}
	default:
		index := s.store.indexOf(args[1])
		if index != s.task.Worker() || s.store.shards[index].lent {
			s.addToErrand(index, r)
			return nil
		}
		// lent cannot change until this task waits, and it sends its errands before
		// it does. So r overtakes no earlier request for this shard.
		r.run(s.store)
	}
	s.answer(&r)
	return nil
}

// answer writes r's reply, or keeps it behind those that are not known yet.
func (s *session) answer(r *request) {
	if len(s.waiting) == 0 {
		s.out.write(&r.reply)
	} else {
		s.waiting = append(s.waiting, *r)
	}
}

// spansShards reports whether r's keys are on more than one shard.
func (s *session) spansShards(r *request) bool {
	if r.command.keyStep == oneKey {
		return false
	}
	first := s.store.indexOf(r.args[1])
	for key := range r.command.keys(r.args) {
		if s.store.indexOf(key) != first {
			return true
		}
	}
	return false
}

func (s *session) addToErrand(index int, r request) {
	if s.errands == nil {
		s.errands = make([][]int, len(s.store.shards))
	}
	s.errands[index] = append(s.errands[index], len(s.waiting))
	s.waiting = append(s.waiting, r)
}

// catchUp sends the errands, awaits them, and writes the replies of all that waited.
func (s *session) catchUp() error {
	if len(s.waiting) == 0 {
		return nil
	}
	pending := make([]*task.Future[struct{}], 0, 8)
	for i, indexes := range s.errands {
		if len(indexes) > 0 {
			pending = append(pending, s.store.shards[i].send(errand{requests: s.waiting, indexes: indexes}))
		}
	}
	for _, done := range pending {
		if _, err := worker.Await(s.task.Context(), s.task, done); err != nil {
			return err
		}
	}

	for i := range s.waiting {
		s.out.write(&s.waiting[i].reply)
	}
	s.waiting = reuse(s.waiting)
	for i := range s.errands {
		s.errands[i] = reuse(s.errands[i])
	}
	return nil
}

// runOnBorrowedShards borrows every shard that has one of r's keys, and runs r.
// All sessions borrow in the same order, so no two can wait for each other.
func (s *session) runOnBorrowedShards(r *request) error {
	if err := s.catchUp(); err != nil {
		return err
	}
	var needed []int
	for key := range r.command.keys(r.args) {
		needed = append(needed, s.store.indexOf(key))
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

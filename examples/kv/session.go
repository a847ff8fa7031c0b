package main

import (
	"errors"
	"io"
	"slices"

	"github.com/heddle-go/heddle/task"
	"github.com/heddle-go/heddle/worker"
)

// A session serves one connection, as a task pinned to one worker. It works in
// batches: all the requests that have arrived whole.
//
//   - A request for its own worker's shard runs at once.
//   - Requests for other shards go in one errand to each, and run side by side.
//     Another client may so see two pipelined writes take effect in either order.
//   - A request with keys on several shards borrows them all, and so is atomic.
type session struct {
	task  *worker.Task
	store *store
	in    parser
	out   replyWriter

	batch    []request
	errands  [][]*request // for each shard, the requests that wait to be sent to it
	unsent   bool         // some of errands is not empty
	finished bool         // the batch ends the connection
}

// A request is one command of a batch.
type request struct {
	command *command // nil if it was refused, and has its reply already
	args    [][]byte // with the command's name first; valid until the next read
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
		s.parseBatch()
		if err := s.runBatch(); err != nil {
			return err
		}
		if err := s.answerBatch(); err != nil {
			return err
		}
	}
	// Close would give a slow reader only five seconds for its last replies. An
	// error here means that the client has gone.
	_ = conn.CloseWrite(s.task)
	return nil
}

// parseBatch fills the batch with the requests that have arrived whole.
func (s *session) parseBatch() {
	for !s.finished {
		args, err := s.in.next()
		if err != nil {
			// Nothing after this can be understood.
			s.batch = append(s.batch, request{reply: errorReply("Protocol error: " + err.Error())})
			s.finished = true
			return
		}
		if args == nil {
			return
		}
		if looksLikeHTTP(args[0]) {
			s.finished = true
			return
		}
		command, refusal := lookUp(args)
		s.batch = append(s.batch, request{command, args, refusal})
		s.finished = command == quitCommand
	}
}

// runBatch gives every request in the batch its reply.
func (s *session) runBatch() error {
	for i := range s.batch {
		r := &s.batch[i]
		if r.command == nil {
			continue
		}
		if r.command.keyStep == 0 {
			r.run(s.store)
			continue
		}
		index, onOneShard := s.shardOfKeys(r)
		switch {
		case !onOneShard:
			if err := s.runOnBorrowedShards(r); err != nil {
				return err
			}
		case index == s.task.Worker() && !s.store.shards[index].lent:
			// lent cannot change until this task waits, and it sends its errands
			// before it does. So r overtakes no earlier request for this shard.
			r.run(s.store)
		default:
			s.addToErrand(index, r)
		}
	}
	return s.runErrands()
}

// shardOfKeys returns the shard of r's first key, and whether it has all of them.
func (s *session) shardOfKeys(r *request) (index int, onOneShard bool) {
	index = s.store.indexOf(r.args[1])
	for key := range r.command.keys(r.args) {
		if s.store.indexOf(key) != index {
			return index, false
		}
	}
	return index, true
}

func (s *session) addToErrand(index int, r *request) {
	if s.errands == nil {
		s.errands = make([][]*request, len(s.store.shards))
	}
	s.errands[index] = append(s.errands[index], r)
	s.unsent = true
}

// runErrands sends the requests that wait for other shards, and awaits them.
func (s *session) runErrands() error {
	if !s.unsent {
		return nil
	}
	s.unsent = false
	pending := make([]*task.Future[struct{}], 0, 8)
	for i, requests := range s.errands {
		if len(requests) > 0 {
			pending = append(pending, s.store.shards[i].send(errand{requests: requests}))
			s.errands[i] = requests[:0]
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
	if err := s.runErrands(); err != nil {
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

// answerBatch sends the batch's replies, and empties it.
func (s *session) answerBatch() error {
	for i := range s.batch {
		s.out.write(&s.batch[i].reply)
	}
	s.batch = reuse(s.batch)
	return s.out.flush()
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

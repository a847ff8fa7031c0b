package main

import (
	"context"
	"errors"
	"log"
	"net"
	"sync/atomic"
	"time"

	"github.com/heddle-go/heddle/examples/internal/inspector"
	"github.com/heddle-go/heddle/machine"
	"github.com/heddle-go/heddle/task"
	"github.com/heddle-go/heddle/worker"
)

type config struct {
	log  *log.Logger
	page string // where to serve the inspector, if anywhere

	// A client is cut off if it falls backlog lines behind its room, or if more than
	// unsent bytes wait for it to read.
	backlog int
	unsent  int

	roomIdle time.Duration // how long an empty room stays
	grace    time.Duration // how long a shutdown may take
}

func defaultConfig(logger *log.Logger) config {
	return config{log: logger, backlog: 4096, unsent: 1 << 20, roomIdle: 10 * time.Second, grace: 3 * time.Second}
}

// serve runs the chat until ctx ends, and closes the listener.
func (c config) serve(ctx context.Context, listener net.Listener) error {
	defer listener.Close()
	err := task.Run(ctx, func(s *task.Scope) error {
		if c.page != "" {
			url, err := inspector.Serve(s, c.page)
			if err != nil {
				return err
			}
			c.log.Printf("inspector: %s", url)
		}

		// Services stop in the reverse order of their start. So the rooms outlast the
		// sessions, and the pool, which sends the last goodbyes, outlasts both.
		pool, err := worker.Start(s, worker.Config{})
		if err != nil {
			return err
		}
		rooms := machine.NewKeyed(s, c.newRoom)
		sessions := machine.NewKeyed(s, func(id int) machine.Spec[sessionState, session, sessionEvent] {
			return c.newSession(id, rooms.Ref)
		})
		c.accept(s, listener, pool, sessions)
		return nil
	}, task.Label("chat"), task.Grace(c.grace))

	if ctx.Err() != nil && errors.Is(err, context.Cause(ctx)) {
		return nil // being told to stop is no failure
	}
	return err
}

// accept gives each connection to a new session, until s is cancelled.
func (c config) accept(s *task.Scope, listener net.Listener, pool *worker.Pool, sessions *machine.Keyed[int, sessionEvent]) {
	var lastID atomic.Int64
	worker.Accept(s, listener, pool.Unpinned, func(conns *task.Scope, _ worker.Place, conn *worker.Conn) error {
		conn.SetBacklog(c.unsent)
		id := int(lastID.Add(1))
		return sessions.Ref(id).Send(conns.Context(), connected{conn, readLines(conn)})
	})
}

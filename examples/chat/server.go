package main

import (
	"context"
	"errors"
	"log"
	"net"
	"time"

	"github.com/heddle-go/heddle/examples/internal/inspector"
	"github.com/heddle-go/heddle/machine"
	"github.com/heddle-go/heddle/task"
)

type config struct {
	log  *log.Logger
	page string // where to serve the inspector, if anywhere

	// A client is cut off if it falls backlog lines behind its room, or takes no
	// data for writeTimeout.
	backlog      int
	writeTimeout time.Duration

	roomIdle time.Duration // how long an empty room stays
	grace    time.Duration // how long a shutdown may take
}

func defaultConfig(logger *log.Logger) config {
	return config{log: logger, backlog: 4096, writeTimeout: 2 * time.Second, roomIdle: 10 * time.Second, grace: 5 * time.Second}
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

		// Services stop in the reverse order of their start, so the rooms outlast the
		// sessions. The machines of one Keyed stop together, so that the time which one
		// stalled client takes is not added to the next one's.
		rooms := machine.NewKeyed(s, c.newRoom)
		sessions := machine.NewKeyed(s, func(id int) machine.Spec[sessionState, session, sessionEvent] {
			return c.newSession(id, rooms.Ref)
		})
		return c.accept(s.Context(), listener, sessions)
	}, task.Label("chat"), task.Grace(c.grace))

	if ctx.Err() != nil && errors.Is(err, context.Cause(ctx)) {
		return nil // being told to stop is no failure
	}
	return err
}

// accept gives each connection to a new session, until ctx ends.
func (c config) accept(ctx context.Context, listener net.Listener, sessions *machine.Keyed[int, sessionEvent]) error {
	stop := context.AfterFunc(ctx, func() { listener.Close() })
	defer stop()
	for id := 1; ; id++ {
		conn, err := listener.Accept()
		switch {
		case err == nil:
			if err := sessions.Ref(id).Send(ctx, connected{conn}); err != nil {
				conn.Close()
			}
		case ctx.Err() != nil:
			return nil
		case errors.Is(err, net.ErrClosed):
			return err
		default: // such as having too many files open, which passes as clients leave
			c.log.Printf("cannot accept: %v", err)
			_ = task.Sleep(ctx, 100*time.Millisecond) // the next Accept fails if ctx has ended
		}
	}
}

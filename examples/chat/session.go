package main

import (
	"context"
	"fmt"
	"strings"

	"github.com/heddle-go/heddle/machine"
)

// A session is one client. It never waits for that client: what it writes is queued,
// and when the queue is full the client is cut off. It does wait for its room, so it
// is not pinned to a worker.
type session struct {
	config
	id      int
	roomRef func(name string) machine.Ref[roomEvent]

	conn     output
	nick     string
	room     string // "" when it is a member of none
	farewell string // what to say when it has left
}

// An output is what a session needs of a *worker.Conn, so that tests can stand in for one.
type output interface {
	TryWrite(b []byte) error
	Close() error
}

type sessionState string

const (
	waiting  sessionState = "Waiting" // for its connection, which is its first event
	chatting sessionState = "Chatting"
	leaving  sessionState = "Leaving" // it is passing on what was said before it left
)

type sessionEvent interface{ sessionEvent() }

type (
	connected struct {
		conn  output
		input machine.Source[sessionEvent]
	}
	typed   struct{ text string }
	tooLong struct{}
	hungUp  struct{}
	heard   struct {
		line
		missed int
	}
)

func (connected) sessionEvent() {}
func (typed) sessionEvent()     {}
func (tooLong) sessionEvent()   {}
func (hungUp) sessionEvent()    {}
func (heard) sessionEvent()     {}

// asHeard need not look at its last argument, since a room never closes its topic.
func asHeard(l line, missed int, _ bool) sessionEvent { return heard{l, missed} }

type (
	entry = machine.Entry[sessionState, sessionEvent]
	step  = machine.Step[sessionState, sessionEvent]
)

const commands = "/nick NAME, /join ROOM, /who and /quit"

func (c config) newSession(id int, roomRef func(string) machine.Ref[roomEvent]) machine.Spec[sessionState, session, sessionEvent] {
	spec := machine.New(waiting, session{config: c, id: id, roomRef: roomRef, nick: fmt.Sprint("guest", id)}, (*session).handle)
	spec.Label = "session"
	spec.ShutdownTimeout = c.grace
	spec.OnShutdown = func(s *session, m entry) step { return s.quit(m, "the server is shutting down") }
	spec.OnStop = func(s *session, ctx context.Context, _ sessionState, _ error) {
		_ = s.leaveRoom(ctx) // it fails only if the rooms are stopping too
	}
	spec.OnDrop = func(_ *session, ev sessionEvent) {
		if unused, ok := ev.(connected); ok {
			unused.conn.Close()
		}
	}
	return spec
}

func (s *session) handle(turn machine.Turn[sessionState, sessionEvent], ev sessionEvent) step {
	m := turn.Entry()
	switch ev := ev.(type) {
	case connected:
		s.conn = ev.conn
		// Owning the connection closes it however the session ends.
		return s.joinRoom(m, "lobby").OwnNamed("conn", ev.conn).RunNamed("input", ev.input)
	case typed:
		if m.State() != chatting {
			return m.Keep()
		}
		return s.obey(m, ev.text)
	case tooLong:
		return s.tell(m, fmt.Sprintf("that line was not sent: the limit is %d bytes", maxLine))
	case hungUp:
		return s.quit(m, "goodbye") // it may have closed only its own half
	case heard:
		return s.pass(m, ev)
	}
	return turn.Unhandled()
}

// obey acts on a line from the client.
func (s *session) obey(m entry, text string) step {
	command, name, _ := strings.Cut(text, " ")
	name = strings.TrimSpace(name)
	switch {
	case strings.TrimSpace(text) == "":
		return m.Keep()
	case !strings.HasPrefix(text, "/"):
		// Waiting for the room keeps one client from running far ahead of the readers.
		_, err := machine.Call(m.Context(), s.roomRef(s.room), func(reply machine.Reply[struct{}]) roomEvent {
			return say{"<" + s.nick + "> " + text + "\n", reply}
		})
		if err != nil {
			return m.Fail(err)
		}
		return m.Keep()
	case command == "/quit":
		return s.quit(m, "goodbye")
	case command == "/who":
		n, err := machine.Call(m.Context(), s.roomRef(s.room), func(reply machine.Reply[int]) roomEvent { return headcount{reply} })
		if err != nil {
			return m.Fail(err)
		}
		return s.tell(m, fmt.Sprintf("%d in %s", n, s.room))
	case command != "/nick" && command != "/join":
		return s.tell(m, "the commands are "+commands)
	case !isName(name):
		return s.tell(m, fmt.Sprintf("a name is 1 to %d letters, digits, - or _", maxName))
	case command == "/nick":
		s.nick = name
		return s.tell(m, "you are "+name)
	}
	return s.joinRoom(m, name)
}

func (s *session) joinRoom(m entry, name string) step {
	if name == s.room {
		return s.tell(m, "you are in "+name+" already")
	}
	if err := s.leaveRoom(m.Context()); err != nil {
		return m.Fail(err)
	}
	lines, err := machine.Call(m.Context(), s.roomRef(name), func(reply machine.Reply[machine.Source[sessionEvent]]) roomEvent {
		return join{s.id, reply}
	})
	if err != nil {
		return m.Fail(err)
	}
	s.room = name
	greeting := "* you are in " + name
	if m.State() == waiting {
		greeting += " as " + s.nick + "; the commands are " + commands
	}
	if err := s.write(greeting + "\n"); err != nil {
		return s.cutOff(m, err.Error())
	}
	return m.Transition(chatting).RunNamed("room", lines) // in place of the last room's
}

func (s *session) leaveRoom(ctx context.Context) error {
	if s.room == "" {
		return nil
	}
	room := s.roomRef(s.room)
	s.room = ""
	return room.Send(ctx, leave{s.id})
}

// quit leaves the room. The session goes on until the room's mark of that comes
// through the topic, so that the client gets every line that was said before.
func (s *session) quit(m entry, farewell string) step {
	switch m.State() {
	case waiting:
		return m.Stop()
	case leaving:
		return m.Keep()
	}
	if err := s.leaveRoom(m.Context()); err != nil {
		return m.Fail(err)
	}
	s.farewell = farewell
	return m.Transition(leaving)
}

// pass gives the client a line from its room.
func (s *session) pass(m entry, ev heard) step {
	switch {
	case ev.missed > 0:
		_ = s.write("* you are too slow, goodbye\n") // it is cut off whether or not it hears that
		return s.cutOff(m, fmt.Sprintf("it fell more than %d lines behind", s.backlog))
	case ev.left == s.id:
		_ = s.write("* " + s.farewell + "\n") // it may have gone
		return m.Stop()
	case ev.text == "":
		return m.Keep()
	}
	if err := s.write(ev.text); err != nil {
		return s.cutOff(m, err.Error())
	}
	return m.Keep()
}

// tell gives the client a line from the server.
func (s *session) tell(m entry, text string) step {
	if err := s.write("* " + text + "\n"); err != nil {
		return s.cutOff(m, err.Error())
	}
	return m.Keep()
}

func (s *session) write(text string) error { return s.conn.TryWrite([]byte(text)) }

func (s *session) cutOff(m entry, why string) step {
	s.log.Printf("%s is cut off: %s", s.nick, why)
	return m.Stop()
}

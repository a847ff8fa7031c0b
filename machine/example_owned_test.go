package machine_test

import (
	"bufio"
	"context"
	"fmt"
	"net"

	"github.com/heddle-go/heddle/machine"
	"github.com/heddle-go/heddle/machine/machinetest"
	"github.com/heddle-go/heddle/task"
)

// readLines emits each line of conn. No context can interrupt its Read: only closing
// conn does.
func readLines(conn net.Conn) machine.Work[string] {
	return func(_ context.Context, emit func(string) bool) {
		lines := bufio.NewScanner(conn)
		for lines.Scan() && emit(lines.Text()) {
		}
	}
}

// A session owns its connection, so stopping it sets its reader free.
func ExampleStep_Own() {
	conn, peer := net.Pipe()
	spec := machine.New("talking", 0, func(_ *int, m machine.Turn[string, string], line string) machine.Step[string, string] {
		fmt.Fprintln(conn, "you said", line)
		return m.Keep()
	})
	spec.Init = func(_ *int, m machine.Entry[string, string]) machine.Step[string, string] {
		return m.Keep().Own(conn).StateTask(readLines(conn))
	}
	spec.OnExit = func(*int, context.Context, string) { fmt.Fprintln(conn, "goodbye") }

	err := task.Run(context.Background(), func(s *task.Scope) error {
		session, err := machine.Start(s, spec)
		if err != nil {
			return err
		}
		fmt.Fprintln(peer, "hello")
		for replies := bufio.NewScanner(peer); replies.Scan(); {
			fmt.Println(replies.Text())
			s.Go(session.Stop)
		}
		fmt.Println("the connection is closed")
		return nil
	})
	if err != nil {
		fmt.Println(err)
	}
	// Output:
	// you said hello
	// goodbye
	// the connection is closed
}

// A player that is switched on again goes back to whichever of its states it was in.
func ExampleNewHierarchy() {
	type player struct{ last string }
	type (
		turn  = machine.Turn[string, string]
		entry = machine.Entry[string, string]
		step  = machine.Step[string, string]
	)
	spec := machine.New("On", player{}, func(_ *player, m turn, button string) step {
		switch state := m.State(); {
		case state == "Paused" && button == "play":
			return m.Transition("Playing")
		case state == "On" && button == "power": // for both of its children
			return m.Transition("Off")
		case state == "Off" && button == "power":
			return m.Transition("On")
		case state == "On" || state == "Off":
			return m.Keep()
		}
		return m.Unhandled()
	})
	spec.Hierarchy = machine.NewHierarchy(map[string][]string{"On": {"Paused", "Playing"}})
	spec.OnExit = func(p *player, _ context.Context, state string) {
		if state == "Paused" || state == "Playing" {
			p.last = state
		}
	}
	spec.OnEnter = func(p *player, m entry, _ string) step {
		if m.State() == "On" && p.last != "" {
			return m.Transition(p.last)
		}
		return m.Keep()
	}

	d := machinetest.NewDriver(nil, spec)
	for _, button := range []string{"play", "power", "power"} {
		d.Send(button)
		fmt.Println(button, "->", d.State())
	}
	// Output:
	// play -> Playing
	// power -> Off
	// power -> Playing
}

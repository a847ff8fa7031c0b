package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/heddle-go/heddle/machine"
	"github.com/heddle-go/heddle/sim"
	"github.com/heddle-go/heddle/task"
)

// simulatedClient says its lines, and returns all that it hears until the connection
// ends. It reports whether the server said goodbye.
func simulatedClient(ctx context.Context, n *sim.Net, name string) (heard []string, farewell bool) {
	conn, err := n.Host(name).DialContext(ctx, "tcp", "chat:23")
	if err != nil {
		return nil, false
	}
	defer conn.Close()
	for i := range 3 {
		fmt.Fprintf(conn, "%s %d\n", name, i)
	}
	for lines := bufio.NewReader(conn); ; {
		line, err := lines.ReadString('\n')
		if err != nil {
			return heard, farewell
		}
		farewell = strings.Contains(line, "shutting down")
		if _, text, said := strings.Cut(strings.TrimSpace(line), "> "); said {
			heard = append(heard, text)
		}
	}
}

// Three clients talk while the server is told to stop at any point. Each must hear an
// unbroken stretch of one conversation, in which every client's lines are in order.
func TestSimulatedChatHasOneOrderAndStopsCleanly(t *testing.T) {
	lines, farewells := 0, 0
	sim.Run(t, sim.Config{Runs: 25, MaxPause: time.Second, Faults: true}, func(ctx context.Context, n *sim.Net) error {
		listener, err := n.Listen("tcp", "chat:23")
		if err != nil {
			return err
		}
		names := []string{"ann", "bob", "cyd"}
		heard, farewell := make([][]string, len(names)), make([]bool, len(names))
		err = task.Run(ctx, func(s *task.Scope) error {
			serving, terminate := context.WithCancel(ctx)
			defer terminate()
			s.Go(func(context.Context) error { return defaultConfig(log.New(io.Discard, "", 0)).serve(serving, listener) })
			for i, name := range names {
				s.Go(func(ctx context.Context) error {
					heard[i], farewell[i] = simulatedClient(ctx, n, name)
					return nil
				})
			}
			return sim.Sometime(ctx, 2*time.Second)
		})
		// A client behind a partition can use up the time for the shutdown.
		if err != nil && !errors.Is(err, machine.ErrShutdownTimeout) {
			return err
		}
		for i := range names {
			lines += len(heard[i])
			if farewell[i] {
				farewells++
			}
			if err := checkHeard(heard[i], heard[(i+1)%len(names)]); err != nil {
				return fmt.Errorf("%s %w", names[i], err)
			}
		}
		return nil
	})
	if lines == 0 || farewells == 0 {
		t.Errorf("the clients heard %d lines and %d farewells", lines, farewells)
	}
}

// checkHeard compares what one client heard with itself, and with what another did.
func checkHeard(heard, other []string) error {
	next := map[string]int{}
	for i, text := range heard {
		var name string
		var number int
		if _, err := fmt.Sscan(text, &name, &number); err != nil {
			continue // a line that its sender's hanging up cut short
		}
		if want, known := next[name]; known && number != want {
			return fmt.Errorf("heard %s's lines out of order: %q", name, heard)
		}
		next[name] = number + 1
		at := slices.Index(other, text)
		if at > 0 && i > 0 && other[at-1] != heard[i-1] {
			return fmt.Errorf("heard %q, and another %q", heard, other)
		}
	}
	return nil
}

package supervisor_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/heddle-go/heddle/internal/testonly/conformance"
	"github.com/heddle-go/heddle/supervisor"
	"github.com/heddle-go/heddle/task"
)

type scenario struct {
	Name, Strategy string
	Intensity      int
	AutoShutdown   string `json:"auto_shutdown"`
	Children       []struct {
		ID, Restart string
		Significant bool
	}
	FailStarts    map[string][]int `json:"fail_starts"`
	Script, Trace []string
}

var (
	strategies = map[string]supervisor.Strategy{
		"one_for_one": supervisor.OneForOne, "one_for_all": supervisor.OneForAll, "rest_for_one": supervisor.RestForOne}
	autoShutdowns = map[string]supervisor.AutoShutdown{
		"never": supervisor.Never, "any_significant": supervisor.AnySignificant, "all_significant": supervisor.AllSignificant}
	restarts = map[string]supervisor.Restart{
		"permanent": supervisor.Permanent, "transient": supervisor.Transient, "temporary": supervisor.Temporary}
	replies = map[error]string{
		supervisor.ErrNotFound: "not_found", supervisor.ErrRunning: "running",
		supervisor.ErrAlreadyStarted: "already_started", supervisor.ErrAlreadyPresent: "already_present",
		supervisor.ErrTooManyRestarts: "intensity"}
)

func TestFollowsOTP(t *testing.T) {
	all := conformance.Load[scenario](t, "supervisor-otp.jsonl")
	if len(all) != 200 {
		t.Fatalf("found %d scenarios, want 200", len(all))
	}
	for _, sc := range all {
		t.Run(sc.Name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				p := &player{scenario: sc, attempts: map[string]int{}, exits: map[string]chan error{}}
				s := task.Open(t.Context(), quiet)
				down := p.play(t.Context(), s)
				p.add("down " + down)
				conformance.Check(t, p.take(), sc.Trace)
				if err := s.Close(); (err != nil) != (down == "intensity") {
					t.Errorf("down by %s, and the scope's error is %v", down, err)
				}
			})
		})
	}
}

type player struct {
	scenario
	journal
	attempts map[string]int
	exits    map[string]chan error
}

func (p *player) child(id, restart string, significant bool) supervisor.Child {
	if p.exits[id] == nil {
		p.exits[id] = make(chan error)
	}
	exit := p.exits[id]
	return supervisor.Child{ID: id, Restart: restarts[restart], Significant: significant,
		Run: func(ctx context.Context, ready func()) error {
			if p.attempts[id]++; slices.Contains(p.FailStarts[id], p.attempts[id]) {
				p.add("start_failed " + id)
				return errBoom
			}
			p.add("start " + id)
			ready()
			select {
			case err := <-exit:
				return err
			case <-ctx.Done():
				p.add("stop " + id)
				return ctx.Err()
			}
		}}
}

// play returns the word for how the supervisor ended.
func (p *player) play(ctx context.Context, s *task.Scope) string {
	spec := supervisor.Spec{Strategy: strategies[p.Strategy], AutoShutdown: autoShutdowns[p.AutoShutdown],
		Tolerance: supervisor.Tolerance{Restarts: p.Intensity, Within: hour}}
	for _, c := range p.Children {
		spec.Children = append(spec.Children, p.child(c.ID, c.Restart, c.Significant))
	}
	sup, err := supervisor.Start(s, spec)
	if err != nil {
		return word(err, "")
	}
	for _, op := range p.Script {
		p.add(strings.TrimSpace("children " + describeChildren(sup)))
		p.add("op " + op)
		reply := func(err error) { p.add("reply " + word(err, "ok")) }
		switch w := strings.Fields(op); w[0] {
		case "exit":
			p.exits[w[1]] <- nil
		case "crash":
			p.exits[w[1]] <- errBoom
		case "terminate":
			reply(sup.Terminate(ctx, w[1]))
		case "restart":
			reply(sup.Restart(ctx, w[1]))
		case "delete":
			reply(sup.Delete(ctx, w[1]))
		case "add":
			reply(sup.Add(ctx, p.child(w[1], w[2], len(w) > 3)))
		case "stop":
			return word(sup.Stop(ctx), "stopped")
		}
		if synctest.Wait(); isDone(sup) {
			return word(sup.Err(), "auto_shutdown")
		}
	}
	return "still running"
}

func word(err error, ifNil string) string {
	if err == nil {
		return ifNil
	}
	for target, word := range replies {
		if errors.Is(err, target) {
			return word
		}
	}
	if _, ok := errors.AsType[*supervisor.StartError](err); ok {
		return "start_failed"
	}
	return err.Error()
}

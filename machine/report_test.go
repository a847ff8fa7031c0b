package machine_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"runtime"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/heddle-go/heddle/machine"
	"github.com/heddle-go/heddle/task"
)

type (
	crashTurn = machine.Turn[string, any]
	crashStep = machine.Step[string, any]

	// A crashEvent says how to crash, and has a payload that must stay out of the log.
	crashEvent struct {
		act    func(crashTurn) crashStep
		secret string
	}
)

func crashHandler(_ *int, m crashTurn, ev any) crashStep {
	if ev, ok := ev.(crashEvent); ok {
		return ev.act(m)
	}
	return m.Transition(ev.(string))
}

func crashSite() { panic("boom") }

// crashReports takes a machine through the states b to e, sends it act, and
// returns the crash reports that were logged.
func crashReports(t *testing.T, on machine.Executor, act func(crashTurn) crashStep) (reports []map[string]string) {
	var log bytes.Buffer
	synctest.Test(t, func(t *testing.T) {
		_ = task.Run(context.Background(), func(s *task.Scope) error {
			spec := machine.New("a", 0, crashHandler)
			spec.Label, spec.On = "pump", on
			spec.OnEnter = func(_ *int, m machine.Entry[string, any], _ string) crashStep {
				if m.State() == "cursed" {
					crashSite()
				}
				return m.Keep()
			}
			m, err := machine.Start(s, spec)
			if err != nil {
				t.Fatal(err)
			}
			for _, ev := range []any{"b", "c", "d", "e", crashEvent{act, "hunter2"}} {
				if err := m.Send(context.Background(), ev); err != nil {
					t.Fatal(err)
				}
			}
			return m.Wait(context.Background())
		}, task.Logger(slog.New(slog.NewJSONHandler(&log, nil))))
	})
	if strings.Contains(log.String(), "hunter2") {
		t.Errorf("the log holds the event's payload:\n%s", &log)
	}
	for line := range bytes.Lines(log.Bytes()) {
		var record map[string]string
		if err := json.Unmarshal(line, &record); err != nil {
			t.Fatal(err)
		}
		reports = append(reports, record)
	}
	return reports
}

func TestCrashReportSaysWhatHappenedWhere(t *testing.T) {
	const event, trail = "machine_test.crashEvent", "b -> c -> d -> e"
	for name, c := range map[string]struct {
		act  func(crashTurn) crashStep
		want map[string]string // parts of attributes; "" for one that is absent
	}{
		"panic": {
			func(m crashTurn) crashStep { crashSite(); return m.Keep() },
			map[string]string{"state": "e", "event": event, "transitions": trail, "panic": "boom", "stack": "crashSite"},
		},
		"Goexit": {
			func(m crashTurn) crashStep { runtime.Goexit(); return m.Keep() },
			map[string]string{"state": "e", "event": event, "transitions": trail, "stack": "crashHandler"},
		},
		"Fail": {
			func(m crashTurn) crashStep { return m.Fail(errors.New("dry")) },
			map[string]string{"event": event, "transitions": trail, "reason": "dry", "handler": "report_test.go:"},
		},
		"Unhandled": {
			crashTurn.Unhandled,
			map[string]string{"event": event, "reason": "unhandled", "handler": "crashHandler"},
		},
		"panic in OnEnter": {
			func(m crashTurn) crashStep { return m.Transition("cursed") },
			map[string]string{"state": "cursed", "event": "", "transitions": "c -> d -> e -> cursed", "stack": "crashSite"},
		},
		"panic in a task": {
			func(m crashTurn) crashStep {
				return m.Keep().StateTask(func(context.Context, func(any) bool) { crashSite() })
			},
			map[string]string{"state": "e", "event": "", "stack": "crashSite"},
		},
	} {
		for where, on := range map[string]machine.Executor{"goroutine": nil, "inline": machine.Inline} {
			if name == "Goexit" && on != nil {
				continue // it would end the sender, which is the test
			}
			t.Run(name+"/"+where, func(t *testing.T) {
				reports := crashReports(t, on, c.act)
				if len(reports) != 1 || reports[0]["msg"] != "machine crashed" || reports[0]["machine"] != "pump" {
					t.Fatalf("logged %q, want one report about pump", reports)
				}
				for key, want := range c.want {
					if got := reports[0][key]; !strings.Contains(got, want) || want == "" && got != "" {
						t.Errorf("%s = %q, want %q", key, got, want)
					}
				}
			})
		}
	}
}

func TestNormalStopMakesNoCrashReport(t *testing.T) {
	if reports := crashReports(t, nil, crashTurn.Stop); reports != nil {
		t.Errorf("logged %q", reports)
	}
}

type (
	payment        struct{ Card string }
	printedPayment struct{ Card string }
	cardNumber     int64
)

func (p printedPayment) String() string { return p.Card }

const card = "4111111111111111"

// logsTypeOnly has a child machine leave ev unhandled, with a copy behind it to drop.
func logsTypeOnly[E any](t *testing.T, ev E, typeName string) {
	t.Helper()
	stagedOn(t, nil, func(s *stage) {
		s.do(s.start(), func(parent cueTurn) {
			child, _ := machine.Start(parent.Scope(), machine.New(0, 0, func(_ *int, m machine.Turn[int, E], _ E) machine.Step[int, E] {
				return m.Unhandled()
			}))
			_ = errors.Join(child.Suspend(s.ctx), child.TrySend(ev), child.TrySend(ev), child.Resume(s.ctx)) // the log shows a failure
		})
		log := s.logged()
		s.mentions(log, "machine crashed", "event="+typeName, "machine dropped events")
		if strings.Contains(log, card) {
			t.Errorf("the log holds the event's fields:\n%s", log)
		}
	})
}

func TestLogsNameAnEventsTypeAndLeaveItsFieldsOut(t *testing.T) {
	logsTypeOnly(t, payment{card}, "machine_test.payment")
	logsTypeOnly(t, &payment{card}, "*machine_test.payment")
	logsTypeOnly(t, printedPayment{card}, "machine_test.printedPayment")
	logsTypeOnly[any](t, printedPayment{card}, "machine_test.printedPayment")
	logsTypeOnly(t, cardNumber(4111111111111111), "machine_test.cardNumber")
	logsTypeOnly(t, "pay in state "+card, "string")
	logsTypeOnly(t, map[string]string{"card": card}, "map[string]string")
}

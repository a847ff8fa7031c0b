package conformance

import (
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/heddle-go/heddle/machine"
	"github.com/heddle-go/heddle/task"
)

// Replay plays s against a live machine in a synctest bubble, on the executor
// that on returns. If hold is set, callbacks are held back until all the events
// of a send are in the mailbox, which an Inline machine cannot do.
func (s *Scenario) Replay(t *testing.T, hold bool, on func(*task.Scope) machine.Executor) {
	synctest.Test(t, func(t *testing.T) {
		var (
			mu    sync.Mutex
			trace []string
			gate  = make(chan struct{})
			start = time.Now()
		)
		spec := s.Spec(func(entry string) {
			mu.Lock()
			trace = append(trace, fmt.Sprint(time.Since(start).Milliseconds(), " ", entry))
			closed := gate
			mu.Unlock()
			if hold {
				<-closed
			}
		})
		spec.Unlinked = true
		err := task.Run(t.Context(), func(scope *task.Scope) error {
			spec.On = on(scope)
			m, err := machine.Start(scope, spec)
			if err != nil {
				return err
			}
			held := true
			s.Play(func(events []string) {
				if !held {
					mu.Lock()
					gate, held = make(chan struct{}), true
					mu.Unlock()
				}
				for _, ev := range events {
					if err := m.Send(t.Context(), ev); err != nil && !errors.Is(err, machine.ErrStopped) {
						t.Error(err)
					}
				}
			}, func(d time.Duration) {
				if held {
					held = false
					close(gate)
				}
				time.Sleep(d)
				synctest.Wait()
			})
			if held {
				close(gate)
			}
			synctest.Wait()
			mu.Lock()
			Check(t, slices.Clone(trace), s.Trace)
			mu.Unlock()
			m.Kill()
			return nil
		}, task.Logger(slog.New(slog.DiscardHandler)))
		if err != nil {
			t.Error(err)
		}
	})
}

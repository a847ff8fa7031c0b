package machine_test

import (
	"context"
	"fmt"
	"runtime"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
	"weak"

	"github.com/heddle-go/heddle/machine"
	"github.com/heddle-go/heddle/task"
)

// news names a topic's event: "7", "7 after 2 missed" or "closed".
func news(v, missed int, ok bool) cue {
	switch {
	case !ok:
		return plain("closed")
	case missed > 0:
		return plain(fmt.Sprintf("%d after %d missed", v, missed))
	}
	return plain(fmt.Sprint(v))
}

func (s *stage) run(m cueRef, src machine.Source[cue]) {
	s.t.Helper()
	s.step(m, func(m cueTurn) cueStep { return m.Keep().Run(src) })
}

func publish(t *machine.Topic[int], from, to int) {
	for v := from; v <= to; v++ {
		t.Publish(v)
	}
}

func TestASubscriberGetsEverythingPublishedAfterSubscribe(t *testing.T) {
	staged(t, func(s *stage) {
		topic, m := machine.NewTopic[int](4), s.start()
		topic.Publish(1)
		src := machine.Subscribe(topic, news)
		topic.Publish(2)
		s.run(m, src)
		s.expect("2@a")
		s.equal(s.status(m).Tasks, 1)
		publish(topic, 3, 4)
		topic.Close()
		topic.Close()
		topic.Publish(5)
		s.expect("3@a", "4@a", "closed@a")
		s.equal(s.status(m).Tasks, 0)

		s.run(m, src) // again, from the same position
		s.expect("2@a", "3@a", "4@a", "closed@a")
		s.run(m, machine.Subscribe(topic, news))
		s.expect("closed@a")
	})
}

func TestASubscriptionEndsAsATaskDoes(t *testing.T) {
	staged(t, func(s *stage) {
		topic, m := machine.NewTopic[int](8), s.start()
		s.run(m, machine.Subscribe(topic, func(v, _ int, _ bool) cue { return goTo(fmt.Sprint(v)) }))
		release := s.hold(m)
		publish(topic, 1, 3)
		release()
		s.expect("to 1@a")

		for range 2 { // the second replaces the first
			s.step(m, func(m cueTurn) cueStep { return m.Keep().RunNamed("news", machine.Subscribe(topic, news)) })
		}
		s.send(m, goTo("b"))
		topic.Publish(4)
		s.expect("to b@1", "4@b")
		s.step(m, func(m cueTurn) cueStep { return m.Keep().CancelTask("news") })
		topic.Publish(5)
		topic.Close()
		s.expect()
		s.equal(s.status(m), machine.Status{State: "b", Handled: 8})
	})
}

func TestASlowSubscriberLosesTheOldestAndSlowsNobody(t *testing.T) {
	for _, buffer := range []int{1, 3, 64, 100} {
		stagedOn(t, nil, func(s *stage) {
			topic, slow := machine.NewTopic[int](buffer), s.start(mailboxOf(1))
			s.run(slow, machine.Subscribe(topic, news))
			var quick int
			s.run(s.start(), machine.Subscribe(topic, func(v, missed int, _ bool) cue {
				quick += 1 - missed
				return cue{}
			}))
			last := 0
			for _, behind := range []int{buffer, buffer + 1, 3*buffer + 70} {
				release := s.hold(slow)
				for range behind {
					last++
					topic.Publish(last)
					synctest.Wait()
					s.equal(quick, last)
				}
				s.is(slow.TrySend(cue{}), nil) // there is still room
				release()
				var want []string
				for v := last - buffer + 1; v <= last; v++ {
					want = append(want, news(v, behind-buffer, true).name+"@a")
					behind = buffer
				}
				s.expect(want...)
			}
		})
	}
}

func TestABusyTopicLeavesRoomForAMachinesOtherWork(t *testing.T) {
	staged(t, func(s *stage) {
		topic, m := machine.NewTopic[int](2), s.start()
		s.run(m, machine.Subscribe(topic, func(v, _ int, _ bool) cue {
			return doing("", func(cueTurn) {
				topic.Publish(v + 1) // for ever
				runtime.Gosched()    // WebAssembly preempts no goroutine
			})
		}))
		topic.Publish(0)
		for range 10 {
			s.is(errOf(machine.Call(s.ctx, m, echo(""))), nil)
			s.is(errOf(m.Status(s.ctx)), nil)
		}
		s.is(m.Stop(s.ctx), nil)
	})
}

func TestASubscribersTimeoutsAndInjectedEventsKeepTheirPlace(t *testing.T) {
	staged(t, func(s *stage) {
		topic, m := machine.NewTopic[int](8), s.start()
		s.run(m, machine.Subscribe(topic, func(v, _ int, _ bool) cue {
			return cue{fmt.Sprint(v), func(m cueTurn) cueStep {
				return m.Keep().Then(plain("then")).EventTimeout(time.Second, plain("cancelled")).NamedTimeout("t", time.Second, plain("late"))
			}}
		}))
		publish(topic, 1, 2)
		s.expect("1@a", "then@a", "2@a", "then@a")
		s.after(time.Second, "late@a")

		s.is(m.Suspend(s.ctx), nil)
		topic.Publish(3)
		s.expect()
		s.is(m.Resume(s.ctx), nil)
		s.expect("3@a", "then@a")
	})
}

func TestAPanicInASubscriptionFailsItsMachineAndNoOther(t *testing.T) {
	for name, crash := range map[string]func(){"panic": func() { panic(errCue) }, "Goexit": runtime.Goexit} {
		t.Run(name, func(t *testing.T) {
			staged(t, func(s *stage) {
				topic, bad, good := machine.NewTopic[int](2), s.start(unlinked), s.start()
				s.run(bad, machine.Subscribe(topic, func(int, int, bool) cue { crash(); return cue{} }))
				s.run(good, machine.Subscribe(topic, news))
				publish(topic, 1, 2)
				s.expect("1@a", "2@a")
				s.equal(finished(bad) && bad.Err() != nil, true)
			})
		})
	}
}

func TestAPlainTaskRangesOverATopic(t *testing.T) {
	stagedOn(t, nil, func(s *stage) {
		topic := machine.NewTopic[int](2)
		read := func(ctx context.Context, upTo int) *task.Future[struct{}] {
			values := topic.All(ctx)
			publish(topic, 1, 3)
			return s.begin(func() error {
				for v, missed := range values {
					s.note("%s", news(v, missed, true).name)
					if v == upTo {
						break
					}
				}
				return ctx.Err()
			})
		}
		s.ended(read(s.ctx, 2), nil)
		s.expect("2 after 1 missed")

		ctx, cancel := context.WithCancel(s.ctx)
		reading := read(ctx, 0)
		cancel()
		s.ended(reading, context.Canceled)
		s.expect("2 after 1 missed", "3")

		reading = read(s.ctx, 0)
		topic.Publish(4)
		topic.Close()
		s.ended(reading, nil)
		s.expect("2 after 1 missed", "3", "4")
	})
}

func TestMisuseOfATopicPanics(t *testing.T) {
	stagedOn(t, nil, func(s *stage) {
		s.panics(func() { machine.NewTopic[int](0) }, "NewTopic", "0")
		s.panics(func() { machine.Subscribe(nil, news) }, "nil Topic")
		s.panics(func() { machine.Subscribe[int, cue](machine.NewTopic[int](1), nil) }, "nil function")
		s.panics(func() { new(machine.Topic[int]).Publish(1) }, "NewTopic")
	})
}

func TestATopicKeepsNeitherOldValuesNorPastSubscribers(t *testing.T) {
	stagedOn(t, nil, func(s *stage) {
		topic := machine.NewTopic[*[64]byte](4)
		m, first := s.start(), new([64]byte)
		s.run(m, machine.Subscribe(topic, func(*[64]byte, int, bool) cue { return cue{} }))
		value, subscriber := weak.Make(first), weak.Make(m)
		topic.Publish(first)
		synctest.Wait()
		s.is(m.Stop(s.ctx), nil)
		time.Sleep(time.Second)
		liveHeap()
		s.equal(subscriber.Value() == nil, true)
		for range 8 {
			topic.Publish(nil)
		}
		liveHeap()
		s.equal(value.Value() == nil, true)
		runtime.KeepAlive(topic)
	})
}

func TestAnIdleKeyedSubscriberHoldsNoGoroutineAndLittleMemory(t *testing.T) {
	const n = 2000
	stagedOn(t, nil, func(s *stage) {
		topic := machine.NewTopic[int](16)
		var handled atomic.Int32
		k := machine.NewKeyed(s.scope, func(int) machine.Spec[int, int, int] {
			spec := machine.New(0, 0, func(_ *int, m intTurn, _ int) intStep { handled.Add(1); return m.Keep() })
			spec.Init = func(_ *int, m machine.Entry[int, int]) intStep {
				return m.Keep().Run(machine.Subscribe(topic, func(v, _ int, _ bool) int { return v }))
			}
			return spec
		})

		// The runtime keeps the record of every goroutine for reuse, on the heap. Have it
		// make them now, or the first test to start many at once is charged for them.
		for range n {
			go time.Sleep(time.Second)
		}
		time.Sleep(2 * time.Second)

		before := liveHeap()
		for key := range n {
			_ = k.Ref(key).Send(s.ctx, 0) // the count shows any that fail
		}
		synctest.Wait()
		publish(topic, 1, 10)
		time.Sleep(time.Second)
		s.equal(handled.Load(), int32(11*n))
		s.equal(machineGoroutines(), 0)
		if each := (liveHeap() - before) / n; each >= 1500 {
			s.t.Errorf("each holds %d bytes", each)
		}
	})
}

func TestEverySubscriberAccountsForEveryValue(t *testing.T) {
	const publishers, each, subscribers = 2, 3000, 12
	type value struct{ publisher, n, missed int }
	for _, buffer := range []int{1, 70, publishers * each} {
		topic := machine.NewTopic[value](buffer)
		// account checks that a subscriber's values are in order, and add up.
		account := func() (add func(value), check func() error) {
			var seen, missed int
			next := make([]int, publishers)
			return func(v value) {
					if v.n < next[v.publisher] {
						t.Errorf("buffer %d: %v is out of order", buffer, v)
					}
					next[v.publisher], seen, missed = v.n+1, seen+1, missed+v.missed
				}, func() error {
					if seen+missed != publishers*each || seen < buffer || !slices.Contains(next, each) {
						return fmt.Errorf("buffer %d: %d seen and %d missed, up to %v", buffer, seen, missed, next)
					}
					return nil
				}
		}
		err := task.Run(t.Context(), func(s *task.Scope) error {
			for i := range subscribers {
				add, check := account()
				if i == 0 {
					values := topic.All(s.Context())
					s.Go(func(context.Context) error {
						for v, missed := range values {
							v.missed = missed
							add(v)
						}
						return check()
					})
					continue
				}
				spec := machine.New(0, 0, func(_ *int, m machine.Turn[int, *value], v *value) machine.Step[int, *value] {
					if v == nil {
						return m.Stop()
					}
					if v.n >= 0 {
						add(*v)
					}
					return m.Keep()
				})
				spec.On, spec.Mailbox = []machine.Executor{nil, machine.Inline}[i%2], 1
				spec.Init = func(_ *int, m machine.Entry[int, *value]) machine.Step[int, *value] {
					return m.Keep().Run(machine.Subscribe(topic, func(v value, missed int, ok bool) *value {
						if !ok {
							return nil
						}
						v.missed = missed
						return &v
					}))
				}
				m, err := machine.Start(s, spec)
				if err != nil {
					return err
				}
				s.Go(func(ctx context.Context) error {
					for range 50 * (i % 3) {
						_ = m.Send(ctx, &value{n: -1}) // noise, which may come too late
					}
					if err := m.Wait(ctx); err != nil {
						return err
					}
					return check()
				})
			}
			defer topic.Close()
			return task.Run(s.Context(), func(s *task.Scope) error {
				for publisher := range publishers {
					s.Go(func(context.Context) error {
						for n := range each {
							topic.Publish(value{publisher: publisher, n: n})
							if n%50 == 0 {
								runtime.Gosched()
							}
						}
						return nil
					})
				}
				return nil
			})
		})
		if err != nil {
			t.Error(err)
		}
	}
}

func TestASlowSubscriptionDoesNotLetTheMailboxFillUp(t *testing.T) {
	staged(t, func(s *stage) {
		topic, m := machine.NewTopic[int](100), s.start(mailboxOf(3))
		s.run(m, machine.Subscribe(topic, func(int, int, bool) cue {
			return doing("", func(cueTurn) { time.Sleep(sec) })
		}))
		publish(topic, 1, 100)
		for range 40 {
			time.Sleep(2*sec + 1)
			s.is(m.TrySend(cue{}), nil)
		}
		s.is(m.Stop(s.ctx), nil)
	})
}

func TestANormalStopDeliversWhatWasPublishedBeforeIt(t *testing.T) {
	staged(t, func(s *stage) {
		topic, m := machine.NewTopic[int](8), s.start(s.stopping)
		s.run(m, machine.Subscribe(topic, news))
		release := s.hold(m)
		publish(topic, 1, 6)
		stopping := s.begin(func() error { return m.Stop(s.ctx) })
		topic.Publish(7)
		release()
		s.expect("1@a", "2@a", "3@a", "4@a", "5@a", "6@a", "stop")
		s.ended(stopping, nil)

		// The scope ends before the topic has had time to wake its subscriber.
		m = s.start(s.stopping, s.shuttingDown(cueEntry.Stop))
		s.run(m, machine.Subscribe(topic, news))
		topic.Publish(8)
		topic.Close()
		s.is(s.scope.Close(), nil)
		s.expect("8@a", "closed@a", "shutdown@a", "stop")
	})
}

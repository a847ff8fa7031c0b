package machine_test

import (
	"testing"

	"github.com/heddle-go/heddle/machine"
	"github.com/heddle-go/heddle/worker"
)

func TestKeyedMachinesAndTopicsWorkOnAWorker(t *testing.T) {
	stagedOn(t, nil, func(s *stage) {
		pool, err := worker.Start(s.scope, worker.Config{Workers: 1})
		s.is(err, nil)
		s.on = pool.At(0)
		topic := machine.NewTopic[int](4)
		k := s.keyed(s.stopping, initWith(func(m cueEntry) cueStep { return m.Keep().Run(machine.Subscribe(topic, news)) }))
		for range 2 {
			s.send(k.Ref("a"), plain("hello"))
			s.expect("hello@a")
			publish(topic, 1, 2)
			s.expect("1@a", "2@a")
			s.send(k.Ref("a"), stopIfIdle)
			s.expect("evict@a", "stop a")
		}
		s.send(k.Ref("b"), cue{})
		s.do(k.Ref("a"), func(m cueTurn) {
			s.is(errOf(machine.Call(m.Context(), k.Ref("b"), echo(""))), machine.ErrCallCycle)
		})
		s.is(s.scope.Close(), nil)
	})
}

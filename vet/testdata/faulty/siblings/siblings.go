// A machine and an event that meet only here.
package siblings // want `^event Slam in states Closed and Open can reach Unhandled in gate.Handle$`

import (
	"example.com/machines/shared/extra"
	"example.com/machines/shared/gate"
	"github.com/heddle-go/heddle/machine"
	"github.com/heddle-go/heddle/task"
)

func Run(s *task.Scope) {
	m, _ := machine.Start(s, gate.Spec())
	m.TrySend(extra.NewSlam())
}

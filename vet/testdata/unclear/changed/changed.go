// Tables that are changed by indirect means.
package changed

import (
	"maps"

	"github.com/heddle-go/heddle/machine"
)

type (
	Turn = machine.Turn[int, bool]
	Step = machine.Step[int, bool]
)

var pruned, lent = map[bool]bool{false: true, true: true}, map[bool]bool{false: true, true: true}

func Prune(keep bool) { maps.DeleteFunc(pruned, func(k, _ bool) bool { return k != keep }) }

func table() map[bool]bool { return lent }
func Disable(ev bool)      { table()[ev] = false }

var Pruned = machine.New(0, 0, func(_ *int, m Turn, ev bool) Step {
	if pruned[ev] {
		return m.Keep()
	}
	return m.Unhandled() // want `^note: cannot follow the conditions`
})

var Lent = machine.New(0, 0, func(_ *int, m Turn, ev bool) Step {
	if lent[ev] {
		return m.Keep()
	}
	return m.Unhandled() // want `^note: cannot follow the conditions`
})

// States and events in a package that does not import Heddle.
package words

type State int

const (
	Closed State = iota
	Open
	Locked
)

func (s State) Shut() bool { return s == Closed || s == Locked }

type Event interface{ event() }

type (
	Push struct{ Force int }
	Pull struct{}
	Key  struct{ Code string }
)

func (Push) event() {}
func (Pull) event() {}
func (Key) event()  {}

func OneOf[T comparable](v T, list ...T) bool {
	for _, w := range list {
		if v == w {
			return true
		}
	}
	return false
}

package format

import (
	"fmt"

	"github.com/heddle-go/heddle/internal/hook/sched"
	"github.com/nats-io/nuid"
)

// NewID returns an id that no other call returns, in any process. In a simulation it
// comes from the seed.
func NewID() string {
	if sched.Current().Simulated() {
		return fmt.Sprintf("%016x%06x", sched.Uint64(), sched.Uint64()>>40)
	}
	return nuid.Next()
}

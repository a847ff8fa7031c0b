// Package owner holds the one internal type that a released signature names:
// task.Option is a func(*Config). Moving the type would change that signature, so
// it stays at this path. Other packages use it through internal/hook/owner.
package owner

import (
	"log/slog"
	"time"

	"github.com/heddle-go/heddle/internal/hook/observe"
)

// Config is what a task.Option sets.
type Config struct {
	Label     string
	Limit     int
	KeepGoing bool
	AllErrors bool
	Report    func(error)    // the Isolate function, or nil
	Grace     *time.Duration // nil without the option
	Logger    *slog.Logger
	Observers []observe.Observer
}

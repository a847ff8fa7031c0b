// Package format defines what durable machines store. It is the code behind
// docs/durable-format.md, and a change here is a change of format.
//
// Times are nanoseconds since the Unix epoch. Keys are []byte because JSON
// would mangle a string that is not UTF-8.
package format

import (
	"encoding/json"
	"errors"
	"fmt"
)

// Current is the format that this release writes, and the newest that it reads.
const Current = 2

// ErrNewer is for anything that only a later release or Version can read.
var ErrNewer = errors.New("durable: written by a newer version")

// ErrTooLarge is for what exceeds the limit of storage.
var ErrTooLarge = errors.New("durable: too large")

// A Stamp begins every message.
type Stamp struct {
	Format int `json:"format"`
}

// Now is the Stamp for what is written.
var Now = Stamp{Current}

// decodable is what Decode can read.
type decodable[T any] interface {
	*T
	check() error
}

// Decode reads a message, which may hold any bytes.
func Decode[T any, P decodable[T]](data []byte) (T, error) {
	var v, zero T
	err := json.Unmarshal(data, &v)
	if err == nil {
		err = P(&v).check()
	}
	if err == nil {
		return v, nil
	}
	// A later format need not fit these types at all.
	if s := (Stamp{}); json.Unmarshal(data, &s) == nil && s.Format > Current {
		return zero, Newer(s.Format)
	}
	return zero, fmt.Errorf("durable: malformed %T: %w", v, err)
}

// Newer returns the error for meeting a later format.
func Newer(format int) error {
	return fmt.Errorf("%w: stored format %d is newer than %d, the latest that this release reads", ErrNewer, format, Current)
}

func (s *Stamp) check() error {
	if s.Format < 1 || s.Format > Current {
		return fmt.Errorf("format %d", s.Format)
	}
	return nil
}

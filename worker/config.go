package worker

import (
	"cmp"
	"fmt"
	"os"
	"runtime"
	"strconv"
)

// Config describes a pool. The zero Config is a worker for each core.
type Config struct {
	// Workers is how many workers to start, at most 4,096. If it is 0, the
	// number is HEDDLE_THREADS or else GOMAXPROCS, which is 1 on WebAssembly.
	Workers int

	// NoRescue leaves tasks waiting behind one that holds their worker, and
	// starts no spares, as does HEDDLE_RESCUE=0. Tasks spawned together are still
	// spread, and a worker that stays busy is still helped.
	NoRescue bool
}

const (
	maxWorkers = 4096
	maxSpares  = 4
)

// A scheduler is a policy for moving unpinned tasks.
type scheduler uint8

const (
	affine   scheduler = iota // when it pays
	stealing                  // whenever a worker is idle
	perCore                   // never
)

func (s scheduler) String() string { return [...]string{"default", "stealing", "per-core"}[s] }

// settings are a Config and the environment together.
type settings struct {
	size      int
	rescues   bool
	scheduler scheduler
}

func (c Config) resolve() (s settings, err error) {
	if c.Workers < 0 {
		panic(fmt.Sprintf("worker: Start with a negative Config.Workers (%d)", c.Workers))
	}
	if c.Workers > maxWorkers {
		return s, fmt.Errorf("worker: Config.Workers is %d: the most is %d", c.Workers, maxWorkers)
	}
	threads := 0
	if v := os.Getenv("HEDDLE_THREADS"); v != "" {
		if threads, err = strconv.Atoi(v); err != nil || threads < 1 || threads > maxWorkers {
			return s, fmt.Errorf("worker: HEDDLE_THREADS is %q: want a whole number from 1 to %d", v, maxWorkers)
		}
	}
	s.size = cmp.Or(c.Workers, threads, runtime.GOMAXPROCS(0))

	switch v := os.Getenv("HEDDLE_SCHEDULER"); v {
	case "", affine.String():
	case stealing.String():
		s.scheduler = stealing
	case perCore.String():
		s.scheduler = perCore
	default:
		return s, fmt.Errorf("worker: HEDDLE_SCHEDULER is %q: want default, stealing or per-core", v)
	}

	switch v := os.Getenv("HEDDLE_RESCUE"); v {
	case "", "1":
		s.rescues = !c.NoRescue && s.scheduler != perCore
	case "0":
	default:
		return s, fmt.Errorf("worker: HEDDLE_RESCUE is %q: want 0 or 1", v)
	}
	return s, nil
}

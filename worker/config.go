package worker

import (
	"cmp"
	"fmt"
	"os"
	"runtime"
	"strconv"

	"github.com/heddle-go/heddle/internal/hook/sched"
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
	affine   scheduler = iota // the default: a task stays where it is unless moving pays
	stealing                  // a task moves whenever a worker is idle
	perCore                   // no task ever moves
)

func (s scheduler) String() string { return [...]string{"default", "stealing", "per-core"}[s] }

// settings are a Config and the environment together.
type settings struct {
	size      int  // regular workers
	rescues   bool // tasks leave a stalled worker
	scheduler scheduler
	simulated bool // the pool was started in a simulation (simulation.go)
}

// resolve checks c and the environment, and combines them.
func (c Config) resolve() (settings, error) {
	if c.Workers < 0 {
		panic(fmt.Sprintf("worker: Start with a negative Config.Workers (%d)", c.Workers))
	}
	if c.Workers > maxWorkers {
		return settings{}, fmt.Errorf("worker: Config.Workers is %d: the most is %d", c.Workers, maxWorkers)
	}
	threads, threadsErr := threadsFromEnv()
	policy, policyErr := schedulerFromEnv()
	rescues, rescuesErr := rescuesFromEnv()
	if err := cmp.Or(threadsErr, policyErr, rescuesErr); err != nil {
		return settings{}, err
	}
	cores := runtime.GOMAXPROCS(0)
	simulated := sched.Current().Simulated()
	if simulated {
		cores = simulatedWorkers
		if policy == affine {
			policy = stealing
		}
	}
	return settings{
		size:      cmp.Or(c.Workers, threads, cores),
		rescues:   rescues && !c.NoRescue && policy != perCore,
		scheduler: policy,
		simulated: simulated,
	}, nil
}

// threadsFromEnv returns 0 if the variable is not set.
func threadsFromEnv() (int, error) {
	v := os.Getenv("HEDDLE_THREADS")
	if v == "" {
		return 0, nil
	}
	n, err := strconv.Atoi(v)
	if err != nil || n < 1 || n > maxWorkers {
		return 0, fmt.Errorf("worker: HEDDLE_THREADS is %q: want a whole number from 1 to %d", v, maxWorkers)
	}
	return n, nil
}

func schedulerFromEnv() (scheduler, error) {
	switch v := os.Getenv("HEDDLE_SCHEDULER"); v {
	case "", affine.String():
		return affine, nil
	case stealing.String():
		return stealing, nil
	case perCore.String():
		return perCore, nil
	default:
		return 0, fmt.Errorf("worker: HEDDLE_SCHEDULER is %q: want default, stealing or per-core", v)
	}
}

func rescuesFromEnv() (bool, error) {
	switch v := os.Getenv("HEDDLE_RESCUE"); v {
	case "", "1":
		return true, nil
	case "0":
		return false, nil
	default:
		return false, fmt.Errorf("worker: HEDDLE_RESCUE is %q: want 0 or 1", v)
	}
}

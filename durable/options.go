package durable

import (
	"time"

	"github.com/heddle-go/heddle/durable/internal/host"
	"github.com/heddle-go/heddle/durable/internal/store"
)

// An Option configures an [Engine]. A zero argument is the default.
type Option func(*config)

type config host.Options

// maxName is the length limit on the name of a namespace or kind.
const maxName = store.MaxName

// Replicas sets how many servers store a namespace that is being created: by
// default 3 in a cluster, and otherwise 1. It is an error if the namespace
// exists with fewer.
func Replicas(n int) Option {
	check(n >= 0, "Replicas(%d) is negative", n)
	return func(c *config) { c.Replicas = n }
}

// Partitions sets into how many shares each kind's keys are divided, and so the
// most hosts that can work on it: 32 by default, and at most 256. It is fixed
// when the namespace is created, and a different number later is an error.
func Partitions(n int) Option {
	check(0 <= n && n <= store.MaxPartitions, "Partitions(%d) is not between 0 and %d", n, store.MaxPartitions)
	return func(c *config) { c.Partitions = n }
}

// Namespace keeps the engine's machines apart from those of other namespaces on
// the same server. The name is any text of up to 64 bytes, or else "default".
func Namespace(name string) Option {
	return func(c *config) { c.Namespace = name }
}

// Resident sets how many idle machines of one kind a host keeps in memory, 16,384
// by default. Large ones count for one per 4 KB. A machine leaves sooner if it
// has been idle for a minute, and stays while it has a task running.
func Resident(n int) Option {
	check(n >= 0, "Resident(%d) is negative", n)
	return func(c *config) { c.Resident = n }
}

// IDWindow sets for how long this engine's hosts have a key remember an id from
// [WithID]: 24 hours by default.
func IDWindow(d time.Duration) Option {
	check(d >= 0, "IDWindow(%v) is negative", d)
	return func(c *config) { c.IDWindow = d }
}

// MaxBytes sets the size of the JetStream stream of a namespace that is being
// created, and raises that of one that has a smaller size. When the stream is full,
// writes fail and nothing is discarded.
//
// By default there is no limit. If the NATS account requires one, the default is
// half of what the account has left, and at most 16 GB.
func MaxBytes(n int64) Option {
	check(n >= 0, "MaxBytes(%d) is negative", n)
	return func(c *config) { c.MaxBytes = n }
}

// AcceptLoss has [Embedded] open a directory that it would refuse with [ErrDamaged],
// and go on with what is left. Machines may then be missing or older than they were,
// and events lost or handled again. Copy the directory first, and use the option
// once: the damage is logged, and then forgotten. Give [Partitions] as well if the
// namespace was created with it, since that setting may be among what was lost.
func AcceptLoss() Option {
	return func(c *config) { c.AcceptLoss = true }
}

// MustExist makes it an error if the namespace, or the directory of [Embedded], has
// not been created already. It suits a tool, for which a misspelt name should not
// look like a namespace with nothing in it.
func MustExist() Option {
	return func(c *config) { c.MustExist = true }
}

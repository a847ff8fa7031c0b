//go:build unix

package durable_test

import (
	"context"
	"flag"
	"math/rand/v2"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/heddle-go/heddle/durable"
	"github.com/heddle-go/heddle/machine"
	"github.com/heddle-go/heddle/task"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

var (
	faultRounds = flag.Int("faults", 1, "how often each fault test repeats its fault")
	faultSeed   = flag.Uint64("seed", 1, "seed of the fault tests' choices")
	long        = flag.Bool("long", false, "also run the tests that wait for long, or use much memory")
)

// A trial is one namespace of a cluster, with three hosts and a workload.
type trial struct {
	*testing.T
	*workload
	cluster   *cluster
	namespace string
	engine    *durable.Engine
	hosts     []*child
	rand      *rand.Rand
}

func TestFaults(t *testing.T) {
	if testing.Short() {
		t.Skip("it starts a cluster")
	}
	t.Parallel()
	c := startCluster(t)
	for _, fault := range []struct {
		name string
		run  func(*trial)
	}{
		{"KilledHosts", killHosts},
		{"Zombie", pauseHosts},
		{"RollingUpgrade", upgradeHosts},
		{"LostLeader", killLeaders},
	} {
		t.Run(fault.name, func(t *testing.T) { fault.run(startTrial(t, c, fault.name)) })
	}
}

func startTrial(t *testing.T, c *cluster, namespace string) *trial {
	tr := newTrial(t, c, namespace)
	_, err := openURL(open(t), c.url, durable.Namespace(namespace), durable.Partitions(6))
	ok(t, err)
	for range 3 {
		tr.hosts = append(tr.hosts, launch(t, role{Host: &hostRole{c.url, namespace, 0}}))
	}
	for _, h := range tr.hosts {
		h.ready()
	}
	tr.begin()
	return tr
}

// newTrial returns one that has no hosts and no workload yet.
func newTrial(t *testing.T, c *cluster, namespace string) *trial {
	return &trial{T: t, cluster: c, namespace: namespace, rand: rand.New(rand.NewPCG(*faultSeed, 0))}
}

// begin starts the workload.
func (tr *trial) begin() {
	var err error
	tr.engine, err = openURL(open(tr), tr.cluster.url, durable.Namespace(tr.namespace))
	ok(tr, err)
	tr.workload = startWorkload(tr, client(tr, tr.engine), *faultSeed)
	tr.progress()
}

func (tr *trial) newHost(version int) *child {
	return spawn(tr, role{Host: &hostRole{tr.cluster.url, tr.namespace, version}})
}

func (tr *trial) read(key string) account { return load(tr, tr.bank, key).Data }

// spread waits until keys are on exactly these hosts.
func (tr *trial) spread(hosts ...*child) {
	tr.Helper()
	var keys []string
	var want []int
	for i := range 24 { // these cover the partitions
		keys = append(keys, name("probe", i))
	}
	for _, h := range hosts {
		want = append(want, h.cmd.Process.Pid)
	}
	slices.Sort(want)
	eventually(tr, "keys are on every live host", func() bool {
		pids, _ := task.Map(deadline(tr), keys, 0, func(ctx context.Context, key string) (int, error) {
			return machine.Call(ctx, tr.bank.Ref(key), customCall(""))
		})
		slices.Sort(pids)
		return slices.Equal(slices.Compact(pids), want)
	})
}

// pick returns the index of a host, at a random moment.
func (tr *trial) pick() int {
	time.Sleep(time.Duration(tr.rand.Int64N(int64(200 * time.Millisecond))))
	return tr.rand.IntN(len(tr.hosts))
}

func (tr *trial) others(i int) []*child { return slices.Delete(slices.Clone(tr.hosts), i, i+1) }

func killHosts(tr *trial) {
	for range *faultRounds {
		tr.spread(tr.hosts...)
		i := tr.pick()
		start := time.Now()
		tr.hosts[i].kill()
		tr.spread(tr.others(i)...)
		tr.Logf("keys moved %v after a kill", time.Since(start))
		tr.hosts[i] = tr.newHost(0)

		// The next dies while keys are moving to the newcomer.
		i = tr.pick()
		tr.hosts[i].kill()
		tr.hosts[i] = tr.newHost(0)
		tr.progress()
	}
	tr.spread(tr.hosts...)
	start := time.Now()
	tr.hosts[0].stop()
	tr.spread(tr.others(0)...)
	tr.Logf("keys moved %v after a clean stop", time.Since(start))
	tr.verify(false, tr.read)
}

func pauseHosts(tr *trial) {
	for range *faultRounds {
		tr.spread(tr.hosts...)
		i := tr.pick()
		tr.hosts[i].signal(syscall.SIGSTOP)
		tr.spread(tr.others(i)...)
		tr.progress()
		tr.hosts[i].signal(syscall.SIGCONT) // it still believes in its claims, and has letters in hand
		tr.spread(tr.hosts...)
		tr.progress()
	}
	tr.verify(false, tr.read)
}

func upgradeHosts(tr *trial) {
	for i, old := range tr.hosts {
		tr.pick()
		old.stop()
		tr.hosts[i] = tr.newHost(2)
		tr.progress()
	}
	upgraded, err := durable.Client(tr.engine, bankV2(nil))
	ok(tr, err)
	tr.verify(false, func(key string) account {
		_, err := tr.bank.Load(deadline(tr), key)
		is(tr, err, durable.ErrNewer)
		rec, err := upgraded.Load(deadline(tr), key)
		ok(tr, err)
		return rec.Data.Account
	})
}

func killLeaders(tr *trial) {
	nc, err := nats.Connect(tr.cluster.url, clusterOptions...)
	ok(tr, err)
	defer nc.Close()
	js, err := jetstream.New(nc)
	ok(tr, err)
	for round := range *faultRounds {
		var leader string
		eventually(tr, "the stream has a leader and two current replicas", func() bool {
			stream, err := js.Stream(context.Background(), "HEDDLE_"+tr.namespace)
			if err != nil {
				return false
			}
			info := stream.CachedInfo().Cluster
			leader = info.Leader
			return leader != "" && len(info.Replicas) == 2 && info.Replicas[0].Current && info.Replicas[1].Current
		})
		// This deadline passes during the election.
		key := name("reminder", round)
		ok(tr, tr.sendUntilStored(deadline(tr), key, "once", remind{After: time.Second, Text: "due"}))
		tr.pick()
		tr.cluster.servers[leader].kill()
		tr.progress()
		awaitLog(tr, tr.bank, key, "[due]")
		tr.cluster.servers[leader] = spawn(tr.cluster.t, role{Server: tr.cluster.roles[leader]})
	}
	tr.verify(true, tr.read)
}

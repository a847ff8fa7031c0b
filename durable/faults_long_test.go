//go:build unix

package durable_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/heddle-go/heddle/durable"
	"github.com/heddle-go/heddle/machine"
)

func needsLong(t *testing.T) {
	if !*long {
		t.Skip("it needs -long")
	}
}

// These faults are those of a server without replicas. troubles_test.go has a quick
// test of each.
func TestFaultsOfOneServer(t *testing.T) {
	needsLong(t)
	for _, fault := range []struct {
		name string
		run  func(*trial)
	}{
		{"UnreadableFiles", starveServer},
		{"FullQuota", fillServer},
		{"LostTail", loseTail},
	} {
		t.Run(fault.name, func(t *testing.T) { fault.run(startTrial(t, startOneServer(t), "default")) })
	}
}

// startOneServer returns a cluster of one, which is named "".
func startOneServer(t *testing.T) *cluster {
	r := &serverRole{Dir: t.TempDir(), Port: freePorts(t, 1)[0], Quota: 256 << 20}
	return &cluster{
		t: t, url: fmt.Sprint("nats://127.0.0.1:", r.Port),
		roles: map[string]*serverRole{"": r}, servers: map[string]*child{"": spawn(t, role{Server: r})},
	}
}

// restart kills the one server, calls between, and starts it again.
func (c *cluster) restart(between func()) {
	c.servers[""].kill()
	between()
	c.servers[""] = spawn(c.t, role{Server: c.roles[""]})
}

func (tr *trial) remind(round int, after time.Duration) (key string) {
	key = name("reminder", round)
	ok(tr, tr.sendUntilStored(deadline(tr), key, "open", add{N: 1000}))
	ok(tr, tr.sendUntilStored(deadline(tr), key, "once", remind{After: after, Text: "due"}))
	tr.progress()
	return key
}

// cacheTime is longer than a server keeps a block that nobody reads.
const cacheTime = 13 * time.Second

func starveServer(tr *trial) {
	c := tr.cluster
	for round := range *faultRounds {
		key := tr.remind(round, cacheTime+3*time.Second)
		for _, h := range tr.hosts { // so that none has the key in memory
			h.stop()
		}
		fillBlock(tr, c.url)
		for i := range tr.hosts {
			tr.hosts[i] = tr.newHost(0)
		}
		time.Sleep(cacheTime)
		c.servers[""].signal(syscall.SIGUSR1)
		time.Sleep(100 * time.Millisecond)
		sent := make(chan error, 1)
		go func() { sent <- tr.sendUntilStored(context.Background(), key, "add", add{N: 1}) }()
		time.Sleep(4 * time.Second)
		c.servers[""].signal(syscall.SIGUSR2)
		c.restart(func() {}) // one that has failed to write stays so until then
		ok(tr, receive(tr, sent))
		awaitLog(tr, tr.bank, key, "[due]")
		tr.progress()
		equal(tr, tr.read(key).Balance, 1001)
	}
	tr.verify(true, tr.read)
}

func fillServer(tr *trial) {
	signalHosts := func(sig syscall.Signal) {
		for _, h := range tr.hosts {
			h.signal(sig)
		}
	}
	for round := range *faultRounds {
		key := tr.remind(round, 3*time.Second)
		// Without replicas, taking the last room in the middle of a commit splits it.
		signalHosts(syscall.SIGSTOP)
		free := fillQuota(tr, tr.cluster.url)
		signalHosts(syscall.SIGCONT)
		time.Sleep(4 * time.Second)
		free()
		awaitLog(tr, tr.bank, key, "[due]")
		tr.progress()
	}
	tr.verify(true, tr.read)
}

func loseTail(tr *trial) {
	c := tr.cluster
	for round := range *faultRounds {
		key := tr.remind(round, time.Second)
		tr.pick()
		c.servers[""].signal(syscall.SIGSTOP)
		time.Sleep(100 * time.Millisecond) // for its threads to stop
		dir := c.roles[""].Dir
		synced := copyDir(tr, dir)
		c.servers[""].signal(syscall.SIGCONT)
		awaitLog(tr, tr.bank, key, "[due]")
		c.restart(func() {
			ok(tr, errors.Join(os.RemoveAll(dir), os.CopyFS(dir, os.DirFS(synced))))
			tr.beforeLoss = new([diaries]int)
			for i := range diaries {
				tr.beforeLoss[i] = int(tr.notes[i].Load()) + 1
			}
		})
		tr.progress()
		awaitLog(tr, tr.bank, key, "[due]") // again
	}
	tr.verify(true, tr.read)
}

func TestAnEmbeddedEngineWithoutFileDescriptorsResetsNothing(t *testing.T) {
	needsLong(t) // and it is not parallel, since it starves the whole process
	dir := t.TempDir()
	e, s := embed(t, dir)
	f := hostBank(t, e, nil)
	send(t, f.Ref("a"), add{N: 1000})
	send(t, f.Ref("timer"), remind{After: cacheTime + 4*time.Second, Text: "due"})
	balance(t, f.Ref("timer"))
	due := time.Now().Add(cacheTime + 4*time.Second)
	for i := range 12 {
		send(t, f.Ref(name("", i)), note{strings.Repeat("x", 900<<10)})
		balance(t, f.Ref(name("", i)))
	}
	shut(t, s)

	e, _ = embed(t, dir)
	f = hostBank(t, e, nil)
	time.Sleep(cacheTime)
	runtime.GC() // the server keeps a weak pointer to the block
	ok(t, starve(true))
	_, err := machine.Call(deadline(t), f.Ref("a"), adding(1))
	time.Sleep(time.Until(due.Add(time.Second)))
	ok(t, starve(false))
	want := 1001 // if the server still had the block in memory
	if err != nil {
		mentions(t, err, "cannot read")
		want = 1000
	}
	awaitLog(t, f, "timer", "[due]")
	equal(t, balance(t, f.Ref("a")), want)
}

// firstRelease is the commit whose hosts must be able to run beside today's.
const firstRelease = "80a090d"

// buildFirstRelease returns this package's test binary as of that commit, which can
// play the same roles.
func buildFirstRelease(t *testing.T) string {
	dir := t.TempDir()
	run := func(in string, args ...string) error {
		cmd := exec.Command(args[0], args[1:]...)
		cmd.Dir, cmd.Stderr = in, t.Output()
		return cmd.Run()
	}
	if err := run("..", "git", "archive", "-o", filepath.Join(dir, "source.tar"), firstRelease); err != nil {
		t.Skipf("it needs commit %s in the git history: %v", firstRelease, err)
	}
	ok(t, run(dir, "tar", "xf", "source.tar"))
	ok(t, run(dir, "go", "test", "-c", "-vet=off", "-o", "released.test", "./durable"))
	return filepath.Join(dir, "released.test")
}

func TestARollingUpgradeFromTheFirstRelease(t *testing.T) {
	needsLong(t)
	const namespace, idle = "upgraded", 50
	c := startCluster(t)
	released := role{Host: &hostRole{c.url, namespace, 0}, Program: buildFirstRelease(t)}
	tr := newTrial(t, c, namespace)
	for range 3 {
		tr.hosts = append(tr.hosts, spawn(t, released))
	}
	// Today's client leaves the old hosts working, and able to start.
	tr.begin()
	tr.hosts[0].stop()
	tr.hosts[0] = spawn(t, released)
	for i := range idle {
		send(t, tr.bank.Ref(name("idle", i)), moveTo{"idle"})
		balance(t, tr.bank.Ref(name("idle", i)))
	}
	key := tr.remind(0, 2*time.Second)

	for i, old := range tr.hosts {
		tr.pick()
		tr.hosts[i] = tr.newHost(0)
		tr.progress()
		old.stop()
		tr.progress()
	}
	awaitLog(t, tr.bank, key, "[due]")
	tr.verify(false, tr.read)

	counts, err := tr.bank.Count(deadline(t))
	ok(t, err)
	equal(t, counts["idle"], idle)

	refused := launch(t, released)
	refused.stdout.Scan()
	mentions(t, errors.New(refused.stdout.Text()), durable.ErrNewer.Error())
}

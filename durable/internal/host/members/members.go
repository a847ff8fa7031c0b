// Package members tells the hosts of one kind who else is alive, and shares the
// partitions among them. It is advice, built on heartbeats that may be lost: when two
// hosts disagree, the claim in storage decides who may commit.
package members

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/binary"
	"encoding/json"
	"maps"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/heddle-go/heddle/internal/hook/sched"
)

const (
	// BeatEvery is the time between a host's heartbeats.
	BeatEvery = 250 * time.Millisecond

	deadAfter = 2500 * time.Millisecond
)

// A Network carries heartbeats, as store.Network describes.
type Network interface {
	Announce(kind, host string, heartbeat []byte) (connected bool)
	Listen(kind string, hear func(heartbeat []byte)) (stop func(), err error)
}

// A heartbeat is what a host says of itself.
type heartbeat struct {
	Host    string `json:"host"`
	Version [2]int `json:"version"`          // of the format, and of the kind
	Number  uint64 `json:"number,omitempty"` // counts the host's heartbeats; the first release has none
	Holds   []int  `json:"holds,omitempty"`
	Hello   bool   `json:"hello,omitempty"` // asks for everyone's heartbeat
	Bye     bool   `json:"bye,omitempty"`
}

// HostOf returns whose heartbeat data is, or "".
func HostOf(data []byte) string {
	var b heartbeat
	if json.Unmarshal(data, &b) != nil || b.Bye {
		return ""
	}
	return b.Host
}

type peer struct {
	heartbeat
	heard time.Time
}

// A View is one host's knowledge of the others.
type View struct {
	network Network
	kind    string
	stop    func() // listening
	alone   bool   // no other process can be a host, so none dies unannounced

	// mu guards what follows. It is not held while a heartbeat is sent.
	mu      sync.Mutex
	self    heartbeat
	peers   map[string]*peer // those that said Bye are kept for a while, to ignore their earlier heartbeats
	since   time.Time        // from when it has listened without a break
	ticked  time.Time
	changed chan struct{}
}

// Join announces a host. alone says that no other process can be one, so that a claim
// by a stranger is from an earlier run. Leave must be called.
func Join(network Network, kind, host string, version [2]int, alone bool) (v *View, err error) {
	now := time.Now()
	v = &View{
		network: network, kind: kind, alone: alone, self: heartbeat{Host: host, Version: version},
		peers: map[string]*peer{}, since: now, ticked: now, changed: make(chan struct{}),
	}
	v.stop, err = network.Listen(kind, v.hear)
	if err != nil {
		return nil, err
	}
	v.say(true, func(*heartbeat) {})
	return v, nil
}

// Leave tells the others that the host has gone.
func (v *View) Leave() {
	v.stop()
	v.say(false, func(self *heartbeat) { self.Bye = true })
}

// say applies change to what the host says of itself, and sends a heartbeat.
func (v *View) say(hello bool, change func(self *heartbeat)) (connected bool) {
	v.mu.Lock()
	change(&v.self)
	v.self.Number++
	b := v.self
	b.Hello = hello
	data, _ := json.Marshal(b) // it has no field that can fail
	v.mu.Unlock()
	return v.network.Announce(v.kind, b.Host, data)
}

func (v *View) hear(data []byte) {
	var b heartbeat
	if json.Unmarshal(data, &b) != nil || b.Host == "" {
		return
	}
	isPeer := v.record(b)
	if isPeer && b.Hello {
		v.say(false, func(*heartbeat) {})
	}
}

// record notes a heartbeat, and reports whether it is another host's.
func (v *View) record(b heartbeat) bool {
	v.mu.Lock()
	defer v.mu.Unlock()
	if b.Host == v.self.Host {
		return false
	}
	old := v.peers[b.Host]
	if old != nil && b.Number < old.Number {
		return true // a later one has overtaken it
	}
	v.peers[b.Host] = &peer{b, time.Now()}
	if old == nil || b.Bye != old.Bye || !slices.Equal(old.Holds, b.Holds) {
		v.notify()
	}
	return true
}

// notify closes the channel of Changed. The caller holds the lock.
func (v *View) notify() {
	close(v.changed)
	v.changed = make(chan struct{})
}

// Changed returns a channel that is closed when Share or Holds may next differ.
func (v *View) Changed() <-chan struct{} {
	v.mu.Lock()
	defer v.mu.Unlock()
	return v.changed
}

// Run sends heartbeats, and forgets silent hosts, until ctx ends.
func (v *View) Run(ctx context.Context) {
	if v.alone {
		return
	}
	tick := time.NewTicker(BeatEvery)
	defer tick.Stop()
	for {
		sched.Receive("waits for its next heartbeat", sched.Who{}, ctx.Done(), nil, tick.C)
		if ctx.Err() != nil {
			return
		}
		connected := v.say(false, func(*heartbeat) {})
		v.forgetSilent(connected)
	}
}

func (v *View) forgetSilent(connected bool) {
	v.mu.Lock()
	defer v.mu.Unlock()
	now := time.Now()
	if now.Sub(v.ticked) > deadAfter/2 || !connected {
		v.since = now // this host was deaf, so the others' silence proves nothing
	}
	v.ticked = now
	listened := now.Sub(v.since)
	if listened <= deadAfter {
		return
	}
	before := len(v.peers)
	maps.DeleteFunc(v.peers, func(_ string, p *peer) bool { return now.Sub(p.heard) > deadAfter })
	strangersAreNowDead := listened < 2*deadAfter
	if len(v.peers) < before || strangersAreNowDead {
		v.notify()
	}
}

// Hold records whether this host is working on a partition.
func (v *View) Hold(partition int, holds bool) {
	v.say(false, func(self *heartbeat) {
		self.Holds = slices.DeleteFunc(self.Holds, func(p int) bool { return p == partition })
		if holds {
			self.Holds = append(self.Holds, partition)
		}
	})
}

// Holds reports whether another host may still be working on a partition. A host that
// it has not heard from counts as alive until it has listened for long enough.
func (v *View) Holds(host string, partition int) bool {
	v.mu.Lock()
	defer v.mu.Unlock()
	if p := v.peers[host]; p != nil {
		return !p.Bye && slices.Contains(p.Holds, partition)
	}
	isStranger := host != "" && host != v.self.Host
	return isStranger && !v.alone && time.Since(v.since) <= deadAfter
}

// Await waits until Holds is false.
func (v *View) Await(ctx context.Context, host string, partition int) error {
	for {
		changed := v.Changed()
		if !v.Holds(host, partition) {
			return nil
		}
		sched.Receive("waits for another host", sched.Who{}, changed, ctx.Done(), nil)
		if err := ctx.Err(); err != nil {
			return err
		}
	}
}

// Share reports which of n partitions are this host's.
func (v *View) Share(n int) []bool {
	self, hosts := v.newest()
	mine := make([]bool, n)
	for partition, host := range assign(hosts, n) {
		mine[partition] = host == self
	}
	return mine
}

// newest returns the hosts of the newest version. Only they get partitions, since the
// others cannot read what they write.
func (v *View) newest() (self string, hosts []string) {
	v.mu.Lock()
	defer v.mu.Unlock()
	version := v.self.Version
	hosts = []string{v.self.Host}
	for _, p := range v.peers {
		if p.Bye {
			continue
		}
		if slices.Compare(p.Version[:], version[:]) > 0 {
			version, hosts = p.Version, nil
		}
		if p.Version == version {
			hosts = append(hosts, p.Host)
		}
	}
	return v.self.Host, hosts
}

// assign returns the host of each of n partitions. It is rendezvous hashing, so that
// few move when the hosts change, with shares that differ by at most one.
func assign(hosts []string, n int) []string {
	type bid struct {
		weight    uint64
		host      string
		partition int
	}
	var bids []bid
	for _, host := range hosts {
		for p := range n {
			sum := sha256.Sum256([]byte(host + "/" + strconv.Itoa(p)))
			bids = append(bids, bid{binary.BigEndian.Uint64(sum[:]), host, p})
		}
	}
	slices.SortFunc(bids, func(a, b bid) int { return cmp.Compare(a.weight, b.weight) })
	owners, load := make([]string, n), map[string]int{}
	for _, share := range []int{n / len(hosts), n/len(hosts) + 1} {
		for _, b := range bids {
			if owners[b.partition] == "" && load[b.host] < share {
				owners[b.partition] = b.host
				load[b.host]++
			}
		}
	}
	return owners
}

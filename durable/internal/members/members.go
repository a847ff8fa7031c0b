// Package members tells the hosts of one kind who else is alive, and shares the
// partitions among them. It is advice, built on heartbeats that are not stored:
// when two hosts disagree, the claim in JetStream decides who may commit.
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

	"github.com/nats-io/nats.go"
)

const (
	beatEvery = 250 * time.Millisecond
	deadAfter = 2500 * time.Millisecond
)

// A beat is what a host says of itself.
type beat struct {
	Host    string `json:"host"`
	Version [2]int `json:"version"` // of the format, and of the kind
	Holds   []int  `json:"holds,omitempty"`
	Hello   bool   `json:"hello,omitempty"` // asks for everyone's beat
	Bye     bool   `json:"bye,omitempty"`
}

type peer struct {
	beat
	heard time.Time
}

// A View is one host's knowledge of the others.
type View struct {
	nc      *nats.Conn
	subject string
	sub     *nats.Subscription
	alone   bool

	mu      sync.Mutex
	self    beat             // guarded by mu
	peers   map[string]*peer // guarded by mu
	left    []string         // guarded by mu; hosts that said goodbye while strangers were presumed alive
	since   time.Time        // guarded by mu; from when it has listened without a break
	ticked  time.Time        // guarded by mu
	changed chan struct{}    // guarded by mu
}

// Join announces a host. alone says that no other process can be one, so that a
// claim by a stranger is from an earlier run. Leave must be called.
func Join(nc *nats.Conn, subject, host string, version [2]int, alone bool) (v *View, err error) {
	now := time.Now()
	v = &View{
		nc: nc, subject: subject, alone: alone, self: beat{Host: host, Version: version},
		peers: map[string]*peer{}, since: now, ticked: now, changed: make(chan struct{}),
	}
	if v.sub, err = nc.Subscribe(subject, v.hear); err != nil {
		return nil, err
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	v.say(true)
	return v, nil
}

// Leave tells the others that the host has gone.
func (v *View) Leave() {
	_ = v.sub.Unsubscribe() // it fails only if the connection is closed
	v.mu.Lock()
	defer v.mu.Unlock()
	v.self.Bye = true
	v.say(false)
}

// say publishes a beat. The caller holds the lock, which keeps beats in order.
func (v *View) say(hello bool) {
	b := v.self
	b.Hello = hello
	if data, err := json.Marshal(b); err == nil && v.nc.IsConnected() {
		_ = v.nc.Publish(v.subject, data) // a lost beat is what the timeout is for
	}
}

func (v *View) hear(msg *nats.Msg) {
	var b beat
	if json.Unmarshal(msg.Data, &b) != nil || b.Host == "" {
		return
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	if b.Host == v.self.Host {
		return
	}
	old := v.peers[b.Host]
	if v.peers[b.Host] = (&peer{b, time.Now()}); b.Bye {
		delete(v.peers, b.Host)
		if time.Since(v.since) <= deadAfter {
			v.left = append(v.left, b.Host)
		}
	}
	if old == nil || b.Bye || !slices.Equal(old.Holds, b.Holds) {
		v.announce()
	}
	if b.Hello {
		v.say(false)
	}
}

func (v *View) announce() {
	close(v.changed)
	v.changed = make(chan struct{})
}

// Changed returns a channel that is closed when Share or Holds may next differ.
func (v *View) Changed() <-chan struct{} {
	v.mu.Lock()
	defer v.mu.Unlock()
	return v.changed
}

// Run beats, and forgets silent hosts, until ctx ends.
func (v *View) Run(ctx context.Context) {
	tick := time.NewTicker(beatEvery)
	defer tick.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-tick.C:
			v.tick()
		}
	}
}

func (v *View) tick() {
	v.mu.Lock()
	defer v.mu.Unlock()
	now := time.Now()
	if now.Sub(v.ticked) > deadAfter/2 || !v.nc.IsConnected() {
		v.since = now // this host was deaf, so the others' silence proves nothing
	}
	v.ticked = now
	v.say(false)
	if listened := now.Sub(v.since); listened > deadAfter {
		before := len(v.peers)
		maps.DeleteFunc(v.peers, func(_ string, p *peer) bool { return now.Sub(p.heard) > deadAfter })
		if len(v.peers) < before || listened < 2*deadAfter { // strangers are now known to be dead
			v.announce()
		}
	}
}

// Hold records whether this host is working on partition p.
func (v *View) Hold(p int, holds bool) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.self.Holds = slices.DeleteFunc(v.self.Holds, func(q int) bool { return q == p }); holds {
		v.self.Holds = append(v.self.Holds, p)
	}
	v.say(false)
}

// Holds reports whether another host may still be working on partition p.
func (v *View) Holds(host string, p int) bool {
	v.mu.Lock()
	defer v.mu.Unlock()
	if peer := v.peers[host]; peer != nil {
		return slices.Contains(peer.Holds, p)
	}
	return host != "" && host != v.self.Host && !v.alone && !slices.Contains(v.left, host) && time.Since(v.since) <= deadAfter
}

// Await waits until Holds is false.
func (v *View) Await(ctx context.Context, host string, p int) error {
	for changed := v.Changed(); v.Holds(host, p); changed = v.Changed() {
		select {
		case <-changed:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}

// Share reports which of n partitions are this host's. Only hosts of the newest
// version get any, since the others cannot read what those write.
func (v *View) Share(n int) []bool {
	v.mu.Lock()
	self := v.self.Host
	newest, hosts := v.self.Version, []string{self}
	for _, p := range v.peers {
		if slices.Compare(p.Version[:], newest[:]) > 0 {
			newest, hosts = p.Version, nil
		}
		if p.Version == newest {
			hosts = append(hosts, p.Host)
		}
	}
	v.mu.Unlock()
	mine := make([]bool, n)
	for p, host := range assign(hosts, n) {
		mine[p] = host == self
	}
	return mine
}

// assign returns the host of each of n partitions. It is rendezvous hashing, so
// that few move when the hosts change, with shares that differ by at most one.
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

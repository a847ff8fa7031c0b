//go:build unix

package durable_test

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/heddle-go/heddle/durable"
	"github.com/heddle-go/heddle/internal/testonly/relay"
	"github.com/heddle-go/heddle/machine"
	"github.com/heddle-go/heddle/task"
	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// These tests are about what a NATS server does and does not promise.

// A site is a server that can be stopped, and started again on its directory and ports.
type site struct {
	t       testing.TB
	dir     string
	adjust  func(*server.Options)
	options *server.Options
	server  *server.Server
}

func newSite(t testing.TB, adjust func(*server.Options)) *site {
	s := &site{t: t, dir: t.TempDir(), adjust: adjust}
	ports := freePorts(t, 2)
	s.options = &server.Options{Port: ports[0], LeafNode: server.LeafNodeOpts{Port: ports[1]}}
	s.start()
	return s
}

func (s *site) start() {
	s.server = runServer(s.t, func(o *server.Options) {
		o.StoreDir, o.Port = s.dir, s.options.Port
		o.LeafNode = server.LeafNodeOpts{Host: "127.0.0.1", Port: s.options.LeafNode.Port}
		if s.adjust != nil {
			s.adjust(o)
		}
	})
}

func (s *site) stop() {
	s.server.Shutdown()
	s.server.WaitForShutdown()
}

func (s *site) url() string { return s.server.ClientURL() }

// leaf starts a leaf node of s, and waits for its link.
func (s *site) leaf(adjust func(*server.Options)) *server.Server {
	hub := &url.URL{Scheme: "nats", Host: fmt.Sprint("127.0.0.1:", s.options.LeafNode.Port)}
	leaf := runServer(s.t, func(o *server.Options) {
		o.ServerName, o.JetStream, o.MaxPayload = "leaf", false, 0
		o.LeafNode = server.LeafNodeOpts{ReconnectInterval: 20 * time.Millisecond, Remotes: []*server.RemoteLeafOpts{{URLs: []*url.URL{hub}}}}
		adjust(o)
	})
	eventually(s.t, "the leaf node is linked", func() bool { return leaf.NumLeafNodes() == 1 })
	return leaf
}

// shareJetStream lets leaf nodes without JetStream use that of the hub.
func shareJetStream(o *server.Options) { o.JsAccDefaultDomain = map[string]string{"$G": ""} }

func blocksOf(dir string) string {
	return filepath.Join(dir, "jetstream", "$G", "streams", "HEDDLE_default", "msgs")
}

// fillBlock stores enough that what comes next is in a new block file.
func fillBlock(t testing.TB, url string) {
	js, err := jetstream.New(dial(t, url))
	ok(t, err)
	for range 9 {
		_, err := js.Publish(deadline(t), "heddle.default.filler", make([]byte, 1000<<10))
		ok(t, err)
	}
}

// makeUnreadable has every attempt to open a file fail, as the lack of file
// descriptors does, even for root.
func makeUnreadable(t testing.TB, file string) (mend func()) {
	ok(t, errors.Join(os.Rename(file, file+".hidden"), os.Symlink(file, file)))
	return func() { ok(t, os.Rename(file+".hidden", file)) }
}

func TestWhatTheServerCannotReadIsNotTakenForAbsent(t *testing.T) {
	t.Parallel()
	srv := newSite(t, nil)
	e, s := connect(t, srv.url(), durable.Partitions(1))
	f := hostBank(t, e, nil)
	send(t, f.Ref("a"), add{N: 1000})
	send(t, f.Ref("dead"), custom{})
	const after = 3 * time.Second
	send(t, f.Ref("timer"), remind{After: after, Text: "due"})
	balance(t, f.Ref("timer"))
	due := time.Now().Add(after)
	fillBlock(t, srv.url())
	balance(t, f.Ref("other"))
	shut(t, s)
	// A server that cannot read a message that expires stops the whole stream.
	_, stream := raw(t, srv.url())
	eventually(t, "nothing is about to expire", func() bool {
		info, err := stream.Info(deadline(t), jetstream.WithSubjectFilter("heddle.default.ballast.*"))
		ok(t, err)
		return len(info.State.Subjects) == 0
	})
	srv.stop()

	srv.start() // with nothing in its cache
	mend := makeUnreadable(t, filepath.Join(blocksOf(srv.dir), "1.blk"))
	e, _ = connect(t, srv.url(), durable.Partitions(1))
	f = hostBank(t, e, nil)
	ctx := deadline(t)
	_, err := f.Load(ctx, "a")
	mentions(t, err, "cannot read")
	for _, err := range f.DeadLetters(ctx) {
		mentions(t, err, "cannot read")
	}
	equal(t, balance(t, f.Ref("other")), 0)
	_, err = machine.Call(ctx, f.Ref("a"), adding(100))
	mentions(t, err, "cannot read")
	send(t, f.Ref("a"), add{N: 1})
	time.Sleep(time.Until(due.Add(100 * time.Millisecond)))

	mend()
	equal(t, balance(t, f.Ref("a")), 1001)
	awaitLog(t, f, "timer", "[due]")
	equal(t, len(deadLetters(t, f)), 1)
}

// fillQuota has another stream take all the room that the server has.
func fillQuota(t testing.TB, url string) (free func()) {
	js, err := jetstream.New(dial(t, url))
	ok(t, err)
	ctx := deadline(t)
	_, err = js.CreateStream(ctx, jetstream.StreamConfig{Name: "other", Subjects: []string{"other"}})
	ok(t, err)
	for size := 256 << 10; size > 0; {
		if _, err := js.Publish(ctx, "other", make([]byte, size)); err != nil {
			size /= 16
		}
	}
	return func() { ok(t, js.DeleteStream(ctx, "other")) }
}

func TestADeadlineThatPassesWhileStorageIsFullFires(t *testing.T) {
	t.Parallel()
	url := startServer(t, func(o *server.Options) { o.JetStreamMaxStore, o.JetStreamMaxMemory = 1<<20, 1<<20 })
	e, _ := connect(t, url, durable.Resident(1))
	f := hostBank(t, e, nil)
	const after = time.Second
	for _, key := range []string{"evicted", "resident"} {
		send(t, f.Ref(key), remind{After: after, Text: "due"})
		balance(t, f.Ref(key))
	}
	free := fillQuota(t, url)
	mentions(t, f.Ref("a").Send(deadline(t), note{}), "storage is full")
	time.Sleep(after + 200*time.Millisecond)
	free()
	awaitLog(t, f, "evicted", "[due]")
	awaitLog(t, f, "resident", "[due]")
}

// markTail returns a function that takes away all that a stopped server has stored
// since, as a power cut does with what is not synced.
func markTail(t testing.TB, blocks string) (lose func()) {
	files, err := filepath.Glob(filepath.Join(blocks, "*.blk"))
	ok(t, err)
	kept := map[string][]byte{}
	for _, file := range files {
		kept[file], err = os.ReadFile(file)
		ok(t, err)
	}
	return func() {
		ok(t, errors.Join(os.RemoveAll(blocks), os.Mkdir(blocks, 0o700)))
		for file, data := range kept {
			ok(t, os.WriteFile(file, data, 0o600))
		}
	}
}

func TestSendsAfterAServerLosesItsTailTakeEffect(t *testing.T) {
	t.Parallel()
	for _, behindLeaf := range []bool{false, true} {
		t.Run(fmt.Sprint("BehindLeaf=", behindLeaf), func(t *testing.T) {
			t.Parallel()
			srv := newSite(t, shareJetStream)
			hostURL := srv.url()
			if behindLeaf { // where the host's connection never breaks
				hostURL = srv.leaf(shareJetStream).ClientURL()
			}
			e, _ := connect(t, hostURL, durable.Partitions(2))
			f := hostBank(t, e, nil)
			keys := []string{"a", "b", "c"}
			for _, key := range keys {
				balance(t, f.Ref(key))
			}
			lose := markTail(t, blocksOf(srv.dir))
			for i := range 60 {
				send(t, f.Ref(keys[i%3]), note{"lost"})
			}
			for _, key := range keys {
				balance(t, f.Ref(key))
			}
			srv.stop()
			lose()
			srv.start()

			// Another client takes the old sequence numbers, perhaps before the host is back.
			other, _ := connect(t, srv.url(), durable.Partitions(2))
			sender := client(t, other)
			var want []string
			for i := range 50 {
				want = append(want, name("", i))
				for _, key := range keys {
					send(t, sender.Ref(key), note{name("", i)})
				}
			}
			for _, key := range keys {
				awaitLog(t, sender, key, fmt.Sprint(want))
			}
		})
	}
}

func TestALeafNodeWithItsOwnJetStreamGetsOneReplica(t *testing.T) {
	t.Parallel()
	leaf := newSite(t, nil).leaf(func(o *server.Options) { o.JetStream, o.JetStreamDomain = true, "edge" })
	_, err := durable.Connect(open(t), dial(t, leaf.ClientURL()), durable.Replicas(3))
	mentions(t, err, "too few servers")
	e, _ := connect(t, leaf.ClientURL())
	equal(t, balance(t, hostBank(t, e, nil).Ref("a")), 0)
}

func TestAnAccountThatRequiresASizeGetsOne(t *testing.T) {
	t.Parallel()
	file := filepath.Join(t.TempDir(), "server.conf")
	const config = `no_auth_user: u
		accounts: {A: {users: [{user: u, password: p}], jetstream: {max_bytes_required: true, max_file: 400KB}}}`
	ok(t, os.WriteFile(file, []byte(config), 0o600))
	url := startServer(t, func(o *server.Options) { ok(t, o.ProcessConfigFile(file)) })
	e, _ := connect(t, url)
	f := client(t, e)
	sent := 0
	for ; ; sent++ {
		if err := f.Ref(name("", sent)).Send(deadline(t), note{strings.Repeat("x", 30<<10)}); err != nil {
			mentions(t, err, "storage is full")
			break
		}
	}
	equal(t, sent, 6) // in half of the account's room

	e, _ = connect(t, url, durable.MaxBytes(400<<10))
	f = hostBank(t, e, nil)
	for i := range sent {
		eventually(t, "nothing was discarded", func() bool {
			rec, _ := f.Load(deadline(t), name("", i))
			return len(rec.Data.Log) == 1
		})
	}
}

// largeNote returns one that base64 would take past a server's max_payload.
func largeNote(maxPayload int) note { return note{strings.Repeat("x", maxPayload-66<<10)} }

func TestALargeMachineCrossesALeafLink(t *testing.T) {
	t.Parallel()
	const maxPayload = 320 << 10
	small := func(o *server.Options) {
		shareJetStream(o)
		o.MaxPayload = maxPayload
	}
	hub := newSite(t, small)
	leaf := hub.leaf(small)
	links := func() uint64 {
		z, err := hub.server.Leafz(nil)
		ok(t, err)
		equal(t, len(z.Leafs), 1)
		return z.Leafs[0].ID
	}
	link := links()
	e, _ := connect(t, leaf.ClientURL(), durable.Partitions(1))
	large := largeNote(maxPayload)
	send(t, client(t, e).Ref("a"), large) // which the host must then ask for
	f := hostBank(t, e, nil)
	balance(t, f.Ref("a"))
	equal(t, slices.Equal(load(t, f, "a").Data.Log, []string{large.Text}), true)
	for key, err := range f.Keys(deadline(t)) {
		ok(t, err)
		equal(t, key, "a")
	}
	equal(t, links(), link)
}

func TestManyLargeLoadsOverASlowLinkKeepTheConnection(t *testing.T) {
	t.Parallel()
	// By default it is scaled down: the server buffers less, and the machines are smaller.
	maxPayload, maxPending, keys := 128<<10, int64(1500<<10), 32
	if *long {
		maxPayload, maxPending, keys = 1<<20, 32<<20, 64
	}
	srv := runServer(t, func(o *server.Options) { o.MaxPayload, o.MaxPending = int32(maxPayload), maxPending })
	e, s := connect(t, srv.ClientURL())
	f := hostBank(t, e, nil)
	for i := range keys {
		send(t, f.Ref(name("", i)), largeNote(maxPayload))
		balance(t, f.Ref(name("", i)))
	}
	shut(t, s)

	slow := relay.Start(t, srv.Addr().(*net.TCPAddr).String())
	slow.Limit(100e6 / 8)
	nc, err := nats.Connect("nats://"+slow.Addr(), nats.NoReconnect())
	ok(t, err)
	t.Cleanup(nc.Close)
	e, err = durable.Connect(open(t), nc)
	ok(t, err)
	f = client(t, e)
	ok(t, task.Each(deadline(t), slices.Values(upTo(2*keys)), 0, func(ctx context.Context, i int) error {
		_, err := f.Load(ctx, name("", i%keys))
		return err
	}))
	equal(t, srv.NumSlowConsumers(), 0)
}

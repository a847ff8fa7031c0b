package durable_test

import (
	"bufio"
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/heddle-go/heddle/durable"
	"github.com/heddle-go/heddle/durable/internal/format"
	"github.com/heddle-go/heddle/machine"
	"github.com/heddle-go/heddle/task"
	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go/jetstream"
)

func TestTheCorePackagesCompileNoNATSCode(t *testing.T) {
	t.Parallel()
	const module = "github.com/heddle-go/heddle/"
	foreign := func(packages ...string) (paths []string) {
		list := exec.Command("go", append([]string{"list", "-deps", "-f", "{{if not .Standard}}{{.ImportPath}}{{end}}"}, packages...)...)
		list.Dir, list.Stderr = "..", t.Output()
		out, err := list.Output()
		ok(t, err)
		for path := range strings.FieldsSeq(string(out)) {
			if !strings.HasPrefix(path, module) {
				paths = append(paths, path)
			}
		}
		return paths
	}
	equal(t, fmt.Sprint(foreign("./abort", "./task", "./supervisor", "./machine/...", "./worker")), "[]")
	equal(t, strings.Contains(fmt.Sprint(foreign("./durable")), "nats-io"), true)
}

func TestAnEngineThatCannotStartDoesNotFailItsScope(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	_, first := embed(t, dir)
	s := open(t)
	_, err := durable.Embedded(s, dir)
	mentions(t, err, dir+" is locked")
	shut(t, first)

	_, err = durable.Embedded(s, dir, durable.Partitions(5))
	mentions(t, err, "created with 4")
	_, err = durable.Embedded(s, dir, durable.Replicas(3))
	mentions(t, err, "needs a cluster")
	_, err = durable.Embedded(s, dir, durable.Namespace(strings.Repeat("n", 65)))
	mentions(t, err, "longer than 64")
	_, err = durable.Embedded(s, "")
	mentions(t, err, "needs a directory")
	file := filepath.Join(t.TempDir(), "file")
	ok(t, os.WriteFile(file, nil, 0o600))
	_, err = durable.Embedded(s, file)
	mentions(t, err, file)
	_, err = durable.Connect(s, dial(t, startServer(t, func(o *server.Options) { o.JetStream = false })))
	is(t, err, jetstream.ErrJetStreamNotEnabled)

	e, err := durable.Embedded(s, dir)
	ok(t, err)
	shut(t, s)
	_, err = durable.Embedded(s, dir)
	is(t, err, task.ErrEnded)
	_, err = durable.Host(e, bank(nil, nil))
	is(t, err, task.ErrEnded)
}

func TestAServerThatIsTooOldIsRefused(t *testing.T) {
	t.Parallel()
	for _, version := range []string{"2.12.2", "2.9.25", "1.99.99"} {
		l, err := net.Listen("tcp", "127.0.0.1:0")
		ok(t, err)
		t.Cleanup(func() { _ = l.Close() })
		go func() { // as much of a server as it takes to connect
			conn, err := l.Accept()
			if err != nil {
				return
			}
			defer conn.Close()
			fmt.Fprintf(conn, "INFO {\"version\":%q,\"max_payload\":1048576,\"headers\":true,\"jetstream\":true}\r\n", version)
			for lines := bufio.NewScanner(conn); lines.Scan(); {
				if lines.Text() == "PING" {
					fmt.Fprint(conn, "PONG\r\n")
				}
			}
		}()
		_, err = durable.Connect(open(t), dial(t, "nats://"+l.Addr().String()))
		mentions(t, err, `"`+version+`" is too old: 2.12.3`)
	}
}

// raw returns the stream of the default namespace.
func raw(t *testing.T, url string) (jetstream.JetStream, jetstream.Stream) {
	js, err := jetstream.New(dial(t, url))
	ok(t, err)
	stream, err := js.Stream(deadline(t), "HEDDLE_default")
	ok(t, err)
	return js, stream
}

func TestANewerFormatIsRefusedAndLeftAlone(t *testing.T) {
	t.Parallel()
	url, ctx := startServer(t, nil), deadline(t)
	e, s := connect(t, url, durable.Partitions(1))
	js, stream := raw(t, url)
	const newer = `{"format":3,"key":{},"letters":7}`
	_, err := js.Publish(ctx, "heddle.default.rec.account.0."+format.Digest("a"), []byte(newer))
	ok(t, err)

	f := hostBank(t, e, nil)
	_, err = f.Load(ctx, "a")
	is(t, err, durable.ErrNewer)
	mentions(t, err, "format 3")
	send(t, f.Ref("a"), add{N: 1})
	equal(t, balance(t, f.Ref("b")), 0)
	pack, err := js.Publish(ctx, "heddle.default.in.account.0", []byte(newer))
	ok(t, err)
	send(t, f.Ref("b"), add{N: 1})
	shut(t, s)

	record, err := stream.GetLastMsgForSubject(ctx, "heddle.default.rec.account.0."+format.Digest("a"))
	ok(t, err)
	equal(t, string(record.Data), newer)
	_, err = stream.GetMsg(ctx, pack.Sequence)
	ok(t, err)
	e, _ = connect(t, url, durable.Partitions(1))
	equal(t, load(t, client(t, e), "b").Data.Balance, 0)

	config := stream.CachedInfo().Config
	config.Metadata["heddle.format"] = "3"
	_, err = js.UpdateStream(ctx, config)
	ok(t, err)
	_, err = durable.Connect(open(t), dial(t, url))
	is(t, err, durable.ErrNewer)
}

func TestAStorageQuotaRefusesWholeCommits(t *testing.T) {
	t.Parallel()
	const keys = 20
	dir, ctx := t.TempDir(), deadline(t)
	serve := func(quota int64) *server.Server {
		return runServer(t, func(o *server.Options) { o.StoreDir, o.JetStreamMaxStore, o.JetStreamMaxMemory = dir, quota, 1<<20 })
	}
	srv := serve(60 << 10)
	e, s := connect(t, srv.ClientURL())
	// The commit of this step would cross the quota after its first few messages.
	ran := make(chan struct{}, 100)
	spread := func(a *account, m bankTurn, _ custom) bankStep {
		for i := range keys {
			a.Balance++
			if err := a.Refs(strconv.Itoa(i)).Send(m.Context(), note{strings.Repeat("x", 6<<10)}); err != nil {
				panic(err)
			}
		}
		select {
		case ran <- struct{}{}:
		default:
		}
		return m.Keep()
	}
	f := hostBank(t, e, spread)
	send(t, f.Ref("source"), custom{})
	receive(t, ran)
	eventually(t, "a send is refused", func() bool {
		err := f.Ref("other").Send(ctx, note{strings.Repeat("x", 20<<10)})
		return err != nil && strings.Contains(err.Error(), "storage is full")
	})
	shut(t, s)
	srv.Shutdown()
	srv.WaitForShutdown()

	e, _ = connect(t, serve(1<<30).ClientURL())
	f = hostBank(t, e, spread)
	equal(t, balance(t, f.Ref("source")), keys)
	for i := range keys {
		balance(t, f.Ref(strconv.Itoa(i)))
		equal(t, len(load(t, f, strconv.Itoa(i)).Data.Log), 1)
	}
}

func TestAHostWhoseClaimIsTakenCannotCommit(t *testing.T) {
	t.Parallel()
	url, ctx := startServer(t, nil), deadline(t)
	e, _ := connect(t, url, durable.Partitions(1))
	js, _ := raw(t, url)
	attempts := make(chan int)
	f := hostBank(t, e, func(a *account, m bankTurn, ev custom) bankStep {
		attempts <- 0
		a.Balance += <-attempts
		ev.Reply.Send(a.Balance)
		return m.Keep()
	})
	reply := machine.Ask(ctx, f.Ref("a"), customCall(""))
	receive(t, attempts)
	_, err := js.Publish(ctx, "heddle.default.claim.account.0", []byte(`{"format":2}`))
	ok(t, err)
	attempts <- 100
	receive(t, attempts)
	attempts <- 1
	n, err := reply.Await(ctx)
	ok(t, err)
	equal(t, n, 1)
	equal(t, balance(t, f.Ref("a")), 1)
}

func TestStorageIsGivenBack(t *testing.T) {
	t.Parallel()
	url, ctx := startServer(t, nil), deadline(t)
	e, _ := connect(t, url, durable.Partitions(1), durable.IDWindow(time.Millisecond))
	f := hostBank(t, e, nil)
	once := durable.WithID(ctx, "id")
	eventually(t, "an id has expired", func() bool {
		ok(t, f.Ref("kept").Send(once, add{N: 1}))
		return balance(t, f.Ref("kept")) >= 2
	})
	ok(t, f.Ref("deleted").Send(once, add{N: 1}))
	ok(t, f.Delete(ctx, "deleted"))
	_, stream := raw(t, url)
	eventually(t, "only a claim, a record and its index are left", func() bool {
		info, err := stream.Info(ctx, jetstream.WithSubjectFilter("heddle.default.*.account.>"))
		ok(t, err)
		messages := uint64(0)
		for _, n := range info.State.Subjects {
			messages += n
		}
		return messages == 4
	})
	equal(t, balance(t, f.Ref("deleted")), 0)
}

func TestACancelledSendSaysWhy(t *testing.T) {
	t.Parallel()
	f := solo(t, nil)
	ctx, cancel := context.WithCancelCause(t.Context())
	cancel(errFraud)
	is(t, f.Ref("a").Send(ctx, add{}), context.Canceled, errFraud)
	_, err := f.Load(ctx, "a")
	is(t, err, context.Canceled, errFraud)
}

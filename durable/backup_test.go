package durable_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/heddle-go/heddle/durable"
	"github.com/heddle-go/heddle/machine"
	"github.com/nats-io/nats-server/v2/server"
)

func backUp(t *testing.T, e *durable.Engine) []byte {
	t.Helper()
	var file bytes.Buffer
	ok(t, e.Backup(deadline(t), &file))
	return file.Bytes()
}

// unseekable hides all of a reader but Read, as a pipe or a request's body does.
type unseekable struct{ io.Reader }

func panicOnCustom(*account, bankTurn, custom) bankStep { panic("a bug") }

func withHistory(k *bankKind) { k.History = 100 }

// fillBank stores one of everything that a backup must carry.
func fillBank(t *testing.T, f *bankFleet) {
	t.Helper()
	ctx := deadline(t)
	_, err := machine.Call(durable.Idempotent(ctx, "once"), f.Ref("paid"), adding(5))
	ok(t, err)
	for range 40 { // more history than fits in the record
		send(t, f.Ref("\xff odd"), add{N: 1})
	}
	send(t, f.Ref("frozen"), moveTo{"frozen"}, add{N: 7}, remind{After: time.Hour, Text: "later"}, note{"ready"})
	send(t, f.Ref("broken"), custom{Text: "boom"})
	equal(t, balance(t, f.Ref("\xff odd")), 40)
	awaitLog(t, f, "frozen", "[ready]")
	eventually(t, "the dead letter", func() bool { return len(deadLetters(t, f)) == 1 })
}

func TestABackupRestoresEverythingOnAnotherSortOfEngine(t *testing.T) {
	t.Parallel()
	ctx := deadline(t)
	dir := t.TempDir()
	e, s := embed(t, dir)
	fillBank(t, hostBank(t, e, panicOnCustom, withHistory))
	shut(t, s)
	e, _ = embed(t, dir)
	before := client(t, e)
	send(t, before.Ref("waiting"), note{"one"}, note{"two"}, remind{After: time.Nanosecond, Text: "three"})
	file := backUp(t, e)

	restored, _ := connect(t, startServer(t, nil), durable.Namespace("other"), durable.Partitions(3))
	after := hostBank(t, restored, nil, withHistory) // running, and finding nothing, when the backup arrives
	ok(t, restored.Restore(ctx, unseekable{bytes.NewReader(file)}))

	for _, key := range []string{"paid", "\xff odd", "frozen"} {
		want, err := before.Describe(ctx, key)
		ok(t, err)
		got, err := after.Describe(ctx, key)
		ok(t, err)
		want.Data.Refs, got.Data.Refs = nil, nil
		equal(t, fmt.Sprintf("%+v", got), fmt.Sprintf("%+v", want))
	}
	steps := 0
	for _, err := range after.History(ctx, "\xff odd") {
		ok(t, err)
		steps++
	}
	equal(t, steps >= 41, true)
	awaitLog(t, after, "waiting", "[one two three]")
	repeated, err := machine.Call(durable.Idempotent(ctx, "once"), after.Ref("paid"), adding(5))
	ok(t, err)
	equal(t, repeated, 5)
	send(t, after.Ref("frozen"), moveTo{"open"})
	equal(t, balance(t, after.Ref("frozen")), 7)
	equal(t, deadLetters(t, after)[0].ID, deadLetters(t, before)[0].ID)

	is(t, restored.Restore(ctx, bytes.NewReader(file)), durable.ErrNotEmpty)
	equal(t, balance(t, after.Ref("frozen")), 7)
}

func TestTransfersAddUpInABackupTakenUnderLoad(t *testing.T) {
	t.Parallel()
	const accounts, each = 8, 100
	ctx := deadline(t)
	url := startServer(t, nil)
	e, _ := connect(t, url)
	f := hostBank(t, e, nil)
	key := func(i int) string { return fmt.Sprint("a", i%accounts) }
	for i := range accounts {
		_, err := machine.Call(ctx, f.Ref(key(i)), adding(each))
		ok(t, err)
	}
	load, stop := context.WithCancel(ctx)
	var senders sync.WaitGroup
	moved := make(chan struct{}, 1)
	for i := range accounts {
		senders.Go(func() {
			for n := 1; load.Err() == nil; n++ {
				_, _ = machine.Call(load, f.Ref(key(i)), func(r machine.Reply[int]) bankEvent { return transfer{key(i + n), 1 + n%9, r} })
				select {
				case moved <- struct{}{}:
				default:
				}
			}
		})
	}
	var files [][]byte
	for range 3 {
		for range 5 {
			receive(t, moved)
		}
		files = append(files, backUp(t, e))
	}
	stop()
	senders.Wait()

	for i, file := range files {
		restored, s := connect(t, url, durable.Namespace(fmt.Sprint("copy", i)))
		ok(t, restored.Restore(ctx, bytes.NewReader(file)))
		copied := hostBank(t, restored, nil)
		for a := range accounts {
			balance(t, copied.Ref(key(a))) // which waits behind the transfers, and so has their credits sent
		}
		total := 0
		for a := range accounts {
			total += balance(t, copied.Ref(key(a)))
		}
		equal(t, total, accounts*each)
		shut(t, s)
	}
}

func TestABadBackupIsRefusedAndLeavesNothing(t *testing.T) {
	t.Parallel()
	ctx := deadline(t)
	url := startServer(t, nil)
	e, _ := connect(t, url)
	f := hostBank(t, e, nil)
	send(t, f.Ref("small"), add{N: 1})
	send(t, f.Ref("large"), note{strings.Repeat("x", 300<<10)}, add{N: 2})
	equal(t, balance(t, f.Ref("small"))+balance(t, f.Ref("large")), 3)
	file := backUp(t, e)
	changed := slices.Clone(file)
	changed[len(file)/2]++

	target, _ := connect(t, url, durable.Namespace("target"))
	is(t, target.Restore(ctx, bytes.NewReader(file[:len(file)-1])), durable.ErrDamaged)
	is(t, target.Restore(ctx, unseekable{bytes.NewReader(changed)}), durable.ErrDamaged)
	is(t, target.Restore(ctx, strings.NewReader("heddle durable backup 2\n")), durable.ErrNewer)
	// A file that changes between the two readings is found out halfway through the import.
	is(t, target.Restore(ctx, &cutOnSeek{Reader: bytes.NewReader(file), then: file[:len(file)-1]}), durable.ErrDamaged)
	cancelled, cancel := context.WithCancel(ctx)
	cancel()
	is(t, target.Restore(cancelled, bytes.NewReader(file)), context.Canceled)

	narrow, _ := connect(t, startServer(t, func(o *server.Options) { o.MaxPayload = 256 << 10 }))
	is(t, narrow.Restore(ctx, bytes.NewReader(file)), durable.ErrTooLarge)

	for _, empty := range []*durable.Engine{target, narrow} {
		_, err := client(t, empty).Load(ctx, "small")
		is(t, err, durable.ErrNotFound)
	}
	ok(t, target.Restore(ctx, bytes.NewReader(file)))
	equal(t, load(t, client(t, target), "large").Data.Balance, 2)
}

// cutOnSeek has other contents once it has been rewound.
type cutOnSeek struct {
	*bytes.Reader
	then []byte
}

func (r *cutOnSeek) Seek(offset int64, whence int) (int64, error) {
	if whence == io.SeekStart {
		r.Reset(r.then)
	}
	return r.Reader.Seek(offset, whence)
}

func TestABackupThatCannotBeWrittenFails(t *testing.T) {
	t.Parallel()
	e, s := embed(t, t.TempDir())
	send(t, client(t, e).Ref("a"), add{N: 1})
	full := errors.New("no space left on device")
	reader, writer := io.Pipe()
	reader.CloseWithError(full)
	is(t, e.Backup(deadline(t), writer), full)
	shut(t, s)
	is(t, e.Backup(deadline(t), io.Discard), machine.ErrStopped)
}

// The file was written by the first release that had Backup, from what fillBank
// stores. Every later release must restore it, so it is never written again.
func TestTheFirstVersionOfTheFileIsRestored(t *testing.T) {
	t.Parallel()
	file, err := os.Open("testdata/backup1.bin")
	ok(t, err)
	defer file.Close()
	e, _ := embed(t, t.TempDir())
	ok(t, e.Restore(deadline(t), file))
	f := hostBank(t, e, nil)
	equal(t, balance(t, f.Ref("\xff odd")), 40)
	equal(t, load(t, f, "frozen").State, "frozen")
	equal(t, len(deadLetters(t, f)), 1)
}

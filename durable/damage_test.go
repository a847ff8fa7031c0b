//go:build unix

package durable_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/heddle-go/heddle/durable"
	"github.com/heddle-go/heddle/durable/internal/host"
	"github.com/heddle-go/heddle/durable/internal/store"
	"github.com/heddle-go/heddle/machine"
	"github.com/nats-io/nats-server/v2/server"
)

func copyDir(t testing.TB, from string) string {
	to := t.TempDir()
	ok(t, os.CopyFS(to, os.DirFS(from)))
	return to
}

func rewrite(t testing.TB, file string, change func([]byte) []byte) {
	data, err := os.ReadFile(file)
	ok(t, err)
	ok(t, os.WriteFile(file, change(data), 0o600))
}

func firstHalf(data []byte) []byte { return data[:len(data)/2] }

func countKeys(t testing.TB, f *bankFleet) (n int) {
	for _, err := range f.Keys(deadline(t)) {
		ok(t, err)
		n++
	}
	return n
}

func TestADamagedDirectoryIsRefusedUntilTheLossIsAccepted(t *testing.T) {
	t.Parallel()
	const keys = 20
	stopped := t.TempDir()
	e, s := embed(t, stopped, durable.Partitions(1))
	f := hostBank(t, e, nil)
	block := func(dir string) string { return filepath.Join(blocksOf(dir), "1.blk") }
	var boundary int64 // between two messages
	for i := range keys {
		balance(t, f.Ref(name("", i)))
		if info, err := os.Stat(block(stopped)); i == keys/2 && err == nil {
			boundary = info.Size()
		}
	}
	killed := copyDir(t, stopped) // which is what a kill leaves, since the ledger is copied first
	shut(t, s)

	inBlock := func(change func([]byte) []byte) func(*testing.T, string) {
		return func(t *testing.T, dir string) { rewrite(t, block(dir), change) }
	}
	for _, c := range []struct {
		name, from string
		damage     func(t *testing.T, dir string)
		says       string // "" if it must just open
	}{
		{"Killed", killed, func(*testing.T, string) {}, ""},
		{"KilledInAWrite", killed, inBlock(func(data []byte) []byte { return append(data, data[:30]...) }), ""},
		{"CutInHalf", stopped, inBlock(firstHalf), "1.blk is cut short"},
		{"KilledAndCutInHalf", killed, inBlock(firstHalf), "1.blk is cut short"},
		{"KilledAndCutBetweenMessages", killed, inBlock(func(data []byte) []byte { return data[:boundary] }), "1.blk is cut short"},
		{"AChangedByte", stopped, inBlock(func(data []byte) []byte { data[boundary+40]++; return data }), "1.blk is cut short or corrupt"},
		{"NoBlock", stopped, func(t *testing.T, dir string) { ok(t, os.Remove(block(dir))) }, "1.blk is missing"},
		{"NoStream", killed, func(t *testing.T, dir string) { ok(t, os.RemoveAll(filepath.Join(dir, "jetstream"))) }, "missing"},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			dir := copyDir(t, c.from)
			c.damage(t, dir)
			if c.says != "" {
				for range 2 { // refusing it must not hide the damage
					_, err := durable.Embedded(open(t), dir)
					is(t, err, durable.ErrDamaged)
					mentions(t, err, c.says)
					mentions(t, err, "AcceptLoss")
				}
				e, s := embed(t, dir, durable.Partitions(1), durable.AcceptLoss())
				equal(t, balance(t, hostBank(t, e, nil).Ref("new")), 0)
				shut(t, s)
			}
			e, _ := embed(t, dir, durable.Partitions(1))
			equal(t, countKeys(t, client(t, e)) == keys, c.says == "")
		})
	}
	for _, file := range []string{"meta.inf", "meta.sum"} {
		t.Run(file, func(t *testing.T) {
			t.Parallel()
			dir := copyDir(t, stopped)
			rewrite(t, filepath.Join(blocksOf(dir), "..", file), firstHalf)
			_, err := durable.Embedded(open(t), dir)
			is(t, err, durable.ErrDamaged)
			mentions(t, err, file)
			_, s := embed(t, dir, durable.Partitions(1), durable.AcceptLoss())
			shut(t, s)
			e, _ := embed(t, dir, durable.Partitions(1))
			equal(t, countKeys(t, client(t, e)), keys)
		})
	}
}

// Without the second block, every key is still there, and one has an old balance.
func TestAfterAKillAMissingMiddleBlockIsNoticed(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	e, _ := embed(t, dir, durable.Partitions(1))
	f := hostBank(t, e, nil)
	kind := bank(nil, nil)
	kind.Name = "unhosted"
	unhosted, err := durable.Client(e, kind)
	ok(t, err)
	beginBlock := func(block string) {
		for {
			if _, err := os.Stat(filepath.Join(blocksOf(dir), block)); err == nil {
				return
			}
			send(t, unhosted.Ref("k"), note{strings.Repeat("x", 900<<10)})
		}
	}
	balance(t, f.Ref("a"))
	beginBlock("2.blk")
	_, err = machine.Call(deadline(t), f.Ref("a"), adding(1000))
	ok(t, err)
	beginBlock("3.blk")

	killed := copyDir(t, dir)
	ok(t, os.Remove(filepath.Join(blocksOf(killed), "2.blk")))
	_, err = durable.Embedded(open(t), killed)
	is(t, err, durable.ErrDamaged)
	mentions(t, err, "2.blk")
}

// A host removes a record only some time after its key was deleted, so this test writes
// as a host would.
func TestAfterAKillARemovedRecordIsNoDamage(t *testing.T) {
	t.Parallel()
	dir, ctx := t.TempDir(), deadline(t)
	e, _ := embed(t, dir, durable.Partitions(1))
	backend := (*host.Handle)(e).Engine().Backend()
	claim, err := backend.Claim(ctx, "account", 0, "test", store.Holder{})
	ok(t, err)
	defer claim.Release(ctx)
	write := func(w store.Write) store.Tag {
		w.Claim, w.Kind = claim, "account"
		backend.Write(ctx, []*store.Write{&w})
		ok(t, w.Err)
		return w.Tag
	}
	record := []byte(`{"format":2,"key":"aw=="}`)
	tag := write(store.Write{Key: "k", Record: record})
	tag = write(store.Write{Key: "k", Record: record, Prev: tag})
	tag = write(store.Write{Key: "k", Remove: true, Prev: tag})
	embed(t, copyDir(t, dir), durable.Partitions(1))
	write(store.Write{Key: "k", Record: record, Prev: tag})
	embed(t, copyDir(t, dir), durable.Partitions(1))
}

func TestADamagedDirectoryOfTheFirstReleaseIsRefused(t *testing.T) {
	t.Parallel()
	dir := unzip(t, filepath.Join("testdata", "format1.zip"))
	rewrite(t, filepath.Join(blocksOf(dir), "1.blk"), firstHalf)
	_, err := durable.Embedded(open(t), dir)
	is(t, err, durable.ErrDamaged)
}

// A server of the user's own may have had the directory in between, which is no damage.
func TestAMissingBlockIsNoticedHoweverTheDirectoryWasLeft(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	e, s := embed(t, dir)
	balance(t, hostBank(t, e, nil).Ref("a"))
	shut(t, s)
	srv := runServer(t, func(o *server.Options) { o.StoreDir = dir })
	fillBlock(t, srv.ClientURL())
	srv.Shutdown()
	srv.WaitForShutdown()

	for _, unknown := range [][]string{{}, {"heddle.seal", "heddle.HEDDLE_default.acked"}} {
		lacking := copyDir(t, dir)
		for _, file := range slices.Concat(unknown, []string{strings.TrimPrefix(blocksOf(dir), dir) + "/1.blk"}) {
			ok(t, os.Remove(filepath.Join(lacking, file)))
		}
		_, err := durable.Embedded(open(t), lacking)
		is(t, err, durable.ErrDamaged)
	}
	e, _ = embed(t, dir)
	equal(t, countKeys(t, client(t, e)), 1)
}

//go:build unix

package durable_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/heddle-go/heddle/durable"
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
	// A kill leaves what a copy of the running engine's directory has, if the block is
	// copied last.
	killed := t.TempDir()
	ok(t, os.CopyFS(killed, os.DirFS(stopped)))
	rewrite(t, block(killed), func([]byte) []byte {
		data, err := os.ReadFile(block(stopped))
		ok(t, err)
		return data
	})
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
	t.Run("Settings", func(t *testing.T) {
		dir := copyDir(t, stopped)
		rewrite(t, filepath.Join(blocksOf(dir), "..", "meta.inf"), firstHalf)
		_, err := durable.Embedded(open(t), dir)
		is(t, err, durable.ErrDamaged)
	})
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

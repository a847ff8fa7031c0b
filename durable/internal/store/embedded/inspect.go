package embedded

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/heddle-go/heddle/durable/internal/store/natsstore"
)

// A crash and an interrupted copy can both leave a file that ends in the middle of a
// message. The difference is whether anything acknowledged is missing. Two kinds of
// file beside the server's own tell that: each stream's ledger, and the seal.

// sealFile is there only while the directory is closed in good order. It has the length
// of every block file.
const sealFile = "heddle.seal"

func streamsDir(dir string) string { return filepath.Join(dir, "jetstream", "$G", "streams") }

func blocksDir(dir, stream string) string { return filepath.Join(streamsDir(dir), stream, "msgs") }

// A streamSeal is what heddle.seal says of one stream.
type streamSeal struct {
	// State is the checksum of the server's state file. If that is whole and has
	// another, some other program has run a server on the directory since.
	State  uint32        `json:"state"`
	Blocks map[int]int64 `json:"blocks"` // lengths, by number
}

// findings are the result of inspecting a directory.
type findings struct {
	dir       string
	damage    []string
	stale     []string        // files that are wrong, and must go before the server starts
	foreign   []string        // streams that another program has had, without keeping their ledgers
	sealed    bool            // every stream is as its seal says
	hasData   map[string]bool // by stream
	hasLedger map[string]bool // by stream
}

// inspect reads every file of every namespace in dir, and changes nothing.
func inspect(dir string) (*findings, error) {
	f := &findings{dir: dir, hasData: map[string]bool{}, hasLedger: map[string]bool{}}
	var seals map[string]*streamSeal
	data, err := readIfExists(filepath.Join(dir, sealFile))
	if err != nil {
		return nil, err
	}
	f.sealed = json.Unmarshal(data, &seals) == nil // one that is cut short is as good as none

	streams, err := listStreams(dir)
	if err != nil {
		return nil, err
	}
	streams = slices.AppendSeq(streams, maps.Keys(seals))
	slices.Sort(streams)
	for _, stream := range slices.Compact(streams) {
		if err := f.inspectStream(stream, seals[stream]); err != nil {
			return nil, err
		}
	}
	return f, nil
}

// listStreams returns the namespaces' streams that are there, or once were.
func listStreams(dir string) (streams []string, err error) {
	for _, d := range []string{streamsDir(dir), dir} {
		entries, err := os.ReadDir(d)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
		for _, e := range entries {
			name := strings.TrimSuffix(strings.TrimPrefix(e.Name(), ledgerPrefix), ledgerSuffix)
			isStream := d == dir && name != e.Name() || d != dir && e.IsDir()
			if isStream && strings.HasPrefix(name, natsstore.StreamPrefix) && !slices.Contains(streams, name) {
				streams = append(streams, name)
			}
		}
	}
	return streams, nil
}

// A streamCheck compares one stream's files with what is known of them.
type streamCheck struct {
	root, stream string
	damage       []string

	blocks map[int]int64 // the length of each that is there
	sealed map[int]int64 // and what the seal says, if that holds
	saved  *state        // nil unless the server's state file is whole
	acked  uint64        // from the ledger, as is sum
	sum    int64

	highest uint64 // sequence number in the blocks
}

func (f *findings) inspectStream(stream string, seal *streamSeal) error {
	dir := blocksDir(f.dir, stream)
	blocks, err1 := listBlocks(dir)
	state, err2 := readIfExists(filepath.Join(dir, stateFile))
	acked, sum, err3 := readLedger(f.dir, stream)
	if err := errors.Join(err1, err2, err3); err != nil {
		return err
	}
	c := &streamCheck{root: f.dir, stream: stream, blocks: blocks, saved: parseState(stream, state), acked: acked}
	switch {
	case seal == nil:
		c.sum = sum
		f.sealed = false
	case c.saved != nil && crc32.ChecksumIEEE(state) != seal.State:
		f.foreign = append(f.foreign, stream)
		f.sealed = false
	default:
		c.sealed = seal.Blocks
	}

	if err := c.checkBlocks(); err != nil {
		return err
	}
	if len(c.damage) > 0 {
		// Without its state file, the server reads the blocks as they are.
		f.stale = append(f.stale, ledgerFile(f.dir, stream), filepath.Join(dir, stateFile))
	}
	stale, err := c.checkSettings()
	f.stale = append(f.stale, stale...)
	f.damage = append(f.damage, c.damage...)
	f.hasData[stream] = c.highest > 0
	f.hasLedger[stream] = acked != 0
	return err
}

// report notes damage to a file, whose name is relative to the directory of the blocks.
func (c *streamCheck) report(file, text string, args ...any) {
	c.damage = append(c.damage, filepath.Join(blocksDir("", c.stream), file)+" "+fmt.Sprintf(text, args...))
}

func (c *streamCheck) checkBlocks() error {
	for _, n := range slices.Sorted(maps.Keys(c.sealed)) {
		if length, there := c.blocks[n]; !there {
			c.report(blockName(n), "is missing")
		} else if length < c.sealed[n] {
			c.report(blockName(n), "is cut short: it has %d of its %d bytes", length, c.sealed[n])
		}
	}
	stored := c.acked
	if c.saved != nil {
		stored = max(stored, c.saved.last) // all there is for a directory of the first release
	}

	records := newRecordSum()
	isSavedState := false // nothing was stored after the state file was
	numbers := slices.Sorted(maps.Keys(c.blocks))
	lastFile := ""
	for i, n := range numbers {
		lastFile = blockName(n)
		data, err := os.ReadFile(filepath.Join(blocksDir(c.root, c.stream), lastFile))
		if err != nil {
			return err
		}
		good := readBlock(c.stream, n, data, func(m message) {
			c.highest = max(c.highest, m.seq)
			if c.sum > 0 {
				records.add(m)
			}
		})
		isSavedState = c.saved != nil && bytes.HasSuffix(data, c.saved.checksum)
		// A crash can tear only the last message of all, and one that was not acknowledged.
		isTornByCrash := i == len(numbers)-1 && c.highest >= stored && int64(good) >= c.sealed[n]
		if good < len(data) && !isTornByCrash && c.blocks[n] >= c.sealed[n] {
			c.report(lastFile, "is cut short or corrupt from byte %d of %d", good, len(data))
		}
	}
	if isSavedState && c.acked == 0 && c.sealed == nil {
		for _, n := range c.saved.blocks {
			if c.blocks[n] == 0 {
				c.report(blockName(n), "is missing or empty")
			}
		}
	}
	switch {
	case len(c.damage) > 0: // which explains the rest
	case c.highest < stored:
		c.report(lastFile, "is cut short, or a block file is missing: the messages end at number %d, and %d were stored", c.highest, stored)
	case records.total < c.sum:
		c.report("", "has lost a block file, or part of one%s: some machines are gone, or older than they were", c.suspect(numbers))
	}
	return nil
}

// suspect names the latest block that is missing or empty, if there is one.
func (c *streamCheck) suspect(numbers []int) string {
	if len(numbers) == 0 {
		return ""
	}
	for n := slices.Max(numbers) - 1; n > 0; n-- {
		if c.blocks[n] == 0 {
			return " (perhaps " + blockName(n) + ")"
		}
	}
	return ""
}

// checkSettings returns the files to remove if they are damaged. The stream is then
// created anew, and takes up the blocks that are there.
func (c *streamCheck) checkSettings() (stale []string, err error) {
	dir := filepath.Join(streamsDir(c.root), c.stream)
	files := []string{filepath.Join(dir, settingsFile), filepath.Join(dir, settingsSumFile)}
	settings, err1 := readIfExists(files[0])
	sum, err2 := readIfExists(files[1])
	if err := errors.Join(err1, err2); err != nil || settingsMatch(c.stream, settings, sum) {
		return nil, err
	}
	if c.highest > 0 { // or else a crash came while the stream was being created
		c.report(filepath.Join("..", settingsFile), "or its %s is missing or corrupt", settingsSumFile)
	}
	return files, nil
}

// unseal precedes the server's start, after which the files change. Any damage has
// been accepted, so it also forgets that.
func (f *findings) unseal() error {
	for _, stream := range f.foreign {
		if err := os.Truncate(ledgerFile(f.dir, stream), ledgerLine); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	for _, file := range append(f.stale, filepath.Join(f.dir, sealFile)) {
		if err := os.Remove(file); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	// A seal that came back after a power cut would take later changes for damage.
	if dir, err := os.Open(f.dir); err == nil {
		_ = dir.Sync() // not every system can sync a directory
		return dir.Close()
	}
	return nil
}

// seal follows the server's orderly stop.
func seal(dir string) error {
	streams, err := listStreams(dir)
	if err != nil {
		return err
	}
	seals := map[string]streamSeal{}
	for _, stream := range streams {
		blocks, err1 := listBlocks(blocksDir(dir, stream))
		state, err2 := readIfExists(filepath.Join(blocksDir(dir, stream), stateFile))
		if err := errors.Join(err1, err2); err != nil {
			return err
		}
		seals[stream] = streamSeal{crc32.ChecksumIEEE(state), blocks}
	}
	data, err := json.Marshal(seals)
	if err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(dir, sealFile), data, 0o600)
}

func readIfExists(name string) ([]byte, error) {
	data, err := os.ReadFile(name)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return data, err
}

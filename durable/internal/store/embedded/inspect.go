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
	"strconv"
	"strings"

	"github.com/heddle-go/heddle/durable/internal/store/natsstore"
)

// A crash and an interrupted copy can both leave a file that ends in the middle of a
// message. The difference is whether anything acknowledged is missing. Two kinds of
// file beside the server's own tell that:
//
//   - heddle.STREAM.acked has the highest sequence number acknowledged. It is written
//     without a sync, so it may be low, and is never high.
//   - heddle.seal is there only while the directory is closed in good order. It has
//     the length of every block file.
const (
	sealFile    = "heddle.seal"
	ackedPrefix = "heddle."
	ackedSuffix = ".acked"
)

func streamsDir(dir string) string { return filepath.Join(dir, "jetstream", "$G", "streams") }

func blocksDir(dir, stream string) string { return filepath.Join(streamsDir(dir), stream, "msgs") }

func ackedFile(dir, stream string) string { return filepath.Join(dir, ackedPrefix+stream+ackedSuffix) }

// A streamSeal is what heddle.seal says of one stream.
type streamSeal struct {
	// State is the checksum of the server's state file. If that is whole and has
	// another, some other program has run a server on the directory since.
	State  uint32        `json:"state"`
	Blocks map[int]int64 `json:"blocks"` // lengths, by number
}

// findings are the result of inspecting a directory.
type findings struct {
	dir     string
	damage  []string
	damaged []string          // streams
	sealed  bool              // every stream is as its seal says
	hasData map[string]bool   // by stream
	acked   map[string]uint64 // by stream
}

// inspect reads every file of every namespace in dir, and changes nothing.
func inspect(dir string) (*findings, error) {
	f := &findings{dir: dir, hasData: map[string]bool{}, acked: map[string]uint64{}}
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
	for _, stream := range slices.Compact(slices.Sorted(slices.Values(append(streams, slices.Collect(maps.Keys(seals))...)))) {
		before := len(f.damage)
		if err := f.inspectStream(stream, seals[stream]); err != nil {
			return nil, err
		}
		if len(f.damage) > before {
			f.damaged = append(f.damaged, stream)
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
			name := strings.TrimSuffix(strings.TrimPrefix(e.Name(), ackedPrefix), ackedSuffix)
			isStream := d == dir && name != e.Name() || d != dir && e.IsDir()
			if isStream && strings.HasPrefix(name, natsstore.StreamPrefix) && !slices.Contains(streams, name) {
				streams = append(streams, name)
			}
		}
	}
	return streams, nil
}

func (f *findings) inspectStream(stream string, seal *streamSeal) error {
	dir := blocksDir(f.dir, stream)
	report := func(file, text string, args ...any) {
		name, _ := filepath.Rel(f.dir, filepath.Join(dir, file)) // both are below f.dir
		f.damage = append(f.damage, name+" "+fmt.Sprintf(text, args...))
	}
	blocks, err1 := listBlocks(dir)
	state, err2 := readIfExists(filepath.Join(dir, stateFile))
	ackedText, err3 := readIfExists(ackedFile(f.dir, stream))
	if err := errors.Join(err1, err2, err3); err != nil {
		return err
	}
	acked, _ := strconv.ParseUint(strings.TrimSpace(string(ackedText)), 10, 64)
	f.acked[stream] = acked
	saved := parseState(stream, state)
	if seal == nil || saved != nil && crc32.ChecksumIEEE(state) != seal.State {
		seal, f.sealed = &streamSeal{}, false
	}
	if saved != nil {
		acked = max(acked, saved.last) // all there is for a directory of the first release
	}

	before := len(f.damage)
	for _, n := range slices.Sorted(maps.Keys(seal.Blocks)) {
		if length, there := blocks[n]; !there {
			report(blockName(n), "is missing")
		} else if length < seal.Blocks[n] {
			report(blockName(n), "is cut short: it has %d of its %d bytes", length, seal.Blocks[n])
		}
	}
	var highest uint64
	isSavedState := false // nothing was stored after the state file was
	numbers := slices.Sorted(maps.Keys(blocks))
	for i, n := range numbers {
		data, err := os.ReadFile(filepath.Join(dir, blockName(n)))
		if err != nil {
			return err
		}
		last, good := readBlock(stream, n, data)
		highest = max(highest, last)
		isSavedState = saved != nil && bytes.HasSuffix(data, saved.checksum)
		// A crash can tear only the last message of all, and one that was not acknowledged.
		isTornByCrash := i == len(numbers)-1 && highest >= acked && int64(good) >= seal.Blocks[n]
		if good < len(data) && !isTornByCrash && blocks[n] >= seal.Blocks[n] {
			report(blockName(n), "is cut short or corrupt from byte %d of %d", good, len(data))
		}
	}
	if isSavedState && f.acked[stream] == 0 && seal.Blocks == nil {
		for _, n := range saved.blocks {
			if blocks[n] == 0 {
				report(blockName(n), "is missing or empty")
			}
		}
	}
	if highest < acked && len(f.damage) == before {
		file := ""
		if len(numbers) > 0 {
			file = blockName(numbers[len(numbers)-1])
		}
		report(file, "is cut short, or a block file is missing: the messages end at number %d, and %d were stored", highest, acked)
	}
	f.hasData[stream] = highest > 0
	return nil
}

// unseal precedes the server's start, after which the files change. It also forgets
// what is known of damaged streams, whose loss has been accepted.
func (f *findings) unseal() error {
	files := []string{filepath.Join(f.dir, sealFile)}
	for _, stream := range f.damaged {
		// Without its state file, the server reads the blocks as they are.
		files = append(files, ackedFile(f.dir, stream), filepath.Join(blocksDir(f.dir, stream), stateFile))
	}
	for _, file := range files {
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

func openAcked(dir, stream string) (*os.File, error) {
	return os.OpenFile(ackedFile(dir, stream), os.O_WRONLY|os.O_CREATE, 0o600)
}

// writeAcked ignores an error, which only leaves the bound lower.
func writeAcked(f *os.File, seq uint64) { _, _ = f.WriteAt(fmt.Appendf(nil, "%20d\n", seq), 0) }

func readIfExists(name string) ([]byte, error) {
	data, err := os.ReadFile(name)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return data, err
}

package embedded

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"hash"
	"io/fs"
	"os"
	"strconv"
	"strings"

	"github.com/minio/highwayhash"
	"github.com/nats-io/nats-server/v2/server/avl"
)

// This file reads the server's own files, whose layout is in its filestore.go and is
// not a public interface. If a new version changes it, whole directories look damaged,
// and every test that reopens one fails.

// stateFile is where the server saves a stream's state now and then, and when it stops.
const stateFile = "index.db"

func blockName(n int) string { return strconv.Itoa(n) + ".blk" }

// listBlocks returns the length of each block file, by number.
func listBlocks(dir string) (map[int]int64, error) {
	entries, err := os.ReadDir(dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	blocks := map[int]int64{}
	for _, e := range entries {
		n, err := strconv.Atoi(strings.TrimSuffix(e.Name(), ".blk"))
		if err != nil || e.Name() != blockName(n) {
			continue
		}
		info, err := e.Info()
		if err != nil {
			return nil, err
		}
		blocks[n] = info.Size()
	}
	return blocks, nil
}

const checksumLength = 8

func newChecksum(name string) hash.Hash64 {
	key := sha256.Sum256([]byte(name))
	h, _ := highwayhash.New64(key[:]) // the key has the right length
	return h
}

// The stream's settings, and their checksum, are beside the directory of its blocks.
const (
	settingsFile    = "meta.inf"
	settingsSumFile = "meta.sum"
)

func settingsMatch(stream string, settings, sum []byte) bool {
	h := newChecksum(stream)
	h.Write(settings)
	return hex.EncodeToString(h.Sum(nil)) == string(sum)
}

// A message is one in a block file. It may have been replaced or removed since.
type message struct {
	seq     uint64
	subject []byte
	content []byte // its headers and its data
}

// readBlock gives visit a block's messages, up to the first that is not whole or has
// the wrong checksum. It returns how many bytes they take.
//
// A message is, in little-endian order: its length (4 bytes), its sequence number (8),
// its time (8), its subject's length (2), the subject, perhaps its headers' length (4)
// and headers, its data, and a checksum of all but the two lengths of 4 bytes.
func readBlock(stream string, number int, data []byte, visit func(message)) (good int) {
	const (
		fixedLength = 22
		hasHeaders  = 1 << 31       // in the length
		flags       = 1<<63 | 1<<62 // in the sequence number: erased, and the tombstone of another
	)
	le := binary.LittleEndian
	h := newChecksum(stream + "-" + strconv.Itoa(number))
	var sum [checksumLength]byte
	for len(data)-good >= fixedLength {
		m := data[good:]
		length := int(le.Uint32(m) &^ hasHeaders)
		subjectEnd := fixedLength + int(le.Uint16(m[20:]))
		rest := subjectEnd
		if le.Uint32(m)&hasHeaders != 0 {
			rest += 4
		}
		if length > len(m) || length < rest+checksumLength {
			break
		}
		h.Reset()
		h.Write(m[4:20])
		h.Write(m[fixedLength:subjectEnd])
		h.Write(m[rest : length-checksumLength])
		if !bytes.Equal(h.Sum(sum[:0]), m[length-checksumLength:length]) {
			break
		}
		visit(message{le.Uint64(m[4:]) &^ flags, m[fixedLength:subjectEnd], m[rest : length-checksumLength]})
		good += length
	}
	return good
}

// A state is what matters here of a state file.
type state struct {
	last     uint64 // sequence number
	blocks   []int  // the numbers of those that had messages
	checksum []byte // of the last message, which tells whether more were stored afterwards
}

// parseState returns nil unless the file is whole. After two bytes, the second of
// which is a version, it is mostly varints.
func parseState(stream string, data []byte) *state {
	if len(data) < 2+2*checksumLength || data[1] < 3 {
		return nil
	}
	body := data[:len(data)-checksumLength]
	h := newChecksum(stream)
	h.Write(body)
	if !bytes.Equal(h.Sum(nil), data[len(body):]) {
		return nil
	}
	r := bytes.NewBuffer(body[2:])
	// nth skips n-1 numbers. The checksum vouches that they are there.
	nth := func(n int) (v uint64) {
		for range n {
			v, _ = binary.ReadUvarint(r)
		}
		return v
	}
	s := &state{last: nth(5)} // after the messages, the bytes, the first sequence number and its time
	for range nth(2) {        // subjects: a length, the text, a count and two block numbers
		r.Next(int(nth(1)))
		nth(3)
	}
	for range nth(1) { // blocks: the number, bytes, first and last with times, and three counts
		number, size := nth(1), nth(1)
		deleted := nth(5)
		nth(2)
		if deleted > 0 {
			_, n, err := avl.Decode(r.Bytes())
			if err != nil {
				return nil
			}
			r.Next(n)
		}
		if size > 0 {
			s.blocks = append(s.blocks, int(number))
		}
	}
	nth(1)
	s.checksum = r.Next(checksumLength)
	return s
}

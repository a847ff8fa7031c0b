package natsstore

import (
	"encoding/binary"
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/heddle-go/heddle/durable/internal/format"
	"github.com/heddle-go/heddle/durable/internal/store"
)

// A partition's index is a sorted set of entries, cut into pages that a directory
// lists: a B-tree of two levels. This file has its encoding and does no I/O.
//
// A directory's message is the format, its four counters, and then each page's first
// entry, id, generation and size. A page's is its generation and then its entries. See
// pageWriter for how numbers and entries are written.
//
// An entry is a string. It begins with its type, and ends with a key's digest:
//
//	's', the length of a group, the group, the time entered, digest
//	't', digest
//	'w', the time to wake, digest
const (
	stateEntry = "s"
	tasksEntry = "t"
	wakeEntry  = "w"

	digestLength = 24
	timeLength   = 8

	// longGroup begins the entries of a group that is too long to be in them.
	longGroup = stateEntry + "\x00"
)

// entriesOf returns the entries for a record.
func entriesOf(digest string, s format.Summary) (entries []string) {
	if s.State != "" {
		entries = append(entries, groupPrefix(s.Group)+encodeTime(s.Entered)+digest)
	}
	if s.Tasks {
		entries = append(entries, tasksEntry+digest)
	}
	if s.Wake != 0 {
		entries = append(entries, wakeEntry+encodeTime(s.Wake)+digest)
	}
	return entries
}

// encodeTime returns bytes that sort as times do.
func encodeTime(t int64) string {
	return string(binary.BigEndian.AppendUint64(nil, uint64(t)^1<<63))
}

func digestOf(entry string) string { return entry[len(entry)-digestLength:] }

// placeOf returns the time and digest of an entry for a state or a wake-up.
func placeOf(entry string) store.Place {
	t := entry[len(entry)-digestLength-timeLength:][:timeLength]
	return store.Place{Entered: int64(binary.BigEndian.Uint64([]byte(t)) ^ 1<<63), Digest: digestOf(entry)}
}

// groupPrefix returns how the entries of a group begin.
func groupPrefix(g format.Group) string {
	var final uint64
	if g.Final {
		final = 1
	}
	var w pageWriter
	w.number(uint64(g.Version))
	w.number(final)
	w.number(uint64(g.Retain))
	w.text(g.State)
	w.text(g.Parents)
	if len(w.data) > 255 {
		return longGroup
	}
	return stateEntry + string([]byte{byte(len(w.data))}) + string(w.data)
}

// prefixOf returns the groupPrefix of a state's entry, and "" for any other string.
func prefixOf(entry string) string {
	if len(entry) < 2 || !strings.HasPrefix(entry, stateEntry) {
		return ""
	}
	return entry[:len(entry)-timeLength-digestLength]
}

// groupOf is the inverse of groupPrefix.
func groupOf(prefix string) (g format.Group, known bool) {
	r := pageReader{data: []byte(prefix[2:])}
	g.Version = int(r.number())
	g.Final = r.number() == 1
	g.Retain = int64(r.number())
	g.State = r.text()
	g.Parents = r.text()
	return g, !r.failed
}

func isEntry(entry string) bool {
	switch {
	case strings.HasPrefix(entry, tasksEntry):
		return len(entry) == 1+digestLength
	case strings.HasPrefix(entry, wakeEntry):
		return len(entry) == 1+timeLength+digestLength
	}
	return len(entry) > 2 && strings.HasPrefix(entry, stateEntry) && len(entry) == 2+int(entry[1])+timeLength+digestLength
}

// A directory lists the pages of an index. It is never changed once it is stored.
type directory struct {
	seq uint64 // of its message, or 0 if it has none

	// The pages reflect every record whose sequence number is at most through. Later
	// records are the tail. The pages may have anything for those.
	through    uint64
	generation uint64 // counts checkpoints
	nextPage   uint64 // the next id to use
	machines   uint64 // entries for states
	pages      []pageRef
}

// A pageRef describes a page. The page holds the entries from first up to the next
// page's first.
type pageRef struct {
	first      string
	id         uint64
	generation uint64 // of the checkpoint that wrote it, by which a reader knows it
	size       int    // of its entries together
}

var errDamagedIndex = errors.New("the index of a partition is damaged, until a host rebuilds it")

func (d *directory) encode() []byte {
	var w pageWriter
	for _, n := range []uint64{format.Current, d.through, d.generation, d.nextPage, d.machines} {
		w.number(n)
	}
	for _, p := range d.pages {
		w.entry(p.first)
		w.number(p.id)
		w.number(p.generation)
		w.number(uint64(p.size))
	}
	return w.data
}

// decodeDirectory returns an empty directory for one that is missing or cannot be
// read. Every record is then in the tail, which is slow but right.
func decodeDirectory(m message) *directory {
	r := pageReader{data: m.data}
	version := r.number()
	d := &directory{seq: m.seq, through: r.number(), generation: r.number(), nextPage: r.number(), machines: r.number()}
	for len(r.data) > 0 && !r.failed {
		d.pages = append(d.pages, pageRef{first: r.entry(), id: r.number(), generation: r.number(), size: int(r.number())})
	}
	if r.failed || version != format.Current {
		return &directory{seq: m.seq}
	}
	return d
}

func encodePage(generation uint64, entries []string) []byte {
	var w pageWriter
	w.number(generation)
	for _, e := range entries {
		w.entry(e)
	}
	return w.data
}

// decodePage returns false unless data is the page that ref describes.
func decodePage(ref pageRef, data []byte) (entries []string, ok bool) {
	r := pageReader{data: data}
	if r.number() != ref.generation {
		return nil, false
	}
	for len(r.data) > 0 && !r.failed {
		entries = append(entries, r.entry())
	}
	return entries, !r.failed && len(entries) > 0 && entries[0] == ref.first
}

// locate returns the index of the page where entry belongs.
func (d *directory) locate(entry string) int {
	i, found := slices.BinarySearchFunc(d.pages, entry, func(p pageRef, entry string) int { return strings.Compare(p.first, entry) })
	if found {
		return i
	}
	return max(i-1, 0)
}

// limitOf returns a string above every entry of page i.
func (d *directory) limitOf(i int) string {
	if i+1 < len(d.pages) {
		return d.pages[i+1].first
	}
	return "\xff"
}

// pageSize returns how large a page may be. It grows with the directory, so that a
// checkpoint spends about as much on the one as on the other.
func (d *directory) pageSize(limit int) int {
	return min(max(12<<10, 32*len(d.pages)), limit/2)
}

// withSmallNeighbours returns the touched pages, sorted, and those before them that
// are small enough to be merged.
func (d *directory) withSmallNeighbours(touched map[int]bool, pageSize int) []int {
	all := maps.Clone(touched)
	for i := range touched {
		if i > 0 && d.pages[i-1].size+d.pages[i].size < pageSize/2 {
			all[i-1] = true
		}
	}
	return slices.Sorted(maps.Keys(all))
}

// A pageWrite stores a page, or removes it if data is nil.
type pageWrite struct {
	id   uint64
	data []byte
}

// apply returns the directory after some edits, and the pages to write. edits says
// of each entry whether it is to be present. loaded has the entries of every page
// that they touch, by index.
func (d *directory) apply(edits map[string]bool, loaded map[int][]string, pageSize int) (*directory, []pageWrite) {
	next := &directory{through: d.through, generation: d.generation + 1, nextPage: d.nextPage, machines: d.machines}
	remaining := slices.Sorted(maps.Keys(edits))
	if len(d.pages) == 0 {
		return next, next.addPages(next.merge(nil, remaining, edits), nil, pageSize)
	}
	var writes []pageWrite
	for i := 0; i < len(d.pages); {
		if loaded[i] == nil {
			next.pages = append(next.pages, d.pages[i])
			i++
			continue
		}
		// Neighbouring pages are edited as one, and cut again.
		var entries []string
		var ids []uint64
		for ; loaded[i] != nil; i++ {
			entries = append(entries, loaded[i]...)
			ids = append(ids, d.pages[i].id)
		}
		n, _ := slices.BinarySearch(remaining, d.limitOf(i-1))
		entries = next.merge(entries, remaining[:n], edits)
		remaining = remaining[n:]
		writes = append(writes, next.addPages(entries, ids, pageSize)...)
	}
	return next, writes
}

// merge applies the edits of edited, which is sorted, to entries, and counts the
// machines that come and go.
func (d *directory) merge(entries, edited []string, edits map[string]bool) []string {
	merged := make([]string, 0, len(entries)+len(edited))
	for _, e := range edited {
		n, present := slices.BinarySearch(entries, e)
		merged = append(merged, entries[:n]...)
		entries = entries[n:]
		isMachine := strings.HasPrefix(e, stateEntry)
		if present {
			entries = entries[1:]
			if isMachine {
				d.machines--
			}
		}
		if edits[e] {
			merged = append(merged, e)
			if isMachine {
				d.machines++
			}
		}
	}
	return append(merged, entries...)
}

// addPages cuts entries into pages of equal size, and appends those to d. They take
// the ids that are free, and any left over are removed.
func (d *directory) addPages(entries []string, free []uint64, pageSize int) (writes []pageWrite) {
	total := 0
	for _, e := range entries {
		total += len(e)
	}
	share := total/(total/pageSize+1) + 1
	for len(entries) > 0 {
		ref := pageRef{first: entries[0], generation: d.generation}
		n := 0
		for ; n < len(entries) && ref.size < share; n++ {
			ref.size += len(entries[n])
		}
		if len(free) > 0 {
			ref.id, free = free[0], free[1:]
		} else {
			ref.id = d.nextPage
			d.nextPage++
		}
		d.pages = append(d.pages, ref)
		writes = append(writes, pageWrite{ref.id, encodePage(d.generation, entries[:n])})
		entries = entries[n:]
	}
	for _, id := range free {
		writes = append(writes, pageWrite{id: id})
	}
	return writes
}

// A pageWriter encodes numbers as varints, and each entry as the length that it
// shares with the one before and the rest.
type pageWriter struct {
	data []byte
	last string
}

func (w *pageWriter) number(n uint64) { w.data = binary.AppendUvarint(w.data, n) }

func (w *pageWriter) text(s string) {
	w.number(uint64(len(s)))
	w.data = append(w.data, s...)
}

func (w *pageWriter) entry(e string) {
	shared := 0
	for shared < min(len(e), len(w.last)) && e[shared] == w.last[shared] {
		shared++
	}
	w.number(uint64(shared))
	w.text(e[shared:])
	w.last = e
}

// A pageReader is the inverse of a pageWriter. After it has failed, it returns zeros.
type pageReader struct {
	data   []byte
	last   string
	failed bool
}

func (r *pageReader) number() uint64 {
	n, length := binary.Uvarint(r.data)
	if length <= 0 || r.failed {
		r.failed = true
		return 0
	}
	r.data = r.data[length:]
	return n
}

func (r *pageReader) bytes() []byte {
	n := r.number()
	if n > uint64(len(r.data)) {
		r.failed = true
		return nil
	}
	b := r.data[:n]
	r.data = r.data[n:]
	return b
}

func (r *pageReader) text() string { return string(r.bytes()) }

func (r *pageReader) entry() string {
	shared := min(r.number(), uint64(len(r.last)))
	e := r.last[:shared] + string(r.bytes())
	if !isEntry(e) || e <= r.last {
		r.failed = true
		return ""
	}
	r.last = e
	return e
}

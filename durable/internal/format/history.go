package format

import (
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
)

// A History is the part of a Record that keeps its Changes, which it numbers.
//
// The latest few are in the record itself, so that they commit with their step at
// no further cost. Older ones move to attachments, a chunk at a time, and one that is
// large has an attachment from the start. Nothing refers to an attachment until the
// record does, so it is stored before the record, and not atomically with it.
type History struct {
	Start uint64 `json:"start,omitempty"` // the oldest that is kept
	End   uint64 `json:"end,omitempty"`   // the next

	// Recent are the changes just before End, each a Change or, if it is large, null.
	// Those from Start up to them are in chunks.
	Recent []json.RawMessage `json:"recent,omitempty"`

	// Attachments may exist for changes from Swept up to Chunked, and for large ones
	// from Swept up to Large.
	Swept   uint64 `json:"swept,omitempty"`
	Chunked uint64 `json:"chunked,omitempty"`
	Large   uint64 `json:"large,omitempty"`
}

// A chunk holds changes whose numbers have the same quotient by chunkLength.
type chunk struct {
	First   uint64            `json:"first"`
	Changes []json.RawMessage `json:"changes"`
}

const (
	chunkLength    = 16
	maxRecentBytes = 12 << 10
	maxSweep       = 256 // attachments removed with one commit
)

// A HistoryPart is an attachment of class ClassHistory. Nil Data removes it.
type HistoryPart struct {
	Name string
	Data []byte
}

func chunkName(key string, n uint64) string {
	return Digest(Digest(key) + "chunk" + strconv.FormatUint(n/chunkLength, 10))
}

func largeName(key string, n uint64) string {
	return Digest(Digest(key) + "change" + strconv.FormatUint(n, 10))
}

var null = json.RawMessage("null")

// Update is called once for each commit, on the History that is stored. It empties
// that if the key was deleted, adds changes, and keeps the last keep. It returns what
// must be written before the record is. A copy of h that was made before stays valid.
func (h *History) Update(key string, deleted bool, changes []Change, keep int) (parts []HistoryPart, err error) {
	parts = h.sweep(key)
	if deleted || keep == 0 {
		h.End = (h.End + chunkLength - 1) / chunkLength * chunkLength // so that the last chunk can go
		h.Start, h.Recent = h.End, nil
	}
	changes = changes[max(len(changes)-keep, 0):]
	if len(changes) == 0 {
		return parts, nil
	}
	end := h.End + uint64(len(changes))
	h.Start = max(h.Start, end-min(end, uint64(keep)))
	kept := min(uint64(len(h.Recent)), h.End-h.Start)
	h.Recent = slices.Clone(h.Recent[uint64(len(h.Recent))-kept:])
	for i := range changes {
		if len(h.Recent) == chunkLength {
			part, err := h.spill(key)
			if err != nil {
				return nil, err
			}
			parts = append(parts, part)
		}
		data, err := json.Marshal(&changes[i])
		if err != nil {
			return nil, err
		}
		if h.recentBytes()+len(data) > maxRecentBytes {
			parts = append(parts, HistoryPart{largeName(key, h.End), data})
			data, h.Large = null, h.End+1
		}
		h.Recent = append(h.Recent, data)
		h.End++
	}
	return parts, nil
}

func (h *History) recentBytes() (n int) {
	for _, c := range h.Recent {
		n += len(c)
	}
	return n
}

// spill moves the first of the recent changes, up to the end of their chunk, out of
// the record.
func (h *History) spill(key string) (HistoryPart, error) {
	first := h.End - uint64(len(h.Recent))
	n := chunkLength - first%chunkLength
	data, err := json.Marshal(chunk{first, h.Recent[:n]})
	h.Recent, h.Chunked = h.Recent[n:], first+n
	return HistoryPart{chunkName(key, first), data}, err
}

// sweep returns the removals of some attachments that the stored record does not
// refer to.
func (h *History) sweep(key string) (parts []HistoryPart) {
	for h.Swept+chunkLength <= h.Start && len(parts) < maxSweep {
		if h.Swept >= max(h.Chunked, h.Large) {
			h.Swept = h.Start / chunkLength * chunkLength
			break
		}
		if h.Swept < h.Chunked {
			parts = append(parts, HistoryPart{Name: chunkName(key, h.Swept)})
		}
		for n := h.Swept; n < min(h.Swept+chunkLength, h.Large); n++ {
			parts = append(parts, HistoryPart{Name: largeName(key, n)})
		}
		h.Swept += chunkLength
	}
	return parts
}

// HasAttachments reports whether any may be stored. While they are, the record of a
// deleted key must stay, and be committed again to remove them.
func (h *History) HasAttachments() bool { return h.Swept < max(h.Chunked, h.Large) }

// Read gives visit the changes, oldest first, until it returns false. read returns
// an attachment, or nil. Those that later commits have removed are skipped.
func (h *History) Read(key string, read func(name string) ([]byte, error), visit func(Change) bool) error {
	recent := chunk{h.End - min(h.End, uint64(len(h.Recent))), h.Recent}
	for next := h.Start; next < h.End; {
		c, end := recent, h.End
		if next < recent.First {
			c, end = chunk{}, min((next/chunkLength+1)*chunkLength, recent.First)
			if err := readPart(read, chunkName(key, next), &c); err != nil {
				return err
			}
		}
		for i, data := range c.Changes {
			n := c.First + uint64(i)
			if n < next || n >= end {
				continue
			}
			var change *Change
			err := json.Unmarshal(data, &change)
			if err == nil && change == nil {
				err = readPart(read, largeName(key, n), &change)
			}
			if err != nil {
				return err
			}
			if change != nil && !visit(*change) {
				return nil
			}
		}
		next = end
	}
	return nil
}

// readPart leaves into as it is if the attachment is gone.
func readPart(read func(string) ([]byte, error), name string, into any) error {
	data, err := read(name)
	if err != nil || data == nil {
		return err
	}
	if err := json.Unmarshal(data, into); err != nil {
		return fmt.Errorf("durable: malformed history: %w", err)
	}
	return nil
}

package natsstore

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math"
	"slices"
	"strconv"

	"github.com/heddle-go/heddle/durable/internal/format"
	"github.com/heddle-go/heddle/durable/internal/store"
)

// A record's message is the record's JSON object with a few fields added: the
// trailer. A newline, which encoding/json never writes, comes before it, so the two
// can be parted without parsing the record.
type trailer struct {
	Cursor  format.Position `json:"cursor"`
	Replies []format.Reply  `json:"replies,omitempty"` // of the commit that wrote it
	Removed bool            `json:"removed,omitempty"` // there is no record, and the message will expire
}

// stamp begins every JSON message of the current format.
var stamp = []byte(`{"format":` + strconv.Itoa(format.Current))

// expiring is the Tag.Version of a removed record. Its message may vanish at any
// time, so no write can be conditional on it.
const expiring = math.MaxUint64

// encodeRecord returns the message for a record, or for its removal if it is nil.
func encodeRecord(record []byte, t trailer) ([]byte, error) {
	head := stamp
	if record != nil {
		head = record[:len(record)-1]
	}
	t.Removed = record == nil
	if !t.Removed && len(t.Replies) == 0 { // the usual case, without the cost of reflection
		data := append(make([]byte, 0, len(head)+64), head...)
		return fmt.Appendf(data, "\n,\"cursor\":[%d,%d]}", t.Cursor[0], t.Cursor[1]), nil
	}
	tail, err := json.Marshal(&t)
	if err != nil {
		return nil, err
	}
	return slices.Concat(head, []byte("\n,"), tail[1:]), nil
}

// A storedRecord is a record's message, taken apart.
type storedRecord struct {
	data    []byte // in the current format unless it cannot be read; nil if it was removed
	tag     store.Tag
	replies []format.Reply
	format1 bool
}

// decodeRecord leaves a message that it cannot read as it is, for the caller to
// find out why when it decodes the data.
func decodeRecord(m message) storedRecord {
	rec := storedRecord{data: m.data, tag: store.Tag{Version: m.seq}}
	var t trailer
	head, tail, found := bytes.Cut(m.data, []byte("\n,"))
	if found && bytes.HasPrefix(head, stamp) {
		if json.Unmarshal(slices.Concat([]byte("{"), tail), &t) != nil {
			return rec
		}
		rec.data = slices.Concat(head, []byte("}"))
	} else {
		data, err := upgradeRecord(m, &t)
		if err != nil {
			return rec
		}
		rec.data, rec.format1 = data, true
	}
	rec.tag.Cursor, rec.replies = t.Cursor, t.Replies
	// A record cannot reflect a message that was stored after it. A cursor that says
	// so is from before the server lost its tail, and would make a host skip new ones.
	if t.Cursor[0] >= m.seq {
		rec.tag.Cursor = format.Position{m.seq, 0}
	}
	if t.Removed {
		rec.data, rec.tag.Version = nil, expiring
	}
	return rec
}

// upgradeRecord returns a record of format 1 in the current format, and sets t from
// the fields that have moved to the trailer.
func upgradeRecord(m message, t *trailer) ([]byte, error) {
	r, err := format.Decode[format.Record](m.data)
	if err != nil {
		return nil, err
	}
	if r.Format != 1 {
		return nil, fmt.Errorf("a record of format %d has no trailer", r.Format)
	}
	if err := json.Unmarshal(m.data, t); err != nil {
		return nil, err
	}
	t.Removed = !r.Exists() && r.Wake == 0
	r.Upgrade(m.time)
	return json.Marshal(&r)
}

// summary returns the record's key and Summary. A record that was removed or cannot
// be read has none.
func (r *storedRecord) summary() (key string, s format.Summary) {
	if r.data == nil {
		return "", format.Summary{}
	}
	key, s, _ = format.Summarize(r.data)
	return key, s
}

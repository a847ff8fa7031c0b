package pgstore

import (
	"crypto/sha256"
	"encoding/binary"
	"encoding/json"

	"github.com/jackc/pgx/v5"

	"github.com/heddle-go/heddle/durable/internal/format"
	"github.com/heddle-go/heddle/durable/internal/store"
)

// changes are the rows that one transaction writes. They are gathered by column,
// so that each table takes one statement however many rows it gets.
type changes struct {
	records     recordColumns
	consumed    consumedColumns
	messages    messageColumns
	attachments attachmentColumns
	deadLetters deadLetterColumns
	replies     replyColumns
}

// queue adds a statement to batch for each table that changes.
func (c *changes) queue(batch *pgx.Batch) {
	c.records.queue(batch)
	c.consumed.queue(batch)
	c.messages.queue(batch)
	c.attachments.queue(batch)
	c.deadLetters.queue(batch)
	c.replies.queue(batch)
}

// A recordChange replaces the record that has oldVersion, or removes it if record is nil.
type recordChange struct {
	kind, partition        int32
	key                    string
	record                 []byte
	summary                format.Summary
	oldVersion, newVersion int64
}

type recordColumns struct {
	kinds, partitions           []int32
	digests, keys, records      [][]byte
	shownKeys, shownRecords     [][]byte
	states, groups              [][]byte
	groupHashes, entered, wakes []int64
	hasTasks                    []bool
	oldVersions, newVersions    []int64
}

func (c *recordColumns) add(r recordChange) {
	var state, group []byte
	if r.summary.State != "" {
		state = asJSONB([]byte(r.summary.State))
		group = encodeGroup(r.summary.Group)
	}
	key := []byte(r.key)
	c.kinds = append(c.kinds, r.kind)
	c.partitions = append(c.partitions, r.partition)
	c.digests = append(c.digests, digestOf(r.key))
	c.keys = append(c.keys, key)
	c.records = append(c.records, r.record)
	c.shownKeys = append(c.shownKeys, ifDifferent(asText(r.key), key))
	c.shownRecords = append(c.shownRecords, ifDifferent(asJSONB(r.record), r.record))
	c.states = append(c.states, state)
	c.groups = append(c.groups, group)
	c.groupHashes = append(c.groupHashes, hashOf(group))
	c.entered = append(c.entered, r.summary.Entered)
	c.wakes = append(c.wakes, r.summary.Wake)
	c.hasTasks = append(c.hasTasks, r.summary.Tasks)
	c.oldVersions = append(c.oldVersions, r.oldVersion)
	c.newVersions = append(c.newVersions, r.newVersion)
}

func (c *recordColumns) queue(batch *pgx.Batch) {
	if len(c.kinds) > 0 {
		batch.Queue(`SELECT heddle.put_records($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15)`,
			c.kinds, c.digests, c.partitions, c.newVersions, c.keys, c.records, c.shownKeys, c.shownRecords,
			c.states, c.groups, c.groupHashes, c.entered, c.wakes, c.hasTasks, c.oldVersions)
	}
}

// A storedGroup is a format.Group as the column state_group holds it. Its texts
// are bytes, which JSON keeps exactly.
type storedGroup struct {
	Version int    `json:"version,omitempty"`
	State   []byte `json:"state"`
	Parents []byte `json:"parents,omitempty"`
	Final   bool   `json:"final,omitempty"`
	Retain  int64  `json:"retain,omitempty"`
}

func encodeGroup(g format.Group) []byte {
	data, _ := json.Marshal(storedGroup{g.Version, []byte(g.State), []byte(g.Parents), g.Final, g.Retain}) // numbers and bytes cannot fail
	return data
}

func decodeGroup(data []byte) (format.Group, error) {
	var g storedGroup
	err := json.Unmarshal(data, &g)
	return format.Group{Version: g.Version, State: string(g.State), Parents: string(g.Parents), Final: g.Final, Retain: g.Retain}, err
}

// hashOf stands for a value that may be too long for an index or a notification.
func hashOf(data []byte) int64 {
	sum := sha256.Sum256(data)
	return int64(binary.BigEndian.Uint64(sum[:]))
}

type consumedColumns struct {
	partitions []int32
	seqs       []int64
}

func (c *consumedColumns) add(partition int32, p format.Position) {
	c.partitions = append(c.partitions, partition)
	c.seqs = append(c.seqs, seqOf(p))
}

func (c *consumedColumns) queue(batch *pgx.Batch) {
	if len(c.seqs) > 0 {
		batch.Queue(`SELECT heddle.consume($1, $2)`, c.partitions, c.seqs)
	}
}

type messageColumns struct {
	partitions []int32
	keys, data [][]byte
	stored     []int64 // 0 is now
}

func (c *messageColumns) add(partition int32, key string, data []byte, stored int64) {
	c.partitions = append(c.partitions, partition)
	c.keys = append(c.keys, []byte(key))
	c.data = append(c.data, data)
	c.stored = append(c.stored, stored)
}

// queue relies on unnest yielding rows in order, which gives them their numbers.
func (c *messageColumns) queue(batch *pgx.Batch) {
	if len(c.data) > 0 {
		batch.Queue(`INSERT INTO heddle.inbox (partition_id, key, data, stored, format)
			SELECT partition_id, key, data, coalesce(nullif(stored, 0), extract(epoch FROM clock_timestamp()) * 1e9), $5::integer
			FROM unnest($1::integer[], $2::bytea[], $3::bytea[], $4::bigint[]) m(partition_id, key, data, stored)`,
			c.partitions, c.keys, c.data, c.stored, format.Current)
	}
}

type attachmentColumns struct {
	kinds          []int32
	classes, names []string
	expiries       []int64
	data           [][]byte
}

func (c *attachmentColumns) add(kind int32, a store.Attachment) {
	c.kinds = append(c.kinds, kind)
	c.classes = append(c.classes, a.Class)
	c.names = append(c.names, a.Name)
	c.expiries = append(c.expiries, a.Expires)
	c.data = append(c.data, a.Data)
}

func (c *attachmentColumns) queue(batch *pgx.Batch) {
	if len(c.kinds) > 0 {
		batch.Queue(`SELECT heddle.put_attachments($1, $2, $3, $4, $5)`, c.kinds, c.classes, c.names, c.expiries, c.data)
	}
}

type deadLetterColumns struct {
	kinds []int32
	ids   []string
	data  [][]byte
}

func (c *deadLetterColumns) add(kind int32, d store.DeadLetter) {
	c.kinds = append(c.kinds, kind)
	c.ids = append(c.ids, d.ID)
	c.data = append(c.data, d.Data)
}

func (c *deadLetterColumns) queue(batch *pgx.Batch) {
	if len(c.kinds) > 0 {
		batch.Queue(`INSERT INTO heddle.dead_letters (kind, id, data)
			SELECT * FROM unnest($1::integer[], $2::text[], $3::bytea[])
			ON CONFLICT (kind, id) DO UPDATE SET data = excluded.data`, c.kinds, c.ids, c.data)
	}
}

type replyColumns struct {
	engines []string
	data    [][]byte
}

func (c *replyColumns) add(engine string, data []byte) {
	c.engines = append(c.engines, engine)
	c.data = append(c.data, data)
}

func (c *replyColumns) queue(batch *pgx.Batch) {
	if len(c.engines) > 0 {
		batch.Queue(`INSERT INTO heddle.replies (engine, data) SELECT * FROM unnest($1::text[], $2::bytea[])`, c.engines, c.data)
	}
}

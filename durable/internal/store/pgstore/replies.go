package pgstore

import (
	"context"
	"encoding/json"
	"strings"
	"sync"

	"github.com/jackc/pgx/v5"

	"github.com/heddle-go/heddle/durable/internal/format"
)

const (
	// The address of a call is addressPrefix, the caller's engine, a dot, and more.
	addressPrefix = "pg."

	// maxUnsent is how many replies are kept while the server cannot be reached.
	maxUnsent = 16 << 10
)

// replies carries the results of calls. One for a caller in another process is a
// row, which its step's commit writes, so it arrives even if the host then dies.
type replies struct {
	b *backend

	// received are the rows that have been delivered and not yet deleted. Only the
	// poller uses it.
	received []int64

	mu     sync.Mutex
	unsent replyColumns // guarded by mu; those that are in no commit
}

func (b *backend) Reply(r format.Reply) {
	delivered := b.replies.deliverIfLocal(r)
	if !delivered {
		b.replies.sendSoon(r)
	}
}

func (rs *replies) deliverIfLocal(r format.Reply) bool {
	isLocal := strings.HasPrefix(r.To, rs.b.info.Address)
	if isLocal {
		rs.b.env.OnReply(r)
	}
	return isLocal
}

// failLocal gives err to this engine's callers among those of a commit that is in
// doubt. Their replies are not stored, so if it did take effect they would never hear.
func (rs *replies) failLocal(inDoubt []format.Reply, err error) {
	for _, r := range inDoubt {
		rs.deliverIfLocal(format.Reply{To: r.To, Err: format.FaultOf(err)})
	}
}

// addRemote adds r to rows if its caller is another engine on PostgreSQL. A call
// that was restored from another kind of storage has nobody to hear its reply.
func (rs *replies) addRemote(rows *replyColumns, r format.Reply) {
	rest, ok := strings.CutPrefix(r.To, addressPrefix)
	engine, _, _ := strings.Cut(rest, ".")
	if !ok || engine == rs.b.engine || !isEngineName(engine) {
		return
	}
	data, err := json.Marshal(r)
	if err != nil {
		rs.b.env.Log.Error("durable: cannot encode a reply", "error", err)
		return
	}
	rows.add(engine, data)
}

// isEngineName reports whether crypto/rand's Text could have returned name. An
// address can come from a program's data, and anything else might fail a commit.
func isEngineName(name string) bool {
	const alphabet, longest = "ABCDEFGHIJKLMNOPQRSTUVWXYZ234567", 64
	return len(name) <= longest && strings.Trim(name, alphabet) == ""
}

func (rs *replies) sendSoon(r format.Reply) {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	if len(rs.unsent.engines) < maxUnsent {
		rs.addRemote(&rs.unsent, r)
	}
	rs.b.signals.sendSoon.give()
}

func (rs *replies) take() replyColumns {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	taken := rs.unsent
	rs.unsent = replyColumns{}
	return taken
}

// putBack keeps replies for another try. A caller ignores one that it has had.
func (rs *replies) putBack(taken replyColumns) {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	for i, engine := range taken.engines {
		rs.unsent.add(engine, taken.data[i])
	}
}

// poll delivers the replies that wait for this engine. Each is deleted by the poll
// after, so that a broken connection loses none.
func (rs *replies) poll(ctx context.Context) error {
	type replyRow struct {
		Seq  int64
		Data []byte
	}
	var rows []replyRow
	err := retry(ctx, func(ctx context.Context) error {
		batch := lazyTransaction()
		if len(rs.received) > 0 {
			batch.Queue(`DELETE FROM heddle.replies WHERE engine = $1 AND seq = ANY ($2)`, rs.b.engine, rs.received)
		}
		batch.Queue(`SELECT seq, data FROM heddle.replies WHERE engine = $1 ORDER BY seq LIMIT $2`, rs.b.engine, pageSize).
			Query(func(found pgx.Rows) (err error) {
				rows, err = pgx.CollectRows(found, pgx.RowToStructByPos[replyRow])
				return err
			})
		return rs.b.commitBatch(ctx, batch)
	})
	if err != nil {
		return err
	}

	rs.received = nil
	for _, row := range rows {
		rs.received = append(rs.received, row.Seq)
		var r format.Reply
		if err := json.Unmarshal(row.Data, &r); err != nil {
			rs.b.env.Log.Error("durable: cannot decode a reply", "error", err)
			continue
		}
		rs.b.env.OnReply(r)
	}
	if len(rows) == pageSize {
		rs.b.poller.ask(pollReplies)
	}
	return nil
}

package store

import (
	"context"
	"encoding/json"
	"fmt"
	"strconv"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/nats-io/nuid"
)

// Headers of an atomic batch.
const (
	batchID     = "Nats-Batch-Id"
	batchSeq    = "Nats-Batch-Sequence"
	batchCommit = "Nats-Batch-Commit"
)

// publish stores msgs atomically, and returns the last one's sequence number.
func (s *Store) publish(msgs []*nats.Msg) (uint64, error) {
	if len(msgs) == 1 {
		return s.request(msgs[0])
	}
	id, start := nuid.Next(), time.Now()
	defer func() { observe(&s.writer.costs.batch, min(time.Since(start), time.Second)) }()
	if !s.replicated && !s.local {
		release, err := s.reserve(id, msgs)
		if err != nil {
			return 0, err
		}
		msgs = append(release, msgs...)
	}
	last := msgs[len(msgs)-1]
	last.Header.Set(batchCommit, "1")
	for i, msg := range msgs {
		msg.Header.Set(batchID, id)
		msg.Header.Set(batchSeq, strconv.Itoa(i+1))
		if msg != last {
			if err := s.nc.PublishMsg(msg); err != nil {
				return 0, err
			}
		}
	}
	return s.request(last)
}

// reserve makes sure that msgs fit the storage quota. A server without replicas
// checks that as it stores each message of a batch, and keeps the first half of
// one that crosses it. So reserve first stores ballast of the batch's size, and
// returns messages for the head of the batch that free it. If the server lets
// those through, there is room for the rest.
func (s *Store) reserve(id string, msgs []*nats.Msg) (release []*nats.Msg, err error) {
	const framing = 160 // the batch's headers and the file store's own
	need := perMessage
	for _, msg := range msgs {
		need += msg.Size() + framing
	}
	for ; need > 0; need -= s.Limit - perMessage {
		subject := fmt.Sprintf("%sballast.%s-%d", s.Stored(), id, len(release))
		ballast := Write{Subject: subject, Data: make([]byte, min(need+perMessage, s.Limit)), TTL: remoteTimeout + 2*time.Second}
		if _, err := s.request(ballast.message()); err != nil {
			return nil, err
		}
		release = append(release, Erase(subject).message())
	}
	return release, nil
}

func (s *Store) request(msg *nats.Msg) (seq uint64, err error) {
	s.exchange([]*nats.Msg{msg}, func(_ int, stored uint64, failure error) { seq, err = stored, failure })
	return seq, err
}

// exchange publishes msgs, and calls answered once for each.
func (s *Store) exchange(msgs []*nats.Msg, answered func(i int, seq uint64, err error)) {
	w := &s.writer
	first, open := w.requests, len(msgs)
	w.requests += uint64(len(msgs))
	closed := make([]bool, len(msgs))
	answer := func(i int, seq uint64, err error) {
		if !closed[i] {
			closed[i] = true
			open--
			answered(i, seq, err)
		}
	}
	err := s.once(context.Background(), func(ctx context.Context) error {
		for i, msg := range msgs {
			msg.Reply = w.inbox + strconv.FormatUint(first+uint64(i), 10)
			if err := s.nc.PublishMsg(msg); err != nil {
				answer(i, 0, err)
			}
		}
		for open > 0 {
			select {
			case <-ctx.Done():
				return ctx.Err()
			case ack := <-w.acks:
				// One for an earlier exchange has come too late.
				if n, err := strconv.ParseUint(ack.Subject[len(w.inbox):], 10, 64); err == nil && first <= n && n < w.requests {
					seq, err := readAck(ack)
					answer(int(n-first), seq, err)
				}
			}
		}
		return nil
	})
	for i := range msgs {
		answer(i, 0, err)
	}
}

func readAck(msg *nats.Msg) (seq uint64, err error) {
	if len(msg.Data) == 0 && msg.Header.Get("Status") == "503" {
		return 0, nats.ErrNoResponders
	}
	var ack struct {
		Seq   uint64              `json:"seq"`
		Error *jetstream.APIError `json:"error"`
	}
	switch err := json.Unmarshal(msg.Data, &ack); {
	case err == nil && ack.Error != nil:
		return 0, ack.Error
	case err != nil || ack.Seq == 0:
		return 0, fmt.Errorf("%w: %.100q", jetstream.ErrInvalidJSAck, msg.Data)
	}
	return ack.Seq, nil
}

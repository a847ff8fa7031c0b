package store

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/heddle-go/heddle/abort"
	"github.com/heddle-go/heddle/durable/internal/format"
	"github.com/heddle-go/heddle/task"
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

// maxLoose is the number of plain writes that cost about as much as a batch
// does on a stream without replicas, where the server stages it in new files.
const maxLoose = 8

// fly stores units, and tells each how it went.
func (s *Store) fly(units []*Unit) {
	units = slices.DeleteFunc(units, func(u *Unit) bool {
		err := abort.Check(u.ctx)
		if s.ctx.Err() != nil {
			err = context.Cause(s.ctx)
		}
		if err != nil {
			u.done(err)
		}
		return err != nil
	})
	parts := s.loosen(units)
	if parts == nil {
		s.settle(units)
		return
	}
	var wg sync.WaitGroup
	for _, part := range parts[1:] {
		wg.Go(func() { s.settle(part) })
	}
	s.settle(parts[0])
	wg.Wait()
}

// loosen divides units into a few parts that are one message each, if it can.
func (s *Store) loosen(units []*Unit) (parts [][]*Unit) {
	if s.replicated {
		return nil
	}
	inboxes := map[string]int{}
	for _, u := range units {
		if len(u.Writes)+len(u.Mail) != 1 || len(parts) > maxLoose {
			return nil
		}
		if len(u.Mail) == 1 && u.Fence == (Fence{}) {
			if i, ok := inboxes[u.Mail[0].Inbox]; ok {
				parts[i] = append(parts[i], u)
				continue
			}
			inboxes[u.Mail[0].Inbox] = len(parts)
		}
		parts = append(parts, []*Unit{u})
	}
	return parts
}

// settle stores units together. If one of them conflicts, it goes on by halves,
// so that the others do not suffer for it.
func (s *Store) settle(units []*Unit) {
	if len(units) == 0 {
		return
	}
	err := s.store(units)
	doomed := !slices.ContainsFunc(units, func(u *Unit) bool { return u.Fence == Fence{} || u.Fence != units[0].Fence })
	if err == ErrConflict && len(units) > 1 && !doomed {
		// A stable sort keeps senders' letters, which have no fence, in order.
		slices.SortStableFunc(units, func(a, b *Unit) int { return cmp.Compare(a.Fence.Seq, b.Fence.Seq) })
		s.settle(units[:len(units)/2])
		s.settle(units[len(units)/2:])
		return
	}
	for _, u := range units {
		u.done(err)
	}
}

// store tries again only after errors that prove that nothing was stored.
func (s *Store) store(units []*Unit) error {
	incomplete := 0
	for start, pause := time.Now(), time.Millisecond; ; pause = min(2*pause, 100*time.Millisecond) {
		msgs, firsts := s.compose(units)
		last, err := s.publish(msgs)
		if err == nil {
			for i, u := range units {
				u.Seq = last - uint64(len(msgs)-1-firsts[i])
			}
			return nil
		}
		if hasCode(err, codeIncomplete) {
			incomplete++
		}
		again := errors.Is(err, nats.ErrNoResponders) || hasCode(err, codeSubjectBusy, codeTooManyBatches, codeIncomplete)
		wanted := slices.ContainsFunc(units, func(u *Unit) bool { return u.ctx.Err() == nil })
		if !again || !wanted || incomplete > 10 || time.Since(start) > patience {
			return explain(err)
		}
		if task.Sleep(s.ctx, pause) != nil {
			return context.Cause(s.ctx)
		}
	}
}

// compose returns the messages for units, and the index of each one's first Write.
func (s *Store) compose(units []*Unit) (msgs []*nats.Msg, firsts []int) {
	type pack struct {
		msg     *nats.Msg
		letters [][]byte
		size    int
	}
	var packs []*pack
	filling := map[string]*pack{}
	fenced := map[Fence]bool{}
	for _, u := range units {
		firsts = append(firsts, len(msgs))
		for _, w := range u.Writes {
			msg := w.message()
			// A message can make only one check.
			if w.Checked && (s.replicated || u.Fence == Fence{}) {
				expect(msg, w.Subject, w.Replaces)
			} else if u.Fence != (Fence{}) && !fenced[u.Fence] {
				expect(msg, u.Fence.Subject, u.Fence.Seq)
				fenced[u.Fence] = true
			}
			msgs = append(msgs, msg)
		}
		for _, m := range u.Mail {
			p := filling[m.Inbox]
			if p == nil || p.size+len(m.Letter) > s.Limit {
				p = &pack{msg: nats.NewMsg(m.Inbox)}
				packs, filling[m.Inbox] = append(packs, p), p
			}
			p.letters, p.size = append(p.letters, m.Letter), p.size+len(m.Letter)+1
		}
	}
	for _, p := range packs {
		p.msg.Data = format.Enclose(p.letters...)
		msgs = append(msgs, p.msg)
	}
	for _, u := range units {
		if u.Fence != (Fence{}) && !fenced[u.Fence] {
			msg := Write{Subject: s.Stored() + "fence." + strconv.Itoa(len(fenced))}.message()
			expect(msg, u.Fence.Subject, u.Fence.Seq)
			msgs, fenced[u.Fence] = append(msgs, msg), true
		}
	}
	return msgs, firsts
}

func (w Write) message() *nats.Msg {
	msg := &nats.Msg{Subject: w.Subject, Data: w.Data, Header: nats.Header{jetstream.MsgRollup: {jetstream.MsgRollupSubject}}}
	if w.TTL > 0 {
		msg.Header.Set(jetstream.MsgTTLHeader, max(w.TTL, time.Second).String())
	}
	if w.Target != "" {
		msg.Header.Set("Nats-Schedule", "@at "+w.At.UTC().Format(time.RFC3339Nano))
		msg.Header.Set("Nats-Schedule-Target", w.Target)
	}
	return msg
}

func expect(msg *nats.Msg, subject string, seq uint64) {
	msg.Header.Set(jetstream.ExpectedLastSubjSeqHeader, strconv.FormatUint(seq, 10))
	if subject != msg.Subject {
		msg.Header.Set(jetstream.ExpectedLastSubjSeqSubjHeader, subject)
	}
}

// publish stores msgs atomically, and returns the last one's sequence number.
func (s *Store) publish(msgs []*nats.Msg) (uint64, error) {
	if len(msgs) == 1 {
		return s.request(msgs[0])
	}
	id := nuid.Next()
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
	err = s.once(context.Background(), func(ctx context.Context) error {
		answer, err := s.nc.RequestMsgWithContext(ctx, msg)
		if err != nil {
			return err
		}
		var ack struct {
			Seq   uint64              `json:"seq"`
			Error *jetstream.APIError `json:"error"`
		}
		switch err := json.Unmarshal(answer.Data, &ack); {
		case err == nil && ack.Error != nil:
			return ack.Error
		case err != nil || ack.Seq == 0:
			return fmt.Errorf("%w: %.100q", jetstream.ErrInvalidJSAck, answer.Data)
		}
		seq = ack.Seq
		return nil
	})
	return seq, err
}

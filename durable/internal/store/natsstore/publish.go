package natsstore

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/nats-io/nuid"
)

// compose returns the messages for units, and the index of each one's first put.
func (f *flight) compose(units []*unit) (msgs []*nats.Msg, firsts []int) {
	// A message can make only one check, so a fence may need a message of its own.
	// Without replicas, that would turn a lone message into an atomic batch, at many
	// times the cost. Its fence then comes first: checkWitness says why that is enough.
	fenceFirst := !f.replicated.Load() && len(units) == 1 && len(units[0].puts)+len(units[0].mail) == 1
	checked := map[fence]bool{}
	needsCheck := func(u *unit) bool {
		checkedByHolds := u.claim != nil && f.info.Exclusive
		return u.fence != (fence{}) && !checked[u.fence] && !checkedByHolds
	}
	for _, u := range units {
		firsts = append(firsts, len(msgs))
		for _, p := range u.puts {
			msg := p.message()
			if needsCheck(u) && (fenceFirst || !p.checked) {
				expect(msg, u.fence.subject, u.fence.seq)
				checked[u.fence] = true
			} else if p.checked {
				expect(msg, p.subject, p.replaces)
			}
			msgs = append(msgs, msg)
		}
	}
	spare := len(msgs) // from here on, messages make no check of their own
	msgs = appendPacks(msgs, units, f.info.Limit)
	for _, u := range units {
		if !needsCheck(u) {
			continue
		}
		if spare == len(msgs) {
			msgs = append(msgs, put{subject: f.names.stored + "fence." + strconv.Itoa(len(checked))}.message())
		}
		expect(msgs[spare], u.fence.subject, u.fence.seq)
		checked[u.fence] = true
		spare++
	}
	return msgs, firsts
}

// appendPacks puts the units' mail in as few messages as it can, in order.
func appendPacks(msgs []*nats.Msg, units []*unit, limit int) []*nats.Msg {
	type pack struct {
		inbox    string
		messages [][]byte
		size     int
	}
	if !slices.ContainsFunc(units, func(u *unit) bool { return len(u.mail) > 0 }) {
		return msgs
	}
	var packs []*pack
	filling := map[string]*pack{}
	for _, u := range units {
		for _, m := range u.mail {
			p := filling[m.inbox]
			if p == nil || p.size+len(m.data) > limit {
				p = &pack{inbox: m.inbox}
				filling[m.inbox] = p
				packs = append(packs, p)
			}
			p.messages = append(p.messages, m.data)
			p.size += len(m.data) + 2
		}
	}
	for _, p := range packs {
		msgs = append(msgs, &nats.Msg{Subject: p.inbox, Data: encodePack(p.messages...), Header: nats.Header{}})
	}
	return msgs
}

func (p put) message() *nats.Msg {
	msg := &nats.Msg{Subject: p.subject, Data: p.data, Header: nats.Header{}}
	if !p.first {
		msg.Header.Set(jetstream.MsgRollup, jetstream.MsgRollupSubject)
	}
	if p.ttl > 0 {
		msg.Header.Set(jetstream.MsgTTLHeader, p.ttl.String())
	}
	if p.stored != 0 {
		msg.Header.Set(headerStored, strconv.FormatInt(p.stored, 10))
	}
	return msg
}

// expect makes msg conditional on the last sequence number of subject.
func expect(msg *nats.Msg, subject string, seq uint64) {
	msg.Header.Set(jetstream.ExpectedLastSubjSeqHeader, strconv.FormatUint(seq, 10))
	if subject != msg.Subject {
		msg.Header.Set(jetstream.ExpectedLastSubjSeqSubjHeader, subject)
	}
}

// Headers of an atomic batch.
const (
	batchID     = "Nats-Batch-Id"
	batchSeq    = "Nats-Batch-Sequence"
	batchCommit = "Nats-Batch-Commit"
)

// publish stores msgs atomically, and returns the last one's sequence number.
func (f *flight) publish(msgs []*nats.Msg, guarded bool) (uint64, error) {
	if len(msgs) == 1 {
		return f.publishOne(msgs[0], guarded)
	}
	id, start := nuid.Next(), time.Now()
	if !f.replicated.Load() && !f.info.Exclusive {
		release, err := f.reserve(id, msgs)
		if err != nil {
			return 0, err
		}
		msgs = append(release, msgs...)
	}
	for i, msg := range msgs {
		msg.Header.Set(batchID, id)
		msg.Header.Set(batchSeq, strconv.Itoa(i+1))
	}
	last := msgs[len(msgs)-1]
	last.Header.Set(batchCommit, "1")
	for _, msg := range msgs[:len(msgs)-1] {
		if err := f.transmit(msg); err != nil {
			return 0, err
		}
	}
	seq, err := f.publishOne(last, guarded)
	if err == nil {
		f.writer.costs.batch.observe(time.Since(start))
	}
	return seq, err
}

// reserve makes sure that msgs fit the storage quota. A server without replicas
// checks that as it stores each message of an atomic batch, and keeps the first half
// of one that crosses it. So reserve first stores ballast of the batch's size, and
// returns messages for the head of the batch that free it. If the server lets those
// through, there is room for the rest.
func (f *flight) reserve(id string, msgs []*nats.Msg) (release []*nats.Msg, err error) {
	const (
		perMessage = 1024 // bounds what the subject and headers add to ballast
		framing    = 160  // the batch's headers and the file store's own
	)
	need := perMessage
	for _, msg := range msgs {
		need += msg.Size() + framing
	}
	for ; need > 0; need -= f.info.Limit - perMessage {
		ballast := put{
			subject: fmt.Sprintf("%sballast.%s-%d", f.names.stored, id, len(release)),
			data:    make([]byte, min(need+perMessage, f.info.Limit)),
			ttl:     remoteTimeout + 2*time.Second,
			first:   true,
		}
		if _, err := f.publishOne(ballast.message(), false); err != nil {
			return nil, err
		}
		release = append(release, put{subject: ballast.subject, ttl: time.Second}.message())
	}
	return release, nil
}

func (f *flight) publishOne(msg *nats.Msg, guarded bool) (seq uint64, err error) {
	f.exchange([]*nats.Msg{msg}, guarded, func(_ int, stored uint64, failure error) { seq, err = stored, failure })
	return seq, err
}

// exchange publishes msgs, and calls answered once for each. If they are guarded,
// they must not be sent to a server that the flight's session does not know.
func (f *flight) exchange(msgs []*nats.Msg, guarded bool, answered func(i int, seq uint64, err error)) {
	port := f.writer.port
	first := port.issued + 1
	open := make([]bool, len(msgs))
	waiting := 0
	for i, msg := range msgs {
		if guarded && !f.intact(f.session) {
			f.session.end()
			port.issued++
			answered(i, 0, nats.ErrNoResponders) // a refusal: it is tried again unless its claim has ended
			continue
		}
		if _, err := f.send(port, msg); err != nil {
			answered(i, 0, err)
			continue
		}
		open[i] = true
		waiting++
	}
	if waiting == 0 {
		return
	}
	err := f.receive(context.Background(), port, first, func(request uint64, ack *nats.Msg) (done bool) {
		i := int(request - first)
		if !open[i] {
			return false
		}
		open[i] = false
		waiting--
		seq, err := parseAck(ack)
		if errors.Is(err, nats.ErrNoResponders) {
			f.session.end()
		}
		if err == nil && f.onAck != nil {
			f.onAck(seq)
		}
		answered(i, seq, err)
		return waiting == 0
	})
	for i := range msgs {
		if open[i] {
			f.session.end()
			answered(i, 0, err)
		}
	}
}

func parseAck(msg *nats.Msg) (seq uint64, err error) {
	if isNoResponders(msg) {
		return 0, nats.ErrNoResponders
	}
	// Nearly every answer is {"stream":"NAME","seq":N}, and JSON is a good part of a commit's cost.
	_, rest, _ := bytes.Cut(msg.Data, []byte(`"seq":`))
	if digits, ok := bytes.CutSuffix(rest, []byte("}")); ok && bytes.HasPrefix(msg.Data, []byte(`{"stream":`)) {
		if seq, err := strconv.ParseUint(string(digits), 10, 64); err == nil && seq != 0 {
			return seq, nil
		}
	}
	var ack struct {
		Seq   uint64              `json:"seq"`
		Error *jetstream.APIError `json:"error"`
	}
	err = json.Unmarshal(msg.Data, &ack)
	switch {
	case err == nil && ack.Error != nil:
		return 0, ack.Error
	case err != nil || ack.Seq == 0:
		return 0, fmt.Errorf("%w: %.100q", jetstream.ErrInvalidJSAck, msg.Data)
	}
	return ack.Seq, nil
}

package store

import (
	"strconv"
	"time"

	"github.com/heddle-go/heddle/durable/internal/format"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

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
		p.msg.Data = format.EncodeBatch(p.letters...)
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

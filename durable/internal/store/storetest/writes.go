package storetest

import (
	"slices"
	"strings"
	"time"

	"github.com/heddle-go/heddle/durable/internal/format"
	"github.com/heddle-go/heddle/durable/internal/store"
)

func testRecords(f *fixture) {
	p, other := f.main, f.open()
	f.equal("the other's namespace", other.Info().ID, p.Info().ID)
	h := f.claim(p, 0)
	absent := f.read(p, h.Claim, "a")
	f.ok(absent.Err)
	f.equal("what is not there", absent.Data == nil, true)

	first := replacing(absent, machine{State: "s", Data: "1"})
	f.ok(f.write(p, first))
	stored := f.read(other, nil, "a")
	f.equal("the record", string(stored.Data), string(first.Record))
	f.equal("its tag", stored.Tag, first.Tag)
	f.ok(f.write(p, f.update(h, "a", machine{Wake: 1})))

	removal := f.update(h, "a", machine{})
	for !h.Removable("a", removal.Prev) {
		f.ok(f.ctx.Err())
		time.Sleep(20 * time.Millisecond)
	}
	removal.Record, removal.Remove = nil, true
	f.ok(f.write(p, removal))
	f.equal("what was removed", f.read(other, nil, "a").Data == nil, true)
	again := replacing(&store.Read{Claim: h.Claim, Key: "a", Tag: removal.Tag}, machine{State: "s", Data: "2"})
	f.ok(f.write(p, again))

	// This one takes the record for absent, and would reset it.
	reset := replacing(absent, machine{State: "s", Data: "reset"})
	reset.Messages = []store.Message{message("b", "with the reset")}
	reset.DeadLetters = []store.DeadLetter{{ID: "d", Data: []byte("{}")}}
	f.is(f.write(p, reset), store.ErrConflict)
	f.equal("the record", f.data(other, "a"), "2")
	f.equal("messages", texts(f.drain(f.claim(other, 0))), []string{})
}

func testExtremes(f *fixture) {
	p := f.main
	h := f.claim(p, 0)
	keys := []string{"", "a.b.*", ">", "a b\r\nPUB x 0", "\xff", "\xfe", "\x00", strings.Repeat("long", 5000)}
	for i, key := range keys {
		f.ok(f.write(p, f.update(h, key, machine{State: "s\x00", Data: numbers(i, i+1)[0], Wake: 1, Tasks: true})))
	}
	for i, key := range keys {
		f.equal("data", f.data(p, key), i)
	}
	slices.Sort(keys)
	f.equal("keys", slices.Sorted(slices.Values(collect(f, p.Keys(f.ctx, kind)))), keys)

	large := strings.Repeat("x", p.Info().Limit-100)
	w := f.update(h, "large", machine{State: "s", Data: large})
	w.Messages = []store.Message{message("a", large), message("a", large), message("a", "small")}
	f.ok(f.write(p, w))
	f.equal("a large record comes back", f.data(p, "large") == large, true)
	f.equal("large messages come back", slices.Equal(texts(f.drain(h)), []string{large, large, "small"}), true)
}

func testFencing(f *fixture) {
	p, other := f.main, f.open()
	never, err := p.Holder(f.ctx, kind, 0)
	f.ok(err)
	f.equal("the first holder", never.Host, "")
	old := f.claim(p, 0)
	_, err = other.Claim(f.ctx, kind, 0, "late", never)
	f.is(err, store.ErrConflict)

	name := store.AttachmentName{Class: format.ClassID, Name: "n"}
	whole := f.update(old, "a", machine{State: "s", Data: "old"})
	whole.Messages = []store.Message{message("b", "old")}
	whole.DeadLetters = []store.DeadLetter{{ID: "d", Data: []byte("{}")}}
	whole.Attachments = []store.Attachment{{AttachmentName: name, Data: []byte("{}")}}
	lone := f.update(old, "b", machine{State: "s", Data: "old"})
	current := f.claim(other, 0)
	f.is(f.write(p, lone), store.ErrConflict)
	f.is(f.write(p, whole), store.ErrConflict)
	f.is(receive(f, old.followed), store.ErrConflict)
	old.stop(true) // which must not clear the new claim

	f.equal("records", f.data(other, "a")+f.data(other, "b"), "")
	f.equal("messages", len(f.drain(current)), 0)
	f.equal("dead letters", len(collect(f, other.DeadLetters(f.ctx, kind))), 0)
	f.equal("the attachment", f.attachment(other, name), "")
	f.ok(f.write(other, f.update(current, "a", machine{State: "s", Data: "new"})))

	held, err := p.Holder(f.ctx, kind, 0)
	f.ok(err)
	f.equal("the holder", held.Host, "host")
	current.stop(true)
	released, err := p.Holder(f.ctx, kind, 0)
	f.ok(err)
	f.equal("the holder after a release", released.Host, "")
}

func testIndependence(f *fixture) {
	f = newFixture(f.T, f.newNamespace, 2)
	p := f.main
	holders := []*holder{f.claim(p, 0), f.claim(p, 1)}
	var writes []*store.Write
	for _, key := range numbers(0, 20) {
		w := f.update(holders[format.Partition(key, 2)], key, machine{State: "s", Data: key})
		w.DeadLetters = []store.DeadLetter{{ID: "d" + key, Data: []byte("{}")}}
		writes = append(writes, w, sending(message(key, key)))
	}
	writes = append(writes, &store.Write{Kind: kind, Discard: "gone"})
	f.claim(f.open(), 0)
	p.Write(f.ctx, writes)
	for _, w := range writes {
		if w.Claim == holders[0].Claim || w.Discard != "" {
			f.is(w.Err, store.ErrConflict)
		} else {
			f.ok(w.Err)
		}
		if w.Claim != nil {
			f.equal("whether "+w.Key+" is stored", f.data(p, w.Key) != "", w.Err == nil)
		}
	}
	waiting, oldest, err := p.Backlog(f.ctx, kind)
	f.ok(err)
	f.equal("the backlog", waiting, 20)
	f.equal("its oldest is recent", time.Since(time.Unix(0, oldest)).Abs() < patience, true)
}

func testInbox(f *fixture) {
	p, sender := f.main, f.open()
	send := func(from, to int) {
		var writes []*store.Write
		for _, text := range numbers(from, to) {
			writes = append(writes, sending(message("a", text)), sending(message("b", "b"+text)))
		}
		sender.Write(f.ctx, writes)
		for _, w := range writes {
			f.ok(w.Err)
		}
	}
	// pending returns a key's messages that have not taken effect.
	pending := func(h *holder, deliveries []store.Delivery, key string) []store.Delivery {
		tag := f.read(h.process, h.Claim, key).Tag
		return slices.DeleteFunc(slices.Clone(deliveries), func(d store.Delivery) bool {
			to, _ := textOf(d.Data)
			return to != key || tag.Covers(d.Position)
		})
	}
	send(0, 150)
	consumed := 0
	for round, orderly := range []bool{false, true, false} {
		h := f.claim(p, 0)
		sent := 160 + 10*round
		send(sent-10, sent)
		deliveries := f.drain(h)
		ofA := pending(h, deliveries, "a")
		f.equal("messages", texts(ofA), numbers(consumed, sent))
		f.equal("messages that nobody consumes", len(pending(h, deliveries, "b")), sent)

		w := f.update(h, "a", machine{State: "s"})
		for _, d := range ofA[:50] {
			w.Consumed = append(w.Consumed, d.Position)
		}
		f.ok(f.write(p, w))
		consumed += 50
		// A write that consumes nothing must not bring them back.
		f.ok(f.write(p, f.update(h, "a", machine{State: "t"})))
		h.stop(orderly)
	}
}

func testCaughtUp(f *fixture) {
	h, sender := f.claim(f.main, 0), f.open()
	for _, text := range numbers(0, 30) {
		f.ok(f.write(sender, sending(message("a", text))))
		f.equal("messages", texts(f.drain(h)), []string{text})
	}
}

func (f *fixture) attachment(p *process, name store.AttachmentName) string {
	f.Helper()
	r := &store.Read{Kind: kind, Attachment: name}
	p.Read(f.ctx, []*store.Read{r})
	f.ok(r.Err)
	return string(r.Data)
}

func testAttachments(f *fixture) {
	p := f.main
	h := f.claim(p, 0)
	id := store.AttachmentName{Class: format.ClassID, Name: "n"}
	part := store.AttachmentName{Class: format.ClassHistory, Name: "n"}
	put := func(attachments ...store.Attachment) {
		f.ok(f.write(p, &store.Write{Claim: h.Claim, Kind: kind, Attachments: attachments}))
	}
	put(store.Attachment{AttachmentName: id, Data: []byte("1"), Expires: 1<<63 - 1}, store.Attachment{AttachmentName: part, Data: []byte("2")})
	f.equal("attachments", f.attachment(p, id)+f.attachment(p, part), "12")
	put(store.Attachment{AttachmentName: id, Data: []byte("3"), Expires: time.Now().Add(time.Hour).UnixNano()})
	put(store.Attachment{AttachmentName: part})
	put(store.Attachment{AttachmentName: part}) // it need not be there
	f.equal("attachments", f.attachment(p, id)+f.attachment(p, part), "3")
}

func testDeadLetters(f *fixture) {
	p, other := f.main, f.open()
	h := f.claim(p, 0)
	add := func(ids ...string) {
		w := &store.Write{Claim: h.Claim, Kind: kind}
		for _, id := range ids {
			w.DeadLetters = append(w.DeadLetters, store.DeadLetter{ID: id, Data: encode(id)})
		}
		f.ok(f.write(p, w))
	}
	add("z", "b")
	add("m")
	data, err := other.DeadLetter(f.ctx, kind, "b")
	f.ok(err)
	f.equal("a dead letter", string(data), `"b"`)

	retry := func() *store.Write {
		return &store.Write{Kind: kind, Discard: "b", Messages: []store.Message{message("a", "retried")}}
	}
	both := []*store.Write{retry(), retry()}
	other.Write(f.ctx, both)
	f.equal("just one retry succeeds", both[0].Err == nil, both[1].Err != nil)
	f.is(f.write(p, retry()), store.ErrConflict)
	f.equal("messages", texts(f.drain(h)), []string{"retried"})
	data, err = other.DeadLetter(f.ctx, kind, "b")
	f.ok(err)
	f.equal("one that is gone", data == nil, true)

	var ids []string
	for d, err := range other.DeadLetters(f.ctx, kind) {
		f.ok(err)
		ids = append(ids, d.ID)
		add(d.ID + "again")
	}
	f.equal("dead letters", ids, []string{"z", "m"})
}

func testNetwork(f *fixture) {
	p, other := f.main, f.open()
	h := f.claim(p, 0)
	changed, heard := make(chan struct{}, 1), make(chan string, 100)
	stop, err := other.Watch(f.ctx, kind, "a", func() {
		select {
		case changed <- struct{}{}:
		default:
		}
	})
	f.ok(err)
	defer stop()
	f.equal("the record at first", f.data(other, "a"), "")

	w := f.update(h, "a", machine{State: "s", Data: "1"})
	w.Replies = []format.Reply{{To: other.Info().Address + "1", Body: encode(strings.Repeat("x", 100<<10))}}
	f.ok(f.write(p, w))
	f.equal("the length of the commit's reply", len(receive(f, other.replies).Body), len(w.Replies[0].Body))
	for seen := ""; seen != "1"; seen = f.data(other, "a") {
		receive(f, changed)
	}
	p.Reply(format.Reply{To: other.Info().Address + "2", Err: &format.Fault{Text: "no"}})
	for r := receive(f, other.replies); r.Err == nil; r = receive(f, other.replies) {
		f.equal("a repeated reply", r.To, w.Replies[0].To)
	}

	stop, err = other.Listen(kind, func(heartbeat []byte) {
		select {
		case heard <- string(heartbeat):
		default:
		}
	})
	f.ok(err)
	defer stop()
	for len(heard) == 0 {
		f.ok(f.ctx.Err())
		p.Announce("another kind", "host", []byte(`{"for":"others"}`))
		p.Announce(kind, "host", []byte(`{"for":"us"}`))
		time.Sleep(20 * time.Millisecond)
	}
	f.equal("the heartbeat", <-heard, `{"for":"us"}`)
}

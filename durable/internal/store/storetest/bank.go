package storetest

import (
	"cmp"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/heddle-go/heddle/durable/internal/format"
	"github.com/heddle-go/heddle/durable/internal/store"
)

// A bank is the least that a host can be. Each account handles a message by adding
// its amount, and passes a part of that on to another. So the balances and the
// messages that wait always add up to what was paid in, unless a write is torn, lost
// or repeated, or a read takes a record for absent.
type bank struct {
	*fixture
	handled  atomic.Int64
	stopping atomic.Bool
	running  sync.WaitGroup
}

const (
	accounts = 8
	paidIn   = accounts * 1000
)

func (f *fixture) startBank() *bank {
	for _, key := range numbers(0, accounts) {
		f.ok(f.write(f.main, sending(message(key, "1000"))))
	}
	b := &bank{fixture: f}
	b.running.Go(func() {
		for !b.stopping.Load() && f.ctx.Err() == nil {
			// After any error, it forgets all that it knew.
			if h, err := f.tryClaim(f.main, 0); err == nil {
				b.serve(h)
				h.stop(false)
			}
			time.Sleep(time.Millisecond)
		}
	})
	f.Cleanup(b.stop)
	return b
}

func (b *bank) stop() {
	b.stopping.Store(true)
	b.running.Wait()
}

func (b *bank) serve(h *holder) {
	r := rand.New(rand.NewPCG(uint64(b.handled.Load()), 0))
	for !b.stopping.Load() {
		var d store.Delivery
		select {
		case d = <-h.inbox:
		case <-h.followed:
			return
		}
		key, text := textOf(d.Data)
		read := b.read(h.process, h.Claim, key)
		if read.Err != nil {
			return
		}
		w := &store.Write{Claim: h.Claim, Kind: kind, Key: key}
		if !read.Tag.Covers(d.Position) {
			balance := amount(dataOf(read.Data)) + amount(text)
			payment := r.IntN(balance + 1)
			w = replacing(read, machine{State: "open", Data: strconv.Itoa(balance - payment)})
			w.Messages = []store.Message{message(strconv.Itoa(r.IntN(accounts)), strconv.Itoa(payment))}
		}
		w.Consumed = []format.Position{d.Position}
		if b.write(h.process, w) != nil {
			return
		}
		if w.Record != nil {
			b.handled.Add(1)
		}
	}
}

func amount(text string) int {
	n, _ := strconv.Atoi(text)
	return n
}

// progress waits until n more messages have been handled.
func (b *bank) progress(n int64) {
	b.Helper()
	for goal := b.handled.Load() + n; b.handled.Load() < goal; time.Sleep(time.Millisecond) {
		b.ok(b.ctx.Err())
	}
}

func (f *fixture) export(p *process) (items []store.Item, err error) {
	err = p.Export(f.ctx, func(item store.Item) error {
		items = append(items, item)
		return nil
	})
	return items, err
}

func (f *fixture) audit(items []store.Item) {
	f.Helper()
	total, waiting := 0, 0
	for _, item := range items {
		switch item.Type {
		case store.RecordItem:
			total += amount(dataOf(item.Data))
		case store.MessageItem:
			_, text := textOf(item.Data)
			total += amount(text)
			waiting++
		}
	}
	f.equal("the money", total, paidIn)
	f.equal("the payments under way", waiting, accounts)
}

func testExport(f *fixture) {
	b, reader := f.startBank(), f.open()
	for range 4 {
		b.progress(8)
		var items []store.Item
		f.ok(reader.Export(f.ctx, func(item store.Item) error {
			if len(items) == 0 {
				b.progress(2) // hosts go on while the writer is slow
			}
			items = append(items, item)
			return nil
		}))
		f.audit(items)
	}
	errFull := errors.New("the disk is full")
	f.is(reader.Export(f.ctx, func(store.Item) error { return errFull }), errFull)
}

func testDisturbance(f *fixture) {
	if f.namespace.Disturb == nil {
		f.Skip("this backend has no way to inject errors")
	}
	b := f.startBank()
	stop := sync.OnceFunc(f.namespace.Disturb())
	defer stop()
	b.progress(80)
	stop()
	b.progress(8)
	b.stop()
	items, err := f.export(f.open())
	f.ok(err)
	f.audit(items)
}

func itemsOf(items []store.Item, last error) func(func(store.Item, error) bool) {
	return func(yield func(store.Item, error) bool) {
		for _, item := range items {
			if !yield(item, nil) {
				return
			}
		}
		if last != nil {
			yield(store.Item{}, last)
		}
	}
}

func testImport(f *fixture) {
	p := f.main
	inAnHour := time.Now().Add(time.Hour).UnixNano()
	stored := time.Date(2020, 1, 1, 0, 0, 0, 0, time.UTC).UnixNano()
	items := []store.Item{
		{Type: store.RecordItem, Kind: kind, Key: "a\xff", Data: encode(machine{State: "s", Data: "1", Entered: 3, Wake: 5, Tasks: true}.record("a\xff"))},
		{Type: store.AttachmentItem, Kind: kind, Class: format.ClassID, Name: "n", Time: inAnHour, Data: []byte("{}")},
		{Type: store.AttachmentItem, Kind: kind, Class: format.ClassHistory, Name: "n", Data: []byte("[]")},
		{Type: store.DeadLetterItem, Kind: "other", Name: "z", Data: []byte("{}")},
		{Type: store.DeadLetterItem, Kind: "other", Name: "b", Data: []byte("{}")},
		{Type: store.MessageItem, Kind: kind, Key: "b", Time: stored, Data: message("b", "first").Data},
		{Type: store.MessageItem, Kind: kind, Key: "b", Time: stored, Data: message("b", "second").Data},
	}
	// Enough that a backend has begun to store them when the error comes.
	many := slices.Clone(items)
	for _, key := range numbers(0, 900) {
		many = append(many, store.Item{Type: store.RecordItem, Kind: kind, Key: key, Data: encode(machine{State: "s"}.record(key))})
	}
	errCut := errors.New("the file is cut short")
	f.is(p.Import(f.ctx, itemsOf(many, errCut)), errCut)
	hostile := store.Item{Type: store.DeadLetterItem, Kind: kind, Name: "a.>", Data: []byte("{}")}
	f.equal("a malformed item is refused", p.Import(f.ctx, itemsOf(append(slices.Clone(items), hostile), nil)) != nil, true)
	left, err := f.export(p)
	f.ok(err)
	f.equal("what failed imports left", len(left), 0)

	running := f.claim(f.open(), 0)
	f.ok(p.Import(f.ctx, itemsOf(items, nil)))
	f.is(receive(f, running.followed), store.ErrConflict)
	f.is(p.Import(f.ctx, itemsOf(items, nil)), store.ErrNotEmpty)

	h := f.claim(p, 0)
	deliveries := f.drain(h)
	f.equal("messages", texts(deliveries), []string{"first", "second"})
	f.equal("when one was stored", deliveries[0].Stored, stored)
	f.checkDue(h, map[string]machine{"a\xff": {Wake: 5, Tasks: true}})
	f.equal("found", keysOf(collect(f, p.Find(f.ctx, kind, store.Query{EnteredBefore: 4}))), []string{"1"})
	kinds, err := p.Kinds(f.ctx)
	f.ok(err)
	f.equal("kinds", kinds, []string{kind, "other"})

	exported, err := f.export(p)
	f.ok(err)
	f.equal("the export", describe(exported), describe(items))
}

// describe keeps the order of what must keep it, and rounds times, which a backend may.
func describe(items []store.Item) (all []string) {
	slices.SortStableFunc(items, func(a, b store.Item) int { return cmp.Or(cmp.Compare(a.Type, b.Type), cmp.Compare(a.Class, b.Class)) })
	for _, item := range items {
		var hours time.Duration
		if item.Time != 0 {
			hours = time.Until(time.Unix(0, item.Time)).Round(time.Hour)
		}
		all = append(all, fmt.Sprintf("%c %q %q %s %s %v %s\n", item.Type, item.Kind, item.Key, item.Class, item.Name, hours, item.Data))
	}
	return all
}

package memstore

import (
	"cmp"
	"context"
	"iter"
	"maps"
	"slices"

	"github.com/heddle-go/heddle/durable/internal/format"
	"github.com/heddle-go/heddle/durable/internal/store"
)

// list yields what collect, which runs with the DB locked, returns.
func list[T any](ctx context.Context, c *Conn, collect func() []T) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		var all []T
		if err := c.reading(ctx, func() { all = collect() }); err != nil {
			var none T
			yield(none, err)
			return
		}
		for _, v := range all {
			if !yield(v, nil) {
				return
			}
		}
	}
}

// Kinds implements [store.Catalog].
func (c *Conn) Kinds(ctx context.Context) (kinds []string, err error) {
	err = c.reading(ctx, func() { kinds = slices.Sorted(maps.Keys(c.db.kinds)) })
	return kinds, err
}

// machines returns, sorted, the keys that have one.
func (k *kind) machines() []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(k.records)), func(key string) bool { return k.records[key].summary.State == "" })
}

// Keys implements [store.Catalog].
func (c *Conn) Keys(ctx context.Context, kind string) iter.Seq2[string, error] {
	return list(ctx, c, func() []string { return c.db.view(kind).machines() })
}

// Find implements [store.Catalog].
func (c *Conn) Find(ctx context.Context, kind string, q store.Query) iter.Seq2[store.Found, error] {
	type candidate struct {
		store.Found
		group format.Group
	}
	candidates := list(ctx, c, func() (all []candidate) {
		for key, rec := range c.db.view(kind).records {
			place := store.Place{Entered: rec.summary.Entered, Digest: format.Digest(key)}
			tooLate := q.EnteredBefore != 0 && place.Entered >= q.EnteredBefore
			tooEarly := q.After != (store.Place{}) && place.Compare(q.After) <= 0
			if rec.summary.State != "" && !tooLate && !tooEarly {
				all = append(all, candidate{store.Found{Place: place, Data: rec.data}, rec.summary.Group})
			}
		}
		slices.SortFunc(all, func(a, b candidate) int { return a.Place.Compare(b.Place) })
		return all
	})
	return func(yield func(store.Found, error) bool) {
		for c, err := range candidates {
			if (err != nil || q.Match == nil || q.Match(c.group)) && !yield(c.Found, err) {
				return
			}
		}
	}
}

// Count implements [store.Catalog].
func (c *Conn) Count(ctx context.Context, kind string) (map[format.Group]int, error) {
	counts := map[format.Group]int{}
	err := c.reading(ctx, func() {
		for _, rec := range c.db.view(kind).records {
			if rec.summary.State != "" {
				counts[rec.summary.Group]++
			}
		}
	})
	return counts, err
}

// DeadLetters implements [store.Catalog].
func (c *Conn) DeadLetters(ctx context.Context, kind string) iter.Seq2[store.DeadLetter, error] {
	return list(ctx, c, func() []store.DeadLetter { return slices.Clone(c.db.view(kind).dead) })
}

// DeadLetter implements [store.Catalog].
func (c *Conn) DeadLetter(ctx context.Context, kind, id string) (data []byte, err error) {
	err = c.reading(ctx, func() {
		k := c.db.view(kind)
		if i := k.deadIndex(id); i >= 0 {
			data = k.dead[i].Data
		}
	})
	return data, err
}

// Backlog implements [store.Catalog].
func (c *Conn) Backlog(ctx context.Context, kind string) (messages int, oldest int64, err error) {
	err = c.reading(ctx, func() {
		for _, p := range c.db.view(kind).partitions {
			if len(p.inbox) > 0 && (messages == 0 || p.inbox[0].Stored < oldest) {
				oldest = p.inbox[0].Stored
			}
			messages += len(p.inbox)
		}
	})
	return messages, oldest, err
}

// Export implements [store.Archive].
func (c *Conn) Export(ctx context.Context, put func(store.Item) error) error {
	for item, err := range list(ctx, c, c.db.items) {
		if err != nil {
			return err
		}
		if err := put(item); err != nil {
			return err
		}
	}
	return nil
}

// items returns all that is stored. The caller holds the lock.
func (db *DB) items() (items []store.Item) {
	byName := func(a, b store.AttachmentName) int {
		return cmp.Or(cmp.Compare(a.Class, b.Class), cmp.Compare(a.Name, b.Name))
	}
	for _, name := range slices.Sorted(maps.Keys(db.kinds)) {
		k := db.kinds[name]
		for _, key := range slices.Sorted(maps.Keys(k.records)) {
			items = append(items, store.Item{Type: store.RecordItem, Kind: name, Key: key, Data: k.records[key].data})
		}
		for _, n := range slices.SortedFunc(maps.Keys(k.attachments), byName) {
			if a := k.attachments[n]; !db.hasExpired(a) {
				items = append(items, store.Item{Type: store.AttachmentItem, Kind: name, Class: n.Class, Name: n.Name, Time: a.Expires, Data: a.Data})
			}
		}
		for _, d := range k.dead {
			items = append(items, store.Item{Type: store.DeadLetterItem, Kind: name, Name: d.ID, Data: d.Data})
		}
		for _, p := range k.partitions {
			for _, m := range p.inbox {
				items = append(items, store.Item{Type: store.MessageItem, Kind: name, Key: m.key, Time: m.Stored, Data: m.Data})
			}
		}
	}
	return items
}

// Import implements [store.Archive].
func (c *Conn) Import(ctx context.Context, items iter.Seq2[store.Item, error]) error {
	var all []store.Item
	for item, err := range items {
		if err == nil {
			err = item.Check(Limit)
		}
		if err != nil {
			return err
		}
		all = append(all, item)
	}
	notices, err := c.load(ctx, all)
	for _, notify := range notices {
		notify()
	}
	return err
}

func (c *Conn) load(ctx context.Context, items []store.Item) (notices []func(), err error) {
	db := c.db
	db.mu.Lock()
	defer db.mu.Unlock()
	if _, err := c.begin(ctx, OpWrite); err != nil {
		return nil, err
	}
	if len(db.items()) > 0 {
		return nil, store.ErrNotEmpty
	}
	for _, name := range slices.Sorted(maps.Keys(db.kinds)) {
		for i := range db.kinds[name].partitions {
			db.setHolder(&db.kinds[name].partitions[i], "")
		}
	}
	for _, item := range items {
		switch k := db.kind(item.Kind); item.Type {
		case store.RecordItem:
			_, summary, _ := format.Summarize(item.Data) // Check has read it
			db.setRecord(k, item.Key, item.Data, summary)
			notices = append(notices, db.watchersOf(item.Kind, item.Key)...)
		case store.MessageItem:
			db.append(store.Message{Kind: item.Kind, Key: item.Key, Data: item.Data}, item.Time)
		case store.AttachmentItem:
			name := store.AttachmentName{Class: item.Class, Name: item.Name}
			k.attachments[name] = store.Attachment{AttachmentName: name, Data: item.Data, Expires: item.Time}
		case store.DeadLetterItem:
			k.dead = append(k.dead, store.DeadLetter{ID: item.Name, Data: item.Data})
		}
	}
	return notices, nil
}

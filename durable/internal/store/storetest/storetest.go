// Package storetest is the contract of [store.Backend], as tests that each backend runs.
package storetest

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/heddle-go/heddle/durable/internal/format"
	"github.com/heddle-go/heddle/durable/internal/store"
)

// A Namespace is one that is empty, and that no other test uses.
type Namespace struct {
	Config store.Config // its Partitions are left to the tests

	// Open is called once for each process that a test pretends to have, or only once
	// if the backend is exclusive.
	Open store.Opener

	// Disturb makes operations fail at random until stop is called, some before and
	// some after they have had their effect. It may be nil.
	Disturb func() (stop func())
}

// Run runs the contract's tests in parallel, each on namespaces of its own.
func Run(t *testing.T, newNamespace func(t *testing.T) Namespace) {
	for _, test := range []struct {
		name string
		run  func(*fixture)
	}{
		{"ARecordIsReplacedOnlyByWhoReadIt", testRecords},
		{"AnyKeyAndTheLargestValuesAreStored", testExtremes},
		{"ALaterClaimFencesOutAnEarlier", testFencing},
		{"OneWriteDoesNotFailTheOthers", testIndependence},
		{"MessagesComeInOrderUntilTheyAreConsumed", testInbox},
		{"CaughtUpCoversWhatOthersStored", testCaughtUp},
		{"AttachmentsAreReplacedAndRemoved", testAttachments},
		{"ADeadLetterIsDiscardedOnce", testDeadLetters},
		{"TheIndexAgreesWithTheRecords", testIndex},
		{"RepliesHeartbeatsAndWatchesCrossProcesses", testNetwork},
		{"AnExportIsOneMoment", testExport},
		{"AnImportIsWholeOrNothing", testImport},
		{"ErrorsLoseAndRepeatNothing", testDisturbance},
	} {
		t.Run(test.name, func(t *testing.T) {
			t.Parallel()
			test.run(newFixture(t, newNamespace, 1))
		})
	}
}

// patience bounds waits that only a bug should exhaust.
const patience = 60 * time.Second

const kind = "a kind.*"

// A fixture is a test with one namespace.
type fixture struct {
	*testing.T
	ctx          context.Context
	newNamespace func(*testing.T) Namespace
	namespace    Namespace
	main         *process
}

// A process is one open backend.
type process struct {
	store.Backend
	replies chan format.Reply
}

func newFixture(t *testing.T, newNamespace func(*testing.T) Namespace, partitions int) *fixture {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	t.Cleanup(cancel)
	f := &fixture{T: t, ctx: ctx, newNamespace: newNamespace, namespace: newNamespace(t)}
	f.namespace.Config.Partitions = partitions
	f.main = f.open()
	return f
}

// open returns another process, or the only one that an exclusive backend can have.
func (f *fixture) open() *process {
	f.Helper()
	if f.main != nil && f.main.Info().Exclusive {
		return f.main
	}
	life, end := context.WithCancelCause(context.Background())
	p := &process{replies: make(chan format.Reply, 100)}
	env := store.Env{Life: life, Fail: end, Log: slog.New(slog.DiscardHandler), OnReply: func(r format.Reply) {
		select {
		case p.replies <- r:
		default:
		}
	}}
	var err error
	p.Backend, err = f.namespace.Open(f.ctx, f.namespace.Config, env)
	if err != nil {
		end(err)
		f.Fatal(err)
	}
	f.Cleanup(func() {
		end(nil)
		p.Close()
	})
	return p
}

func (f *fixture) ok(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

func (f *fixture) is(err, want error) {
	f.Helper()
	if !errors.Is(err, want) {
		f.Fatalf("got error %v, want %v", err, want)
	}
}

// equal compares values as they print.
func (f *fixture) equal(what string, got, want any) {
	f.Helper()
	if g, w := fmt.Sprint(got), fmt.Sprint(want); g != w {
		f.Fatalf("%s: got %.400s, want %.400s", what, g, w)
	}
}

func receive[T any](f *fixture, c <-chan T) T {
	f.Helper()
	select {
	case v := <-c:
		return v
	case <-f.ctx.Done():
		f.Fatal("gave up waiting")
		panic("unreachable")
	}
}

func collect[T any](f *fixture, seq func(func(T, error) bool)) (all []T) {
	f.Helper()
	for v, err := range seq {
		f.ok(err)
		all = append(all, v)
	}
	return all
}

// A holder is a claim that is being followed.
type holder struct {
	store.Claim
	process  *process
	inbox    chan store.Delivery
	followed chan error // what Follow returned
	stop     func(orderly bool)
}

// claim takes a partition, from whoever has it.
func (f *fixture) claim(p *process, partition int) *holder {
	f.Helper()
	h, err := f.tryClaim(p, partition)
	f.ok(err)
	return h
}

func (f *fixture) tryClaim(p *process, partition int) (*holder, error) {
	last, err := p.Holder(f.ctx, kind, partition)
	if err != nil {
		return nil, err
	}
	claim, err := p.Claim(f.ctx, kind, partition, "host", last)
	if err != nil {
		return nil, err
	}
	h := &holder{Claim: claim, process: p, inbox: make(chan store.Delivery, 4096), followed: make(chan error, 1)}
	ctx, cancel := context.WithCancel(f.ctx)
	var following sync.WaitGroup
	following.Go(func() {
		h.followed <- claim.Follow(ctx, func(deliveries []store.Delivery) {
			for _, d := range deliveries {
				select {
				case h.inbox <- d:
				case <-ctx.Done():
				}
			}
		})
	})
	var once sync.Once
	h.stop = func(orderly bool) {
		once.Do(func() {
			cancel()
			following.Wait()
			if orderly {
				claim.Release(f.ctx)
			} else {
				claim.Release(ctx)
			}
		})
	}
	f.Cleanup(func() { h.stop(false) })
	return h, nil
}

// drain returns what has been stored and not yet received.
func (f *fixture) drain(h *holder) (deliveries []store.Delivery) {
	f.Helper()
	if !h.process.Info().Exclusive {
		f.ok(h.process.Poll(f.ctx, []store.Claim{h.Claim}))
	}
	f.ok(h.CaughtUp(f.ctx))
	for len(h.inbox) > 0 {
		deliveries = append(deliveries, <-h.inbox)
	}
	return deliveries
}

// A machine is what the tests put in a record.
type machine struct {
	State   string // "" for a record with no machine
	Data    string
	Entered int64
	Wake    int64
	Tasks   bool
}

func (m machine) record(key string) *format.Record {
	r := &format.Record{Stamp: format.Now, Key: []byte(key), Wake: m.Wake}
	if m.State != "" {
		r.State, r.Data, r.Entered = encode(m.State), encode(m.Data), m.Entered
		if m.Tasks {
			r.Tasks = []format.Task{{ID: "task"}}
		} else if m.Entered%5 == 4 { // so that every field of a Group varies
			r.Version, r.Parents, r.Final, r.Retain = 2, []byte(`["parent"]`), true, int64(time.Hour)
		}
	}
	return r
}

func encode(v any) []byte {
	data, err := json.Marshal(v)
	if err != nil {
		panic(err)
	}
	return data
}

// dataOf returns the Data of the machine in a record, or "" if there is none.
func dataOf(record []byte) (data string) {
	r, _ := format.Decode[format.Record](record)
	_ = json.Unmarshal(r.Data, &data)
	return data
}

func (f *fixture) read(p *process, claim store.Claim, key string) *store.Read {
	r := &store.Read{Kind: kind, Key: key, Claim: claim}
	p.Read(f.ctx, []*store.Read{r})
	return r
}

// data returns the Data of the key's machine.
func (f *fixture) data(p *process, key string) string {
	f.Helper()
	r := f.read(p, nil, key)
	f.ok(r.Err)
	return dataOf(r.Data)
}

// replacing returns the Write that replaces what r read with m.
func replacing(r *store.Read, m machine) *store.Write {
	w := &store.Write{Claim: r.Claim, Kind: kind, Key: r.Key, Prev: r.Tag}
	if r.Data != nil {
		_, w.Was, _ = format.Summarize(r.Data)
	}
	rec := m.record(r.Key)
	w.Record, w.Summary = encode(rec), rec.Summary()
	return w
}

// update is replacing, after a read.
func (f *fixture) update(h *holder, key string, m machine) *store.Write {
	f.Helper()
	r := f.read(h.process, h.Claim, key)
	f.ok(r.Err)
	return replacing(r, m)
}

func (f *fixture) write(p *process, w *store.Write) error {
	p.Write(f.ctx, []*store.Write{w})
	return w.Err
}

// message returns one whose event is named text.
func message(key, text string) store.Message {
	return store.Message{Kind: kind, Key: key, Data: encode(format.Message{Key: []byte(key), Event: format.Event{Name: text}})}
}

func sending(messages ...store.Message) *store.Write { return &store.Write{Messages: messages} }

// textOf is the inverse of message.
func textOf(data []byte) (key, text string) {
	m, _ := format.Decode[format.Message](data)
	return string(m.Key), m.Name
}

func texts(deliveries []store.Delivery) (all []string) {
	for _, d := range deliveries {
		_, text := textOf(d.Data)
		all = append(all, text)
	}
	return all
}

func numbers(from, to int) (all []string) {
	for n := from; n < to; n++ {
		all = append(all, strconv.Itoa(n))
	}
	return all
}

package deep_test

import (
	"bytes"
	"container/list"
	"errors"
	"flag"
	"fmt"
	"io"
	"log/slog"
	"math/big"
	"net/netip"
	"os"
	"reflect"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/heddle-go/heddle/internal/value/deep"
	"github.com/heddle-go/heddle/machine"
)

func init() { _ = flag.Set("rapid.seed", "1") } // unless the command line gives another

func encode[T any](t rapid.TB, c *deep.Codec, v *T) []byte {
	t.Helper()
	b, err := deep.Append(c, nil, v)
	if err != nil {
		t.Fatal(err)
	}
	return b
}

// clone copies *v, and checks that the copy is equal to it, in any order of maps.
func clone[T any](t rapid.TB, v *T) *T {
	t.Helper()
	var c deep.Codec
	b := encode(t, &c, v)
	for range 8 {
		if v = deep.Decode[T](&c, b); !bytes.Equal(encode(t, &c, v), b) {
			t.Fatalf("a copy differs from the original: %s", deep.Format(v))
		}
	}
	return v
}

type mixed struct {
	b     bool
	i8    int8
	u16   uint16
	i32   int32
	u64   uint64
	s     string
	bytes []byte
	array [2]string
	set   map[int8]struct{}
	index map[string][]int
	ptr   *int
	any   any
	byAny map[any]bool
}

func drawMixed(t *rapid.T) *mixed {
	small := rapid.IntRange(-1, 1)
	word := rapid.SampledFrom([]string{"", "a", "ab"})
	dynamic := rapid.SampledFrom([]any{nil, 0, int8(0), "", [1]int{}, struct{}{}})
	return &mixed{
		rapid.Bool().Draw(t, ""), rapid.Int8().Draw(t, ""), rapid.Uint16().Draw(t, ""), rapid.Int32().Draw(t, ""), rapid.Uint64().Draw(t, ""),
		word.Draw(t, ""), rapid.SliceOf(rapid.Byte()).Draw(t, ""), [2]string{word.Draw(t, ""), word.Draw(t, "")},
		rapid.MapOf(rapid.Int8(), rapid.Just(struct{}{})).Draw(t, ""), rapid.MapOf(word, rapid.SliceOf(small)).Draw(t, ""),
		rapid.Ptr(small, true).Draw(t, ""), dynamic.Draw(t, ""), rapid.MapOf(dynamic, rapid.Bool()).Draw(t, ""),
	}
}

func TestEncodingsAreEqualJustWhenValuesAre(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		a, other := drawMixed(t), drawMixed(t)
		b := clone(t, a)
		if !reflect.DeepEqual(a, b) {
			t.Fatalf("copied %+v as %+v", a, b)
		}
		rapid.SampledFrom([]func(){
			func() { b.array = other.array }, func() { b.index = other.index }, func() { b.ptr = other.ptr },
			func() { b.any = other.any }, func() { b.byAny = other.byAny }, func() { b.s, b.bytes = other.s, other.bytes },
		}).Draw(t, "change")()
		var c deep.Codec
		if same := bytes.Equal(encode(t, &c, a), encode(t, &c, b)); same != reflect.DeepEqual(a, b) {
			t.Fatalf("%+v and %+v: equal encodings is %v", a, b, same)
		}
	})
}

func TestACopySharesNoMemory(t *testing.T) {
	type data struct {
		m map[string]*[]int
		v any
	}
	make := func() *data { return &data{map[string]*[]int{"a": {1}}, &[]int{2}} }
	a := make()
	b := clone(t, a)
	(*b.m["a"])[0], b.m["b"], (*b.v.(*[]int))[0] = 9, nil, 9
	if !reflect.DeepEqual(a, make()) {
		t.Errorf("the original became %s", deep.Format(a))
	}
}

func TestACopyKeepsTheShape(t *testing.T) {
	type item struct{ _, m int }
	type data struct {
		early       *int
		items       []item
		left, right []int
		current     *item
		own         *item
		first       item
		m1, m2      map[int]int
		self        *data
	}
	a := &data{items: make([]item, 3), m1: map[int]int{}}
	both := []int{1, 2, 3, 4}
	a.early, a.current, a.own, a.m2, a.self = &a.items[2].m, &a.items[1], &a.first, a.m1, a
	a.left, a.right = both[:3], both[2:]
	b := clone(t, a)
	b.m1[1] = 1
	if b.early != &b.items[2].m || b.current != &b.items[1] || b.own != &b.first || b.self != b ||
		&b.left[2] != &b.right[0] || b.right[1] != 4 || len(b.m2) != 1 || len(a.m2) != 0 {
		t.Errorf("copy: %+v", b)
	}
}

func TestAGraphInMapsOfPointersHasOneEncoding(t *testing.T) {
	type vertex struct {
		name  int
		edges map[*vertex]bool
	}
	all := map[*vertex]bool{}
	for i := range 12 {
		all[&vertex{name: i, edges: map[*vertex]bool{}}] = true
	}
	for v := range all {
		for w := range all {
			v.edges[w] = v.name < w.name
		}
	}
	b := *clone(t, &all)
	for v := range b {
		for w, up := range v.edges {
			if !b[w] || all[w] || up != (v.name < w.name) {
				t.Fatalf("the edge from %d to %d is wrong", v.name, w.name)
			}
		}
	}
}

func TestTypesOfTheStandardLibraryWorkWhenCopied(t *testing.T) {
	type data struct {
		mu    sync.Mutex
		queue *list.List
		text  strings.Builder
		big   *big.Int
		last  atomic.Pointer[int]
		zero  time.Time
		when  time.Time
		addr  netip.Addr
		typ   reflect.Type
	}
	when := time.Date(2020, 1, 2, 3, 4, 5, 6, time.FixedZone("here", 3600))
	a := &data{queue: list.New(), big: big.NewInt(7), when: when, addr: netip.MustParseAddr("::1"), typ: reflect.TypeFor[int]()}
	for i := range 40 {
		a.queue.PushBack(i)
	}
	a.text.WriteString("a")
	a.last.Store(new(1))
	b := clone(t, a)
	b.mu.Lock()
	defer b.mu.Unlock()
	b.queue.Remove(b.queue.Front())
	b.text.WriteString("b")
	*b.last.Load() += 1
	got := fmt.Sprintln(a.queue.Len(), b.queue.Len(), b.queue.Front().Value, b.text.String(), b.big, *a.last.Load(), *b.last.Load())
	if got != "40 39 1 ab 7 1 2\n" || b.zero != a.zero || b.when != a.when || b.addr != a.addr || b.typ != a.typ {
		t.Errorf("copy: %s%v %v", got, b.when, b.addr)
	}
}

func TestLogAttributesAreCopiedWhole(t *testing.T) {
	a := slog.NewRecord(time.Time{}, slog.LevelInfo, "", 0)
	a.Add("path", "/index.html", "size", 3, slog.Group("peer", "host", "a", "since", time.Unix(1, 0).UTC(), "err", io.EOF))
	b := *clone(t, new(&a))
	attrs := func(r *slog.Record) string { return fmt.Sprint(slices.Collect(r.Attrs)) }
	if b == &a || attrs(b) != attrs(&a) {
		t.Errorf("copy: %q", attrs(b))
	}
}

type cyclicError struct{ self error }

func (*cyclicError) Error() string { return "cyclic" }

type hookedError struct{ hook func() }

func (*hookedError) Error() string { return "hooked" }

func TestTwiceTellsSentinelsFromErrorsMadeAfresh(t *testing.T) {
	first, second, hooked := errors.New("a"), errors.New("a"), error(&hookedError{func() {}})
	var c deep.Codec
	sift := func(made func() error) (b []byte) {
		var err *deep.Error
		if c.Twice(func() { b, err = deep.Append(&c, nil, new(made())) }); err != nil {
			t.Fatal(err)
		}
		return b
	}
	var seen []string
	for i, made := range []func() error{
		func() error { return errors.New("a") },
		func() error { return errors.Join(errors.New("a")) },
		func() error { return first },
		func() error { return errors.Join(second) },
		func() error { return errors.Join(first) },
		func() error { return second },
		func() error { return hooked },
		func() error { e := new(cyclicError); e.self = errors.Join(e); return e },
	} {
		b := sift(made)
		copied := func() error { return *deep.Decode[error](&c, b) }
		if !bytes.Equal(b, sift(made)) || !bytes.Equal(b, sift(copied)) || slices.Contains(seen, string(b)) {
			t.Errorf("error %d is %q, after %q", i, b, seen)
		}
		seen = append(seen, string(b))
	}
}

func TestHandlesKeepTheirIdentity(t *testing.T) {
	type data struct {
		err, wrapped error
		log          *slog.Logger
		name         machine.Ref[int]
		adapted      machine.Ref[string]
		reply        machine.Reply[int]
		hook         func() int `machinetest:"shared"`
		config       *int       `machinetest:"shared"`
	}
	name := machine.NewName[int]("n")
	reply, _ := machine.NewReply[int]()
	a := &data{io.EOF, fmt.Errorf("x: %w", io.EOF), slog.Default(), name,
		machine.Adapt(name, func(s string) int { return len(s) }), reply, func() int { return 3 }, new(1)}
	b := clone(t, a)
	if b.err != io.EOF || !errors.Is(b.wrapped, io.EOF) || b.log != a.log || b.name != a.name ||
		b.adapted != a.adapted || b.reply != a.reply || b.hook() != 3 || b.config != a.config {
		t.Errorf("copy: %+v", b)
	}
}

func TestErrorsCompareByContentUnlessPinned(t *testing.T) {
	for _, pin := range []bool{false, true} {
		c := deep.Codec{Pin: pin}
		a, b, other := encode(t, &c, new(errors.New("a"))), encode(t, &c, new(errors.New("a"))), encode(t, &c, new(errors.New("b")))
		if bytes.Equal(a, b) == pin || bytes.Equal(a, other) {
			t.Errorf("Pin is %v: %v, %v and %v", pin, a, b, other)
		}
	}
}

func TestWhatCannotBeCopiedIsNamed(t *testing.T) {
	type conn struct {
		done chan int
		hook func()
	}
	type data struct {
		conns  []conn
		byName map[string]*conn
		v      any
		file   *os.File
		timer  *time.Timer
	}
	timer := time.AfterFunc(time.Hour, func() {})
	timer.Stop()
	for want, v := range map[string]data{
		"conns[1].done, of type chan int": {conns: []conn{{}, {done: make(chan int)}}},
		"byName[a].hook, of type func()":  {byName: map[string]*conn{"a": {hook: func() {}}, "b": {}}},
		"v.hook":                          {v: conn{hook: func() {}}},
		"timer, of type time.Timer":       {timer: timer},
		"file.":                           {file: os.Stdin},
	} {
		if _, err := deep.Copy(v); err == nil || !strings.Contains(err.Error(), "copy "+want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestFormatIsOneStableLine(t *testing.T) {
	type level int
	type ring struct{ next *ring }
	type event struct {
		p     *int
		m     map[string]level
		v     any
		d     time.Duration
		err   error
		reply machine.Reply[int]
	}
	reply, _ := machine.NewReply[int]()
	loop := new(ring)
	loop.next = loop
	for want, v := range map[string]any{
		`&event{p: &1, m: {"a": 1, "b": 2}, v: level(3), d: 1s, err: EOF, reply: Reply}`: &event{
			new(1), map[string]level{"b": 2, "a": 1}, level(3), time.Second, io.EOF, reply},
		"go":     "go",
		`"a\nb"`: "a\nb",
		"nil":    nil,
		"7":      big.NewInt(7),
		"&ring{next: &{next: &{next: &{next: &...}}}}": loop,
	} {
		if got := deep.Format(v); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
	if got := deep.Format(make([]int, 1e5)); len(got) > 1100 {
		t.Errorf("a long slice took %d bytes", len(got))
	}
}

func TestFormatDoesBoundedWorkOnAnyValue(t *testing.T) {
	wide, huge := map[int]any{}, map[int]int{}
	for i := range 1000 {
		wide[i] = wide
	}
	for i := range 10_000 {
		huge[i] = i
	}
	list := make([]any, 1000)
	for i := range list {
		list[i] = list
	}
	long := strings.Repeat("x", 1<<20)
	for name, v := range map[string]any{"wide": wide, "huge": huge, "list": list, "long": long, "error": errors.New(long)} {
		got := deep.Format(v)
		if len(got) > 2500 || got != deep.Format(v) {
			t.Errorf("%s: %d bytes, or not the same twice: %.100s", name, len(got), got)
		}
	}
}

func TestThePathToAnUncopyablePartIsBounded(t *testing.T) {
	type link struct {
		next *link
		hook func()
	}
	head := &link{hook: func() {}}
	for range 5000 {
		head = &link{next: head}
	}
	_, err := deep.Copy(head)
	if err == nil || len(err.Path) > 400 || !strings.HasSuffix(err.Path, ".next.hook") {
		t.Errorf("got %v", err)
	}
}

func TestAFingerprintCoversWhatFollowsAnUncopyablePart(t *testing.T) {
	type data struct {
		hook func()
		file *os.File
		done chan int
		n    int
	}
	var c deep.Codec
	v := &data{hook: func() {}, file: os.Stdin, done: make(chan int, 1)}
	var seen []string
	for i, change := range []func(){func() {}, func() { v.n++ }, func() { v.done <- 1 }, func() { close(v.done) }, func() { v.hook = nil }} {
		change()
		got := c.Fingerprint(v)
		if slices.Contains(seen, got) || got != new(deep.Codec).Fingerprint(v) {
			t.Errorf("change %d went unnoticed, or depends on the Codec", i)
		}
		seen = append(seen, got)
	}
}

// The codec reads the runtime's representation of a channel, which no document promises.
func TestChannelsAreLaidOutAsExpected(t *testing.T) {
	type data struct {
		in   chan<- string
		out  <-chan string
		done []chan struct{} `machinetest:"copy"`
	}
	ch := make(chan string, 3)
	deep.AllowChan(ch)
	ch <- "taken"
	ch <- "taken"
	<-ch
	<-ch
	ch <- "first" // the values wrap around the end of the buffer
	ch <- "second"
	a := &data{ch, ch, []chan struct{}{make(chan struct{}), make(chan struct{})}}
	close(a.done[1])

	b := clone(t, a)
	b.in <- "third"
	close(b.in)
	closed := clone(t, &struct {
		out <-chan string `machinetest:"copy"`
	}{b.out})
	var got []string
	for v := range closed.out {
		got = append(got, v)
	}
	if !slices.Equal(got, []string{"first", "second", "third"}) || cap(b.out) != 3 || len(ch) != 2 {
		t.Errorf("the copy held %q, and the original holds %d values", got, len(ch))
	}
	close(b.done[0]) // it would panic if the copy were closed
	<-b.done[1]

	timer := time.NewTimer(time.Hour)
	defer timer.Stop()
	_, err := deep.Copy(struct {
		c <-chan time.Time `machinetest:"copy"`
	}{timer.C})
	if err == nil {
		t.Error("a timer's channel was copied")
	}
}

func TestSharedMemoryIsNotCopied(t *testing.T) {
	type config struct {
		limits [2]int
		names  map[string]int
	}
	type data struct {
		limit *int
		names map[string]int
		own   *int
	}
	cfg := &config{names: map[string]int{}}
	var c deep.Codec
	c.Shared = c.MemoryOf(cfg)
	a := &data{&cfg.limits[1], cfg.names, new(1)}
	b := deep.Decode[data](&c, encode(t, &c, a))
	b.names["x"] = 1
	if b.limit != a.limit || len(cfg.names) != 1 || b.own == a.own {
		t.Errorf("copy: %+v", b)
	}
	var none deep.Memory
	if !c.MemoryOf(a).Overlaps(c.Shared, none) || c.MemoryOf(a.own).Overlaps(c.Shared, none) || c.MemoryOf(a).Overlaps(c.Shared, c.Shared) {
		t.Error("Overlaps is wrong")
	}
}

func TestSetsOfPointersToEqualValuesHaveOneEncoding(t *testing.T) {
	type job struct{ after *job }
	type sets struct{ all, running, failed map[*job]bool }
	a, b, c, d := new(job), new(job), new(job), new(job)
	for range 10 {
		clone(t, &sets{map[*job]bool{a: true, b: true, c: true, d: true}, map[*job]bool{a: true, b: true}, map[*job]bool{b: true, c: true}})
		clone(t, &sets{all: map[*job]bool{a: true, b: true, {after: a}: true, {after: b}: true}})
	}
}

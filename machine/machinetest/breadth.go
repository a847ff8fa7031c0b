package machinetest

import (
	"runtime"
	"sync"
)

// How a breadth-first search uses every core and still has one result:
//
//  1. Configurations are numbered as found, so the queue is a range of numbers.
//     The caller's goroutine cuts it into batches, each with a snapshot of the space.
//  2. Any goroutine expands a batch: it makes each move whose step is remembered,
//     and keeps the results that its snapshot has not seen. That is most of the work.
//  3. The caller's goroutine commits batches in order. It expands what needed a
//     new step, and numbers and checks what is new.
//
// A stale snapshot only leaves more for step 3, so timing changes nothing.
//
// With one machine every step is new. What step 2 does then is to make the copies
// that the callbacks of step 3 will run on.

const (
	batchSize  = 256     // configurations, or with one machine, moves
	maxCopies  = 1 << 16 // bytes, encoded, in a batch
	maxHelpers = 15
)

type batch struct {
	space       // a snapshot
	first, last uint32
	done        chan struct{} // gets a token when a helper has expanded it

	moves      []int // by configuration: how many it has, or -1 if it needs a new step
	successors []successor
	keys       []byte

	copier func(local uint32) (any, int) // set if there is one machine
	copies [][]any                       // by configuration

	c, next config // scratch
	menu    []move
}

type successor struct {
	arrival
	node       int
	crash      bool
	step       step
	start, end int // of its key
	tuple      int
}

func (b *batch) reset() { b.moves, b.successors, b.keys = b.moves[:0], b.successors[:0], b.keys[:0] }

// expandAll is step 2.
func (b *batch) expandAll() {
	b.copies = b.copies[:0]
	for id, room := b.first, maxCopies; id < b.last; id++ {
		b.moves = append(b.moves, b.expand(&b.space, id, nil))
		var copies []any
		for b.copier != nil && len(copies) < len(b.menu) && room > 0 {
			f, size := b.copier(b.c.locals[0])
			copies, room = append(copies, f), room-size
		}
		b.copies = append(b.copies, copies)
	}
}

// expand adds the successors of a configuration that may be of interest, and
// returns the number of its moves. With no take, it gives up at a new step.
func (b *batch) expand(s *space, id uint32, take func(*config, move, arrival) step) int {
	s.unpack(&b.c, s.seen.Key(id))
	b.menu = s.moves(b.menu[:0], &b.c)
	before, holds := len(b.successors), s.holds(&b.c) // then every edge is of interest
	for i, m := range b.menu {
		by := arrival{id, uint32(i)}
		st, ok := s.recall(&b.c, m)
		if !ok && take == nil {
			b.successors = b.successors[:before]
			return -1
		} else if !ok {
			st = take(&b.c, m, by)
		}
		start, tuple := len(b.keys), 0
		if st.failure == 0 {
			s.apply(&b.next, &b.c, m, st)
			if b.keys, tuple = b.next.pack(b.keys); !holds && s.settled(b.keys[start:], tuple) {
				b.keys = b.keys[:start]
				continue
			}
		}
		b.successors = append(b.successors, successor{by, m.node, m.kind == Crash, st, start, len(b.keys), tuple})
	}
	return len(b.menu)
}

// settled reports whether a configuration has been seen, or is known to be outside.
func (s *space) settled(key []byte, tuple int) bool {
	if _, ok := s.seen.Find(key); ok {
		return true
	}
	id, ok := s.tuples.Find(key[:tuple])
	return ok && s.verdicts[id] == outside
}

// A crew is the goroutines that help with step 2. They start when there is a
// whole batch for them.
type crew struct {
	size    int
	todo    chan *batch
	started bool
	wg      sync.WaitGroup
}

func (c *crew) offer(b *batch, whole bool) {
	if c.todo <- b; !c.started && whole {
		c.started = true
		for range c.size {
			c.wg.Go(func() {
				for b := range c.todo {
					b.expandAll()
					b.done <- struct{}{}
				}
			})
		}
	}
}

// await expands batches itself until b is done.
func (c *crew) await(b *batch) {
	for len(b.done) == 0 {
		select {
		case <-b.done:
			return
		case other := <-c.todo:
			other.expandAll()
			other.done <- struct{}{}
		}
	}
	<-b.done
}

// A frontier is how far step 3 has got.
type frontier struct {
	depth   int
	moves   int    // of the latest configuration
	levelTo uint32 // the first configuration that is deeper
	own     batch  // for what needed a new step
}

func (x *search[S, D, E]) breadthFirst() {
	helpers := min(runtime.GOMAXPROCS(0)-1, maxHelpers)
	window := 1 + 16*helpers
	if x.nodes == 1 {
		helpers = min(helpers, 1) // it is enough to keep up
		window = 1 + 4*helpers
	}
	crew := crew{size: helpers, todo: make(chan *batch, window)}
	defer crew.wg.Wait()
	defer close(crew.todo)

	var queue, spare []*batch
	f := frontier{levelTo: 1}
	for next := uint32(0); !x.over; {
		for len(queue) < window {
			size, left := uint32(batchSize), uint32(x.seen.Len())-next
			if x.nodes == 1 {
				size = uint32(max(1, batchSize/max(1, f.moves)))
			}
			if left == 0 || left < size && len(queue) > 0 {
				break
			}
			if len(spare) == 0 {
				spare = append(spare, &batch{done: make(chan struct{}, 1)})
			}
			b := spare[len(spare)-1]
			b.reset()
			b.space, b.first, b.last, b.copier = x.space, next, next+min(left, size), nil
			if x.nodes == 1 && helpers > 0 && left >= size {
				b.copier = x.copier()
			}
			next, queue, spare = b.last, append(queue, b), spare[:len(spare)-1]
			crew.offer(b, left >= size)
		}
		if len(queue) == 0 {
			return
		}
		b := queue[0]
		crew.await(b)
		x.commit(b, &f)
		queue, spare = queue[1:], append(spare, b)
	}
}

// commit is step 3.
func (x *search[S, D, E]) commit(b *batch, f *frontier) {
	rest := b.successors
	for id := b.first; id < b.last && !x.over; id++ {
		if id == f.levelTo {
			f.depth, f.levelTo = f.depth+1, uint32(x.seen.Len())
		}
		n := 0
		for n < len(rest) && rest[n].parent == id {
			n++
		}
		successors, keys, moves := rest[:n], b.keys, b.moves[id-b.first]
		rest = rest[n:]

		// At a bound, moves are made only to see whether it cuts anything off.
		x.unpack(&x.c, x.seen.Key(id))
		bound := x.boundAt(&x.c, f.depth)
		if x.beyond = bound != ""; moves < 0 {
			f.own.reset()
			x.copied, x.copies = x.c.locals[0], b.copies[id-b.first]
			moves = f.own.expand(&x.space, id, x.takeAudited)
			f.moves = moves
			successors, keys = f.own.successors, f.own.keys
		}
		if bound != "" {
			x.probe(successors, keys, bound, f.depth == x.sys.Depth)
			if x.report.Cut != "" {
				continue
			}
		}
		x.starved.open(&x.space, id, &x.c)
		for i := 0; i < len(successors) && !x.over; i++ {
			x.visit(&successors[i], keys, f.depth+1)
		}
		if x.over {
			x.starved.abandon()
		}
		x.count(moves)
	}
}

func (x *search[S, D, E]) boundAt(c *config, depth int) string {
	switch {
	case x.sys.Depth > 0 && depth == x.sys.Depth:
		return "Depth"
	case x.sys.Depth == 0 && x.sys.MaxStates == 0 && x.crowded(c):
		return "1,000 events postponed or in flight (set Depth or MaxStates)"
	}
	return ""
}

func (x *search[S, D, E]) takeAudited(c *config, m move, by arrival) step {
	before := x.effort
	st := x.take(c, m)
	if len(x.audits) < maxAudits && x.effort-before < eager && !x.beyond {
		x.audits = append(x.audits, audit{by, m.node, c.locals[m.node], m.input, st})
	}
	return st
}

// probe notes a cut if any successor would have been new. If last is set, there
// is then nothing more to learn.
func (x *search[S, D, E]) probe(successors []successor, keys []byte, bound string, last bool) {
	for _, s := range successors {
		if key := keys[s.start:s.end]; s.step.failure == 0 {
			if x.settled(key, s.tuple) {
				continue
			}
			if v, _ := x.judge(key, s.tuple, &x.next); v == outside {
				continue
			}
		}
		x.cut(bound)
		x.over = last
		return
	}
}

func (x *search[S, D, E]) visit(s *successor, keys []byte, depth int) {
	if s.step.failure != 0 {
		x.fail(x.failures[s.step.failure], x.routeThrough(s.arrival))
		return
	}
	key := keys[s.start:s.end]
	id, ok := x.seen.Find(key)
	if !ok {
		bound := x.full()
		x.beyond = x.beyond || bound != ""
		v, err := x.judge(key, s.tuple, &x.next)
		switch {
		case v == outside:
			x.starved.edge(&x.space, s, nowhere)
			return
		case bound != "":
			x.cut(bound)
			x.over = true
			return
		}
		if id, x.report.Depth = x.add(key, s.arrival), depth; err != nil {
			x.fail(err, x.routeTo(id))
		}
	}
	x.starved.edge(&x.space, s, id)
}

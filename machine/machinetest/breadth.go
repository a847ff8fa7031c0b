package machinetest

import (
	"runtime"
	"sync"
)

// A breadth-first search uses every core, and still has one result:
//
//  1. Configurations are numbered as they are found, so the queue is a range of
//     numbers. The caller's goroutine cuts it into batches, each with a snapshot
//     of the space.
//  2. Any goroutine expands a batch: it makes each move whose step is remembered,
//     and keeps the results that its snapshot has not seen. That is most of the work.
//  3. The caller's goroutine commits the batches in order. It expands what needed
//     the user's code, and numbers and checks what is new.
//
// A stale snapshot only leaves more for step 3, so timing changes nothing.
//
// With one machine, every step is new. Step 2 then makes the copies of the data
// that the callbacks of step 3 will run on.

const (
	batchSize     = 256     // configurations or, with one machine, moves
	maxCopyBytes  = 1 << 16 // encoded, in one batch
	maxGoroutines = 15      // beside the caller's
)

// A batch is a range of configurations to expand. It belongs to one goroutine at
// a time: the caller's, then whichever takes it from pool.todo, and the caller's
// again once done has a token.
type batch struct {
	space              // a snapshot
	first, last uint32 // last is not included
	done        chan struct{}

	moveCounts []int // by configuration; unexpanded if it was left to step 3
	successors []successor
	keys       []byte // of the successors, end to end

	copier func(local uint32) (copied any, size int) // nil unless there is one machine
	copies [][]any                                   // by configuration

	// Scratch.
	c, next config
	menu    []move
}

const unexpanded = -1

// A successor is where a move leads.
type successor struct {
	arrival
	kind       MoveKind
	node       int
	step       step
	start, end int // of its key in batch.keys; equal if the step failed
	tupleLen   int
}

// A stepSource runs the user's code for a batch. Only step 3 has one.
type stepSource interface {
	newStep(c *config, m move, by arrival) step
	variations(dst []variation, c *config, m move, st step) []variation
	numberVariation(m move) (ordinal uint32)
}

func (b *batch) reset() {
	b.moveCounts, b.successors, b.keys = b.moveCounts[:0], b.successors[:0], b.keys[:0]
}

// expandAll is step 2.
func (b *batch) expandAll() {
	b.copies = b.copies[:0]
	room := maxCopyBytes
	for id := b.first; id < b.last; id++ {
		b.moveCounts = append(b.moveCounts, b.expand(&b.space, id, nil))
		var copies []any
		for b.copier != nil && len(copies) < len(b.menu) && room > 0 {
			copied, size := b.copier(b.c.locals[0])
			copies = append(copies, copied)
			room -= size
		}
		b.copies = append(b.copies, copies)
	}
	b.done <- struct{}{}
}

// expand adds the successors of a configuration that may be of interest, and
// returns the number of its moves. If it needs a source and has none, it adds
// nothing and returns unexpanded.
func (b *batch) expand(s *space, id uint32, source stepSource) (moves int) {
	s.unpack(&b.c, s.seen.Key(id))
	b.menu = s.moves(b.menu[:0], &b.c)
	before := len(b.successors)

	// The search for starvation needs every edge, not just those to what is new.
	keepAll := s.owes(&b.c)

	for i, m := range b.menu {
		by := arrival{id, uint32(i)}
		st, remembered := s.recall(&b.c, m)
		if source == nil && (!remembered || st.race != race{}) {
			b.successors = b.successors[:before]
			return unexpanded
		}
		if !remembered {
			st = source.newStep(&b.c, m, by)
		}
		b.addSuccessor(s, m, st, by, keepAll)
		if st.race == (race{}) {
			continue
		}
		for _, v := range source.variations(nil, &b.c, m, st) {
			b.addSuccessor(s, v.move, v.step, arrival{id, source.numberVariation(v.move)}, keepAll)
			moves++
		}
	}
	return moves + len(b.menu)
}

func (b *batch) addSuccessor(s *space, m move, st step, by arrival, keepAll bool) {
	start, tupleLen := len(b.keys), 0
	if st.failure == 0 {
		s.apply(&b.next, &b.c, m, st)
		b.keys, tupleLen = b.next.pack(b.keys)
		if !keepAll && s.known(b.keys[start:], tupleLen) {
			b.keys = b.keys[:start]
			return
		}
	}
	b.successors = append(b.successors, successor{by, m.kind, m.node, st, start, len(b.keys), tupleLen})
}

// A pool is the goroutines that help with step 2.
type pool struct {
	size    int
	todo    chan *batch // has room for every batch in the queue
	started bool
	running sync.WaitGroup
}

// offer gives the pool a batch. The goroutines start at the first whole one, so a
// small search has none.
func (p *pool) offer(b *batch, whole bool) {
	p.todo <- b
	if p.started || !whole {
		return
	}
	p.started = true
	for range p.size {
		p.running.Go(func() {
			for b := range p.todo {
				b.expandAll()
			}
		})
	}
}

// await expands batches itself until b is done.
func (p *pool) await(b *batch) {
	for len(b.done) == 0 {
		select {
		case <-b.done:
			return
		case other := <-p.todo:
			other.expandAll()
		}
	}
	<-b.done
}

func (p *pool) close() {
	close(p.todo)
	p.running.Wait()
}

// A frontier is how far the search has got.
type frontier struct {
	queue  []*batch // offered to the pool, and not yet committed
	spare  []*batch
	queued uint32 // the first configuration that is in no batch

	depth       int    // of the configuration being committed
	nextLevel   uint32 // the first configuration that is deeper than that
	latestMoves int    // how many moves the last one expanded in step 3 had
	own         batch  // for what step 3 expands
}

func (x *search[S, D, E]) breadthFirst() {
	goroutines := min(runtime.GOMAXPROCS(0)-1, maxGoroutines)
	window := 1 + 16*goroutines // batches in the queue
	if x.nodes == 1 {
		goroutines = min(goroutines, 1) // one makes copies faster than they are used
		window = 1 + 4*goroutines
	}
	p := &pool{size: goroutines, todo: make(chan *batch, window)}
	defer p.close()

	f := &frontier{nextLevel: 1}
	for !x.over {
		x.fillQueue(f, p, window)
		if len(f.queue) == 0 {
			return
		}
		b := f.queue[0]
		f.queue = f.queue[1:]
		p.await(b)
		x.commit(b, f)
		f.spare = append(f.spare, b)
	}
}

// fillQueue is step 1.
func (x *search[S, D, E]) fillQueue(f *frontier, p *pool, window int) {
	size := uint32(batchSize)
	if x.nodes == 1 {
		size = uint32(max(1, batchSize/max(1, f.latestMoves)))
	}
	for len(f.queue) < window {
		left := uint32(x.seen.Len()) - f.queued
		whole := left >= size
		if left == 0 || !whole && len(f.queue) > 0 {
			return // committing the queue will find more
		}
		b := f.emptyBatch()
		b.space, b.copier = x.space, nil
		b.first, b.last = f.queued, f.queued+min(left, size)
		if x.nodes == 1 && p.size > 0 && whole {
			b.copier = x.copier()
		}
		f.queued = b.last
		f.queue = append(f.queue, b)
		p.offer(b, whole)
	}
}

func (f *frontier) emptyBatch() *batch {
	if len(f.spare) == 0 {
		return &batch{done: make(chan struct{}, 1)}
	}
	b := f.spare[len(f.spare)-1]
	f.spare = f.spare[:len(f.spare)-1]
	b.reset()
	return b
}

// commit is step 3.
func (x *search[S, D, E]) commit(b *batch, f *frontier) {
	rest := b.successors
	for id := b.first; id < b.last && !x.over; id++ {
		if id == f.nextLevel {
			f.depth++
			f.nextLevel = uint32(x.seen.Len())
		}
		n := 0
		for n < len(rest) && rest[n].parent == id {
			n++
		}
		successors, keys, moves := rest[:n], b.keys, b.moveCounts[id-b.first]
		rest = rest[n:]

		// At a bound, moves are made only to see whether it cuts anything off.
		x.unpack(&x.c, x.seen.Key(id))
		bound := x.boundAt(&x.c, f.depth)
		x.pastBound = bound != ""

		if moves == unexpanded {
			f.own.reset()
			x.copiesOf, x.copies = x.c.locals[0], b.copies[id-b.first]
			moves = f.own.expand(&x.space, id, x)
			f.latestMoves = moves
			successors, keys = f.own.successors, f.own.keys
		}
		if bound != "" && x.leadsAnywhere(successors, keys) {
			x.cut(bound)
			x.over = f.depth == x.sys.Depth // all that follows is as deep
		}
		if bound != "" && x.report.Cut != "" {
			continue
		}

		x.starvation.open(&x.space, id, &x.c)
		for i := 0; i < len(successors) && !x.over; i++ {
			x.visit(&successors[i], keys, f.depth+1)
		}
		if x.over {
			x.starvation.abandon()
		}
		x.countTransitions(moves)
	}
}

// boundAt returns the name of the bound that c has reached, or "".
func (x *search[S, D, E]) boundAt(c *config, depth int) string {
	switch {
	case x.sys.Depth > 0 && depth == x.sys.Depth:
		return "Depth"
	case x.sys.Depth == 0 && x.sys.MaxStates == 0 && x.crowded(c):
		return "1,000 events postponed or in flight (set Depth or MaxStates)"
	}
	return ""
}

// newStep takes a step, and notes it for the audit at the end if it is early
// and cheap.
func (x *search[S, D, E]) newStep(c *config, m move, by arrival) step {
	before := x.effort
	st := x.take(c, m)
	if len(x.audits) < maxAudits && x.effort-before < earlyEffort && !x.pastBound {
		x.audits = append(x.audits, audit{by, m.node, c.locals[m.node], m.input, st})
	}
	return st
}

// leadsAnywhere reports whether any successor is a failure or a new configuration.
func (x *search[S, D, E]) leadsAnywhere(successors []successor, keys []byte) bool {
	for _, s := range successors {
		if s.step.failure != 0 {
			return true
		}
		key := keys[s.start:s.end]
		if x.known(key, s.tupleLen) {
			continue
		}
		v, _ := x.judge(key, s.tupleLen, &x.next)
		if v != outside {
			return true
		}
	}
	return false
}

// visit numbers and checks a successor, if it is new.
func (x *search[S, D, E]) visit(s *successor, keys []byte, depth int) {
	if s.step.failure != 0 {
		x.fail(x.failures[s.step.failure], x.routeThrough(s.arrival))
		return
	}
	key := keys[s.start:s.end]
	if id, ok := x.seen.Find(key); ok {
		x.starvation.addEdge(&x.space, s, id)
		return
	}

	bound := x.sizeBound()
	x.pastBound = x.pastBound || bound != ""
	v, err := x.judge(key, s.tupleLen, &x.next)
	switch {
	case v == outside:
		x.starvation.addEdge(&x.space, s, nowhere)
	case bound != "":
		x.cut(bound)
		x.over = true
	default:
		id := x.add(key, s.arrival)
		x.report.Depth = depth
		x.starvation.addEdge(&x.space, s, id)
		if err != nil {
			x.fail(err, x.routeTo(id))
		}
	}
}

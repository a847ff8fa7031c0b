package sim

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/heddle-go/heddle/internal/hook/observe"
	"github.com/heddle-go/heddle/internal/hook/sched"
)

// Goroutines reach the scheduler in an order, and with IDs, that differ from one
// run to the next. This file gives them identities that do not: each comes from
// that of its parent, and from how many the parent had made before it.

// An actor is something that a story can name: a task, a machine, a supervisor's child.
// It may have several goroutines over its life.
type actor struct {
	id  uint64
	who sched.Who

	// Counts, from which the IDs of its children, threads and steps are made.
	children, threads, steps uint64

	priority uint64 // for the explorer; 0 until it is drawn
	name     string // given by nameAll
}

// A thread is a goroutine that the scheduler has heard from.
type thread struct {
	id    uint64
	actor *actor

	parking *parking // if it is parked

	// What it said it would wait for. It is not waiting if verb is empty.
	waitVerb   string
	waitObject *actor
}

// A birth is a promise of goroutines for an actor. A timer's may be kept many times.
type birth struct {
	actor *actor
	order int // among the births of the run
}

// A registry is the actors and threads of one run. run.mu guards it.
type registry struct {
	all       []*actor // in order of appearance
	atFailure []*actor // those that had appeared when the run failed; nil until then
	byID      map[any]*actor
	births    map[*message]birth // by the message that announced each
	threads   map[uint64]*thread // by the runtime's ID, until they end
	scheduler *actor             // the parent of main, and of goroutines that Heddle did not start
}

func (c *registry) addScheduler(goid uint64) {
	c.scheduler = &actor{}
	c.byID = make(map[any]*actor)
	c.births = make(map[*message]birth)
	c.threads = make(map[uint64]*thread)
	c.addThread(goid, c.scheduler)
}

// inStory leaves out the actors that appeared in the cleanup after a failure. Numbering
// them would give the others other names than they have in the error.
func (c *registry) inStory() []*actor {
	if c.atFailure != nil {
		return c.atFailure
	}
	return c.all
}

// actorFor returns the actor that who stands for, or nil for the zero Who. A new
// one is a child of parent.
func (c *registry) actorFor(who sched.Who, parent *actor) *actor {
	if who.Kind == "" {
		return nil
	}
	if a := c.byID[who.ID]; a != nil {
		if a.who.Func == nil {
			a.who.Func = who.Func
		}
		return a
	}
	parent.children++
	a := &actor{id: mix(parent.id, parent.children), who: who}
	c.all = append(c.all, a)
	if who.ID != nil {
		c.byID[who.ID] = a
	}
	return a
}

func (c *registry) addThread(goid uint64, a *actor) *thread {
	a.threads++
	t := &thread{id: mix(a.id, a.threads), actor: a}
	c.threads[goid] = t
	return t
}

// readMessages takes in what has been posted since the last step. Only the order
// of each goroutine's own messages means anything, so they are sorted.
func (r *run) readMessages() {
	var newest *message
	hideFromRace(func() { newest = r.inbox.Swap(nil) })
	raceAcquire(&r.inbox)

	var known, unknown, starts []*message
	for m := newest; m != nil; m = m.next {
		switch {
		case m.kind == startMessage:
			starts = append(starts, m)
		case r.actors.threads[m.from] != nil:
			known = append(known, m)
		default:
			unknown = append(unknown, m)
		}
	}
	slices.Reverse(known)
	slices.Reverse(unknown)

	// The goroutine that was picked comes first, since it woke the others.
	rank := func(m *message) uint64 {
		if r.last != nil && m.from == r.last.msg.from {
			return 0
		}
		return r.actors.threads[m.from].id
	}
	slices.SortStableFunc(known, func(a, b *message) int { return cmp.Compare(rank(a), rank(b)) })
	for _, m := range known {
		r.read(m)
	}

	sortUnknown(unknown)
	for _, m := range unknown {
		r.read(m)
	}

	// Starts come last, because their births are among the others.
	slices.SortFunc(starts, func(a, b *message) int {
		return cmp.Compare(r.actors.births[a.birth].order, r.actors.births[b.birth].order)
	})
	for _, m := range starts {
		r.actors.addThread(m.from, r.actors.births[m.birth].actor)
		r.read(m)
	}
}

// sortUnknown orders the messages of goroutines that Heddle did not start. Their
// parents are not known, so it goes by where in the program each first spoke. The
// runtime's IDs break ties, since they nearly always rise in the order of starting.
func sortUnknown(messages []*message) {
	if len(messages) < 2 {
		return
	}
	place := make(map[uint64]string)
	for _, m := range messages {
		if _, ok := place[m.from]; !ok {
			place[m.from] = m.stack.String() + m.verb + m.object.Label
		}
	}
	slices.SortStableFunc(messages, func(a, b *message) int {
		return cmp.Or(cmp.Compare(place[a.from], place[b.from]), cmp.Compare(a.from, b.from))
	})
}

// read takes in one message.
func (r *run) read(m *message) {
	c := &r.actors
	t := c.threads[m.from]
	if t == nil {
		t = c.addThread(m.from, c.actorFor(sched.Who{Kind: "goroutine"}, c.scheduler))
	}
	object := c.actorFor(m.object, t.actor)
	line := entry{at: r.now.Sub(r.began), msg: m, verb: m.verb, object: object}
	line.subject = cmp.Or(c.actorFor(m.subject, t.actor), t.actor)

	switch m.kind {
	case blockMessage:
		t.waitVerb, t.waitObject = m.verb, object
	case noteMessage:
		r.record(line)
	case birthMessage:
		c.births[m] = birth{actor: object, order: len(c.births)}
	case decisionMessage:
		if !r.returned && !r.decided {
			r.decisions = append(r.decisions, m.decision)
		}
	case exitMessage:
		delete(c.threads, m.from)
	case resultMessage:
		r.returned = true
		if !r.decided {
			r.err = m.err
		}
	default: // it has parked
		if m.kind == resumeMessage {
			line.verb, line.object = t.waitVerb, t.waitObject
		}
		t.waitVerb, t.waitObject = "", nil
		t.actor.steps++
		t.parking = &parking{msg: m, thread: t, entry: line, key: mix(^t.actor.id, t.actor.steps), since: r.steps}
		r.parked = append(r.parked, t.parking)
	}
}

// nameAll names the actors. Those that would share a name are numbered, in their
// order of appearance.
func nameAll(actors []*actor) {
	total := make(map[string]int)
	for _, a := range actors {
		a.name = baseName(a.who)
		total[a.name]++
	}
	seen := make(map[string]int)
	for _, a := range actors {
		if base := a.name; total[base] > 1 {
			seen[base]++
			a.name = base + " #" + strconv.Itoa(seen[base])
		}
	}
}

func baseName(who sched.Who) string {
	if who.Label != "" {
		return who.Kind + " " + printable(who.Label)
	}
	// A function literal's name, such as "TestBank.func2", would tell the reader nothing.
	name := observe.FuncOf(who.Func).Name
	if name == "" || who.Kind == "main" || strings.Contains(name, ".func") {
		return who.Kind
	}
	name = strings.TrimSuffix(name, "[...]")
	return who.Kind + " " + name[strings.LastIndexByte(name, '.')+1:]
}

package engine

import (
	"cmp"
	"io"
	"reflect"
	"slices"
	"sync"
	"unsafe"

	"github.com/heddle-go/heddle/internal/container/list"
	"github.com/heddle-go/heddle/internal/hook/sched"
)

// Resources is the record of the io.Closers that a machine owns. Whoever takes one
// out of the record closes it, so each is closed exactly once.
//
// A step's resources come in in two moves. Claim takes them as soon as the callback
// has returned, so that they are closed whatever becomes of the step, and so that
// one which a state being left owns already is not closed with that state. Each is
// then given its owner when the turn of its action comes.
//
// Unlike the rest of the engine it has a lock, because an exit from outside seizes
// the resources on another goroutine, while a callback may be running. The zero
// Resources is empty.
type Resources struct {
	mu sync.Mutex // guards all below, and is never held during a Close

	groups []list.List[*resource] // by group; each is oldest first
	count  int                    // of the resources in all groups
	age    uint64                 // that of the newest

	index   *resourceIndex // nil until there are more than a few resources
	seizure *seizure       // nil until Seize
}

// A resourceIndex finds any resource without a search.
type resourceIndex struct {
	byIdentity map[any]*resource
	byName     map[string]*resource // those in namedGroup
}

// A seizure is the closing of what Seize has taken.
type seizure struct {
	unclosed []io.Closer   // oldest first; guarded by Resources.mu
	closing  chan struct{} // holds a token while CloseSeized runs
}

// A group says who owns a resource.
type group int

const (
	// seizedGroup is for resources that Seize has taken. They stay on record, so
	// that a step which owns one again does not have it closed again.
	seizedGroup  group = iota
	claimedGroup       // by the step that is being applied
	namedGroup         // the machine, under the resource's name
	stateGroup         // the state at level 0; the other levels follow
)

type resource struct {
	link     list.Element[*resource] // in its group
	closer   io.Closer
	identity any
	group    group
	name     string
	age      uint64 // greater for those that were owned later
}

// identity returns a comparable value that is equal for copies of c.
func identity(c io.Closer) any {
	if reflect.ValueOf(c).Comparable() {
		return c
	}
	// A func type, say, for which == would panic. Copies of an interface value have
	// the same two words.
	return *(*[2]unsafe.Pointer)(unsafe.Pointer(&c))
}

// len returns the number of resources. r may be nil.
func (r *Resources) len() int {
	if r == nil {
		return 0
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.count
}

// claim puts c in claimedGroup, taking it from any owner that it has.
func (r *Resources) claim(c io.Closer) {
	id := identity(c)
	r.mu.Lock()
	defer r.mu.Unlock()
	res := r.findLocked(id)
	switch {
	case res == nil:
		res = &resource{closer: c, identity: id}
		res.link.Value = res
	case res.group == seizedGroup:
		return
	default:
		r.removeLocked(res)
	}
	r.addLocked(res, claimedGroup, "")
}

// assign gives a claimed resource its owner. If that displaces another of the same
// name, it removes that one and returns it.
func (r *Resources) assign(c io.Closer, to group, name string) (displaced io.Closer) {
	id := identity(c)
	r.mu.Lock()
	defer r.mu.Unlock()
	res := r.findLocked(id)
	if res == nil || res.group == seizedGroup {
		return nil // it has been closed since it was claimed
	}
	r.removeLocked(res)
	if to == namedGroup {
		displaced = r.takeLocked(r.findNamedLocked(name))
	}
	r.addLocked(res, to, name)
	return displaced
}

// takeNamed removes the resource of that name and returns it, or nil.
func (r *Resources) takeNamed(name string) io.Closer {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.takeLocked(r.findNamedLocked(name))
}

// takeNewestOf removes the newest resource of a group and returns it, or nil.
func (r *Resources) takeNewestOf(g group) io.Closer {
	r.mu.Lock()
	defer r.mu.Unlock()
	if int(g) >= len(r.groups) || r.groups[g].Back() == nil {
		return nil
	}
	return r.takeLocked(r.groups[g].Back().Value)
}

// takeNewest removes the newest resource that is not seized and returns it, or nil.
func (r *Resources) takeNewest() io.Closer {
	r.mu.Lock()
	defer r.mu.Unlock()
	var newest *resource
	for g := int(claimedGroup); g < len(r.groups); g++ {
		if e := r.groups[g].Back(); e != nil && (newest == nil || e.Value.age > newest.age) {
			newest = e.Value
		}
	}
	return r.takeLocked(newest)
}

// Seize takes every resource from its owner, for CloseSeized, and reports whether
// there were any. Any goroutine may call it.
func (r *Resources) Seize() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.seizure == nil {
		r.seizure = &seizure{closing: make(chan struct{}, 1)}
	}
	owned := r.ownedLocked()
	for _, res := range owned {
		r.removeLocked(res)
		r.addLocked(res, seizedGroup, "")
		r.seizure.unclosed = append(r.seizure.unclosed, res.closer)
	}
	return len(owned) > 0
}

// CloseSeized gives each seized resource to closeOne, newest first, and returns when
// all are closed. Any goroutine may call it: one does the work while the others
// wait. If closeOne panics, the next caller carries on.
func (r *Resources) CloseSeized(closeOne func(io.Closer)) {
	r.mu.Lock()
	s := r.seizure
	r.mu.Unlock()
	if s == nil {
		return
	}
	// This is a channel and not a mutex because it is held while a user's Close
	// runs, and testing/synctest must see a goroutine that waits for it as blocked.
	select {
	case s.closing <- struct{}{}:
	default:
		s.closing <- struct{}{}
		sched.Resume()
	}
	defer func() { <-s.closing }()
	for c := r.takeUnclosed(); c != nil; c = r.takeUnclosed() {
		closeOne(c)
	}
}

func (r *Resources) takeUnclosed() io.Closer {
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.seizure.unclosed) == 0 {
		return nil
	}
	return pop(&r.seizure.unclosed)
}

// ownedLocked returns the resources that are not seized, oldest first.
func (r *Resources) ownedLocked() (owned []*resource) {
	for g := int(claimedGroup); g < len(r.groups); g++ {
		for e := range r.groups[g].All() {
			owned = append(owned, e.Value)
		}
	}
	slices.SortFunc(owned, func(a, b *resource) int { return cmp.Compare(a.age, b.age) })
	return owned
}

func (r *Resources) findLocked(identity any) *resource {
	if r.index != nil {
		return r.index.byIdentity[identity]
	}
	for g := range r.groups {
		for e := range r.groups[g].All() {
			if e.Value.identity == identity {
				return e.Value
			}
		}
	}
	return nil
}

func (r *Resources) findNamedLocked(name string) *resource {
	if r.index != nil {
		return r.index.byName[name]
	}
	if r.count == 0 {
		return nil // there may be no groups yet
	}
	for e := range r.groups[namedGroup].All() {
		if e.Value.name == name {
			return e.Value
		}
	}
	return nil
}

// addLocked makes res, which is in no group, the newest resource.
func (r *Resources) addLocked(res *resource, to group, name string) {
	if missing := int(max(to, stateGroup)) + 1 - len(r.groups); missing > 0 {
		r.groups = append(r.groups, make([]list.List[*resource], missing)...)
	}
	r.age++
	res.group, res.name, res.age = to, name, r.age
	r.groups[to].PushBack(&res.link)
	r.count++

	if r.index != nil {
		r.index.add(res)
	} else if r.count > few {
		r.index = &resourceIndex{make(map[any]*resource), make(map[string]*resource)}
		for g := range r.groups {
			for e := range r.groups[g].All() {
				r.index.add(e.Value)
			}
		}
	}
}

func (r *Resources) removeLocked(res *resource) {
	r.groups[res.group].Remove(&res.link)
	r.count--
	if r.count == 0 {
		r.index = nil // its maps would keep the memory of a burst
	}
	if r.index != nil {
		r.index.remove(res)
	}
}

func (x *resourceIndex) add(res *resource) {
	x.byIdentity[res.identity] = res
	if res.group == namedGroup {
		x.byName[res.name] = res
	}
}

func (x *resourceIndex) remove(res *resource) {
	delete(x.byIdentity, res.identity)
	if res.group == namedGroup {
		delete(x.byName, res.name)
	}
}

// takeLocked removes res and returns its closer, or nil if res is nil.
func (r *Resources) takeLocked(res *resource) io.Closer {
	if res == nil {
		return nil
	}
	r.removeLocked(res)
	return res.closer
}

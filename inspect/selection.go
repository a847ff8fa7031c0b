package inspect

import (
	"cmp"
	"context"
	"fmt"
	"hash/fnv"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/heddle-go/heddle/internal/value/describe"
)

const (
	// machineWait is how long a busy machine has to tell of its data, and of what it holds.
	machineWait = 100 * time.Millisecond

	maxData         = 16 << 10 // characters
	maxHeldSelected = 100_000
	maxFollowDepth  = 64
)

// selection describes an item in full.
func (in *inspector) selection(ctx context.Context, s *snapshot, it *item, q query) *selection {
	sel := &selection{node: s.tree(it), Follow: s.followOf(it)}
	sel.Path = it.path()
	switch {
	case it.Machine != nil:
		in.selectMachine(ctx, sel, it)
	case it.fleet != nil:
		in.selectFleet(ctx, sel, it.fleet, q)
	}
	return sel
}

func (in *inspector) selectMachine(ctx context.Context, sel *selection, it *item) {
	sel.history = in.watches.renew(it, in.payloads).read(it.state)

	ctx, cancel := context.WithTimeout(ctx, machineWait)
	defer cancel()
	if !slices.ContainsFunc(it.troubles, func(t trouble) bool { return t.Kind == stuckCallback }) {
		sel.Machine.addHeld(ctx, it, maxHeldSelected)
	}
	if !in.payloads {
		return
	}
	err := it.Machine.Data(ctx, func(data any) {
		if _, printsItself := data.(fmt.Stringer); !printsItself {
			data = reflect.ValueOf(data).Elem() // or a map or a string would print as an address
		}
		sel.Data = describe.Value(data, maxData)
	})
	sel.DataError = in.errorText(err)
}

// stoppedMachine returns the item of a machine that stopped while it was selected, to
// show how it ended, or else nil.
func (in *inspector) stoppedMachine(s *snapshot, id string) *item {
	w := in.watches.find(id)
	if w == nil {
		return nil
	}
	it := describeSource(w.source)
	s.shape(it)
	return it
}

// An id ends with its item. To follow an item through a restart, of itself or of the
// whole program, it is known by its names instead: its own and its ancestors'.

// stableName hashes the name that an item would have again after a restart.
func (it *item) stableName() string {
	parts := []string{string(it.kind), it.Label}
	if it.Child != nil { // which is a machine while it runs, and a bare child while it does not
		parts = []string{string(kindChild), cmp.Or(it.childID, it.Label)}
	}
	if key := it.key(); key != nil {
		parts = append(parts, *key)
	}
	hash := fnv.New64a()
	_, _ = hash.Write([]byte(strings.Join(parts, "\x00"))) // it cannot fail
	return formatID(hash.Sum64())
}

// followOf returns the names that lead to it, or "" if they lead to others too. One
// of many sessions with the same label has no successor.
func (s *snapshot) followOf(it *item) string {
	var names []string
	for up := it; up != nil; up = up.parent {
		if len(names) == maxFollowDepth {
			return ""
		}
		names = append(names, up.stableName())
	}
	slices.Reverse(names)
	follow := strings.Join(names, ".")
	if s.follow(follow) != it {
		return ""
	}
	return follow
}

// follow returns the one item that the names lead to, or nil.
func (s *snapshot) follow(names string) *item {
	if names == "" {
		return nil
	}
	var found []*item
	candidates := []*item{s.root}
	for name := range strings.SplitSeq(names, ".") {
		found = slices.DeleteFunc(candidates, func(it *item) bool { return it.stableName() != name })
		candidates = nil
		for _, it := range found {
			candidates = append(candidates, it.children...)
		}
	}
	if len(found) != 1 {
		return nil
	}
	return found[0]
}

package abort

import (
	"context"
	"reflect"
	"sync"
)

// values is where an Any looks for a value. It is fixed before the Any is shared.
type values struct {
	// sources are the inputs that may have values, in argument order.
	sources []context.Context

	// paths is how many ways lead down through nested Anys, counted up to just
	// over maxPlainPaths. It doubles at each Any whose inputs share an ancestor.
	paths int
}

// noValues is shared by all Controllers and Timeouts, and never changes.
var noValues values

// maxPlainPaths is the most paths that a lookup follows without remembering
// where it has been.
const maxPlainPaths = 16

// add appends an input, given the Signal that it is or derives from, or nil.
func (v *values) add(ctx context.Context, nearest *Signal) {
	if nearest != nil && len(nearest.values.sources) > 0 {
		v.paths = min(v.paths+max(nearest.values.paths, 1), maxPlainPaths+1)
	}
	signal, isSignal := ctx.(*Signal)
	switch {
	case ctx == context.Background():
	case isSignal && len(signal.values.sources) <= 1:
		// Leave out the signal itself, so that a chain of them is not walked.
		v.sources = append(v.sources, signal.values.sources...)
	default:
		v.sources = append(v.sources, ctx)
	}
}

func (v *values) find(key any) any {
	if v.paths <= maxPlainPaths {
		return v.findWith(key, nil)
	}
	l, registered := joinLookup(key)
	if registered {
		defer endLookup(key)
	}
	return v.findWith(key, l)
}

// findWith asks the sources in turn, unless l, which may be nil, has done so.
func (v *values) findWith(key any, l *lookup) any {
	if l != nil && l.hasMissed(v) {
		return nil
	}
	for _, source := range v.sources {
		var found any
		if signal, ok := source.(*Signal); ok {
			found = signal.values.findWith(key, l)
		} else {
			found = source.Value(key)
		}
		if found != nil {
			return found
		}
	}
	if l != nil {
		l.noteMiss(v)
	}
	return nil
}

// A lookup remembers which Anys lack a key, for as long as one call of Value
// lasts. It lasts no longer because some contexts gain values as they go.
//
// The search passes through other people's contexts, which hand on nothing but
// the key. So an inner Any finds the lookup by its key, in a table. A call on
// another goroutine may find it too, and then shares what is known.
type lookup struct {
	missed map[*values]bool // guarded by lookups.mu
}

var lookups struct {
	mu    sync.Mutex // guards byKey and every lookup; no other lock is taken under it
	byKey map[any]*lookup
}

// joinLookup returns the lookup that is in progress for key, or a new one. If it
// reports true, the caller must call endLookup.
func joinLookup(key any) (l *lookup, registered bool) {
	if !isMapKey(key) {
		return &lookup{make(map[*values]bool)}, false
	}
	lookups.mu.Lock()
	defer lookups.mu.Unlock()
	if l := lookups.byKey[key]; l != nil {
		return l, false
	}
	if lookups.byKey == nil {
		lookups.byKey = make(map[any]*lookup)
	}
	l = &lookup{make(map[*values]bool)}
	lookups.byKey[key] = l
	return l, true
}

func endLookup(key any) {
	lookups.mu.Lock()
	defer lookups.mu.Unlock()
	delete(lookups.byKey, key)
}

// isMapKey reports whether key can be put in a map and found again, which a
// slice or a NaN cannot.
func isMapKey(key any) bool {
	v := reflect.ValueOf(key)
	return v.Comparable() && v.Equal(v)
}

func (l *lookup) hasMissed(v *values) bool {
	lookups.mu.Lock()
	defer lookups.mu.Unlock()
	return l.missed[v]
}

func (l *lookup) noteMiss(v *values) {
	lookups.mu.Lock()
	defer lookups.mu.Unlock()
	l.missed[v] = true
}

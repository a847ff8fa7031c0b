// Package goid identifies the calling goroutine and its synctest bubble, for the
// simulator.
//
// Go gives both only in the first line of a stack trace, and to print one takes ten
// or twenty microseconds: most of a simulation's time. So, where it can, this package
// reads the ID from the runtime's own record of the goroutine, and remembers the
// bubble by that ID. It assumes nothing about the record's layout. It finds the field
// by comparing with stack traces, and if that fails it goes on using those.
package goid

import (
	"bytes"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"unsafe"
)

// Current returns the IDs of the calling goroutine and of its bubble, or 0 for none.
func Current() (id, bubble uint64) {
	field := idField()
	if field < 0 {
		return fromTrace()
	}
	id = word(field)
	slot := &bubbles[id%uint64(len(bubbles))]
	tag := id/uint64(len(bubbles)) + 1
	if known := slot.Load(); known>>32 == tag {
		return id, uint64(uint32(known))
	}
	_, bubble = fromTrace()
	if tag < 1<<32 && bubble < 1<<32 {
		slot.Store(tag<<32 | bubble)
	}
	return id, bubble
}

// bubbles remembers the bubbles of recent goroutines. The low bits of an ID pick the
// slot, which holds the rest of the ID and then the bubble. Goroutines seldom share a
// slot, which matters because the race detector would take that to order them.
var bubbles [1 << 12]atomic.Uint64

func fromTrace() (id, bubble uint64) {
	var buf [128]byte
	return ParseHeader(buf[:runtime.Stack(buf[:], false)])
}

// ParseHeader returns the IDs in the first line of a stack trace, such as
//
//	goroutine 18 [running, synctest bubble 3]:
func ParseHeader(trace []byte) (id, bubble uint64) {
	header, _, _ := bytes.Cut(trace, []byte("\n"))
	return numberAfter(header, "goroutine "), numberAfter(header, "synctest bubble ")
}

// numberAfter returns the decimal number that follows prefix in text, or 0.
func numberAfter(text []byte, prefix string) (n uint64) {
	_, digits, _ := bytes.Cut(text, []byte(prefix))
	for _, digit := range digits {
		if digit < '0' || digit > '9' {
			break
		}
		n = n*10 + uint64(digit-'0')
	}
	return n
}

// searchedWords is how much of a goroutine's record is searched for its ID. The record
// is nearly twice as long.
const searchedWords = 32

// word returns a word of the calling goroutine's record.
//
//go:norace
//go:nocheckptr
func word(i int) uint64 { return *(*uint64)(unsafe.Add(record(), 8*i)) }

// idField returns the index of the word that holds a goroutine's ID, or -1 if there is
// no telling. It is the only one that does so in each of several goroutines.
var idField = sync.OnceValue(func() int {
	if record() == nil {
		return -1
	}
	var candidates []int
	for i := range searchedWords {
		candidates = append(candidates, i)
	}
	for range 4 {
		var wg sync.WaitGroup
		wg.Go(func() {
			id, _ := fromTrace()
			candidates = slices.DeleteFunc(candidates, func(i int) bool { return word(i) != id })
		})
		wg.Wait()
	}
	if len(candidates) != 1 {
		return -1
	}
	return candidates[0]
})

// Prepare does the search, so that no later call of Current starts a goroutine or waits.
func Prepare() { idField() }

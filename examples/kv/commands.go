package main

import (
	"bytes"
	"iter"
	"math"
	"strconv"
)

// A command runs with the shards of all its keys to itself. Its arguments begin with
// its own name, and it must copy what it keeps of them.
type command struct {
	name             string
	minArgs, maxArgs int // after the name
	keyStep          int // keys are the first argument, and every keyStep'th after it; 0 is none
	run              func(st *store, args [][]byte) reply
}

const (
	unlimited = math.MaxInt
	oneKey    = math.MaxInt32 // a keyStep that passes all the other arguments
)

var quitCommand = &command{"quit", 0, unlimited, 0, func(*store, [][]byte) reply { return okReply }}

// commands is searched in order, which is quicker than a map for so few.
var commands = []*command{
	{"get", 1, 1, oneKey, get},
	{"set", 2, unlimited, oneKey, set},
	{"incr", 1, 1, oneKey, incr},
	{"del", 1, unlimited, 1, del},
	{"mget", 1, unlimited, 1, mget},
	{"mset", 2, unlimited, 2, mset},
	{"exists", 1, unlimited, 1, exists},
	{"expire", 2, unlimited, oneKey, expire},
	{"ttl", 1, 1, oneKey, ttl},
	{"setnx", 2, 2, oneKey, setnx},
	{"ping", 0, 1, 0, ping},
	{"echo", 1, 1, 0, ping},
	quitCommand,
}

// keys yields the keys among args.
func (c *command) keys(args [][]byte) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		rest := args[1:]
		for len(rest) > 0 && yield(rest[0]) {
			rest = rest[min(c.keyStep, len(rest)):]
		}
	}
}

// A keyword is room for the name of a command or an option, in lower case.
type keyword [8]byte

// lower returns word in lower case, or nothing if it is too long to be a keyword.
func (k *keyword) lower(word []byte) []byte {
	if len(word) > len(k) {
		return nil
	}
	for i, c := range word {
		if 'A' <= c && c <= 'Z' {
			c += 'a' - 'A'
		}
		k[i] = c
	}
	return k[:len(word)]
}

// lookUp returns the command that args name, or else nil and the reply that says why.
func lookUp(args [][]byte) (*command, reply) {
	var k keyword
	name := k.lower(args[0])
	for _, c := range commands {
		if c.name != string(name) {
			continue
		}
		if n := len(args) - 1; n < c.minArgs || n > c.maxArgs {
			return nil, wrongArgCount(c.name)
		}
		return c, reply{}
	}
	return nil, unknownCommand(args)
}

// looksLikeHTTP reports whether a command is a line of an HTTP request. A web page
// can make a browser send one to a local port, with real commands in its body.
func looksLikeHTTP(name []byte) bool {
	var k keyword
	switch string(k.lower(name)) {
	case "post", "host:":
		return true
	}
	return false
}

// The errors are in Redis's words, which some clients match.
var (
	syntaxError  = errorReply("syntax error")
	notAnInteger = errorReply("value is not an integer or out of range")
)

func wrongArgCount(name string) reply {
	return errorReply("wrong number of arguments for '" + name + "' command")
}

func invalidExpiry(name string) reply {
	return errorReply("invalid expire time in '" + name + "' command")
}

func unknownCommand(args [][]byte) reply {
	const most = 128
	listed := ""
	for _, arg := range args[1:] {
		if len(listed) >= most {
			break
		}
		listed += "'" + excerpt(arg, most-len(listed)) + "' "
	}
	return errorReply("unknown command '" + excerpt(args[0], most) + "', with args beginning with: " + listed)
}

// excerpt returns up to n bytes of arg, and like C stops at a zero byte.
func excerpt(arg []byte, n int) string {
	text, _, _ := bytes.Cut(arg[:min(n, len(arg))], []byte{0})
	return string(text)
}

func ping(_ *store, args [][]byte) reply {
	if len(args) == 1 {
		return reply{kind: '+', text: "PONG"}
	}
	return bulkReply(string(args[1]))
}

func valueOf(e *entry) reply {
	if e == nil {
		return nullReply
	}
	return bulkReply(e.value())
}

func get(st *store, args [][]byte) reply { return valueOf(st.get(args[1])) }

func mget(st *store, args [][]byte) reply {
	values := make([]reply, len(args)-1)
	for i, key := range args[1:] {
		values[i] = valueOf(st.get(key))
	}
	return arrayReply(values)
}

// setOptions is what follows the value in a SET.
type setOptions struct {
	ifMissing, ifPresent, returnOld bool
	expiry                          string // the option that is about it, if any
	amount                          []byte // that option's argument
}

func parseSetOptions(args [][]byte) (o setOptions, ok bool) {
	for i := 0; i < len(args); i++ {
		var k keyword
		switch name := string(k.lower(args[i])); name {
		case "nx":
			o.ifMissing = true
		case "xx":
			o.ifPresent = true
		case "get":
			o.returnOld = true
		case "keepttl", "ex", "px", "exat", "pxat":
			if o.expiry != "" && o.expiry != name {
				return o, false
			}
			o.expiry = name
			if name != "keepttl" {
				i++
				if i == len(args) {
					return o, false
				}
				o.amount = args[i]
			}
		default:
			return o, false
		}
	}
	return o, !o.ifMissing || !o.ifPresent
}

// toMillis returns base plus an amount of seconds or milliseconds, unless that
// overflows. base is not negative.
func toMillis(base, amount int64, inSeconds bool) (int64, bool) {
	if inSeconds {
		if amount > math.MaxInt64/1000 || amount < math.MinInt64/1000 {
			return 0, false
		}
		amount *= 1000
	}
	return base + amount, amount <= math.MaxInt64-base
}

func set(st *store, args [][]byte) reply {
	o, ok := parseSetOptions(args[3:])
	if !ok {
		return syntaxError
	}
	var expires int64 = noExpiry
	if o.expiry != "" && o.expiry != "keepttl" {
		amount, ok := parseInt(o.amount)
		if !ok {
			return notAnInteger
		}
		var base int64
		if o.expiry == "ex" || o.expiry == "px" {
			base = now()
		}
		expires, ok = toMillis(base, amount, o.expiry == "ex" || o.expiry == "exat")
		if !ok || amount <= 0 {
			return invalidExpiry("set")
		}
	}

	key := args[1]
	old := st.get(key)
	refused := o.ifMissing && old != nil || o.ifPresent && old == nil
	answer := okReply
	if o.returnOld {
		answer = valueOf(old)
	} else if refused {
		answer = nullReply
	}
	if refused {
		return answer
	}
	if o.expiry == "keepttl" {
		expires = old.expires()
	}
	st.put(key, old, args[2], expires)
	return answer
}

// setnx is what client libraries send for a SET with NX and no expiry.
func setnx(st *store, args [][]byte) reply {
	key := args[1]
	if st.get(key) != nil {
		return integerReply(0)
	}
	st.put(key, nil, args[2], noExpiry)
	return integerReply(1)
}

func mset(st *store, args [][]byte) reply {
	if len(args)%2 == 0 {
		return wrongArgCount("mset")
	}
	for i := 1; i < len(args); i += 2 {
		key := args[i]
		st.put(key, st.get(key), args[i+1], noExpiry)
	}
	return okReply
}

func del(st *store, args [][]byte) reply {
	var removed int64
	for _, key := range args[1:] {
		if e := st.get(key); e != nil {
			st.shardOf(e.hash).remove(e)
			removed++
		}
	}
	return integerReply(removed)
}

func exists(st *store, args [][]byte) reply {
	var count int64
	for _, key := range args[1:] {
		if st.get(key) != nil {
			count++
		}
	}
	return integerReply(count)
}

func incr(st *store, args [][]byte) reply {
	key := args[1]
	e := st.get(key)
	text := "0"
	if e != nil {
		text = e.value()
	}
	n, ok := parseInt(text)
	if !ok {
		return notAnInteger
	}
	if n == math.MaxInt64 {
		return errorReply("increment or decrement would overflow")
	}
	st.put(key, e, strconv.AppendInt(nil, n+1, 10), e.expires())
	return integerReply(n + 1)
}

// expireOptions are the conditions that may follow the seconds in an EXPIRE.
type expireOptions struct{ ifNone, ifAny, ifLater, ifSooner bool }

// parseExpireOptions returns the options, or else what is wrong with them.
func parseExpireOptions(args [][]byte) (o expireOptions, complaint string) {
	for _, arg := range args {
		var k keyword
		switch string(k.lower(arg)) {
		case "nx":
			o.ifNone = true
		case "xx":
			o.ifAny = true
		case "gt":
			o.ifLater = true
		case "lt":
			o.ifSooner = true
		default:
			return o, "Unsupported option " + excerpt(arg, maxLine)
		}
	}
	switch {
	case o.ifNone && (o.ifAny || o.ifLater || o.ifSooner):
		return o, "NX and XX, GT or LT options at the same time are not compatible"
	case o.ifLater && o.ifSooner:
		return o, "GT and LT options at the same time are not compatible"
	}
	return o, ""
}

// allow reports whether the conditions let an expiry change from old to expires.
func (o expireOptions) allow(old, expires int64) bool {
	if old == noExpiry {
		return !o.ifAny && !o.ifLater
	}
	switch {
	case o.ifLater:
		return expires > old
	case o.ifSooner:
		return expires < old
	}
	return !o.ifNone
}

func expire(st *store, args [][]byte) reply {
	o, complaint := parseExpireOptions(args[3:])
	if complaint != "" {
		return errorReply(complaint)
	}
	seconds, ok := parseInt(args[2])
	if !ok {
		return notAnInteger
	}
	expires, ok := toMillis(now(), seconds, true)
	if !ok {
		return invalidExpiry("expire")
	}

	e := st.get(args[1])
	switch {
	case e == nil || !o.allow(e.expires(), expires):
		return integerReply(0)
	case seconds <= 0:
		st.shardOf(e.hash).remove(e)
	default:
		st.shardOf(e.hash).setExpiry(e, expires)
	}
	return integerReply(1)
}

func ttl(st *store, args [][]byte) reply {
	e := st.get(args[1])
	switch {
	case e == nil:
		return integerReply(-2)
	case e.expiry == nil:
		return integerReply(-1)
	}
	left := max(0, e.expiry.at-now())
	return integerReply((left + 500) / 1000)
}

package machinetest

import "slices"

// In a live machine, events from outside wait in the mailbox while a callback
// runs. Mostly that cannot be told from their being sent a moment later, which
// the search tries anyway. So it leaves them out of configurations, which would
// otherwise be many times as numerous.
//
// There are four places where a waiting event makes a difference:
//
//   - The machine stops, and gives the event to OnDrop.
//   - StopIfIdle finds it, and does not stop.
//   - The machine has been asked to stop, and handles it while refusing sends.
//   - It takes the room that a send to Self needed.
//
// A step that passes one of these places reports a race. The search then makes
// the same move again with events waiting behind it. Those moves are its
// variations.

// A race says what, waiting behind a move, could have changed its step.
type race struct {
	rivals   uint32 // a list of inputs, each a Send or an Emit
	messages bool   // any message that may arrive next
	full     bool   // a mailbox that others have filled
}

// A variation is a move with events waiting behind it.
type variation struct {
	move
	step step
}

// variations appends those of m, which is possible in c and whose step is st.
func (x *search[S, D, E]) variations(dst []variation, c *config, m move, st step) []variation {
	if st.race.full && (x.hasOutsideSenders(c.locals[m.node]) || len(x.arrivals(c, m)) > 0) {
		in := x.inputList.List[m.input]
		in.mailboxFull = true
		full := m
		full.input = x.numberInput(in)
		dst = append(dst, variation{full, x.stepFor(c, full)})
	}
	return x.lengthen(dst, c, m, st)
}

// lengthen appends the variations that have more events waiting than m has.
func (x *search[S, D, E]) lengthen(dst []variation, c *config, m move, st step) []variation {
	var longer []move
	for _, rival := range x.lists[st.race.rivals] {
		longer = append(longer, x.withWaiting(m, rival))
	}
	if st.race.messages {
		for _, message := range x.arrivals(c, m) {
			v := x.withWaiting(m, x.messages[message].input)
			v.arrived = x.appendToList(m.arrived, message)
			longer = append(longer, v)
		}
	}
	if len(longer) > 0 && len(x.lists[x.inputList.List[m.input].behind]) == x.backlog() {
		x.omit(omittedBacklog)
		return dst
	}
	for _, v := range longer {
		result := x.stepFor(c, v)
		if result.failure == 0 && result.local == st.local && result.sends == st.sends {
			continue // this event made no difference, as with an OnDrop that only logs
		}
		dst = append(dst, variation{v, result})
		dst = x.lengthen(dst, c, v, result)
	}
	return dst
}

// withWaiting returns m with one more input waiting behind it.
func (x *search[S, D, E]) withWaiting(m move, waiting uint32) move {
	in := x.inputList.List[m.input]
	in.behind = x.appendToList(in.behind, waiting)
	m.input = x.numberInput(in)
	return m
}

func (x *search[S, D, E]) appendToList(list, number uint32) uint32 {
	return x.numberList(append(slices.Clone(x.lists[list]), number))
}

// arrivals returns the messages that could reach m's node straight after m.
func (s *space) arrivals(c *config, m move) (messages []uint32) {
	flight := s.flightAfter(nil, c, m)
	for i, id := range flight {
		if s.messages[id].to == m.node && s.arrivesNext(flight, i) {
			messages = append(messages, id)
		}
	}
	return messages
}

// hasOutsideSenders reports whether the world or a task may send to a local.
func (s *space) hasOutsideSenders(local uint32) bool {
	return slices.ContainsFunc(s.lists[s.locals[local].menu], func(input uint32) bool {
		return s.inputs[input] == Send || s.inputs[input] == Emit
	})
}

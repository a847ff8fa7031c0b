package chart

// This file turns a run of a callback into a call: its reactions, the places
// that it leads to, and the states that own its actions.

import (
	"cmp"
	"slices"

	"github.com/heddle-go/heddle/internal/analysis/interp"
)

// account notes what a run has cost and changed.
func (x *explorer) account(run *interp.Run) {
	x.work += run.Work
	x.stale = x.stale || run.Stale
}

// record completes c from its run, adds it to the machine's calls, and returns it.
func (x *explorer) record(c *call, run *interp.Run) *call {
	x.account(run)
	x.calls = append(x.calls, c)
	var active []*form // none at the start
	if c.at != nil {
		active = c.at.leaf.lineage()
	}
	c.keepsEvent = run.KeptEvent
	c.incomplete = run.Incomplete
	c.namesEvent = run.NamedEvent

	for i, named := range run.NamedStates {
		if named && active != nil {
			active[i].Named = true
		}
	}
	for _, v := range run.States {
		if f := x.locate(v); f != nil {
			f.Named = true
		}
	}
	for _, v := range run.Events {
		x.addEvent(x.in.Detach(v))
	}
	for _, o := range run.Outcomes {
		// If every path has this sort of answer and none is sure, one of them is still taken.
		o.Unsure = o.Unsure && slices.ContainsFunc(run.Outcomes, func(other interp.Outcome) bool {
			return other.Kind != o.Kind || !other.Unsure
		})
		x.recordOutcome(c, active, o)
	}
	for _, o := range run.Outcomes {
		swallows := o.Kind == interp.Keep && o.Plain && o.Rejected && !o.Unsure
		if swallows && !c.swallows.IsValid() {
			c.swallows = cmp.Or(o.Pos, x.Pos)
		}
	}
	for _, a := range run.Actions {
		x.recordAction(c, active, a)
	}
	return c
}

// askedIn returns the state at an index of active, or nil at the start.
func askedIn(active []*form, i int) *form {
	if active == nil {
		return nil
	}
	return active[i]
}

func (x *explorer) recordOutcome(c *call, active []*form, o interp.Outcome) {
	asked := askedIn(active, o.Asked)
	r := Reaction{Event: c.event, Kind: o.Kind, Pos: o.Pos, Unsure: o.Unsure || x.spec.HierarchyUnknown}
	if asked != nil {
		r.From, r.Leaf = asked.State, c.at.leaf.State
	}
	mayStay := !o.Kind.Stops()
	switch o.Kind {
	case interp.Transition, interp.PostponeInto:
		to := x.destination(asked, o.To)
		if to == nil {
			r.Changes = true
			break
		}
		r.To = to.State
		mayStay = slices.Contains(active, to)
		// Two values of which the same part is unknown may still differ.
		r.Changes = !mayStay || !o.To.Current() && !o.To.Known()
		if !mayStay {
			c.next = append(c.next, x.placeAfterTransition(c.at, to))
		}
	case interp.Reenter:
		r.Changes = true
		if asked != nil {
			c.next = append(c.next, x.placeAt(asked, asked.leaf()))
		}
	case interp.Unhandled:
		if c.first == nil || x.spec.HierarchyUnknown { // some parent may answer
			return
		}
		r.From = c.first.State
	case interp.Opaque:
		r.Changes = true
		r.Pos = cmp.Or(r.Pos, x.Pos)
		c.incomplete = true
		x.allowAnyState(false)
	}
	if mayStay && c.at != nil && c.at.entering != nil {
		c.next = append(c.next, x.placeBelow(c.at))
	}
	if o.Kind != interp.Keep {
		c.reactions = append(c.reactions, r)
	}
	c.keepsEvent = c.keepsEvent || o.Kind.Postpones()
	// What cannot be followed gets the benefit of the doubt.
	doubtful := o.Kind == interp.Opaque || o.Unsure && o.Kind != interp.Keep
	c.namesEvent = c.namesEvent || o.Rejected && o.Acted || doubtful
}

// destination returns the state that v is, in a callback of the state asked. It
// is nil if v could be any.
func (x *explorer) destination(asked *form, v *interp.Value) *form {
	if v.Current() && asked != nil {
		return asked
	}
	if v.Computed() && len(x.prog.Consts(x.StateType)) > 0 {
		x.allowAnyState(true)
	}
	return x.locate(v)
}

// placeAfterTransition returns where the machine goes from a place on its way
// to a state that is not active. from is nil at the start.
func (x *explorer) placeAfterTransition(from *place, to *form) *place {
	var entered []*form
	if from != nil {
		entered = cmp.Or(from.entering, from.leaf).lineage()
	}
	wanted := to.leaf().lineage()
	first := slices.IndexFunc(wanted, func(f *form) bool { return !slices.Contains(entered, f) })
	return x.placeAt(wanted[first], to.leaf())
}

// placeBelow returns where the machine goes once it has entered p's state.
func (x *explorer) placeBelow(p *place) *place {
	if p.entering == p.leaf {
		return x.placeAt(nil, p.leaf)
	}
	depth := len(p.entering.lineage())
	return x.placeAt(p.leaf.lineage()[depth], p.leaf)
}

func (x *explorer) recordAction(c *call, active []*form, a interp.Action) {
	owned := ownedAction{
		Action: Action{Method: a.Method, Name: a.Name, What: a.What, After: a.After},
		owner:  askedIn(active, a.Asked),
		site:   a.Site,
	}
	if state := cmp.Or(a.Step.In, a.Step.To); state != nil {
		owned.owner = x.destination(owned.owner, state)
	}
	if a.Event != nil {
		owned.Event = x.in.Name(a.Event, x.EventType)
		if v, ok := x.in.VariantOf(a.Event, x.EventType); ok {
			owned.event = &v
		}
	}
	c.actions = append(c.actions, owned)
	if a.Method == "StateTimeout" && x.spec.Hierarchy != nil {
		x.addTimeouts(owned, a.Event)
	}
}

// addTimeouts has the event of a state timeout offered to its owner, if that has
// children. A leaf is offered every event in any case.
func (x *explorer) addTimeouts(a ownedAction, event *interp.Value) {
	if a.event != nil && !slices.ContainsFunc(x.Events, a.delivers) {
		x.addEvent(x.in.Detach(event))
	}
	for _, owner := range x.forms {
		if owner.initial == nil || a.owner != nil && a.owner != owner {
			continue
		}
		for _, e := range x.Events {
			t := timeout{owner, e, a.owner == nil || a.event == nil}
			if a.delivers(e) && !slices.Contains(x.timeouts, t) {
				x.timeouts = append(x.timeouts, t)
			}
		}
	}
}

// delivers reports whether e may be the event of the timeout a.
func (a ownedAction) delivers(e *Event) bool { return a.event == nil || e.is(*a.event) }

package vet

import (
	"cmp"
	"go/token"
	"path"
	"slices"
	"strings"

	"github.com/heddle-go/heddle/internal/analysis/chart"
	"github.com/heddle-go/heddle/internal/analysis/interp"
)

func checkMachines(p *pass) {
	gaps := p.charts.Gaps
	for _, m := range p.charts.Machines {
		gaps = slices.Concat(gaps, m.Gaps)
		p.reportUnhandled(m)
		p.reportSwallowed(m)
		p.reportUnreached(m)
		p.reportStranded(m)
	}
	for _, x := range p.charts.Extensions {
		p.reportExtension(x)
	}
	for _, gap := range gaps {
		p.notef(gap.Pos, "cannot follow %s, so nothing is proved of it", gap.What)
	}
	for _, fn := range p.charts.Loose {
		p.notef(fn.Pos, "cannot follow this handler into a machine of its package, so nothing is proved of it here")
	}
}

// surelyUnhandled reports whether r is an Unhandled that a known state and event can reach.
func surelyUnhandled(r chart.Reaction) bool {
	return r.Kind == interp.Unhandled && r.Event != nil && !r.Unsure && !r.From.Other && !r.Event.Other
}

// reportUnhandled reports the pairs that can reach Unhandled, and notes where others may.
func (p *pass) reportUnhandled(m *chart.Machine) {
	sure, imported := newPairSet(m), newPairSet(m)
	reported := map[pair]bool{}
	for _, r := range m.Reactions {
		if !surelyUnhandled(r) {
			continue
		}
		reported[pair{r.From, r.Event}] = true
		if r.Imported {
			imported.add(r.Pos, pair{r.From, r.Event})
		} else {
			sure.add(r.Pos, pair{r.From, r.Event})
		}
	}
	for _, g := range sure.groups() {
		p.findingf(g.pos, "%s in %s can reach Unhandled", listOf("event", g.events), listOf("state", g.states))
	}
	for _, g := range imported.groups() {
		p.findingf(g.pos, "%s in %s can reach Unhandled, but only from an importer: unexport what is for timeouts and tasks alone",
			listOf("event", g.events), listOf("state", g.states))
	}
	for _, r := range m.Reactions {
		switch {
		case r.Event == nil || reported[pair{r.From, r.Event}]:
		case r.Kind == interp.Opaque && len(m.Gaps) == 0:
			p.notef(r.Pos, "cannot follow how this Step is chosen, so some events may be unhandled")
		case r.Kind != interp.Unhandled:
		case r.Event.Other:
			p.notef(r.Pos, "cannot follow which events get here: %s", whyUnlisted(m.EventType.Name(), m.ComputedEvents))
		case r.From.Other:
			p.notef(r.Pos, "cannot follow which states get here: %s", whyUnlisted(m.StateType.Name(), m.ComputedStates))
		default:
			p.notef(r.Pos, "cannot follow the conditions that lead here, so some events may be unhandled")
		}
	}
}

// whyUnlisted says why the values of a type could not all be listed.
func whyUnlisted(typ string, computed bool) string {
	if computed {
		return "some " + typ + " is computed, and may be none of the constants"
	}
	return typ + " is neither a set of constants nor a sealed interface"
}

// reportExtension reports an event that is new to an imported machine, if that does not answer it.
func (p *pass) reportExtension(x chart.Extension) {
	pos := cmp.Or(x.Pos, p.charts.Files[0].Name.Pos())
	machine := path.Base(x.Pkg) + "." + x.Machine.Name
	unhandled := newPairSet(x.Machine)
	doubtful := false
	for _, r := range x.Machine.Reactions {
		switch {
		case r.Event != x.Event:
		case surelyUnhandled(r):
			unhandled.add(pos, pair{r.From, r.Event})
		case r.Kind == interp.Unhandled || r.Kind == interp.Opaque:
			doubtful = true
		}
	}
	groups := unhandled.groups()
	switch {
	case len(groups) > 0: // one event makes one group
		p.findingf(pos, "event %s in %s can reach Unhandled in %s", x.Event.Name, listOf("state", groups[0].states), machine)
	case x.Event.Swallowed.IsValid():
		p.findingf(pos, "no case names event %s, so %s drops it", x.Event.Name, machine)
	case doubtful:
		p.notef(pos, "cannot follow what %s does with event %s, so it may be unhandled", machine, x.Event.Name)
	}
}

// reportSwallowed reports the events that fall through to a plain Keep.
func (p *pass) reportSwallowed(m *chart.Machine) {
	names := map[token.Pos][]string{}
	for _, e := range m.Events {
		names[e.Swallowed] = append(names[e.Swallowed], e.Name)
	}
	for _, e := range m.Events {
		if events := names[e.Swallowed]; e.Swallowed.IsValid() {
			p.findingf(e.Swallowed, "no case names %s, so this Keep drops %s", listOf("event", events), agreeing(events, "it", "them"))
		}
	}
}

// reportUnreached reports the states that cannot be entered.
func (p *pass) reportUnreached(m *chart.Machine) {
	blind := m.Blind()
	var untargeted []string
	for _, s := range m.States {
		switch {
		case !s.Declared || s.Reached || s.Spare:
		case blind == nil:
			p.findingf(cmp.Or(s.Pos, m.Pos), "nothing leads to state %s from the machine's initial state", s.Name)
		case !s.Targeted:
			untargeted = append(untargeted, s.Name)
		}
	}
	if len(untargeted) == 0 {
		return
	}
	hasNote := len(m.Gaps) > 0 || blind.Kind == interp.Opaque && blind.Event != nil
	mayBeInitial := len(untargeted) == 1 && blind.From == nil
	if !hasNote && !mayBeInitial {
		p.notef(cmp.Or(blind.Pos, m.Pos), "cannot follow which state this leads to, and nothing else leads to %s", strings.Join(untargeted, " or "))
	}
}

// reportStranded reports events postponed in a state with no way out.
func (p *pass) reportStranded(m *chart.Machine) {
	canLeave := leavableStates(m)
	stranded := newPairSet(m)
	for _, r := range m.Reactions {
		switch {
		case !r.Kind.Postpones() || r.Event == nil || r.Unsure || r.Leaf.Other || canLeave[r.Leaf]:
		case r.Event.Other:
			p.findingf(r.Pos, "an event of type %s is postponed in state %s, which can never be left", r.Event.Name, r.Leaf.Name)
		default:
			stranded.add(r.Pos, pair{r.Leaf, r.Event})
		}
	}
	for _, g := range stranded.groups() {
		p.findingf(g.pos, "%s %s postponed in %s, which can never be left",
			listOf("event", g.events), agreeing(g.events, "is", "are"), listOf("state", g.states))
	}
}

// leavableStates returns the leaves that have a way out. Stopping is one, as for
// a state that drains, unless the event stops the machine in every state.
// StopIfIdle is none, since a postponed event prevents it.
func leavableStates(m *chart.Machine) map[*chart.State]bool {
	leavable := map[*chart.State]bool{}
	answering := map[*chart.State]bool{}
	stopsIn := map[*chart.Event]map[*chart.State]bool{}
	for _, r := range m.Reactions {
		if r.Changes && (r.Event != nil || r.From == r.Leaf) { // a parent's OnEnter runs before the leaf is entered
			leavable[r.Leaf] = true
		}
		if r.Event == nil {
			continue
		}
		answering[r.Leaf] = true
		if r.Kind.Stops() {
			if stopsIn[r.Event] == nil {
				stopsIn[r.Event] = map[*chart.State]bool{}
			}
			stopsIn[r.Event][r.Leaf] = true
		}
	}
	for _, states := range stopsIn {
		for s := range states {
			leavable[s] = leavable[s] || len(states) < len(answering)
		}
	}
	return leavable
}

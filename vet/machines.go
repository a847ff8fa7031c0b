package vet

import (
	"cmp"
	"slices"
	"strings"

	"github.com/heddle-go/heddle/internal/analysis/chart"
	"github.com/heddle-go/heddle/internal/analysis/interp"
)

func checkMachines(p *pass) {
	gaps := p.charts.Gaps
	for _, m := range p.charts.Machines {
		gaps = slices.Concat(gaps, m.Gaps)
		p.unhandled(m)
		p.swallowed(m)
		p.unreached(m)
		p.stranded(m)
	}
	for _, gap := range gaps {
		p.notef(gap.Pos, "cannot follow %s, so nothing is proved of it", gap.What)
	}
	for _, fn := range p.charts.Loose {
		p.notef(fn.Pos, "cannot follow this handler into a machine of its package, so nothing is proved of it here")
	}
}

type pair struct {
	state *chart.State
	event *chart.Event
}

func (p *pass) unhandled(m *chart.Machine) {
	found := map[pair]bool{}
	for _, r := range m.Reactions {
		if r.Kind == interp.Unhandled && r.Event != nil && !r.Unsure && !r.From.Other && !r.Event.Other {
			found[pair{r.From, r.Event}] = true
			p.findingf(r.Pos, "event %s in state %s can reach Unhandled", r.Event.Name, r.From.Name)
		}
	}
	for _, r := range m.Reactions {
		switch {
		case r.Event == nil || found[pair{r.From, r.Event}]:
		case r.Kind == interp.Opaque && len(m.Gaps) == 0:
			p.notef(r.Pos, "cannot follow how this Step is chosen, so some events may be unhandled")
		case r.Kind != interp.Unhandled:
		case r.Event.Other:
			p.notef(r.Pos, "cannot follow which events get here: %s is neither a set of constants nor a sealed interface", m.EventType.Name())
		case r.From.Other:
			p.notef(r.Pos, "cannot follow which states get here: %s is neither a set of constants nor a sealed interface", m.StateType.Name())
		default:
			p.notef(r.Pos, "cannot follow the conditions that lead here, so some events may be unhandled")
		}
	}
}

func (p *pass) swallowed(m *chart.Machine) {
	for _, e := range m.Events {
		if e.Swallowed.IsValid() {
			p.findingf(e.Swallowed, "no case names event %s, so this Keep drops it", e.Name)
		}
	}
}

func (p *pass) unreached(m *chart.Machine) {
	var states []*chart.State
	for _, s := range m.States {
		if s.Declared && !s.Reached && !s.Spare {
			states = append(states, s)
		}
	}
	blind := m.Blind()
	if blind == nil {
		for _, s := range states {
			p.findingf(cmp.Or(s.Pos, m.Pos), "nothing leads to state %s from the machine's initial state", s.Name)
		}
		return
	}
	if blind.Kind == interp.Opaque && (blind.Event != nil || len(m.Gaps) > 0) { // which has its note
		return
	}
	var names []string
	for _, s := range states {
		if !slices.ContainsFunc(m.Reactions, func(r chart.Reaction) bool { return r.To == s && r.From != s }) {
			names = append(names, s.Name)
		}
	}
	if len(names) > 1 || len(names) == 1 && blind.From != nil { // one may well be the initial state
		p.notef(cmp.Or(blind.Pos, m.Pos), "cannot follow which state this leads to, and nothing else leads to %s", strings.Join(names, " or "))
	}
}

// stranded reports events postponed in a state with no way out. Stopping is one,
// as for a state that drains, unless the event stops the machine in any state.
func (p *pass) stranded(m *chart.Machine) {
	live, stops := map[*chart.State]bool{}, map[*chart.Event]map[*chart.State]bool{}
	left := map[*chart.State]bool{}
	for _, r := range m.Reactions {
		if r.Event != nil {
			live[r.From] = true
		}
		left[r.From] = left[r.From] || r.Changes
		if r.Kind == interp.Stop || r.Kind == interp.Fail {
			if stops[r.Event] == nil {
				stops[r.Event] = map[*chart.State]bool{}
			}
			stops[r.Event][r.From] = true
		}
	}
	for event, states := range stops {
		for s := range states {
			left[s] = left[s] || event != nil && len(states) < len(live)
		}
	}
	for _, r := range m.Reactions {
		if (r.Kind == interp.Postpone || r.Kind == interp.PostponeInto) && r.Event != nil && !left[r.From] && !r.Unsure && !r.From.Other {
			event := "event "
			if r.Event.Other {
				event = "an event of type "
			}
			p.findingf(r.Pos, "%s is postponed in state %s, which can never be left", event+r.Event.Name, r.From.Name)
		}
	}
}

package main

import (
	"math/bits"
	"time"

	"github.com/heddle-go/heddle/machine"
	"github.com/heddle-go/heddle/supervisor"
)

// A Role is a member's state.
type Role string

const (
	Follower  Role = "follower"
	Candidate Role = "candidate"
	Leader    Role = "leader"
)

// An Event is a message between members, or one of a member's timeouts.
type Event interface{ event() }

type (
	// RequestVote asks for a member's one vote in a term.
	RequestVote struct{ Term, From int }
	// Vote grants it. A refusal is silence.
	Vote struct{ Term, From int }
	// Heartbeat says that the term has a leader.
	Heartbeat struct{ Term, From int }
	// Ack answers a Heartbeat.
	Ack struct{ Term, From int }

	// Silence is the election timeout.
	Silence struct{}
	// Tick tells a leader to send heartbeats.
	Tick struct{}
)

func (RequestVote) event() {}
func (Vote) event()        {}
func (Heartbeat) event()   {}
func (Ack) event()         {}
func (Silence) event()     {}
func (Tick) event()        {}

const (
	minElectionTimeout = 150 * time.Millisecond
	heartbeatInterval  = 50 * time.Millisecond
	nobody             = -1 // in VotedFor
)

// A Ballot is what a member must not forget when it crashes.
type Ballot struct{ Term, VotedFor int }

// A Member is a machine's data.
type Member struct {
	Ballot
	id    int
	peers []machine.Ref[Event]

	// heard has a bit for each member that has voted for this candidate, or has
	// answered this leader's last heartbeat.
	heard uint
}

type (
	entry = machine.Entry[Role, Event]
	turn  = machine.Turn[Role, Event]
	step  = machine.Step[Role, Event]
)

// NewMember returns member id of a cluster, as it first starts.
func NewMember(id int, peers []machine.Ref[Event]) machine.Spec[Role, Member, Event] {
	spec := machine.New(Follower, Member{Ballot: Ballot{VotedFor: nobody}, id: id, peers: peers}, (*Member).handle)
	spec.OnEnter = (*Member).enter
	return spec
}

// Recover returns the member as it starts again after a crash.
func (d *Member) Recover() Member { return Member{Ballot: d.Ballot, id: d.id, peers: d.peers} }

func (d *Member) enter(m entry, _ Role) step {
	switch m.State() {
	case Candidate:
		d.Ballot = Ballot{Term: d.Term + 1, VotedFor: d.id}
		d.heard = 1 << d.id
		for to := range d.peers {
			d.send(to, RequestVote{d.Term, d.id})
		}
	case Leader:
		d.heard = 1<<len(d.peers) - 1 // everyone gets the first heartbeat
		return m.Keep().Then(Tick{})
	default:
		d.heard = 0
	}
	return withElectionTimeout(m.Keep())
}

// electionTimeout is random, from the minimum to twice that, so that candidates seldom
// clash. Unlike math/rand, a Backoff follows the seed of a simulation.
var electionTimeout = supervisor.Backoff{Min: 2 * minElectionTimeout, Jitter: 0.5}

// withElectionTimeout restarts that timeout.
func withElectionTimeout(s step) step {
	return s.StateTimeout(electionTimeout.Delay(0), Silence{})
}

func (d *Member) handle(m turn, ev Event) step {
	// A message from an earlier term is ignored. One from a later term makes any
	// member a follower in that term.
	term := termOf(ev, d.Term)
	switch {
	case term < d.Term:
		return m.Keep()
	case term > d.Term:
		d.Ballot = Ballot{Term: term, VotedFor: nobody}
		if m.State() != Follower {
			return m.Transition(Follower).Then(ev)
		}
	}

	switch ev := ev.(type) {
	case Silence:
		if m.State() == Candidate {
			return m.Reenter()
		}
		return m.Transition(Candidate)

	case RequestVote:
		if d.VotedFor != nobody && d.VotedFor != ev.From {
			return m.Keep()
		}
		d.VotedFor = ev.From
		d.send(ev.From, Vote{d.Term, d.id})
		return withElectionTimeout(m.Keep())

	case Vote:
		if m.State() == Candidate {
			d.heard |= 1 << ev.From
			if bits.OnesCount(d.heard) > len(d.peers)/2 {
				return m.Transition(Leader)
			}
		}
		return m.Keep()

	case Tick:
		// Only members that answered the last heartbeat get another, so that none pile
		// up on a slow member. The price is that a lost heartbeat causes an election.
		for to := range d.peers {
			if d.heard&(1<<to) != 0 {
				d.send(to, Heartbeat{d.Term, d.id})
			}
		}
		d.heard = 0
		return m.Keep().StateTimeout(heartbeatInterval, Tick{})

	case Heartbeat:
		d.send(ev.From, Ack{d.Term, d.id})
		return withElectionTimeout(m.Transition(Follower))

	case Ack:
		if m.State() == Leader {
			d.heard |= 1 << ev.From
		}
		return m.Keep()
	}
	return m.Unhandled()
}

// termOf returns the term of a message. A timeout belongs to the current one.
func termOf(ev Event, current int) int {
	switch ev := ev.(type) {
	case RequestVote:
		return ev.Term
	case Vote:
		return ev.Term
	case Heartbeat:
		return ev.Term
	case Ack:
		return ev.Term
	}
	return current
}

func (d *Member) send(to int, ev Event) {
	if to != d.id {
		_ = d.peers[to].TrySend(ev) // the protocol copes with loss
	}
}

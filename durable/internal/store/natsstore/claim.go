package natsstore

import (
	"context"
	"encoding/json"
	"errors"
	"math"
	"sync"
	"time"

	"github.com/heddle-go/heddle/durable/internal/format"
	"github.com/heddle-go/heddle/durable/internal/store"
	"github.com/nats-io/nats.go"
)

// A claim is a [store.Claim]: the last message on a partition's claim subject.
type claim struct {
	partition
	store   *Store
	fence   fence
	session *session
	ctx     context.Context // ends with the claim; its cause is an ErrConflict
	end     context.CancelCauseFunc

	inbox   inbox
	index   indexer
	witness witness // the writer's own

	sub         *nats.Subscription // to the inbox's packs
	surveyed    chan struct{}      // a survey has found the claim in order
	stopUpkeep  context.CancelFunc
	upkeepEnded sync.WaitGroup
}

// holderMessage is what a claim subject holds.
type holderMessage struct {
	format.Stamp
	Host string `json:"host,omitempty"`
}

// holderPut is stamped with the current format, which keeps hosts of an earlier
// release out of the partition for good.
func holderPut(subject, host string) put {
	data, _ := json.Marshal(holderMessage{format.Now, host}) // it has no field that can fail
	return put{subject: subject, data: data}
}

// Holder implements [store.Backend].
func (s *Store) Holder(ctx context.Context, kind string, number int) (store.Holder, error) {
	v, err := s.leaderView(ctx)
	if err != nil {
		return store.Holder{}, err
	}
	subject := s.partition(kind, number).claim
	found, _, err := s.last(ctx, v, subject, s.names.importing())
	if err != nil {
		return store.Holder{}, err
	}
	if len(found[s.names.importing()].data) > 0 {
		return store.Holder{}, errImporting
	}
	var holder holderMessage
	_ = json.Unmarshal(found[subject].data, &holder) // what is no claim can be replaced
	if holder.Format > format.Current {
		return store.Holder{}, format.Newer(holder.Format)
	}
	return store.Holder{Host: holder.Host, Token: found[subject].seq}, nil
}

// Claim implements [store.Backend].
func (s *Store) Claim(ctx context.Context, kind string, number int, host string, last store.Holder) (store.Claim, error) {
	if err := s.markCurrent(ctx); err != nil {
		return nil, err
	}
	p := s.partition(kind, number)
	u := &unit{puts: []put{holderPut(p.claim, host).replacing(last.Token)}}
	if err := s.commit(ctx, u); err != nil {
		return nil, err
	}
	// An import that began before the claim was stored shows here. One that begins
	// later replaces the claim.
	found, _, err := s.last(ctx, view{fresh: u.seq}, p.directory, s.names.importing())
	if err != nil {
		return nil, err
	}
	if len(found[s.names.importing()].data) > 0 {
		return nil, errImporting
	}

	c := &claim{
		partition: p, store: s, fence: fence{p.claim, u.seq}, session: u.session,
		witness: witness{subject: p.claim, seq: u.seq}, surveyed: make(chan struct{}, 1),
	}
	c.inbox.init()
	c.index.init(found[p.directory])
	c.ctx, c.end = context.WithCancelCause(u.session.ctx)
	c.sub, err = s.nc.Subscribe(s.names.repeated(p.inbox), c.arrive)
	if err != nil {
		c.end(store.ErrConflict)
		return nil, err
	}
	s.register(c, true)
	var upkeep context.Context
	upkeep, c.stopUpkeep = context.WithCancel(c.ctx)
	c.upkeepEnded.Go(func() { c.upkeep(upkeep) })
	return c, nil
}

func (s *Store) register(c *claim, held bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if held {
		s.claims[c] = true
	} else {
		delete(s.claims, c)
	}
}

func (s *Store) liveClaims() (claims []*claim) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for c := range s.claims {
		if c.ctx.Err() == nil {
			claims = append(claims, c)
		}
	}
	return claims
}

// Release implements [store.Claim]. The next holder can do without any of its steps.
func (c *claim) Release(ctx context.Context) {
	s := c.store
	defer context.AfterFunc(ctx, func() { c.end(store.ErrConflict) })()
	c.stopUpkeep()
	c.upkeepEnded.Wait()
	if ctx.Err() == nil && c.ctx.Err() == nil {
		// The empty unit has the writer check the witness, as a survey does.
		if err := s.commit(ctx, &unit{claim: c}); err == nil {
			c.trim(ctx)
			_ = c.checkpoint(ctx, c.index.isBehind())
		}
	}
	orderly := ctx.Err() == nil && c.ctx.Err() == nil
	c.end(store.ErrConflict)
	s.register(c, false)
	_ = c.sub.Unsubscribe() // it fails only if the connection is closed
	if orderly {
		_ = s.commit(ctx, &unit{puts: []put{holderPut(c.fence.subject, "").replacing(c.fence.seq)}})
	}
}

// Removable implements [store.Claim]. Without the record's cursor, messages that
// are still in the inbox would take effect again. And the index must have forgotten
// the machine, because after a crash only the record would tell it to.
func (c *claim) Removable(key string, tag store.Tag) bool {
	return c.inbox.isTrimmed(tag.Cursor) && !c.index.mayListMachine(format.Digest(key))
}

// Poll implements [store.Backend]. It also ends the claims that have been replaced.
func (s *Store) Poll(ctx context.Context, claims []store.Claim) error {
	ours := make([]*claim, 0, len(claims))
	for _, c := range claims {
		ours = append(ours, c.(*claim))
	}
	return s.poll(ctx, ours)
}

func (s *Store) poll(ctx context.Context, claims []*claim) error {
	if len(claims) == 0 {
		return nil
	}
	sess := s.currentSession()
	highest := sess.highest.Load()
	if s.replicated.Load() {
		highest = sess.acked.Load() // a replica may have been ahead of the leader
	}
	v, err := s.leaderView(ctx)
	if err != nil {
		return err
	}
	// Only what is new since the last poll is fetched, so an idle one is cheap.
	v.from = math.MaxUint64
	var subjects []string
	for _, c := range claims {
		v.from = min(v.from, c.inbox.polledUpTo()+1)
		subjects = append(subjects, c.fence.subject, c.partition.inbox)
	}
	found, upTo, err := s.last(ctx, v, subjects...)
	if err != nil {
		return err
	}
	if max(upTo, v.fresh) < highest {
		s.lostTail(sess, "the stream has become shorter")
	}
	raise(&sess.highest, upTo)
	for _, c := range claims {
		if latest := found[c.fence.subject].seq; latest != 0 && latest != c.fence.seq {
			c.end(store.ErrConflict)
		}
		c.inbox.polled(found[c.partition.inbox].seq, upTo)
	}
	return nil
}

// surveyEvery is how often claims and inboxes are checked, in case a pack was not
// repeated or this process was paused.
const surveyEvery = time.Second

// survey checks all claims together, and then lets each do its upkeep.
func (s *Store) survey() {
	life := s.env.Life
	tick := time.NewTicker(surveyEvery)
	defer tick.Stop()
	for ticks := 1; ; ticks++ {
		select {
		case <-life.Done():
			return
		case <-tick.C:
		}
		s.watches.remind(ticks)
		claims := s.liveClaims()
		if len(claims) == 0 {
			continue
		}
		err := s.poll(life, claims)
		if err == nil {
			err = s.commit(life, &unit{}) // which has the writer check the witness
		}
		if err != nil {
			continue // until the next survey
		}
		for _, c := range claims {
			signal(c.surveyed)
		}
	}
}

// upkeep brings the index up to date, and then keeps it so and trims the inbox.
// Whatever fails is tried again after the next survey.
func (c *claim) upkeep(ctx context.Context) {
	var reported error
	report := func(err error) {
		if err != nil && reported == nil && ctx.Err() == nil && !errors.Is(err, store.ErrConflict) {
			c.store.env.Log.Warn("durable index not updated", "subject", c.directory, "error", err)
		}
		reported = err
	}
	report(c.recoverIndex(ctx))
	for {
		select {
		case <-ctx.Done():
			return
		case <-c.index.crowded:
			report(c.checkpoint(ctx, false))
		case <-c.surveyed:
			c.trim(ctx)
			err := c.recoverIndex(ctx)
			if err == nil && c.index.isDue(c.session.settled.Load()) {
				err = c.checkpoint(ctx, true)
			}
			report(err)
		}
	}
}

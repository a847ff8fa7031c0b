package host

import (
	"context"
	"math"
	"time"

	"github.com/heddle-go/heddle/durable/internal/cell"
	"github.com/heddle-go/heddle/durable/internal/format"
	"github.com/heddle-go/heddle/durable/internal/store"
	"github.com/heddle-go/heddle/internal/hook/sched"
	"github.com/heddle-go/heddle/task"
)

// A deadline is kept in one place: the Wake of its record, by which the backend indexes
// it. The partition's holder asks which keys are due, and wakes them. Only a commit
// moves a record's Wake, so a key that could not be woken stays due.

const (
	// rescanEvery is how often a partition looks at every key that is due, and not only
	// at those that have become so. It also bounds the harm of a jump of the clock.
	rescanEvery = 20 * time.Second

	scanPause = 500 * time.Millisecond // after a failure
)

// keepDeadlines wakes each key whose time has come, until the partition closes.
func (p *partition) keepDeadlines() {
	timer := time.NewTimer(rescanEvery)
	defer timer.Stop()
	rescanAt := time.Now().Add(rescanEvery)
	for p.open.Err() == nil {
		now := time.Now()
		rescan := !now.Before(rescanAt)
		if rescan {
			rescanAt = now.Add(rescanEvery)
		}
		from, wait := p.beginScan(now.UnixNano(), rescan)
		if wait == 0 {
			p.scan(from, now.UnixNano())
			continue
		}
		timer.Reset(min(wait, rescanAt.Sub(now)))
		sched.Receive("waits for a deadline", sched.Who{}, p.deadline, p.open.Done(), timer.C)
	}
}

// beginScan returns how long it is until a key is due. If that is 0, the caller must
// wake those that are due after from.
func (p *partition) beginScan(now int64, rescan bool) (from int64, wait time.Duration) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if now < p.nextWake && !rescan {
		return 0, time.Duration(p.nextWake - now)
	}
	from = min(p.wokenUpTo, now)
	if rescan {
		from = math.MinInt64
	}
	p.wokenUpTo, p.nextWake = now, math.MaxInt64
	return from, 0
}

func (p *partition) scan(from, to int64) {
	wakeUps := p.announcer(format.Message{Op: format.Wake, At: to})
	next, err := p.claim.Due(p.open, from, to, wakeUps.send)
	if err != nil || wakeUps.err != nil {
		next = from + 1
		_ = task.Sleep(p.open, scanPause)
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.wakeAt(next)
}

// wakeAt has the keys that are due at t woken then. Zero is never. The caller holds
// the lock.
func (p *partition) wakeAt(t int64) {
	if t == 0 {
		return
	}
	p.wokenUpTo = min(p.wokenUpTo, t-1)
	if t < p.nextWake {
		p.nextWake = t
		signal(p.deadline)
	}
}

// resumeTasks sends Resume to each key that has tasks.
func (p *partition) resumeTasks() {
	for p.open.Err() == nil {
		resumes := p.announcer(format.Message{Op: format.Resume})
		err := p.claim.WithTasks(p.open, resumes.send)
		if err == nil && resumes.err == nil {
			return
		}
		_ = task.Sleep(p.open, scanPause)
	}
}

// An announcer gives keys a message of the host's own. Before the first, it waits for
// the inbox to be read. That puts a wake-up behind the events that were stored before
// its deadline, and Resume behind all that the lost tasks stored.
type announcer struct {
	partition *partition
	message   format.Message
	began     time.Time // to read the inbox; its messages count as stored then
	err       error     // if not nil, some keys were left out
}

func (p *partition) announcer(m format.Message) *announcer {
	return &announcer{partition: p, message: m}
}

func (n *announcer) send(key string) {
	if n.began.IsZero() {
		n.began = time.Now()
		n.err = n.partition.catchUp()
	}
	if n.err != nil {
		return
	}
	m := n.message
	m.Key = []byte(key)
	n.partition.admit(newEntry(&m, n.began, time.Now()))
}

// applyRetention wakes the final machines that were stored under another
// Kind.RetainFinal, or none, so that they get the Wake that is now right. It looks
// again every hour, since hosts with the old setting may still be running.
func (h *host) applyRetention(ctx context.Context) {
	for pause := time.Second; task.Sleep(ctx, pause) == nil; {
		pause = time.Hour
		if err := h.wakeFinalMachines(ctx); err != nil && ctx.Err() == nil {
			h.log.Warn("durable final machines not checked against RetainFinal", "error", err)
			pause = time.Minute
		}
	}
}

func (h *host) wakeFinalMachines(ctx context.Context) error {
	e, kind := h.engine, h.kind.Name()
	isOutdated := func(g format.Group) bool {
		return g.Final && g.Retain != int64(h.kind.RetainFinal()) && g.Version <= h.kind.Version()
	}
	return task.Run(ctx, func(s *task.Scope) error {
		for found, err := range e.Find(s.Context(), kind, store.Query{Match: isOutdated}) {
			if err != nil {
				return err
			}
			key := string(found.Record.Key)
			wakeUp, err := cell.EncodeMessage(key, format.Message{Op: format.Wake}, e.info.Limit)
			if err == nil {
				err = s.GoWait(s.Context(), func(ctx context.Context) error {
					return e.send(ctx, store.Message{Kind: kind, Key: key, Data: wakeUp})
				})
			}
			if err != nil {
				return err
			}
		}
		return nil
	}, task.Limit(maxRunners))
}

package main

import (
	"context"
	"errors"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/heddle-go/heddle/durable"
	"github.com/heddle-go/heddle/supervisor"
)

var backoff = supervisor.Backoff{Min: 50 * time.Millisecond, Max: 10 * time.Second, Jitter: 0.5}

var charge = &durable.Activity[int64, Event]{
	Name: "charge",
	Run: func(ctx context.Context, cents int64) (Event, error) {
		id, _ := durable.Attempt(ctx)
		err := payments.transfer(id, cents)
		if errors.Is(err, errDeclined) {
			return nil, durable.Permanent(err)
		}
		return Charged{}, err
	},
	Failed: func(_ int64, err error) Event {
		return ChargeFailed{Declined: errors.Is(err, errDeclined), Reason: err.Error()}
	},
	Attempts: 20,
	Backoff:  backoff,
	Timeout:  5 * time.Second,
	Limit:    64,
}

// A refund is owed, so it is tried for as long as it takes.
var refund = &durable.Activity[int64, Event]{
	Name: "refund",
	Run: func(ctx context.Context, cents int64) (Event, error) {
		id, _ := durable.Attempt(ctx)
		return Repaid{}, payments.transfer(id, -cents)
	},
	Backoff: backoff,
	Timeout: 5 * time.Second,
}

var (
	errDeclined    = errors.New("the card was declined")
	errUnavailable = errors.New("the payment provider is unavailable")
	errNoAnswer    = errors.New("the payment provider did not answer")
)

// payments is configured before any order runs.
var payments provider

// A provider stands for a payment service. Like a real one, it sometimes fails before
// it has moved the money and sometimes after, and it moves it once for each key.
type provider struct {
	failureRate float64
	cardLimit   int64 // a larger charge is declined; 0 is no limit

	mu        sync.Mutex
	transfers map[string]int64 // guarded by mu; by idempotency key
}

func (p *provider) transfer(idempotencyKey string, cents int64) error {
	luck := rand.Float64()
	switch {
	case luck < p.failureRate/2:
		return errUnavailable
	case p.cardLimit > 0 && cents > p.cardLimit:
		return errDeclined
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.transfers == nil {
		p.transfers = map[string]int64{}
	}
	p.transfers[idempotencyKey] = cents
	if luck < p.failureRate {
		return errNoAnswer
	}
	return nil
}

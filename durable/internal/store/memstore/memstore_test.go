package memstore_test

import (
	"context"
	"math/rand/v2"
	"testing"

	"github.com/heddle-go/heddle/durable/internal/store"
	"github.com/heddle-go/heddle/durable/internal/store/memstore"
	"github.com/heddle-go/heddle/durable/internal/store/storetest"
)

func TestContract(t *testing.T) {
	storetest.Run(t, func(*testing.T) storetest.Namespace {
		db := memstore.New(nil)
		var first *memstore.Conn
		return storetest.Namespace{
			Open: func(ctx context.Context, cfg store.Config, env store.Env) (store.Backend, error) {
				c, err := db.Connect(ctx, cfg, env)
				if first == nil {
					first = c
				}
				return c, err
			},
			Disturb: func() (stop func()) {
				r := rand.New(rand.NewPCG(1, 1))
				faults := [8]memstore.Fault{memstore.Refuse, memstore.LoseAnswer}
				first.Inject(func(memstore.Op) memstore.Fault { return faults[r.IntN(len(faults))] })
				return func() { first.Inject(nil) }
			},
		}
	})
}

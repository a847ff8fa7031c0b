package postgres_test

import (
	"context"
	"log"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/heddle-go/heddle/durable"
	"github.com/heddle-go/heddle/durable/postgres"
	"github.com/heddle-go/heddle/machine"
	"github.com/heddle-go/heddle/task"
)

type (
	Parcel  struct{ ID string }
	Scanned struct{ Place string }
)

// A parcel's state is where it was last scanned, and its row says the same.
func (p *Parcel) handle(m machine.Turn[string, Scanned], ev Scanned) machine.Step[string, Scanned] {
	err := postgres.Exec(m.Context(), "UPDATE parcels SET place = $1 WHERE id = $2", ev.Place, p.ID)
	if err != nil {
		panic(err) // which commits nothing
	}
	return m.Transition(ev.Place)
}

var parcelKind = durable.Kind[string, Parcel, Scanned]{
	Name: "parcel",
	Spec: func(id string) machine.Spec[string, Parcel, Scanned] {
		return machine.New("unseen", Parcel{ID: id}, (*Parcel).handle)
	},
}

func Example() {
	const id = "P-17"
	ctx := context.Background()
	pool, err := pgxpool.New(ctx, "postgres://localhost/shop")
	if err != nil {
		log.Fatal(err)
	}
	defer pool.Close()

	err = task.Run(ctx, func(s *task.Scope) error {
		engine, err := postgres.Open(s, pool)
		if err != nil {
			return err
		}
		parcels, err := durable.Host(engine, parcelKind)
		if err != nil {
			return err
		}
		// The row and the event are stored together, or neither is.
		return pgx.BeginFunc(ctx, pool, func(tx pgx.Tx) error {
			if _, err := tx.Exec(ctx, "INSERT INTO parcels (id) VALUES ($1)", id); err != nil {
				return err
			}
			return parcels.Ref(id).Send(postgres.WithTx(ctx, tx), Scanned{Place: "depot"})
		})
	})
	if err != nil {
		log.Print(err)
	}
}

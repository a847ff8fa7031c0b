package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/heddle-go/heddle/durable"
	"github.com/heddle-go/heddle/machine"
)

const (
	maxBody     = 16 << 10
	maxID       = 200
	answerLimit = 15 * time.Second // long enough for a key to move, or a leader to be elected
)

var errBadRequest = errors.New("bad request")

type api struct {
	fleet     *durable.Fleet[State, Order, Event]
	payWithin time.Duration
}

func (a api) routes() http.Handler {
	mux := http.NewServeMux()
	mux.Handle("PUT /orders/{id}", endpoint(http.StatusCreated, a.place))
	mux.Handle("GET /orders/{id}", endpoint(http.StatusOK, a.get))
	for action := range moves {
		mux.Handle("POST /orders/{id}/"+action, endpoint(http.StatusOK, a.act(action)))
	}
	mux.Handle("GET /orders", endpoint(http.StatusOK, a.list))
	mux.Handle("GET /orders/{id}/history", endpoint(http.StatusOK, a.history))
	mux.Handle("GET /counts", endpoint(http.StatusOK, a.counts))
	return mux
}

func (a api) place(ctx context.Context, r *http.Request) (View, error) {
	var in struct {
		Item  string `json:"item"`
		Cents int64  `json:"cents"`
	}
	if err := json.NewDecoder(r.Body).Decode(&in); err != nil {
		return View{}, fmt.Errorf("%w: reading the order: %w", errBadRequest, err)
	}
	id := r.PathValue("id")
	if in.Item == "" || in.Cents <= 0 || len(id) > maxID {
		return View{}, fmt.Errorf("%w: an order needs an item, cents above 0, and an id of at most %d bytes", errBadRequest, maxID)
	}
	view, err := a.call(ctx, r, func(reply machine.Reply[View]) Event { return Place{in.Item, in.Cents, a.payWithin, reply} })
	if errors.Is(err, durable.ErrIDReused) {
		// The same request makes another event in a copy with another -pay-within.
		existing, loadErr := a.load(ctx, id)
		if loadErr == nil && existing.Item == in.Item && existing.Cents == in.Cents {
			return existing, nil
		}
	}
	return view, err
}

func (a api) act(action string) func(context.Context, *http.Request) (View, error) {
	return func(ctx context.Context, r *http.Request) (View, error) {
		// Any event would create the machine.
		if _, err := a.load(ctx, r.PathValue("id")); err != nil {
			return View{}, err
		}
		return a.call(ctx, r, func(reply machine.Reply[View]) Event { return Act{action, reply} })
	}
}

// call gives a request that repeats an Idempotency-Key the answer of the first.
func (a api) call(ctx context.Context, r *http.Request, request func(machine.Reply[View]) Event) (View, error) {
	id := r.PathValue("id")
	ctx = durable.Idempotent(ctx, r.Header.Get("Idempotency-Key"))
	view, err := machine.Call(ctx, a.fleet.Ref(id), request)
	if errors.Is(err, durable.ErrDuplicate) {
		return a.load(ctx, id) // no answer was kept, so the order as it stands must do
	}
	return view, err
}

// get returns the order. With ?until=STATE it first waits for that state, for as long
// as it can, and the client must look at which state it got.
func (a api) get(ctx context.Context, r *http.Request) (View, error) {
	id := r.PathValue("id")
	if until := State(r.FormValue("until")); until != "" {
		waiting, cancel := context.WithTimeout(ctx, answerLimit*2/3)
		defer cancel()
		rec, err := a.fleet.Wait(waiting, id, func(rec durable.Record[State, Order]) bool { return rec.State == until })
		if err == nil {
			return rec.Data.view(rec.State), nil
		}
	}
	return a.load(ctx, id)
}

func (a api) load(ctx context.Context, id string) (View, error) {
	rec, err := a.fleet.Load(ctx, id)
	if err == nil && rec.State == Empty {
		err = durable.ErrNotFound
	}
	return rec.Data.view(rec.State), err
}

// endpoint serves the result of a function as JSON, and its error as a status.
func endpoint[T any](success int, serve func(context.Context, *http.Request) (T, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		ctx, cancel := context.WithTimeout(r.Context(), answerLimit)
		defer cancel()
		r.Body = http.MaxBytesReader(w, r.Body, maxBody)
		result, err := serve(ctx, r)
		switch {
		case err == nil:
			w.Header().Set("Content-Type", "application/json")
			w.WriteHeader(success)
			_ = json.NewEncoder(w).Encode(result) // it fails only if the client has gone
		case errors.Is(err, errBadRequest), errors.Is(err, durable.ErrBadCursor):
			http.Error(w, err.Error(), http.StatusBadRequest)
		case errors.Is(err, errDeclined):
			http.Error(w, err.Error(), http.StatusPaymentRequired)
		case errors.Is(err, durable.ErrNotFound):
			http.Error(w, "no such order", http.StatusNotFound)
		case errors.Is(err, errConflict):
			http.Error(w, err.Error(), http.StatusConflict)
		case errors.Is(err, durable.ErrIDReused):
			http.Error(w, "the Idempotency-Key was used for a different request", http.StatusUnprocessableEntity)
		case errors.Is(err, errInReview):
			http.Error(w, err.Error(), http.StatusBadGateway)
		default: // it may yet take effect: the client repeats it with the same Idempotency-Key
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
		}
	}
}

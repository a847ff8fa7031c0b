package durable_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"slices"
	"time"

	"github.com/heddle-go/heddle/durable"
	"github.com/heddle-go/heddle/machine"
	"github.com/heddle-go/heddle/supervisor"
)

// An Invoice is sent once, by mail. Its events are plain strings.
type Invoice struct{ To string }

var errNoSuchAddress = errors.New("no such address")

// mailer stands for a service that fails twice before it works.
func mailer(ctx context.Context, to, idempotencyKey string) error {
	if _, n := durable.Attempt(ctx); n < 3 {
		return errors.New("try later")
	}
	return nil
}

var sendInvoice = &durable.Activity[string, string]{
	Name: "send invoice",
	Run: func(ctx context.Context, to string) (string, error) {
		id, _ := durable.Attempt(ctx) // the same at every attempt
		err := mailer(ctx, to, id)
		if errors.Is(err, errNoSuchAddress) {
			return "", durable.Permanent(err)
		}
		return "sent", err
	},
	Failed:   func(to string, err error) string { return "undeliverable" },
	Attempts: 10,
	Backoff:  supervisor.Backoff{Min: 10 * time.Millisecond, Max: time.Hour, Jitter: 0.5},
	Timeout:  30 * time.Second,
}

var invoices = durable.Kind[string, Invoice, string]{
	Name:       "invoice",
	Activities: []durable.AnyActivity[string]{sendInvoice},
	History:    100,
	Spec: func(key string) machine.Spec[string, Invoice, string] {
		spec := machine.New("draft", Invoice{To: key}, func(_ *Invoice, m machine.Turn[string, string], ev string) machine.Step[string, string] {
			return m.Transition(ev) // each event names the next state
		})
		spec.OnEnter = func(inv *Invoice, m machine.Entry[string, string], _ string) machine.Step[string, string] {
			if m.State() == "sending" {
				return m.Keep().Run(sendInvoice.With(inv.To))
			}
			return m.Keep()
		}
		return spec
	},
}

func ExampleActivity() {
	withEngine(func(ctx context.Context, engine *durable.Engine) error {
		fleet, err := durable.Host(engine, invoices)
		if err != nil {
			return err
		}
		if err := fleet.Ref("ada").Send(ctx, "sending"); err != nil {
			return err
		}
		rec, err := fleet.Wait(ctx, "ada", func(r durable.Record[string, Invoice]) bool {
			return r.State == "sent" || r.State == "undeliverable"
		})
		fmt.Println(rec.State)
		return err
	})
	// Output: sent
}

func ExampleDriver_FailAttempt() {
	d, err := durable.NewDriver(invoices)
	if err != nil {
		log.Fatal(err)
	}
	_ = d.Send("ada", "sending")
	_ = d.FailAttempt("ada", "send invoice", errors.New("try later"))
	d.Crash()
	info, _ := d.Describe("ada")
	fmt.Println(info.State, info.Tasks[0].Attempts, info.Tasks[0].LastError)

	_ = d.FinishActivity("ada", "send invoice", "sent")
	rec, _ := d.Load("ada")
	fmt.Println(rec.State)
	// Output:
	// sending 1 try later
	// sent
}

func ExampleIdempotent() {
	withEngine(func(ctx context.Context, engine *durable.Engine) error {
		fleet, err := durable.Host(engine, counters)
		if err != nil {
			return err
		}
		for _, n := range []int{5, 5, 6} {
			ctx := durable.Idempotent(ctx, "payment-17")
			total, err := machine.Call(ctx, fleet.Ref("a"), func(r machine.Reply[int]) Add { return Add{n, r} })
			fmt.Println(total, errors.Is(err, durable.ErrIDReused))
		}
		return nil
	})
	// Output:
	// 5 false
	// 5 false
	// 0 true
}

// resendStuck finds the invoices that have been undeliverable for some time, says how
// each got there, and has it try again.
func resendStuck(ctx context.Context, fleet *durable.Fleet[string, Invoice, string], age time.Duration) error {
	stuck := durable.Query[string]{States: []string{"undeliverable"}, EnteredBefore: time.Now().Add(-age)}
	for info, err := range fleet.List(ctx, stuck) {
		if err != nil {
			return err
		}
		for change, err := range fleet.History(ctx, info.Key) {
			if err != nil {
				return err
			}
			fmt.Println(info.Key, change.Cause, change.From, "->", change.To)
		}
		err = fleet.Force(ctx, info.Key, info.Revision, "sending", "the mail server is back")
		if err != nil && !errors.Is(err, durable.ErrConflict) { // a conflict means that it has moved on
			return err
		}
	}
	return nil
}

func ExampleFleet_Force() {
	withEngine(func(ctx context.Context, engine *durable.Engine) error {
		fleet, err := durable.Host(engine, invoices)
		if err != nil {
			return err
		}
		reach := func(state string) error {
			_, err := fleet.Wait(ctx, "ada", func(r durable.Record[string, Invoice]) bool { return r.State == state })
			return err
		}
		err = errors.Join(fleet.Ref("ada").Send(ctx, "undeliverable"), reach("undeliverable"), resendStuck(ctx, fleet, 0), reach("sent"))
		counts, countErr := fleet.Count(ctx)
		fmt.Println(counts)
		return errors.Join(err, countErr)
	})
	// Output:
	// ada init draft -> draft
	// ada event draft -> undeliverable
	// map[sent:1]
}

// An Export writes a file in a plain task, which emits where it has put it.
type Export struct{ URL string }

func writeExport(_ context.Context, emit func(string) bool) { emit("https://example.com/export.csv") }

var exports = durable.Kind[string, Export, string]{
	Name: "export",
	Spec: func(string) machine.Spec[string, Export, string] {
		return machine.New("open", Export{}, func(e *Export, m machine.Turn[string, string], ev string) machine.Step[string, string] {
			if ev == "start" {
				e.URL = ""
				return m.Keep().NamedTask("write", writeExport)
			}
			e.URL = ev
			return m.Keep()
		})
	},
	Resume: func(e *Export, m machine.Entry[string, string], lost []string) machine.Step[string, string] {
		// The task is lost even if its result has been handled, as long as its
		// return has not. Only the data can tell the two apart.
		if slices.Contains(lost, "write") && e.URL == "" {
			return m.Keep().NamedTask("write", writeExport)
		}
		return m.Keep()
	},
}

// Resume starts a task again only if its result has not arrived.
func ExampleKind_resume() {
	d, err := durable.NewDriver(exports)
	if err != nil {
		log.Fatal(err)
	}
	_ = d.Send("a", "start")
	d.Crash()
	fmt.Println(d.Tasks("a"))

	_ = d.Emit("a", "write", "https://example.com/export.csv")
	d.Crash() // before EndTask
	fmt.Println(d.Tasks("a"))
	// Output:
	// [write]
	// []
}

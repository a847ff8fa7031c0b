package machine_test

import (
	"context"
	"fmt"
	"time"

	"github.com/heddle-go/heddle/machine"
	"github.com/heddle-go/heddle/task"
)

// A Hit counts a visit to a page. With Idle set, it is the page's own timeout.
type Hit struct {
	Reply machine.Reply[int]
	Idle  bool
}

func countHit(hits *int, m machine.Turn[string, Hit], hit Hit) machine.Step[string, Hit] {
	if hit.Idle {
		return m.StopIfIdle().EventTimeout(time.Minute, hit)
	}
	*hits++
	hit.Reply.Send(*hits)
	return m.Keep().EventTimeout(time.Minute, Hit{Idle: true})
}

func ExampleNewKeyed() {
	err := task.Run(context.Background(), func(s *task.Scope) error {
		pages := machine.NewKeyed(s, func(path string) machine.Spec[string, int, Hit] {
			spec := machine.New("counting", 0, countHit)
			spec.Label = "page " + path
			return spec
		})
		for _, path := range []string{"/", "/about", "/"} {
			n, err := machine.Call(s.Context(), pages.Ref(path), func(r machine.Reply[int]) Hit {
				return Hit{Reply: r}
			})
			if err != nil {
				return err
			}
			fmt.Println(path, n)
		}
		fmt.Println(pages.Len(), "machines")
		return nil
	})
	if err != nil {
		fmt.Println(err)
	}
	// Output:
	// / 1
	// /about 1
	// / 2
	// 2 machines
}

// A Quote is what a machine hears from a topic of prices.
type Quote struct {
	Price, Missed int
	Closed        bool
}

func ExampleSubscribe() {
	prices := machine.NewTopic[int](2)
	quotes := machine.Subscribe(prices, func(price, missed int, ok bool) Quote {
		return Quote{Price: price, Missed: missed, Closed: !ok}
	})
	for price := 100; price < 105; price++ {
		prices.Publish(price)
	}
	prices.Close()

	spec := machine.New("watching", 0, func(_ *int, m machine.Turn[string, Quote], q Quote) machine.Step[string, Quote] {
		if q.Closed {
			return m.Stop()
		}
		fmt.Println("price", q.Price, "missed", q.Missed)
		return m.Keep()
	})
	spec.Init = func(_ *int, m machine.Entry[string, Quote]) machine.Step[string, Quote] {
		return m.Keep().RunNamed("prices", quotes)
	}
	err := task.Run(context.Background(), func(s *task.Scope) error {
		watcher, err := machine.Start(s, spec)
		if err != nil {
			return err
		}
		return watcher.Wait(s.Context())
	})
	if err != nil {
		fmt.Println(err)
	}
	// Output:
	// price 103 missed 3
	// price 104 missed 0
}

func ExampleTopic_All() {
	ctx := context.Background()
	prices := machine.NewTopic[int](16)
	updates := prices.All(ctx)
	prices.Publish(100)
	prices.Publish(101)
	prices.Close()
	for price, missed := range updates {
		fmt.Println("price", price, "missed", missed)
	}
	// Output:
	// price 100 missed 0
	// price 101 missed 0
}

package workers

import (
	"context"
	"log"
	"os"
	"runtime"

	"example.com/machines/shared/must"
	"github.com/heddle-go/heddle/worker"
)

type tester interface {
	Fatalf(format string, args ...any)
	Errorf(format string, args ...any)
}

func die(why string) {
	if why == "" {
		log.Panic("no reason")
	}
	must.Die(why)
}

func requireNoTask(w *worker.Task) {
	if w != nil {
		die("on a worker")
	}
}

func EndsWithATask(ctx context.Context, w *worker.Task, how int, l *log.Logger, t tester) {
	giveUp := func() { os.Exit(2) }
	if w != nil {
		switch how {
		case 0:
			log.Fatal("on a worker")
		case 1:
			l.Panicf("on worker %d", w.Worker())
		case 2:
			runtime.Goexit()
		case 3:
			t.Fatalf("on a worker")
		case 4:
			select {}
		case 5:
			giveUp()
		default:
			die("on a worker")
			log.Print("not reached")
		}
	}
	nap(ctx)
}

func AsksAHelperToEnd(ctx context.Context, w *worker.Task) {
	requireNoTask(w)
	twice(func() { nap(ctx) })
}

func GoesOnWithATask(ctx context.Context, w, peer *worker.Task, how int, t tester) {
	requireNoTask(peer)
	if w != nil {
		must.Fatal("on a worker")
		t.Errorf("on a worker")
		defer os.Exit(1)
		if how > 0 {
			log.Fatal("on a worker")
		}
	}
	nap(ctx) // want `nap waits`
	for {
		if w != nil {
			break
		}
		nap(ctx)
	}
	nap(ctx) // want `nap waits`
}

package inspect_test

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"

	"github.com/heddle-go/heddle/machine"
	"github.com/heddle-go/heddle/supervisor"
	"github.com/heddle-go/heddle/task"
	"github.com/heddle-go/heddle/worker"
)

var screenshots = flag.String("screenshots", "", "a `directory` for pictures of the page during an outage")

type (
	dialed  struct{}
	hello   struct{}
	refused struct{}
	retry   struct{}
	reset   struct{}
)

func uplink(_ *string, m turn, ev any) step {
	switch ev.(type) {
	case dialed:
		return m.Transition("Handshake").StateTimeout(time.Second, refused{})
	case hello:
		return m.Transition("Ready")
	case refused, reset:
		return m.Transition("Backoff").StateTimeout(time.Minute, retry{})
	case retry:
		return m.Transition("Connecting")
	}
	return m.Postpone()
}

func writeArchive(context.Context) error {
	time.Sleep(30 * time.Second)
	return nil
}

// outage gives a program one of each kind of trouble, and returns its uplink.
func (p *program) outage() machine.Ref[any] {
	link := machine.NewName[any]("uplink")
	p.supervise("shipping",
		machine.Supervised("uplink", func() spec {
			s := machine.New("Connecting", "", uplink)
			s.Name = link
			return s
		}),
		supervisor.Func("tailer", func(ctx context.Context) error {
			_ = task.Sleep(ctx, 700*time.Millisecond)
			return errors.New("open app.log: permission denied")
		}))
	for range 14 {
		p.send(link, hold{})
	}
	ledger, checkout := p.start("ledger"), p.start("checkout")
	p.send(ledger, goTo{"Flushing"}, p.hang())
	p.send(checkout, goTo{"Charging"}, callTo(ledger))
	p.feed(checkout, 20*time.Millisecond, ping{})

	sessions := p.scope(task.Label("sessions"))
	for i := range 100_000 {
		p.startIn(sessions, fmt.Sprint("session-", i), func(s *spec) {
			s.State = []string{"Idle", "Idle", "Browsing", "Idle", "Browsing", "Idle", "Paying"}[i%7]
		})
	}
	export := p.scope(task.Label("export"))
	export.Go(writeArchive)
	export.Cancel("the client has gone")

	pool, err := worker.Start(p.root, worker.Config{Workers: 2})
	p.must(err)
	worker.Go(p.root, pool.At(0), func(w *worker.Task) error {
		for w.Sleep(20*time.Millisecond) == nil {
			time.Sleep(30 * time.Millisecond)
		}
		return nil
	})
	return link
}

// docs/inspector.png is machine-light.png, taken with -trimpath.
func TestScreenshots(t *testing.T) {
	if *screenshots == "" {
		t.Skip("needs -screenshots")
	}
	p := newProgram(t)
	link := p.outage()
	b := openPage(p)
	b.awaitText("#trouble", "Old postponed")
	b.shoot("overview")
	b.click("#trouble .alert")
	b.awaitText("#detail h3", "ledger")
	b.shoot("stuck")
	b.click(`.row[data-id="` + p.find("uplink").ID + `"] a`)
	b.awaitText("#detail svg .current", "Connecting")
	for _, ev := range []any{dialed{}, hello{}, reset{}, retry{}, refused{}, retry{}, refused{}} {
		p.send(link, ev)
		time.Sleep(400 * time.Millisecond)
	}
	b.awaitText("#detail", "state timeout")
	b.awaitText("#detail svg", "refused ×2")
	b.shoot("machine")
	b.do(chromedp.EmulateViewport(600, 900), chromedp.SendKeys(chromedp.CSS("#search"), "paying 777"))
	b.awaitText("#tree h2", "found")
	b.shoot("narrow")
}

// shoot takes pictures of the page, if they have been asked for.
func (b browser) shoot(name string) {
	if *screenshots == "" {
		return
	}
	for _, scheme := range []string{"light", "dark"} {
		_, err := chromedp.Call(b.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{
			Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}},
		})
		b.must(err)
		png, err := chromedp.Run(b.ctx, chromedp.CaptureScreenshot())
		b.must(err)
		b.must(os.WriteFile(filepath.Join(*screenshots, name+"-"+scheme+".png"), png, 0o644))
	}
}

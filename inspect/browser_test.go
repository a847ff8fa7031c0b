package inspect_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/cdproto/runtime"
	"github.com/chromedp/chromedp"
)

// A browser is headless Chromium on the page of a program.
type browser struct {
	*program
	ctx    context.Context
	server *httptest.Server
}

func findBrowser(t testing.TB) string {
	for _, name := range []string{"chromium", "chromium-browser", "google-chrome"} {
		if path, err := exec.LookPath(name); err == nil {
			return path
		}
	}
	if os.Getenv("CI") != "" {
		t.Fatal("there is no chromium on PATH, and CI must test the page")
	}
	t.Skip("there is no chromium on PATH, so the page is not tested")
	return ""
}

func openPage(p *program) browser { return openPageOn(p, p.handler) }

// openPageOn fails the test if the page throws, or asks anyone else for anything.
func openPageOn(p *program, handler http.Handler) browser {
	opts := append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath(findBrowser(p)), chromedp.DisableGPU, chromedp.WSURLReadTimeout(time.Minute),
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true),
		chromedp.Flag("no-sandbox", os.Geteuid() == 0))
	mux := http.NewServeMux()
	mux.Handle("/debug/heddle/", handler)
	server := httptest.NewServer(mux)
	p.Cleanup(server.Close)

	ctx, cancel := context.WithTimeout(context.Background(), 3*time.Minute)
	p.Cleanup(cancel)
	ctx, cancel = chromedp.NewExecAllocator(ctx, opts...)
	p.Cleanup(cancel)
	ctx, cancel = chromedp.NewContext(ctx)
	p.Cleanup(cancel)

	var mu sync.Mutex
	var faults []string
	p.must(chromedp.Listen(ctx, func(ev any) {
		mu.Lock()
		defer mu.Unlock()
		switch ev := ev.(type) {
		case *runtime.EventExceptionThrown:
			faults = append(faults, fmt.Sprintf("the page threw %+v", ev.ExceptionDetails.Exception))
		case *network.EventRequestWillBeSent:
			if url := ev.Request.URL; !strings.HasPrefix(url, server.URL+"/debug/heddle/") && !strings.HasPrefix(url, "data:") {
				faults = append(faults, "the page fetched "+url)
			}
		}
	}))
	p.Cleanup(func() {
		mu.Lock()
		defer mu.Unlock()
		for _, fault := range faults {
			p.Error(fault)
		}
	})
	b := browser{p, ctx, server}
	b.do(chromedp.EmulateViewport(1280, 800), chromedp.Navigate(server.URL+"/debug/heddle/"))
	return b
}

func (b browser) do(steps ...chromedp.Action[chromedp.Void]) {
	b.Helper()
	b.must(chromedp.Do(b.ctx, steps...))
}

func (b browser) click(selector string) {
	b.Helper()
	b.do(chromedp.Click(chromedp.CSS(selector)))
}

// await waits until a JavaScript condition holds.
func (b browser) await(condition string) {
	b.Helper()
	_, err := chromedp.Run(b.ctx, chromedp.PollFunction[bool]("() => Boolean("+condition+")", chromedp.WithPollingInterval(20*time.Millisecond)))
	if err != nil {
		page, _ := chromedp.Run(b.ctx, chromedp.Evaluate[string]("document.body.innerText"))
		b.Fatalf("waiting for %s: %v; the page says:\n%s", condition, err, page)
	}
}

// awaitText waits until the first element that matches selector contains text.
func (b browser) awaitText(selector, text string) {
	b.Helper()
	b.await(fmt.Sprintf("document.querySelector(%q)?.textContent.includes(%q)", selector, text))
}

func TestPageInABrowser(t *testing.T) {
	const markup = `<script>window.hacked = 1</script><img src=x onerror="window.hacked = 1">`
	p := newProgram(t)
	crowds["numbered"](p, 300)
	door, odd := p.start("door"), p.start(markup)
	p.send(odd, goTo{"<script>"}, goTo{markup})
	b := openPage(p)

	// It needs no reload to show new trouble, and that comes first.
	b.awaitText("#counts", "302 machines")
	b.awaitText("#trouble", "No trouble")
	b.await(`getComputedStyle(document.body).display === "flex"`)
	p.send(odd, p.hang())
	b.awaitText("#trouble .alert", "Stuck callback"+markup)
	b.awaitText("#tree .row[data-kind=machine]", markup)

	// Labels and states stay text everywhere.
	b.click("#trouble .alert")
	b.awaitText("#detail h3", markup)
	b.awaitText("#detail svg .current", markup)
	b.awaitText("#transitions", "idle → <script>")
	b.await(`!window.hacked && document.scripts.length === 1 && document.images.length === 0`)

	// A group opens, and the search finds what it leaves out.
	b.awaitText(".row[data-kind=group]", "300 machinessession-*")
	b.click(".row[data-kind=group] .twist")
	b.awaitText("#tree", "and 290 more")
	b.do(chromedp.SendKeys(chromedp.CSS("#search"), "door"))
	b.awaitText("#tree h2", "1 found")

	// The diagram follows the selected machine.
	b.click("#tree .row[data-kind=machine] .age")
	b.awaitText("#detail h3", "door")
	// The title is drawn from the row at once. The diagram comes with the program's
	// answer, and only from then on are the transitions recorded.
	b.awaitText("#detail svg .current", "idle")
	p.send(door, goTo{"open"}, goTo{"shut"}, goTo{"locked"}, goTo{"idle"}, goTo{"open"})
	b.awaitText("#detail svg .current", "open")
	b.await(`document.querySelectorAll("svg .box").length === 4 && document.querySelectorAll("svg .edge").length === 4`)
	b.awaitText("svg .latest text", "goTo ×2")

	// A link to the view brings it back.
	b.do(chromedp.Reload())
	b.awaitText("#detail h3", "door")
	b.awaitText("#tree h2", "1 found")

	// When the program goes away, its last tree stays.
	b.click("#pause")
	b.awaitText("#status", "Paused")
	b.server.Close()
	b.click("#pause")
	b.awaitText("#status", "No answer")
	b.awaitText("#tree", "door")
}

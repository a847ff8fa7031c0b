package inspect_test

import (
	"fmt"
	"net/http"
	"sync/atomic"
	"testing"

	"github.com/chromedp/chromedp"

	"github.com/heddle-go/heddle/inspect"
	"github.com/heddle-go/heddle/machine"
)

// A switchboard stands for the program's process, which can freeze and be replaced.
type switchboard struct{ current atomic.Pointer[http.Handler] }

func (s *switchboard) set(h http.Handler) { s.current.Store(&h) }

func (s *switchboard) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	(*s.current.Load()).ServeHTTP(w, r)
}

var frozen = http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() })

func (b browser) run(script string) {
	b.Helper()
	b.await("(() => {" + script + "; return true})()")
}

func (b browser) selectRow(label string) {
	b.Helper()
	b.run(fmt.Sprintf(`location.hash = "id=%s"`, b.find(label).ID))
	b.awaitText("#detail h3", label)
}

// One browser serves all these, since starting it takes longer than they do.
func TestAnOperatorsQuestionsInABrowser(t *testing.T) {
	p := newProgram(t)
	p.handler = inspect.Handler(p.root, inspect.AllowWrites())
	board := new(switchboard)
	board.set(p.handler)
	b := openPageOn(p, board)

	t.Log("a state count is a link to just those machines")
	for i := range 30 {
		p.start(fmt.Sprint("order-", i), func(s *spec) { s.State = []string{"Paid", "Unpaid", "Unpaid"}[i%3] })
	}
	b.awaitText(".row[data-kind=group] .notes", "20 Unpaid, 10 Paid")
	b.click(".row[data-kind=group] .notes a:nth-of-type(2)")
	b.awaitText("#tree h2", "10 found")

	t.Log("the focus stays on its row when rows change places, and the details are one key away")
	first, second := p.start("first"), p.start("second")
	b.run(`location.hash = ""`)
	b.awaitText("#tree", "second")
	b.run(fmt.Sprintf(`window.link = document.querySelector('.row[data-id="%s"] a'); link.focus()`, p.find("first").ID))
	var line int
	p.send(second, do(func(m turn) step { p.blockInHelper(&line); return m.Keep() }))
	b.awaitText("#tree .row[data-kind=machine]", "second")
	b.await(`document.activeElement === link && link.textContent === "first" && document.querySelectorAll('#tree .name a:not([tabindex="-1"])').length === 1`)
	b.run(`link.click()`)
	b.await(`document.activeElement.id === "detail"`)

	t.Log("on a phone the state has room, and an alert leads to the line that hangs")
	b.do(chromedp.EmulateViewport(390, 700))
	b.click("#detail .close")
	b.await(`document.querySelector(".row[data-kind=machine] .now").offsetWidth >= 100 && document.documentElement.scrollWidth <= 390`)
	b.click("#trouble .alert")
	b.awaitText("#stack .user", "blockInHelper")
	b.await(`document.querySelector("#detail h3").getBoundingClientRect().top < 200`)

	t.Log("a row from far down the list opens its details at their top")
	b.do(chromedp.EmulateViewport(390, 300))
	b.click("#detail .close")
	b.await(`document.querySelector("#tree").offsetHeight > 0`)
	b.run(`document.querySelector("#panes").scrollTop = 1000; document.querySelector(".row[data-kind=machine] .name a").click()`)
	b.awaitText("#stack .user", "blockInHelper")
	b.await(`document.querySelector("#panes").scrollTop === 0`)
	b.do(chromedp.EmulateViewport(1280, 800))

	t.Log("a pause holds the picture when a row is clicked")
	b.click("#pause")
	p.send(first, goTo{"moved"})
	p.eventually("/tree.txt", "first: moved")
	b.run(`window.held = feed.tree; link.click()`)
	b.awaitText("#detail", "held picture")
	b.await(`feed.tree === held && !request && !document.querySelector("#panes").textContent.includes("moved")`)
	b.click("#pause")
	b.awaitText("#detail", "moved")

	t.Log("names in any script keep their place")
	p.send(first, goTo{"\u202egnp.exe"}, goTo{"接続を確立しています"}, goTo{"פתוח"}, goTo{"סגור"})
	b.awaitText("#transitions", "פתוח → סגור")
	b.await(`(([from, to]) => from.getBoundingClientRect().right < to.getBoundingClientRect().left)(document.querySelectorAll("#transitions bdi"))`)
	b.await(`!document.querySelector("#panes").textContent.includes("\u202e")`)
	b.await(`[...document.querySelectorAll("svg .box")].every(g => g.querySelector("text").getBBox().width <= g.querySelector("rect").getBBox().width)`)

	t.Log("a large diagram can be read, with the current state in view")
	children := map[string][]string{}
	for i := range 15 {
		parent := fmt.Sprint("Phase", i/5)
		children[parent] = append(children[parent], fmt.Sprint("State", i))
	}
	large := p.start("large", func(s *spec) { s.State, s.Hierarchy = "State0", machine.NewHierarchy(children) })
	b.selectRow("large")
	b.awaitText("svg .current", "State0")
	for i, at := 0, 0; i < 40; i++ {
		at = (at + []int{1, 2, 4}[i/15]) % 15
		p.send(large, goTo{fmt.Sprint("State", at)})
	}
	b.await(`document.querySelectorAll("svg .edge").length === 40 && document.querySelectorAll("svg .composite").length === 3`)
	b.run(`window.boxes = selector => [...document.querySelectorAll(selector)].map(e => e.getBoundingClientRect())
		window.meet = (a, b) => a.left < b.right && b.left < a.right && a.top < b.bottom && b.top < a.bottom`)
	b.await(`boxes("svg text").every((a, i, all) => a.height >= 10 && all.slice(0, i).every(b => !meet(a, b)))`)
	b.await(`meet(boxes("svg .current rect")[0], boxes(".diagram svg")[0])`)
	b.shoot("large")
	b.run(`window.before = boxes("svg .current rect")[0]`)
	b.click("[data-action=zoom-in]")
	b.await(`boxes("svg .current rect")[0].width > before.width`)
	b.run(`before = boxes("svg .current rect")[0]
		document.querySelector(".diagram svg").dispatchEvent(new KeyboardEvent("keydown", {key: "ArrowLeft", bubbles: true}))`)
	b.await(`boxes("svg .current rect")[0].left > before.left`)

	t.Log("a durable machine is found, and changed only after a question")
	p.hostOrders()
	b.run(`location.hash = ""`)
	b.awaitText("#trouble", "Dead letters")
	b.click("#fleets .dim a:nth-of-type(2)")
	b.awaitText("#detail", "1 key found")
	b.click("#dead-letters a")
	b.awaitText("#detail h3", "cyd")
	b.awaitText("#detail svg .current", "Unpaid")
	b.shoot("durable")
	b.click("[data-action=discard]")
	b.awaitText("dialog[open]", "lost for good")
	b.click("[data-action=cancel-dialog]")
	b.click("[data-action=force]")
	b.do(chromedp.SendKeys(chromedp.CSS("dialog [name=to]"), "Paid"), chromedp.SendKeys(chromedp.CSS("dialog [name=why]"), "by post"))
	b.click("dialog .confirm")
	b.awaitText("#transitions", "by post")
	b.await(`document.querySelector("#dead-letters") && !document.querySelector("dialog[open]")`)

	t.Log("a frozen program is not live, and the selection follows a restart")
	b.selectRow("first")
	b.await(`place().has("follow")`)
	board.set(frozen)
	b.awaitText("#status", "No answer")
	restarted := newProgram(t)
	restarted.start("first", func(s *spec) { s.State = "reborn" })
	board.set(restarted.handler)
	b.run(`feed.tree.instance = "the old process"`) // both programs are in this one
	b.awaitText("#detail", "reborn")
	b.awaitText("#status", "Live")
}

package main

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/heddle-go/heddle/durable"
	adminapi "github.com/heddle-go/heddle/internal/operator/api"
	"github.com/heddle-go/heddle/machine"
	"github.com/heddle-go/heddle/task"
	"github.com/nats-io/nats-server/v2/server"
)

func TestMain(m *testing.M) {
	if os.Getenv("ORDERS_TEST_MAIN") == "" {
		os.Exit(m.Run())
	}
	go func() { // never outlive the test
		_, _ = io.Copy(io.Discard, os.Stdin)
		os.Exit(1)
	}()
	main()
}

// A service is a running copy of the program.
type service struct {
	t     *testing.T
	url   string
	admin string // if it was started with -admin
	kill  func()
}

func start(t *testing.T, args ...string) service {
	t.Helper()
	cmd := exec.Command(os.Args[0], append(args, "-addr", "127.0.0.1:0")...)
	cmd.Env, cmd.Stderr = append(os.Environ(), "ORDERS_TEST_MAIN=1"), t.Output()
	_, err := cmd.StdinPipe()
	must(t, err)
	stdout, err := cmd.StdoutPipe()
	must(t, err)
	must(t, cmd.Start())
	kill := func() { _, _ = cmd.Process.Kill(), cmd.Wait() }
	t.Cleanup(kill)
	s := service{t: t, kill: kill}
	for lines := bufio.NewReader(stdout); s.url == ""; {
		line, err := lines.ReadString('\n')
		must(t, err)
		if what, address, _ := strings.Cut(strings.TrimSpace(line), " on "); what == "admin" {
			s.admin = address
		} else {
			s.url = address
		}
	}
	return s
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// do makes a request given as "METHOD path body", and returns "status body".
func (s service) do(request, key string) string {
	s.t.Helper()
	parts := strings.SplitN(request+" ", " ", 3)
	if !strings.HasPrefix(parts[1], "?") {
		parts[1] = "/" + parts[1]
	}
	req, err := http.NewRequest(parts[0], s.url+"/orders"+parts[1], strings.NewReader(parts[2]))
	must(s.t, err)
	req.Header.Set("Idempotency-Key", key)
	resp, err := http.DefaultClient.Do(req)
	must(s.t, err)
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	must(s.t, err)
	return fmt.Sprint(resp.StatusCode, " ", string(body))
}

func (s service) expect(request, key, prefix string) {
	s.t.Helper()
	if got := s.do(request, key); !strings.HasPrefix(got, prefix) {
		s.t.Fatalf("%.80s: got %s, want %s", request, got, prefix)
	}
}

func (s service) awaitExpiry(id string) {
	s.t.Helper()
	for start := time.Now(); !strings.Contains(s.do("GET "+id+"?until=expired", ""), "expired"); {
		if time.Since(start) > time.Minute {
			s.t.Fatalf("order %s did not expire", id)
		}
	}
}

const loom = ` {"item":"loom","cents":12000}`

func TestOrdersAndDeadlinesSurviveAKill(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	s := start(t, "-dir", dir, "-pay-within", "1h")
	s.expect("PUT 1"+loom, "placing", `201 {"state":"unpaid","item":"loom","cents":12000`)
	s.expect("PUT 1"+loom, "", "409 conflict: the order exists")
	s.expect("POST 1/ship", "early", "409 conflict: cannot ship an order that is unpaid")
	s.expect("POST 1/pay", "payment", `200 {"state":"paid"`)
	s.expect("POST 1/ship", "early", "409 conflict: cannot ship an order that is unpaid")
	s.expect("POST 1/ship", "payment", "422")
	s.expect("POST 9/pay", "", "404")
	s.expect("PUT 9 {", "", "400")
	s.expect(`PUT 9 {"item":"loom"}`, "", "400")
	s.expect(`PUT 9 {"cents":1,"item":"`+strings.Repeat("x", maxBody)+`"}`, "", "400")
	s.kill()

	s = start(t, "-dir", dir, "-pay-within", "1s")
	s.expect("POST 1/pay", "payment", `200 {"state":"paid"`)
	s.expect("POST 1/ship", "", `200 {"state":"shipped"`)
	s.expect("PUT 1"+loom, "placing", "201")
	s.expect("PUT 2"+loom, "", "201")
	s.kill()

	s = start(t, "-dir", dir)
	s.awaitExpiry("2")
	s.expect("POST 2/pay", "", "409")
	s.expect("POST 1/refund", "", `200 {"state":"refunded"`)
}

func TestAStuckOrderIsFoundExplainedAndRepaired(t *testing.T) {
	t.Parallel()
	s := start(t, "-dir", t.TempDir(), "-flaky", "1", "-attempts", "2", "-telemetry", "-admin", "127.0.0.1:0")
	s.expect("PUT stuck"+loom, "", "201")
	s.expect("PUT waiting"+loom, "", "201")
	for range 2 {
		s.expect("POST stuck/pay", "payment", "502 the payment is in review")
	}
	list := func(query string) (ids []string, page Page) {
		must(t, json.Unmarshal([]byte(strings.TrimPrefix(s.do("GET ?"+query, ""), "200 ")), &page))
		for _, order := range page.Orders {
			ids = append(ids, order.ID)
		}
		return ids, page
	}
	for query, want := range map[string]string{"state=open": "[waiting stuck]", "state=review": "[stuck]", "older=1h": "[]"} {
		if ids, _ := list(query); fmt.Sprint(ids) != want {
			t.Errorf("%s: got %v, want %s", query, ids, want)
		}
	}

	s.expect("GET ?after=yesterday", "", "400")

	answer, err := http.Get(s.url + "/metrics")
	must(t, err)
	defer answer.Body.Close()
	var metrics map[string]float64
	must(t, json.NewDecoder(answer.Body).Decode(&metrics))
	if metrics["heddle.durable.activity.retries{heddle.activity=charge,heddle.kind=order}"] != 1 {
		t.Errorf("the metrics do not show the one retry: %v", metrics)
	}

	_, page := list("state=review")
	adminURL, err := url.Parse(s.admin)
	must(t, err)
	operator := &adminapi.Client{URL: adminURL}
	stuck := adminapi.Key{Kind: "order", Key: "stuck"}
	must(t, operator.Force(t.Context(), stuck, page.Orders[0].Revision, []byte(`"paid"`), "the provider confirms it", true))
	s.expect("POST stuck/ship", "", `200 {"state":"shipped"`)
	history := s.do("GET stuck/history", "")
	for _, want := range []string{`"from":"charging","to":"review"`, `"to":"paid","cause":"force","note":"the provider confirms it"`} {
		if !strings.Contains(history, want) {
			t.Errorf("the history lacks %s: %s", want, history)
		}
	}
}

func TestARequestWaitsForTheChargeAndADeclinedOrderStillExpires(t *testing.T) {
	d, err := durable.NewDriver(orders)
	must(t, err)
	ask := func(action string) *task.Future[View] {
		return machine.Ask(t.Context(), d.Ref("1"), func(r machine.Reply[View]) Event { return Act{action, r} })
	}
	must(t, d.Send("1", Place{Item: "loom", Cents: 12000, Within: time.Minute}))
	pay, ship := ask("pay"), ask("ship")
	must(t, d.FailAttempt("1", "charge", errUnavailable))
	d.Crash()
	d.Advance(time.Hour) // no deadline interrupts a charge
	must(t, d.FailActivity("1", "charge", errDeclined))
	if _, err := pay.Await(t.Context()); !errors.Is(err, errDeclined) {
		t.Errorf("paying: %v", err)
	}
	if _, err := ship.Await(t.Context()); !errors.Is(err, errConflict) {
		t.Errorf("shipping: %v", err)
	}
	if rec, err := d.Load("1"); err != nil || rec.State != Expired {
		t.Errorf("the order is %s, %v", rec.State, err)
	}
}

func TestCopiesShareAServer(t *testing.T) {
	t.Parallel()
	srv, err := server.NewServer(&server.Options{Host: "127.0.0.1", Port: server.RANDOM_PORT, NoSigs: true, JetStream: true, StoreDir: t.TempDir()})
	must(t, err)
	srv.Start()
	t.Cleanup(func() { srv.Shutdown(); srv.WaitForShutdown() })
	if !srv.ReadyForConnections(time.Minute) {
		t.Fatal("the server did not start")
	}
	shareTheWork(t, "-nats", srv.ClientURL())
}

// shareTheWork starts two copies on one storage, and kills the first.
func shareTheWork(t *testing.T, flag, address string) {
	a, b := start(t, flag, address, "-pay-within", "1s"), start(t, flag, address, "-pay-within", "1h")
	b.expect("PUT paid"+loom, "", "201")
	a.expect("POST paid/pay", "", "200")
	for i := range 8 {
		a.expect(fmt.Sprint("PUT ", i, loom), "", "201")
	}
	a.kill()
	for i := range 8 {
		b.awaitExpiry(fmt.Sprint(i))
	}
	b.expect("POST paid/cancel", "", `200 {"state":"refunded"`)
}

func ExampleOrder() {
	d, err := durable.NewDriver(orders)
	if err != nil {
		panic(err)
	}
	_ = d.Send("1", Place{Item: "loom", Cents: 12000, Within: time.Hour})
	d.Crash()
	d.Advance(time.Hour)
	_, err = machine.Call(context.Background(), d.Ref("1"), func(r machine.Reply[View]) Event { return Act{"pay", r} })
	fmt.Println(err)
	// Output: conflict: cannot pay an order that is expired
}

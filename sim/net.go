package sim

import (
	"cmp"
	"context"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/heddle-go/heddle/internal/hook/sched"
)

// A Net is one host's view of a network in memory, which carries streams as TCP
// does. Its methods may be called from any goroutine.
//
// A host is just a name. The Net that a program is given is that of "localhost", and
// [Net.Host] gives the others. The zero Net is a network of its own, which works
// outside a simulation too, and has no faults but those that are scripted.
type Net struct {
	host string // "" is localhost

	once    sync.Once
	network *network // set by once, if it was nil
}

const localhost = "localhost"

func (n *Net) shared() *network {
	n.once.Do(func() {
		if n.network == nil {
			n.network = newNetwork(nil)
		}
	})
	return n.network
}

func (n *Net) hostName() string { return cmp.Or(n.host, localhost) }

// Host returns the network as the named host sees it. Its connections come from that
// host, and its listeners are that host's.
func (n *Net) Host(name string) *Net { return &Net{host: name, network: n.shared()} }

// Partition parts two hosts until [Net.Heal]. What they write to each other is held
// back, and a dial from one to the other waits. Neither is told.
func (n *Net) Partition(a, b string) {
	g := current()
	g.Enter()
	g.note("parts", textDetail(printable(a)+" from "+printable(b)))
	nw := n.shared()
	nw.mu.Lock()
	defer nw.mu.Unlock()
	nw.link(a, b).cut(forever)
}

// Heal ends a partition between two hosts, and delivers what it held back.
func (n *Net) Heal(a, b string) {
	g := current()
	g.Enter()
	g.note("rejoins", textDetail(printable(a)+" and "+printable(b)))
	nw := n.shared()
	nw.mu.Lock()
	defer nw.mu.Unlock()
	nw.link(a, b).heal()
}

// Listen is net.Listen, for the networks "tcp", "tcp4" and "tcp6", which are all the
// same here. The address is a host's name and a port's number. Port 0 picks a free one.
//
// Without a name, or with a loopback address, the listener is n's host's. One of
// localhost's without a name also answers for hosts that do not listen on that port.
func (n *Net) Listen(network, address string) (net.Listener, error) {
	g := current()
	g.Enter()
	at, anyHost, err := n.resolve(network, address)
	if err != nil {
		return nil, &net.OpError{Op: "listen", Net: network, Err: err}
	}
	nw := n.shared()
	nw.used.Store(true)
	nw.mu.Lock()
	defer nw.mu.Unlock()
	if at.port == 0 {
		at.port = nw.freePort(at.host)
	}
	if nw.listeners[at] != nil {
		return nil, &net.OpError{Op: "listen", Net: network, Addr: at.addr(), Err: syscall.EADDRINUSE}
	}
	l := &listener{network: nw, at: at, anyHost: anyHost && at.host == localhost}
	nw.listeners[at] = l
	return l, nil
}

// connectTimeout is how long a dial waits for a partition to heal, as a kernel would.
const connectTimeout = 2 * time.Minute

// DialContext is net.Dialer's DialContext, so it fits http.Transport too. It fails
// with syscall.ECONNREFUSED if nothing listens at the address.
func (n *Net) DialContext(ctx context.Context, network, address string) (net.Conn, error) {
	to, _, err := n.resolve(network, address)
	if err != nil {
		return nil, &net.OpError{Op: "dial", Net: network, Err: err}
	}
	g := current()
	g.Yield("dials "+printable(to.String()), sched.Who{})
	nw := n.shared()
	nw.used.Store(true)

	began := time.Now()
	link, f := nw.beginDial(g, n.hostName(), to)
	var c *conn
	nw.await(g, "waits to connect to", to.String(), ctx.Done(), func(now time.Time) (w wait) {
		arrival, giveUp := began.Add(f.delay()), began.Add(connectTimeout)
		switch {
		case ctx.Err() != nil:
			err = ctx.Err()
		case f.resets() || nw.down:
			err = syscall.ECONNRESET
		case now.Before(arrival):
			return wait{link.changed.channel(), arrival}
		case !link.isCut(now):
			c, err = nw.connect(n.hostName(), to)
		case now.Before(giveUp):
			return wait{link.changed.channel(), earliest(link.cutUntil, giveUp)}
		default:
			err = syscall.ETIMEDOUT
		}
		return wait{}
	})
	if err != nil {
		g.note("fails to connect", errorDetail{err})
		return nil, &net.OpError{Op: "dial", Net: network, Addr: to.addr(), Err: err}
	}
	return c, nil
}

// An endpoint is a port of a host.
type endpoint struct {
	host string
	port int
}

// resolve parses an address, and reports whether it names no host.
func (n *Net) resolve(network, address string) (at endpoint, anyHost bool, err error) {
	if !slices.Contains([]string{"tcp", "tcp4", "tcp6"}, network) {
		return endpoint{}, false, net.UnknownNetworkError(network)
	}
	host, portText, err := net.SplitHostPort(address)
	if err != nil {
		return endpoint{}, false, err
	}
	port, err := strconv.ParseUint(cmp.Or(portText, "0"), 10, 16)
	if err != nil {
		return endpoint{}, false, &net.AddrError{Err: "the port is not a number up to 65535", Addr: address}
	}
	ip, _ := netip.ParseAddr(host)
	anyHost = host == "" || ip.IsUnspecified()
	if anyHost || ip.IsLoopback() || strings.EqualFold(host, localhost) {
		host = n.hostName()
	}
	return endpoint{host, int(port)}, anyHost, nil
}

func (e endpoint) Network() string { return "tcp" }
func (e endpoint) String() string  { return net.JoinHostPort(e.host, strconv.Itoa(e.port)) }

// addr returns e as a *net.TCPAddr if it can, since programs often expect one.
func (e endpoint) addr() net.Addr {
	ip := net.ParseIP(e.host)
	if e.host == localhost {
		ip = net.IPv4(127, 0, 0, 1)
	}
	if ip == nil {
		return e
	}
	return &net.TCPAddr{IP: ip, Port: e.port}
}

// A network is what the Nets of all hosts share.
type network struct {
	simulated bool        // fixed
	faults    faultPlan   // fixed
	used      atomic.Bool // something has listened or dialled

	// mu guards the rest, and every listener, link and conn. No goroutine parks while
	// it holds mu, and the scheduler takes it only when a run has failed.
	mu        sync.Mutex
	listeners map[endpoint]*listener
	links     map[[2]string]*link // by the names of their hosts, in order
	lastPort  map[string]int      // by host
	dials     uint64
	down      bool // the run has failed, and all is being closed

	operations int // that could have had a fault
	outages    int // resets and partitions in this window of those
}

// newNetwork returns a network for r, which is nil outside a simulation.
func newNetwork(r *run) *network {
	nw := &network{
		simulated: r != nil,
		listeners: make(map[endpoint]*listener),
		links:     make(map[[2]string]*link),
		lastPort:  make(map[string]int),
	}
	if r != nil && r.config.Faults {
		nw.faults = newFaultPlan(r.seed)
	}
	return nw
}

// freePort returns a port of host that nothing listens on. The caller holds nw.mu.
func (nw *network) freePort(host string) int {
	const first, count = 49152, 16384
	for range count {
		nw.lastPort[host]++
		port := first + nw.lastPort[host]%count
		if nw.listeners[endpoint{host, port}] == nil {
			return port
		}
	}
	return first // which Listen will find in use
}

// beginDial returns the link that a dial goes over, and the fault that it meets.
func (nw *network) beginDial(g *goroutine, from string, to endpoint) (*link, fault) {
	nw.mu.Lock()
	defer nw.mu.Unlock()
	nw.dials++
	l := nw.link(from, to.host)
	return l, nw.fault(g, dialOperation, mix(0, nw.dials), l)
}

// connect makes a connection, and queues its other end to be accepted. The caller
// holds nw.mu.
func (nw *network) connect(from string, to endpoint) (*conn, error) {
	l := nw.listeners[to]
	if l == nil {
		// Addr gives localhost's listeners as 127.0.0.1, which is this host's own name.
		l = nw.listeners[endpoint{localhost, to.port}]
		if l == nil || !l.anyHost && to.host != from {
			return nil, syscall.ECONNREFUSED
		}
		if !l.anyHost {
			to.host = localhost
		}
	}
	client, server := newConnection(nw, endpoint{from, nw.freePort(from)}, to)
	l.backlog = append(l.backlog, server)
	l.changed.broadcast()
	return client, nil
}

// shutDown closes every listener and resets every connection.
func (nw *network) shutDown() {
	nw.mu.Lock()
	defer nw.mu.Unlock()
	nw.down = true
	for _, l := range nw.listeners {
		l.changed.broadcast()
	}
	for _, l := range nw.links {
		l.heal() // which wakes all that wait on it
	}
}

// A wait is what an operation needs before it is tried again. The zero wait says
// that the operation is over.
type wait struct {
	changed <-chan struct{}
	until   time.Time // zero is no limit
}

// await calls try under nw.mu until it needs no wait. It is also called again when
// done, which may be nil, is closed.
func (nw *network) await(g *goroutine, verb, object string, done <-chan struct{}, try func(now time.Time) wait) {
	for {
		nw.mu.Lock()
		w := try(time.Now())
		nw.mu.Unlock()
		if w.changed == nil {
			return
		}
		g.Block(verb+" "+object, sched.Who{})
		w.block(done)
		g.Resume()
	}
}

func (w wait) block(done <-chan struct{}) {
	var expired <-chan time.Time
	if !w.until.IsZero() && w.until != forever {
		timer := time.NewTimer(time.Until(w.until))
		defer timer.Stop()
		expired = timer.C
	}
	select {
	case <-w.changed:
	case <-expired:
	case <-done:
	}
}

// earliest returns the earlier of two times, of which zero is none.
func earliest(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}

// A signal wakes the goroutines that wait for something to change. network.mu guards it.
type signal struct{ ch chan struct{} }

// channel returns a channel that the next broadcast closes.
func (s *signal) channel() <-chan struct{} {
	if s.ch == nil {
		s.ch = make(chan struct{})
	}
	return s.ch
}

func (s *signal) broadcast() {
	if s.ch != nil {
		close(s.ch)
		s.ch = nil
	}
}

type listener struct {
	network *network
	at      endpoint
	anyHost bool // it answers for hosts that have no listener on its port

	backlog []*conn // connected, and not yet accepted; oldest first
	closed  bool
	changed signal
}

func (l *listener) Addr() net.Addr { return l.at.addr() }

func (l *listener) Accept() (net.Conn, error) {
	g := current()
	g.Enter()
	var c *conn
	l.network.await(g, "waits for a connection to", l.at.String(), nil, func(time.Time) wait {
		switch {
		case l.closed || l.network.down:
		case len(l.backlog) == 0:
			return wait{changed: l.changed.channel()}
		default:
			c = l.backlog[0]
			l.backlog = l.backlog[1:]
		}
		return wait{}
	})
	if c == nil {
		return nil, &net.OpError{Op: "accept", Net: "tcp", Addr: l.Addr(), Err: net.ErrClosed}
	}
	g.note("accepts", textDetail(c.remote.String()))
	return c, nil
}

// Close never parks, since programs call it under their own locks.
func (l *listener) Close() error {
	nw := l.network
	nw.mu.Lock()
	defer nw.mu.Unlock()
	if l.closed {
		return &net.OpError{Op: "close", Net: "tcp", Addr: l.Addr(), Err: net.ErrClosed}
	}
	l.closed = true
	delete(nw.listeners, l.at)
	for _, c := range l.backlog {
		c.reset()
	}
	l.backlog = nil
	l.changed.broadcast()
	return nil
}

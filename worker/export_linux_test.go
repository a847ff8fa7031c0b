package worker

// PolledBy returns the index of the worker that polls c, or -1 if it is on the
// portable path.
func PolledBy(c *Conn) int {
	c.mu.Lock()
	defer c.mu.Unlock()
	if s, ok := c.sock.(*epollSocket); ok {
		return s.poller.worker.index
	}
	return -1
}

// MonitorIsArmed reports whether p has a tick coming.
func MonitorIsArmed(p *Pool) bool { return p.monitor.armed.Load() }

package worker

// A worker gets a poller when a socket first needs one. From then on somebody
// always looks after it, so no event is left for long:
//
//  1. While the worker is idle, its standby carrier waits in the poller. It delivers
//     the events, which queues their tasks, and then holds the worker and runs
//     them. So one goroutine does it all, and wakes no other.
//  2. While the worker is busy, its holder polls at the end of each time slice, and
//     whenever the queue is empty, by standing by.
//  3. While a turn lasts long, the holder cannot. So the monitor ticks whenever such
//     a worker is held, and has a standby take over if it stalls. The unpinned tasks
//     that it wakes are rescued like any others, and take their sockets along when
//     they next wait.
//
// A waiting standby is parked in Go's own poller, and holds no thread. But that
// poller would wake a thread for every event, even of a busy worker with no
// standby. So in step 2 the poller is muted, until it is needed for step 1 or 3.

// A poller reports which of a worker's sockets are ready. Only Linux has one.
// Methods that end in Locked are called with the worker's lock held, and the
// others without it.
type poller interface {
	// pollLocked returns at once, having collected any events for the holder.
	pollLocked()

	// deliverPolled passes those to their sockets.
	deliverPolled()

	// prepareWaitLocked must come before each wait.
	prepareWaitLocked()

	// wait is for the standby. It returns when it has delivered some events, or is
	// interrupted, and reports whether the goroutine had to park.
	wait() (parked bool)

	// interruptLocked ends the wait that has been prepared.
	interruptLocked()

	// setMutedLocked says whether events leave a parked standby asleep.
	setMutedLocked(muted bool)

	// closeLocked is called when it has no sockets and no standby.
	closeLocked()
}

// defaultPollingWorker picks the worker that polls a new socket until a task or a
// pinned machine waits for it.
func (p *Pool) defaultPollingWorker() *worker {
	return p.workers[p.nextInRotation(&p.socketRotation)]
}

// installPollerLocked gives w its poller.
func (w *worker) installPollerLocked(p poller) {
	w.poller = p
	w.standbyWake.Broadcast() // a standby is to wait in the poller instead
	if w.is(idle) || w.stalled {
		w.keepPolledLocked()
	} else {
		w.pool.armMonitor()
	}
}

// keepPolledLocked makes sure that a standby will hear the worker's sockets, for a
// worker that is idle or stalled.
func (w *worker) keepPolledLocked() {
	switch {
	case w.poller == nil:
	case w.standby != nil:
		w.poller.setMutedLocked(false)
	case !w.carrierComing:
		w.carrierComing = true
		go runCarrier(w)
	}
}

// waitInPollerLocked is the wait of a standby whose worker has a poller. It unlocks
// w.mu while it waits.
func (c *carrier) waitInPollerLocked(w *worker) {
	p := w.poller
	if w.is(idle) || w.stalled {
		p.setMutedLocked(false)
	}
	p.prepareWaitLocked()
	w.mu.Unlock()

	began := c.now
	parked := p.wait()
	if parked {
		c.continueAfterPoll()
	} else {
		c.rereadClock()
	}

	w.mu.Lock()
	if !parked && w.is(runnable) {
		w.busy += c.now - began // it never rested, and may need help
	}
}

// pollWhileBusy is step 2. The holder calls it between turns.
func (w *worker) pollWhileBusy() {
	w.mu.Lock()
	p := w.poller
	if p != nil {
		p.setMutedLocked(true)
		p.pollLocked()
	}
	w.mu.Unlock()
	if p != nil {
		p.deliverPolled()
	}
}

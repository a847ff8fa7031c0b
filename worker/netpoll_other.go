//go:build !unix

package worker

// A netpollTrigger does nothing on systems where pipes do not go through Go's
// network poller. See netpoll_linux.go and netpoll_unix.go.
type netpollTrigger struct{}

func (*netpollTrigger) open() netpollTrigger { return netpollTrigger{} }
func (netpollTrigger) wait()                 {}
func (*netpollTrigger) close()               {}

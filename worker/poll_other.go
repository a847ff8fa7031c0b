//go:build !unix

package worker

// A poller does nothing where pipes do not go through Go's network poller.
type poller struct{}

func (*poller) open() poller { return poller{} }
func (poller) wait()         {}
func (*poller) close()       {}

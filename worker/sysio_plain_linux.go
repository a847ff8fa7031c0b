//go:build race || 386

package worker

import "syscall"

// These stand in for those of sysio_linux.go in two cases. Package syscall tells
// the race detector that a write happens before the read that gets its bytes, which
// programs rely on. And on 386 it has no numbers for the socket calls.

func sysRead(fd int, b []byte) (int, syscall.Errno)  { return withErrno(syscall.Read(fd, b)) }
func sysWrite(fd int, b []byte) (int, syscall.Errno) { return withErrno(syscall.Write(fd, b)) }

func withErrno(n int, err error) (int, syscall.Errno) {
	if err != nil {
		return 0, err.(syscall.Errno)
	}
	return n, 0
}

//go:build !race && !386

package worker

import (
	"syscall"
	"unsafe"
)

// sysRead and sysWrite make one system call on a non-blocking socket, and return
// 0 with any error. It cannot wait, so Go's scheduler need not be told of it. The
// socket calls also skip the checks that read and write make for files.

func sysRead(fd int, b []byte) (int, syscall.Errno) {
	return transfer(syscall.SYS_RECVFROM, fd, b, 0)
}

func sysWrite(fd int, b []byte) (int, syscall.Errno) {
	return transfer(syscall.SYS_SENDTO, fd, b, syscall.MSG_NOSIGNAL)
}

func transfer(call uintptr, fd int, b []byte, flags uintptr) (int, syscall.Errno) {
	n, _, errno := syscall.RawSyscall6(call, uintptr(fd), uintptr(unsafe.Pointer(unsafe.SliceData(b))), uintptr(len(b)), flags, 0, 0)
	if errno != 0 {
		return 0, errno
	}
	return int(n), 0
}

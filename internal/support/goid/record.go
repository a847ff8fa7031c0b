//go:build (amd64 || arm64) && gc && !purego

package goid

import "unsafe"

// record returns the runtime's record of the calling goroutine.
func record() unsafe.Pointer

//go:build !(amd64 || arm64) || !gc || purego

package goid

import "unsafe"

// record returns nil, since only assembly can reach the runtime's record of a goroutine.
func record() unsafe.Pointer { return nil }

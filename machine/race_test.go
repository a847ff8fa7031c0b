//go:build race

package machine_test

const racing = true

package main

import "testing"

// Benchmark runs the table's rows under go test, for profiling. With
// -benchtime 1x it checks that each does its work.
func Benchmark(b *testing.B) {
	for _, r := range rows {
		for _, c := range r.contenders() {
			b.Run(r.work+"/"+c.name, c.run)
		}
	}
}

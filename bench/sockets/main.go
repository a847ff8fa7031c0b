//go:build linux && !386

// Sockets measures servers that speak a little of Redis's protocol: their CPU time
// for a request under redis-benchmark, and their memory for an idle connection.
//
//	go run ./sockets [-servers LIST] [-loads LIST] [-rounds N] [-requests N] [-idle N]
//
// Each server is a process on core 0, and the client is on core 1. They take turns,
// and the median of the rounds' ratios counts. It needs taskset, redis-benchmark and
// redis-server.
package main

import (
	"cmp"
	"flag"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"
)

var (
	serverList = flag.String("servers", "tasks,machines,goroutines,epoll,gnet,kv,redis", "`names` of the servers to measure")
	loadList   = flag.String("loads", "50x1,1000x1,50x16,1000x16", "`loads`, each as clients x pipeline depth")
	rounds     = flag.Int("rounds", 5, "turns that each server gets")
	requests   = flag.Int("requests", 60_000, "SETs, and then GETs, in an unpipelined turn")
	idle       = flag.Int("idle", 8000, "connections to measure memory with, or 0")
	kvPath     = flag.String("kv", "", "`path` of examples/kv, if it is built already")
	serveAs    = flag.String("serve", "", "be the server with this `name`, instead of measuring")
	address    = flag.String("addr", "", "`address` for -serve")
)

// comparisons are the ratios to print. A target of 0 is none.
var comparisons = []struct {
	ours, theirs           string
	target, pipelineTarget float64
}{
	{"tasks", "goroutines", 1, 1},
	{"tasks", "epoll", 1.05, 1.05},
	{"tasks", "gnet", 0, 0},
	{"machines", "goroutines", 0, 0},
	{"kv", "redis", 1.1, 0.75},
}

func main() {
	log.SetFlags(0)
	log.SetPrefix("sockets: ")
	flag.Parse()
	run := measureAll
	if *serveAs != "" {
		run = func() error { return serve(*serveAs, *address) }
	}
	if err := run(); err != nil {
		log.Fatal(err)
	}
}

func measureAll() error {
	if *rounds < 1 || *requests < 1 {
		return fmt.Errorf("-rounds and -requests must be at least 1")
	}
	names := strings.Split(*serverList, ",")
	if slices.Contains(names, "kv") && *kvPath == "" {
		dir, err := os.MkdirTemp("", "kv")
		if err != nil {
			return err
		}
		defer os.RemoveAll(dir)
		*kvPath = filepath.Join(dir, "kv")
		out, err := exec.Command("go", "build", "-o", *kvPath, "github.com/heddle-go/heddle/examples/kv").CombinedOutput()
		if err != nil {
			return fmt.Errorf("building kv: %w\n%s", err, out)
		}
	}
	for text := range strings.FieldsFuncSeq(*loadList, func(r rune) bool { return r == ',' }) {
		var l load
		if _, err := fmt.Sscanf(text, "%dx%d", &l.clients, &l.depth); err != nil {
			return fmt.Errorf("-loads: %q is not like 50x16", text)
		}
		if err := l.compare(names); err != nil {
			return err
		}
	}
	if *idle > 0 {
		return compareIdle(*idle)
	}
	return nil
}

type load struct{ clients, depth int }

// compare prints the servers' CPU time for a request, and the ratios between them.
func (l load) compare(names []string) error {
	samples := map[string][]float64{}
	for round := range *rounds {
		for i := range names {
			name := names[(round+i)%len(names)] // so that none always goes first
			micros, err := l.cpuPerRequest(name)
			if err != nil {
				return fmt.Errorf("%s: %w", name, err)
			}
			samples[name] = append(samples[name], micros)
		}
	}
	fmt.Printf("%d clients, depth %d, µs of CPU for a request:", l.clients, l.depth)
	for _, name := range names {
		fmt.Printf(" %s %.2f", name, median(samples[name]))
	}
	fmt.Println()
	for _, c := range comparisons {
		if samples[c.ours] == nil || samples[c.theirs] == nil {
			continue
		}
		target := c.target
		if l.depth > 1 {
			target = c.pipelineTarget
		}
		// A machine's speed drifts, so each turn is compared with its own round.
		var ratios []float64
		for round, ours := range samples[c.ours] {
			ratios = append(ratios, ours/samples[c.theirs][round])
		}
		printRatio(c.ours, c.theirs, median(ratios), target)
	}
	return nil
}

func median(samples []float64) float64 { return slices.Sorted(slices.Values(samples))[len(samples)/2] }

func printRatio(ours, theirs string, ratio, target float64) {
	fmt.Printf("  %s / %s  %.2f", ours, theirs, ratio)
	if target > 0 {
		fmt.Printf("  (target %v)", target)
		if ratio > target {
			fmt.Print(" missed")
		}
	}
	fmt.Println()
}

// cpuPerRequest runs one turn, and returns microseconds.
func (l load) cpuPerRequest(name string) (float64, error) {
	server, err := startServer(name)
	if err != nil {
		return 0, err
	}
	defer server.stop()
	n := *requests * max(1, l.depth/2) // pipelined requests are far quicker
	before, beforeErr := server.cpuTime()
	out, err := exec.Command("taskset", "-c", "1", "redis-benchmark", "-h", "127.0.0.1", "-p", server.port, "-q", "-t", "set,get",
		"-r", "10000", "-n", strconv.Itoa(n), "-c", strconv.Itoa(l.clients), "-P", strconv.Itoa(l.depth)).CombinedOutput()
	if err != nil {
		return 0, fmt.Errorf("redis-benchmark: %w\n%s", err, out)
	}
	after, afterErr := server.cpuTime()
	return float64(after-before) / float64(time.Microsecond) / float64(2*n), cmp.Or(beforeErr, afterErr)
}

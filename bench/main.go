// Bench prints Heddle's time over that of hand-written baselines and of other
// libraries, measured in turns in one run.
//
//	go run . [-run REGEXP] [-rounds N] [-time D] [-chart FILE]
package main

import (
	"cmp"
	"flag"
	"fmt"
	"os"
	"regexp"
	"runtime"
	"slices"
	"testing"
	"time"
)

// A row is one piece of work, done by Heddle and by others. Each file adds its
// own to rows.
type row struct {
	group    group
	work     string
	target   float64 // the most that ours may be, over baseline; 0 is no target
	ours     func(*testing.B)
	baseline contender   // with no run, the best of peers
	beside   []contender // further ratios to print
	peers    []contender
	metric   string // a unit given to ReportMetric, to compare in place of ns/op
}

type contender struct {
	name string
	run  func(*testing.B)
}

// A group is a part of the table.
type group int

const (
	machines group = iota
	servers
	scopes
	workers
	durables
	rivals
)

var (
	rows       []row
	turnLength time.Duration
)

func main() {
	testing.Init()
	flags := flag.NewFlagSet("bench", flag.ExitOnError)
	pattern := flags.String("run", "", "measure only work that matches this `regexp`")
	rounds := flags.Int("rounds", 5, "turns that each contender gets; the median counts")
	length := flags.Duration("time", 150*time.Millisecond, "length of one turn")
	chart := flags.String("chart", "", "also draw the ratios as SVG in this `file`")
	_ = flags.Parse(os.Args[1:]) // it exits on an error
	if err := run(*pattern, *rounds, *length, *chart); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func run(pattern string, rounds int, length time.Duration, chart string) error {
	wanted, err := regexp.Compile(pattern)
	if err != nil {
		return fmt.Errorf("-run: %w", err)
	}
	if rounds < 1 {
		return fmt.Errorf("-rounds is %d: it must be at least 1", rounds)
	}
	if err := flag.Set("test.benchtime", length.String()); err != nil {
		return fmt.Errorf("-time: %w", err)
	}
	turnLength = length
	chosen := slices.DeleteFunc(slices.Clone(rows), func(r row) bool { return !wanted.MatchString(r.work) })
	if len(chosen) == 0 {
		return fmt.Errorf("-run: no work matches %q", pattern)
	}
	slices.SortStableFunc(chosen, func(a, b row) int { return cmp.Compare(a.group, b.group) })

	fmt.Printf("%s %s/%s, GOMAXPROCS %d, median of %d turns\n\n", runtime.Version(), runtime.GOOS, runtime.GOARCH, runtime.GOMAXPROCS(0), rounds)
	fmt.Print(tableHead)
	var results []result
	for _, r := range chosen {
		res, err := measure(r, rounds)
		if err != nil {
			return err
		}
		fmt.Println(res)
		results = append(results, res)
	}
	if chart != "" {
		return os.WriteFile(chart, draw(results), 0o644)
	}
	return nil
}

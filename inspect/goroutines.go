package inspect

import (
	"context"
	"reflect"
	"runtime"
	"runtime/debug"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/heddle-go/heddle/internal/hook/observe"
	"github.com/heddle-go/heddle/internal/support/clock"
)

// This file reads a dump of the goroutines. observe/marks.go says how that tells
// whose each one is.

// A dump is the goroutines that were running machines or tasks at one moment. It
// never changes.
type dump struct {
	at      clock.Time
	took    time.Duration // for which the program was stopped
	cut     bool          // there were too many to read them all
	running map[address][]*goroutine
}

// An address is an observe.Mark, as a dump shows it.
type address uintptr

func addressOf(m observe.Mark) address { return address(m) }

type goroutine struct {
	text   string
	waitOn address // 0 unless it is blocked in Heddle
	waitOp observe.WaitOp
}

const maxDump = 256 << 20 // bytes

// takeDump stops the program, for about 10 µs a goroutine.
func takeDump() *dump {
	d := &dump{at: clock.Now(), running: map[address][]*goroutine{}}
	buffer := make([]byte, min(maxDump, 64<<10+2048*runtime.NumGoroutine()))
	n := runtime.Stack(buffer, true)
	for n == len(buffer) && n < maxDump {
		buffer = make([]byte, min(maxDump, 4*n))
		n = runtime.Stack(buffer, true)
	}
	d.took, d.cut = clock.Now()-d.at, n == len(buffer)
	for text := range strings.SplitSeq(string(buffer[:n]), "\n\n") {
		d.add(text)
	}
	return d
}

// recentDump returns a new dump, or the last one if another so soon would stop the
// program for more than a fiftieth of the time.
func (in *inspector) recentDump() *dump {
	const cheap, restFactor = 5 * time.Millisecond, 50
	last := in.dump.Load()
	if last != nil && clock.Now()-last.at < restFactor*last.took {
		return last
	}
	d := takeDump()
	if d.took > cheap {
		in.dump.Store(d)
	} else {
		in.dump.Store(nil)
	}
	return d
}

// The starts of the lines that mark a goroutine.
var (
	runningFrame = nameOfFunc(observe.Running) + "("
	waitingFrame = nameOfFunc(observe.Waiting) + "("
)

// Running an Inline machine and parking a worker task are too quick to afford
// observe.Running and observe.Waiting. Their methods have the mark as the last argument.
const (
	inlineFrame     = ").runInline("
	workerWaitFrame = module + "worker.(*Task).parkForFuture("
	workerCallFrame = module + "worker.Call["
)

func nameOfFunc(fn any) string { return runtime.FuncForPC(reflect.ValueOf(fn).Pointer()).Name() }

// add files a goroutine under all that it is running. That may be several things,
// as when a task has sent to an Inline machine.
func (d *dump) add(text string) {
	g := &goroutine{text: text}
	for line := range strings.Lines(text) {
		switch {
		case strings.HasPrefix(line, waitingFrame):
			args := arguments(line)
			if g.waitOn == 0 && len(args) >= 2 {
				g.waitOn, g.waitOp = args[0], observe.WaitOp(args[1])
			}
		case strings.HasPrefix(line, workerWaitFrame):
			args := arguments(line)
			g.waitOn, g.waitOp = args[len(args)-1], observe.InAwait
		case strings.HasPrefix(line, workerCallFrame) && g.waitOp == observe.InAwait:
			g.waitOp = observe.InCall // it awaits its reply
		case strings.HasPrefix(line, runningFrame):
			who := arguments(line)[0]
			d.running[who] = append(d.running[who], g)
		case strings.HasPrefix(line, module+"machine.") && strings.Contains(line, inlineFrame):
			args := arguments(line)
			who := args[len(args)-1]
			d.running[who] = append(d.running[who], g)
		}
	}
}

// arguments returns those in a frame's line: at least one. The runtime puts a question
// mark after any that it cannot vouch for, but a mark is kept alive, and so is right.
func arguments(line string) (args []address) {
	list := strings.TrimRight(line[strings.LastIndexByte(line, '(')+1:], ")\n")
	for text := range strings.SplitSeq(list, ", ") {
		n, _ := strconv.ParseUint(strings.TrimSuffix(text, "?"), 0, 64)
		args = append(args, address(n))
	}
	return args
}

// goroutinesOf returns those that were running the code of it. d may be nil.
func (d *dump) goroutinesOf(it *item) []*goroutine {
	mark := it.Mark
	if it.task != nil {
		mark = it.task.Mark
	}
	switch {
	case d == nil:
		return nil
	case it.fleet != nil:
		return d.inCallbacks(it.fleet)
	case mark == nil:
		return nil
	}
	return d.running[addressOf(mark)]
}

// inCallbacks returns the first few goroutines that were in a callback of a durable
// machine. Its host's others were waiting for storage.
func (d *dump) inCallbacks(f *fleet) (found []*goroutine) {
	const most = 8
	for _, host := range f.hosted.Marks {
		for _, g := range d.running[addressOf(host)] {
			if len(found) < most && strings.Contains(g.text, module+"internal/core/lifecycle.") {
				found = append(found, g)
			}
		}
	}
	return found
}

// stack describes g from the user's innermost frame outwards.
func (g *goroutine) stack() stack {
	header, rest, _ := strings.Cut(g.text, "\n")
	_, status, _ := strings.Cut(header, "[")
	s := stack{State: strings.TrimRight(status, "]:"), Frames: parseFrames(rest)}

	// The user's own module comes before the libraries that it calls.
	start := slices.IndexFunc(s.Frames, func(f frame) bool { return f.User && f.inMainModule })
	if start < 0 {
		start = slices.IndexFunc(s.Frames, func(f frame) bool { return f.User })
	}
	if start > 0 {
		s.Inside, s.Inner, s.Frames = s.Frames[start-1].Name, s.Frames[:start], s.Frames[start:]
	}
	return s
}

// parseFrames reads pairs of lines: a function with its arguments, and then a tab
// and its position. Arguments are left out, since they may be a user's numbers.
func parseFrames(text string) (frames []frame) {
	var name string
	for line := range strings.Lines(text) {
		line = strings.TrimSuffix(line, "\n")
		position, isPosition := strings.CutPrefix(line, "\t")
		if !isPosition {
			name = line[:max(0, strings.LastIndexByte(line, '('))]
			if strings.HasPrefix(line, "created by ") {
				break
			}
			continue
		}
		position, _, _ = strings.Cut(position, " +0x")
		colon := max(0, strings.LastIndexByte(position, ':'))
		lineNumber, _ := strconv.Atoi(strings.TrimPrefix(position[colon:], ":"))
		if !strings.HasPrefix(name, module+"internal/hook/observe.") {
			frames = append(frames, newFrame(name, position[:colon], lineNumber))
		}
	}
	return frames
}

const module = "github.com/heddle-go/heddle/"

func newFrame(name, file string, line int) frame {
	f := frame{function: function{name[strings.LastIndexByte(name, '/')+1:], file, line}}
	isHeddle := strings.HasPrefix(name, module) && !strings.HasSuffix(file, "_test.go") && !strings.HasPrefix(name, module+"examples/")
	f.inMainModule = strings.HasPrefix(name, "main.") || inMainModule(name)
	f.User = !isHeddle && (f.inMainModule || !isStandard(name, file))
	return f
}

var mainModule = sync.OnceValue(func() string {
	if info, ok := debug.ReadBuildInfo(); ok {
		return info.Main.Path
	}
	return ""
})

func inMainModule(function string) bool {
	rest, ok := strings.CutPrefix(function, mainModule())
	return ok && mainModule() != "" && strings.IndexAny(rest, "./_") == 0 // "_" begins "_test"
}

// standardRoot is the directory of the standard library's source, or "" in a binary
// that was built with -trimpath.
var standardRoot = strings.TrimSuffix(observe.FuncOf(strings.Cut).File, "strings/strings.go")

func isStandard(function, file string) bool {
	if standardRoot != "" {
		return strings.HasPrefix(file, standardRoot)
	}
	// The first element of any other package's path has a dot.
	firstElement, _, hasMore := strings.Cut(function, "/")
	return !hasMore || !strings.Contains(firstElement, ".")
}

// stacks returns those of the item with that id, as they are now.
func (in *inspector) stacks(ctx context.Context, id string) (result stacks, found bool) {
	it := newSnapshot(in.config, in.readTree(func(*item) {})).find(id)
	if it == nil { // only a fleet is worth a wait for storage
		it = in.find(ctx, id)
	}
	if it == nil {
		return result, false
	}
	d := takeDump()
	result.Goroutines = []stack{}
	for _, g := range d.goroutinesOf(it) {
		result.Goroutines = append(result.Goroutines, g.stack())
	}
	switch {
	case len(result.Goroutines) > 0:
	case d.cut:
		result.Note = "There are too many goroutines to find it among them."
	case it.fleet != nil:
		result.Note = "No callback of this kind is running in this process."
	case it.Machine != nil && it.Machine.Busy && it.Machine.OnWorker:
		result.Note = "No callback is running. If the machine is stuck, it is waiting for its worker."
	default:
		result.Note = "It has no goroutine at the moment."
	}
	return result, true
}

//go:build linux && !386

package main

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"time"
)

// A process is a running server.
type process struct {
	cmd    *exec.Cmd
	port   string
	stdin  io.Writer
	stdout *bufio.Reader
}

// startServer starts a server on core 0, and waits until it listens.
func startServer(name string) (*process, error) {
	probe, err := net.Listen("tcp", "127.0.0.1:0") // finds a free port
	if err != nil {
		return nil, err
	}
	probe.Close()
	addr := probe.Addr().String()
	_, port, _ := net.SplitHostPort(addr)

	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	args := []string{self, "-serve", name, "-addr", addr}
	switch name {
	case "kv":
		args = []string{*kvPath, "-addr", addr}
	case "redis":
		args = []string{"redis-server", "--bind", "127.0.0.1", "--port", port, "--save", "", "--loglevel", "warning"}
	}
	p := &process{cmd: exec.Command("taskset", append([]string{"-c", "0"}, args...)...), port: port}
	p.cmd.Stderr = os.Stderr
	p.stdin, _ = p.cmd.StdinPipe() // if either fails, so does Start
	stdout, _ := p.cmd.StdoutPipe()
	p.stdout = bufio.NewReader(stdout)
	if err := p.cmd.Start(); err != nil {
		return nil, err
	}
	for start := time.Now(); ; time.Sleep(5 * time.Millisecond) {
		conn, err := p.dial()
		if err == nil {
			return p, conn.Close()
		}
		if time.Since(start) > 10*time.Second {
			p.stop()
			return nil, fmt.Errorf("it did not start: %w", err)
		}
	}
}

func (p *process) dial() (net.Conn, error) { return net.Dial("tcp", "127.0.0.1:"+p.port) }

func (p *process) stop() {
	_ = p.cmd.Process.Kill()
	_ = p.cmd.Wait()
}

// cpuTime returns how long the server's threads have run, in all.
func (p *process) cpuTime() (time.Duration, error) {
	threads, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/schedstat", p.cmd.Process.Pid))
	if len(threads) == 0 {
		return 0, fmt.Errorf("the kernel has no schedstat for it")
	}
	var total time.Duration
	for _, path := range threads {
		text, err := os.ReadFile(path)
		if err != nil {
			return 0, err
		}
		var ran time.Duration
		if _, err := fmt.Sscan(string(text), &ran); err != nil {
			return 0, err
		}
		total += ran
	}
	return total, nil
}

// memory asks one of our own servers for its bytes of heap and stack.
func (p *process) memory() (bytes int, err error) {
	fmt.Fprintln(p.stdin)
	_, err = fmt.Fscanln(p.stdout, &bytes)
	return bytes, err
}

// compareIdle prints what a connection costs while it is quiet.
func compareIdle(conns int) error {
	bytes := map[string]float64{}
	for _, name := range []string{"machines", "tasks", "goroutines"} {
		each, err := idleBytes(name, conns)
		if err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
		bytes[name] = each
	}
	fmt.Printf("%d idle connections, bytes of heap and stack for each: machines %.0f (target 2000) tasks %.0f goroutines %.0f\n",
		conns, bytes["machines"], bytes["tasks"], bytes["goroutines"])
	printRatio("machines", "goroutines", bytes["machines"]/bytes["goroutines"], 0.25)
	return nil
}

// idleBytes returns the memory for each connection, after it has served a request.
func idleBytes(name string, conns int) (float64, error) {
	server, err := startServer(name)
	if err != nil {
		return 0, err
	}
	defer server.stop()
	before, err := server.memory()
	if err != nil {
		return 0, err
	}
	for range conns {
		conn, err := server.dial()
		if err != nil {
			return 0, err
		}
		defer conn.Close()
		fmt.Fprint(conn, "*3\r\n$3\r\nSET\r\n$1\r\nk\r\n$1\r\nv\r\n")
		if _, err := io.ReadFull(conn, make([]byte, len(okReply))); err != nil {
			return 0, err
		}
	}
	after, err := server.memory()
	return float64(after-before) / float64(conns), err
}

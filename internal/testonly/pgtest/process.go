//go:build linux

package pgtest

import (
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"
	"time"
)

const (
	// patience bounds each wait for a server, on however busy a machine.
	patience = time.Minute

	// nobody is the user and group that run the servers when the tests run as
	// root, which both servers refuse to be.
	nobody = 65534
)

// postgresProgram also looks where Debian puts the server's programs.
func postgresProgram(t testing.TB, name string) string {
	t.Helper()
	return findProgram(t, name, "/usr/lib/postgresql/*/bin")
}

// findProgram looks in the directories that match pattern, and then on the PATH.
func findProgram(t testing.TB, name, pattern string) string {
	t.Helper()
	if found, _ := filepath.Glob(filepath.Join(pattern, name)); len(found) > 0 {
		return found[len(found)-1]
	}
	path, err := exec.LookPath(name)
	if err != nil && os.Getenv("CI") != "" {
		t.Fatalf("%s is not installed", name)
	}
	if err != nil {
		t.Skipf("skipped, since %s is not installed", name)
	}
	return path
}

// tempDir is like t.TempDir, for a directory that the servers' user can reach.
func tempDir(t testing.TB) string {
	t.Helper()
	dir, err := os.MkdirTemp("", "pgtest")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	if os.Geteuid() == 0 {
		if err := os.Chown(dir, nobody, nobody); err != nil {
			t.Fatal(err)
		}
	}
	return dir
}

func freePort(t testing.TB) int {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	return listener.Addr().(*net.TCPAddr).Port
}

// command returns a command that does not run as root, and does not outlive the test binary.
func command(program string, args ...string) *exec.Cmd {
	cmd := exec.Command(program, args...)
	cmd.Dir = "/"
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGQUIT}
	if os.Geteuid() == 0 {
		cmd.SysProcAttr.Credential = &syscall.Credential{Uid: nobody, Gid: nobody}
	}
	return cmd
}

func run(t testing.TB, program string, args ...string) {
	t.Helper()
	if out, err := command(program, args...).CombinedOutput(); err != nil {
		t.Fatalf("%s: %v\n%s", program, err, out)
	}
}

// A process is a server that runs in the background.
type process struct {
	cmd    *exec.Cmd
	log    string
	exited chan struct{}
}

func start(t testing.TB, dir, program string, args ...string) *process {
	t.Helper()
	p := &process{cmd: command(program, args...), log: filepath.Join(dir, "log"), exited: make(chan struct{})}
	log, err := os.Create(p.log)
	if err != nil {
		t.Fatal(err)
	}
	defer log.Close()
	p.cmd.Stderr = log
	if err := p.cmd.Start(); err != nil {
		t.Fatal(err)
	}
	go func() {
		defer close(p.exited)
		_ = p.cmd.Wait() // await shows the log of one that exits early
	}()
	return p
}

// await returns once ready does so without an error.
func (p *process) await(t testing.TB, ready func() error) {
	t.Helper()
	timeout := time.After(patience)
	for {
		err := ready()
		if err == nil {
			return
		}
		select {
		case <-time.After(10 * time.Millisecond):
			continue
		case <-p.exited:
		case <-timeout:
		}
		log, _ := os.ReadFile(p.log)
		t.Fatalf("%s is not ready: %v\n%s", p.cmd.Path, err, log)
	}
}

func (p *process) stop(signal syscall.Signal) {
	_ = p.cmd.Process.Signal(signal) // it may have exited
	<-p.exited
}

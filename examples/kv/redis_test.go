package main

import (
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"
)

// These tests need Redis 7's own programs: Debian's redis-server and redis-tools.

func redisProgram(t *testing.T, name string, args ...string) *exec.Cmd {
	if _, err := exec.LookPath(name); err != nil {
		if os.Getenv("CI") == "true" {
			t.Fatal(err)
		}
		t.Skip(err)
	}
	return exec.CommandContext(t.Context(), name, args...)
}

// startRedis runs a real server until the test ends, and returns its address.
func startRedis(t *testing.T) net.Addr {
	dir, err := os.MkdirTemp("", "kv") // the path of t.TempDir can be too long for a socket
	must(t, err)
	t.Cleanup(func() { os.RemoveAll(dir) })
	addr := &net.UnixAddr{Net: "unix", Name: filepath.Join(dir, "s")}
	server := redisProgram(t, "redis-server", "--port", "0", "--unixsocket", addr.Name, "--save", "", "--dir", dir)
	must(t, server.Start())
	t.Cleanup(func() { _ = server.Wait() })
	for start := time.Now(); ; time.Sleep(5 * time.Millisecond) {
		conn, err := net.Dial(addr.Net, addr.Name)
		if err == nil {
			conn.Close()
			return addr
		}
		if time.Since(start) > time.Minute {
			t.Fatal("redis-server did not start: ", err)
		}
	}
}

// A generator makes commands, most of them valid. Its expiries are past, or long
// and far apart, so that no reply but TTL's depends on the moment.
type generator struct {
	*rand.Rand
	made int
}

func (g *generator) pick(choices ...string) string { return choices[g.IntN(len(choices))] }

func (g *generator) key() string { return g.pick("a", "b", "c", "d", "e", "f", "", "k\r\n\x00\xff") }

func (g *generator) value() string {
	return g.pick("0", "41", "-1", "text", "", "007", "+1", " 1", "-0", "1.5", `a "b" 'c' \d`, strings.Repeat("long", 700),
		"9223372036854775806", "9223372036854775807", "9223372036854775808", "-9223372036854775808")
}

// lifetime returns an amount of time, given how many of its unit are in a second.
func (g *generator) lifetime(perSecond int) string {
	if g.IntN(4) == 0 {
		return g.pick("0", "-5", "soon", "", "9223372036854775807", "-9223372036854775808", "18446744073709551617")
	}
	g.made++ // no two are alike, or GT and LT would depend on the clock
	return strconv.Itoa((g.IntN(100)*100_000 + g.made) * 1000 * perSecond)
}

func (g *generator) command() []string {
	name := g.pick("PING", "ECHO", "GET", "get", "SET", "SET", "sEt", "SETNX", "MGET", "MSET", "DEL", "EXISTS",
		"INCR", "INCR", "EXPIRE", "EXPIRE", "TTL", "TTL", "NO\nSUCH", "ſet")
	args := []string{name, g.key()}
	switch strings.ToUpper(name) {
	case "SETNX":
		args = append(args, g.value())
	case "SET":
		args = append(args, g.value())
		for range g.IntN(3) {
			option := g.pick("NX", "xx", "EX", "ex", "PX", "GET", "KEEPTTL", "PXAT", "what")
			args = append(args, option)
			switch option {
			case "EX", "ex":
				args = append(args, g.lifetime(1))
			case "PX":
				args = append(args, g.lifetime(1000))
			case "PXAT":
				args = append(args, g.pick("1", "0", "99999999999000"))
			}
		}
	case "MGET", "DEL", "EXISTS":
		for range g.IntN(4) {
			args = append(args, g.key())
		}
	case "MSET", "NO\nSUCH":
		args = append(args, g.value())
		for range g.IntN(3) {
			args = append(args, g.key(), g.value())
		}
	case "EXPIRE":
		args = append(args, g.lifetime(1))
		for range g.IntN(3) {
			args = append(args, g.pick("NX", "XX", "gt", "LT", "what"))
		}
	}
	switch g.IntN(20) {
	case 0:
		return args[:len(args)-1]
	case 1:
		return append(args, "extra")
	}
	return args
}

// inline writes a command as someone would type it.
func inline(args []string) string {
	var b strings.Builder
	for _, arg := range args {
		b.WriteString(` "`)
		for _, c := range []byte(arg) {
			if c < ' ' || c == '"' || c == '\\' {
				fmt.Fprintf(&b, `\x%02x`, c)
			} else {
				b.WriteByte(c)
			}
		}
		b.WriteByte('"')
	}
	return b.String() + "\r\n"
}

// sameTTL allows for the time between the two servers' answers.
func sameTTL(a, b string) bool {
	x, errX := strconv.Atoi(strings.Trim(a, ":\r\n"))
	y, errY := strconv.Atoi(strings.Trim(b, ":\r\n"))
	return errX == nil && errY == nil && min(x, y) > 0 && max(x, y)-min(x, y) < 60
}

func TestRandomCommandsGetTheRepliesOfRedis(t *testing.T) {
	t.Parallel()
	redis, ours := dial(t, startRedis(t)), dial(t, startServer(t))
	g := &generator{Rand: rand.New(rand.NewPCG(1, 2))}
	for range 400 {
		var pipeline [][]string
		var text strings.Builder
		for range 1 + g.IntN(30) {
			args := g.command()
			pipeline = append(pipeline, args)
			if g.IntN(4) == 0 {
				text.WriteString(inline(args))
			} else {
				text.WriteString(encode(args...))
			}
		}
		redis.send(text.String())
		ours.send(text.String())
		for _, args := range pipeline {
			want, got := redis.reply(), ours.reply()
			if want == "" || got != want && (args[0] != "TTL" || !sameTTL(got, want)) {
				t.Fatalf("%.50q: got %.200q, and Redis says %.200q", args, got, want)
			}
		}
	}
}

func TestOddAndMalformedInputGetsTheRepliesOfRedis(t *testing.T) {
	t.Parallel()
	servers := []net.Addr{startRedis(t), startServer(t)}
	long := strings.Repeat("1", maxLine+10)
	const last = "ECHO last\r\nQUIT\r\nECHO unanswered\r\n"
	for _, input := range []string{
		"\r\n\n  \t\n*0\r\n*-1\r\n" + last,
		"echo a\"b\\n\\x41\\xZZ\\q\"\necho 'it\\'s \\n'\t\necho \"\"\necho a\vb\n" + last,
		"$4\r\nPING\r\n" + last,
		"*1\r\n$4\r\nPINGxx" + last,
		"PING\r\necho \"open\r\n" + last,
		"echo 'a'b\r\n" + last,
		"echo \"a\\\r\n" + last,
		"*x\r\n" + last,
		"*\r\n" + last,
		"*+1\r\n" + last,
		"*2147483648\r\n" + last,
		"*1\r\n:1\r\n" + last,
		"*1\r\n\r\n" + last,
		"*1\r\n$-1\r\n" + last,
		"*1\r\n$04\r\nPING\r\n" + last,
		"*1\r\n$536870913\r\n",
		"*1\r\n$99999999999999999999\r\n",
		long,
		"*" + long,
		"*1\r\n$" + long,
	} {
		var replies [2]string
		for i, addr := range servers {
			c := dial(t, addr)
			c.send(input)
			for r := c.reply(); r != ""; r = c.reply() {
				replies[i] += r
			}
		}
		if replies[0] == "" || replies[1] != replies[0] {
			t.Errorf("%.50q: got %q, and Redis says %q", input, replies[1], replies[0])
		}
	}
}

func TestRedisToolsWorkUnchanged(t *testing.T) {
	t.Parallel()
	_, port, _ := net.SplitHostPort(startServer(t).String())
	run := func(want, name string, args ...string) {
		t.Helper()
		out, err := redisProgram(t, name, append([]string{"-h", "127.0.0.1", "-p", port}, args...)...).CombinedOutput()
		if err != nil || !strings.Contains(string(out), want) {
			t.Errorf("%s %s: %v, want %q in:\n%s", name, args, err, want, out)
		}
	}
	run("MSET (10 keys): ", "redis-benchmark", "-q", "-c", "5", "-n", "400", "-P", "4", "-t", "ping,set,get,incr,mset")
	run("400\n", "redis-cli", "get", "counter:__rand_int__")
}

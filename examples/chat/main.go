// Chat is a line-based chat server. Try it with nc:
//
//	go run ./examples/chat [-addr HOST:PORT] [-inspect HOST:PORT]
//	nc 127.0.0.1 4000
//
// A line goes to everyone in the sender's room, which is the lobby at first. These
// lines are commands:
//
//	/nick NAME    /join ROOM    /who    /quit
//
// Ctrl-C or SIGTERM delivers what has been said, and says goodbye to everyone.
// Start reading at server.go, and then room.go and session.go, the two machines.
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"net"
	"os"
	"os/signal"
	"syscall"
)

func main() {
	addr := flag.String("addr", "127.0.0.1:4000", "`address` to listen on")
	page := flag.String("inspect", "", "serve the inspector at this `address`")
	flag.Parse()
	if flag.NArg() > 0 {
		flag.Usage()
		os.Exit(2)
	}
	if err := run(*addr, *page); err != nil {
		fmt.Fprintln(os.Stderr, "chat:", err)
		os.Exit(1)
	}
}

func run(addr, page string) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	listener, err := net.Listen("tcp", addr)
	if err != nil {
		return err
	}
	c := defaultConfig(log.New(os.Stdout, "", 0))
	c.page = page
	c.log.Printf("listening on %s", listener.Addr())
	return c.serve(ctx, listener)
}

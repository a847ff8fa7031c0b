// Shipper sends a file, line by line, to a collector that keeps dropping the
// connection, and loses and repeats nothing. Both run in this process.
//
//	shipper [-out FILE] [-inspect ADDRESS] [FILE]
//
// FILE may be - for standard input. Without it, a built-in sample is shipped.
// Start reading at link.go, the state machine.
package main

import (
	"context"
	_ "embed"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strings"
	"syscall"
)

//go:embed sample.txt
var sample string

func main() {
	out := flag.String("out", "", "have the collector write what it receives to this `file`")
	page := flag.String("inspect", "", "serve the inspector at this `address`, and keep the link busy until Ctrl-C")
	flag.Usage = func() {
		fmt.Fprintln(os.Stderr, "usage: shipper [-out FILE] [-inspect ADDRESS] [FILE | -]")
		flag.PrintDefaults()
	}
	flag.Parse()
	if flag.NArg() > 1 {
		flag.Usage()
		os.Exit(2)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second Ctrl-C does not wait for the drain

	if err := run(ctx, flag.Arg(0), *out, *page); err != nil {
		fmt.Fprintln(os.Stderr, "shipper:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, inPath, outPath, page string) (err error) {
	j := job{in: strings.NewReader(sample), out: io.Discard, log: os.Stdout, page: page}
	if inPath != "" {
		f, err := openInput(inPath, outPath)
		if err != nil {
			return err
		}
		defer f.Close()
		j.in = f
	}
	if outPath != "" {
		var f *os.File
		f, err = os.Create(outPath)
		if err != nil {
			return err
		}
		defer func() { err = errors.Join(err, f.Close()) }()
		j.out = f
	}
	return j.run(ctx)
}

// openInput refuses what cannot be shipped before the output is overwritten.
func openInput(path, outPath string) (f *os.File, err error) {
	f = os.Stdin
	if path != "-" {
		f, err = os.Open(path)
		if err != nil {
			return nil, err
		}
	}
	in, err := f.Stat()
	out, _ := os.Stat(outPath) // it need not exist
	if err == nil && in.Mode().IsRegular() && os.SameFile(in, out) {
		err = fmt.Errorf("-out %s is the input, which it would overwrite", outPath)
	} else if err == nil && in.IsDir() {
		err = fmt.Errorf("%s is a directory", path)
	}
	if err != nil {
		return nil, errors.Join(err, f.Close())
	}
	return f, nil
}

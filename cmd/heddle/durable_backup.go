//go:build !wasm

package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"time"

	"github.com/heddle-go/heddle/internal/operator/backup"
)

// A backupSummary says what a backup has in it.
type backupSummary struct {
	Namespace   string    `json:"namespace"`
	Time        time.Time `json:"time"`
	Keys        int       `json:"keys"` // a key may have spent ids and no machine
	Events      int       `json:"events"`
	DeadLetters int       `json:"deadLetters"`
	Bytes       int64     `json:"bytes"`
}

func (s backupSummary) String() string {
	return fmt.Sprintf("%s, %s and %s, in %s", plural(s.Keys, "key"), plural(s.Events, "waiting event"), plural(s.DeadLetters, "dead letter"), size(s.Bytes))
}

// A countingReader counts the bytes read, and tells of each read.
type countingReader struct {
	io.Reader
	count  int64
	onRead func(count int64)
}

func (r *countingReader) Read(b []byte) (int, error) {
	n, err := r.Reader.Read(b)
	r.count += int64(n)
	r.onRead(r.count)
	return n, err
}

// readBackup reads a backup to its end, and so shows that it is whole. doing is for the progress.
func (o *operator) readBackup(ctx context.Context, r io.Reader, doing string) (backupSummary, error) {
	var s backupSummary
	in := &countingReader{Reader: r, onRead: func(n int64) { o.progress.set("%s: %s, %s", doing, plural(s.Keys, "key"), size(n)) }}
	file, err := backup.NewReader(in)
	if err != nil {
		return s, err
	}
	for item, err := range file.Items() {
		if ctx.Err() != nil {
			return s, context.Cause(ctx)
		}
		if err != nil {
			return s, err
		}
		switch item.Type {
		case backup.Record:
			s.Keys++
		case backup.Message:
			s.Events++
		case backup.DeadLetter:
			s.DeadLetters++
		}
	}
	s.Namespace, s.Time, s.Bytes = file.Header.Namespace, file.Header.Time, in.count
	return s, nil
}

func (o *operator) backup(ctx context.Context, args []string) error {
	var summary backupSummary
	write := func(w io.Writer) error {
		body, err := o.client.Backup(ctx)
		if err != nil {
			return err
		}
		defer body.Close()
		summary, err = o.readBackup(ctx, io.TeeReader(body, w), "backing up")
		return err
	}
	var err error
	report := o.stdout
	if args[0] == "-" {
		report = o.progress
		err = write(o.stdout)
	} else {
		err = replaceFile(args[0], write)
	}
	if err != nil {
		return err
	}
	if o.json {
		return o.printJSON(summary)
	}
	_, err = fmt.Fprintf(report, "Backed up %s.\n", summary)
	return err
}

// replaceFile has write make the file at path. A file that is there already, such
// as yesterday's backup, stays until the new one is whole and on disk.
func replaceFile(path string, write func(io.Writer) error) error {
	if resolved, err := filepath.EvalSymlinks(path); err == nil {
		path = resolved
	}
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		device, err := os.OpenFile(path, os.O_WRONLY, 0) // or a named pipe; for a directory, this says so
		if err != nil {
			return err
		}
		return errors.Join(write(device), device.Close())
	}
	file, err := os.CreateTemp(filepath.Dir(path), filepath.Base(path)+".partial-") // only its owner can read it
	if err != nil {
		return err
	}
	defer os.Remove(file.Name()) // which fails once it has been renamed
	err = write(file)
	if err == nil {
		err = file.Sync()
	}
	if err := errors.Join(err, file.Close()); err != nil {
		return err
	}
	return os.Rename(file.Name(), path)
}

// checkBackupFile returns why the file at path is not a whole backup. A pipe,
// which can be read only once, is left for the engine to check.
func (o *operator) checkBackupFile(ctx context.Context, path string) error {
	info, err := os.Stat(path)
	if err != nil || !info.Mode().IsRegular() && !info.IsDir() {
		return err
	}
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	if _, err := o.readBackup(ctx, file, "checking"); err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	return nil
}

func (o *operator) restore(ctx context.Context, args []string) error {
	file := os.Stdin
	if args[0] != "-" {
		var err error
		file, err = os.Open(args[0])
		if err != nil {
			return err
		}
		defer file.Close()
	}
	in := &countingReader{Reader: file, onRead: func(n int64) { o.progress.set("reading: %s", size(n)) }}
	items := 0
	for p, err := range o.client.Restore(ctx, in) {
		if err != nil {
			return err
		}
		items = p.Total
		o.progress.set("restoring: %d of %d items", p.Done, p.Total)
	}
	if o.json {
		return o.printJSON(map[string]any{"namespace": o.info.Namespace, "items": items})
	}
	_, err := fmt.Fprintf(o.stdout, "Restored %s into the namespace %s.\n", plural(items, "item"), word(o.info.Namespace))
	return err
}

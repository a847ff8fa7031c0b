package backup

import (
	"bytes"
	"errors"
	"io"
	"reflect"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
	"time"
)

var (
	header = Header{Format: 2, Namespace: "shop", Time: time.Unix(1e9, 0).UTC()}
	items  = []Item{
		{Type: 'r', Kind: "order", Key: "\xff\x00", Data: []byte(`{"a":1}`)},
		{Type: 'm', Kind: "order", Key: "k", Time: -5, Data: []byte("one")},
		{Type: 'm', Kind: "order", Key: "k", Time: -5, Data: []byte("two")},
		{Type: 'a', Kind: "order", Class: "id", Name: "n", Time: 1 << 62, Data: []byte("\n")},
	}
)

// write returns a backup of items, and the offset at which each begins.
func write(t *testing.T, items []Item) (file []byte, offsets []int) {
	t.Helper()
	var b bytes.Buffer
	w, err := NewWriter(&b, header)
	for _, item := range items {
		err = errors.Join(err, w.out.Flush())
		offsets = append(offsets, b.Len())
		err = errors.Join(err, w.Write(item))
	}
	if err := errors.Join(err, w.Finish()); err != nil {
		t.Fatal(err)
	}
	return b.Bytes(), offsets
}

func read(in io.Reader) (h Header, got []Item, err error) {
	r, err := NewReader(in)
	if err != nil {
		return h, nil, err
	}
	for item, err := range r.Items() {
		if err != nil {
			return h, nil, err
		}
		got = append(got, item)
	}
	return r.Header, got, nil
}

func TestWhatIsWrittenIsRead(t *testing.T) {
	large := Item{Type: 'd', Kind: "k", Data: bytes.Repeat([]byte("x"), 1<<20+7)}
	for _, want := range [][]Item{nil, items, {large}} {
		file, _ := write(t, want)
		h, got, err := read(iotest.HalfReader(bytes.NewReader(file)))
		if err != nil || h != header || !reflect.DeepEqual(got, want) {
			t.Errorf("of %d items read %d, with %v: %v", len(want), len(got), h, err)
		}
	}
}

func TestEveryCutAndEveryChangedByteIsRefused(t *testing.T) {
	file, _ := write(t, items)
	for i := range file {
		_, _, err := read(bytes.NewReader(file[:i]))
		if _, ok := errors.AsType[DamageError](err); !ok || i > 0 && !strings.Contains(err.Error(), "cut short") {
			t.Errorf("cut after %d bytes: %v", i, err)
		}
		changed := slices.Clone(file)
		changed[i] ^= 1 << (i % 8)
		if _, _, err := read(bytes.NewReader(changed)); err == nil {
			t.Errorf("a change to byte %d passed", i)
		}
	}
}

func TestARefusalSaysWhy(t *testing.T) {
	file, at := write(t, items)
	var abandoned bytes.Buffer
	w, _ := NewWriter(&abandoned, header)
	w.Abandon("no route to host")
	for want, input := range map[string][]byte{
		"is empty":         nil,
		"not a backup":     []byte("id,name\n1,Ada\n"),
		"gzip":             []byte("\x1f\x8b\x08"),
		"line endings":     bytes.ReplaceAll(file, []byte("\n"), []byte("\r\n")),
		"later release":    bytes.Replace(file, []byte("backup 1"), []byte("backup 2"), 1),
		"follows the end":  slices.Concat(file, file),
		"missing":          slices.Concat(file[:at[1]], file[at[2]:]),
		"out of order":     slices.Concat(file[:at[1]], file[at[2]:at[3]], file[at[1]:at[2]], file[at[3]:]),
		"no route to host": abandoned.Bytes(),
	} {
		if _, _, err := read(bytes.NewReader(input)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
}

func TestAnErrorOfTheInputIsNotTakenForDamage(t *testing.T) {
	file, _ := write(t, items)
	broken := errors.New("the disk has failed")
	for _, n := range []int{0, len(file) / 2, len(file)} {
		if _, _, err := read(io.MultiReader(bytes.NewReader(file[:n]), iotest.ErrReader(broken))); err != broken {
			t.Errorf("after %d bytes: %v", n, err)
		}
	}
}

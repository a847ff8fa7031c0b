package main

import (
	"bufio"
	"encoding/binary"
	"fmt"
	"io"
	"slices"
)

// A line travels as its offset in the input and its length, both varints, and
// then its bytes. An acknowledgement is an offset, in eight bytes.

func appendLine(wire []byte, offset uint64, line []byte) []byte {
	wire = binary.AppendUvarint(binary.AppendUvarint(wire, offset), uint64(len(line)))
	return append(wire, line...)
}

func readLine(r *bufio.Reader, buf []byte) (offset uint64, line []byte, err error) {
	offset, err = binary.ReadUvarint(r)
	if err != nil {
		return 0, nil, err
	}
	n, err := binary.ReadUvarint(r)
	if err != nil {
		return 0, nil, err
	}
	if n > maxBatch {
		return 0, nil, fmt.Errorf("a piece of %d bytes is too long", n)
	}
	line = slices.Grow(buf[:0], int(n))[:n]
	_, err = io.ReadFull(r, line)
	return offset, line, err
}

func writeAck(w io.Writer, offset uint64) error { return binary.Write(w, binary.BigEndian, offset) }

func readAck(r io.Reader) (offset uint64, err error) {
	err = binary.Read(r, binary.BigEndian, &offset)
	return offset, err
}

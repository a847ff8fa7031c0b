package natsstore

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"

	"github.com/heddle-go/heddle/durable/internal/format"
	"github.com/heddle-go/heddle/durable/internal/store"
)

// A pack is one message in an inbox subject, and holds the events that were sent to
// a partition together. It is a JSON object whose "letters" are each on a line.

// headerStored gives the time at which a restored pack was first stored.
const headerStored = "Heddle-Stored"

// encodePack stamps the pack with the oldest format that can read it, so that hosts
// of an earlier release go on handling ordinary events.
func encodePack(messages ...[]byte) []byte {
	version, size := 1, 32
	for _, m := range messages {
		version = max(version, format.NeededBy(m))
		size += len(m) + 2
	}
	pack := fmt.Appendf(make([]byte, 0, size), `{"format":%d,"letters":[`, version)
	for i, m := range messages {
		if i > 0 {
			pack = append(pack, ',')
		}
		pack = append(pack, '\n')
		pack = append(pack, m...)
	}
	return append(pack, "]}"...)
}

// decodePack fails only for a pack of a newer format. Anything else that is no pack
// is delivered whole, for the host to report.
func decodePack(m message) ([]store.Delivery, error) {
	messages, err := splitPack(m.data)
	if errors.Is(err, format.ErrNewer) {
		return nil, err
	}
	if err != nil {
		messages = [][]byte{nil}
	}
	stored := m.time
	if text := m.header.Get(headerStored); text != "" {
		stored, _ = strconv.ParseInt(text, 10, 64)
	}
	deliveries := make([]store.Delivery, len(messages))
	for i, data := range messages {
		deliveries[i] = store.Delivery{Position: format.Position{m.seq, uint64(i)}, Stored: stored, Data: data}
	}
	return deliveries, nil
}

func splitPack(data []byte) ([][]byte, error) {
	head, lines, found := bytes.Cut(data, []byte("\n"))
	lines, closed := bytes.CutSuffix(lines, []byte("]}"))
	if found && closed && (string(head) == `{"format":1,"letters":[` || string(head) == `{"format":2,"letters":[`) {
		return bytes.Split(lines, []byte(",\n")), nil
	}
	// The first release wrote no newlines.
	var pack struct {
		format.Stamp
		Messages []json.RawMessage `json:"letters"`
	}
	err := json.Unmarshal(data, &pack)
	if pack.Format > format.Current {
		return nil, format.Newer(pack.Format)
	}
	if err != nil || pack.Format < 1 {
		return nil, errors.Join(errors.New("not a pack"), err)
	}
	messages := make([][]byte, len(pack.Messages))
	for i, message := range pack.Messages {
		messages[i] = message
	}
	return messages, nil
}

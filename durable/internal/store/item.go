package store

import (
	"fmt"

	"github.com/heddle-go/heddle/durable/internal/format"
)

// Headroom is what a stored value may need beyond Info.Limit: an error, recent ids,
// history and replies.
const Headroom = 64 << 10

// Check returns why a backend with that Info.Limit must not import the item, or nil.
// Items come from a file, and their names become parts of subjects.
func (item *Item) Check(limit int) error {
	const framing = 2 << 10 // what a backend adds
	var valid bool
	switch item.Type {
	case RecordItem:
		key, _, err := format.Summarize(item.Data)
		if err != nil {
			return err
		}
		valid = key == item.Key && format.IsCurrentRecord(item.Data)
	case MessageItem:
		m, err := format.Decode[format.Message](item.Data)
		if err != nil {
			return err
		}
		valid = string(m.Key) == item.Key && format.IsCompact(item.Data)
	case AttachmentItem:
		valid = (item.Class == format.ClassID || item.Class == format.ClassHistory) && IsToken(item.Name)
	case DeadLetterItem:
		valid = IsToken(item.Name)
	}
	switch {
	case !valid || item.Kind == "" || len(item.Kind) > MaxName || len(item.Data) == 0:
		return fmt.Errorf("durable: malformed item of type %q in kind %.80q", item.Type, item.Kind)
	case len(item.Data) > limit+Headroom-framing:
		return fmt.Errorf("%w: an item of kind %q takes %d bytes, and this engine's limit is %d", format.ErrTooLarge, item.Kind, len(item.Data), limit)
	}
	return nil
}

// MaxName is the length limit on the name of a namespace or kind, and on a token.
const MaxName = 64

// IsToken reports whether s can name an attachment or a dead letter.
func IsToken(s string) bool { return s != "" && len(s) <= MaxName && format.Token(s) == s }

package cell

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"slices"
	"strings"

	"github.com/heddle-go/heddle/durable/internal/format"
)

// A route is the address of an idempotent call, as its handler sees it. The
// answer may come from a later step, a task or another key, and the route tells
// any of them which key wants a copy to keep.
type route struct {
	kind, key, id string
	caller        string // the address that it stands for
}

const routeMark = "@" // no other address begins with this

func (r route) String() string {
	encode := base64.RawURLEncoding.EncodeToString
	return routeMark + encode([]byte(r.kind)) + "." + encode([]byte(r.key)) + "." + r.id + "." + r.caller
}

func parseRoute(address string) (r route, ok bool) {
	rest, isRoute := strings.CutPrefix(address, routeMark)
	if !isRoute {
		return r, false
	}
	parts := strings.SplitN(rest, ".", 4)
	if len(parts) < 4 {
		return r, false
	}
	kind, kindErr := base64.RawURLEncoding.DecodeString(parts[0])
	key, keyErr := base64.RawURLEncoding.DecodeString(parts[1])
	return route{string(kind), string(key), parts[2], parts[3]}, kindErr == nil && keyErr == nil
}

// hasKeptCall reports whether ev has a call whose answer can be kept.
func hasKeptCall(ev *format.Event) bool {
	return ev.Idempotent && ev.Call != "" && bytes.Contains(ev.Body, quote(ev.Call))
}

// routeCall returns ev with a route in place of its call, if that is to be kept.
func (c *Cell) routeCall(ev format.Event) format.Event {
	if !hasKeptCall(&ev) {
		return ev
	}
	address := route{c.settings.Name, c.key, ev.ID, ev.Call}.String()
	ev.Body = bytes.ReplaceAll(ev.Body, quote(ev.Call), quote(address))
	ev.Calls = slices.Clone(ev.Calls)
	for i := range ev.Calls {
		if ev.Calls[i] == ev.Call {
			ev.Calls[i] = address
		}
	}
	ev.Call = address
	return ev
}

// answerMail returns the mail that gives r to the key that wants to keep it.
func (to route) answerMail(r format.Reply, limit int) (Mail, error) {
	m := format.Message{Op: format.Answer, Reply: &r}
	m.ID = to.id
	encoded, err := EncodeMessage(to.key, m, limit)
	if err != nil {
		*m.Reply = failedReply(r.To, fmt.Errorf("%w: its reply was too large to keep", ErrDuplicate))
		encoded, err = EncodeMessage(to.key, m, limit)
	}
	return Mail{to.kind, to.key, encoded}, err
}

// reply adds r to the next commit. For a route, that includes the copy to keep.
func (c *Cell) reply(r format.Reply) {
	to, isRoute := parseRoute(r.To)
	if !isRoute {
		c.env.markHandled(r.To)
		c.effects.replies = append(c.effects.replies, r)
		return
	}
	r.To = to.caller
	c.reply(r)

	isOwn := to.kind == c.settings.Name && to.key == c.key
	if i := c.indexOfID(to.id); isOwn && i >= 0 {
		c.keepAnswer(c.rec.IDs[i], &r)
		return
	}
	if mail, err := to.answerMail(r, c.env.Limit); err == nil {
		c.addMail(mail)
	}
}

func (c *Cell) failCalls(calls []string, err error) {
	for _, address := range calls {
		c.reply(failedReply(address, err))
	}
}

// sendLateReply is Cell.reply for an answer that came after its step's commit.
func (e *Env) sendLateReply(r format.Reply) {
	to, isRoute := parseRoute(r.To)
	if !isRoute {
		e.Reply(r)
		return
	}
	r.To = to.caller
	if mail, err := to.answerMail(r, e.Limit); err == nil {
		e.Post(mail.Kind, mail.Key, mail.Message)
	}
	e.sendLateReply(r)
}

package embedded

import (
	"errors"
	"io"
	"net"
	"testing"
	"testing/synctest"

	"github.com/heddle-go/heddle/durable/internal/store"
)

// A deadlockedServer accepts connections, and reads nothing.
type deadlockedServer struct{}

func (deadlockedServer) InProcessConn() (net.Conn, error) {
	client, _ := net.Pipe()
	return client, nil
}

func TestAFailureFreesWhoeverIsWritingToTheServer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := &backend{env: store.Env{Fail: func(error) {}}}
		b.pipes.server = deadlockedServer{}
		conn, err := b.pipes.InProcessConn()
		if err != nil {
			t.Fatal(err)
		}
		go func() {
			synctest.Wait()
			b.Fatalf("no answer")
		}()
		if _, err := conn.Write([]byte("PING")); !errors.Is(err, io.ErrClosedPipe) {
			t.Errorf("the write gave %v", err)
		}
		if _, err := b.pipes.InProcessConn(); !errors.Is(err, errPipesClosed) {
			t.Errorf("reconnecting gave %v", err)
		}
	})
}

package api

import (
	"encoding/json"
	"io"
	"iter"
	"net/http"
	"time"
)

// A response is an http.ResponseWriter for answers that may take long.
//
// A server's ReadTimeout and WriteTimeout are for a whole request, and would cut
// off a large backup that is going well. So here they count from the latest read
// or write, which still frees the server of a client that has stalled.
type response struct {
	http.ResponseWriter
	controller                *http.ResponseController
	readTimeout, writeTimeout time.Duration // the server's; 0 is none
	begun                     bool          // the status has been written
}

func newResponse(w http.ResponseWriter, r *http.Request) *response {
	out := &response{ResponseWriter: w, controller: http.NewResponseController(w)}
	if server, ok := r.Context().Value(http.ServerContextKey).(*http.Server); ok {
		out.readTimeout, out.writeTimeout = server.ReadTimeout, server.WriteTimeout
	}
	return out
}

// The methods of the controller fail only if some middleware hides the
// connection. The server's timeouts then hold as they are.

func (r *response) Write(b []byte) (int, error) {
	r.begun = true
	if r.writeTimeout > 0 {
		_ = r.controller.SetWriteDeadline(time.Now().Add(r.writeTimeout))
	}
	return r.ResponseWriter.Write(b)
}

func (r *response) flush() { _ = r.controller.Flush() }

// patientBody returns the request's body, with the read timeout renewed for each read.
func (r *response) patientBody(body io.Reader) io.Reader {
	// Past the body, the server reads only to learn that the client has gone, and
	// a deadline would end the request's context.
	ended := false
	return readerFunc(func(b []byte) (int, error) {
		if r.readTimeout > 0 && !ended {
			_ = r.controller.SetReadDeadline(time.Now().Add(r.readTimeout))
		}
		n, err := body.Read(b)
		ended = ended || err != nil
		return n, err
	})
}

type readerFunc func([]byte) (int, error)

func (f readerFunc) Read(b []byte) (int, error) { return f(b) }

func (r *response) writeJSON(v any) error { return json.NewEncoder(r).Encode(v) }

// stream writes a line for each of items, up to limit if that is not 0, and then the last line.
func stream[T, U any](r *response, items iter.Seq2[T, error], convert func(T) U, limit int) error {
	count := 0
	for item, err := range items {
		if err == nil {
			converted := convert(item)
			err = r.writeJSON(line[U]{Item: &converted})
		}
		if err != nil {
			return r.endStream(err)
		}
		count++
		if count == limit {
			break
		}
	}
	return r.endStream(nil)
}

// endStream writes the last line. If there is an error and nothing has been
// written yet, it returns the error instead, so that it gets its status.
func (r *response) endStream(err error) error {
	if err != nil && !r.begun {
		return err
	}
	last := done
	if err != nil {
		last = line[struct{}]{Error: err.Error()}
	}
	_ = r.writeJSON(last) // if that fails, the client has gone
	return nil
}

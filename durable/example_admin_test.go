package durable_test

import (
	"bytes"
	"context"
	"crypto/subtle"
	"fmt"
	"net/http"
	"net/http/httptest"

	"github.com/heddle-go/heddle/durable"
)

// The handler has no authentication, so the program puts its own around it.
func ExampleAdminHandler() {
	const token = "from the program's secrets"
	operatorsOnly := func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if subtle.ConstantTimeCompare([]byte(r.Header.Get("Authorization")), []byte("Bearer "+token)) != 1 {
				http.Error(w, "for operators only", http.StatusUnauthorized)
				return
			}
			next.ServeHTTP(w, r)
		})
	}
	withEngine(func(_ context.Context, engine *durable.Engine) error {
		mux := http.NewServeMux()
		mux.Handle("/admin/", operatorsOnly(durable.AdminHandler(engine, durable.AllowWrites())))

		request := httptest.NewRequest(http.MethodGet, "/admin/info", nil)
		request.Header.Set("Authorization", "Bearer "+token)
		answer := httptest.NewRecorder()
		mux.ServeHTTP(answer, request)
		fmt.Print(answer.Body)
		return nil
	})
	// Output: {"protocol":1,"namespace":"default","kinds":[],"writable":true}
}

// A backup that has lost its end is refused, and none of it is stored.
func ExampleEngine_Backup() {
	withEngine(func(ctx context.Context, engine *durable.Engine) error {
		var file bytes.Buffer
		if err := engine.Backup(ctx, &file); err != nil {
			return err
		}
		file.Truncate(40)
		fmt.Println(engine.Restore(ctx, &file))
		return nil
	})
	// Output: durable: restoring: the backup is cut short after 40 bytes
}

package main

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"sync/atomic"
)

const (
	// maxConnections leaves out websockets, which the dashboard limits itself.
	maxConnections = 2000
	// maxHeaderBytes has room for the longest filter that fits in an address.
	maxHeaderBytes = 1 << 20
)

// connectionLimit answers a connection that is one too many with a refusal, where a plain limit would leave it waiting.
type connectionLimit struct {
	most int64
	open atomic.Int64
}

type surplusKey struct{}

func (l *connectionLimit) admit(ctx context.Context, connection net.Conn) context.Context {
	open := l.open.Add(1)
	// Those that wait for their refusal are bounded too.
	if open > 2*l.most {
		_ = connection.Close()
	}
	return context.WithValue(ctx, surplusKey{}, open > l.most)
}

func (l *connectionLimit) release(_ net.Conn, state http.ConnState) {
	if state == http.StateClosed || state == http.StateHijacked {
		l.open.Add(-1)
	}
}

// refuse lets the probes through, so that a busy server is not restarted as a dead one.
func (l *connectionLimit) refuse(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if surplus, _ := r.Context().Value(surplusKey{}).(bool); surplus {
			w.Header().Set("Connection", "close")
			if r.URL.Path != "/healthz" && r.URL.Path != "/readyz" {
				w.Header().Set("Content-Type", "application/json")
				w.Header().Set("Retry-After", "1")
				w.WriteHeader(http.StatusServiceUnavailable)
				_, _ = fmt.Fprintf(w, `{"error":"Tracker is at its limit of %d HTTP connections, so nothing was done; try again"}`+"\n", l.most)
				return
			}
		}
		next.ServeHTTP(w, r)
	})
}

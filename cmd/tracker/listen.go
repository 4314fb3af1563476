package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"strconv"
	"syscall"
	"time"

	"github.com/tracker/tracker/internal/config"
)

// requestDrain is how long requests have to finish when the server stops.
const requestDrain = 3 * time.Second

func splitListen(address string) (host, port string, err error) {
	host, port, _ = net.SplitHostPort(address) // The check reports that.
	return host, port, config.CheckAddress("listen", address, "127.0.0.1:8080")
}

func listen(ctx context.Context, address string) (net.Listener, error) {
	if _, _, err := splitListen(address); err != nil {
		return nil, err
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", address)
	if errors.Is(err, syscall.EADDRINUSE) {
		return nil, fmt.Errorf("%s is in use; stop what is listening there, or choose another address with --listen", address)
	} else if err != nil {
		return nil, fmt.Errorf("--listen: %w", err)
	}
	return listener, nil
}

// localURL is the address at which this machine reaches a listener.
func localURL(listener net.Listener) string {
	if address, ok := listener.Addr().(*net.TCPAddr); ok && address.IP.IsUnspecified() {
		return "http://127.0.0.1:" + strconv.Itoa(address.Port)
	}
	return "http://" + listener.Addr().String()
}

// serveHTTP serves until ctx ends, and then for at most requestDrain.
func serveHTTP(ctx context.Context, listener net.Listener, handler http.Handler, log *slog.Logger) error {
	limit := &connectionLimit{most: maxConnections}
	server := &http.Server{
		Handler:           limit.refuse(handler),
		ConnContext:       limit.admit,
		ConnState:         limit.release,
		MaxHeaderBytes:    maxHeaderBytes,
		ReadHeaderTimeout: 10 * time.Second,
		ReadTimeout:       10 * time.Minute,
		IdleTimeout:       2 * time.Minute,
		ErrorLog:          slog.NewLogLogger(log.Handler(), slog.LevelWarn),
	}
	ended := make(chan error, 1)
	go func() { ended <- server.Serve(listener) }()
	select {
	case err := <-ended:
		return err
	case <-ctx.Done():
	}
	drain, cancel := context.WithTimeout(context.WithoutCancel(ctx), requestDrain)
	defer cancel()
	if server.Shutdown(drain) != nil {
		log.Warn("cutting off the requests that did not finish in time")
		return server.Close()
	}
	return nil
}

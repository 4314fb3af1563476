// Command dashboard is a web service that has Tracker's dashboard under /tracker.
//
//	AMQP_URL=amqp://guest:guest@localhost go run ./examples/dashboard
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"net"
	"net/http"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/tracker/tracker"
)

func main() {
	address := flag.String("listen", "127.0.0.1:8080", "the service's address")
	flag.Parse()
	if err := run(*address); err != nil {
		log.Fatal(err)
	}
}

func run(address string) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	// This is the ledger of examples/consume, so stop that first, and then look at what it did.
	t, err := tracker.Open(ctx, tracker.Config{AMQP: []string{os.Getenv("AMQP_URL")}, Data: "tracker-data/consume"})
	if err != nil {
		return err
	}
	defer t.Close()

	dashboard, err := t.Handler(tracker.HandlerOptions{Prefix: "/tracker"})
	if err != nil {
		return err
	}
	mux := http.NewServeMux()
	mux.Handle("/tracker/", dashboard)
	mux.HandleFunc("GET /{$}", func(w http.ResponseWriter, _ *http.Request) { _, _ = fmt.Fprintln(w, "Your own service.") })

	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", address)
	if err != nil {
		return err
	}
	link, err := t.SignInLink(ctx, "http://"+listener.Addr().String()+"/tracker", "developer", tracker.RoleOperator)
	if err != nil {
		return err
	}
	fmt.Println("Sign in at", link)

	server := &http.Server{Handler: mux, ReadHeaderTimeout: 10 * time.Second}
	context.AfterFunc(ctx, func() { _ = server.Close() })
	if err := server.Serve(listener); ctx.Err() == nil {
		return err
	}
	return nil
}

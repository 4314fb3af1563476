package main

import (
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

// proxied goes through HAProxy in TCP mode, which records nothing, and so is the floor for any proxy.
func (r *run) proxied(w *workload, more extent, publish client, cpu *samples) func() pace {
	return func() pace {
		through, file := must(url.Parse(r.node.URL())), filepath.Join(r.work, "haproxy.cfg")
		broker := through.Host
		through.Host = r.freeAddress()
		check(os.WriteFile(file, fmt.Appendf(nil,
			"global\n maxconn 100\nlisten amqp\n mode tcp\n timeout connect 5s\n timeout client 1h\n timeout server 1h\n bind %s\n server broker %s\n", through.Host, broker), 0o600))
		command := r.command("haproxy", "-db", "-q", "-f", file)
		check(command.Start())
		defer func() {
			_ = command.Process.Kill() // It may have ended already.
			_ = command.Wait()
		}()
		r.await("HAProxy", 2*time.Millisecond, func() bool {
			connection, err := amqp.Dial(through.String())
			return err == nil && connection.Close() == nil
		})
		before := cpuSeconds(command.Process)
		sent, rate := r.flowAt(through.String(), w, more, publish)
		*cpu = append(*cpu, (cpuSeconds(command.Process)-before)/float64(sent))
		return rate
	}
}

package main

import (
	"net"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strconv"
	"syscall"
	"time"

	"github.com/ThreeDotsLabs/watermill"
	wmamqp "github.com/ThreeDotsLabs/watermill-amqp/v3/pkg/amqp"
	wmsql "github.com/ThreeDotsLabs/watermill-sql/v4/pkg/sql"
	"github.com/ThreeDotsLabs/watermill/components/forwarder"
	wm "github.com/ThreeDotsLabs/watermill/message"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/tracker/tracker"
)

// watermill publishes to Watermill's outbox, a batch to a transaction, and runs its forwarder with confirms.
// It polls every 10 ms rather than every second, keeps its channel open, and has the plain consumer, which is faster than its own.
func (r *run) watermill(w *workload, more extent, database *pgxpool.Pool) func() pace {
	return func() pace {
		to, topic, quiet := r.route(w, nil), r.name("outbox"), watermill.NopLogger{}
		defer to.Close()
		schema := wmsql.DefaultPostgreSQLSchema{SubscribeBatchSize: window}
		outbox := must(wmsql.NewSubscriber(wmsql.BeginnerFromPgx(database), wmsql.SubscriberConfig{
			SchemaAdapter: schema, OffsetsAdapter: wmsql.DefaultPostgreSQLOffsetsAdapter{}, InitializeSchema: true, PollInterval: 10 * time.Millisecond,
		}, quiet))
		defer outbox.Close()

		config := wmamqp.NewDurableQueueConfig(r.node.URL())
		config.Exchange = wmamqp.ExchangeConfig{GenerateName: wmamqp.GenerateExchangeNameConstant(to.exchange), Type: "topic", Durable: true}
		config.Publish.ConfirmDelivery, config.Publish.ChannelPoolSize = true, 1
		broker := must(wmamqp.NewPublisher(config, quiet))
		defer broker.Close()

		forward := must(forwarder.NewForwarder(outbox, broker, quiet, forwarder.Config{ForwarderTopic: topic}))
		r.spawn(func() { check(forward.Run(r.ctx)) })
		defer forward.Close()
		select {
		case <-forward.Running():
		case <-r.ctx.Done():
		}

		_, rate := r.flow(to, more, r.concurrently(func(batch []tracker.Message) {
			messages := make([]*wm.Message, len(batch))
			for i, m := range batch {
				messages[i] = wm.NewMessage(m.MessageId, m.Body)
			}
			check(pgx.BeginFunc(r.ctx, database, func(tx pgx.Tx) error {
				insert := must(wmsql.NewPublisher(wmsql.TxFromPgx(tx), wmsql.PublisherConfig{SchemaAdapter: schema}, quiet))
				return forwarder.NewPublisher(insert, forwarder.PublisherConfig{ForwarderTopic: topic}).Publish(batch[0].RoutingKey, messages...)
			}))
		}), r.acking(r.node.URL()))
		return rate
	}
}

// postgres starts a PostgreSQL with its default settings, on a folder and a loopback port of its own.
func (r *run) postgres() (database *pgxpool.Pool, stop func()) {
	initdb, err := exec.LookPath("initdb")
	if debian := must(filepath.Glob("/usr/lib/postgresql/*/bin/initdb")); err != nil {
		insist(len(debian) > 0, "PostgreSQL is missing: install Debian's or conda-forge's postgresql, or put initdb on the PATH")
		initdb = debian[len(debian)-1]
	}
	dir, owner := must(os.MkdirTemp("", "tracker-postgres-")), &syscall.SysProcAttr{}
	if os.Geteuid() == 0 { // PostgreSQL refuses to run as root.
		nobody := must(user.Lookup("nobody"))
		uid, gid := must(strconv.Atoi(nobody.Uid)), must(strconv.Atoi(nobody.Gid))
		check(os.Chown(dir, uid, gid))
		owner.Credential = &syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}
	}
	address := r.freeAddress()
	host, port, err := net.SplitHostPort(address)
	check(err)
	create := r.command(initdb, "--pgdata", dir, "--username", "bench", "--auth", "trust", "--no-sync", "--no-locale", "--encoding", "UTF8")
	serve := r.command(filepath.Join(filepath.Dir(initdb), "postgres"), "-D", dir, "-h", host, "-p", port, "-k", dir, "-c", "log_min_messages=panic")
	create.Dir, create.SysProcAttr, serve.Dir, serve.SysProcAttr = dir, owner, dir, owner
	// SIGQUIT is PostgreSQL's immediate shutdown, which ends its children too.
	serve.Cancel = func() error { return serve.Process.Signal(syscall.SIGQUIT) }
	database = must(pgxpool.New(r.ctx, "postgres://bench@"+address+"/postgres?sslmode=disable&pool_max_conns=8"))
	stop = func() {
		database.Close()
		if serve.Process != nil {
			_, _ = serve.Cancel(), serve.Wait() // Its data is of no further use.
		}
		check(os.RemoveAll(dir))
	}
	if err := attempt(func() {
		check(create.Run())
		check(serve.Start())
		r.await("PostgreSQL", 50*time.Millisecond, func() bool { return database.Ping(r.ctx) == nil })
	}); err != nil {
		stop()
		check(err)
	}
	return database, stop
}

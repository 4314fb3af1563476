package main

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/tracker/tracker"
)

// brokerFlags say which broker to track, and where the ledger is.
type brokerFlags struct {
	AMQP     []string `name:"amqp" sep:"none" placeholder:"URL" help:"The broker's URL. Repeat it for the nodes of one cluster."`
	AMQPFile string   `name:"amqp-file" placeholder:"FILE" help:"A file with the URLs, one a line, in place of --amqp."`
	CAFile   string   `name:"ca-file" placeholder:"FILE" help:"PEM certificates to trust for amqps and the management API, in place of the system's."`
	dataFlag
	Capture        []string `placeholder:"QUEUE" help:"A dead-letter queue to empty into the ledger: QUEUE, or 'QUEUE?vhost=NAME&first=N&copy&force'. May be repeated."`
	Management     string   `placeholder:"URL" help:"The broker's management API. It uses the AMQP login unless it has its own."`
	ManagementFile string   `placeholder:"FILE" help:"A file with that URL, in place of --management."`
}

func (b *brokerFlags) config() (tracker.Config, error) {
	config := tracker.Config{Data: b.Data, Capture: b.Capture}
	urls, err := secrets("amqp", b.AMQPFile, b.AMQP...)
	if err != nil {
		return config, err
	}
	if len(urls) == 0 {
		return config, errors.New("no broker was named; give its URL, as in --amqp amqp://HOST:5672/")
	}
	// A variable holds several URLs on one line. A password may hold commas, so only one before a scheme divides them.
	config.AMQP = strings.Split(regexp.MustCompile(`(?i)[,\s]+(amqps?://)`).ReplaceAllString(strings.Join(urls, "\n"), "\n$1"), "\n")
	if config.Management, err = secret("management", b.ManagementFile, b.Management); err != nil || b.CAFile == "" {
		return config, err
	}
	config.TLS = &tls.Config{}
	config.TLS.RootCAs, err = readAuthorities("--ca-file", b.CAFile)
	return config, err
}

func readAuthorities(flag, path string) (*x509.CertPool, error) {
	pem, err := readPEM(path)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", flag, err)
	}
	pool := x509.NewCertPool()
	if !pool.AppendCertsFromPEM(pem) {
		return nil, fmt.Errorf("%s: %s holds no certificate in PEM form", flag, path)
	}
	return pool, nil
}

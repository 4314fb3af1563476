package main

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/tracker/tracker/internal/capture"
	"github.com/tracker/tracker/internal/config"
)

// brokerFlags say which broker to track, and where the ledger is.
type brokerFlags struct {
	AMQP     []string `name:"amqp" sep:"none" placeholder:"URL" help:"The broker's URL. Repeat it for the nodes of one cluster."`
	AMQPFile string   `name:"amqp-file" placeholder:"FILE" help:"A file with the URLs, one a line, in place of --amqp."`
	CAFile   string   `name:"ca-file" placeholder:"FILE" help:"PEM certificates to trust for amqps and the management API, in place of the system's."`
	dataFlag
	Capture        []captureRule `placeholder:"QUEUE" help:"A dead-letter queue to empty into the ledger: a pattern, which may end in '?vhost=NAME&first=N&copy&force'. May be repeated."`
	Management     string        `placeholder:"URL" help:"The broker's management API. It uses the AMQP login unless it has its own."`
	ManagementFile string        `placeholder:"FILE" help:"A file with that URL, in place of --management."`
}

// captureRule is checked as it is read, so that a mistake in the configuration file has a line.
type captureRule string

func (r *captureRule) UnmarshalText(text []byte) error {
	*r = captureRule(text)
	_, err := capture.ParseRule(string(text))
	return err
}

func texts[T any](values []T) (all []string) {
	for _, value := range values {
		all = append(all, fmt.Sprint(value))
	}
	return all
}

func (b *brokerFlags) settings() (config.Settings, error) {
	s := config.Settings{Data: b.Data, Ledger: b.Ledger, Capture: texts(b.Capture)}
	urls, err := secrets("amqp", b.AMQPFile, b.AMQP...)
	if err != nil {
		return s, err
	}
	if len(urls) == 0 {
		return s, errors.New("no broker was named; give its URL, as in --amqp amqp://HOST:5672/")
	}
	// A variable holds several URLs on one line. A password may hold commas, so only one before a scheme divides them.
	s.AMQP = strings.Split(regexp.MustCompile(`(?i)[,\s]+(amqps?://)`).ReplaceAllString(strings.Join(urls, "\n"), "\n$1"), "\n")
	if s.Management, err = secret("management", b.ManagementFile, b.Management); err != nil || b.CAFile == "" {
		return s, err
	}
	s.TLS = &tls.Config{}
	s.TLS.RootCAs, err = readAuthorities("--ca-file", b.CAFile)
	return s, err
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

package link

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/tracker/tracker/internal/wire"
)

const (
	defaultDialTimeout = 10 * time.Second
	escapeAdvice       = "in a user name or password, write / ? # % and space as %2F %3F %23 %25 and %20"
)

// address is one node of the broker.
type address struct {
	uri amqp.URI
	// plainURL has the amqp scheme even for amqps: TLS goes below our transport, so the library must not add it.
	plainURL string
}

// parseAddress never quotes the URL or a parser's error: in a mistyped URL, any part may be the password.
func parseAddress(text string) (address, error) {
	text = strings.TrimSpace(text)
	scheme, rest, _ := strings.Cut(text, "://")
	if scheme = strings.ToLower(scheme); scheme != "amqp" && scheme != "amqps" {
		return address{}, errors.New("it must start with amqp:// or amqps://")
	}
	parsed, err := url.Parse(text)
	if err != nil || strings.ContainsAny(text, " #") {
		return address{}, errors.New("it is not of the form amqp://user:password@host:port/vhost; " + escapeAdvice)
	}
	if end := strings.IndexAny(rest, "/?"); end >= 0 && strings.Contains(rest[end:], "@") {
		return address{}, errors.New("it has an @ after a / or ?; " + escapeAdvice + ", and elsewhere write @ as %40")
	}
	if parsed.Hostname() == "" {
		return address{}, errors.New("it names no host")
	}
	if port, err := strconv.ParseUint(cmp.Or(parsed.Port(), "1"), 10, 16); err != nil || port == 0 {
		return address{}, errors.New("its port must be from 1 to 65535")
	}
	uri, err := amqp.ParseURI(text)
	if err != nil {
		return address{}, errors.New("its heartbeat, connection_timeout and channel_max must be whole numbers in range")
	}
	for _, mechanism := range uri.AuthMechanism {
		if !slices.Contains([]string{"PLAIN", "AMQPLAIN", "EXTERNAL"}, strings.ToUpper(mechanism)) {
			return address{}, errors.New("its auth_mechanism must be plain, amqplain or external")
		}
	}
	if (uri.CertFile == "") != (uri.KeyFile == "") {
		return address{}, errors.New("it needs both certfile and keyfile, or neither")
	}
	if scheme == "amqp" && uri.CertFile+uri.CACertFile != "" {
		return address{}, errors.New("it names certificates, so it must start with amqps://")
	}
	return address{uri: uri, plainURL: "amqp://" + rest}, wire.CheckName("its vhost", uri.Vhost)
}

func (a address) hostPort() string { return net.JoinHostPort(a.uri.Host, strconv.Itoa(a.uri.Port)) }

func (a address) timeout() time.Duration {
	return cmp.Or(time.Duration(max(a.uri.ConnectionTimeout, 0))*time.Millisecond, defaultDialTimeout)
}

// tlsConfig lays the URL's options over base, or returns nil for plain amqp. It
// reads the files on each call, so that renewed certificates are picked up.
func (a address) tlsConfig(base *tls.Config) (*tls.Config, error) {
	if a.uri.Scheme != "amqps" {
		return nil, nil
	}
	config := cmp.Or(base.Clone(), &tls.Config{MinVersion: tls.VersionTLS12})
	config.ServerName = cmp.Or(a.uri.ServerName, config.ServerName, a.uri.Host)
	if a.uri.CACertFile != "" {
		authorities, err := os.ReadFile(a.uri.CACertFile)
		if err != nil {
			return nil, fmt.Errorf("cannot read cacertfile: %w", err)
		}
		config.RootCAs = x509.NewCertPool()
		if !config.RootCAs.AppendCertsFromPEM(authorities) {
			return nil, fmt.Errorf("cacertfile %s holds no PEM certificate", a.uri.CACertFile)
		}
	}
	if a.uri.CertFile != "" {
		certificate, err := tls.LoadX509KeyPair(a.uri.CertFile, a.uri.KeyFile)
		if err != nil {
			return nil, fmt.Errorf("cannot load certfile and keyfile: %w", err)
		}
		config.Certificates = []tls.Certificate{certificate}
	}
	return config, nil
}

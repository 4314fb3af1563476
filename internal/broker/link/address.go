package link

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/tracker/tracker/internal/secreturl"
	"github.com/tracker/tracker/internal/wire"
)

const defaultDialTimeout = 10 * time.Second

// address is one node of the broker.
type address struct {
	uri amqp.URI
	// plainURL has the amqp scheme even for amqps: TLS goes below our transport, so the library must not add it.
	plainURL string
}

// parseAddress never quotes the URL or a parser's error: in a mistyped URL, any part may be the password.
func parseAddress(text string) (address, error) {
	text = strings.TrimSpace(text)
	parsed, err := secreturl.Parse(text, "amqp", "amqps")
	if err != nil {
		return address{}, err
	} else if strings.ContainsAny(text, " #") {
		return address{}, errors.New("it is not of the form amqp://user:password@host:port/vhost; " + secreturl.EscapeAdvice)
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
	if parsed.Scheme == "amqp" && uri.CertFile+uri.CACertFile != "" {
		return address{}, errors.New("it names certificates, so it must start with amqps://")
	}
	_, rest, _ := strings.Cut(text, "://")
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

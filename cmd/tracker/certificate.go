package main

import (
	"bytes"
	"cmp"
	"crypto/tls"
	"fmt"
	"log/slog"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/tracker/tracker/internal/config"
)

// serverTLS serves the certificate that --FLAG-cert and --FLAG-key name. It is nil if neither is set.
func serverTLS(flag, certFile, keyFile string, log *slog.Logger) (*tls.Config, error) {
	if certFile == "" && keyFile == "" {
		return nil, nil
	} else if certFile == "" || keyFile == "" {
		return nil, fmt.Errorf("TLS needs both --%s-cert and --%[1]s-key", flag)
	}
	c := &certificate{certFile: certFile, keyFile: keyFile, log: log}
	if err := c.refresh(); err != nil {
		return nil, fmt.Errorf("--%s-cert and --%[1]s-key: %w", flag, err)
	}
	return &tls.Config{GetCertificate: c.current}, nil
}

// certificate follows its files, so that a renewal needs no restart.
type certificate struct {
	certFile, keyFile string
	log               *slog.Logger

	mu       sync.Mutex
	modified [2]time.Time
	pair     *tls.Certificate
}

func (c *certificate) current(*tls.ClientHelloInfo) (*tls.Certificate, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if err := c.refresh(); err != nil {
		c.log.Warn("the certificate's files have changed but cannot be used, so the old one stays", "error", err)
	}
	return c.pair, nil
}

func (c *certificate) refresh() error {
	modified := [2]time.Time{modifiedAt(c.certFile), modifiedAt(c.keyFile)}
	if c.pair != nil && modified == c.modified {
		return nil
	}
	c.modified = modified
	chain, chainErr := readPEM(c.certFile)
	key, keyErr := readPEM(c.keyFile)
	if bytes.Contains(key, []byte("ENCRYPTED")) {
		keyErr = fmt.Errorf("the key in %s has a passphrase; `openssl pkey -in FILE` writes it without", c.keyFile)
	}
	pair, err := tls.X509KeyPair(chain, key)
	if err = cmp.Or(chainErr, keyErr, err); err == nil {
		c.pair = &pair
	}
	return err
}

// modifiedAt is zero for a file that is missing, which reading it then reports.
func modifiedAt(path string) time.Time {
	info, err := os.Stat(path)
	if err != nil {
		return time.Time{}
	}
	return info.ModTime()
}

// readPEM takes out the indentation that comes with a paste from YAML, and carriage returns. Either can hide a block from the decoder.
func readPEM(path string) ([]byte, error) {
	text, err := config.ReadText(path)
	return []byte(strings.Join(meaningfulLines(text), "\n") + "\n"), err
}

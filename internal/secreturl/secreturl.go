// Package secreturl reads URLs that may hold a password or a key.
// No error quotes a URL or a parser's words: in a mistyped URL, any part may be the secret.
package secreturl

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"
)

// EscapeAdvice says how to write a login that a URL cannot hold as it is.
const EscapeAdvice = "in a user name or password, write / ? # % and space as %2F %3F %23 %25 and %20"

// Parse reads a URL with one of the schemes, forgiving the space around it. The result's host and path are safe to show.
func Parse(text string, schemes ...string) (*url.URL, error) { return parse(text, false, schemes) }

// ParseHidden is Parse for a URL that is never shown, such as a webhook's. Its path may hold an @, unless that could end a login.
func ParseHidden(text string, schemes ...string) (*url.URL, error) { return parse(text, true, schemes) }

func parse(text string, hidden bool, schemes []string) (*url.URL, error) {
	text = strings.TrimSpace(text)
	scheme, rest, _ := strings.Cut(text, "://")
	if !slices.Contains(schemes, strings.ToLower(scheme)) {
		return nil, fmt.Errorf("it must start with %s://", strings.Join(schemes, ":// or "))
	}
	parsed, err := url.Parse(text)
	if err != nil {
		return nil, fmt.Errorf("it is not of the form %s://user:password@host:port/path; %s", schemes[0], EscapeAdvice)
	}
	// To a parser, user:123/abc@host has the host "user", the port 123, and the rest of the password in its path.
	if end := strings.IndexAny(rest, "/?#"); end >= 0 && strings.Contains(rest[end:], "@") && (!hidden || strings.ContainsAny(rest[:end], ":@")) {
		return nil, errors.New("it has an @ after a / ? or #; " + EscapeAdvice + ", and elsewhere write @ as %40")
	}
	if parsed.Hostname() == "" {
		return nil, errors.New("it names no host")
	}
	if port, err := strconv.ParseUint(cmp.Or(parsed.Port(), "1"), 10, 16); err != nil || port == 0 {
		return nil, errors.New("its port must be from 1 to 65535")
	}
	return parsed, nil
}

// Unanswered says why an HTTP request with a time limit failed. The error's own text would quote the URL, or the host.
func Unanswered(err error, limit time.Duration) string {
	var errno syscall.Errno
	switch failure, _ := errors.AsType[net.Error](err); {
	case errors.As(err, new(*net.DNSError)):
		return "has a host name that does not resolve"
	case errors.As(err, new(*tls.CertificateVerificationError)):
		return "has a certificate that is not trusted"
	case failure != nil && failure.Timeout():
		return "did not answer within " + limit.String()
	case errors.As(err, &errno):
		return "cannot be reached: " + errno.Error()
	default:
		return "gave no HTTP answer; check the URL's scheme and port"
	}
}

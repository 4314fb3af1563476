package link

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/tracker/tracker/internal/rabbitnode"
	"github.com/tracker/tracker/internal/testkit"
)

// selfSigned makes a certificate for loopback, and a pool that trusts it.
func selfSigned(t *testing.T) (*rabbitnode.TLS, *x509.CertPool) {
	t.Helper()
	key := testkit.Must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	template := &x509.Certificate{
		NotAfter: time.Now().Add(time.Hour), DNSNames: []string{"localhost"}, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
	}
	template.Subject.CommonName = "test"
	certificate := testkit.Must(x509.CreateCertificate(rand.Reader, template, template, key.Public(), key))
	write := func(kind string, der []byte) string {
		path := filepath.Join(t.TempDir(), "file.pem")
		testkit.OK(t, os.WriteFile(path, pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}), 0o600))
		return path
	}
	pool := x509.NewCertPool()
	pool.AddCert(testkit.Must(x509.ParseCertificate(certificate)))
	path := write("CERTIFICATE", certificate)
	return &rabbitnode.TLS{CAFile: path, CertFile: path, KeyFile: write("PRIVATE KEY", testkit.Must(x509.MarshalPKCS8PrivateKey(key)))}, pool
}

// One node serves both halves, because booting one is slow.
func TestTLSAndABlockedBroker(t *testing.T) {
	t.Parallel()
	files, pool := selfSigned(t)
	node := testkit.PrivateNode(t, rabbitnode.Options{TLS: files})
	node.VHost().DeclareQueue("q", nil)
	plain, _, _ := strings.Cut(node.TLSURL(), "?")
	trusting := plain + "?cacertfile=" + url.QueryEscape(files.CAFile)

	_ = wantDialError(t, plain, "", "certificate is not trusted")
	_ = wantDialError(t, trusting+"&server_name_indication=other", "", "not other")
	_ = wantDialError(t, strings.Replace(plain, "amqps", "amqp", 1), "", "amqps://")
	configured, err := testkit.Must(NewDialer([]string{plain}, Options{TLS: &tls.Config{RootCAs: pool}})).Dial(t.Context(), "", "", nil)
	testkit.OK(t, err)
	configured.Close()

	notices := make(chan string, 10)
	onBlocked := func(_ bool, reason string) { notices <- reason }
	flooded, quiet := dial(t, trusting, onBlocked), dial(t, trusting, onBlocked)
	flood, single := open(t, flooded), open(t, quiet)
	node.RaiseMemoryAlarm()
	for _, p := range []probe{flood, single} {
		testkit.OK(t, p.Publish("", "q", true, nil, []byte("first")))
		if reason := testkit.Receive(t, notices); !strings.Contains(reason, "memory") {
			t.Errorf("blocked for %q", reason)
		}
	}
	megabyte := make([]byte, 1<<20)
	for range 32 { // more than the sockets hold
		testkit.OK(t, flood.Publish("", "q", true, nil, megabyte))
	}
	closed := make(chan struct{})
	go func() { flooded.Close(); close(closed) }()
	ctx, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
	defer cancel()
	if err := single.Barrier(ctx); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("a barrier while blocked: %v", err)
	}
	testkit.Receive(t, closed)
	wantClosed(t, flood.Err(), ClosedHere, "")

	node.ClearMemoryAlarm()
	if reason := testkit.Receive(t, notices); reason != "" {
		t.Errorf("still blocked for %q", reason)
	}
	single.expect(t, "confirm 1 true")
	testkit.OK(t, single.Barrier(t.Context()))
}

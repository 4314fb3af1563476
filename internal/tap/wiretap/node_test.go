package wiretap

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/internal/rabbitnode"
	"github.com/tracker/tracker/internal/testkit"
	"github.com/tracker/tracker/internal/wire"
)

// newClientCertificate makes one with an authority of its own, since a broker takes no self-signed client.
func newClientCertificate(t *testing.T) rabbitnode.TLS {
	dir := t.TempDir()
	save := func(name, kind string, der []byte) string {
		testkit.OK(t, os.WriteFile(filepath.Join(dir, name), pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}), 0o600))
		return filepath.Join(dir, name)
	}
	authorityKey, key := testkit.Must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader)), testkit.Must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	client := x509.Certificate{Subject: pkix.Name{CommonName: "client"}, NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(time.Hour)}
	authority := client
	authority.Subject.CommonName, authority.IsCA, authority.BasicConstraintsValid, authority.KeyUsage = "authority", true, true, x509.KeyUsageCertSign
	return rabbitnode.TLS{
		CAFile:   save("ca.pem", "CERTIFICATE", testkit.Must(x509.CreateCertificate(rand.Reader, &authority, &authority, authorityKey.Public(), authorityKey))),
		CertFile: save("cert.pem", "CERTIFICATE", testkit.Must(x509.CreateCertificate(rand.Reader, &client, &authority, key.Public(), authorityKey))),
		KeyFile:  save("key.pem", "PRIVATE KEY", testkit.Must(x509.MarshalPKCS8PrivateKey(key))),
	}
}

func TestOnABrokerOfItsOwn(t *testing.T) {
	t.Parallel()
	files, trusting := testkit.NewCertificate(t)
	clientFiles, clients := newClientCertificate(t), x509.NewCertPool()
	files.CAFile = clientFiles.CAFile
	clients.AppendCertsFromPEM(testkit.Must(os.ReadFile(clientFiles.CAFile)))
	node := testkit.PrivateNode(t, rabbitnode.Options{TLS: files, Config: []string{
		"ssl_options.verify = verify_peer", "ssl_options.fail_if_no_peer_cert = true", "consumer_timeout = 200",
	}})
	upstream := node.TLSURL() + "?cacertfile=" + files.CertFile + "&certfile=" + clientFiles.CertFile + "&keyfile=" + clientFiles.KeyFile
	r := newLedgerRig(t, node.VHost())
	r.declare("q")
	serving := &tls.Config{
		Certificates: []tls.Certificate{testkit.Must(tls.LoadX509KeyPair(files.CertFile, files.KeyFile))},
		ClientCAs:    clients, ClientAuth: tls.VerifyClientCertIfGiven,
	}
	secureURL := func() string { return strings.Replace(r.tapURL(), "amqp://", "amqps://", 1) }

	// Tracker's certificate opens the broker only to remote clients that have one, and is nobody's login.
	r.startFar(Options{TLS: serving, LoopbackUsers: []string{}}, upstream)
	if _, err := amqp.DialTLS(secureURL(), trusting.Clone()); err == nil {
		t.Error("a remote client with no certificate got in")
	}
	certified := &tls.Config{RootCAs: trusting.RootCAs, Certificates: []tls.Certificate{testkit.Must(tls.LoadX509KeyPair(clientFiles.CertFile, clientFiles.KeyFile))}}
	testkit.OK(t, r.dial(secureURL(), amqp.Config{TLSClientConfig: certified}).Close())
	external := newEnd(t, testkit.Must((&tls.Dialer{Config: certified}).DialContext(t.Context(), "tcp", r.proxy.Addr().String())))
	external.say([]byte(wire.ProtocolHeader), startOk("EXTERNAL", ""))
	contains(t, string(external.until(wire.ConnectionClose).Payload), "EXTERNAL cannot pass")

	// TLS on both sides, and a disk alarm.
	r.start(Options{TLS: serving}, upstream)
	conn := r.dial(secureURL(), amqp.Config{TLSClientConfig: trusting.Clone()})
	blocked, closed := conn.NotifyBlocked(make(chan amqp.Blocking, 2)), conn.NotifyClose(make(chan *amqp.Error, 1))
	ch := testkit.Must(conn.Channel())
	testkit.OK(t, ch.Confirm(false))
	node.Ctl("eval", `application:set_env(rabbit, channel_tick_interval, 100), rabbit_alarm:set_alarm({{resource_limit, disk, node()}, []}).`)
	confirm := testkit.Must(ch.PublishWithDeferredConfirm("", "q", false, false, note("m")))
	if !testkit.Receive(t, blocked).Active || !r.proxy.Connections()[0].TLS {
		t.Error("the client was not told of the alarm")
	}
	contains(t, r.proxy.Connections()[0].Blocked, "disk")
	node.Ctl("eval", `rabbit_alarm:clear_alarm({resource_limit, disk, node()}).`)
	ctx, cancel := context.WithTimeout(t.Context(), testkit.Timeout)
	defer cancel()
	if !testkit.Must(confirm.WaitContext(ctx)) || r.Depth("q") != 1 {
		t.Errorf("the queue has %d copies", r.Depth("q"))
	}

	// A consumer timeout, and then a crash.
	slow := testkit.Must(conn.Channel())
	testkit.Receive(t, testkit.Must(slow.Consume("q", "", false, false, false, false, nil)))
	contains(t, event(r.expect("m", requeuedToQ), message.Requeued).Reason, "longer than the consumer timeout")
	node.Kill()
	_ = testkit.Receive(t, closed)
	testkit.Eventually(t, "the connection to end", func() bool { return len(r.proxy.Connections()) == 0 })
}

package doctor

import (
	"errors"
	"net/url"
	"strings"
	"testing"

	"github.com/tracker/tracker"
	"github.com/tracker/tracker/internal/broker/link"
	"github.com/tracker/tracker/internal/rabbitnode"
	"github.com/tracker/tracker/internal/testkit"
)

// reach dials, and returns the node that it got.
func reach(t *testing.T, dialer *link.Dialer) (string, error) {
	node, err := dialer.Dial(t.Context(), "", "", nil)
	if err != nil {
		return "", err
	}
	node.Close()
	return node.Address(), nil
}

// The cases share one node, which is a cluster of its own, and run in order because they rename it.
func TestASecondBroker(t *testing.T) {
	t.Parallel()
	v := testkit.NewVHost(t)
	files, trust := testkit.NewCertificate(t)
	other := testkit.PrivateNode(t, rabbitnode.Options{TLS: files, Config: []string{"default_vhost = " + v.Name}})
	otherURL := v.URLVia(other.Addr())
	otherAt := func(relay *testkit.Relay) string { return v.URLVia(relay.Addr()) }
	dialerOf := func(urls ...string) *link.Dialer {
		dialer, err := link.NewDialer(urls, link.Options{})
		testkit.OK(t, err)
		return dialer
	}

	t.Run("a private authority", func(t *testing.T) {
		secure := other.TLSURL() + url.PathEscape(v.Name)
		want(t, problems(t, Options{AMQP: []string{secure}}, false), "not trusted")
		want(t, problems(t, Options{AMQP: []string{secure}, TLS: trust}, false))
		want(t, problems(t, Options{AMQP: []string{secure + "?cacertfile=" + files.CAFile}}, false))
	})
	t.Run("two addresses of one cluster", func(t *testing.T) {
		want(t, problems(t, Options{AMQP: []string{v.URL, otherAt(testkit.NewRelay(t, v.Addr))}}, false))
	})
	t.Run("the server refuses two clusters", func(t *testing.T) {
		if _, err := tracker.Open(t.Context(), tracker.Config{AMQP: []string{v.URL, otherURL}, Data: t.TempDir()}); !errors.Is(err, link.ErrClusters) {
			t.Errorf("got %v", err)
		}
	})
	t.Run("names decide for a user who may declare nothing", func(t *testing.T) {
		_, reader := v.AddUser(testkit.Permissions{Read: ".*"})
		want(t, problems(t, Options{AMQP: []string{reader, reader}}, false))
		want(t, problems(t, Options{AMQP: []string{reader, otherURL}}, false), "give the cluster one cluster_name")
	})
	t.Run("a stranger that was down at the start is no fallback", func(t *testing.T) {
		ours, theirs := testkit.NewRelay(t, v.Addr), testkit.NewRelay(t, other.Addr())
		dialer := dialerOf(otherAt(ours), otherAt(theirs))
		theirs.Refuse(true)
		testkit.OK(t, dialer.CheckCluster(t.Context()))
		theirs.Refuse(false)
		ours.Refuse(true)
		// The first node may die in the middle of a start, which must then go on.
		testkit.OK(t, dialer.CheckCluster(t.Context()))
		if node, err := reach(t, dialer); !errors.Is(err, link.ErrClusters) {
			t.Errorf("reached %q, %v", node, err)
		}
	})
	t.Run("a renamed cluster is still one", func(t *testing.T) {
		first, second := testkit.NewRelay(t, other.Addr()), testkit.NewRelay(t, other.Addr())
		dialer := dialerOf(otherAt(first), otherAt(second))
		testkit.OK(t, dialer.CheckCluster(t.Context()))
		var shared struct{ Name string }
		v.Management("GET", "cluster-name", nil, &shared)
		other.Ctl("set_cluster_name", shared.Name)
		first.Refuse(true)
		if node, err := reach(t, dialer); node != second.Addr() {
			t.Errorf("reached %q, %v", node, err)
		}
	})
	t.Run("two clusters of one name are still two", func(t *testing.T) {
		ours := testkit.NewRelay(t, v.Addr)
		dialer := dialerOf(otherAt(ours), otherURL)
		err := dialer.CheckCluster(t.Context())
		if quoted := strings.Split(errors.Join(err, errors.New("")).Error(), `"`); len(quoted) < 4 || quoted[1] != quoted[3] {
			t.Errorf("got %v, want a refusal with one name twice", err)
		}
		ours.Refuse(true)
		if node, err := reach(t, dialer); !errors.Is(err, link.ErrClusters) {
			t.Errorf("reached %q, %v", node, err)
		}
	})
}

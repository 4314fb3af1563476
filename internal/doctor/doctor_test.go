package doctor

import (
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/tracker/tracker/internal/ledger"
	"github.com/tracker/tracker/internal/testkit"
)

func TestMain(m *testing.M) { testkit.Main(m) }

// problems returns those whose subject is, or is not, the data folder. Tests may run on any kind of volume.
func problems(t *testing.T, options Options, ofData bool) (found []string) {
	t.Helper()
	if options.Data == "" {
		options.Data = t.TempDir()
	}
	Examine(t.Context(), options, func(f Finding) {
		t.Logf("%s %s: %s", f.Verdict, f.Subject, f.Text)
		if strings.Contains(f.Text, "s3cret") {
			t.Error("that shows a password")
		}
		if f.Verdict == Problem && (f.Subject == dataSubject) == ofData && !strings.Contains(f.Text, "use a persistent") {
			found = append(found, f.Subject+": "+f.Text)
		}
	})
	return found
}

func want(t *testing.T, found []string, words ...string) {
	t.Helper()
	if !slices.EqualFunc(found, words, strings.Contains) {
		t.Errorf("got the problems %q, want %q", found, words)
	}
}

func withoutLogin(address string) string { return strings.Replace(address, "guest:guest@", "", 1) }

func layoutOf(v *testkit.VHost) string {
	var lists []string
	for _, path := range []string{"exchanges/%s?columns=name", "queues/%s?columns=name", "bindings/%s?columns=source,destination,routing_key"} {
		var list []map[string]string
		v.Management("GET", fmt.Sprintf(path, url.PathEscape(v.Name)), nil, &list)
		for _, item := range list {
			lists = append(lists, fmt.Sprint(item))
		}
	}
	slices.Sort(lists)
	return strings.Join(lists, "\n")
}

func TestEachMissingPermissionIsNamedAndNothingChanges(t *testing.T) {
	t.Parallel()
	v := testkit.NewVHost(t)
	v.DeclareExchange("dlx", "fanout")
	v.DeclareQueue("billing", amqp.Table{"x-dead-letter-exchange": "dlx"})
	v.DeclareQueue("audit", nil)
	// Nothing is replayed to these: two retry queues, and one whose dead letters are not captured.
	v.DeclareQueue("billing.wait", amqp.Table{"x-dead-letter-exchange": "", "x-dead-letter-routing-key": "billing"})
	v.DeclareQueue("billing.5m", amqp.Table{"x-dead-letter-exchange": "dlx", "x-message-ttl": 300_000})
	v.DeclareQueue("mail", amqp.Table{"x-dead-letter-exchange": "mail.dlx"})
	letters := map[string]amqp.Table{"classic.dlq": nil, "quorum.dlq": {"x-queue-type": "quorum"}}
	for queue, arguments := range letters {
		v.DeclareQueue(queue, arguments)
		v.Publish("", queue, amqp.Publishing{Body: []byte("dead")})
	}
	v.Bind("audit", "dlx", "")
	before := layoutOf(v)

	const ours = `^tracker\.(replay|copy)\.`
	const writes, reads = ours + `|^(billing|dlx|amq\.default)$`, ours + `|\.dlq$|^dlx$`
	for name, c := range map[string]struct {
		testkit.Permissions
		problems []string
	}{
		"the least": {testkit.Permissions{Configure: ours, Write: writes, Read: reads}, nil},
		"no configure": {testkit.Permissions{Write: writes, Read: reads},
			[]string{`lacks configure on "tracker.copy.audit";`, `lacks configure on "tracker.replay.billing";`}},
		"no write on the application's": {testkit.Permissions{Configure: ours, Write: ours, Read: reads},
			[]string{`lacks write on "amq.default";`, `lacks write on "billing", write on "amq.default";`, `lacks write on "dlx";`}},
		"no read on the application's": {testkit.Permissions{Configure: ours, Write: writes, Read: ours},
			[]string{`lacks read on "dlx";`, `lacks read on "classic.dlq";`, `lacks read on "quorum.dlq";`}},
	} {
		t.Log(name)
		_, address := v.AddUser(c.Permissions, "management")
		want(t, problems(t, Options{
			AMQP: []string{address}, Management: withoutLogin(v.ManagementURL), Capture: []string{"audit?copy", "*.dlq"}, PublishTo: []string{"dlx"},
		}, false), c.problems...)
	}

	testkit.Eventually(t, "the topology to be as it was", func() bool { return layoutOf(v) == before })
	for queue := range letters {
		if v.Collect(queue, 1)[0].Redelivered {
			t.Errorf("the message in %s was delivered", queue)
		}
	}
}

func TestABrokerThatGuardsPassiveDeclares(t *testing.T) {
	t.Parallel()
	v := testkit.NewVHost(t)
	v.DeclareQueue("billing", nil)
	v.DeclareQueue("dlq", nil)
	relay := testkit.NewRelay(t, v.Addr)
	relay.GuardPassiveDeclares()
	_, address := v.AddUser(testkit.Permissions{Configure: `^tracker\.`, Write: ".*", Read: ".*"})
	want(t, problems(t, Options{AMQP: []string{strings.Replace(address, v.Addr, relay.Addr(), 1)}, Capture: []string{"dlq"}, ReplayTo: []string{"billing"}}, false),
		"capture dlq: to look at the queue dlq, the broker login needs a permission on it: configure on RabbitMQ 4.2.6")
}

func TestWrongSettings(t *testing.T) {
	t.Parallel()
	v := testkit.NewVHost(t)
	v.DeclareQueue("retry", amqp.Table{"x-dead-letter-exchange": "", "x-message-ttl": 1000})
	_, untagged := v.AddUser(testkit.Permissions{Configure: ".*", Write: ".*", Read: ".*"})
	good := []string{v.URL}
	for words, options := range map[string]Options{
		"must start with amqp://":           {AMQP: []string{"guest:s3cret@" + v.Addr}},
		"refused the user name or password": {AMQP: []string{strings.Replace(v.URL, ":guest@", ":s3cret@", 1)}},
		"the vhost does not exist":          {AMQP: []string{v.URL + "-not"}},
		"the management tag":                {AMQP: []string{untagged}, Management: withoutLogin(v.ManagementURL)},
		"rabbitmq_management plugin":        {AMQP: good, Management: "http://guest:s3cret@" + v.Addr},
		"the queue does not exist":          {AMQP: good, Capture: []string{"absent"}},
		"needs the management API":          {AMQP: good, Capture: []string{"*.dlq"}},
		"no queue matches":                  {AMQP: good, Management: v.ManagementURL, Capture: []string{"*.dlq"}},
		"looks like a retry queue":          {AMQP: good, Management: v.ManagementURL, Capture: []string{"retry"}},
		"replay to absent: it is not":       {AMQP: good, ReplayTo: []string{"absent"}},
		"publish to absent: it is not":      {AMQP: good, PublishTo: []string{"absent"}},
	} {
		want(t, problems(t, options, false), words)
	}
}

func TestAQueueWithAConsumerIsNoProblem(t *testing.T) {
	t.Parallel()
	v := testkit.NewVHost(t)
	v.DeclareQueue("dlq", nil)
	_, err := v.Channel().Consume("dlq", "", false, false, false, false, nil)
	testkit.OK(t, err)
	want(t, problems(t, Options{AMQP: []string{v.URL}, Capture: []string{"dlq"}}, false))
}

func TestDataFolder(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	file := filepath.Join(dir, ledger.FileName)
	want(t, problems(t, Options{Data: filepath.Join(dir, "not", "yet")}, true))
	if left, _ := os.ReadDir(dir); len(left) > 0 {
		t.Errorf("it left %v", left)
	}
	l, err := ledger.Open(t.Context(), dir, ledger.Options{})
	testkit.OK(t, err)
	testkit.OK(t, l.Close())
	want(t, problems(t, Options{Data: dir}, true))
	want(t, problems(t, Options{Data: filepath.Join(file, "below")}, true), "is a file")
	testkit.OK(t, os.Chmod(file, 0o644))
	want(t, problems(t, Options{Data: dir}, true), "chmod 600")
	testkit.OK(t, os.WriteFile(file, []byte("something else"), 0o600))
	want(t, problems(t, Options{Data: dir}, true), "is not a ledger")
}

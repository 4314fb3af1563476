//go:build interop && linux

package wiretap

import (
	"bytes"
	"net"
	"os"
	"os/exec"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/tracker/tracker/internal/rabbitnode"
	"github.com/tracker/tracker/internal/testkit"
)

// run runs a program to its end, and returns what it printed to standard output.
func run(t *testing.T, dir string, env []string, program string, arguments ...string) string {
	t.Helper()
	var complaints bytes.Buffer
	command := exec.CommandContext(t.Context(), program, arguments...)
	command.Dir, command.Env, command.Stderr = dir, append(os.Environ(), env...), &complaints
	output, err := command.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s%s", program, err, output, &complaints)
	}
	return strings.TrimSpace(string(output))
}

// The library's own integration tests, run from where Go keeps them. They insist on the
// default vhost, so they get a broker of their own. Its other tests dial fixed ports.
func TestInteropAMQP091(t *testing.T) {
	r := newLedgerRig(t, testkit.PrivateNode(t, rabbitnode.Options{}).VHost())
	r.start(Options{}, r.URL)
	dir := run(t, "", nil, "go", "list", "-m", "-f", "{{.Dir}}", "github.com/rabbitmq/amqp091-go")
	var tests []string
	for _, match := range regexp.MustCompile(`(?m)^func (Test\w+)\(t `).FindAllSubmatch(testkit.Must(os.ReadFile(dir+"/integration_test.go")), -1) {
		tests = append(tests, string(match[1]))
	}
	output := run(t, dir, []string{"AMQP_URL=" + r.tapURL()}, "go", slices.Concat(
		[]string{"test", "-v", "-count=1", "-vet=off", "-tags=integration", "-run=^(" + strings.Join(tests, "|") + ")$"},
		[]string{"integration_test.go", "client_test.go", "shared_test.go"}, // The last two hold its helpers.
		strings.Fields(run(t, dir, nil, "go", "list", "-f", `{{join .GoFiles " "}}`)))...)
	passed, recorded := strings.Count("\n"+output, "\n--- PASS"), len(r.items(""))
	if t.Logf("%d of %d passed, and %d messages were recorded", passed, len(tests), recorded); passed != len(tests) || recorded == 0 {
		t.Error(output)
	}
	t.Log("the slowest:", regexp.MustCompile(`\w+ \(([2-9]|\d\d+)\.\d+s\)`).FindAllString(output, -1))
	if gaps := r.gaps(); len(gaps) > 0 {
		t.Errorf("there are gaps: %+v", gaps)
	}
}

func TestInteropClients(t *testing.T) {
	nodePath := run(t, "", nil, "../../../scripts/interop-needs")
	const (
		consumed = "sent acked | work: delivered consumed => consumed"
		rejected = "sent acked | work: delivered rejected => rejected"
		again    = "sent acked | work: delivered requeued redelivered consumed => consumed"
		requeued = "sent acked | work: delivered requeued => confirmed"
		unrouted = "sent returned acked => unrouted"
		returned = "sent returned acked => dead"
		nacked   = "sent nacked => dead"
		jars     = "/usr/share/java/amqp-client.jar:/usr/share/java/slf4j-api.jar:/usr/share/java/slf4j-nop.jar"
	)
	for name, client := range map[string]struct {
		command []string
		stories map[string][]string
	}{
		"pika": {[]string{"/usr/bin/python3", "pika_client.py"}, map[string][]string{
			"unrouted": {unrouted}, "returned": {returned}, "nacked": {nacked}, "auto": {consumed}, "recovered": {again},
			"acked": {consumed}, "rejected": {rejected}, "abandoned": {requeued}, "refused": {"sent lost => dead"},
		}},
		"java": {[]string{"java", "-cp", jars, "JavaClient.java"}, map[string][]string{
			"one-1": {rejected}, "one-2": {again}, "batch": slices.Repeat([]string{consumed}, 100),
			"unrouted": {unrouted}, "returned": {returned}, "nacked": {nacked},
			"rolled-back": {"sent lost => killed"}, "committed": {consumed},
		}},
		"amqplib": {[]string{"node", "amqplib_client.cjs"}, map[string][]string{
			"unrouted": {unrouted}, "returned": {returned}, "large": {consumed}, "empty": {consumed}, "request": {requeued},
			"fanned": {"sent acked | audit: delivered rejected | work: delivered consumed => rejected"},
			"reply":  {"sent acked | amq.rabbitmq.reply-to: delivered consumed => consumed"},
		}},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, Options{})
			run(t, "testdata/clients", []string{"NODE_PATH=" + nodePath}, client.command[0], append(client.command[1:], r.tapURL())...)
			expected := 0
			for id, stories := range client.stories {
				expected += len(stories)
				for _, e := range r.expect(id, stories...).Events {
					contains(t, e.Actor, name+" (guest at 127.0.0.1:")
				}
			}
			if recorded := len(r.items("")); recorded != expected {
				t.Errorf("%d messages are recorded, not %d", recorded, expected)
			}
		})
	}
}

// The tap listens, and its client dials, in a network namespace that only one thread is in. The broker is outside, on loopback.
func TestInteropGuestFromAnotherNetwork(t *testing.T) {
	r := newLedgerRig(t, testkit.NewVHost(t))
	runtime.LockOSThread() // Never unlocked, so that the thread and its namespace end with the test.
	if err := syscall.Unshare(syscall.CLONE_NEWNET); err != nil {
		t.Fatalf("this test needs root, to make a network namespace: %v", err)
	}
	run(t, "", nil, "ip", "link", "set", "lo", "up")
	run(t, "", nil, "ip", "address", "add", "192.0.2.1/32", "dev", "lo")
	r.start(Options{Address: "192.0.2.1:0"}, r.URL)
	r.checkGuestIsRefused(func(network, address string) (net.Conn, error) {
		return new(net.Dialer).DialContext(t.Context(), network, address)
	})
}

package main

import (
	"database/sql"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"syscall"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/tracker/tracker/internal/config"
	"github.com/tracker/tracker/internal/ledger"
	"github.com/tracker/tracker/internal/testkit"
	"github.com/tracker/tracker/web/api"
)

func writeFile(t *testing.T, dir, name, text string) string {
	path := filepath.Join(dir, name)
	testkit.OK(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func TestEveryFlagOfServeIsAKey(t *testing.T) {
	t.Parallel()
	samples := map[string]string{
		"read-only": "true", "log-level": "warn", "backup-keep": "3", "stuck-deliveries": "3", "max-size": "1GB", "tap-body-limit": "1MB",
		"ledger": "postgres://db.invalid/tracker",
	}
	dir := t.TempDir()
	writeFile(t, dir, "file", samples["ledger"]) // The ledger's URL is read as the flags are.
	for name, kind := range fileKeys(testkit.Must(newParser(t.Context(), &commands{}))) {
		value, known := samples[name]
		if kind == reflect.TypeFor[config.Path]() {
			value = filepath.Join(dir, "file")
		} else if !known {
			value = "90m"
		}
		byFlag := testkit.Must(parse(t.Context(), []string{"serve", "--" + name + "=" + value})).Serve
		byFile := testkit.Must(parse(t.Context(), []string{"serve", "--config", writeFile(t, dir, "t.yaml", name+": "+strings.TrimPrefix(value, dir+"/"))})).Serve
		if byFile.Config = ""; !reflect.DeepEqual(byFlag, byFile) {
			t.Errorf("%s:\n flag %+v\n file %+v", name, byFlag, byFile)
		}
	}
}

func TestAFlagOrVariableWinsOverTheFile(t *testing.T) {
	t.Setenv("TRACKER_CONFIG", writeFile(t, t.TempDir(), "t.yaml", "name: file\nretry: none\nread-only: yes\namqp-file: missing\nno-content: cards\ncapture: [a, b]"))
	t.Setenv("TRACKER_NAME", "variable")
	t.Setenv("TRACKER_NO_CONTENT", "")
	in := testkit.Must(parse(t.Context(), []string{"serve", "--amqp", "amqp://one.invalid", "--capture", "c", "--read-only=false"}))
	s := testkit.Must(in.Serve.settings())
	if got := fmt.Sprintln(s.Name, s.Retry, s.ReadOnly, s.AMQP, s.NoContent, s.Capture, in.overridden); got != "variable none false [amqp://one.invalid] [cards] [c] [amqp-file capture name read-only]\n" {
		t.Error(got)
	}
}

func TestTheExampleFileLoads(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	writeFile(t, dir, "amqp-url", "amqp://a:b@one.invalid/\n")
	example := string(testkit.Must(os.ReadFile("../../deploy/tracker.yaml")))
	writeFile(t, dir, "webhook-url", "https://hooks.invalid/a\n")
	uncommented := strings.NewReplacer("# public-url", "public-url", "# backup-dir", "backup-dir", "# webhook-file", "webhook-file").Replace(example)
	for _, text := range []string{example, uncommented} {
		in := testkit.Must(parse(t.Context(), []string{"serve", "--config", writeFile(t, dir, "t.yaml", text)}))
		s := testkit.Must(in.Serve.plan(in.file)).settings
		if s.Name != "production" || !slices.Equal(s.AMQP, []string{"amqp://a:b@one.invalid/"}) || !s.Sections.Ignore.Match("/", "celeryev") {
			t.Errorf("got %+v", s)
		}
	}
}

func TestAMistakeInTheFileStopsServeAndDoctor(t *testing.T) {
	t.Parallel()
	url := testkit.NewVHost(t).URL
	for text, words := range map[string]string{
		"captur: [a]":                     `t.yaml:2: the key "captur" is unknown; the nearest valid name is "capture"`,
		"capture: ['*']":                  "t.yaml:2: capture: cannot capture \"*\": that would empty every queue",
		"tap: 5673":                       "t.yaml:2: --tap",
		"tap: 127.0.0.1:99999":            "t.yaml:2: --tap",
		"capture: [a, '!a']":              "t.yaml:2: ",
		"management: 127.0.0.1:1":         "t.yaml:2: ",
		"public-url: tracker.example.com": "t.yaml:2: the public URL",
		"trusted-proxy: [nope]":           "t.yaml:2: the trusted proxy",
		"link: [nope]":                    "t.yaml:2: the link",
		"host: ['http://x/']":             "t.yaml:2: the host",
		"backup-dir: t.yaml/backups":      "backup",
		"retain: soon":                    "t.yaml:2: retain:",
		"retry: often":                    "t.yaml:2: ",
		"backup-keep: 0":                  "t.yaml:2: --backup-keep must be at least 1",
		"webhook-file: missing":           "t.yaml:2: --webhook-file",
	} {
		file := writeFile(t, t.TempDir(), "t.yaml", "amqp: "+url+"\n"+text)
		shell{t: t}.run("serve", "--listen", "127.0.0.1:0", "--config", file).want(1, words)
		shell{t: t}.run("doctor", "--config", file).want(1, words)
	}
}

func TestServeFromAFileAndReload(t *testing.T) {
	t.Parallel()
	v, dir := testkit.NewVHost(t), t.TempDir()
	for _, queue := range []string{"billing", "events", "a.dlq", "scratch.dlq"} {
		v.DeclareQueue(queue, nil)
	}
	v.Publish("", "a.dlq", amqp.Publishing{MessageId: "captured"})
	v.Publish("", "scratch.dlq", amqp.Publishing{MessageId: "excluded"})
	base := fmt.Sprintf("amqp-file: %s\nmanagement: %s\ndata: ledger\ntap: 127.0.0.1:0\ncapture: ['*.dlq', '!scratch.*']\n", writeFile(t, dir, "amqp", v.URL), v.ManagementURL) +
		fmt.Sprintf("no-content: ['amq.f*?vhost=%s', 'amq.direct?vhost=other']\n", v.Name)
	file := writeFile(t, dir, "t.yaml", base)
	local := shell{t: t, env: []string{"TRACKER_CONFIG=" + file}}
	local.run("doctor").want(0, "found no mistake", filepath.Join(dir, "ledger"), "capture a.dlq")
	token := strings.TrimSpace(local.run("token", "create", "maria", "--role", "admin").want(0).out)

	process := testkit.StartProcess(t, []string{promptExit}, testkit.BuildTracker(t), "serve", "--config", file, "--listen", "127.0.0.1:0")
	address := process.WaitForLine(`Tracker is listening on http://(\S+)`)[1]
	admin := testkit.Caller{T: t, Base: "http://" + address + api.Root, Token: token}
	client := testkit.Must(amqp.Dial(v.URLVia(process.WaitForLine(`The wire tap is listening on (\S+)`)[1])))
	defer client.Close()
	channel := testkit.Must(client.Channel())
	testkit.OK(t, channel.Confirm(false))
	send := func(exchange, key, id string) {
		message := amqp.Publishing{MessageId: id, Body: []byte("body of " + id)}
		testkit.Receive(t, testkit.Must(channel.PublishWithDeferredConfirm(exchange, key, false, false, message)).Done())
	}
	reload := func(text, logged string) {
		writeFile(t, dir, "t.yaml", base+text)
		process.Signal(syscall.SIGHUP)
		process.WaitForLine(logged)
	}

	send("", "events", "before")
	writeFile(t, dir, "amqp", v.URL+"?heartbeat=5")
	reload("ignore: [events]\nname: other\nlisten: "+address, "reloaded the configuration.* changed=ignore")
	process.WaitForLine("need a restart.* keys=name,amqp-file")
	send("", "events", "after-reload")
	reload("retry: often", "not reloaded.*t.yaml:7")
	reload("listen: "+address+"\nignor: []", "not reloaded.*t.yaml:8.*nearest")
	local.run("health").want(0, "warning")
	send("", "events", "after-bad-file")
	send("amq.fanout", "", "hidden")
	send("amq.direct", "", "stored")

	remote := shell{t: t, env: []string{"TRACKER_URL=http://" + address, "TRACKER_TOKEN=" + token}}
	testkit.Eventually(t, "the last publish and the capture", func() bool {
		listed := admin.Get("/messages").Want(http.StatusOK).Body
		return strings.Contains(listed, `"stored"`) && strings.Contains(listed, `"captured"`)
	})
	if listed := remote.run("export").want(0, `"before"`, `"hidden"`).out; strings.Contains(listed, "after-") || v.Depth("scratch.dlq") != 1 {
		t.Errorf("an ignored or excluded message was taken:\n%s", listed)
	}
	admin.Get("/messages?q=body+of+stored").Want(http.StatusOK, `"stored"`)
	if found := admin.Get("/messages?q=body+of+hidden").Want(http.StatusOK).Body; strings.Contains(found, `"hidden"`) {
		t.Errorf("no-content stored a body: %s", found)
	}
	if audit := admin.Get("/audit.csv?action=reload").Want(http.StatusOK, "changed: ignore").Body; strings.Count(audit, "SIGHUP") != 1 {
		t.Errorf("the audit trail is %s", audit)
	}
}

func TestAPartThatFailsEndsTheServer(t *testing.T) {
	t.Parallel()
	data := t.TempDir()
	newToken(t, data)
	db := testkit.Must(sql.Open("sqlite", filepath.Join(data, ledger.FileName)))
	testkit.Must(db.ExecContext(t.Context(), "DROP TABLE captures"))
	testkit.OK(t, db.Close())
	shell{t: t}.run("serve", "--data", data, "--listen", "127.0.0.1:0", "--amqp", testkit.NewVHost(t).URL).want(1, "tracker: capture has stopped")
}

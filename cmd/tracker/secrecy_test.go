package main

import (
	"encoding/base64"
	"fmt"
	"io/fs"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"unicode"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/tracker/tracker/internal/ledger"
	"github.com/tracker/tracker/internal/testkit"
)

// hostile tries to clear a terminal, turn the text round, close a label and forge a line.
const hostile = "x\x1b[2J\u009b\u202e\"} 1\tforged_total 1"

// One server is given secrets and hostile text by every way in, and everything that it shows or stores is searched.
func TestSecretsStayOutAndUsersTextStaysText(t *testing.T) {
	t.Parallel()
	const brokerPassword, wrongPassword, clientSecret = "right/Pa55+word", "wrong/Pa55+word", "oidc-Pa55"
	v, folder := testkit.NewVHost(t), t.TempDir()
	user, _ := v.AddUser(testkit.Permissions{Configure: ".*", Write: ".*", Read: ".*"}, "monitoring")
	v.Management(http.MethodPut, "users/"+user, map[string]string{"password": brokerPassword, "tags": "monitoring"}, nil)
	as := func(address, password string) string {
		parsed := testkit.Must(url.Parse(address))
		parsed.User = url.UserPassword(user, password)
		return parsed.String()
	}
	v.DeclareQueue(hostile+".dlq", nil)
	v.DeclareQueue(hostile, amqp.Table{"x-dead-letter-exchange": "", "x-dead-letter-routing-key": hostile + ".dlq"})
	data := filepath.Join(folder, "data")
	shell{t: t, input: password}.run("user", "add", "omar", "--data", data).want(0)
	testkit.Must(0, os.Chmod(filepath.Join(data, ledger.FileName), 0o644)) // As after a restore with cp.
	s := serve(t, data, configured, "--amqp", as(v.URL, brokerPassword), "--management", as(v.ManagementURL, brokerPassword),
		"--tap", "127.0.0.1:0", "--capture", hostile+".dlq", "--capture", hostile+".missing", "--log-level", "debug",
		"--api-tokens", "ci admin "+configured, "--backup-dir", filepath.Join(folder, "backups"))
	tap := v.URLVia(s.WaitForLine(`The wire tap is listening on (\S+)`)[1])

	if refused, err := amqp.Dial(as(tap, wrongPassword)); err == nil {
		t.Fatal("a wrong password was let in", refused.Close())
	}
	const lines = hostile + "\r\nforged_total 1\n"
	client := testkit.Must(amqp.DialConfig(as(tap, brokerPassword), amqp.Config{Properties: amqp.Table{"connection_name": lines, "product": lines}}))
	defer client.Close()
	channel := testkit.Must(client.Channel())
	testkit.Must(0, channel.PublishWithContext(t.Context(), "", hostile, false, false, amqp.Publishing{
		MessageId: lines, Body: []byte(lines), Headers: amqp.Table{lines: lines, "x-exception-message": lines},
	}))
	testkit.Must(0, (<-testkit.Must(channel.Consume(hostile, lines, false, false, false, false, nil))).Reject(false))
	s.awaitStats(`"dead":1`)
	if _, err := channel.QueueDeclarePassive(lines, false, false, false, false, nil); err == nil {
		t.Fatal("the channel was not closed")
	}
	s.postSignIn(url.Values{"name": {password}, "password": {lines}}).Want(http.StatusUnauthorized)
	cookie := sessionOf(s.postSignIn(url.Values{"name": {"omar"}, "password": {password}}))
	id := testkit.Decode[struct{ Messages []struct{ ID string } }](s.Get("/messages")).Messages[0].ID

	// This one is refused by the broker, the management API and its identity provider.
	refused := serve(t, filepath.Join(folder, "refused"), configured, "--amqp", as(v.URL, wrongPassword), "--management", as(v.ManagementURL, wrongPassword),
		"--capture", hostile+".dlq", "--log-level", "debug", "--api-tokens", "ci admin "+configured,
		"--public-url", "http://localhost", "--oidc-issuer", s.url, "--oidc-client-id", "a", "--oidc-client-secret", clientSecret, "--oidc-admins", "a")
	testkit.Eventually(t, "the refusal", func() bool { return strings.Contains(refused.Get("/status").Body, "REFUSED") })

	shown, terminal := map[string]string{}, map[string]string{
		"metrics": testkit.Caller{T: t, Base: s.url, Token: configured}.Get("/metrics").Want(http.StatusOK).Body,
	}
	for _, args := range [][]string{
		{"messages"}, {"messages", "--json"}, {"groups"}, {"replay", id, "--dry-run"}, {"kill", id, "--reason", hostile}, {"jobs"},
		{"export", "-o", filepath.Join(folder, "export.jsonl")}, {"backup", filepath.Join(folder, "backup.db")},
	} {
		got := s.run(args...).want(0)
		terminal[fmt.Sprintf("%q", args)] = got.out + got.err
	}
	for i, password := range []string{brokerPassword, wrongPassword} {
		got := s.run("doctor", "--amqp", as(v.URL, password), "--management", as(v.ManagementURL, password), "--capture", hostile+".missing").want(1)
		terminal[fmt.Sprint("doctor ", i)] = got.out + got.err
	}
	for i, server := range []*server{s, refused} {
		for _, path := range []string{
			"/", "/dead", "/messages", "/messages/" + id, "/jobs", "/capture", "/audit", "/sign-in/oidc", "/metrics", "/api/v1/status", "/api/v1/connections",
			"/api/v1/captures", "/api/v1/captures/candidates", "/api/v1/audit.csv?action=all", "/api/v1/export.jsonl",
		} {
			shown[fmt.Sprint(i, path)] = testkit.Caller{T: t, Base: server.url, Token: configured}.Get(path).Body
		}
		terminal[fmt.Sprint("log ", i)] = server.Output()
	}
	parser := expfmt.NewTextParser(model.UTF8Validation)
	if families := testkit.Must(parser.TextToMetricFamilies(strings.NewReader(terminal["metrics"]))); families["forged_total"] != nil {
		t.Error("a name made a metric of its own")
	}
	for _, place := range []string{"log 0", "metrics", `["groups"]`} {
		if !strings.Contains(terminal[place], "forged_total") {
			t.Errorf("the text never reached %s, so nothing was checked there", place)
		}
	}
	for place, text := range terminal {
		for line := range strings.SplitSeq(text, "\n") {
			if strings.HasPrefix(line, "forged") || strings.ContainsFunc(line, func(r rune) bool { return !unicode.IsGraphic(r) }) {
				t.Errorf("%s has the line %q", place, line)
			}
		}
		shown[place] = text
	}

	testkit.Must(0, filepath.WalkDir(folder, func(path string, entry fs.DirEntry, _ error) error {
		info, err := entry.Info()
		if err != nil || path == folder {
			return nil //nolint:nilerr // A backup's temporary file may have gone.
		}
		if info.Mode().Perm()&0o077 != 0 {
			t.Errorf("%s has the mode %v", path, info.Mode())
		}
		content, _ := os.ReadFile(path) // A folder has none.
		shown[path] = string(content)
		return nil
	}))
	_, session, _ := strings.Cut(cookie, "=")
	basic := func(password string) string { return base64.StdEncoding.EncodeToString([]byte(user + ":" + password)) }
	for place, text := range shown {
		for _, secret := range []string{"Pa55", basic(brokerPassword), basic(wrongPassword), password, configured, session} {
			if strings.Contains(text, secret) {
				t.Errorf("%s has the secret %q", place, secret)
			}
		}
	}
}

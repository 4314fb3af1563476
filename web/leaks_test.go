package web_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"html"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/url"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/fxamacker/cbor/v2"
	"github.com/gorilla/websocket"
	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/vmihailenco/msgpack/v5"
	"golang.org/x/text/encoding/unicode"

	"github.com/tracker/tracker"
	"github.com/tracker/tracker/internal/actor"
	"github.com/tracker/tracker/internal/ops"
	"github.com/tracker/tracker/internal/testkit"
)

// planted starts every secret. It is a plain word, which a group's name would otherwise keep.
const planted = "hushpuppy"

// plant names a secret in one place of a message. Its other places repeat the secret with no name.
func plant(n int) (m amqp.Publishing, failure string) {
	secret := planted + string(rune('a'+n%26))
	fields := map[string]string{"echo": secret, "order": "A-1"}
	with := func(name, value string) map[string]string { fields[name] = value; return fields }
	asJSON := func(fields map[string]string) []byte { return testkit.Must(json.Marshal(fields)) }
	failure = fmt.Sprintf([]string{"too short [type=too_short, input_value='%s']", "cannot use %s here", "GET /x?q=%s gave 400"}[n%3], secret)
	m = amqp.Publishing{MessageId: fmt.Sprint("m", n), Body: asJSON(fields), Headers: amqp.Table{"echo": secret}}
	ways := []func(){
		func() { m.Body = asJSON(with("password_digest", secret)) },
		func() { m.Body = asJSON(with("html", "<p><b>Password:</b> "+secret+"</p>")) },
		func() { m.Body = asJSON(with("request", `[["Authorization","`+secret+`"]]`)) },
		func() { m.Body = []byte(`{"field":"password","to":"` + secret + `"}`) },
		func() { m.Body = []byte("<o><echo>" + secret + "</echo><cvvNumber>" + secret + "</cvvNumber></o>") },
		func() { m.Body = []byte("echo=" + secret + "&user%5Bpwd%5D=" + secret) },
		func() { m.Body = []byte("echo: " + secret + "\ndb:\n  secret: " + secret) },
		func() { m.Body = []byte("order,api key\nA-1," + secret) },
		func() { m.Headers["X-Api-Key"] = secret },
		func() { m.Headers["nested"] = amqp.Table{"name": "pin", "value": secret} },
		func() { failure = "refused: headers={Authorization=Token " + secret + ", id=7}" },
		func() { failure = "cannot log in as amqp://ada:" + secret + "@broker" },
		func() {
			m.ContentType, m.Body = "application/msgpack", testkit.Must(msgpack.Marshal(with("pin", secret)))
		},
		func() { m.ContentType, m.Body = "application/cbor", testkit.Must(cbor.Marshal(with("token", secret))) },
		func() {
			m.Body = testkit.Must(unicode.UTF16(unicode.BigEndian, unicode.UseBOM).NewEncoder().Bytes(asJSON(with("password", secret))))
		},
		func() { m.Body = []byte("\x80\x04}\x94\x8c\x08password\x94\x8c\x0a" + secret + "\x94s.") },
	}
	ways[n/2%len(ways)]()
	return m, failure
}

func TestNoPlantedSecretIsShownAnywhere(t *testing.T) {
	t.Parallel()
	const count = 32
	v, said := testkit.NewVHost(t), new(testkit.Transcript)
	v.DeclareQueue("billing", nil)
	v.DeclareQueue("billing.dlq", nil)
	hook := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { _, _ = io.Copy(said, r.Body) }))
	defer hook.Close()
	config := tracker.Config{
		AMQP: []string{v.URL}, Data: t.TempDir(), Retry: "none", Alerts: tracker.Alerts{Webhook: hook.URL}, Capture: []string{"billing.dlq"},
		Links: []string{"Logs=https://logs.example.com/?q={header.echo}"}, Logger: slog.New(slog.NewTextHandler(said, &slog.HandlerOptions{Level: slog.LevelDebug})),
	}
	s := open(t, config)

	// Half fail in a Go handler, and half arrive as a framework's dead letters.
	failures := map[string]string{}
	for n := range count {
		m, failure := plant(n)
		if failures[m.MessageId] = failure; n%2 == 0 {
			v.Publish("", "billing", m)
			continue
		}
		m.Headers["MT-Reason"], m.Headers["MT-Fault-Message"], m.Headers["MT-Fault-InputAddress"] = "fault", failure, "rabbitmq://broker/billing"
		v.Publish("", "billing.dlq", m)
	}
	ctx, stop := context.WithCancel(t.Context())
	var consuming sync.WaitGroup
	consumer := testkit.Must(s.tracker.Consumer("billing", func(_ context.Context, d tracker.Delivery) error {
		return tracker.Permanent(errors.New(failures[d.MessageId]))
	}, tracker.ConsumerOptions{}))
	consuming.Go(func() { _ = consumer.Run(ctx) })
	s.await(t, "/api/v1/stats", fmt.Sprintf(`"dead":%d`, count))
	stop()
	consuming.Wait()
	// A start judges the alerts at once. Its new rule makes the ledger mask every error again.
	testkit.OK(t, s.tracker.Close())
	config.Mask = []string{"nickname"}
	s = open(t, config)
	testkit.Eventually(t, "a notification", func() bool { return strings.Contains(said.String(), `"status":"firing"`) })

	var ids []string
	for _, m := range testkit.Decode[struct{ Messages []struct{ ID string } }](s.Get("/api/v1/messages")).Messages {
		ids = append(ids, m.ID)
	}
	queries := []string{"", "state=dead", "by=cause", "by=body.echo", "by=header.echo", "word=body.echo:", "word=header.echo:", "word=body", "q=m1"}
	for _, r := range s.server.Table() {
		if r.Method != http.MethodGet || r.Act == ops.Reveal || r.Act == ops.Export || r.Public || r.Path == "/ws" {
			continue
		}
		var paths []string
		for _, query := range queries {
			paths = append(paths, r.Path+"?"+query)
		}
		if strings.Contains(r.Path, "/messages/:id") || r.Path == "/replay" {
			for _, id := range ids {
				path := strings.Replace(r.Path, ":id", id, 1)
				paths = append(paths, path+"?id="+id, path+"?body=hex", path)
			}
		}
		for _, path := range paths {
			_, _ = fmt.Fprintln(said, path, s.Get(path).Body)
		}
	}
	views := []string{"rows?", "groups?", "needs?", "alerts?", "notices?", "charts?"}
	for _, id := range ids {
		views = append(views, "legs?id="+id, "timeline?id="+id)
		_, _ = fmt.Fprintln(said, s.Post("/api/v1/replays", `{"filter":{"id":"`+id+`"},"dry_run":true}`).Want(http.StatusOK).Body)
	}
	for _, view := range views {
		_, _ = fmt.Fprintln(said, firstFrame(t, s.Caller, view))
	}

	all := html.UnescapeString(said.String())
	inHex := fmt.Sprintf("% x", planted[:4])
	for _, leak := range testkit.Excerpts(all, planted[:4], inHex) {
		t.Errorf("a secret got out: %s", leak)
	}
	for _, want := range []string{"input_value='[masked]']", "cannot use [masked] here", "MT-Fault-Message", "decoded from CBOR", "tracker_"} {
		if !strings.Contains(all, want) {
			t.Errorf("nothing said %q", want)
		}
	}

	t.Log("a right guess finds no more than a wrong one")
	viewer := s.as(actor.Viewer)
	found := func(query url.Values) int {
		return strings.Count(viewer.Get("/api/v1/messages?"+query.Encode()).Want(http.StatusOK).Body, `"message_id"`)
	}
	for n := range 26 {
		secret := planted + string(rune('a'+n))
		for _, query := range []url.Values{{"q": {secret[:4+n%7]}}, {"where": {"body.echo=" + secret}}, {"where": {"header.echo~" + secret}}, {"cause": {"cannot use " + secret + " here"}}} {
			if got := found(query); got > 0 {
				t.Errorf("%v found %d", query, got)
			}
		}
	}
	if text, field := found(url.Values{"q": {`"order":"A-1"`}}), found(url.Values{"where": {"body.order=A-1"}}); text != 20 || field != 20 {
		t.Errorf("of 20 JSON, UTF-16, MessagePack and CBOR bodies, a search found %d and a filter %d", text, field)
	}

	t.Log("a reveal shows the error too, stays across tabs, and is in the message's own audit trail")
	path := "/messages/" + ids[0]
	s.Post("/api/v1"+path+"/reveal", "").Want(http.StatusOK, planted)
	s.postForm(path, nil).Want(http.StatusOK, "revealed-error", `<form method="post" action="`+path+`?body=text">`)
	if csv := s.Get("/api/v1/audit.csv?id=" + ids[0]).Body; len(regexp.MustCompile(`Z,`+ids[0]+`,m\d+,.*,reveal,`).FindAllString(csv, -1)) != 2 {
		t.Errorf("its CSV is %s", csv)
	}
	s.Get("/audit").Want(http.StatusOK, `href="`+path+`"`)
	s.Get("/api/v1/export.jsonl").Want(http.StatusOK, `"reason":"cannot use `+planted)
}

// firstFrame is what the websocket sends for a view.
func firstFrame(t *testing.T, caller testkit.Caller, view string) string {
	socket, response, err := websocket.DefaultDialer.DialContext(t.Context(), "ws"+strings.TrimPrefix(caller.Base, "http")+"/ws", http.Header{"Authorization": {"Bearer " + caller.Token}})
	testkit.OK(t, err)
	defer response.Body.Close()
	defer socket.Close()
	testkit.OK(t, errors.Join(socket.SetReadDeadline(time.Now().Add(testkit.Timeout)), socket.WriteJSON(map[string][]string{"views": {view}})))
	for {
		_, frame, err := socket.ReadMessage()
		if testkit.OK(t, err); strings.Contains(string(frame), `"region"`) {
			return string(frame)
		}
	}
}

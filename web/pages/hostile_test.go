package pages_test

import (
	"encoding/json"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/gorilla/websocket"
	"golang.org/x/net/html"

	"github.com/tracker/tracker/internal/actor"
	"github.com/tracker/tracker/internal/capture"
	"github.com/tracker/tracker/internal/ledger"
	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/internal/pattern"
	"github.com/tracker/tracker/internal/tap/publisher"
	"github.com/tracker/tracker/internal/testkit"
	"github.com/tracker/tracker/internal/wire"
)

// markup would leave a text, attribute, title or text area, and make an element or attribute named "planted".
const markup = `'" planted=x></title></textarea></pre></select><planted>&amp;#?/`

// mustBeInert checks that the markup is shown, as text, and that every address stays under the prefix or is the configured link.
func (p page) mustBeInert(t *testing.T, where string) {
	t.Helper()
	if !strings.Contains(p.text(), markup) {
		t.Errorf("%s does not show the text, so it proves nothing", where)
	}
	toLogs := regexp.MustCompile(`^https://logs\.example\.com/\?q=[\w%]+$`)
	for node := range p.Descendants() {
		if node.Type == html.ElementNode && node.Data == "planted" {
			t.Errorf("%s: text became an element", where)
		}
		for _, a := range node.Attr {
			address := a.Key == "href" || a.Key == "src" || strings.HasSuffix(a.Key, "action")
			if a.Key == "planted" || a.Key == "style" || address && a.Val != "#main" && !strings.HasPrefix(a.Val, prefix+"/") && !toLogs.MatchString(a.Val) {
				t.Errorf("%s: <%s %s=%q>", where, node.Data, a.Key, a.Val)
			}
		}
	}
}

func (c client) dial() *websocket.Conn {
	c.t.Helper()
	socket, response, err := websocket.DefaultDialer.DialContext(c.t.Context(), "ws://"+c.address+prefix+"/ws", http.Header{"Authorization": {"Bearer " + c.token}})
	if err != nil {
		c.t.Fatal(err)
	}
	defer response.Body.Close()
	c.t.Cleanup(func() { _ = socket.Close() })
	if err := socket.SetReadDeadline(time.Now().Add(testkit.Timeout)); err != nil {
		c.t.Fatal(err)
	}
	return socket
}

type frame struct {
	Region string
	Pieces []json.RawMessage
	States map[string]int
}

// html is the pieces that were sent in full.
func (f frame) html() string {
	var html strings.Builder
	for _, piece := range f.Pieces {
		var text string
		if json.Unmarshal(piece, &text) == nil {
			html.WriteString(text)
		}
	}
	return html.String()
}

func readUntil(t *testing.T, socket *websocket.Conn, wanted func(frame) bool) frame {
	t.Helper()
	for {
		var f frame
		if err := socket.ReadJSON(&f); err != nil {
			t.Fatal(err)
		} else if wanted(f) {
			return f
		}
	}
}

func TestHostileTextStaysText(t *testing.T) {
	t.Parallel()
	d := newDashboard(t)
	d.vhost.DeclareExchange(markup, "fanout")
	d.vhost.DeclareQueue(markup, nil)
	d.vhost.Bind("billing", markup, "")
	d.vhost.Bind(markup, markup, "")
	d.consume("billing")
	if err := d.Captures.Start(t.Context(), actor.Actor{Name: markup}, capture.Spec{Target: capture.Target{Queue: markup}}, "incident"); err != nil {
		t.Fatal(err)
	}
	d.connectThroughTap("client " + markup)
	d.Ledger.Note(ledger.Notice{At: d.Ledger.Now(), VHost: markup, Actor: markup, Text: markup})
	id := d.publish(publisher.Outgoing{
		Exchange: markup, RoutingKey: markup, Body: must(json.Marshal(map[string]string{"a": markup}))(t),
		Properties: wire.Properties{MessageID: markup, CorrelationID: "javascript:" + markup, Type: markup, ContentType: "text/html",
			Headers: wire.Table{{Key: "error", Value: wire.String(markup)}, {Key: markup, Value: wire.String(markup)}}},
	})[0]
	testkit.Eventually(t, "both deaths", func() bool { return len(must(d.Ledger.Facets(t.Context(), message.StateDead))(t)) == 2 })

	ada, own, escaped := d.client("ada", actor.Admin), "/messages/"+id.String(), url.QueryEscape(markup)
	ada.get("/").mustSay(t, "1 client", "client "+markup)
	groups := ada.get("/dead")
	action, form := ada.get(groups.link(t, "data-open", 0)).form(t, "/dead/note")
	form.Set("note", markup)
	expect(t, "the note", ada.act(action, form).Error, "")
	for _, path := range []string{
		"/", "/dead", groups.link(t, "data-open", 0), groups.link(t, "data-open", 1), "/dead?by=body.a", "/dead?by=queue", "/dead?by=type",
		"/messages", "/messages?queue=" + url.QueryEscape(pattern.Quote(markup)), own, own + "?body=text", own + "?body=hex", own + "/edit?queue=billing",
		"/replay?via=queue&target=" + escaped, "/kill?q=" + escaped, "/capture", "/capture/start?queue=" + escaped, "/audit",
	} {
		ada.get(path).mustBeInert(t, path)
	}
	ada.load(http.MethodPost, own+"/edit", url.Values{"queue": {"billing"}, "as_of": {"1"}, "body": {markup}, "headers": {"{}"}}).mustBeInert(t, "the diff")

	action, form = ada.get("/kill?state=dead").form(t, "/kill")
	form.Set("reason", markup)
	for _, path := range []string{strings.TrimPrefix(ada.act(action, form).Go, prefix), "/jobs", own} {
		ada.get(path).mustBeInert(t, path)
	}

	socket := ada.dial()
	readUntil(t, socket, func(f frame) bool { return f.States["killed"] == 1 })
	if err := socket.WriteJSON(map[string][]string{"views": {"rows?"}}); err != nil {
		t.Fatal(err)
	}
	pushed := readUntil(t, socket, func(f frame) bool { return f.Region == "rows" })
	page{must(html.Parse(strings.NewReader(pushed.html())))(t)}.mustBeInert(t, "the socket")
}

func TestASocketRefusesWhatItCannotServe(t *testing.T) {
	t.Parallel()
	viewer := newDashboard(t).client("vi", actor.Viewer)
	for _, subscription := range []string{`{"views":["nothing?"]}`, `{"views":[` + strings.Repeat(`"nav?",`, 10) + `"nav?"]}`, `not JSON`} {
		socket := viewer.dial()
		err := socket.WriteMessage(websocket.TextMessage, []byte(subscription))
		for err == nil {
			_, _, err = socket.ReadMessage()
		}
		if !websocket.IsCloseError(err, websocket.ClosePolicyViolation) {
			t.Errorf("%s: %v", subscription, err)
		}
	}
}

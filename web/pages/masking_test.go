package pages_test

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/tracker/tracker/internal/actor"
	"github.com/tracker/tracker/internal/ledger"
	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/internal/tap/publisher"
	"github.com/tracker/tracker/internal/wire"
)

// Every secret starts with hush, or is the card. The fixture masks "nickname" as well as the built-in names.
const hush, card = "hush", "4111111111111111"

func secretOrders(t *testing.T) []publisher.Outgoing {
	var packed bytes.Buffer
	w := gzip.NewWriter(&packed)
	must(w.Write(wire.AppendBatch(wire.AppendBatch(nil, []byte(`{"order":1}`)), []byte(`{"order":7,"password":"hush1"}`))))(t)
	if err := w.Close(); err != nil {
		t.Fatal(err)
	}
	var all []publisher.Outgoing
	for i, body := range []string{
		`{"order":7,"password":"hush1","credentials":{"hush2":1},"user":{"nickname":"hush3"},"paid":` + card + `,"pair":{"name":"pin","value":"hush4"}}`,
		`<?xml version="1.0"?><order n="7"><password>hush1</password><lines><sku>A-1</sku><gift/></lines></order>`,
		"order=7&password=hush1", "order 7\nPassword: hush1\ncard " + card, "\x81\xa8password\xa5hush1", packed.String(),
	} {
		m := order(i, "login with password=hush"+strings.Repeat("x", i)+" refused for "+card)
		m.Body = []byte(body)
		m.Properties.Headers = append(m.Properties.Headers, wire.Field{Key: "Authorization", Value: wire.String("Basic hush5")},
			wire.Field{Key: "x-exception-message", Value: wire.String("nickname=hush6")})
		all = append(all, m)
	}
	all[5].Properties.Headers = all[5].Properties.Headers.With(wire.BatchFormatHeader, wire.String(wire.BatchFormat))
	return all
}

func TestSecretsAreMaskedUntilRevealed(t *testing.T) {
	t.Parallel()
	d := newDashboard(t)
	d.consume("billing")
	sent := secretOrders(t)
	ids := d.publish(sent...)
	d.waitFor(len(ids)+1, message.StateDead) // The batch's two messages die apart.
	ada, viewer, first := d.client("ada", actor.Admin), d.client("vi", actor.Viewer), "/messages/"+ids[0].String()

	paths := []string{"/", "/dead", "/messages", "/replay?state=dead", "/search?q=order-0+order-1", "/alerts", "/search/suggestions?word=body",
		"/api/v1/messages", "/api/v1/groups", "/api/v1/audit.csv", "/metrics"}
	for _, field := range []string{"body.password", "body.credentials", "body.user", "body.paid", "body.pair.value", "header.Authorization", "header.error"} {
		paths = append(paths, "/dead?by="+field, "/search/suggestions?word="+field+":")
	}
	for _, id := range ids {
		paths = append(paths, "/messages/"+id.String(), "/messages/"+id.String()+"?body=hex", "/api/v1/messages/"+id.String())
	}
	for _, path := range paths {
		if status, body := ada.do(http.MethodGet, path, nil, "text/html"); status != http.StatusOK || strings.Contains(body, hush) || strings.Contains(body, card) || strings.Contains(body, "68 75 73") {
			t.Errorf("%s gave %d: %s", path, status, body)
		}
	}
	for _, view := range []string{"rows?", "legs?id=" + ids[0].String()} {
		socket := ada.dial()
		if err := socket.WriteJSON(map[string][]string{"views": {view}}); err != nil {
			t.Fatal(err)
		}
		if f := readUntil(t, socket, func(f frame) bool { return f.Region != "" }); strings.Contains(f.html(), hush) || !strings.Contains(f.html(), "password=[masked]") {
			t.Errorf("the socket sent %s", f.html())
		}
	}

	t.Log("a right guess finds no more than a wrong one")
	for query, want := range map[string]int{
		"q=HUSH": 0, "q=" + card[:8]: 0, `q=password":"h`: 0, "q=order&q=hush5": 0, "where=body.password=hush1": 0, "where=body.password~hush1": 0,
		"where=body.credentials.hush2=1": 0, "where=!body.credentials.hush2": 8, "where=body.user.nickname=hush3": 0, "where=body.pair.value=hush4": 0,
		"where=header.Authorization=Basic+hush5": 0, "where=body.password=[masked]": 3, "q=LOGIN&q=sku": 1, "where=body.order~7": 3,
	} {
		_, body := viewer.do(http.MethodGet, "/api/v1/messages?"+strings.ReplaceAll(query, `"`, "%22"), nil, "")
		expect(t, query, strings.Count(body, `"message_id"`), want)
	}
	viewer.get("/messages/"+ids[5].String()).mustSay(t, "gzip, opened", "Message 2 of 2", `"password": "[masked]"`, "An operator can reveal")
	viewer.get("/messages/"+ids[1].String()).mustSay(t, "<password>[masked]</password> <lines> <sku>A-1</sku>")

	t.Log("each way to the true values takes a role, and is audited")
	for i, call := range [][2]string{{"POST", first}, {"GET", first + "/edit?queue=billing"}, {"POST", "/api/v1" + first + "/reveal"}, {"GET", "/api/v1" + first + "/body"}, {"GET", "/api/v1/export.jsonl"}} {
		status, _ := viewer.do(call[0], call[1], nil, "")
		expect(t, fmt.Sprint("a viewer's ", call), status, http.StatusForbidden)
		_, body := ada.do(call[0], call[1], nil, "")
		expect(t, fmt.Sprint(call, " shows secrets"), strings.Contains(body, hush), true)
		expect(t, "ada's audit records", len(must(d.Ledger.Actions(t.Context(), ledger.ActionFilter{Actor: "ada"}, 10))(t)), i+1)
	}

	t.Log("a replay has the true bytes, and then the content can be erased")
	ada.get(first).mustSay(t, "Replay or kill it first")
	d.vhost.DeclareQueue("inspect", nil)
	expect(t, "the replay", ada.act(ada.get("/replay?target=inspect&via=queue&id="+ids[0].String()).form(t, "/replay")).Error, "")
	d.waitFor(1, message.StateConfirmed)
	delivery, _, err := d.vhost.Channel().Get("inspect", true)
	if err != nil || !bytes.Equal(delivery.Body, sent[0].Body) || delivery.Headers["Authorization"] != "Basic hush5" {
		t.Errorf("the replay was %+v, %v", delivery, err)
	}
	action, _ := ada.get(first).form(t, "/erase")
	expect(t, "an operator may erase", d.client("bo", actor.Operator).act(action, url.Values{"reason": {"asked"}}).Error == "", false)
	expect(t, "the erase", ada.act(action, url.Values{"reason": {"asked"}}).Error, "")
	ada.get(first).mustSay(t, "The content is not in the ledger")
}

package query_test

import (
	"fmt"
	"net/url"
	"strings"
	"testing"

	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/internal/query"
	"github.com/tracker/tracker/internal/testkit"
	"github.com/tracker/tracker/internal/wire"
)

const trace = "00000000000000004bf92f3577b34da6"

func traceparent(id string) wire.Field { return header("traceparent", "00-"+id+"-00f067aa0ba902b7-01") }

// fill adds more messages than are read without an index.
func (s *shop) fill() {
	for range 8500 {
		s.add("filler", `{"other":1234}`)
	}
	testkit.OK(s.t, s.ledger.Sync(s.t.Context()))
}

func (s *shop) unindexed(key string) *query.Unindexed {
	return testkit.Must(s.Unindexed(s.t.Context(), testkit.Must(s.Filter(url.Values{"key": {key}}))))
}

func TestKeysAreFoundBeforeAndAfterTheyAreIndexed(t *testing.T) {
	t.Parallel()
	s := newShop(t)
	s.add("number", `{"order":1234}`, traceparent(trace))
	s.add("text", `{"Order":" 1234 "}`, header("b3", trace[16:]+"-e457b5a2e4d86bd1-1"))
	s.add("header", `<xml/>`, wire.Field{Key: "order-id", Value: wire.Int64(1234)}, header("X-B3-TraceId", strings.ToUpper(trace)))
	s.add("batch", `{"orders":[{"id":"Å-7"},{"id":1234}]}`)
	s.add("near", `{"order":12345,"total":1234}`)
	s.add("card", `{"order":"4111111111111111"}`)
	s.add("repeated", `{"order":"Sommer2027","password":"Sommer2027"}`)
	s.record(message.Envelope{MessageID: "private", Copy: message.Copy{Exchange: "private"}}, content(`{"order":1234}`, traceparent(trace)))
	erased := s.add("erased", `{"order":55}`)
	s.fill()
	want := map[string]string{
		"key=order:1234": "batch header number text", "key=ORDER:å-7": "batch", "key=order:123": "", "key=order:55": "erased",
		"key=trace:" + trace: "header number text", "key=trace:" + trace[16:]: "header number text",
		"key=order:4111111111111111": "", "key=order:Sommer2027": "", "key=order:[masked]": "",
	}
	s.finds(want)
	flow := testkit.Must(s.Flow(t.Context(), "order:1234", ""))
	if s.unindexed("order:1234") == nil || !flow.Cut() || flow.Unindexed[0].Key != "order" {
		t.Error("nothing says that the key is not yet indexed")
	}

	s.index()
	testkit.Eventually(t, "the index", func() bool { return s.unindexed("order:1") == nil && s.unindexed("trace:"+trace) == nil })
	s.add("late", `{"order":1234}`)
	s.erase(erased)
	want["key=order:1234"], want["key=order:55"] = "batch header late number text", ""
	s.finds(want)

	t.Log("a key that changes is right at once, and indexed again")
	s.keys.Replace(map[string][]string{"order": {"body.total"}})
	s.finds(map[string]string{"key=order:1234": "near"})
	testkit.Eventually(t, "the index", func() bool { return s.unindexed("order:1") == nil })
	s.finds(map[string]string{"key=order:1234": "near"})

	for key, words := range map[string]string{"customer:7": "there is order, trace", "order": "such as order:1234", "trace:xyz": "not a trace id"} {
		if _, err := s.Filter(url.Values{"key": {key}}); !strings.Contains(fmt.Sprint(err), words) {
			t.Errorf("%s gave %v", key, err)
		}
	}
}

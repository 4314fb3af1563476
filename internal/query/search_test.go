package query_test

import (
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tracker/tracker/internal/ledger"
	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/internal/query"
	"github.com/tracker/tracker/internal/testkit"
	"github.com/tracker/tracker/internal/wire"
)

// search says how a text was read, and what that found.
func (s *shop) search(text string, as query.Reading, others url.Values) string {
	found, err := s.Search(s.t.Context(), text, as, others, time.Now())
	switch {
	case err != nil:
		return err.Error()
	case found.ID != nil:
		return "id: " + names(found.ID.Items)
	case found.Pasted == nil:
		return fmt.Sprintf("%s: %s", found.As, names(s.list(found.Filter)))
	}
	var ids []string
	for _, id := range found.Pasted.Found {
		ids = append(ids, id.ID)
	}
	if len(found.Pasted.Outside) > 0 {
		return fmt.Sprint("found ", ids, ", outside ", found.Pasted.Outside)
	}
	return fmt.Sprint("found ", ids, ", missing ", found.Pasted.Missing)
}

func TestHowTheBoxIsRead(t *testing.T) {
	t.Parallel()
	s := newShop(t)
	for _, id := range []string{"order-1", "order-2", "job:101", "job:102", "48213", "1", "two words"} {
		s.add(id, "{}")
	}
	s.add("basket", `{"ref":48213,"sku":"SKU-213","phone":"555 0142","total":"1,299.00","after":"job:7","order":777}`)
	s.add("request", "{}")
	s.record(message.Envelope{MessageID: "follow-up", CorrelationID: "request"}, nil, message.Event{Kind: message.DeadLettered, Queue: "mail"})

	const column = "found [order-1 order-2], missing [order-9]"
	for text, want := range map[string]string{
		" ORDER-1? ": "id: order-1", "job:101": "id: job:101", "two words": "id: two words", "request": "id: follow-up request",
		"#777": "id: basket", "Order:777": "filter: basket", "queue:mail": "filter: follow-up",
		"48213 SKU-213": "text: basket", `"555 0142"`: "text: basket", "555 0142": "text: basket", "1,299.00": "text: basket",
		"request follow-up": "found [request follow-up], missing []", "order-1 billing": "text: order-1",

		"order-1 order-9 order-2": column, `["order-1", 'order-9', (order-2)]`: column, "- order-1\n- order-9\n- order-2\n- order-1": column,
		"Order ID\r\norder-1\r\norder-9\r\norder-2\r\n": column, "Order ID order-1 order-9 order-2": column, "id↵order-1↵order-9↵order-2": column,
		"Failed on 2027-01-02, batch 7\n\nOrder no.\norder-1\norder-9\norder-2\n(3 rows)": column,
		"Failed on 2027-01-02 Order no. order-1 order-9 order-2":                          column,
		"id,amount,who\norder-1,12.50,Ann Lee\norder-9,7,Bo\norder-2,99.00,Cy 2":          column,
		"amount\tid 12.50\torder-1 7.00\torder-9 99.00\torder-2":                          column,
		" id | n \n----+---\n order-1 | 5\n order-9 | 6\n order-2 | 7":                    column,
		"Order ID\norder-1":                  "found [order-1], missing []",
		"what happened to order-1?":          "found [order-1], missing []",
		"Message id order-7 order-8 order-1": "found [order-1], missing [order-7 order-8]",
		"id\norder-7\norder-8":               "found [], missing [order-7 order-8]",
		"id;qty\norder-7;20\norder-8;30":     "found [], missing [order-7 order-8]",
		"order-1\n5f3a99\nabc\norder-2":      "found [order-1 order-2], missing [5f3a99 abc]",
		"job:101 job:109 job:102":            "found [job:101 job:102], missing [job:109]",
		"n\n\"48,213\"\n\"48,214\"":          "found [48213], missing [48214]", "48213.0\n４８２１４": "found [48213], missing [48214]", "4.8213E+04": "id: 48213",
		"1.23457E+11\n1.23458E+11":                     "1.23457E+11 is a number that a spreadsheet has rounded; format its column as text, and copy it again",
		"\x1b[31morder-1\x1b[0m\norder-9\x00\norder-2": column,
		"777\n778":                             "found [777], missing [778]",
		"state:dead order-1 order-2 follow-up": "found [follow-up], outside [order-1 order-2]",
		strings.Repeat("x ", 5001):             "there are 5001 words, and a search takes 1000 ids at a time; paste only their column",
	} {
		if got := s.search(text, "", nil); got != want {
			t.Errorf("%.80q gave %s, want %s", text, got, want)
		}
	}

	for _, c := range []struct {
		text  string
		as    query.Reading
		other query.Reading
		want  string
	}{
		{"48213", query.AsID, query.AsText, "text: 48213 basket"},
		{"job:7", query.AsFilter, query.AsText, "text: basket"},
		{"job:101", query.AsID, query.AsFilter, "filter: "},
		{"555 0142", query.AsText, query.AsIDs, "found [], missing [555 0142]"},
	} {
		if others := s.OtherReadings(c.text, c.as, time.Now()); !slices.Contains(others, c.other) {
			t.Errorf("%q can also be read as %v", c.text, others)
		} else if got := s.search(c.text, c.other, nil); got != c.want {
			t.Errorf("%q as %s gave %s", c.text, c.other, got)
		}
	}

	for text, want := range map[string]string{
		"Phone #0142?": "text: basket", "request": "id: request", "follow-up": "text: ", "order-1 order-9 order-2": column,
	} {
		if got := s.search(text, "", url.Values{"queue": {"billing"}}); got != want {
			t.Errorf("in a list, %q gave %s, want %s", text, got, want)
		}
	}
}

func TestEscapedTextIsFoundAsItReads(t *testing.T) {
	t.Parallel()
	s := newShop(t)
	s.add("xml", `<o><n>Smith &amp; Sons</n><m>J&#248;rgen</m><pin>47&#49;1</pin></o>`)
	s.add("form", `email=ada%40example.com&n=Ada+Lovelace&tel=%2B4755&password=hunter%402`)
	s.add("nested", `{"Message":"{\"n\":\"say \\\"hi\\\"\",\"u\":\"a\\/b\",\"w\":\"\\u00c5se\"}","e":"\ud83d\ude00"}`)
	s.add("accent", "{\"n\":\"Zoe\u0308 Ren\u00e9\",\"order\":7001.0}", wire.Field{Key: "url", Value: wire.String("/u/bo%40example.org")})
	want := map[string]string{"key=order:7001": "accent", "key=order:7001.0": "accent", "key=order:70010": "", "where=body.order~7001": "accent"}
	for text, name := range map[string]string{
		"Smith & Sons": "xml", "jørgen": "xml", "4711": "", "ada@example.com": "form", "Ada Lovelace": "form", "+4755": "form", "hunter@2": "",
		`say "hi"`: "nested", "a/b": "nested", "Åse": "nested", "😀": "nested", "Zo\u00eb": "accent", "Rene\u0301": "accent", "bo@example.org": "accent",
	} {
		want["q="+url.QueryEscape(text)] = name
	}
	s.finds(want)
}

func TestWhatIsThereIsFound(t *testing.T) {
	t.Parallel()
	s := newShop(t)
	nested := testkit.Must(wire.TableValue(wire.Table{{Key: "n", Value: wire.Int64(31337)}}))
	s.add("numbers", "{}", wire.Field{Key: "tenant", Value: wire.Int64(90417)}, wire.Field{Key: "in", Value: nested}, wire.Field{Key: "pin", Value: wire.Int64(4471)})
	s.add("lines", `{"lines":[{"sku":"A"},{"sku":"B","tags":["red","big"]}],"app.kubernetes.io/name":"shop","a":{"b.c":{"d":1}}}`)
	edited := s.record(message.Envelope{MessageID: "edited"}, content(`{"city":"Olso","order":1}`),
		message.Event{Kind: message.DeadLettered, Queue: "billing"}, message.Event{Kind: message.DeadLettered, Queue: "shipping", Actor: "packer (guest at 10.0.0.7:5123), consumer a"})
	testkit.OK(t, s.ledger.Commit(t.Context(), ledger.Entry{
		ID: edited, Content: content(`{"city":"Oslo","order":2}`),
		Event: message.Event{Kind: message.Replayed, Queue: "billing", At: s.ledger.Now(), Copy: &message.Copy{}},
	}))
	s.finds(map[string]string{
		"q=90417": "numbers", "q=9041&q=tenant": "numbers", "q=31337": "numbers", "q=4471": "",
		"where=body.lines.sku~b": "lines", "where=body.lines.sku=B": "lines", "where=body.lines.0.sku=B": "", "where=body.lines.tags=big": "lines",
		"where=body.app.kubernetes.io/name~shop": "lines", "where=body.a.b.c.d=1": "lines", "where=!body.lines.sku": "edited numbers",
		"q=olso": "edited", "q=oslo": "edited", "where=body.city~olso": "edited", "where=body.city~oslo": "edited", "key=order:1": "edited", "key=order:2": "edited",
		"where=body.city=Olso&queue=billing": "", "where=body.city=Olso&queue=shipping": "edited",
		"actor=Packer": "edited", "actor=10.0.0.7": "edited", "actor=pack": "", "actor=10.0.0.71": "",
	})
	groups := testkit.Must(s.Regroup(t.Context(), query.Filter{}, "body.lines.sku"))
	for _, value := range groups.Values {
		if found := names(s.list(value.Filter)); len(groups.Values) != 3 || !value.Absent && found != "lines" {
			t.Errorf("the group %q of %d has %s", value.Text, len(groups.Values), found)
		}
	}
}

func TestPastedIDsFindWhatEachFindsAlone(t *testing.T) {
	t.Parallel()
	s := newShop(t)
	s.index()
	// The rare ones lie beyond more messages of the common ones than one pass reads.
	own := s.add("rare-1", `{"order":"rare-2"}`)
	for i := range 700 {
		e := message.Event{Kind: message.Consumed, Queue: []string{"billing", "mail"}[i%2]}
		s.record(message.Envelope{MessageID: fmt.Sprint("m-", i), CorrelationID: "common-1"}, content(`{"order":"common-2"}`), e)
	}
	s.add("last-1", `{"orders":[{"id":"both-1"},{"id":"both-2"},{"id":"BOTH-1"}]}`)
	s.add("last-2", `{"order":"Sommer-2027","password":"Sommer-2027"}`)
	counts := map[string]int{
		"rare-1": 1, "RARE-2": 1, own.String(): 1, "common-1": query.PageLength, "common-2": query.PageLength, "m-0": 1, "m-698": 1, "both-1": 1, "both-2": 1,
	}
	text := strings.Join(slices.Collect(maps.Keys(counts)), "\n") + "\nabsent-1\nSommer-2027"
	for _, others := range []url.Values{nil, {"queue": {"billing"}}} {
		pasted := testkit.Must(s.Search(t.Context(), text, "", others, time.Now())).Pasted
		if len(pasted.Found) != len(counts) || !slices.Equal(pasted.Missing, []string{"absent-1", "Sommer-2027"}) {
			t.Errorf("with %v, %d are found, and %v are missing", others, len(pasted.Found), pasted.Missing)
		}
		for _, found := range pasted.Found {
			alone, want := s.list(found.Filter), counts[found.ID]
			if len(found.Items) != want || names(found.Items) != names(alone[:want]) || found.More != (len(alone) > want) {
				t.Errorf("with %v, %s finds %s, and more: %t", others, found.ID, names(found.Items), found.More)
			}
		}
	}
}

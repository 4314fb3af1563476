package capture_test

import (
	"fmt"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/tracker/tracker/internal/format"
	"github.com/tracker/tracker/internal/ledger"
	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/internal/pattern"
	"github.com/tracker/tracker/internal/replay"
	"github.com/tracker/tracker/internal/testkit"
)

func TestARulesCountOutlastsWhatAConsumerDrops(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		keepsHeaders, keepsID, keepsBody bool
		want                             message.Retries
		messages                         int
	}{
		"the headers":        {keepsHeaders: true, want: message.Retries{Attempts: 2}, messages: 3},
		"the id and body":    {keepsID: true, keepsBody: true, want: message.Retries{Attempts: 2}, messages: 1},
		"the id":             {keepsID: true, want: message.Retries{Attempts: 2}, messages: 3},
		"the body":           {keepsBody: true, want: message.Retries{Attempts: 2}, messages: 3},
		"nothing to know by": {want: message.Retries{Rounds: 2}, messages: 3},
	} {
		t.Run("it keeps "+name, func(t *testing.T) {
			r := newRig(t)
			r.formats = format.CustomFormats{{Match: testkit.Must(pattern.ParseList([]string{"*"})), ErrorHeaders: format.ErrorHeaders{Cause: "x-error", Queue: "x-queue"}}}
			r.DeclareQueue("work", nil)
			r.DeclareQueue("errors", nil)
			r.start("errors")
			r.ok(r.ledger.SetRetryRules(t.Context(), map[string]ledger.RuleReach{"psp": {}}))
			taken := 0
			fail := func(got amqp.Delivery) []*ledger.Item {
				taken++
				letter := amqp.Publishing{Headers: amqp.Table{}, MessageId: fmt.Sprint("id ", taken), Body: fmt.Append(nil, "body ", taken)}
				if c.keepsHeaders && got.Headers != nil {
					letter.Headers = got.Headers
				}
				if c.keepsID {
					letter.MessageId = got.MessageId
				}
				if c.keepsBody {
					letter.Body = got.Body
				}
				letter.Headers["x-error"], letter.Headers["x-queue"] = "timeout", "work"
				r.Publish("", "errors", letter)
				return r.taken("errors", taken)
			}
			items := fail(amqp.Delivery{MessageId: "poison", Body: []byte("poison")})
			for round := range 2 {
				r.replay(replay.Request{Rule: "psp"})
				if round == 0 {
					r.start("errors")
				}
				items = fail(r.Collect("work", 1)[0])
			}
			if got := items[len(items)-1].Retries("work"); got != c.want || len(items) != c.messages {
				t.Errorf("got %+v, in %q", got, r.describe())
			}
			items = fail(amqp.Delivery{MessageId: "other", Body: []byte("other")})
			if got := items[len(items)-1].Retries("work"); got != (message.Retries{}) {
				t.Errorf("another message has %+v", got)
			}
		})
	}
}

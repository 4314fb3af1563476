package capture_test

import (
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/tracker/tracker/internal/ledger"
	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/internal/replay"
)

func TestAReplayIsKnownAfterARetryThatDropsItsHeaders(t *testing.T) {
	r := newRig(t)
	r.DeclareQueue("work", nil)
	r.DeclareQueue("work.XQ", nil)
	r.start("work.XQ")
	const task = `{"queue_name":"work","actor_name":"charge","args":[7],"kwargs":{},"options":{},"message_id":"m-1","message_timestamp":1}`
	r.Publish("", "work.XQ", amqp.Publishing{Body: []byte(task)})
	r.taken("work.XQ", 1)

	job := r.replay(replay.Request{})
	retried := strings.Replace(string(r.Collect("work", 1)[0].Body), `"options":{}`, `"options":{"retries":3}`, 1)
	r.Publish("", "work.XQ", amqp.Publishing{Body: []byte(retried)}, amqp.Publishing{Body: []byte(strings.Replace(task, "m-1", "m-2", 1))})
	r.awaitJob(job, "the replay to be dead again", func(job ledger.Job) bool { return job.Outcomes[message.OutcomeDeadAgain] == 1 })
	if items := r.taken("work.XQ", 3); len(items) != 2 {
		t.Errorf("the ledger has %q", r.describe())
	}
}

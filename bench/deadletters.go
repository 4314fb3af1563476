package main

import (
	"fmt"
	"net/http"
	"os"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/tracker/tracker/internal/message"
	"github.com/tracker/tracker/web/api"
)

type deadLetterRates struct{ plain, shovel, capture, replay paces }

func deadLetterRows(r *run) {
	count := r.count(200_000)
	rates := r.deadLetters(r.workload(typical()), count)
	printRates("Capture of "+whole(float64(count))+" dead letters", rates.capture, "shovel", rates.shovel, 1.3)
	replay := "Replay of " + whole(float64(count)) + ", canary off"
	printRates(replay, rates.replay, "shovel", rates.shovel, 1.25)
	printRates(replay, rates.replay, "plain publish", rates.plain, 0.9)
}

func (r *run) deadLetters(w *workload, count int) (rates deadLetterRates) {
	for range r.rounds {
		r.roundTrip(w, count, &rates)
	}
	return rates
}

// roundTrip passes the same messages from each side to the next, so that none needs a queue filled for it:
// they are published, rejected, shovelled to another queue, captured from that, and replayed.
func (r *run) roundTrip(w *workload, count int, rates *deadLetterRates) {
	dead, data := r.name("dead"), r.folder()
	defer os.RemoveAll(data)
	to := r.route(w, amqp.Table{"x-dead-letter-exchange": dead})
	defer to.Close()
	check(to.admin.ExchangeDeclare(dead, amqp.ExchangeFanout, true, false, false, false, nil))
	check(to.admin.QueueBind(to.declare(dead, nil), "", dead, false, nil))
	work, parked := to.bound[0], to.declare(dead+".parked", nil)

	_, plain := r.flow(to, exactly(count), r.confirming(r.node.URL(), window), nil)
	rates.plain = append(rates.plain, plain)
	r.reject(work, count)
	r.awaitDepth(to, dead, count)

	// A URI without a host is the broker's own in-process connection, which is the shovel's fastest.
	shovel := "/parameters/shovel/%2F/" + dead
	rates.shovel = append(rates.shovel, paceOf(count, func() {
		r.manage(http.MethodPut, shovel, fmt.Sprintf(
			`{"value":{"src-uri":"amqp://","src-queue":%q,"dest-uri":"amqp://","dest-queue":%q,"ack-mode":"on-confirm"}}`, dead, parked))
		r.awaitDepth(to, parked, count)
	}))
	r.manage(http.MethodDelete, shovel, "")

	s := r.serve(data, launch{}).signIn()
	defer s.kill()
	rates.capture = append(rates.capture, paceOf(count, func() {
		s.post("/api/v1/captures/start", fmt.Appendf(nil, `{"queue":%q}`, parked))
		r.awaitDepth(to, parked, 0)
		s.awaitState(message.StateDead, count)
	}))
	s.stop()
	r.verify(data, record{}, expected{map[message.Kind]int{message.DeadLettered: count}, message.StateDead, count})

	// A new process has nothing of the capture in its caches, and has a profile of its own.
	s = r.serve(data, launch{}).signIn()
	defer s.kill()
	rates.replay = append(rates.replay, paceOf(count, func() {
		var job api.Job
		decode(s.post("/api/v1/replays", fmt.Appendf(nil, `{"filter":{"state":"dead","queue":%q},"canary":false,"reason":"bench","expect":%d}`, work, count)), &job)
		r.awaitDepth(to, work, count)
		r.await("the replay's confirms", 10*time.Millisecond, func() bool {
			decode(s.get(fmt.Sprint("/api/v1/replays/", int64(job.ID))), &job)
			return job.Outcomes[message.OutcomeConfirmed] == count
		})
	}))
	s.stop()
	r.verify(data, record{}, expected{map[message.Kind]int{message.Replayed: count, message.Acked: count}, message.StateConfirmed, count})
	for range min(count, sampled) {
		replayed, _, err := to.admin.Get(work, true)
		check(err)
		r.verifyBody(replayed.Body)
	}
}

func (r *run) reject(queue string, count int) {
	c := dial(r.node.URL())
	defer c.Close()
	check(c.Qos(window, 0, false))
	for delivery := range must(c.ConsumeWithContext(r.ctx, queue, "", false, false, false, false, nil)) {
		if count--; count%batchSize == 0 {
			check(delivery.Nack(true, false))
		}
		if count == 0 {
			return
		}
	}
	insist(false, "%d messages were never delivered to be rejected", count)
}

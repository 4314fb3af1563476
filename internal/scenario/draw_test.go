package scenario_test

import (
	"fmt"
	"math/rand/v2"
	"slices"

	amqp "github.com/rabbitmq/amqp091-go"
)

// plan is what a seed draws.
type plan struct {
	Tap, Capture bool
	// TappedPublisher gives the orders ids from the start. DeclaredInTap and Managed each show Tracker the topology.
	TappedPublisher, DeclaredInTap, Managed bool
	// LateCapture starts capture only once the letters are there.
	LateCapture bool
	// CaptureLast starts it only once everything has been replayed from what the wire tap saw.
	CaptureLast bool
	// RestartAfter is how many deliveries are handled before Tracker restarts, or zero.
	RestartAfter int
	// ReplayTooSoon replays once before the handlers are mended.
	ReplayTooSoon bool
	MessageIDs    bool
	Orders        int
	Services      []*service
}

type (
	retryStyle string
	answer     string
	ending     string
	layout     string
)

const (
	noRetry       retryStyle = "none"
	brokerLoop    retryStyle = "reject into a delay queue"
	deliveryLimit retryStyle = "requeue up to a delivery limit"
	republish     retryStyle = "republish to delay queues"
	toItself      retryStyle = "republish to its own queue"

	ackAfter  answer = "ack after"
	ackBefore answer = "ack before"
	nackAfter answer = "nack after"

	rejects    ending = "reject"
	ownHeaders ending = "publish with x-error"
	bare       ending = "publish with no error"
	spring     ending = "publish as Spring does"

	own       layout = "own"
	shared    layout = "shared"
	twice     layout = "two queues"
	expiring  layout = "chained by TTL"
	overflows layout = "chained by length"
)

// service is a work queue and its consumer.
type service struct {
	Queue  string
	Retry  retryStyle
	Tries  int
	Tiers  int
	Answer answer
	Ending ending
	Layout layout
	// DropsHeaders builds a retry's headers afresh, and CountsInBody keeps the count in the body.
	DropsHeaders, CountsInBody bool
	// PlainNames gives the delay queues names that do not say what they are.
	PlainNames bool
	// Limit is the work queue's max-length, or zero.
	Limit int
	// Next gets a new message, with the delivery's headers, for each success.
	Next string
	// Failures is, by order, how many times the handler fails before it is mended.
	Failures []int
}

const always = 1 << 20

func one[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }

func draw(seed uint64) *plan {
	random := rand.New(rand.NewPCG(seed, 13))
	chance := func(in int) bool { return random.IntN(in) == 0 }
	p := &plan{Tap: seed%3 != 0, Capture: seed%3 != 1, Managed: chance(3), MessageIDs: chance(2), ReplayTooSoon: chance(2), Orders: 4 + random.IntN(3)}
	p.TappedPublisher, p.DeclaredInTap, p.LateCapture = p.Tap && !chance(3), p.Tap && chance(2), p.Capture && chance(3)
	p.CaptureLast = !p.Capture && chance(2)
	if chance(2) {
		p.RestartAfter = 1 + random.IntN(2*p.Orders)
	}
	names := []string{"billing", "shipping", "payout"}[:1+random.IntN(3)]
	if chance(3) {
		names = append(names, "receipts")
	}
	for _, name := range names {
		s := &service{
			Queue: name, Retry: one(random, noRetry, brokerLoop, republish, republish, republish, toItself), Tries: 2 + random.IntN(2), Tiers: 1 + random.IntN(2),
			Answer: one(random, ackAfter, ackBefore, nackAfter), Ending: one(random, rejects, ownHeaders, ownHeaders, bare, spring),
			Layout: one(random, own, shared, shared, twice, expiring, overflows), DropsHeaders: chance(3), PlainNames: (p.Managed || p.DeclaredInTap) && chance(3),
		}
		switch {
		case name == "receipts":
			s.Retry, s.Ending, p.Services[0].Next = noRetry, one(random, rejects, ownHeaders), name
		case chance(12):
			s.Retry, s.Ending = deliveryLimit, rejects
		case s.Retry == noRetry && p.Capture && chance(2):
			s.Limit = p.Orders - 2
		case s.Retry == republish && !s.DropsHeaders:
			s.CountsInBody = chance(3)
		}
		s.keepDecidable(p)
		for range p.Orders {
			s.Failures = append(s.Failures, one(random, 0, s.Tries-1, always, always))
		}
		p.Services = append(p.Services, s)
	}
	return p
}

// keepDecidable changes what no observer could tell from success, or from another failure.
func (s *service) keepDecidable(p *plan) {
	if s.Retry == deliveryLimit && !p.Capture {
		s.Retry = noRetry // Passing a delivery limit makes no frame.
	}
	if s.Retry == noRetry {
		s.Tries = 1
	}
	if s.Retry == brokerLoop && s.Ending == rejects || s.Retry == noRetry && s.Ending == bare {
		s.Ending = ownHeaders
	}
	if s.Answer == nackAfter && (s.Retry == brokerLoop || s.deadLetters() && !p.Tap) {
		s.Answer = ackAfter // Only the wire tap can tell that such a rejection has a retry.
	}
	if s.Layout == twice && s.Ending != rejects {
		s.Layout = own
	}
}

func (s *service) deadLetters() bool { return s.Ending == rejects || s.Limit > 0 }

func (s *service) delayQueue(try int) string {
	if s.PlainNames {
		return fmt.Sprint(s.Queue, ".t", min(try, s.Tiers))
	}
	return fmt.Sprint(s.Queue, ".retry.", min(try, s.Tiers))
}

// errorQueue is the first that the service's letters reach.
func (s *service) errorQueue() string {
	if s.Layout == shared {
		return "error"
	}
	return s.Queue + ".error"
}

func deadLettersTo(exchange, key string) amqp.Table {
	return amqp.Table{"x-dead-letter-exchange": exchange, "x-dead-letter-routing-key": key}
}

// declare makes the topology, and returns the queues to capture.
func (p *plan) declare(ch *amqp.Channel) (captured []string, err error) {
	queue := func(name string, arguments amqp.Table, exchange, key string) {
		if err == nil {
			_, err = ch.QueueDeclare(name, true, false, false, false, arguments)
		}
		if err == nil && exchange != "" {
			err = ch.QueueBind(name, key, exchange, false, nil)
		}
	}
	for _, s := range p.Services {
		first, arguments := s.errorQueue(), amqp.Table{}
		switch s.Layout {
		case twice:
			queue(s.Queue+".audit.dlq", nil, "amq.direct", first)
			captured = append(captured, s.Queue+".audit.dlq")
		case expiring, overflows:
			arguments = deadLettersTo("", s.Queue+".parked")
			arguments[map[layout]string{expiring: "x-message-ttl", overflows: "x-max-length"}[s.Layout]] = 1
			queue(s.Queue+".parked", nil, "", "")
			captured = append(captured, s.Queue+".parked")
		case own, shared:
		}
		if queue(first, arguments, "amq.direct", first); s.Layout != expiring && !slices.Contains(captured, first) {
			captured = append(captured, first)
		}

		work := amqp.Table{}
		if s.Retry == brokerLoop {
			work = deadLettersTo("", s.delayQueue(1))
		} else if s.deadLetters() {
			work = deadLettersTo("amq.direct", first)
		}
		if s.Retry == deliveryLimit {
			work["x-queue-type"], work["x-delivery-limit"] = "quorum", s.Tries-1
		}
		if s.Limit > 0 {
			work["x-max-length"] = s.Limit
		}
		if s.Queue == "receipts" {
			queue(s.Queue, work, "", "")
		} else {
			queue(s.Queue, work, "amq.topic", "order.#")
		}
		for tier := 1; tier <= s.Tiers && (s.Retry == republish || s.Retry == brokerLoop); tier++ {
			delay := deadLettersTo("", s.Queue)
			delay["x-message-ttl"] = 10 * tier
			queue(s.delayQueue(tier), delay, "", "")
		}
	}
	return captured, err
}

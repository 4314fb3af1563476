package format_test

import (
	"encoding/json"

	"github.com/tracker/tracker/internal/format"
	"github.com/tracker/tracker/internal/wire"
)

// sample is a letter written for these tests, from the framework's documented format.
type sample struct {
	name                  string
	source, exchange, key string
	headers               string
	// want is format|queue|exchange|key|reason|marks, and replayed the headers that a replay carries.
	want, replayed string
}

func table(text string) wire.Table {
	var t wire.Table
	if err := json.Unmarshal([]byte(text), &t); err != nil {
		panic(err)
	}
	return t
}

func (s sample) letter() format.Letter {
	return format.Letter{Source: s.source, Exchange: s.exchange, RoutingKey: s.key,
		Properties: wire.Properties{Headers: table(s.headers)}, Body: []byte("body")}
}

func death(queue, reason, exchange, key string) string {
	return `{"count":1,"queue":"` + queue + `","reason":"` + reason + `","exchange":"` + exchange + `","routing-keys":["` + key + `","audit"]}`
}

func samples() []sample {
	rejected := death("work", "rejected", "orders", "order.created")
	waited := death("wait", "expired", "retry", "work")
	const unknown = "x-death||dlx|dead|no cause given|"
	return []sample{
		{"no marks", "dlq", "", "dlq", `{"a":1}`, "|||dlq|no cause given|", `{"a":1}`},
		{"rejected", "dlq", "dlx", "dead",
			`{"a":1,"x-death":[` + rejected + `],"x-first-death-queue":"work","x-last-death-reason":"rejected","x-delivery-count":2,"CC":["audit"],"x-delay":-5,"attempts":2}`,
			"x-death|work|orders|order.created|rejected|rejection", `{"a":1,"attempts":2}`},
		{"parked after a retry queue", "dlq", "dlx", "dead", `{"x-death":[` + waited + `,` + rejected + `]}`,
			"x-death|work|orders|order.created|rejected|rejection", `{}`},
		{"delayed, then rejected", "dlq", "dlx", "dead", `{"x-death":[` + rejected + `,` + waited + `]}`,
			"x-death|work|orders|order.created|rejected|rejection", `{}`},
		{"delayed, then expired", "dlq", "dlx", "dead", `{"x-death":[` + death("work", "expired", "orders", "k") + `,` + waited + `]}`,
			"x-death||orders|k|expired in work|", `{}`},
		{"retried, then expired", "dlq", "dlx", "dead", `{"x-death":[` + death("work", "expired", "", "work") + `,` + waited + `,` + rejected + `]}`,
			"x-death|work|orders|order.created|expired|", `{}`},
		{"rejected, then overflowed elsewhere", "dlq", "dlx", "dead", `{"x-death":[` + death("slow", "maxlen", "b", "k") + `,` + rejected + `]}`,
			"x-death|work|orders|order.created|rejected|rejection", `{}`},
		{"delivery limit", "dlq", "dlx", "dead", `{"x-death":[` + death("work", "delivery_limit", "", "work") + `]}`,
			"x-death|work||work|delivery_limit|", `{}`},
		{"went round the captured queue", "dlq", "dlx", "dead", `{"x-death":[` + death("dlq", "rejected", "dlx", "dead") + `,` + rejected + `]}`,
			"x-death|work|orders|order.created|rejected|rejection", `{}`},
		{"x-death as text", "dlq", "dlx", "dead", `{"x-death":"[{queue=work}]"}`, unknown, `{}`},
		{"x-death empty", "dlq", "dlx", "dead", `{"x-death":[]}`, unknown, `{}`},
		{"x-death with a damaged newest entry", "dlq", "dlx", "dead", `{"x-death":[7,` + rejected + `]}`, unknown, `{}`},
		{"count as text, keys as text", "dlq", "dlx", "dead", `{"x-death":[{"count":"1","queue":"work","reason":"rejected","exchange":"orders","routing-keys":"k"}]}`,
			"x-death|work|dlx|dead|rejected|rejection", `{}`},
		{"Spring AMQP", "errors", "err", "error.k",
			`{"__TypeId__":"Order","x-exception-message":"no stock","x-exception-stacktrace":"a.ListenerFailed: x\n\tat a\nCaused by: b.StockException: no stock\n","x-original-exchange":"orders","x-original-routingKey":"k","retry-count":3,"x-death":[` + rejected + `]}`,
			"Spring AMQP||orders|k|b.StockException: no stock|gave up", `{"__TypeId__":"Order"}`},
		{"Spring AMQP by the default exchange", "errors", "err", "error.work",
			`{"x-exception-message":"no stock","x-original-exchange":"","x-original-routingKey":"work"}`,
			"Spring AMQP|work||work|no stock|gave up", `{}`},
		{"Spring Cloud Stream partition", "orders.billing.dlq", "DLX", "orders.billing-2",
			`{"x-exception-message":"no stock","x-original-exchange":"orders","x-original-routingKey":"orders-2"}`,
			"Spring Cloud Stream|orders.billing-2|orders|orders-2|no stock|gave up", `{}`},
		{"Spring Cloud Stream with a key of its own", "orders.billing.dlq", "DLX", "failed",
			`{"x-exception-message":"no stock","x-original-exchange":"orders","x-original-routingKey":"k"}`,
			"Spring AMQP||orders|k|no stock|gave up", `{}`},
		{"MassTransit fault", "shared_error", "shared_error", "k",
			`{"MT-Reason":"fault","MT-Fault-ExceptionType":"System.TimeoutException","MT-Fault-Message":"slow","MT-Fault-InputAddress":"rabbitmq://broker/shop/submit-order?bind=true","MT-Fault-Address":"a","MT-Host-Info":"i","MT-Host-MachineName":"m","MT-Redelivery-Count":2}`,
			"MassTransit|submit-order|submit-order|k|System.TimeoutException: slow|gave up", `{"MT-Fault-Address":"a","MT-Host-Info":"i"}`},
		{"MassTransit skipped, as published", "", "submit-order_skipped", "", `{"MT-Reason":"dead-letter"}`,
			"MassTransit|submit-order|submit-order||skipped: no consumer takes this type of message|gave up", `{}`},
		{"NServiceBus", "error", "error", "",
			`{"NServiceBus.MessageId":"m","NServiceBus.FailedQ":"Sales","NServiceBus.ExceptionInfo.ExceptionType":"E","NServiceBus.ExceptionInfo.Message":"bad","NServiceBus.Retries":"3","NServiceBus.Retries.Timestamp":"t","NServiceBus.TimeOfFailure":"t"}`,
			"NServiceBus|Sales||Sales|E: bad|gave up", `{"NServiceBus.MessageId":"m"}`},
		{"Rebus", "error", "RebusDirect", "error",
			`{"rbs2-msg-id":"m","rbs2-source-queue":"sales","rbs2-error-details":"5 unhandled exceptions: 1/2/2027 3:04:05 AM +00:00: System.Exception: bad\r\n at X","rbs2-delivery-count":"5"}`,
			"Rebus|sales||sales|System.Exception: bad|gave up", `{"rbs2-msg-id":"m"}`},
		{"Rebus with an exchange in its address", "error", "RebusDirect", "error", `{"rbs2-source-queue":"sales@Shop","rbs2-error-details":"bad"}`,
			"Rebus||Shop|sales|bad|gave up", `{}`},
		{"Wolverine native", "wolverine-dead-letter-queue", "dlx", "dead", `{"accepted-content-types":"application/json","attempts":"3","x-death":[` + rejected + `]}`,
			"Wolverine|work|orders|order.created|rejected|rejection", `{"accepted-content-types":"application/json"}`},
		{"Wolverine interop", "wolverine-dead-letter-queue", "dlx", "dead",
			`{"exception-type":"E","exception-message":"bad","exception-stack":"s","failed-at":"1","attempts":"3","original-destination":"rabbitmq://queue/Sales"}`,
			"Wolverine|Sales||Sales|E: bad|gave up", `{}`},
		{"Celery", "dlq", "dlx", "dead", `{"lang":"py","task":"t","id":"1","retries":3,"eta":null,"expires":"2020-01-02T03:04:05.1+00:00","x-death":[` + rejected + `]}`,
			"Celery|work|orders|order.created|rejected|rejection", `{"lang":"py","task":"t","id":"1","retries":0,"eta":null,"expires":null}`},
		{"Celery before its deadline", "dlq", "dlx", "dead", `{"lang":"py","task":"t","id":"1","expires":"2999-01-02T03:04:05"}`,
			"Celery||dlx|dead|no cause given|", `{"lang":"py","task":"t","id":"1","expires":"2999-01-02T03:04:05"}`},
		{"a task header that is not Celery's", "dlq", "", "dlq", `{"task":"t","retries":3}`, "|||dlq|no cause given|", `{"task":"t","retries":3}`},
		{"Rascal", "dlq", "dlx", "dead",
			`{"rascal":{"originalQueue":"work","originalExchange":"orders","originalRoutingKey":"k","recovery":{"work":{"immediateNack":true}},"error":{"message":"bad","code":"E_BAD"}},"x-death":[` + death("work", "rejected", "", "work") + `]}`,
			"Rascal|work|orders|k|E_BAD: bad|rejection", `{"rascal":{"originalQueue":"work","originalExchange":"orders","originalRoutingKey":"k"}}`},
		{"Rascal and x-death disagree", "dlq", "dlx", "dead", `{"rascal":{"originalQueue":"other"},"x-death":[` + rejected + `]}`,
			"Rascal||orders|order.created|rejected|", `{"rascal":{"originalQueue":"other"}}`},
		{"Watermill", "poison", "", "poison",
			`{"_watermill_message_uuid":"u","reason_poisoned":"bad","topic_poisoned":"orders","handler_poisoned":"bill","subscriber_poisoned":"amqp.Subscriber"}`,
			"Watermill|||poison|bill on topic orders: bad|gave up", `{"_watermill_message_uuid":"u"}`},
	}
}

const easyNetQSample = `{"RoutingKey":"k","Exchange":"orders","Queue":"work","Exception":"System.Exception: bad\r\n   at X",
"Message":"{\"id\":7}","DateTime":"2027-01-02T03:04:05Z","BasicProperties":{"Type":"Shop.Order, Shop","CorrelationId":"c",
"DeliveryMode":2,"Expiration":"1.00:00:01.5","Headers":{"tenant":{"Type":14,"Value":"YWNtZQ=="},"n":{"Type":5,"Value":-3},
"at":{"Type":12,"Value":1700000000},"none":{"Type":1,"Value":null},"raw":{"Type":17,"Value":"/w=="},"price":{"Type":11,"Value":12.5},
"list":{"Type":15,"Value":[{"Type":2,"Value":true}]},"map":{"Type":16,"Value":{"k":{"Type":8,"Value":1}}},
"old":{"$type":"System.Byte[], mscorlib","$value":"YQ=="},"plain":"text","x-death":{"Type":15,"Value":[]},
"x-tracker-id":{"Type":13,"Value":"06J0000000000000000000000W"}}}}`

func easyNetQLetter(body string) format.Letter {
	return format.Letter{Source: "EasyNetQ_Default_Error_Queue", Exchange: "ErrorExchange_k", RoutingKey: "k",
		Properties: wire.Properties{Type: "EasyNetQ.SystemMessages.Error, EasyNetQ"}, Body: []byte(body)}
}

package checkup

// Advice explains a check.
type Advice struct {
	Grade Grade
	// Counts is the noun for what a finding's count is of.
	Title, Counts, Risk, Fix string
}

// Advice says what the check means, and what to do about it. Code is between backticks.
func (c Check) Advice() Advice {
	switch c {
	case NoConfirms:
		return Advice{GradeLoses, "No publisher confirms", "message",
			"The publisher never learns of a message that the broker did not take.",
			"Put the channel in confirm mode (`confirm.select`), and publish again whatever is nacked or goes unanswered."}
	case Transactions:
		return Advice{GradeAdvice, "Transactions where confirms would do", "message",
			"These transactions only publish, and each commit stalls the channel until the broker answers.",
			"Use `confirm.select` in place of `tx.select`. Confirms are as safe, and many can be under way at once."}
	case Unroutable:
		return Advice{GradeLoses, "Unroutable messages", "message",
			"They matched no queue, so the broker kept no copy.",
			"Correct the routing key or add the binding. To catch unroutable messages, give the exchange an `alternate-exchange`, or publish with `mandatory` and handle returns."}
	case FailedPublishes:
		return Advice{GradeLoses, "Failed publishes", "message",
			"The broker refused them, or never answered.",
			"An example gives the reason: often a mistyped exchange, a missing permission, a full queue, or a channel closed before its confirms came."}
	case Transient:
		return Advice{GradeLoses, "Transient messages", "message",
			"A classic queue drops them when the broker restarts, even if it is durable and they were confirmed.",
			"Publish with `delivery_mode` 2 (persistent)."}
	case NoMessageID:
		return Advice{GradeAdvice, "No message id", "message",
			"Consumers cannot recognise a duplicate, and nobody can look the message up by its own id.",
			"Set `message_id` to a value that stays the same when the publisher tries again."}
	case NonDurable:
		return Advice{GradeLoses, "Not durable", "message",
			"A broker restart deletes it with its bindings, and a queue with its messages.",
			"Declare it with `durable` set. That cannot be changed in place: move the traffic to a new one, or delete it while it is idle."}
	case OneReplica:
		return Advice{GradeAdvice, "One replica", "message",
			"The queue is unavailable while its node is down, and is lost with that node's disk.",
			"On a cluster of three or more, declare it with `x-queue-type` set to `quorum`. Grow a quorum queue with `rabbitmq-queues add_member`."}
	case NoDeadLetters:
		return Advice{GradeLoses, "No dead-letter exchange", "message",
			"The broker discards whatever is rejected, expires or overflows here.",
			"Set a policy with `dead-letter-exchange`, bind a queue to that exchange, and have Tracker capture it."}
	case AutoAck:
		return Advice{GradeLoses, "Auto-ack", "message",
			"The broker forgets each message as it sends it, so a consumer that fails takes them with it.",
			"Consume with manual acks, and ack once the work is done."}
	case UnlimitedPrefetch:
		return Advice{GradeRepeats, "Unlimited prefetch", "message",
			"One consumer takes the whole backlog into memory while others idle, and all of it is redelivered if it stops.",
			"Call `basic.qos` before consuming. A prefetch of 20 for each handler is a sound start."}
	case PrefetchOfOne:
		return Advice{GradeAdvice, "Prefetch of 1 on a busy queue", "message",
			"The consumer waits for a round trip to the broker after every message.",
			"Raise the prefetch to 20 or more. One handler still takes them in order."}
	case RequeueLoop:
		return Advice{GradeRepeats, "Requeue loop", "message",
			"A requeued message comes straight back, and crowds out the rest.",
			"Reject with `requeue` off, into a dead-letter exchange, or set a `delivery-limit` on a quorum queue. From RabbitMQ 4.3 that limit counts a `basic.reject`, and no longer a `basic.nack`."}
	case DoubleAck:
		return Advice{GradeRepeats, "Double ack", "time",
			"The broker closes a channel that answers an unknown delivery tag, and redelivers all that it held.",
			"Answer each delivery once, on the channel that it came on, and never with auto-ack on."}
	default:
		return Advice{GradeRepeats, "Duplicates consumed", "message",
			"The same message was consumed more than once in this queue.",
			"Make the handler idempotent: store each `message_id` with its effects, and skip those that are stored."}
	}
}

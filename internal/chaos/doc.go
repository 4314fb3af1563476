// Package chaos is the fault test. It loads the real binary through every way in, breaks it and
// its surroundings, and then accounts for each message. docs/reliability.md has the results.
//
// # The load
//
//   - A client posts batches of 50 to the API.
//   - A client publishes through the wire tap with up to 500 unconfirmed, and another consumes two thirds of the tracked messages.
//   - A third publisher goes straight to the broker. Consumers reject 40% of its messages and 3% of the rest, which capture takes.
//   - A program with the Go consumer and a ledger of its own consumes half of the direct messages. Its queue has no
//     dead-letter exchange, so that ledger has the only copy of each failure.
//   - A rejected message is accepted only when it comes as a replay. An operator replays what is dead twice a second.
//   - Retention runs, and the 40 oldest messages are failures that nobody replays. They must outlast their neighbours.
//   - An admin erases three finished messages a second.
//   - Backups are taken and restored, and must hold every recent message that the API had accepted.
//
// Bodies are up to 400 bytes, and one in 4,000 is 300 KB. All queues are quorum queues with at-least-once dead-lettering,
// so that the broker drops nothing by design. Publishers never retry, so no duplicate is theirs. The broker's faults and
// the others run as two series at once.
//
// On PostgreSQL there are three of each client of the API and the wire tap, and each connects to any node. An API call
// with no answer in 2 seconds is repeated under its idempotency key. The server's default is synchronous_commit = off.
// Triggers catch a commit by a removed node or a deposed leader, and a relay to the broker catches what one sends.
//
// # What fails the test
//
//   - A message is lost if it was accepted, confirmed or delivered and never processed, or is a failure that retention took.
//   - It is invented if it was delivered or recorded, though it was refused or never sent.
//   - It is altered if its queue, body, routing key, content type, delivery mode, a typed header or its tracker id differs.
//   - It is wrong or missing if it has no record, is still held, keeps an erased body, or has a state that is not what happened.
//
// A missing record or an old state is excused if the client published or answered during a recorded gap, or the second before.
// No gap excuses a held message, or a state of confirmed or consumed for one that no consumer got. A message that was in its
// queue twice, and rejected twice, may be recorded as two.
//
// # Running it
//
// The seed fixes each message's content, and the order and length of the faults. It cannot fix timing. The long run on
// SQLite fills a real tmpfs, for which it needs unshare and user namespaces. These commands make a smaller run, and one
// that must fail because Tracker is built without a check:
//
//	make chaos SEED=7 CHAOSFLAGS='-faults 60 -messages 100000'
//	go test ./internal/chaos -run OnPostgres -v -args -without epoch -faults 30
package chaos

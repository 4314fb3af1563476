// Package testkit gives tests real things to run against: a vhost of their own
// on a private RabbitMQ node, a node to crash, a network to cut, and the tracker
// binary. Helpers fail the test rather than skip it, wait on conditions, and
// clean up when the test ends.
//
// Each package calls [Main], which provides the broker and checks for leaked goroutines. Then a test can:
//
//   - get an empty vhost from [NewVHost], or an empty PostgreSQL database from [NewDatabase];
//   - cut connections or hold back confirms with [NewRelay], which starts at once;
//   - crash a broker or raise its alarms with [PrivateNode], which takes seconds to start;
//   - run and kill the real binary with [BuildTracker] and [StartProcess], and call its API with a [Caller];
//   - search a long transcript with [Excerpts], since regular expressions are very slow under the race detector.
//
// Package rig runs a ledger with its publisher, replays and wire tap, and package browser drives a page.
// Package postgresnode can crash PostgreSQL, promote a standby and go through PgBouncer.
//
// These variables steer the tests:
//
//	TRACKER_RABBITMQ_PREFIX   the RabbitMQ install for private nodes, such as a conda-forge environment
//	TRACKER_POSTGRES_PREFIX   the same for PostgreSQL: the folder that holds bin/initdb
//	TRACKER_TEST_CHROMIUM     the browser; by default chromium-headless-shell, or else Chromium or Chrome
//	TRACKER_TEST_SCREENSHOTS  the absolute path of a folder in which to keep screenshots
//	TRACKER_TEST_SEEDS        how many seeds the random tests of the publisher, the wire tap and package scenario run
//	TRACKER_TEST_DEAD         how many dead messages the pages' test ThreeInTheMorning has, such as 100000
//	RAPID_SEED                the seed of the property tests; make sets 1, and 0 draws new cases
//
// scripts/with-broker puts the shared nodes' URLs in TRACKER_TEST_BROKER, TRACKER_TEST_MANAGEMENT and TRACKER_TEST_POSTGRES.
package testkit

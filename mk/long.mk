# Tests that are too slow or large for CI.

.PHONY: test-capture-long test-postgres-long test-pgbouncer test-postgres-owner test-tap-long test-web-long test-watch-long test-fan-out

# Adds the tests that kill a broker or move 100 MB.
test-capture-long:
	$(MAKE) test PACKAGES=./internal/capture TESTFLAGS='-tags long $(TESTFLAGS)'

# Without -race, under which two million deliveries take too long.
test-tap-long:
	@scripts/need rabbitmq
	go test -tags long -count=1 -v -run 'BacklogOfMillions|TenRollingRestarts' ./internal/tap/wiretap

# Adds the test that opens as many websockets as the dashboard allows.
test-web-long:
	$(MAKE) test PACKAGES=./web TESTFLAGS='-tags long $(TESTFLAGS)'

# Breaks things in every way, alone and in pairs, with restarts in the middle.
test-watch-long:
	@scripts/need rabbitmq
	go test -tags long -count=1 -timeout 30m -v -run EveryFaultAloneAndInPairs ./cmd/tracker

# Adds the tests of a standby's promotion and of PgBouncer.
test-postgres-long:
	@scripts/need pgbouncer
	$(MAKE) test PACKAGES=./internal/postgresnode TESTFLAGS='-tags long $(TESTFLAGS)'

# The ledger's tests through PgBouncer in transaction mode.
test-pgbouncer:
	@scripts/need pgbouncer
	TRACKER_TEST_POSTGRES_WAY=pgbouncer $(MAKE) test LEDGER=postgres PACKAGES=./internal/ledger

# The same as a user who owns the database, and is no superuser.
test-postgres-owner:
	TRACKER_TEST_POSTGRES_WAY=owner $(MAKE) test LEDGER=postgres PACKAGES=./internal/ledger

# Checks that 10,240 messages, each consumed by 500 queues, take at most 256 MB.
test-fan-out:
	go test -tags long -count=1 -timeout 30m -run WideFanOut ./cmd/tracker

# docs/development.md describes these targets.

PACKAGES ?= ./...
TESTFLAGS ?=
RABBITMQ ?=
POSTGRES ?=
# LEDGER=postgres puts the tests' ledgers there. Otherwise only these packages run a second time, on PostgreSQL.
LEDGER ?=
ALSO_ON_POSTGRES = $(if $(LEDGER),,$(filter ./internal/ledger,$(PACKAGES:./...=./internal/ledger)))
GO_TEST = go test -vet=off -count=1 $(TESTFLAGS)

# SQLite and the compressors run four times slower when instrumented, and their races are not ours to find.
# Add no package that uses sync.Map: the whole binary would share its blind copy, and report false races.
UNINSTRUMENTED = modernc.org/sqlite/lib modernc.org/libc modernc.org/memory github.com/klauspost/compress/... github.com/minio/minlz/...
RACE = GOFLAGS="$$(go env GOFLAGS) -race $(foreach package,$(UNINSTRUMENTED),-gcflags=$(package)=-race=false)"

# Property tests draw the same cases each time. RAPID_SEED=0 draws new ones.
export RAPID_SEED ?= 1

# A program with the race detector otherwise lingers for a second as it ends.
export GORACE ?= atexit_sleep_ms=0

.PHONY: build demo test lint generate interop
.NOTPARALLEL:

build:
	CGO_ENABLED=0 go build -o bin/tracker ./cmd/tracker

demo: build
	@exec scripts/demo bin/tracker demo

# -count=1, because Go's test cache cannot see the broker or the built binary.
test: export TESTS = TRACKER_TEST_LEDGER=$(LEDGER) $(GO_TEST) $(PACKAGES) $(if $(ALSO_ON_POSTGRES),&& TRACKER_TEST_LEDGER=postgres $(GO_TEST) $(ALSO_ON_POSTGRES))
test:
	@scripts/need chromium $(if $(RABBITMQ),,rabbitmq) $(if $(POSTGRES),,postgresql)
	$(RACE) go build -o bin/with-broker ./scripts/with-broker
	$(if $(RABBITMQ),TRACKER_RABBITMQ_PREFIX=$$(scripts/tool rabbitmq-$(RABBITMQ)) && export TRACKER_RABBITMQ_PREFIX &&) \
	$(if $(POSTGRES),TRACKER_POSTGRES_PREFIX=$$(scripts/tool postgresql-$(POSTGRES)) && export TRACKER_POSTGRES_PREFIX &&) \
	$(RACE) exec bin/with-broker -- $(SHELL) -c "$$TESTS"

# RACE here too, so that lint and test share one compilation of every dependency.
lint:
	@unformatted=$$(gofmt -l .) && test -z "$$unformatted" || { echo "Run gofmt -w on: $$unformatted"; exit 1; }
	scripts/tool templ generate -check
	$(RACE) go vet -tags interop,long $(PACKAGES)
	$(RACE) scripts/tool golangci-lint run $(PACKAGES)
	scripts/tool tsc --project tsconfig.json
	$(MAKE) lint-bench

generate:
	scripts/tool templ generate

# Other people's clients and frameworks, installed on first use. Too slow for CI.
interop:
	@scripts/need alertmanager
	$(MAKE) test PACKAGES="$$(grep -rl --include='*_test.go' '^//go:build interop' . | xargs -n1 dirname | sort -u | xargs)" \
		TESTFLAGS='-tags interop -timeout 30m $(TESTFLAGS)'

include $(wildcard mk/*.mk)

# docs/performance.md describes these targets.

ONLY ?=
SCALE ?= 1
ROUNDS ?= 3
PROFILE ?=
LEDGERS ?=

.PHONY: bench lint-bench

bench: build
	@scripts/need haproxy postgresql
	CGO_ENABLED=0 go build -C bench -o ../bin/bench .
	@TRACKER_RABBITMQ_PREFIX=$${TRACKER_RABBITMQ_PREFIX:-$$(scripts/tool rabbitmq-4.2)} && export TRACKER_RABBITMQ_PREFIX && \
	PATH=$$PATH:/usr/sbin exec bin/bench -tracker bin/tracker -only '$(ONLY)' -scale '$(SCALE)' -rounds '$(ROUNDS)' -profile '$(PROFILE)' -ledgers '$(LEDGERS)'

# RACE, to share the compilation of everything but the peers with lint and test. golangci-lint includes go vet.
lint-bench:
	cd bench && $(RACE) ../scripts/tool golangci-lint run ./...

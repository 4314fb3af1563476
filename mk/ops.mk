# docs/deployment.md describes dist, and docs/reliability.md describes chaos.

TARGETS ?=
SEED ?= 1
CHAOSFLAGS ?=

.PHONY: dist chaos

dist:
	scripts/dist $(TARGETS)

# The namespace lets the test mount a disk of its own to fill, with no privilege. Linux only.
chaos:
	@scripts/need $(if $(RABBITMQ),,rabbitmq)
	$(if $(RABBITMQ),TRACKER_RABBITMQ_PREFIX=$$(scripts/tool rabbitmq-$(RABBITMQ)) && export TRACKER_RABBITMQ_PREFIX &&) \
	exec go test -exec 'unshare --map-root-user --mount' -count=1 -v -timeout 60m ./internal/chaos \
		-args -seed $(SEED) -nodes 3 -faults 200 -messages 1000000 -rate 6000 -calm 5s -limit 40m -mount $(CHAOSFLAGS)

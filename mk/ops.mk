# docs/deployment.md describes dist, and docs/reliability.md describes the others.

TARGETS ?=
SEED ?= 1
CHAOSFLAGS ?=

.PHONY: dist chaos power-loss

dist:
	scripts/dist $(TARGETS)

# The namespace lets the test mount a disk of its own to fill, with no privilege. Linux only.
chaos:
	@scripts/need $(if $(RABBITMQ),,rabbitmq)
	$(if $(RABBITMQ),TRACKER_RABBITMQ_PREFIX=$$(scripts/tool rabbitmq-$(RABBITMQ)) && export TRACKER_RABBITMQ_PREFIX &&) \
	exec go test -exec 'unshare --map-root-user --mount' -count=1 -v -timeout 60m ./internal/chaos \
		-args -seed $(SEED) -nodes 3 -faults 200 -messages 1000000 -rate 6000 -calm 5s -limit 40m -retain 2m -mount $(CHAOSFLAGS)

# Only root may attach a loop device. The second run never syncs, and passes only if it loses messages.
power-loss:
	@scripts/need rabbitmq
	go test -exec 'unshare --mount' -count=1 -v -timeout 30m ./internal/chaos -args -seed $(SEED) -power -faults 20 $(CHAOSFLAGS)
	go test -exec 'unshare --mount' -count=1 -v -timeout 30m ./internal/chaos -args -seed $(SEED) -power -unsynced

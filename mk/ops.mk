# docs/deployment.md describes dist, and docs/reliability.md describes the others.

TARGETS ?=
SEED ?= 1
CHAOSFLAGS ?=

.PHONY: dist chaos power-loss

dist:
	scripts/dist $(TARGETS)

# The namespace lets the test mount a disk of its own to fill, with no privilege. Linux only.
CHAOS_SQLITE = -run OnSQLite -exec 'unshare --map-root-user --mount' -args -mount -rate 6000 -calm 5s
# Two cores cannot carry more beside three nodes, three brokers and a database.
CHAOS_POSTGRES = -run OnPostgres -args -skew 2s -rate 1500 -calm 2s
chaos:
	@scripts/need $(if $(RABBITMQ),,rabbitmq) $(if $(LEDGER),$(if $(POSTGRES),,postgresql))
	$(if $(POSTGRES),TRACKER_POSTGRES_PREFIX=$$(scripts/tool postgresql-$(POSTGRES)) && export TRACKER_POSTGRES_PREFIX &&) \
	$(if $(RABBITMQ),TRACKER_RABBITMQ_PREFIX=$$(scripts/tool rabbitmq-$(RABBITMQ)) && export TRACKER_RABBITMQ_PREFIX &&) \
	exec go test -count=1 -v -timeout 60m ./internal/chaos $(if $(LEDGER),$(CHAOS_POSTGRES),$(CHAOS_SQLITE)) \
		-seed $(SEED) -nodes 3 -faults 200 -messages 1000000 -limit 40m -retain 2m $(CHAOSFLAGS)

# Only root may attach a loop device. The second run never syncs, and passes only if it loses messages.
power-loss:
	@scripts/need rabbitmq
	go test -exec 'unshare --mount' -count=1 -v -timeout 30m ./internal/chaos -run OnSQLite -args -seed $(SEED) -power -faults 20 $(CHAOSFLAGS)
	go test -exec 'unshare --mount' -count=1 -v -timeout 30m ./internal/chaos -run OnSQLite -args -seed $(SEED) -power -unsynced

.PHONY: test-tap-long

# Without -race, under which two million deliveries take too long.
test-tap-long:
	@scripts/need rabbitmq
	go test -tags long -count=1 -v -run BacklogOfMillions ./internal/tap/proxy

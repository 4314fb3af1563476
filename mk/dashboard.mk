.PHONY: accessibility screen-speed

# Every page, in both themes and sizes, under axe-core.
accessibility:
	TRACKER_TEST_AXE=$$(scripts/tool axe-core) $(MAKE) test PACKAGES=./web/pages TESTFLAGS='-run "EveryPage|WhatIsStuck" -timeout 30m'

# Without -race, because it measures.
screen-speed:
	@scripts/need chromium rabbitmq
	go run ./scripts/with-broker -postgres '' -- go test -tags long -count=1 -v -run ScreenSpeed ./web/pages

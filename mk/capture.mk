.PHONY: test-capture-long

# Adds the tests that kill a broker or move 100 MB.
test-capture-long:
	$(MAKE) test PACKAGES=./internal/capture TESTFLAGS='-tags long $(TESTFLAGS)'

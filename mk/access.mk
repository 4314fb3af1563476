.PHONY: test-web-long

# Adds the test that opens as many websockets as the dashboard allows.
test-web-long:
	$(MAKE) test PACKAGES=./web TESTFLAGS='-tags long $(TESTFLAGS)'

# promtool comes with Prometheus; on Debian, in the prometheus package.
PROMTOOL ?= promtool

.PHONY: rules
rules:
	$(PROMTOOL) check rules deploy/prometheus/recording.yml deploy/prometheus/alerts.yml
	$(PROMTOOL) test rules deploy/prometheus/rules_test.yml

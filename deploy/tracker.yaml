# An example for `tracker serve --config tracker.yaml`. docs/configuration.md describes the file.
# Check it with `tracker doctor --config tracker.yaml`.

# Each flag of `tracker serve --help` is a key. Changing one needs a restart.
name: production
data: /var/lib/tracker
amqp-file: amqp-url # holds amqp://USER:PASSWORD@HOST/; a relative path starts from this file's folder
management: http://127.0.0.1:15672

listen: 127.0.0.1:8080
# public-url: https://tracker.example.com
tap: 127.0.0.1:5673

# Put patterns in quotes: to YAML, a leading * or ! means something else.
capture:
  - '*.dlq?vhost=*'
  - '!scratch.*'
no-content: ['cards.*'] # exchanges whose messages are recorded without their bodies

retain: 7d
max-size: 10GiB
# backup-dir: /mnt/backups/tracker

alert: ['dead-count=10:500']
# webhook-file: webhook-url

# SIGHUP reloads what follows.

# Exchanges and queues whose traffic the wire tap forwards untouched, and does not record. These are Celery's own.
ignore: [celeryev, celery.pidbox, reply.celery.pidbox]

# Business ids, so that a search for order:1234 is instant and shows that order across services.
# keys:
#   order: [body.orderId, header.order-id]

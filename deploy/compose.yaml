# Tracker beside one RabbitMQ node. docs/deployment.md describes it.
#
#   echo "RABBITMQ_PASSWORD=$(openssl rand -hex 16)" > deploy/.env
#   docker compose -f deploy/compose.yaml up -d
#   docker compose -f deploy/compose.yaml exec tracker tracker sign-in YOUR-NAME
name: tracker

services:
  rabbitmq:
    image: rabbitmq:4.2-management
    # RabbitMQ files its data under the host name, so a changing one would start it empty.
    hostname: rabbitmq
    environment:
      RABBITMQ_DEFAULT_USER: tracker
      RABBITMQ_DEFAULT_PASS: ${RABBITMQ_PASSWORD:?put RABBITMQ_PASSWORD in deploy/.env, as letters and digits}
    volumes:
      - rabbitmq:/var/lib/rabbitmq
      - ./rabbitmq.conf:/etc/rabbitmq/conf.d/20-tracker.conf:ro
    ports:
      - 127.0.0.1:5672:5672
      - 127.0.0.1:15672:15672
    mem_limit: 2g
    restart: unless-stopped

  tracker:
    build: ..
    image: tracker
    # Tracker needs no healthy broker to start, and shows its history without one.
    depends_on: [rabbitmq]
    environment:
      TRACKER_AMQP: amqp://tracker:${RABBITMQ_PASSWORD}@rabbitmq:5672/
      TRACKER_MANAGEMENT: http://rabbitmq:15672
      TRACKER_TAP: 0.0.0.0:5673
      # The name under which other containers reach the API.
      TRACKER_HOST: tracker
      # Capture empties the queues that it is given.
      # TRACKER_CAPTURE: orders.dlq
    volumes:
      - tracker:/data
    ports:
      - 127.0.0.1:8080:8080
      - 127.0.0.1:5673:5673
    read_only: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    stop_grace_period: 35s
    restart: unless-stopped

volumes:
  rabbitmq:
  tracker:

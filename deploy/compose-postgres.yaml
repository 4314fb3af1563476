# Three Tracker nodes that share one ledger in PostgreSQL, beside one RabbitMQ node. docs/deployment.md describes it.
#
#   printf '%s_PASSWORD=%s\n' RABBITMQ "$(openssl rand -hex 16)" POSTGRES "$(openssl rand -hex 16)" > deploy/.env
#   docker compose -f deploy/compose-postgres.yaml up -d --build
#   docker compose -f deploy/compose-postgres.yaml exec tracker-1 tracker sign-in YOUR-NAME --url http://127.0.0.1:8080
name: tracker-postgres

x-settings: &settings
  TRACKER_AMQP: amqp://tracker:${RABBITMQ_PASSWORD}@rabbitmq:5672/
  TRACKER_LEDGER: postgres://tracker:${POSTGRES_PASSWORD}@postgres:5432/tracker?sslmode=disable
  TRACKER_MANAGEMENT: http://rabbitmq:15672
  TRACKER_TAP: 0.0.0.0:5673
  TRACKER_HOST: tracker
  # Capture empties the queues that it is given.
  # TRACKER_CAPTURE: orders.dlq

x-node: &node
  build: ..
  depends_on:
    postgres: { condition: service_healthy }
    rabbitmq: { condition: service_started }
  networks:
    # To other containers, the name tracker leads to every node that is running.
    default: { aliases: [tracker] }
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  stop_grace_period: 35s
  restart: unless-stopped

services:
  rabbitmq:
    extends: { file: compose.yaml, service: rabbitmq }

  postgres:
    image: postgres:18
    environment:
      POSTGRES_USER: tracker
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?put POSTGRES_PASSWORD in deploy/.env, as letters and digits}
    volumes:
      - postgres:/var/lib/postgresql
    shm_size: 256m
    healthcheck:
      # Over TCP, because the server that first makes the database listens only on a socket.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=tracker]
      interval: 2s
      retries: 60
    restart: unless-stopped

  tracker-1:
    <<: *node
    environment: { <<: *settings, TRACKER_NODE: tracker-1 }
    ports: ["127.0.0.1:8080:8080", "127.0.0.1:5673:5673"]

  tracker-2:
    <<: *node
    environment: { <<: *settings, TRACKER_NODE: tracker-2 }
    ports: ["127.0.0.1:8081:8080", "127.0.0.1:5674:5673"]

  tracker-3:
    <<: *node
    environment: { <<: *settings, TRACKER_NODE: tracker-3 }
    ports: ["127.0.0.1:8082:8080", "127.0.0.1:5675:5673"]

volumes:
  rabbitmq:
  postgres:

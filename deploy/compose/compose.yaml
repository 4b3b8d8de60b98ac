# The orders contract at work on one machine. docs/deploy.md has the commands.
name: contract-gateway

x-gateway-image: &gateway-image
  build:
    context: ../..
    dockerfile: deploy/Dockerfile
  init: true
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  restart: unless-stopped

services:
  kafka:
    image: apache/kafka:4.4.0
    ports: ["127.0.0.1:9092:9092"]
    volumes: ["kafka:/var/lib/kafka/data"]
    environment:
      CLUSTER_ID: Y29udHJhY3QtZ2F0ZXdheQ
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_LISTENERS: CONTAINERS://:19092,HOST://:9092,CONTROLLER://localhost:9093
      KAFKA_ADVERTISED_LISTENERS: CONTAINERS://kafka:19092,HOST://127.0.0.1:9092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: CONTAINERS:PLAINTEXT,HOST:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: CONTAINERS
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: 0
      # With the defaults, groups and transactions need three brokers.
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-topics.sh, --bootstrap-server, "kafka:19092", --list]
      interval: 10s
      timeout: 20s
      start_period: 60s

  gateway:
    <<: *gateway-image
    command: [run, /contracts]
    ports: ["127.0.0.1:8081:8081"]
    volumes: ["../../contracts/orders:/contracts:ro"]
    environment:
      GATEWAY_BOOTSTRAP: kafka:19092
      GATEWAY_REGISTRY: embedded
      # A published port does not reach the container's loopback.
      GATEWAY_LISTEN: 0.0.0.0:8081
      GATEWAY_WORKER_ID: compose
      GATEWAY_SECRET: ${GATEWAY_SECRET:?make one with openssl rand -hex 32}
      GATEWAY_HTTP_TOKEN: &token ${GATEWAY_HTTP_TOKEN:?make one with openssl rand -hex 32}
    # The gateway takes up to 15 s to stop, and Compose waits for 10 by default.
    stop_grace_period: 20s
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8081/readyz')"]
      interval: 5s
      timeout: 5s
      start_period: 60s
    depends_on:
      kafka: {condition: service_healthy}

  shop:
    <<: *gateway-image
    entrypoint: [python, /shop.py]
    command: [/contracts, "kafka:19092", "http://gateway:8081"]
    volumes: ["../../contracts/orders:/contracts:ro", "./shop.py:/shop.py:ro"]
    environment:
      GATEWAY_HTTP_TOKEN: *token
    depends_on:
      gateway: {condition: service_healthy}

  prometheus:
    image: prom/prometheus:v3.5.0
    ports: ["127.0.0.1:9090:9090"]
    volumes:
      - ./prometheus.yaml:/etc/prometheus/prometheus.yml:ro
      - ../monitoring/alerts.yaml:/etc/prometheus/alerts.yaml:ro

  grafana:
    image: grafana/grafana:12.3.1
    ports: ["127.0.0.1:3000:3000"]
    volumes:
      - ./grafana/datasources.yaml:/etc/grafana/provisioning/datasources/prometheus.yaml:ro
      - ./grafana/dashboards.yaml:/etc/grafana/provisioning/dashboards/gateway.yaml:ro
      - ../monitoring/dashboard.json:/etc/grafana/dashboards/gateway.json:ro
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:?make one with openssl rand -hex 32}
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/gateway.json
      GF_ANALYTICS_REPORTING_ENABLED: "false"

volumes:
  kafka:

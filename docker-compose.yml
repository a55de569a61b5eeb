# `make up` runs this with Docker. `make up-local` runs the same commands, with the same environment, as plain
# processes: it sets the LOCAL_ variables, whose defaults are the containers' values.
name: casereel

x-service: &service
  restart: unless-stopped
  init: true
  user: ${STACK_USER:?use make up}
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  networks: [inside]
  logging:
    driver: local

x-casereel: &casereel
  <<: *service
  image: casereel:0.1.0
  pull_policy: never

x-store: &store
  CASEREEL_STORE: ${LOCAL_STORE:-/store}
  CASEREEL_S3_URL: http://${LOCAL_MINIO:-minio}:${MINIO_PORT:-9000}/casereel
  CASEREEL_S3_ACCESS_KEY: ${MINIO_ROOT_USER:?use make up}
  CASEREEL_S3_SECRET_KEY: ${MINIO_ROOT_PASSWORD:?use make up}

services:
  minio:
    <<: *service
    image: casereel-minio:2025.01.20
    pull_policy: never
    build:
      context: .
      dockerfile: infra/minio.Dockerfile
    command: [minio, server, "${LOCAL_OBJECTS:-/objects}", --address, "${LOCAL_BIND:-0.0.0.0}:${MINIO_PORT:-9000}",
              --certs-dir, "${LOCAL_SCRATCH:-/tmp}/certs", --quiet, --json]
    environment:
      MINIO_ROOT_USER: ${MINIO_ROOT_USER:?use make up}
      MINIO_ROOT_PASSWORD: ${MINIO_ROOT_PASSWORD:?use make up}
      MINIO_UPDATE: "off"
      MINIO_BROWSER: "off"
      MINIO_API_DELETE_CLEANUP_INTERVAL: 5s # what was erased lies in its trash until then
      HOME: ${LOCAL_SCRATCH:-/tmp}
    volumes: ["${DATA_DIR:?use make up}/objects:/objects"]
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:${MINIO_PORT:-9000}/minio/health/cluster')"]
      interval: 5s
      start_period: 30s

  api:
    <<: *casereel
    build:
      context: .
      dockerfile: infra/casereel.Dockerfile
    command: [casereel, serve, --api-only, --host, "${LOCAL_BIND:-0.0.0.0}", --port, "${PORT:-8000}"]
    environment: *store
    volumes: ["${DATA_DIR:?use make up}/store:/store"]
    networks: [inside, door]
    ports: ["127.0.0.1:${PORT:-8000}:${PORT:-8000}"]
    depends_on:
      minio: {condition: service_healthy}
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:${PORT:-8000}/readyz')"]
      interval: 5s
      start_period: 30s

  coordinator: # and Ray's head, since a driver must run beside one of Ray's nodes
    <<: *casereel
    command: [casereel, coordinator, --host, "${LOCAL_COORDINATOR:-coordinator}", --port, "${RAY_PORT:-6379}"]
    environment:
      <<: *store
      RAY_AUTH_TOKEN: ${RAY_AUTH_TOKEN:?use make up}
    volumes: ["${DATA_DIR:?use make up}/store:/store"]
    shm_size: 256m
    depends_on:
      minio: {condition: service_healthy}
    healthcheck:
      test: [CMD-SHELL, "casereel status --format json | grep -qv 'coordinator is not running'"]
      interval: 15s
      start_period: 60s
      start_interval: 2s

  worker: # it gets the bucket's address and keys with each task
    <<: *casereel
    command: [casereel, worker, "${LOCAL_COORDINATOR:-coordinator}:${RAY_PORT:-6379}", --workers, "1"]
    environment:
      RAY_AUTH_TOKEN: ${RAY_AUTH_TOKEN:?use make up}
    shm_size: 256m
    depends_on: [coordinator]
    healthcheck:
      test: [CMD-SHELL, "grep -qsx raylet /proc/[0-9]*/comm"]
      interval: 15s
      start_period: 60s
      start_interval: 2s

networks:
  inside:
    internal: true # no route out of the machine
  door: {}

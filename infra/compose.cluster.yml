# `make up PRIVATE_IP=ADDRESS`: let workers on other machines join, over a private network such as WireGuard.
# Ray's nodes talk on many ports, so they use this machine's network, and listen on that address.
x-private: &private
  network_mode: host
  networks: !reset []

x-bucket: &bucket
  CASEREEL_S3_URL: http://${PRIVATE_IP:?use make up}:${MINIO_PORT:-9000}/casereel

services:
  minio:
    networks: [inside, door]
    ports: ["${PRIVATE_IP}:${MINIO_PORT:-9000}:${MINIO_PORT:-9000}"]
  coordinator:
    <<: *private
    command: [casereel, coordinator, --host, "${PRIVATE_IP}", --port, "${RAY_PORT:-6379}"]
    environment: *bucket
  worker:
    <<: *private
    command: [casereel, worker, "${PRIVATE_IP}:${RAY_PORT:-6379}", --workers, "1"]

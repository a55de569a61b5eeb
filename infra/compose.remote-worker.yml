# `make up-worker COORDINATOR=ADDRESS`, on another machine: a GPU worker that joins over the private network.
name: casereel-worker

services:
  gpu-worker:
    image: casereel:0.1.0
    pull_policy: never
    build:
      context: ..
      dockerfile: infra/casereel.Dockerfile
    command: [casereel, worker, "${COORDINATOR:?give the private address of the service}:${RAY_PORT:-6379}"]
    environment:
      RAY_AUTH_TOKEN: ${RAY_AUTH_TOKEN:?copy it from secrets.env in the service's DATA_DIR}
      NVIDIA_DRIVER_CAPABILITIES: compute,utility
    network_mode: host
    restart: unless-stopped
    init: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    shm_size: 256m
    healthcheck:
      test: [CMD-SHELL, "grep -qsx raylet /proc/[0-9]*/comm"]
      start_period: 60s
    deploy:
      resources:
        reservations:
          devices:
            - {driver: nvidia, count: all, capabilities: [gpu]}

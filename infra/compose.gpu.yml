# `make up GPU=1`: one more worker, with a card and the cores that decode for it.
services:
  gpu-worker:
    extends:
      file: docker-compose.yml
      service: worker
    command: [casereel, worker, "coordinator:${RAY_PORT:-6379}"]
    environment:
      NVIDIA_DRIVER_CAPABILITIES: compute,utility
    deploy:
      resources:
        reservations:
          devices:
            - {driver: nvidia, count: all, capabilities: [gpu]}

"""`ray`, but able to join a worker on loopback.

Ray either refuses workers, in its one-machine mode, or swaps 127.0.0.1 for the machine's outside address. Here the
mode stays on for every process that Ray starts, and only the refusal is lifted.
"""

from ray._private import ray_constants, services
from ray.scripts.scripts import main

if __name__ == "__main__":
    if not ray_constants.ENABLE_RAY_CLUSTER:
        loopback = services.get_node_ip_address()
        services.get_node_ip_address = lambda address=None: loopback
        ray_constants.ENABLE_RAY_CLUSTER = True
    main()

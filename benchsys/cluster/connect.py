"""Opening a pool: this machine, an embedded Ray or a cluster."""

from contextlib import AbstractContextManager

from benchsys.cluster.driven_pool import driven_pool
from benchsys.cluster.local_pool import local_pool
from benchsys.cluster.pool import Pool

IN_PROCESS = "in-process"


def pool_at(address: str | None, embedded: bool = True) -> AbstractContextManager[Pool]:
    """Given no cluster, it starts an `embedded` Ray, or else does without one."""
    cluster = None if address == "local" else address
    here = address == IN_PROCESS or (not embedded and cluster is None)
    return local_pool() if here else driven_pool(cluster)

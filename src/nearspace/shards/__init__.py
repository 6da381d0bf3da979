"""An index whose parts, called shards, live on the workers of a cluster.

`nearspace.dask` runs it on Dask. To run it on another system, subclass `Scheduler`.
"""

from nearspace.index.pieces import bytes_of
from nearspace.shards.building import Partition
from nearspace.shards.cluster import Lazy
from nearspace.shards.index import Cover, ShardedIndex
from nearspace.shards.scheduler import Scheduler, Worker

__all__ = ["Cover", "Lazy", "Partition", "Scheduler", "ShardedIndex", "Worker", "bytes_of"]

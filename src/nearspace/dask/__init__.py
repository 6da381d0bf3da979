"""An index over a Dask collection, with one resident shard for each partition."""

from nearspace.extras import extra

extra("distributed", "dask")

from nearspace.dask.cluster import Lazy
from nearspace.dask.index import Cover, Index

__all__ = ["Cover", "Index", "Lazy"]

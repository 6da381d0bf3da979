"""An index over a Dask collection, with one resident shard for each partition."""

from nearspace.extras import extra

extra("distributed", "dask")

from nearspace.dask.covering import Cover
from nearspace.dask.index import Index
from nearspace.dask.lazy import Lazy

__all__ = ["Cover", "Index", "Lazy"]

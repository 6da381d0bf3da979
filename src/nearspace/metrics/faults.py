"""The error for a distance that is NaN, which names its rows as the user numbers them."""

from collections.abc import Iterator
from contextlib import contextmanager

from nearspace._jit import Array


class DistanceError(ValueError):
    """Its arguments are the row of a query, the row of a site, and what is wrong."""

    def __str__(self) -> str:
        return "the distance from row {} to row {} {}".format(*self.args)


@contextmanager
def naming(queries: Array | None, sites: Array | None) -> Iterator[None]:
    """For work on some of the rows: a fault names them, and not its positions among them."""
    try:
        yield
    except DistanceError as error:
        query, site, cause = error.args
        query = query if queries is None else int(queries[query])
        error.args = query, site if sites is None else int(sites[site]), cause
        raise

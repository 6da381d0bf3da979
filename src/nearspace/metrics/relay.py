"""Let compiled kernels use a ruler that runs in Python, so that only the distance is slow."""

import contextlib
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from nearspace._jit import Array, compiles, record
from nearspace.metrics.base import Ruler

_TOO_FEW_TO_COMPILE = 64  # sites
_SPAN = -1  # in the place of a query


@record
class Relay(NamedTuple):
    """Once the ruler has raised an exception, every distance is NaN."""

    callback: Any
    request: Array  # a query and a site
    number: Array  # the cutoff, and then the answer
    own_base: bool  # whether a distance is its own span

    def focus(self, query: int) -> int:
        return query

    def span(self, distance: float) -> float:
        return distance if self.own_base else self.distance(_SPAN, 0, distance)

    def distance(self, query: int, site: int, cutoff: float) -> float:
        self.request[0], self.request[1], self.number[0] = query, site, cutoff
        return float(self.number[0]) if self.callback.resume() else math.nan


@contextlib.contextmanager
def relayed(ruler: Ruler, sites: int, own_base: bool) -> Iterator[Ruler]:
    """The ruler itself if it compiles or is for few sites, and otherwise a relay to it."""
    if compiles(ruler) or not compiles(0) or sites <= _TOO_FEW_TO_COMPILE:
        yield ruler
        return
    from nearspace._jit.callback import resumable

    request, number = np.zeros(2, np.int64), np.zeros(1)
    with (
        resumable(_answers(ruler, request.data, number.data)) as callback,
        np.errstate(all="ignore"),
    ):
        yield Relay(callback, request, number, own_base)


def _answers(ruler: Ruler, request: Any, number: Any) -> Iterator[None]:
    focused, probe, distance = _SPAN, None, ruler.distance
    while True:
        query = request[0]
        if query == _SPAN:
            number[0] = ruler.span(number[0])
        else:
            if query != focused:
                focused, probe = query, ruler.focus(query)
            number[0] = distance(probe, request[1], number[0])
        yield

"""Why rows are near: which columns make the distance, and whether the scaling decided the match."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from nearspace._jit import Array
from nearspace.index.index import Index
from nearspace.index.matching import NOTHING, Found, MatchStream
from nearspace.limits import require_room
from nearspace.metrics import MetricLike
from nearspace.points import Points
from nearspace.space import Space
from nearspace.tables import Scale
from nearspace.tables.terms import terms_of

_SHOWN = 10
_ROUNDING = 1 + 1e-12  # a tie stays a tie under another scaling


@dataclass(frozen=True, eq=False)
class Explanation:
    """The k nearest items of each query, with the reasons. Arrays have a row for each query."""

    distances: Array
    indices: Array
    columns: tuple[str, ...]
    shares: Array  # queries x k x columns, each match's summing to 1 unless its distance is 0
    survives: dict[str, Array]  # by other scaling: whether the match is still among the k nearest

    @property
    def stable(self) -> Array:
        """Whether each match survives every other scaling."""
        return np.asarray(np.all(list(self.survives.values()), axis=0))

    def __repr__(self) -> str:
        lines = []
        for query, rank in list(np.ndindex(self.indices[:_SHOWN].shape))[:_SHOWN]:
            lost = [scale for scale, kept in self.survives.items() if not kept[query, rank]]
            lines.append(
                f"{query} -> {self.indices[query, rank]} at {self.distances[query, rank]:.4g}: "
                f"{_in_words(self.columns, self.shares[query, rank])}; "
                + (f"lost under {' and '.join(lost)} scaling" if lost else "stable")
            )
        return "\n".join(lines + ["..."] * (self.indices.size > _SHOWN))


def _in_words(columns: tuple[str, ...], shares: Array) -> str:
    """The three largest shares, as in "tenure 61%, plan 39%"."""
    largest = [i for i in np.argsort(-shares, kind="stable")[:3] if shares[i] >= 0.005]
    return ", ".join(f"{columns[i]} {shares[i]:.0%}" for i in largest) or "no difference"


class _Rescaled:
    """The same items under another scaling."""

    def __init__(self, sites: Space, threads: int | None, method: str) -> None:
        self.sites = sites
        self.index = Index(sites, method=method, threads=threads)

    def worst_distances(self, queries: Points, places: Array) -> Array:
        """How far each query's neighbor in this place, counted from 1, is."""
        found = self.index.knn(Space(queries, self.sites.metric), k=int(places.max(initial=1)))
        return np.asarray(found.distances[np.arange(len(places)), places - 1])

    def keeps(self, queries: Points, matches: Points, limits: Array | float) -> Array:
        """Whether each query's match is still within its limit."""
        both, rows = Space(queries.join([matches]), self.sites.metric), np.arange(len(queries))
        return np.asarray(both.between(rows, rows + len(rows)) <= limits * _ROUNDING)


def _rescaled(sites: Space, threads: int | None, method: str = "auto") -> dict[str, _Rescaled]:
    metrics = terms_of(sites.metric, sites.points).rivals(sites.points)
    return {
        scale: _Rescaled(Space(sites.points, other), threads, method)
        for scale, other in metrics.items()
    }


def explain(
    data: Any,
    queries: Any = None,
    *,
    k: int = 1,
    metric: MetricLike = None,
    scale: Scale | None = None,
    threads: int | None = None,
) -> Explanation:
    """`Index(data).knn(queries, k=k)`, with each column's share of each distance, and whether
    each match is still among the k nearest under standard, robust and range scaling.

    The cost is one index and one search for each scaling.

    >>> shops = {"km": [1, 2, 9, 7], "plan": ["basic", "basic", "plus", "basic"]}
    >>> explain(shops, {"km": 8, "plan": "plus"}, k=2)
    0 -> 2 at 0.299: km 100%; stable
    0 -> 3 at 1.445: plan 96%, km 4%; stable
    """
    sites = Space.of(data, metric, scale)
    terms, own = terms_of(sites.metric, sites.points), queries is None
    asked = sites.points if own else sites.read(queries)
    require_room(len(asked) * k * len(terms.names), 24, "explain fewer queries at a time")
    found = Index(sites, threads=threads).knn(None if own else Space(asked, sites.metric), k=k)
    rows = np.repeat(np.arange(len(asked)), k)
    left, right = asked.take(rows), sites.points.take(found.indices.ravel())
    places = np.full(len(asked), k + own)  # a site is its own nearest
    survives = {
        name: rival.keeps(left, right, rival.worst_distances(asked, places)[rows]).reshape(-1, k)
        for name, rival in _rescaled(sites, threads).items()
    }
    shares = terms.shares(left, right).reshape(-1, k, len(terms.names))
    return Explanation(found.distances, found.indices, terms.names, shares, survives)


class Reasons:
    """`explain`, for the matches of a stream among `sites`, which have these ascending `ids`.

    A match survives a scaling if it would still be listed: among as many neighbors of its query, or
    among as many `closest` pairs.
    """

    def __init__(self, stream: MatchStream, sites: Space, ids: Array, closest: int | None) -> None:
        self.stream, self.sites, self.ids, self.closest = stream, sites, ids, closest
        self.terms = terms_of(sites.metric, sites.points)
        method = "scan" if stream.index.plan.method == "scan" else "auto"
        filtered = any(map(len, stream.limits.values()))
        self.rivals = {} if filtered else _rescaled(sites, stream.index.threads, method)

    def columns(self, found: Found, with_shares: bool) -> dict[str, Array]:
        """The columns that `search --explain` adds to these matches."""
        left = self.stream.queries.points.take(found.rows)
        right = self.sites.points.take(np.searchsorted(self.ids, found.neighbors))
        shares = self.terms.shares(left, right)
        lost = {s: ~r.keeps(left, right, self._limits(r, found)) for s, r in self.rivals.items()}
        columns = {"why": np.array([_in_words(self.terms.names, row) for row in shares], object)}
        if lost:
            fates = np.column_stack(list(lost.values()))
            columns["stable"] = np.asarray(~fates.any(axis=1))
            columns["lost_under"] = np.array(
                [" ".join(np.compress(row, [*lost])) or None for row in fates], object
            )
        if with_shares:
            columns |= {f"share_{name}": shares[:, i] for i, name in enumerate(self.terms.names)}
        unmatched = found.neighbors == NOTHING
        return {name: np.ma.array(values, mask=unmatched) for name, values in columns.items()}

    def _limits(self, rival: _Rescaled, found: Found) -> Array | float:
        asked = self.stream
        if self.closest:
            queries = Space(asked.queries.points, rival.sites.metric)
            again = replace(asked, index=rival.index, queries=queries, ids=np.arange(len(queries)))
            return float(again.closest(self.closest).distances[-1])
        rows, owners, listed = np.unique(found.rows, return_inverse=True, return_counts=True)
        worst = rival.worst_distances(asked.queries.points.take(rows), listed + asked.own)
        return np.asarray(worst[owners])

"""The columns that `search --explain` adds to each match."""

from dataclasses import replace

import numpy as np

from nearspace._jit import Array
from nearspace.index import NOTHING, Found, MatchStream
from nearspace.index.explanation import Rival, in_words, rivals_of
from nearspace.space import Space
from nearspace.tables.terms import terms_of


class Reasons:
    """A match survives a scaling if it would still be listed: among as many neighbors of its
    query, or among as many `closest` pairs."""

    def __init__(
        self, questions: MatchStream, sites: Space, ids: Array, closest: int | None
    ) -> None:
        self.questions, self.sites, self.ids, self.closest = questions, sites, ids, closest
        self.terms = terms_of(sites.metric, sites.points)
        method = "scan" if questions.index.plan.method == "scan" else "auto"
        filtered = questions.among is not None or questions.same or questions.different
        self.rivals = {} if filtered else rivals_of(sites, questions.index.threads, method)

    def columns(self, found: Found, with_shares: bool) -> dict[str, Array]:
        left = self.questions.queries.points.take(found.rows)
        right = self.sites.points.take(np.searchsorted(self.ids, found.neighbors))
        shares = self.terms.shares(left, right)
        lost = {s: ~r.keeps(left, right, self._reach(r, found)) for s, r in self.rivals.items()}
        columns = {"why": np.array([in_words(self.terms.names, row) for row in shares], object)}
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

    def _reach(self, rival: Rival, found: Found) -> Array | float:
        asked = self.questions
        if self.closest:
            queries = Space(asked.queries.points, rival.sites.metric)
            again = replace(asked, index=rival.index, queries=queries, ids=np.arange(len(queries)))
            return float(again.closest(self.closest).distances[-1])
        rows, owners, listed = np.unique(found.rows, return_inverse=True, return_counts=True)
        return np.asarray(rival.reach(asked.queries.points.take(rows), listed + asked.own)[owners])

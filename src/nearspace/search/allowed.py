"""The arguments `among`, `same` and `different`, which say what each query may find."""

from collections.abc import Hashable, Iterator, Mapping, Set
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from nearspace._jit import Array
from nearspace.search.batch import Queries
from nearspace.search.context import TagTest
from nearspace.search.segment import Members
from nearspace.search.tags import Tag, columns_of
from nearspace.tables.table import as_tuple


@dataclass(frozen=True, eq=False)
class Among:
    """A set of ids. Its `key` tells it from other sets, so that work on it can be kept."""

    given: Array  # a mask, or the ids
    next_id: int
    key: Hashable

    @classmethod
    def of(cls, given: Any, next_id: int) -> "Among":
        import xxhash

        chosen = np.ascontiguousarray(list(given) if isinstance(given, Set | Iterator) else given)
        if chosen.ndim > 1 or (chosen.size and chosen.dtype.kind not in "biu"):
            raise TypeError(
                "among takes a flat list of ids, or a flag for each id: "
                "for names use among=index.ids_of(names)"
            )
        if chosen.dtype != bool:
            chosen = chosen.astype(np.int64, copy=False)
            if chosen.view(np.uint64).max(initial=0) >= max(next_id, 1):
                odd = chosen[(chosen < 0) | (chosen >= next_id)][0]
                raise ValueError(f"among has the id {odd}, which no item ever had")
            if len(chosen) == next_id > 2 and chosen.max() <= 1:
                raise ValueError("among has a 0 or 1 for each item: pass flags as .astype(bool)")
        elif len(chosen) != next_id:
            raise ValueError(
                f"among has {len(chosen):,} flags, but there are {next_id:,} ids, "
                "counting those of removed items"
            )
        return cls(chosen, next_id, (chosen.itemsize, xxhash.xxh3_128_digest(chosen.data)))

    @property
    def ids(self) -> Array:
        """Ascending, and each once."""
        ascending = self.given.dtype != bool and (self.given[1:] > self.given[:-1]).all()
        return (self.given if ascending else np.flatnonzero(self.mask)).astype(np.int32)

    @cached_property
    def mask(self) -> Array:
        if self.given.dtype == bool:
            return self.given
        mask = np.zeros(self.next_id, bool)
        mask[self.given] = True
        return mask


class Rule(NamedTuple):
    """A query finds only the items whose code is `equal` to its own, or only the others."""

    key: Hashable  # of the tag
    codes: Array  # by id
    wanted: Array  # one code for all queries, or one for each
    by_id: bool  # whether each query's is at its own id, and not at its row
    equal: bool

    def codes_for(self, queries: Queries) -> Array:
        if len(self.wanted) == 1:
            return self.wanted.repeat(len(queries.rows))
        return self.wanted[queries.own if self.by_id else queries.rows]

    def test(self, queries: Queries) -> TagTest:
        return TagTest(self.codes, self.codes_for(queries), self.equal)


class Allowed(NamedTuple):
    among: Among | None
    rules: tuple[Rule, ...]  # first those for `same`, from the tag with the most values

    @classmethod
    def of(cls, sites: Any, queries: Any, among: Any, same: Any, different: Any) -> "Allowed":
        """From the user's arguments. `sites` has a `next_id`, `ids` and a `tag` for each name."""
        rules = [] if same is None else _rules(sites, queries, same, True)
        if different is not None:
            rules += _rules(sites, queries, different, False)
        return cls(None if among is None else Among.of(among, sites.next_id), tuple(rules))

    @property
    def leader(self) -> Rule | None:
        """The rule that leaves each query the fewest items, if one says which those are."""
        return self.rules[0] if self.rules and self.rules[0].equal else None

    def counts(self) -> set[int]:
        """The numbers of queries that the rules have a value for each of."""
        return {len(r.wanted) for r in self.rules if len(r.wanted) != 1 and not r.by_id}

    def for_all(self, ids: Array) -> Array:
        """Which of these ids pass whatever is the same for every query."""
        passing = np.ones(len(ids), bool) if self.among is None else self.among.mask[ids]
        for rule in self.rules:
            if len(rule.wanted) == 1:
                passing &= (rule.codes[ids] == rule.wanted) == rule.equal
        return passing

    def for_rows(self, rows: Array) -> "Allowed":
        """For these of the queries, in rows from 0."""
        rules = (
            rule if rule.by_id or len(rule.wanted) == 1 else rule._replace(wanted=rule.wanted[rows])
            for rule in self.rules
        )
        return Allowed(self.among, tuple(rules))

    def for_part(self, ids: Array, queries: Queries) -> "Allowed":
        """For a part that numbers these ids from 0, and for these queries in rows from 0."""
        among = self.among and Among(self.among.mask[ids], len(ids), self.among.key)
        rules = (
            Rule(rule.key, rule.codes[ids], rule.codes_for(queries), False, rule.equal)
            for rule in self.rules
        )
        return Allowed(among, tuple(rules))


def _rules(sites: Any, queries: Any, given: Any, equal: bool) -> list[Rule]:
    valued = type(given) is dict or isinstance(given, Mapping)
    names = given if valued else as_tuple(given)
    if len(names) > 1:
        names = sorted(names, key=lambda name: -len(sites.tag(name).levels))
    rules = []
    for name in names:
        tag: Tag = sites.tag(name)
        key = name if type(tag) is Tag else tag  # a compared column's codes differ by snapshot
        if not valued and (queries is None or type(queries) is Members):
            rules.append(Rule(key, tag.codes, tag.codes, True, equal))
            continue
        wanted = tag.codes_of(
            (given if valued else columns_of(queries, [name], "the queries"))[name]
        )
        if by_id := queries is None and len(wanted) == sites.size > 1:
            wanted, in_order = np.zeros(sites.next_id, np.int32), wanted
            wanted[sites.ids] = in_order
        rules.append(Rule(key, tag.codes, wanted, by_id, equal))
    return rules

"""The evidence that two rows are the same thing: what holds in any data, and what is learned.

All of it is on the scale of log odds. docs/matching.md says how the weights were chosen.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from nearspace._jit import Array
from nearspace.linkage.candidates import Candidates, text_space
from nearspace.linkage.fields import Field
from nearspace.linkage.words import Words
from nearspace.points import Dense
from nearspace.points.copies import first_copies

SIGNS = {
    "constant": -4.6,
    "cosine": 1.6,
    "background": -5.7,
    "lesser share": 5.0,
    "greater share": 4.0,
    "amount": 0.3,
    "common code": 4.5,
    "other numbers": -3.0,
    "nearness": 8.0,
}
LEARNED = {"each field": 0.45, "all fields": 0.25, "shares": 0.15, "loss": -1.1, "usual loss": 0.9}

CLEAR = 0.9  # a match with a lower score is doubtful

_LEVELS = [0.05, 0.2, 0.35, 0.5, 0.65, 0.8, 0.9, 0.999]  # of similarity
_PRIOR_PAIRS = 5  # a level is taken to mean nothing until about this many matches say otherwise
_RANDOM_PAIRS = 10_000


@dataclass(frozen=True, eq=False)
class Evidence:
    pairs: Candidates
    signs: dict[str, Array]
    similarities: dict[str, Array]  # for each field: 1 if it is equal, and NaN if a side is blank

    @classmethod
    def of(cls, pairs: Candidates, words: Words, fields: Sequence[Field], threads: int) -> Self:
        ours = words.coverage(pairs.rows, pairs.others, threads)
        theirs = words.coverage(pairs.others, pairs.rows, threads)
        similarities = {f.name: _similarity(f, pairs, threads, len(fields) == 1) for f in fields}
        places = (
            similarities[field.name].clip(max=0.7)
            for field in fields
            if field.role in ("place", "point")
        )
        signs: dict[str, Any] = {
            "constant": np.ones(len(pairs), np.float32),
            "cosine": np.log(pairs.cosine + 0.05, dtype=np.float32),
            "background": pairs.background,
            "lesser share": np.minimum(ours.share, theirs.share),
            "greater share": np.maximum(ours.share, theirs.share),
            "amount": np.log1p(np.minimum(ours.amount, theirs.amount)),
            "common code": np.maximum(ours.codes, theirs.codes).clip(max=1),
            "other numbers": np.minimum(ours.lost_numbers, theirs.lost_numbers).clip(max=1),
            "nearness": sum(np.nan_to_num(closeness - 0.5) for closeness in places),
        }
        return cls(pairs, signs, similarities)

    def general(self) -> Array:
        """What the wording of each pair says, in any data."""
        return np.asarray(sum(weight * self.signs[name] for name, weight in SIGNS.items()), float)

    def learned(self, first_scores: Array) -> Array:
        """What the clear matches in this data add, as in Fellegi and Sunter's model.

        A field's agreement is counted in `general` already, so it counts for less here.
        """
        lesser, clear = self.signs["lesser share"], first_scores**2
        shares = (log_ratios(x, first_scores) for x in (lesser, self.signs["greater share"]))
        fields = [log_ratios(x, first_scores) for x in self.similarities.values()]
        fields *= len(fields) > 1
        usual_loss = (clear @ (1 - lesser) + 0.6) / (clear.sum() + 3) + 0.02
        terms = {
            "each field": sum(np.minimum(ratios, 0) for ratios in fields),
            "all fields": np.maximum(sum(fields), 0),
            "shares": sum(shares),
            "loss": np.log((1 + (1 - lesser) / usual_loss) / 2),
            "usual loss": np.log(10 * usual_loss),
        }
        return np.asarray(sum(weight * terms[name] for name, weight in LEARNED.items()))

    def described(self, scores: Array) -> Iterator[str]:
        """How alike each field is in the clear matches, and in the candidates that are none."""
        for name, similarity in self.similarities.items():
            clear, none = (
                similarity[chosen & ~np.isnan(similarity)]
                for chosen in (scores >= CLEAR, scores <= 1 - CLEAR)
            )
            if len(clear) and len(none):
                yield (
                    f"{name}: {clear.mean():.0%} alike in clear matches "
                    f"({np.mean(clear == 1):.0%} are equal), and {none.mean():.0%} in look-alikes"
                )
            else:
                yield f"{name}: compared"

    def verdicts(self, chosen: Array) -> tuple[Array, Array]:
        """For each of these pairs, the names of the fields that agree and of those that differ."""
        values = np.column_stack([similarity[chosen] for similarity in self.similarities.values()])
        names = np.array(list(self.similarities), object)

        def named(flags: Array) -> Array:
            kinds, numbers = np.unique(first_copies(Dense(flags * 1.0)), return_inverse=True)
            return np.array([", ".join(names[row]) for row in flags[kinds]], object)[numbers]

        return named(values == 1), named(values < 1)


def logistic(log_odds: Array) -> Array:
    return np.asarray(0.5 + np.tanh(log_odds / 2) / 2)


def log_ratios(similarity: Array, scores: Array) -> Array:
    """How much more often each pair's level occurs among the other clear matches than among the
    pairs that are no match. A blank says nothing."""
    stated, levels = ~np.isnan(similarity), np.digitize(similarity, _LEVELS)
    clear = scores**2 * stated
    matches = np.bincount(levels, clear)
    rivals = np.bincount(levels, (1 - scores) * stated, len(_LEVELS) + 1) + 0.1
    by_chance = (rivals / rivals.sum())[levels]
    among_matches = (matches[levels] - clear).clip(0) + _PRIOR_PAIRS * by_chance
    return np.asarray(stated * np.log(among_matches / (clear.sum() + _PRIOR_PAIRS) / by_chance))


def _similarity(field: Field, pairs: Candidates, threads: int, alone: bool) -> Array:
    if field.measures is not None:
        return _closeness(field.measures, pairs)
    assert field.spelling is not None
    ours, theirs = field.spelling.values[pairs.rows], field.spelling.values[pairs.others]
    similarity = np.ones(len(pairs), np.float32)
    similarity[field.spelling.blank[pairs.rows] | field.spelling.blank[pairs.others]] = np.nan
    unequal = np.flatnonzero((ours != theirs) & (similarity == 1))
    if alone:
        similarity[unequal] = pairs.cosine[unequal]
    else:
        space = text_space(list(field.spelling.labels))
        similarity[unequal] = 1 - space.between(ours[unequal], theirs[unequal], threads)
    return similarity


def _closeness(measures: Array, pairs: Candidates) -> Array:
    """1 for equal values, and else a quarter for each factor of 10 by which it beats chance."""

    def gaps(rows: Array, others: Array) -> Array:
        steps = range(0, max(len(rows), 1), _RANDOM_PAIRS)
        parts = ((rows[at : at + _RANDOM_PAIRS], others[at : at + _RANDOM_PAIRS]) for at in steps)
        return np.concatenate(
            [np.hypot.reduce(measures[a] - measures[b], axis=1, initial=0) for a, b in parts]
        )

    stated = np.flatnonzero(~np.isnan(measures).any(axis=1))
    usual = np.sort(gaps(*np.random.default_rng(0).choice(stated, (2, _RANDOM_PAIRS))))
    own = gaps(pairs.rows, pairs.others)
    nearer = (usual.searchsorted(own, "right") + 1) / (_RANDOM_PAIRS + 1)
    closeness = np.where(own == 0, 1, (-np.log10(nearer) / 4).clip(max=0.95))
    return np.where(np.isnan(own), np.nan, closeness).astype(np.float32)

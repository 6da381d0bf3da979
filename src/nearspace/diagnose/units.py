"""Columns in which some rows were recorded in another unit, as grams are among kilograms.

A change of unit multiplies the values, so their logarithms form two groups of the same shape.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from nearspace._jit import Array
from nearspace.diagnose.columns import Columns, column_name, neighborhoods
from nearspace.diagnose.study import NotMeasurableError, Study

_MOST_ROWS = 50_000  # in which to look first
_ROUNDING = 1e-12  # of the largest value; anything smaller is a computed 0
_FEWEST = 5  # different values in a group; fewer are codes, or ordinary outliers
# benchmarks/verdicts.py measures what these find, and what they flag in clean data.
_LEAST_SHIFT = math.log(1.5)  # miles are 1.6 kilometers
_SURE_FACTOR = 50  # from here on, one of the two tests of a unit is enough


@dataclass(frozen=True, eq=False)
class OtherUnit:
    """In these `rows` of a column, the values are about `factor` times those of the others."""

    column: str
    factor: float
    rows: Array = field(repr=False)


class _Split(NamedTuple):
    factor: float
    inside: Array
    same_shape: bool


def other_units(study: Study) -> tuple[OtherUnit, ...]:
    """Two kinds of rows can split a column too, but other columns then tell them apart as well."""
    rows, some = study.usable, study.random(7).permutation(study.usable)[:_MOST_ROWS]
    if len(some) < len(rows) and not any(_split_columns(study, some)):
        return ()
    splits = dict(_split_columns(study, rows))
    found = []
    for name, (factor, inside, same_shape) in splits.items():
        tests = same_shape, not _keep_together(study, rows[inside], list(splits))
        if all(tests) or (any(tests) and max(factor, 1 / factor) >= _SURE_FACTOR):
            found.append(OtherUnit(name, factor, rows[inside]))
    return tuple(found)


def _split_columns(study: Study, rows: Array) -> Iterator[tuple[str, _Split]]:
    """In a column that varies widely the groups overlap, unless other columns explain its size."""
    columns = study.number_columns
    values = np.array([column.values[rows] for column in columns])
    ranks = np.array([np.searchsorted(np.sort(x), x) / len(x) for x in values])
    for place, column in enumerate(columns):
        splits = list(_splits(values[place]))
        if not splits and 1 < len(columns) < len(rows) / 10:
            ratios = _over_expected(values[place], np.delete(ranks, place, axis=0))
            splits = [
                split
                for split in _splits(ratios)
                if len(split.inside) >= _FEWEST and _alike(values[place], split.inside)
            ]
        yield from ((column_name(study, column.name), split) for split in splits)


def _over_expected(values: Array, others: Array) -> Array:
    """The values over those that a trimmed regression on the other columns gives."""
    stated = _stated(values)
    logs, terms = np.log(np.abs(np.where(stated, values, 1))), np.c_[np.ones(len(values)), others.T]
    fitted = some = np.flatnonzero(stated)[:: stated.sum() // 2000 + 1]
    for _ in range(3 if len(some) else 0):
        slopes = np.linalg.lstsq(terms[fitted].T @ terms[fitted], logs[fitted] @ terms[fitted])[0]
        errors = logs[some] - terms[some] @ slopes
        errors = np.abs(errors - np.median(errors))
        fitted = some[errors <= 4 * np.median(errors)]
    return values * np.exp(-(terms @ slopes).clip(-700, 700)) if len(some) else values


def _splits(values: Array) -> Iterator[_Split]:
    """The smaller of two groups of logarithms that are alike, with a valley between them."""
    places = np.flatnonzero(_stated(values))
    sizes = np.log(np.abs(values[places]))
    logs, cuts = np.sort(sizes), np.arange(1, len(sizes) - _FEWEST + 1)
    # Two groups part halfway between their medians.
    middles = (logs[cuts // 2] + logs[(cuts + len(logs)) // 2]) / 2
    for cut in cuts[(logs[cuts - 1] < middles) & (middles <= logs[cuts])]:
        few, many = sorted((logs[:cut], logs[cut:]), key=len)
        center, shift = few[len(few) // 2], few[len(few) // 2] - many[len(many) // 2]
        if abs(shift) < max(1.5 * _width(many), _LEAST_SHIFT):
            continue
        valley = np.sum(abs(logs - center + shift / 2) < abs(shift) / 10)
        peak = np.sum(abs(logs - center) < abs(shift) / 10)
        # Few values leave a valley by chance, though not one that is far wider than the groups.
        errors = 0 if abs(shift) > 3 * _width(many) else 2.7 * math.sqrt(peak + valley)
        inside = places[(sizes >= few[0]) & (sizes <= few[-1])]
        # A few values that are far too small are at no great distance, so no score shows them.
        least = max(math.log(_SURE_FACTOR), 4 * _width(many), -0.75 * shift)
        slips = cut < _FEWEST and many[0] - few[-1] > least
        if peak - valley > max(valley, errors) and (slips or _alike(values, inside)):
            yield _Split(math.exp(shift), inside, _same_shape(few - shift, many))


def _stated(values: Array) -> Array:
    return np.asarray(np.abs(values) > _ROUNDING * np.nanmax(np.abs(values), initial=0))


def _width(logs: Array) -> float:
    return float(np.ptp(np.quantile(logs, [0.1, 0.9])))


def _alike(values: Array, inside: Array) -> bool:
    """Whether these values have about the signs and the relative spread of the others."""
    few, many = values[inside], np.delete(values, inside)
    many = many[_stated(many)]
    width, usual = (_width(np.log(np.abs(group))) for group in (few, many))
    same_signs = abs(np.mean(few < 0) - np.mean(many < 0)) < 0.2
    return bool(same_signs and usual / 5 < width < 3 * usual and len(np.unique(few)) >= _FEWEST)


def _same_shape(few: Array, many: Array) -> bool:
    """Kolmogorov and Smirnov's test of two sorted samples at 5%, with room for rounded values."""
    ranks = np.searchsorted(many, few) / len(many) - (np.arange(len(few)) + 0.5) / len(few)
    return bool(np.abs(ranks).max() < 0.1 + 1.36 / math.sqrt(len(few)))


def _keep_together(study: Study, rows: Array, names: list[str]) -> bool:
    """Whether these rows are one another's neighbors even without the named columns."""
    own = study.random(7).permutation(rows)[:500]
    others = np.setdiff1d(study.rows[:1500], rows)
    try:
        columns = Columns.of(study, study.space.take(np.r_[own, others]))
    except NotMeasurableError:
        return False
    near = neighborhoods(columns.without(names), _FEWEST, study.threads)[: len(own)]
    seen = np.mean(near[:, : len(own)].sum(axis=1) / near.sum(axis=1))
    by_chance = len(own) / len(columns.space)
    return bool(seen - by_chance > (1 - by_chance) / 5)

"""Columns in which some rows were recorded in another unit, as grams are among kilograms.

A change of unit multiplies the values, so their logarithms form two groups of the same shape.
Only the scales of temperature also add to them.
"""

import functools
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice

import numpy as np

from nearspace._jit import Array
from nearspace.diagnose.columns import Columns, neighborhoods
from nearspace.diagnose.study import NotMeasurableError, Study

_MOST_ROWS = 50_000  # in which to look first
_ROUNDING = 1e-12  # of the largest value; anything smaller is a computed 0
_FEWEST = 5  # different values in a group; fewer are codes, or ordinary outliers
# benchmarks/verdicts.py measures what these find, and what they flag in clean data.
_LEAST_SHIFT = math.log(1.5)  # miles are 1.6 kilometers
_LARGE_SHIFT = math.log(50)  # kinds of rows seldom differ so much
_MANY_ROWS = 200  # in fewer, two kinds of rows often pass for a lesser shift of unit
_TEMPERATURE = re.compile(r"(?<![a-z])(temp|t_?(min|max|avg|mean)|dew|deg|celsius|fahr)|°", re.I)
# Fahrenheit and Kelvin from Celsius, and back, each as a factor and an offset.
_DEGREES = (1.8, 32.0), (1.0, 273.15), (1 / 1.8, -32 / 1.8), (1.0, -273.15)


@dataclass(frozen=True, eq=False)
class OtherUnit:
    """In these `rows` of a column, a value is about `factor` times a usual one, plus `offset`."""

    column: str
    factor: float
    rows: Array = field(repr=False)
    offset: float = 0.0

    @property
    def is_drastic(self) -> bool:
        """Whether kinds of rows seldom differ in this way."""
        return bool(self.offset) or abs(math.log(self.factor)) > _LARGE_SHIFT


def other_units(study: Study) -> tuple[OtherUnit, ...]:
    """Two kinds of rows can split a column too, but other columns then tell them apart as well.

    A category may only say where the rows came from, so it does not explain a large factor.
    """
    rows, some = study.usable, study.random(7).permutation(study.usable)[:_MOST_ROWS]
    if len(some) < len(rows) and not any(_split_columns(study, some)):
        return ()
    splits = [x for x in _split_columns(study, rows) if x.is_drastic or len(rows) >= _MANY_ROWS]
    names, kinds = [split.column for split in splits], [c.name for c in study.categories]
    return tuple(
        each
        for each in splits
        if not _keep_together(study, each.rows, names + kinds * each.is_drastic)
    )


def _split_columns(study: Study, rows: Array) -> Iterator[OtherUnit]:
    """In a column that varies widely the groups overlap, unless other columns explain its size."""
    columns = study.number_columns
    values = np.array([column.values[rows] for column in columns])
    ranks = np.array([np.searchsorted(np.sort(x), x) / len(x) for x in values])
    kinds = [c.values[rows] for c in study.categories if 0 < len(c.labels) < len(rows) / 10]

    @functools.cache
    def filled() -> Array:
        """A column may be blank in all of these rows."""
        medians = [np.median(x[~np.isnan(x)]) if not np.isnan(x).all() else 0.0 for x in values]
        return np.where(np.isnan(values), np.c_[medians], values)

    def splits(place: int, known: Array, sizes: Array, by: Array) -> Iterator[tuple[Array, float]]:
        if len(known) < 2 * _FEWEST:
            return
        if len(columns) < len(known) / 10:
            others = np.delete(by, place, axis=0)[:, known]
            yield from _splits(_unexplained(sizes, others, [kind[known] for kind in kinds]))
        yield from _splits(sizes)

    def degrees(place: int, name: str) -> Iterator[OtherUnit]:
        known = np.flatnonzero(~np.isnan(values[place]))
        for inside, _ in splits(place, known, own := values[place, known], filled()):
            for factor, offset in _DEGREES:
                if _is_sample(np.sort(own[inside] - offset) / factor, np.sort(own[~inside])):
                    yield OtherUnit(name, factor, rows[known[inside]], offset)

    def multiples(place: int, name: str) -> Iterator[OtherUnit]:
        stated = np.flatnonzero(_stated(values[place]))
        own, has_zeros = values[place, stated], (values[place] == 0).any()
        for inside, shift in splits(place, stated, np.log(np.abs(own)), ranks):
            if _converts(own, inside, shift):
                if inside.sum() >= _FEWEST or not has_zeros:  # or else these are just near 0
                    yield OtherUnit(name, math.exp(shift), rows[stated[inside]])
                return

    for place, column in enumerate(columns):
        tests = (degrees, multiples) if _TEMPERATURE.search(column.name) else (multiples,)
        yield from islice((unit for test in tests for unit in test(place, column.name)), 1)


def _unexplained(logs: Array, others: Array, kinds: list[Array]) -> Array:
    """The residuals of a trimmed regression on the other numbers and on each category's median."""
    terms = np.column_stack([np.ones(len(logs)), *others, *(_medians(logs, k) for k in kinds)])
    fitted = some = np.arange(0, len(logs), len(logs) // 2000 + 1)
    for _ in range(3):
        slopes = np.linalg.lstsq(terms[fitted].T @ terms[fitted], logs[fitted] @ terms[fitted])[0]
        errors = logs[some] - terms[some] @ slopes
        errors = np.abs(errors - np.median(errors))
        fitted = some[errors <= 4 * np.median(errors)]
    return np.asarray(logs - terms @ slopes)


def _medians(values: Array, kinds: Array) -> Array:
    """For each row, the median of its category."""
    counts = np.bincount(kinds)
    return np.asarray(values[np.lexsort([values, kinds])][counts.cumsum() - counts // 2 - 1][kinds])


def _splits(sizes: Array) -> Iterator[tuple[Array, float]]:
    """The smaller of two groups of logarithms with a valley between them, and its shift."""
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
        if peak - valley > max(valley, errors):
            yield (sizes >= few[0]) & (sizes <= few[-1]), float(shift)


def _converts(values: Array, inside: Array, shift: float) -> bool:
    """Whether these values, once they are converted back, pass for a sample of the others."""
    few, many = (np.sort(np.log(np.abs(group))) for group in (values[inside], values[~inside]))
    if len(few) < _FEWEST:  # far too small is at no great distance, so no score shows these
        return bool(many[0] - few[-1] > max(_LARGE_SHIFT, 4 * _width(many), -0.75 * shift))
    same_signs = abs(np.mean(values[inside] < 0) - np.mean(values[~inside] < 0)) < 0.2
    return bool(same_signs and _is_sample(few - shift, many))


def _is_sample(few: Array, many: Array) -> bool:
    """Whether the first of two sorted groups could have been drawn from the second."""
    same_spread = _width(many) / 5 < _width(few) < 3 * _width(many)
    # Kolmogorov and Smirnov's test at 1%. A shift is an estimate, which matters where values tie.
    steps, slack = (np.arange(len(few)) + 0.5) / len(few), 0.05 * _width(many)
    low, high = (np.searchsorted(many, few + x) / len(many) for x in (-slack, slack))
    same_shape = np.maximum(low - steps, steps - high).max() < 0.05 + 1.63 / math.sqrt(len(few))
    return bool(same_spread and same_shape and len(np.unique(few)) >= _FEWEST)


def _stated(values: Array) -> Array:
    return np.asarray(np.abs(values) > _ROUNDING * np.nanmax(np.abs(values), initial=0))


def _width(logs: Array) -> float:
    return float(np.ptp(np.quantile(logs, [0.1, 0.9])))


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

"""From measurements to a few plain sentences. Each rule is silent unless it has evidence."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np

from nearspace.diagnose.forecasts import WORTH_AN_INDEX
from nearspace.diagnose.measurements import Measurements
from nearspace.diagnose.study import amount, percent
from nearspace.tables.table import counted, listed

Level = Literal["warning", "good", "note"]


@dataclass(frozen=True)
class Verdict:
    """`kind` names the rule. A warning says that neighbors may mislead; a note is worth knowing."""

    kind: str
    level: Level
    headline: str
    evidence: str
    advice: str

    def __str__(self) -> str:
        return f"{self.headline}. {self.evidence} {self.advice}"


Verdicts = Iterator[Verdict]


def judge(found: Measurements) -> tuple[Verdict, ...]:
    """Warnings, or else the word that there are none; then notes."""
    verdicts = [verdict for rule in _RULES for verdict in rule(found)]
    warnings = [verdict for verdict in verdicts if verdict.level == "warning"]
    notes = [verdict for verdict in verdicts if verdict.level == "note"]
    return (*(warnings or _all_clear(found)), *notes)


def _all_clear(found: Measurements) -> Verdicts:
    if found.contrast and found.dimension:
        yield Verdict(
            "healthy",
            "good",
            "Nearest neighbors mean something here",
            f"A typical row is {amount(found.contrast.typical_over_nearest)} times as far as the "
            "nearest, and no check raised a warning.",
            "Search with this distance as it is.",
        )
    else:
        whole = "data" if found.sampled == found.rows else "sample"
        yield Verdict(
            "too_few",
            "note",
            "There is too little to judge",
            f"Most checks need 20 different rows. The {whole} has {counted(found.sampled, 'row')}.",
            "Profile more rows.",
        )


def _broken_axioms(found: Measurements) -> Verdicts:
    broken = found.axioms.broken if found.axioms else {}
    for name in ("nonnegativity", "identity", "symmetry", "triangle"):
        if name in broken:
            harmless = name == "triangle" and not found.prunable  # search scans, and stays exact
            yield Verdict(
                "axioms",
                "note" if harmless else "warning",
                f"This distance breaks {'the triangle inequality' if name == 'triangle' else name}",
                f"With rows by number, {broken[name]}.",
                "Do not declare it a metric. To search it faster, repair it first."
                if name == "triangle"
                else "Correct the function, or repair it with `nearspace.metrics`.",
            )
            return


def _missing_codes(found: Measurements) -> Verdicts:
    for doubt in found.doubts:
        claim, _, advice = doubt.partition("; ")
        yield Verdict(
            "missing_code",
            "warning",
            "A code for missing values may be measured as a number",
            f"{claim}.",
            f"{advice[:1].upper()}{advice[1:]}.",
        )


def _hidden_weights(found: Measurements) -> Verdicts:
    shares = {name: x for name, x in found.weights.shares.items() if x} if found.weights else {}
    changed = found.changes.changed.get("standardized") if found.changes else None
    if len(shares) < 2 or (changed is not None and changed < 0.1):
        return
    sizes = sorted(shares.values())
    ordinary = sizes[(len(sizes) - 1) // 2]
    if len(sizes) <= 30 and sizes[0] < 1e-4 * sizes[-1] and (changed or 0) > 0.5:
        ordinary = sizes[0]  # among few columns, even one that is drowned out matters
    heavy = [name for name, share in shares.items() if share >= max(25 * ordinary, 0.1)]
    if (total := sum(shares[name] for name in heavy)) >= 0.5:
        rest = counted(len(shares) - len(heavy), "other column")
        effect = f" Standardizing changes {percent(changed)} of the neighbors." if changed else ""
        components = found.weights and found.weights.falling
        effect += " They look like principal components, where this is right." * bool(components)
        yield Verdict(
            "hidden_weights",
            "note" if components else "warning",
            f"{listed(heavy, 4)} decide{'s' * (len(heavy) == 1)} {percent(total)} of the distance",
            f"That leaves {percent(1 - total)} for {rest}.{effect}",
            "Unless you mean that, scale the columns: `scale='standard'`, or `--scale standard`.",
        )


def _concentration(found: Measurements) -> Verdicts:
    if not (found.contrast and found.concentration and found.dimension):
        return
    contrast, distances = found.contrast, found.concentration.distances
    ratio = contrast.typical_over_nearest ** (0.5 if found.squared else 1)
    # Embeddings concentrate too, but their neighbors are far nearer than the luckiest stranger.
    unit = distances.max()
    lead = float(np.median(contrast.typical - contrast.nearest) / unit)
    by_luck = math.sqrt(2 * math.log(contrast.sites)) * float((distances / unit).std())
    evidence = (
        f"A typical row is only {contrast.typical_over_nearest:.2f} times as far as the nearest, "
        f"and the farthest {contrast.median:.2f} times."
    )
    advice = "Select the columns that matter, or learn weights or a smaller representation."
    if ratio < 1.05 or (ratio < 1.5 and lead <= by_luck):
        yield Verdict(
            "concentration",
            "warning",
            "Distances concentrate: the nearest row is hardly nearer than any other",
            f"{evidence} Chance alone gives such a lead.",
            advice,
        )
    elif ratio < 1.15:
        yield Verdict("concentration", "note", "Neighbors stand out only weakly", evidence, advice)


def _noise_columns(found: Measurements) -> Verdicts:
    if not (found.relevance and found.weights):
        return
    loose = found.relevance.irrelevant
    share = sum(found.weights.shares[name] for name in loose)
    ties = [tie for tie in found.relevance.ties.values() if tie]
    if len(loose) >= 3 and share >= 0.4 and np.median(ties) >= 0.25:
        yield Verdict(
            "irrelevant",
            "warning",
            f"{len(loose):,} columns look like noise, and make {percent(share)} of the distance",
            f"{listed(loose, 4)} show no relation to any column, while {len(ties):,} others are "
            "tied to each other.",
            "If they say nothing about your question, leave them out, or weight by a target.",
        )


def _copies(found: Measurements) -> Verdicts:
    copies = found.duplicates
    if copies and copies.share >= 0.02:
        first = copies.largest[0]
        yield Verdict(
            "duplicates",
            "warning" if copies.share >= 0.1 else "note",
            f"{percent(copies.share)} of the rows are copies",
            f"{copies.exact:,} of {copies.rows:,} repeat an earlier row. Row {first['row']} "
            f"appears {first['times']:,} times.",
            "Copies crowd out neighbors and leak into test sets. List them with `nearspace dupes`.",
        )
    if copies and copies.near_radius and copies.near_share < 0.9:
        yield Verdict(
            "near_duplicates",
            "note",
            "Some rows are nearly copies",
            f"{percent(copies.near_share)} of the sample lie within {amount(copies.near_radius)} "
            "of another, and a gap parts those pairs from ordinary neighbors.",
            f"List them with `nearspace dupes --radius {copies.near_radius:.3g}`.",
        )


def _hubs(found: Measurements) -> Verdicts:
    hubs = found.hubs
    if hubs and hubs.skewness > 3 and hubs.hub_share > 0.1:
        first = hubs.largest[0]
        yield Verdict(
            "hubs",
            "warning",
            f"Hubs take {percent(hubs.hub_share)} of the places in neighbor lists",
            f"Row {first['row']} is among the {hubs.k} nearest of {first['lists']:,} rows, while "
            f"{percent(hubs.orphan_share)} of the rows are among nobody's.",
            "Center the rows and compare them by cosine, or keep only mutual neighbors.",
        )


def _outliers(found: Measurements) -> Verdicts:
    if (outliers := found.outliers) and len(rows := outliers.flagged):
        farthest = outliers.distances[outliers.rows == rows[0]][0]
        yield Verdict(
            "outliers",
            "note",
            f"{counted(len(rows), 'row')} stand{'s' * (len(rows) == 1)} apart from the rest",
            f"Row {rows[0]} is {amount(farthest)} from neighbor {outliers.k}, where the median is "
            f"{amount(outliers.median)}.",
            f"Check for errors in: {listed([str(row) for row in rows], 6)}.",
        )


def _dimension(found: Measurements) -> Verdicts:
    if not (found.dimension and found.dimension.intrinsic.reliable):
        return
    estimate, columns = found.dimension.intrinsic, found.columns
    if columns is None or 2 * estimate.value <= columns >= 4:
        subject = f"{columns:,} columns behave" if columns else "The data behaves"
        size = f"{estimate.value:.0f}" if estimate.value >= 5 else f"{estimate.value:.2g}"
        low, high = estimate.interval
        local = found.dimension.pointwise.values
        closer = np.median(local[known]) if (known := np.isfinite(local)).any() else 0
        noise = f" Among close neighbors it rises to {closer:.0f}." * int(closer > 2 * high)
        yield Verdict(
            "dimension",
            "note",
            f"{subject} like about {size} dimension{'s' * (size != '1')}",
            f"That is how fast neighborhoods grow (95% interval {low:.3g} to {high:.3g}).{noise}",
            "Judge search cost and sample size by this figure.",
        )


def _lengths(found: Measurements) -> Verdicts:
    if not (found.changes and found.dimension and found.dimension.intrinsic.value >= 8):
        return
    ratio, changed = found.changes.length_ratio or 1, found.changes.changed.get("cosine", 0)
    if ratio >= 4 and changed >= 0.5:
        yield Verdict(
            "lengths",
            "note",
            "The lengths of the rows steer their neighbors",
            f"Long rows are {amount(ratio)} times short ones, and {percent(changed)} of the "
            "neighbors change under cosine.",
            "If only the mix in a row matters, use the cosine metric.",
        )


def _slow_search(found: Measurements) -> Verdicts:
    if not (found.costs and found.rows >= WORTH_AN_INDEX):
        return
    today, later = found.costs.sizes[:2]
    could_declare = (
        found.axioms and not found.prunable and set(found.axioms.broken) <= {"isolation"}
    )
    if today.evaluations > 0.5 * today.rows:
        yield Verdict(
            "scan",
            "note",
            "An exact query measures most of the rows",
            f"Expect {amount(today.evaluations)} distances a query, and "
            f"{amount(later.evaluations)} with ten times the rows.",
            "The axioms held, so `metrics.declare` may let an index skip rows."
            if could_declare
            else "If that is too slow, allow some error with `epsilon=` or `recall=`.",
        )


_RULES: tuple[Callable[[Measurements], Verdicts], ...] = (
    _broken_axioms,
    _missing_codes,
    _hidden_weights,
    _concentration,
    _noise_columns,
    _hubs,
    _dimension,
    _copies,
    _outliers,
    _lengths,
    _slow_search,
)

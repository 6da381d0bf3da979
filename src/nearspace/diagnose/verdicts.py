"""From measurements to a few plain sentences. A rule names a cause only after it has tested it.

benchmarks/verdicts.py counts how often each threshold here is met rightly and wrongly.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np

from nearspace.diagnose.advice import MOST_NAMED, Commands
from nearspace.diagnose.columns import column_name, standardized
from nearspace.diagnose.forecasts import WORTH_AN_INDEX
from nearspace.diagnose.measurements import Measurements
from nearspace.diagnose.neighborhoods import hubs
from nearspace.diagnose.relevance import BY_CHANCE, ChanceTest, are_noise, chance_test
from nearspace.diagnose.study import NotMeasurableError, Study, amount, percent
from nearspace.tables import Table
from nearspace.tables.scaling import likely_missing_code
from nearspace.text import counted, listed

Level = Literal["warning", "good", "note"]

_CLEAR_CONTRAST = 1.5  # typical over nearest: from here on, neighbors stand out whatever the cause
_TRIAL_ROWS = 2000
# A warning of one kind hides the symptoms that it can cause, until it has been dealt with.
_CAUSES = {
    "hidden_weights": ("irrelevant", "near_duplicates"),
    "irrelevant": ("concentration", "hubs"),
}


@dataclass(frozen=True)
class Verdict:
    """`kind` names the rule. A warning says that neighbors may mislead; a note is worth knowing.

    `advice` says what to do next, and `command` is a call or a shell command that does it.
    """

    kind: str
    level: Level
    headline: str
    evidence: str
    advice: str
    command: str = ""

    def __str__(self) -> str:
        return f"{self.headline}. {self.evidence} {self.advice} {self.command}".rstrip()


Verdicts = Iterator[Verdict]


@dataclass(frozen=True)
class Case:
    """What the rules work from. `study` is without the outliers, and serves to test causes."""

    found: Measurements
    study: Study
    commands: Commands

    @property
    def contrast(self) -> float:
        """Typical over nearest. A squared distance, such as cosine, is judged by its root."""
        ratio = self.found.contrast.typical_over_nearest if self.found.contrast else math.inf
        return math.sqrt(ratio) if self.found.squared else ratio

    @cached_property
    def chance(self) -> ChanceTest | None:
        """The test against chance, if the contrast calls for it and there are columns to test."""
        if self.contrast >= _CLEAR_CONTRAST or not self.found.dimension:
            return None
        try:
            return chance_test(self.study)
        except NotMeasurableError:
            return None

    @property
    def counts_edits(self) -> bool:
        return self.found.metric == "levenshtein" and self.study.schema is None


def judge(case: Case) -> tuple[Verdict, ...]:
    """Warnings, or else the word that there are none; then notes."""
    verdicts = [verdict for rule in _RULES for verdict in rule(case)]
    explained = {kind for v in verdicts if v.level == "warning" for kind in _CAUSES.get(v.kind, ())}
    verdicts = [verdict for verdict in verdicts if verdict.kind not in explained]
    warnings = [verdict for verdict in verdicts if verdict.level == "warning"]
    notes = [verdict for verdict in verdicts if verdict.level == "note"]
    in_doubt = warnings or any(verdict.kind == "concentration" for verdict in notes)
    return (*(warnings if in_doubt else _all_clear(case)), *notes)


def _all_clear(case: Case) -> Verdicts:
    found = case.found
    if not (found.contrast and found.dimension):
        whole = "data" if found.sampled == found.rows else "sample"
        yield Verdict(
            "too_few",
            "note",
            "There is too little to judge",
            f"Most checks need 20 different rows. The {whole} has {counted(found.sampled, 'row')}.",
            "Profile more rows.",
        )
        return
    evidence = f"A typical row is {_times(found)} times as far away as the nearest one."
    if case.chance:
        evidence += f" That is little, but it is not chance. {_halves(case.chance)}"
    yield Verdict(
        "healthy",
        "good",
        "Nearest neighbors mean something here",
        evidence,
        "If the examples below look right to you, search with this distance.",
        case.commands.search(),
    )


def _times(found: Measurements) -> str:
    return amount(found.contrast.typical_over_nearest if found.contrast else math.nan)


def _halves(chance: ChanceTest) -> str:
    return (
        f"Of the neighbors found with half of the columns, {percent(chance.agreement)} are also "
        f"near by the other half, where chance gives {percent(BY_CHANCE)}."
    )


def _broken_axioms(case: Case) -> Verdicts:
    found = case.found
    broken = found.axioms.broken if found.axioms else {}
    for name in ("nonnegativity", "identity", "symmetry", "triangle"):
        if name in broken:
            harmless = name == "triangle" and not found.prunable  # search scans, and stays exact
            yield Verdict(
                "axioms",
                "note" if harmless else "warning",
                f"This distance breaks {'the triangle inequality' if name == 'triangle' else name}",
                f"With rows by number, {broken[name]}.",
                "Search stays exact if you do not declare it a metric, but it measures every row."
                if name == "triangle"
                else "Correct the distance before you search with it.",
            )
            return


def _leaks(case: Case) -> Verdicts:
    if leaks := case.found.leaks:
        names = list(leaks)
        yield Verdict(
            "leak",
            "warning",
            f"{listed(names, 4)} all but give{'s' * (len(names) == 1)} away the target",
            f"Knowing {names[0]} alone removes {percent(min(leaks[names[0]], 1))} of the error in "
            "guessing the target. That is typical of a copy, or of something recorded afterwards.",
            "If you will not know it for new rows, leave it out.",
            case.commands.without(names),
        )


def _missing_codes(case: Case) -> Verdicts:
    study, found = case.study, dict[float, list[str]]()
    if study.table is not None and study.schema:
        numbers = {f.name for f in study.schema.features if f.role == "number"}
        columns = [c for c in study.table.columns if c.name in numbers and c.kind == "number"]
    elif isinstance(study.data, np.ndarray) and 0 < (case.found.columns or 0) <= 100:
        columns = list(Table.of_array(study.data).columns)
    else:
        return
    for column in columns:
        if (code := likely_missing_code(column.values[~column.blank])) is not None:
            found.setdefault(code, []).append(column_name(study, column.name))
    # Only a scaled distance knows how far a blank is from a value.
    scale = {} if study.schema and study.schema.scale != "none" else {"scale": "standard"}
    for code, names in found.items():
        yield Verdict(
            "missing_code",
            "warning",
            f"{code:g} looks like a code for a missing value",
            f"It lies apart from the other values of {listed(names, 6)}, yet counts as a number.",
            "If it does mean that there is no value, say so.",
            case.commands.profile(missing=int(code) if code.is_integer() else code, **scale),
        )


def _hidden_weights(case: Case) -> Verdicts:
    """The shares are those without the outliers, and scaling must really change the neighbors."""
    weights, changes = case.found.weights, case.found.changes
    changed = changes.changed.get("standardized", 0) if changes else 0
    shares = {name: share for name, share in weights.shares.items() if share} if weights else {}
    if not weights or len(shares) < 2 or changed < 0.1:
        return
    sizes = sorted(shares.values())
    ordinary = sizes[(len(sizes) - 1) // 2]
    if len(sizes) <= 30 and sizes[0] < 1e-4 * sizes[-1] and changed > 0.5:
        ordinary = sizes[0]  # among few columns, even one that is drowned out matters
    heavy = [name for name, share in shares.items() if share >= max(25 * ordinary, 0.1)]
    if (total := sum(shares[name] for name in heavy)) >= 0.5:
        rest = counted(len(shares) - len(heavy), "other column")
        yield Verdict(
            "hidden_weights",
            "note" if weights.falling else "warning",
            f"{listed(heavy, 4)} decide{'s' * (len(heavy) == 1)} {percent(total)} of the distance",
            f"That leaves {percent(1 - total)} for {rest}. Giving each column the same say changes "
            f"{percent(changed)} of the neighbors."
            + " The columns look like principal components, where this is right."
            * weights.falling,
            "Unless you mean that, scale the columns.",
            case.commands.profile(scale="standard"),
        )


def _concentration(case: Case) -> Verdicts:
    found, chance = case.found, case.chance
    if not (found.contrast and found.concentration and found.dimension):
        return
    evidence = f"A typical row is only {_times(found)} times as far away as the nearest one."
    if chance and chance.is_chance:
        yield Verdict(
            "concentration",
            "warning",
            "The nearest row is no nearer than chance would make it",
            f"{evidence} It stands out about as much when each column is shuffled by itself. "
            + _halves(chance),
            "Check that the rows were not scrambled, and keep only the columns that matter to you.",
        )
        return
    if chance:
        weak = case.contrast < 1.15 and chance.agreement < 2 * BY_CHANCE
    else:  # with nothing to shuffle, compare the nearest with the least of so many normal draws
        distances = found.concentration.distances
        lead = np.median(found.contrast.typical - found.contrast.nearest) / distances.max()
        luck = math.sqrt(2 * math.log(found.contrast.sites)) * (distances / distances.max()).std()
        weak = case.contrast < 1.05 or (case.contrast < _CLEAR_CONTRAST and lead <= luck)
    if weak:
        edits = case.counts_edits
        yield Verdict(
            "concentration",
            "warning" if case.contrast < 1.05 else "note",
            "Neighbors stand out only weakly",
            evidence,
            "Read the examples below before you rely on them."
            + " Long texts are often better compared by the letter triples they share." * edits,
            case.commands.profile(metric="qgram(3)") if edits else "",
        )


def _noise_columns(case: Case) -> Verdicts:
    found = case.found
    if not (found.relevance and found.weights):
        return
    loose = found.relevance.irrelevant
    share = sum(found.weights.shares[name] for name in loose)
    # Columns that make next to none of the distance can seem related by one coincidence.
    if len(loose) >= 3 and 0.4 <= share <= 0.97 and are_noise(case.study, loose):
        yield Verdict(
            "irrelevant",
            "warning",
            f"{len(loose):,} columns are unrelated to the rest, yet make {percent(share)} of the "
            "distance",
            f"They are {listed(loose, 4)}. Rows that are neighbors by the other "
            "columns are no more alike in these than any two rows.",
            "If they say nothing about your question, leave them out."
            + " This lists them all." * (len(loose) > MOST_NAMED),
            case.commands.without(loose),
        )


def _copies(case: Case) -> Verdicts:
    if not (copies := case.found.duplicates):
        return
    if copies.share >= 0.02:
        first = copies.largest[0]
        yield Verdict(
            "duplicates",
            "warning" if copies.share >= 0.1 else "note",
            f"{percent(copies.share)} of the rows are copies",
            f"{copies.exact:,} of {copies.rows:,} repeat an earlier row. Row {first['row']} "
            f"appears {first['times']:,} times.",
            "Copies crowd out other neighbors, and leak into test sets. List them.",
            case.commands.duplicates(0),
        )
    if (share := copies.indistinct / copies.rows) >= 0.02:
        schema = case.study.schema
        unused = [name for name, _ in schema.left_out] if schema else []
        yield Verdict(
            "indistinct",
            "warning" if share >= 0.1 else "note",
            f"This distance cannot tell {percent(share)} of the rows from another row",
            f"{copies.indistinct:,} rows are at a distance of 0 from an earlier row, although they "
            "are not copies." + f" The distance leaves out {listed(unused, 6)}." * bool(unused),
            "If their differences matter, choose columns or a metric that can see them.",
        )
    if copies.near_radius and 0.005 <= copies.near_share < 0.9:  # fewer come and go with the seed
        yield Verdict(
            "near_duplicates",
            "note",
            "Some rows are nearly copies",
            f"{percent(copies.near_share)} of the rows measured lie within "
            f"{amount(copies.near_radius)} of another, far closer than ordinary neighbors are.",
            "List them.",
            case.commands.duplicates(float(f"{copies.near_radius:.3g}")),
        )


def _hubs(case: Case) -> Verdicts:
    found = case.found.hubs
    if not (found and found.skewness > 3 and found.hub_share > 0.1):
        return
    first, cure = found.largest[0], _cure_for_hubs(case)
    yield Verdict(
        "hubs",
        "warning",
        "A few rows turn up as neighbors of very many others",
        f"These hubs fill {percent(found.hub_share)} of all the lists of {found.k} neighbors. Row "
        f"{first['row']} is in {first['lists']:,} lists, while {percent(found.orphan_share)} of "
        "the rows are in none.",
        "In a trial, this other distance had under half as many."
        if cure
        else f"Look at rows {listed([str(hub['row']) for hub in found.largest])}. If they are "
        "bland or nearly empty, leave them out.",
        case.commands.profile(**cure) if cure else "",
    )


def _cure_for_hubs(case: Case) -> dict[str, str]:
    """The first change of distance that halves the hubs' share on part of the sample."""
    study = case.study

    def hub_share(data: Any, metric: str | None = None) -> float:
        return hubs(data, metric, sample=_TRIAL_ROWS, threads=study.threads).hub_share

    rows, trials = study.distinct_rows[:_TRIAL_ROWS], list[tuple[Any, dict[str, str]]]()
    if case.counts_edits and (texts := study.items(rows)):
        trials = [(texts, {"metric": "qgram(3)"})]
    elif case.found.weights and (values := study.matrix(rows)) is not None:
        trials = [(values, {"metric": "cosine"})]
        trials += [(standardized(values), {"metric": "cosine", "scale": "standard"})]
        trials = [trial for trial in trials if trial[0].any(axis=1).all()]  # 0 has no direction
    before = hub_share(study.survey.sample(_TRIAL_ROWS)) if trials else 0
    cures = (change for data, change in trials if hub_share(data, change["metric"]) < before / 2)
    return next(cures, {})


def _outliers(case: Case) -> Verdicts:
    """A warning if the rows are noise, far beyond any typical distance, or spoil a scale."""
    found = case.found.outliers
    if not (found and case.found.contrast and len(rows := found.flagged)):
        return
    one, score, columns = len(rows) == 1, found.scores[rows[0]], found.columns(rows[:1])[0]
    times = amount(score / found.median)
    evidence = [f"Row {rows[0]} is {times} times as far from its neighbors as is usual."]
    if chief := [name for name, share in columns.items() if share >= 0.2]:
        share = percent(sum(columns[name] for name in chief))
        evidence.append(f"Of that distance, {share} comes from {listed(chief)}.")
    if noisy := len(found.noisy):
        subject = "It" if one else "They" if noisy == len(rows) else f"Of the rows, {noisy:,}"
        evidence.append(f"{subject} look{'s' * (noisy == 1)} like random noise.")
    if silenced := _silenced(case, chief):
        evidence.append(f"That inflates the scale of {listed(silenced)}, which then hardly counts.")
    evidence.append(f"The other checks leave {'this row' if one else 'these rows'} out.")
    massive = score > 10 * np.median(case.found.contrast.typical)
    yield Verdict(
        "outliers",
        "warning" if noisy or silenced or massive else "note",
        f"{counted(len(rows), 'row')} stand{'s' * one} apart from the rest",
        " ".join(evidence),
        f"Check row{'s' * (not one)} {listed([str(row) for row in rows], 6)} for errors. "
        + ("A robust scale resists such rows." if silenced else "This gives every row's score."),
        case.commands.profile(scale="robust") if silenced else case.commands.scores(),
    )


def _silenced(case: Case, columns: list[str]) -> list[str]:
    """Those of the columns whose scale an outlier has so inflated that other rows are alike."""
    schema, weights = case.study.schema, case.found.weights
    if not (schema and weights and schema.scale in ("standard", "range")):
        return []
    ordinary = np.median(list(weights.shares.values()))
    return [name for name in columns if 0 < weights.shares[name] < ordinary / 25]


def _dimension(case: Case) -> Verdicts:
    found = case.found
    if not (found.dimension and found.dimension.intrinsic.reliable):
        return
    estimate, columns = found.dimension.intrinsic, found.columns
    if columns is None or 2 * estimate.value <= columns >= 4:
        subject = f"{columns:,} columns behave" if columns else "The data behaves"
        size, low, high = map(rounded_dimension, (estimate.value, *estimate.interval))
        yield Verdict(
            "dimension",
            "note",
            f"{subject} like about {size} dimension{'s' * (size != '1')}",
            "That is how many independent ways a row has to differ from its neighbors"
            + (f" (between {low} and {high})." if low != high else ".")
            + " The fewer there are, the faster search is and the fewer rows cover the data.",
            "See its interval, and the distances that it holds for.",
            case.commands.dimension(),
        )


def rounded_dimension(value: float) -> str:
    return f"{value:.0f}" if value >= 5 else f"{value:.2g}"


def _lengths(case: Case) -> Verdicts:
    found = case.found
    if not found.changes or (found.columns or 0) < 8:  # fewer are likely to be coordinates
        return
    if not found.dimension or found.dimension.intrinsic.value < 2:  # size is all that varies
        return
    ratio, changed = found.changes.length_ratio or 1, found.changes.changed.get("cosine", 0)
    if ratio >= 4 and changed >= 0.5:
        yield Verdict(
            "lengths",
            "note",
            "The overall size of a row steers its neighbors",
            f"Large rows are {amount(ratio)} times the size of small ones, and {percent(changed)} "
            "of the neighbors change when size is ignored.",
            "If only the proportions within a row matter, use cosine distance.",
            case.commands.profile(metric="cosine"),
        )


def _slow_search(case: Case) -> Verdicts:
    found = case.found
    if not (found.costs and found.rows >= WORTH_AN_INDEX):
        return
    today = found.costs.sizes[0]
    if today.evaluations <= 0.5 * today.rows:
        return
    advice, command = "", ""
    if case.study.sample.embedding:
        advice = "If that is too slow, settle for 95% of the true neighbors."
        command = case.commands.search(recall=0.95)
    elif found.prunable:
        advice = "If that is too slow, accept neighbors up to 50% farther than the true ones."
        command = case.commands.search(epsilon=0.5)
    elif found.axioms and set(found.axioms.broken) <= {"isolation"}:
        advice = "The axioms of a metric held, so ns.metrics.declare may let an index skip rows."
    if advice:
        evidence = f"Expect {amount(today.evaluations)} distances for each query."
        headline = "An exact query measures most of the rows"
        yield Verdict("scan", "note", headline, evidence, advice, command)


_RULES: tuple[Callable[[Case], Verdicts], ...] = (
    _broken_axioms,
    _leaks,
    _missing_codes,
    _outliers,
    _hidden_weights,
    _noise_columns,
    _concentration,
    _hubs,
    _copies,
    _lengths,
    _dimension,
    _slow_search,
)

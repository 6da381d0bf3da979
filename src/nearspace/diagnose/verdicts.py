"""From measurements to a few plain sentences. A rule names a cause only after it has tested it.

benchmarks/verdicts.py counts how often each threshold here is met rightly and wrongly.
"""

import contextlib
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np

from nearspace._jit import Array
from nearspace.diagnose.advice import Python, Shell
from nearspace.diagnose.columns import Columns, from_first_rows, standardized
from nearspace.diagnose.forecasts import WORTH_AN_INDEX
from nearspace.diagnose.measurements import Measurements
from nearspace.diagnose.neighborhoods import Hubs, hubs, rounded_dimension
from nearspace.diagnose.relevance import (
    BY_CHANCE,
    ChanceTest,
    are_noise,
    chance_test,
    copies_are_chance,
)
from nearspace.diagnose.study import LISTED, NotMeasurableError, Study, amount, percent
from nearspace.errors import InvalidRowsError
from nearspace.tables.leaks import GIVEN_AWAY
from nearspace.tables.scaling import likely_missing_code
from nearspace.text import counted, listed, rows_listed

Level = Literal["warning", "good", "note"]

_CLEAR_CONTRAST = 1.5  # typical over nearest: from here on, neighbors stand out whatever the cause
_TRIAL_ROWS = 10_000
_FEWEST_TO_SHUFFLE = 100  # rows; among fewer, real structure often passes for chance
# A warning of one kind hides the symptoms that it can cause, until it has been dealt with.
_CAUSES = {
    "missing_code": ("mixed_units", "near_duplicates"),
    "mixed_units": ("hidden_weights", "irrelevant", "near_duplicates"),
    "outliers": ("near_duplicates",),
    "many_categories": ("irrelevant", "concentration", "hubs", "dimension"),
    "hidden_weights": ("irrelevant", "near_duplicates", "outliers note", "concentration note"),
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
    commands: Shell | Python
    labels: dict[int, str]

    @property
    def contrast(self) -> float:
        """Typical over nearest. A squared distance, such as cosine, is judged by its root."""
        ratio = self.found.contrast.typical_over_nearest if self.found.contrast else math.inf
        return math.sqrt(ratio) if self.found.squared else ratio

    @cached_property
    def chance(self) -> ChanceTest | None:
        """The test against chance, unless neighbors are clear and the columns plainly related."""
        found, clear = self.found, self.contrast >= _CLEAR_CONTRAST
        if not found.dimension or (clear and len(self.study.survey) < _FEWEST_TO_SHUFFLE):
            return None
        if clear and found.relevance and found.weights:
            tied = [found.weights.shares[name] for name, tie in found.relevance.ties.items() if tie]
            if sum(tied) > 0.25:  # real tables have over half, and shuffled ones next to none
                return None
        try:
            return chance_test(self.study)
        except NotMeasurableError:
            return None

    def row(self, row: int) -> str:
        """A row at the start of a sentence, with its text or its label."""
        texts, values = self.study.texts(np.array([row])), self.study.matrix(np.array([row]))
        if label := texts[0] if texts else self.labels.get(row):
            return f'Row {row} ("{label[:40]}{"..." * (len(label) > 40)}")'
        return f"Row {row}" + " (all zeros)" * bool(values is not None and not values.any())

    @property
    def counts_edits(self) -> bool:
        return self.found.metric == "levenshtein"


def judge(case: Case) -> tuple[Verdict, ...]:
    """Warnings, or else the word that there are none; then notes."""
    verdicts = [verdict for rule in _RULES for verdict in rule(case)]
    explained = {kind for v in verdicts if v.level == "warning" for kind in _CAUSES.get(v.kind, ())}
    verdicts = [v for v in verdicts if not explained & {v.kind, f"{v.kind} {v.level}"}]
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
    evidence = _contrast_in_words(found)
    if case.chance and case.contrast < _CLEAR_CONTRAST:
        evidence += " That is little, but it is not chance."
    elif case.chance and case.chance.is_chance:
        evidence += " The columns are unrelated, so the rows show no pattern beyond that."
    yield Verdict(
        "healthy",
        "good",
        "Nearest neighbors mean something here",
        evidence,
        "Look at the rows listed below. If their neighbors are right, search with this distance.",
        case.commands.search(),
    )


def _contrast_in_words(found: Measurements, only: str = "") -> str:
    """Two digits, counted from 1 for a ratio near it. More would change with the seed."""
    ratio = found.contrast.typical_over_nearest if found.contrast else math.nan
    times = f"{ratio:.2f}" if ratio < 2 else amount(float(f"{ratio:.2g}"))
    return (
        f"Two random rows are {only}{times} times as far apart as a row and its nearest neighbor."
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
        names, share = list(leaks), min(max(*leaks.values(), 0), 1)
        gives, whole = f"give{'s' * (len(names) == 1)} away", share >= GIVEN_AWAY
        settles = "" if whole else " Some of its values settle the target, or its range."
        yield Verdict(
            "leak",
            "warning",
            f"{listed(names, 4)} {f'all but {gives}' if whole else f'{gives} part of'} the target",
            f"Knowing {names[0]} alone removes {percent(share)} of the error in guessing the "
            f"target.{settles} That is typical of a copy, or of something recorded afterwards.",
            "If you will not know it for new rows, leave it out.",
            case.commands.without(names),
        )


def _missing_codes(case: Case) -> Verdicts:
    study, found = case.study, dict[float, list[str]]()
    for column in study.number_columns:
        if (code := likely_missing_code(column.values[~column.blank])) is not None:
            found.setdefault(code, []).append(column.name)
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


def _mixed_units(case: Case) -> Verdicts:
    for unit in case.found.outliers.units[:3] if case.found.outliers else ():
        digits = abs(math.log10(unit.factor))  # a few rows cannot tell 1,200 from 1,000
        near = abs(digits - round(digits)) < 0.05 * digits + 0.03
        times = amount(10 ** round(digits) if near else float(f"{10**digits:.2g}"))
        how = f"about {times} times {'larger' if unit.factor > 1 else 'smaller'} than expected"
        if unit.offset:
            scales = "Kelvin" if unit.factor == 1 else "Fahrenheit", "Celsius"
            how = "in {}, and not in {} like the rest,".format(
                *scales[:: 1 if unit.offset > 0 else -1]
            )
        yield Verdict(
            "mixed_units",
            "warning",
            f"{unit.column} seems to be in another unit in {counted(len(unit.rows), 'row')}",
            f"It is {how} in {rows_listed(unit.rows)}. The other checks leave such rows out.",
            "If so, convert them. To list them, get the rows marked as outliers in that column.",
            case.commands.scores(),
        )


def _many_categories(case: Case) -> Verdicts:
    """Categories of a few rows each set nearly all pairs apart, and so single out the rest."""
    study, rows = case.study, case.found.rows
    features = study.schema.features if study.schema and case.found.weights else ()
    many = {f.name: len(f.levels) for f in features if len(f.levels) >= max(rows / 5, 20)}
    if not 0 < len(many) < len(features):
        return
    columns, names = Columns.of(study, study.survey.sample(_TRIAL_ROWS)), list(many)
    ours, theirs = (
        from_first_rows(x, study.threads) for x in (columns.space, columns.without(names))
    )
    lost = theirs[np.arange(len(ours)), ours.argmin(axis=1)] > theirs.min(axis=1)
    share = 1 - np.mean((theirs.min(axis=1) / ours.min(axis=1)) ** 2)
    yield Verdict(
        "many_categories",
        "warning" if max(share, lost.mean()) >= 0.5 else "note",
        f"There are too many categories in {listed(names, 4)}",
        f"{names[0]} has {many[names[0]]:,} values in {rows:,} rows, so even close rows differ in "
        f"it. Such columns make {percent(share)} of the distance to the nearest row, and change "
        f"which row that is {percent(lost.mean())} of the time.",
        "If they only label the rows, leave them out. The text option compares names by spelling.",
        case.commands.without(names),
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
        advice = "Unless you mean that, scale the columns."
        if weights.falling:
            advice = (
                "If they are principal components, as they seem, leave them. If not, scale them."
            )
        yield Verdict(
            "hidden_weights",
            "note" if weights.falling else "warning",
            f"{listed(heavy, 4)} decide{'s' * (len(heavy) == 1)} {percent(total)} of the distance",
            f"That leaves {percent(1 - total)} for {rest}. Giving each column the same say changes "
            f"{percent(changed)} of the neighbors.",
            advice,
            case.commands.profile(scale="range" if _hardly_varying(case.study) else "standard"),
        )


def _concentration(case: Case) -> Verdicts:
    found, chance, clear = case.found, case.chance, case.contrast >= _CLEAR_CONTRAST
    if not (found.contrast and found.dimension):
        return
    evidence = _contrast_in_words(found, "only " * (not clear))
    agreement = (chance and chance.agreement) or 0
    if chance and chance.is_chance:
        if clear and 0 < (found.columns or 0) <= 3:  # coordinates need no pattern
            return
        letters = case.study.texts(case.study.rows[:1])
        yield Verdict(
            "concentration",
            "note" if clear and not letters else "warning",
            "The nearest row is no nearer than chance would make it",
            f"{evidence} It stands out about as much when "
            f"{'the letters are shuffled' if letters else 'each column is shuffled by itself'}.",
            "If these are random codes, look for exact matches only."
            if letters
            else "Check that the columns were not sorted or joined separately. If they are right, "
            "neighbors are alike in these columns, but form no groups or patterns.",
        )
    elif case.contrast < (1.15 if chance else 1.25) and agreement < 2 * BY_CHANCE:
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
            f"{len(loose):,} columns show no relation to the rest, yet make {percent(share)} of "
            "the distance",
            f"They are {listed(loose, 4)}. Rows that are neighbors by the other "
            "columns are no more alike in these than any two rows.",
            "If they say nothing about your question, leave them out."
            + " The option counts columns from 1." * bool(case.study.file and not case.study.named),
            case.commands.without(loose),
        )


def _copies(case: Case) -> Verdicts:
    if not (copies := case.found.duplicates):
        return
    if copies.share >= 0.02:
        first, command = copies.largest[0], case.commands.duplicates(0)
        times = "twice" if first["times"] == 2 else f"{first['times']:,} times"
        advice = "Copies crowd out other neighbors, and leak into test sets. List them."
        if not case.study.free_text and copies_are_chance(case.study):
            times += ". The columns have so few values that many rows match by chance"
            advice, command = "Ties decide the neighbors. Add a column that tells rows apart.", ""
        yield Verdict(
            "duplicates",
            "warning" if copies.share >= 0.1 else "note",
            f"{percent(copies.share)} of the rows are copies",
            f"{copies.exact:,} of {copies.rows:,} repeat an earlier row. "
            f"{case.row(first['row'])} appears {times}.",
            advice,
            command,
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
    if not ((found := case.found.hubs) and _ruled_by_hubs(found)):
        return
    first = found.largest[0]
    named = case.row(first["row"])
    cure, share = ({}, 0.0) if named.endswith("(all zeros)") else _cure_for_hubs(case)
    advice = "Trust a neighbor only if it has the row among its own, which a hub seldom does."
    if cure:
        advice = f"Use this distance, under which hubs fill {percent(share)} of the lists."
    elif len(found.hubs) <= LISTED or named.endswith("(all zeros)"):
        advice = "Leave out that row and any like it, if they are empty or failed to be computed."
    yield Verdict(
        "hubs",
        "warning",
        "A few rows turn up as neighbors of very many others",
        f"These hubs fill {percent(found.hub_share)} of all the lists of {found.k} neighbors. "
        f"{named} is in {first['lists']:,} lists, while "
        f"{percent(found.orphan_share)} of the rows are in none.",
        advice,
        case.commands.profile(**cure) if cure else "",
    )


def _ruled_by_hubs(found: Hubs) -> bool:
    most = found.occurrences[found.occurrences > 10 * found.k].max(initial=0)
    return found.skewness > 3 and (found.hub_share > 0.1 or most > 0.2 * len(found.rows))


def _cure_for_hubs(case: Case) -> tuple[dict[str, str], float]:
    """The first change of distance that clears the warning on these rows, and its hubs' share."""
    study, rows = case.study, case.study.distinct_rows
    trials: list[tuple[Any, dict[str, str]]] = []
    if case.counts_edits and (texts := study.texts(rows)):
        trials = [(texts, {"metric": "qgram(3)"})]
    elif case.found.weights and (values := study.matrix(rows)) is not None:
        trials = [(values, {"metric": "cosine"})]
        trials += [(standardized(values), {"metric": "cosine", "scale": "standard"})]
    for data, change in trials:
        with contextlib.suppress(InvalidRowsError):  # a row of zeros has no direction
            found = hubs(data, change["metric"], sample=len(rows), threads=study.threads)
            if not _ruled_by_hubs(found):
                return change, found.hub_share
    return {}, 0


def _outliers(case: Case) -> Verdicts:
    """A warning if the rows are noise, far beyond any typical distance, or spoil a scale."""
    found = case.found.outliers
    if not (found and case.found.contrast):
        return
    rows = found.flagged
    for unit in found.units:  # those have a verdict of their own
        rows = rows[~np.isin(rows, unit.rows)]
    if not len(rows):
        return
    one, score, columns = len(rows) == 1, found.scores[rows[0]], found.columns(rows[:1])[0]
    times = amount(score / found.median)
    evidence = [f"{case.row(rows[0])} is {times} times as far from its neighbors as is usual."]
    chief = [name for name, share in columns.items() if share >= 0.2]
    if 0 < len(chief) < (case.found.columns or 0):
        share = percent(sum(columns[name] for name in chief))
        evidence.append(f"Of that distance, {share} comes from {listed(chief)}.")
    if noisy := len(found.noisy):
        subject = "this row" if one else f"{'all' if noisy == len(rows) else noisy} of these rows"
        evidence.append(
            f"In {subject} the values do not go together as they do in the others. "
            "That may be noise, or a rare pattern."
        )
    check = f"Check {rows_listed(rows)} for errors."
    advice, command = "To list such rows, get every row's score and flag.", case.commands.scores()
    if tail := not noisy and chief and _in_long_tail(case.study, chief[0], rows):
        evidence.append(f"The values of {chief[0]} have a long tail, so this may well be right.")
        check = f"To compare {chief[0]} by ratio, replace it with its logarithm in your data."
    if weak := _silenced(case, chief):
        flat = weak[0] in _hardly_varying(case.study)
        evidence.append(
            f"Most rows have one value in {weak[0]}, so scaling magnifies any other."
            if flat
            else f"That inflates the scale of {listed(weak)}, which then hardly counts."
        )
        advice = "If they are right, use a scale that resists such rows."
        command = case.commands.profile(scale="range" if flat else "robust")
    evidence.append(f"The other checks leave {'it' if one else 'such rows'} out.")
    massive = not tail and score > 10 * case.found.contrast.usual_distance
    yield Verdict(
        "outliers",
        "warning" if noisy or (weak and not flat) or massive else "note",
        f"{counted(len(rows), 'row')} stand{'s' * one} apart from the rest",
        " ".join(evidence),
        f"{check} {advice}",
        command,
    )


def _in_long_tail(study: Study, name: str, rows: Array) -> bool:
    """Whether a column's large values lead up to the first row's, by steps that such a tail has."""
    values = next((c.values for c in study.number_columns if c.name == name), np.zeros(0))
    if not len(values) or not (usual := np.delete(values, rows) > 0).any():
        return False
    high, top = np.quantile(np.delete(values, rows)[usual], [0.75, 0.93])
    steps = np.diff(np.log(np.sort(values[(high <= values) & (values <= values[rows[0]])])))
    # An exponential tail does not quite double between these two quantiles.
    return bool(len(steps) and max(steps.max() / 2, math.log(2)) < math.log(top / high))


def _silenced(case: Case, columns: list[str]) -> list[str]:
    """Those of the columns that the outliers have scaled down until they hardly count."""
    schema, weights = case.study.schema, case.found.weights
    if not (schema and weights and schema.scale in ("standard", "range")):
        return []
    least, flat = np.median(list(weights.shares.values())) / 25, _hardly_varying(case.study)
    weak = {name: share for name in columns if (share := weights.shares[name]) < least}
    return [n for n, share in weak.items() if (schema.scale == "standard" if n in flat else share)]


def _hardly_varying(study: Study) -> set[str]:
    """The columns with one usual value, in which standardizing would make any other an outlier."""
    return {
        column.name
        for column in study.number_columns
        if not np.ptp(np.nanquantile(column.values, [0.25, 0.75]))
        and np.nanmax(column.values) - np.nanmin(column.values) > 10 * np.nanstd(column.values)
    }


def _dimension(case: Case) -> Verdicts:
    found = case.found
    if not (found.dimension and found.dimension.is_clear and found.columns):
        return
    if 2 * (value := found.dimension.intrinsic.value) <= found.columns >= 4:
        size, low, high = map(rounded_dimension, (value, *found.dimension.intrinsic.interval))
        yield Verdict(
            "dimension",
            "note",
            f"{found.columns:,} columns behave like about {size} dimension{'s' * (size != '1')}",
            "That is how many independent ways a row has to differ from its neighbors"
            f"{f' ({low} to {high})' * (low != high)}. The fewer there are, the faster search is "
            "and the fewer rows cover the data.",
            "Nothing needs repair. To see how it changes with scale, estimate it by itself.",
            case.commands.dimension(),
        )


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
    _mixed_units,
    _outliers,
    _many_categories,
    _hidden_weights,
    _noise_columns,
    _concentration,
    _hubs,
    _copies,
    _lengths,
    _dimension,
    _slow_search,
)

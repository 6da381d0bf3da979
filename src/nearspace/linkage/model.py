"""From the evidence to a score for each pair of a left and a right row, and to the matches."""

import math
from collections.abc import Sequence

import numpy as np

from nearspace._jit import Array
from nearspace.index.assignment import least_total
from nearspace.linkage.candidates import NEIGHBORS, Candidates, Search
from nearspace.linkage.checks import Checks
from nearspace.linkage.evidence import Evidence, log_ratios, logistic
from nearspace.linkage.fields import Field, row_texts, worded
from nearspace.linkage.words import Words

# The log odds of a match before any evidence. They start low, and then rise with the share of the
# rows that have a clear match. One step is taken, since more would feed on their own mistakes.
PRIOR = {"first": -2.0, "base": -2.2, "slope": 19.0, "upper base": 2.5, "upper slope": 5.0}
LEAST_SCORE = 0.25
_ROUNDS = 8  # of belief propagation


def gathered(
    fields: Sequence[Field], lefts: int, blocks: Array | None, checks: Checks, threads: int
) -> Evidence:
    """The evidence on each left row's candidates.

    The words of a field that the likeliest matches seldom share, such as each shop's stock, would
    only mislead. If there is such a field, the search is made again without them.
    """

    def evidence_by(used: Sequence[Field]) -> Evidence:
        pairs, words = _candidates(row_texts(used), lefts, blocks, checks, threads)
        return Evidence.of(pairs, words, fields, threads)

    evidence = evidence_by(used := worded(fields))
    kept = [field for field in used if not _misleads(field, used, evidence, lefts)] or used
    return evidence if kept == used else evidence_by(kept)


def _misleads(field: Field, used: Sequence[Field], evidence: Evidence, lefts: int) -> bool:
    """Whether a field differs in most of the likeliest matches, of which there are enough to tell.

    An amount that differs can hide every match, so for it those are judged by the other fields.
    """
    similarity = evidence.similarities[field.name]
    others = [evidence.similarities[other.name] for other in used if other is not field]
    if not others:
        return False
    if field.is_amount:
        stated = sum(~np.isnan(x) for x in others)
        likely = (sum(map(np.nan_to_num, others)) > 0.8 * stated) * 1.0
    else:
        likely = logistic(evidence.general() + PRIOR["first"]) ** 2
    alike = similarity > 0.3 if field.measures is None else similarity == 1
    doubt = 2 + 0.02 * lefts
    return bool(2 * (likely @ alike + doubt) < likely @ ~np.isnan(similarity) + doubt)


def _candidates(
    texts: list[str], lefts: int, blocks: Array | None, checks: Checks, threads: int
) -> tuple[Candidates, Words]:
    """Each left row's neighbors that are not far behind its nearest, and the checked matches."""
    search = Search.of(texts, np.arange(lefts, len(texts)), blocks, threads)
    pairs = search.candidates(np.arange(lefts), NEIGHBORS)
    best = pairs.best(pairs.cosine)
    pairs = pairs[pairs.cosine >= np.maximum(best - 0.3, best / 2)]
    known = checks.left << 32 | checks.right + lefts
    missed = checks.match & ~np.isin(known, pairs.rows << 32 | pairs.others)
    return pairs.join(search.pairs(checks.left[missed], checks.right[missed] + lefts)), search.words


def log_odds(
    evidence: Evidence, lefts: int, rights: int, one_to_one: bool, verdicts: Array
) -> Array:
    """For each pair, against its left row having no partner."""
    general = evidence.general()
    first = scores_of(evidence.pairs, general + PRIOR["first"], one_to_one)
    first = np.where(np.isnan(verdicts), first, verdicts)
    room = math.sqrt(lefts * min(lefts, rights)) if one_to_one else lefts
    share = (first.sum() + 1) / (room + 5)
    odds = general + evidence.learned(first)
    odds += min(
        PRIOR["base"] + PRIOR["slope"] * share, PRIOR["upper base"] + PRIOR["upper slope"] * share
    )
    if not one_to_one:  # the clear matches show whether right rows tend to be used once anyway
        taken = _of_others(evidence.pairs.others, first) > 0.5
        odds += np.minimum(log_ratios(taken * 1.0, first), 0)
    return np.asarray(odds)


def scores_of(pairs: Candidates, odds: Array, one_to_one: bool) -> Array:
    """Each pair's part of its left row's odds, to which having no partner adds 1.

    Where a right row can be used once, its other claimants lower the odds (belief propagation for
    data association, after Williams and Lau).
    """
    rows, others = pairs.rows, pairs.others
    own = discounted = np.exp(odds.clip(-30, 30))
    for _ in range(_ROUNDS * one_to_one):
        claims = own / (1 + _of_others(rows, discounted))
        discounted = own / (1 + _of_others(others, claims))
    return np.asarray(discounted / (1 + np.bincount(rows, discounted)[rows]))


def _of_others(groups: Array, values: Array) -> Array:
    """For each value, the sum of the others in its group."""
    return np.asarray((np.bincount(groups, values)[groups] - values).clip(0))


def decided(pairs: Candidates, odds: Array, one_to_one: bool) -> tuple[Array, float, Array]:
    """The final scores, the cut-off, and the positions of the pairs that are matches.

    Right rows that nothing tells apart share a score. They do not make it likelier that the left
    row has no partner, so each is given their sum.
    """
    scores = scores_of(pairs, odds, one_to_one)
    tied, expected = scores >= pairs.best(scores) * (1 - 1e-9), scores.sum()
    scores = np.where(tied, np.bincount(pairs.rows, scores * tied)[pairs.rows], scores).clip(max=1)
    tops = pairs.firsts(tied)
    cutoff = _cutoff(scores[tops], expected)
    if not one_to_one:
        return scores, cutoff, tops[scores[tops] >= cutoff]
    passing = np.flatnonzero(scores >= cutoff)
    rows, others = pairs.rows[passing], pairs.others[passing]
    taken = (np.bincount(rows)[rows] == 1) & (np.bincount(others)[others] == 1)
    taken[~taken] = least_total(rows[~taken], others[~taken], -scores[passing[~taken]])
    return scores, cutoff, passing[taken]


def _cutoff(scores: Array, expected: float) -> float:
    """Half the best F1 that the scores promise, which is the best cut-off (Lipton and others)."""
    ranked = np.sort(scores)[::-1]
    f1 = 2 * ranked.cumsum() / (np.arange(1, len(ranked) + 1) + max(expected, ranked.sum()))
    return max(float(f1.max(initial=0)) / 2, LEAST_SCORE)

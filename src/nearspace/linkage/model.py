"""From the evidence to a score for each pair of a left and a right row, and to the matches."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from nearspace._jit import Array
from nearspace.index.assignment import least_total
from nearspace.linkage.candidates import NEIGHBORS, Candidates, Search
from nearspace.linkage.checks import Checks
from nearspace.linkage.evidence import (
    CERTAIN,
    EQUAL,
    UNLIKE,
    Evidence,
    Terms,
    log_ratios,
    logistic,
    weighted,
)
from nearspace.linkage.fields import LONGEST_NAME, Field, naming, worded
from nearspace.linkage.groups import Grouping
from nearspace.linkage.weights import MATCH, Weights
from nearspace.linkage.words import Words
from nearspace.search.ids import spaced

LEAST_SCORE, _UNPROVEN = 0.25, 0.75
_SURE, _SURE_IN_SERIES = 0.7, 0.98  # scores of duplicates; the models of a series score high
_LEVELS = np.linspace(-12, 12, 49)  # of log odds
_SAMPLE = 2000  # rows
_ROUNDS = 8  # of belief propagation


@dataclass(frozen=True, eq=False)
class Matching:
    """The evidence on each left row's candidates, and on some decoys.

    A decoy is a right row with its nearest other right rows. Those are different things as a rule,
    so they show how alike two rows of this data can be without being a match.
    """

    evidence: Evidence
    decoys: Evidence
    lefts: int
    rights: int
    one_to_one: bool

    @classmethod
    def of(
        cls,
        fields: Sequence[Field],
        lefts: int,
        one_to_one: bool,
        blocks: Array | None,
        checks: Checks,
        threads: int,
    ) -> "Matching":
        """The words of a field that the likeliest matches seldom share, such as each shop's stock,
        would only mislead. If there is such a field, the search is made again without them."""

        def by(used: Sequence[Field]) -> Matching:
            pairs, words = _candidates(used, name, lefts, blocks, checks, threads)
            evidence = Evidence.of(pairs, words, fields, used, name, threads)
            rivals = np.maximum(pairs.rivals(pairs.cosine), _least_cosines(pairs))
            evidence.signs["lead"] = np.float32(pairs.cosine - rivals)
            real, rights = np.count_nonzero(pairs.rows < lefts), len(words.counts) - lefts
            return cls(evidence[:real], evidence[real:], lefts, rights, one_to_one)

        name = naming(fields, slice(lefts, None))
        found = by(used := worded(fields))
        kept = [f for f in used if not _misleads(f, found.evidence, lefts)] or used
        if kept != used:
            del found
            found = by(kept)
        return found._without_duplicates() if found.likeness > 0.1 else found

    def _without_duplicates(self) -> "Matching":
        """Where the decoys will count against pairs, those that are clear duplicates must go."""
        right = [field.take(slice(self.lefts, None)) for field in self.evidence.fields]
        grouping, pairs = Grouping.of(right, self.rights, self.evidence.threads), self.decoys.pairs
        scores = logistic(grouping.log_odds())
        first = grouping.firsts(
            scores * (scores > (_SURE_IN_SERIES if grouping.is_series else _SURE))
        )
        distinct = first[pairs.rows - self.lefts] != first[pairs.others - self.lefts]
        return replace(self, decoys=self.decoys[distinct | self.decoys.reordered])

    def likeliest(self) -> tuple[Array, Array]:
        """The left and the right rows of a sample of the pairs that the signs alone accept."""
        pairs, odds = self.evidence.pairs, self.evidence.first_odds(MATCH)
        tops = pairs.tops(odds)
        tops = tops[(odds[tops] > 0) | self.equal[tops]]
        tops = tops[spaced(len(tops), _SAMPLE)]
        return pairs.rows[tops], pairs.others[tops] - self.lefts

    def log_odds(self, verdicts: Array, weights: Weights = MATCH) -> Array:
        """For each pair, against its left row having no partner."""
        terms = self.terms(weights, verdicts)
        odds = weighted(terms, weights.pair) + weighted(terms, weights.prior)
        return np.select([self.equal, self.strangers[0]], [CERTAIN, -CERTAIN], odds)

    @cached_property
    def strangers(self) -> list[Array]:
        """The pairs and the decoys that only look alike as relatives do.

        Both must often be renamed, or the decoys must explain half of the renamed pairs. Many such
        pairs alone may have names in two languages, or be those of people who have married.
        """
        ours, theirs = self.evidence, self.decoys
        by_chance = theirs.relatives(theirs.first_odds(MATCH)) / _decoy_count(self.rights)
        odds = ours.first_odds(MATCH)
        explained = 2 * by_chance > ours.relatives(odds, share=0) / self.lefts
        kinds = explained | (by_chance * ours.relatives(odds) > 0)
        return [ours.of_kinds(kinds), theirs.of_kinds(kinds)]

    def suspects(self, chosen: Array) -> Array:
        """Which of these matches may be relatives, are variants of which the decoys explain over a
        tenth, or have another name as over a third do, like the two senators of each state."""
        tops = self.decoys.pairs.tops(self.decoys.first_odds(MATCH))
        ours, theirs = self.evidence[chosen], self.decoys[tops]
        variants, odds = ours.variants, ours.first_odds(MATCH)
        sides = odds[variants], theirs.first_odds(MATCH)[theirs.variants]
        real, decoys = (len(x) - np.sort(x).searchsorted(np.minimum(odds - 1, 2)) for x in sides)
        by_chance = (decoys + 0.5) * self.lefts / _decoy_count(self.rights)
        names = (x for x in ours.fields if x.letters <= LONGEST_NAME and naming([x]))
        unlike = (ours.similarities[x.name] < UNLIKE for x in names)
        renamed = sum(x for x in unlike if 3 * x.sum() > len(x))
        relatives = ours.renamed & self.decoys.relatives(self.decoys.first_odds(MATCH)).any()
        return np.asarray((variants & (10 * by_chance > real)) | (renamed > 0) | relatives)

    @cached_property
    def equal(self) -> Array:
        return self.evidence.equal & ~self.evidence.reordered

    @cached_property
    def open(self) -> Array:
        """The pairs of the left rows that equal no right row."""
        return np.asarray(self.evidence.pairs.best(self.equal * 1.0) == 0)

    @cached_property
    def likeness(self) -> float:
        """Near 1 if the left rows' best pairs have the same signs on average as the decoys, and
        there are enough to tell. The two sides are then written alike.

        By Hotelling's test, the squared Mahalanobis distance between the means is then about
        `noise`. Different sources exceed that by 0.2 or more, and halves of one by under 0.1.
        """
        ours, theirs = (x.pairs.tops(x.pairs.cosine) for x in (self.evidence, self.decoys))
        ours = ours[self.open[ours]]
        if not (len(ours) and len(theirs)):
            return 0.0
        samples = self.evidence[ours[spaced(len(ours), 2 * _SAMPLE)]], self.decoys[theirs]
        a, b = (np.array([x for x in side.signs.values() if np.ndim(x)]) for side in samples)
        gap, spread = a.mean(axis=1) - b.mean(axis=1), np.cov(np.hstack([a, b]))
        noise = len(a) * (1 / a.shape[1] + 1 / b.shape[1])
        excess = max(gap @ np.linalg.solve(spread + np.eye(len(a)) / 1000, gap) - noise, 0)
        return math.exp(-((excess / 0.15) ** 2) - (noise / 0.5) ** 4)

    def terms(self, weights: Weights, verdicts: Array) -> Terms:
        """The signs, and what the scores that they give show about the two tables."""
        pairs, sides = self.evidence.pairs, (self.evidence, self.decoys)
        first, decoys = (
            np.where(strangers, -CERTAIN, side.first_odds(weights))
            for side, strangers in zip(sides, self.strangers, strict=True)
        )
        scores = scores_of(pairs, np.where(self.equal, CERTAIN, first), self.one_to_one)
        scores = np.where(np.isnan(verdicts), scores, verdicts)
        rows, found = self.lefts - len(pairs.firsts(self.equal)), scores @ self.open
        room = rows * math.sqrt(min(1, self.rights / self.lefts)) if self.one_to_one else rows
        claims = _of_others(pairs.others, scores) * (not self.one_to_one)
        against = self._against_decoys(first, decoys, rows)
        share = max((found + 1) / (max(room, found) + 3), against["share"])
        unequal = share * rows + 1
        return {
            **self.evidence.signs,
            **self.evidence.learned(scores),
            # The clear matches show whether right rows tend to be used once anyway.
            "taken": claims.clip(max=1),
            "usually taken": np.minimum(log_ratios((claims > 0.5) * 1.0, scores), 0),
            "share": share,
            "like decoys": against["like decoys"],
            # Where most matches are equal rows, an unusual likeness is less often a match.
            "beyond chance": against["beyond chance"] * unequal / (unequal + self.lefts - rows),
        }

    def _against_decoys(self, ours: Array, theirs: Array, rows: int) -> Terms:
        """Of the left rows that look as good as a pair, the decoys show how many would do so with
        no partner at all (the target and decoy method of Elias and Gygi).

        A source resembles itself more than it does another, so as a rule that number is too high.
        It counts for a pair if it is low, but against it only if the sides are written alike.
        """
        tops, asked = self.evidence.pairs.tops(ours), _decoy_count(self.rights)
        real, decoys = (
            np.sort(ours[tops[self.open[tops]]]),
            np.sort(theirs[self.decoys.pairs.tops(theirs)]),
        )

        def counts(odds: Array, below: float, above: float) -> Array:
            return np.asarray(
                odds.searchsorted(_LEVELS + above) - odds.searchsorted(_LEVELS - below)
            )

        unseen = 0.5 + 100 / asked  # a few rows cannot show that look-alikes are rare
        by_chance = (rows + 1) / asked * (counts(decoys, 1, 4) + unseen)
        rate = np.interp(ours, _LEVELS, by_chance / (counts(real, 1, 4) + 1))
        # A pair is no evidence for itself.
        by_others = np.interp(ours, _LEVELS, by_chance / (counts(real, 1, 4) - 1).clip(0.1))
        excess = counts(real, 0, np.inf) / (rows + 5) - counts(decoys, 0, np.inf) / asked
        return {
            "share": excess.max(),  # at least this share of the rows have a partner
            "beyond chance": -np.log((2 * by_others).clip(0.02, 1)),
            "like decoys": self.likeness * rate.clip(max=1) ** 2,
        }


def _decoy_count(rights: int) -> int:
    return min(rights, _SAMPLE + rights // 20)


def _misleads(field: Field, evidence: Evidence, lefts: int) -> bool:
    """Whether a field differs in most of the likeliest matches, of which there are enough to tell.

    An amount that differs can hide every match, so for it those are judged by the other fields.
    """
    similarity = evidence.similarities[field.name]
    if len(evidence.used) < 2:
        return False
    if field.is_amount:
        likely = evidence.agree_without(field.name) * 1.0
        namesakes = evidence.similarities[evidence.name.name] > EQUAL
        rows = len(np.unique(evidence.pairs.rows[namesakes]))
        if 2 * rows > lefts and 5 * np.sum(similarity[namesakes] == 1) < rows:
            likely = namesakes.astype(float)  # the other fields may be such amounts too
    else:
        likely = logistic(evidence.first_odds(MATCH)) ** 2
    alike = similarity > 0.3 if field.measures is None else similarity == 1
    doubt = 2 + 0.02 * lefts
    return bool(2 * (likely @ alike + doubt) < likely @ ~np.isnan(similarity) + doubt)


def _candidates(
    used: Sequence[Field],
    name: Field | None,
    lefts: int,
    blocks: Array | None,
    checks: Checks,
    threads: int,
) -> tuple[Candidates, Words]:
    """Each left row's neighbors that are not far behind its nearest, the checked matches, and
    last the decoys."""
    rights = np.arange(lefts, len(used[0].spelling or ()))
    search = Search.of(used, rights, blocks, threads)
    decoys = rights[spaced(len(rights), _decoy_count(len(rights)))]
    pairs = search.candidates(np.append(np.arange(lefts), decoys), NEIGHBORS)
    differ = pairs.cosine < EQUAL
    if name and name.spelling:  # relatives may be equal in all the rest, or in all but order
        differ |= name.spelling.values[pairs.rows] != name.spelling.values[pairs.others]
    pairs = pairs[(pairs.rows < lefts) | differ]
    pairs = pairs[pairs.cosine >= _least_cosines(pairs)]
    known = checks.left << 32 | checks.right + lefts
    missed = checks.match & ~np.isin(known, pairs.rows << 32 | pairs.others)
    pairs = pairs.join(search.pairs(checks.left[missed], checks.right[missed] + lefts))
    return pairs[np.argsort(pairs.rows, kind="stable")], search.words


def _least_cosines(pairs: Candidates) -> Array:
    best = pairs.best(pairs.cosine)
    return np.asarray(np.maximum(best - 0.3, best / 2))


def scores_of(pairs: Candidates, odds: Array, one_to_one: bool) -> Array:
    """Each pair's part of its left row's odds, to which having no partner adds 1."""
    own = np.exp(odds.clip(-30, 30)) * discounts(pairs, odds, one_to_one)
    return np.asarray(own / (1 + np.bincount(pairs.rows, own)[pairs.rows]))


def discounts(pairs: Candidates, odds: Array, one_to_one: bool) -> Array:
    """Where a right row can be used once, its other claimants lower the odds by this factor
    (belief propagation for data association, after Williams and Lau)."""
    own, factors = np.exp(odds.clip(-30, 30)), np.ones(len(odds))
    for _ in range(_ROUNDS * one_to_one):
        claims = own / (1 + _of_others(pairs.rows, own * factors))
        factors = 1 / (1 + _of_others(pairs.others, claims))
    return factors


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
    # Weak matches are worth their risk only where several rows that are not equal seem to match.
    proven = np.sum((scores[tops] > 0.5) & (odds[tops] != CERTAIN)) >= np.clip(len(tops) / 6, 2, 5)
    cutoff = max(_cutoff(scores[tops], expected), LEAST_SCORE if proven else _UNPROVEN)
    if not one_to_one:
        return scores, cutoff, tops[scores[tops] >= cutoff]
    # Equal left rows share the score of their right row, but one of them should still have it.
    passing = np.flatnonzero(scores >= np.where(odds == CERTAIN, 0.001, cutoff))
    rows, others = pairs.rows[passing], pairs.others[passing]
    taken = (np.bincount(rows)[rows] == 1) & (np.bincount(others)[others] == 1)
    taken[~taken] = least_total(rows[~taken], others[~taken], -scores[passing[~taken]])
    return scores, cutoff, passing[taken]


def _cutoff(scores: Array, expected: float) -> float:
    """Half the best F1 that the scores promise, which is the best cut-off (Lipton and others)."""
    ranked = np.sort(scores)[::-1]
    f1 = 2 * ranked.cumsum() / (np.arange(1, len(ranked) + 1) + max(expected, ranked.sum()))
    return float(f1.max(initial=0)) / 2

"""The evidence that two rows are the same thing: the signs that count in any data, and what the
clear matches of this data add. `weights` turns both into log odds."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from nearspace._jit import Array
from nearspace.linkage.candidates import Candidates, text_space
from nearspace.linkage.fields import Field, row_texts, word_counts
from nearspace.linkage.weights import Weights
from nearspace.linkage.words import Coverage, Words
from nearspace.points import Dense
from nearspace.points.copies import first_copies
from nearspace.text import listed

CLEAR = 0.9  # a match with a lower score is doubtful
EQUAL = 0.9999  # a cosine that is 1 but for rounding
UNLIKE = 0.45  # a similarity below this is a wide difference
CERTAIN = 20.0  # the log odds of rows that are equal

_LEVELS = [0.05, 0.2, 0.35, 0.5, 0.65, 0.8, 0.9, 0.999]  # of similarity
_PRIOR_PAIRS = 5  # a level is taken to mean nothing until about this many matches say otherwise
_RANDOM_PAIRS = 10_000
_REPLACED = 0.6  # of a word: a slip or an abbreviation loses less
_UNCHANGED = 0.05  # of a word
_RESPACED = 0.25  # of a number: other spacing loses less, and another suffix more
_ROUNDING = 0.01  # standard deviations
_FEW = 7.5  # letters
_KINDS = _ONE_DIFFERS, _MANY_DIFFER, _ALIKE_BY_NAME = range(3)

Terms = dict[str, Any]  # each is a number, or an array with one for each pair


@dataclass(frozen=True, eq=False)
class Evidence:
    pairs: Candidates
    signs: Terms
    similarities: dict[str, Array]  # for each field: 1 if it is equal, and NaN if a side is blank
    used: list[str]  # the fields whose words the signs are about, from the likeliest name down
    fields: Sequence[Field]
    name: Field  # it says which thing a row is
    is_named: bool  # if not, `name` is just the text that says most
    names: Words  # of that field
    threads: int

    @classmethod
    def of(
        cls,
        pairs: Candidates,
        words: Words,
        fields: Sequence[Field],
        used: Sequence[Field],
        name: Field | None,
        threads: int,
    ) -> Self:
        """The `words` are those of the `used` fields."""
        similarities = {f.name: _similarity(f, pairs, threads, len(fields) == 1) for f in fields}
        places = [similarities[f.name] for f in fields if f.role in ("place", "point")]
        signs = {
            "constant": 1,
            "cosine": pairs.cosine,
            "log cosine": np.log(pairs.cosine + 0.05),
            "background": pairs.background,
            **_word_signs(pairs, words, threads),
            **_field_signs(used if len(used) > 1 else [], similarities, len(words.counts)),
            "same place": sum(place == 1 for place in places),
            "distance": sum(np.fmax(1 - place / 0.7, 0) ** 2 for place in places),
            "has place": sum(~np.isnan(place) for place in places),
        }
        signs = {name: np.float32(sign) for name, sign in signs.items()}
        used = sorted(used, key=lambda x: (x.measures is not None, -x.surprise * x.letters))
        title, headings = name or used[0], [x.name for x in used]
        names = Words.of(row_texts([title]), word_counts([title]), 0)
        return cls(pairs, signs, similarities, headings, fields, title, bool(name), names, threads)

    def with_fields(self, fields: Sequence[Field]) -> Self:
        """With the similarities in those of these fields that are new."""
        new = (field for field in fields if field.name not in self.similarities)
        more = {field.name: _similarity(field, self.pairs, self.threads, False) for field in new}
        return replace(self, similarities=self.similarities | more)

    def __getitem__(self, chosen: Any) -> Self:
        def part(terms: Terms) -> Terms:
            return {name: x[chosen] if np.ndim(x) else x for name, x in terms.items()}

        signs, similarities = part(self.signs), part(self.similarities)
        return replace(self, pairs=self.pairs[chosen], signs=signs, similarities=similarities)

    @property
    def equal(self) -> Array:
        """Which pairs have the same words, and differ in no field."""
        differ = [similarity < EQUAL for similarity in self.similarities.values()]
        return np.asarray((self.pairs.cosine > EQUAL) & ~np.logical_or.reduce(differ))

    @property
    def same_name(self) -> Array:
        """Which pairs are equal in the text that says most."""
        return np.asarray(self.similarities[self.used[0]] > EQUAL)

    @property
    def kinds(self) -> Array:
        """For each pair, how it differs. Two sources may word a name differently, so the pairs
        that are alike mainly in their name are a kind of their own."""
        equal = sum(x > EQUAL for x in self.similarities.values())
        differ = sum(x < EQUAL for x in self.similarities.values())
        by_name = (equal <= differ) & (self.similarities[self.name.name] > UNLIKE)
        return np.select([by_name, differ > 1], [_ALIKE_BY_NAME, _MANY_DIFFER], _ONE_DIFFERS)

    def first_odds(self, weights: Weights) -> Array:
        """The log odds from the signs alone, before anything is learned from the data."""
        return weighted(self.signs, weights.first)

    def relatives(self, log_odds: Array, share: float = 1 / 3) -> Array:
        """For each kind, how many of the likeliest pairs are `renamed`. It is 0 unless over this
        share are, both of that kind and of all.

        Rows of one table that are so often renamed are no duplicates. Their other fields describe
        what different things share, such as a town, a day or a family's ticket.
        """
        likely, kinds = logistic(log_odds) ** 2 * ~self.equal, self.kinds
        renamed = np.bincount(kinds, likely * self.renamed, len(_KINDS))
        pairs = np.bincount(kinds, likely, len(_KINDS))
        often = renamed.sum() > share * pairs.sum()
        return np.asarray(renamed * (renamed > 1 + share * pairs) * often)

    def of_kinds(self, chosen: Array) -> Array:
        """The renamed pairs of these kinds, except those that are alike mainly in their name."""
        return np.asarray(self.renamed & chosen[self.kinds] & (self.kinds != _ALIKE_BY_NAME))

    @cached_property
    def renamed(self) -> Array:
        """Which pairs are equal in some field, though each has a word in its name that the other
        lacks. Names that differ in a number are left to the signs: a slip makes another number."""
        renamed: Array = np.any([x > EQUAL for x in self.similarities.values()], axis=0)
        renamed &= (self.similarities[self.name.name] < EQUAL) & self.is_named
        _, both, either = _coverages(self.names, self.pairs[renamed], self.threads)
        renamed[renamed] = _has_other_word(both) & (either.lost_numbers == 0)
        return renamed

    @property
    def reordered(self) -> Array:
        """Which names have the same words in another order, and no comma to explain it."""
        spelling, commas = self.name.spelling, self.name.commas
        if spelling is None or commas is None:
            return np.zeros(len(self.pairs), bool)
        ends = [self.pairs.rows, self.pairs.others]
        unexplained = np.not_equal(*spelling.values[ends]) & np.equal(*commas[ends])
        return np.asarray(unexplained & (self.similarities[self.name.name] > EQUAL))

    @cached_property
    def _name_coverages(self) -> tuple[Coverage, ...]:
        return _coverages(self.names, self.pairs, self.threads)

    @property
    def variants(self) -> Array:
        """Which pairs differ as the members of a series do, and not just by typing errors or words
        left out: in a number, in a word of a name with no common code, or in the order of words."""
        _, both, either = self._name_coverages
        other_name = (_has_other_word(both) | (either.lost_numbers > _RESPACED)) & (
            both.codes < 0.2
        )
        numeric = (x for x in self.fields if x.measures is not None or x.is_code)
        numbers = sum(self.similarities[x.name] < EQUAL for x in numeric if x is not self.name)
        return np.asarray(other_name | self.reordered | (numbers > 0))

    @property
    def extended(self) -> Array:
        """Which pairs have one name that is the other with more words. Those may have been left out
        of a copy, or may make another thing, as PRO does."""
        _, both, either = self._name_coverages
        return np.asarray((both.changed < _UNCHANGED) & (either.changed > _REPLACED))

    def nearly_equal(self) -> Array:
        """Which pairs differ only in numbers: in one among many fields, or as by rounding."""
        texts = (self.similarities[x.name] < EQUAL for x in self.fields if x.measures is None)
        chosen: Array = (self.similarities[self.name.name] > EQUAL) & (sum(texts) == 0)
        pairs, values = self.pairs[chosen], [x[chosen] for x in self.similarities.values()]
        far = sum(
            (abs(x[pairs.rows] - x[pairs.others]) > _ROUNDING * np.nanstd(x, axis=0)).any(axis=1)
            for x in (field.measures for field in self.fields)
            if x is not None
        )
        unequal, stated = sum(x < EQUAL for x in values), sum(x >= 0 for x in values)
        chosen[chosen] = (4 * far <= unequal) | ((unequal == 1) & (stated >= 5))
        return chosen

    def agree_without(self, name: str) -> Array:
        """Which pairs are much alike in the other fields that are used."""
        others = [self.similarities[other] for other in self.used if other != name]
        return np.asarray(sum(map(np.nan_to_num, others)) > 0.8 * sum(~np.isnan(x) for x in others))

    def learned(self, scores: Array) -> Terms:
        """How usual each pair's differences are in the pairs that score high, as in Fellegi and
        Sunter's model. A field's agreement is among the signs already, so only its lack counts."""
        clear, signs = scores**2, self.signs

        def mean(sign: Array) -> float:
            return float((clear @ sign + 0.2) / (clear.sum() + 2))

        ratios = {name: log_ratios(x, scores) for name, x in self.similarities.items()}
        used = [ratios.pop(name) for name in self.used] * (len(self.used) > 1)
        shares = signs["lesser share"], signs["greater share"]
        loss = 1 - signs["lesser share"]
        usual_loss = mean(loss) - clear * loss / (clear.sum() + 2)  # in the other pairs
        return {
            "usual fields": sum(np.minimum(x, 0) for x in used),
            "other fields": sum(ratios.values()),
            "usual shares": sum(log_ratios(x, scores) for x in shares),
            "usual loss": loss * np.log(usual_loss + 0.003),
            # The likeliest pairs of a series differ in numbers or real words, and lie in crowds.
            "series": mean(np.maximum(signs["similar words"], signs["other numbers"])),
            "crowds": mean(signs["background"]),
            "clarity": (clear.sum() + 1) / (scores.sum() + 2),
        }

    def unusual(self, scores: Array) -> Array:
        """Which pairs differ widely in a field in which almost no other clear match does, differ in
        one that the clear matches share far less often than the other pairs, or differ at all in so
        few letters that one of them can make another name or code."""
        clear, unusual = scores >= CLEAR, ~self.equal & (self.signs["letters"] < np.log1p(_FEW))
        for similarity in self.similarities.values():
            differ, unequal, stated = similarity < UNLIKE, similarity < EQUAL, similarity >= 0
            others: Array = np.sum(differ & clear) - clear  # a pair is no evidence for itself
            unusual |= differ & (others < 0.02 * np.sum(clear & stated))
            # Spouses are alike because they differ in sex, which look-alikes as a rule do not.
            ours, theirs = ((unequal @ x + 1) / (stated @ x + 2) for x in (clear * 1, ~clear * 1))
            unusual |= unequal & (ours > theirs + 0.5)
        return np.asarray(unusual)

    def described(self, scores: Array) -> Iterator[str]:
        """How alike each field is in the clear matches, and in the candidates that are none."""
        rest = []
        for name, similarity in self.similarities.items():
            clear, none = (
                similarity[chosen & ~np.isnan(similarity)]
                for chosen in (scores >= CLEAR, scores <= 1 - CLEAR)
            )
            if len(clear) and len(none):
                yield (
                    f"{name}: equal in {np.sum(clear == 1):,} of {len(clear):,} sure pairs; "
                    f"{clear.mean():.0%} alike in those, and {none.mean():.0%} in rejected pairs"
                )
            else:
                rest.append(name)
        if rest:
            yield f"compared {listed(rest)}"

    def verdicts(self, chosen: Array) -> tuple[Array, Array]:
        """For each of these pairs, the names of the fields that agree and of those that differ."""
        values = np.column_stack([similarity[chosen] for similarity in self.similarities.values()])
        names = np.array(list(self.similarities), object)

        def named(flags: Array) -> Array:
            kinds, numbers = np.unique(first_copies(Dense(flags * 1.0)), return_inverse=True)
            return np.array([", ".join(names[row]) for row in flags[kinds]], object)[numbers]

        return named(values == 1), named(values < 1)


def _has_other_word(both: Coverage) -> Array:
    """A word that the other row nearly has counts if it is too usual to be a slip, as with Mrs."""
    return np.asarray(np.minimum(both.changed, 2 * both.lost + both.lost_to_similar) > _REPLACED)


def _coverages(words: Words, pairs: Candidates, threads: int) -> tuple[Coverage, ...]:
    """That of each pair's first row, and the lesser and the greater of those of its two rows."""
    ours = words.coverage(pairs.rows, pairs.others, threads)
    theirs = words.coverage(pairs.others, pairs.rows, threads)
    return ours, *(Coverage(*map(which, ours, theirs)) for which in (np.minimum, np.maximum))


def _word_signs(pairs: Candidates, words: Words, threads: int) -> Terms:
    """What only one row lacks may be left out. What each lacks of the other was replaced."""
    ours, both, either = _coverages(words, pairs, threads)
    return {
        "lesser share": both.share,
        "greater share": either.share,
        "letters": np.log1p(both.letters),
        "unstated": either.unstated**2,
        "common code": both.codes.clip(max=1),
        "changed word": either.changed.clip(max=1),
        "replaced word": both.changed.clip(max=1),
        "lost words": np.log1p(2 * either.lost),
        "lost left words": np.log1p(2 * ours.lost) * (words.usage.lefts > 0),
        "lost first word": either.lost_first,
        "other numbers": both.lost_numbers.clip(max=1),
        "other codes": both.lost_codes.clip(max=1),
        "similar words": both.lost_to_similar.clip(max=1),
    }


def _field_signs(fields: Sequence[Field], similarities: Terms, rows: int) -> Terms:
    def total(value: Callable[[Field, Array], Any]) -> Any:
        return sum(value(field, similarities[field.name]) for field in fields)

    agreement = total(lambda field, x: field.surprise * np.nan_to_num(x) ** 2)
    names = total(lambda field, x: field.surprise * (x > EQUAL) * (field.role == "text"))
    conflicts = total(lambda _, x: np.fmax(1 - x / 0.4, 0))
    return {
        "several fields": bool(fields),
        "rare agreement": np.clip(agreement - np.log(rows), 0, 20) / 10,
        "equal name": np.minimum(names / np.log(rows + 1), 1),
        "conflicts": conflicts / (1 + total(lambda _, x: 1 - np.isnan(x))),
        "unequal numbers": np.log1p(total(lambda field, x: (x < 1) * (field.measures is not None))),
    }


def weighted(terms: Terms, weights: Mapping[str, float]) -> Array:
    return np.asarray(sum(weight * terms[name] for name, weight in weights.items()), float)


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

"""Fits the weights of record linkage: `python -m benchmarks.matching_weights`.

It rewrites src/nearspace/linkage/weights.py. With `apart`, it instead fits them once without each
source of tasks, and prints the quality on that source. That takes about ten minutes.
"""

import subprocess
import sys
from collections import Counter
from pathlib import Path

import numpy as np
from scipy.optimize import minimize
from scipy.sparse import csr_array

from benchmarks import matching, matching_tasks
from nearspace import tables
from nearspace.linkage import model, weights
from nearspace.linkage.checks import Checks
from nearspace.linkage.evidence import CERTAIN, logistic, weighted
from nearspace.linkage.fields import as_records, own_fields
from nearspace.linkage.groups import Grouping
from nearspace.linkage.links import matching_of

# The goal of any other task is its baseline.
GOALS = {"abt_buy": 0.96, "amazon_google": 0.75, "dblp_acm": 0.993, "imdb_tmdb": 0.925}
GOALS |= {"cora": 0.88, "FEBRL 3": 0.998, "FEBRL 4": 1.0}
RIDGE = 3e-5
FOUND = 1.7  # F1 gains more from a match that is found than it loses by a wrong one


def worth_of(task):
    if task.right is None and task.source in ("amazon_google", "imdb_tmdb"):
        return 0.3  # many duplicates within each side are not labelled
    if task.name.startswith("list:"):
        return 2  # they are many tasks of few sources
    return 8 if task.name in GOALS else 0.5 if "short" in task.name else 1


class Case:
    """A task with its evidence, and a weighted sample of its choices: each is one of `pairs` or
    none, where the pairs of a choice have the same number in `choices`."""

    def __init__(self, task, part):
        self.task, self.model, self.baseline = task, self.modelled(task), matching.baseline(task)
        self.pairs, things = self.model.evidence.pairs, task.things
        self.true = things[self.pairs.rows] == things[self.pairs.others]
        self.draw(part)

    def draw(self, part):
        choices, chances, found = self.chances()
        drawn = np.random.default_rng(0).random(choices.max(initial=0) + 1)[choices] < chances
        self.sample, rows = np.flatnonzero(drawn), len(self.task.left)
        self.choices = choices[self.sample]
        # One mistake costs more where there are few matches, and where the baseline makes few.
        self.weight = (
            part
            * worth_of(self.task)
            * (0.4 / (1.1 - max(self.goal, 0.3)) if self.goal else self.EMPTY)
        )
        worth = self.weight / (self.task.partners + self.SLACK * rows + 30)
        self.worth = (worth * np.where(found, FOUND, 1))[self.sample] / chances[self.sample]

    @property
    def goal(self):
        return GOALS.get(self.task.name, self.baseline) if self.task.partners else 0

    def examples(self, terms, names, chosen):
        columns = (np.broadcast_to(terms[name], len(self.pairs))[chosen] for name in names)
        return np.column_stack(list(columns)).astype(np.float32)


class TwoTables(Case):
    SLACK, EMPTY, OWN_CONSTANT = 0.1, 1.5, 0

    def modelled(self, task):
        recipe = tables.metric()
        left, right = as_records(task.left, recipe), as_records(task.right, recipe)
        return matching_of(
            left, right, recipe.choices, task.one_to_one, None, Checks.of([], 1, 1), 1
        )[0]

    def chances(self):
        found = self.pairs.best(self.true * 1.0) > 0
        rows = [len(self.pairs.firsts(kind & self.model.open)) + 1 for kind in (found, ~found)]
        chances = np.where(found, 350 / rows[0], 500 / rows[1]).clip(max=1)
        return self.pairs.rows, chances * self.model.open, found

    def terms(self, fitted):
        return self.model.terms(fitted, np.full(len(self.pairs), np.nan))

    def rivalry(self, odds):
        """What the other claimants of each right row take from the odds."""
        odds = np.where(self.model.equal, CERTAIN, odds)
        return np.log(model.discounts(self.pairs, odds, self.task.one_to_one))

    def margins(self, odds, prior):
        """Each row's best pair, and how far its odds, without the prior, lie above the cut-off."""
        odds = np.where(self.model.equal, CERTAIN, odds + self.rivalry(odds + prior))
        tops, cutoff = self.pairs.tops(odds), max(self.goal / 2, model.LEAST_SCORE)
        behind = np.exp(odds - self.pairs.best(odds))
        rivals = np.bincount(self.pairs.rows, behind * (behind < 1 - 1e-9))[self.pairs.rows[tops]]
        margins = odds[tops] + np.log(((1 - cutoff) / cutoff - rivals).clip(1e-9))
        if self.task.one_to_one:  # equal left rows cannot all have one right row
            first = np.unique(self.pairs.others[tops], return_index=True)[1]
            margins[self.model.equal[tops] & ~np.isin(np.arange(len(tops)), first)] = -CERTAIN
        return tops, margins

    def quality(self, fitted):
        odds = self.model.log_odds(np.full(len(self.pairs), np.nan), fitted)
        chosen = model.decided(self.pairs, odds, self.task.one_to_one)[2]
        return self.task.quality(self.true[chosen].sum(), len(chosen))


class OneTable(Case):
    SLACK, EMPTY, OWN_CONSTANT = 0.01, 3, 0.15

    def modelled(self, task):
        recipe = tables.metric()
        return Grouping.of(
            own_fields(as_records(task.left, recipe), recipe.choices), len(task.left), 1
        )

    def chances(self):
        hard = np.exp(7 * self.pairs.cosine + 2 * self.model.evidence.signs["greater share"])
        chances = np.where(
            self.true, 700 / (self.true.sum() + 1), 2500 * hard / (hard @ ~self.true + 1)
        )
        return np.arange(len(hard)), chances.clip(0.005, 1) * ~self.model.evidence.equal, self.true

    def terms(self, fitted):
        return self.model.terms(fitted)

    def rivalry(self, odds):
        return np.zeros(len(odds))

    def margins(self, odds, prior):
        odds = np.where(self.model.evidence.equal, CERTAIN, odds)
        likely = np.flatnonzero(odds + prior > -9)
        return likely, odds[likely]

    def quality(self, fitted):
        return self.task.quality_of_groups(self.model.firsts(logistic(self.model.log_odds(fitted))))


def regression(cases, examples, offsets, own_constant):
    """Conditional logistic regression by Newton's method. Any true pair is a right choice."""
    x, offsets, terms = np.concatenate(examples), np.concatenate(offsets), examples[0].shape[1]
    if own_constant:
        own = np.eye(len(cases), dtype=np.float32) * own_constant
        x = np.hstack([x, own.repeat(list(map(len, examples)), axis=0)])
    true = np.concatenate([case.true[case.sample] for case in cases])
    worth = np.concatenate([case.worth for case in cases]) / len(cases)
    numbers = np.concatenate([case.choices + (at << 32) for at, case in enumerate(cases)])
    _, firsts, choices = np.unique(numbers, return_index=True, return_inverse=True)
    summed = csr_array((np.ones(len(x), np.float32), (choices, np.arange(len(x)))))

    def judged(beta):
        odds = np.exp((x @ np.float32(beta) + offsets).clip(-40, 40))
        whole, right = 1 + summed @ odds, np.where(summed @ true, summed @ (odds * true), 1)
        loss = worth[firsts] @ np.log(whole / right) + RIDGE * beta @ beta / 2
        return loss, odds / whole[choices], odds * true / right[choices]

    beta, last = np.zeros(x.shape[1]), np.inf
    while (now := judged(beta))[0] < last - 2e-5:
        last, scores, wanted = now
        scored = x * np.float32(scores)[:, None]
        means = summed @ scored
        curvature = (scored.T * np.float32(worth)) @ x - (
            means.T * np.float32(worth[firsts])
        ) @ means
        slope = np.float32((scores - wanted) * worth) @ x + RIDGE * beta
        step = np.linalg.solve(curvature + RIDGE * np.eye(len(beta)), slope)
        while judged(beta - step)[0] > last and abs(step).max() > 1e-4:
            step /= 2
        beta -= step
    return beta[:terms].round(2).tolist()


def best_prior(cases, terms, odds, start):
    """The weights with the best mean F1, where what falls short of a goal counts double."""
    parts = []
    for number, (case, x, z) in enumerate(zip(cases, terms, odds, strict=True)):
        chosen, margins = case.margins(z, weighted(x, start))
        parts.append(
            (case.examples(x, start, chosen), margins, case.true[chosen], 0 * chosen + number)
        )
    x, margins, true, tasks = map(np.concatenate, zip(*parts, strict=True))
    partners, goals, worth, rows = np.array(
        [(c.task.partners, c.goal, c.weight / len(cases), len(c.task.left)) for c in cases]
    ).T

    def loss(beta):
        taken = logistic(2 * (margins + x @ beta))
        right, matches = (np.bincount(tasks, taken * y, len(cases)) for y in (true, 1))
        # With nothing to find, each row that is not matched is right.
        whole = matches + np.where(partners, partners, 0.15 * rows)
        f1 = np.where(partners, 2 * right, -matches) / whole
        short = np.where(partners, (goals - f1) / 0.01, -50)
        pull = worth * (1 + logistic(short)) / whole
        gains = pull[tasks] * (np.where(partners[tasks], 2 * true, -1) - f1[tasks])
        value = worth @ (f1 - 0.01 * np.logaddexp(0, short)) - 1e-5 * beta @ beta
        return -value, 2e-5 * beta - 2 * gains * taken * (1 - taken) @ x

    found = minimize(loss, list(start.values()), jac=True, method="L-BFGS-B", tol=1e-7).x
    return dict(zip(start, found.round(2).tolist(), strict=True))


def fit(cases, like):
    """New numbers for the terms of `like`.

    Each task has a constant of its own while the `pair` weights are fitted, so that those say what
    tells a match from a look-alike in one table. The `prior` then stands in for the constants.
    """

    def fitted(names, terms, offsets, own_constant):
        examples = [c.examples(x, names, c.sample) for c, x in zip(cases, terms, strict=True)]
        offsets = [x[c.sample] for c, x in zip(cases, offsets, strict=True)]
        return dict(zip(names, regression(cases, examples, offsets, own_constant), strict=True))

    signs, zeros = [c.model.evidence.signs for c in cases], [np.zeros(len(c.pairs)) for c in cases]
    first = fitted(like.first, signs, zeros, cases[0].OWN_CONSTANT)
    terms = [case.terms(like._replace(first=first)) for case in cases]
    rivalry = [c.rivalry(weighted(x, first)) for c, x in zip(cases, signs, strict=True)]
    pair = fitted(like.pair, terms, rivalry, 1.0)
    odds, prior = [weighted(x, pair) for x in terms], dict.fromkeys(like.prior, 0.0)
    for _ in range(2):  # the rivalry depends on the prior
        prior = best_prior(cases, terms, odds, prior)
    return weights.Weights(first, pair, prior)


def all_cases():
    """The cases of `match` and of `deduplicate`. A source with many tasks counts less for each."""
    tasks = list(matching_tasks.fitted())
    for kind, one in (TwoTables, False), (OneTable, True):
        chosen = [task for task in tasks if (task.right is None) == one]
        sources = Counter(task.source for task in chosen)
        yield [kind(task, sources[task.source] ** -0.3) for task in chosen]


def write(match, duplicates):
    path = Path(weights.__file__)
    start = path.read_text().partition("\nMATCH = ")[0]
    path.write_text(f"{start}\nMATCH = {match}\n\nDUPLICATES = {duplicates}\n")
    subprocess.run(["ruff", "format", path], check=True)


def apart(cases, like):
    for source in dict.fromkeys(case.task.source for case in cases):
        fitted = fit([case for case in cases if case.task.source != source], like)
        for case in cases:
            if case.task.source == source:
                yield case.task, case.baseline, case.quality(fitted)


if __name__ == "__main__":
    jobs = zip(all_cases(), (weights.MATCH, weights.DUPLICATES), strict=True)
    if sys.argv[1:] == ["apart"]:
        matching.report(result for job in jobs for result in apart(*job))
    else:
        write(*(fit(*job) for job in jobs))

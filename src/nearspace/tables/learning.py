"""Weights learned from a target, so that columns which say nothing about it lose their say.

Each row's target is predicted by the other rows' targets, averaged with weights exp(-d^2), and the
feature weights in d are those that predict best (Weinberger and Tesauro's metric learning for
kernel regression, with a diagonal matrix). Features are judged together, so two that matter only
in combination are found. A feature that does not clearly lower the error then gets weight 0.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from nearspace.errors import InvalidRowsError
from nearspace.tables.frames import as_table
from nearspace.tables.leaks import giveaways
from nearspace.tables.mixed import MOST_AXES
from nearspace.tables.scaling import Summary
from nearspace.tables.schema import Schema
from nearspace.tables.table import Column, Table
from nearspace.text import listed

Floats = NDArray[np.float64]

TRAINING_ROWS = 2_000  # more rows than this are sampled

_FEWEST_ROWS = 20
_MOST_CLASSES = 200
_PENALTY = 0.1  # times the total weight over the square root of the number of rows
_STANDARD_ERRORS = 2.0


def learn_weights(data: ArrayLike, target: ArrayLike, *, seed: int = 0) -> Floats:
    """Euclidean weights for the columns of a matrix, under which near rows have like targets.

    The weights multiply squared differences in the columns' own units, and include their scaling.
    `target` holds class labels or numbers; rows where it is blank are passed over. Give training
    rows only. The cost is quadratic in the number of rows up to 2,000, and constant beyond.

    >>> x = np.random.default_rng(0).normal(size=(300, 4))
    >>> (learn_weights(x, x[:, 0] * x[:, 2] > 0) > 0).tolist()
    [True, False, True, False]
    """
    values = np.asarray(data, dtype=np.float64)
    if values.ndim != 2:
        raise ValueError(f"expected a row for each item, not an array of shape {values.shape}")
    if len(rows := np.flatnonzero(~np.isfinite(values).all(axis=1))):
        raise InvalidRowsError(rows, "holds NaN or infinity")
    labels = as_table({"target": target}).columns[0]
    if len(labels) != len(values):
        raise ValueError(f"there are {len(values)} rows but {len(labels)} targets")
    rows = training_rows(labels, seed)
    spreads = np.array([Summary.of(column[:, None], "standard").spread for column in values.T])
    scaled = (values[rows] - Summary.of(values, "standard").centers) / spreads
    return np.asarray(relevance(scaled, np.arange(len(spreads)), labels.take(rows)) / spreads**2)


def weighted(schema: Schema, table: Table, target: Column, seed: int) -> Schema:
    """The schema with weights learned from `target`, and without the features that got none."""
    rows = training_rows(target, seed)
    sample = table.take(rows)
    blocks = [np.hstack(f.axes(f.encode(sample), MOST_AXES)) for f in schema.features]
    spreads = np.array([Summary.of(block, "standard").spread for block in blocks])
    owners = np.repeat(np.arange(len(blocks)), [block.shape[1] for block in blocks])
    found = relevance(np.hstack(blocks) / spreads[owners], owners, target.take(rows)) / spreads**2
    pairs = list(zip(schema.features, (found / found.max()).tolist(), strict=True))
    reason = f"no help with {target.name}"
    leaks = [name for name in giveaways(table, target) if name in schema.used]
    warning = f"{listed(leaks)} all but gives away {target.name}: ignore it if new rows lack it"
    return replace(
        schema,
        notes=(*schema.notes, *[warning] * bool(leaks)),
        features=tuple(replace(f, weight=f.weight * weight) for f, weight in pairs if weight),
        left_out=(*schema.left_out, *((f.name, reason) for f, weight in pairs if not weight)),
    )


def training_rows(target: Column, seed: int) -> NDArray[np.intp]:
    """The rows that have a target, or a sample in which rare classes are kept."""
    if target.doubt:
        raise target.error()
    rows = np.flatnonzero(~target.blank)
    if len(rows) < _FEWEST_ROWS:
        raise ValueError(
            f"learning weights takes at least {_FEWEST_ROWS} rows with a target, not {len(rows)}"
        )
    if len(rows) <= TRAINING_ROWS:
        return rows
    _, classes, sizes = np.unique(target.values[rows], return_inverse=True, return_counts=True)
    chance = sizes[classes] ** -0.5 if len(sizes) <= _MOST_CLASSES else np.ones(len(rows))
    generator = np.random.default_rng(seed)
    return np.sort(generator.choice(rows, TRAINING_ROWS, replace=False, p=chance / chance.sum()))


def relevance(coordinates: Floats, owners: NDArray[np.intp], target: Column) -> Floats:
    """A weight from 0 to 1 for each feature, where `owners` gives each coordinate's feature."""
    clipped = np.clip(coordinates - coordinates.mean(axis=0), -30, 30)
    model = _KernelRegression(clipped.astype(np.float32), owners, _responses(target))
    count = int(owners.max()) + 1
    weights = model.fitted(np.full(count, min(0.5, 1 / np.sqrt(count))))
    if (weights := model.pruned(weights)).any():
        weights = model.fitted(weights)  # this too may leave none
    if not weights.any():
        raise ValueError(f"no column helps to predict {target.name!r}, so there are no weights")
    return np.asarray(weights / weights.max())


def _responses(target: Column) -> NDArray[np.float32]:
    """The target as columns of total variance 1: one for a number, one for each class."""
    values: NDArray[Any]
    if target.kind == "text":
        values = np.unique(target.keys, return_inverse=True)[1][target.values]
    else:
        values = target.values
    distinct, classes = np.unique(values, return_inverse=True)
    if len(distinct) < 2:
        raise ValueError(f"{target.name!r} is the same in every row, so nothing can be learned")
    if not np.isfinite(distinct).all():
        raise ValueError(f"{target.name!r} holds an infinite value")
    if target.kind == "text" and len(distinct) > min(_MOST_CLASSES, len(values) / 2):
        raise ValueError(f"{target.name!r} has {len(distinct)} classes, too many to learn from")
    few_whole = len(distinct) <= min(30, len(values) / 5) and np.all(distinct == distinct.round())
    is_class = target.kind == "text" or few_whole
    responses = np.eye(len(distinct))[classes] if is_class else values.reshape(len(values), -1)
    summary = Summary.of(responses, "standard")
    return np.asarray((responses - summary.centers) / summary.spread, dtype=np.float32)


@dataclass(frozen=True)
class _KernelRegression:
    points: NDArray[np.float32]
    owners: NDArray[np.intp]
    responses: NDArray[np.float32]

    def influence(self, weights: Floats) -> NDArray[np.float32]:
        """How much each row counts in predicting each other row."""
        scaled = self.points * np.sqrt(weights[self.owners]).astype(np.float32)
        closeness: NDArray[np.float32] = (2 * scaled) @ scaled.T
        closeness -= np.square(scaled).sum(axis=1)  # minus d^2, up to a constant in each row
        np.fill_diagonal(closeness, -np.inf)
        closeness -= closeness.max(axis=1, keepdims=True)
        np.exp(np.maximum(closeness, -40, out=closeness), out=closeness)  # no slow subnormals
        closeness /= closeness.sum(axis=1, keepdims=True)
        return closeness

    def errors(self, weights: Floats) -> Floats:
        residuals = self.influence(weights) @ self.responses - self.responses
        return np.asarray(np.square(residuals).sum(axis=1), dtype=np.float64)

    def loss_and_gradient(self, weights: Floats) -> tuple[float, Floats]:
        influence = self.influence(weights)
        predicted = influence @ self.responses
        residuals = predicted - self.responses
        pull = residuals @ self.responses.T
        pull -= (residuals * predicted).sum(axis=1, keepdims=True)
        pull *= influence  # each row sums to 0, which removes one term of (x_i - x_j)^2
        cross = (self.points * (pull @ self.points)).sum(axis=0)
        slopes = 2 * (2 * cross - pull.sum(axis=0) @ np.square(self.points)) / len(pull)
        penalty = _PENALTY / np.sqrt(len(pull))
        loss = np.square(residuals, dtype=np.float64).sum() / len(pull)
        loss += penalty * np.log1p(weights).sum()
        return float(loss), np.bincount(self.owners, slopes) + penalty / (1 + weights)

    def fitted(self, start: Floats) -> Floats:
        """The best weights near `start`, of which those that are 0 stay 0."""
        from scipy.optimize import minimize

        bounds: Any = [(0, 1e4 if weight else 0) for weight in start]
        options: Any = {"maxfun": 60, "ftol": 1e-4}
        found = minimize(
            self.loss_and_gradient,
            start,
            jac=True,
            method="L-BFGS-B",
            bounds=bounds,
            options=options,
        )
        return np.asarray(found.x)

    def pruned(self, weights: Floats) -> Floats:
        """Weights without the features whose loss could be chance, the slightest tried first."""
        errors = self.errors(weights)
        for feature in np.argsort(weights)[np.count_nonzero(weights == 0) :]:
            without = np.where(np.arange(len(weights)) == feature, 0.0, weights)
            harm = self.errors(without) - errors
            if harm.mean() <= _STANDARD_ERRORS * harm.std() / np.sqrt(len(harm)):
                weights, errors = without, errors + harm
        return weights

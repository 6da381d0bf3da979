"""From coordinates to codes, through as few principal axes as pay, and how far those codes err.

A site x has the key `size(x) - 2 q.x` for a query q, and nearer sites have lower keys. Its size is
its squared length on the axes, plus a fitted share of the squared length that they leave out, which
is its tail. Under the inner product every size is 0.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from nearspace._jit import Array, inline, run_chunks
from nearspace._jit.vectors import maximum, minimum
from nearspace.approximate.ivf.codes import (
    LANES,
    ROUNDING,
    Codes,
    Stripes,
    encode,
    multiply,
    new_codes,
    new_tallies,
    padded,
    stripes_of,
)
from nearspace.points import Points
from nearspace.search.geometry.axes import Cloud, cloud_of, coordinates
from nearspace.search.method import Step, Workload, run
from nearspace.space import Space
from nearspace.stored import stored

NANOSECONDS_PER_CODE = 0.009
_WIDTHS = LANES * np.array([2, 3, 4, 6, 8, 10, 12, 16, 20, 24, 32, 40, 48])
_CAUTION = 1.5  # too few axes cost far more than too many, and a few queries show little
_MOST_RERANKED = 200  # past which a query is searched exactly
_PIECE = 1 << 18  # numbers that stay in cache


def rerank_cost(space: Space) -> float:
    """The nanoseconds to fetch a site from memory and measure it."""
    return 30 + 2.5 * space.metric.cost(space.points)


@stored("approximate.ivf.Errors")
class Errors(NamedTuple):
    """The variance of a key has a term for each cause. P is the length of the query, and R its
    distance to its k-th neighbor.
    """

    rounding: float  # times P^2 R^2
    projection: float  # times the `exposure`
    longest_tail: float  # squared, of the sites
    usual_tail: float  # squared, of a query, over R^2
    norm: float  # times R^4, if the metric's own norm is not Euclidean
    site_square: float  # stands for R^2 under the inner product, and is otherwise 0


@inline
def exposure(errors: Errors, tail: Any, square: Any, far: Any) -> Any:
    """What the variance from a projection grows with. All of these are squared lengths.

    A neighbor's tail is like the query's, or longer if the query is so short that neighbors are.
    A mean of sites has less of a tail than they have, but is not as near to them as that suggests.
    """
    if errors.site_square > 0:
        return tail * errors.longest_tail
    likely = maximum(tail * maximum(far / (square + 1e-30), 1.0), errors.usual_tail * far)
    theirs = minimum(likely, errors.longest_tail)
    return maximum(tail, theirs) * theirs


@stored("approximate.ivf.Encoder")
@dataclass(frozen=True, eq=False)
class Encoder:
    center: Array
    scale: float
    axes: Stripes | None
    tail_share: float
    errors: Errors

    @classmethod
    def of(
        cls, work: Workload, space: Space, queries: Points, near: Array, scanned: float, z: float
    ) -> Self:
        """The cheapest for queries that scan so many sites, and rerank within `z` deviations.

        `near` has the positions in `space` of the nearest sites of each query, in order.
        """
        cloud, scale = cloud_of(work)
        columns = len(cloud.center)
        sites = np.empty((*near.shape, columns), np.float32)
        for row, positions in zip(sites, near, strict=True):
            row[:] = coordinates(space, space.points.take(positions)) * scale - cloud.center
        asked = coordinates(space, queries) * scale - cloud.center * (not space.metric.signed)
        pairs = _Pairs(asked.astype(np.float32), sites, space, z)
        widths = _WIDTHS[0.8 * columns > _WIDTHS]
        axes = cloud.principal[0][:, : widths[-1]] if len(widths) else np.zeros((columns, 0))
        fits = [*pairs.fits(axes, widths[widths <= axes.shape[1]], cloud), pairs.whole()]

        def cost(fit: _Fit) -> float:
            codes = fit.width * (scanned + columns * (fit.width < columns))
            return float(codes * NANOSECONDS_PER_CODE + fit.reranked * rerank_cost(space))

        width, _, tail_share, errors = min(fits, key=cost)
        turned = None
        if width < columns:  # at random, since one step serves all of a vector's numbers
            rotation = np.linalg.qr(np.random.default_rng(0).standard_normal((width, width)))[0]
            turned = stripes_of((axes[:, :width] @ rotation).T)
        return cls(cloud.center / scale, scale, turned, tail_share, errors)

    @property
    def width(self) -> int:
        return padded(len(self.center)) if self.axes is None else len(self.axes.steps)

    def origin(self, space: Space) -> Array:
        """Of the queries. Moving the sites alone changes no order of inner products."""
        return self.center * (not space.metric.signed)

    def encoding(self, values: Array, center: Array, codes: Codes) -> tuple[Array, list[Step]]:
        """Room for the vectors' whole squared lengths, and the calls that fill it and `codes`."""
        count, columns = values.shape
        whole = codes if self.axes is None else new_codes(count, columns)
        scratch = np.zeros(padded(columns), np.float32)
        steps: list[Step] = [encode.bind(values, center, self.scale, scratch, whole)]
        if self.axes is not None:
            rows, projected = np.arange(count), np.empty((count, self.width), np.float32)
            origin, scratch = np.zeros(self.width), np.zeros(self.width, np.float32)
            steps.append(multiply.bind(self.axes, whole, rows, new_tallies(), projected))
            steps.append(encode.bind(projected, origin, 1.0, scratch, codes))
        return whole.squares, steps

    def encode(self, space: Space, points: Points, center: Array, threads: int = 1) -> "Encoded":
        codes, squares = new_codes(len(points), self.width), np.empty(len(points), np.float32)
        piece = _PIECE // len(center) + 1

        def work(start: int, stop: int) -> None:
            values = coordinates(space, points.part(start, stop))
            whole, steps = self.encoding(values, center, codes.part(start, stop))
            run(steps)
            squares[start:stop] = whole

        run_chunks(work, len(points), threads, smallest=piece, largest=piece)
        return codes, squares


Encoded = tuple[Codes, Array]  # and the squared lengths before any projection


class _Fit(NamedTuple):
    width: int
    reranked: float  # sites for the ten nearest
    tail_share: float
    errors: Errors


class _Pairs:
    """Some queries, each with a row of its nearest sites, whose keys show what a width loses."""

    def __init__(self, queries: Array, sites: Array, space: Space, z: float) -> None:
        embedding, scan = space.embedding, len(space) * sites.shape[2] * NANOSECONDS_PER_CODE
        self.exact_cost = _MOST_RERANKED + scan / rerank_cost(space)  # in sites reranked
        self.queries, self.sites, self.z = queries, sites, z
        self.euclidean = embedding is not None
        self.query_squares, self.squares = _squares(self.queries), _squares(self.sites)
        self.products = np.einsum("qc,qsc->qs", self.queries, self.sites)
        if embedding:
            self.far = _squares(sites[:, 9] - queries) + 1e-30
            gaps = sites[::4] - queries[::4, None]
            ratios = np.linalg.norm(gaps, embedding.norm, axis=2) ** 2 + 1e-30
            norm, site_square = np.log(ratios / (_squares(gaps) + 1e-30)).var(axis=1).mean(), 0.0
        else:
            norm, site_square = 0.0, float(np.median(self.squares))
            self.far = np.full(len(queries), site_square)
        keys = np.sort(self.squares * self.euclidean - 2 * self.products)
        self.gaps = keys[:, -1] - keys[:, 9] + 1e-30
        # Rounding moves both vectors, and a key has twice their product.
        self.errors = Errors(8 * ROUNDING**2, 0.0, 0.0, 0.0, float(norm), site_square)

    def whole(self) -> _Fit:
        return _Fit(self.sites.shape[2], self.reranked(self.errors, 0.0), 0.0, self.errors)

    def fits(self, axes: Array, widths: Array, cloud: Cloud) -> list[_Fit]:
        axes, fits = axes.astype(np.float32), []
        queries, sites = self.queries @ axes, np.tensordot(self.sites, axes, 1)
        sample = (cloud.sample[::8] - cloud.center).astype(np.float32)
        sample_tails = _squares(sample)[:, None] - np.cumsum((sample @ axes) ** 2, axis=1)
        for width in widths.tolist():
            ours, theirs = queries[:, :width], sites[..., :width]
            products, squares = np.einsum("qc,qsc->qs", ours, theirs), _squares(theirs)
            tails = (self.squares - squares) * self.euclidean
            lost, spreads = map(self.relative, (tails - 2 * (self.products - products), tails))
            share = float(np.clip((lost * spreads).sum() / ((spreads**2).sum() + 1e-30), 0, 1))
            longest = max(float(np.quantile(sample_tails[:, width - 1], 0.99)), 0.0)
            own = (self.query_squares - _squares(ours)).clip(0)
            usual = float(np.median(own / self.far))
            errors = self.errors._replace(longest_tail=longest, usual_tail=usual)
            exposed = exposure(errors, own, _squares(ours), self.far)
            variance = (lost - share * spreads).var(axis=1).sum()
            projection = float(variance / ((exposed / self.far / self.far).sum() + 1e-30))
            errors = errors._replace(rounding=2 * errors.rounding, projection=projection)
            fits.append(_Fit(width, self.reranked(errors, exposed), share, errors))
        return fits

    def relative(self, keys: Array) -> Array:
        """Only the differences among one query's keys matter, as a share of its R^2."""
        return np.asarray((keys - keys.mean(axis=1, keepdims=True)) / self.far[:, None])

    def reranked(self, errors: Errors, exposed: Array | float) -> float:
        """The sites within a margin, if their number grows with the key as the known ones do."""
        variances = errors.rounding * self.query_squares * self.far + errors.projection * exposed
        margins = _CAUTION * self.z * np.sqrt(variances) / self.gaps
        counts = 10 * (self.sites.shape[1] / 10) ** margins.clip(max=10)
        return float(np.where(counts > _MOST_RERANKED, self.exact_cost, counts).mean())


def _squares(vectors: Array) -> Array:
    return np.asarray(np.einsum("...c,...c->...", vectors, vectors), float)

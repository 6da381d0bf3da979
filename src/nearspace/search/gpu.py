"""The exact scan on a GPU, where a float16 product gives a proven lower bound on every distance.

Each query's sites come back in order of that bound, and are measured as always until the next one
is beyond its radius. A query that uses up its sites asks again for more.

Let x be a site and q a query, both taken from a center, and X and Q their float16 codes. Their key
is |x|^2 / 2 - q.x, or for the inner product just -q.x. As q.x <= Q.X + |q - Q| |x| + |Q| |x - X|,
four more columns make the product of two rows a lower bound on the key:

    a site     X   |x|^2 / 2 in two parts   |x|         |x - X|
    a query   -Q   1   1                    -|q - Q|    -|Q|
"""

import math
import threading
from dataclasses import dataclass
from typing import Any, ClassVar, NoReturn, Self, TypeAlias

import numpy as np

from nearspace._jit import Array, kernel, run_chunks
from nearspace.extras import extra
from nearspace.points import Dense, Points
from nearspace.search.collectors import Nearest
from nearspace.search.context import SearchContext
from nearspace.search.geometry import prefetch_row, row_bytes
from nearspace.search.geometry.axes import FEW_SITES, coordinate_count, coordinates
from nearspace.search.geometry.frame import Frame
from nearspace.search.ids import spaced
from nearspace.search.method import Method
from nearspace.search.segment import Segment
from nearspace.space import Space

Tensor: TypeAlias = Any

_FEW_COLUMNS = 16
_MOST_COLUMNS = 60_000  # the rounding of their sum stays near 1% of its terms
_USUAL_LENGTH, _LONGEST = 32, 256  # float16 holds half the square of 256
_GROUP = 128  # the most keys that share one minimum, which selection then takes in their place
_KEYS, _CANDIDATES, _UPLOADED = 1 << 28, 1 << 22, 1 << 22  # how many are held at a time
_SPARE, _GROWTH = 16, 8  # candidates beyond those wanted, and the factor for each further round
_ONE_AT_A_TIME = threading.Lock()  # the GPU holds one matrix of keys, and calls share the GIL


def open_device(name: str) -> Any:
    torch = extra("torch", "gpu")
    kind, _, number = name.partition(":")
    if kind != "cuda" or not (number or "0").isdigit():
        raise ValueError(f"device must be 'cpu', 'cuda' or one such as 'cuda:1', not {name!r}")
    if int(number or 0) >= (count := torch.cuda.device_count()):
        raise ValueError(f"there is no device {name!r}: PyTorch finds {count} CUDA GPUs here")
    return torch.device(name)


def checked_device(name: str | None, like: Space) -> str | None:
    """None stands for the processor."""
    if name is None or str(name) == "cpu":
        return None
    if objection := GpuScan.objection(like):
        raise ValueError(f"a GPU cannot search this data: {objection}")
    open_device(str(name))
    return str(name)


def suits_gpu(space: Space) -> bool:
    """With fewer sites a call to it costs more than a scan, and with fewer columns a tree wins."""
    return len(space) > FEW_SITES and coordinate_count(space) > _FEW_COLUMNS


def on_device(segment: Segment, device: str, threads: int) -> Segment:
    """The same sites and ids. Their copy on the GPU lasts as long as the segment's method."""
    if not suits_gpu(segment.method.space):
        return segment
    copies = vars(segment.method).setdefault("on_device", {})
    if device not in copies:
        copies[device] = GpuScan.over(segment.method.space, device, threads)
    return Segment(copies[device], segment.id_map)


@dataclass(frozen=True, eq=False)
class GpuScan(Method):
    center: Tensor
    scale: float  # a power of two
    frame: Frame | None  # how coordinates bound the metric; None for the inner product
    rows: Tensor  # padded to whole groups

    name: ClassVar[str] = "gpu"
    batch: ClassVar[tuple[int, int]] = (1024, 1024)
    least_share: ClassVar[int] = 512  # a call to the GPU costs as much as measuring 100 answers

    @classmethod
    def objection(cls, space: Space) -> str | None:
        embedding = space.embedding
        euclidean = embedding and embedding.norm == 2 and embedding.tight and not embedding.box
        if not (euclidean or (space.metric.signed and isinstance(space.points, Dense))):
            return "it serves rows of numbers under Euclidean, cosine or inner-product distance"
        too_wide = coordinate_count(space) > _MOST_COLUMNS
        return f"it serves up to {_MOST_COLUMNS:,} columns" if too_wide else None

    @classmethod
    def build(cls, space: Space, threads: int, **options: Any) -> NoReturn:
        raise TypeError("it searches the sites of another method, and is no part of an index")

    @classmethod
    def over(cls, space: Space, device: str, threads: int) -> Self:
        """The sites keep their order."""
        import torch

        place, count = open_device(device), len(space)
        sample = coordinates(space, space.points.take(spaced(count, 256))).astype(float)
        center = np.sort(sample, axis=0)[len(sample) // 2]
        peak = np.quantile(np.abs(sample / 2 - center / 2).max(axis=1), 0.95, method="lower")
        exponent = math.frexp(peak)[1] + math.frexp(2 * len(center) ** 0.5 / _USUAL_LENGTH)[1]
        scale = 2.0 ** -min(max(exponent, -1000), 1000)
        shape = count + -count % _GROUP, (len(center) + 4 + 7) // 8 * 8
        rows = torch.zeros(shape, dtype=torch.float16, device=place)
        rows[count:, len(center)] = math.inf
        frame = Frame.of(space) if space.embedding else None
        scan = cls(space, torch.tensor(center, device=place), scale, frame, rows)
        slab = _UPLOADED // len(center) + 1
        run_chunks(
            scan._encode_sites, count, threads, smallest=slab, largest=slab, label="Indexing"
        )
        return scan

    @property
    def _rounding(self) -> float:
        """The share of its terms' magnitudes that a sum may be off by.

        Products are exact, and are added in float32 by units that truncate, which loses up to
        2^-23 of the sum so far at each. Twice that also covers all of our arithmetic in float64.
        """
        return float(self.rows.shape[1] * 2.0**-22)

    def _raised(self, lengths: Tensor) -> Tensor:
        """By more than float16 and the sum can then take off. It is never 0."""
        return lengths * (1 + 2.0**-9 + 2 * self._rounding) + 2.0**-23

    def _upload(self, values: Array) -> Tensor:
        import torch

        return torch.tensor(values, device=self.rows.device).double()

    def _encode_sites(self, start: int, stop: int) -> None:
        values = self._upload(coordinates(self.space, self.space.points.part(start, stop)))
        codes, lengths, errors, outliers = _encoded(values.sub_(self.center).mul_(self.scale))
        rows, columns = self.rows[start:stop], len(self.center)
        rows[:, :columns] = codes
        if self.frame:
            halves = lengths**2 * (0.5 - self._rounding) - 2.0**-23
            rows[:, columns] = halves
            rows[:, columns + 1] = halves - rows[:, columns]
        rows[:, columns + 2] = self._raised(lengths).masked_fill_(outliers, math.inf)
        rows[:, columns + 3] = self._raised(errors)

    def _encode_queries(self, queries: Array) -> tuple[Tensor, Tensor, Tensor]:
        """Their rows, and the factor and the term that `_bounds` turns each one's keys with."""
        values, columns = self._upload(queries), len(self.center)
        peaks = values.abs().amax(dim=1)
        if self.frame:
            codes, lengths, errors, outliers = _encoded(values.sub_(self.center).mul_(self.scale))
            factors = self.frame.noise * peaks  # here a margin
            terms = (lengths**2 * (1 - 1e-9)).masked_fill_(outliers, -math.inf)
        else:
            # The margin covers the distance kernel's rounding, and that of a negative radius.
            terms = -(values @ self.center) - 1e-8 * (values.abs() @ self.center.abs()) - 1e-300
            codes, lengths, errors, _ = _encoded(values / peaks.clamp_(min=1e-300)[:, None])
            factors = peaks / self.scale
        rows, lengths = codes.new_ones((len(codes), self.rows.shape[1])), lengths + errors
        rows[:, :columns] = -codes
        rows[:, columns + 2] = -self._raised(errors + self._rounding * lengths)
        rows[:, columns + 3] = -self._raised(lengths)
        return rows, factors[:, None], terms[:, None]

    def _bounds(self, keys: Tensor, factors: Tensor, terms: Tensor) -> Tensor:
        """In the base metric. One that overflowed rules nothing out."""
        if self.frame:
            lengths = (2 * keys.double() + terms).sqrt_() / self.scale - factors
            bounds = lengths * (self.frame.scale / self.frame.outward)
        else:
            bounds = keys.double() * factors + terms
        return bounds.nan_to_num_(-math.inf, -math.inf, -math.inf)

    def search(self, context: SearchContext, queries: Points) -> None:
        wanted = context.wanted() if isinstance(context.collector, Nearest) else 2 * _SPARE
        seen = np.zeros((len(queries), 0), np.int64)
        context = context._replace(lowest=-math.inf)
        self._round(context, queries, np.arange(len(queries)), seen, wanted + wanted // 4 + _SPARE)

    def _round(
        self, context: SearchContext, queries: Points, chosen: Array, seen: Array, count: int
    ) -> None:
        """Give the chosen queries their next `count` sites, after those that they have `seen`."""
        left = len(self.space) - seen.shape[1]
        count = min(count, left)
        for start in range(0, len(chosen), step := _CANDIDATES // count + 1):
            some, before = chosen[start : start + step], seen[start : start + step]
            asked = queries if len(some) == len(queries) else queries.take(some)
            values = coordinates(self.space, asked)
            with _ONE_AT_A_TIME:
                bounds, found = self._candidates(values, before, count)
            short = np.ones(len(some), bool)
            _measure(context, some, found, bounds, row_bytes(self.space.points), short)
            if count < left and short.any():
                before = np.hstack([before[short], found[short]])
                self._round(context, queries, some[short], before, count * _GROWTH)

    def _candidates(self, queries: Array, seen: Array, count: int) -> tuple[Array, Array]:
        """Bounds and sites. Nothing waits for the GPU until all of its work has been asked for."""
        import torch

        (rows, factors, terms), (sites, width) = self._encode_queries(queries), self.rows.shape
        step = max(_KEYS // sites, width // 4)
        parts = (slice(start, start + step) for start in range(0, len(rows), step))
        least = [_least(_keys(rows[part], self.rows, seen[part]), count) for part in parts]
        keys, found = map(torch.cat, zip(*least, strict=True))
        return self._bounds(keys, factors, terms).cpu().numpy(), found.cpu().numpy()


def _encoded(offsets: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Codes, lengths, quantization errors, and which rows were too long and count as zeros."""
    lengths = offsets.norm(dim=1)
    outliers = ~(lengths <= _LONGEST)
    codes = offsets.masked_fill_(outliers[:, None], 0).half()
    return codes, lengths.masked_fill_(outliers, 0), offsets.sub_(codes).norm(dim=1), outliers


def _keys(queries: Tensor, sites: Tensor, seen: Array) -> Tensor:
    """With a float32 result, no setting of PyTorch lets a sum be made in float16."""
    import torch

    keys = torch.mm(queries, sites.T, out_dtype=torch.float32)
    return keys.scatter_(1, torch.tensor(seen, device=keys.device), math.inf) if seen.size else keys


def _least(keys: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """Each row's least keys, ascending, and their columns.

    They lie in the groups with the least minima, and a minimum is far quicker than a selection.
    """
    size = min(1 << (keys.shape[1] // count).bit_length() // 2, _GROUP)
    if size < 4:
        return keys.topk(count, largest=False)  # type: ignore[no-any-return]
    groups = keys.view(len(keys), size, -1)
    best = groups.amin(dim=1).topk(count, largest=False, sorted=False).indices
    members = groups.gather(2, best[:, None].expand(-1, size, -1)).flatten(1)
    least, places = members.topk(count, largest=False)
    return least, best.gather(1, places % count) + places // count * groups.shape[2]


@kernel
def _measure(
    context: SearchContext, queries: Array, sites: Array, bounds: Array, rows: Array, short: Array
) -> None:
    """Clears `short` for each query whose sites reach beyond its radius."""
    count = sites.shape[1]
    for place, query in enumerate(queries):
        prepared = context.kernel.prepare(query)
        for rank in range(count):
            if bounds[place, rank] > context.base_radius(query):
                short[place] = False
                break
            site = sites[place, rank]
            prefetch_row(rows, sites[place, min(rank + 1, count - 1)])
            if context.admits(query, site):
                context.offer(query, site, context.measure(query, prepared, site, math.inf))

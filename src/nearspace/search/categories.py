"""Search in a table whose categories have many values, such as order lines.

Coordinates cannot tell thousands of stores apart, so a k-d tree measures nearly every row. Here
the rows are grouped by their categories instead. A query visits the groups that share each of its
own, and then the rows that share none. In a group, the categories that must differ add to the
bound on the other columns, which is what lets boxes rule rows out.
"""

from collections import deque
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from nearspace._jit import Array, inline, kernel, record
from nearspace.search.collectors import EMPTY, precedes
from nearspace.search.context import SearchContext
from nearspace.search.ids import IdMap
from nearspace.search.method import Method, Workload
from nearspace.space import Space
from nearspace.stored import stored
from nearspace.tables.mixed import MOST_AXES, Mixed

_LEAF = 8  # members in a box
_SMALL_GROUP = 32  # is measured whole
_MOST_MEMBERSHIPS = 24  # groups for each row, on average, since each subset of columns has its own
_MOST_GROUPING_COLUMNS = 32
_MOST_COLUMNS = 64  # boxes rule nothing out in more
_FEW_MEASURES = 4  # in so few dimensions boxes work well, so no trial is needed
_NO_CATEGORY = -0.5  # codes are whole numbers


@record
class _Groups(NamedTuple):
    """Group 0 has every site. A group that is `split` has a subgroup for each category of each
    grouping column after its own, so each set of shared categories is reached in one way."""

    columns: Array  # the grouping columns, as positions in a record
    keys: Array  # of the subgroups, ascending
    numbers: Array  # the subgroup with each key
    starts: Array  # of each group in `members`
    split: Array
    members: Array  # sites, ascending within a group

    def subgroup(self, group: int, turn: int, code: int) -> int:
        """The part of a group with this code in the grouping column `turn`, or 0 if it has none."""
        key = (group * len(self.columns) + turn) * self.starts[1] + code
        place = min(np.searchsorted(self.keys, key), len(self.keys) - 1)
        return int(self.numbers[place]) if code >= 0 and self.keys[place] == key else 0


class _Boxes(NamedTuple):
    """A binary tree over all the groups' members, in heap order. A blank counts as infinity."""

    lows: Array
    highs: Array
    lowest_ids: Array
    by_id: Array  # a row of the sites in order of their lowest id, and a row of those ids


@stored("search.categories.Categories", version=0)
@dataclass(frozen=True, eq=False)
class Categories(Method):
    """The sites are in Z-order, so that a run of a group's members has a small box."""

    name: ClassVar[str] = "categories"

    @classmethod
    def objection(cls, space: Space) -> str | None:
        metric = space.metric
        if not isinstance(metric, Mixed) or not len(_grouping_columns(metric)):
            return f"it is not a table with a column of more than {MOST_AXES} categories"
        wide = sum(feature.width for feature in metric.in_record_order) > _MOST_COLUMNS
        return "the table has too many columns" if wide else None

    @classmethod
    def claim(cls, work: Workload) -> str | None:
        kernel: Any = work.space.kernel()
        others = len(kernel.penalties) - len(_grouping_columns(work.space.metric))
        return "a query reads the rows of its categories" if others <= _FEW_MEASURES else None

    @classmethod
    def build(cls, space: Space, threads: int, **options: Any) -> tuple[Self, Array]:
        cls.refuse_options(options)
        order = _z_order(space.kernel(), _grouping_columns(space.metric))
        built = cls(space.take(order))
        _ = built._grouped
        return built, order

    @cached_property
    def _grouped(self) -> tuple[_Groups, list[Array], Array, Array]:
        """The groups, the categories that their codes stand for, and the corners of the boxes."""
        kernel: Any = self.space.kernel()
        columns = _grouping_columns(self.space.metric)
        coded = [np.unique(kernel.sites[:, column], return_inverse=True) for column in columns]
        groups = _groups_of(columns, [codes for _, codes in coded])
        values = np.nan_to_num(kernel.sites, nan=np.inf).T
        lows, highs = (
            np.column_stack([_tree(extreme, column[groups.members]) for column in values])
            for extreme in (np.minimum, np.maximum)
        )
        return groups, [categories for categories, _ in coded], lows, highs

    def search(self, context: SearchContext, queries: Any) -> None:
        groups, categories, lows, highs = self._grouped

        def boxes_for(id_map: IdMap) -> _Boxes:
            lowest = np.full(len(self.space), EMPTY, np.int32)
            np.minimum.at(lowest, *id_map.members())
            order = np.argsort(lowest, kind="stable").astype(np.int32)
            by_id = np.array([order, lowest[order]])
            return _Boxes(lows, highs, _tree(np.minimum, lowest[groups.members]), by_id)

        boxes = self.derived(context.id_map, boxes_for)
        codes = np.column_stack(list(map(_codes, categories, queries.values.T[groups.columns])))
        kernel: Any = context.kernel
        to_corner = kernel._replace(sites=np.empty((1, lows.shape[1])))
        stacks = np.empty((len(groups.columns) + 1, 3), np.int64), np.empty((64, 2), np.int64)
        _search(_Walk(context, groups, boxes, to_corner, *stacks, np.empty(64)), codes)


def _grouping_columns(metric: Any) -> Array:
    """The columns with too many categories for an axis each, those with most first."""
    sizes = np.array([len(f.levels) for f in metric.in_record_order for _ in range(f.width)])
    order = np.argsort(-sizes, kind="stable")
    return order[sizes[order] > MOST_AXES][:_MOST_GROUPING_COLUMNS]


def _codes(categories: Array, values: Array) -> Array:
    places = categories.searchsorted(values).clip(max=len(categories) - 1)
    return np.where(categories[places] == values, places, -1)


def _z_order(kernel: Any, grouping: Array) -> Array:
    """Rows by the interleaved bits of their ranks, where the bit that moves a row most leads."""
    ranks, bits = {}, []
    for column in np.setdiff1d(np.arange(len(kernel.penalties)), grouping).tolist():
        distinct, ranks[column] = np.unique(kernel.sites[:, column], return_inverse=True)
        size = (len(distinct) - 1).bit_length()
        if column < len(kernel.factors):
            low, high = np.nan_to_num(distinct[[len(distinct) // 20, -1 - len(distinct) // 20]])
            with np.errstate(over="ignore"):
                extent = abs(high - low) * kernel.factors[column]
            bits += [(extent / 2 ** (size - bit), column, bit) for bit in range(size)]
        else:
            bits += [(kernel.penalties[column] ** 0.5, column, bit) for bit in range(size)]
    keys = np.zeros(len(kernel.sites), np.int64)
    for _, column, bit in sorted(bits, reverse=True)[:63]:
        keys = keys << 1 | ranks[column] >> bit & 1
    return np.argsort(keys, kind="stable")


def _groups_of(columns: Array, codes: list[Array]) -> _Groups:
    """Split the large groups by each later column, in order of how many columns they share."""
    count, turns = len(codes[0]), len(codes)
    members, sizes, keys = [np.arange(count, dtype=np.int32)], [np.array([count])], []
    split, waiting, groups, room = [], deque([(0, 0, 0)]), 1, _MOST_MEMBERSHIPS * count
    while waiting:
        batch, first_group, first_turn = waiting.popleft()
        large = (sizes[batch] > _SMALL_GROUP) | (batch == 0)
        needed = int(sizes[batch][large].sum()) * (turns - first_turn)
        large &= batch == 0 or needed <= room
        room -= needed if large.any() else 0
        split.append(large)
        sites = members[batch][np.repeat(large, sizes[batch])]
        parents = np.repeat(first_group + np.flatnonzero(large), sizes[batch][large])
        for turn in range(first_turn, turns) if len(sites) else ():
            own = (parents * turns + turn) * count + codes[turn][sites]
            order = np.argsort(own, kind="stable")
            distinct, counts = np.unique(own[order], return_counts=True)
            waiting.append((len(members), groups, turn + 1))
            groups += len(distinct)
            members.append(sites[order])
            sizes.append(counts)
            keys.append(distinct)
    every_key, starts = np.concatenate(keys), np.concatenate([[0], *sizes]).cumsum()
    order = np.argsort(every_key, kind="stable")
    flat = np.concatenate(split), np.concatenate(members)
    return _Groups(columns, every_key[order], order + 1, starts, *flat)


def _tree(extreme: np.ufunc, values: Array) -> Array:
    """The extreme of each node's values. The last leaf is repeated up to a power of two."""
    level = extreme.reduceat(values, np.arange(0, len(values), _LEAF))
    levels = [np.pad(level, (0, (1 << (len(level) - 1).bit_length()) - len(level)), "edge")]
    while len(levels[-1]) > 1:
        levels.append(extreme(levels[-1][::2], levels[-1][1::2]))
    return np.concatenate([levels[-1], *levels[::-1]])


@record
class _Walk(NamedTuple):
    """`differing` has a bit for each grouping column whose matching sites were offered already."""

    context: SearchContext
    groups: _Groups
    boxes: _Boxes
    to_corner: Any  # measures from the queries to one record, which `bound` fills in
    open_groups: Array  # a stack of (group, its next turn, differing)
    open_nodes: Array  # a stack of (node, its height)
    bounds: Array  # of the open nodes

    def bound(self, query: int, node: int, differing: int) -> float:
        """The distance to a box's nearest corner. It is computed as any distance is, so that
        rounding never lifts it above a member's, and a tie is exactly a tie."""
        kernel = self.to_corner
        for column in range(len(kernel.penalties)):
            low, high = self.boxes.lows[node, column], self.boxes.highs[node, column]
            value = kernel.queries[query, column]
            if high == np.inf:  # some members are blank, and those are not far from any value
                value = np.nan if low == np.inf else value
            else:
                value = min(max(value if value == value else kernel.centers[column], low), high)
            kernel.sites[0, column] = value
        for turn in range(len(self.groups.columns)):
            if differing >> turn & 1:
                kernel.sites[0, self.groups.columns[turn]] = _NO_CATEGORY
        self.context.statistics.work[0] += 10 + 4 * len(kernel.penalties)
        return kernel.distance(kernel.prepare(query), 0, np.inf)  # type: ignore[no-any-return]

    def rules_out(self, query: int, lowest_id: int, bound: float) -> bool:
        collector = self.context.collector
        tied = lowest_id > collector.latest(query) and bound >= collector.worst_distance(query)
        return bool(tied or bound > collector.pruning_radius(query))

    def offer(self, query: int, site: int, differing: int) -> None:
        kernel: Any = self.context.kernel
        offered = False
        for turn in range(len(self.groups.columns)):
            column = self.groups.columns[turn]
            same = kernel.sites[site, column] == kernel.queries[query, column]
            offered |= same and differing >> turn & 1 == 1
        if not offered:
            self.context.visit(query, kernel.prepare(query), site)

    def offer_ties(self, query: int, differing: int, distance: float) -> None:
        """The sites that differ in every column are equally far, so their ids decide."""
        for place in range(self.boxes.by_id.shape[1]):
            if self.rules_out(query, self.boxes.by_id[1, place], distance):
                return
            self.offer(query, self.boxes.by_id[0, place], differing)

    def search_group(self, query: int, group: int, differing: int) -> None:
        start, stop = self.groups.starts[group], self.groups.starts[group + 1]
        leaves = len(self.boxes.lowest_ids) // 2
        node, last, height = leaves + start // _LEAF, leaves + (stop - 1) // _LEAF, 0
        while node != last:
            node, last, height = node // 2, last // 2, height + 1
        depth = self.push(0, node, height, 0.0)
        while depth:
            depth -= 1
            node, height = self.open_nodes[depth, 0], self.open_nodes[depth, 1]
            if self.rules_out(query, self.boxes.lowest_ids[node], self.bounds[depth]):
                continue
            first = ((node << height) - leaves) * _LEAF
            middle, end = first + (_LEAF << height) // 2, first + (_LEAF << height)
            if height == 0 or stop - start <= _SMALL_GROUP:
                for place in range(max(first, start), min(end, stop)):
                    self.offer(query, self.groups.members[place], differing)
                continue
            waiting = depth
            for child in range(2 * node + (start >= middle), 2 * node + 1 + (stop > middle)):
                depth = self.push(depth, child, height - 1, self.bound(query, child, differing))
            if depth == waiting + 2:
                self.put_nearer_on_top(waiting)

    def push(self, depth: int, node: int, height: int, bound: float) -> int:
        self.open_nodes[depth, 0], self.open_nodes[depth, 1] = node, height
        self.bounds[depth] = bound
        return depth + 1

    def put_nearer_on_top(self, depth: int) -> None:
        """Of two siblings. Ties go to the lowest id, so among equal bounds that comes first."""
        left, bounds, ids = self.open_nodes[depth, 0], self.bounds, self.boxes.lowest_ids
        if precedes(bounds[depth], ids[left], bounds[depth + 1], ids[left + 1]):
            self.open_nodes[depth, 0], self.open_nodes[depth + 1, 0] = left + 1, left
            bounds[depth], bounds[depth + 1] = bounds[depth + 1], bounds[depth]


@kernel
def _search(walk: _Walk, codes: Array) -> None:
    groups, stack = walk.groups, walk.open_groups
    for query in range(len(codes)):
        depth = _open_group(stack, 0, 0, 0, 0)
        while depth:
            group, turn, differing = stack[depth - 1, 0], stack[depth - 1, 1], stack[depth - 1, 2]
            bound = walk.bound(query, 1, differing) if differing else 0.0
            if bound > walk.context.collector.pruning_radius(query):
                depth -= 1
            elif differing == (1 << min(len(walk.to_corner.penalties), 62)) - 1:
                depth -= 1
                walk.offer_ties(query, differing, bound)
            elif groups.split[group] and turn < len(groups.columns):
                _open_group(stack, depth - 1, group, turn + 1, differing | 1 << turn)
                subgroup = groups.subgroup(group, turn, codes[query, turn])
                if subgroup:
                    depth = _open_group(stack, depth, subgroup, turn + 1, differing)
            else:
                depth -= 1
                walk.search_group(query, group, differing)


@inline
def _open_group(stack: Array, depth: int, group: int, turn: int, differing: int) -> int:
    stack[depth, 0], stack[depth, 1], stack[depth, 2] = group, turn, differing
    return depth + 1

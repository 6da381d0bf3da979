"""Strings within one or two edits, by the pigeonhole principle, after PassJoin (Li et al., 2011).

Each site is cut into parts. After e edits all but e of its parts are intact, and have moved by at
most e places. For each choice of intact parts, a hash table lists the sites by those parts, and a
query looks up each way in which they can have moved. The tables hold each site's signature too, so
that eight sites are tested at a time and few are measured.

To list all pairs, a site looks only at later ones: the rest of its own buckets, and longer sites.
"""

import functools
import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from nearspace._jit import Array, inline, kernel, record, run_chunks, scramble
from nearspace._jit.vectors import (
    Vector,
    at,
    convert,
    lane_numbers,
    load,
    minimum,
    popcount,
    prefetch,
    splat,
    store,
)
from nearspace.metrics.base import DistanceKernel
from nearspace.metrics.bit_parallel import MismatchKernel
from nearspace.metrics.strings import EditCount
from nearspace.points.ragged import GOLDEN, Ragged, Runs
from nearspace.search.context import SearchContext
from nearspace.search.discrete.signatures import MOST_EDITS, WIDTH, digits_for, lowest_digits, near
from nearspace.search.ids import spaced
from nearspace.search.joins import pair_key
from nearspace.search.method import TRIAL_QUERIES, Method
from nearspace.space import Space

_SPARE_PARTS = 2  # that stay intact. With one, too many words share a part such as "ness"
_MOST_PAIRS = 1024  # of sites of each length, which show where those differ
_LANES = 8
_AHEAD = 48  # reads whose memory is on its way
_VECTORS = 1024  # of signatures, that are listed before they are tested
_CANDIDATES = 1 << 15  # that are collected before they are measured
_QUERY, _COUNT = 38, 34  # the bits where a listed entry has its query, and a vector its length
_ENTRY = (1 << _COUNT) - 1
_ANY_SITE = -(2**32)
_ALIGNED_TOGETHER = 32  # sites of a block that take as long as one by itself
_NO_CLASS = -1
_SET_BITS = np.argsort(~np.arange(256)[:, None] >> np.arange(8) & 1, kind="stable").astype(np.uint8)


def plain_edits(form: str, edits: int) -> int:
    """The most insertions, deletions and substitutions that these edits can amount to."""
    return 2 * edits if form in ("osa", "damerau") else edits


class Probes(NamedTuple):
    """The lookups of one query, in groups by how much longer it is than the sites.

    The first are those by which a site is listed in each table. Those of shorter sites come last.
    """

    excesses: Array  # of each group
    firsts: Array  # each group's first probe
    tables: Array
    parts: Array  # a row of the parts that are intact
    shifts: Array  # how much later each of those is in the query
    scales: Array  # the factor that undoes each shift in a hash


@functools.cache
def _probes(edits: int, aligns: bool, spent: int) -> Probes:
    """Those that find every site within `spent` edits, or within `edits` substitutions."""
    parts = range(edits + _SPARE_PARTS)
    tables = list(itertools.combinations(parts, _SPARE_PARTS))
    # An edit is a part and the change in its length. Without alignment, only the end can change.
    moves = [(part, change) for part in parts for change in (-1, 0, 1)]
    moves = [(part, change) for part, change in moves if aligns or not change or part == parts[-1]]
    found = {(0, table, (0,) * _SPARE_PARTS) for table in range(len(tables))}
    for script in itertools.combinations_with_replacement(moves, spent) if spent else ():
        by_gap = sorted(parts, key=lambda part: min(abs(part - edited) for edited, _ in script))
        intact = tuple(sorted(by_gap[edits:]))
        shifts = tuple(sum(change for part, change in script if part < kept) for kept in intact)
        found.add((sum(change for _, change in script), tables.index(intact), shifts))
    ordered = sorted(found, key=lambda probe: (probe[0] > 0, -probe[0], any(probe[2]), probe))
    each, numbers, moved = map(np.array, zip(*ordered, strict=True))
    firsts = np.flatnonzero(np.diff(each, prepend=1))
    scales = np.array([pow(int(GOLDEN), -int(shift), 2**64) for shift in moved.flat], np.uint64)
    rows = numbers, np.array(tables)[numbers], moved, scales.view(np.int64)
    return Probes(each[firsts], np.append(firsts, len(each)), *rows)


@record
class Layout(NamedTuple):
    """How the sites are cut. Those of one length are a class."""

    classes: Array  # of each length; _NO_CLASS for those that no site has, as for the last
    firsts: Array  # each class's first site
    cuts: Array  # for each class, where each part begins and the last one ends
    margins: Array  # for each class, the characters before and after those of the signature
    digits: Array  # of each code

    def read(self, strings: Runs, rows: tuple[int, int], hashes: Array, words: Array) -> None:
        """For each prefix, its hash and the digits of its last 16 characters.

        The strings are of one length, and each has a lane.
        """
        size = min(strings.size(rows[0]), len(hashes) - 1)
        for lane in range(rows[1] - rows[0]):
            start = strings.start(rows[0] + lane)
            for place in range(size):
                code = strings.at(start + place)
                digit = at(self.digits, min(code, len(self.digits) - 1))
                store(words, (place + 1) * _LANES + lane, code << 4 | digit)
        total = word = splat(np.int64(0), _LANES)
        weight = GOLDEN
        for offset in range(0, (size + 1) * _LANES, _LANES):
            store(hashes, offset, total)
            store(words, offset, word)
            # The mask loses nothing, and lets the compiler multiply in fewer steps.
            codes = load(words, min(offset + _LANES, size * _LANES), _LANES) & 0xFFFFFFFF
            total, word, weight = total + codes * weight, word << 4 | codes & 15, weight * GOLDEN

    def signatures(self, class_: int, size: int, words: Array) -> Vector:
        """Two strings get no farther apart when each loses as many characters at the same end."""
        stop = size - at(self.margins, 2 * class_ + 1)
        return lowest_digits(
            load(words, stop * _LANES, _LANES), stop - at(self.margins, 2 * class_)
        )

    def buckets(self, class_: int, size: int, probes: Probes, probe: int, hashes: Array) -> Vector:
        """Each class has its own buckets, one for two sites, which keeps its memory together."""
        key = zero = splat(np.int64(0), _LANES)
        if class_ == _NO_CLASS:
            return zero
        for cell in range(probe * _SPARE_PARTS, (probe + 1) * _SPARE_PARTS):
            cut, shift = (
                class_ * self.cuts.shape[1] + at(probes.parts, cell),
                at(probes.shifts, cell),
            )
            start, stop = at(self.cuts, cut) + shift, at(self.cuts, cut + 1) + shift
            if start < 0 or stop > size:
                return zero
            part = load(hashes, stop * _LANES, _LANES) - load(hashes, start * _LANES, _LANES)
            key = key + part * at(probes.scales, cell)
        first, last = at(self.firsts, class_), at(self.firsts, class_ + 1)
        mixed = ((key ^ key >> 32) * GOLDEN >> 32) & 0xFFFFFFFF
        return (((mixed * (last - first) >> 32) + first) >> 1) + (class_ + 1)


def _layout(sites: Ragged, parts: int) -> Layout:
    """Parts that tell the sites apart equally well, so that a shared end counts for nothing."""
    counts = np.bincount(sites.sizes)
    lengths = np.flatnonzero(counts)
    firsts, classes = np.append(0, counts[lengths].cumsum()), np.full(len(counts) + 1, _NO_CLASS)
    classes[lengths] = np.arange(len(lengths))
    cuts, margins = np.empty((len(lengths), parts + 1), int), np.zeros((len(lengths), 2), int)
    for class_, length in enumerate(lengths.tolist()):
        totals = _entropies(sites, firsts[class_], firsts[class_ + 1], length)
        even = np.interp(np.arange(parts + 1) / parts * totals[-1], totals, np.arange(length + 1))
        # The last parts are not empty, so they hold what a Hamming distance counts as missing.
        cuts[class_] = np.minimum(np.rint(even), length + np.arange(-parts, 1)).clip(0)
        if length > WIDTH:
            start = np.argmax(totals[WIDTH:] - totals[:-WIDTH])
            margins[class_] = start, length - WIDTH - start
    return Layout(classes, firsts, cuts, margins, digits_for(sites.frequencies))


def _entropies(sites: Ragged, first: int, last: int, length: int) -> Array:
    """The collision entropy of each prefix of these sites. A character depends on its neighbors."""
    alone, both = agreements = np.zeros((2, length + 1), np.int64)
    _count_agreements(sites.runs, first, last, agreements)
    gains = np.log((alone[:-1] + 1) / np.sqrt((both[:-1] + 0.1) * (both[1:] + 0.1)))
    return np.append(0, gains.cumsum())


@kernel
def _count_agreements(sites: Runs, first: int, last: int, agreements: Array) -> None:
    """For each place, the pairs of sites that agree there, and there and just before as well."""
    count, length = last - first, sites.size(first)
    pairs = min(count, count // 16 + 128, _MOST_PAIRS)
    for pair in range(pairs):
        ours = sites.start(first + pair * count // pairs)
        theirs, before = sites.start(first + scramble(pair + 1) % count), 1
        for place in range(length + 1):
            same = 1 if place == length else int(sites.at(ours + place) == sites.at(theirs + place))
            agreements[0, place] += same
            agreements[1, place] += same & before
            before = same


class Lookups(NamedTuple):
    """A column for each string. A probe reads its table from `starts` up to `stops`."""

    starts: Array  # a row for each probe
    stops: Array
    signatures: Array  # a row for each group of probes
    size: int


def _buckets(layout: Layout, probes: Probes, strings: Ragged) -> Lookups:
    """Lookups that have only a bucket in place of each start. Bucket 0 is empty."""
    width = len(strings) + _LANES | 16  # rows that lie a power of two apart would evict each other
    starts, stops = np.empty((2, probes.firsts[-1], width), np.int32)
    found = Lookups(starts, stops, np.empty((len(probes.excesses), width), np.int64), len(strings))
    hashes, words = np.empty((2, len(layout.classes) + MOST_EDITS, _LANES), np.int64)
    _locate(layout, probes, strings.runs, hashes, words, found)
    return found


@kernel
def _locate(
    layout: Layout, probes: Probes, strings: Runs, hashes: Array, words: Array, found: Lookups
) -> None:
    width, beyond, last = found.starts.shape[1], len(layout.classes) - 1, 0
    while last < found.size:
        row, size, last = last, strings.size(last), last + 1
        while last < min(row + _LANES, found.size) and strings.size(last) == size:
            last += 1
        layout.read(strings, (row, last), hashes, words)
        for group in range(len(probes.excesses)):
            length = size - at(probes.excesses, group)
            class_ = at(layout.classes, length if 0 <= length < beyond else beyond)
            if class_ != _NO_CLASS:
                store(found.signatures, group * width + row, layout.signatures(class_, size, words))
            for probe in range(at(probes.firsts, group), at(probes.firsts, group + 1)):
                buckets = layout.buckets(class_, size, probes, probe, hashes)
                store(found.starts, probe * width + row, convert(buckets, np.int32))


class Tables(NamedTuple):
    """Each array has a row for each table. Bucket b is from `starts[b]` up to `starts[b + 1]`."""

    starts: Array
    sites: Array  # ascending in each bucket
    signatures: Array
    after: Array  # for each site, the entry that follows its own
    ends: Array  # and the end of its bucket
    edits: int
    aligns: bool


@kernel
def _sort(tables: Tables, table: int, words: Array) -> None:
    """Fill one table by a counting sort. Until then, `ends` has each site's bucket."""
    starts, after, ends = tables.starts[table], tables.after[table], tables.ends[table]
    for site in range(len(words)):
        cell = at(ends, site) + 1
        store(after, site, np.int32(at(starts, cell) + 1))
        store(starts, cell, at(after, site))
    for bucket in range(1, len(starts)):
        store(starts, bucket, np.int32(at(starts, bucket) + at(starts, bucket - 1)))
    for site in range(len(words)):
        store(after, site, np.int32(at(after, site) + at(starts, at(ends, site))))
        store(ends, site, at(starts, at(ends, site) + 1))
    for site in range(len(words)):
        entry = table * tables.sites.shape[1] + at(after, site) - 1
        store(tables.sites, entry, np.int32(site))
        store(tables.signatures, entry, at(words, site))


@kernel
def _bound(tables: Tables, probes: Probes, lookups: Lookups) -> None:
    """Replace each bucket by its start and stop."""
    for probe in range(probes.firsts[0], probes.firsts[-1]):
        first = probe * lookups.starts.shape[1]
        row = at(probes.tables, probe) * tables.starts.shape[1]
        for lookup in range(first, first + lookups.size):
            cell = row + at(lookups.starts, lookup)
            store(lookups.starts, lookup, at(tables.starts, cell))
            store(lookups.stops, lookup, at(tables.starts, cell + 1))


@record
class Candidates(NamedTuple):
    """Pairs of a query and a site that must be measured, and the lists that lead to them.

    Each stage fills a list for the next, so that no branch depends on what a bucket holds.
    """

    queries: Array
    sites: Array
    vectors: Array  # of signatures, by their first entries
    entries: Array  # whose signatures are near their query's
    seen: Array  # a bit for each site
    set_bits: Array  # the places of those of each byte
    floor: int  # query q finds only the sites above `floor + q`

    def add_vectors(self, query: int, start: int, stop: int, count: int) -> int:
        while True:
            firsts = convert(lane_numbers(_LANES), np.int64) * _LANES + start
            listed = firsts | minimum(stop - firsts, _LANES) << _COUNT | query << _QUERY
            store(self.vectors, count, listed)
            if stop - start <= _LANES * _LANES:
                return count + ((stop - start + _LANES - 1) >> 3)
            start, count = start + _LANES * _LANES, count + _LANES

    def add_entries(self, tables: Tables, signatures: Array, excess: int, vectors: int) -> int:
        count = 0
        for place in range(vectors):
            soon = at(self.vectors, place + _AHEAD)
            prefetch(tables.signatures, soon & _ENTRY)
            prefetch(tables.signatures, (soon & _ENTRY) + (soon >> _COUNT & 15) - 1)
            listed = at(self.vectors, place)
            theirs = load(tables.signatures, listed & _ENTRY, _LANES)
            ours = at(signatures, listed >> _QUERY)
            passed = near(theirs, ours, excess, tables.edits, tables.aligns)
            passed &= (1 << (listed >> _COUNT & 15)) - 1
            lanes = convert(load(self.set_bits, passed * _LANES, _LANES), np.int64)
            store(self.entries, count, lanes + listed)
            count += popcount(passed)
        return count

    def add_sites(self, tables: Tables, entries: int, count: int) -> int:
        """Add each site of the entries once for each query."""
        place = 0
        while place < entries:
            query, start = at(self.entries, place) >> _QUERY, count
            while place < entries and at(self.entries, place) >> _QUERY == query:
                prefetch(tables.sites, at(self.entries, place + _AHEAD) & _ENTRY)
                site, place = at(tables.sites, at(self.entries, place) & _ENTRY), place + 1
                seen, later = at(self.seen, site >> 6), np.int64(site > self.floor + query)
                store(self.seen, site >> 6, seen | later << (site & 63))
                store(self.queries, count, np.int32(query))
                store(self.sites, count, site)
                count += (~seen >> (site & 63)) & later
            for added in range(start, count):
                store(self.seen, at(self.sites, added) >> 6, np.int64(0))
        return count


@kernel
def _collect(
    tables: Tables, probes: Probes, lookups: Lookups, found: Candidates, group: int, query: int
) -> tuple[int, int]:
    """List one group's candidates from this query on. Returns the next query, and their number."""
    count, signatures = 0, lookups.signatures[group]
    while query < lookups.size and count < _CANDIDATES:
        vectors = 0
        while query < lookups.size and vectors < _VECTORS:
            for probe in range(at(probes.firsts, group), at(probes.firsts, group + 1)):
                row = at(probes.tables, probe) * tables.sites.shape[1]
                lookup = probe * lookups.starts.shape[1] + query
                start, stop = row + at(lookups.starts, lookup), row + at(lookups.stops, lookup)
                vectors = found.add_vectors(query, start, stop, vectors)
            query += 1
        entries = found.add_entries(tables, signatures, at(probes.excesses, group), vectors)
        count = found.add_sites(tables, entries, count)
    return query, count


@inline
def _fetch(strings: Runs, sites: Array, place: int, count: int) -> None:
    prefetch(strings.offsets, at(sites, min(place + _AHEAD, count - 1)))
    prefetch(strings.codes, strings.start(at(sites, min(place + _AHEAD // 2, count - 1))))


@kernel
def _visit(context: SearchContext, strings: Runs, queries: Array, sites: Array) -> None:
    """Measure those candidates that their queries may find."""
    count = 0
    for place in range(len(sites)):
        query, site = at(queries, place), at(sites, place)
        store(queries, count, query)
        store(sites, count, site)
        count += int(context.admits(query, site))
    for place in range(count):
        _fetch(strings, sites, place, count)
        asker: Any = np.int64(at(queries, place))
        context.visit(asker, context.kernel.prepare(asker), at(sites, place))


@kernel
def _pair_up(
    kernel: DistanceKernel, strings: Runs, radius: float, rows: Array, found: Any, keys: Array
) -> int:
    """Measure the candidates of the sites from `first` on, and count the pairs that are kept."""
    (first, queries, sites), count = found, 0
    for place in range(len(sites)):
        _fetch(strings, sites, place, len(sites))
        query, site = at(queries, place), at(sites, place)
        edits = kernel.distance(kernel.prepare(query), site, radius)
        store(keys, count, pair_key(at(rows, first + query), at(rows, site), int(edits)))
        count += int(edits <= radius)
    return count


@dataclass(frozen=True, eq=False)
class Partitions(Method):
    """It serves only radii up to its `edits`, so `LetterCounts` builds it for such batches."""

    layout: Layout
    tables: Tables
    probes: Probes
    fullest: int  # the sites of one bucket

    name: ClassVar[str] = "partitions"
    batch: ClassVar[tuple[int, int]] = (1024, 16384)

    @classmethod
    def build(cls, space: Space, threads: int, **options: Any) -> tuple[Self, Array]:
        """The sites are in order of length already."""
        sites: Any = space.points
        base: Any = space.metric.base
        edits, count = plain_edits(base.form, options["edits"]), len(sites)
        aligns = base.form != "hamming"
        layout, own = _layout(sites, edits + _SPARE_PARTS), _probes(edits, aligns, 0)
        shape, words = (len(own.tables), count + _LANES), np.empty(count, np.int64)
        starts = np.zeros((len(own.tables), count // 2 + len(layout.firsts) + 1), np.int32)
        listed, after, ends = np.empty((3, *shape), np.int32)
        tables = Tables(starts, listed, np.empty(shape, np.int64), after, ends, edits, aligns)

        def locate(start: int, stop: int) -> None:
            found = _buckets(layout, own, sites.part(start, stop))
            tables.ends[:, start:stop] = found.starts[:, : found.size]
            words[start:stop] = found.signatures[0, : found.size]

        run_chunks(locate, count, threads, smallest=4096, largest=16384)
        run_chunks(lambda table, _: _sort(tables, table, words), len(starts), threads, largest=1)
        fullest = max(int(np.diff(row).max()) for row in starts)
        probes = _probes(edits, aligns, options["edits"])
        return cls(space, layout, tables, probes, fullest), np.arange(count)

    def is_selective(self) -> bool:
        """False where so many sites are alike that aligning whole blocks of them is quicker."""
        sample: Any = self.space.points.take(spaced(len(self.space), TRIAL_QUERIES))
        measured = sum(len(sites) for *_, sites in self._candidates(sample))
        return _ALIGNED_TOGETHER * measured < len(sample) * len(self.space)

    def search(self, context: SearchContext, queries: Any) -> None:
        strings: Any = self.space.points
        for _, *found in self._candidates(queries.coded_like(strings)):
            _visit(context, strings.runs, *found)

    def joins(self) -> bool:
        return isinstance(self.space.metric, EditCount)

    def join(self, start: int, stop: int, radius: float, rows: Array) -> Iterator[Array]:
        strings: Any = self.space.points
        queries = strings.part(start, stop)
        kernel = as_long = self.space.kernel(queries)
        if self.tables.edits < 2 and self.space.metric.form == "levenshtein":  # type: ignore[attr-defined]
            as_long = MismatchKernel(strings.runs, queries.runs)  # one edit can only substitute
        for excess, *found in self._candidates(queries, start):
            keys, chosen = np.empty(len(found[0]), np.uint64), kernel if excess else as_long
            count = _pair_up(chosen, strings.runs, radius, rows, (start, *found), keys)
            yield keys[:count].copy()

    def _candidates(self, queries: Ragged, floor: int = _ANY_SITE) -> Iterator[Any]:
        """An excess, some queries and their sites. With a `floor`, the sites from there ask."""
        tables, probes, own = self.tables, self.probes, len(self.tables.starts) * (floor >= 0)
        if own:
            groups = np.count_nonzero(probes.excesses <= 0)
            probes = probes._replace(
                excesses=probes.excesses[:groups], firsts=probes.firsts[: groups + 1]
            )
        others = probes._replace(firsts=np.maximum(probes.firsts, own))
        lookups = _buckets(self.layout, others, queries)
        _bound(tables, others, lookups)
        if own:
            for rest, known in ((lookups.starts, tables.after), (lookups.stops, tables.ends)):
                rest[:own, : lookups.size] = known[:, floor : floor + lookups.size]
        vectors = _VECTORS + len(probes.tables) * (self.fullest // _LANES + 1) + _AHEAD
        found = Candidates(
            queries=np.empty(_CANDIDATES + vectors * _LANES, np.int32),
            sites=np.empty(_CANDIDATES + vectors * _LANES, np.int32),
            vectors=np.empty(vectors, np.int64),
            entries=np.empty(vectors * _LANES, np.int64),
            seen=np.zeros(len(self.space) // 64 + 1, np.int64),
            set_bits=_SET_BITS,
            floor=floor,
        )
        for group, excess in enumerate(probes.excesses):
            query = 0
            while query < lookups.size:
                query, count = _collect(tables, probes, lookups, found, group, query)
                yield excess, found.queries[:count], found.sites[:count]

"""Strings within one or two edits, by the pigeonhole principle, after PassJoin (Li et al., 2011).

Each site is cut into parts. After e edits all but e of its parts are intact, and have moved by at
most e places. For each choice of intact parts, a hash table lists the sites by those parts, and a
query looks up each way in which they can have moved. The tables hold each site's signature too, so
that eight sites are tested at a time and few are measured.
"""

import functools
import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from nearspace._jit import Array, kernel, record, run_chunks, scramble
from nearspace._jit.vectors import at, convert, lane_numbers, load, popcount, prefetch, store
from nearspace.points.ragged import GOLDEN, Ragged, Runs
from nearspace.search.context import SearchContext
from nearspace.search.discrete.signatures import MOST_EDITS, WIDTH, digits_for, lowest_digits, near
from nearspace.search.ids import spaced
from nearspace.search.method import TRIAL_QUERIES, Method
from nearspace.space import Space

_SPARE_PARTS = 2  # that stay intact. With one, too many words share a part such as "ness"
_PAIRS = 1024  # of sites of each length, which show where those differ
_LANES = 8
_AHEAD = 8  # reads whose memory is on its way
_CANDIDATES = 1 << 14  # that are collected before they are measured
_ALIGNED_TOGETHER = 32  # sites of a block that take as long as one by itself
_NO_CLASS = -1
_SET_BITS = np.argsort(~np.arange(256)[:, None] >> np.arange(8) & 1, kind="stable").astype(np.uint8)


def plain_edits(form: str, edits: int) -> int:
    """The most insertions, deletions and substitutions that these edits can amount to."""
    return 2 * edits if form in ("osa", "damerau") else edits


class Probes(NamedTuple):
    """The lookups of one query, in groups by how much longer it is than the sites."""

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
    each, numbers, moved = map(np.array, zip(*sorted(found), strict=True))
    excesses, firsts = np.unique(each, return_index=True)
    scales = np.array([pow(int(GOLDEN), -int(shift), 2**64) for shift in moved.flat], np.uint64)
    rows = numbers, np.array(tables)[numbers], moved, scales.view(np.int64)
    return Probes(excesses, np.append(firsts, len(each)), *rows)


@record
class Layout(NamedTuple):
    """How the sites are cut. Those of one length are a class."""

    classes: Array  # of each length; _NO_CLASS for those that no site has, as for the last
    firsts: Array  # each class's first site
    cuts: Array  # for each class, where each part begins and the last one ends
    margins: Array  # for each class, the characters before and after those of the signature
    digits: Array  # of each code

    def read(self, strings: Runs, row: int, hashes: Array, words: Array) -> None:
        """For each prefix of a string, its hash and the digits of its last 16 characters."""
        start, total, word, weight = strings.start(row), np.int64(0), np.int64(0), GOLDEN
        for place in range(min(strings.size(row), len(hashes) - 1)):
            code = strings.at(start + place)
            total, weight = total + code * weight, weight * GOLDEN
            word = word << 4 | at(self.digits, min(code, len(self.digits) - 1))
            store(hashes, place + 1, total)
            store(words, place + 1, word)

    def signature(self, class_: int, size: int, words: Array) -> int:
        """Two strings get no farther apart when each loses as many characters at the same end."""
        stop = size - at(self.margins, 2 * class_ + 1)
        return lowest_digits(at(words, stop), stop - at(self.margins, 2 * class_))

    def bucket(self, class_: int, size: int, probes: Probes, probe: int, hashes: Array) -> int:
        """Each class has its own buckets, one for two sites, which keeps its memory together."""
        key = np.int64(0)
        for cell in range(probe * _SPARE_PARTS, (probe + 1) * _SPARE_PARTS):
            cut, shift = (
                class_ * self.cuts.shape[1] + at(probes.parts, cell),
                at(probes.shifts, cell),
            )
            start, stop = at(self.cuts, cut) + shift, at(self.cuts, cut + 1) + shift
            if start < 0 or stop > size:
                return 0
            key += (at(hashes, stop) - at(hashes, start)) * at(probes.scales, cell)
        first, last = at(self.firsts, class_), at(self.firsts, class_ + 1)
        mixed = ((key ^ key >> 32) * GOLDEN >> 32) & 0xFFFFFFFF
        return 1 + ((first + (mixed * (last - first) >> 32)) >> 1)  # type: ignore[no-any-return]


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
    pairs = min(count, _PAIRS)
    for pair in range(pairs):
        ours = sites.start(first + pair * count // pairs)
        theirs, before = sites.start(first + scramble(pair + 1) % count), 1
        for place in range(length + 1):
            same = 1 if place == length else int(sites.at(ours + place) == sites.at(theirs + place))
            agreements[0, place] += same
            agreements[1, place] += same & before
            before = same


class Lookups(NamedTuple):
    """A row for each string."""

    buckets: Array  # for each probe. Bucket 0 is empty
    signatures: Array  # for each group of probes


def _lookups(layout: Layout, probes: Probes, strings: Ragged) -> Lookups:
    buckets = np.zeros((len(strings), len(probes.tables)), np.int32)
    found = Lookups(buckets, np.zeros((len(strings), len(probes.excesses)), np.int64))
    hashes, words = np.zeros((2, len(layout.classes) + MOST_EDITS), np.int64)
    _locate(layout, probes, strings.runs, hashes, words, found)
    return found


@kernel
def _locate(
    layout: Layout, probes: Probes, strings: Runs, hashes: Array, words: Array, found: Lookups
) -> None:
    groups, beyond = len(probes.excesses), len(layout.classes) - 1
    for row in range(len(found.buckets)):
        size = strings.size(row)
        layout.read(strings, row, hashes, words)
        for group in range(groups):
            length = size - at(probes.excesses, group)
            class_ = at(layout.classes, length if 0 <= length < beyond else beyond)
            if class_ != _NO_CLASS:
                store(found.signatures, row * groups + group, layout.signature(class_, size, words))
                for probe in range(at(probes.firsts, group), at(probes.firsts, group + 1)):
                    bucket = layout.bucket(class_, size, probes, probe, hashes)
                    store(found.buckets, row * len(probes.tables) + probe, np.int32(bucket))


@record
class Tables(NamedTuple):
    """Each array has a row for each table. Bucket b is from `starts[b]` up to `starts[b + 1]`."""

    starts: Array
    sites: Array
    signatures: Array
    edits: int
    aligns: bool

    def bounds(self, table: int, bucket: int) -> tuple[int, int]:
        cell, row = table * self.starts.shape[1] + bucket, table * self.sites.shape[1]
        return row + at(self.starts, cell), row + at(self.starts, cell + 1)

    def fetch(self, table: int, buckets: Array, lookup: int, step: int) -> None:
        """Hint at what the lookup one step ahead reads, and at the bounds of the one after it."""
        if lookup + 2 * step < buckets.size:
            prefetch(self.starts, table * self.starts.shape[1] + at(buckets, lookup + 2 * step))
            entry = self.bounds(table, at(buckets, lookup + step))[0]
            prefetch(self.sites, entry)
            prefetch(self.signatures, entry)
            prefetch(self.signatures, entry + _LANES - 1)

    def list_vectors(self, table: int, bucket: int, vectors: Array, count: int) -> int:
        """Add where each vector of a bucket begins. What the last one overshoots does no harm."""
        start, stop = self.bounds(table, bucket)
        offsets = convert(lane_numbers(_LANES), np.int64) * _LANES + start
        total = (stop - start + _LANES - 1) >> 3
        for done in range(0, max(total, 1), _LANES):
            store(vectors, count + done, offsets + done * _LANES)
        return count + total


@kernel
def _sort(buckets: Array, words: Array, starts: Array, sites: Array, signatures: Array) -> None:
    """Fill one table by a counting sort."""
    for bucket in buckets:
        store(starts, bucket, np.int32(at(starts, bucket) + 1))
    for bucket in range(1, len(starts)):
        store(starts, bucket, np.int32(at(starts, bucket) + at(starts, bucket - 1)))
    for site in range(len(buckets) - 1, -1, -1):
        entry = at(starts, at(buckets, site)) - 1
        store(starts, at(buckets, site), np.int32(entry))
        store(sites, entry, np.int32(site))
        store(signatures, entry, at(words, site))


@record
class Candidates(NamedTuple):
    """The sites that some queries must measure, and the lists that lead to them."""

    sites: Array
    ends: Array  # of each query's sites
    vectors: Array  # of signatures, in the buckets of one group of probes
    entries: Array  # whose signatures are near one query's
    seen: Array  # a bit for each site
    set_bits: Array  # the places of those of each byte

    def add_sites(self, tables: Tables, entries: int, start: int) -> int:
        """Add each site of the entries once, and return where they end."""
        stop = start
        for place in range(entries):
            site = at(tables.sites, at(self.entries, place))
            seen = at(self.seen, site >> 6)
            store(self.seen, site >> 6, seen | np.int64(1) << (site & 63))
            store(self.sites, stop, site)
            stop += (~seen >> (site & 63)) & 1
        for place in range(start, stop):
            store(self.seen, at(self.sites, place) >> 6, np.int64(0))
        return stop


@kernel
def _collect(tables: Tables, probes: Probes, lookups: Lookups, found: Candidates) -> int:
    """List the candidates of as many queries as fit, and count those queries.

    Each stage fills a list for the next, so that no branch depends on what a bucket holds.
    """
    count, width, groups = 0, len(probes.tables), len(probes.excesses)
    step = (_AHEAD // width + 1) * width  # to the same probe of a later query
    for query in range(len(lookups.buckets)):
        entries = 0
        for group in range(groups):
            vectors, excess = 0, at(probes.excesses, group)
            for probe in range(at(probes.firsts, group), at(probes.firsts, group + 1)):
                lookup, table = query * width + probe, at(probes.tables, probe)
                tables.fetch(table, lookups.buckets, lookup, step)
                bucket = at(lookups.buckets, lookup)
                vectors = tables.list_vectors(table, bucket, found.vectors, vectors)
            signature = at(lookups.signatures, query * groups + group)
            for place in range(vectors):
                first = at(found.vectors, place)
                theirs = load(tables.signatures, first, _LANES)
                passed = near(theirs, signature, excess, tables.edits, tables.aligns)
                lanes = convert(load(found.set_bits, passed * _LANES, _LANES), np.int64)
                store(found.entries, entries, lanes + first)
                entries += popcount(passed)
        count = found.add_sites(tables, entries, count)
        store(found.ends, query, count)
        if count >= _CANDIDATES:
            return query + 1
    return len(lookups.buckets)


@kernel
def _visit(context: SearchContext, sites: Runs, first: int, ends: Array, found: Array) -> None:
    """Measure those candidates that the queries from `first` on may find."""
    start = kept = 0
    for query in range(len(ends)):
        for place in range(start, ends[query]):
            site = at(found, place)
            store(found, kept, site)
            kept += int(context.admits(first + query, site))
        start, ends[query] = ends[query], kept
    start = 0
    for query in range(len(ends)):
        for place in range(start, ends[query]):
            prefetch(sites.offsets, at(found, min(place + 2 * _AHEAD, kept - 1)))
            prefetch(sites.codes, sites.start(at(found, min(place + _AHEAD, kept - 1))))
            context.visit(first + query, context.ruler.focus(first + query), at(found, place))
        start = ends[query]


@dataclass(frozen=True, eq=False)
class Partitions(Method):
    """It serves only radii up to its `edits`, so `LetterCounts` builds it for such batches."""

    layout: Layout
    tables: Tables
    probes: Probes
    fullest: int  # the sites of one bucket

    name: ClassVar[str] = "partitions"
    batch: ClassVar[tuple[int, int]] = (256, 8192)

    @classmethod
    def build(cls, space: Space, threads: int, **options: Any) -> tuple[Self, Array]:
        """The sites are in order of length already."""
        sites: Any = space.points
        base: Any = space.metric.base
        edits, count = plain_edits(base.form, options["edits"]), len(sites)
        aligns = base.form != "hamming"
        layout, own = _layout(sites, edits + _SPARE_PARTS), _probes(edits, aligns, 0)
        buckets, words = np.empty((len(own.tables), count), np.int32), np.empty(count, np.int64)
        shape = len(buckets), count + _LANES
        starts = np.zeros((len(buckets), count // 2 + 3), np.int32)
        rows = starts, np.zeros(shape, np.int32), np.zeros(shape, np.int64)

        def locate(start: int, stop: int) -> None:
            found = _lookups(layout, own, sites.part(start, stop))
            buckets[:, start:stop], words[start:stop] = found.buckets.T, found.signatures[:, 0]

        def sort(start: int, stop: int) -> None:
            for table in range(start, stop):
                _sort(buckets[table], words, *(array[table] for array in rows))

        run_chunks(locate, count, threads, smallest=4096, largest=16384)
        run_chunks(sort, len(buckets), threads)
        fullest = max(int(np.diff(row).max()) for row in starts)
        probes = _probes(edits, aligns, options["edits"])
        return cls(space, layout, Tables(*rows, edits, aligns), probes, fullest), np.arange(count)

    def is_selective(self) -> bool:
        """False where so many sites are alike that aligning whole blocks of them is quicker."""
        sample: Any = self.space.points.take(spaced(len(self.space), TRIAL_QUERIES))
        measured = sum(int(ends[-1]) for _, ends, _ in self._candidates(sample))
        return _ALIGNED_TOGETHER * measured < len(sample) * len(self.space)

    def search(self, context: SearchContext, queries: Any) -> None:
        sites: Any = self.space.points
        for first, ends, found in self._candidates(queries.coded_like(sites)):
            _visit(context, sites.runs, first, ends, found)

    def _candidates(self, queries: Ragged) -> Iterator[tuple[int, Array, Array]]:
        """For a few queries at a time: the first, where each one's sites end, and those sites."""
        buckets, signatures = _lookups(self.layout, self.probes, queries)
        room = len(self.probes.tables) * (self.fullest + 2 * _LANES)
        found = Candidates(
            sites=np.empty(_CANDIDATES + room, np.int32),
            ends=np.empty(len(queries), np.int64),
            vectors=np.empty(room // _LANES + _LANES, np.int64),
            entries=np.empty(room, np.int64),
            seen=np.zeros(len(self.space) // 64 + 1, np.int64),
            set_bits=_SET_BITS,
        )
        first = 0
        while first < len(queries):
            done = _collect(
                self.tables, self.probes, Lookups(buckets[first:], signatures[first:]), found
            )
            yield first, found.ends[:done], found.sites
            first += done

"""An index as a manifest and arrays, and back, for files and for pickles.

Data, ids and metric are permanent. A search structure that this version cannot use is built again.
"""

import contextlib
import errno
import functools
import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

import nearspace
from nearspace._jit import Array
from nearspace.files import holding, replacing
from nearspace.index.changes import Unbuilt, completed
from nearspace.index.codec import Decoder, Encoded, Encoder, OnDisk, user_code_in
from nearspace.index.container import Reader, Writer, is_index_file, stamp_of
from nearspace.index.snapshot import Snapshot
from nearspace.metrics import Metric, MetricLike
from nearspace.old_pickles import Remnant
from nearspace.points import Dense, Points
from nearspace.points.names import INDEX, KEY
from nearspace.search.method import Workload
from nearspace.search.planner import METHODS, plan
from nearspace.search.segment import Segment
from nearspace.space import Space
from nearspace.stored import TAGS, UnknownTagError, fields_of, restore

_CHECKED_PAIRS = 64  # whose distances are stored, to know the user's own metric again
_TOLERANCE = 1e-6  # the same function may round differently on another machine
_ID_FIELDS = "ids", "starts", "twins"


class ConflictError(OSError):
    """The file has changed since this index read or wrote it."""


def _encode_segment(encoder: Encoder, segment: Segment) -> dict[str, Any]:
    method, structure = segment.method, fields_of(segment.method)
    items = {"points": structure.pop("space").points, **fields_of(segment.id_map)}
    return encoder.encode_fields(items) | {
        "method": method.name,
        "layout": TAGS[type(method)].version,
        "structure": encoder.encode_fields(structure),
    }


def _encode_facts(encoder: Encoder, snapshot: Snapshot) -> dict[str, Any]:
    """Everything but the segments."""
    facts, prototype = fields_of(snapshot) | {"plan": fields_of(snapshot.plan)}, snapshot.prototype
    del facts["blank"], facts["segments"]
    if not snapshot.tags:  # which format 1 does not know
        del facts["tags"]
    if snapshot.widening == 1:
        del facts["widening"]
    return {
        "written_by": f"nearspace {nearspace.__version__}",
        **encoder.encode_fields({"metric": prototype.metric, "blank": prototype.points.trimmed()}),
        "index": encoder.encode_fields(facts),
    }


def _format_of(snapshot: Snapshot) -> int:
    """The lowest version of the file format that holds it."""
    names, rows = snapshot.names, snapshot.prototype.points
    if snapshot.prototype.metric.signed or (isinstance(rows, Dense) and rows.values.itemsize < 4):
        return 2
    return 2 if snapshot.tags or (names and names.heading in (KEY, INDEX)) else 1


def _decode(decoder: Decoder, manifest: dict[str, Any]) -> Snapshot:
    prototype = _decode_prototype(decoder, manifest)
    segments = [
        Segment(_decode_method(decoder, stored, prototype.metric), _decode_id_map(decoder, stored))
        for stored in manifest["segments"]
    ]
    return _snapshot_of(decoder.decode_fields(manifest["index"]), prototype, segments)


def _decode_prototype(decoder: Decoder, manifest: dict[str, Any]) -> Space:
    return Space(decoder.decode(manifest["blank"]), decoder.decode(manifest["metric"]))


def _decode_method(decoder: Decoder, stored: dict[str, Any], metric: Metric) -> Any:
    sites = Space(decoder.decode(stored["points"]), metric)
    if kind := METHODS.get(stored["method"]):
        with contextlib.suppress(UnknownTagError):
            fields = decoder.decode_fields(stored["structure"]) | {"space": sites}
            return restore(TAGS[kind].name, stored["layout"], fields)
    return Unbuilt(sites)


def _decode_id_map(decoder: Decoder, stored: dict[str, Any]) -> Any:
    return _id_map_of([decoder.decode(stored[name]) for name in _ID_FIELDS])


def _id_map_of(arrays: Any) -> Any:
    return restore("search.labels.Labels", 1, dict(zip(_ID_FIELDS, arrays, strict=True)))


def _snapshot_of(facts: dict[str, Any], prototype: Space, segments: list[Segment]) -> Snapshot:
    if facts.get("method") not in METHODS:
        facts |= {"method": "auto", "options": {}}
    chosen = restore("search.planner.Plan", 1, facts["plan"])
    parts = {"blank": prototype, "segments": tuple(segments), "plan": chosen}
    snapshot: Snapshot = restore("index.Contents", 1, facts | parts)
    return snapshot


def with_structures(snapshot: Snapshot, threads: int | None) -> Snapshot:
    """The snapshot, with every structure that could not be read built again."""
    usable = snapshot.prototype.usable(threads)
    segments = tuple(completed(snapshot, segment, usable) for segment in snapshot.segments)
    return replace(snapshot, segments=segments)


class Draft:
    """A file in the making. It takes segments one at a time, and keeps none."""

    stamp: bytes  # once it is finished

    def __init__(self, writer: Writer) -> None:
        self._writer = writer
        self._segments: list[dict[str, Any]] = []
        self._pairs: Any = None

    def add(self, segment: Segment) -> None:
        sites = segment.method.space
        code = list(user_code_in(sites.metric))
        encoder = Encoder(self._writer.put, code)
        if code and not self._segments:
            left, right = np.random.default_rng(0).integers(len(sites), size=(2, _CHECKED_PAIRS))
            self._pairs = encoder.encode([left, right, sites.between(left, right, threads=1)])
        self._segments.append(_encode_segment(encoder, segment))

    def stored(self, value: Any) -> Any:
        """Write the value's arrays now. The result stands for it in the snapshot."""
        return Encoded(Encoder(self._writer.put).encode(value))

    def erased(self, snapshot: Snapshot) -> Snapshot:
        """What to `finish` with, so that the file has no name or tag of a removed item."""
        if not (snapshot.names or snapshot.tags):
            return snapshot
        present, names = np.zeros(snapshot.next_id, bool), snapshot.names
        for segment in snapshot.segments:
            present[segment.id_map.members()[1]] = True
        names = names and replace(names, runs=tuple(map(self.stored, names.erased(present))))
        tags = {name: tag.erased(present) for name, tag in snapshot.tags.items()}
        return replace(snapshot, names=names, tags=tags)

    def finish(self, snapshot: Snapshot) -> None:
        """Write everything of the snapshot but its segments."""
        code = list(user_code_in(snapshot.prototype.metric))
        names = [str(getattr(part, "__name__", type(part).__name__)) for part in code]
        manifest = _encode_facts(Encoder(self._writer.put, code), snapshot)
        manifest |= {"custom": names, "probes": self._pairs, "segments": self._segments}
        self.stamp = self._writer.finish(manifest, _format_of(snapshot))


@contextmanager
def drafting(path: Path, known: bytes | None = None, overwrite: bool = False) -> Iterator[Draft]:
    """A draft that replaces the file when the block ends. `known` is the stamp it should have."""
    check_target(path, known, overwrite)
    with ExitStack() as until_renamed, replacing(path) as scratch:
        with scratch.open("wb") as file:
            yield Draft(Writer(file))
        until_renamed.enter_context(holding(path.resolve()))
        check_target(path, known, overwrite)


def check_target(path: Path, known: bytes | None = None, overwrite: bool = False) -> None:
    """Raise now what saving an index at this path would. `known` is the stamp it should have."""
    if not path.exists():
        return
    if not path.is_file():
        raise ValueError(f"cannot save an index as {path}, which is not a regular file")
    if not os.access(path, os.W_OK):
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), os.fspath(path))
    if overwrite:
        return
    if known is not None and stamp_of(path) != known:
        raise ConflictError(
            f"{path} has changed since this index read or wrote it, and was left as it is: "
            "load it again and repeat the change, or pass overwrite=True to discard the other one"
        )
    if path.stat().st_size and not is_index_file(path):
        raise FileExistsError(f"{path} is not an index: choose another name, or delete it first")


class _SegmentOnDisk(Segment):
    """Reads its method or its ids whenever they are asked for."""

    _readers: tuple[Callable[[], Any], ...]

    def __init__(self, *readers: Callable[[], Any]) -> None:
        vars(self)["_readers"] = readers

    method = property(lambda self: self._readers[0]())
    id_map = property(lambda self: self._readers[1]())

    def sites_of(self, ids: Array) -> Array:
        return Segment(None, self.id_map).sites_of(ids)  # type: ignore[arg-type]  # so nothing stays

    def with_id_map(self, id_map: Any) -> Segment:
        return _SegmentOnDisk(self._readers[0], lambda: id_map)


def _decode_lazily(file: Reader, holes: list[Any]) -> Snapshot:
    """A snapshot that holds only the method, the ids and the run of names last used."""
    manifest, decoder = file.manifest, functools.partial(Decoder, file.array, holes)
    prototype, segments = _decode_prototype(decoder(), manifest), manifest["segments"]
    names = manifest["index"].get("captions")
    runs = names["object"][1].pop("runs")["tuple"] if names else []

    def readers(count: int, read: Callable[[int], Any]) -> list[Callable[[], Any]]:
        last = functools.lru_cache(maxsize=1)(read)
        return [functools.partial(last, number) for number in range(count)]

    methods = readers(
        len(segments), lambda n: _decode_method(decoder(), segments[n], prototype.metric)
    )
    id_maps = readers(len(segments), lambda n: _decode_id_map(decoder(), segments[n]))
    texts = readers(len(runs), lambda n: decoder().decode(runs[n])[1])
    facts = decoder().decode_fields(manifest["index"])
    if names:
        firsts = (run["tuple"][0] for run in runs)
        lazy_runs = tuple(zip(firsts, map(OnDisk, texts), strict=True))
        facts["captions"] = replace(facts["captions"], runs=lazy_runs)
    return _snapshot_of(facts, prototype, list(map(_SegmentOnDisk, methods, id_maps)))


def read(file: Reader, metric: MetricLike, lazily: bool) -> Snapshot:
    """The snapshot of a file. `metric` supplies the user's own code, if it had any."""
    manifest = file.manifest
    with file.parsing():
        if not isinstance(wanted := manifest["custom"], list) or set(map(type, wanted)) - {str}:
            raise TypeError
    holes = _code_for(file.path, wanted, metric)
    decoder = Decoder(file.array, holes)
    with file.parsing():
        try:
            snapshot = _decode_lazily(file, holes) if lazily else _decode(decoder, manifest)
            pairs, is_sound = decoder.decode(manifest["probes"]), _adds_up(snapshot)
        except UnknownTagError as error:
            raise file.newer(f"this version does not know {str(error)!r:.200}") from None
        if not is_sound:
            raise file.damaged("its parts do not fit together")
    if pairs and wanted and snapshot.segments:
        _check_distances(file.path, snapshot.segments[0].method.space, *pairs)
    return snapshot


def _adds_up(snapshot: Snapshot) -> bool:
    """What can be checked without a look at each item."""
    prototype, sites = snapshot.prototype, 0
    for part in snapshot.segments:
        space, count = part.method.space, part.id_map.sites()
        alike = type(space.points) is type(prototype.points) and space.kernel() is not None
        if not alike or len(space) != count:
            return False
        sites += count
    return (
        isinstance(prototype.metric, Metric)
        and isinstance(prototype.points, Points)
        and prototype.kernel() is not None
        and 0 <= snapshot.size <= snapshot.next_id
        and sites <= snapshot.next_id
        and all(tag.codes.shape == (snapshot.next_id,) for tag in snapshot.tags.values())
    )


def needed_again(metric: Metric) -> Metric | None:
    """What to pass to `load` for an index of this metric."""
    return metric if list(user_code_in(metric)) else None


def _code_for(path: Path, wanted: list[str], metric: MetricLike) -> list[Any]:
    """The parts of `metric` that fill the holes of a file."""
    if not wanted:
        if metric is not None:
            raise ValueError(f"{path} holds its own metric, so pass none")
        return []
    given = list(user_code_in(metric))
    if len(given) != len(wanted):
        raise ValueError(
            f"{path} was saved with a custom metric ({', '.join(wanted)!r:.100}), and a file holds "
            "no code: pass the same metric again in Python, as ns.load(path, metric=...)"
        )
    return given


def _check_distances(path: Path, sites: Space, left: Array, right: Array, stored: Array) -> None:
    for now, then in zip(sites.between(left, right, threads=1), stored, strict=True):
        if not np.isclose(now, then, rtol=_TOLERANCE, atol=0):
            raise ValueError(
                f"this is not the metric that {path} was saved with: "
                f"it puts two items {now:.9g} apart that were {then:.9g} apart"
            )


def to_pickle(snapshot: Snapshot) -> dict[str, Any]:
    """A file's manifest and arrays, and the objects that a file could not hold."""
    arrays: list[Array] = []

    def put(array: Array) -> int:
        arrays.append(array)
        return len(arrays) - 1

    encoder = Encoder(put, takes_anything=True)
    segments = [_encode_segment(encoder, segment) for segment in snapshot.segments]
    manifest = _encode_facts(encoder, snapshot) | {"segments": segments}
    return {"manifest": manifest, "arrays": arrays, "holes": encoder.holes}


def from_pickle(pickled: Any, threads: int | None) -> Snapshot:
    if not isinstance(pickled, dict):
        return with_structures(from_old_pickle(pickled), threads)
    decoder = Decoder(pickled["arrays"].__getitem__, pickled["holes"])
    return with_structures(_decode(decoder, pickled["manifest"]), threads)


def from_old_pickle(old: Any) -> Snapshot:
    """The items of a snapshot that 0.3.0 or an earlier release pickled, with no structures."""
    names = "blank segments plan size next_id method options memory segment_limit captions"
    by_position = isinstance(old, Remnant) and old.arguments
    facts = dict(zip(names.split(), by_position, strict=False)) if by_position else vars(old)

    def space_of(space: Any) -> Space:
        return Space(vars(space)["points"], vars(space)["metric"])

    segments = []
    for part in map(vars, facts["segments"]):
        id_map = _id_map_of(getattr(part["labels"], "arguments", part["labels"]))
        segments.append(Segment(Unbuilt(space_of(vars(part["method"])["space"])), id_map))
    facts = {name: facts[name] for name in names.split() if name in facts}
    facts["plan"] = {name: vars(facts["plan"])[name] for name in ("method", "reason")}
    if type(old).__name__ == "Provisional":  # it had put off planning
        facts["plan"] = fields_of(plan(Workload(segments[0].method.space)))
    return _snapshot_of(facts, space_of(facts["blank"]), segments)

"""Contents from a file. Data, ids and metric are permanent; a structure may have to be rebuilt."""

import contextlib
from dataclasses import replace
from typing import Any

from nearspace.index import custom
from nearspace.index.changes import Unbuilt
from nearspace.index.codec import Decoder, UnknownClassError
from nearspace.index.container import Reader
from nearspace.index.contents import Contents
from nearspace.index.planner import METHODS, Plan
from nearspace.metrics import Metric, MetricLike
from nearspace.points import Points
from nearspace.search.labels import Labels
from nearspace.search.segment import Segment
from nearspace.space import Space


def read(file: Reader, metric: MetricLike) -> Contents:
    """The contents of a verified file. `metric` supplies the user's own code, if it had any."""
    manifest = file.manifest
    with file.parsing():
        if not isinstance(wanted := manifest["custom"], list) or set(map(type, wanted)) - {str}:
            raise TypeError
    decoder = Decoder(file.array, custom.code_for(file.path, wanted, metric))
    with file.parsing():
        try:
            contents = _contents(decoder, manifest)
        except UnknownClassError as error:
            raise file.newer(f"this version does not know {str(error)!r:.200}") from None
        if not _adds_up(contents):
            raise file.damaged("its parts do not fit together")
        probes = manifest["probes"] and custom.Probes(*decoder.decode(manifest["probes"]))
    if probes and wanted and contents.segments:
        custom.check_probes(file.path, contents.segments[0].method.space, probes)
    return contents


def _contents(decoder: Decoder, manifest: dict[str, Any]) -> Contents:
    blank = Space(decoder.decode(manifest["blank"]), decoder.decode(manifest["metric"]))
    segments = tuple(
        _segment(decoder, stored, Space(decoder.decode(stored["points"]), blank.metric))
        for stored in manifest["segments"]
    )
    chosen = decoder.make(Plan, "a plan", dict(manifest["index"]["plan"]["dict"]))
    facts = {name: fact for name, fact in manifest["index"].items() if name != "plan"}
    given = {"blank": blank, "segments": segments, "plan": chosen}
    contents: Contents = decoder.make(Contents, "an index", facts, **given)
    return contents if contents.method in METHODS else replace(contents, method="auto", options={})


def _adds_up(contents: Contents) -> bool:
    """What can be checked without a pass over the data."""
    blank, parts = contents.blank, contents.segments
    return (
        isinstance(blank.metric, Metric)
        and isinstance(blank.points, Points)
        and blank.ruler() is not None
        and all(part.method.space.ruler() is not None for part in parts)
        and 0 <= contents.size <= contents.next_id
        and sum(len(part.labels.ids) for part in parts) <= contents.next_id
        and all(type(part.method.space.points) is type(blank.points) for part in parts)
        and all(len(part.method.space) == len(part.labels.ids) for part in parts)
    )


def _segment(decoder: Decoder, stored: dict[str, Any], sites: Space) -> Segment:
    labels = Labels(*(decoder.decode(stored[name]) for name in Labels._fields))
    kind = METHODS.get(stored["method"])
    if kind and kind.layout == stored["layout"]:
        with contextlib.suppress(UnknownClassError):
            return Segment(decoder.make(kind, kind.name, stored["structure"], space=sites), labels)
    return Segment(Unbuilt(sites), labels)

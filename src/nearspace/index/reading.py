"""Contents from a file. Data, ids and metric are permanent; a structure may have to be rebuilt."""

from dataclasses import replace
from typing import Any

from nearspace.index import custom
from nearspace.index.changes import rebuilt
from nearspace.index.codec import Decoder, UnknownClassError
from nearspace.index.container import Reader
from nearspace.index.contents import Contents
from nearspace.index.planner import METHODS, Plan
from nearspace.metrics import MetricLike
from nearspace.search.labels import Labels
from nearspace.search.scan import Scan
from nearspace.search.segment import Segment
from nearspace.space import Space


def read(file: Reader, metric: MetricLike, threads: int | None) -> Contents:
    """The contents of a verified file. `metric` supplies the user's own code, if it had any."""
    manifest = file.manifest
    decoder = Decoder(file.array, custom.code_for(file.path, manifest["custom"], metric))
    try:
        blank = Space(decoder.decode(manifest["blank"]), decoder.decode(manifest["metric"]))
        sites = [Space(decoder.decode(s["points"]), blank.metric) for s in manifest["segments"]]
        chosen = decoder.make(Plan, "a plan", dict(manifest["index"]["plan"]["dict"]))
        facts = {name: fact for name, fact in manifest["index"].items() if name != "plan"}
        contents = decoder.make(Contents, "an index", facts, blank=blank, segments=(), plan=chosen)
    except UnknownClassError as error:
        raise file.newer(f"this version does not know {str(error)!r:.200}") from None
    if manifest["probes"]:
        custom.check_probes(file.path, sites[0], decoder.decode(manifest["probes"]))
    if contents.method not in METHODS:
        contents = replace(contents, method="auto", options={})
    segments = [
        _segment(contents, decoder, stored, space, threads)
        for stored, space in zip(manifest["segments"], sites, strict=True)
    ]
    return replace(contents, segments=tuple(segments))  # type: ignore[no-any-return]


def _segment(
    contents: Contents, decoder: Decoder, stored: dict[str, Any], sites: Space, threads: int | None
) -> Segment:
    labels = Labels(*(decoder.decode(stored[name]) for name in Labels._fields))
    kind = METHODS.get(stored["method"])
    current = kind if kind and kind.layout == stored["layout"] else None
    try:
        method = decoder.make(current, stored["method"], stored["structure"], space=sites)
    except UnknownClassError:
        return rebuilt(contents, Segment(Scan(sites), labels), sites.usable(threads))
    return Segment(method, labels)

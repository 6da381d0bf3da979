"""Contents from a file. Data, ids and metric are permanent; a structure may have to be rebuilt."""

import contextlib
import functools
from dataclasses import replace
from typing import Any

from nearspace.index import custom
from nearspace.index.changes import Unbuilt
from nearspace.index.codec import Decoder, UnknownClassError
from nearspace.index.container import Reader
from nearspace.index.contents import Contents
from nearspace.index.planner import METHODS, Plan
from nearspace.metrics import MetricLike
from nearspace.search.labels import Labels
from nearspace.search.segment import Segment
from nearspace.space import Space


def read(file: Reader, metric: MetricLike) -> Contents:
    """The contents of a verified file. `metric` supplies the user's own code, if it had any."""
    manifest = file.manifest
    decoder = Decoder(file.array, custom.code_for(file.path, manifest["custom"], metric))
    try:
        blank = Space(decoder.decode(manifest["blank"]), decoder.decode(manifest["metric"]))
        sites = [Space(decoder.decode(s["points"]), blank.metric) for s in manifest["segments"]]
        chosen = decoder.make(Plan, "a plan", dict(manifest["index"]["plan"]["dict"]))
        facts = {name: fact for name, fact in manifest["index"].items() if name != "plan"}
        contents: Contents = decoder.make(
            Contents, "an index", facts, blank=blank, segments=(), plan=chosen
        )
    except UnknownClassError as error:
        raise file.newer(f"this version does not know {str(error)!r:.200}") from None
    if manifest["probes"]:
        custom.check_probes(file.path, sites[0], decoder.decode(manifest["probes"]))
    if contents.method not in METHODS:
        contents = replace(contents, method="auto", options={})
    segments = map(functools.partial(_segment, decoder), manifest["segments"], sites)
    return replace(contents, segments=tuple(segments))


def _segment(decoder: Decoder, stored: dict[str, Any], sites: Space) -> Segment:
    labels = Labels(*(decoder.decode(stored[name]) for name in Labels._fields))
    kind = METHODS.get(stored["method"])
    if kind and kind.layout == stored["layout"]:
        with contextlib.suppress(UnknownClassError):
            return Segment(decoder.make(kind, kind.name, stored["structure"], space=sites), labels)
    return Segment(Unbuilt(sites), labels)

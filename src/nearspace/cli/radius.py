"""The option --radius, which for places may have a unit."""

import re
from dataclasses import replace
from typing import Any

from typer import BadParameter, Option

from nearspace.cli.source import Source
from nearspace.cli.terminal import say
from nearspace.metrics import Metric, great_circle
from nearspace.tables import schema_of

_KILOMETERS_IN = {"km": 1.0, "m": 0.001, "mi": 1.609344, "ft": 0.0003048, "nmi": 1.852}


class Kilometers(float):
    """A radius that was given with a unit of length."""


def radius_option(help: str) -> Any:
    help += " For places, R may be like 5km or 3mi."
    return Option("--radius", "-r", metavar="R", parser=_parsed, help=help)


def _parsed(text: str) -> float:
    number, unit = re.split(r"\s*(km|n?mi|m|ft|)$", text.strip(), maxsplit=1)[:2]
    try:
        radius = Kilometers(float(number) * _KILOMETERS_IN[unit]) if unit else float(number)
    except ValueError:
        units = ", ".join(_KILOMETERS_IN)
        raise BadParameter(f"{text!r} is not a number, alone or with one of {units}") from None
    if not radius >= 0:
        raise ValueError(f"a radius must be at least 0, not {text}")
    return radius


def for_radius(source: Source, radius: float | None) -> Source:
    """Only the place counts if the radius has a unit, or if --place is all that was chosen."""
    in_km = isinstance(radius, Kilometers) or (radius is not None and source.comparing == ["place"])
    return replace(source, metric=source.metric or "great_circle") if in_km else source


def check_radius(metric: Metric, radius: float | None) -> None:
    """Make sure that a radius is in kilometers where the user could think so, or say otherwise."""
    schema = schema_of(metric)
    places = [f for f in schema.features if f.role == "place"] if schema else []
    on_globe = getattr(metric, "inner", metric) == great_circle() and (places or not schema)
    if isinstance(radius, Kilometers) and not on_globe:
        raise ValueError(
            "a radius with a unit needs distances between places: give --place LAT,LON and no "
            "other metric, or leave the unit out"
        )
    if radius and schema and 0 < len(places) < len(schema.features):
        say(
            f"the radius {radius:g} is not in kilometers, since other columns count too; "
            f"to compare only the places, give --radius {radius:g}km"
        )

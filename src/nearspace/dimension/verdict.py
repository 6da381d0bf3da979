"""Weigh the growth and the shape of neighborhoods into one intrinsic dimension."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from nearspace.dimension.estimate import Estimate
from nearspace.dimension.growth import Band, Growth
from nearspace.dimension.scaling import Z95
from nearspace.dimension.shape import Spread
from nearspace.dimension.tangent import CLEAR_GAP, Tangent, tangent_rank

NAME = "intrinsic dimension"


def verdict(growth: Growth, spreads: Sequence[Spread], *, whole_range: bool = False) -> Estimate:
    """Return the estimate from the growth alone, or the whole number that shape confirms."""
    if not growth.bands:
        return Estimate(NAME).noting("No scaling range: the data shows too few distinct scales.")
    tangent = tangent_rank(growth, spreads)
    edges, noise = growth.edge_strength(growth.joined(0, 3).corrected()), None
    if whole_range:
        band = growth.joined(0, len(growth.bands))
    elif noise := growth.plateau():
        band = noise
    elif noise := growth.shelf():
        band, edges = noise, 0.0  # it is level as it stands, so it has no shortfall to undo
    else:
        band = _fine_range(growth)
    estimate = _from_growth(growth, band, edges)
    if tangent is not None:
        whole = _from_tangent(estimate, tangent, growth)
        return whole.noting(*_drift_notes(whole)) if tangent.kind == "solid" else whole
    if noise is not None:
        return estimate.noting(_noise_note(growth))
    return estimate.noting(*_drift_notes(estimate))


def _fine_range(growth: Growth) -> Band:
    """The finest three bands, and as many more as stay clear of edges and keep the same slope."""
    band = growth.joined(0, 3)
    for stop in range(4, len(growth.bands) + 1):
        wider = growth.joined(0, stop)
        edges = wider.shortfall(band.slope) - growth.bands[0].shortfall(band.slope)
        if edges > 0.01 or abs(math.log(wider.slope / band.slope)) > 0.03 + 2 * band.error:
            break
        band = wider
    return band


def _from_growth(growth: Growth, band: Band, edges: float) -> Estimate:
    # A decline weaker than a ball's is partly curvature; a stronger one is more likely noise.
    strength = min(max(1.6 * edges - 0.6, 0.0), 1.0)
    value = band.corrected(strength)
    wobble = _wobble(growth, band, strength)
    margin = Z95 * math.hypot(band.error, wobble)
    # Curvature may have inflated the growth, and uneven density may have slowed it further.
    low = band._replace(stretch=band.stretch * math.exp(margin)).corrected(strength - 1)
    high = band._replace(stretch=band.stretch * math.exp(-margin)).corrected(strength)
    high *= math.exp((min(edges, 2) + 0.5 - strength) * band.shortfall(value))
    details = {"growth": band.slope, "corrected_growth": value}
    curve = growth.curve(strength)
    estimate = Estimate(NAME, value, (low, high), (band.inner, band.outer), curve, (), details)
    if value < 1.1 * band.slope:
        return estimate
    return estimate.noting(
        f"Neighbor counts grow with exponent {band.slope:.1f}. A sample of this size understates "
        "a dimension this high, and the estimate allows for that."
    )


def _wobble(growth: Growth, band: Band, strength: float) -> float:
    """How much the answer depends on the range: the scatter of the bands in and just above it."""
    inside = len(growth.within((band.inner, band.outer)).bands)
    near = growth.within((band.inner, math.inf)).bands[: inside + 2]
    return float(np.log([part.corrected(strength) for part in near]).std()) / 2


def _from_tangent(estimate: Estimate, tangent: Tangent, growth: Growth) -> Estimate:
    rank = float(tangent.rank)
    directions = f"{tangent.rank} direction{'s' * (tangent.rank > 1)}"
    if tangent.kind == "noisy":
        scales = (min(tangent.radius, growth.bands[-1].inner), growth.bands[-1].outer)
        blurred = replace(estimate, value=rank, interval=(rank - 0.5, rank + 0.5), notes=())
        return replace(blurred, scales=scales).noting(
            f"Above the noise, neighborhoods spread in {directions}.",
            _noise_note(growth),
        )
    low, high = min(estimate.interval[0], rank), max(estimate.interval[1], rank)
    if tangent.kind == "solid":
        high = rank
    elif tangent.gap > CLEAR_GAP:
        low, high = max(low, rank - 0.5), min(high, rank + 0.5)
    shape = "spread in" if tangent.kind == "surface" else "fill the data's"
    return replace(estimate, value=rank, interval=(low, high)).noting(
        f"Neighborhoods {shape} {directions}, and their growth fits that whole number."
    )


def _noise_note(growth: Growth) -> str:
    start = growth.joined(0, 2).slope
    return (
        f"At the finest scales the dimension climbs to {start:.1f}, as noise or evenly spaced "
        "sampling makes it. The estimate is taken above those scales."
    )


def _drift_notes(estimate: Estimate) -> list[str]:
    coarse = float(np.median(estimate.curve.slopes[-3:]))
    if abs(math.log(coarse / estimate.value)) < 0.25:
        return []
    return [
        f"The dimension depends on scale: it is about {coarse:.1f} at the coarsest scales "
        "measured. The estimate is for the nearest neighbors; see the curve."
    ]

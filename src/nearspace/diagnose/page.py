"""The profile as HTML. The templates escape all text, and no chart holds any of the user's."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import cache, partial
from typing import TYPE_CHECKING, Any, NamedTuple

import jinja2

from nearspace import __version__, plots
from nearspace.diagnose.study import amount, percent, row_count
from nearspace.text import printable

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from nearspace._jit import Array
    from nearspace.diagnose.report import Profile

    Drawing = Callable[[Axes], object]


class Figure(NamedTuple):
    """A number for the top of the page."""

    value: str
    meaning: str


def render(profile: Profile, template: str) -> str:
    charts = {name: plots.as_image(draw) for name, draw in _drawings(profile)}
    page = _templates().get_template(template)
    return page.render(p=profile, charts=charts, figures=list(_figures(profile)))


@cache
def _templates() -> jinja2.Environment:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("nearspace.diagnose"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=_shown,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters |= {"amount": amount, "percent": percent, "rows": row_count}
    templates.globals["version"] = __version__
    return templates


def _shown(value: Any) -> Any:
    return printable(value) if type(value) is str else value


def _figures(found: Profile) -> Iterator[Figure]:
    if found.dimension and found.dimension.intrinsic.reliable:
        yield Figure(f"{found.dimension.intrinsic.value:.3g}", "intrinsic dimension")
    if found.contrast:
        yield Figure(
            f"{amount(found.contrast.typical_over_nearest)}×", "typical distance over nearest"
        )
    if found.hubs:
        yield Figure(percent(found.hubs.orphan_share), "of rows are orphans")
    if found.costs:
        yield Figure(
            amount(found.costs.sizes[0].evaluations), f"distances to find {found.costs.k} neighbors"
        )


def _drawings(found: Profile) -> Iterator[tuple[str, Drawing]]:
    if found.concentration and found.contrast:
        series = {"random pairs": found.concentration.distances, "nearest": found.contrast.nearest}
        yield "distances", partial(plots.draw_histograms, series=series, label="distance")
    if found.contrast:
        yield "contrast", partial(_draw_contrast, ratios=found.contrast.ratios)
    if found.hubs:
        label = "neighbor lists that a row is in"
        yield "hubs", partial(plots.draw_tail, values=found.hubs.occurrences.round(), label=label)
    if found.outliers:
        label = f"distance to neighbor {found.outliers.k}"
        yield "outliers", partial(plots.draw_tail, values=found.outliers.distances, label=label)
    if found.duplicates and found.duplicates.nearest.any():
        gaps, label = found.duplicates.nearest, "distance to the nearest different row"
        yield "duplicates", partial(plots.draw_tail, values=gaps, label=label, logarithmic=True)
    if sizes := found.dimension:
        if len(sizes.intrinsic.curve.scales):
            yield "scales", sizes.intrinsic.plot
        local = {"rows": sizes.pointwise.values}
        yield "pointwise", partial(plots.draw_histograms, series=local, label="dimension at a row")
        if (usable := (sizes.radii > 0) & (sizes.radii < float("inf"))).any():
            radii, balls = sizes.radii[usable], sizes.balls[usable]
            yield "covering", partial(_draw_covering, radii=radii, balls=balls)


def _draw_contrast(ax: Axes, ratios: Array) -> None:
    label = "farthest / nearest, for each query"
    plots.draw_histograms(ax, {"queries": ratios}, label=label, logarithmic=True)
    ax.set_xlim(left=1)


def _draw_covering(ax: Axes, radii: Array, balls: Array) -> None:
    plots.draw_curve(ax, radii, balls, label="balls")
    ax.set_xlabel("radius")

"""`nearspace dimension`: any estimator, on points or on a time series."""

import functools
import inspect
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import numpy as np

import nearspace as ns
from nearspace import Array
from nearspace.cli.items import load
from nearspace.cli.options import Option
from nearspace.cli.output import Output, Threads, say
from nearspace.cli.source import DataFile, Source
from nearspace.files import replacing
from nearspace.io import check_destination

_PICTURES = ("png", "svg", "pdf")


@dataclass(frozen=True)
class Delays:
    series: Annotated[
        bool,
        Option(
            "--series",
            help="Take one column as a time series, and embed it in more and more delay "
            "coordinates until the estimate levels off.",
        ),
    ] = False
    max_embed: Annotated[int, Option(metavar="M", min=1, help="The most that --series tries.")] = 8
    embed: Annotated[
        int | None, Option(metavar="M", min=1, help="Embed the series in just M delay coordinates.")
    ] = None
    lag: Annotated[
        int | None, Option(metavar="STEPS", min=1, help="The delay. The default suits the series.")
    ] = None
    theiler: Annotated[
        int | None,
        Option(metavar="STEPS", min=0, help="Rows this close in time are never neighbors."),
    ] = None

    @property
    def wanted(self) -> bool:
        return bool(self.series or self.embed or self.lag)


def dimension(
    data: DataFile,
    output: Output,
    delays: Delays,
    source: Source,
    estimator: Annotated[
        str | None,
        Option(
            "--estimator",
            "-e",
            metavar="NAME",
            help="intrinsic (the default), correlation (the default for a series), "
            "box, information, renyi, spectrum, assouad, or any other of ns.dimension.",
        ),
    ] = None,
    q: Annotated[float | None, Option("-q", metavar="Q", help="The order, for renyi.")] = None,
    scales: Annotated[
        tuple[float, float] | None, Option(metavar="LOW HIGH", help="Fit over these distances.")
    ] = None,
    plot: Annotated[
        Path | None, Option(metavar="FILE", help="Draw the evidence to a .png, .svg or .pdf file.")
    ] = None,
    sample: Annotated[
        str | None,
        Option(
            metavar="N|all",
            help="Measure from N rows, or from all. The default is as many as take a few seconds.",
        ),
    ] = None,
    seed: Annotated[int, Option(metavar="N", min=0, help="Fixes the samples of large data.")] = 0,
    threads: Threads = None,
) -> None:
    """Estimate the dimension of points, rows or a time series.

    Gives the value, its 95% interval, the scales that it holds over and notes, or says that the
    data supports no answer. JSON also holds the curve behind it.

    \b
    Examples:
      nearspace dimension embeddings.npy --metric cosine
      nearspace dimension coast.xyz -e box --plot coast.png
      nearspace dimension laser.csv --series --columns intensity --json
    """
    usual = "renyi" if q is not None else "correlation" if delays.wanted else "intrinsic"
    estimate = _estimator(estimator or usual, q, delays.wanted and not delays.embed)
    if scales and "scales" not in inspect.signature(estimate).parameters:
        raise ValueError(f"{estimator} fits no range of distances, so leave out --scales")
    output.check(data)
    if plot:
        _check_picture(plot, data)
    options: dict[str, Any] = {"sample": _sample_size(sample), "seed": seed, "threads": threads}
    options |= {"scales": scales} if scales else {}
    if delays.wanted:
        result = _of_series(source.series(data), source.metric, delays, estimate, options)
    else:
        items = load(source, data)
        if getattr(items.space.points, "columns", 0) == 1:
            say("this is one column; if it is a time series, add --series")
        result = estimate(items.space, theiler=delays.theiler or 0, **options)
    output.report(str(result), result.to_dict(), _rows(result))
    if plot:
        _draw(result, plot)


def _sample_size(sample: str | None) -> int | str | None:
    if sample is None or sample == "all":
        return sample
    if not sample.isdecimal():
        raise ValueError(f"--sample takes a number of rows or the word all, not {sample!r}")
    return int(sample)


def _estimator(name: str, q: float | None, sweeping: bool) -> Callable[..., Any]:
    known: dict[str, Callable[..., Any]] = dict(ns.dimension.ESTIMATORS)
    known["renyi"] = lambda data, metric=None, scales=None, **rest: ns.dimension.renyi(
        data, q, metric, scales=scales, **rest
    )
    known["grid"] = functools.partial(ns.dimension.box, grid=True)
    if not sweeping:
        known["spectrum"] = ns.dimension.spectrum
    name = name.lower().replace("-", "_")
    if name not in known:
        raise ValueError(f"there is no estimator {name!r} here; choose from {', '.join(known)}")
    if (name == "renyi") != (q is not None):
        raise ValueError("-q is the order of the estimator renyi: give both or neither")
    return known[name]


def _of_series(
    series: Array,
    metric: str | None,
    delays: Delays,
    estimate: Callable[..., Any],
    options: dict[str, Any],
) -> Any:
    lag = delays.lag or ns.dimension.choose_lag(series)
    theiler = ns.dimension.choose_theiler(series) if delays.theiler is None else delays.theiler
    say(f"using --lag {lag} and --theiler {theiler}")
    options = options | {"theiler": theiler, "metric": metric}
    if delays.embed:
        return estimate(ns.dimension.delay_embed(series, delays.embed, lag), **options)
    sweep = ns.dimension.embedding_sweep
    return sweep(series, delays.max_embed, lag=lag, estimator=estimate, **options)


def _rows(result: Any) -> dict[str, Array]:
    """A row for each estimate. A sweep's own answer comes first, with no embedding."""
    estimates = [result]
    first: dict[str, Array] = {}
    if isinstance(result, ns.dimension.Sweep):
        estimates = [result.estimate, *result.estimates]
        first = {"embedding": np.ma.masked_equal(np.arange(len(estimates)), 0)}
    elif isinstance(result, ns.dimension.Spectrum):
        estimates, first = list(result.estimates), {"q": np.array(result.orders)}
    numbers = np.ma.masked_invalid([(e.value, *e.interval, *e.scales) for e in estimates])
    return {
        "estimator": np.array([estimate.name for estimate in estimates], object),
        **first,
        **dict(zip(("value", "low", "high", "from_scale", "to_scale"), numbers.T, strict=True)),
        "reliable": np.array([estimate.reliable for estimate in estimates]),
        "notes": np.array([" ".join(estimate.notes) for estimate in estimates], object),
    }


def _check_picture(path: Path, data: Path) -> None:
    if path.suffix.lower().removeprefix(".") not in _PICTURES:
        raise ValueError(f"cannot draw to {path}: end its name in .{', .'.join(_PICTURES)}")
    check_destination(path, [data])


def _draw(result: Any, path: Path) -> None:
    from matplotlib import pyplot

    pyplot.switch_backend("agg")
    figure = result.plot().figure
    with replacing(path) as scratch:
        figure.savefig(scratch, format=path.suffix.lower().removeprefix("."), dpi=150)
    pyplot.close(figure)
    say(f"drew {path}")

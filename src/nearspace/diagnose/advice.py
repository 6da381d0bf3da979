"""Next steps as text that can be run: calls for a Python user, and commands for a shell user."""

import inspect
import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from nearspace import tables
from nearspace.diagnose.study import Study
from nearspace.metrics import MetricLike
from nearspace.tables import Recipe
from nearspace.tables.table import as_tuple


@dataclass(frozen=True)
class Shell:
    """Each method gives the command that does this to the same data, with the same options.

    `arguments` are the file and the options that say how to read and measure it.
    """

    study: Study
    arguments: tuple[str, ...]
    target: Any = None

    def profile(self, **changes: Any) -> str:
        return self._command("profile", **changes)

    def without(self, columns: Sequence[str]) -> str:
        if not self.study.named:  # the option counts columns from 1
            columns = [f"column{a + 1}" + f"..column{b}" * (b > a + 1) for a, b in _runs(columns)]
        return self.profile(ignore=",".join(columns))

    def search(self, **options: float) -> str:
        return f"{self._command('search', **options)} -k 10"

    def duplicates(self, radius: float) -> str:
        text = ",".join(self.study.free_text) if radius else ""  # an exact copy has the same text
        return self._command("dupes", radius=radius, **({"ignore": text} if text else {}))

    def scores(self) -> str:
        return self._command("profile", scores="outlier-scores.csv")

    def dimension(self) -> str:
        return self._command("dimension")

    def _command(self, name: str, **options: Any) -> str:
        words = list(self.arguments)
        if self.target:  # other commands would learn weights from it
            words += ["--target" if name == "profile" else "--ignore", self.target]
        for option, value in options.items():
            if option in ("metric", "scale") and f"--{option}" in words:
                place = words.index(f"--{option}")
                del words[place : place + 2]
            words += [f"--{option}", str(value)]
        return shlex.join(["nearspace", name, *words])


@dataclass(frozen=True)
class Python:
    """The same as calls. They speak of the user's rows as `data`, and may of a `metric`."""

    study: Study
    given: tuple[Any, Any]  # the metric and the scale
    target: Any = None

    def profile(self, **changes: Any) -> str:
        target = repr(self.target) if isinstance(self.target, str) else "target"
        checked = "" if self.target is None else f", target={target}"
        return f"ns.profile({self._measured(**changes)}{checked})"

    def without(self, columns: Sequence[str]) -> str:
        if self.study.named:
            return self.profile(ignore=list(columns))
        runs = ", ".join(f"{a}" + f":{b}" * (b > a + 1) for a, b in _runs(columns))
        return self.profile(data=f"np.delete(data, np.r_[{runs}], axis=1)")

    def search(self, **options: float) -> str:
        recall = f", recall={options['recall']}" if "recall" in options else ""
        epsilon = f", epsilon={options['epsilon']}" if "epsilon" in options else ""
        return f"ns.Index({self._arguments()}{recall}).knn(k=10{epsilon})"

    def duplicates(self, radius: float) -> str:
        arguments = self._arguments(f"data, {radius}", self.study.free_text if radius else ())
        return f"ns.nets.duplicates({arguments})"

    def scores(self) -> str:
        return f"ns.diagnose.outliers({self._arguments()}).to_columns()"

    def dimension(self) -> str:
        return f"ns.dimension.intrinsic({self._arguments()})"

    def _arguments(self, data: str = "data", ignore: Sequence[str] = ()) -> str:
        """For any call but a profile, which leaves out its target by itself."""
        ignore = [*ignore, *[self.target] * (self.given[0] is not self.study.given[0])]
        return self._measured(data, **({"ignore": ignore} if ignore else {}))

    def _measured(self, data: str = "data", **changes: Any) -> str:
        given, scale = self.given
        metric, scale = changes.pop("metric", given), changes.pop("scale", scale)
        if isinstance(metric, Recipe) and changes:
            options = _options_of(metric)
            changes = options | {k: [*options.get(k, ()), *as_tuple(v)] for k, v in changes.items()}
            words = [] if metric.inner is None else ["metric.inner"]
        else:
            words = (
                [] if metric is None else [repr(metric) if isinstance(metric, str) else "metric"]
            )
        if changes:
            keywords = [f"{name}={value!r}" for name, value in changes.items()]
            words = [f"ns.tables.metric({', '.join([*words, *keywords])})"]
        return ", ".join([data, *words, *([f"scale={scale!r}"] if scale else [])])


def ignoring(metric: MetricLike, name: str) -> MetricLike:
    """The metric without this column, unless it was made in a way that cannot be repeated."""
    if metric is None or isinstance(metric, str):
        return tables.metric(metric, ignore=name)
    if isinstance(metric, Recipe) and name != metric.choices.target:
        options = _options_of(metric)
        options["ignore"] = (*metric.choices.ignore, name)
        return tables.metric(metric.inner, **options)
    return metric


def _options_of(recipe: Recipe) -> dict[str, Any]:
    """The arguments of `tables.metric` that made this recipe."""
    options = {}
    for name in inspect.signature(tables.metric).parameters:
        if value := getattr(recipe.choices, name, None):
            options[name] = dict(value) if name in ("weights", "units", "pair") else value
    return options


def _runs(columns: Sequence[str]) -> list[tuple[int, int]]:
    """The start and stop of each run of adjacent columns of an array."""
    numbers = {int(column.removeprefix("column ")) for column in columns}
    after = {number + 1 for number in numbers}
    return list(zip(sorted(numbers - after), sorted(after - numbers), strict=True))

"""Next steps as text that can be run: calls for a Python user, and commands for a shell user."""

import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from nearspace.diagnose.study import Study

_MOST_NAMED = 12  # columns in one command


class Commands(Protocol):
    """Each method gives the text that does this to the same data, with the same options."""

    def profile(self, **changes: Any) -> str:
        """`changes` are `metric`, `scale` and `missing`."""

    def without(self, columns: Sequence[str]) -> str:
        """The profile again, without these columns."""

    def search(self, **options: float) -> str: ...

    def duplicates(self, radius: float | None = None) -> str: ...

    def scores(self) -> str: ...

    def dimension(self) -> str: ...


@dataclass(frozen=True)
class Shell:
    """`arguments` are the file and the options that say how to read and measure it."""

    study: Study
    arguments: tuple[str, ...]

    def profile(self, **changes: Any) -> str:
        return self._command("profile", **changes)

    def without(self, columns: Sequence[str]) -> str:
        if len(columns) > _MOST_NAMED:
            return f"{self._command('profile')} --json"
        if not self.study.named:  # the option counts columns from 1
            columns = [f"column{_number(name) + 1}" for name in columns]
        return self._command("profile", ignore=",".join(columns))

    def search(self, **options: float) -> str:
        return f"{self._command('search', **options)} -k 10"

    def duplicates(self, radius: float | None = None) -> str:
        return self._command("dupes", **({} if radius is None else {"radius": radius}))

    def scores(self) -> str:
        return self._command("profile", scores="outlier-scores.csv")

    def dimension(self) -> str:
        return self._command("dimension")

    def _command(self, name: str, **options: Any) -> str:
        words = list(self.arguments)
        for option, value in options.items():
            if option in ("metric", "scale") and f"--{option}" in words:
                place = words.index(f"--{option}")
                del words[place : place + 2]
            words += [f"--{option}", str(value)]
        return shlex.join(["nearspace", name, *words])


@dataclass(frozen=True)
class Python:
    """The calls speak of the user's rows as `data`, and of a metric with no name as `metric`."""

    study: Study

    def profile(self, **changes: Any) -> str:
        return f"ns.profile({self._arguments(**changes)})"

    def without(self, columns: Sequence[str]) -> str:
        many = len(columns) > _MOST_NAMED
        unrelated = f"ns.diagnose.irrelevant_features({self._arguments()}).irrelevant"
        if self.study.named:
            return self.profile(ignore=_Code(unrelated) if many else list(columns))
        if many:
            return unrelated
        return self.profile(data=f"np.delete(data, {[_number(c) for c in columns]}, axis=1)")

    def search(self, **options: float) -> str:
        recall = f", recall={options['recall']}" if "recall" in options else ""
        epsilon = f", epsilon={options['epsilon']}" if "epsilon" in options else ""
        return f"ns.Index({self._arguments()}{recall}).knn(k=10{epsilon})"

    def duplicates(self, radius: float | None = None) -> str:
        return f"ns.nets.duplicates({self._arguments(data=f'data, {radius}')})"

    def scores(self) -> str:
        return f"ns.diagnose.outliers({self._arguments()}).to_columns()"

    def dimension(self) -> str:
        return f"ns.dimension.intrinsic({self._arguments()})"

    def _arguments(self, data: str = "data", **changes: Any) -> str:
        given, scale = self.study.given
        metric, scale = changes.pop("metric", given), changes.pop("scale", scale)
        if choices := getattr(metric, "choices", None):  # from `tables.metric`
            if changes:
                return f"{data}, ns.tables.metric(..., {_keywords(changes)})"
            scale = None if scale == choices.scale else scale
        words = [] if metric is None else [repr(metric) if isinstance(metric, str) else "metric"]
        if changes:
            words = [f"ns.tables.metric({', '.join([*words, _keywords(changes)])})"]
        return ", ".join([data, *words, *([f"scale={scale!r}"] if scale else [])])


class _Code(str):
    __slots__ = ()

    def __repr__(self) -> str:
        return str(self)


def _keywords(options: dict[str, Any]) -> str:
    return ", ".join(f"{name}={value!r}" for name, value in options.items())


def _number(column: str) -> int:
    return int(column.removeprefix("column "))

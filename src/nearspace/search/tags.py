"""A value for each item, such as its tenant or its document, that a query can ask for or avoid."""

import datetime as dt
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from nearspace._jit import Array
from nearspace.metrics import MetricLike
from nearspace.points.kinds import gathered
from nearspace.search.segment import Segment
from nearspace.stored import stored
from nearspace.tables import Recipe, Table, as_table, by_columns, is_table
from nearspace.tables.frames import asks_by_name, cell_text, has_names
from nearspace.tables.mixed import Mixed
from nearspace.tables.table import as_tuple, factorized
from nearspace.text import listed

UNSEEN = -1  # the code of a value that no item has


@stored("search.Tag")
@dataclass(frozen=True, eq=False)
class Tag:
    """Values match as text, so 7 in one file is "7" in another. An id's code never changes."""

    codes: Array  # by id
    levels: dict[str, int]  # the code of each value

    @classmethod
    def of(cls, values: Any) -> Self:
        return cls(np.zeros(0, np.int32), {}).plus(values)

    def plus(self, values: Any) -> Self:
        """With a value for each of the next ids."""
        (texts, places), levels = _distinct_texts(values), self.levels
        if new := [text for text in dict.fromkeys(texts) if text not in levels]:
            levels = levels | {text: code for code, text in enumerate(new, len(levels))}
        codes = np.array([levels[text] for text in texts], np.int32)[places]
        return replace(self, codes=np.concatenate([self.codes, codes]), levels=levels)

    def codes_of(self, values: Any) -> Array:
        """The code of one value, or of each of several."""
        if isinstance(values, (str, int, np.integer)):
            return np.array([self.levels.get(str(values), UNSEEN)], np.int32)
        texts, places = _distinct_texts(values)
        return np.array([self.levels.get(text, UNSEEN) for text in texts], np.int32)[places]

    def erased(self, present: Array) -> "Tag":
        """With no trace of the ids that are not flagged as present."""
        used, codes = np.unique(self.codes[present], return_inverse=True)
        texts, every = list(self.levels), np.zeros(len(present), np.int32)
        every[present] = codes
        return Tag(every, {texts[old]: new for new, old in enumerate(used.tolist())})


@dataclass(frozen=True, eq=False)
class ComparedColumn(Tag):
    """A column that the table metric holds anyway. Its values match as that metric reads them."""

    metric: Mixed
    name: str

    @classmethod
    def named(cls, name: str, metric: Any, segments: Sequence[Segment], ids: int) -> Tag | None:
        features = metric.in_record_order if isinstance(metric, Mixed) else []
        places = [p for p, f in enumerate(features) if f.columns == (name,) and f.width == 1]
        if not places:
            return None
        column, values = sum(feature.width for feature in features[: places[0]]), np.zeros(ids)
        for segment in segments:
            points: Any = segment.method.space.points
            sites, own = segment.id_map.members()
            values[own] = points.values[sites, column]
        tag = Tag.of(values)
        return cls(tag.codes, tag.levels, metric, name)

    def codes_of(self, values: Any) -> Array:
        schema = self.metric.schema
        [feature] = [each for each in schema.features if each.columns == (self.name,)]
        table = as_table({self.name: values}, schema.spelling, schema.text)
        return super().codes_of(feature.encode(table)[:, 0])


def _distinct_texts(values: Any) -> tuple[list[str], Array]:
    """The values that occur, as text, and the place of each value among them."""
    values = gathered(values)
    as_list = getattr(values, "to_list", getattr(values, "tolist", None))
    if as_list and type(values) is not np.ndarray and np.asarray(values).dtype.kind == "f":
        values = as_list()  # a blank among integers would round the large ones
    array = np.atleast_1d(np.asarray(values, None if hasattr(values, "__array__") else object))
    if array.ndim > 1:
        raise ValueError(f"a tag has one value for each row, not the shape {array.shape}")
    if array.dtype.kind in "biufM":
        distinct, places = np.unique(array, return_inverse=True)
        return list(map(_text, distinct)), places
    try:
        cells, codes = factorized(array.tolist())
    except TypeError:
        raise TypeError("a tag's value is text, a number or a date, not a collection") from None
    return list(map(_text, cells)), codes


def _text(value: Any) -> str:
    if isinstance(value, dt.date | np.datetime64):
        return (
            "" if value != value else str(np.datetime_as_string(np.array(value, "M8[us]"), "auto"))
        )
    if not (isinstance(value, float | np.floating) and (number := float(value)) % 1 > 0):
        return cell_text(value)
    short = float(f"{number:.6g}")  # a float32 of 0.1 is 0.1, even once a table has widened it
    return str(short if float(np.float32(short)) == number else number)


def columns_of(data: Any, names: Iterable[str], what: str) -> dict[str, Any]:
    """These columns of a table, or of one row or a list of rows."""
    names = list(names)
    if not asks_by_name(data):
        raise ValueError(
            f"{what} have no column {names[0]!r}: give its values, as in {{{names[0]!r}: values}}"
        )
    table = as_table(data, text=names)
    return {name: table[name] for name in names}


def tag_values(tags: Any, data: Any) -> Mapping[str, Any]:
    """From `tags=`: values by name, or a table of them, or the names of columns of the data."""
    if tags is None or isinstance(tags, Mapping):
        values = tags or {}
    elif is_table(tags):
        values = columns_of(tags, as_table(tags).names, "the tags")
    else:
        values = columns_of(data, names, "the items") if (names := as_tuple(tags)) else {}
    if not all(isinstance(name, str) for name in values):
        raise TypeError("the name of a tag must be text")
    return values


def without_tags(
    data: Any, metric: MetricLike, scale: Any, names: Iterable[str]
) -> tuple[Any, MetricLike, Any]:
    """The arguments of `Space.of`, such that no column with a tag's name is compared."""
    if not (names and has_names(data)):
        return data, metric, scale
    table, recipe = by_columns(data, metric, scale)
    if not (isinstance(recipe, Recipe) and isinstance(table, Table)):
        return data, metric, scale
    return table, recipe.with_tags(filter(table.has, names)), None


def extended(tags: Mapping[str, Tag], values: Mapping[str, Any], count: int) -> dict[str, Tag]:
    """The tags with this many more items. One value stands for all of them."""
    more = {}
    for name, given in values.items():
        lone = isinstance(given, str) or not hasattr(given, "__len__")
        if not lone and len(given) != count:
            raise ValueError(f"tag {name!r} has {len(given):,} values for {count:,} items")
        given = [given] * count if lone else given
        more[name] = tags[name].plus(given) if name in tags else Tag.of(given)
    return more


def unknown_tag(name: str, tags: Mapping[str, Tag]) -> ValueError:
    known = f"the tags are {listed(list(tags))}" if tags else "the index has no tags"
    return ValueError(
        f"there is no tag {name!r}: {known}. Build the index with tags={{{name!r}: values}}, "
        f"or with tags=[{name!r}] for a column of its table"
    )

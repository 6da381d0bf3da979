"""The columns that two tables share, each with the rows of one table after those of the other."""

import contextlib
import itertools
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from nearspace._jit import Array
from nearspace.metrics.tfidf import plain
from nearspace.points.kinds import gathered
from nearspace.tables import Column, Recipe, Table, as_table, ids
from nearspace.tables.choices import AN_ID, Choices, all_traits
from nearspace.tables.features import Feature
from nearspace.tables.frames import has_names, is_frame
from nearspace.tables.pairing import Pairs, best_pairs, paired_by_labels, unrelated
from nearspace.tables.parsing import as_measure, without_codes
from nearspace.tables.roles import Role, Use
from nearspace.tables.table import joined_texts
from nearspace.text import listed

_LONGEST_CODE, _LONGEST_TITLE = 4, 150  # letters, on average
LONGEST_NAME = 30  # letters that different things may share
_LETTER_CODE = re.compile(r"[A-Z\d]{,4}|[a-z\d]{,3}")
_SPELLED = ("text", "category", "rank")
_REMARK = re.compile("(comment|note|remark|description|address|street)s?$")
_LISTS_OF_NAMES = ("columns", "ignore", "categories", "numbers", "text", "place")  # in `Choices`


@dataclass(frozen=True, eq=False)
class Field:
    """What is compared in each row: its spelling, its `measures`, or both, as with a year."""

    name: str
    spelling: Column | None  # of `plain` text
    measures: Array | None = None  # a row of coordinates, NaN where blank
    role: Role = "text"
    commas: Array | None = None  # which rows were written with one, if that is known

    def take(self, rows: slice) -> "Field":
        spelling = self.spelling and self.spelling.take(rows)
        measures, commas = (x if x is None else x[rows] for x in (self.measures, self.commas))
        return replace(self, spelling=spelling, measures=measures, commas=commas)

    @property
    def is_amount(self) -> bool:
        """Whether it is a number other than a year. Two sources may count or price differently."""
        if self.role != "number" or self.measures is None:
            return False
        return bool(np.any((self.measures < 1000) | (self.measures > 2200)))

    @property
    def is_code(self) -> bool:
        """Whether its values are half digits or more, and are no dates or fractions."""
        glance = "".join(self.spelling.labels[:100]) if self.spelling else ""
        is_coded = self.role == "text" or (self.role == "number" and " " not in glance)
        return is_coded and 2 * sum(map(str.isdigit, glance)) >= len(glance)

    @cached_property
    def surprise(self) -> float:
        """Minus the logarithm of the chance that two rows are spelled alike."""
        assert self.spelling is not None
        counts = np.bincount(self.spelling.values, ~self.spelling.blank)
        return float(np.log((counts.sum() ** 2 + 1) / (counts @ counts + 1)))

    @cached_property
    def letters(self) -> float:
        """In a value, on average."""
        labels = self.spelling.labels[:1000] if self.spelling else ()
        return sum(map(len, labels)) / max(len(labels), 1)

    @property
    def is_brief(self) -> bool:
        """Whether it is spelled, and is a name or a code rather than a description."""
        return self.spelling is not None and self.letters <= _LONGEST_TITLE


def worded(fields: Sequence[Field]) -> list[Field]:
    """The fields whose words find candidates. Descriptions do so only if there is nothing else."""
    return [field for field in fields if field.is_brief] or [f for f in fields if f.spelling]


def naming(fields: Sequence[Field], rows: slice = slice(None)) -> Field | None:
    """The field that says which thing a row is: the first text that mostly differs in these rows.

    Only its heading can tell a comment or an address, which may differ between duplicates.
    """
    for field in fields:
        is_text = field.is_brief and field.measures is None and not field.is_code
        is_remark = any(map(_REMARK.search, ids.words_of(field.name)))
        if field.spelling and is_text and not is_remark and field.letters > _LONGEST_CODE:
            values = field.spelling.values[rows]
            if 2 * np.count_nonzero(np.bincount(values)) > len(values):
                return field
    return None


def row_texts(fields: Sequence[Field]) -> list[str]:
    """The words of each row in these fields."""
    return joined_texts(field.spelling for field in fields if field.spelling)


def word_counts(fields: Sequence[Field]) -> Array:
    """How many words each row has in each of these fields."""
    columns = [field.spelling for field in fields if field.spelling]
    counts = (np.array([x.count(" ") + bool(x) for x in c.labels], np.int32) for c in columns)
    return np.column_stack([x[column.values] for x, column in zip(counts, columns, strict=True)])


def as_records(data: Any, recipe: Recipe, same: Sequence[str] = ()) -> Table:
    """A table, or a list of texts as a table of one column, under choices that linkage can obey."""
    choices = recipe.choices
    if recipe.inner or choices.scales or any(weight for _, weight in choices.weights):
        raise ValueError(
            "matching learns its own weights, so give no metric, scale, unit or weight"
        )
    if isinstance(data, str | bytes):
        raise TypeError("give a table or a list of texts, not one text; ns.read reads a file")
    if not has_names(data):
        data = list(gathered(data))
        if any(hasattr(cell, "__len__") and not isinstance(cell, str) for cell in data):
            raise TypeError(
                "give a table with named columns or a list of texts; for rows of numbers use search"
            )
        data = as_table({"text": data}, text=["text"])
    table = without_index(recipe.table_of(data), choices, same)
    if not len(table):
        raise ValueError("there are no rows to match")
    return table


def without_index(table: Table, choices: Choices, same: Sequence[str] = ()) -> Table:
    """A stored index only labels the rows, unless it holds names or an option asks for it."""
    named = [*_named(choices), *same, *itertools.chain(*choices.pair)]
    labels = {*table.index} - {table.column(name).name for name in named if table.has(name)}
    kept = (c for c in table.columns if c.name not in labels or holds_names(c))
    return replace(table, columns=tuple(kept))


def with_names_of_index(data: Any) -> Any:
    """A pandas frame with its names back among the columns, as after `set_index("title")`."""
    if not (is_frame(data) and hasattr(type(data), "reset_index")):
        return data
    levels = map(data.index.get_level_values, range(data.index.nlevels))
    texts = {at: x for at, x in enumerate(levels) if x.dtype.kind == "O" and x.name not in data}
    columns = {at: as_table({x.name or "index": x.to_series()}) for at, x in texts.items()}
    worded = [at for at, table in columns.items() if holds_names(table.columns[0])]
    return data.reset_index(worded) if worded else data


def own_fields(table: Table, choices: Choices) -> list[Field]:
    """The fields by which the rows of one table are compared with each other."""
    table = _undoubted(table, choices)
    uses = _uses(table, choices, ids.own_ids(table, choices.id))
    fields = [_field(use, [table], spelled=True) for use in uses]
    if not worded(fields):
        raise ValueError(f"there are no names, text or codes to compare in {listed(table.names)}")
    return fields


class Shared(NamedTuple):
    fields: list[Field]
    unpaired: list[list[Column]]  # on each side, the columns that could count but have no partner

    def pairs_by_values(self, left: Array, right: Array) -> Pairs:
        """The unpaired columns that hold the same values in many of these pairs of rows, and that
        are not equal by chance nearly as often."""

        def shared(ours: Column, theirs: Column) -> tuple[int, float]:
            both = _spelling(_alike([ours.take(left), theirs.take(right)]))
            a, b = both.values.reshape(2, -1)[:, ~both.blank.reshape(2, -1).any(axis=0)]
            by_chance = np.sum(a == np.roll(b, len(b) // 2))
            return np.sum(a == b) - by_chance, 0.4 * (len(a) - by_chance)

        return best_pairs(self.unpaired, shared)


def shared_fields(left: Table, right: Table, choices: Choices) -> Shared:
    """The fields of both tables. The longer one shows what kind of column each is.

    Free text that has no counterpart on either side is compared as one field, so that `first` and
    `last` meet `full_name`.
    """
    tables = [_undoubted(left, choices), _undoubted(right, choices)]
    longer = int(len(right) > len(left))
    for name in _named(choices):
        tables[tables[1].has(name)].column(name)  # raises if neither table has it
    uses = [_uses(table, _choices_for(table, choices), _row_names(table)) for table in tables]
    lone = list(map(_lone_columns, tables, uses, tables[::-1]))
    texts = [[column for column, role in side if role in _SPELLED] for side in lone]
    step = 1 - 2 * longer
    names, proven = paired_by_labels(tables[::step], uses[longer], texts[::step], choices.pair)
    theirs = {ours: name for name, ours in names.items()}
    renamed = [t if side == longer else t.renamed(names) for side, t in enumerate(tables)]
    fields, other = [], renamed[1 - longer]
    for use in uses[longer]:
        if all(map(other.has, use.columns)):
            field = _field(use, renamed)
            both = [field.name, "+".join(theirs.get(name, name) for name in use.columns)]
            fields.append(replace(field, name="=".join(dict.fromkeys(both[::step]))))
    taken = {*names, *names.values()}
    anything = not any(field.is_brief and field.measures is None for field in fields)
    spare = [_spare_text([c for c in side if c.name not in taken], anything) for side in texts]
    if all(spare) and not (proven and unrelated(*map(row_texts, spare))):
        name = "=".join("+".join(field.name for field in side) for side in spare)
        joined = [text for side in spare for text in row_texts(side)]
        fields.append(Field(name, Column.of_text(name, joined)))
        taken |= {field.name for side in spare for field in side}
    if not worded(fields):
        raise ValueError(
            f"no names, text or codes are on both sides ({listed(left.names)} against "
            f"{listed(right.names)}): pair two columns with --pair LEFT=RIGHT (pair= in Python), "
            "or use search for measurements and places"
        )
    unpaired = [[c for c, _ in x if c.name not in taken and c.kind != "vector"] for x in lone]
    return Shared(fields, unpaired)


def _lone_columns(table: Table, uses: Sequence[Use], other: Table) -> list[tuple[Column, Role]]:
    """The columns that count by themselves, under a name that the other table lacks."""
    singles = (use for use in uses if len(use.columns) == 1 and not other.has(use.columns[0]))
    return [(table.column(use.columns[0]), use.role) for use in singles]


def _undoubted(table: Table, choices: Choices) -> Table:
    columns = (
        c if c.name in choices.numbers or not c.doubt else _settled(c) for c in table.columns
    )
    return replace(table, columns=tuple(columns))


def _settled(column: Column) -> Column:
    """A few stray words among measurements are blanks. Any other such column is simply text."""
    text = replace(column, doubt="", strays=())
    with contextlib.suppress(ValueError):
        measured = as_measure(without_codes(text, column.strays))
        few = ids.stated_count(measured) >= 0.9 * ids.stated_count(text)
        if few and measured.kind == "number" and not ids.is_whole(measured):
            return measured
    return text


def _named(choices: Choices) -> list[str]:
    named = [name for option in _LISTS_OF_NAMES for name in getattr(choices, option)]
    return list(filter(None, [*named, choices.id]))


def _own_name(table: Table, name: str, choices: Choices) -> str:
    aliases = dict(choices.pair) | {right: left for left, right in choices.pair}
    return name if table.has(name) else aliases.get(name, name)


def _choices_for(table: Table, choices: Choices) -> Choices:
    """The choices under this table's own names, without the columns that only the other has."""

    def own(names: Sequence[str]) -> Any:
        return tuple(filter(table.has, (_own_name(table, name, choices) for name in names)))

    changes = {option: own(getattr(choices, option)) for option in _LISTS_OF_NAMES}
    return replace(choices, id=next(iter(own([choices.id or ""])), None), **changes)


def _row_names(table: Table) -> list[str]:
    """Ids that mean nothing in another table. A later one, such as a tax id, may."""
    later = [c.name for c in table.columns[1:] if len(ids.words_of(c.name)) > 1]
    counters = [c.name for c in table.columns if ids.is_stored_index(table, c)]
    return [name for name in ids.own_ids(table) if name in counters or name not in later]


def _uses(table: Table, choices: Choices, row_names: Sequence[str]) -> list[Use]:
    """The columns that count toward a distance, and also codes, such as a phone number."""
    uses, left_out, _ = all_traits(table, choices)
    barred = {*row_names, choices.id, *(name for use in uses for name in use.columns)}
    codes = [name for name, why in left_out.items() if why == AN_ID and name not in barred]
    return [*uses, *(Use("text", (name,)) for name in codes if not choices.columns)]


def _spare_text(columns: Sequence[Column], anything: bool) -> list[Field]:
    names = list(filter(holds_names, columns)) or [c for c in columns if anything]
    fields = [Field(column.name, _spelling([column])) for column in names]
    return [field for field in fields if field.is_brief] or (fields if anything else [])


def holds_names(column: Column) -> bool:
    """Whether a column is free text, or has many different words, some in one row only.

    Given names are such words. The countries of a yearly table and airport codes are not.
    """
    if column.kind != "text" or column.doubt or ids.is_called_id(column):
        return False
    glance, rows = column.labels[:1000], np.bincount(column.values)
    if all(map(_LETTER_CODE.fullmatch, glance)):
        return False
    words = sum(len(label) > 3 and label.replace(" ", "").isalpha() for label in glance)
    return ids.is_wording(column) or (
        words > max(100, len(glance) / 2) and bool(np.mean(rows == 1) > 0.1)
    )


def _field(use: Use, tables: Sequence[Table], spelled: bool = False) -> Field:
    """Fractions are measurements, which are seldom written alike in two sources."""
    parts = [[table.column(name) for name in use.columns] for table in tables]
    if len(use.columns) == 1:
        parts = [[column] for column in _alike([columns[0] for columns in parts])]
    firsts, name = [columns[0] for columns in parts], "+".join(use.columns)
    kinds = {column.kind for column in firsts if not column.blank.all()}
    if use.role in _SPELLED or len(kinds) != 1 or "text" in kinds:
        texts = (column.as_text() for column in firsts)
        commas = [np.array(["," in x for x in text.labels])[text.values] for text in texts]
        return Field(name, _spelling(firsts), commas=np.concatenate(commas))
    feature = Feature(use.role if len(use.columns) > 1 else kinds.pop(), use.columns, 1.0)
    sides = [feature.measures(columns) for columns in parts]
    if len({side.shape[1] for side in sides}) > 1:
        raise ValueError(f"the lists in column {name!r} differ in length between the two tables")
    measures = np.concatenate(sides)
    whole = feature.role == "date" or all(map(ids.is_whole, firsts))
    spelled = (spelled or whole) and measures.shape[1] == 1
    return Field(name, _spelling(firsts) if spelled else None, measures, use.role)


def _alike(columns: list[Column]) -> list[Column]:
    """With yes and no as 1 and 0, if another of the columns has numbers."""
    if any(column.kind == "number" for column in columns):
        with contextlib.suppress(ValueError):
            return [as_measure(c) if 0 < len(c.labels) <= 3 else c for c in columns]
    return columns


def _spelling(columns: Sequence[Column]) -> Column:
    """The columns end to end as plain text. A date is one word, as in 19991231."""
    labels: list[str | None] = []
    codes = []
    for column in columns:
        text = column.as_text()
        codes.append(text.values + np.int32(len(labels)))
        cells = [x.replace("-", "") for x in text.labels] if column.kind == "date" else text.labels
        labels += map(plain, cells)
    merged = Column.of_text("", labels)
    return replace(merged, values=merged.values[np.concatenate(codes)])


def blocks(left: Table, right: Table, names: Sequence[str], choices: Choices) -> Array:
    """A number for each row of both tables, which rows share if they agree in all these columns.

    A row that is blank in one shares its number with no other.
    """
    columns = [
        _spelling([table.column(_own_name(table, name, choices)) for table in (left, right)])
        for name in names
    ]
    blank = np.logical_or.reduce([column.blank for column in columns])
    return np.where(blank, np.arange(len(blank)), ids.first_equal_rows(columns))

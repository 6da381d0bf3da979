"""Which columns of a table count toward its distance, and as what.

Alike customers need not have alike names, so names, titles and codes count only where the other
columns cannot tell the rows apart.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from nearspace.metrics.base import Metric
from nearspace.metrics.choice import parse
from nearspace.metrics.minkowski import Minkowski
from nearspace.metrics.precomputed import Precomputed
from nearspace.metrics.sphere import GreatCircle, great_circle
from nearspace.stored import stored
from nearspace.tables import ids
from nearspace.tables.parsing import holds_flags
from nearspace.tables.roles import (
    Role,
    Use,
    holds,
    holds_hashes,
    is_flag,
    item_kinds,
    item_role,
    numbered_axes,
    places_in,
    points_in,
    reread,
    role_of,
)
from nearspace.tables.scaling import Scale
from nearspace.tables.table import Column, Table
from nearspace.text import counted, listed

AN_ID, FREE_TEXT = "an id", "free text, which --text compares"

# Both weights are from a join of product catalogs: see "When text counts" in docs/tables.md.
_SLIGHT_WEIGHT = 0.02  # it only settles close calls
_WEIGHT_OF_A_DESCRIPTION = 0.1
_LONGEST_TITLE = 100  # letters, on average
_METRIC_OF_ROLE = {
    "point": "euclidean",
    "vector": "euclidean",
    "text": "levenshtein",
    "molecule": "tanimoto",
    "hash": "hamming",
}


@stored("tables.Choices")
@dataclass(frozen=True)
class Choices:
    """What the user said about the columns. See `metric` for the meaning of each."""

    scale: Scale | None = None
    columns: tuple[str, ...] = ()
    ignore: tuple[str, ...] = ()
    categories: tuple[str, ...] = ()
    numbers: tuple[str, ...] = ()
    text: tuple[str, ...] = ()
    place: tuple[str, ...] = ()
    weights: tuple[tuple[str, float], ...] = ()
    units: tuple[tuple[str, float], ...] = ()
    missing: tuple[str | float, ...] = ()
    target: str | None = None
    seed: int = 0
    id: str | None = None
    pair: tuple[tuple[str, str], ...] = ()
    all_text: bool = False  # whether free text counts even where other columns tell rows apart
    lacking: tuple[str, ...] = ()  # the columns that the queries do not have
    tags: tuple[str, ...] = ()  # the columns that filter a search, and are not compared
    counters: tuple[str, ...] = ()  # the ids of a table of which this is a part

    @property
    def scales(self) -> bool:
        """Whether the user asked for something that only the scaled distance has."""
        return bool(self.scale or self.target or self.units)


class Selection(NamedTuple):
    uses: list[Use]  # in the table's order
    left_out: dict[str, str]  # each with its reason
    inner: Metric | None  # the metric to apply to the columns, or None for the scaled distance


def select(table: Table, choices: Choices, inner: Metric | None) -> Selection:
    """The columns that count under the metric `inner`, or under the one that suits them."""
    selector = _Selector(table, choices, inner)
    if isinstance(inner, Precomputed) and inner.matrix is None:
        return selector.matrix_of_distances()
    uses = selector.item_itself() or selector.traits()
    if not uses:
        reasons = listed([f"{name} ({why})" for name, why in selector.left_out.items()])
        raise ValueError(f"no column is left to compare: {reasons}; name some as columns or text")
    if inner is None and not choices.scales:
        inner = selector.implied_metric(uses)
    uses = uses if inner is None else selector.for_metric(uses, inner)
    used = {name for use in uses for name in use.columns}
    others = f"{uses[0].columns[0]} is compared instead" if len(used) == 1 else "not a coordinate"
    left_out = {n: selector.left_out.get(n, others) for n in table.names if n not in used}
    return Selection(uses, left_out, inner)


def all_traits(table: Table, choices: Choices) -> Selection:
    """The columns that describe the rows, with all their text. There may be none."""
    selector = _Selector(table, replace(choices, all_text=True), None)
    return Selection(selector.traits(), selector.left_out, None)


class _Selector:
    """It holds the columns that the user's choices allow, and why each other one is left out."""

    def __init__(self, table: Table, choices: Choices, inner: Metric | None) -> None:
        self.table, self.choices, self.inner = table, choices, inner
        self.reads = item_kinds(inner)
        self.declared = self._declared_roles()
        self.raw = inner is not None or choices.scale == "none" or table.is_matrix
        self.with_unit = self._names(dict(choices.units))
        self.tuned = self._names(dict(choices.weights)) | self.with_unit
        in_pairs = (name for pair in choices.pair for name in pair if table.has(name))
        self.asked_for = self._names([*choices.columns, *self.declared, *in_pairs]) | self.tuned
        self.left_out = self._excluded()
        self.allowed = [self._reread(c) for c in table.columns if c.name not in self.left_out]

    def _reread(self, column: Column) -> Column:
        if column.name not in self.asked_for and ids.is_assigned(column, self.table):
            return column.as_text()
        return column if column.name in self.declared else reread(column)

    def _names(self, names: Iterable[str | None]) -> set[str]:
        return {self.table.column(name).name for name in names if name}

    def _declared_roles(self) -> dict[str, Role]:
        roles: dict[str, Role] = {}
        lists: dict[Role, tuple[str, ...]] = {
            "category": self.choices.categories,
            "number": self.choices.numbers,
            "text": self.choices.text,
            "place": self.choices.place,
        }
        for role, names in lists.items():
            for name in self._names(names):
                if roles.setdefault(name, role) != role:
                    raise ValueError(f"column {name!r} cannot be both {roles[name]} and {role}")
        return roles

    def _excluded(self) -> dict[str, str]:
        table, choices = self.table, self.choices
        chosen = self._names([*choices.columns, *self.declared] if choices.columns else table.names)
        unchosen = [table.column(name) for name in table.names if name not in chosen]
        unused = [*unchosen, *(table.column(n) for n in choices.lacking if n not in self.asked_for)]
        labels = [c.name for c in unused if ids.is_id(c, c is table.columns[0])][:1]
        reasons = {
            "empty": {column.name for column in table.columns if column.blank.all()},
            "not chosen": {column.name for column in unchosen},
            AN_ID: (self._names([choices.id, *choices.counters]) - self.asked_for)
            | set(() if table.is_matrix else labels),
            "not in the queries": set(choices.lacking) - self.asked_for - set(labels),
            "weight 0": self._names(name for name, weight in choices.weights if weight == 0),
            "ignored": self._names(choices.ignore),
            "a tag, for filters": self._names(choices.tags),
            "the target": self._names([choices.target]),
        }
        return {name: why for why, names in reasons.items() for name in names}

    def matrix_of_distances(self) -> Selection:
        """All the columns of a square matrix count, but not the one that names its rows."""
        table, choices = self.table, self.choices
        if choices.scale not in (None, "none") or self.tuned or choices.target:
            raise ValueError("a matrix of distances cannot be scaled or weighted")
        words = [c.name for c in table.columns if c.kind == "text" and not c.doubt]
        left_out = dict.fromkeys([*words, *table.index], AN_ID) | self.left_out
        used = [name for name in table.names if name not in left_out]
        if len(used) == len(table) + 1:
            left_out[used.pop(0)] = AN_ID
        if len(used) != len(table):
            shape = f"{counted(len(table), 'row')} and {counted(len(used), 'column')} of numbers"
            raise ValueError(f"a matrix of distances is square, but this has {shape}")
        return Selection([Use("number", (name,)) for name in used], left_out, self.inner)

    def item_itself(self) -> list[Use]:
        """A molecule, a hash or an embedding, if the user has asked for no other column."""
        found = [(role, c.name) for c in self.allowed if (role := self._item_role(c))]
        if self.choices.scales or (len(found) > 1 and found[0][0] == "vector"):
            return []
        if not found:
            return self._spread_embedding()
        role, name = next((item for item in found if item[1] in self.asked_for), found[0])
        if self.asked_for - {name} or name in self.declared:
            return []
        self._set_aside([column for column in self.allowed if column.name != name])
        return [Use(role, (name,))]

    def _spread_embedding(self) -> list[Use]:
        wanted = not (self.asked_for or self.table.is_matrix) and "numbers" in self.reads
        if not wanted or not (names := numbered_axes(self.allowed)):
            return []
        self._set_aside([column for column in self.allowed if column.name not in names])
        return [Use("point", tuple(names))]

    def _item_role(self, column: Column) -> Role | None:
        if self.inner is None:
            return item_role(column)
        if column.kind == "vector":
            return "vector" if "numbers" in self.reads else None
        if "bits" not in self.reads:
            return None
        called_hash = ids.words_of(column.name)[-1].endswith(("hash", "fingerprint"))
        return "hash" if called_hash and holds_hashes(column) else item_role(column)

    def traits(self) -> list[Use]:
        """The columns that describe the rows, and their text too where those cannot tell."""
        used = self._set_aside(self.allowed)
        if self.reads == {"text"}:
            return self._text_only(used)
        uses = self._uses(used)
        if self.inner is None or not uses:
            uses = self._with_text(uses)
        places = {name: place for place, name in enumerate(self.table.names)}
        return sorted(uses, key=lambda use: min(places[name] for name in use.columns))

    def _set_aside(self, columns: Sequence[Column]) -> list[Column]:
        """These columns without those that name the rows, which are noted as left out."""
        if len(self.allowed) == 1 or self.table.is_matrix:
            return list(columns)
        leading = next((c for c in self.table.columns if not self._is_index(c)), None)
        placed = bool(self.choices.place or places_in(columns))
        for column in (column for column in columns if column.name not in self.asked_for):
            first = leading is not None and column.name == leading.name
            # Later ids that repeat, such as store_id, refer to other things: they are categories.
            refers = self.inner is None and not first
            own_id = ids.is_called_id(column) and not (refers and ids.mostly_repeats(column))
            if own_id or self._is_index(column) or ids.numbers_rows(column, first):
                self.left_out[column.name] = AN_ID
            elif ids.names_rows(column, first, placed):
                self.left_out[column.name] = FREE_TEXT if ids.is_wording(column) else AN_ID
        return [column for column in columns if column.name not in self.left_out]

    def _is_index(self, column: Column) -> bool:
        return ids.is_stored_index(self.table, column)

    def _text_only(self, used: list[Column]) -> list[Use]:
        """A metric for strings takes the columns that were named, or else the free text."""
        wording = [] if self.choices.columns else list(filter(ids.is_wording, self.allowed))
        named = [column for column in self.allowed if column.name in self.asked_for]
        words = [column for column in self.allowed if column.kind == "text"]
        chosen = named or wording or [c for c in words if c in used] or words or used
        return [Use("text", (column.name,)) for column in chosen]

    def _uses(self, used: list[Column]) -> list[Use]:
        groups = self._positions([c for c in used if c.name not in self.declared])
        singles = [c for c in used if not any(c.name in use.columns for use in groups)]
        if not self.raw and not ids.rows_are_alike(self.table):
            constant = {c.name for c in self.allowed if ids.is_constant(c)} - self.with_unit
            groups = [use for use in groups if not constant.issuperset(use.columns)]
            singles = [column for column in singles if column.name not in constant]
            self.left_out |= dict.fromkeys(constant, "constant")
        alone = len(singles) == 1 and not groups and FREE_TEXT not in self.left_out.values()
        return [*groups, *(Use(self._role(column, alone), (column.name,)) for column in singles)]

    def _role(self, column: Column, alone: bool) -> Role:
        name = column.name
        if name in self.declared:
            return self.declared[name]
        if self.table.is_matrix:
            return "number"
        named = name in self.asked_for and self._is_free_text(column)
        if named or (alone and ids.is_wording(column)):
            return "text"
        refers = ids.is_called_id(column) and not column.doubt and self.inner is None
        is_category = refers or (not self.raw and is_flag(column))
        return "category" if is_category and name not in self.with_unit else role_of(column)

    def _positions(self, columns: list[Column]) -> list[Use]:
        """The columns that count together. A flat cloud so keeps its constant axis."""
        if self.choices.place:
            given = tuple(self.table.column(name).name for name in self.choices.place)
            return [Use("place", given)]
        places = places_in(columns)
        rest = [c for c in columns if not any(c.name in place for place in places)]
        points = points_in(rest, alone=True)
        if holds(self.inner, GreatCircle) and not places:
            return [Use("place", (point[1], point[0])) for point in points]  # x is the longitude
        if len(points) != 1 or len(points[0]) < len(columns):
            points = [p for p in points_in(rest) if not self.tuned.intersection(p)]
        elif self.choices.scales:
            points = []
        points = [] if self.choices.target else points
        return [*(Use("place", p) for p in places), *(Use("point", p) for p in points)]

    def _with_text(self, uses: list[Use]) -> list[Use]:
        """`uses`, and the text and ids that were left out if they are needed to tell rows apart."""
        choices = self.choices
        spare = [c for c in self.allowed if not self._is_index(c) and c.name not in self.declared]
        wording = [column for column in spare if self._is_free_text(column)]
        rest = [use for use in uses if use.columns[0] not in {c.name for c in wording}]
        if choices.target or (choices.columns and rest):
            return uses
        codes = [column for column in spare if self.left_out.get(column.name) == AN_ID]
        own = ids.own_ids(self.table, choices.id) if codes else []
        codes = [column for column in codes if column.name not in own]
        # Any text, or a shared id such as user_id, shows that two rows are no duplicates.
        shared = [c for c in codes if ids.is_called_id(c) and not ids.hardly_repeats(c)]
        if choices.all_text and (shared or wording):
            categories = [Use("category", (column.name,)) for column in shared]
            return [*rest, *categories, *(Use("text", (column.name,)) for column in wording)]
        needed = _with_needed_text(self.table, rest, wording)
        return needed or _with_needed_codes(self.table, uses, codes, choices.all_text)

    def _is_free_text(self, column: Column) -> bool:
        enough = len(column) >= ids.ROWS_TO_TELL or column.name in self.left_out
        return ids.is_title(column) or (enough and ids.is_wording(column))

    def implied_metric(self, uses: list[Use]) -> Metric | None:
        """The usual metric for a table that is only coordinates, or only one kind of item."""
        role = uses[0].role
        if self.table.is_matrix and all(use.role == "number" for use in uses):
            return parse("euclidean")
        if len(uses) > 1:
            return None
        if role == "place":
            return None if self.choices.weights else great_circle()
        return parse(_METRIC_OF_ROLE[role]) if role in _METRIC_OF_ROLE else None

    def for_metric(self, uses: list[Use], inner: Metric) -> list[Use]:
        """A metric on the globe takes only the place. Others take degrees and flags as numbers."""
        places = [use for use in uses if use.role == "place"]
        if holds(inner, GreatCircle) and len(places) > 1:
            names = listed([",".join(place.columns) for place in places])
            raise ValueError(f"there are {len(places)} places, so choose one with --place: {names}")
        if holds(inner, GreatCircle) and places:
            return places
        written = uses[0].role in ("category", "rank")
        if len(uses) == 1 and written and not isinstance(inner, Minkowski):
            return [Use("text", uses[0].columns)]
        return [
            Use(self._role_for_metric(use.role, name), (name,))
            for use in uses
            for name in use.columns
        ]

    def _role_for_metric(self, role: Role, name: str) -> Role:
        as_number = role in ("place", "point") or holds_flags(self.table.column(name))
        return "number" if as_number and role != "text" else role


def _with_needed_text(table: Table, others: list[Use], wording: list[Column]) -> list[Use]:
    """The other columns and the text, if it is needed, or else nothing."""
    measures = [use for use in others if use.role not in ("category", "rank")]
    little = len(others) <= 3 and [use.role for use in measures] in ([], ["number"])
    if little and any(map(ids.is_title, wording)):
        return [*(_slight(use) if use in measures else use for use in others), *_weighted(wording)]
    if not wording or not _have_many_ties(table, others, wording):
        return []
    filled = [use for use in measures if table.column(use.columns[0]).blank.mean() < 0.5]
    return [*others, *(map(_slight, _weighted(wording)) if filled[1:] else _weighted(wording))]


def _with_needed_codes(
    table: Table, uses: list[Use], codes: list[Column], every: bool
) -> list[Use]:
    """`uses`, and if they tie, the ids of other things or `every` code.

    Beside one column, any code counts, and by its spelling.
    """
    spelled = [column for column in codes if len(uses) <= 1 and not ids.is_called_id(column)]
    codes = [column for column in codes if every or column in spelled or ids.is_called_id(column)]
    if not codes or not _have_many_ties(table, uses, codes):
        return uses
    return [*uses, *(Use("text" if c in spelled else "category", (c.name,)) for c in codes)]


def _have_many_ties(table: Table, uses: list[Use], others: list[Column]) -> bool:
    """Whether rows that agree in `uses` come, on average, in two versions of the `others`."""
    if not uses or any(use.role in ("text", "vector") for use in uses):
        return not uses
    columns = [table.column(name) for use in uses for name in use.columns]
    return ids.different_rows([*columns, *others]) >= 2 * ids.different_rows(columns)


def _weighted(wording: list[Column]) -> list[Use]:
    """Names and titles come before text that is long or often blank, such as a description.

    They come before short codes too, since AUD is no more like AED than like NZD.
    """
    words = [column for column in wording if not ids.is_letter_code(column)]
    words = words if any(ids.is_title(c) and _is_brief(c) for c in words) else wording
    brief = list(filter(_is_brief, words)) or words
    weights = dict.fromkeys(words, _WEIGHT_OF_A_DESCRIPTION) | dict.fromkeys(brief, 1.0)
    return [Use("text", (c.name,), weights.get(c, _SLIGHT_WEIGHT)) for c in wording]


def _is_brief(column: Column) -> bool:
    letters = np.mean([len(label) for label in column.labels[:1000]])
    return bool(letters <= _LONGEST_TITLE and column.blank.mean() < 0.1)


def _slight(use: Use) -> Use:
    return use._replace(weight=_SLIGHT_WEIGHT * use.weight)

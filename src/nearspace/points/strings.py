"""Text, as Unicode code points."""

import unicodedata
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from nearspace._jit import Array, kernel
from nearspace._jit.vectors import bits, convert, load, lowest_bit, store
from nearspace.errors import RowTypeError, convert_each
from nearspace.points.base import Points
from nearspace.points.kinds import items_of
from nearspace.points.ragged import Ragged, Runs, offsets_for
from nearspace.stored import stored

FORMS = ("NFC", "NFD", "NFKC", "NFKD")
END = "\0"  # unless a text holds it, it shows all the lengths with no call for each
_LANES = 32


@stored("points.Strings")
@dataclass(frozen=True, eq=False)
class Strings(Ragged):
    """The codes are uint32 code points."""

    worth_merging: ClassVar[float] = 1.25  # hashing a string is far quicker than a search for it

    def texts(self) -> list[str]:
        joined, ends = text_of(self.codes), self.offsets.tolist()
        return list(map(joined.__getitem__, map(slice, ends[:-1], ends[1:])))


def read_strings(
    data: Any, like: Points | None = None, form: Any = "NFC", casefold: bool = False
) -> Strings:
    """Read and normalize text. In `bytes`, each byte is a character.

    The code points of string i are `codes[offsets[i]:offsets[i + 1]]`.
    """
    texts = data.tolist() if isinstance(data, np.ndarray) else data
    if like is not None or type(texts) is not list:
        texts = items_of(texts, None if like is None else 0)
    try:
        joined = END.join(texts)
    except TypeError:
        texts = convert_each(_as_text, texts)
        joined = END.join(texts)
    codes = _narrow_codes(joined)
    composed = form == "NFC" and codes.itemsize == 1  # Latin-1 has no combining marks
    if (casefold or not composed) and (same := respelled(joined, form, casefold)) is not joined:
        codes = _narrow_codes(same)  # no mark combines across an END
    size = np.count_nonzero(codes)
    if size + len(texts) != len(codes) + 1:
        return as_strings([respelled(text, form, casefold) for text in texts])
    letters, offsets = np.empty(size + _LANES, np.uint32), np.empty(len(texts) + 1, np.int64)
    _split(codes, Runs(letters, offsets))
    return Strings(letters[:size], offsets)


def _narrow_codes(text: str) -> Array:
    """The code points, as bytes if they fit."""
    try:
        return np.frombuffer(text.encode("latin-1"), np.uint8)
    except UnicodeEncodeError:
        return code_points(text)


def respelled(text: str, form: Any, casefold: bool) -> str:
    if casefold:  # folding treats composed and decomposed letters alike only after decomposition
        text = respelled(text, form and form[:-1] + "D", False).casefold()
    return text if form is None else unicodedata.normalize(form, text)


@kernel
def _split(codes: Array, rows: Runs) -> None:
    """Cut text into rows at each `END`. The rows' codes need room for a vector more."""
    row = done = rows.offsets[0] = 0
    while done + _LANES <= len(codes):
        letters = load(codes, done, _LANES)
        store(rows.codes, done - row, convert(letters, np.uint32))
        ends = bits(letters == 0)
        done += lowest_bit(ends | 1 << _LANES)
        store(rows.offsets, row + 1, done - row)
        row, done = row + int(ends != 0), done + int(ends != 0)
    for position in range(done, len(codes)):
        store(rows.codes, position - row, np.uint32(codes[position]))
        store(rows.offsets, row + 1, position - row)
        row += int(codes[position] == 0)
    rows.offsets[row + 1] = len(codes) - row


def _as_text(item: Any, row: int) -> str:
    if isinstance(item, list | tuple | np.ndarray) and len(item) == 1:  # a row of one column
        item = item[0]
    if isinstance(item, bytes):
        return item.decode("latin-1")
    if not isinstance(item, str):
        raise RowTypeError(row, f"is {item!r:.40}, not text: drop the row or convert it")
    return item


def code_points(text: str) -> Array:
    return np.frombuffer(text.encode("utf-32-le", "surrogatepass"), "<u4").astype(
        np.uint32, copy=False
    )


def text_of(codes: Array) -> str:
    return codes.astype("<u4").tobytes().decode("utf-32-le", "surrogatepass")


def as_strings(texts: list[str]) -> Strings:
    return Strings(code_points("".join(texts)), offsets_for(texts))

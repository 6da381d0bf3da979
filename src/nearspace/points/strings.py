"""Text, as Unicode code points."""

import unicodedata
from dataclasses import dataclass
from typing import Any

import numpy as np

from nearspace._jit import Array
from nearspace.points.kinds import items_of
from nearspace.points.ragged import Ragged, offsets_for

FORMS = ("NFC", "NFD", "NFKC", "NFKD")


@dataclass(frozen=True, eq=False)
class Strings(Ragged):
    """The codes are uint32 code points."""


def read_texts(data: Any, lone: bool, form: Any, casefold: bool) -> list[str]:
    """Checked and normalized text. In `bytes`, each byte is a character."""
    texts = data.tolist() if isinstance(data, np.ndarray) else data
    if lone or type(texts) is not list:
        texts = items_of(texts, 0 if lone else None)
    try:
        joined = "".join(texts)
    except TypeError:
        texts = [_as_text(item, row) for row, item in enumerate(texts)]
        joined = "".join(texts)
    if casefold:  # folding treats composed and decomposed letters alike only after decomposition
        texts = [text.casefold() for text in _normalized(texts, form and form[:-1] + "D")]
    elif form is None or unicodedata.is_normalized(form, joined):  # then so is each part
        return texts
    return _normalized(texts, form)


def _normalized(texts: list[str], form: Any) -> list[str]:
    if form is None or all(map(str.isascii, texts)):
        return texts
    return [unicodedata.normalize(form, text) for text in texts]


def _as_text(item: Any, row: int) -> str:
    if isinstance(item, bytes):
        return item.decode("latin-1")
    if not isinstance(item, str):
        raise TypeError(f"row {row} is {item!r:.40}, not text: drop the row or convert it")
    return item


def code_points(text: str) -> Array:
    return np.frombuffer(text.encode("utf-32-le", "surrogatepass"), "<u4").astype(
        np.uint32, copy=False
    )


def as_strings(texts: list[str]) -> Strings:
    return Strings(code_points("".join(texts)), offsets_for(texts))

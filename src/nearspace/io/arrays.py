"""Arrays: NumPy's files, word vectors, and the fvecs and bvecs of search benchmarks."""

import io
import itertools
import re
import tokenize
import zipfile
import zlib
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import IO, Any

import numpy as np

from nearspace.io.contents import Contents, ReadOptions, chosen_part, written_from
from nearspace.io.text import decoded, open_bytes, open_seekable, stated_lines
from nearspace.points import Bits
from nearspace.tables.frames import as_table
from nearspace.tables.numbers import read_number
from nearspace.tables.table import distinct_names
from nearspace.text import counted

_WHOLE = re.compile(r"0|-?[1-9][0-9]{0,19}")
_HASH = re.compile(rf"(0[xX])?[0-9a-fA-F]+|{_WHOLE.pattern}")
_COUNTS = re.compile(r"(\d+) (\d+)", re.ASCII)  # of words and of dimensions, in word2vec's files


def read_numpy(path: Path, options: ReadOptions) -> Contents:
    with open_seekable(path) as stream:
        loaded, name = _loaded(stream, options.part)
    if name == "bits" and loaded.dtype == np.uint8 and loaded.max(initial=0) > 1:
        return Contents(Bits(loaded), notes=("took the array 'bits' as packed bits",))
    if fields := loaded.dtype.names:
        cells = (np.atleast_1d(loaded[field]) for field in fields)
        written = written_from(dict(zip(distinct_names(fields), cells, strict=True)))
        return Contents(as_table(loaded, options.spelling, options.text), written=written)
    if loaded.dtype.kind in "US":
        if loaded.ndim > 1 and loaded.size != len(loaded):
            raise ValueError(
                f"this holds strings in the shape {loaded.shape}; save one string for each item, "
                "or save the table as CSV"
            )
        return Contents(loaded.astype(str).ravel().tolist())
    if loaded.ndim > 2:
        note = f"flattened each item of shape {loaded.shape[1:]} into a row"
        return Contents(loaded.reshape(len(loaded), -1), notes=(note,))
    return Contents(np.atleast_1d(loaded))


def _loaded(stream: IO[bytes], part: str | None) -> tuple[Any, str]:
    """An array, and its name if it came from an .npz file."""
    try:
        loaded = np.load(stream, allow_pickle=False)
        names = [] if isinstance(loaded, np.ndarray) else loaded.files
        name = part if part in names else names[0] if len(names) == 1 and not part else ""
        array = np.asarray(loaded[name]) if name else loaded
    except (ValueError, EOFError, zipfile.BadZipFile, zlib.error, tokenize.TokenError):
        raise ValueError("this is not a whole .npy or .npz file of plain values") from None
    return array, "" if isinstance(loaded, np.ndarray) else chosen_part(names, part, "array")


def read_bits(path: Path, options: ReadOptions) -> Contents:
    """Packed bits in one of NumPy's files, or else a hash on each line, which labels it.

    The hashes are in hexadecimal, unless all are whole numbers and none has a leading zero.
    """
    with open_seekable(path) as stream:
        data = stream.read()
    if data.startswith((b"\x93NUMPY", b"PK\x03\x04")):
        return Contents(Bits(_loaded(io.BytesIO(data), options.part)[0]))
    with decoded(io.BytesIO(data), options.encoding) as text:
        lines = list(stated_lines([text.read() + "\n"]))
    lines = lines[1:] if lines and not _HASH.fullmatch(lines[0][1]) else lines  # a header
    if not lines:
        raise ValueError("the file has no rows")
    for number, line in lines:
        if not _HASH.fullmatch(line):
            raise ValueError(f"line {number}: {line[:40]!r} is not a whole number or hexadecimal")
    hashes = [line for _, line in lines]
    if all(map(_WHOLE.fullmatch, hashes)):
        return Contents(Bits(list(map(int, hashes))), hashes, ("read the hashes as decimal",))
    return Contents(Bits(hashes), hashes)


def read_vecs(dtype: np.dtype[Any], path: Path, options: ReadOptions) -> Contents:
    """Each vector follows its own length, which is a 32-bit integer."""
    with open_bytes(path) as stream:
        data = stream.read()
    width = int.from_bytes(data[:4], "little")
    if width and len(data) % (4 + width * dtype.itemsize) == 0:
        rows = np.frombuffer(data, [("width", "<u4"), ("vector", dtype, (width,))])
        if np.all(rows["width"] == width):
            return Contents(rows["vector"].copy())
    raise ValueError("this is not a whole file of equally long vectors")


def are_word_vectors(lines: Sequence[str]) -> bool:
    """Whether these lines are distinct words, each before equally many fractions and spaces."""
    rows = [line.rstrip().split(" ") for line in lines if line.strip()]
    counts = _COUNTS.fullmatch(" ".join(rows[0])) if rows else None
    rows = rows[bool(counts) :]
    words, values = {row[0] for row in rows}, [cell for row in rows for cell in row[1:6]]
    if len(set(map(len, rows))) != 1 or len(rows[0]) < 3 or not all(map(read_number, values)):
        return False
    if counts:
        return int(counts[2]) == len(rows[0]) - 1
    mostly_words = 2 * sum(read_number(word) is None for word in words) > len(rows)
    return len(words) == len(rows) and mostly_words and any("." in cell for cell in values)


def of_word_vectors(blocks: Iterable[str]) -> Contents:
    """The text format of word2vec and fastText, which starts with two counts, or of GloVe."""
    # A word may itself be a space of some other kind, so only plain ones are stripped.
    lines = (line.rstrip(" ") for block in blocks for line in block.split("\n") if line.strip(" "))
    if not (first := next(lines, "")):
        raise ValueError("the file is empty")
    counts = _COUNTS.fullmatch(first)
    if counts and not (first := next(lines, "")):
        raise ValueError("the file has no rows")
    width = int(counts[2]) if counts else first.count(" ")
    words: list[str] = []

    def numbers_in(line: str) -> str:
        extra_spaces = line.count(" ") - width  # some of GloVe's words have spaces in them
        *word, numbers = line.split(" ", max(extra_spaces, 0) + 1)
        words.append(" ".join(word))
        if extra_spaces < 0 or (extra_spaces and read_number(word[-1])):
            expected = f"a word and {counted(width, 'number')}"
            raise ValueError(f"row {len(words) - 1} ({words[-1][:40]!r}) is not {expected}")
        return numbers

    vectors = np.loadtxt(map(numbers_in, itertools.chain([first], lines)), comments=None, ndmin=2)
    if counts and int(counts[1]) != len(words):
        raise ValueError(f"this declares {int(counts[1]):,} words, but has {len(words):,}")
    return Contents(vectors, words)

"""Opening files, gzipped or not, and standard input."""

import codecs
import gzip
import io
import sys
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import IO, Any

STANDARD_INPUT = Path("-")
LONGEST_LINE = 10_000_000  # characters
_BLOCK = 1 << 22  # characters; less than the longest line, so that only a block's last can pass it


class NotText(ValueError):
    """Bytes that are no text in the encoding that was expected."""


def name_of(path: Path) -> str:
    """What to call a file in a message."""
    return "standard input" if path == STANDARD_INPUT else str(path)


def suffix_of(path: Path) -> str:
    """The part of a name that tells its format: "csv" for DATA.CSV.gz."""
    return Path(path.name.lower().removesuffix(".gz")).suffix.removeprefix(".")


@contextmanager
def open_bytes(path: Path) -> Iterator[IO[bytes]]:
    """The bytes of a file, unpacked if its name ends in .gz. The name `-` is standard input."""
    opened: Any
    if path == STANDARD_INPUT:
        opened = nullcontext(sys.stdin.buffer)
    else:
        opened = gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb")  # noqa: SIM115
    try:
        with opened as stream:
            yield stream
    except (EOFError, gzip.BadGzipFile, zlib.error):
        raise ValueError("this is not a whole gzip file") from None


def open_seekable(path: Path) -> IO[bytes]:
    """The bytes of a file, for a library that jumps about in them."""
    if path != STANDARD_INPUT and path.is_file() and path.suffix.lower() != ".gz":
        return path.open("rb")
    with open_bytes(path) as stream:
        return io.BytesIO(stream.read())


@contextmanager
def decoded(stream: IO[bytes], encoding: str) -> Iterator[IO[str]]:
    """The text in some bytes, without a byte-order mark and with every kind of line end as one."""
    try:
        name = codecs.lookup(encoding).name
    except LookupError:
        raise ValueError(f"there is no encoding called {encoding!r}") from None
    text = io.TextIOWrapper(stream, "utf-8-sig" if name == "utf-8" else name)
    try:
        yield text
    except UnicodeError:
        raise NotText(
            f"this is not {encoding} text; give its --encoding (such as cp1252 or utf-16), "
            "or its --format if it is not text"
        ) from None
    finally:
        text.detach()


def blocks_of(path: Path, encoding: str) -> Iterator[str]:
    """The text of a file in pieces of whole lines, each with its line end."""
    lines = 0
    with open_bytes(path) as stream, decoded(stream, encoding) as text:
        while block := text.read(_BLOCK):
            if not block.endswith("\n"):
                block = (block + text.readline(LONGEST_LINE)).removesuffix("\n") + "\n"
            lines += block.count("\n")
            if len(block) - block.rfind("\n", 0, -1) - 2 > LONGEST_LINE:
                raise ValueError(
                    f"line {lines:,} is longer than the limit of {LONGEST_LINE:,} characters"
                )
            if block.count("\0", 0, 100) > 4:  # as in UTF-16 without a byte-order mark
                raise UnicodeError
            yield block


def lines_in(blocks: Iterable[str]) -> Iterator[str]:
    """Every line, without its padding."""
    for block in blocks:
        yield from map(str.strip, block[:-1].split("\n"))


def stated_lines(blocks: Iterable[str]) -> Iterator[tuple[int, str]]:
    """Each line that is neither blank nor a comment, after its number."""
    numbered = enumerate(lines_in(blocks), start=1)
    return ((number, line) for number, line in numbered if line and line[0] != "#")

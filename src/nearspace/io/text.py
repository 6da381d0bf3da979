"""Opening files, gzipped or not, and standard input."""

from __future__ import annotations

import codecs
import gzip
import io
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import IO, Any

STANDARD_INPUT = Path("-")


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
    with opened as stream:
        yield stream


@contextmanager
def open_text(path: Path, encoding: str) -> Iterator[IO[str]]:
    """The text of a file, without a byte-order mark and with every kind of line end as one."""
    try:
        name = codecs.lookup(encoding).name
    except LookupError:
        raise ValueError(f"there is no encoding called {encoding!r}") from None
    with open_bytes(path) as stream:
        text = io.TextIOWrapper(stream, "utf-8-sig" if name == "utf-8" else name)
        try:
            yield text
        except UnicodeError:
            raise ValueError(
                f"this is not {encoding} text; give its --encoding (such as cp1252 or utf-16), "
                "or its --format if it is not text"
            ) from None
        finally:
            text.detach()


def stated_lines(text: Iterable[str]) -> list[str]:
    """Each line that is not blank, without its padding."""
    if lines := list(filter(None, map(str.strip, text))):
        return lines
    raise ValueError("the file is empty")
